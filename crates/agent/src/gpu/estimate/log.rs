//! Giving each finished operation its length, and logging it on the device stream.

use std::sync::Arc;

use foldhash::fast::FixedState;
use hashbrown::HashMap;
use wakeline_format::clock::{ClockPair, Ticks};
use wakeline_format::log::record::{Estimated, Operation, Untimed};
use wakeline_format::log::{Role, SiteId, StreamWriter};

use super::class::Class;
pub use super::mean::Length;
use super::mean::Mean;
use super::timeline::{Queue, Taker, Timeline};
use crate::recorder::process::Process;

/// Between two operations that are both waiting in a queue.
const GAP_NS: f64 = 750.0;
/// Events also count the time for which a kernel waits for room beside those of other queues.
const SHARING_ERROR_NS: f64 = 4_000.0;
/// A GPU counts as shared for so long after two of its queues have run side by side.
const SHARING_NS: f64 = 10_000_000.0;

/// One kernel, copy or fill.
#[derive(Clone, Copy)]
pub struct Single {
    pub class: &'static Class,
    pub bytes: u64,
    pub grid: [u32; 3],
    pub block: [u16; 3],
}

#[derive(Clone)]
pub enum Job {
    Single(Single),
    /// It is timed as a whole.
    Graph(&'static Class, Arc<[Single]>),
}

/// What one call has launched.
pub struct Work {
    pub job: Job,
    pub correlation: u32,
    /// It is being timed, and has not been seen to end.
    pub is_running: bool,
    pub length: Option<Length>,
}

pub struct OperationLog {
    stream: StreamWriter,
    process: &'static Process,
    /// The timeline counts ticks from here.
    origin: ClockPair,
    ticks_per_ns: f64,
    /// By class.
    means: Vec<Mean>,
    /// The class that was timed last for each site and size, whatever its label.
    timed: HashMap<(SiteId, u32), usize, FixedState>,
    /// Those that have had work, in the order of their first operations.
    pub devices: Vec<u16>,
    /// By device.
    sharing: HashMap<u16, Sharing, FixedState>,
}

#[derive(Default)]
struct Sharing {
    /// The queue and the end of the operation that ends last.
    last: (u32, f64),
    until: f64,
}

impl Job {
    fn class(&self) -> &'static Class {
        let (Self::Single(Single { class, .. }) | Self::Graph(class, _)) = self;
        class
    }
}

impl OperationLog {
    pub fn new(process: &'static Process) -> Self {
        Self {
            stream: StreamWriter::new(process.log.clone(), Role::Device, 0),
            process,
            origin: process.log.clock().pair(),
            ticks_per_ns: 1.0,
            means: Vec::new(),
            timed: HashMap::default(),
            devices: Vec::new(),
            sharing: HashMap::default(),
        }
    }

    pub fn on_timeline(&self, time: Ticks) -> f64 {
        time.0.saturating_sub(self.origin.ticks.0) as f64
    }

    pub fn write_finished(&mut self, timeline: &mut Timeline<Work>) {
        let now = self.process.log.clock().pair();
        let ns = now.monotonic_ns.saturating_sub(self.origin.monotonic_ns);
        self.ticks_per_ns = self.on_timeline(now.ticks).max(1.0) / ns.max(1) as f64;
        timeline.place(GAP_NS * self.ticks_per_ns, self);
    }

    fn mean(&mut self, class: &Class) -> &mut Mean {
        if self.means.len() <= class.number {
            self.means.resize_with(class.number + 1, Mean::default);
        }
        &mut self.means[class.number]
    }

    fn sharing_error_ns(&mut self, queue: Queue, start: f64, ns: f64) -> f64 {
        let sharing = self.sharing.entry(queue.device).or_default();
        let ((other, busy_until), end) = (sharing.last, start + ns * self.ticks_per_ns);
        if other != queue.number && start < busy_until {
            sharing.until = sharing.until.max(start + SHARING_NS * self.ticks_per_ns);
        }
        if end > busy_until {
            sharing.last = (queue.number, end);
        }
        if start < sharing.until { SHARING_ERROR_NS } else { 0.0 }
    }

    fn write(&mut self, it: &Single, correlation: u32, queue: Queue, start: f64, length: Length) {
        let ticks = |time: f64| Ticks(self.origin.ticks.0 + time as u64);
        let operation = Operation {
            start: ticks(start),
            end: ticks(start + length.ns * self.ticks_per_ns),
            bytes: it.bytes,
            site: it.class.key.site,
            correlation,
            device: queue.device.into(),
            context: queue.context,
            queue: queue.number,
            grid: it.grid,
            block: it.block,
            registers: it.class.registers,
        };
        let error = (length.error_ns * self.ticks_per_ns) as u64;
        self.stream.write(Estimated { operation, error });
    }

    /// A graph's time is shared out as its operations' own times are outside graphs, where they have any.
    fn write_graph(&mut self, nodes: &[Single], correlation: u32, queue: Queue, at: f64, ns: f64) {
        let alone = |it: &Single| {
            self.means[*self.timed.get(&(it.class.key.site, it.class.key.size))?].ns()
        };
        let known: Vec<_> = nodes.iter().map(alone).collect();
        let gap = GAP_NS.min(ns / (2 * nodes.len()) as f64);
        let busy = ns - gap * nodes.len().saturating_sub(1) as f64;
        let (sum, unknown) =
            (known.iter().flatten().sum::<f64>(), known.iter().filter(|it| it.is_none()).count());
        let other = ((busy - sum) / unknown.max(1) as f64).max(GAP_NS);
        let scale = busy / (sum + other * unknown as f64);
        let mut start = at;
        for (node, known) in nodes.iter().zip(known) {
            let ns = known.unwrap_or(other) * scale;
            let error_ns = known.map_or(ns, |known| (ns - known).abs() + ns / 10.0);
            self.write(node, correlation, queue, start, Length { ns, error_ns });
            start += (ns + gap) * self.ticks_per_ns;
        }
    }
}

impl Taker<Work> for OperationLog {
    fn length(&mut self, work: &mut Work) -> f64 {
        let (class, is_timed) = (work.job.class(), work.length.is_some());
        work.length = self.mean(class).next(work.length);
        if let Some(ns) = self.mean(class).ns().filter(|_| is_timed) {
            class.expect(ns, self.mean(class).spread_ns());
            self.timed.insert((class.key.site, class.key.size), class.number);
        }
        work.length.map_or(0.0, |it| it.ns * self.ticks_per_ns)
    }

    fn take(&mut self, work: &Work, queue: Queue, start: f64, room: f64) -> f64 {
        let (class, correlation) = (work.job.class(), work.correlation);
        if !self.devices.contains(&queue.device) {
            self.devices.push(queue.device);
        }
        let Some(length) = work.length else {
            let (site, context) = (class.key.site, queue.context);
            self.stream.write(Untimed { site, correlation, context, queue: queue.number });
            return 0.0;
        };
        let room_ns = room / self.ticks_per_ns;
        let ns = self.mean(class).fit(length.ns, room_ns);
        let error_ns = length.error_ns + self.sharing_error_ns(queue, start, ns);
        match &work.job {
            Job::Single(it) => self.write(it, correlation, queue, start, Length { ns, error_ns }),
            Job::Graph(_, nodes) => self.write_graph(nodes, correlation, queue, start, ns),
        }
        ns * self.ticks_per_ns
    }
}
