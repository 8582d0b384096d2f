//! Arrays that Python watches. Each has a label of its own, and may overlap others.
//!
//! Unlike other arrays, one can be moved or reshaped with no event. So whoever reads the table first
//! calls [`Arrays::review`].

use wakeline_format::array::{Found, Layout};
use wakeline_format::dump::{Missing, Wishes};
use wakeline_format::log::record::{Allocate, Free};

use super::dump::left_out;
use super::{Arrays, allocate, peek};
use crate::process::lock;
use crate::thread::Thread;

/// NumPy's limit.
pub const HIGHEST_RANK: usize = 64;

pub struct Watch {
    key: (u32, u64),
    ties: Ties,
}

/// How a change to the array comes to be known.
pub struct Ties {
    /// The block of NumPy's allocator that it lies in, or 0.
    pub block: u64,
    /// If it owns that block, the address of the `data` field of its `PyArrayObject`. Else 0.
    pub header: u64,
    /// Addresses, each with the word that it holds for as long as the description is true.
    pub guards: Vec<[u64; 2]>,
}

/// Takes the place of any array that was watched under this label.
pub fn watch(thread: &mut Thread, [space, label]: [&[u8]; 2], found: Found, ties: Ties) {
    unwatch(thread, label);
    let (process, address) = (thread.process, found.data);
    let is_free = |origin: &u32| !lock(&process.arrays).live.contains_key(&(*origin, address));
    let Some(origin) = (Allocate::WATCHED..u32::MAX).find(is_free) else { return };
    allocate(thread, origin, space, label, address, held_bytes(&found));
    let mut arrays = lock(&process.arrays);
    if let Some(entry) = arrays.live.get_mut(&(origin, address)) {
        entry.found = Some(Box::new(found));
        arrays.watches.insert(label.into(), Watch { key: (origin, address), ties });
        arrays.version += 1;
    }
    drop(arrays);
    super::check::after_declaration(thread);
}

pub fn unwatch(thread: &mut Thread, label: &[u8]) {
    let watch = lock(&thread.process.arrays).watches.remove(label);
    if let Some(Watch { key: (origin, address), .. }) = watch {
        super::free(thread, origin, address);
    }
}

/// Before NumPy frees a block or moves it. Returns the arrays that own it, to be watched again.
pub fn leave_block(thread: &mut Thread, block: u64) -> Vec<(Box<[u8]>, Found, Ties)> {
    let arrays = &mut *lock(&thread.process.arrays);
    let mut owners = Vec::new();
    for (label, Watch { key, ties }) in arrays.watches.extract_if(|_, it| it.ties.block == block) {
        let (origin, address) = key;
        arrays.stream.write(Free {
            time: thread.now(),
            address,
            after: thread.last_kernel,
            origin,
        });
        arrays.version += 1;
        let found = arrays.live.remove(&key).and_then(|entry| entry.found);
        owners.extend(found.filter(|_| ties.header != 0).map(|found| (label, *found, ties)));
    }
    owners
}

impl Arrays {
    /// Brings the watched arrays up to date, and sets aside those that can no longer be found.
    pub fn review(&mut self) {
        for Watch { key, ties } in self.watches.values() {
            let Some(entry) = self.live.get_mut(key) else { continue };
            let Some(found) = &mut entry.found else { continue };
            let holds = |[address, word]: &[u64; 2]| words(*address, 1) == Some(vec![*word]);
            let now = match ties.guards.iter().all(holds) {
                true if ties.header == 0 => Some((**found).clone()),
                true => from_header(found, ties),
                false => None,
            };
            let has_changed = now.as_ref().is_some_and(|now| now != &**found);
            self.version += u64::from(has_changed || entry.has_lapsed != now.is_none());
            entry.has_lapsed = now.is_none();
            if let Some(now) = now {
                **found = now;
            }
        }
    }

    /// Those that the last review set aside.
    pub(super) fn lapsed(&self, wishes: &Wishes) -> Vec<Missing> {
        let why = "its memory or its type was replaced; call wakeline.watch again after that";
        let entries = self.watches.values().filter_map(|watch| self.live.get(&watch.key));
        let wanted = entries.filter(|entry| entry.has_lapsed && wishes.selects(entry.label()));
        wanted.filter_map(|entry| Some(left_out(entry.found.as_ref()?, why))).collect()
    }
}

/// Neither the gaps of a slice nor the repeats of a broadcast count.
fn held_bytes(found: &Found) -> u64 {
    match &found.layout {
        Layout::Strided(strided) => strided.bytes().min(found.bytes),
        _ => found.bytes,
    }
}

/// The fields are the data, the rank as an `int`, the shape and the strides.
fn from_header(before: &Found, ties: &Ties) -> Option<Found> {
    let element = match &before.layout {
        Layout::Declared { element, .. } => *element,
        Layout::Strided(strided) => strided.element,
        _ => return None,
    };
    let [data, rank, shape, strides] = words(ties.header, 4)?.try_into().ok()?;
    let rank = Some(rank as u32 as usize).filter(|rank| *rank <= HIGHEST_RANK)?;
    let strides = words(strides, rank)?.into_iter().map(|stride| stride as i64).collect();
    let names = [before.space.clone(), before.label.clone()];
    Found::with_strides(names, data, element, words(shape, rank)?, strides)
        .filter(|_| data == ties.block)
}

fn words(address: u64, count: usize) -> Option<Vec<u64>> {
    let mut bytes = vec![0; 8 * count];
    (peek(address, &mut bytes) == bytes.len())
        .then(|| bytes.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word)).collect())
}
