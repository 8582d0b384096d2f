//! `wakeline export`: a recording in another tool's format.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, anyhow, bail, ensure};
use wakeline_analysis::ProcessIndex;
use wakeline_analysis::export::sampled::{self, Sampled};
use wakeline_analysis::export::shares::{self, Share};
use wakeline_analysis::export::{
    chrome, csv, folded, geopm, hatchet, otf2, parquet, perfetto, pprof,
};
use wakeline_analysis::report::Report;
use wakeline_analysis::text::units::time;
use wakeline_analysis::timeline::Timeline;
use wakeline_format::folder::Recording;
use wakeline_format::text::shown;
use wakeline_format::warning::Code;

use super::part::Part;
use crate::io::progress::Progress;
use crate::io::{atomic_file, output};

#[derive(clap::Args)]
pub struct Arguments {
    /// The recording's folder
    #[arg(value_name = "RUN")]
    recording: PathBuf,
    #[arg(long, value_enum, ignore_case = true)]
    format: Format,
    /// The file to write, or - for the standard output; for parquet and otf2, a new folder
    #[arg(short, long, value_name = "PATH")]
    output: PathBuf,
    #[command(flatten)]
    part: Part,
    /// For folded, the time that is counted, and for pprof the one shown first [default: wall]
    #[arg(long, value_enum, ignore_case = true)]
    time: Option<Time>,
    /// For `wakeline.dask`: export only this one of the shares that `plan-export` printed
    #[arg(long, hide = true, conflicts_with = "rank")]
    share_on_stdin: bool,
}

