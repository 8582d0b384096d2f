//! The totals being gathered: one row for each name, and one node for each place where a row nests.

use std::ops::Range;

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};
use wakeline_format::log::record::Operation;
use wakeline_format::log::{SiteId, SiteKind};

use super::bounds;
use super::counts::Counts;
use super::distribution::Distribution;
use super::event_sink::EventSink;
use super::events::{Event, LabelId};
use crate::inputs::catalog::Catalog;
use crate::inputs::energy::Joules;
use crate::report::{CopyEnds, Kind, Offload, Team};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RowId(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct NodeId(pub u32);

/// The root of the tree, whose own time is the row `(unmarked)`.
pub const ROOT: NodeId = NodeId(0);
const UNMARKED: RowId = RowId(0);
/// A program can launch a kernel with a new grid every time.
const SHAPES_KEPT: usize = 16;

#[derive(Serialize, Deserialize)]
pub struct Tree<'a> {
    #[serde(skip, default = "Catalog::empty")]
    pub catalog: &'a Catalog,
    #[serde(skip)]
    pub sink: Option<Box<EventSink>>,
    pub rows: Vec<Row>,
    /// A parent comes before its children.
    pub nodes: Vec<Node>,
    /// Nodes that ended while another source's region inside stayed open, so that what comes below
    /// them need not lie within their time.
    #[serde(default)]
    pub outlived: HashSet<NodeId>,
    /// The start of the stretch that is being added up.
    #[serde(skip)]
    pub since: u64,
    #[serde(skip)]
    row_by_name: HashMap<(String, Kind, u32), RowId>,
    row_by_site: HashMap<SiteId, RowId>,
    node_by_row: HashMap<(NodeId, RowId), NodeId>,
    /// For each site, the parent that it last came under, and its node there.
    #[serde(skip)]
    last_place: Vec<Option<(NodeId, NodeId)>>,
}

#[derive(Serialize, Deserialize)]
pub struct Row {
    pub name: String,
    pub kind: Kind,
    pub context: u32,
    pub copy: Option<Box<CopyEnds>>,
    pub bytes: Option<u64>,
    pub calls: Distribution,
    pub gpu: Option<Box<RowOnGpu>>,
    pub counts: Counts,
    pub location: Option<String>,
    pub team: Option<Box<Teams>>,
    pub offload: Option<Box<Offload>>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct RowOnGpu {
    pub operations: Distribution,
    /// A sample operation, with the count and the time of all that were launched like it.
    pub shapes: Vec<(Operation, u64, u64)>,
    /// Of the sum of their times, where those are estimates.
    #[serde(default)]
    pub error: Option<u64>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Node {
    pub parent: NodeId,
    pub row: RowId,
    pub count: u64,
    pub total: u64,
    pub host: u64,
    pub exposed: u64,
    pub stall: u64,
    pub hidden: u64,
    pub device: Option<u64>,
    pub energy: Joules,
    /// What the GPUs drew while its operations ran.
    pub device_energy: f64,
    pub idle: Idle,
}

/// Wall time between two device operations. What follows the last one does not count, so time is held
/// back until another has started.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Idle {
    ns: u64,
    held: u64,
    held_since: u64,
}

impl Idle {
    /// `operations` is how many have started so far. Says whether this is its first time since the last.
    pub fn add(&mut self, ns: u64, operations: u64) -> bool {
        let is_first = std::mem::replace(&mut self.held_since, operations) != operations;
        if is_first {
            self.ns += std::mem::take(&mut self.held);
        }
        self.held += ns;
        is_first
    }

    pub fn held(self) -> u64 {
        self.held
    }

