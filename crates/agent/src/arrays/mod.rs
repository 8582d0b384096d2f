//! The program's allocations: the table of those that are live, the stream that logs them, and
//! getting their contents to the supervisor.

mod access;
pub mod check;
pub mod dump;
pub mod snapshot;
pub mod trigger;
mod view;
pub mod watched;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use foldhash::fast::FixedState;
use wakeline_device::memory::{Context, Place};
use wakeline_format::array::{Found, Layout};
use wakeline_format::dump::Wishes;
use wakeline_format::element::{Element, Order};
use wakeline_format::log::record::{Allocate, Free, Text};
use wakeline_format::log::{LogFile, Role, SiteKind, StreamWriter};

use self::access::Access;
pub use self::access::peek;
use self::snapshot::Snapshots;
use crate::process::lock;
use crate::sites;
use crate::thread::{Thread, shielded};

/// All threads share it. A peak needs one order of events, and allocating takes a lock anyway.
/// Memory is taken out of it before it is freed, so whoever holds the lock can read all that is in it.
pub struct Arrays {
    stream: StreamWriter,
    live: HashMap<(u32, u64), Entry, FixedState>,
    /// Those of them that Python watches, by label.
    watches: HashMap<Box<[u8]>, watched::Watch, FixedState>,
    /// Counts changes to the table.
    version: u64,
    snapshots: Snapshots,
    checker: check::Checker,
    /// Started by the first allocation on a GPU, if there is to be a dump.
    deputy: Option<&'static access::Deputy>,
}

struct Entry {
    record: Allocate,
    /// Only looked up when arrays are to be written.
    place: Place,
    /// Kokkos writes a View's header and record after it has told us of the allocation.
    is_settled: bool,
    /// A watched array that is no longer where it was.
    has_lapsed: bool,
    found: Option<Box<Found>>,
    /// Only under checks.
    birth: Option<Box<check::Birth>>,
}

/// An array that is to be written, and where it is.
pub struct Selected {
    pub array: Found,
    pub place: Place,
}

impl Arrays {
    pub fn new(log: &Arc<LogFile>) -> Self {
        let stream = StreamWriter::new(log.clone(), Role::Memory, 0);
        Self {
            stream,
            live: HashMap::default(),
            watches: HashMap::default(),
            version: 1,
            snapshots: Snapshots::default(),
            checker: check::Checker::new(log),
            deputy: None,
        }
    }

    /// The live arrays that start last before an address, and first after it.
    pub fn neighbours(&mut self, address: u64) -> Vec<Found> {
        self.review();
        let named = || {
            self.live
                .iter()
                .filter(|(key, entry)| key.0 != Allocate::DRIVER && !entry.has_lapsed)
                .map(|(key, _)| *key)
        };
        let below = named().filter(|key| key.1 <= address).max_by_key(|key| key.1);
        let above = named().filter(|key| key.1 > address).min_by_key(|key| key.1);
        let describe = |key| self.live.get_mut(&key).map(|entry| entry.describe(&Access::HostOnly));
        below.into_iter().chain(above).filter_map(describe).collect()
    }

    /// The GPUs that hold arrays which the user wants.
    fn contexts(&self, wishes: &Wishes) -> Vec<Context> {
        let on_device = self.live.values().filter_map(|entry| match entry.place {
            Place::Device(context) if entry.is_wanted(wishes) => Some(context),
            _ => None,
        });
        on_device.collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// The arrays that the user wants, in the order of their allocation.
    fn select(&mut self, wishes: &Wishes, access: &Access) -> Vec<Selected> {
        let mut entries: Vec<_> =
            self.live.values_mut().filter(|entry| entry.is_wanted(wishes)).collect();
        entries.sort_by_key(|entry| entry.record.time);
        entries
            .into_iter()
            .map(|entry| Selected { array: entry.describe(access), place: entry.place })
            .collect()
    }
}

impl Entry {
    fn text(&self) -> Text<'static> {
        Text(sites::by_id(self.record.site).map_or(b"", |site| site.text()))
    }

    fn label(&self) -> &[u8] {
        self.text().0.splitn(2, |byte| *byte == 0).nth(1).unwrap_or_default()
    }

    fn is_wanted(&self, wishes: &Wishes) -> bool {
        let declared =
            self.found.as_ref().is_some_and(|found| wishes.selects(found.label.as_bytes()));
        self.record.origin != Allocate::DRIVER
            && !self.has_lapsed
            && (declared || wishes.selects(self.label()))
    }

