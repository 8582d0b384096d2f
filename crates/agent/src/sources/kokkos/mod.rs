//! The callbacks of Kokkos's tools interface, 3.4 to 5.x.
//!
//! Every label that Kokkos passes is a C string that lives for the call.

mod abi;
pub mod calls;
mod variables;

use std::ffi::{c_char, c_int, c_void};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use wakeline_format::log::record::{Allocate, Bytes};
use wakeline_format::log::{Lane, SiteId, SiteKind};

use self::abi::{SpaceHandle, ToolSettings};
use super::bytes;
use crate::lifecycle::detour::{Arguments, detour};
use crate::thread::{self, Thread};
use crate::{arrays, contexts, sites};

/// Exports the callbacks that name something, each as belonging to its caller's context.
macro_rules! by_context {
    ($($export:ident => $callback:ident,)*) => {$(
        const _: () = {
            unsafe extern "C" fn look(arguments: Arguments) -> usize {
                thread::enter(|thread| thread.take_callers_context(arguments.return_address()));
                $callback as *const () as usize
            }
            detour!($export => look, if contexts::ANY, else $callback);
        };
    )*};
}

by_context! {
    kokkosp_begin_parallel_for => begin_parallel_for,
    kokkosp_begin_parallel_reduce => begin_parallel_reduce,
    kokkosp_begin_parallel_scan => begin_parallel_scan,
    kokkosp_push_profile_region => push_profile_region,
    kokkosp_begin_fence => begin_fence,
    kokkosp_begin_deep_copy => begin_deep_copy,
    kokkosp_allocate_data => allocate_data,
    kokkosp_create_profile_section => create_profile_section,
    kokkosp_profile_event => profile_event,
}

#[inline(always)]
fn enter<R>(work: impl FnOnce(&mut Thread) -> R) -> Option<R> {
    thread::enter(|thread| {
        let result = work(thread);
        thread.leave_context();
        result
    })
}

detour!(kokkosp_init_library => look_at_start);

unsafe extern "C" fn look_at_start(arguments: Arguments) -> usize {
    enter(|thread| contexts::note_start(thread, arguments.return_address()));
    init_library as *const () as usize
}

extern "C" fn init_library(_sequence: c_int, interface: u64, _devices: u32, _info: *mut c_void) {
    enter(|thread| {
        thread.process.add_source("kokkos", None);
        thread.process.add_version("kokkos_tools_interface", &interface.to_string());
    });
    super::runtime_started();
}

/// Kokkos would otherwise fence around every kernel and region.
#[unsafe(no_mangle)]
extern "C" fn kokkosp_request_tool_settings(_count: u32, settings: Option<&mut ToolSettings>) {
    if let Some(settings) = settings {
        settings.requires_global_fencing = false;
    }
}

/// Nothing waits for this: most programs that need their recording never get here.
#[unsafe(no_mangle)]
extern "C" fn kokkosp_finalize_library() {
    enter(|thread| thread.process.log.flush());
}

macro_rules! kernels {
    ($($begin:ident, $end:ident => $kind:ident;)*) => {$(
        unsafe extern "C" fn $begin(label: *const c_char, _device: u32, id: *mut u64) {
            // SAFETY: see the module's comment.
            enter(|thread| unsafe {
                calls::before_kernel(thread, label, id.addr());
                thread.begin_labelled(SiteKind::$kind, Lane::KERNEL, label);
            });
        }

        #[unsafe(no_mangle)]
        extern "C" fn $end(_id: u64) {
            enter(calls::end_kernel);
        }
    )*};
}

kernels! {
    begin_parallel_for, kokkosp_end_parallel_for => For;
    begin_parallel_reduce, kokkosp_end_parallel_reduce => Reduce;
    begin_parallel_scan, kokkosp_end_parallel_scan => Scan;
}

unsafe extern "C" fn begin_fence(label: *const c_char, _device: u32, _id: *mut u64) {
    // SAFETY: see the module's comment.
    enter(|thread| unsafe { thread.begin_labelled(SiteKind::Fence, Lane::FENCE, label) });
}

