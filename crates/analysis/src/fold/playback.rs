//! Playing back the threads' streams and the device operations in the order of time.

mod edges;
mod records;

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use wakeline_format::clock::{ClockPair, Ticks};
use wakeline_format::log::{Cursor, Flag, Log, Position, Role, SiteId, Stream};
use wakeline_format::samples::Samples;

pub use self::edges::Edges;
use self::records::end_section;
use super::bounds;
use super::communication::{Call, Communication};
use super::device::Devices;
use super::offload::Offloads;
use super::samples::{Charged, Due};
use super::schedule::{Played, Schedule, Scheduled};
use super::stack::{Frame, Stack};
use super::steps::Loops;
use super::sweep::{self, Sweep, Wait};
use super::tree::{NodeId, ROOT, Tree};

/// How far an operation may be moved to follow its launch, in nanoseconds.
const CLOCK_TOLERANCE: u64 = 1_000_000;

#[derive(Default, Serialize, Deserialize)]
pub struct Playback<'a> {
    pub tree: Tree<'a>,
    pub devices: Devices,
    pub offloads: Offloads,
    pub marks: HashMap<SiteId, u64>,
    pub stray_pops: StrayPops,
    pub threads: Vec<Thread>,
    /// The thread whose time is the wall time.
    pub reference: Option<usize>,
    pub sweep: Sweep,
    #[serde(default)]
    pub samples: Charged,
    #[serde(default)]
    pub communication: Communication,
    #[serde(default = "Loops::off")]
    pub loops: Loops,
    played: Played,
    /// When each run of a section that has not stopped began.
    sections: HashMap<(NodeId, u32), Vec<u64>>,
    last_event: u64,
}

#[derive(Serialize, Deserialize)]
pub struct Thread {
    pub id: u32,
    stream: u32,
    stack: Stack,
    /// Whether the wait that it is in has returned an error, or otherwise proves no kernel's end.
    has_failed: bool,
    last_correlation: u32,
    /// That of its launches.
    #[serde(default)]
    context: Option<u32>,
    #[serde(default)]
    pub call: Call,
    /// The samples that go to its rows, the next one last.
    #[serde(skip)]
    due: Vec<Due>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct StrayPops {
    pub count: u64,
    /// The last region that had ended when the first of them came.
    pub first_after: Option<NodeId>,
}

impl Playback<'_> {
    pub fn is_sound(&self) -> bool {
        let tree = &self.tree;
        let mut nodes = self.sections.keys().map(|it| it.0).chain(self.stray_pops.first_after);
        tree.is_sound()
            && self.devices.is_sound(tree)
            && self.offloads.is_sound(tree)
            && self.sweep.is_sound(tree)
            && self.played.is_sound()
            && self.samples.is_sound(tree)
            && self.loops.is_sound(tree)
            && self.threads.iter().all(|thread| thread.stack.is_sound(tree))
            && self.reference.is_none_or(|thread| thread < self.threads.len())
            && nodes.all(|node| tree.has(node))
            && bounds::each([self.last_event, self.stray_pops.count])
            && bounds::each(self.marks.values().copied())
    }

    /// Plays all of the log, or what comes before the horizon. Returns where each thread's stream is then.
    pub fn play_log(
        &mut self,
        log: &Log,
        samples: &Samples,
        pid: u32,
        horizon: Option<ClockPair>,
    ) -> Vec<(u32, Position)> {
        let mut cursors = self.meet_threads(log, pid);
        self.deal_out(samples, log, horizon.map_or(u64::MAX, |it| log.timebase.ns(it.ticks)));
        let last = horizon.map_or(Ticks(u64::MAX), |horizon| horizon.ticks);
        self.play_cursors(log, &mut cursors, last, horizon);
        self.charge_rest();
        let streams = log.streams(Role::Thread).zip(&mut cursors);
        streams
            .filter_map(|(stream, (_, cursor))| Some((stream.id, stream.position(cursor)?)))
            .collect()
    }

    /// Returns the wall time, which is at least `until`, and what each thread had open at its end.
    pub fn finish(&mut self, until: u64) -> (u64, Vec<Vec<Frame>>) {
        let wall = until.max(self.last_event);
        self.advance(wall);
        for ((node, _), starts) in self.sections.drain() {
            starts
                .into_iter()
                .for_each(|start| end_section(&mut self.tree, node, start..wall, false));
        }
        let unmarked = self.tree.node(ROOT);
        unmarked.total = unmarked.wall();
        (
            wall,
            self.threads
                .iter_mut()
                .map(|thread| thread.stack.abandon(&mut self.tree, wall))
                .collect(),
        )
    }

    /// Each with its start. The followed thread's comes first.
    pub fn open_waits(&self) -> Vec<(Wait, u64)> {
        let threads = self.followed_first().into_iter();
        threads.filter_map(|it| self.threads[it].stack.open_wait()).collect()
    }

    pub fn tell_open_spans(&mut self) {
        self.threads.iter().for_each(|thread| thread.stack.tell_open_spans(&mut self.tree));
    }

    /// The threads' places.
    pub fn followed_first(&self) -> Vec<usize> {
        let others = (0..self.threads.len()).filter(|it| self.reference != Some(*it));
        self.reference.into_iter().chain(others).collect()
    }

    /// The threads' records up to `last`, and the operations that start before the horizon.
    fn play_cursors(
        &mut self,
        log: &Log,
        cursors: &mut [(usize, Cursor)],
        last: Ticks,
        horizon: Option<ClockPair>,
    ) {
        if log.header.has(Flag::Interleaved) {
            return self.play_in_step(log, cursors, last, horizon);
        }
        for (thread, cursor) in cursors {
            while horizon.is_none() || cursor.next_time().is_some_and(|time| time <= last) {
                let Some(record) = cursor.next_record() else { break };
                self.play(log, *thread, record);
            }
        }
    }

