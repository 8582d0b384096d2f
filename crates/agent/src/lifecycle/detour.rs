//! Looking at a call on its way to another library.
//!
//! A detour saves the arguments, shows them to a function of ours, and then jumps to where that
//! says. The callee finds the stack and the return address as its caller left them, so it may be
//! variadic, and may care who called. Only integers and pointers are kept.

use std::ffi::CStr;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use wakeline_device::loaded;

/// The saved registers, with the caller's stack above them.
#[repr(transparent)]
pub struct Arguments(*mut usize);

#[cfg(target_arch = "x86_64")]
mod layout {
    pub const IN_REGISTERS: usize = 6;
    pub const ON_STACK_FROM: usize = 8;
}

#[cfg(target_arch = "aarch64")]
mod layout {
    pub const IN_REGISTERS: usize = 8;
    pub const ON_STACK_FROM: usize = 10;
}

impl Arguments {
    /// # Safety
    /// The function has an argument with this index, counting from 0.
    #[inline(always)]
    pub unsafe fn at(&self, index: usize) -> *mut usize {
        let word = index
            .checked_sub(layout::IN_REGISTERS)
            .map_or(index, |rest| layout::ON_STACK_FROM + rest);
        // SAFETY: the caller's promise.
        unsafe { self.0.add(word) }
    }

    #[inline(always)]
    pub fn return_address(&self) -> usize {
        // SAFETY: on both processors it is saved just below the arguments on the stack.
        unsafe { *self.0.add(layout::ON_STACK_FROM - 1) }
    }
}

/// Exports `$name`. `$look` is an `unsafe extern "C" fn(Arguments) -> usize`.
macro_rules! detour {
    ($name:ident => $look:path) => {
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name() {
            #[cfg(target_arch = "x86_64")]
            std::arch::naked_asm!(
                "push rax; push r9; push r8; push rcx; push rdx; push rsi; push rdi",
                "mov rdi, rsp; call {look}; mov r11, rax",
                "pop rdi; pop rsi; pop rdx; pop rcx; pop r8; pop r9; pop rax",
                "jmp r11",
                look = sym $look,
            );
            #[cfg(target_arch = "aarch64")]
            std::arch::naked_asm!(
                "stp x0, x1, [sp, #-80]!; stp x2, x3, [sp, #16]; stp x4, x5, [sp, #32]",
                "stp x6, x7, [sp, #48]; stp x8, x30, [sp, #64]",
                "mov x0, sp; bl {look}; mov x16, x0",
                "ldp x8, x30, [sp, #64]; ldp x6, x7, [sp, #48]",
                "ldp x4, x5, [sp, #32]; ldp x2, x3, [sp, #16]; ldp x0, x1, [sp], #80",
                "br x16",
                look = sym $look,
            );
        }
    };
}
pub(crate) use detour;

/// The function that a detour stands in front of.
///
/// Python loads libraries privately, and two of them may each bring a runtime of their own. So
/// unless there is a global one, each caller gets the one that it depends on.
pub struct Onward {
    name: &'static CStr,
    global: AtomicUsize,
    /// The addresses of a segment of a caller, and its function. Written once each, the end last.
    private: [[AtomicUsize; 3]; 32],
    claimed: AtomicUsize,
}

impl Onward {
    pub const fn new(name: &'static CStr) -> Self {
        let private = [const { [const { AtomicUsize::new(0) }; 3] }; 32];
        Self { name, global: AtomicUsize::new(0), private, claimed: AtomicUsize::new(0) }
    }

    /// `caller` is any address in the library that calls. `None` if nothing defines the function.
    #[inline(always)]
    pub fn get(&self, caller: usize) -> Option<usize> {
        match self.global.load(Relaxed) {
            0 => self.find(caller),
            global => Some(global),
        }
    }

    #[inline(never)]
    fn find(&self, caller: usize) -> Option<usize> {
        let known = &self.private[..self.claimed.load(Relaxed).min(self.private.len())];
        if let Some([.., function]) = known
            .iter()
            .find(|[start, end, _]| caller < end.load(Acquire) && start.load(Relaxed) <= caller)
        {
            return Some(function.load(Relaxed));
        }
        crate::thread::shielded(|| {
            // SAFETY: the name is a C string.
            let global = unsafe { libc::dlsym(libc::RTLD_NEXT, self.name.as_ptr()) }.addr();
            if global != 0 {
                // The library must stay, now that we hold its address.
                loaded::locate(global).and_then(|(path, _)| loaded::symbol_in(&path, self.name));
                self.global.store(if known.is_empty() { global } else { 0 }, Relaxed);
            } else {
                // SAFETY: it only clears the error that our own search has left for the program to find.
                unsafe { libc::dlerror() };
            }
            let (mut home, ours) =
                (None, loaded::locate(Self::find as *const () as usize).map(|(path, _)| path));
            loaded::visit(|object| {
                let segment = object.segments().find(|segment| segment.contains(&caller));
                home = segment.map(|segment| (segment, object.path.to_path_buf())).or(home.take());
                std::ops::ControlFlow::Continue(())
            });
            let is_theirs =
                |function: &usize| loaded::locate(*function).map(|(path, _)| path) != ours;
            let within =
                |path: &std::path::Path| loaded::symbol_in(path, self.name).filter(is_theirs);
            let function = Some(global)
                .filter(|global| *global != 0)
                .or_else(|| within(&home.as_ref()?.1))
                .or_else(|| loaded::named("").iter().find_map(|path| within(path)))?;
            if let (Some((segment, _)), Some([start, end, place])) =
                (home, self.private.get(self.claimed.fetch_add(1, Relaxed)))
            {
                place.store(function, Relaxed);
                start.store(segment.start, Relaxed);
                end.store(segment.end, Release);
            }
            Some(function)
        })
        .flatten()
    }
}
