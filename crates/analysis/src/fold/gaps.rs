//! When the GPU stood idle, and where the host was meanwhile, in bounded room.
//!
//! A row's `gpu_idle_ns` is a sum over the whole run. Telling start-up from steady state needs the times
//! too, and which part is steady is known only at the end.

use std::cmp::Reverse;
use std::ops::Range;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use wakeline_format::sorting::Sorting;

use super::bounds;
use super::tree::{NodeId, RowId, Tree};
use crate::report::Kind;

/// A shorter gap is the cost of getting from one launch to the next.
const SHORTEST_NS: u64 = 100_000;
/// When there are this many stretches, neighbours are joined, which leaves at most half as many.
const MOST_STRETCHES: usize = 512;
const ROWS_KEPT: usize = 32;

#[derive(Default, Serialize, Deserialize)]
pub struct Gaps {
    /// The latest one. It is a gap only if another operation follows.
    open: Range<u64>,
    /// How many operations had started before it.
    after: u64,
    /// Where the host has been in it. Each node holds its own time.
    visited: Vec<NodeId>,
    stretches: Vec<Stretch>,
    kernels: HashMap<RowId, Runs>,
}

/// One gap, or several neighbours.
#[derive(Clone, Serialize, Deserialize)]
pub struct Stretch {
    pub time: Range<u64>,
    pub gaps: u64,
    /// How many operations had started before its last gap.
    pub after: u64,
    pub longest: Range<u64>,
    /// The rows that the host worked in. After the fold, by their places in the report.
    pub rows: Vec<(u32, u64)>,
}

#[derive(Default, Serialize, Deserialize)]
struct Runs {
    count: u64,
    ns: u64,
    /// From the start of the second to the end of the last.
    repeats: Range<u64>,
    /// How many operations had started at those two.
    operations: Range<u64>,
}

/// The time in which the kernel that does the most work is repeated, and the gaps in it.
pub struct Repeating {
    pub time: Range<u64>,
    pub operations: Range<u64>,
    pub stretches: Vec<Stretch>,
}

impl Gaps {
    pub fn is_sound(&self, tree: &Tree) -> bool {
        let rows = || self.stretches.iter().flat_map(|it| &it.rows);
        self.stretches.len() < MOST_STRETCHES
            && self.visited.iter().all(|node| tree.has(*node))
            && rows().all(|(row, _)| (*row as usize) < tree.rows.len())
            && bounds::together(rows().map(|(_, ns)| *ns))
            && bounds::together(self.stretches.iter().map(|it| it.gaps))
            && bounds::each(self.kernels.values().map(|it| it.count))
    }

    /// The GPU had nothing to do during `time`, and the host was at `node`.
    #[inline]
    pub fn add(&mut self, tree: &mut Tree, node: NodeId, time: Range<u64>, operations: u64) {
        if self.after != operations {
            self.close(tree);
            (self.open.start, self.after) = (time.start, operations);
        }
        self.open.end = time.end;
        if tree.node(node).idle.add(time.end - time.start, operations) {
            self.visited.push(node);
        }
    }

    /// `operations` counts this one too.
    pub fn note_operation(
        &mut self,
        tree: &mut Tree,
        node: NodeId,
        time: Range<u64>,
        operations: u64,
    ) {
        if tree.row_of(node).kind != Kind::Copy {
            let runs = self.kernels.entry(tree.node(node).row).or_default();
            (runs.count, runs.ns) = (runs.count + 1, runs.ns.saturating_add(length(&time)));
            if runs.count == 2 {
                (runs.repeats.start, runs.operations.start) = (time.start, operations);
            }
            (runs.repeats.end, runs.operations.end) = (runs.repeats.end.max(time.end), operations);
        }
    }

    fn close(&mut self, tree: &Tree) {
        if length(&self.open) >= SHORTEST_NS {
            let works_there = |row: &super::tree::Row| {
                row.gpu.is_none()
                    && !matches!(
                        row.kind,
                        Kind::Wait | Kind::Fence | Kind::Mpi | Kind::Copy | Kind::Kernel
                    )
            };
            let nodes = self.visited.iter().map(|it| &tree.nodes[it.0 as usize]);
            let at_work = nodes.filter(|it| works_there(&tree.rows[it.row.0 as usize]));
            let rows = largest(at_work.map(|it| (it.row.0, it.idle.held())).collect());
            // Otherwise it is a wait, a transfer or a slow launch, which have findings of their own.
            if rows.iter().map(|it| it.1).sum::<u64>() >= SHORTEST_NS {
                let (time, longest) = (self.open.clone(), self.open.clone());
                self.stretches.push(Stretch { time, gaps: 1, after: self.after, longest, rows });
            }
            if self.stretches.len() >= MOST_STRETCHES {
                self.join_neighbours();
            }
        }
        self.visited.clear();
    }

    /// A long gap stays by itself, so the one before the first step is never joined to those after it.
    fn join_neighbours(&mut self) {
        let whole = self.open.end.saturating_sub(self.stretches[0].time.start);
        let most = whole / (MOST_STRETCHES as u64 / 4);
        self.stretches.dedup_by(|next, last| {
            let is_joined = next.time.end.saturating_sub(last.time.start) <= most;
            if is_joined {
                last.rows.append(&mut next.rows);
                last.rows = largest(std::mem::take(&mut last.rows));
                (last.time.end, last.gaps, last.after) =
                    (next.time.end, last.gaps + next.gaps, next.after);
                if length(&next.longest) > length(&last.longest) {
                    last.longest = next.longest.clone();
                }
            }
            is_joined
        });
        // Only damage puts them out of order, and then none may have been joined.
        self.stretches.truncate(MOST_STRETCHES * 3 / 4);
    }

    /// After the last of so many operations.
    pub fn end(&mut self, tree: &Tree, operations: u64) {
        if self.after != operations {
            self.close(tree);
        }
    }

    /// `places` are those of the tree's rows in the report.
    pub fn finish(mut self, places: &[u32]) -> Option<Repeating> {
        let repeated = self.kernels.into_iter().filter(|(_, runs)| runs.count > 2);
        let (_, main) = repeated.max_by_key(|(row, runs)| (runs.ns, row.0))?;
        for (row, _) in self.stretches.iter_mut().flat_map(|it| &mut it.rows) {
            *row = places[*row as usize];
        }
        Some(Repeating {
            time: main.repeats,
            operations: main.operations,
            stretches: self.stretches,
        })
    }
}

pub fn length(time: &Range<u64>) -> u64 {
    time.end.saturating_sub(time.start)
}

/// Each row once, the one with the most time first.
pub fn largest(mut rows: Vec<(u32, u64)>) -> Vec<(u32, u64)> {
    rows.sort_unstable();
    rows.dedup_by(|next, last| {
        let is_same = next.0 == last.0;
        last.1 = last.1.saturating_add(if is_same { next.1 } else { 0 });
        is_same
    });
    rows.order_by_key(|(row, ns)| (Reverse(*ns), *row));
    rows.truncate(ROWS_KEPT);
    rows.shrink_to_fit();
    rows
}