    fn describe(&mut self, access: &Access) -> Found {
        if let Some(found) = &self.found {
            return (**found).clone();
        }
        let ([space, label], Allocate { address, bytes, origin, .. }) =
            (self.text().parts(), self.record);
        let as_allocated = |layout| Found { label, space, data: address, bytes, layout };
        if origin != Allocate::KOKKOS {
            return as_allocated(Layout::Bytes);
        }
        let mut found = as_allocated(Layout::Headless);
        let is_known = view::look_into(&mut found, self.label(), |into| {
            access.read(self.place, address, into).is_ok()
        });
        if is_known && self.is_settled {
            self.found = Some(Box::new(found.clone()));
        }
        found
    }
}

/// `origin` is one of the constants of [`Allocate`].
pub fn allocate(
    thread: &mut Thread,
    origin: u32,
    space: &[u8],
    label: &[u8],
    address: u64,
    bytes: u64,
) {
    let Some(site) = thread.site_of_parts(SiteKind::Allocation, &[space, label]) else { return };
    let wishes = thread.wishes.filter(|_| origin != Allocate::DRIVER);
    let place = if wishes.is_some() && space != b"Host" { Place::of(address) } else { Place::Host };
    settle(thread);

    let mut arrays = lock(&thread.process.arrays);
    let record = Allocate { time: thread.now(), address, bytes, site, origin };
    arrays.stream.write(record);
    let is_checked = wishes.is_some_and(|wishes| wishes.checks.any());
    let birth =
        is_checked.then(|| shielded(|| arrays.checker.welcome(&record, label, place))).flatten();
    arrays.live.insert(
        (origin, address),
        Entry { record, place, is_settled: false, has_lapsed: false, found: None, birth },
    );
    if let Some(wishes) = wishes {
        arrays.version += 1;
        thread.unsettled = (origin == Allocate::KOKKOS).then_some(address);
        if place == Place::Host {
            shielded(|| arrays.snapshots.make_room(thread.process, place, bytes));
        } else if wishes.on_crash && arrays.deputy.is_none() {
            arrays.deputy = access::Deputy::start();
        }
    }
}

/// Passes over memory that was allocated before the agent came, or before a fork.
pub fn free(thread: &mut Thread, origin: u32, address: u64) {
    let mut arrays = lock(&thread.process.arrays);
    if arrays.live.remove(&(origin, address)).is_some() {
        arrays.version += 1;
        arrays.stream.write(Free {
            time: thread.now(),
            address,
            after: thread.last_kernel,
            origin,
        });
    }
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
    let is_all_of = |key: &(u32, u64)| {
        let arrays = lock(&process.arrays);
        arrays.live.get(key).is_some_and(|entry| (bytes..bytes + 8).contains(&entry.record.bytes))
    };
    let mut in_kokkos = view::HEADER_SIZES
        .into_iter()
        .chain([0])
        .map(|header| (Allocate::KOKKOS, data.wrapping_sub(header)));
    let key = in_kokkos.find(is_all_of).unwrap_or_else(|| {
        allocate(thread, Allocate::API, space, label, data, bytes);
        (Allocate::API, data)
    });

    let mut arrays = lock(&process.arrays);
    arrays.version += 1;
    if let Some(entry) = arrays.live.get_mut(&key) {
        let ([space, _], label) = (entry.text().parts(), wakeline_format::text::decode(label));
        let layout = Layout::Declared { element, shape: shape.into(), order };
        entry.found = Some(Box::new(Found { label, space, data, bytes, layout }));
    }
    drop(arrays);
    check::after_declaration(thread);
}

/// A device's copy of an array that was declared on the host gets its label, type and shape.
pub fn allocate_copy(
    thread: &mut Thread,
    [space, label]: [&[u8]; 2],
    original: u64,
    address: u64,
    bytes: u64,
) {
    let arrays = &thread.process.arrays;
    let declared =
        lock(arrays).live.get(&(Allocate::API, original)).and_then(|entry| entry.found.clone());
    let declared = declared.filter(|found| found.bytes == bytes);
    allocate(
        thread,
        Allocate::OPENMP,
        space,
        declared.as_ref().map_or(label, |found| found.label.as_bytes()),
        address,
        bytes,
    );
    if let (Some(found), Some(entry)) =
        (declared, lock(arrays).live.get_mut(&(Allocate::OPENMP, address)))
    {
        entry.found = Some(Box::new(Found {
            space: wakeline_format::text::decode(space),
            data: address,
            ..*found
        }));
    }
}

/// The thread's last View is complete by its next event. Its header is read then, before the bug
/// that the user is hunting can overwrite it. A header on a GPU may still be on its way there.
#[inline]
fn settle(thread: &mut Thread) {
    if let Some(address) = thread.unsettled.take()
        && let Some(entry) = lock(&thread.process.arrays).live.get_mut(&(Allocate::KOKKOS, address))
    {
        entry.is_settled = true;
        shielded(|| entry.describe(&Access::HostOnly));
    }
}
