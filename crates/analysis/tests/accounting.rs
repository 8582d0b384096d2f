//! Time adds up: logs are written with chosen times, and the report is held against the rule.

mod recursion;
mod stretches;

use std::path::Path;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use wakeline_analysis::render::selection::Selection;
use wakeline_analysis::report::{Process, Row};
use wakeline_analysis::{Compactor, analyse, render};
use wakeline_format::clock::{Clock, ClockPair, Ticks};
use wakeline_format::folder::Recording;
use wakeline_format::log::record::{Allocate, Await, Free, Launch, Operation, Site};
use wakeline_format::log::{Flag, Lane, LogFile, Role, SiteId, SiteKind, StreamWriter};
use wakeline_format::metadata::{Metadata, Run};

/// Writes a recording of one thread, on a clock whose ticks are nanoseconds from 0.
struct Script {
    recording: Recording,
    catalog: StreamWriter,
    thread: StreamWriter,
    device: StreamWriter,
    memory: StreamWriter,
    sites: Vec<(SiteKind, String)>,
    launches: u32,
}

impl Script {
    fn new(root: &Path) -> Self {
        let recording = Recording::create(root, &Run::new(Vec::new())).unwrap();
        let path = recording.add_process(&Metadata::default()).unwrap().log_path();
        let log = LogFile::create(&path, Clock::Monotonic, ClockPair::default(), None).unwrap();
        log.set(Flag::Interleaved);
        let [catalog, thread, device, memory] =
            [Role::Catalog, Role::Thread, Role::Device, Role::Memory]
                .map(|role| StreamWriter::new(log.clone(), role, 0));
        Self { recording, catalog, thread, device, memory, sites: Vec::new(), launches: 0 }
    }

    fn site(&mut self, kind: SiteKind, text: &str) -> SiteId {
        let key = (kind, text.to_string());
        let id = self.sites.iter().position(|known| *known == key).unwrap_or_else(|| {
            let site = Site { id: SiteId(self.sites.len() as u32), kind: kind as u32, context: 0 };
            self.catalog.write_with_text(site, text.as_bytes());
            self.sites.push(key);
            self.sites.len() - 1
        });
        SiteId(id as u32)
    }

    fn span(
        &mut self,
        kind: SiteKind,
        name: &str,
        [begin, end]: [u64; 2],
        inside: impl FnOnce(&mut Self),
    ) {
        let lane = match kind {
            SiteKind::Region => Lane::API_REGION,
            SiteKind::For => Lane::KERNEL,
            _ => Lane::DEVICE_CALL,
        };
        let site = self.site(kind, name);
        self.thread.begin(Ticks(begin), site, lane);
        inside(self);
        self.thread.end(Ticks(end), lane);
    }

    /// Returns the operation, for the caller to deliver when it likes.
    fn launch(
        &mut self,
        name: &str,
        call: [u64; 2],
        queue: u32,
        [start, end]: [u64; 2],
    ) -> Operation {
        self.launches += 1;
        let (correlation, site) = (self.launches, self.site(SiteKind::DeviceKernel, name));
        self.span(SiteKind::DeviceKernel, name, call, |script| {
            script.thread.write(Launch { correlation, certainty: Launch::CERTAIN });
        });
        Operation {
            start: Ticks(start),
            end: Ticks(end),
            site,
            correlation,
            queue,
            ..Operation::default()
        }
    }

    fn wait(&mut self, call: [u64; 2], queue: Option<u32>) {
        let wait = Await {
            scope: queue.map_or(Await::CONTEXT, |_| Await::QUEUE),
            context: 0,
            target: queue.unwrap_or(0).into(),
        };
        self.span(SiteKind::DeviceWait, "the wait", call, |script| _ = script.thread.write(wait));
    }

    fn fold_until(&self, ns: u64) {
        let (run, own) = (Run::default(), &self.recording.processes().unwrap()[0]);
        let compactor = Compactor { recording: &self.recording, run: &run, samples: Path::new("") };
        compactor.fold(own, |_| Some(ClockPair { ticks: Ticks(ns), monotonic_ns: ns })).unwrap();
    }

