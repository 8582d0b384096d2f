//! Scanning the live arrays, and logging what has changed since the last time.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use foldhash::fast::FixedState;
use wakeline_device::memory::{Context, Place};
use wakeline_device::scan::{self, Scanner, Tally, Want};
use wakeline_format::array::{Found, Layout};
use wakeline_format::checks::{Checks, NonFinite};
use wakeline_format::clock::Ticks;
use wakeline_format::dump::Wishes;
use wakeline_format::log::record::{
    self, Allocate, Checkable, Checked, Fingerprint, Tracked, Untracked,
};
use wakeline_format::log::{LogFile, Role, SiteKind, StreamWriter};

use super::heap;
use super::subject::{Subject, has_any};
use super::tail::Tail;
use crate::arrays::access::{Access, peek};
use crate::arrays::{Arrays, view};
use crate::lifecycle::{settings, signals};
use crate::process::{Process, lock};
use crate::sites::{self, Site};

pub struct Checker {
    stream: StreamWriter,
    scanner: Scanner,
    /// In the order of their allocation.
    subjects: BTreeMap<(Ticks, u32, u64), Subject>,
    /// That of the table for which they were worked out.
    version: u64,
    contexts: BTreeSet<Context>,
    allocations_by_label: HashMap<Box<[u8]>, u32, FixedState>,
    announced: HashSet<(String, u32), FixedState>,
    numbers: u32,
    /// Kernels and copies so far, those that could have been checked, and the last that was clean.
    steps: u64,
    candidates: u64,
    clean: u64,
    has_found: bool,
    /// The kernel that each thread is in, and its call.
    running: BTreeMap<u32, (&'static Site, u64)>,
}

/// What has to be noted while an array is being allocated.
pub struct Birth {
    namesakes: u32,
    garbage: Vec<u8>,
}

impl Checker {
    pub fn new(log: &Arc<LogFile>) -> Self {
        Self {
            stream: StreamWriter::new(log.clone(), Role::Checks, 0),
            scanner: Scanner::default(),
            subjects: BTreeMap::new(),
            version: 0,
            contexts: BTreeSet::new(),
            allocations_by_label: HashMap::default(),
            announced: HashSet::default(),
            numbers: 0,
            steps: 0,
            candidates: 0,
            clean: 0,
            has_found: false,
            running: BTreeMap::new(),
        }
    }

    /// Clears what Kokkos has just allocated, so that its garbage raises no alarm. This is the only
    /// moment at which the program cannot have written there yet.
    pub fn welcome(&mut self, record: &Allocate, label: &[u8], place: Place) -> Box<Birth> {
        let count = self.allocations_by_label.entry(label.into()).or_default();
        let mut birth = Birth {
            namesakes: std::mem::replace(count, count.wrapping_add(1)),
            garbage: Vec::new(),
        };
        if record.origin == Allocate::KOKKOS
            && settings().wishes().is_some_and(|wishes| wishes.selects(label))
        {
            let has_room = place == Place::Host
                && heap::spare_after(record.address, record.bytes) >= Some(view::HEADER_SIZES[0]);
            let bytes = record.bytes + if has_room { view::HEADER_SIZES[0] } else { 0 };
            // SAFETY: with a header or without, this much is the new allocation's.
            let _ = unsafe { scan::clear(place, record.address, bytes) };
            let header =
                view::HEADER_SIZES[usize::from(matches!(place, Place::Device(Context::Hip(_))))];
            let (end, garbage) = (record.address + record.bytes, &mut birth.garbage);
            garbage.resize(Tail::LONGEST, 0);
            let read = match place {
                Place::Host => peek(end, garbage),
                _ => Access::Direct
                    .read(place, end, &mut garbage[..header as usize])
                    .map_or(0, |()| header as usize),
            };
            garbage.truncate(read);
        }
        Box::new(birth)
    }

    /// Gives the step's ordinal if it is to be checked.
    pub fn count_step(&mut self, checks: &Checks, is_chosen: bool) -> Option<u64> {
        self.steps += 1;
        let is_candidate =
            is_chosen && self.steps >= checks.from && (checks.fingerprint || !self.has_found);
        self.candidates += u64::from(is_candidate);
        (is_candidate && (self.candidates - 1).is_multiple_of(checks.every.max(1)))
            .then_some(self.steps)
    }