    fn charge_rest(&mut self) {
        for Thread { due, stack, .. } in &mut self.threads {
            self.samples.charge(due, u64::MAX, || stack.parent().node, &self.sweep);
        }
    }

    /// A cursor for each stream, with its place among the threads.
    fn meet_threads<'a>(&mut self, log: &'a Log, pid: u32) -> Vec<(usize, Cursor<'a>)> {
        let known: HashMap<_, _> =
            self.threads.iter().map(|thread| thread.stream).zip(0..).collect();
        let mut place_of = |stream: &Stream| {
            known.get(&stream.id).copied().unwrap_or_else(|| {
                let (id, stream, stack) = (stream.thread, stream.id, Stack::new(stream.thread));
                self.threads.push(Thread {
                    id,
                    stream,
                    stack,
                    has_failed: false,
                    last_correlation: 0,
                    context: None,
                    call: Call::default(),
                    due: Vec::new(),
                });
                self.threads.len() - 1
            })
        };
        let streams: Vec<_> = log.streams(Role::Thread).map(|it| (place_of(it), it)).collect();
        let busyness =
            |stream: &Stream| stream.chunks.iter().map(|chunk| chunk.bytes()).sum::<u64>();
        let best = streams.iter().max_by_key(|(_, it)| (it.thread == pid, busyness(it)));
        self.reference = self.reference.or(best.map(|(place, _)| *place));
        streams.into_iter().map(|(place, stream)| (place, log.read(&stream.chunks))).collect()
    }

    fn deal_out(&mut self, samples: &Samples, log: &Log, until: u64) {
        let followed = self.reference.map(|it| self.threads[it].id);
        let due = self.samples.take(samples, log.header.start.monotonic_ns, until, followed);
        let places: HashMap<_, _> = self.threads.iter().map(|thread| thread.id).zip(0..).collect();
        let mut unplaced = Vec::new();
        for (id, sample) in due {
            match places.get(&id).copied().or(self.reference) {
                Some(place) => self.threads[place].due.push(sample),
                None => unplaced.push(sample),
            }
        }
        self.samples.charge(&mut unplaced, u64::MAX, || ROOT, &self.sweep);
    }

    fn play_in_step(
        &mut self,
        log: &Log,
        cursors: &mut [(usize, Cursor)],
        last: Ticks,
        horizon: Option<ClockPair>,
    ) {
        let next_time = |cursor: &mut Cursor| {
            cursor.next_time().filter(|time| *time <= last).map(|time| log.timebase.ns(time))
        };
        let mut schedule = Schedule::new(log, std::mem::take(&mut self.played), horizon);
        let mut waiting: BinaryHeap<_> = cursors
            .iter_mut()
            .zip(0..)
            .filter_map(|((_, cursor), index)| Some(Reverse((next_time(cursor)?, index))))
            .collect();
        let earliest = |waiting: &BinaryHeap<Reverse<(u64, usize)>>| {
            waiting.peek().map_or(u64::MAX, |next| next.0.0)
        };
        loop {
            let operation_start = schedule.next_start().unwrap_or(u64::MAX);
            if operation_start < earliest(&waiting)
                && let Some(next) = schedule.take()
            {
                let is_early = next.delay < CLOCK_TOLERANCE
                    && self.devices.is_early(next.operation.correlation);
                let by = next.delay.max(1000);
                let is_near =
                    |it: ClockPair| next.start + CLOCK_TOLERANCE > log.timebase.ns(it.ticks);
                match is_early {
                    true if !waiting.is_empty() => schedule.postpone(next, by),
                    true if horizon.is_some_and(is_near) => schedule.hold_back(next),
                    // It has been moved past the horizon, to follow its launch.
                    _ if next.delay > 0 && next.start > log.timebase.ns(last) => {
                        schedule.hold_back(next)
                    }
                    _ => self.start_operation(next),
                }
                continue;
            }
            let Some(Reverse((_, index))) = waiting.pop() else { break };
            let ((thread, cursor), turn_ends) =
                (&mut cursors[index], operation_start.min(earliest(&waiting)));
            while let Some(record) = cursor.next_record() {
                self.play(log, *thread, record);
                let Some(time) = next_time(cursor) else { break };
                if time > turn_ends {
                    waiting.push(Reverse((time, index)));
                    break;
                }
            }
        }
        self.played = schedule.finish();
    }

    fn start_operation(&mut self, next: Scheduled) {
        self.advance(next.start);
        let running = self.devices.start(&mut self.tree, next, self.sweep.now);
        self.last_event = self.last_event.max(running.end);
        let past = self.sweep.past(&self.tree);
        self.loops.add_operation(running.node, running.launch, running.end, past);
        let (time, operations) = (self.sweep.now..running.end, self.sweep.operations + 1);
        self.sweep.gaps.note_operation(&mut self.tree, running.node, time, operations);
        self.sweep.start(running);
    }

    fn advance(&mut self, until: u64) {
        if let Some(Thread { due, stack, .. }) = self.reference.map(|it| &mut self.threads[it]) {
            self.samples.charge(due, until, || stack.parent().node, &self.sweep);
        }
        let nowhere = sweep::Position { node: ROOT, wait: None };
        let position =
            self.reference.map_or(nowhere, |thread| self.threads[thread].stack.position());
        self.sweep.advance(&mut self.tree, position, until);
    }
}
