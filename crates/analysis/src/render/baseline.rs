//! What every process has, with or without a source: its use of the machine, and how it ended.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use wakeline_format::sorting::Sorting;

use super::ending;
use super::selection::Selection;
use crate::inputs::stacks::last_part;
use crate::report::precedence::{explains_failure, failed};
use crate::report::{Process, Report};
use crate::text::page::{BOLD, DIM, Page, Table, brief};
use crate::text::units::{bytes, count, time};

pub fn usage_line(page: &mut Page, process: &Process) {
    let Some(usage) = process.usage else { return };
    let cores = usage.cpu_ns as f64 / usage.sampled_at_ns.max(1) as f64;
    let lead = if usage.is_final {
        process.stretch.map_or("", |_| "Over the whole run: ").into()
    } else {
        format!("By its last sample, at {}: ", time(usage.sampled_at_ns))
    };
    let traffic = usage.read_bytes.zip(usage.written_bytes);
    let traffic = traffic
        .map(|(read, written)| format!(", {} read, {} written", bytes(read), bytes(written)));
    let text = format!(
        "{lead}{cores:.1} cores busy on average, at most {} resident{}.",
        bytes(usage.peak_resident_bytes),
        traffic.unwrap_or_default()
    );
    page.paragraph(DIM, "", &text);
}

/// A worker or a helper whose failure may be the cause of the rest, and that is not `shown`.
pub fn failures(page: &mut Page, report: &Report, shown: &Process, most: usize) {
    let all = report.processes.iter().chain(&report.other_processes);
    let is_telling = |it: &&Process| {
        it.has_no_source
            && it.has_crashed()
            && explains_failure(report, it)
            && !std::ptr::eq(*it, shown)
    };
    for process in all.filter(is_telling).take(most) {
        let program = process.command.first().map_or("", |it| last_part(it));
        page.line(BOLD, &format!("Another process, {} (pid {}):", brief(program), process.pid));
        ending::of_process(page, process, ending::Length::Brief);
    }
}

/// One line for each program, however many times it ran.
pub fn programs<'a>(
    page: &mut Page,
    processes: impl Iterator<Item = &'a Process>,
    selection: &Selection,
) {
    let mut groups = BTreeMap::<String, Vec<&Process>>::new();
    let mut remark = "times are added up; show one process with --pid";
    for process in processes {
        if process.stretch.is_some() {
            remark = "times are added up; cpu and peak are of whole lives, not of the stretch";
        }
        groups
            .entry(process.command.first().map_or("", |it| last_part(it)).into())
            .or_default()
            .push(process);
    }
    let sum = |all: &[&Process], figure: fn(&Process) -> u64| {
        all.iter().map(|it| figure(it)).fold(0, u64::saturating_add)
    };
    let mut groups: Vec<_> = groups.iter().collect();
    groups.order_by_key(|(_, all)| Reverse(sum(all, Process::cpu_ns)));
    let mut table =
        Table::new(&["program", "count", "wall", "cpu", "peak", "failed", "busiest pid"]);
    table.rows(groups, selection.limit(), |(program, all)| {
        let peak = all.iter().filter_map(|it| Some(it.usage?.peak_resident_bytes)).max();
        let failures = all.iter().filter(|it| failed(it)).count() as u64;
        let busiest = all.iter().max_by_key(|it| it.cpu_ns()).map(|it| it.pid.to_string());
        let cells = vec![
            count(all.len() as u64),
            time(sum(all, |it| it.wall_ns)),
            time(sum(all, Process::cpu_ns)),
            peak.map(bytes).unwrap_or_default(),
            if failures > 0 { count(failures) } else { String::new() },
            busiest.unwrap_or_default(),
        ];
        (program, cells)
    });
    page.section("Other programs", remark, &table);
}
