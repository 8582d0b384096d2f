//! A recording made from nothing: well-formed records, in any order and with any values.

use std::collections::BTreeMap;

use serde_json::json;
use wakeline_format::clock::{ClockPair, Ticks};
use wakeline_format::log::record::*;
use wakeline_format::log::{Header, Lane, Role, SiteId};
use wakeline_format::onset::Onset;
use zerocopy::IntoBytes;

use crate::dice::Dice;
use crate::sampling;
use crate::side_files::SideFiles;
use crate::stage::{Entry, Files};

pub const START: u64 = 1 << 32;
const PAGE: usize = 4096;
const MOST_STEPS: usize = 3000;
/// Site `n` starts out as of kind `n`, and its spans are in this lane.
const LANES: [u8; 21] = [8, 7, 3, 3, 3, 4, 5, 9, 10, 15, 6, 6, 6, 6, 8, 8, 11, 12, 12, 13, 14];
/// The sites after those are calls that ranks communicate by. Each has its kind and its lane.
const CALLS: [(&str, u32, u8); 7] = [
    ("MPI_Sendrecv", 20, 14),
    ("MPI_Waitall", 20, 14),
    ("MPI_Allreduce", 20, 14),
    ("MPI_Test", 20, 14),
    ("MPI_Finalize", 20, 14),
    ("MPI_Pcontrol", 1, 16),
    ("ncclAllReduce", 1, 17),
];

/// One process's log, and its other files.
pub struct Script<'a> {
    dice: Dice<'a>,
    now: u64,
    thread: u32,
    steps: usize,
    /// By stream: its role, its chunks and its time.
    streams: BTreeMap<u32, (Role, Vec<Vec<u8>>, u64)>,
    header: Header,
    side: SideFiles,
}

/// A value for a record's field.
trait Field {
    fn roll(script: &mut Script) -> Self;
}

macro_rules! fields {
    ($($type:ty = |$script:ident| $value:expr;)*) => {
        $(impl Field for $type {
            fn roll($script: &mut Script) -> Self {
                $value
            }
        })*
    };
}

macro_rules! roll {
    ($script:expr, $name:ident $($field:ident)*) => { $name { $($field: Field::roll($script)),* } };
}

fields! {
    u16 = |it| it.dice.number() as u16;
    i32 = |it| it.dice.number() as i32;
    u32 = |it| it.dice.number() as u32;
    u64 = |it| it.dice.number();
    SiteId = |it| SiteId(match it.dice.byte() {
        known @ ..240 => u32::from(known % 30),
        _ => Field::roll(it),
    });
    Ticks = |it| Ticks(match it.dice.byte() {
        0..160 => it.now,
        160..224 => it.now.wrapping_add(it.dice.number()),
        224..248 => it.now.wrapping_sub(it.dice.number()),
        _ => it.dice.number(),
    });
    ClockPair = |it| ClockPair { ticks: Field::roll(it), monotonic_ns: Ticks::roll(it).0 };
    Counted = |it| {
        let value = it.dice.real().to_bits();
        Counted { value, counter: Field::roll(it), rule: Field::roll(it) }
    };
    Operation = |it| {
        roll!(it, Operation start end bytes site correlation device context queue grid block registers)
    };
}

impl<T: Field, const N: usize> Field for [T; N] {
    fn roll(script: &mut Script) -> Self {
        [(); N].map(|()| T::roll(script))
    }
}

/// A job, if there are several scripts.
pub fn recording(scripts: &[&[u8]]) -> Files {
    let checks = json!({"nan": "report", "fingerprint": true});
    let run = json!({
        "format": 1, "command": ["a"], "job": "1", "counted_kernels": ["b*"],
        "wishes": {"on_crash": true, "arrays": ["a"], "moments": [["a", 2]], "checks": checks},
    });
    let mut files = Files::from([("wakeline.json".into(), Entry::Plain(run.to_string().into()))]);
    for (script, rank) in scripts.iter().zip(0..) {
        let mut script = Script::new(script, rank, scripts.len() as u32);
        script.play();
        files.extend(script.finish().map(|(path, it)| (path.into(), Entry::Plain(it))));
    }
    files
}

