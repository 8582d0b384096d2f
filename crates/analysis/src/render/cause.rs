//! What a job's report opens with: the NaN, the exception or the crash that its ranks' ends hide.

use std::collections::BTreeMap;

use super::{crash, nonfinite};
use crate::report::job::{Job, Ranks, by_rank};
use crate::report::precedence::earliest_nonfinite;
use crate::report::{End, Process, Report};
use crate::text::page::{BAD, BOLD, Page};
use crate::text::units::{signal_name, time};

/// Before the list of ranks. `next` is a process whose details follow within a few lines.
pub fn opening(page: &mut Page, report: &Report, job: &Job, next: Option<&Process>) {
    if let Some(process) = earliest_nonfinite(report) {
        nonfinite::of_process(page, report, process);
    }
    let Some((rank, process)) = first_failed(report, job) else { return };
    let has_details = next.is_none_or(|next| !std::ptr::eq(next, process));
    let when = process.failed_at_ns.map_or(String::new(), |ns| format!(" at {}", time(ns)));
    let headline = match (process.uncaught(), &process.crash) {
        (Some(_), _) if has_details => format!("Rank {rank} raised an exception{when}."),
        (Some(exception), _) => format!("Rank {rank} raised {}", crash::opening(exception)),
        (None, Some(crash)) if !died_of_its_crash(process) => format!(
            "Rank {rank} crashed with {}{when}, and its handler ended the program.",
            signal_name(crash.signal)
        ),
        _ => return,
    };
    page.paragraph(BAD, "", &headline);
    if has_details {
        details(page, process);
    }
}

/// After the list of ranks, which names the signal of a plain crash, but not its place.
pub fn plain_crash(page: &mut Page, report: &Report, job: &Job) {
    if let Some((rank, process)) = first_failed(report, job)
        && process.uncaught().is_none()
        && (died_of_its_crash(process) || process.crash.is_none() && process.gpu_fault.is_some())
    {
        page.line(BAD, &format!("Where rank {rank} crashed:"));
        details(page, process);
    }
}

/// The ranks whose handlers made a signal to stop look like a failure.
pub fn stopped(page: &mut Page, report: &Report) {
    let mut by_signal = BTreeMap::<i32, Vec<u32>>::new();
    for (rank, process) in by_rank(&report.processes) {
        if let Some(stop) = process.stopped.filter(|_| !process.ended_well()) {
            by_signal.entry(stop.signal).or_default().push(rank);
        }
    }
    for (signal, ranks) in by_signal {
        let (ranks, signal) = (Ranks::from_ascending(ranks), signal_name(signal));
        page.paragraph(BOLD, "Stopped from outside: ", &format!("{ranks}, by {signal}."));
    }
}

fn first_failed<'a>(report: &'a Report, job: &Job) -> Option<(u32, &'a Process)> {
    by_rank(&report.processes).remove_entry(&job.first_failed?)
}

fn died_of_its_crash(process: &Process) -> bool {
    process.crash.as_ref().is_some_and(|crash| process.end == End::Signal { signal: crash.signal })
}

fn details(page: &mut Page, process: &Process) {
    crash::cause(page, process);
    match process.uncaught() {
        Some(_) => crash::python_stack(page, process),
        None => crash::backtrace(page, process),
    }
}
