//! `wakeline report`: a recording as text or JSON.

mod follow;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail};

use wakeline_analysis::render::selection::{Order, Selection};
use wakeline_analysis::report::Report;
use wakeline_analysis::report::job::Ranks;
use wakeline_analysis::{ProcessIndex, Scope, render};

use self::follow::follow;
use super::part::{JobChoice, StretchChoice, check_ranks, ranks};
use crate::io::output;
use crate::io::progress::Progress;

pub const DEFAULT_TOP: usize = 20;

#[derive(clap::Args)]
pub struct Arguments {
    /// The recording's folder. The program may still be running
    #[arg(value_name = "RUN")]
    recording: PathBuf,
    /// Print JSON, with whole names and exact numbers
    #[arg(long)]
    json: bool,
    /// Order rows by this column, the largest first
    #[arg(long, value_enum, default_value = "wall", ignore_case = true)]
    sort: Column,
    /// Show this many rows of each table; 0 shows all [default: 20, and all in JSON]
    #[arg(long, value_name = "N", value_parser = crate::io::numbers::rows)]
    top: Option<usize>,
    /// Show only names that hold this text, in any case; * and ? are wildcards. May be repeated
    #[arg(long, value_name = "TEXT", visible_alias = "name")]
    filter: Vec<String>,
    /// Count only what lies inside this region, such as MPI_Pcontrol
    #[arg(long, value_name = "REGION")]
    within: Option<String>,
    #[command(flatten)]
    stretch: StretchChoice,
    /// Show only this process
    #[arg(long)]
    pid: Option<u32>,
    #[command(flatten)]
    job: JobChoice,
    /// Show only these ranks of an MPI job, such as 3 or 0,4-7
    #[arg(long, value_name = "LIST", value_parser = ranks, conflicts_with = "pid", visible_alias = "ranks")]
    rank: Option<Ranks>,
    /// Refresh the report until the program ends
    #[arg(long, conflicts_with = "json")]
    follow: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Column {
    Wall,
    Total,
    #[value(alias = "gpu")]
    Device,
    Count,
    Mean,
    Median,
    P99,
    Bytes,
    Name,
}

pub fn run(arguments: Arguments) -> Result<ExitCode> {
    let order = match arguments.sort {
        Column::Wall => Order::Wall,
        Column::Total => Order::Total,
        Column::Device => Order::Device,
        Column::Count => Order::Count,
        Column::Mean => Order::Mean,
        Column::Median => Order::Median,
        Column::P99 => Order::P99,
        Column::Bytes => Order::Bytes,
        Column::Name => Order::Name,
    };
    let top = arguments.top.or((!arguments.json).then_some(DEFAULT_TOP)).filter(|top| *top > 0);
    let selection = Selection { order, top, filters: arguments.filter.clone() };
    let read = || {
        let mut report = read(&arguments)?;
        report.warnings.extend(selection.unmatched(&report, !arguments.json));
        Ok(report)
    };
    if arguments.follow {
        follow(read, |report| render::report(report, &selection, &arguments.recording))?;
        return Ok(ExitCode::SUCCESS);
    }
    let mut report = read()?;
    if arguments.json {
        if let Some(job) = &mut report.job {
            job.rows = selection.ordered_over_ranks(std::mem::take(&mut job.rows));
            job.rows.truncate(selection.limit());
        }
        for process in &mut report.processes {
            process.rows = selection.ordered(std::mem::take(&mut process.rows));
            process.rows.truncate(selection.limit());
        }
        output::print_json(&report)?;
    } else {
        output::print(&render::report(&report, &selection, &arguments.recording))?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Of the processes that were asked for.
fn read(arguments: &Arguments) -> Result<Report> {
    let window = arguments.stretch.window()?;
    let (mut index, ranks) =
        (arguments.job.among_all(&arguments.recording)?, arguments.rank.as_ref());
    let is_job_open = arguments.job.number.is_none();
    if let Some(job) = arguments.pid.filter(|_| is_job_open).and_then(|pid| index.job_of(pid)) {
        index.choose_job(job);
    }
    let progress = Progress::new("Reading logs");
    let tell = |logs| progress.advance(1, logs);
    let scope = Scope {
        ranks,
        pid: arguments.pid,
        is_for_text: !arguments.json && arguments.within.is_none(),
        deadline: None,
        progress: (!arguments.follow).then_some(&tell),
    };
    // A script that asks for no part gets every process, whatever its job.
    let wants_all = arguments.json && is_job_open && ranks.is_none() && arguments.pid.is_none();
    let is_narrowed = arguments.within.is_some() || window.is_some();
    let all = (wants_all && !is_narrowed && !index.jobs().is_empty()).then(|| index.analyse(scope));
    let index = index.into_chosen_job();
    check_choice(&index, ranks, arguments.pid)?;
    let mut chosen = index.analyse_window(scope, window)?;
    if let Some(region) = arguments.within.as_ref().filter(|region| !chosen.narrow_to(region)) {
        let when = window.map_or("", |_| " in that stretch");
        bail!(
            "no region {region:?} was recorded{when}. Give --within a whole name from the Regions table"
        );
    }
    Ok(match all {
        Some(Report { warnings, energy, clocks, processes, other_processes, .. }) => {
            Report { warnings, energy, clocks, processes, other_processes, ..chosen }
        }
        None => chosen,
    })
}

fn check_choice(index: &ProcessIndex, ranks: Option<&Ranks>, pid: Option<u32>) -> Result<()> {
    if let Some(pid) = pid.filter(|pid| index.pids().all(|known| known != *pid)) {
        let known: Vec<_> = index.pids().take(20).map(|pid| pid.to_string()).collect();
        let job = index.chosen_job().map_or(String::new(), |job| format!(" in job {job}"));
        bail!("no process {pid} was recorded{job}. Give --pid one of: {}", known.join(", "));
    }
    ranks.map_or(Ok(()), |ranks| check_ranks(index, ranks))
}