#[derive(clap::Args)]
pub struct Planning {
    recording: PathBuf,
    #[command(flatten)]
    part: Part,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    /// A trace for Perfetto, with flows from launches to kernels, memory and power
    Perfetto,
    /// The same as Chrome's JSON, which more tools read
    Chrome,
    /// A table of every span, in a folder for each rank
    Parquet,
    /// A table of every span, in one file
    Csv,
    /// An OTF2 archive, written by the system's libotf2
    Otf2,
    /// The tree of regions for Hatchet. With --from or --to, spans are cut to that window
    Hatchet,
    /// A report that geopmpy reads
    Geopm,
    /// Stack samples for pprof, with wall time and processor time
    Pprof,
    /// Stack samples as lines of text, for flamegraph.pl and speedscope
    Folded,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Time {
    /// Of the thread that the report follows, busy or waiting
    Wall,
    /// Of all threads, on a processor
    Cpu,
}

pub fn run(
    Arguments { recording, format, output: path, part, time, share_on_stdin }: Arguments,
) -> Result<ExitCode> {
    ensure!(
        format != Format::Geopm || !part.has_window(),
        "a GEOPM report is of a whole run. Leave out --from and --to"
    );
    let is_of_samples = matches!(format, Format::Pprof | Format::Folded);
    ensure!(
        !is_of_samples || !part.has_window(),
        "this format adds up the samples of a whole run. Leave out --from and --to"
    );
    ensure!(is_of_samples || time.is_none(), "--time is only for pprof and folded. Leave it out");
    let (is_folder, is_stdout) =
        (matches!(format, Format::Parquet | Format::Otf2), path == Path::new("-"));
    ensure!(
        !(is_folder && is_stdout),
        "this format is a folder, which cannot be printed. Give -o a new folder"
    );
    ensure!(
        !(is_stdout
            && matches!(format, Format::Perfetto | Format::Csv | Format::Pprof)
            && io::stdout().is_terminal()),
        "this format may hold bytes that a terminal would obey. Give -o a file, or add a pipe"
    );
    let libotf2 = (format == Format::Otf2).then(otf2::Library::find).transpose()?;
    let (index, report) = if share_on_stdin {
        let share: Share = serde_json::from_reader(io::stdin().lock())?;
        share.read(&Recording::open(&recording)?).map_err(anyhow::Error::msg)?
    } else {
        part.read(&recording)?
    };
    ensure_some_process(&report)?;
    atomic_file::ensure_outside(&path, "-o", Recording::open(&recording)?.root())?;
    let mut samples = is_of_samples.then(|| samples_of(&index, &report, time)).transpose()?;

    let progress = Progress::new("Exporting");
    let timeline = &Timeline {
        index: &index,
        report: &report,
        window: part.window(),
        progress: &|done, of| progress.advance(done, of),
    };
    let written = match (format, libotf2, &mut samples) {
        (_, Some(library), _) => {
            atomic_file::write_folder(&path, |it| otf2::write(timeline, &library, it))
        }
        (Format::Perfetto, ..) => {
            atomic_file::write_file(&path, |out| perfetto::write(timeline, out))
        }
        (Format::Chrome, ..) => atomic_file::write_file(&path, |out| chrome::write(timeline, out)),
        (Format::Parquet, ..) => {
            atomic_file::write_folder(&path, |it| parquet::write(timeline, it))
        }
        (Format::Csv, ..) => atomic_file::write_file(&path, |out| csv::write(timeline, out)),
        (Format::Hatchet, ..) => {
            atomic_file::write_file(&path, |out| hatchet::write(timeline, out))
        }
        (Format::Geopm, ..) => atomic_file::write_file(&path, |out| geopm::write(&report, out)),
        (Format::Pprof, _, Some(it)) => atomic_file::write_file(&path, |out| pprof::write(it, out)),
        (Format::Folded, _, Some(it)) => {
            atomic_file::write_file(&path, |out| folded::write(it, out))
        }
        (Format::Otf2 | Format::Pprof | Format::Folded, ..) => {
            unreachable!("what it needs was found above")
        }
    };
    drop(progress);
    // A reader that has had enough, as `head` does, is no error.
    if let Some(why) = written.err().filter(|why| why.kind() != io::ErrorKind::BrokenPipe) {
        let cure = if is_folder { "a new folder" } else { "a file" };
        return Err(anyhow!(
            "cannot write {}: {why}. Give -o {cure} that you can write",
            shown(&path)
        ));
    }
    let is_of_totals =
        is_of_samples || format == Format::Geopm || format == Format::Hatchet && !part.has_window();
    let folded = folded_events(&report, &part).filter(|_| !is_of_totals);
    let lost = samples.iter().flat_map(|it| &it.unreadable).map(|pid| {
        format!(
            "the samples of pid {pid} are damaged or gone, so its functions are not in this export"
        )
    });
    caveats(&report, is_of_samples).chain(folded).chain(lost).for_each(|it| output::complain(&it));
    Ok(ExitCode::SUCCESS)
}

/// Prints the shares into which `wakeline.dask` cuts an export.
pub fn plan(Planning { recording, part }: Planning) -> Result<ExitCode> {
    let (index, report) = part.read_outline(&recording)?;
    ensure_some_process(&report)?;
    let warnings: Vec<_> = caveats(&report, false).chain(folded_events(&report, &part)).collect();
    let shares = shares::plan(&index, &report);
    output::print_json(&serde_json::json!({"shares": shares, "warnings": warnings}))?;
    Ok(ExitCode::SUCCESS)
}

fn ensure_some_process(report: &Report) -> Result<()> {
    ensure!(
        !report.processes.is_empty(),
        "no process was recorded, so there is nothing to export. `wakeline report` says why"
    );
    Ok(())
}

fn samples_of<'a>(
    index: &'a ProcessIndex,
    report: &'a Report,
    time: Option<Time>,
) -> Result<Sampled<'a>> {
    let wall = Sampled::of(index, report, sampled::Time::Wall);
    let cpu = Sampled::of(index, report, sampled::Time::Processor);
    match (time.unwrap_or(Time::Wall), wall, cpu) {
        (Time::Wall, Some(samples), _) | (Time::Cpu, _, Some(samples)) => Ok(samples),
        (Time::Wall, None, Some(_)) => bail!(
            "the program ended before its first sample. Record a longer run, or add --time cpu \
             for the samples of its launcher and other threads"
        ),
        (Time::Cpu, Some(_), None) => {
            bail!("no thread was sampled on a processor. Leave out --time")
        }
        (_, None, None) => bail!(
            "this recording has no stack samples. Record a longer run, without --sample off. \
             `wakeline doctor` says whether sampling works here"
        ),
    }
}

/// Samples lack nothing where there are no rows.
fn caveats(report: &Report, is_of_samples: bool) -> impl Iterator<Item = String> {
    const OF_ROWS: [Code; 2] = [Code::NoSource, Code::OpenmpLibgomp];
    let warnings =
        report.warnings.iter().filter(move |it| !(is_of_samples && it.is_among(&OF_ROWS)));
    warnings.map(|warning| warning.message.trim_end_matches('.').into())
}

fn folded_events(report: &Report, part: &Part) -> Option<String> {
    let ends = report
        .processes
        .iter()
        .filter_map(|it| Some(it.start_ns.saturating_add(it.folded_until_ns?)));
    ends.max().filter(|until| until > part.window().start()).map(|until| {
        format!(
            "events up to {} were folded into the report's totals, and are not in this export. \
             Record with a larger --max-size to keep them",
            time(until)
        )
    })
}
