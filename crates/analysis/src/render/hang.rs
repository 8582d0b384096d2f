//! Why a job stands still, and what each rank waits for.

use std::collections::BTreeMap;

use wakeline_format::sorting::Sorting;

use super::gpu_fault::suspects;
use crate::report::hang::{Blocked, Pending, Role, Stuck};
use crate::report::job::{Job, Ranks, by_rank};
use crate::report::{Process, Report};
use crate::text::page::{BAD, BOLD, CAUTION, DIM, PLAIN, Page, brief};
use crate::text::units::{count, counted, time};

const GROUPS_SHOWN: usize = 8;
const REQUESTS_SHOWN: usize = 4;
const STUCK_SHOWN: usize = 3;
const LONG_WAIT_NS: u64 = 1_000_000_000;

pub fn verdict(page: &mut Page, report: &Report, job: &Job) {
    let ranks = by_rank(&report.processes);
    let stuck = ranks.iter().filter_map(|(rank, it)| Some((*rank, it.stuck.as_ref()?)));
    let mut kernels = BTreeMap::<_, (Ranks, &Stuck)>::new();
    stuck.for_each(|(rank, it)| {
        kernels.entry(&it.kernel).or_insert((Ranks::default(), it)).0.push(rank)
    });
    for (ranks, it) in kernels.values().take(STUCK_SHOWN) {
        page.paragraph(BAD, "Stuck: ", &format!("on {ranks}, {}", stuck_kernel(it)));
    }
    let mut waits = BTreeMap::<_, Ranks>::new();
    for (rank, process) in &ranks {
        let kernels = process.gpu_wait.as_ref().map(|it| suspects(process, &it.kernels));
        kernels.into_iter().for_each(|it| waits.entry(it).or_default().push(*rank));
    }
    for (kernels, ranks) in waits.iter().take(STUCK_SHOWN) {
        page.paragraph(CAUTION, "Unfinished on a GPU: ", &format!("on {ranks}, {kernels}."));
    }
    let first_cause = if let Some(deadlock) = &job.communication.deadlock {
        let text = format!("{} cannot go on. {}", deadlock.ranks, deadlock.message);
        page.paragraph(BAD, "Deadlock: ", &text);
        &deadlock.ranks
    } else if let Some(awaited) = &job.communication.awaited {
        let first = awaited.ranks.0.first().and_then(|run| ranks.get(&run.0));
        let place = first.filter(|_| awaited.ranks.count() == 1).map(|it| whereabouts(it));
        let text = format!(
            "{} {} waited {} for {}, {}.",
            awaited.by,
            if awaited.by.count() == 1 { "has" } else { "have" },
            time(awaited.for_ns),
            awaited.ranks,
            place.unwrap_or("which are outside MPI".into())
        );
        page.paragraph(CAUTION, "Waiting: ", &text);
        &awaited.by
    } else if job.first_failed.is_none()
        && ranks.values().any(|it| it.blocked.as_ref().is_some_and(|it| it.for_ns >= LONG_WAIT_NS))
    {
        page.line(CAUTION, "Waiting, with no deadlock that can be proved:");
        &job.recorded
    } else {
        return;
    };
    // A failure has its own account.
    if job.first_failed.is_none() {
        waiting_ranks(page, &ranks, first_cause);
    }
}

pub fn of_process(page: &mut Page, process: &Process) {
    if let Some(it) = &process.stuck {
        page.paragraph(BOLD, "  Stuck      ", &stuck_kernel(it));
    }
    if let Some(it) = &process.gpu_wait {
        let text = format!("{} for {}", time(it.for_ns), suspects(process, &it.kernels));
        page.paragraph(BOLD, "  Waited     ", &text);
    }
    if let Some(it) = &process.blocked {
        page.paragraph(BOLD, "  Blocked    ", &format!("for {} in {}", time(it.for_ns), call(it)));
        requests(page, "             ", it);
    }
}