    fn process(&self) -> Process {
        analyse(&self.recording).unwrap().processes.remove(0)
    }
}

fn row<'a>(process: &'a Process, name: &str) -> &'a Row {
    process.rows.iter().find(|row| row.name == name).unwrap()
}

fn columns(row: &Row) -> [u64; 4] {
    [row.host_ns, row.exposed_ns, row.stall_ns, row.hidden_ns]
}

#[test]
fn the_example_in_the_manual_comes_out_as_printed() {
    const MS: u64 = 1_000_000;
    let folder = tempfile::tempdir().unwrap();
    let mut script = Script::new(folder.path());
    let a = script.launch("A", [10 * MS, 11 * MS], 1, [15 * MS, 65 * MS]);
    let b = script.launch("B", [11 * MS, 12 * MS], 2, [35 * MS, 85 * MS]);
    script.span(SiteKind::Region, "CPU work", [12 * MS, 40 * MS], |_| {});
    script.wait([40 * MS, 90 * MS], None);
    script.span(SiteKind::Region, "the end", [100 * MS, 100 * MS], |_| {});
    script.device.write(b);
    script.device.write(a);

    let process = script.process();
    let in_ms = |name| columns(row(&process, name)).map(|ns| ns as f64 / MS as f64);
    assert_eq!(in_ms("A"), [1.0, 12.5, 0.0, 22.5]);
    assert_eq!(in_ms("B"), [1.0, 32.5, 0.0, 2.5]);
    assert_eq!(in_ms("CPU work"), [28.0, 0.0, 0.0, 0.0]);
    assert_eq!(in_ms("the wait"), [0.0, 0.0, 5.0, 0.0]);
    assert_eq!(in_ms("(unmarked)"), [20.0, 0.0, 0.0, 0.0]);
    assert_eq!((process.wall_ns, row(&process, "A").device_ns), (100 * MS, Some(50 * MS)));
}

#[test]
fn a_kernel_under_a_region_and_a_label_is_counted_once() {
    let folder = tempfile::tempdir().unwrap();
    let mut script = Script::new(folder.path());
    script.span(SiteKind::Region, "solve", [0, 100], |script| {
        script.span(SiteKind::For, "label", [10, 20], |script| {
            let operation = script.launch("symbol", [12, 18], 1, [30, 80]);
            script.device.write(operation);
        });
    });
    let process = script.process();
    let rows: Vec<_> = process
        .rows
        .iter()
        .map(|row| (&*row.name, row.wall_ns, row.device_ns, row.device_total_ns))
        .collect();
    assert_eq!(
        rows,
        [
            ("solve", 90, None, Some(50)),
            ("label", 10, Some(50), Some(50)),
            ("(unmarked)", 0, None, None)
        ]
    );
}

#[test]
fn an_operation_that_seems_to_start_before_its_launch_still_lands_on_its_label() {
    let folder = tempfile::tempdir().unwrap();
    let mut script = Script::new(folder.path());
    script.span(SiteKind::For, "label", [50_000, 60_000], |script| {
        let operation = script.launch("symbol", [52_000, 58_000], 1, [45_000, 46_000]);
        script.device.write(operation);
    });
    assert_eq!(row(&script.process(), "label").device_ns, Some(1000));
}

mod findings;

#[derive(Clone, Debug)]
enum Step {
    Work,
    Launch { queue: u32, delay: u64, length: u64 },
    Wait { queue: Option<u32> },
}

/// Each with its length and the gap before it, in slots.
fn steps() -> impl Strategy<Value = Vec<(Step, u64, u64)>> {
    let step = prop_oneof![
        1 => Just(Step::Work),
        3 => (0..3u32, 0..20u64, 0..30u64).prop_map(|(queue, delay, length)| Step::Launch { queue, delay, length }),
        1 => prop::option::of(0..3u32).prop_map(|queue| Step::Wait { queue }),
    ];
    prop::collection::vec((step, 1..12u64, 0..3u64), 1..200)
}

/// Divisible by 1, 2 and 3, so that the shares of three queues are whole.
const SLOT: u64 = 6;

