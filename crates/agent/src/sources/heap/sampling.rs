//! Choosing which blocks to follow.
//!
//! Each thread counts bytes down, and takes the block at which it reaches 0. That block stands for one
//! interval, so the estimate is right on average whatever the interval is. Large blocks are all
//! taken, at their own size.

use std::sync::atomic::Ordering::Relaxed;

use wakeline_format::clock::monotonic_ns;

use super::account::State;
use crate::os::slot::{self, Countdown};
use crate::recorder::places::hash;
use crate::recorder::{start, supervisor};

const SHORTEST: u64 = 16 << 10;
const LONGEST: u64 = 4 << 20;
/// A stack with a twentieth of the peak then has 800 samples, which puts it within 10%.
const SAMPLES_OF_THE_PEAK: u64 = 16 << 10;

/// Whether the block is passed over, as nearly all are.
#[inline(always)]
pub fn passes_over(size: usize) -> bool {
    let left = &slot::current().countdown.left;
    let is_passed = left.get() > size;
    if is_passed {
        left.set(left.get() - size);
    }
    is_passed
}

/// What a block that was not passed over stands for. It may be nothing.
pub fn weight(state: &State, size: usize) -> u64 {
    let Countdown { left, interval, random } = &slot::current().countdown;
    let below = |limit: usize| {
        random.set(hash(random.get().wrapping_add(std::ptr::from_ref(left).addr() as u64)));
        ((u128::from(random.get()) * limit as u128) >> 64) as usize
    };
    if interval.get() == 0 {
        interval.set(next_interval(state));
        left.set(1 + below(interval.get()));
    }
    // The countdown is always shorter than this, so none of these is ever passed over.
    if size >= 2 * interval.get() {
        return size as u64;
    }
    let (mut rest, mut weight) = (size, 0);
    while rest >= left.get() {
        (rest, weight) = (rest - left.get(), weight + interval.get() as u64);
        interval.set(next_interval(state));
        // Uneven, so that a program's own rhythm cannot hide from it.
        left.set(interval.get() / 2 + below(interval.get()));
    }
    left.set(left.get() - rest);
    weight
}

/// It grows with the heap, and while waiting for new stacks takes more than its share of the time.
fn next_interval(state: &State) -> usize {
    const GRANT_NS: u64 = 20_000_000;
    const SHARE: u64 = 50;
    const NS_FOR_A_DOUBLING: u64 = 2_000_000;
    /// With so few, a long wait means a busy machine, and a longer interval would save nothing.
    const FEW_STACKS: u64 = 32;
    let has_many_stacks = state.waits.load(Relaxed) > FEW_STACKS;
    let waited = state.waited_ns.load(Relaxed).saturating_sub(GRANT_NS);
    let age = || monotonic_ns().saturating_sub(start::get().counter.monotonic_ns);
    let debt = if has_many_stacks && waited > 0 && supervisor::may_be_listening() {
        waited.saturating_sub(age() / SHARE)
    } else {
        0
    };
    let for_cost = SHORTEST << (debt / NS_FOR_A_DOUBLING).min(5);
    (state.peak_bytes.load(Relaxed) / SAMPLES_OF_THE_PEAK).clamp(for_cost, LONGEST) as usize
}
