//! Classes of stacks as text.

use std::collections::{BTreeMap, BTreeSet};

use crate::inputs::stacks::last_part;
use crate::report::job::Ranks;
use crate::report::stacks::{Class, Frame, Reason, Snapshot, State, Thread};
use crate::report::{End, Report};
use crate::stacks::Detail;
use crate::text::page::{BOLD, CAUTION, DIM, PLAIN, Page, Suggestion};
use crate::text::units::{count, counted, time};

/// Of a longer stretch of libraries' frames, only the two ends are shown.
const LONGEST_STRETCH: usize = 10;
const ENDS: usize = 4;
const NAMES_SHOWN: usize = 3;

pub fn snapshots(snapshots: &[Snapshot], detail: Detail) -> String {
    let mut page = Page::default();
    if snapshots.is_empty() {
        page.paragraph(
            PLAIN,
            "",
            "No stacks were kept in this recording. To get them, run this command while the job runs, or give \
             `wakeline run` the option --hang-after TIME. A job that is ended by Ctrl-C or SIGTERM keeps them too.",
        );
    }
    for (at, snapshot) in snapshots.iter().enumerate() {
        if at > 0 {
            page.blank();
        }
        page.line(BOLD, &title(snapshot));
        for gap in &snapshot.gaps {
            let whose =
                if gap.ranks.0.is_empty() { String::new() } else { format!("{}: ", gap.ranks) };
            page.paragraph(CAUTION, "Missing: ", &(whose + &gap.message));
        }
        if snapshot.classes.is_empty() && snapshot.gaps.is_empty() {
            page.line(PLAIN, "The program ended before its stacks could be taken.");
        } else if at > 0 && is_repeat(&snapshots[at - 1], snapshot) {
            page.line(PLAIN, "Every thread is where it was before.");
        } else {
            classes(&mut page, snapshot, detail);
        }
        notes(&mut page, snapshot, at + 1 == snapshots.len());
    }
    page.finish()
}

pub(super) fn show(report: &Report) -> Option<Suggestion> {
    let option = if report.end == End::Running { " --kept" } else { "" };
    Some(("The stacks:  ", format!("{}{option}", report.kept_stacks.as_ref()?.command)))
}

fn title(snapshot: &Snapshot) -> String {
    let when = snapshot.after_ns.map_or(String::new(), |ns| format!(", {} into the run", time(ns)));
    let why = match (snapshot.reason, snapshot.stalled_ns) {
        _ if snapshot.is_live => "now".into(),
        (Reason::Request, _) => "kept when `wakeline stacks` last asked".into(),
        (Reason::Hang, Some(ns)) => format!("kept when nothing had moved for {}", time(ns)),
        (Reason::Hang, None) => "kept at a hang".into(),
        (Reason::Sigint, _) => "kept at Ctrl-C (SIGINT)".into(),
        (Reason::Sigterm, _) => "kept at SIGTERM".into(),
        (Reason::Stop, _) => "kept when the program was stopped".into(),
    };
    format!("Stacks {why}{when}")
}

fn is_repeat(before: &Snapshot, now: &Snapshot) -> bool {
    let who = |it: &Thread| (it.rank, it.pid, it.thread);
    let is_same = |(a, b): (&Class, &Class)| {
        a.frames == b.frames && a.threads.iter().map(who).eq(b.threads.iter().map(who))
    };
    !now.classes.is_empty()
        && before.classes.len() == now.classes.len()
        && before.classes.iter().zip(&now.classes).all(is_same)
}

fn classes(page: &mut Page, snapshot: &Snapshot, detail: Detail) {
    for class in &snapshot.classes {
        page.blank();
        page.line(BOLD, &format!("{}: {}", owners(class), threads(class)));
        let repeats: Vec<_> = class.frames.chunk_by(|a, b| a == b).collect();
        for stretch in repeats.chunk_by(|a, b| a[0].is_in_library == b[0].is_in_library) {
            let is_long = stretch.len() > LONGEST_STRETCH && stretch[0][0].is_in_library;
            if is_long && detail == Detail::Merged {
                let (inner, rest) = stretch.split_at(ENDS);
                let (hidden, outer) = rest.split_at(rest.len() - ENDS);
                frames(page, inner);
                let hidden = hidden.iter().map(|it| it.len() as u64).sum();
                page.line(DIM, &format!("  ({} of libraries)", counted(hidden, "more frame")));
                frames(page, outer);
            } else {
                frames(page, stretch);
            }
        }
        if class.frames.is_empty() {
            page.line(DIM, "  (no stack)");
        }
    }
}