/// Writes the steps, and works out each row's columns the slow way, slot by slot.
fn perform(
    script: &mut Script,
    steps: &[(Step, u64, u64)],
) -> std::collections::BTreeMap<String, [u64; 4]> {
    let (mut timeline, mut operations, mut queue_free_at) = (Vec::new(), Vec::new(), [0; 3]);
    for (step, length, gap) in steps {
        timeline.extend((0..*gap).map(|_| ("(unmarked)".to_string(), None)));
        let now = timeline.len() as u64;
        let call = [now * SLOT, (now + length) * SLOT];
        let place = match *step {
            Step::Work => {
                script.span(SiteKind::Region, "work", call, |_| {});
                ("work".into(), None)
            }
            Step::Launch { queue, delay, length } => {
                let start = (now + delay).max(queue_free_at[queue as usize]);
                queue_free_at[queue as usize] = start + length;
                let name = format!("kernel {}", operations.len() % 5);
                operations.push((
                    name.clone(),
                    script.launch(&name, call, queue, [start * SLOT, (start + length) * SLOT]),
                ));
                (name, None)
            }
            Step::Wait { queue } => {
                script.wait(call, queue);
                ("the wait".into(), Some((queue, script.launches)))
            }
        };
        timeline.extend((0..*length).map(|_| place.clone()));
    }
    // Queue by queue and backwards, so that they are far out of order and span several chunks.
    operations.sort_by_key(|(_, operation)| (operation.queue, std::cmp::Reverse(operation.start)));
    operations.iter().for_each(|(_, operation)| _ = script.device.write(*operation));
    let slots = timeline.len().max(queue_free_at.into_iter().max().unwrap() as usize);
    timeline.resize(slots, ("(unmarked)".into(), None));

    let mut expected = std::collections::BTreeMap::<String, [u64; 4]>::new();
    for (slot, (name, wait)) in (0..).zip(timeline) {
        let running: Vec<_> = operations
            .iter()
            .filter(|(_, it)| (it.start.0..it.end.0).contains(&(slot * SLOT)))
            .collect();
        let is_awaited = |it: &Operation| {
            wait.is_some_and(|(queue, last)| {
                it.correlation <= last && queue.is_none_or(|q| q == it.queue)
            })
        };
        let awaited: Vec<_> = running.iter().copied().filter(|(_, it)| is_awaited(it)).collect();
        if awaited.is_empty() {
            expected.entry(name).or_default()[if wait.is_some() { 2 } else { 0 }] += SLOT;
        }
        let (sharers, column) = if awaited.is_empty() { (running, 3) } else { (awaited, 1) };
        for (name, _) in &sharers {
            expected.entry(name.clone()).or_default()[column] += SLOT / sharers.len() as u64;
        }
    }
    expected
}

