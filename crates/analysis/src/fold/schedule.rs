//! Device operations in the order of their starts.
//!
//! They are logged late and out of order: a long kernel comes after millions that started later. A
//! first pass finds each chunk's earliest start. A chunk is then loaded only when time reaches that,
//! so memory holds just the chunks that overlap.

use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;

use wakeline_format::log::record::{Clocked, Operation, Record};
use wakeline_format::log::{Chunk, Log, Role};

pub struct Schedule<'a> {
    log: &'a Log,
    /// With their earliest starts, the next one last.
    unloaded: Vec<(u64, Chunk)>,
    loaded: BinaryHeap<Scheduled>,
}

pub struct Scheduled {
    pub start: u64,
    pub duration: u64,
    /// How far it has been moved from where the log has it.
    pub delay: u64,
    pub operation: Operation,
}

impl<'a> Schedule<'a> {
    pub fn new(log: &'a Log) -> Self {
        let chunks = log.streams(Role::Device).flat_map(|stream| &stream.chunks);
        let earliest =
            |chunk: &Chunk| Some((operations(log, chunk).map(|it| it.start).min()?, *chunk));
        let mut unloaded: Vec<_> = chunks.filter_map(earliest).collect();
        unloaded.sort_by_key(|(start, _)| Reverse(*start));
        Self { log, unloaded, loaded: BinaryHeap::new() }
    }

    pub fn next_start(&mut self) -> Option<u64> {
        while let Some((_, chunk)) = self
            .unloaded
            .pop_if(|(start, _)| self.loaded.peek().is_none_or(|next| *start <= next.start))
        {
            self.loaded.extend(operations(self.log, &chunk));
        }
        self.loaded.peek().map(|next| next.start)
    }

    /// The operation whose start `next_start` gave.
    pub fn take(&mut self) -> Option<Scheduled> {
        self.loaded.pop()
    }

    pub fn postpone(&mut self, scheduled: Scheduled, by: u64) {
        self.loaded.push(Scheduled {
            start: scheduled.start + by,
            delay: scheduled.delay + by,
            ..scheduled
        });
    }
}

fn operations<'a>(log: &'a Log, chunk: &'a Chunk) -> impl Iterator<Item = Scheduled> + 'a {
    let mut cursor = log.read(std::slice::from_ref(chunk));
    std::iter::from_fn(move || {
        loop {
            let (operation, [start, end]) = match cursor.next_record()? {
                Record::Operation(it) => (it, [it.start, it.end].map(|time| log.timebase.ns(time))),
                Record::Clocked(Clocked { operation: it }) => {
                    (it, [it.start, it.end].map(|time| log.timebase.ns_at_monotonic(time.0)))
                }
                _ => continue,
            };
            return Some(Scheduled {
                start,
                duration: end.saturating_sub(start),
                delay: 0,
                operation,
            });
        }
    })
}

/// Reversed, so that the heap gives the earliest.
impl Ord for Scheduled {
    fn cmp(&self, other: &Self) -> Ordering {
        other.start.cmp(&self.start)
    }
}

impl PartialOrd for Scheduled {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Scheduled {
    fn eq(&self, other: &Self) -> bool {
        self.start == other.start
    }
}

impl Eq for Scheduled {}
