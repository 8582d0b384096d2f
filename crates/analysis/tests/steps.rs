//! The main loop of logs that are written with chosen times.

use std::path::Path;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use wakeline_analysis::report::{CountedBy, ExtraTime, Report, Steps};
use wakeline_analysis::{Compactor, analyse};
use wakeline_format::clock::{Clock, ClockPair, Ticks};
use wakeline_format::folder::Recording;
use wakeline_format::log::record::{Caller, Site};
use wakeline_format::log::{Lane, LogFile, Role, SiteId, SiteKind, StreamWriter};
use wakeline_format::metadata::{Metadata, Run};

const MS: u64 = 1_000_000;

/// One thread, on a clock that moves only when it is told to.
struct Program {
    recording: Recording,
    catalog: StreamWriter,
    thread: StreamWriter,
    sites: std::collections::HashMap<String, SiteId>,
    now: u64,
    _folder: tempfile::TempDir,
}

impl Program {
    fn of(write: impl FnOnce(&mut Self)) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let recording = Recording::create(folder.path(), &Run::new(Vec::new())).unwrap();
        let path = recording.add_process(&Metadata::default()).unwrap().log_path();
        let log = LogFile::create(&path, Clock::Monotonic, ClockPair::default(), None).unwrap();
        let [catalog, thread] =
            [Role::Catalog, Role::Thread].map(|role| StreamWriter::new(log.clone(), role, 0));
        let sites = Default::default();
        let mut program = Self { recording, catalog, thread, sites, now: 0, _folder: folder };
        write(&mut program);
        program
    }

    fn span(&mut self, kind: SiteKind, lane: Lane, name: &str, inside: impl FnOnce(&mut Self)) {
        let id = SiteId(self.sites.len() as u32);
        let site = *self.sites.entry(name.into()).or_insert_with(|| {
            self.catalog
                .write_with_text(Site { id, kind: kind as u32, context: 0 }, name.as_bytes());
            id
        });
        self.thread.begin(Ticks(self.now), site, lane);
        inside(self);
        self.thread.end(Ticks(self.now), lane);
    }

    fn region(&mut self, name: &str, inside: impl FnOnce(&mut Self)) {
        self.span(SiteKind::Region, Lane::API_REGION, name, inside);
    }

    fn kernel(&mut self, name: &str, ns: u64) {
        self.span(SiteKind::For, Lane::KERNEL, name, |it| it.now += ns);
    }

    fn mpi(&mut self, name: &str, stack: u32) {
        self.span(SiteKind::Mpi, Lane::MPI, name, |it| {
            it.thread.write(Caller { stack });
            it.now += 1000;
        });
    }

    fn report(&self) -> Report {
        analyse(&self.recording).unwrap()
    }

    fn steps(&self) -> Steps {
        self.report().processes.remove(0).steps.expect("a main loop")
    }

    fn counts(&self) -> (String, u64) {
        let steps = self.steps();
        (steps.name, steps.count)
    }

    fn drifts(&self) -> bool {
        self.report().findings.iter().any(|it| it.code == "step-drift")
    }

    fn fold(&self, at: u64) {
        let (run, own) = (Run::default(), &self.recording.processes().unwrap()[0]);
        let compactor = Compactor { recording: &self.recording, run: &run, samples: Path::new("") };
        compactor.fold(own, |_| Some(ClockPair { ticks: Ticks(at), monotonic_ns: at })).unwrap();
    }
}

/// Steps count from 1.
fn looping(steps: u64, mut body: impl FnMut(&mut Program, u64)) -> Program {
    Program::of(|it| (1..=steps).for_each(|step| body(it, step)))
}

fn blamed(rows: &[ExtraTime]) -> Vec<(&str, u64)> {
    rows.iter().map(|it| (&*it.name, it.extra_ns)).collect()
}

