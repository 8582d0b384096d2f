//! `wakeline export`: a recording in another tool's format.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, anyhow, ensure};
use wakeline_analysis::export;
use wakeline_analysis::timeline::Timeline;
use wakeline_format::text::shown;

use super::part::Part;
use crate::progress::Progress;
use crate::{output, whole};

#[derive(clap::Args)]
pub struct Arguments {
    /// The recording's folder
    #[arg(value_name = "RUN")]
    recording: PathBuf,
    #[arg(long, value_enum, ignore_case = true)]
    format: Format,
    /// The file to write, or - for the standard output; for parquet, a new folder
    #[arg(short, long, value_name = "PATH")]
    output: PathBuf,
    #[command(flatten)]
    part: Part,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    /// A table of every span, in a folder for each rank
    Parquet,
    /// A report that geopmpy reads
    Geopm,
}

pub fn run(Arguments { recording, format, output: path, part }: Arguments) -> Result<ExitCode> {
    ensure!(
        format != Format::Geopm || !part.has_window(),
        "a GEOPM report is of a whole run. Leave out --from and --to"
    );
    let (roster, report) = part.read(&recording)?;
    ensure!(
        !report.processes.is_empty(),
        "no process was recorded, so there is nothing to export. `wakeline report` says why"
    );
    whole::ensure_outside(&path, &recording)?;

    let progress = Progress::new("Exporting");
    let timeline = Timeline {
        roster: &roster,
        report: &report,
        window: part.window(),
        progress: &|done, of| progress.advance(done, of),
    };
    let (written, cure) = match format {
        Format::Parquet => (
            whole::write_folder(&path, |folder| export::parquet::write(&timeline, folder)),
            "a new folder",
        ),
        Format::Geopm => {
            (whole::write_file(&path, |out| export::geopm::write(&report, out)), "a file")
        }
    };
    written.map_err(|why| {
        anyhow!("cannot write {}: {why}. Give -o {cure} that you can write", shown(&path))
    })?;
    report
        .warnings
        .iter()
        .for_each(|warning| output::complain(&warning.message.trim_end_matches('.')));
    Ok(ExitCode::SUCCESS)
}
