//! Joining each device operation to the row that launched it, and each wait to what it awaits.

use std::collections::BTreeMap;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use wakeline_format::log::record::{Await, Enqueue, EventSet, Launch, Record, Untimed};
use wakeline_format::log::{Log, Role, SiteKind};

use super::bounds;
use super::events::{Event, Span, Track};
use super::schedule::Scheduled;
use super::stack::Frame;
use super::sweep::{Launcher, Running, Wait};
use super::tree::{NodeId, ROOT, Tree};
use crate::report::{GpuUse, Timing, Transfer};

/// A launch is remembered for at least this many later ones, far more than a GPU's queues hold.
const LAUNCHES_KEPT: usize = 200_000;

#[derive(Default, Serialize, Deserialize)]
pub struct Devices {
    pub launches: u64,
    /// By correlation, in two generations. The older is dropped when the newer is full.
    recent: HashMap<u32, Launched>,
    older: HashMap<u32, Launched>,
    dropped_unanswered: u64,
    newest_correlation: u32,
    events: HashMap<u64, Wait>,
    /// The last wait of each scope that succeeded, which clears what it awaited of any fault.
    passed: HashMap<(u32, u32, u32), Wait>,
    usage: BTreeMap<u32, Usage>,
    transfers: BTreeMap<u32, Transfer>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Launched {
    node: NodeId,
    landing: Landing,
    number: u64,
    is_certain: bool,
    launcher: Launcher,
    enqueued: Option<Enqueue>,
    /// Old recordings do not tell.
    #[serde(default)]
    context: Option<u32>,
}

impl Launched {
    /// Or may be, where that is not known.
    fn is_in(&self, context: u32) -> bool {
        self.enqueued.map(|it| it.context).or(self.context).is_none_or(|it| it == context)
    }
}

/// What a launch's operations add to.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Landing {
    /// The kernel, copy or fence that the launch was a part of.
    Label,
    /// The launch's own row, which has counted it.
    OwnRow,
    /// The launch's own row, which counts only what really ran.
    OwnRowIfRun,
    /// A row for each operation, under the node.
    Children,
}

#[derive(Serialize, Deserialize)]
struct Usage {
    operations: u64,
    busy: u64,
    first_start: u64,
    last_end: u64,
    #[serde(default)]
    is_estimate: bool,
}

impl Devices {
    pub fn is_sound(&self, tree: &Tree) -> bool {
        let is_sound =
            |it: &Usage| it.first_start <= it.last_end && bounds::each([it.operations, it.busy]);
        bounds::each([self.launches, self.dropped_unanswered])
            && self.recent.values().chain(self.older.values()).all(|it| tree.has(it.node))
            && self.usage.values().all(is_sound)
            && bounds::each(self.transfers.values().map(|it| it.count))
    }

    pub fn launch(
        &mut self,
        tree: &mut Tree,
        frame: Frame,
        launch: Launch,
        launcher: Launcher,
        context: Option<u32>,
    ) {
        let landing = if !frame.is_row {
            Landing::Label
        } else if tree.catalog.site(frame.site).kind == SiteKind::DeviceGraph {
            Landing::Children
        } else if launch.certainty == Launch::MAYBE_CAPTURED {
            let node = tree.node(frame.node);
            node.count = node.count.saturating_sub(1);
            Landing::OwnRowIfRun
        } else {
            Landing::OwnRow
        };
        if self.recent.len() >= LAUNCHES_KEPT {
            self.dropped_unanswered += count_certain(&self.older);
            self.older = std::mem::take(&mut self.recent);
        }
        self.launches += 1;
        self.newest_correlation = launch.correlation;
        let is_certain = launch.certainty == Launch::CERTAIN;
        self.recent.insert(
            launch.correlation,
            Launched {
                node: frame.node,
                landing,
                number: self.launches,
                is_certain,
                launcher,
                enqueued: None,
                context,
            },
        );
    }

    pub fn enqueue(&mut self, enqueue: Enqueue, correlation: u32) {
        self.recent
            .get_mut(&correlation)
            .into_iter()
            .for_each(|launched| launched.enqueued = Some(enqueue));
    }

    pub fn forget(&mut self, correlation: u32) {
        self.recent.remove(&correlation).or_else(|| self.older.remove(&correlation));
    }

