//! The thread that fetches records from CUPTI, which by itself delivers only full buffers and
//! forbids a flush from a callback. The period bounds what SIGKILL can cost.

use std::ffi::c_void;
use std::sync::atomic::Ordering::{Acquire, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::{Duration, Instant};

use rustix::thread::futex::{self, Flags, Timespec};
use wakeline_device::nvidia::attributes;

use super::{abi, buffers, tracer};
use crate::devices;
use crate::lifecycle::{ending, signals};
use crate::process::{Process, lock};
use crate::thread::shielded;

const PERIOD: Timespec = Timespec { tv_sec: 0, tv_nsec: 100_000_000 };
/// The thread that asks for a drain may be the one that holds CUPTI's locks.
const PATIENCE: Duration = Duration::from_secs(2);

static ASKED: AtomicU32 = AtomicU32::new(0);
static DONE: AtomicU32 = AtomicU32::new(0);
/// Set before the driver is torn down, after which CUPTI must not be called.
static CLOSING: AtomicBool = AtomicBool::new(false);
static RUNNING: AtomicBool = AtomicBool::new(false);

pub fn start(process: &Process) {
    if signals::spawn_quiet(c"wakeline-gpu", run, std::ptr::null_mut()) {
        RUNNING.store(true, Release);
        ending::drain_with(drain);
        // SAFETY: the handler stays loaded. It is registered after CUPTI's own, so it runs before them.
        unsafe { libc::atexit(close) };
    } else {
        let message = "No thread could be started to fetch GPU records, so the last ones are missing. \
                       Raise the limit on threads (`ulimit -u`).";
        process.warn("gpu-flush-failed", message);
    }
}

/// Fetches every record, finished or not. Safe in a signal handler.
pub fn drain() {
    let is_parent = Process::current()
        .zip(tracer())
        .is_some_and(|(ours, tracer)| std::ptr::eq(ours, tracer.process));
    if !is_parent {
        return;
    }
    let ticket = ASKED.fetch_add(1, SeqCst) + 1;
    let _ = futex::wake(&ASKED, Flags::PRIVATE, 1);
    let asked_at = Instant::now();
    while RUNNING.load(Acquire) && DONE.load(Acquire) < ticket && asked_at.elapsed() < PATIENCE {
        let _ = rustix::thread::nanosleep(&Timespec { tv_sec: 0, tv_nsec: 200_000 });
    }
}

extern "C" fn close() {
    CLOSING.store(true, SeqCst);
    shielded(drain);
}

extern "C" fn run(_: *mut c_void) -> *mut c_void {
    let (mut done, mut devices_noted) = (0, 0);
    while let Some(tracer) = tracer() {
        let _ = futex::wait(&ASKED, Flags::PRIVATE, done, Some(&PERIOD));
        let (asked, closing) = (ASKED.load(SeqCst), CLOSING.load(SeqCst));
        let flags = if asked != done || closing { abi::ACTIVITY_FLAG_FLUSH_FORCED } else { 0 };
        // SAFETY: CUPTI is still alive, and this is no callback.
        unsafe { (tracer.functions.cuptiActivityFlushAll)(flags) };
        buffers::start_period();
        let newly_used = lock(&tracer.operations).devices[devices_noted..].to_vec();
        devices_noted += newly_used.len();
        shielded(|| {
            newly_used
                .into_iter()
                .filter_map(attributes::describe)
                .for_each(|it| devices::note_use(tracer.process, it))
        });
        done = asked;
        DONE.store(done, Release);
        if closing {
            break;
        }
    }
    RUNNING.store(false, Release);
    std::ptr::null_mut()
}