#[test]
fn warm_up_and_outliers_stand_apart_and_their_rows_are_named() {
    let steps = looping(5000, |it, step| {
        it.region("step", |it| {
            it.kernel("flux", if step <= 3 { 56 * MS } else { 6 * MS });
            it.kernel("update", if step == 40 { 44 * MS } else { 4 * MS });
        });
        if step == 3000 {
            it.region("write", |it| it.now += 500 * MS);
        }
    })
    .steps();
    assert_eq!((steps.count, steps.warm_up, steps.steady_from_ns), (5000, 3, 180 * MS));
    assert_eq!((steps.mean_ns, steps.outlier_count), (10 * MS + 540 * MS / 4997, 2));
    assert!(steps.median_ns.abs_diff(10 * MS) < MS / 10 && steps.drift.is_none());
    assert_eq!(blamed(&steps.warm_up_rows), [("flux", 150 * MS)]);
    let outliers = steps.outliers.iter().map(|it| (it.step, it.wall_ns, blamed(&it.rows)));
    assert_eq!(
        Vec::from_iter(outliers),
        [(3000, 510 * MS, vec![("write", 500 * MS)]), (40, 50 * MS, vec![("update", 40 * MS)])]
    );
}

#[test]
fn an_outlier_among_steps_of_many_calls_has_its_row() {
    let steps = looping(12, |it, step| {
        it.region("step", |it| {
            it.kernel("remesh", if step == 8 { 90 * MS } else { 0 });
            (0..5000).for_each(|_| it.kernel("patch", 2000));
        });
    })
    .steps();
    assert_eq!(blamed(&steps.outliers[0].rows), [("remesh", 90 * MS)]);
}

#[test]
fn a_slow_last_step_has_all_of_its_time_and_none_of_a_later_call() {
    let program = Program::of(|it| {
        for step in 1..=40 {
            it.kernel("limit", MS);
            it.kernel("flux", if step == 40 { 102 * MS } else { 2 * MS });
            (0..2).for_each(|_| it.kernel("flux", 2 * MS));
            it.kernel("update", MS);
            it.kernel("boundary", MS);
        }
        it.now += 100 * MS;
        it.kernel("update", MS);
    });
    let steps = program.steps();
    assert_eq!((steps.count, steps.end_ns), (40, 460 * MS));
    let [slow] = &steps.outliers[..] else { panic!("{:?}", steps.outliers.len()) };
    assert_eq!((slow.step, blamed(&slow.rows)), (40, vec![("flux", 100 * MS)]));
}

#[test]
fn a_row_that_grows_is_a_drift_and_one_that_shrinks_is_no_finding() {
    for (count, grows) in [(40, true), (20_000, true), (400, false)] {
        let program = looping(count, |it, step| {
            it.kernel("push", 10 * MS);
            it.kernel("sort", 4 * MS * if grows { 2 * step } else { count - step } / count);
            it.now += if step == count - 2 { 900 * MS } else { 0 };
        });
        let drift = program.steps().drift.unwrap();
        let [(name, ns)] = blamed(&drift.rows)[..] else { panic!("{:?}", drift.rows) };
        assert_eq!(
            (name, drift.last_ns > drift.first_ns, program.drifts()),
            ("sort", grows, grows)
        );
        assert!(ns.abs_diff(drift.last_ns.abs_diff(drift.first_ns)) < ns / 10);
    }
}

#[test]
fn a_solver_inside_a_step_and_output_between_steps_are_not_the_step() {
    let solver = looping(30, |it, step| {
        it.kernel("assemble", MS);
        (0..15 + step % 7)
            .for_each(|_| ["spmv", "dot"].iter().for_each(|name| it.kernel(name, MS)));
        it.kernel("advance", MS);
    });
    assert_eq!(solver.counts(), ("assemble".into(), 30));
    let output = looping(200, |it, step| {
        it.kernel("stencil", MS);
        if step % 10 == 0 {
            ["pack", "write"].iter().for_each(|name| it.kernel(name, 20 * MS));
        }
    });
    assert_eq!(output.counts(), ("stencil".into(), 200));
}

#[test]
fn a_training_step_is_the_period_that_its_many_calls_share() {
    let program = looping(200, |it, _| {
        (0..5).for_each(|_| it.kernel("gemm", MS));
        it.kernel("loss", 1000);
        (0..11).for_each(|_| it.kernel("for_each", MS / 5));
    });
    assert_eq!(program.counts(), ("loss".into(), 200));
}

#[test]
fn a_few_runs_of_a_loop_are_not_its_steps() {
    let program = looping(3, |it, _| {
        it.region("run", |it| (0..50).for_each(|_| it.region("step", |it| it.now += MS)));
    });
    assert_eq!(program.counts(), ("step".into(), 150));
}

