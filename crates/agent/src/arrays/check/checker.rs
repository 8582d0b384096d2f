//! Scanning the live arrays, and logging what has changed since the last time.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use foldhash::fast::FixedState;
use wakeline_device::memory::{Context, Place};
use wakeline_device::scan::{self, ScanResult, Scanner, Want};
use wakeline_format::array::Layout;
use wakeline_format::channel::{Why, why};
use wakeline_format::checks::{Checks, Fill, NonFinite};
use wakeline_format::clock::Ticks;
use wakeline_format::dump::ArrayOptions;
use wakeline_format::element::Element;
use wakeline_format::log::record::{
    self, Allocate, Checkable, Checked, Fingerprint, Tracked, Untracked,
};
use wakeline_format::log::{Flag, LogFile, Role, SiteKind, StreamWriter};
use wakeline_format::warning::Note;

use super::fresh;
use super::incoming::Incoming;
use super::tracked::{InitialState, TrackedArray, has_any};
use crate::arrays::access::Access;
use crate::arrays::reach::{self, Reach};
use crate::arrays::{Arrays, Live};
use crate::os::guard::uninterrupted;
use crate::os::lock::lock;
use crate::os::peek::is_mapped;
use crate::recorder::process::Process;
use crate::recorder::sites::{self, Site};

/// The time of an allocation, its origin and its address.
type Key = (Ticks, u32, u64);

pub struct Checker {
    stream: StreamWriter,
    scanner: Scanner,
    /// In the order of their allocation.
    tracked: BTreeMap<Key, TrackedArray>,
    /// The allocations that have come, gone or changed since the tracked were brought into line.
    changed: BTreeSet<Key>,
    /// The oldest tracked whose first values have yet to be noted.
    first_unseen: Option<Key>,
    /// The same for the arrays of a forked child, until its first kernel.
    pub has_inherited: bool,
    /// How many allocations each has.
    contexts: BTreeMap<Context, u64>,
    allocations_by_label: HashMap<Box<[u8]>, u32, FixedState>,
    announced: HashSet<(String, u32), FixedState>,
    numbers: u32,
    /// Kernels and copies so far, those that could have been checked, and the last that was clean.
    steps: u64,
    candidates: u64,
    clean: u64,
    has_found: bool,
    /// The address and the size of the array in which it did.
    pub found_at: [u64; 2],
    /// Whether the call of `--nan-baseline` has ended.
    pub has_baseline: bool,
    pub incoming: Incoming,
    /// The kernel that each thread is in, and its call.
    running: BTreeMap<u32, (&'static Site, u64)>,
}

/// What has to be noted while an array is being allocated.
#[derive(Clone, Copy)]
pub struct Tracking {
    namesakes: u32,
    start: InitialState,
}

impl Tracking {
    pub fn may_hold_garbage(self) -> bool {
        matches!(self.start, InitialState::Garbage | InitialState::Unfilled)
    }
}

fn key_of(live: &Live) -> Key {
    let Allocate { time, origin, address, .. } = live.entry.allocation.record;
    (time, origin, address)
}

impl Checker {
    pub fn new(log: &Arc<LogFile>) -> Self {
        Self {
            stream: StreamWriter::new(log.clone(), Role::Checks, 0),
            scanner: Scanner::default(),
            tracked: BTreeMap::new(),
            changed: BTreeSet::new(),
            first_unseen: None,
            has_inherited: false,
            contexts: BTreeMap::new(),
            allocations_by_label: HashMap::default(),
            announced: HashSet::default(),
            numbers: 0,
            steps: 0,
            candidates: 0,
            clean: 0,
            has_found: false,
            found_at: [0; 2],
            has_baseline: false,
            incoming: Incoming::default(),
            running: BTreeMap::new(),
        }
    }

    /// Has what Kokkos has just allocated cleared, if that is safe, so that its garbage raises no
    /// alarm. `place` is `None` for an array that is not to be checked.
    pub fn on_allocate(
        &mut self,
        process: &Process,
        checks: &Checks,
        record: Allocate,
        label: &[u8],
        place: Option<Place>,
    ) -> Tracking {
        let start = match (record.origin, checks.fill) {
            (Allocate::KOKKOS, Fill::None) => InitialState::Unfilled,
            (Allocate::KOKKOS, Fill::Zero) if fresh::clear(record, place) => InitialState::Cleared,
            (Allocate::KOKKOS, Fill::Zero) => InitialState::Garbage,
            _ => InitialState::Given,
        };
        if start == InitialState::Cleared {
            process.log.set(Flag::Cleared);
        }
        Tracking { start, ..self.inherit(label) }
    }