fn notes(page: &mut Page, snapshot: &Snapshot, is_last: bool) {
    let leaves_out = is_last && !snapshot.left_out.is_empty();
    let all = snapshot.classes.iter().flat_map(|it| &it.threads);
    let sampled: Vec<_> = all.filter(|it| it.is_from_samples).collect();
    if !sampled.is_empty() || leaves_out {
        page.blank();
    }
    if !sampled.is_empty() {
        let ranks: BTreeSet<_> = sampled.iter().filter_map(|it| it.rank).collect();
        let whose = match ranks.is_empty() {
            true => counted(sampled.len() as u64, "thread"),
            false => Ranks::from_ascending(ranks).to_string(),
        };
        let text =
            format!("The last samples before the signal stand in for the stacks of {whose}.");
        page.paragraph(DIM, "", &text);
    }
    if leaves_out {
        page.paragraph(DIM, "", &format!("--all also shows {}.", snapshot.left_out.join(", ")));
    }
}

/// Each item is a frame and its repeats.
fn frames(page: &mut Page, frames: &[&[Frame]]) {
    for repeats in frames {
        let frame = &repeats[0];
        let place = match (frame.file.as_deref().zip(frame.line), &frame.module) {
            (Some((file, line)), _) => format!(" at {}:{line}", last_part(file)),
            (None, Some(module)) if !frame.function.starts_with(module) => format!(" in {module}"),
            _ => String::new(),
        };
        let times = match repeats.len() {
            1 => String::new(),
            times => format!(" ({} times)", count(times as u64)),
        };
        let style = if frame.is_in_library { DIM } else { PLAIN };
        page.line(style, &format!("  {}{place}{times}", frame.function));
    }
}

fn owners(class: &Class) -> String {
    let processes: BTreeSet<_> = class.threads.iter().map(|it| (it.pid, &it.host)).collect();
    let whose = match (class.ranks.count(), processes.first().filter(|_| processes.len() == 1)) {
        (0, Some((pid, host))) => format!("pid {pid} on {host}"),
        (0, None) => format!("pids {}", some_of(processes.iter().map(|it| it.0.to_string()))),
        (_, Some((pid, host))) => format!("{}, pid {pid} on {host}", class.ranks),
        (_, None) => class.ranks.to_string(),
    };
    format!("{whose}, {}", class.program)
}

fn threads(class: &Class) -> String {
    let mut states = BTreeMap::<State, u64>::new();
    class.threads.iter().for_each(|it| *states.entry(it.state).or_default() += 1);
    let describe = |(state, threads): (&State, &u64)| {
        let word = match state {
            State::Running => "running",
            State::Blocked => "blocked",
            State::Stopped => "stopped",
            State::Unknown => "not read",
        };
        if states.len() == 1 { word.into() } else { format!("{} {word}", count(*threads)) }
    };
    let states = states.iter().map(describe).collect::<Vec<_>>().join(", ");
    if class.is_main {
        return format!("main thread, {states}");
    }
    // A thread has its program's name until it takes another.
    let names = class.threads.iter().filter_map(|it| it.name.clone());
    let names: BTreeSet<_> = names.filter(|it| !class.program.starts_with(it)).collect();
    let names = if names.is_empty() { String::new() } else { format!(" ({})", some_of(names)) };
    format!("{}{names}, {states}", counted(class.threads.len() as u64, "other thread"))
}

fn some_of(names: impl IntoIterator<Item = String>) -> String {
    let names: Vec<_> = names.into_iter().collect();
    match names.len().checked_sub(NAMES_SHOWN) {
        Some(rest @ 1..) => format!("{} and {rest} more", names[..NAMES_SHOWN].join(", ")),
        _ => names.join(", "),
    }
}
