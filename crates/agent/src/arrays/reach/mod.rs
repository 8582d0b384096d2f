//! Which arrays a GPU's kernel can touch, so that checks and snapshots can pass over the others.
//!
//! A launch reaches the blocks that its parameters point into, and those that they in turn may point
//! to. A block of numbers points nowhere. Any other may hold each address that was copied into it, or
//! that a kernel had while it could write there (`blocks`). A block with no name gets the type that a
//! kernel's signature gives it (`typing`).

mod blocks;
mod resolve;
pub mod typing;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use foldhash::fast::FixedState;
use hashbrown::{HashMap, HashSet};
use wakeline_device::nvidia::stream::Stream;
use wakeline_format::capture::{ADDRESSES, pointers_in};
use wakeline_format::dump::ArrayOptions;
use wakeline_format::log::SiteId;
use wakeline_format::log::record::Allocate;

use self::blocks::{Blocks, Contents};
pub use self::blocks::{Reached, change_all, now};
use super::inspect::HEADER_SIZES;
use super::{Arrays, Key, MANAGED, OWN, bounds, locked};
use crate::os::peek::{is_mapped, peek};
use crate::recorder::thread::Thread;
use crate::settings::settings;

/// A larger copy from the host is not searched for addresses.
const LARGEST_SEARCHED: u64 = 1 << 20;
/// Kokkos copies a functor of up to this size from pinned memory to the GPU, just before the launch.
const LARGEST_FUNCTOR: u64 = 64 << 10;
/// With no option for arrays, so many of a row's launches are looked at, and then ever fewer.
const FIRST_LISTED: u64 = 8;

/// Set by a source that tells of every launch and copy.
static IS_FOLLOWED: AtomicBool = AtomicBool::new(false);
static HAS_NAMED_BLOCKS: AtomicBool = AtomicBool::new(false);

/// A process's.
#[derive(Default)]
pub struct Reach {
    blocks: Blocks,
    /// The rows and arrays that are in the log.
    listed: HashSet<(SiteId, SiteId), FixedState>,
    /// The lines that plain blocks come from, by their sites.
    labels: HashMap<SiteId, String, FixedState>,
    /// By a digest of a launch's words and its row. It is emptied when a block or what one points to changes.
    known: HashMap<u64, Arc<resolve::Known>, FixedState>,
}

/// A thread's.
#[derive(Default)]
pub struct Launches {
    /// By the site of their row.
    counts: Vec<u64>,
    /// What was copied to the GPU within the kernel that is open, for its next launch.
    staged: Vec<u64>,
    /// Empty. It saves each launch an allocation.
    spare: Vec<u64>,
    /// The start and the size of the buffer that it came from.
    readable: [u64; 2],
    /// Under checks, of the launches since the last check: their words, and all that those lead to.
    since_check: Option<(Vec<u64>, Reached)>,
    /// Whether the plain launch that is beginning is to be checked.
    pub is_a_step: bool,
}

/// Where the bytes of a copy come from.
pub enum Source {
    Host {
        address: u64,
        is_pinned: bool,
    },
    Device(u64),
    /// A fill, or what has no address.
    Nothing,
}

pub fn follow_launches() {
    IS_FOLLOWED.store(!settings().array_options().is_some_and(|it| it.visits_all), Relaxed);
}

/// `None` unless they need every launch and copy.
#[inline(always)]
pub fn options(thread: &Thread) -> Option<&'static ArrayOptions> {
    thread.array_options.filter(|it| it.follows_launches())
}

/// Whether the next launch of this row is to be told of.
#[inline(always)]
pub fn is_wanted(thread: &mut Thread, row: SiteId) -> bool {
    if options(thread).is_some() || !HAS_NAMED_BLOCKS.load(Relaxed) {
        return options(thread).is_some();
    }
    let count = thread.locals.get(OWN).launches.counts.get(row.0 as usize).map_or(0, |it| *it);
    count < FIRST_LISTED || count.is_power_of_two()
}

/// After each launch. Says whether it is to be told of.
#[inline(always)]
pub fn count(thread: &mut Thread, row: SiteId) -> bool {
    let is_wanted = is_wanted(thread, row);
    if HAS_NAMED_BLOCKS.load(Relaxed) {
        let counts = &mut thread.locals.get(OWN).launches.counts;
        counts.resize(counts.len().max(row.0 as usize + 1), 0);
        counts[row.0 as usize] += 1;
    }
    is_wanted
}

/// `read` adds the words of its parameters, if it can. `is_foreign` tells an address of memory that a
/// GPU can use.
pub fn launch(
    thread: &mut Thread,
    work: (SiteId, Stream),
    read: impl FnOnce(&mut Thread, &mut Vec<u64>) -> Option<()>,
    is_foreign: impl Fn(u64) -> bool,
) {
    let mut words = std::mem::take(&mut thread.locals.get(OWN).launches.spare);
    if read(thread, &mut words).is_some() {
        words.append(&mut thread.locals.get(OWN).launches.staged);
        launch_with(thread, work, &words, is_foreign);
    } else {
        unknown_work(thread, work);
    }
    words.clear();
    thread.locals.get(OWN).launches.spare = words;
}

