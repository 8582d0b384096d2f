//! The main loop.

use super::selection::Selection;
use crate::report::{CountedBy, ExtraTime, Kind, Process, Report, Row, Steps};
use crate::text::page::{DIM, PLAIN, Page, brief};
use crate::text::units::{count, counted, percent, time};

const OUTLIERS_SHOWN: usize = 3;
/// Warm-up and outliers are explained if they cost this share of the loop.
const NOTICEABLE: u64 = 50;

/// Once for a job, with the figures of the rank that is shown in full.
pub fn section(page: &mut Page, report: &Report, process: &Process, selection: &Selection) {
    let Some(steps) = process.steps.as_ref().filter(|it| selection.matches(&it.name)) else {
        return;
    };
    let whose = process.rank.filter(|_| report.job.is_some());
    let remarks = [
        report.stretch.map(|_| "of the whole run".into()),
        whose.map(|it| format!("on rank {it}")),
    ];
    page.heading("Steps", &Vec::from_iter(remarks.into_iter().flatten()).join(", "));
    let length = steps.end_ns.saturating_sub(steps.start_ns);
    let text = format!(
        "{} of {} (median {}), {} of the run, by {}.",
        counted(steps.count, "step"),
        time(steps.mean_ns),
        time(steps.median_ns),
        percent(length, process.whole_wall_ns()),
        counter(steps),
    );
    page.paragraph(PLAIN, "  ", &text);
    if steps.kind == Kind::Mpi {
        page.paragraph(DIM, "  ", "That may not be the program's time step. A region would tell.");
    }
    if let Some((row, calls)) = inner_loop(process, steps).filter(|_| report.stretch.is_none()) {
        let text = format!(
            "Each has about {} calls of {}, which may be the time steps. A region would tell.",
            count(calls),
            brief(&row.name)
        );
        page.paragraph(DIM, "  ", &text);
    }
    if report.job.is_some() {
        other_ranks(page, report, process, steps);
    }
    if steps.warm_up > 0 {
        let ns = steps.steady_from_ns.saturating_sub(steps.start_ns);
        let rows = if ns > length / NOTICEABLE { blamed(&steps.warm_up_rows) } else { "".into() };
        let text = format!("{} in {}{rows}", counted(steps.warm_up, "step"), time(ns));
        page.paragraph(PLAIN, "  Warm-up   ", &text);
    }
    if let Some(drift) = &steps.drift {
        let (first, last) = (time(drift.first_ns), time(drift.last_ns));
        let text = format!("from {first} to {last} a step{}", blamed(&drift.rows));
        page.paragraph(PLAIN, "  Drift     ", &text);
    }
    if steps.outlier_extra_ns > length / NOTICEABLE {
        let text = format!(
            "{} of over twice the usual time, +{} in all",
            counted(steps.outlier_count, "step"),
            time(steps.outlier_extra_ns)
        );
        page.paragraph(PLAIN, "  Outliers  ", &text);
        for it in steps.outliers.iter().take(OUTLIERS_SHOWN) {
            let (step, at, ns) = (count(it.step), time(it.start_ns), time(it.wall_ns));
            let text = format!("step {step}, at {at}, took {ns}{}", blamed(&it.rows));
            page.paragraph(PLAIN, "            ", &text);
        }
    }
}

/// Time steps between two neighbour searches look like a solver's iterations in one step: one row runs in
/// every turn, and another in all but one. Gives the first, and its calls in each step.
fn inner_loop<'a>(process: &'a Process, steps: &Steps) -> Option<(&'a Row, u64)> {
    const FEWEST_TURNS: u64 = 10;
    const BUSIEST: usize = 20;
    let kernels = process.rows.iter().filter(|it| it.kind.is_kernel() || it.kind == Kind::Kernel);
    let kernels = kernels.take(BUSIEST).filter(|_| !matches!(steps.kind, Kind::Region | Kind::Mpi));
    let calls = |row: &Row| row.count.saturating_add(steps.count / 2) / steps.count.max(1);
    let is_skipped_once = |row: &Row| kernels.clone().any(|it| calls(it) == calls(row) - 1);
    let mut frequent = kernels.clone().filter(|it| calls(it) >= FEWEST_TURNS);
    frequent.find(|it| is_skipped_once(it)).map(|it| (it, calls(it)))
}

fn counter(steps: &Steps) -> String {
    let name = brief(&steps.name);
    match steps.counted_by {
        CountedBy::Calls if steps.kind == Kind::Region => format!("the region {name}"),
        CountedBy::Calls => format!("calls of {name}"),
        CountedBy::Bursts => format!("bursts of {name}"),
        CountedBy::Labels => format!("the regions {name}"),
        CountedBy::GpuStarts => format!("the GPU's starts of {name}"),
    }
}

/// Ranks mostly wait for each other in every step, so this is said only if they differ.
fn other_ranks(page: &mut Page, report: &Report, shown: &Process, steps: &Steps) {
    let ranks = report.processes.iter().filter(|it| it.rank.is_some() && it.job == shown.job);
    let all = || ranks.clone().filter_map(|it| Some((it.steps.as_ref()?, it.rank?)));
    let by_time = |(it, _): &(&Steps, u32)| it.mean_ns;
    let (Some(fastest), Some(slowest)) = (all().min_by_key(by_time), all().max_by_key(by_time))
    else {
        return;
    };
    if slowest.0.mean_ns - fastest.0.mean_ns > steps.mean_ns / 10 {
        let [fastest, slowest] = [fastest, slowest].map(|(it, rank)| {
            format!("{} of {} on rank {rank}", counted(it.count, "step"), time(it.mean_ns))
        });
        page.paragraph(PLAIN, "  Ranks     ", &format!("from {fastest} to {slowest}"));
    }
}

fn blamed(rows: &[ExtraTime]) -> String {
    let second = rows.first().map_or(0, |it| it.extra_ns / 3);
    let largest = rows.iter().take(2).filter(|it| it.extra_ns >= second);
    let each = largest.map(|it| format!("{} +{}", brief(&it.name), time(it.extra_ns)));
    if rows.is_empty() { String::new() } else { format!(": {}", Vec::from_iter(each).join(", ")) }
}