impl<'a> Script<'a> {
    fn new(bytes: &'a [u8], rank: u32, ranks: u32) -> Self {
        let start = ClockPair { ticks: Ticks(START), monotonic_ns: START };
        let mut script = Self {
            dice: Dice(bytes),
            now: START,
            thread: 10,
            steps: 0,
            streams: BTreeMap::new(),
            header: Header {
                magic: *b"WAKELINE",
                version: 1,
                flags: 2,
                start,
                ..Header::default()
            },
            side: SideFiles::new(rank, ranks, START),
        };
        for kind in 0..LANES.len() as u32 {
            let text = if kind == 5 { "b\0Cuda\0a\0Host".into() } else { format!("a{kind}") };
            script.put(
                Role::Catalog,
                Site { id: SiteId(kind), kind, context: 0 },
                Some(text.as_ref()),
            );
        }
        for ((name, kind, _), id) in CALLS.into_iter().zip(LANES.len() as u32..) {
            script.put(
                Role::Catalog,
                Site { id: SiteId(id), kind, context: 0 },
                Some(name.as_ref()),
            );
        }
        if ranks > 1 {
            script.put(Role::Thread, Communicator { id: Communicator::WORLD, size: ranks }, None);
        }
        script
    }

    fn play(&mut self) {
        while !self.dice.is_empty() && self.steps < MOST_STEPS {
            self.steps += 1;
            self.step();
        }
    }

    #[rustfmt::skip]
    fn step(&mut self) {
        macro_rules! put {
            ($role:ident, $name:ident $($field:ident)* $(+ $parts:literal)?) => {{
                let record = roll!(self, $name $($field)*);
                let text: Option<Vec<u8>> = None$(.or(Some([(); $parts].map(|()| self.dice.text()).join(&0))))?;
                self.put(Role::$role, record, text.as_deref());
            }};
        }
        match self.dice.byte() {
            step @ 0..21 => self.begin(step.into(), LANES[usize::from(step)]),
            step @ 21..42 => self.end(LANES[usize::from(step) % LANES.len()]),
            42..52 => self.span(),
            52..66 => self.communicate(),
            66..82 => sampling::step(self.side.samples(), self.thread, self.now, &mut self.dice),
            82 => self.side.keep_stacks(&mut self.dice),
            83 => self.side.fail_a_check(self.now, &mut self.dice),
            step @ 84..116 => self.now = self.now.wrapping_add(1 << (step - 84)),
            116 => self.now = Ticks::roll(self).0,
            step @ 117..123 => self.thread = 10 + u32::from(step % 3),
            123..127 => self.repeat(),
            127..131 => self.open_chunks(),
            131..135 => {
                let Ticks(time) = Field::roll(self);
                self.side.read_a_sensor(time, &mut self.dice);
            }
            135 => self.change_header(),
            136 => self.side.crash(&mut self.dice),
            137 => {
                let length = self.dice.below(32);
                let words = [self.dice.bytes(length), &[0; 4]].concat();
                self.chunk(Role::Thread).extend(&words[..words.len() / 4 * 4]);
            }
            step => match step % 55 {
                0 => put!(Thread, Time time clock),
                1 => put!(Thread, Stopped time),
                2 => put!(Thread, Closed),
                3 => put!(Thread, Mark site),
                4 => put!(Thread, SectionStart time site instance),
                5 => put!(Thread, SectionStop time site instance),
                6 => put!(Thread, Bytes bytes),
                7 => put!(Thread, Launch correlation certainty),
                8 => put!(Thread, Await scope context target),
                9 => put!(Thread, EventSet event context queue),
                10 => put!(Thread, Refused correlation),
                11 => put!(Thread, Counted value counter rule),
                12 => put!(Thread, Defer time task parent),
                13 => put!(Thread, Resume time task),
                14 => put!(Thread, Finish time task),
                15 => put!(Thread, Follows task earlier),
                16 => put!(Thread, Offload device timing),
                17 => put!(Thread, Moved bytes ticks direction timing),
                18 => put!(Thread, Team ticks work most_work threads),
                19 => put!(Thread, Enqueue context queue),
                20 => {
                    let (id, kind) = (SiteId::roll(self), self.dice.below(22) as u32);
                    let site = Site { id, kind, context: Field::roll(self) };
                    let parts: Vec<_> = (0..=self.dice.below(6)).map(|_| self.dice.text()).collect();
                    self.put(Role::Catalog, site, Some(&parts.join(&0)));
                }
                21 => match self.dice.below(6) {
                    0 => put!(Catalog, Declared + 2),
                    1 => put!(Catalog, Note + 2),
                    2 => put!(Catalog, Source + 2),
                    3 => put!(Catalog, IndependentQueue context queue),
                    4 => put!(Catalog, DeviceFault time + 2),
                    _ => put!(Catalog, Checkable element + 1),
                },
                22 => put!(Catalog, Rendezvous number entered left clock),
                23 => put!(Catalog, Context number device),
                24 => put!(Memory, Allocate time address bytes site origin),
                25 => put!(Memory, Free time address after origin),
                26 => put!(Checks, Checked ordinal call site thread),
                27 => {
                    let element = self.dice.below(18) as u32;
                    let [array, namesakes] = Field::roll(self);
                    let it = Tracked { length: Field::roll(self), array, namesakes, element, reserved: 0 };
                    let text = [self.dice.text(), self.dice.text()].join(&0);
                    self.put(Role::Checks, it, Some(&text));
                }
                28 => put!(Checks, Untracked array),
                29 => put!(Checks, Fingerprint hash nonfinite min max sum absolute_sum array is_initial),
                30 => put!(Checks, Tail written array reserved + 1),
                31 => put!(Device, Untimed site correlation context queue),
                32 => put!(Device, Clocked operation),
                33 => put!(Device, CountedLate counted site reserved),
                34 => put!(Thread, WideBegin time site lane),
                35 => put!(Thread, WideEnd time lane reserved),
                36 => {
                    let parts = [(); 3].map(|()| self.dice.text()).join(&0);
                    let number = self.dice.byte().into();
                    self.put(Role::Catalog, Noted { number }, Some(&parts));
                }
                37 => put!(Catalog, CalledFrom site stack),
                38 => put!(Thread, Envelope communicator peer tag role),
                39 => put!(Thread, Posted bytes request form),
                40 => self.requests(),
                41 => put!(Thread, Matched request peer tag),
                42 => put!(Thread, Collective communicator root),
                43 => put!(Thread, Communicator id size),
                44 => put!(Thread, Caller stack),
                45 => put!(Memory, AllocationFailed time bytes site reserved),
                46 => put!(Checks, Incoming array is_pending),
                47 => put!(Thread, InContext context),
                48 => put!(Catalog, Reaches row array),
                49 => put!(Thread, Numbered number unseen context queue stack),
                50 => put!(Thread, Drained number context queue),
                51 => put!(Device, Estimated operation error),
                _ => {
                    let operation = Operation::roll(self);
                    self.put(Role::Device, operation, None);
                }
            },
        }
    }

