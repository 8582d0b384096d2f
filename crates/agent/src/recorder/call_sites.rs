//! Finding out where each span is begun from.

use hashbrown::HashTable;
use wakeline_format::log::record::CalledFrom;
use wakeline_format::log::{SiteId, SiteKind};
use wakeline_format::notice::Purpose;

use super::places::{Place, Places, hash, python_place};
use super::process::Process;
use crate::os::guard::guarded;
use crate::os::lock::lock;

/// A recursive program has no end of places.
const MOST_PLACES: usize = 4096;
const MOST_FOR_A_SITE: u32 = 64;
/// A large code calls one function of MPI from many places, and may hang at any of them.
const MOST_FOR_AN_MPI_CALL: u32 = 1024;

/// One thread's.
#[derive(Default)]
pub struct CallSites {
    /// The depth of the program's stack in the present event.
    pub position: usize,
    places: Places,
    by_site: Vec<Seen>,
    /// By place: the site that was last begun there, and where it was begun next. A loop repeats that.
    successors: Vec<(SiteId, Seen)>,
    /// The sites and stacks that are in the log.
    logged: HashTable<(SiteId, u32)>,
    has_given_up: bool,
}

#[derive(Clone, Copy)]
struct Seen {
    last_place: u32,
    stacks: u32,
    /// That place again, in a form that takes no further lookup and no branch: its depth, how many
    /// words above that its return addresses lie, and their sum with Python's hash.
    position: usize,
    offsets: [u16; QUICK_WORDS],
    sum: usize,
}

const NOWHERE: u32 = u32::MAX;
const QUICK_WORDS: usize = 8;

impl Seen {
    const NEVER: Self =
        Self { last_place: NOWHERE, stacks: 0, position: 0, offsets: [0; QUICK_WORDS], sum: 0 };

    /// The thread is at the place, if there is one.
    fn at(self, place: Option<(u32, &Place)>) -> Self {
        let Some((last_place, place)) = place else {
            return Self { stacks: self.stacks, ..Self::NEVER };
        };
        let mut seen = Self { last_place, stacks: self.stacks, ..Self::NEVER };
        let offset = |(at, _): &(usize, usize)| u16::try_from((at - place.position) / 8).ok();
        let is_aligned = place.returns.iter().all(|(at, _)| at % 8 == 0);
        if (1..=QUICK_WORDS).contains(&place.returns.len())
            && is_aligned
            && place.returns.iter().all(|it| offset(it).is_some())
        {
            let offsets = place.returns.iter().filter_map(offset).cycle();
            seen.offsets.iter_mut().zip(offsets).for_each(|(slot, offset)| *slot = offset);
            seen.position = place.position;
            seen.sum = seen.sum_now(place.python);
        }
        seen
    }

    /// Only while the stack is as deep as `position`.
    #[inline(always)]
    fn sum_now(&self, python: u64) -> usize {
        let first = self.position.next_multiple_of(8) as *const usize;
        // SAFETY: these words were in the thread's stack when it was just as deep as it is now.
        let word = |offset: u16| unsafe { first.add(offset.into()).read_volatile() };
        self.offsets.iter().fold(python as usize, |sum, it| sum.wrapping_add(word(*it)))
    }
}

/// How many frames it can take to reach the program's own, for the kinds whose lines are reported.
const fn depth(kind: SiteKind) -> Option<usize> {
    use SiteKind::*;
    match kind {
        Mpi => Some(4),
        Region | For | Reduce | Scan | Copy => Some(QUICK_WORDS),
        DeviceKernel | DeviceCopy | DeviceGraph | DeviceWait => Some(20),
        _ => None,
    }
}

impl CallSites {
    /// Says whether the place may be another than the site's last.
    #[inline(always)]
    pub fn note(&mut self, process: &Process, kind: SiteKind, site: Option<SiteId>) -> bool {
        let (Some(depth), Some(site)) = (depth(kind), site) else { return false };
        let python = python_place();
        let is_as_before = |it: &Seen| it.position == self.position && it.sum_now(python) == it.sum;
        let has_moved =
            !self.by_site.get(site.0 as usize).is_some_and(is_as_before) && !self.has_given_up;
        if has_moved {
            let most = if kind == SiteKind::Mpi { MOST_FOR_AN_MPI_CALL } else { MOST_FOR_A_SITE };
            self.find(process, site, python, depth, most);
        }
        has_moved
    }

