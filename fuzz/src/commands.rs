//! What the commands do with a recording. An error is a fine answer.

use std::io::sink;
use std::path::Path;

use wakeline_analysis::arrays::slice::Slice;
use wakeline_analysis::arrays::values::Reader;
use wakeline_analysis::diff::gates::Limits;
use wakeline_analysis::diff::{Diff, Options};
use wakeline_analysis::export::sampled::{Sampled, Time};
use wakeline_analysis::export::{chrome, csv, folded, geopm, hatchet, parquet, perfetto, pprof};
use wakeline_analysis::render::selection::{self, Selection};
use wakeline_analysis::report::{Kind, Report};
use wakeline_analysis::scaling::{Run, Scaling, Study};
use wakeline_analysis::stacks::{self, Detail};
use wakeline_analysis::timeline::Timeline;
use wakeline_analysis::{ProcessIndex, Scope, Window, arrays, render, view};
use wakeline_format::element::Order;
use wakeline_format::folder::Recording;

use crate::stage;

pub fn index(root: &Path) -> Option<ProcessIndex> {
    ProcessIndex::read(&Recording::open(root).ok()?).ok()
}

/// The report, and one more command that `choice` picks. `other` is a recording to compare with.
pub fn run(
    root: &Path,
    choice: u8,
    other: impl FnOnce() -> Option<ProcessIndex>,
) -> Option<Report> {
    let report = index(root).map(|index| {
        let (command, is_varied) = (choice % 16, choice & 16 != 0);
        let report = index.analyse(Scope { is_for_text: command == 0, ..Scope::default() });
        let wall = report.processes.first().map_or(0, |process| process.wall_ns);
        let window = if is_varied { wall / 3..=wall / 2 } else { 0..=u64::MAX };
        let timeline = Timeline { index: &index, report: &report, window, progress: &|_, _| () };
        match command {
            0 => print(&report, root, is_varied),
            1 => within(&index, root, choice >> 4),
            2 => kept_stacks(&index, is_varied),
            3 => export_samples(&index, &report, is_varied),
            4 => _ = view::write(&timeline, "run", None, &mut sink()),
            5 => _ = perfetto::write(&timeline, &mut sink()),
            6 => _ = chrome::write(&timeline, &mut sink()),
            7 => _ = csv::write(&timeline, &mut sink()),
            8 => _ = hatchet::write(&timeline, &mut sink()),
            9 => _ = geopm::write(&report, &mut sink()),
            10 => _ = parquet::write(&timeline, &stage::set("export", &stage::Files::new())),
            11 => _ = dump(root, None, None, None),
            12 => serde_json::to_writer(sink(), &report).unwrap(),
            13 => stretch(&index, root, wall, is_varied),
            14 => other().iter().for_each(|other| compare([&index, other], is_varied)),
            _ => other().iter().for_each(|other| diff([&index, other], is_varied)),
        }
        report
    });
    stage::assert_nothing_escaped();
    report
}

fn print(report: &Report, root: &Path, is_narrowed: bool) {
    let selection = match is_narrowed {
        true => Selection { top: Some(2), filters: vec!["a".into()], ..Selection::default() },
        false => Selection { top: Some(20), ..Selection::default() },
    };
    assert_harmless(&render::report(report, &selection, root));
    assert_harmless(&render::summary(report, root));
}

/// `--sort`, and for half of the choices `--within`.
fn within(index: &ProcessIndex, root: &Path, choice: u8) {
    use selection::Order::*;
    let order = [Total, Device, Count, Mean, Median, P99, Bytes, Name][usize::from(choice % 8)];
    let mut report = index.analyse(Scope::default());
    let mut rows = report.processes.iter().flat_map(|it| &it.rows);
    let region = rows.find(|it| it.kind == Kind::Region).map(|it| it.name.clone());
    if let Some(region) = region.filter(|_| choice >= 8) {
        report.narrow_to(&region);
    }
    assert_harmless(&render::report(&report, &Selection { order, ..Selection::default() }, root));
}

fn kept_stacks(index: &ProcessIndex, is_whole: bool) {
    let detail = if is_whole { Detail::Whole } else { Detail::Merged };
    assert_harmless(&render::stacks::snapshots(&stacks::kept(index, detail), detail));
}

fn export_samples(index: &ProcessIndex, report: &Report, is_of_processor: bool) {
    let time = if is_of_processor { Time::Processor } else { Time::Wall };
    if let Some(mut samples) = Sampled::of(index, report, time) {
        let _ = (pprof::write(&mut samples, &mut sink()), folded::write(&mut samples, &mut sink()));
    }
}

fn stretch(index: &ProcessIndex, root: &Path, wall_ns: u64, is_steady: bool) {
    let between = Window::Between { from_ns: wall_ns / 3, to_ns: wall_ns / 2 + 1 };
    let window = if is_steady { Window::Steady } else { between };
    if let Ok(report) = index.analyse_window(Scope::default(), Some(window)) {
        print(&report, root, false);
    }
}

fn compare(runs: [&ProcessIndex; 2], is_steady: bool) {
    let run = |index: &ProcessIndex| {
        let report = index.analyse_window(Scope::default(), is_steady.then_some(Window::Steady));
        Run::of("run".into(), None, &report.ok()?)
    };
    if let [Some(a), Some(b)] = runs.map(run) {
        let study = Study::of(vec![a, b], Scaling::Strong);
        assert_harmless(&render::scaling::text(&study, 10));
        view::study::page(&study, 10);
    }
}

pub fn diff(runs: [&ProcessIndex; 2], is_tolerant: bool) {
    let limits = Limits { slower: Some(1.0), memory: Some(1.0) };
    let diff = Diff::of(runs, Options { tolerance: is_tolerant.then_some(1e-9), limits });
    assert_harmless(&render::diff::text(&diff, 10));
    assert_harmless(&render::changes::markdown(&diff, 10));
    serde_json::to_writer(sink(), &diff).unwrap();
}

/// The list, and the first array of each dump with these options.
pub fn dump(
    root: &Path,
    shape: Option<&str>,
    order: Option<Order>,
    part: Option<&str>,
) -> Option<()> {
    let mut dumps = arrays::list(&Recording::open(root).ok()?).ok()?;
    dumps.summarise();
    assert_harmless(&render::dump::list(&dumps, root));
    serde_json::to_writer(sink(), &dumps).unwrap();
    for dump in &dumps.dumps {
        let array = dump.arrays.first()?;
        let reader = Reader::open(&array.path, &array.stored).ok()?;
        let slice = Slice::new(&array.stored, reader.length, shape, order, part).ok()?;
        assert!(slice.len() <= reader.length, "a slice is larger than its array");
        let text = render::dump::values(dump, array, &slice, part.is_some(), &reader);
        assert_harmless(&text.expect("a slice lies within its array"));
        slice.excerpt(&reader).expect("a slice lies within its array");
    }
    Some(())
}

/// Nothing in it that a terminal would obey, but for newlines and our own colours.
fn assert_harmless(text: &str) {
    let is_a_colour = |rest: &str| {
        ["[0m", "[1m", "[2m", "[31m", "[33m"].iter().any(|colour| rest.starts_with(colour))
    };
    let mut controls = text.match_indices(char::is_control);
    let is_harmful = |(at, it): &(usize, &str)| match *it {
        "\n" => false,
        "\x1b" => !is_a_colour(&text[at + 1..]),
        _ => true,
    };
    assert_eq!(controls.find(is_harmful), None, "in {text:?}");
}