    pub fn note_running(&mut self, thread: u32, kernel: Option<(&'static Site, u64)>) {
        self.running.remove(&thread);
        self.running.extend(kernel.map(|kernel| (thread, kernel)));
    }

    /// What they have written so far cannot be told from this thread's work.
    pub fn running_beside(&self, thread: u32) -> impl Iterator<Item = (&'static Site, u64)> {
        self.running.iter().filter(move |(other, _)| **other != thread).map(|(_, kernel)| *kernel)
    }

    pub fn unwritten(&self, array: &Found, access: &Access) -> Vec<u64> {
        self.subjects
            .values()
            .find(|subject| subject.found == *array)
            .map(|subject| subject.unwritten(access))
            .unwrap_or_default()
    }

    /// With no `checked`, only those that have just been declared.
    fn scan(
        &mut self,
        checks: &Checks,
        checked: Option<Checked>,
    ) -> Result<Option<NonFinite>, String> {
        let wants_hashes = checks.fingerprint
            || checked.is_none()
            || self.subjects.values().any(Subject::has_known_nonfinite);
        let want = if wants_hashes { Want::Fingerprint } else { Want::NonFinite };
        // Copies and resizes carry garbage along, and make no NaN of their own from it.
        let moves_data =
            |site: &Site| site.kind == SiteKind::Copy || site.text().starts_with(b"Kokkos::");
        let garbage: Vec<_> = match checked.and_then(|it| sites::by_id(it.site)) {
            Some(site) if checks.nan.is_some() && moves_data(site) => {
                self.subjects.values().flat_map(Subject::nonfinite_garbage).collect()
            }
            _ => Vec::new(),
        };
        let is_due = |it: &&mut Subject| {
            (checks.fingerprint || it.scalar.is_float())
                && (checked.is_some() || it.is_declared && it.hashes.is_none())
        };
        let mut due: Vec<_> = self
            .subjects
            .values_mut()
            .filter(is_due)
            .map(|it| (it, [Tally::default(); 2]))
            .collect();
        // The program may have forgotten `wakeline_free`.
        let is_there = |it: &Subject| {
            [0, it.found.bytes - 1].iter().all(|at| peek(it.found.data + at, &mut [0]) == 1)
        };
        due.retain(|(it, _)| {
            !(it.is_declared && it.place == Place::Host && it.found.bytes > 0) || is_there(it)
        });

        for place in
            [Place::Host].into_iter().chain(self.contexts.iter().copied().map(Place::Device))
        {
            let pieces: Vec<_> = due
                .iter()
                .filter(|(it, _)| it.place == place)
                .flat_map(|(it, _)| it.pieces())
                .collect();
            if !pieces.is_empty() {
                // SAFETY: the table's lock keeps them from being freed, and the devices are idle.
                let tallies = signals::with_all_blocked(|| unsafe {
                    self.scanner.scan(place, &pieces, want)
                });
                let (tallies, here) = (
                    tallies.map_err(|why| why.to_string())?,
                    due.iter_mut().filter(|(it, _)| it.place == place),
                );
                here.zip(tallies.as_chunks().0).for_each(|((_, own), tallies)| *own = *tallies);
            }
        }

        checked.filter(|_| checks.fingerprint).map(|checked| self.stream.write(checked));
        let mut first: Option<NonFinite> = None;
        for (subject, [mut body, tail]) in due {
            if subject.is_strided() {
                body = scan::of_bytes(&subject.read(0, 0)?, subject.scalar, want);
            }
            let is_initial = subject.is_declared && subject.hashes.is_none();
            let has_changed = [(0, body), (1, tail)]
                .map(|(at, it)| subject.hashes.is_none_or(|before| before[at] != it.hash));
            // Once garbage is seen to be overwritten, the same bits count if they come back.
            let hides_one =
                subject.tail.as_ref().is_some_and(|it| it.nonfinite_garbage().next().is_some());
            if checks.fingerprint && has_changed[1] || has_any(&tail, checks) || hides_one {
                subject.read_tail()?;
            }
            if checks.fingerprint {
                log(&mut self.stream, subject, body, has_changed, is_initial);
            }
            if checks.nan.is_some() && !self.has_found {
                match (
                    subject.find_new([body, tail], checks, &garbage)?.filter(|_| !is_initial),
                    &mut first,
                ) {
                    (Some(other), Some(first)) => first.also.push(other.array),
                    (found, None) => first = found,
                    (None, _) => {}
                }
            }
            subject.hashes = Some([body.hash, tail.hash]);
        }

        let Some(Checked { ordinal, .. }) = checked else { return Ok(None) };
        self.has_found |= first.is_some();
        let clean_ordinal = std::mem::replace(&mut self.clean, ordinal);
        Ok(first.map(|first| NonFinite { ordinal, clean_ordinal, ..first }))
    }
}

fn log(
    stream: &mut StreamWriter,
    subject: &Subject,
    body: Tally,
    has_changed: [bool; 2],
    is_initial: bool,
) {
    let Subject { found, length, number: array, namesakes, .. } = subject;
    let (length, array, namesakes, element) = (*length, *array, *namesakes, subject.element as u32);
    if subject.hashes.is_none() {
        let text = [found.label.as_bytes(), found.space.as_bytes()].join(&0);
        stream.write_with_text(Tracked { length, array, namesakes, element, reserved: 0 }, &text);
    }
    if has_changed[0] {
        let [min, max, sum, absolute_sum] =
            [body.min, body.max, body.sum, body.absolute_sum].map(f64::to_bits);
        let (hash, nonfinite, is_initial) =
            (body.hash, body.nans + body.infinities, is_initial.into());
        stream.write(Fingerprint {
            hash,
            nonfinite,
            min,
            max,
            sum,
            absolute_sum,
            array,
            is_initial,
        });
    }
    if let Some(tail) = subject.tail.as_ref().filter(|_| has_changed[1]) {
        stream.write_with_text(
            record::Tail { written: tail.written, array, reserved: 0 },
            &tail.bytes,
        );
    }
}

impl Arrays {
    /// Gives the first new NaN, without its kernel.
    pub(super) fn survey(
        &mut self,
        process: &Process,
        wishes: &Wishes,
        checked: Option<Checked>,
    ) -> Option<NonFinite> {
        self.review();
        if self.checker.version != self.version {
            let on_device =
                |place| if let Place::Device(context) = place { Some(context) } else { None };
            self.checker.contexts =
                self.live.values().filter_map(|entry| on_device(entry.place)).collect();
        }
        let mut attempt = || {
            self.checker
                .contexts
                .iter()
                .try_for_each(|context| Access::Direct.synchronize(*context))?;
            if self.checker.version != self.version {
                self.enlist(process, wishes);
            }
            self.checker.scan(&wishes.checks, checked)
        };
        attempt().unwrap_or_else(|why| {
            let why = why.split(';').next().unwrap_or_default();
            process.warn_once(
                "check-failed",
                &format!("The arrays could not be checked after every kernel: {why}."),
            );
            None
        })
    }

