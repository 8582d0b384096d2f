//! NVTX ranges and marks. Pushed ranges are regions; started ones, which may overlap, are sections.
//!
//! Each library that uses NVTX has its own copy of it, and each copy injects us anew. Domains are
//! not told apart. Every pointer that NVTX passes is null, or good for the call.

mod abi;

use std::ffi::{c_char, c_int, c_void};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use libc::wchar_t;
use wakeline_format::log::{Lane, SiteId, SiteKind};

use self::abi::{Callbacks, EventAttributes};
use crate::sites;
use crate::thread::{Thread, enter};

#[unsafe(no_mangle)]
unsafe extern "C" fn InitializeInjectionNvtx2(
    export_table: unsafe extern "C" fn(u32) -> *const Callbacks,
) -> c_int {
    type Narrow = *const c_char;
    type Wide = *const wchar_t;
    type Attributes = *const EventAttributes;
    // In the order of their callback ids, from 1.
    let core = [
        mark::<Attributes> as *const (),
        mark::<Narrow> as _,
        mark::<Wide> as _,
        start::<Attributes> as _,
        start::<Narrow> as _,
        start::<Wide> as _,
        stop as _,
        push::<Attributes> as _,
        push::<Narrow> as _,
        push::<Wide> as _,
        pop as _,
    ];
    let in_domain = [
        (1, domain_mark as *const ()),
        (2, domain_start as _),
        (3, domain_stop as _),
        (4, domain_push as _),
        (5, pop as _),
        (10, register::<Narrow> as _),
        (11, register::<Wide> as _),
        (12, create_domain as _),
        (13, create_domain as _),
    ];
    // SAFETY: NVTX passes its own function, and each of ours has the signature of its id.
    unsafe {
        let Some(callbacks) = export_table(abi::ETID_CALLBACKS).as_ref() else { return 0 };
        install(callbacks, abi::CB_MODULE_CORE, (1..).zip(core));
        install(callbacks, abi::CB_MODULE_CORE2, in_domain.into_iter());
    }
    1
}

/// # Safety
/// Each function has the signature that belongs to its id.
unsafe fn install(
    callbacks: &Callbacks,
    module: u32,
    functions: impl Iterator<Item = (u32, *const ())>,
) {
    let (mut table, mut size) = (std::ptr::null(), 0);
    // SAFETY: on success the table has `size` entries, each null or a place for one function.
    unsafe {
        if (callbacks.get_module_function_table)(module, &mut table, &mut size) != 0
            && !table.is_null()
        {
            for (id, function) in functions.filter(|(id, _)| *id < size) {
                if let Some(place) = (*table.add(id as usize)).as_mut() {
                    *place = function;
                }
            }
        }
    }
}

/// The forms in which NVTX passes a name.
trait Message: Copy {
    /// # Safety
    /// See the module's comment.
    unsafe fn site(self, thread: &mut Thread, kind: SiteKind) -> Option<SiteId>;
}

impl Message for *const c_char {
    unsafe fn site(self, thread: &mut Thread, kind: SiteKind) -> Option<SiteId> {
        // SAFETY: see the module's comment.
        unsafe { thread.site(kind, self) }
    }
}

impl Message for *const wchar_t {
    unsafe fn site(self, thread: &mut Thread, kind: SiteKind) -> Option<SiteId> {
        let units = if self.is_null() {
            &[]
        } else {
            // SAFETY: see the module's comment.
            unsafe { std::slice::from_raw_parts(self.cast(), libc::wcslen(self)) }
        };
        let text: String = units
            .iter()
            .map(|unit| char::from_u32(*unit).unwrap_or(char::REPLACEMENT_CHARACTER))
            .collect();
        thread.site_of_parts(kind, &[text.as_bytes()])
    }
}

impl Message for *const EventAttributes {
    unsafe fn site(self, thread: &mut Thread, kind: SiteKind) -> Option<SiteId> {
        // SAFETY: see the module's comment. The message's type says what it points to.
        unsafe {
            match self.as_ref().map(|attributes| (attributes.message_type, attributes.message)) {
                Some((abi::MESSAGE_TYPE_ASCII, text)) => text.cast::<c_char>().site(thread, kind),
                Some((abi::MESSAGE_TYPE_UNICODE, text)) => {
                    text.cast::<wchar_t>().site(thread, kind)
                }
                Some((abi::MESSAGE_TYPE_REGISTERED, handle)) => {
                    let registered = sites::by_id(SiteId((handle.addr() as u32).wrapping_sub(1)));
                    thread.site_of_parts(kind, &[registered.map_or(b"", |site| site.text())])
                }
                _ => thread.site(kind, std::ptr::null()),
            }
        }
    }
}

/// Libraries start NVTX whether or not they go on to use it, so only a range or mark names the source.
fn named<R>(
    message: impl Message,
    kind: SiteKind,
    work: impl FnOnce(&mut Thread, Option<SiteId>) -> R,
) -> Option<R> {
    static NAMED_IN: AtomicU32 = AtomicU32::new(0);
    enter(|thread| {
        thread.process.add_source_once("nvtx", &NAMED_IN);
        // SAFETY: see the module's comment.
        let site = unsafe { message.site(thread, kind) };
        work(thread, site)
    })
}

extern "C" fn mark<M: Message>(message: M) {
    named(message, SiteKind::Mark, Thread::mark);
}

extern "C" fn push<M: Message>(message: M) -> c_int {
    named(message, SiteKind::Region, |thread, site| thread.begin(site, Lane::VENDOR_RANGE));
    abi::NO_PUSH_POP_TRACKING
}

extern "C" fn pop() -> c_int {
    enter(|thread| thread.end(Lane::VENDOR_RANGE));
    abi::NO_PUSH_POP_TRACKING
}

/// A range's id is its site's plus one, under a serial number that keeps ids distinct.
extern "C" fn start<M: Message>(message: M) -> u64 {
    static SERIAL: AtomicU32 = AtomicU32::new(0);
    let serial = SERIAL.fetch_add(1, Relaxed);
    let site = named(message, SiteKind::Section, |thread, site| {
        site.inspect(|site| thread.start_section(*site, serial))
    });
    site.flatten().map_or(0, |site| u64::from(serial) << 32 | u64::from(site.0 + 1))
}

extern "C" fn stop(range: u64) {
    if let Some(site) = sites::by_id(SiteId((range as u32).wrapping_sub(1))) {
        enter(|thread| thread.stop_section(site.id, (range >> 32) as u32));
    }
}

extern "C" fn domain_mark(_domain: *const c_void, attributes: *const EventAttributes) {
    mark(attributes);
}

extern "C" fn domain_push(_domain: *const c_void, attributes: *const EventAttributes) -> c_int {
    push(attributes)
}

extern "C" fn domain_start(_domain: *const c_void, attributes: *const EventAttributes) -> u64 {
    start(attributes)
}

extern "C" fn domain_stop(_domain: *const c_void, range: u64) {
    stop(range);
}

/// The handle is the id of a site with that text, plus one.
extern "C" fn register<M: Message>(_domain: *const c_void, message: M) -> usize {
    // SAFETY: see the module's comment.
    let site = enter(|thread| unsafe { message.site(thread, SiteKind::Region) });
    site.flatten().map_or(0, |site| site.0 as usize + 1)
}

/// Some callers take a null domain to mean that no tool is listening.
extern "C" fn create_domain() -> usize {
    1
}