    /// Of the site's latest span.
    #[inline]
    pub fn stack(&self, site: SiteId) -> Option<u32> {
        self.last_place(site).map(|place| place.stack)
    }

    fn last_place(&self, site: SiteId) -> Option<&Place> {
        self.places.all.get(self.by_site.get(site.0 as usize)?.last_place as usize)
    }

    #[inline(never)]
    fn find(&mut self, process: &Process, site: SiteId, python: u64, depth: usize, most: u32) {
        if self.last_place(site).is_some_and(|it| it.is_here(self.position, python)) {
            return;
        }
        let at = site.0 as usize;
        let last = self.by_site.get(at).map_or(NOWHERE, |it| it.last_place) as usize;
        if let Some(&(_, next)) = self.successors.get(last).filter(|it| it.0 == site)
            && let Some(place) = self.places.all.get(next.last_place as usize)
            && place.is_here(self.position, python)
        {
            self.by_site[at] = Seen { stacks: self.by_site[at].stacks, ..next };
            return;
        }
        self.search(process, site, python, depth, most);
        if let Some((successor, seen)) = self.successors.get_mut(last).zip(self.by_site.get(at)) {
            *successor = (site, *seen);
        }
    }

    fn search(&mut self, process: &Process, site: SiteId, python: u64, depth: usize, most: u32) {
        let known = self.places.find(self.position, python);
        let is_logged =
            known.is_some_and(|at| self.is_logged((site, self.places.all[at as usize].stack)));
        match self.by_site.get_mut(site.0 as usize) {
            Some(seen) if is_logged || seen.stacks >= most => {
                *seen = seen.at(known.map(|at| (at, &self.places.all[at as usize])))
            }
            seen if known.is_none() && self.places.all.len() >= MOST_PLACES => {
                seen.into_iter().for_each(|seen| *seen = seen.at(None))
            }
            _ => {
                self.has_given_up =
                    guarded(|| self.add(process, site, known, depth)).flatten().is_none()
            }
        }
    }

    fn is_logged(&self, pair: (SiteId, u32)) -> bool {
        self.logged.find(hash(pair), |it| *it == pair).is_some()
    }

    #[cold]
    fn add(
        &mut self,
        process: &Process,
        site: SiteId,
        known: Option<u32>,
        depth: usize,
    ) -> Option<()> {
        let place = known.or_else(|| self.learn(depth))?;
        let (at, stack) = (site.0 as usize, self.places.all[place as usize].stack);
        self.by_site.resize(self.by_site.len().max(at + 1), Seen::NEVER);
        self.by_site[at] = self.by_site[at].at(Some((place, &self.places.all[place as usize])));
        self.by_site[at].stacks += u32::from(known.is_none() || !self.is_logged((site, stack)));
        if !self.is_logged((site, stack)) {
            self.logged.insert_unique(hash((site, stack)), (site, stack), |it| hash(*it));
            lock(&process.catalog).stream().write(CalledFrom { site, stack });
        }
        Some(())
    }

    /// The stack of the present event, which is no span.
    pub fn stack_here(&mut self, depth: usize) -> Option<u32> {
        let known = self.places.find(self.position, python_place());
        let may_learn = !self.has_given_up && self.places.all.len() < MOST_PLACES;
        let at = known.or_else(|| may_learn.then(|| guarded(|| self.learn(depth)))??)?;
        Some(self.places.all[at as usize].stack)
    }

    fn learn(&mut self, depth: usize) -> Option<u32> {
        let place = Place::ask(self.position, depth, Purpose::Span);
        self.has_given_up = place.is_none();
        self.successors.push((SiteId::NONE, Seen::NEVER));
        Some(self.places.add(place?))
    }
}
