//! Seeing a crash without changing what a signal does.
//!
//! Our handler is the one that the kernel knows for the signals of a crash. The program still sets
//! and reads its own through `sigaction` and `signal`, and we call that one, with its own flags and
//! mask. Only when the program's choice is the default, so that it is sure to die, do we act. A
//! fault that the program handles and survives is therefore no crash.

use std::cell::UnsafeCell;
use std::ffi::{c_int, c_void};
use std::mem::zeroed;
use std::ptr::{null, null_mut};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicUsize};

use super::{fault, last_words, next};
use libc::{
    SA_NODEFER, SA_ONSTACK, SA_RESETHAND, SA_RESTART, SA_SIGINFO, SIG_DFL, SIG_IGN, sighandler_t,
    siginfo_t,
};

const CRASHES: [c_int; 6] =
    [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL, libc::SIGABRT, libc::SIGTRAP];

/// The process whose choices these are, or 0. A child of `vfork` shares them, but must not change them.
static ARMED_IN: AtomicU32 = AtomicU32::new(0);
static CHOICES: [Choice; CRASHES.len()] = [const { Choice::new() }; CRASHES.len()];

/// What the program asked for. A handler cannot take a lock, so a new choice goes into the next of
/// several slots and is then made current.
struct Choice {
    slots: [UnsafeCell<libc::sigaction>; 4],
    claimed: AtomicUsize,
    current: AtomicUsize,
}

// SAFETY: a slot is rewritten only after three newer choices, long after any reader has copied it.
unsafe impl Sync for Choice {}

impl Choice {
    const fn new() -> Self {
        // SAFETY: all zeros is the default action.
        unsafe { zeroed() }
    }

    fn of(signal: c_int) -> Option<&'static Self> {
        Some(&CHOICES[CRASHES.iter().position(|crash| *crash == signal)?])
    }

    fn get(&self) -> libc::sigaction {
        // SAFETY: see `Sync` above.
        unsafe { *self.slots[self.current.load(Acquire)].get() }
    }

    fn set(&self, action: libc::sigaction) {
        let slot = (self.claimed.fetch_add(1, Relaxed) + 1) % self.slots.len();
        // SAFETY: see `Sync` above.
        unsafe { *self.slots[slot].get() = action };
        self.current.store(slot, Release);
    }
}

/// Puts our handler on top of whatever the program has chosen so far.
pub fn arm() {
    if ARMED_IN.swap(std::process::id(), Relaxed) == 0 {
        for signal in CRASHES {
            choose(signal, Some(choose(signal, None)));
        }
    }
}

/// A forked child has its own copy of the choices, and our handler with them.
pub fn inherit() {
    if ARMED_IN.load(Relaxed) != 0 {
        arm();
    }
}

/// `sigaction` as the program sees it: makes a choice, if one is given, and returns the last.
fn choose(signal: c_int, wanted: Option<libc::sigaction>) -> libc::sigaction {
    let mut previous = tell_kernel(signal, None);
    let Some(choice) = Choice::of(signal) else { return previous };
    if previous.sa_sigaction == our_handler() {
        previous = choice.get();
    }
    if let Some(mut action) = wanted {
        // Ours comes back to us if the program learnt of it by a way that we do not watch.
        if action.sa_sigaction == our_handler() {
            action = choice.get();
        }
        choice.set(action);
        if action.sa_sigaction == SIG_DFL {
            // Only an overflow needs the spare stack, and the program's may be too small for any handler.
            action.sa_flags = if signal == libc::SIGSEGV { SA_ONSTACK } else { 0 };
            // SAFETY: the set is ours to fill.
            unsafe { libc::sigfillset(&mut action.sa_mask) };
        }
        if action.sa_sigaction != SIG_IGN {
            action.sa_sigaction = our_handler();
            action.sa_flags = action.sa_flags & !SA_RESETHAND | SA_SIGINFO;
        }
        tell_kernel(signal, Some(&action));
    }
    previous
}

fn tell_kernel(signal: c_int, action: Option<&libc::sigaction>) -> libc::sigaction {
    // SAFETY: all zeros is the default action, and both pointers are good or null.
    unsafe {
        let mut previous = zeroed();
        if let Some(sigaction) = next::SIGACTION.get() {
            sigaction(signal, action.map_or(null(), |action| action), &mut previous);
        }
        previous
    }
}

fn our_handler() -> sighandler_t {
    handle as *const () as sighandler_t
}

/// It may unwind: the program's handler can throw or `longjmp` through it, so it owns nothing.
unsafe extern "C-unwind" fn handle(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    let Some(action) = Choice::of(signal).map(Choice::get) else { return };
    // SAFETY: these are the kernel's arguments.
    let fault = unsafe { fault::read(signal, info, context) };

    match action.sa_sigaction {
        SIG_DFL => {
            last_words::at_crash(fault::original(fault));
            die(signal, info);
        }
        SIG_IGN => {}
        handler => {
            if action.sa_flags & SA_RESETHAND != 0 {
                choose(signal, Some(libc::sigaction { sa_sigaction: SIG_DFL, ..action }));
            }
            fault::remember(fault);
            type Handler = unsafe extern "C-unwind" fn(c_int, *mut siginfo_t, *mut c_void);
            // SAFETY: the kernel, too, passes all three arguments to a handler that takes one.
            unsafe { std::mem::transmute::<sighandler_t, Handler>(handler)(signal, info, context) };
            if signal == libc::SIGABRT && fault.code == libc::SI_TKILL && !is_pending(signal) {
                last_words::at_handled_abort(fault);
            }
        }
    }
}

