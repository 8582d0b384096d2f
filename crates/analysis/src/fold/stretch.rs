//! One stretch of a process's log, folded into totals of its own.

use std::ops::Range;

use wakeline_format::log::{Log, Role};
use wakeline_format::samples::Samples;

use super::checkpoint::Checkpoint;
use super::communication::outcome::Outcome;
pub use super::playback::Edges;
use super::playback::Playback;
use super::{Sampled, count_marks, totals};
use crate::inputs::catalog::Catalog;
use crate::inputs::energy::Meter;
use crate::report::Process;

pub struct Folded {
    /// It has only what adds up over time. Its rows include those with nothing in the stretch.
    pub process: Process,
    pub sampled: Sampled,
    pub communication: Option<Outcome>,
    /// Since the process's start.
    pub span: Range<u64>,
}

impl Checkpoint<'_> {
    /// What was folded can be taken whole or left out whole, so an edge inside it moves to its end.
    pub fn nearest(&self, log: &Log, Edges { from, to }: Edges) -> Edges {
        let folded = self.folded(log);
        let from = if from == 0 { 0 } else { from.max(folded) };
        Edges { from, to: to.map(|to| to.max(folded).max(from)) }
    }

    fn folded(&self, log: &Log) -> u64 {
        let frontier = self.frontier.clock.map_or(0, |it| log.timebase.ns(it.ticks));
        frontier.max(self.playback.sweep.now)
    }
}

/// `edges` are those that [`Checkpoint::nearest`] gave, and `samples` only those between them.
pub fn fold<'a>(
    mut so_far: Checkpoint<'a>,
    log: &Log,
    (catalog, samples): (&'a Catalog, &Samples),
    (pid, whole_wall, operations): (u32, u64, u64),
    edges: Edges,
    meter: Meter,
) -> Folded {
    so_far.attach(catalog, meter);
    let folded = so_far.folded(log);
    let Checkpoint { mut playback, mut memory, .. } = so_far;
    for times in [0..edges.from, edges.from..edges.to.unwrap_or(u64::MAX)] {
        if times.start > 0 {
            memory.begin_anew(times.start);
        }
        for stream in log.streams(Role::Memory).filter(|_| !times.is_empty()) {
            memory.play_during(log, &stream.chunks, &mut playback.tree, times.clone());
        }
    }
    let whole = (pid, whole_wall.max(edges.from), operations);
    let (end, open) = playback.play_stretch((log, samples), whole, folded, edges);
    let wall_ns = end - edges.from;

    let in_order = playback.followed_first();
    let Playback { mut tree, devices, offloads, marks, threads, mut sweep, .. } = playback;
    let calls = in_order.into_iter().map(|it| (threads[it].id, &threads[it].call, &open[it][..]));
    let mut communication = playback.communication.finish(calls, catalog, end).0;
    let positions = communication.iter_mut().flat_map(|it| &mut it.position);
    positions.flat_map(|it| &mut it.calls).for_each(|it| it.for_ns = it.for_ns.min(wall_ns));

    let (mut gpus, mut transfers) = devices.finish(end);
    let (untraced, untraced_transfers) = offloads.finish(&mut tree, &mut sweep, end);
    gpus.extend(untraced);
    transfers.extend(untraced_transfers);
    gpus.iter_mut().for_each(|gpu| gpu.idle_ns = wall_ns.saturating_sub(gpu.busy_ns));

    let (mut rows, nodes, places) = totals::add_up(&mut tree, &sweep);
    // A GPU's counts come late, and with no time.
    for row in rows.iter_mut().filter(|_| catalog.has_device_counters()) {
        (row.counters, row.estimated_counters, row.counted_kernels, row.roofline) =
            Default::default();
    }
    let sampled = Sampled::of(playback.samples, &tree, &sweep, places);
    let mut memory = memory.finish();
    memory.retain(|space| space.peak_bytes > 0 || space.allocations > 0);
    let process = Process {
        wall_ns,
        energy_j: rows.iter().filter_map(|row| row.energy_j).reduce(|a, b| a + b),
        contexts: totals::contexts(catalog, &rows),
        gpus,
        transfers,
        rows,
        tree: nodes,
        events: count_marks(marks, catalog),
        memory,
        ..Process::default()
    };
    Folded { process, sampled, communication, span: edges.from..end }
}
