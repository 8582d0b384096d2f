//! The launches that a run has captured, or the command that captures the one at fault.

use std::path::Path;

use wakeline_format::cpp::{function_matches, function_names};
use wakeline_format::text::{glob_for, next_command};

use crate::arrays::captures::{capturable, command};
use crate::report::{Kind, Process, Report};
use crate::text::page::{BOLD, Page, Suggestion, brief};
use crate::text::units::{bytes, count};

const CALLS_SHOWN: usize = 4;

pub fn line(page: &mut Page, process: &Process) {
    let kept = Vec::from_iter(process.captures.iter().filter(|it| it.refusal.is_none()));
    let mut calls = Vec::from_iter(
        kept.iter().map(|it| format!("{} (call {})", brief(&it.kernel), count(it.call))),
    );
    calls.dedup();
    let rest = calls.drain(calls.len().min(CALLS_SHOWN)..).len();
    calls.extend((rest > 0).then(|| format!("and {rest} more")));
    let launches = if kept.len() == 1 {
        "1 launch".into()
    } else {
        format!("{} launches", count(kept.len() as u64))
    };
    let size = bytes(kept.iter().fold(0, |all, it| it.bytes.saturating_add(all)));
    if !kept.is_empty() {
        page.paragraph(
            BOLD,
            "  Captured   ",
            &format!("{launches}, with {size} of memory: {}", calls.join(", ")),
        );
    }
}

pub fn replay(report: &Report, recording: &Path) -> Option<Suggestion> {
    let has_one =
        report.processes.iter().flat_map(|it| &it.captures).any(|it| it.refusal.is_none());
    has_one.then(|| ("To replay:   ", next_command("replay", recording)))
}

pub fn capture(report: &Report, process: &Process) -> Option<Suggestion> {
    let fault = process.gpu_fault.as_ref().and_then(|it| match &it.kernels[..] {
        [kernel] => Some((kernel, it.core.as_ref()?.calls?)),
        _ => None,
    });
    let overrun = process.first_overrun.as_ref().filter(|it| !it.is_before_kernel);
    let overrun = overrun.and_then(|it| Some((it.kernel.as_ref()?, [it.call?; 2])));
    let nan = process
        .first_nonfinite
        .as_ref()
        .filter(|it| !it.is_from_elsewhere)
        .map(|it| (&it.kernel, [it.call; 2]));
    let (kernel, calls) = overrun
        .or(nan)
        .or(fault)
        .filter(|it| process.captures.is_empty() && capturable(process).any(|name| name == it.0))?;
    let rank = process.rank.filter(|_| report.job.is_some());
    let command = command(&shortest_name(process, kernel), calls, rank, &report.command);
    Some(("To capture it for a replay: ", command))
}

/// A C++ function goes without its parameters, and its template's arguments, if no other row then matches.
fn shortest_name(process: &Process, kernel: &str) -> String {
    let (own, others): (Vec<_>, Vec<_>) = process.rows.iter().partition(|it| it.name == kernel);
    let is_a_function = own.iter().any(|it| it.kind == Kind::Kernel);
    let is_unique =
        |name: &String| !others.iter().any(|it| function_matches(&glob_for(name), &it.name));
    let names = function_names(kernel)
        .into_iter()
        .filter(|it| is_a_function && !it.is_empty())
        .filter(is_unique);
    names.min_by_key(String::len).unwrap_or(kernel.into())
}
