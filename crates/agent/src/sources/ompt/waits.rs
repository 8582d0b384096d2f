//! Barriers, `nowait` regions as tasks, and the waits for them.
//!
//! A program may run millions of tasks of its own, and helper threads poll a `nowait` region every few
//! microseconds. So of all that happens to tasks, only a `nowait` region's creation and end are logged.

use std::ffi::{CStr, c_int};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use wakeline_format::clock::Ticks;
use wakeline_format::log::record::{Await, Defer, Finish, Follows};
use wakeline_format::log::{Flag, Lane, SiteKind};

use super::task::{Data, Task};
use super::{abi, enter};
use crate::thread::Thread;

/// The number of the last `nowait` region. Until there has been one, no wait can be for a device.
static DEFERRED: AtomicU64 = AtomicU64::new(0);

pub extern "C" fn sync_region(kind: c_int, endpoint: c_int, region: Data, task: Data) {
    let (task, is_begin) = (Task::of(task), endpoint == abi::SCOPE_BEGIN);
    match (kind, task) {
        (_, Task::Hidden) => {}
        (abi::SYNC_REGION_TASKWAIT | abi::SYNC_REGION_TASKGROUP, _) => wait_for_tasks(is_begin),
        (abi::SYNC_REGION_REDUCTION, _) => {}
        (_, Task::Implicit(member)) => {
            let logs = member.logs.load(Relaxed);
            // A worker leaves the last barrier when the region is long gone, and its place may be another's.
            if !is_begin && region.is_none() && !logs {
                return;
            }
            let now = member.now();
            member.is_in_barrier.store(is_begin, Relaxed);
            match is_begin {
                true => member.pause(now),
                false if region.is_some() => member.resume(now),
                false => {}
            }
            if logs {
                enter(|thread| match is_begin {
                    true => begin_barrier(thread, now),
                    false => thread.end_at(now, Lane::TASK_WAIT),
                });
            }
        }
        // A barrier outside any parallel region waits only for tasks.
        _ if region.is_some() => wait_for_tasks(is_begin),
        _ => {}
    }
}

#[inline(always)]
fn begin_barrier(thread: &mut Thread, now: Ticks) {
    // SAFETY: it is a C string.
    let site = thread
        .openmp
        .barrier
        .or_else(|| unsafe { thread.site(SiteKind::TaskWait, c"OpenMP barrier".as_ptr()) });
    thread.openmp.barrier = site;
    thread.begin_at(now, site, Lane::TASK_WAIT);
}

/// Waits nest, and only those that began after the first `nowait` region have spans.
fn wait_for_tasks(is_begin: bool) {
    if DEFERRED.load(Relaxed) > 0 {
        enter(|thread| {
            if is_begin {
                let has_span = begin_wait(thread, c"OpenMP taskwait", Await::OWN_TASKS);
                thread.openmp.waits.push(has_span);
            } else if thread.openmp.waits.pop() == Some(true) {
                thread.end(Lane::TASK_WAIT);
            }
        });
    }
}

/// A thread that has deferred nothing waits only for the host's own tasks.
fn begin_wait(thread: &mut Thread, name: &CStr, scope: u32) -> bool {
    let has_span = thread.openmp.has_deferred && thread.openmp.target.is_none();
    if has_span {
        // SAFETY: it is a C string.
        unsafe { thread.begin_labelled(SiteKind::TaskWait, Lane::TASK_WAIT, name.as_ptr()) };
        thread.stream.write(Await { scope, context: 0, target: 0 });
    }
    has_span
}

pub extern "C" fn task_create(parent: Data, _frame: usize, task: Data, flags: u32) {
    if flags & abi::TASK_TASKWAIT != 0 {
        let begin =
            || enter(|thread| begin_wait(thread, c"OpenMP dependence wait", Await::NAMED_TASKS));
        Task::Waiting(DEFERRED.load(Relaxed) > 0 && begin() == Some(true)).store(task);
    } else if flags & (abi::TASK_TARGET | abi::TASK_UNDEFERRED) == abi::TASK_TARGET {
        let number = DEFERRED.fetch_add(1, Relaxed) + 1;
        Task::Deferred(number).store(task);
        enter(|thread| {
            thread.process.log.set(Flag::Interleaved);
            thread.openmp.has_deferred = true;
            thread.stream.write(Defer { time: thread.now(), task: number });
        });
    } else if matches!(Task::of(parent), Task::Hidden) {
        Task::Hidden.store(task);
    }
}

pub extern "C" fn task_dependence(earlier: Data, later: Data) {
    let task = match Task::of(later) {
        Task::Deferred(number) => number,
        Task::Waiting(true) => 0,
        _ => return,
    };
    if let Task::Deferred(earlier) = Task::of(earlier) {
        enter(|thread| thread.stream.write(Follows { task, earlier }));
    }
}

pub extern "C" fn task_schedule(prior: Data, status: c_int, next: Data) {
    match (Task::of(prior), status) {
        (Task::Waiting(has_span), abi::TASKWAIT_COMPLETE) => {
            // The runtime keeps this word for the thread's next such wait, and wants it clear.
            Task::Plain.store(prior);
            has_span.then(|| enter(|thread| thread.end(Lane::TASK_WAIT)));
            return;
        }
        (Task::Deferred(task), abi::TASK_COMPLETE | abi::TASK_CANCEL | abi::TASK_LATE_FULFILL) => {
            enter(|thread| thread.stream.write(Finish { time: thread.now(), task }));
        }
        (_, abi::TASK_EARLY_FULFILL) => return,
        _ => {}
    }
    let is_deferred = |task| matches!(Task::of(task), Task::Deferred(_));
    if is_deferred(prior) || is_deferred(next) {
        enter(|thread| thread.is_in_a_deferred_task = is_deferred(next));
    }
    // A thread that runs tasks while it is at a barrier is working.
    for (task, is_leaving) in [(prior, true), (next, false)] {
        if let Task::Implicit(member) = Task::of(task)
            && member.is_in_barrier.load(Relaxed)
        {
            let now = member.now();
            if is_leaving {
                member.resume(now)
            } else {
                member.pause(now)
            }
            if member.logs.load(Relaxed) {
                enter(|thread| match is_leaving {
                    true => {
                        // SAFETY: it is a C string.
                        let site =
                            unsafe { thread.site(SiteKind::Region, c"OpenMP tasks".as_ptr()) };
                        thread.begin_at(now, site, Lane::PARALLEL);
                    }
                    false => thread.end_at(now, Lane::PARALLEL),
                });
            }
        }
    }
}
