//! A spare stack for each thread, without which a stack overflow reaches no handler.
//!
//! Thread pools start before any source fires, so every thread of a preloaded process gets one. It
//! is address space only, until a signal uses it. A thread that has ended leaves its stack to a later one.

use std::ffi::{c_int, c_void};
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use rustix::mm::{self, MapFlags, MprotectFlags, ProtFlags};

use super::next;
use crate::thread::{has_ended, shielded};

/// The program's own handlers run here too, if they asked for a spare stack and have none.
const SIZE: usize = 256 << 10;
/// How many stacks a new thread looks at before it maps another.
const TRIES: usize = 4;

struct Stack {
    address: usize,
    /// Process and thread. A forked child does not reuse its parent's: it is standing on one.
    owner: AtomicU64,
}

static STACKS: boxcar::Vec<Stack> = boxcar::Vec::new();
static NEXT_TO_TRY: AtomicUsize = AtomicUsize::new(0);

/// Gives the calling thread a spare stack, unless it has one.
pub fn provide() {
    let mut spare = libc::stack_t { ss_sp: null_mut(), ss_flags: 0, ss_size: SIZE };
    // SAFETY: the first call only reads, and the second installs memory that no other thread uses.
    unsafe {
        if libc::sigaltstack(null(), &mut spare) == 0
            && spare.ss_flags & libc::SS_DISABLE != 0
            && let Some(address) = claim()
        {
            libc::sigaltstack(
                &libc::stack_t { ss_sp: address as *mut c_void, ss_flags: 0, ss_size: SIZE },
                null_mut(),
            );
        }
    }
}

fn claim() -> Option<usize> {
    let process = u64::from(std::process::id());
    let owner = process << 32 | rustix::thread::gettid().as_raw_nonzero().get() as u64;
    let mut candidates = (0..TRIES)
        .filter_map(|_| STACKS.get(NEXT_TO_TRY.fetch_add(1, Relaxed).checked_rem(STACKS.count())?));
    let take_over = |last: u64| (last >> 32 == process && has_ended(last as i32)).then_some(owner);
    if let Some(stack) =
        candidates.find(|stack| stack.owner.fetch_update(Relaxed, Relaxed, take_over).is_ok())
    {
        return Some(stack.address);
    }
    let guard = rustix::param::page_size();
    // SAFETY: a new mapping disturbs nothing, and the guard page is its own first.
    let address = unsafe {
        let flags = MapFlags::PRIVATE | MapFlags::NORESERVE | MapFlags::STACK;
        let start =
            mm::mmap_anonymous(null_mut(), guard + SIZE, ProtFlags::READ | ProtFlags::WRITE, flags)
                .ok()?;
        let _ = mm::mprotect(start, guard, MprotectFlags::empty());
        start as usize + guard
    };
    STACKS.push(Stack { address, owner: AtomicU64::new(owner) });
    Some(address)
}

pub type Routine = unsafe extern "C-unwind" fn(*mut c_void) -> *mut c_void;

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_create(
    thread: *mut c_void,
    attributes: *const c_void,
    routine: Routine,
    argument: *mut c_void,
) -> c_int {
    /// `pthread_exit` and cancellation unwind through this, so it owns nothing during the call.
    unsafe extern "C-unwind" fn start(task: *mut c_void) -> *mut c_void {
        // SAFETY: the box was made below, for this thread alone.
        let (routine, argument) = *unsafe { Box::from_raw(task.cast::<(Routine, *mut c_void)>()) };
        shielded(provide);
        // SAFETY: this is the call that the program asked for.
        unsafe { routine(argument) }
    }
    let Some(create) = next::PTHREAD_CREATE.get() else { return libc::EAGAIN };
    let task = Box::into_raw(Box::new((routine, argument)));
    // SAFETY: these are the program's arguments, and on failure no thread has taken the box.
    unsafe {
        let status = create(thread, attributes, start, task.cast());
        if status != 0 {
            drop(Box::from_raw(task));
        }
        status
    }
}
