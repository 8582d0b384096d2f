//! Stopping a running thread for a moment, where perf is forbidden.
//!
//! If the thread is just entering a system call such as `epoll_wait`, that call fails with `EINTR`.
//! So this is done only when the user asks for it.

use std::ffi::c_void;
use std::io;
use std::ptr::null_mut;
use std::sync::{Mutex, MutexGuard, PoisonError};

use wakeline_format::crash::Registers;

/// While it is held, no thread is stopped by us. A `waitpid` for our own child would take such a stop
/// for the program's own.
pub fn keep_out() -> MutexGuard<'static, ()> {
    static STOPPING: Mutex<()> = Mutex::new(());
    STOPPING.lock().unwrap_or_else(PoisonError::into_inner)
}

/// `look` is also told whether the thread was in a system call. `None` if the thread has ended.
pub fn while_stopped<R>(
    thread: u32,
    is_our_child: bool,
    look: impl FnOnce(Registers, bool) -> R,
) -> io::Result<Option<R>> {
    let (_alone, id, none) = (keep_out(), thread as libc::pid_t, null_mut::<c_void>());
    // SAFETY: each pointer is null or to a local, for which all zeros is a value.
    unsafe {
        if libc::ptrace(libc::PTRACE_SEIZE, id, none, none) != 0 {
            return Err(io::Error::last_os_error());
        }
        libc::ptrace(libc::PTRACE_INTERRUPT, id, none, none);
        let mut stop: libc::siginfo_t = std::mem::zeroed();
        let changes = libc::WSTOPPED | libc::WEXITED | libc::WNOWAIT | libc::__WALL;
        while libc::waitid(libc::P_PID, thread, &mut stop, changes) != 0
            && io::Error::last_os_error().kind() == io::ErrorKind::Interrupted
        {}
        let mut result = None;
        if stop.si_code == libc::CLD_TRAPPED {
            let mut all: libc::user_regs_struct = std::mem::zeroed();
            let mut place =
                libc::iovec { iov_base: (&raw mut all).cast(), iov_len: size_of_val(&all) };
            if libc::ptrace(libc::PTRACE_GETREGSET, id, libc::NT_PRSTATUS as usize, &mut place) == 0
            {
                let (registers, is_in_kernel) = read(&all);
                result = Some(look(registers, is_in_kernel));
            }
            // A signal may have stopped it first, and must still be delivered.
            let signal = if stop.si_status() >> 8 == 0 { stop.si_status() as usize } else { 0 };
            if libc::ptrace(libc::PTRACE_DETACH, id, none, signal) == 0 {
                return Ok(result);
            }
        }
        // It has been killed. Its parent hears of that only after its tracer has.
        if !is_our_child {
            libc::waitpid(id, null_mut(), libc::__WALL);
        }
        Ok(result)
    }
}

#[cfg(target_arch = "x86_64")]
fn read(all: &libc::user_regs_struct) -> (Registers, bool) {
    let registers =
        Registers { instruction: all.rip, stack: all.rsp, frame: all.rbp, link: 0, base: all.rbx };
    (registers, all.orig_rax as i64 >= 0)
}

#[cfg(target_arch = "aarch64")]
fn read(all: &libc::user_regs_struct) -> (Registers, bool) {
    (
        Registers {
            instruction: all.pc,
            stack: all.sp,
            frame: all.regs[29],
            link: all.regs[30],
            base: 0,
        },
        false,
    )
}
