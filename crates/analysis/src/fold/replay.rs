//! Playing back the threads' streams and the device operations in the order of time.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::hash_map::Entry;

use foldhash::HashMap;
use wakeline_format::log::record::Record;
use wakeline_format::log::{Cursor, Flag, Lane, Log, Role, SiteId, Stream};

use super::catalog::Catalog;
use super::device::Devices;
use super::offload::Offloads;
use super::schedule::Schedule;
use super::stack::Stack;
use super::sweep::{Position, Sweep, Wait};
use super::tree::{NodeId, ROOT, Tree};
use crate::energy::Meter;

/// How far an operation may be moved to follow its launch, in nanoseconds.
const CLOCK_TOLERANCE: u64 = 1_000_000;

pub struct Replay<'a> {
    pub tree: Tree<'a>,
    pub devices: Devices,
    pub offloads: Offloads,
    pub marks: HashMap<SiteId, u64>,
    pub stray_pops: StrayPops,
    pub threads: Vec<Thread>,
    /// The thread whose time is the wall time.
    pub reference: Option<usize>,
    log: &'a Log,
    pub sweep: Sweep,
    /// When each run of a section that has not stopped began.
    sections: HashMap<(NodeId, u32), Vec<u64>>,
    last_event: u64,
}

pub struct Thread {
    pub id: u32,
    stack: Stack,
    /// Whether the wait that it is in has returned an error.
    has_failed: bool,
    last_correlation: u32,
}

#[derive(Default)]
pub struct StrayPops {
    pub count: u64,
    /// The last region that had ended when the first of them came.
    pub first_after: Option<NodeId>,
}

impl<'a> Replay<'a> {
    pub fn new(log: &'a Log, catalog: &'a Catalog, pid: u32, meter: Meter) -> Self {
        let busyness =
            |stream: &Stream| stream.chunks.iter().map(|chunk| chunk.bytes()).sum::<u64>();
        let reference = log
            .streams(Role::Thread)
            .enumerate()
            .max_by_key(|(_, it)| (it.thread == pid, busyness(it)));
        Self {
            tree: Tree::new(catalog),
            devices: Devices::default(),
            offloads: Offloads::default(),
            marks: HashMap::default(),
            stray_pops: StrayPops::default(),
            threads: log
                .streams(Role::Thread)
                .map(|it| Thread {
                    id: it.thread,
                    stack: Stack::new(),
                    has_failed: false,
                    last_correlation: 0,
                })
                .collect(),
            reference: reference.map(|(index, _)| index),
            log,
            sweep: Sweep::new(meter),
            sections: HashMap::default(),
            last_event: 0,
        }
    }

