//! Looking at a call on its way to another library.
//!
//! A detour saves the arguments, shows them to a function of ours, and then jumps to where that
//! says. The callee finds the stack and the return address as its caller left them, so it may be
//! variadic, and may care who called. Only integers and pointers are kept.

use std::cell::Cell;
use std::ffi::{CStr, c_int, c_void};
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use wakeline_device::loaded;

use super::next;
use crate::thread::shielded;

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
        detour!(#[unsafe(no_mangle)] fn $name => $look);
    };
    // While the `AtomicBool` is false, the call goes straight on.
    ($name:ident => $look:path, if $flag:path, else $straight:path) => {
        detour!(fn looking => $look);
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name() {
            #[cfg(target_arch = "x86_64")]
            std::arch::naked_asm!(
                "cmp byte ptr [rip + {flag}], 0; je {straight}; jmp {looking}",
                flag = sym $flag, straight = sym $straight, looking = sym looking,
            );
            #[cfg(target_arch = "aarch64")]
            std::arch::naked_asm!(
                "adrp x16, {flag}; ldrb w16, [x16, :lo12:{flag}]; cbnz w16, 1f; b {straight}",
                "1: b {looking}",
                flag = sym $flag, straight = sym $straight, looking = sym looking,
            );
        }
    };
    ($(#[$attribute:meta])* fn $name:ident => $look:path) => {
        #[unsafe(naked)]
        $(#[$attribute])*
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
/// Each thread keeps its own, so that nothing is shared and no library need be held open.
pub struct Onward([Cell<Binding>; 3]);

#[derive(Clone, Copy)]
struct Binding {
    /// The callers that it holds for, and until when.
    start: usize,
    end: usize,
    unloads: u64,
    function: usize,
}

static UNLOADS: AtomicU64 = AtomicU64::new(0);

/// Whatever is remembered by address is good only while this stays the same.
#[inline(always)]
pub fn unloads() -> u64 {
    UNLOADS.load(Relaxed)
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn dlclose(library: *mut c_void) -> c_int {
    // SAFETY: the call is the program's own.
    let status = next::DLCLOSE.get().map_or(-1, |close| unsafe { close(library) });
    loaded::visit(|object| {
        UNLOADS.fetch_max(object.unloads, Relaxed);
        ControlFlow::Break(())
    });
    status
}

impl Onward {
    pub const fn new() -> Self {
        Self([const { Cell::new(Binding { start: 0, end: 0, unloads: 0, function: 0 }) }; 3])
    }

    /// `caller` is any address in the library that calls. `None` if nothing defines the function.
    #[inline(always)]
    pub fn get(&self, name: &CStr, caller: usize) -> Option<usize> {
        let (known, unloads) = (&self.0, unloads());
        let holds = |it: &Binding| (it.start..it.end).contains(&caller) && it.unloads == unloads;
        known
            .iter()
            .map(Cell::get)
            .find(holds)
            .map(|binding| binding.function)
            .or_else(|| self.add(name, caller))
    }

    #[cold]
    fn add(&self, name: &CStr, caller: usize) -> Option<usize> {
        let binding = shielded(|| bind(name, caller))??;
        self.0.iter().fold(binding, |newer, place| place.replace(newer));
        Some(binding.function)
    }
}

#[cold]
fn bind(name: &CStr, caller: usize) -> Option<Binding> {
    let unloads = unloads();
    // SAFETY: the name is a C string.
    if let function @ 1.. = unsafe { libc::dlsym(libc::RTLD_NEXT, name.as_ptr()) }.addr() {
        return Some(Binding { start: 0, end: usize::MAX, unloads, function });
    }
    let (mut home, ours) = (None, loaded::locate(bind as *const () as usize).map(|(path, _)| path));
    loaded::visit(|object| {
        home = object
            .segments()
            .find(|segment| segment.contains(&caller))
            .map(|segment| (segment, object.path.to_path_buf()));
        if home.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    let is_theirs = |function: &usize| loaded::locate(*function).map(|(path, _)| path) != ours;
    let within = |path: &Path| loaded::symbol_in(path, name).filter(is_theirs);
    let function = home
        .as_ref()
        .and_then(|(_, path)| within(path))
        .or_else(|| loaded::named("").iter().find_map(|path| within(path)))?;
    let callers = home.map_or(caller..caller + 1, |(segment, _)| segment);
    Some(Binding { start: callers.start, end: callers.end, unloads, function })
}