    /// For an array that holds what the program has put there.
    pub fn inherit(&mut self, label: &[u8]) -> Tracking {
        let count = self.allocations_by_label.entry(label.into()).or_default();
        Tracking {
            namesakes: std::mem::replace(count, count.wrapping_add(1)),
            start: InitialState::Given,
        }
    }

    pub(in crate::arrays) fn note_new(&mut self, live: &Live) {
        if let (Some(_), Some(Place::Device(context))) = (live.tracking, live.entry.place) {
            *self.contexts.entry(context).or_default() += 1;
        }
        self.note_changed(live);
    }

    pub(in crate::arrays) fn note_changed(&mut self, live: &Live) {
        self.changed.extend(live.tracking.map(|_| key_of(live)));
    }

    pub(in crate::arrays) fn note_gone(&mut self, live: &Live) {
        if live.tracking.is_none() {
            return;
        }
        if let Some(Place::Device(context)) = live.entry.place {
            self.contexts.entry(context).and_modify(|count| *count -= 1);
            self.contexts.retain(|_, count| *count > 0);
        }
        let key = key_of(live);
        _ = if self.tracked.contains_key(&key) {
            self.changed.insert(key)
        } else {
            self.changed.remove(&key)
        };
    }

    /// Logs once that arrays of this label and type are checked, or with no type, passed over.
    pub fn announce(&mut self, process: &Process, label: &str, element: Option<Element>) {
        let element = element.map_or(0, |it| it as u32);
        if self.announced.insert((label.into(), element)) {
            lock(&process.catalog).write(Checkable { element }, &[label.as_bytes()]);
        }
    }

    /// Gives the step's ordinal if it is to be checked.
    pub fn count_step(
        &mut self,
        checks: &Checks,
        is_chosen: bool,
        is_baseline: bool,
    ) -> Option<u64> {
        self.steps += 1;
        let is_hunting = !self.has_found && !self.awaits_baseline(checks);
        let is_candidate =
            is_chosen && self.steps >= checks.from && (checks.fingerprint || is_hunting);
        self.candidates += u64::from(is_candidate);
        let is_due = is_candidate && (self.candidates - 1).is_multiple_of(checks.every.max(1));
        (is_due || is_baseline && !self.has_baseline).then_some(self.steps)
    }

    /// The last step's ordinal, if a hunt for a NaN may look again before the next. Fingerprints must
    /// stay those of earlier releases.
    pub fn between_steps(&self, checks: &Checks) -> Option<u64> {
        let is_hunting = checks.nan.is_some() && !self.has_found && !self.awaits_baseline(checks);
        let sees_all =
            !checks.are_sparse() && self.steps >= checks.from && self.clean == self.steps;
        (is_hunting && sees_all && !checks.fingerprint).then_some(self.steps)
    }

    fn awaits_baseline(&self, checks: &Checks) -> bool {
        checks.baseline.is_some() && !self.has_baseline
    }