    pub fn set_event(&mut self, set: EventSet) {
        let scope =
            if set.queue == EventSet::DEFAULT_QUEUE { Await::DEFAULT_QUEUE } else { Await::QUEUE };
        self.events.insert(
            set.event,
            Wait { scope, context: set.context, queue: set.queue, launch: self.launches },
        );
    }

    pub fn wait(&self, wait: Await) -> Wait {
        let direct = Wait {
            scope: wait.scope,
            context: wait.context,
            queue: wait.target as u32,
            launch: self.launches,
        };
        // An event that we never saw set, as by a graph, may stand for anything in the context.
        if wait.scope == Await::EVENT {
            self.events.get(&wait.target).copied().unwrap_or(direct)
        } else {
            direct
        }
    }

    /// Whether the operation seems to start before its launch. The GPU's clock is only mapped onto
    /// the host's, and can be a few microseconds out.
    pub fn is_early(&self, correlation: u32) -> bool {
        correlation.wrapping_sub(self.newest_correlation) as i32 > 0
            && self.find(correlation).is_none()
    }

    pub fn start(
        &mut self,
        tree: &mut Tree,
        Scheduled { start, duration, operation, error, .. }: Scheduled,
        swept: u64,
    ) -> Running {
        let unknown = Launched {
            node: ROOT,
            landing: Landing::Children,
            number: self.launches,
            is_certain: false,
            launcher: Launcher { thread: u32::MAX, task: 0 },
            enqueued: None,
            context: None,
        };
        let launched = self.find(operation.correlation).unwrap_or(unknown);
        if launched.is_certain {
            self.forget(operation.correlation);
        }
        let node = if launched.landing == Landing::Children {
            tree.child(launched.node, operation.site)
        } else {
            launched.node
        };
        tree.node(node).count +=
            u64::from(matches!(launched.landing, Landing::Children | Landing::OwnRowIfRun));
        tree.add_operation(node, &operation, duration, error);

        let site = tree.catalog.site(operation.site);
        if site.kind == SiteKind::DeviceCopy {
            if launched.landing != Landing::Label {
                tree.row_of(node).add_bytes(operation.bytes);
            }
            let new = || Transfer { name: site.name(), count: 0, bytes: 0, device_ns: Some(0) };
            let transfer = self.transfers.entry(operation.site.0).or_insert_with(new);
            transfer.count += 1;
            transfer.bytes = transfer.bytes.saturating_add(operation.bytes);
            transfer.device_ns = transfer.device_ns.map(|sum| sum.saturating_add(duration));
        }

        let end = start + duration;
        let (track, bytes) = (
            Track::Gpu { device: operation.device, stream: operation.queue },
            Some(operation.bytes),
        );
        let (bytes, flow) = (
            bytes.filter(|_| site.kind == SiteKind::DeviceCopy),
            (launched.launcher.thread != u32::MAX).then_some(launched.number),
        );
        tree.tell(node, |label| {
            Event::Span(Span {
                track,
                label,
                depth: 0,
                start_ns: start,
                end_ns: end,
                bytes,
                is_open: false,
                flow,
            })
        });
        let usage = self.usage.entry(operation.device).or_insert(Usage {
            operations: 0,
            busy: 0,
            first_start: start,
            last_end: 0,
            is_estimate: error.is_some(),
        });
        usage.operations += 1;
        usage.busy += end.saturating_sub(start.max(usage.last_end));
        // Its record may have come only after the time in which it began was folded.
        tree.node(node).add_hidden(end.min(swept).saturating_sub(start.max(usage.last_end)));
        usage.last_end = usage.last_end.max(end);

        let Enqueue { context, queue } = launched
            .enqueued
            .unwrap_or(Enqueue { context: operation.context, queue: operation.queue });
        let is_independent = tree.catalog.independent_queues.contains(&queue);
        Running {
            end,
            node,
            context,
            queue,
            is_independent,
            launch: launched.number,
            launcher: launched.launcher,
        }
    }

    /// At the start of a stretch. A device is busy from then until the end of all that it has started.
    pub fn begin_anew(&mut self, time: u64) {
        self.transfers.clear();
        for usage in self.usage.values_mut() {
            let last_end = usage.last_end.max(time);
            *usage = Usage {
                operations: 0,
                busy: last_end - time,
                first_start: time,
                last_end,
                ..*usage
            };
        }
    }

    /// At the end of a stretch.
    pub fn cut_off(&mut self, time: u64, has_more: bool) {
        for usage in self.usage.values_mut() {
            usage.busy = usage.busy.saturating_sub(usage.last_end.saturating_sub(time));
            usage.last_end = if has_more { time } else { usage.last_end.min(time) };
            usage.first_start = usage.first_start.min(usage.last_end);
        }
    }

