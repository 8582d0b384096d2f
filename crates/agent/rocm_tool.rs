//! `libwakeline-rocm.so`, which the command's `build.rs` compiles by itself and embeds.
//!
//! ROCm aborts a program in which any library exports `rocprofiler_configure` and no SDK is installed.
//! So that name is not in the agent but here, and this is loaded only where there is an SDK.

#![no_std]

use core::ffi::{c_char, c_void};

type Configure = unsafe extern "C" fn(u32, *const c_char, u32, *mut c_void) -> *const c_void;

#[link(name = "dl")]
#[link(name = "c")]
unsafe extern "C" {
    fn dlsym(library: *mut c_void, name: *const c_char) -> Option<Configure>;
    fn abort() -> !;
}

/// # Safety
/// Only the SDK calls it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rocprofiler_configure(version: u32, text: *const c_char, priority: u32, id: *mut c_void) -> *const c_void {
    // SAFETY: the agent's function has the same signature. A process without the agent gets no tool.
    unsafe {
        let configure = dlsym(core::ptr::null_mut(), c"wakeline_rocprofiler_configure".as_ptr());
        configure.map_or(core::ptr::null(), |configure| configure(version, text, priority, id))
    }
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    // SAFETY: nothing here can panic.
    unsafe { abort() }
}