    pub fn note_running(&mut self, thread: u32, kernel: Option<(&'static Site, u64)>) {
        self.running.remove(&thread);
        self.running.extend(kernel.map(|kernel| (thread, kernel)));
    }

    /// What they have written so far cannot be told from this thread's work.
    pub fn running_beside(&self, thread: u32) -> impl Iterator<Item = (&'static Site, u64)> {
        self.running.iter().filter(move |(other, _)| **other != thread).map(|(_, kernel)| *kernel)
    }

    /// With no `checked`, only those whose first values have yet to be noted.
    fn scan(
        &mut self,
        checks: &Checks,
        checked: Option<Checked>,
        may_be_stale: bool,
        reach: &Reach,
    ) -> Result<Option<NonFinite>, Why> {
        let now = reach::now();
        let first_unseen = self.first_unseen.take();
        let Some(from) = checked.map(|_| Key::default()).or(first_unseen) else { return Ok(None) };
        let wants_hashes = checks.fingerprint
            || checked.is_none()
            || !checks.ranges.is_empty()
            || self.tracked.values().any(TrackedArray::has_known_nonfinite);
        let want = if wants_hashes { Want::Fingerprint } else { Want::NonFinite };
        // Copies and resizes carry garbage along, and make no NaN of their own from it.
        let moves_data =
            |site: &Site| site.kind == SiteKind::Copy || site.text().starts_with(b"Kokkos::");
        let garbage: BTreeSet<_> = match checked.and_then(|it| sites::by_id(it.site)) {
            Some(site) if checks.nan.is_some() && moves_data(site) => {
                self.tracked.values().flat_map(TrackedArray::nonfinite_garbage).collect()
            }
            _ => BTreeSet::new(),
        };
        let (awaits_baseline, incoming) = (self.awaits_baseline(checks), self.incoming.addresses());
        let is_due = |it: &&mut TrackedArray| {
            (checks.fingerprint || it.scalar.is_float() || it.limits.is_some())
                && (checked.is_some() || it.is_initial())
                && (it.place == Place::Host
                    || it.hashes.is_none()
                    || it.is_pending
                    || incoming
                        .range(it.found.data..it.found.data + it.found.bytes)
                        .next()
                        .is_some()
                    || reach.may_have_changed(it.found.data, it.scanned))
        };
        let mut due: Vec<_> = self
            .tracked
            .range_mut(from..)
            .map(|(_, tracked)| tracked)
            .filter(is_due)
            .map(|it| (it, [ScanResult::default(); 2]))
            .collect();
        // The program may have forgotten `wakeline_free`.
        due.retain(|(it, _)| {
            let is_doubtful = (it.is_declared || may_be_stale) && it.place == Place::Host;
            !is_doubtful || is_mapped(it.found.data, it.found.bytes)
        });

        // The GPUs come first, since a kernel can write to the host's pinned memory.
        for place in self.contexts.keys().copied().map(Place::Device).chain([Place::Host]) {
            let pieces: Vec<_> = due
                .iter()
                .filter(|(it, _)| it.place == place)
                .flat_map(|(it, _)| it.pieces())
                .collect();
            if !pieces.is_empty() || place != Place::Host {
                // SAFETY: the table's lock keeps them from being freed.
                let results = uninterrupted(|| unsafe { self.scanner.scan(place, &pieces, want) });
                let (results, here) =
                    (results.map_err(why)?, due.iter_mut().filter(|(it, _)| it.place == place));
                here.zip(results.as_chunks().0).for_each(|((_, own), results)| *own = *results);
            }
        }

        checked.filter(|_| checks.fingerprint).map(|checked| self.stream.write(checked));
        let mut first: Option<NonFinite> = None;
        for (tracked, [mut body, tail]) in due {
            if tracked.is_strided() {
                body = scan::of_bytes(&tracked.read(0, 0)?, tracked.scalar, want);
            }
            let is_initial = tracked.is_initial();
            let has_changed = [(0, body), (1, tail)]
                .map(|(at, it)| tracked.hashes.is_none_or(|before| before[at] != it.hash));
            // Once garbage is seen to be overwritten, the same bits count if they come back.
            let hides_one =
                tracked.tail.as_ref().is_some_and(|it| it.nonfinite_garbage().next().is_some());
            if is_initial
                || checks.fingerprint && has_changed[1]
                || has_any(&tail, checks)
                || hides_one
            {
                tracked.read_tail()?;
            }
            if checks.fingerprint {
                log(&mut self.stream, tracked, body, has_changed, is_initial);
                let memory =
                    tracked.found.data..tracked.found.data.saturating_add(tracked.found.bytes);
                let is_pending = incoming.range(memory).next().is_some();
                if std::mem::replace(&mut tracked.is_pending, is_pending) != is_pending {
                    let (array, is_pending) = (tracked.number, is_pending.into());
                    self.stream.write(record::Incoming { array, is_pending });
                }
            }
            let is_left_for_a_kernel = is_initial && tracked.start == InitialState::Unfilled;
            if checks.nan.is_some() && !self.has_found && !is_left_for_a_kernel {
                let is_a_start = is_initial || awaits_baseline;
                let nonfinite = tracked.find_new([body, tail], checks, &garbage)?;
                let may_differ = has_changed.contains(&true) || is_a_start;
                let outside = may_differ.then(|| tracked.find_outside([body, tail], is_a_start));
                match (
                    nonfinite.or(outside.transpose()?.flatten()).filter(|_| !is_a_start),
                    &mut first,
                ) {
                    (Some(other), Some(first)) => first.also.push(other.array),
                    (found, None) => {
                        first = found;
                        self.found_at = [tracked.found.data, tracked.found.bytes];
                    }
                    (None, _) => {}
                }
            }
            (tracked.hashes, tracked.scanned) = (Some([body.hash, tail.hash]), now);
        }

        let Some(Checked { ordinal, .. }) = checked else { return Ok(None) };
        self.has_found |= first.is_some();
        let clean_ordinal = std::mem::replace(&mut self.clean, ordinal);
        Ok(first.map(|first| NonFinite { ordinal, clean_ordinal, ..first }))
    }
}

fn log(
    stream: &mut StreamWriter,
    tracked: &TrackedArray,
    body: ScanResult,
    has_changed: [bool; 2],
    is_initial: bool,
) {
    let TrackedArray { found, length, number: array, namesakes, .. } = tracked;
    let (length, array, namesakes, element) = (*length, *array, *namesakes, tracked.element as u32);
    if tracked.hashes.is_none() {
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
    if let Some(tail) = tracked.tail.as_ref().filter(|_| has_changed[1]) {
        stream.write_with_text(
            record::Tail { written: tail.written, array, reserved: 0 },
            &tail.bytes,
        );
    }
}

impl Arrays {
    /// Gives the first new NaN, without its kernel.
    pub(super) fn check(
        &mut self,
        process: &Process,
        array_options: &ArrayOptions,
        checked: Option<Checked>,
    ) -> Option<NonFinite> {
        if checked.is_some() {
            self.review();
        }
        let mut attempt = || {
            // A scan waits for its own GPU. But a new View's header is read before that, and one GPU
            // can write to another's memory.
            let must_wait = !self.checker.changed.is_empty() || self.checker.contexts.len() > 1;
            let mut contexts = self.checker.contexts.keys().filter(|_| must_wait);
            contexts.try_for_each(|context| Access::Direct.synchronize(*context))?;
            self.update_tracked(process, array_options);
            self.checker.scan(&array_options.checks, checked, self.may_be_stale, &self.reach)
        };
        attempt().unwrap_or_else(|why| {
            let why = why.split(';').next().unwrap_or_default();
            process.warn(Note::CheckFailed(&why));
            None
        })
    }

    /// Brings the tracked into line with the table.
    fn update_tracked(&mut self, process: &Process, array_options: &ArrayOptions) {
        let checker = &mut self.checker;
        for key @ (_, origin, address) in std::mem::take(&mut checker.changed) {
            let live = self.live.get_mut(&(origin, address)).filter(|live| key_of(live) == key);
            let now = live.and_then(|live| {
                Some((live.wanted_at()?, live.describe(self.table, &Access::Direct), live))
            });
            let known = checker.tracked.get(&key).map(|tracked| &tracked.found);
            if known == now.as_ref().map(|(_, found, _)| found) {
                continue;
            }
            let gone = checker.tracked.remove(&key);
            if let Some(gone) = gone
                .as_ref()
                .filter(|gone| array_options.checks.fingerprint && gone.hashes.is_some())
            {
                checker.stream.write(Untracked { array: gone.number });
            }
            let Some((place, found, live)) = now else { continue };
            // Another thread is still making it.
            if origin == Allocate::KOKKOS && !live.is_settled && found.layout == Layout::Headless {
                checker.changed.insert(key);
                continue;
            }
            let (label, Some(tracking)) = (found.label.clone(), live.tracking) else { continue };
            let tracked = TrackedArray::new(
                found,
                &live.entry.allocation.record,
                place,
                tracking.start,
                array_options,
            );
            checker.announce(process, &label, tracked.as_ref().map(|it| it.element));
            if let Some(mut tracked) = tracked {
                checker.numbers += 1;
                (tracked.number, tracked.namesakes) = (checker.numbers, tracking.namesakes);
                if tracking.start == InitialState::Garbage {
                    process.warn(Note::ViewsNotCleared);
                }
                if tracked.is_initial() {
                    checker.first_unseen = checker.first_unseen.into_iter().chain([key]).min();
                }
                checker.tracked.insert(key, tracked);
            }
        }
    }
}
