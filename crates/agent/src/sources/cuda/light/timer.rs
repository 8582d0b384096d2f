//! Timing one launch with a pair of events.
//!
//! The figures are from H100s and an H200, against CUPTI's records of the same operations. Those of
//! starting a kernel differ by 200 ns between machines.

use std::time::Instant;

use foldhash::fast::FixedState;
use hashbrown::hash_map::{Entry, HashMap};
use wakeline_device::nvidia::driver::Following;
use wakeline_device::nvidia::memory::Context;
use wakeline_device::nvidia::stream::{Event, Stream};

use super::gate::{Closed, Gate};
use crate::gpu::estimate::log::Length;
use crate::gpu::estimate::timeline::Queue;
use crate::os::lock::{Mutex, lock};

/// What a pair reads with nothing in between, until that has been measured on the program's own GPU.
const EMPTY_PAIR_NS: f64 = 1_280.0;
/// So many held launches in each context are followed by an empty pair, of which the least counts.
const CALIBRATIONS: u32 = 16;
/// What starting a kernel adds to that, right after the same kernel and after another.
const RESTART_NS: f64 = 1_200.0;
const START_NS: f64 = 1_400.0;
/// An empty kernel's length.
const SHORTEST_NS: f64 = 500.0;
/// A call that takes longer has loaded something, and may have waited for earlier work.
const SLOW_CALL_NS: f64 = 30_000.0;
/// How far off the reading of such a call's launch can be.
const SLOW_ERROR_NS: f64 = 100_000.0;
/// More than a context's queues can hold.
const MOST_PAIRS: usize = 4096;

/// How a launch is timed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Method {
    /// Behind the gate.
    Held,
    /// Likewise, and the launch before was of the same class.
    HeldAgain,
    /// The call returns at once, or after loading something. Its time is taken off if the GPU waited for it.
    Free,
    /// The GPU works during the call. The second event comes some microseconds late.
    Blocking,
    /// Behind the gate, with nothing between the events.
    Empty,
}

/// By context.
#[derive(Default)]
pub struct Timers {
    contexts: HashMap<u32, Timer, FixedState>,
    /// How many threads are destroying a context. No event may be touched meanwhile.
    pub closing: u32,
}

struct Timer {
    context: Context,
    device: u16,
    gate: Option<Gate>,
    /// Ours. An event in it tells the GPU's present time.
    idle: Option<Stream>,
    spare: Vec<[Event; 2]>,
    made: usize,
    calibrations: u32,
    empty_pair_ns: Option<f64>,
}

/// From before the call to after it.
pub struct Running {
    sample: Sample,
    stream: Stream,
    began: Instant,
    gate: Option<Closed>,
}

/// From then until the GPU has passed both events.
pub struct Sample {
    events: [Event; 2],
    context: u32,
    method: Method,
    waited_ns: f64,
    /// After a slow call. The first of them was recorded in the idle stream.
    at_return: Option<[Event; 2]>,
}

pub enum Reading {
    NotYet,
    /// The operation has ended.
    Read(Length),
    Lost,
}

impl Running {
    /// `None` if this launch cannot be timed. A context's first held launches also give an `empty` sample.
    pub fn begin(
        shared @ (timers, following): (&Mutex<Timers>, &Following),
        (queue, stream): (Queue, Stream),
        method: Method,
        empty: impl FnOnce(Sample),
    ) -> Option<Self> {
        let is_held = matches!(method, Method::Held | Method::HeldAgain);
        following.beside_captures(|| {
            let mut timers = Some(lock(timers)).filter(|it| it.closing == 0)?;
            let timer = match timers.contexts.entry(queue.context) {
                Entry::Occupied(it) => it.into_mut(),
                Entry::Vacant(it) => {
                    it.insert(Timer::new(following, stream.context().ok()?, queue.device))
                }
            };
            let (events, gate) = (timer.take_pair(following)?, timer.gate.filter(|_| is_held));
            let calibrates = gate.is_some() && timer.calibrations < CALIBRATIONS;
            let spare = calibrates.then(|| timer.take_pair(following)).flatten();
            timer.calibrations += u32::from(calibrates);
            drop(timers);

            let gate = gate.and_then(|it| it.close(following, stream));
            let begin =
                |events, method, gate| Self::with(following, events, (queue, stream), method, gate);
            let of_spare = if gate.is_some() { Method::Empty } else { Method::Free };
            spare.and_then(|it| begin(it, of_spare, None)?.end(shared)).map(empty);
            // A rough reading is passed over where there are better ones.
            begin(events, if is_held && gate.is_none() { Method::Free } else { method }, gate)
        })
    }

