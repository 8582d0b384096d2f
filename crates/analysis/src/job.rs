//! The ranks of an MPI job, side by side.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::HashMap;
use serde::Serialize;

use crate::report::{End, Kind, Process};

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
    /// The largest mean first.
    pub rows: Vec<JobRow>,
    /// The kernel whose slowest rank is furthest behind the mean.
    pub holding_up: Option<JobRow>,
}

/// Ascending runs, each as its first and last rank.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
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
            if process.marked_ns() > chosen.marked_ns() {
                *chosen = process;
            }
        }
    }
    ranks
}

impl Job {
    /// `None` with fewer than two ranks.
    pub fn of(processes: &[Process]) -> Option<Self> {
        let ranks = Some(by_rank(processes)).filter(|ranks| ranks.len() > 1)?;
        let numbers: Vec<u32> = ranks.keys().copied().collect();
        let last = (ranks.values().filter_map(|it| it.job_size?.checked_sub(1)))
            .chain(numbers.last().copied())
            .max()?;
        let recorded = Ranks::from_ascending(numbers.iter().copied());
        let walls: Vec<_> = ranks.iter().map(|(rank, it)| (*rank, it.wall_ns)).collect();
        let (wall, rows) = (Spread::over(&numbers, &walls), rows(&ranks, &numbers));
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
                .min_by_key(|(_, it)| it.started_unix_ns.saturating_add(it.wall_ns))
                .map(|(rank, _)| *rank),
            places: grouped(&ranks, place)
                .map(|(ranks, first)| Place { ranks, end: first.end, open: first.open.clone() })
                .collect(),
            wall,
            rows,
            holding_up,
        })
    }
}

/// Launchers and batch systems stop ranks with these signals, so they tell nothing about the cause.
fn failed_by_itself(process: &Process) -> bool {
    const HUP_INT_KILL_TERM: [i32; 4] = [1, 2, 9, 15];
    process.gpu_fault.is_some()
        || match process.end {
            End::Exit { code } => code != 0,
            End::Signal { signal } => !HUP_INT_KILL_TERM.contains(&signal),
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

fn rows(ranks: &BTreeMap<u32, &Process>, numbers: &[u32]) -> Vec<JobRow> {
    #[derive(Default)]
    struct Tally {
        count: u64,
        walls: Vec<(u32, u64)>,
    }
    let mut tallies = HashMap::<(&str, Kind), Tally>::default();
    for (rank, process) in ranks {
        for row in process.rows.iter().filter(|row| row.kind != Kind::Section) {
            let tally = tallies.entry((&row.name, row.kind)).or_default();
            tally.count = tally.count.saturating_add(row.count);
            match tally.walls.last_mut() {
                // The same row in another context.
                Some((last, ns)) if last == rank => *ns = ns.saturating_add(row.wall_ns),
                _ => tally.walls.push((*rank, row.wall_ns)),
            }
        }
    }
    let row = |((name, kind), Tally { count, walls }): ((&str, Kind), Tally)| JobRow {
        name: name.into(),
        kind,
        ranks: walls.len() as u64,
        count,
        wall: Spread::over(numbers, &walls),
    };
    let mut rows: Vec<_> = tallies.into_iter().map(row).collect();
    rows.sort_by_cached_key(|row| (Reverse(row.wall.mean_ns), row.name.clone(), row.kind));
    rows
}

impl Spread {
    /// Both are in ascending order of rank, and a rank with no time counts as zero.
    fn over(ranks: &[u32], times: &[(u32, u64)]) -> Self {
        let matching = ranks.iter().zip(times).take_while(|(rank, (has, _))| *rank == has).count();
        let all = || times.iter().copied().chain(ranks.get(matching).map(|absent| (*absent, 0)));
        let (min_rank, min_ns) = all().min_by_key(|(rank, ns)| (*ns, *rank)).unwrap_or_default();
        let (max_rank, max_ns) =
            all().max_by_key(|(rank, ns)| (*ns, Reverse(*rank))).unwrap_or_default();
        let sum: u128 = times.iter().map(|(_, ns)| u128::from(*ns)).sum();
        let mean_ns = (sum / ranks.len().max(1) as u128) as u64;
        let imbalance =
            if sum == 0 { 0.0 } else { max_ns as f64 * ranks.len() as f64 / sum as f64 - 1.0 };
        Self { min_ns, min_rank, mean_ns, max_ns, max_rank, imbalance: imbalance.max(0.0) }
    }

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

    fn push(&mut self, rank: u32) {
        match self.0.last_mut() {
            Some((_, last)) if last.checked_add(1) == Some(rank) => *last = rank,
            _ => self.0.push((rank, rank)),
        }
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
            let sparse: Vec<_> = times.iter().filter_map(|(rank, ns)| Some((*rank, (*ns)?))).collect();
            let dense: Vec<_> = times.iter().map(|(rank, ns)| (*rank, ns.unwrap_or(0))).collect();
            let spread = Spread::over(&ranks, &sparse);
            prop_assert_eq!(spread, Spread::over(&ranks, &dense));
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
