//! Reading a signal's description and the registers that came with it.

use std::ffi::c_int;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use wakeline_format::clock::monotonic_ns;
use wakeline_format::crash::{Fault, Registers};

use crate::os::peek::peek;

/// A handler that prints a backtrace before it raises the signal again can take this long.
const RECENT_NS: u64 = 30_000_000_000;

/// The last faults that went to the program's own handlers, by thread, each with its time. Not
/// thread-local, because a first use of that can allocate. If two threads share a slot, at worst a
/// backtrace is wrong.
static HANDLED: [Kept; 64] = [const { Kept::new() }; 64];

pub fn read(signal: c_int, info: &libc::siginfo_t, context: &libc::ucontext_t) -> Fault {
    Fault {
        signal,
        code: info.si_code,
        is_overflow: false,
        was_handled: false,
        // SAFETY: these signals carry an address when they come from a fault.
        address: has_address(signal, info.si_code).then(|| unsafe { info.si_addr() } as u64),
        thread: own_thread(),
        registers: registers(context),
    }
}

pub fn own_thread() -> u32 {
    rustix::thread::gettid().as_raw_nonzero().get() as u32
}

fn has_address(signal: c_int, code: c_int) -> bool {
    matches!(signal, libc::SIGSEGV | libc::SIGBUS) && (1..libc::SI_KERNEL).contains(&code)
}

/// Handlers such as Python's and gfortran's raise the signal again, which loses where it struck.
pub fn remember(fault: Fault) {
    if fault.code > 0 {
        slot(&fault).store(fault);
    }
}

/// The fault that this signal only repeats, if it does, and its time.
pub fn original(fault: Fault) -> Option<(Fault, u64)> {
    slot(&fault).recent().filter(|(first, _)| {
        fault.code <= 0 && (first.thread, first.signal) == (fault.thread, fault.signal)
    })
}

fn slot(fault: &Fault) -> &'static Kept {
    &HANDLED[fault.thread as usize % HANDLED.len()]
}

/// A fault and its time, in words that any handler may write.
pub struct Kept([AtomicU64; 10]);

impl Kept {
    pub const fn new() -> Self {
        Self([const { AtomicU64::new(0) }; 10])
    }

    pub fn store(&self, fault: Fault) {
        let Registers { instruction, stack, frame, link, base } = fault.registers;
        let words = [
            monotonic_ns(),
            fault.thread.into(),
            fault.signal as u64,
            fault.code as u64,
            fault.address.unwrap_or(0),
            instruction,
            stack,
            frame,
            link,
            base,
        ];
        self.0.iter().zip(words).for_each(|(place, word)| place.store(word, Relaxed));
    }

    pub fn recent(&self) -> Option<(Fault, u64)> {
        let [time, thread, signal, code, address, instruction, stack, frame, link, base] =
            self.0.each_ref().map(|word| word.load(Relaxed));
        let (signal, code) = (signal as c_int, code as c_int);
        let fault = Fault {
            signal,
            code,
            address: has_address(signal, code).then_some(address),
            thread: thread as u32,
            registers: Registers { instruction, stack, frame, link, base },
            ..Fault::default()
        };
        (monotonic_ns().saturating_sub(time) < RECENT_NS).then_some((fault, time))
    }
}

/// A push faults just below the stack pointer. A large frame takes the pointer itself off the stack.
pub fn is_overflow(fault: &Fault) -> bool {
    const BELOW: u64 = 4096;
    const LARGEST_FRAME: u64 = 1 << 34;
    let pointer = fault.registers.stack;
    fault.address.is_some_and(|address| {
        let above = if peek(pointer, &mut [0]) == 0 { LARGEST_FRAME } else { 0 };
        (pointer.saturating_sub(BELOW)..pointer.saturating_add(above)).contains(&address)
    })
}

#[cfg(target_arch = "x86_64")]
pub fn registers(context: &libc::ucontext_t) -> Registers {
    let machine = &context.uc_mcontext;
    let [instruction, stack, frame, base] =
        [libc::REG_RIP, libc::REG_RSP, libc::REG_RBP, libc::REG_RBX]
            .map(|it| machine.gregs[it as usize] as u64);
    Registers { instruction, stack, frame, link: 0, base }
}

#[cfg(target_arch = "aarch64")]
pub fn registers(context: &libc::ucontext_t) -> Registers {
    let machine = &context.uc_mcontext;
    Registers {
        instruction: machine.pc,
        stack: machine.sp,
        frame: machine.regs[29],
        link: machine.regs[30],
        base: 0,
    }
}
