//! What a source calls when the program allocates, names or frees memory.

use std::sync::atomic::Ordering::Relaxed;

use wakeline_device::memory::Place;
use wakeline_format::allocation::Allocation;
use wakeline_format::array::{Layout, LiveArray};
use wakeline_format::clock::Ticks;
use wakeline_format::element::{Element, Order};
use wakeline_format::log::record::{Allocate, AllocationFailed};
use wakeline_format::log::{SiteId, SiteKind};
use wakeline_format::text::decode;
use wakeline_format::warning::Note;

use super::access::Access;
use super::check::{Tracking, fresh};
use super::driver_thread::DriverThread;
use super::live::Key;
use super::table::Entry;
use super::{OWN, bounds, check, inspect, locked, space, table};
use crate::os::guard::guarded;
use crate::recorder::sites;
use crate::recorder::thread::Thread;

/// `origin` is one of the constants of [`Allocate`].
pub fn allocate(
    thread: &mut Thread,
    origin: u32,
    space: &[u8],
    label: &[u8],
    address: u64,
    bytes: u64,
) {
    let Some(site) = allocation_site(thread, origin, space, label) else { return };
    let (process, array_options) =
        (thread.process, thread.array_options.filter(|_| origin != Allocate::DRIVER));
    let mut record = Allocate { time: Ticks(0), address, bytes, site, origin };
    let place = match array_options {
        Some(_) if space != space::HOST => guarded(|| space::place(space, record)).flatten(),
        _ => Some(Place::Host),
    };
    // An empty block may have an address that is nowhere, as Kokkos's scratch memory has.
    let is_wanted =
        array_options.is_some_and(|it| it.selects(label)) && (bytes > 0 || place.is_some());
    if is_wanted && place.is_none() {
        process.warn(Note::SpaceUnknown(&decode(space)));
    }
    if origin == Allocate::DRIVER && thread.array_options.is_some() && label != MANAGED.to_bytes() {
        fresh::note_device_block(address, bytes);
    }
    settle(thread);

    let mut arrays = locked(process);
    record.time = thread.now();
    (origin != Allocate::TYPED).then(|| arrays.stream.write(record));
    let tracking = array_options.filter(|it| it.checks.any()).and_then(|it| {
        guarded(|| {
            arrays.checker.on_allocate(
                process,
                &it.checks,
                record,
                label,
                place.filter(|_| is_wanted),
            )
        })
    });
    let text =
        sites::by_id(site).map_or(&[][..], |it| &it.text()[..=space.len() + label.len()]).into();
    let allocation = Allocation { record, text, found: None };
    arrays.add(Entry::new(allocation, place, is_wanted), tracking);
    if let Some(array_options) = array_options {
        if array_options.checks.bounds {
            guarded(|| arrays.guard(process, record, [space, label], is_wanted));
        }
        thread.locals.get(OWN).unsettled = (origin == Allocate::KOKKOS).then_some(address);
        guarded(|| match place {
            Some(Place::Host) => arrays.snapshots.make_room(process, Place::Host, bytes),
            Some(Place::Device(context)) => {
                table(process)
                    .needs_unnamed_threads
                    .fetch_or(context.needs_unnamed_threads(), Relaxed);
                table(process).has_wide_headers.fetch_or(context.has_wide_headers(), Relaxed);
                if array_options.on_crash && table(process).driver_thread.get().is_none() {
                    let _ = table(process).driver_thread.set(DriverThread::start());
                }
            }
            None => {}
        });
    }
}

/// The label of a driver's block that the host can write to by itself.
pub const MANAGED: &std::ffi::CStr = c"(managed)";

/// Passes over memory that was allocated before the agent came.
pub fn free(thread: &mut Thread, origin: u32, address: u64) {
    if origin == Allocate::DRIVER && thread.array_options.is_some() {
        fresh::note_work();
    }
    if origin == Allocate::KOKKOS && thread.array_options.is_some_and(|it| it.checks.bounds) {
        guarded(|| bounds::before_free(thread, address));
    }
    let mut arrays = locked(thread.process);
    arrays.remove((origin, address), thread.now(), thread.last_kernel);
}

