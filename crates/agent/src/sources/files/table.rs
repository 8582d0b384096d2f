//! The counts, and which entry a path has. Nothing here allocates or takes a lock, because a program
//! may write from any signal handler.

use std::hash::{BuildHasher, Hasher};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU32, AtomicU64, AtomicUsize};

use foldhash::quality::FixedState;
use wakeline_format::files::{self, Counts, Entry, Operation, PATH_WORDS, SLOW_CALLS, Table};
use wakeline_format::notice::Shared;

use crate::os::wiped::WipedOnFork;
use crate::recorder::supervisor;

/// Calls on a descriptor above these are not counted.
const DESCRIPTORS: usize = 1 << 16;
const INDEX: usize = 4096;
const NOBODY: u32 = u32::MAX;

#[repr(C)]
pub struct State {
    /// Null until the process uses a file of the user's, which most helpers never do.
    table: AtomicPtr<Table<AtomicU64>>,
    /// The thread that makes the table: 0 before, and [`NOBODY`] afterwards, also if it failed.
    maker: AtomicU32,
    /// The counts of the unnamed entries until then.
    early: [Counts<AtomicU64>; files::UNNAMED],
    /// Above all that have a word other than 0.
    pub descriptors_used: AtomicUsize,
    pub descriptors: [AtomicU64; DESCRIPTORS],
    /// The high bits of a family's hash, and its entry in the low 16.
    index: [AtomicU64; INDEX],
}

// SAFETY: it is all numbers and a null pointer.
pub static STATE: WipedOnFork<State> = unsafe { WipedOnFork::new() };

