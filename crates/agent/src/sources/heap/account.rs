//! The sampled blocks and the mappings that are alive, and what each call stack holds.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU8, AtomicU64};

use foldhash::fast::FixedState;
use hashbrown::HashMap;
use wakeline_format::clock::monotonic_ns;
use wakeline_format::heap::{ENTRIES, Table};
use wakeline_format::notice::{Purpose, Shared};

use crate::os::guard::{self, guarded};
use crate::os::lock::{Mutex, halted, lock};
use crate::os::slot;
use crate::os::wiped::WipedOnFork;
use crate::recorder::places::{Place, Places, python_place};
use crate::recorder::supervisor;

const FILTER: usize = 1 << 20;
/// Stacks that have this many innermost frames in common, and are as deep, are taken for one.
const DEPTH: usize = 48;
/// Then all are forgotten, and learnt anew.
const MOST_PLACES: usize = 1 << 15;

#[repr(C)]
pub struct State {
    account: AtomicPtr<Mutex<Account>>,
    /// Locked while the account is being opened.
    is_asked_for: Mutex<bool>,
    pub peak_bytes: AtomicU64,
    /// How often the program has waited for a stack, and for how long in all.
    pub waits: AtomicU64,
    pub waited_ns: AtomicU64,
    /// How many sampled blocks have each hash, so that a `free` seldom has to look further.
    filter: [AtomicU8; FILTER],
}

// SAFETY: it is all numbers, a free lock and a null pointer.
pub static STATE: WipedOnFork<State> = unsafe { WipedOnFork::new() };

pub struct Account {
    state: &'static State,
    table: &'static Table<AtomicU64>,
    live_bytes: u64,
    blocks: HashMap<usize, Held, FixedState>,
    /// By their starts. The bytes are their lengths.
    mappings: BTreeMap<usize, Held>,
    places: Places,
    /// By stack.
    entries: HashMap<u32, u32, FixedState>,
}

#[derive(Clone, Copy)]
pub struct Held {
    pub entry: u32,
    pub bytes: u64,
}

impl State {
    #[inline(always)]
    fn count_of(&self, address: usize) -> &AtomicU8 {
        &self.filter[(address >> 4 ^ address >> 24) % FILTER]
    }

    #[inline(always)]
    pub fn may_hold(&self, address: usize) -> bool {
        self.count_of(address).load(Relaxed) != 0
    }

    fn account(&self) -> Option<&'static Mutex<Account>> {
        // SAFETY: it is null or leaked.
        unsafe { self.account.load(Acquire).as_ref() }.filter(|_| halted().is_none())
    }

    /// The work calls nothing of the C library's, so it cannot come back here.
    #[inline(always)]
    pub fn change<R>(&self, work: impl FnOnce(&mut Account) -> R) -> Option<R> {
        let account = self.account().filter(|_| supervisor::may_be_listening())?;
        guard::on_work_stack(slot::current(), || work(&mut lock(account)))
    }

    /// The work gets the entry of the calling thread's stack.
    #[inline(always)]
    pub fn charge(&'static self, work: impl FnOnce(&mut Account, u32)) {
        let slot = slot::current();
        // What a library allocates for the agent is not the program's.
        if slot.frame.get() != 0 || slot.quick.get() != 0 || !supervisor::may_be_listening() {
            return;
        }
        guard::on_work_stack(slot, || {
            let account = self.account().or_else(|| guarded(|| self.open())?)?;
            let (position, python) = (slot.frame.get(), python_place());
            let mut locked = lock(account);
            let stack = match locked.places.find(position, python) {
                Some(at) => locked.places.all[at as usize].stack,
                None => {
                    drop(locked);
                    let place = guarded(|| self.ask(position))?;
                    locked = lock(account);
                    locked.learn(place)
                }
            };
            let entry = locked.entry(stack);
            work(&mut locked, entry);
            Some(())
        });
    }

    fn ask(&self, position: usize) -> Option<Place> {
        let (start, place) = (monotonic_ns(), Place::ask(position, DEPTH, Purpose::Allocation));
        self.waits.fetch_add(1, Relaxed);
        self.waited_ns.fetch_add(monotonic_ns().saturating_sub(start), Relaxed);
        place
    }

    /// Other threads wait for the first, or their blocks would be lost.
    #[cold]
    fn open(&'static self) -> Option<&'static Mutex<Account>> {
        if halted().is_some() || !supervisor::is_listening() {
            return None;
        }
        let mut is_asked_for = lock(&self.is_asked_for);
        if std::mem::replace(&mut *is_asked_for, true) {
            return self.account();
        }
        // SAFETY: it is all numbers.
        let table = unsafe { supervisor::share(Shared::Heap) }?;
        let (blocks, mappings, places, entries) = Default::default();
        let account =
            Account { state: self, table, live_bytes: 0, blocks, mappings, places, entries };
        self.account.store(Box::leak(Box::new(Mutex::new(account))), Release);
        self.account()
    }
}