/// Names memory together with its type and shape. If it is all of a View, that View gets them.
pub fn declare(
    thread: &mut Thread,
    [space, label]: [&[u8]; 2],
    data: u64,
    element: Element,
    shape: &[u64],
    order: Order,
) {
    let Some(bytes) =
        shape.iter().try_fold(element.size(), |bytes, extent| bytes.checked_mul(*extent))
    else {
        return;
    };
    let process = thread.process;
    settle(thread);
    locked(process).take_out((Allocate::TYPED, data));
    let is_all_of = |key: &Key| {
        let arrays = locked(process);
        let size = arrays.live.get(key).map(|live| live.entry.allocation.record.bytes);
        size.is_some_and(|size| (bytes..bytes + 8).contains(&size))
    };
    let mut in_kokkos = inspect::HEADER_SIZES
        .into_iter()
        .chain([0])
        .map(|header| (Allocate::KOKKOS, data.wrapping_sub(header)));
    let key = in_kokkos.find(is_all_of).unwrap_or_else(|| {
        allocate(thread, Allocate::API, space, label, data, bytes);
        (Allocate::API, data)
    });

    let mut arrays = locked(process);
    if let Some(space) = arrays.live.get(&key).map(|live| decode(live.entry.allocation.space())) {
        let layout = Layout::Declared { element, shape: shape.into(), order };
        arrays.name(key, LiveArray { label: decode(label), space, data, bytes, layout });
    }
    drop(arrays);
    check::note_first_values(thread);
}

/// A device's copy of an array that was declared on the host gets its label, type and shape.
pub fn allocate_copy(
    thread: &mut Thread,
    [space, label]: [&[u8]; 2],
    original: u64,
    address: u64,
    bytes: u64,
) {
    let process = thread.process;
    let declared = locked(process)
        .live
        .get(&(Allocate::API, original))
        .and_then(|it| it.entry.allocation.found.clone());
    let declared = declared.filter(|found| found.bytes == bytes);
    allocate(
        thread,
        Allocate::OPENMP,
        space,
        declared.as_ref().map_or(label, |found| found.label.as_bytes()),
        address,
        bytes,
    );
    if let Some(found) = declared {
        let found = LiveArray { space: decode(space), data: address, ..found };
        locked(process).name((Allocate::OPENMP, address), found);
    }
}

/// The thread's last View is complete by its next event. Its header is read then, before the bug
/// that the user is hunting can overwrite it.
#[inline]
pub(super) fn settle(thread: &mut Thread) {
    let Some(address) = thread.locals.get(OWN).unsettled.take() else { return };
    let mut arrays = locked(thread.process);
    let Some(live) = arrays.live.get_mut(&(Allocate::KOKKOS, address)) else { return };
    live.is_settled = true;
    let found = guarded(|| live.describe(table(thread.process), &Access::HostOnly));
    let may_hold_garbage =
        live.wanted_at().is_some() && live.tracking.is_some_and(Tracking::may_hold_garbage);
    found.into_iter().for_each(|it| arrays.bounds.on_host.settle(address, it));
    if may_hold_garbage {
        drop(arrays);
        check::note_first_values(thread);
    }
}

/// A driver is given no label, so the report names its memory for the line that asked for it.
fn allocation_site(thread: &mut Thread, origin: u32, space: &[u8], label: &[u8]) -> Option<SiteId> {
    const FRAMES: usize = 24;
    match (origin == Allocate::DRIVER).then(|| thread.call_sites.stack_here(FRAMES)).flatten() {
        Some(stack) => thread
            .site_of_parts(SiteKind::Allocation, &[space, label, stack.to_string().as_bytes()]),
        None => thread.site_of_parts(SiteKind::Allocation, &[space, label]),
    }
}

/// A GPU's driver had no room.
#[cold]
pub fn fail_to_allocate(thread: &mut Thread, space: &[u8], label: &[u8], bytes: u64) {
    if let Some(site) = allocation_site(thread, Allocate::DRIVER, space, label) {
        let mut arrays = locked(thread.process);
        arrays.stream.write(AllocationFailed { time: thread.now(), bytes, site, reserved: 0 });
    }
}
