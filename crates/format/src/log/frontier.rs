//! Where the part of a log ends that has been folded into a summary, and is not to be read again.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::clock::{ClockPair, Ticks};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Frontier {
    /// The moment up to which events were folded. `None` if none were.
    pub clock: Option<ClockPair>,
    /// Where reading goes on, by stream. One that is not listed is read from its start.
    pub streams: BTreeMap<u32, Position>,
}

/// A place between two records of a stream.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Position {
    pub sequence: u32,
    /// From the start of that chunk. 0 is before its first record.
    pub offset: u32,
    /// What the next record's time is counted from.
    pub time: Ticks,
}

impl Position {
    pub fn start_of(sequence: u32) -> Self {
        Self { sequence, ..Self::default() }
    }
}

impl Frontier {
    pub fn of(&self, stream: u32) -> Position {
        self.streams.get(&stream).copied().unwrap_or_default()
    }
}
