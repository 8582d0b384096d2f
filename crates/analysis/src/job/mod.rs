//! The ranks of an MPI job, side by side.

mod ranks;
mod tallies;

use std::collections::BTreeMap;

use serde::Serialize;

use crate::report::{End, Kind, Process};

pub use ranks::Ranks;
pub(crate) use tallies::Tallies;
use tallies::Tally;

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
        let (wall, mpi) = (walls.spread(&numbers), tallies.in_mpi());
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

impl Spread {
    pub fn excess_ns(&self) -> u64 {
        self.max_ns - self.mean_ns
    }
}
