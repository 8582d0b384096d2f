//! A stretch's report adds up, and adjoining stretches add up to the whole.

use std::collections::{BTreeMap, BTreeSet};

use wakeline_analysis::report::Report;
use wakeline_analysis::{NoStretch, ProcessIndex, Scope, Window};

use super::*;

impl Script {
    fn between(&self, from_ns: u64, to_ns: u64) -> Result<Report, NoStretch> {
        let index = ProcessIndex::read(&self.recording).unwrap();
        index.analyse_window(Scope::default(), Some(Window::Between { from_ns, to_ns }))
    }

    fn stretch(&self, from: u64, to: u64) -> Process {
        self.between(from, to).unwrap().processes.remove(0)
    }
}

/// By row and column, without zeros.
fn sums(processes: &[Process]) -> BTreeMap<(String, usize), u64> {
    let mut sums = BTreeMap::new();
    let mut add = |name: &str, figures: &[u64]| {
        for (column, figure) in figures.iter().enumerate().filter(|(_, it)| **it > 0) {
            *sums.entry((name.to_owned(), column)).or_default() += figure;
        }
    };
    for process in processes {
        assert_eq!(process.rows.iter().map(|it| it.wall_ns).sum::<u64>(), process.wall_ns);
        for row in &process.rows {
            let on_gpu =
                [row.device_ns, row.device_total_ns, row.gpu.as_ref().map(|it| it.operations)];
            let on_host = [row.count, row.total_ns, row.gpu_idle_ns];
            add(
                &row.name,
                &[&columns(row)[..], &on_host, &on_gpu.map(|it| it.unwrap_or(0))].concat(),
            );
        }
        for it in &process.tree {
            add(&format!("node {}", it.name), &[it.count, it.wall_total_ns, it.total_ns]);
        }
        process.gpus.iter().for_each(|it| add("the GPU", &[it.busy_ns, it.operations]));
    }
    sums
}

/// Those of the cuts that lie inside the run, between its start and its end.
fn edges(cuts: BTreeSet<u64>, wall: u64) -> Vec<u64> {
    let inside = BTreeSet::from_iter(cuts.into_iter().map(|it| it * SLOT % wall));
    [0].into_iter().chain(inside.into_iter().filter(|it| *it > 0)).chain([u64::MAX]).collect()
}

#[test]
fn the_example_in_the_manual_is_cut_at_both_edges() {
    let folder = tempfile::tempdir().unwrap();
    let mut script = Script::new(folder.path());
    let a = script.launch("A", [10, 11], 1, [15, 65]);
    let b = script.launch("B", [11, 12], 2, [35, 85]);
    script.span(SiteKind::Region, "CPU work", [12, 40], |_| {});
    script.wait([40, 90], None);
    script.span(SiteKind::Region, "the end", [100, 100], |_| {});
    script.device.write(b);
    script.device.write(a);

    let process = script.stretch(31, 60);
    let figures = |it: &Row| (it.name.clone(), (columns(it), it.total_ns, it.device_ns));
    let expected = [
        ("A", ([0, 10, 0, 7], 0, Some(29))),
        ("B", ([0, 10, 0, 2], 0, Some(25))),
        ("CPU work", ([9, 0, 0, 0], 9, None)),
        ("the wait", ([0; 4], 20, None)),
        ("(unmarked)", ([0; 4], 0, None)),
    ];
    assert_eq!(
        BTreeMap::from_iter(process.rows.iter().map(figures)),
        BTreeMap::from(expected.map(|(name, it)| (name.to_owned(), it)))
    );
    assert_eq!((process.wall_ns, process.gpus[0].busy_ns, process.gpus[0].idle_ns), (29, 29, 0));
    let after = NoStretch::AfterTheEnd { from_ns: 100, end_ns: 100 };
    assert_eq!(script.between(100, 200).err(), Some(after));
}

#[test]
fn a_call_counts_where_it_begins_and_is_timed_only_if_it_is_not_cut() {
    let folder = tempfile::tempdir().unwrap();
    let mut script = Script::new(folder.path());
    for call in [[0, 100], [100, 110], [110, 140], [140, 300]] {
        script.span(SiteKind::Region, "call", call, |_| {});
    }
    let figures = |from, to| {
        let process = script.stretch(from, to);
        let Row { count, total_ns, times, .. } = *row(&process, "call");
        (count, total_ns, times.min_ns, times.max_ns)
    };
    assert_eq!(figures(50, 200), (3, 150, Some(10), Some(30)));
    assert_eq!(figures(100, 140), (2, 40, Some(10), Some(30)));
    assert_eq!(figures(150, 160), (0, 10, None, None));
}

