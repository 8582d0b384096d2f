//! Reading a signal's description and the registers that came with it.

use std::cell::UnsafeCell;
use std::ffi::{c_int, c_void};

use wakeline_format::clock::monotonic_ns;
use wakeline_format::crash::{Fault, Registers};

/// A handler that prints a backtrace before it raises the signal again can take this long.
const RECENT_NS: u64 = 30_000_000_000;

/// The last faults that went to the program's own handlers, by thread, with their times. Not
/// thread-local, because a first use of that can allocate.
struct Handled([UnsafeCell<Option<(Fault, u64)>>; 64]);

// SAFETY: these are plain numbers. If two threads share a slot, at worst a backtrace is wrong.
unsafe impl Sync for Handled {}

static HANDLED: Handled = Handled([const { UnsafeCell::new(None) }; 64]);

/// # Safety
/// The arguments are those that the kernel passed to a handler.
pub unsafe fn read(signal: c_int, info: *const libc::siginfo_t, context: *const c_void) -> Fault {
    // SAFETY: the caller vouches for both.
    let (info, machine) = unsafe { (&*info, &(*context.cast::<libc::ucontext_t>()).uc_mcontext) };
    let has_address = matches!(signal, libc::SIGSEGV | libc::SIGBUS)
        && (1..libc::SI_KERNEL).contains(&info.si_code);
    Fault {
        signal,
        code: info.si_code,
        is_overflow: false,
        // SAFETY: these signals carry an address when they come from a fault.
        address: has_address.then(|| unsafe { info.si_addr() } as u64),
        thread: rustix::thread::gettid().as_raw_nonzero().get() as u32,
        registers: registers(machine),
    }
}

/// Handlers such as Python's and gfortran's raise the signal again, which loses where it struck.
pub fn remember(fault: Fault) {
    if fault.code > 0 {
        // SAFETY: see `Sync` above.
        unsafe { *slot(&fault) = Some((fault, monotonic_ns())) };
    }
}

/// The fault that this signal only repeats, if it does.
pub fn original(fault: Fault) -> Fault {
    // SAFETY: see `Sync` above.
    let handled = unsafe { *slot(&fault) }
        .filter(|(_, time)| monotonic_ns().saturating_sub(*time) < RECENT_NS);
    match handled {
        Some((first, _))
            if fault.code <= 0 && (first.thread, first.signal) == (fault.thread, fault.signal) =>
        {
            first
        }
        _ => fault,
    }
}

fn slot(fault: &Fault) -> *mut Option<(Fault, u64)> {
    HANDLED.0[fault.thread as usize % HANDLED.0.len()].get()
}

#[cfg(target_arch = "x86_64")]
fn registers(machine: &libc::mcontext_t) -> Registers {
    let [instruction, stack, frame] =
        [libc::REG_RIP, libc::REG_RSP, libc::REG_RBP].map(|it| machine.gregs[it as usize] as u64);
    Registers { instruction, stack, frame, link: 0 }
}

#[cfg(target_arch = "aarch64")]
fn registers(machine: &libc::mcontext_t) -> Registers {
    Registers {
        instruction: machine.pc,
        stack: machine.sp,
        frame: machine.regs[29],
        link: machine.regs[30],
    }
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
fn registers(_: &libc::mcontext_t) -> Registers {
    Registers::default()
}