fn launch_with(
    thread: &mut Thread,
    (row, stream): (SiteId, Stream),
    words: &[u64],
    is_foreign: impl Fn(u64) -> bool,
) {
    let (process, options) = (thread.process, options(thread));
    let arrays = &mut *locked(process);
    let Some(options) = options else {
        arrays.resolve(process, row, words, None::<fn(u64) -> bool>);
        return;
    };
    let is_foreign = follows_pointers(options).then_some(is_foreign);
    let known = arrays.recall(process, row, words, is_foreign);
    if options.checks.any() || !options.snapshots.is_empty() {
        arrays.reach.blocks.change(&known.reached);
    }
    arrays.note_writer(&known.named, row);
    if options.checks.bounds {
        arrays.check_gpu_guards(thread, row, &known.reached, stream);
    }
    if options.checks.nan.is_some() {
        let (all_words, all) = thread.locals.get(OWN).launches.since_check.get_or_insert_default();
        all_words.extend(words);
        all.is_unbounded |= known.reached.is_unbounded;
        all.blocks.extend(&known.reached.blocks);
    }
}

/// A plain dump has no use for that.
fn follows_pointers(options: &ArrayOptions) -> bool {
    options.checks.any() || options.checks.bounds || !options.snapshots.is_empty()
}

/// Of a copy or a fill whose row is `row`. `is_foreign` is as for [`launch`].
pub fn transfer(
    thread: &mut Thread,
    (row, stream): (SiteId, Stream),
    (to, from, bytes): (u64, Source, u64),
    is_foreign: impl Fn(u64) -> bool,
) {
    let is_a_functor = matches!(from, Source::Host { is_pinned: true, .. })
        && thread.call.is_some()
        && bytes <= LARGEST_FUNCTOR;
    if let (Source::Host { address, .. }, true) = (&from, is_a_functor) {
        thread.locals.get(OWN).launches.stage(*address, bytes);
    }
    if options(thread).is_none() {
        return;
    }
    let checks_bounds = thread.array_options.is_some_and(|it| it.checks.bounds);
    // A header leads only to the host, and its View has no type yet.
    if matches!(from, Source::Host { address, .. } if locked(thread.process).note_header(to, address, bytes))
    {
        checks_bounds.then(|| bounds::gpu::note_header(thread.process, to, stream));
        return;
    }
    let arrays = &mut *locked(thread.process);
    let target = arrays.reach.blocks.at(to);
    let mut holders = Reached { blocks: target.into_iter().collect(), is_unbounded: false };
    arrays.reach.blocks.change(&holders);
    arrays.note_writer(&arrays.reach.blocks.named_in(&holders), row);
    if checks_bounds {
        let blocks = arrays.bounds.on_gpus.around(to).into_iter().collect();
        arrays.check_gpu_guards(thread, row, &Reached { blocks, is_unbounded: false }, stream);
    }
    if matches!(from, Source::Nothing) || !thread.array_options.is_some_and(follows_pointers) {
        return;
    }
    let may_hold_pointers = match target {
        Some(start) => {
            arrays.follow(&mut holders);
            matches!(arrays.reach.blocks.all[&start].contents, Contents::Pointers(_))
        }
        None => !is_a_functor && bytes <= LARGEST_FUNCTOR && is_foreign(to),
    };
    let mut brought = match from {
        _ if !may_hold_pointers => return,
        Source::Host { .. } if bytes > LARGEST_SEARCHED => {
            Reached { is_unbounded: true, ..Reached::default() }
        }
        Source::Host { address, .. } => arrays.reach.find(&words_at(address, bytes), &is_foreign),
        Source::Device(address) => arrays.reach.find(&[address], |_| false),
        Source::Nothing => return,
    };
    arrays.follow(&mut brought);
    arrays.reach.known.clear();
    match target {
        Some(start) => _ = arrays.reach.blocks.store(&BTreeSet::from([start]), &brought),
        None => arrays.reach.blocks.globals.extend(brought.blocks),
    }
}

/// Of a graph, or of a call that we cannot read.
pub fn unknown_work(thread: &mut Thread, (row, stream): (SiteId, Stream)) {
    change_all();
    if thread.array_options.is_some_and(|it| it.checks.bounds) {
        let all = Reached { is_unbounded: true, ..Reached::default() };
        locked(thread.process).check_gpu_guards(thread, row, &all, stream);
    }
    let since_check = &mut thread.locals.get(OWN).launches.since_check;
    since_check.get_or_insert_default().1.is_unbounded = true;
}

/// As a step begins.
pub fn forget_launches(thread: &mut Thread) {
    thread.locals.get(OWN).launches.since_check = None;
}

