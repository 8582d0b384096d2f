//! The ranks of an MPI job, side by side.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::report::{End, Kind, Process};
use crate::summary::{Name, Share};

/// A kernel that costs the job less than this share of its time is not worth naming.
const NOTICEABLE: f64 = 0.01;

#[derive(Debug, Serialize)]
pub struct Job {
    /// As the launcher gave it, or else the highest rank and one.
    pub size: u64,
    pub recorded: Ranks,
    pub missing: Ranks,
    pub programs: Vec<Program>,
    pub first_failed: Option<u32>,
    pub places: Vec<Place>,
    pub wall: Spread,
    /// Of the time in MPI calls, but for starting and ending.
    pub mpi: Option<Spread>,
    /// The largest mean first.
    pub rows: Vec<JobRow>,
    /// The kernel whose slowest rank is furthest behind the mean.
    pub holding_up: Option<JobRow>,
}

/// Ascending runs, each as its first and last rank.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ranks(pub Vec<(u32, u32)>);

#[derive(Debug, Serialize)]
pub struct Program {
    pub program: String,
    pub ranks: Ranks,
}

/// Ranks that ended in the same way with the same rows open.
#[derive(Debug, Serialize)]
pub struct Place {
    pub ranks: Ranks,
    pub end: End,
    pub open: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct JobRow {
    pub name: String,
    pub kind: Kind,
    /// How many ranks have it. The others count as zero.
    pub ranks: u64,
    pub count: u64,
    pub bytes: Option<u64>,
    #[serde(flatten)]
    pub wall: Spread,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Spread {
    pub min_ns: u64,
    pub min_rank: u32,
    pub mean_ns: u64,
    pub max_ns: u64,
    pub max_rank: u32,
    /// How far the maximum is above the mean, as a share of the mean.
    pub imbalance: f64,
}

/// The process that stands for each rank. A rank's scripts and children inherit its number, so it is
/// the one with the most time on rows.
pub fn by_rank(processes: &[Process]) -> BTreeMap<u32, &Process> {
    let mut ranks = BTreeMap::<u32, &Process>::new();
    for process in processes {
        if let Some(rank) = process.rank {
            let chosen = ranks.entry(rank).or_insert(process);
            if process.marked_ns > chosen.marked_ns {
                *chosen = process;
            }
        }
    }
    ranks
}

impl Job {
    /// `None` with fewer than two ranks.
    pub(crate) fn of(processes: &[Process], tallies: Tallies) -> Option<Self> {
        let ranks = Some(by_rank(processes)).filter(|ranks| ranks.len() > 1)?;
        let numbers: Vec<u32> = ranks.keys().copied().collect();
        let last = (ranks.values().filter_map(|it| it.ranks?.checked_sub(1)))
            .chain(numbers.last().copied())
            .max()?;
        let recorded = Ranks::from_ascending(numbers.iter().copied());
        let mut walls = Tally::default();
        ranks.values().zip(0..).for_each(|(it, place)| walls.add(&numbers, place, it.wall_ns));
        let (wall, mpi) = (walls.spread(&numbers), tallies.mpi.spread(&tallies.ranks));
        let rows = tallies.into_rows();
        let holding_up = (rows.iter())
            .filter(|row| row.kind.is_kernel() || row.kind == Kind::Kernel)
            .filter(|row| row.wall.excess_ns() as f64 > NOTICEABLE * wall.max_ns as f64)
            .max_by_key(|row| row.wall.excess_ns())
            .cloned();
        let program = |it: &Process| it.command.first().cloned().unwrap_or_default();
        let place = |it: &Process| (end_key(it.end), it.open.clone());
        Some(Self {
            size: u64::from(last) + 1,
            missing: recorded.complement(last),
            recorded,
            programs: grouped(&ranks, program)
                .map(|(ranks, first)| Program { program: program(first), ranks })
                .collect(),
            first_failed: (ranks.iter().filter(|(_, process)| failed_by_itself(process)))
                .min_by_key(|(_, it)| it.start_ns.saturating_add(it.wall_ns))
                .map(|(rank, _)| *rank),
            places: grouped(&ranks, place)
                .map(|(ranks, first)| Place { ranks, end: first.end, open: first.open.clone() })
                .collect(),
            wall,
            mpi: (mpi.max_ns > 0).then_some(mpi),
            rows,
            holding_up,
        })
    }

    pub fn place_of(&self, rank: u32) -> Option<&Place> {
        self.places.iter().find(|place| place.ranks.contains(rank))
    }
}

/// Launchers and batch systems stop ranks with these signals, so they tell nothing about the cause.
/// Their SIGKILL takes the supervisor too. One that was seen was meant for that rank alone.
fn failed_by_itself(process: &Process) -> bool {
    const HUP_INT_TERM: [i32; 3] = [1, 2, 15];
    process.gpu_fault.is_some()
        || process.open.last().is_some_and(|name| name == "MPI_Abort")
        || match process.end {
            End::Exit { code } => code != 0,
            End::Signal { signal } => !HUP_INT_TERM.contains(&signal),
            End::Running | End::Unknown => false,
        }
}

fn end_key(end: End) -> (u8, i32) {
    match end {
        End::Exit { code } => (0, code),
        End::Signal { signal } => (1, signal),
        End::Running => (2, 0),
        End::Unknown => (3, 0),
    }
}

/// Each group with its first process. The smallest comes first, as the odd ones out are what one looks for.
fn grouped<'a, K: Ord>(
    ranks: &BTreeMap<u32, &'a Process>,
    key: impl Fn(&Process) -> K,
) -> impl Iterator<Item = (Ranks, &'a Process)> {
    let mut groups = BTreeMap::<K, (Ranks, &Process)>::new();
    for (rank, process) in ranks {
        groups.entry(key(process)).or_insert((Ranks::default(), process)).0.push(*rank);
    }
    let mut groups: Vec<_> = groups.into_values().collect();
    groups.sort_by_cached_key(|(ranks, first)| (ranks.count(), first.rank));
    groups.into_iter()
}

/// The rows of the ranks so far, in memory that does not grow with their number.
#[derive(Default)]
pub(crate) struct Tallies {
    ranks: Vec<u32>,
    rows: HashMap<(Name, Kind), (Tally, u64, Option<u64>)>,
    mpi: Tally,
}

/// Times of some of the ranks. The others count as zero.
#[derive(Default)]
struct Tally {
    ranks: usize,
    sum: u128,
    min: Option<(u64, u32)>,
    max: Option<(u64, Reverse<u32>)>,
}

impl Tallies {
    /// In ascending order of rank.
    pub fn add(&mut self, rank: u32, rows: Vec<Share>) {
        self.ranks.push(rank);
        let (place, mut in_mpi) = (self.ranks.len() - 1, 0u64);
        for Share(name, kind, calls, wall, moved) in rows {
            if kind == Kind::Mpi && !name.starts_with("MPI_Init") && name != "MPI_Finalize" {
                in_mpi = in_mpi.saturating_add(wall);
            }
            let (tally, count, bytes) = self.rows.entry((name, kind)).or_default();
            tally.add(&self.ranks, place, wall);
            *count = count.saturating_add(calls);
            *bytes = moved.map(|moved| moved.saturating_add(bytes.unwrap_or(0))).or(*bytes);
        }
        self.mpi.add(&self.ranks, place, in_mpi);
    }

