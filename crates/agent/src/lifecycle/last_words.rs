//! What a failing process leaves behind: a trace of its crash, and with `--dump` its arrays.
//!
//! This runs in a signal handler, in a thread that may have stopped anywhere, even inside the agent.
//! So it moves to a stack of its own, and takes no lock that it cannot get within a time limit.

use std::ffi::c_int;
use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Mutex, MutexGuard, TryLockError};
use std::time::{Duration, Instant};

use wakeline_format::channel::Occasion;
use wakeline_format::crash::{Fault, STACK_FILE, TRACE_FILE, Trace};
use wakeline_format::dump::Wishes;
use wakeline_format::json::{self, within_file_size_limit};
use wakeline_format::log::record::Note;
use wakeline_format::metadata::End;

use super::{ending, python_stack, signals};
use crate::arrays::{Arrays, dump, peek};
use crate::process::Process;
use crate::{heap, thread};

/// Enough for the innermost few thousand frames.
const STACK_COPIED: u64 = 1 << 20;
const OWN_STACK: usize = 512 << 10;

/// Held by the thread that is speaking. After a crash it is never given back, so a second thread
/// that crashes, or exits, waits here until the first has ended the process.
static FLOOR: AtomicBool = AtomicBool::new(false);
static WAITING: AtomicUsize = AtomicUsize::new(0);
static HAS_DUMPED_AT_EXIT: AtomicBool = AtomicBool::new(false);

pub fn forget() {
    FLOOR.store(false, Relaxed);
    WAITING.store(0, Relaxed);
    HAS_DUMPED_AT_EXIT.store(false, Relaxed);
}

/// The process is about to die of this fault.
pub fn at_crash(fault: Fault) {
    speak(true, |process| {
        ending::note(End::Signal { signal: fault.signal });
        leave(process, Some(fault), Occasion::Crash { thread: fault.thread }, || {
            halt_others(fault.signal)
        });
    });
}

/// The program's handler has returned from SIGABRT. Within `abort`, the C library now kills the
/// process in a way that we do not see. What is left here counts only if that happens.
pub fn at_handled_abort(fault: Fault) {
    speak(false, |process| {
        leave(process, Some(fault), Occasion::Abort { thread: fault.thread }, || false)
    });
}

/// Before the program's destructors free its arrays, if it called `exit` itself.
pub fn at_exit(code: c_int) {
    let wants_dump =
        code as u8 != 0 && super::settings().wishes().is_some_and(|wishes| wishes.on_crash);
    if wants_dump || FLOOR.load(Acquire) {
        speak(false, |process| {
            if wants_dump && !HAS_DUMPED_AT_EXIT.swap(true, Relaxed) {
                let thread = rustix::thread::gettid().as_raw_nonzero().get() as u32;
                leave(process, None, Occasion::Crash { thread }, || false);
            }
        });
    }
}

fn speak(is_final: bool, words: impl FnOnce(&Process)) {
    #[repr(align(16))]
    struct Stack([u8; OWN_STACK]);
    static mut STACK: Stack = Stack([0; OWN_STACK]);

    let Some(process) = Process::current() else { return };
    signals::with_all_blocked(|| {
        WAITING.fetch_add(1, Relaxed);
        while FLOOR.swap(true, Acquire) {
            nap();
        }
        WAITING.fetch_sub(1, Relaxed);
        // SAFETY: whoever has the floor is the stack's only user, and no panic leaves `shielded`.
        unsafe {
            psm::on_stack((&raw mut STACK.0).cast(), OWN_STACK, || {
                thread::shielded(|| words(process))
            })
        };
        FLOOR.store(is_final, Release);
    });
}

fn leave(process: &Process, fault: Option<Fault>, occasion: Occasion, halt: impl FnOnce() -> bool) {
    if within(Duration::from_secs(1), heap::try_hold).is_none() {
        return;
    }
    // Another thread may be in the middle of a snapshot.
    let wishes = super::settings().wishes();
    let mut arrays =
        lock_within(Duration::from_secs(if wishes.is_some() { 10 } else { 1 }), &process.arrays);
    let wishes = wishes.filter(|wishes| wishes.on_crash);
    let are_still = wishes.is_some() && halt();
    if let Some(fault) = fault {
        write_trace(process, fault, arrays.as_deref_mut());
    }
    if let Some(wishes) = wishes {
        write_arrays(process, arrays, wishes, occasion, are_still);
    }
    if fault.is_some() {
        python_stack::write(process.folder.path());
    }
}

