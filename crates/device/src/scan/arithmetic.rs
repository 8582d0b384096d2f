//! Keeps our arithmetic apart from the program's, which may trap on NaNs, flush subnormal numbers to
//! zero, round another way, or read the exception flags later.

use std::arch::asm;
use std::hint::black_box;

/// Works under the default floating-point settings, and restores the thread's settings and flags.
pub fn quietly<T>(work: impl FnOnce() -> T) -> T {
    // The compiler may move arithmetic across the switches, but not a call that it cannot see into.
    #[inline(never)]
    fn apart<T>(work: impl FnOnce() -> T) -> T {
        black_box(black_box(work)())
    }
    let _programs = Restore(swap(DEFAULT));
    apart(work)
}

struct Restore(State);

impl Drop for Restore {
    fn drop(&mut self) {
        swap(self.0);
    }
}

#[cfg(target_arch = "x86_64")]
type State = u32;
#[cfg(target_arch = "x86_64")]
const DEFAULT: State = 0x1f80;

#[cfg(target_arch = "x86_64")]
fn swap(new: State) -> State {
    let mut old = 0;
    // SAFETY: both addresses are of locals, and the new state is the default or the thread's own.
    unsafe { asm!("stmxcsr [{}]", "ldmxcsr [{}]", in(reg) &mut old, in(reg) &new) };
    old
}

#[cfg(target_arch = "aarch64")]
type State = [u64; 2];
#[cfg(target_arch = "aarch64")]
const DEFAULT: State = [0, 0];

#[cfg(target_arch = "aarch64")]
fn swap(new: State) -> State {
    let (control, status);
    // SAFETY: the new state is the default or the thread's own.
    unsafe {
        asm!("mrs {}, fpcr", "mrs {}, fpsr", out(reg) control, out(reg) status);
        asm!("msr fpcr, {}", "msr fpsr, {}", in(reg) new[0], in(reg) new[1]);
    }
    [control, status]
}