#[test]
fn with_only_mpi_the_exchange_of_every_step_counts() {
    let steps = looping(100, |it, step| {
        let halo = if step % 5 == 0 { [1; 6].as_slice() } else { &[2; 4] };
        halo.iter().for_each(|stack| it.mpi("MPI_Send", *stack));
        it.now += MS;
        (0..4).for_each(|_| it.mpi("MPI_Send", 3));
    })
    .steps();
    assert_eq!((steps.count, steps.counted_by), (100, CountedBy::Bursts));
}

#[test]
fn thousands_of_other_loops_do_not_hide_the_main_one() {
    let name = |number: u32| number.to_string().bytes().map(|it| char::from(it + 49)).collect();
    let steps = Program::of(|it| {
        for name in (0..3000).map::<String, _>(name) {
            (0..3).for_each(|_| it.kernel(&name, 1000));
        }
        for _ in 0..20 {
            (0..300).for_each(|number| it.kernel(&format!("part {}", name(number)), 10_000));
        }
    })
    .steps();
    assert_eq!((steps.count, steps.start_ns, steps.series.len()), (20, 9 * MS, 20));
}

#[test]
fn a_loop_of_set_up_before_work_without_one_is_no_main_loop() {
    let program = Program::of(|it| {
        (0..100).for_each(|_| it.kernel("read", MS));
        it.kernel("factorise", 10_000 * MS);
    });
    assert!(program.report().processes[0].steps.is_none());
}

/// The rows of a step: whether each is a region, how often it is called, and its microseconds.
fn bodies() -> impl Strategy<Value = Vec<(bool, u64, u64)>> {
    prop::collection::vec((any::<bool>(), 1..=4u64, 100..900u64), 0..5)
}

fn shaped(count: u64, body: &[(bool, u64, u64)], delays: &[(u64, u64)]) -> Program {
    Program::of(|it| {
        (0..50).for_each(|_| it.kernel("read", 1000));
        it.region("solve", |it| {
            for step in 0..count {
                let late = delays.iter().filter(|delay| delay.0 % count == step);
                it.kernel("first", 500_000 + late.map(|delay| delay.1).sum::<u64>());
                for (&(is_region, calls, us), name) in body.iter().zip(["a", "b", "c", "d", "e"]) {
                    (0..calls).for_each(|_| match is_region {
                        true => it.region(name, |it| it.kernel("inner", us * 1000)),
                        false => it.kernel(name, us * 1000),
                    });
                }
            }
        });
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 40, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_even_loop_has_its_count_and_its_time(count in 5..700u64, body in bodies()) {
        let steps = shaped(count, &body, &[]).steps();
        let ns = 500_000 + body.iter().map(|(_, calls, us)| calls * us * 1000).sum::<u64>();
        prop_assert_eq!((steps.count, steps.warm_up, steps.outlier_count), (count, 0, 0));
        prop_assert_eq!((steps.mean_ns, steps.median_ns), (ns, ns));
    }

    #[test]
    fn the_series_is_bounded_has_no_gap_and_is_the_same_after_folds(
        count in 20..1200u64,
        body in bodies(),
        delays in prop::collection::vec((any::<u64>(), 0..30 * MS), 0..30),
        cuts in prop::collection::btree_set(1..100u64, 1..4),
    ) {
        let program = shaped(count, &body, &delays);
        let whole = program.steps();
        let mut next = (1, whole.start_ns);
        for group in &whole.series {
            prop_assert_eq!((group.step, group.start_ns), next);
            next = (group.step + group.count, group.start_ns + group.wall_ns);
        }
        prop_assert_eq!(next, (count + 1, whole.end_ns));
        prop_assert!(whole.series.len() <= 321);
        cuts.into_iter().for_each(|percent| program.fold(program.now * percent / 100));
        prop_assert_eq!(format!("{:?}", program.steps()), format!("{whole:?}"));
    }

    /// Other programs take the core: now and then, more and more often, or for good.
    #[test]
    fn a_busy_machine_is_no_drift(
        delays in prop::collection::vec((0..100u64, 0..200 * MS), 80..400),
        (slow_from, factor) in (0..800u64, 1..4u64),
    ) {
        let count = delays.len() as u64;
        let program = looping(count, |it, step| {
            let (chance, delay) = delays[step as usize - 1];
            let own = 10 * MS * if step > slow_from { factor } else { 1 };
            it.kernel("stencil", own + if chance < 70 * step / count { delay } else { delay / 200 });
        });
        prop_assert!(!program.drifts());
    }
}