impl State {
    #[inline(always)]
    fn table(&self) -> Option<&'static Table<AtomicU64>> {
        // SAFETY: it is null, or a mapping that stays.
        unsafe { self.table.load(Acquire).as_ref() }
    }

    #[inline(always)]
    pub fn counts(&self, entry: usize) -> &Counts<AtomicU64> {
        match self.table().and_then(|table| table.entries.get(entry)) {
            Some(entry) => &entry.counts,
            None => &self.early[entry % files::UNNAMED],
        }
    }

    #[inline(always)]
    pub fn add(&self, entry: usize, operation: Operation, bytes: u64, start_ns: u64, ns: u64) {
        let counts = self.counts(entry);
        let moved = |calls: &AtomicU64, sum: &AtomicU64| {
            calls.fetch_add(1, Relaxed);
            sum.fetch_add(bytes, Relaxed);
        };
        let time = match operation {
            Operation::Read => {
                moved(&counts.reads, &counts.read_bytes);
                &counts.read_ns
            }
            Operation::Write => {
                moved(&counts.writes, &counts.written_bytes);
                &counts.write_ns
            }
            _ => &counts.other_ns,
        };
        // Time in a pipe or a socket is a wait for its other end.
        if entry != files::STREAMS {
            time.fetch_add(ns, Relaxed);
            if ns >= files::SLOW_NS && entry != files::SYSTEM {
                self.add_slow_call(entry, operation, start_ns, ns);
            }
        }
    }

    #[cold]
    fn add_slow_call(&self, entry: usize, operation: Operation, start_ns: u64, ns: u64) {
        let Some(table) = self.table() else { return };
        let before = table.claimed[1].fetch_add(1, Relaxed);
        let call = &table.slow_calls[before as usize % SLOW_CALLS];
        let thread = rustix::thread::gettid().as_raw_nonzero().get() as u64;
        let fields = [start_ns, ns, thread, entry as u64, operation as u64];
        call.fields.iter().zip(fields).for_each(|(word, value)| word.store(value, Relaxed));
        call.number.store(before + 1, Release);
    }

    /// `path` fits an entry. It is overwritten if the file counts towards its folder.
    pub fn entry_for(&self, path: &mut [u8]) -> usize {
        let Some(table) = self.table().or_else(|| self.share()) else { return files::OVERFLOW };
        let of_folder = |path: &mut [u8]| {
            let name = memchr::memrchr(b'/', path)? + 1;
            *path.get_mut(name)? = b'*';
            self.find(table, &path[..=name], files::ENTRIES)
        };
        self.find(table, path, files::FILES).or_else(|| of_folder(path)).unwrap_or(files::OVERFLOW)
    }

    fn share(&self) -> Option<&'static Table<AtomicU64>> {
        /// Longer than the maker waits for the supervisor. A handler may have jumped out of it.
        const NAPS: usize = 3000;
        let thread = rustix::thread::gettid().as_raw_nonzero().get() as u32;
        if let Err(maker) = self.maker.compare_exchange(0, thread, AcqRel, Acquire) {
            // A handler cannot wait for the thread that it has interrupted.
            if maker != thread {
                let is_awaited = |_: &usize| self.maker.load(Acquire) != NOBODY;
                (0..NAPS).take_while(is_awaited).for_each(|_| crate::os::nap());
                self.maker.store(NOBODY, Release);
            }
            return self.table();
        }
        // SAFETY: it is all numbers.
        let table = unsafe { supervisor::share::<Table<AtomicU64>>(Shared::Files) };
        table.inspect(|it| self.table.store(std::ptr::from_ref(*it).cast_mut(), Release));
        self.maker.store(NOBODY, Release);
        for (early, entry) in self.early.iter().zip(&table?.entries) {
            for (early, sum) in words(early).iter().zip(words(&entry.counts)) {
                sum.fetch_add(early.swap(0, Relaxed), Relaxed);
            }
        }
        table
    }

    /// Adds the family, unless the table has `most` entries.
    fn find(&self, table: &Table<AtomicU64>, path: &[u8], most: usize) -> Option<usize> {
        let mut hasher = FixedState::default().build_hasher();
        files::family(path).for_each(|piece| hasher.write(piece));
        let (hash, mut added) = (hasher.finish(), None);
        for word in self.index.iter().cycle().skip(hash as usize % INDEX).take(INDEX) {
            let mut known = word.load(Acquire);
            if known == 0 {
                let entry = *added.get_or_insert_with(|| add_entry(table, path, most)).as_ref()?;
                match word.compare_exchange(0, hash & !0xffff | entry as u64, AcqRel, Acquire) {
                    Ok(_) => return Some(entry),
                    Err(other) => known = other,
                }
            }
            if known >> 16 == hash >> 16 {
                note_numbers(&table.entries[known as usize & 0xffff], path);
                return Some(known as usize & 0xffff);
            }
        }
        None
    }
}

fn words(counts: &Counts<AtomicU64>) -> [&AtomicU64; 8] {
    let Counts { read_bytes, written_bytes, reads, writes, opens, read_ns, write_ns, other_ns } =
        counts;
    [read_bytes, written_bytes, reads, writes, opens, read_ns, write_ns, other_ns]
}

fn add_entry(table: &Table<AtomicU64>, path: &[u8], most: usize) -> Option<usize> {
    let next = |claimed: u64| (claimed as usize + files::UNNAMED < most).then_some(claimed + 1);
    let at = table.claimed[0].fetch_update(Relaxed, Relaxed, next).ok()? as usize + files::UNNAMED;
    for (word, bytes) in table.entries[at].path.iter().zip(path.chunks(8)) {
        let mut whole = [0; 8];
        whole[..bytes.len()].copy_from_slice(bytes);
        word.store(u64::from_ne_bytes(whole), Relaxed);
    }
    table.entries[at].length.store(path.len() as u64, Release);
    Some(at)
}

fn note_numbers(entry: &Entry<AtomicU64>, path: &[u8]) {
    let first: [_; PATH_WORDS] = entry.path.each_ref().map(|it| it.load(Relaxed).to_ne_bytes());
    let first = &first.as_flattened()[..entry.length.load(Acquire) as usize];
    entry.varying.fetch_or(files::varying(first, path), Relaxed);
}
