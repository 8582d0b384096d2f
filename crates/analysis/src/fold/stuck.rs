//! Telling a kernel that hangs from one that is slow.

use super::device::Devices;
use super::stack::Frame;
use super::sweep::Wait;
use super::tree::Tree;
use crate::report::Kind;
use crate::report::hang::{GpuWait, Stuck};

const LEAST_NS: u64 = 1_000_000_000;
const LEAST_CALLS: u64 = 3;
const TIMES_THE_MEDIAN: u64 = 10;
const TIMES_THE_LONGEST: u64 = 3;

/// The innermost of a thread's open spans that is. A GPU's kernel shows in the wait for it.
pub fn among(open: &[Frame], tree: &mut Tree, now: u64) -> Option<Stuck> {
    open.iter().rev().find_map(|frame| {
        let (row, open_ns) = (tree.row_of(frame.node), now.saturating_sub(frame.begin));
        let times = row.calls.statistics();
        let (median_ns, longest) = (times.median_ns?, times.max_ns?);
        let is_stuck = (row.kind.is_kernel() || matches!(row.kind, Kind::Fence | Kind::Wait))
            && row.calls.count() >= LEAST_CALLS
            && open_ns >= LEAST_NS
            && open_ns / TIMES_THE_MEDIAN > median_ns
            && open_ns / TIMES_THE_LONGEST > longest;
        let call = row.calls.count() + 1;
        is_stuck.then(|| Stuck { kernel: row.name.clone(), call, open_ns, median_ns })
    })
}

/// Of the waits that are open, each with its start, the first that is long and is for a kernel.
pub fn on_gpu(
    waits: &[(Wait, u64)],
    devices: &Devices,
    tree: &mut Tree,
    now: u64,
) -> Option<GpuWait> {
    waits.iter().find_map(|(wait, since)| {
        let for_ns = now.checked_sub(*since).filter(|it| *it >= LEAST_NS)?;
        let kernels = devices.awaited(*wait, tree);
        (!kernels.is_empty()).then_some(GpuWait { for_ns, kernels })
    })
}