    pub fn ns(mut self, operations: u64) -> u64 {
        self.add(0, operations);
        self.ns
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Teams {
    pub totals: Team,
    busiest_and_mean: (f64, f64),
}

impl Teams {
    pub fn add(&mut self, threads: u64, ns: u64, work: u64, most_work: u64) {
        let (team, (busiest, mean)) = (&mut self.totals, &mut self.busiest_and_mean);
        team.threads = team.threads.max(threads);
        team.work_ns = team.work_ns.saturating_add(work);
        team.barrier_wait_ns =
            team.barrier_wait_ns.saturating_add(ns.saturating_mul(threads).saturating_sub(work));
        (*busiest, *mean) =
            (*busiest + most_work as f64, *mean + work as f64 / threads.max(1) as f64);
        team.imbalance = (*busiest / mean.max(1.0) - 1.0).max(0.0);
    }
}

impl Node {
    fn new(parent: NodeId, row: RowId) -> Self {
        Self {
            parent,
            row,
            count: 0,
            total: 0,
            host: 0,
            exposed: 0,
            stall: 0,
            hidden: 0,
            device: None,
            energy: Joules::default(),
            device_energy: 0.0,
            idle: Idle::default(),
        }
    }

    /// Unlike wall time, this can exceed the run's length: by as many times as there are devices.
    #[inline]
    pub fn add_hidden(&mut self, ns: u64) {
        self.hidden = self.hidden.saturating_add(ns);
    }

    pub fn wall(&self) -> u64 {
        self.host + self.exposed + self.stall
    }
}

impl Row {
    fn new(name: String, kind: Kind, context: u32) -> Self {
        Self {
            name,
            kind,
            context,
            copy: None,
            bytes: None,
            calls: Distribution::default(),
            gpu: None,
            counts: Counts::default(),
            location: None,
            team: None,
            offload: None,
        }
    }

    fn is_sound(&self) -> bool {
        let is_sound_on = |gpu: &RowOnGpu| {
            gpu.operations.is_sound() && bounds::each(gpu.shapes.iter().map(|it| it.1))
        };
        self.calls.is_sound()
            && self.counts.is_sound()
            && self.gpu.as_deref().is_none_or(is_sound_on)
            && bounds::each(self.offload.iter().map(|it| it.nowait))
    }

    pub fn add_bytes(&mut self, bytes: u64) {
        self.bytes = Some(self.bytes.unwrap_or(0).saturating_add(bytes));
    }
}

impl Default for Tree<'_> {
    fn default() -> Self {
        Self {
            catalog: Catalog::empty(),
            sink: None,
            rows: vec![Row::new("(unmarked)".into(), Kind::Unmarked, 0)],
            nodes: vec![Node::new(ROOT, UNMARKED)],
            outlived: HashSet::default(),
            since: 0,
            row_by_name: HashMap::default(),
            row_by_site: HashMap::default(),
            node_by_row: HashMap::default(),
            last_place: Vec::new(),
        }
    }
}

impl<'a> Tree<'a> {
    /// Before anything is added. An OpenMP construct's name may have changed since the last time.
    pub fn attach(&mut self, catalog: &'a Catalog) {
        (self.catalog, self.last_place) = (catalog, vec![None; catalog.site_count()]);
        for (site, row) in &self.row_by_site {
            if let Some(construct) =
                catalog.construct(catalog.site(*site)).filter(|it| !it.origin.function.is_empty())
            {
                let row = &mut self.rows[row.0 as usize];
                (row.name, row.location) = (construct.name(), construct.location());
            }
        }
        let key = |row: &Row| (row.name.clone(), row.kind, row.context);
        self.row_by_name = self.rows.iter().map(key).zip((0..).map(RowId)).collect();
    }

    /// At the start of a stretch.
    pub fn begin_anew(&mut self, time: u64) {
        self.since = time;
        self.nodes.iter_mut().for_each(|node| *node = Node::new(node.parent, node.row));
        for row in &mut self.rows {
            (row.bytes, row.calls, row.gpu, row.counts, row.team) = Default::default();
            if let Some(offload) = &mut row.offload {
                let devices = std::mem::take(&mut offload.devices);
                **offload = Offload { devices, timing: offload.timing, ..Offload::default() };
            }
        }
    }

    /// Frees what it takes to add rows and nodes, before the report's own are made.
    pub fn close(&mut self) {
        (self.row_by_name, self.node_by_row, self.last_place) = Default::default();
    }

    pub fn has(&self, id: NodeId) -> bool {
        (id.0 as usize) < self.nodes.len()
    }

    pub fn is_sound(&self) -> bool {
        let has_row = |id: &RowId| (id.0 as usize) < self.rows.len();
        let is_placed = |(node, at): (&Node, u32)| has_row(&node.row) && node.parent.0 < at.max(1);
        let sum_fits =
            |figures: fn(&Node) -> [u64; 3]| bounds::together(self.nodes.iter().flat_map(figures));
        self.has(ROOT)
            && self.nodes.iter().zip(0..).all(is_placed)
            && sum_fits(|it| [it.host, it.exposed, it.stall])
            && sum_fits(|it| [it.count, it.idle.ns, it.idle.held])
            && self.rows.iter().all(Row::is_sound)
            && self.row_by_site.values().all(has_row)
            && self.node_by_row.values().all(|node| self.has(*node))
    }

    #[inline]
    pub fn node(&mut self, id: NodeId) -> &mut Node {
        &mut self.nodes[id.0 as usize]
    }

    #[inline]
    pub fn row_of(&mut self, id: NodeId) -> &mut Row {
        let row = self.node(id).row;
        &mut self.rows[row.0 as usize]
    }

    /// Puts an event of that node's row on the timeline, if there is one.
    #[inline(always)]
    pub fn tell(&mut self, node: NodeId, event: impl FnOnce(LabelId) -> Event) {
        if let Some(sink) = &mut self.sink {
            let row = self.nodes[node.0 as usize].row;
            let label = sink.label_of_row(row, &self.rows[row.0 as usize]);
            sink.send(event(label));
        }
    }