impl Account {
    /// Gives its stack, or the empty one.
    fn learn(&mut self, place: Option<Place>) -> u32 {
        if self.places.all.len() >= MOST_PLACES {
            self.places = Places::default();
        }
        let stack = place.as_ref().map_or(0, |it| it.stack);
        place.map(|it| self.places.add(it));
        stack
    }

    fn entry(&mut self, stack: u32) -> u32 {
        let next = self.entries.len() + 1;
        match self.entries.get(&stack) {
            Some(known) => *known,
            None if next >= ENTRIES => 0,
            None => {
                self.table.entries[next].stack.store(stack.into(), Relaxed);
                self.table.header.entries.store(next as u64, Release);
                *self.entries.entry(stack).or_insert(next as u32)
            }
        }
    }

    pub fn add_block(&mut self, address: usize, held: Held) {
        // Its last `free` may have gone round our hooks.
        self.remove_block(address);
        self.blocks.insert(address, held);
        let count = self.state.count_of(address);
        count.store(count.load(Relaxed).saturating_add(1), Relaxed);
        self.add(held);
    }

    pub fn remove_block(&mut self, address: usize) -> Option<Held> {
        let (held, count) = (self.blocks.remove(&address)?, self.state.count_of(address));
        // One that has been full no longer knows how many it stands for.
        if count.load(Relaxed) < u8::MAX {
            count.store(count.load(Relaxed) - 1, Relaxed);
        }
        self.change(held.entry, held.bytes.wrapping_neg());
        Some(held)
    }

    pub fn add_mapping(&mut self, range: Range<usize>, entry: u32) {
        self.remove_mappings(range.clone());
        let held = Held { entry, bytes: range.len() as u64 };
        self.mappings.insert(range.start, held);
        self.add(held);
    }

    /// Gives the entry of the first that lay in the range, whole or in part.
    pub fn remove_mappings(&mut self, range: Range<usize>) -> Option<u32> {
        let mut first = None;
        while let Some((&start, &Held { entry, bytes })) =
            self.mappings.range(..range.end).next_back()
            && let end = start + bytes as usize
            && end > range.start
            && !range.is_empty()
        {
            self.mappings.remove(&start);
            for left in [start..range.start, range.end..end].into_iter().filter(|it| !it.is_empty())
            {
                self.mappings.insert(left.start, Held { entry, bytes: left.len() as u64 });
            }
            self.change(
                entry,
                ((end.min(range.end) - start.max(range.start)) as u64).wrapping_neg(),
            );
            first = Some(entry);
        }
        first
    }

    fn add(&mut self, Held { entry, bytes }: Held) {
        self.change(entry, bytes);
        let header = &self.table.header;
        if self.live_bytes > header.peak_bytes.load(Relaxed) {
            header.peak_bytes.store(self.live_bytes, Relaxed);
            header.peak_at_ns.store(monotonic_ns(), Relaxed);
            header.peak_number.store(header.peak_number.load(Relaxed) + 1, Relaxed);
            self.state.peak_bytes.store(self.live_bytes, Relaxed);
        }
    }

    /// By a number that wraps, if it is negative.
    fn change(&mut self, entry: u32, bytes: u64) {
        let (entry, peak) =
            (&self.table.entries[entry as usize], self.table.header.peak_number.load(Relaxed));
        let before = entry.bytes.load(Relaxed);
        if entry.saved_for.load(Relaxed) != peak {
            entry.saved.store(before, Relaxed);
            entry.saved_for.store(peak, Release);
        }
        entry.bytes.store(before.wrapping_add(bytes), Release);
        self.live_bytes = self.live_bytes.wrapping_add(bytes);
    }
}