fn write_arrays(
    process: &Process,
    arrays: Option<MutexGuard<Arrays>>,
    wishes: &Wishes,
    occasion: Occasion,
    are_still: bool,
) {
    let (code, message) = match arrays {
        None => (
            "dump-failed",
            "No arrays were written: the crash came in the middle of an allocation's event.".into(),
        ),
        Some(mut arrays) => match dump::write(process, &mut arrays, wishes, occasion, are_still) {
            Ok(()) => return,
            Err(why) => dump::unreachable(&why),
        },
    };
    if let Ok(mut catalog) = process.catalog.try_lock() {
        catalog.write(Note {}, &[code.as_bytes(), message.as_bytes()]);
    }
}

fn write_trace(process: &Process, fault: Fault, arrays: Option<&mut Arrays>) {
    let neighbours = fault
        .address
        .zip(arrays)
        .map(|(address, arrays)| arrays.neighbours(address))
        .unwrap_or_default();
    let mappings = String::from_utf8_lossy(&fs::read("/proc/self/maps").unwrap_or_default()).into();
    let stack_start = copy_stack(process, fault.registers.stack).unwrap_or(0);
    let _ = json::write(
        &process.folder.path().join(TRACE_FILE),
        &Trace {
            fault: Fault { is_overflow: is_overflow(&fault), ..fault },
            neighbours,
            stack_start,
            mappings,
        },
    );
}

/// A push faults just below the stack pointer. A large frame takes the pointer itself off the stack.
fn is_overflow(fault: &Fault) -> bool {
    const BELOW: u64 = 4096;
    const LARGEST_FRAME: u64 = 1 << 34;
    let pointer = fault.registers.stack;
    let above = if peek(pointer, &mut [0]) == 0 { LARGEST_FRAME } else { 0 };
    fault.address.is_some_and(|address| {
        (pointer.saturating_sub(BELOW)..pointer.saturating_add(above)).contains(&address)
    })
}

/// Returns where the copy starts. After an overflow the stack pointer itself is in no readable page.
fn copy_stack(process: &Process, pointer: u64) -> Option<u64> {
    within_file_size_limit(STACK_COPIED).ok()?;
    let path = process.folder.path().join(STACK_FILE);
    let file =
        File::options().write(true).create(true).truncate(true).mode(0o600).open(path).ok()?;
    let page = rustix::param::page_size() as u64;
    // SAFETY: the kernel checks the address.
    let copy = |start: &u64| unsafe { libc::write(file.as_raw_fd(), *start as *const _, page as usize) } > 0;
    let mut pages =
        (0..STACK_COPIED / page).map(|index| (pointer & !(page - 1)).wrapping_add(index * page));
    let start = pages.find(copy)?;
    pages.take_while(copy).count();
    Some(start)
}

/// Without us the other threads would be dead by now, so they must not go on changing arrays or
/// printing. They are sent the same signal, and so come to wait for the floor. Returns whether all do.
fn halt_others(signal: c_int) -> bool {
    // ROCm's own threads have no names to know them by, and copying from the GPU needs them.
    if wakeline_device::amd::is_in_use() {
        return false;
    }
    let own = rustix::thread::gettid().as_raw_nonzero().get();
    let tasks = wakeline_format::folder::names_in("/proc/self/task".as_ref()).unwrap_or_default();
    let is_the_programs = |id: &i32| {
        let name = fs::read(format!("/proc/self/task/{id}/comm")).unwrap_or_default();
        *id != own && !name.starts_with(b"cuda") && !name.starts_with(b"wakeline-")
    };
    let others: Vec<_> = tasks
        .iter()
        .filter_map(|task| task.to_str()?.parse().ok())
        .filter(is_the_programs)
        .collect();
    // None of them may halt inside our heap.
    let Some(_heap) = within(Duration::from_secs(1), heap::try_hold) else { return false };
    for id in &others {
        // SAFETY: the signal's handler is ours.
        unsafe { libc::syscall(libc::SYS_tgkill, libc::getpid(), *id, signal) };
    }
    // Some have the signal blocked.
    within(Duration::from_millis(200), || (WAITING.load(Relaxed) >= others.len()).then_some(()))
        .is_some()
}

fn lock_within<T>(limit: Duration, mutex: &Mutex<T>) -> Option<MutexGuard<'_, T>> {
    within(limit, || match mutex.try_lock() {
        Ok(guard) => Some(guard),
        Err(TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
        Err(TryLockError::WouldBlock) => None,
    })
}

fn within<T>(limit: Duration, mut attempt: impl FnMut() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    loop {
        match attempt() {
            None if start.elapsed() < limit => nap(),
            outcome => return outcome,
        }
    }
}

fn nap() {
    let _ = rustix::thread::nanosleep(&rustix::thread::Timespec { tv_sec: 0, tv_nsec: 1_000_000 });
}
