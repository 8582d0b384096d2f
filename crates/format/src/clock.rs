//! The clock that stamps events, and its conversion to nanoseconds.
//!
//! Events carry raw ticks of the processor's counter, which cost half as much as `clock_gettime`.
//! Now and then a [`ClockPair`] ties ticks to `CLOCK_MONOTONIC`, and the reader draws a line through
//! the first pair and the last.

use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};
use zerocopy::{FromBytes, Immutable, IntoBytes};

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    FromBytes,
    IntoBytes,
    Immutable,
    Serialize,
    Deserialize,
)]
#[repr(transparent)]
pub struct Ticks(pub u64);

/// One moment on both clocks.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    FromBytes,
    IntoBytes,
    Immutable,
    Serialize,
    Deserialize,
)]
#[repr(C)]
pub struct ClockPair {
    pub ticks: Ticks,
    pub monotonic_ns: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clock {
    /// The processor's own counter.
    Counter,
    /// `CLOCK_MONOTONIC`, where there is no counter that all cores agree on.
    Monotonic,
}

impl Clock {
    /// The cheapest clock that can be trusted on this machine.
    pub fn detect() -> Self {
        if counter_is_steady() { Self::Counter } else { Self::Monotonic }
    }

    #[inline(always)]
    pub fn now(self) -> Ticks {
        Ticks(match self {
            Self::Counter => counter(),
            Self::Monotonic => monotonic_ns(),
        })
    }

    pub fn pair(self) -> ClockPair {
        if self == Self::Monotonic {
            let now = monotonic_ns();
            return ClockPair { ticks: Ticks(now), monotonic_ns: now };
        }
        // The thread may be interrupted between the readings, so keep the tightest of three.
        let reading = |_| {
            let (before, monotonic_ns, after) = (counter(), monotonic_ns(), counter());
            let spread = after.wrapping_sub(before);
            (spread, ClockPair { ticks: Ticks(before.wrapping_add(spread / 2)), monotonic_ns })
        };
        (0..3).map(reading).min_by_key(|(spread, _)| *spread).unwrap_or_default().1
    }
}

/// Turns ticks into nanoseconds since a process's start.
#[derive(Clone, Copy, Debug)]
pub struct Timebase {
    start: ClockPair,
    /// A point on the line, and its nanoseconds since the start.
    anchor: Ticks,
    anchor_ns: u64,
    /// Nanoseconds per tick, in units of 2^-48.
    rate: u64,
}

impl Timebase {
    const SHIFT: u32 = 48;

    /// The line through `anchor` and `latest`. Times before the anchor have been read off an earlier
    /// line, which this one continues. If there was none, it is the start.
    pub fn new(start: ClockPair, anchor: ClockPair, latest: ClockPair) -> Self {
        const ENOUGH_FOR_A_RATE_NS: u64 = 10_000_000;
        let latest = std::cmp::max_by_key(anchor, latest, |pair| pair.ticks);
        let is_apart =
            latest.monotonic_ns.saturating_sub(anchor.monotonic_ns) >= ENOUGH_FOR_A_RATE_NS;
        let from = if is_apart { anchor } else { start };
        let ticks = u128::from(latest.ticks.0.saturating_sub(from.ticks.0));
        let ns = u128::from(latest.monotonic_ns.saturating_sub(from.monotonic_ns));
        let rate = (ns << Self::SHIFT).checked_div(ticks).and_then(|rate| rate.try_into().ok());
        Self {
            start,
            anchor: anchor.ticks,
            anchor_ns: anchor.monotonic_ns.saturating_sub(start.monotonic_ns),
            rate: rate.unwrap_or(1 << Self::SHIFT),
        }
    }

    #[inline]
    pub fn ns(&self, time: Ticks) -> u64 {
        match time.0.checked_sub(self.anchor.0) {
            Some(after) => {
                Self::plausible(u128::from(self.anchor_ns) + u128::from(self.ns_in(after)))
            }
            None => Self::plausible(
                self.anchor_ns.saturating_sub(self.ns_in(self.anchor.0 - time.0)).into(),
            ),
        }
    }

    /// Of a duration.
    #[inline]
    pub fn ns_in(&self, ticks: u64) -> u64 {
        Self::plausible((u128::from(ticks) * u128::from(self.rate)) >> Self::SHIFT)
    }

    pub fn ns_at_monotonic(&self, monotonic_ns: u64) -> u64 {
        Self::plausible(monotonic_ns.saturating_sub(self.start.monotonic_ns).into())
    }

    /// Caps the times of a damaged log at nine years, which leaves room to add them up.
    #[inline]
    fn plausible(ns: u128) -> u64 {
        ns.min(1 << 58) as u64
    }
}

pub fn monotonic_ns() -> u64 {
    nanoseconds(ClockId::Monotonic)
}

pub fn unix_ns() -> u64 {
    nanoseconds(ClockId::Realtime)
}

fn nanoseconds(clock: ClockId) -> u64 {
    let now = clock_gettime(clock);
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}

#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn counter() -> u64 {
    // SAFETY: every x86-64 processor has the instruction, and it touches no memory.
    unsafe { std::arch::x86_64::_rdtsc() }
}

#[cfg(target_arch = "aarch64")]
#[inline(always)]
fn counter() -> u64 {
    let ticks;
    // SAFETY: Linux lets programs read the virtual counter, and the read touches no memory.
    unsafe { std::arch::asm!("mrs {}, cntvct_el0", out(reg) ticks, options(nomem, nostack)) };
    ticks
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
fn counter() -> u64 {
    monotonic_ns()
}

/// The kernel offers the TSC as a clock source only while it is invariant and equal on all cores.
fn counter_is_steady() -> bool {
    let offered = "/sys/devices/system/clocksource/clocksource0/available_clocksource";
    if cfg!(target_arch = "x86_64") {
        std::fs::read_to_string(offered)
            .is_ok_and(|list| list.split_whitespace().any(|s| s == "tsc"))
    } else {
        cfg!(target_arch = "aarch64")
    }
}