    fn into_rows(self) -> Vec<JobRow> {
        let row = |((name, kind), (tally, count, bytes)): ((Name, _), (Tally, _, _))| JobRow {
            name: name.into_string(),
            kind,
            ranks: tally.ranks as u64,
            count,
            bytes,
            wall: tally.spread(&self.ranks),
        };
        let mut rows: Vec<_> = self.rows.into_iter().map(row).collect();
        rows.sort_by_cached_key(|row| (Reverse(row.wall.mean_ns), row.name.clone(), row.kind));
        rows
    }
}

impl Tally {
    /// `place` is the rank's among `ranks`, and ascends.
    fn add(&mut self, ranks: &[u32], place: usize, ns: u64) {
        self.min = self.with_absent(&ranks[..place]).into_iter().chain([(ns, ranks[place])]).min();
        self.max = self.max.max(Some((ns, Reverse(ranks[place]))));
        (self.ranks, self.sum) = (self.ranks + 1, self.sum + u128::from(ns));
    }

    /// The least, counting the first of these ranks that was passed over. Until one is, all come in turn.
    fn with_absent(&self, ranks: &[u32]) -> Option<(u64, u32)> {
        self.min.into_iter().chain(ranks.get(self.ranks).map(|absent| (0, *absent))).min()
    }

