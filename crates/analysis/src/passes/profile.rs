//! From the samples that were charged to rows, to the functions and lines that took the time.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::HashMap;
use wakeline_format::samples::{Sample, StackId, State};
use wakeline_format::sorting::Sorting;

use crate::fold::Sampled;
use crate::fold::samples::{Charge, Whose};
use crate::inputs::stacks::{AGENT, CUT, Origin, Stacks, is_a_runtime};
use crate::report::{FunctionTime, Kind, Process, Profile, Share, Warning, warnings};

/// By own time, and as many again by total.
const FUNCTIONS_KEPT: usize = 200;
const LINES_KEPT: usize = 100;
const SHARES_KEPT: usize = 20;
/// A thread that is this many times less busy than the busiest only helps a runtime.
const LEAST_PART_OF_WORK: u64 = 10;
/// Fewer may be chance, in a process that mostly sleeps.
const LEAST_SAMPLES_OF_WORK: u64 = 5;

/// Leaves the followed thread's charges adding up to the wall time.
pub fn put_on(process: &mut Process, stacks: &Stacks, sampled: &mut Sampled) -> Option<Warning> {
    let period_ns = Some(stacks.samples.setting?.period_ns).filter(|it| *it > 0)?;
    let unmarked = process.tree.iter().position(|node| node.kind == Kind::Unmarked)? as u32;
    scale(&mut sampled.charges, process.wall_ns, unmarked);

    let busy = busy_us_by_thread(&stacks.samples.samples);
    let floor = (period_ns / 1000).saturating_mul(LEAST_SAMPLES_OF_WORK);
    let least = busy.values().max().map(|most| floor.max(most / LEAST_PART_OF_WORK));
    process.working_threads =
        least.map(|least| busy.values().filter(|us| **us >= least).count().max(1) as u64);
    let mut profile = Profile {
        period_ns,
        samples: stacks.samples.samples.iter().filter(|it| it.state != State::Missed).count()
            as u64,
        busy_threads: busy.len() as u64,
        ..Profile::default()
    };
    let [mut followed, mut all] = [(); 2].map(|()| Functions::new(stacks));
    let [mut lines, mut idle] = [(); 2].map(|()| Shares::default());
    // Time in no row, and in code without names.
    let mut stripped = BTreeMap::<&str, u64>::new();
    let mut of_rows = HashMap::<u32, Shares>::default();
    for alike in sampled.charges.chunk_by(|a, b| a.stack == b.stack) {
        let places = stacks.places_of(alike[0].stack);
        let is_our_own = places.first().is_some_and(|it| stacks.function(*it).name == AGENT);
        let line = stacks.users_place(&places).filter(|_| !is_our_own);
        let is_cut = places.iter().any(|it| stacks.function(*it).name == CUT);
        let culprit =
            line.filter(|it| !stacks.place(*it).is_in_library).or(places.first().copied());
        for &Charge { node, state, whose, ns, .. } in alike {
            let culprit = culprit.filter(|_| state != State::Missed);
            if matches!(state, State::Running | State::Kernel) {
                all.add(&places, state, ns);
                profile.all_threads_ns = profile.all_threads_ns.saturating_add(ns);
            }
            if whose == Whose::OtherThread {
                continue;
            }
            let row = sampled.rows_of_nodes.get(node as usize).copied().unwrap_or(0);
            of_rows.entry(row).or_default().add(culprit, ns);
            match state {
                State::Running => profile.running_ns += ns,
                State::Kernel => profile.kernel_ns += ns,
                State::Blocked => profile.blocked_ns += ns,
                State::Missed => continue,
            }
            followed.add(&places, state, ns);
            lines.add(line, ns);
            if let Some(function) = culprit.map(|it| stacks.function(it))
                && (function.origin, node, state) == (Origin::Stripped, unmarked, State::Running)
            {
                *stripped.entry(function.module.as_deref().unwrap_or_default()).or_default() += ns;
            }
            idle.add(culprit.filter(|_| whose == Whose::GpuIdle), ns);
            profile.cut_ns += if is_cut { ns } else { 0 };
        }
    }
    for (at, row) in process.rows.iter_mut().enumerate() {
        let (shares, time) =
            (of_rows.remove(&(at as u32)).unwrap_or_default(), row.host_ns + row.stall_ns);
        if row.kind == Kind::Unmarked {
            profile.unexplained_ns = time - part(time, shares.places.values().sum(), shares.ns);
        }
        let sampled_ns = shares.ns;
        row.sampled = shares.largest(stacks, SHARES_KEPT);
        row.sampled.iter_mut().for_each(|share| share.ns = part(time, share.ns, sampled_ns));
    }
    lines.prefer_users(stacks);
    (profile.lines, profile.gpu_idle) =
        (lines.largest(stacks, LINES_KEPT), idle.largest(stacks, SHARES_KEPT));
    (profile.functions, profile.all_threads) = (followed.largest(), all.largest());
    process.profile = Some(profile);
    const ENOUGH_NS: u64 = 200_000_000;
    stripped.retain(|module, ns| *ns > ENOUGH_NS.max(process.wall_ns / 5) && !is_a_runtime(module));
    // The interpreter's time is told by Python's own frames.
    stripped.retain(|module, _| !module.trim_start_matches("lib").starts_with("python"));
    (!stripped.is_empty()).then(|| warnings::no_symbols(&Vec::from_iter(stripped.into_keys())))
}