    /// Plays the next few bytes many times.
    fn repeat(&mut self) {
        let (times, length) = (*self.dice.pick(&[3, 60, 300, 1001]), self.dice.below(24));
        let body = Dice(self.dice.bytes(length));
        let rest = self.dice.clone();
        for _ in 0..times {
            if self.steps < MOST_STEPS {
                (self.dice, self.steps) = (body.clone(), self.steps + usize::from(length == 0));
                self.play();
            }
        }
        self.dice = rest;
    }

    /// A whole span, with one step and some time in it.
    fn span(&mut self) {
        let site = self.dice.below(LANES.len());
        self.begin(site as u32, LANES[site]);
        self.step();
        self.now = self.now.wrapping_add(1 << self.dice.below(32));
        self.end(LANES[site]);
    }

    /// A call as the agent logs it, which may never return.
    fn communicate(&mut self) {
        let call = self.dice.below(CALLS.len());
        self.begin((LANES.len() + call) as u32, CALLS[call].2);
        let [communicator, peer, tag, role] = [2, 4, 2, 2].map(|it| self.dice.below(it) as u32);
        match call {
            0 => {
                self.put(Role::Thread, Envelope { communicator, peer, tag: tag as i32, role }, None)
            }
            1 | 3 => self.requests(),
            _ => self.put(Role::Thread, Collective { communicator, root: peer }, None),
        }
        if self.dice.one_in(4) {
            return;
        }
        let posted = roll!(self, Posted bytes request form);
        self.put(Role::Thread, posted, None);
        self.now = self.now.wrapping_add(1 << self.dice.below(32));
        self.end(CALLS[call].2);
    }

