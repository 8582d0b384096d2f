//! `wakeline export`: a recording in another tool's format.

use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, anyhow, ensure};
use wakeline_analysis::{analyse, export};
use wakeline_format::folder::Recording;
use wakeline_format::text::shown;

use crate::output;

#[derive(clap::Args)]
pub struct Arguments {
    /// The recording's folder
    #[arg(value_name = "RUN")]
    recording: PathBuf,

    #[arg(long, value_enum, ignore_case = true)]
    format: Format,

    /// The file to write; - is the standard output
    #[arg(short, long, value_name = "PATH")]
    output: PathBuf,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// A report that geopmpy reads
    Geopm,
}

pub fn run(arguments: Arguments) -> Result<ExitCode> {
    let report = analyse(&Recording::open(&arguments.recording)?)?;
    ensure!(
        !report.processes.is_empty(),
        "no process was recorded, so there is nothing to export. `wakeline report` says why"
    );
    let path = &arguments.output;
    let is_inside = |path: &Path| {
        Some(path.canonicalize().ok()?.starts_with(arguments.recording.canonicalize().ok()?))
    };
    ensure!(
        is_inside(path) != Some(true),
        "{} is a part of the recording. Give -o another file",
        shown(path)
    );
    let write = |out: &mut BufWriter<&File>| match arguments.format {
        Format::Geopm => export::geopm::write(&report, out),
    };
    write_whole(path, write).map_err(|why| {
        anyhow!("cannot write {}: {why}. Give -o a file that you can write", shown(path))
    })?;
    report
        .warnings
        .iter()
        .for_each(|warning| output::complain(&warning.message.trim_end_matches('.')));
    Ok(ExitCode::SUCCESS)
}

/// A plain file appears only once it is complete. A pipe or a device is written as it is.
fn write_whole(
    path: &Path,
    write: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>,
) -> io::Result<()> {
    let write_to = |file: &File| {
        let mut out = BufWriter::new(file);
        write(&mut out).and_then(|()| out.flush())
    };
    if path == Path::new("-") {
        return write_to(&std::os::fd::AsFd::as_fd(&io::stdout()).try_clone_to_owned()?.into());
    }
    if fs::metadata(path).is_ok_and(|entry| !entry.is_file()) {
        return write_to(&File::options().write(true).open(path)?);
    }
    let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    let folder = path.parent().unwrap_or(Path::new("/"));
    let draft = tempfile::Builder::new()
        .suffix(".draft")
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(folder)?;
    write_to(draft.as_file())?;
    draft.persist(path).map(|_| ()).map_err(|failure| failure.error)
}