/// Queues the same signal again, to strike when we return. The status, and the registers and the
/// fault in a core file, are then what they would have been.
fn die(signal: c_int, info: *mut siginfo_t) {
    // SAFETY: all zeros is the default action, and the kernel checks the description.
    unsafe {
        tell_kernel(signal, Some(&zeroed()));
        let (process, thread) = (libc::getpid(), libc::syscall(libc::SYS_gettid));
        if libc::syscall(libc::SYS_rt_tgsigqueueinfo, process, thread, signal, info) != 0 {
            libc::raise(signal);
        }
    }
}

fn is_pending(signal: c_int) -> bool {
    // SAFETY: the set is ours to fill.
    unsafe {
        let mut pending = zeroed();
        libc::sigpending(&mut pending) == 0 && libc::sigismember(&pending, signal) == 1
    }
}

fn is_watched(signal: c_int) -> bool {
    CRASHES.contains(&signal) && ARMED_IN.load(Relaxed) == std::process::id()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sigaction(
    signal: c_int,
    wanted: *const libc::sigaction,
    previous: *mut libc::sigaction,
) -> c_int {
    // SAFETY: these are the program's arguments to the same function.
    unsafe {
        if !is_watched(signal) {
            return next::SIGACTION
                .get()
                .map_or(-1, |sigaction| sigaction(signal, wanted, previous));
        }
        let last = choose(signal, wanted.as_ref().copied());
        if let Some(previous) = previous.as_mut() {
            *previous = last;
        }
    }
    0
}

#[unsafe(no_mangle)]
extern "C" fn signal(signal: c_int, handler: sighandler_t) -> sighandler_t {
    set_handler(signal, handler, SA_RESTART, &next::SIGNAL)
}

/// What `signal` is in a program compiled as strict ISO C.
#[unsafe(no_mangle)]
extern "C" fn __sysv_signal(signal: c_int, handler: sighandler_t) -> sighandler_t {
    set_handler(signal, handler, SA_RESETHAND | SA_NODEFER, &next::SYSV_SIGNAL)
}

fn set_handler(
    signal: c_int,
    handler: sighandler_t,
    flags: c_int,
    next: &next::Next<next::Signal>,
) -> sighandler_t {
    // SAFETY: these are the program's arguments to the same function, and zeros are an empty mask.
    unsafe {
        if !is_watched(signal) || handler == libc::SIG_ERR {
            return next.get().map_or(libc::SIG_ERR, |set| set(signal, handler));
        }
        choose(signal, Some(libc::sigaction { sa_sigaction: handler, sa_flags: flags, ..zeroed() }))
            .sa_sigaction
    }
}

/// Runs `work` with these signals blocked, and discards any that it raises.
pub fn without_raising<const N: usize>(signals: [c_int; N], work: impl FnOnce()) {
    // SAFETY: every pointer is to a local, and the thread's mask is put back as it was.
    unsafe {
        let (mut raised, mut mask, mut pending) = (zeroed(), zeroed(), zeroed());
        libc::sigpending(&mut pending);
        for signal in signals.into_iter().filter(|signal| libc::sigismember(&pending, *signal) == 0)
        {
            libc::sigaddset(&mut raised, signal);
        }
        libc::pthread_sigmask(libc::SIG_BLOCK, &raised, &mut mask);
        work();
        while libc::sigtimedwait(&raised, null_mut(), &zeroed()) > 0 {}
        libc::pthread_sigmask(libc::SIG_SETMASK, &mask, null_mut());
    }
}

pub fn with_all_blocked<R>(work: impl FnOnce() -> R) -> R {
    // SAFETY: every pointer is to a local, and the thread's mask is put back as it was.
    unsafe {
        let (mut all, mut mask) = (zeroed(), zeroed());
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut mask);
        let result = work();
        libc::pthread_sigmask(libc::SIG_SETMASK, &mask, null_mut());
        result
    }
}

/// Starts a thread of our own that takes none of the program's signals.
pub fn spawn_quiet(
    name: &std::ffi::CStr,
    body: extern "C" fn(*mut c_void) -> *mut c_void,
    argument: *mut c_void,
) -> bool {
    let mut thread = 0;
    // SAFETY: the handle is used only if the thread was started.
    unsafe {
        let started =
            with_all_blocked(|| libc::pthread_create(&mut thread, null(), body, argument)) == 0;
        if started {
            libc::pthread_setname_np(thread, name.as_ptr());
            libc::pthread_detach(thread);
        }
        started
    }
}
