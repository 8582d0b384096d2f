//! Which candidate counts the steps. `docs/steps.md` gives the rules with examples.

use std::cmp::Reverse;

use num_integer::Integer;

use super::candidate::{Beat, Candidate};
use super::history::Past;
use super::series::Series;
use crate::fold::tree::NodeId;
use crate::report::{CountedBy, Kind};

const FEWEST_STEPS: u64 = 5;
const FEWEST_STEPS_OF_A_REGION: u64 = 3;
/// The stages of a step, or a box's faces. What is rarer than that is output or the like.
const MOST_CALLS_IN_A_STEP: u64 = 6;
/// Imports and a GPU's start can take a hundred times as long as a short trial's loop.
const NEVER_BRIEF_NS: u64 = 10_000_000;

pub struct MainLoop {
    pub name: String,
    pub kind: Kind,
    pub counted_by: CountedBy,
    pub series: Series,
    pub end: u64,
    pub has_ended: bool,
}

/// One way to count: by a candidate's calls or by its bursts.
#[derive(Clone, Copy)]
struct Way {
    candidate: usize,
    counted_by: CountedBy,
    kind: Kind,
    node: NodeId,
    parent: NodeId,
    count: u64,
    start: u64,
    /// How long its loop lasts, without calls that stray far from it.
    cover: u64,
    busy: u64,
}

pub fn main_loop(mut candidates: Vec<Candidate>, past: Past) -> Option<MainLoop> {
    let mut ways = ways(&candidates, past);
    keep_longest_loop(&mut ways);
    let way = choose(&ways)?;
    // A loop of set-up before work that has none is no main loop.
    let is_brief = way.cover < (past.now / 100).min(NEVER_BRIEF_NS);
    if is_brief || way.cover < past.now.saturating_sub(way.start) / 20 {
        return None;
    }

    let own = &candidates[way.candidate];
    let has_ended = own.ended >= own.calls.latest;
    let end = if has_ended { last_end(way, &ways, &candidates).min(past.now) } else { past.now };

    let Candidate { calls, bursts, .. } = candidates.swap_remove(way.candidate);
    let series = if way.counted_by == CountedBy::Bursts { bursts? } else { calls };
    let name = &past.tree.rows[past.tree.nodes[way.node.0 as usize].row.0 as usize].name;
    let name = if way.counted_by == CountedBy::Labels { unnumbered(name) } else { name.clone() };
    Some(MainLoop { name, kind: way.kind, counted_by: way.counted_by, series, end, has_ended })
}

/// The last step goes on as long as the rows of every step do. One that was called once for each step
/// counts however late it ends. The others may be called again after the loop, so they must end soon.
fn last_end(main: Way, ways: &[Way], candidates: &[Candidate]) -> u64 {
    let ended = |it: &Way| candidates[it.candidate].ended;
    let peers = || ways.iter().filter(|it| it.parent == main.parent && it.count + 2 >= main.count);
    let in_step = peers().filter(|it| it.count == main.count && it.start >= main.start);
    let certain = in_step.map(ended).fold(0, u64::max);
    let limit = certain.saturating_add(2 * (main.cover / main.count));
    peers().map(ended).filter(|it| *it <= limit).fold(certain, u64::max)
}

fn ways(candidates: &[Candidate], Past { tree, .. }: Past) -> Vec<Way> {
    let mut ways = Vec::new();
    for (candidate, it) in candidates.iter().enumerate() {
        let node = tree.nodes[it.node.0 as usize];
        let kind = tree.rows[node.row.0 as usize].kind;
        let (counted_by, fewest) = match it.beat {
            Beat::Label(_) => (CountedBy::Labels, FEWEST_STEPS),
            Beat::GpuStart => (CountedBy::GpuStarts, FEWEST_STEPS),
            Beat::Call if kind == Kind::Region => (CountedBy::Calls, FEWEST_STEPS_OF_A_REGION),
            _ => (CountedBy::Calls, FEWEST_STEPS),
        };
        let way = |series: &Series, counted_by| Way {
            candidate,
            counted_by,
            kind,
            node: it.node,
            parent: node.parent,
            count: series.count(),
            start: series.start,
            cover: series.trimmed_mean().saturating_mul(series.count()),
            busy: it.busy.max(node.device.unwrap_or(0)),
        };
        let calls = way(&it.calls, counted_by);
        let bursts = it.bursts.as_ref().map(|series| way(series, CountedBy::Bursts));
        ways.extend(Some(calls).filter(|it| it.count >= fewest));
        ways.extend(
            bursts.filter(|it| it.count >= FEWEST_STEPS && it.count <= calls.count / 2 + 1),
        );
    }
    ways
}