    fn requests(&mut self) {
        let (record, numbers) = (roll!(self, Requests step), <[u32; 2]>::roll(self));
        self.put(Role::Thread, record, Some(numbers.as_bytes()));
    }

    fn begin(&mut self, site: u32, lane: u8) {
        if usize::from(lane) >= Lane::PACKED {
            let record = WideBegin { time: Ticks(self.now), site: SiteId(site), lane: lane.into() };
            return self.put(Role::Thread, record, None);
        }
        self.edge(2);
        self.chunk(Role::Thread).extend((site << 4 | u32::from(lane)).as_bytes());
    }

    fn end(&mut self, lane: u8) {
        if usize::from(lane) >= Lane::PACKED {
            let record = WideEnd { time: Ticks(self.now), lane: lane.into(), reserved: 0 };
            return self.put(Role::Thread, record, None);
        }
        self.edge(lane.into());
    }

    /// The first word of a begin or an end.
    fn edge(&mut self, tag: u32) {
        self.chunk(Role::Thread);
        let time = &mut self.streams.get_mut(&self.thread).unwrap().2;
        let mut since = self.now.wrapping_sub(std::mem::replace(time, self.now));
        if since >= 1 << 28 {
            self.put(Role::Thread, Time { time: Ticks(self.now), clock: self.clock() }, None);
            since = 0;
        }
        self.chunk(Role::Thread).extend(((since as u32) << 4 | tag).as_bytes());
    }

    fn put<P: Payload>(&mut self, role: Role, record: P, text: Option<&[u8]>) {
        let text = text.map(|text| [(text.len() as u32).as_bytes(), text].concat());
        let mut bytes = [record.as_bytes(), &text.unwrap_or_default()].concat();
        bytes.resize(bytes.len().next_multiple_of(4), 0);
        let first = (bytes.len() as u32 / 4) << 12 | u32::from(P::KIND) << 4 | 1;
        self.chunk(role).extend([first.as_bytes(), &bytes].concat());
    }

    fn clock(&self) -> ClockPair {
        ClockPair { ticks: Ticks(self.now), monotonic_ns: self.now }
    }

    /// The newest of that role's stream.
    fn chunk(&mut self, role: Role) -> &mut Vec<u8> {
        let id = if role == Role::Thread { self.thread } else { role as u32 };
        let (now, clock) = (self.now, self.clock());
        let new = || (role, vec![chunk_header(id, role, 0, clock)], now);
        self.streams.entry(id).or_insert_with(new).1.last_mut().unwrap()
    }

    fn open_chunks(&mut self) {
        let clock = self.clock();
        for (id, (role, chunks, time)) in &mut self.streams {
            if chunks.len() < 6 && role.can_be_dropped() {
                chunks.push(chunk_header(*id, *role, chunks.len() as u32, clock));
                *time = self.now;
            }
        }
    }

    fn change_header(&mut self) {
        match self.dice.below(7) {
            0 => self.header.flags = self.dice.byte().into(),
            1 => self.header.start = Field::roll(self),
            2 => [self.header.lost_events, self.header.waited_ns] = Field::roll(self),
            3 => self.header.failure = Field::roll(self),
            4 => {
                let [Ticks(failed_ns), Ticks(stopped_ns)] = Field::roll(self);
                self.header.onset = Onset { failed_ns, stopped_ns, stop_signal: Field::roll(self) };
            }
            _ => {
                self.header.end = *self.dice.pick(&[0x100, 0x101, 0x20b]);
                self.header.end_time = Field::roll(self);
            }
        }
    }

    fn finish(self) -> impl Iterator<Item = (String, Vec<u8>)> {
        let mut log = self.header.as_bytes().to_vec();
        for mut chunk in self.streams.into_values().flat_map(|(_, chunks, _)| chunks) {
            let size = chunk.len() as u32;
            chunk[4..8].copy_from_slice(size.as_bytes());
            log.resize(log.len().next_multiple_of(PAGE), 0);
            log.extend(chunk);
        }
        self.side.with_log(log)
    }
}

fn chunk_header(stream: u32, role: Role, sequence: u32, clock: ClockPair) -> Vec<u8> {
    let words = [u32::from_le_bytes(*b"WLck"), 0, stream, sequence, role as u32, stream];
    [words.as_bytes(), clock.ticks.as_bytes(), clock.as_bytes()].concat()
}
