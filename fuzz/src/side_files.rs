//! The files of a made-up process other than its log.

use serde_json::{Value, json};
use wakeline_format::kept_stacks::KeptStacks;
use wakeline_format::samples::Samples;

use crate::dice::Dice;
use crate::sampling;

pub struct SideFiles {
    rank: u32,
    start_ns: u64,
    metadata: Value,
    telemetry: Vec<Value>,
    samples: Option<Samples>,
    /// With the name of their occasion.
    kept: Option<(&'static str, KeptStacks)>,
    trace: Option<Value>,
}

impl SideFiles {
    pub fn new(rank: u32, ranks: u32, start_ns: u64) -> Self {
        let gpu = json!({"vendor": "nvidia", "uuid": "a", "name": "b", "visible": true});
        let metadata = json!({
            "format": 1, "command": ["a"], "host": format!("h{rank}"), "pid": 10, "boot_id": "b",
            "rank": rank, "ranks": ranks, "versions": {"wakeline": "0"}, "devices": [gpu],
        });
        let (telemetry, samples, kept, trace) = Default::default();
        Self { rank, start_ns, metadata, telemetry, samples, kept, trace }
    }

    pub fn samples(&mut self) -> &mut Samples {
        self.samples.get_or_insert_with(|| sampling::first(self.start_ns))
    }

    pub fn read_a_sensor(&mut self, t: u64, dice: &mut Dice) {
        let (sensor, kind) = *dice.pick(&[("a", "gpu"), ("b", "package"), ("c", "dram")]);
        let rising = self.telemetry.len() as f64;
        self.telemetry.push(match dice.below(8) {
            0 => json!({"brief": {"pid": 11, "command": [dice.string()], "wall_ns": dice.number(),
                "started_unix_ns": dice.number(), "end": {"kind": "exit", "code": dice.byte()}}}),
            1 => json!({"process": {"t": t, "pid": 10, "cpu_ns": dice.number(),
                "resident_bytes": 0, "peak_resident_bytes": dice.number()}}),
            2 => json!({"state": {"t": t, "sensor": sensor, "state": {"power_w": dice.real(),
                "load_percent": dice.number(), "throttled_by": [dice.string()]}}}),
            how => json!({"energy": {"t": t, "sensor": sensor, "kind": kind,
                "joules": if how == 3 { dice.real() } else { rising }}}),
        });
    }

    pub fn keep_stacks(&mut self, dice: &mut Dice) {
        let metadata = serde_json::from_value(self.metadata.clone()).unwrap();
        let stacks = KeptStacks {
            unix_ns: dice.number(),
            stalled_ns: dice.one_in(2).then(|| dice.number()),
            processes: vec![sampling::kept(&metadata, self.samples(), dice)],
            ..KeptStacks::default()
        };
        self.kept = Some((*dice.pick(&["hang-1", "request-1", "sigterm", "stop"]), stacks));
    }

    pub fn fail_a_check(&mut self, at_ns: u64, dice: &mut Dice) {
        let [call, ordinal, index, count] = dice.numbers();
        let (kernel, array, stack) = (dice.string(), dice.string(), dice.number() as u32);
        let overrun = json!({"kernel": kernel, "call": call, "array": array, "bytes": count,
            "index": index as i64, "length": ordinal, "stack": stack});
        let nonfinite = json!({"kernel": kernel, "call": call, "array": array, "count": count,
            "index": index, "ordinal": ordinal, "at_ns": at_ns, "stack": stack});
        match dice.one_in(2) {
            true => self.metadata["first_overrun"] = overrun,
            false => self.metadata["first_nonfinite"] = nonfinite,
        }
    }

    pub fn crash(&mut self, dice: &mut Dice) {
        let [instruction, stack, start, end] = dice.numbers();
        let registers =
            json!({"instruction": instruction, "stack": stack, "frame": stack, "link": 0});
        self.trace = Some(json!({
            "fault": {"signal": 11, "code": 1, "address": address(dice), "thread": 11,
                "is_overflow": dice.one_in(8), "registers": registers},
            "beside": [dice.one_in(2).then(|| inspected(dice)), null],
            "neighbours": [array(dice)],
            "stack_start": stack,
            "mappings": format!("{start:x}-{end:x} r-xp 0 00:00 0 /nowhere"),
        }));
    }

    /// All of the process's files, by their paths in the recording.
    pub fn with_log(self, log: Vec<u8>) -> impl Iterator<Item = (String, Vec<u8>)> {
        let rank = self.rank;
        let telemetry: String = self.telemetry.iter().map(|it| format!("{it}\n")).collect();
        let samples = self.samples.map(|it| ("samples.bin", rmp_serde::to_vec_named(&it).unwrap()));
        let kept = self.kept.map(|(occasion, it)| {
            let packed = zstd::bulk::compress(&rmp_serde::to_vec_named(&it).unwrap(), 1);
            (format!("stacks/{occasion}.h{rank}.zst"), packed.unwrap())
        });
        let python = "Current thread\n  File \"a\\xe9.py\", line 1 in \\u1234\n";
        let of_crash = self.trace.into_iter().flat_map(|trace| {
            let stack = [1u64, 0, 2, u64::MAX].map(u64::to_le_bytes).concat();
            [
                ("trace.json", trace.to_string().into()),
                ("stack.bin", stack),
                ("python.txt", python.into()),
            ]
        });
        [("events.log", log), ("metadata.json", self.metadata.to_string().into())]
            .into_iter()
            .chain(of_crash)
            .chain(samples)
            .map(move |(name, bytes)| (format!("h{rank}-10/{name}"), bytes))
            .chain([(format!("telemetry-h{rank}-b.jsonl"), telemetry.into())])
            .chain(kept)
    }
}

/// Mostly clear of the null page, and near each other.
fn address(dice: &mut Dice) -> u64 {
    dice.number().wrapping_add(if dice.one_in(4) { 0 } else { 1 << 20 })
}

fn array(dice: &mut Dice) -> Value {
    let (data, [bytes, rows, columns, stride, first]) = (address(dice), dice.numbers());
    let (shape, strides) = ([rows, columns], [stride as i64, -8]);
    let layouts = [
        json!("headless"),
        json!("bytes"),
        json!("damaged_view"),
        json!({"view": {"record_type": dice.string(), "length": rows}}),
        json!({"declared": {"element": "float64", "shape": shape, "order": "F"}}),
        json!({"strided": {"element": "float32", "shape": shape, "strides": strides, "first": first}}),
    ];
    json!({"label": "a", "space": "b", "data": data, "bytes": bytes, "layout": dice.pick(&layouts)})
}

fn inspected(dice: &mut Dice) -> Value {
    let (start, [header, bytes, rows, columns, down, across]) = (address(dice), dice.numbers());
    let inspections = [
        json!("as_known"),
        json!("lapsed"),
        json!({"damaged_view": {"header_bytes": header}}),
        json!({"view": {"header_bytes": header, "bytes": bytes, "length": rows, "record_type": dice.string()}}),
        json!({"reshaped": {"start": start, "shape": [rows, columns], "strides": [down as i64, across as i64]}}),
    ];
    let record =
        json!({"time": 0, "address": start, "bytes": bytes, "site": 0, "origin": dice.below(4)});
    json!({
        "inspection": dice.pick(&inspections),
        "allocation": {"record": record, "text": dice.text(), "found": dice.one_in(2).then(|| array(dice))},
    })
}