fn stuck_kernel(it: &Stuck) -> String {
    format!(
        "{} (call {}) has been open for {}; its median is {}.",
        brief(&it.kernel),
        count(it.call),
        time(it.open_ns),
        time(it.median_ns)
    )
}

fn whereabouts(process: &Process) -> String {
    match process.open.last() {
        None => "which is outside MPI and any region".into(),
        Some(innermost) => format!("which is in {}", brief(innermost)),
    }
}

/// Those at one line are shown together where there are too many for a line each.
fn waiting_ranks(page: &mut Page, ranks: &BTreeMap<u32, &Process>, first: &Ranks) {
    let blocked: Vec<_> =
        ranks.iter().filter_map(|(rank, it)| Some((*rank, it.blocked.as_ref()?))).collect();
    let group_by = |key: fn(&Blocked) -> String| {
        let mut groups = BTreeMap::<_, (Ranks, &Blocked)>::new();
        for (rank, it) in &blocked {
            groups.entry(key(it)).or_insert((Ranks::default(), it)).0.push(*rank);
        }
        Vec::from_iter(groups.into_values())
    };
    let mut groups = group_by(|it| {
        call(it) + &String::from_iter(it.pending.iter().take(REQUESTS_SHOWN).map(request))
    });
    let is_exact = groups.len() <= GROUPS_SHOWN;
    if !is_exact {
        groups = group_by(|it| format!("{} {:?}", it.call, it.location));
    }
    groups.order_by_key(|(ranks, _)| (!first.contains(ranks.0[0].0), ranks.0[0].0));
    for (ranks, it) in groups.iter().take(GROUPS_SHOWN) {
        let sample = if is_exact || ranks.count() == 1 {
            String::new()
        } else {
            format!(", such as {}", ranks.0[0].0)
        };
        page.paragraph(
            PLAIN,
            "  ",
            &format!("{ranks}{sample}: for {} in {}", time(it.for_ns), call(it)),
        );
        requests(page, "      ", it);
    }
    if let Some(unlisted @ 1..) = groups.len().checked_sub(GROUPS_SHOWN) {
        page.line(DIM, &format!("  {} in --json", counted(unlisted as u64, "more place")));
    }
}

/// Whether its requests were made by other calls.
fn is_a_wait(it: &Blocked) -> bool {
    it.pending.first().is_some_and(|first| first.call != it.call)
}

fn call(it: &Blocked) -> String {
    let own = it.pending.iter().filter(|_| !is_a_wait(it)).map(|it| format!(" {}", partner(it)));
    format!("{}{}{}", it.call, Vec::from_iter(own).join(", and"), at(&it.location))
}

fn requests(page: &mut Page, indent: &str, blocked: &Blocked) {
    if is_a_wait(blocked) {
        for it in blocked.pending.iter().take(REQUESTS_SHOWN) {
            page.paragraph(PLAIN, indent, &format!("pending: {}", request(it)));
        }
        if let Some(unlisted @ 1..) = blocked.pending.len().checked_sub(REQUESTS_SHOWN) {
            page.line(
                DIM,
                &format!("{indent}{} in --json", counted(unlisted as u64, "more request")),
            );
        }
    }
}

fn request(it: &Pending) -> String {
    format!("{} {}{}", it.call, partner(it), at(&it.location))
}

fn partner(it: &Pending) -> String {
    let peer = it.peer.map_or("any rank".into(), |peer| format!("rank {peer}"));
    let tag = it.tag.map_or("any tag".into(), |tag| format!("tag {tag}"));
    match it.role {
        Role::Collective => {
            format!("(collective {}) on {}", count(it.number.unwrap_or(0)), it.communicator)
        }
        Role::Send => format!("to {peer}, {tag}, on {}", it.communicator),
        Role::Receive | Role::Probe => format!("from {peer}, {tag}, on {}", it.communicator),
    }
}

fn at(location: &Option<String>) -> String {
    location.as_ref().map_or(String::new(), |it| format!(", at {it}"))
}