    /// Returns the wall time, which is at least `until`, and what each thread had open at its end.
    pub fn run(&mut self, until: u64) -> (u64, Vec<Vec<NodeId>>) {
        let log = self.log;
        let cursors = log.streams(Role::Thread).map(|stream| log.read(&stream.chunks));
        if log.header.has(Flag::Interleaved) {
            self.play_in_step(cursors.collect());
        } else {
            for (thread, mut cursor) in cursors.enumerate() {
                while let Some(record) = cursor.next_record() {
                    self.play(thread, record);
                }
            }
        }

        let wall = until.max(self.last_event);
        self.advance(wall);
        for ((node, _), starts) in self.sections.drain() {
            starts.into_iter().for_each(|start| self.tree.add_span(node, wall - start, false));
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

    fn play_in_step(&mut self, mut cursors: Vec<Cursor>) {
        let timebase = self.log.timebase;
        let next_time = |cursor: &mut Cursor| cursor.next_time().map(|time| timebase.ns(time));
        let mut schedule = Schedule::new(self.log);
        let mut waiting: BinaryHeap<_> = cursors
            .iter_mut()
            .zip(0..)
            .filter_map(|(cursor, thread)| Some(Reverse((next_time(cursor)?, thread))))
            .collect();
        let earliest = |waiting: &BinaryHeap<Reverse<(u64, usize)>>| {
            waiting.peek().map_or(u64::MAX, |next| next.0.0)
        };
        loop {
            let operation_start = schedule.next_start().unwrap_or(u64::MAX);
            if operation_start < earliest(&waiting) {
                self.start_operation(&mut schedule, !waiting.is_empty());
                continue;
            }
            let Some(Reverse((_, thread))) = waiting.pop() else { break };
            let (cursor, turn_ends) =
                (&mut cursors[thread], operation_start.min(earliest(&waiting)));
            while let Some(record) = cursor.next_record() {
                self.play(thread, record);
                if let Some(time) = next_time(cursor).filter(|time| *time > turn_ends) {
                    waiting.push(Reverse((time, thread)));
                    break;
                }
            }
        }
    }

    fn start_operation(&mut self, schedule: &mut Schedule, more_launches: bool) {
        let Some(next) = schedule.take() else { return };
        if more_launches
            && next.delay < CLOCK_TOLERANCE
            && self.devices.is_early(next.operation.correlation)
        {
            let by = next.delay.max(1000);
            return schedule.postpone(next, by);
        }
        self.advance(next.start);
        let running = self.devices.start(&mut self.tree, next);
        self.last_event = self.last_event.max(running.end);
        self.sweep.start(running);
    }

    fn advance(&mut self, until: u64) {
        let nowhere = Position { node: ROOT, wait: None };
        let position =
            self.reference.map_or(nowhere, |thread| self.threads[thread].stack.position());
        self.sweep.advance(&mut self.tree, position, until);
    }

    #[inline(always)]
    fn play(&mut self, thread: usize, record: Record) {
        let (Thread { stack, has_failed, last_correlation, .. }, tree) =
            (&mut self.threads[thread], &mut self.tree);
        let mut reach = |ticks, stack: &Stack, tree: &mut Tree| {
            let time = self.log.timebase.ns(ticks);
            self.last_event = self.last_event.max(time);
            if self.reference == Some(thread) {
                self.sweep.advance(tree, stack.position(), time);
            }
            time
        };
        match record {
            Record::Begin { time, site, lane } => {
                let time = reach(time, stack, tree);
                stack.begin(tree, time, site, lane);
                if lane == Lane::TASK_WAIT {
                    stack.wait_for(Wait::BARRIER);
                }
            }
            Record::End { time, lane } => {
                let time = reach(time, stack, tree);
                let was_open = stack.end(tree, time, lane);
                while let Some(wait) = stack.take_ended_wait() {
                    if !std::mem::take(has_failed) {
                        self.devices.pass(wait);
                    }
                }
                if lane == Lane::TARGET {
                    self.advance(time);
                    self.offloads.end(&mut self.tree, &mut self.sweep, thread as u32, time);
                } else if !was_open && !lane.is_call() {
                    if self.stray_pops.count == 0 {
                        self.stray_pops.first_after = stack.last_region;
                    }
                    self.stray_pops.count += 1;
                }
            }
            Record::Stopped(stopped) => {
                let time = reach(stopped.time, stack, tree);
                stack.abandon(tree, time);
                if self.log.header.has(Flag::Interleaved) {
                    self.advance(time);
                    self.offloads.end(&mut self.tree, &mut self.sweep, thread as u32, time);
                }
            }
            Record::SectionStart(start) => {
                let (time, node) = (reach(start.time, stack, tree), tree.child(ROOT, start.site));
                tree.node(node).count += 1;
                self.sections.entry((node, start.instance)).or_default().push(time);
            }
            Record::SectionStop(stop) => {
                let (time, node) = (reach(stop.time, stack, tree), tree.child(ROOT, stop.site));
                if let Entry::Occupied(mut starts) = self.sections.entry((node, stop.instance)) {
                    tree.add_span(
                        node,
                        time.saturating_sub(starts.get_mut().pop().unwrap_or(time)),
                        true,
                    );
                    if starts.get().is_empty() {
                        starts.remove();
                    }
                }
            }
            Record::Mark(mark) => *self.marks.entry(mark.site).or_default() += 1,
            Record::Bytes(moved) => tree.row_of(stack.position().node).add_bytes(moved.bytes),
            Record::Counted(counted) => tree.row_of(stack.counted_node()).counts.add(counted),
            Record::Enqueue(enqueue) => self.devices.enqueue(enqueue, *last_correlation),
            Record::Launch(launch) => {
                *last_correlation = launch.correlation;
                if let Some(frame) = stack.top() {
                    self.devices.launch(tree, frame, launch, self.offloads.launcher(thread as u32));
                }
            }
            Record::Refused(refused) => {
                *has_failed = stack.position().wait.is_some();
                self.devices.forget(refused.correlation);
            }
            Record::Await(wait) => {
                stack.wait_for(self.devices.wait(wait));
                if self.reference == Some(thread) {
                    self.offloads.choose_awaited(
                        thread as u32,
                        wait,
                        &mut self.sweep.awaited_tasks,
                    );
                }
            }
            Record::EventSet(set) => self.devices.set_event(set),
            other => self.play_openmp(thread, other),
        }
    }

    fn play_openmp(&mut self, index: usize, record: Record) {
        let (thread, timebase, stack) =
            (index as u32, self.log.timebase, &mut self.threads[index].stack);
        match (record, stack.top()) {
            (Record::Defer(it), _) => {
                self.last_event = self.last_event.max(timebase.ns(it.time));
                self.offloads.defer(thread, it, stack.parent());
            }
            (Record::Resume(it), _) => stack.adoptive = self.offloads.resume(thread, it.task),
            (Record::Finish(it), _) => {
                let time = timebase.ns(it.time);
                self.last_event = self.last_event.max(time);
                self.advance(time);
                self.offloads.finish_task(&mut self.tree, &mut self.sweep, it.task, time);
            }
            (Record::Follows(it), _) => self.offloads.follow(
                it,
                (self.reference == Some(index)).then_some(&mut self.sweep.awaited_tasks),
            ),
            (Record::Offload(it), Some(frame)) => {
                self.advance(frame.begin);
                let wait = self.offloads.begin(
                    (&mut self.tree, &mut self.sweep, &mut self.devices),
                    thread,
                    frame,
                    it,
                );
                self.threads[index].stack.wait_for(wait);
            }
            (Record::Moved(it), Some(frame)) => {
                self.offloads.add_transfer(&mut self.tree, frame, it, timebase.ns_in(it.ticks))
            }
            (Record::Team(it), Some(frame)) => {
                let [ns, work, most_work] =
                    [it.ticks, it.work, it.most_work].map(|ticks| timebase.ns_in(ticks));
                self.tree
                    .row_of(frame.node)
                    .team
                    .get_or_insert_default()
                    .add(it.threads, ns, work, most_work);
            }
            _ => {}
        }
    }
}
