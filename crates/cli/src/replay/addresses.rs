//! Getting the addresses that the captured program had, and changing pointers where memory has moved.

use std::ops::Range;

use rustix::mm::{self, MapFlags, ProtFlags};
use wakeline_device::replay::RESERVATION_ALIGNMENT;
use wakeline_format::capture::{Capture, Region, pointers_in};
use wakeline_format::sorting::Sorting;

/// Memory that lies closer than this gets one reservation.
const WIDEST_GAP: u64 = 1 << 30;

/// The fewest ranges that are multiples of `unit`, cover the regions, and have no gap above `gap`.
pub fn cover<'a>(
    regions: impl Iterator<Item = &'a Region>,
    unit: u64,
    gap: u64,
) -> Vec<Range<u64>> {
    let allocations = regions.filter(|it| it.variable.is_none());
    let mut ranges = Vec::from_iter(
        allocations.map(|it| it.address / unit * unit..it.end().next_multiple_of(unit)),
    );
    ranges.order_by_key(|it| it.start);
    ranges.dedup_by(|next, last| {
        let is_near = next.start <= last.end + gap;
        last.end = if is_near { last.end.max(next.end) } else { last.end };
        is_near
    });
    ranges
}

/// The ranges to reserve. Call it before the driver starts.
pub fn wanted<'a>(captures: impl Iterator<Item = &'a Capture>) -> Vec<Range<u64>> {
    let ranges = cover(captures.flat_map(|it| &it.regions), RESERVATION_ALIGNMENT, WIDEST_GAP);
    ranges.iter().for_each(fence_in);
    ranges
}

/// As it starts, the driver maps 8 GiB wherever they fit, which in one run of a hundred would be over
/// the range. The range itself must stay free, so a page on each side leaves too little room there.
fn fence_in(range: &Range<u64>) {
    let flags = MapFlags::PRIVATE | MapFlags::NORESERVE | MapFlags::FIXED_NOREPLACE;
    for address in [range.start.saturating_sub(RESERVATION_ALIGNMENT), range.end] {
        // SAFETY: this replaces no mapping.
        let _ = unsafe { mm::mmap_anonymous(address as _, 1, ProtFlags::empty(), flags) };
    }
}

/// Each region's old addresses and its new start, in order. A variable that the code has lost has none.
pub struct Moves(pub Vec<(Range<u64>, Option<u64>)>);

impl Moves {
    /// Of bytes that were at `address`. A pointer just past a region's end goes with that.
    pub fn apply(&self, bytes: &mut [u8], address: u64) {
        let moved = |(at, word): (usize, u64)| {
            let (old, start) = self.0[..self.0.partition_point(|it| it.0.start <= word)].last()?;
            start
                .filter(|it| word <= old.end && *it != old.start)
                .map(|it| (at, it + (word - old.start)))
        };
        for (at, word) in Vec::from_iter(pointers_in(bytes, address).filter_map(moved)) {
            bytes[at..][..8].copy_from_slice(&word.to_ne_bytes());
        }
    }
}