    /// Brings the subjects into line with the table.
    fn enlist(&mut self, process: &Process, wishes: &Wishes) {
        let checker = &mut self.checker;
        let mut earlier = std::mem::take(&mut checker.subjects);
        checker.version = self.version;
        for entry in self.live.values_mut().filter(|entry| entry.is_wanted(wishes)) {
            let (found, record) = (entry.describe(&Access::Direct), entry.record);
            let key = (record.time, record.origin, record.address);
            if earlier.get(&key).is_some_and(|known| known.found == found) {
                checker.subjects.extend(earlier.remove_entry(&key));
                continue;
            }
            // Another thread is still making it.
            if record.origin == Allocate::KOKKOS
                && !entry.is_settled
                && found.layout == Layout::Headless
            {
                checker.version = 0;
                continue;
            }
            let (label, Some(birth)) = (found.label.clone(), &entry.birth) else { continue };
            let subject = Subject::new(found, &record, entry.place, &birth.garbage);
            let element = subject.as_ref().map_or(0, |subject| subject.element as u32);
            if checker.announced.insert((label.clone(), element)) {
                lock(&process.catalog).write(Checkable { element }, &[label.as_bytes()]);
            }
            if let Some(mut subject) = subject {
                checker.numbers += 1;
                (subject.number, subject.namesakes) = (checker.numbers, birth.namesakes);
                checker.subjects.insert(key, subject);
            }
        }
        for gone in
            earlier.values().filter(|gone| wishes.checks.fingerprint && gone.hashes.is_some())
        {
            checker.stream.write(Untracked { array: gone.number });
        }
    }
}
