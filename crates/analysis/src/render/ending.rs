//! How a process ended and, unless it ended well, what it was doing and holding.

use std::collections::BTreeMap;

use super::{capture, crash, hang, heap, memory};
use crate::report::precedence::failed;
use crate::report::{End, Kind, Process, Report};
use crate::text::page::{BAD, BOLD, PLAIN, Page, WIDTH, brief};
use crate::text::units::{bytes, count, counted, more, signal_name, time};

const LABELS_SHOWN: usize = 6;
const PLACES_SHOWN: usize = 4;

pub fn sentence(process: &Process) -> String {
    let wall = time(process.whole_wall_ns());
    match process.end {
        End::Running => format!("Still running after {wall}."),
        End::Unknown => format!(
            "Last seen at {wall}. It was killed, or ran another program, or runs on another machine."
        ),
        end => match handled_signal(process) {
            Some(what) => format!("{what}. {} after {wall}.", verdict(end)),
            None => format!("{} after {wall}.", verdict(end)),
        },
    }
}

/// A signal that led to the end, but that the status does not show.
fn handled_signal(process: &Process) -> Option<String> {
    let crash = process.crash.as_ref().map(|crash| ("Caught", crash.signal));
    let (verb, signal) = crash.or(process.stopped.map(|stop| ("Told to stop by", stop.signal)))?;
    (process.end != End::Signal { signal }).then(|| format!("{verb} {}", signal_name(signal)))
}

pub fn verdict(end: End) -> String {
    match end {
        End::Exit { code: 0 } => "Exited normally".into(),
        End::Exit { code } => format!("Exited with status {code}"),
        End::Signal { signal } => format!("Killed by {}", signal_name(signal)),
        End::Running => "Still running".into(),
        End::Unknown => "Ended unseen".into(),
    }
}

/// Says how the launched command ended, where no recorded process has said the same.
pub fn of_run(page: &mut Page, report: &Report) {
    if report.end != End::Unknown
        && report.processes.iter().all(|process| process.end != report.end)
    {
        let lead = if report.processes.is_empty() { "" } else { "The command around it: " };
        page.line(PLAIN, &format!("{lead}{}.", verdict(report.end)));
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Length {
    /// For the summary after a run, which is to fit a screen.
    Brief,
    Full,
}

pub fn of_process(page: &mut Page, process: &Process, length: Length) {
    page.paragraph(if failed(process) { BAD } else { PLAIN }, "", &sentence(process));
    if !process.ended_well() {
        circumstances(page, process, length);
    }
    memory::failures(page, process);
    crash::dumps(page, process);
    capture::line(page, process);
}

fn circumstances(page: &mut Page, process: &Process, length: Length) {
    crash::cause(page, process);
    // The thread that crashed comes first, if it has anything open.
    let crashed = process
        .crash
        .as_ref()
        .and_then(|crash| process.open_elsewhere.iter().position(|it| it.thread == crash.thread));
    let mut others: Vec<_> = process.open_elsewhere.iter().map(|spans| &spans.open).collect();
    let open =
        crashed.map_or(&process.open, |at| std::mem::replace(&mut others[at], &process.open));
    let running = if open.is_empty() { "outside any region or kernel".into() } else { path(open) };
    if !process.has_no_source {
        page.paragraph(BOLD, "  Running    ", &(running + &call_number(process, open)));
    }
    hang::of_process(page, process);
    let mut elsewhere = BTreeMap::<String, u64>::new();
    for open in others.into_iter().filter(|open| !open.is_empty()) {
        *elsewhere.entry(path(open)).or_default() += 1;
    }
    for (path, threads) in elsewhere.iter().take(PLACES_SHOWN) {
        page.paragraph(
            BOLD,
            "             ",
            &format!("{}: {path}", counted(*threads, "other thread")),
        );
    }
    crash::backtrace(page, process);
    heap::suspect(page, process);
    allocated(page, process, length);
}

fn allocated(page: &mut Page, process: &Process, length: Length) {
    const LEAD: &str = "  Allocated  ";
    for (index, space) in process.memory.iter().filter(|space| !space.live.is_empty()).enumerate() {
        let with = |shown: usize| {
            let largest = space.live[..shown].iter();
            let largest = largest.map(|it| format!("{} {}", brief(&it.label), bytes(it.bytes)));
            let rest = Some(space.live.len() - shown).filter(|rest| *rest > 0);
            let list = Vec::from_iter(largest.chain(rest.map(|it| format!("and {it} more"))));
            format!("{} in {}: {}", bytes(space.live_bytes), space.space, list.join(", "))
        };
        let fits =
            |text: &String| length == Length::Full || LEAD.len() + text.chars().count() <= WIDTH;
        let text = (2..=space.live.len().min(LABELS_SHOWN)).rev().map(with).find(fits);
        let lead = if index == 0 { LEAD } else { "             " };
        page.paragraph(BOLD, lead, &text.unwrap_or_else(|| with(1)));
    }
}

/// Which call of the innermost row was running. If other threads run it too, the count does not tell.
fn call_number(process: &Process, open: &[String]) -> String {
    let is_in_it = |names: &[String]| open.last().is_some_and(|name| names.contains(name));
    let threads = process
        .open_elsewhere
        .iter()
        .map(|spans| &spans.open)
        .chain([&process.open])
        .filter(|names| is_in_it(names))
        .count();
    let namesakes = process
        .rows
        .iter()
        .filter(|row| Some(&row.name) == open.last() && row.kind != Kind::Section);
    // Of a region and a kernel with one name, the kernel is open only if both are.
    let is_inner = open.iter().filter(|name| Some(*name) == open.last()).count() > 1;
    match namesakes.max_by_key(|row| (row.kind == Kind::Region) != is_inner) {
        Some(row) if threads == 1 => format!(" (call {})", count(row.count)),
        _ => String::new(),
    }
}

pub fn path(open: &[String]) -> String {
    const ENDS: usize = 5;
    let join =
        |names: &[String]| names.iter().map(|name| brief(name)).collect::<Vec<_>>().join(" > ");
    match open.len().checked_sub(2 * ENDS) {
        Some(skipped @ 2..) => format!(
            "{} > {} > {}",
            join(&open[..ENDS]),
            more(skipped),
            join(&open[ENDS + skipped..])
        ),
        _ => join(open),
    }
}
