//! The first NaN or infinity: where it appeared, and how to pin it down.

use wakeline_format::checks::NonFinite;

use super::ending::path;
use crate::report::precedence::earliest_nonfinite;
use crate::report::{Process, Report};
use crate::text::page::{BAD, BOLD, PLAIN, Page, Suggestion, brief};
use crate::text::units::{cell, count, counted, time};

pub fn of_process(page: &mut Page, report: &Report, process: &Process) {
    let Some(found) = &process.first_nonfinite else {
        if process.nan_checked && earliest_nonfinite(report).is_none() {
            page.line(PLAIN, "No check found a new NaN or infinity.");
        }
        return;
    };
    let what = match &*found.value {
        _ if found.range.is_some() => "value out of range",
        "nan" => "NaN",
        _ => "infinity",
    };
    let rank = process
        .rank
        .filter(|_| report.job.is_some())
        .map_or(String::new(), |rank| format!(" on rank {rank}"));
    let skipped = unchecked(found);
    let verb = if skipped == 0 && !found.is_from_elsewhere && !found.is_after_graph {
        "came"
    } else {
        "was seen"
    };
    page.line(BAD, &format!("The first {what} {verb}{rank} at {}.", time(found.at_ns)));
    let open: Vec<_> = found.path.iter().chain([&found.kernel]).cloned().collect();
    let is_one_of_several = found.context > 0 || process.contexts.len() > 1;
    let context = if is_one_of_several { format!(" @{}", found.context) } else { String::new() };
    page.paragraph(
        BOLD,
        "  After      ",
        &format!("{}{context} (call {})", path(&open), count(found.call)),
    );
    if let Some((region, call)) = found.path.first().zip(found.outer_call) {
        page.paragraph(BOLD, "  During     ", &format!("{} (call {})", brief(region), count(call)));
    }
    found.location.as_ref().inspect(|line| page.paragraph(BOLD, "  Line       ", line));
    let others = if found.count > 1 {
        format!(", and {} more", count(found.count - 1))
    } else {
        String::new()
    };
    let element = found.position.as_deref().map_or(format!("[{}]", found.index), cell);
    let range = found.range.as_ref().map_or(String::new(), |it| format!(", outside {it}"));
    let text = format!(
        "{}{element} is {}{range}{others}, in {}",
        brief(&found.array),
        found.value,
        found.space
    );
    page.paragraph(BOLD, "  Array      ", &text);
    if !found.also.is_empty() {
        let name = |label: &String| {
            format!("{}{}", if *label == found.array { "another " } else { "" }, brief(label))
        };
        let names: Vec<_> = found.also.iter().take(12).map(name).collect();
        page.paragraph(BOLD, "  Also in    ", &names.join(", "));
    }
    if found.is_from_elsewhere {
        let text = "that kernel was not given this array. A copy, a graph, a message, the host's own code or a \
                    write outside another array put the value there.";
        page.paragraph(BOLD, "  But        ", text);
    }
    if let Some(reduction) = found.after_reduction.as_ref().filter(|_| !found.is_from_elsewhere) {
        let text = format!(
            "the result of {}, the reduction just before. A result in a plain variable is not checked.",
            brief(reduction)
        );
        page.paragraph(BOLD, "  Or from    ", &text);
    }
    if found.is_after_graph && !found.is_from_elsewhere {
        let text =
            "the Kokkos graph that ran just before. Kokkos tells no tool of a graph's nodes.";
        page.paragraph(BOLD, "  Or from    ", text);
    }
    if !found.meanwhile.is_empty() {
        let others = found.meanwhile.iter().take(12);
        let others: Vec<_> =
            others.map(|it| format!("{} (call {})", brief(&it.kernel), count(it.call))).collect();
        let text = format!("{}, still running on another thread", others.join(", or "));
        page.paragraph(BOLD, "  Or in      ", &text);
    }
    if skipped > 0 {
        let text = format!(
            "{} before it went unchecked, and any may be the cause.",
            counted(skipped, "kernel")
        );
        page.paragraph(BOLD, "  Unchecked  ", &text);
    }
}

/// How many kernels ran between the last clean check and this one.
fn unchecked(found: &NonFinite) -> u64 {
    found.ordinal.saturating_sub(found.clean_ordinal).saturating_sub(1)
}

pub fn pin_down(report: &Report, process: &Process) -> Option<Suggestion> {
    let found = process.first_nonfinite.as_ref().filter(|it| unchecked(it) > 0)?;
    let word = |text| super::command(std::slice::from_ref(text));
    let allowance = if found.allows_infinity { " --allow-inf" } else { "" };
    let arrays = found.array_globs.iter().map(|glob| format!(" --arrays={}", word(glob)));
    let others = found.options.iter().map(|it| format!(" {}", word(it)));
    let arrays: String = arrays.chain(others).collect();
    let options =
        format!("--check-nan=stop{allowance}{arrays} --check-from {}", found.clean_ordinal);
    let command = format!("wakeline run {options} -- {}", super::command(&report.command));
    Some(("To pin it down: ", command))
}