    fn spread(&self, ranks: &[u32]) -> Spread {
        let (min_ns, min_rank) = self.with_absent(ranks).unwrap_or_default();
        let (max_ns, max_rank) =
            self.max.filter(|(ns, _)| *ns > 0).map_or((0, min_rank), |(ns, rank)| (ns, rank.0));
        let mean_ns = ((self.sum / ranks.len().max(1) as u128) as u64).min(max_ns);
        let imbalance = if self.sum == 0 {
            0.0
        } else {
            max_ns as f64 * ranks.len() as f64 / self.sum as f64 - 1.0
        };
        Spread { min_ns, min_rank, mean_ns, max_ns, max_rank, imbalance: imbalance.max(0.0) }
    }
}

impl Spread {
    pub fn excess_ns(&self) -> u64 {
        self.max_ns - self.mean_ns
    }
}

impl Ranks {
    pub fn from_ascending(ranks: impl IntoIterator<Item = u32>) -> Self {
        let mut runs = Self::default();
        ranks.into_iter().for_each(|rank| runs.push(rank));
        runs
    }

    pub(crate) fn push(&mut self, rank: u32) {
        match self.0.last_mut() {
            Some((_, last)) if last.checked_add(1) == Some(rank) => *last = rank,
            _ => self.0.push((rank, rank)),
        }
    }

    pub fn contains(&self, rank: u32) -> bool {
        self.0.iter().any(|(first, last)| (*first..=*last).contains(&rank))
    }

    pub fn count(&self) -> u64 {
        self.0.iter().map(|(first, last)| u64::from(last - first) + 1).sum()
    }

    /// The other ranks from 0 to `last`.
    fn complement(&self, last: u32) -> Self {
        let starts = [Some(0)].into_iter().chain(self.0.iter().map(|run| run.1.checked_add(1)));
        let ends = self.0.iter().map(|run| run.0.checked_sub(1)).chain([Some(last)]);
        let gaps = starts.zip(ends).filter_map(|(start, end)| start.zip(end));
        Self(gaps.filter(|(start, end)| start <= end).collect())
    }
}

/// "rank 1", or "ranks 0, 2–511".
impl std::fmt::Display for Ranks {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        const RUNS_SHOWN: usize = 12;
        out.write_str(if self.count() == 1 { "rank" } else { "ranks" })?;
        for (index, (first, last)) in self.0.iter().take(RUNS_SHOWN).enumerate() {
            write!(out, "{} {first}", if index == 0 { "" } else { "," })?;
            if first != last {
                write!(out, "–{last}")?;
            }
        }
        match self.0.get(RUNS_SHOWN..) {
            Some(rest @ [_, ..]) => write!(out, " and {} more", Self(rest.into()).count()),
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::{btree_map, btree_set};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), ..Default::default() })]

        #[test]
        fn every_rank_is_recorded_or_missing(ranks in btree_set(0..40u32, 0..40), last in 39..45u32) {
            let missing = Ranks::from_ascending(ranks.iter().copied()).complement(last);
            prop_assert_eq!(missing, Ranks::from_ascending((0..=last).filter(|it| !ranks.contains(it))));
        }

        #[test]
        fn a_rank_without_the_row_counts_as_zero(
            times in btree_map(0..20u32, proptest::option::of(0..u64::MAX), 1..20),
        ) {
            let ranks: Vec<_> = times.keys().copied().collect();
            let (mut sparse, mut dense) = (Tally::default(), Tally::default());
            for (place, ns) in times.values().enumerate() {
                ns.iter().for_each(|ns| sparse.add(&ranks, place, *ns));
                dense.add(&ranks, place, ns.unwrap_or(0));
            }
            let spread = sparse.spread(&ranks);
            prop_assert_eq!(spread, dense.spread(&ranks));
            prop_assert!(spread.min_ns <= spread.mean_ns && spread.mean_ns <= spread.max_ns);
        }
    }

    #[test]
    fn ranks_read_as_runs() {
        let text = |ranks: Vec<u32>| Ranks::from_ascending(ranks).to_string();
        assert_eq!(text(vec![1]), "rank 1");
        assert_eq!(text([0].into_iter().chain(2..512).collect()), "ranks 0, 2–511");
        assert!(text((0..100).step_by(2).collect()).ends_with("20, 22 and 38 more"));
        assert_eq!(
            Ranks::from_ascending([0, u32::MAX]).complement(u32::MAX).0,
            [(1, u32::MAX - 1)]
        );
    }
}