#[test]
fn a_record_that_is_written_after_a_fold_has_passed_its_time_counts_once() {
    let folder = tempfile::tempdir().unwrap();
    let mut script = Script::new(folder.path());
    script.span(SiteKind::Region, "step", [100, 200], |_| {});
    script.span(SiteKind::Region, "step", [300, 400], |script| script.fold_until(1000));
    script.fold_until(2000);
    script.span(SiteKind::Region, "step", [1500, 2500], |_| {});

    let process = script.process();
    let step = row(&process, "step");
    assert_eq!((step.count, step.total_ns, step.host_ns), (3, 1200, 1200));
    assert_eq!((process.folded_until_ns, process.wall_ns), (Some(2000), 2500));
    assert_eq!(row(&process, "(unmarked)").host_ns, 1300);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 100, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn every_column_follows_the_rule_and_both_sums_hold(steps in steps()) {
        let folder = tempfile::tempdir().unwrap();
        let mut script = Script::new(folder.path());
        let expected = perform(&mut script, &steps);
        let process = script.process();
        for row in &process.rows {
            prop_assert_eq!(columns(row), expected.get(&row.name).copied().unwrap_or_default(), "{}", row.name);
        }
        let sum = |column: fn(&Row) -> u64| process.rows.iter().map(column).sum::<u64>();
        prop_assert_eq!(sum(|row| row.wall_ns), process.wall_ns);
        prop_assert_eq!(sum(|row| row.exposed_ns + row.hidden_ns), process.gpus.first().map_or(0, |gpu| gpu.busy_ns));
    }

    #[test]
    fn folding_at_any_moments_changes_no_figure(steps in steps(), cuts in prop::collection::btree_set(0..1500 * SLOT, 1..6)) {
        let folder = tempfile::tempdir().unwrap();
        let mut script = Script::new(folder.path());
        perform(&mut script, &steps);
        let whole = script.process();
        cuts.into_iter().for_each(|cut| script.fold_until(cut));
        let folded = script.process();
        prop_assert!(folded.folded_until_ns.is_some());
        let figures = |process: Process| serde_json::to_value(Process { folded_until_ns: None, ..process }).unwrap();
        prop_assert_eq!(figures(folded), figures(whole));
    }

    #[test]
    fn both_sums_hold_when_shares_do_not_divide(runs in prop::collection::vec((0..500u64, 0..500u64), 1..40), wait in 40..600u64) {
        let folder = tempfile::tempdir().unwrap();
        let mut script = Script::new(folder.path());
        let mut busy = std::collections::BTreeSet::new();
        for (at, (delay, length)) in (0..).zip(runs) {
            let operation = script.launch(&format!("kernel {at}"), [at, at + 1], at as u32, [at + delay, at + delay + length]);
            script.device.write(operation);
            busy.extend(operation.start.0..operation.end.0);
        }
        script.wait([wait, wait + 200], None);
        let process = script.process();
        prop_assert_eq!(process.rows.iter().map(|row| row.wall_ns).sum::<u64>(), process.wall_ns);
        prop_assert_eq!(process.rows.iter().map(|row| row.exposed_ns + row.hidden_ns).sum::<u64>(), busy.len() as u64);
    }

    #[test]
    fn the_peak_is_held_by_what_was_live_then(changes in prop::collection::vec((0..12u64, 1..1000u64), 1..200)) {
        let folder = tempfile::tempdir().unwrap();
        let mut script = Script::new(folder.path());
        let (mut live, mut at_peak) = ([0u64; 12], [0u64; 12]);
        for (address, bytes) in changes {
            let held = &mut live[address as usize];
            *held = if *held == 0 {
                let site = script.site(SiteKind::Allocation, &format!("Host\0{}", address % 4));
                script.memory.write(Allocate { address, bytes, site, ..Allocate::default() });
                bytes
            } else {
                script.memory.write(Free { address, ..Free::default() });
                0
            };
            if live.iter().sum::<u64>() > at_peak.iter().sum() {
                at_peak = live;
            }
        }
        let space = &script.process().memory[0];
        prop_assert_eq!(space.peak_bytes, at_peak.iter().sum::<u64>());
        for (reported, expected) in [(&space.at_peak, at_peak), (&space.live, live)] {
            for label in 0..4 {
                let bytes = reported.iter().find(|held| held.label == label.to_string()).map_or(0, |held| held.bytes);
                prop_assert_eq!(bytes, expected.iter().skip(label).step_by(4).sum::<u64>());
            }
        }
    }

    #[test]
    fn a_damaged_log_still_gives_a_report_that_adds_up(
        steps in steps(),
        damage in prop::collection::vec((any::<prop::sample::Index>(), any::<u8>()), 1..60),
    ) {
        let folder = tempfile::tempdir().unwrap();
        let mut script = Script::new(folder.path());
        perform(&mut script, &steps);
        let path = script.recording.processes().unwrap()[0].log_path();
        let mut bytes = std::fs::read(&path).unwrap();
        let used: Vec<_> = (12..bytes.len()).filter(|at| bytes[at & !3..][..4] != [0; 4]).collect();
        damage.into_iter().for_each(|(at, byte)| bytes[*at.get(&used)] = byte);
        std::fs::write(&path, bytes).unwrap();

        let report = analyse(&script.recording).unwrap();
        prop_assert!(!render::report(&report, &Selection::default(), "run".as_ref()).is_empty());
        let process = &report.processes[0];
        prop_assert_eq!(process.rows.iter().map(|row| row.wall_ns).sum::<u64>(), process.wall_ns);
    }
}