fn keep_longest_loop(ways: &mut Vec<Way>) {
    let is_on_gpu = |it: &Way| it.counted_by == CountedBy::GpuStarts;
    let longest = |on_gpu: bool| {
        ways.iter().filter(|it| is_on_gpu(it) == on_gpu).map(|it| it.cover).max().unwrap_or(0)
    };
    let runs_ahead = longest(false) < longest(true) / 5 * 4;
    let least = (longest(runs_ahead) / 5 * 3).max(1);
    ways.retain(|it| is_on_gpu(it) == runs_ahead && it.cover >= least);

    // A few runs of a loop are not its steps.
    let all = ways.clone();
    ways.retain(|outer| {
        let is_its_loop = |it: &Way| it.count / outer.count > MOST_CALLS_IN_A_STEP;
        outer.count >= FEWEST_STEPS
            || !all.iter().any(|it| it.parent == outer.node && is_its_loop(it))
    });
}

fn choose(ways: &[Way]) -> Option<Way> {
    let singly = || ways.iter().filter(|it| it.counted_by != CountedBy::Bursts);
    let has_mpi = singly().any(|it| it.kind == Kind::Mpi);
    // An outer row has the time of those inside it. The time in MPI is mostly that of other ranks.
    let works = |it: &&Way| it.kind != Kind::Mpi && (!has_mpi || it.busy >= it.cover / 20);
    let busiest = singly().filter(works).max_by_key(|it| (it.busy, Reverse(it.start)));
    let leader = busiest.or_else(|| singly().max_by_key(|it| (it.count, Reverse(it.start))))?;
    let peers: Vec<_> = ways.iter().filter(|it| it.parent == leader.parent).copied().collect();
    let matters = |it: &&Way| it.kind != Kind::Mpi && it.busy >= leader.busy / 10;
    let most_often = peers.iter().filter(matters).map(|it| it.count).max();
    let mut count = most_often.unwrap_or(0).max(leader.count);
    while let Some(outer) = enclosing(count, &peers) {
        count = outer.count;
        // With MPI alone, anything rarer is as likely to be a neighbour list as a step.
        if busiest.is_none() {
            break;
        }
    }

    // A row that is also called once before the loop is outvoted.
    let class = || peers.iter().filter(|it| it.count.abs_diff(count) <= slack(count, 2));
    let votes = |way: &Way| class().filter(|it| it.count == way.count).count();
    let rank = |it: &&Way| {
        let is_the_body = it.kind == Kind::Region && it.busy >= it.cover / 2;
        let is_plain = (it.counted_by != CountedBy::Bursts, it.kind != Kind::Mpi);
        (is_plain, votes(it), is_the_body, Reverse(it.count), Reverse(it.start))
    };
    class().max_by_key(rank).copied()
}

/// The loop around one that runs `count` times.
fn enclosing(count: u64, peers: &[Way]) -> Option<&Way> {
    let is_rows = |it: &&Way| it.counted_by != CountedBy::Bursts && it.kind != Kind::Mpi;
    let has_stages =
        |outer: &Way| calls_in_each(outer, count).is_some_and(|it| it <= MOST_CALLS_IN_A_STEP);
    // Rows that run 11 and 5 times in each of its turns have no shorter period in common.
    let is_the_period = |outer: &Way| {
        let mut others =
            peers.iter().filter(is_rows).filter_map(|it| calls_in_each(outer, it.count));
        calls_in_each(outer, count).is_some_and(|own| others.any(|other| own.gcd(&other) == 1))
    };
    // A step's rows come before and after its solver. Those of output are all on one side.
    let holds_a_solver = |outer: &Way| {
        let rows = |count| peers.iter().filter(is_rows).filter(move |it| it.count == count);
        rows(count).map(|it| it.start).min().is_some_and(|solver| {
            outer.count <= count / 2
                && rows(outer.count).any(|it| it.start < solver)
                && rows(outer.count).any(|it| it.start > solver)
        })
    };
    let around = peers.iter().filter(|it| it.count >= FEWEST_STEPS || it.kind == Kind::Region);
    around
        .filter(|it| has_stages(it) || is_the_period(it) || holds_a_solver(it))
        .max_by_key(|it| it.count)
}

/// How many of `count` calls fall into each turn of a loop, if that is a whole number above 1.
fn calls_in_each(outer: &Way, count: u64) -> Option<u64> {
    let calls = (count + outer.count / 2) / outer.count;
    let is_whole = count.abs_diff(calls * outer.count) <= slack(outer.count, calls + 2);
    (calls > 1 && is_whole).then_some(calls)
}

/// By how many calls two counts may differ, for calls before the loop and a last step that was cut short.
fn slack(count: u64, most: u64) -> u64 {
    (count / 8).min(most)
}

/// `step 17` becomes `step #`.
fn unnumbered(name: &str) -> String {
    let mut letters: Vec<_> =
        name.chars().map(|it| if it.is_ascii_digit() { '#' } else { it }).collect();
    letters.dedup_by(|a, b| *a == '#' && *b == '#');
    letters.into_iter().collect()
}