fn busy_us_by_thread(samples: &[Sample]) -> HashMap<u32, u64> {
    let mut busy = HashMap::default();
    for sample in samples.iter().filter(|it| matches!(it.state, State::Running | State::Kernel)) {
        *busy.entry(sample.thread).or_default() += u64::from(sample.weight_us);
    }
    busy
}

/// The samples' weights add up to the wall time but for chance. Where they fall far short, the thread
/// was not watched for all of it.
fn scale(charges: &mut Vec<Charge>, wall_ns: u64, unmarked: u32) {
    let followed = |it: &&mut Charge| it.whose != Whose::OtherThread;
    let sum = charges.iter_mut().filter(followed).map(|it| it.ns).fold(0, u64::saturating_add);
    if sum >= wall_ns / 5 * 4 {
        charges.iter_mut().filter(followed).for_each(|it| it.ns = part(wall_ns, it.ns, sum));
    } else {
        let (stack, state, whose) = (StackId::default(), State::Missed, Whose::Followed);
        charges.insert(0, Charge { node: unmarked, stack, state, whose, ns: wall_ns - sum });
    }
}

fn part(time: u64, share: u64, whole: u64) -> u64 {
    (u128::from(time) * u128::from(share.min(whole)) / u128::from(whole.max(1))) as u64
}

#[derive(Default)]
struct Shares {
    places: HashMap<u32, u64>,
    /// With the time that has no place.
    ns: u64,
}

impl Shares {
    fn add(&mut self, place: Option<u32>, ns: u64) {
        place.into_iter().for_each(|place| *self.places.entry(place).or_default() += ns);
        self.ns += ns;
    }

    /// Libraries' lines stay if they have most of the time, as when an installed package is the program.
    fn prefer_users(&mut self, stacks: &Stacks) {
        let is_users = |place: &u32| stacks.place(*place).is_users_line();
        let users: u64 = self.places.iter().filter(|it| is_users(it.0)).map(|it| it.1).sum();
        if users >= self.places.values().sum::<u64>() / 2 {
            self.places.retain(|place, _| is_users(place));
        }
    }

    fn largest(self, stacks: &Stacks, count: usize) -> Vec<Share> {
        let mut all: Vec<_> = self.places.into_iter().collect();
        all.order_by_key(|(place, ns)| (Reverse(*ns), *place));
        let share = |(place, ns): (u32, u64)| {
            let (function, location) = (stacks.function(place), stacks.place(place).location());
            Share { name: function.name.clone(), module: function.module.clone(), location, ns }
        };
        all.into_iter().take(count).map(share).collect()
    }
}

struct Functions<'a> {
    stacks: &'a Stacks,
    times: Vec<FunctionTime>,
    /// For each place, its own time and all the time in which it was its function's innermost.
    of_places: Vec<(u64, u64)>,
    /// The last stack that each function was in, so that recursion counts once.
    seen_in: Vec<u64>,
    added: u64,
}

impl<'a> Functions<'a> {
    fn new(stacks: &'a Stacks) -> Self {
        let (functions, places) = (stacks.functions.len(), stacks.places.len());
        let (times, of_places) = (vec![FunctionTime::default(); functions], vec![(0, 0); places]);
        Self { stacks, times, of_places, seen_in: vec![0; functions], added: 0 }
    }

    fn add(&mut self, places: &[u32], state: State, ns: u64) {
        let add =
            |sum: &mut u64, is_due: bool| *sum = sum.saturating_add(if is_due { ns } else { 0 });
        self.added += 1;
        for (depth, place) in places.iter().enumerate() {
            let function = self.stacks.place(*place).function as usize;
            if std::mem::replace(&mut self.seen_in[function], self.added) != self.added {
                let (time, (own, all)) =
                    (&mut self.times[function], &mut self.of_places[*place as usize]);
                [&mut time.total_ns, all].into_iter().for_each(|sum| add(sum, true));
                [&mut time.self_ns, own].into_iter().for_each(|sum| add(sum, depth == 0));
                add(&mut time.kernel_ns, depth == 0 && state == State::Kernel);
                add(&mut time.blocked_ns, depth == 0 && state == State::Blocked);
            }
        }
    }

    fn largest(mut self) -> Vec<FunctionTime> {
        let mut hottest = vec![(0, 0); self.times.len()];
        for (place, time) in
            self.stacks.places.iter().zip(self.of_places).filter(|it| it.0.line.is_some())
        {
            let function = place.function as usize;
            if time > hottest[function] {
                (hottest[function], self.times[function].location) = (time, place.location());
            }
        }
        let named = self.times.into_iter().zip(&self.stacks.functions);
        let mut all: Vec<_> = (named.filter(|(time, it)| time.total_ns > 0 && it.name != CUT))
            .map(|(time, it)| FunctionTime {
                name: it.name.clone(),
                module: it.module.clone(),
                ..time
            })
            .collect();
        all.order_by_key(|it| Reverse((it.self_ns, it.total_ns)));
        let mut rest = all.split_off(all.len().min(FUNCTIONS_KEPT));
        rest.order_by_key(|it| Reverse(it.total_ns));
        rest.truncate(FUNCTIONS_KEPT);
        rest.order_by_key(|it| Reverse(it.self_ns));
        all.extend(rest);
        all
    }
}