#[unsafe(no_mangle)]
extern "C" fn kokkosp_end_fence(_id: u64) {
    enter(|thread| thread.end(Lane::FENCE));
}

unsafe extern "C" fn push_profile_region(label: *const c_char) {
    enter(|thread| {
        calls::before_push(thread);
        // SAFETY: see the module's comment.
        unsafe { thread.begin_labelled(SiteKind::Region, Lane::KOKKOS_REGION, label) };
    });
}

#[unsafe(no_mangle)]
extern "C" fn kokkosp_pop_profile_region() {
    enter(|thread| {
        calls::before_pop(thread);
        thread.end(Lane::KOKKOS_REGION);
    });
}

unsafe extern "C" fn begin_deep_copy(
    to_space: SpaceHandle,
    to: *const c_char,
    _to_data: *const c_void,
    from_space: SpaceHandle,
    from: *const c_char,
    _from_data: *const c_void,
    size: u64,
) {
    enter(|thread| {
        // SAFETY: see the module's comment.
        let parts = unsafe { [bytes(from), from_space.name(), bytes(to), to_space.name()] };
        let site = thread.site_of_parts(SiteKind::Copy, &parts);
        calls::before_copy(thread);
        thread.begin(site, Lane::COPY);
        thread.stream.write(Bytes { bytes: size });
    });
}

#[unsafe(no_mangle)]
extern "C" fn kokkosp_end_deep_copy() {
    enter(calls::end_copy);
}

unsafe extern "C" fn allocate_data(
    space: SpaceHandle,
    label: *const c_char,
    address: usize,
    size: u64,
) {
    // SAFETY: see the module's comment.
    let label = unsafe { bytes(label) };
    enter(|thread| {
        arrays::allocate(thread, Allocate::KOKKOS, space.name(), label, address as u64, size)
    });
}

#[unsafe(no_mangle)]
extern "C" fn kokkosp_deallocate_data(
    _space: SpaceHandle,
    _label: *const c_char,
    address: usize,
    _size: u64,
) {
    enter(|thread| arrays::free(thread, Allocate::KOKKOS, address as u64));
}

/// A section's id is its site's, under a serial number in the bits to spare. So there is nothing to destroy.
unsafe extern "C" fn create_profile_section(label: *const c_char, id: Option<&mut u32>) {
    // SAFETY: see the module's comment.
    let site = enter(|thread| unsafe { thread.site(SiteKind::Section, label) }).flatten();
    if let Some(id) = id {
        static SERIAL: AtomicU32 = AtomicU32::new(0);
        *id = site.unwrap_or(SiteId::NONE).0 | SERIAL.fetch_add(SiteId::LIMIT, Relaxed);
    }
}

fn section(id: u32) -> Option<SiteId> {
    sites::by_id(SiteId(id % SiteId::LIMIT))
        .filter(|site| site.kind == SiteKind::Section)
        .map(|site| site.id)
}

#[unsafe(no_mangle)]
extern "C" fn kokkosp_start_profile_section(id: u32) {
    enter(|thread| section(id).map(|site| thread.start_section(site, id)));
}

#[unsafe(no_mangle)]
extern "C" fn kokkosp_stop_profile_section(id: u32) {
    enter(|thread| section(id).map(|site| thread.stop_section(site, id)));
}

unsafe extern "C" fn profile_event(label: *const c_char) {
    enter(|thread| {
        // SAFETY: see the module's comment.
        let site = unsafe { thread.site(SiteKind::Mark, label) };
        thread.mark(site);
    });
}

#[unsafe(no_mangle)]
unsafe extern "C" fn kokkosp_declare_metadata(key: *const c_char, value: *const c_char) {
    // SAFETY: see the module's comment.
    let (key, value) = unsafe { (bytes(key), bytes(value)) };
    enter(|thread| {
        thread.process.declare(key, value);
        if key == b"Kokkos Version" {
            thread.process.add_version("kokkos", &String::from_utf8_lossy(value));
        }
    });
}