#[test]
fn the_peak_of_a_stretch_starts_from_what_is_held_then() {
    let folder = tempfile::tempdir().unwrap();
    let mut script = Script::new(folder.path());
    for (address, name, bytes, [made, freed]) in
        [(1, "input", 900, [10, 20]), (2, "grid", 100, [30, 40]), (3, "halo", 7, [50, 60])]
    {
        let site = script.site(SiteKind::Allocation, &format!("Host\0{name}"));
        script.memory.write(Allocate {
            time: Ticks(made),
            address,
            bytes,
            site,
            ..Default::default()
        });
        if name != "grid" {
            script.memory.write(Free { time: Ticks(freed), address, ..Free::default() });
        }
    }
    let figures = |from, to| {
        let it = script.stretch(from, to).memory.remove(0);
        (it.peak_bytes, it.peak_at_ns, it.allocations, it.live_bytes, it.at_peak.len())
    };
    assert_eq!(figures(0, 35), (900, 10, 2, 100, 1));
    assert_eq!(figures(35, 45), (100, 35, 0, 100, 1));
    assert_eq!(figures(35, 55), (107, 50, 1, 107, 2));
}

#[test]
fn an_edge_in_the_folded_part_is_moved_and_named() {
    let folder = tempfile::tempdir().unwrap();
    let mut script = Script::new(folder.path());
    (0..10).for_each(|at| script.span(SiteKind::Region, "call", [at * 10, at * 10 + 10], |_| {}));
    script.fold_until(45);
    let shown = |from, to| {
        let report = script.between(from, to).unwrap();
        let stretch = report.stretch.unwrap();
        assert_eq!(row(&report.processes[0], "call").wall_ns, stretch.to_ns - stretch.from_ns);
        let warning = report.warnings.into_iter().find(|it| it.code == "stretch-folded");
        (stretch.from_ns, stretch.to_ns, warning.map(|it| it.message))
    };
    assert_eq!([shown(0, 70), shown(45, 70)], [(0, 70, None), (45, 70, None)]);
    let (from, to, warning) = shown(20, 70);
    assert!((from, to) == (45, 70) && warning.unwrap().contains("20 ns to 45 ns was folded"));
    let (from, to, warning) = shown(20, 30);
    assert!((from, to) == (0, 45) && warning.unwrap().contains("all that was folded: 0 to 45 ns"));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 60, rng_seed: RngSeed::Fixed(23), failure_persistence: None, ..Default::default() })]

    #[test]
    fn adjoining_stretches_add_up_to_the_whole(steps in steps(), cuts in prop::collection::btree_set(0..2000u64, 1..5)) {
        let folder = tempfile::tempdir().unwrap();
        let mut script = Script::new(folder.path());
        perform(&mut script, &steps);
        let whole = script.process();
        let edges = edges(cuts, whole.wall_ns);
        let parts = Vec::from_iter(edges.windows(2).map(|it| script.stretch(it[0], it[1])));
        for (part, edges) in parts.iter().zip(edges.windows(2)) {
            prop_assert_eq!(part.wall_ns, edges[1].min(whole.wall_ns) - edges[0]);
            let on_gpu = part.rows.iter().map(|it| it.exposed_ns + it.hidden_ns).sum::<u64>();
            prop_assert_eq!(on_gpu, part.gpus.first().map_or(0, |it| it.busy_ns));
        }
        prop_assert_eq!(sums(&parts), sums(&[whole]));
    }

    #[test]
    fn what_was_folded_and_the_stretches_after_it_add_up_too(steps in steps(), cuts in prop::collection::btree_set(0..2000u64, 2..5)) {
        let folder = tempfile::tempdir().unwrap();
        let mut script = Script::new(folder.path());
        perform(&mut script, &steps);
        let whole = script.process();
        let edges = edges(cuts, whole.wall_ns);
        prop_assume!(edges.len() > 2);
        script.fold_until(edges[1]);
        let parts = Vec::from_iter(edges.windows(2).map(|it| script.stretch(it[0], it[1])));
        prop_assert_eq!(sums(&parts), sums(&[whole]));
    }
}
