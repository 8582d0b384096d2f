//! What a supervisor saw of a made-up process: stacks, files, the heap and memory, with any values.

use wakeline_format::baseline::{CoreDemand, Usage};
use wakeline_format::crash::Python;
use wakeline_format::files::{Counts, FileUse, SlowCall};
use wakeline_format::kept_stacks::ProcessStacks;
use wakeline_format::metadata::Metadata;
use wakeline_format::onset::Onset;
use wakeline_format::samples::*;

use crate::dice::Dice;

/// Tables with a few stacks, so that small numbers name something.
pub fn first(origin_ns: u64) -> Samples {
    let module = |path: &str| Module { path: path.into(), ..Module::default() };
    let symbol = |function: &str| {
        let file = Some("a.cpp".into());
        vec![Symbol { function: function.into(), file, line: Some(1), takes_lambda: false }]
    };
    Samples {
        setting: Some(Setting { origin_ns, period_ns: 10_000_000, main_thread: 10 }),
        modules: ["/a", "/libc.so.6", "/libmpi.so.40"].map(module).into(),
        codes: vec![Code { function: "a".into(), file: "a.py".into() }],
        frames: (0..3).map(|it| Frame::Native(it, 8, 4)).chain([Frame::Python(0, 1)]).collect(),
        symbols: ["main", "poll", "PMPI_Wait", ""].map(symbol).into(),
        stacks: [(0, 0), (1, 1), (1, 2), (1, 3)].map(|(up, frame)| (StackId(up), frame)).into(),
        ..Samples::default()
    }
}

/// Adds one thing that was seen at `now_ns`.
pub fn step(all: &mut Samples, thread: u32, now_ns: u64, dice: &mut Dice) {
    let stack = |dice: &mut Dice| StackId(dice.number() as u32);
    let holders =
        |dice: &mut Dice| Vec::from_iter((0..dice.below(4)).map(|_| (stack(dice), dice.number())));
    let t = if dice.one_in(16) { dice.number() } else { now_ns };
    match dice.below(32) {
        0 => {
            let [origin_ns, period_ns, main_thread] = dice.numbers();
            all.setting = Some(Setting { origin_ns, period_ns, main_thread: main_thread as u32 });
        }
        1 => all.modules.push(Module { path: dice.string(), ..Module::default() }),
        2 => all.codes.push(Code { function: dice.string(), file: dice.string() }),
        3..6 => frame(all, dice),
        6 | 7 => all.stacks.push((stack(dice), dice.number() as u32)),
        8 => all.thread_names.push((thread, dice.string())),
        9 => {
            let [cpu_ns, peak_resident_bytes, read, written] = dice.numbers();
            all.usage = Some(Usage {
                sampled_at_ns: t,
                cpu_ns,
                peak_resident_bytes,
                read_bytes: Some(read),
                written_bytes: Some(written),
                is_final: dice.one_in(2),
            });
        }
        10 => {
            let [mask, running_ns, queued_ns] = dice.numbers();
            let demand = CoreDemand { mask: vec![mask], running_ns, queued_ns };
            all.cores.get_or_insert_default().push(demand);
        }
        11 => all.failure = Some(Failure { fault: None, stack: stack(dice) }),
        12 => {
            all.exception = Some(Python::of_exception(&[(); 4].map(|()| dice.string()).join("\0")))
        }
        13 => {
            let [failed_ns, stopped_ns] = [(); 2].map(|()| *dice.pick(&[0, t]));
            all.onset = Some(Onset { failed_ns, stopped_ns, stop_signal: dice.number() });
        }
        14 => all.killed_ns = Some(t),
        15 | 16 => _ = all.files.insert(dice.number() as u32, file(dice)),
        17 => {
            let (ns, entry, operation) = (dice.number(), dice.number() as u32, dice.byte() % 6);
            all.slow_calls.push(SlowCall { start_ns: t, ns, thread, entry, operation });
        }
        18 => {
            all.heap = Some(Heap { peak_at_ns: t, at_peak: holders(dice), at_end: holders(dice) })
        }
        19 => all.resident.get_or_insert_default().over_time.push((t, dice.number())),
        20 => all.resident.get_or_insert_default().at_peak = holders(dice),
        _ => {
            let time_us = t.wrapping_sub(all.setting.map_or(0, |it| it.origin_ns)) / 1000;
            let weight_us = if dice.one_in(4) { dice.number() as u32 } else { 10_000 };
            all.samples.push((thread, time_us, weight_us, dice.byte() % 4, stack(dice)).into());
        }
    }
}

fn frame(all: &mut Samples, dice: &mut Dice) {
    let [table, address, start] = dice.numbers();
    let (native, python) =
        (Frame::Native(table as u32, address, start), Frame::Python(table as u32, address as u32));
    all.frames.push(*dice.pick(&[native, python, Frame::Generated, Frame::Cut, Frame::Kernel]));
    let symbols = (0..dice.below(3)).map(|_| Symbol {
        function: dice.string(),
        file: dice.one_in(2).then(|| dice.string()),
        line: dice.one_in(2).then(|| dice.number() as u32),
        takes_lambda: dice.one_in(4),
    });
    all.symbols.push(symbols.collect());
    all.stacks.push((StackId(dice.number() as u32), all.frames.len() as u32 - 1));
}

fn file(dice: &mut Dice) -> FileUse {
    let [read_bytes, written_bytes, reads, writes, opens, read_ns, write_ns, other_ns] =
        dice.numbers();
    FileUse {
        path: dice.string(),
        varying: dice.number(),
        counts: Counts {
            read_bytes,
            written_bytes,
            reads,
            writes,
            opens,
            read_ns,
            write_ns,
            other_ns,
        },
    }
}

/// The samples so far, as the process's part in a file of `RUN/stacks/`.
pub fn kept(metadata: &Metadata, samples: &Samples, dice: &mut Dice) -> ProcessStacks {
    ProcessStacks {
        is_stopped: dice.one_in(4),
        is_ending: dice.one_in(4),
        obstacle: dice.one_in(4).then(|| dice.string()),
        samples: samples.clone(),
        ..ProcessStacks::of(metadata)
    }
}