    fn with(
        following: &Following,
        events: [Event; 2],
        (queue, stream): (Queue, Stream),
        method: Method,
        gate: Option<Closed>,
    ) -> Option<Self> {
        // SAFETY: the program is launching in the events' context.
        unsafe { following.record(events[0], stream) }.ok()?;
        let sample =
            Sample { events, context: queue.context, method, waited_ns: 0.0, at_return: None };
        Some(Self { sample, stream, began: Instant::now(), gate })
    }

    pub fn end(self, (timers, following): (&Mutex<Timers>, &Following)) -> Option<Sample> {
        let Self { mut sample, stream, began, gate } = self;
        let call_ns = began.elapsed().as_nanos() as f64;
        // SAFETY: the program has just launched in the events' context.
        unsafe { following.record(sample.events[1], stream) }.ok()?;
        if gate.is_some_and(|it| it.was_forced()) {
            sample.method = Method::Free;
        }
        // SAFETY: as above.
        let has_passed = || unsafe { following.has_passed(sample.events[0]) }.unwrap_or(false);
        if sample.method == Method::Free && following.beside_captures(has_passed) {
            sample.waited_ns = call_ns;
            let mark = || lock(timers).mark_the_present(following, sample.context);
            sample.at_return =
                (call_ns > SLOW_CALL_NS).then(|| following.beside_captures(mark)).flatten();
        }
        Some(sample)
    }
}

impl Timers {
    /// The calling thread must be beside captures.
    pub fn read(&mut self, following: &Following, sample: &Sample) -> Reading {
        let Some(timer) = self.contexts.get_mut(&sample.context) else { return Reading::Lost };
        // SAFETY: a context's timer goes with it, and none is being destroyed.
        let reading = unsafe {
            match (self.closing == 0).then(|| following.has_passed(sample.events[1])) {
                None | Some(Ok(false)) => return Reading::NotYet,
                Some(passed) => passed.and_then(|_| following.ns_between(sample.events)),
            }
        };
        timer.spare.extend([sample.events].into_iter().chain(sample.at_return));
        let Ok(ns) = reading else { return Reading::Lost };
        let (extra_ns, error_ns) = match sample.method {
            Method::Held => (START_NS, 300.0),
            Method::HeldAgain => (RESTART_NS, 300.0),
            Method::Free if sample.waited_ns > SLOW_CALL_NS => {
                (START_NS + sample.waited_ns, sample.waited_ns.min(SLOW_ERROR_NS))
            }
            Method::Free => (START_NS + sample.waited_ns, 4_000.0),
            Method::Blocking => (7_000.0, 6_000.0),
            Method::Empty => {
                timer.empty_pair_ns = Some(timer.empty_pair_ns.map_or(ns, |it| it.min(ns)));
                return Reading::Lost;
            }
        };
        // Too much is taken off for a call that spent its time waiting for earlier work. The mark can
        // be late too, if the idle stream shares the kernel's channel. So the longer length counts.
        // SAFETY: as above.
        let since =
            |[mark, _]: [Event; 2]| unsafe { following.ns_between([mark, sample.events[1]]) };
        let since_return = sample.at_return.and_then(|it| since(it).ok()).unwrap_or(0.0);
        let ns = (ns - extra_ns).max(since_return - START_NS)
            - timer.empty_pair_ns.unwrap_or(EMPTY_PAIR_NS);
        Reading::Read(Length { ns: ns.max(SHORTEST_NS), error_ns })
    }

    #[cold]
    fn mark_the_present(&mut self, following: &Following, context: u32) -> Option<[Event; 2]> {
        let timer = self.contexts.get_mut(&context).filter(|_| self.closing == 0)?;
        let (idle, events) = (timer.idle?, timer.take_pair(following)?);
        // SAFETY: a context's timer goes with it, and none is being destroyed.
        unsafe { following.record(events[0], idle) }.ok().map(|()| events)
    }

    /// Their events have gone with them. Gives their numbers.
    pub fn forget(&mut self, is_gone: impl Fn(Context, u16) -> bool) -> Vec<u32> {
        self.contexts.extract_if(|_, it| is_gone(it.context, it.device)).map(|it| it.0).collect()
    }
}

impl Timer {
    fn new(following: &Following, context: Context, device: u16) -> Self {
        let gate = Gate::new(following, context);
        Self {
            context,
            device,
            gate,
            idle: Stream::create(context).ok(),
            spare: Vec::new(),
            made: 0,
            calibrations: 0,
            empty_pair_ns: None,
        }
    }

    fn take_pair(&mut self, following: &Following) -> Option<[Event; 2]> {
        self.spare.pop().or_else(|| {
            self.made = Some(self.made + 1).filter(|it| *it <= MOST_PAIRS)?;
            let create = || following.create_event(self.context).ok();
            Some([create()?, create()?])
        })
    }
}
