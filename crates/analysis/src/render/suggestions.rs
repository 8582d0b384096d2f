//! The commands that take a user further with a process, and which of them comes first.

use std::path::Path;

use wakeline_format::text::next_command;

use super::{capture, gpu_fault, nonfinite, overrun, stacks};
use crate::report::precedence::earliest_nonfinite;
use crate::report::{Process, Report};
use crate::text::page::{Page, Suggestion};

/// The most useful first. Those that read the whole recording come only with its path.
fn ranked(report: &Report, process: &Process, recording: Option<&Path>) -> Vec<Suggestion> {
    let with_the_nan = report.job.as_ref().and_then(|_| earliest_nonfinite(report));
    let mut dumps = report.processes.iter().flat_map(|it| &it.dumps);
    let has_arrays = dumps.any(|it| it.arrays > 0 || it.missing > 0);
    let all = [
        recording.and_then(|it| capture::replay(report, it)),
        nonfinite::pin_down(report, with_the_nan.unwrap_or(process)),
        overrun::check_bounds(report, process),
        gpu_fault::get_core(report, process),
        recording.filter(|_| has_arrays).map(|it| ("The arrays:  ", next_command("dump", it))),
        capture::capture(report, process),
        gpu_fault::open_core(process),
        recording.and_then(|_| stacks::show(report)),
    ];
    all.into_iter().flatten().collect()
}

pub fn all(page: &mut Page, report: &Report, process: &Process, recording: Option<&Path>) {
    ranked(report, process, recording).iter().for_each(|(lead, it)| page.command(lead, it));
}

pub fn first(page: &mut Page, report: &Report, process: &Process, recording: &Path) {
    ranked(report, process, Some(recording)).first().inspect(|(lead, it)| page.command(lead, it));
}
