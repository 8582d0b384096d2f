//! The first write outside an array, or the advice to look for one.

use wakeline_format::checks::Overrun;

use super::crash;
use crate::report::{Process, Report};
use crate::text::page::{BAD, BOLD, PLAIN, Page, Suggestion, brief};
use crate::text::units::{count, counted};

pub fn of_process(page: &mut Page, report: &Report, process: &Process) {
    let Some(found) = &process.first_overrun else {
        if process.bounds_checked && report.processes.iter().all(|it| it.first_overrun.is_none()) {
            page.line(PLAIN, "No check found a write outside an array.");
        }
        return;
    };
    let rank = process.rank.filter(|_| report.job.is_some()).map(|it| format!(" on rank {it}"));
    page.line(BAD, &format!("A write went outside an array{}.", rank.unwrap_or_default()));
    let numbered = |name: &String, call: Option<u64>| {
        brief(name) + &call.map_or(String::new(), |it| format!(" (call {})", count(it)))
    };
    let (lead, text) = match found.kernel.as_ref().map(|it| numbered(it, found.call)) {
        Some(kernel) if found.is_before_kernel => {
            ("  Before     ", format!("{kernel}, in code outside any kernel"))
        }
        Some(kernel) if found.may_be_earlier => (
            "  In         ",
            format!("{kernel}, or in earlier work on another GPU or beside a graph's capture"),
        ),
        Some(kernel) => ("  In         ", kernel),
        None => (
            "  Before     ",
            "the array was freed, and after the last kernel that was given it".into(),
        ),
    };
    page.paragraph(BOLD, lead, &text);
    found
        .region
        .as_ref()
        .inspect(|it| page.paragraph(BOLD, "  During     ", &numbered(it, found.outer_call)));
    found.location.as_ref().inspect(|line| page.paragraph(BOLD, "  Line       ", line));
    page.paragraph(BOLD, "  Array      ", &format!("{}, in {}", brief(&found.array), found.space));
    page.paragraph(BOLD, "  How far    ", &distance(found));
}

fn distance(found: &Overrun) -> String {
    let (is_after, least) = (found.side == "end", if found.may_go_on { "at least " } else { "" });
    let side = if is_after { "past its end" } else { "before its start" };
    let Some((index, length)) = found.index.zip(found.length) else {
        return format!("{least}{} {side}", counted(found.bytes, "byte"));
    };
    let elements = if is_after {
        index.unsigned_abs().saturating_sub(length).saturating_add(1)
    } else {
        index.unsigned_abs()
    };
    format!(
        "{least}{} {side}: index {index}, of {}",
        counted(elements, "element"),
        counted(length, "element")
    )
}

fn is_suspected(process: &Process) -> bool {
    !process.bounds_checked && crash::is_in_the_allocator(process)
}

pub fn check_bounds(report: &Report, process: &Process) -> Option<Suggestion> {
    let command = format!("wakeline run --check-bounds -- {}", super::command(&report.command));
    (is_suspected(process) && process.sources.contains_key("kokkos"))
        .then_some(("To find a write outside a View: ", command))
}

/// For a program that may have no array that we could check.
pub fn hint(page: &mut Page, process: &Process) {
    if is_suspected(process) && !process.sources.contains_key("kokkos") {
        page.line(PLAIN, "--check-bounds finds such a write to a Kokkos View, and -fsanitize=address to any block.");
    }
}
