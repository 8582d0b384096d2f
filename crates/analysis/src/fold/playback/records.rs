//! What each record of a thread's stream does to the tree.

use std::collections::hash_map::Entry;
use std::ops::Range;

use wakeline_format::clock::Ticks;
use wakeline_format::log::record::Record;
use wakeline_format::log::{Flag, Lane, Log, SiteId};

use super::{Playback, Thread};
use crate::fold::communication::Scene;
use crate::fold::events::{Event, Span, Track};
use crate::fold::sweep::Wait;
use crate::fold::tree::{NodeId, ROOT, Tree};

impl Playback<'_> {
    /// Nearly all records are begins and ends.
    #[inline(always)]
    pub(super) fn play(&mut self, log: &Log, thread: usize, record: Record) {
        match record {
            Record::Begin { time, site, lane } => {
                let time = self.reach(log, thread, time);
                self.begin(thread, time, site, lane)
            }
            Record::End { time, lane } => {
                let time = self.reach(log, thread, time);
                self.end(thread, time, lane)
            }
            other => self.play_other(log, thread, other),
        }
    }

    /// Brings a thread up to that time, and gives it in nanoseconds.
    #[inline(always)]
    fn reach(&mut self, log: &Log, thread: usize, ticks: Ticks) -> u64 {
        let (Thread { stack, due, .. }, time) = (&mut self.threads[thread], log.timebase.ns(ticks));
        self.last_event = self.last_event.max(time);
        self.samples.charge(due, time, || stack.parent().node, &self.sweep);
        if self.reference == Some(thread) {
            self.sweep.advance(&mut self.tree, stack.position(), time);
        }
        time
    }

    #[inline(always)]
    fn begin(&mut self, thread: usize, time: u64, site: SiteId, lane: Lane) {
        let (Thread { stack, call, .. }, tree) = (&mut self.threads[thread], &mut self.tree);
        stack.begin(tree, time, site, lane);
        if self.reference == Some(thread)
            && let Some(frame) = stack.top().filter(|it| it.is_row && lane != Lane::MPI)
        {
            self.loops.begin(frame.node, self.sweep.past(tree));
        }
        if lane == Lane::TASK_WAIT {
            stack.wait_for(Wait::BARRIER);
        } else if lane == Lane::MPI {
            call.begin();
        }
    }

    #[inline(always)]
    fn end(&mut self, thread: usize, time: u64, lane: Lane) {
        let (Thread { id, stack, has_failed, call, .. }, tree) =
            (&mut self.threads[thread], &mut self.tree);
        if lane == Lane::MPI
            && let Some(frame) = stack.innermost(lane)
        {
            let scene = &mut Scene { tree, stack, call, thread: *id };
            self.communication.end(frame, time, self.reference == Some(thread), scene);
        }
        if self.reference == Some(thread)
            && let Some(frame) = stack.top().filter(|it| it.is_row && it.lane == lane)
        {
            if lane == Lane::MPI {
                let (caller, past) = (call.stack(frame.site), self.sweep.past(tree));
                self.loops.add_mpi_call(frame.node, caller, frame.begin, past);
            } else {
                self.loops.end(frame.node, self.sweep.now);
            }
        }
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

    #[inline(never)]
    fn play_other(&mut self, log: &Log, thread: usize, record: Record) {
        let ticks = match record {
            Record::Stopped(it) => Some(it.time),
            Record::SectionStart(it) => Some(it.time),
            Record::SectionStop(it) => Some(it.time),
            _ => None,
        };
        let time = ticks.map_or(0, |it| self.reach(log, thread, it));
        let (Thread { id, stack, has_failed, last_correlation, context, call, .. }, tree) =
            (&mut self.threads[thread], &mut self.tree);
        match record {
            Record::Stopped(_) => {
                stack.abandon(tree, time);
                if log.header.has(Flag::Interleaved) {
                    self.advance(time);
                    self.offloads.end(&mut self.tree, &mut self.sweep, thread as u32, time);
                }
            }
            Record::SectionStart(start) => {
                let node = tree.child(ROOT, start.site);
                tree.node(node).count += 1;
                self.sections.entry((node, start.instance)).or_default().push(time);
            }
            Record::SectionStop(stop) => {
                let node = tree.child(ROOT, stop.site);
                if let Entry::Occupied(mut starts) = self.sections.entry((node, stop.instance)) {
                    end_section(tree, node, starts.get_mut().pop().unwrap_or(time)..time, true);
                    if starts.get().is_empty() {
                        starts.remove();
                    }
                }
            }
            Record::Mark(mark) => {
                *self.marks.entry(mark.site).or_default() += 1;
                tree.tell_of_site(mark.site, |label| Event::Mark {
                    thread: *id,
                    label,
                    time_ns: stack.last_time,
                });
            }
            Record::Bytes(moved) => stack.add_bytes(tree, moved.bytes),
            Record::Counted(counted) => tree.row_of(stack.counted_node()).counts.add(counted),
            Record::Enqueue(enqueue) => self.devices.enqueue(enqueue, *last_correlation),
            Record::InContext(it) => *context = Some(it.context),
            Record::Launch(launch) => {
                *last_correlation = launch.correlation;
                if let Some(frame) = stack.top() {
                    let launcher = self.offloads.launcher(thread as u32);
                    self.devices.launch(tree, frame, launch, launcher, *context);
                    let flow = self.devices.launches;
                    tree.tell(frame.node, |label| Event::Launch {
                        thread: *id,
                        label,
                        time_ns: frame.begin,
                        flow,
                    });
                }
            }
            Record::Refused(refused) => {
                *has_failed = stack.position().wait.is_some();
                self.devices.forget(refused.correlation);
            }
            Record::Await(wait) => {
                *has_failed = stack
                    .top()
                    .is_some_and(|it| tree.catalog.site(it.site).may_copy_from_the_host());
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
            Record::Envelope(_)
            | Record::Posted(_)
            | Record::Requests(..)
            | Record::Matched(_)
            | Record::Collective(_)
            | Record::Communicator(_)
            | Record::Caller(_) => {
                self.communication.play(record, &mut Scene { tree, stack, call, thread: *id })
            }
            other => self.play_openmp(log, thread, other),
        }
    }

    fn play_openmp(&mut self, log: &Log, index: usize, record: Record) {
        let (thread, timebase, stack) =
            (index as u32, log.timebase, &mut self.threads[index].stack);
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

pub(super) fn end_section(
    tree: &mut Tree,
    node: NodeId,
    Range { start, end }: Range<u64>,
    ended: bool,
) {
    let (start_ns, end_ns, is_open) = (start, end.max(start), !ended);
    tree.add_span(node, start_ns..end_ns, ended);
    tree.tell(node, |label| {
        Event::Span(Span {
            track: Track::Sections,
            label,
            depth: 0,
            start_ns,
            end_ns,
            bytes: None,
            is_open,
            flow: None,
        })
    });
}
