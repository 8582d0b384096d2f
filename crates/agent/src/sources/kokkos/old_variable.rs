//! Attaching to Kokkos before 3.7 without making newer ones complain.
//!
//! Old versions read only `KOKKOS_PROFILE_LIBRARY`. New ones read `KOKKOS_TOOLS_LIBS`, and print a
//! warning whenever the old variable is set. So only the new one is ever set, and we answer a
//! `getenv` of the old one with its value when the code that asks does not know the new name.

use std::ffi::{CStr, c_char};
use std::ops::ControlFlow;

use wakeline_device::loaded;
use wakeline_format::variables::{KOKKOS_TOOLS, OLD_KOKKOS_TOOLS};

use crate::lifecycle::next;

#[unsafe(no_mangle)]
unsafe extern "C" fn getenv(name: *const c_char) -> *mut c_char {
    // SAFETY: the program passes a C string.
    let name = unsafe { CStr::from_ptr(name) };
    let value = look_up(name);
    if value.is_null()
        && name.to_bytes() == OLD_KOKKOS_TOOLS.as_bytes()
        && belongs_to_old_kokkos(name)
    {
        return look_up(c"KOKKOS_TOOLS_LIBS");
    }
    value
}

/// Allocators call `getenv` as they start, before our constructor and when `dlsym` is not safe.
fn look_up(name: &CStr) -> *mut c_char {
    unsafe extern "C" {
        static environ: *const *mut c_char;
    }
    // SAFETY: `environ` is null or a null-terminated list of C strings.
    unsafe {
        if let Some(getenv) = next::GETENV.known() {
            return getenv(name.as_ptr());
        }
        let (mut entry, length) = (environ, name.count_bytes());
        while !entry.is_null() && !(*entry).is_null() {
            if libc::strncmp(*entry, name.as_ptr(), length) == 0
                && *(*entry).add(length) as u8 == b'='
            {
                return (*entry).add(length + 1);
            }
            entry = entry.add(1);
        }
    }
    std::ptr::null_mut()
}

/// The name that was asked for is a literal of the asking library. A new Kokkos has the other name
/// in the same segment.
fn belongs_to_old_kokkos(name: &CStr) -> bool {
    let mut is_old = false;
    loaded::visit(|object| {
        let Some(segment) =
            object.segments().find(|segment| segment.contains(&name.as_ptr().addr()))
        else {
            return ControlFlow::Continue(());
        };
        // SAFETY: the segment is readable, and stays loaded during the visit.
        let literals =
            unsafe { std::slice::from_raw_parts(segment.start as *const u8, segment.len()) };
        is_old = memchr::memmem::find(literals, KOKKOS_TOOLS.as_bytes()).is_none();
        ControlFlow::Break(())
    });
    is_old
}