    pub fn pass(&mut self, wait: Wait) {
        if wait.scope <= Await::EVENT {
            self.passed.insert((wait.scope, wait.context, wait.queue), wait);
        }
    }

    /// A place among all launches, for an operation that has no record of its own.
    pub fn next_launch(&mut self) -> u64 {
        self.launches += 1;
        self.launches
    }

    /// The kernels that have no times, and that no wait had seen finish.
    pub fn suspects(&self, log: &Log, tree: &mut Tree) -> Vec<String> {
        let mut suspects: BTreeMap<_, _> = (self.unfinished())
            .map(|launched| ((launched.number, 0), tree.row_of(launched.node).name.clone()))
            .collect();

        for stream in log.streams(Role::Device) {
            let mut cursor = log.read(&stream.chunks);
            while let Some(record) = cursor.next_record() {
                let Record::Untimed(Untimed { site, correlation, context, queue }) = record else {
                    continue;
                };
                let Some(Launched { node, landing, number, launcher, .. }) = self.find(correlation)
                else {
                    continue;
                };
                let is_independent = tree.catalog.independent_queues.contains(&queue);
                let operation = Running {
                    end: 0,
                    node,
                    context,
                    queue,
                    is_independent,
                    launch: number,
                    launcher,
                };
                if self.passed.values().any(|wait| wait.covers(&operation, &Default::default())) {
                    suspects.remove(&(number, 0));
                } else if landing == Landing::Children
                    && tree.catalog.site(site).kind == SiteKind::DeviceKernel
                {
                    suspects.insert((number, site.0), tree.catalog.site(site).name());
                } else if tree.catalog.site(site).kind == SiteKind::DeviceKernel {
                    suspects.insert((number, 0), tree.row_of(node).name.clone());
                }
            }
        }
        distinct(suspects.into_values())
    }

    /// The kernels that a wait is still for. When the same wait last passed, all before it had finished.
    pub fn awaited(&self, wait: Wait, tree: &mut Tree) -> Vec<String> {
        let last = self.passed.get(&(wait.scope, wait.context, wait.queue));
        let after = last.map_or(0, |it| it.launch);
        let is_awaited = |it: &&Launched| {
            wait.scope <= Await::EVENT
                && it.is_in(wait.context)
                && (after < it.number && it.number <= wait.launch)
        };
        let nodes: BTreeMap<_, _> =
            self.unfinished().filter(is_awaited).map(|it| (it.number, it.node)).collect();
        distinct(nodes.into_values().map(|node| tree.row_of(node).name.clone()))
    }

    /// The kernels that have no record, and after which no wait for their whole context has passed.
    fn unfinished(&self) -> impl Iterator<Item = &Launched> {
        let whole: Vec<_> = self.passed.values().filter(|it| it.scope == Await::CONTEXT).collect();
        self.recent.values().chain(self.older.values()).filter(move |it| {
            let has_seen = |wait: &&Wait| it.is_in(wait.context) && it.number <= wait.launch;
            it.is_certain && !whole.iter().any(has_seen)
        })
    }

    /// The kernels that were launched and of which no record came.
    pub fn unanswered(&self) -> u64 {
        self.dropped_unanswered + count_certain(&self.recent) + count_certain(&self.older)
    }

    pub fn finish(self, wall: u64) -> (Vec<GpuUse>, Vec<Transfer>) {
        let gpus = self.usage.into_iter().map(|(device, usage)| GpuUse {
            device,
            timing: if usage.is_estimate { Timing::Estimated } else { Timing::Traced },
            operations: usage.operations,
            busy_ns: usage.busy,
            idle_ns: wall.saturating_sub(usage.busy),
            active_ns: usage.last_end - usage.first_start,
        });
        (gpus.collect(), self.transfers.into_values().collect())
    }

    fn find(&self, correlation: u32) -> Option<Launched> {
        self.recent.get(&correlation).or_else(|| self.older.get(&correlation)).copied()
    }
}

fn distinct(names: impl Iterator<Item = String>) -> Vec<String> {
    let mut seen = foldhash::HashSet::default();
    names.filter(|name| seen.insert(name.clone())).collect()
}

fn count_certain(launches: &HashMap<u32, Launched>) -> u64 {
    launches.values().filter(|launched| launched.is_certain).count() as u64
}