    #[inline]
    pub fn tell_of_site(&mut self, site: SiteId, event: impl FnOnce(LabelId) -> Event) {
        if let Some(sink) = &mut self.sink {
            let label = sink.label_of_site(site, self.catalog);
            sink.send(event(label));
        }
    }

    pub fn sites(&self) -> impl Iterator<Item = SiteId> {
        self.row_by_site.keys().copied()
    }

    pub fn row_id_of_site(&self, site: SiteId) -> Option<RowId> {
        self.row_by_site.get(&site).copied()
    }

    pub fn row_of_site(&mut self, site: SiteId) -> Option<&mut Row> {
        self.rows.get_mut(self.row_by_site.get(&site)?.0 as usize)
    }

    /// The node of `site` under `parent`, made if need be.
    #[inline(always)]
    pub fn child(&mut self, parent: NodeId, site: SiteId) -> NodeId {
        match self.last_place.get(site.0 as usize) {
            Some(&Some((last, node))) if last == parent => node,
            _ => self.find_child(parent, site),
        }
    }

    /// Adds a span that has ended, or with `ended` false one that never did.
    #[inline(always)]
    pub fn add_span(&mut self, id: NodeId, Range { start, end }: Range<u64>, ended: bool) {
        let duration = end.saturating_sub(start.max(self.since));
        let node = self.node(id);
        node.total = node.total.saturating_add(duration);
        if ended && start >= self.since {
            self.row_of(id).calls.add(duration);
        }
    }

    pub fn add_device_time(&mut self, id: NodeId, duration: u64) -> &mut RowOnGpu {
        let node = self.node(id);
        node.device = Some(node.device.unwrap_or(0).saturating_add(duration));
        let gpu = self.row_of(id).gpu.get_or_insert_default();
        gpu.operations.add(duration);
        gpu
    }

    pub fn add_operation(
        &mut self,
        id: NodeId,
        operation: &Operation,
        duration: u64,
        error: Option<u64>,
    ) {
        let is_kernel = self.catalog.site(operation.site).kind == SiteKind::DeviceKernel;
        let gpu = self.add_device_time(id, duration);
        if let Some(error) = error {
            gpu.error = Some(gpu.error.unwrap_or(0).saturating_add(error));
        }
        if is_kernel {
            let shape = |it: &Operation| (it.site, it.device, it.queue, it.grid, it.block);
            match gpu.shapes.iter().position(|(sample, ..)| shape(sample) == shape(operation)) {
                Some(known) => {
                    let (_, count, time) = &mut gpu.shapes[known];
                    (*count, *time) = (*count + 1, time.saturating_add(duration));
                }
                None if gpu.shapes.len() < SHAPES_KEPT => {
                    gpu.shapes.push((*operation, 1, duration))
                }
                None => {}
            }
        }
    }

    fn find_child(&mut self, parent: NodeId, site: SiteId) -> NodeId {
        let row = self.row_by_site.get(&site).copied().unwrap_or_else(|| self.add_row(site));
        // A timeline needs only each node's row, so it does without a second copy of the report's tree.
        let above = if self.sink.is_some() { ROOT } else { parent };
        let node = *self.node_by_row.entry((above, row)).or_insert_with(|| {
            self.nodes.push(Node::new(above, row));
            NodeId(self.nodes.len() as u32 - 1)
        });
        if let Some(place) = self.last_place.get_mut(site.0 as usize) {
            *place = Some((parent, node));
        }
        node
    }

    #[cold]
    fn add_row(&mut self, id: SiteId) -> RowId {
        let site = self.catalog.site(id);
        let kind = match site.kind {
            SiteKind::For => Kind::For,
            SiteKind::Reduce => Kind::Reduce,
            SiteKind::Scan => Kind::Scan,
            SiteKind::Copy | SiteKind::DeviceCopy => Kind::Copy,
            SiteKind::Fence => Kind::Fence,
            SiteKind::Section => Kind::Section,
            SiteKind::DeviceKernel => Kind::Kernel,
            SiteKind::DeviceWait | SiteKind::TaskWait => Kind::Wait,
            SiteKind::Parallel => Kind::Parallel,
            SiteKind::Target => Kind::Target,
            SiteKind::TargetData => Kind::TargetData,
            SiteKind::Mpi => Kind::Mpi,
            _ => Kind::Region,
        };
        let mut row = Row::new(self.catalog.row_name(site), kind, site.context);
        row.location = self.catalog.construct(site).and_then(|construct| construct.location());
        if site.kind == SiteKind::Copy {
            let [from, from_space, to, to_space] = site.parts();

            row.copy = Some(Box::new(CopyEnds { from, from_space, to, to_space }));
        }
        let row =
            *self.row_by_name.entry((row.name.clone(), kind, site.context)).or_insert_with(|| {
                self.rows.push(row);
                RowId(self.rows.len() as u32 - 1)
            });
        self.row_by_site.insert(id, row);
        row
    }
}