fn words_at(address: u64, bytes: u64) -> Vec<u64> {
    let mut copy = vec![0; bytes as usize];
    let read = peek(address, &mut copy);
    addresses_in(&copy[..read]).collect()
}

pub fn addresses_in(bytes: &[u8]) -> impl Iterator<Item = u64> {
    pointers_in(bytes, 0).map(|it| it.1)
}

/// As [`addresses_in`], for a functor of a kilobyte at every launch. A branch on each word would
/// often be mispredicted.
pub fn add_addresses(words: &mut Vec<u64>, bytes: &[u8]) {
    let (mut count, all) = (words.len(), bytes.as_chunks().0);
    words.resize(count + all.len(), 0);
    for word in all.iter().copied().map(u64::from_ne_bytes) {
        words[count] = word;
        count += usize::from(ADDRESSES.contains(&word));
    }
    words.truncate(count);
}

impl Launches {
    /// Kokkos has one buffer for all functors, so only its first use takes a system call.
    fn stage(&mut self, address: u64, bytes: u64) {
        if self.readable[0] != address || self.readable[1] < bytes {
            self.readable = if is_mapped(address, bytes) { [address, bytes] } else { [0; 2] };
        }
        if self.readable[0] != 0 {
            // SAFETY: the driver has taken it for pinned memory, which stays until the copy has run.
            let functor =
                unsafe { std::slice::from_raw_parts(address as *const u8, bytes as usize) };
            self.staged.clear();
            add_addresses(&mut self.staged, functor);
        }
    }

    /// Whether the step that has ended ran on a GPU, and surely could not write to this memory.
    pub fn cannot_reach(&self, reach: &Reach, data: u64, bytes: u64) -> bool {
        self.since_check.as_ref().is_some_and(|(words, reached)| {
            !reached.is_unbounded
                && !words.iter().any(|it| (data..=data + bytes).contains(it))
                && reach.blocks.at(data).is_none_or(|it| !reached.blocks.contains(&it))
        })
    }
}

impl Reach {
    /// Of an array on a GPU, since [`now`] gave that.
    pub fn may_have_changed(&self, address: u64, since: u64) -> bool {
        !IS_FOLLOWED.load(Relaxed) || self.blocks.may_have_changed(address, since)
    }

    pub(super) fn add(&mut self, record: Allocate, space: &[u8], label: &[u8]) {
        let Allocate { address, bytes, origin, .. } = record;
        self.known.clear();
        if origin == Allocate::DRIVER {
            return self.blocks.add(address, bytes, label == MANAGED.to_bytes());
        }
        if origin == Allocate::KOKKOS && space.ends_with(b"Pinned") {
            self.blocks.add(address, bytes + HEADER_SIZES[0], true);
        }
        if let Some(block) = self.blocks.at(address).and_then(|it| self.blocks.all.get_mut(&it))
            && address < block.end
        {
            block.is_runtimes = label.starts_with(b"Kokkos::");
            block.named.push((origin, address));
            block.contents.reconsider();
            HAS_NAMED_BLOCKS.store(true, Relaxed);
        }
    }

    pub(super) fn remove(&mut self, key @ (origin, address): Key, space: &[u8]) {
        self.known.clear();
        if origin == Allocate::DRIVER || origin == Allocate::KOKKOS && space.ends_with(b"Pinned") {
            self.blocks.all.remove(&address);
            self.blocks.globals.remove(&address);
        } else if let Some(block) =
            self.blocks.at(address).and_then(|it| self.blocks.all.get_mut(&it))
        {
            block.named.retain(|it| *it != key);
            block.contents.reconsider();
        }
    }

    fn find(&self, words: &[u64], is_foreign: impl Fn(u64) -> bool) -> Reached {
        let mut reached = Reached::default();
        for word in words {
            match self.blocks.at(*word) {
                Some(start) => _ = reached.blocks.insert(start),
                None => reached.is_unbounded = reached.is_unbounded || is_foreign(*word),
            }
        }
        reached
    }
}

impl Contents {
    /// What it may have been given so far still counts.
    fn reconsider(&mut self) {
        if matches!(self, Self::Numbers) || matches!(self, Self::Pointers(to) if to.is_empty()) {
            *self = Self::Unknown;
        }
    }
}

impl Arrays {
    /// Says whether this copy from the host gives a new View its header.
    fn note_header(&mut self, to: u64, from: u64, bytes: u64) -> bool {
        let (key, mut record) = ((Allocate::KOKKOS, to), [0; 8]);
        let is_one = bytes == HEADER_SIZES[0]
            && self.live.get(&key).is_some_and(|it| it.entry.record.is_none() && !it.is_settled)
            && peek(from, &mut record) == record.len();
        is_one.then(|| self.change(key, |it| it.record = Some(u64::from_ne_bytes(record))));
        is_one
    }
}
