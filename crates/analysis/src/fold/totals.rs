//! The gathered tree, added up into the report's rows and nodes.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::HashMap;
use wakeline_format::sorting::Sorting;

use super::counts::Counts;
use super::name_budget::NameBudget;
use super::sweep::Sweep;
use super::tree::{self, NodeId, ROOT, Tree};
use crate::inputs::catalog::Catalog;
use crate::inputs::energy::Meter;
use crate::report::{Context, Kind, LaunchShape, Node, Row, RowOnGpu, Timing};

/// What a node and all below it hold.
#[derive(Clone, Copy)]
struct Subtree {
    wall: u64,
    device: Option<u64>,
}

/// Where the gathered rows and nodes are in the report.
#[derive(Default)]
pub struct Places {
    pub of_rows: Vec<u32>,
    pub of_nodes: Vec<u32>,
    /// For each of the report's nodes.
    pub rows_of_nodes: Vec<u32>,
}

/// Takes the tree's rows.
pub fn add_up(
    tree: &mut Tree,
    Sweep { meter, operations, .. }: &Sweep,
) -> (Vec<Row>, Vec<Node>, Places) {
    let (mut rows, counts) = take_rows(tree);
    let (nodes, mut places) = add_nodes(tree, &mut rows, meter, *operations);
    complete(&mut rows, counts, tree);

    let size = |row: &Row| Reverse((row.wall_ns, row.total_ns));
    let mut order: Vec<_> = (0..rows.len()).collect();
    order.order_by_key(|at| size(&rows[*at]));
    rows.order_by_cached_key(size);
    places.of_rows = vec![0; rows.len()];
    order.into_iter().zip(0..).for_each(|(at, place)| places.of_rows[at] = place);
    places.rows_of_nodes.iter_mut().for_each(|row| *row = places.of_rows[*row as usize]);
    (rows, nodes, places)
}

/// The gathered rows give their memory back as the report's take it, which matters with a million labels.
fn take_rows(tree: &mut Tree) -> (Vec<Row>, HashMap<usize, Counts>) {
    const AT_ONCE: usize = 1 << 14;
    let (mut rows, mut counts) = (Vec::with_capacity(tree.rows.len()), HashMap::default());
    while let Some(mut row) = tree.rows.pop() {
        if !row.counts.is_empty() {
            counts.insert(tree.rows.len(), std::mem::take(&mut row.counts));
        }
        rows.push(empty_row(tree.catalog, row));
        if rows.len() % AT_ONCE == 0 {
            tree.rows.shrink_to_fit();
        }
    }
    rows.reverse();
    (rows, counts)
}

fn add_nodes(tree: &Tree, rows: &mut [Row], meter: &Meter, operations: u64) -> (Vec<Node>, Places) {
    let mut places = Places { of_nodes: vec![0; tree.nodes.len()], ..Places::default() };
    let mut subtrees: Vec<_> =
        tree.nodes.iter().map(|node| Subtree { wall: node.wall(), device: node.device }).collect();
    let mut children = vec![Vec::new(); tree.nodes.len()];
    for (index, node) in tree.nodes.iter().enumerate().skip(1).rev() {
        let (child, parent) = (subtrees[index], node.parent.0 as usize);
        children[parent].push(index);
        // The root is listed beside its children, as `(unmarked)`, so it takes nothing from them.
        if node.parent != ROOT {
            subtrees[parent].wall += child.wall;
            subtrees[parent].device = sum(subtrees[parent].device, child.device);
        }
    }

    let (mut nodes, mut names) = (Vec::new(), NameBudget::default());
    // How often each row is among the ancestors, so that recursion is not added up twice.
    let mut depths = vec![0u32; rows.len()];
    // Those of them whose time surely holds all that is below.
    let mut open = depths.clone();
    let mut top = std::mem::take(&mut children[0]);
    top.push(0);
    let smallest_first = |mut siblings: Vec<usize>, parent| {
        siblings.order_by_key(|index| {
            (subtrees[*index].wall, tree.nodes[*index].total, Reverse(*index))
        });
        siblings.into_iter().map(move |index| Step::Enter(index, parent))
    };
    let mut steps: Vec<_> = smallest_first(top, None).collect();
    while let Some(step) = steps.pop() {
        let (index, parent) = match step {
            Step::Enter(index, parent) => (index, parent),
            Step::Leave(row, enclosed) => {
                depths[row] -= 1;
                open[row] -= enclosed;
                continue;
            }
        };
        let (node, subtree) = (&tree.nodes[index], subtrees[index]);
        let row_index = node.row.0 as usize;
        let row = &mut rows[row_index];
        add_node(row, node);
        add_energy(row, node, meter);
        row.gpu_idle_ns += node.idle.ns(operations);
        if depths[row_index] == 0 {
            row.device_total_ns = sum(row.device_total_ns, subtree.device);
        }
        if open[row_index] == 0 {
            row.total_ns = row.total_ns.saturating_add(node.total);
        }
        let encloses = u32::from(!tree.outlived.contains(&NodeId(index as u32)));
        depths[row_index] += 1;
        open[row_index] += encloses;
        steps.push(Step::Leave(row_index, encloses));
        // A section is no node. Only a damaged log has anything inside one.
        let is_a_node = row.kind != Kind::Section;
        let above = if is_a_node { Some(nodes.len()) } else { parent };
        steps.extend(smallest_first(std::mem::take(&mut children[index]), above));
        if is_a_node {
            places.of_nodes[index] = nodes.len() as u32;
            places.rows_of_nodes.push(node.row.0);
            nodes.push(Node {
                parent,
                name: names.copy(&row.name),
                kind: row.kind,
                context: row.context,
                count: node.count,
                wall_ns: node.wall(),
                wall_total_ns: subtree.wall,
                total_ns: node.total,
                device_total_ns: subtree.device,
            });
        }
    }
    (nodes, places)
}

/// With what follows from their totals.
fn complete(rows: &mut [Row], mut counts: HashMap<usize, Counts>, tree: &Tree) {
    let on_host = tree.catalog.host_counters();
    let has_estimates = rows.iter().any(|row| row.device_error_ns.is_some());
    for (at, row) in rows.iter_mut().enumerate() {
        row.device_is_estimate = has_estimates && row.device_total_ns.is_some();
        counts.remove(&at).unwrap_or_default().put_on(row, tree.catalog, &on_host);
        if let Some(offload) =
            row.offload.as_mut().filter(|it| it.timing == Timing::Traced && it.in_flight_ns > 0)
        {
            offload.gpu_load =
                row.device_ns.map(|busy| (busy as f64 / offload.in_flight_ns as f64).min(1.0));
        }
    }
    for reaches in &tree.catalog.reaches {
        let [_, label] = tree.catalog.site(reaches.array).parts();
        if let Some(row) =
            tree.row_id_of_site(reaches.row).filter(|_| !label.starts_with("Kokkos::"))
        {
            rows[row.0 as usize].arrays.push(label);
        }
    }
    for row in rows {
        row.arrays.sort();
        row.arrays.dedup();
    }
}

pub fn contexts(catalog: &Catalog, rows: &[Row]) -> Vec<Context> {
    let new = |(&context, &device)| (context, Context { context, device, ..Context::default() });
    let mut contexts: BTreeMap<_, _> = catalog.contexts.iter().map(new).collect();
    for row in rows.iter().filter(|row| row.kind.is_kernel()) {
        if let Some(it) = contexts.get_mut(&row.context) {
            it.gpus
                .extend(row.gpu.iter().flat_map(|gpu| &gpu.launches).map(|launch| launch.device));
            (it.kernels, it.wall_ns) = (it.kernels + row.count, it.wall_ns + row.wall_ns);
            (it.total_ns, it.device_ns) =
                (it.total_ns.saturating_add(row.total_ns), sum(it.device_ns, row.device_ns));
        }
    }
    contexts.into_values().collect()
}

/// A walk without recursion, since regions may nest a hundred thousand deep.
enum Step {
    Enter(usize, Option<usize>),
    Leave(usize, u32),
}

fn add_node(row: &mut Row, node: &tree::Node) {
    row.count += node.count;
    row.wall_ns += node.wall();
    row.host_ns += node.host;
    row.exposed_ns += node.exposed;
    row.stall_ns += node.stall;
    row.hidden_ns = row.hidden_ns.saturating_add(node.hidden);
    row.device_ns = sum(row.device_ns, node.device);
}

/// A row that has had no wall time, or none that was sampled, has no energy, rather than 0 J.
fn add_energy(row: &mut Row, node: &tree::Node, meter: &Meter) {
    if node.energy.gpu + node.energy.cpu > 0.0 {
        let plus = |sum: Option<f64>, joules: f64| sum.unwrap_or(0.0) + joules;
        row.energy_j = Some(plus(row.energy_j, node.energy.gpu + node.energy.cpu));
        row.gpu_energy_j = meter.has_gpu.then(|| plus(row.gpu_energy_j, node.energy.gpu));
        row.cpu_energy_j = meter.has_cpu.then(|| plus(row.cpu_energy_j, node.energy.cpu));
    }
    if node.device_energy > 0.0 {
        row.device_energy_j = Some(row.device_energy_j.unwrap_or(0.0) + node.device_energy);
    }
    let duration = if row.energy_j.is_some() {
        Some(row.wall_ns)
    } else {
        row.device_energy_j.and(row.device_ns)
    };
    row.energy_is_estimate = duration.is_some_and(|ns| ns / row.count.max(1) < meter.period);
}

fn sum(a: Option<u64>, b: Option<u64>) -> Option<u64> {
    a.zip(b).map(|(a, b)| a.saturating_add(b)).or(a).or(b)
}

fn empty_row(catalog: &Catalog, row: tree::Row) -> Row {
    Row {
        name: row.name,
        kind: row.kind,
        context: row.context,
        device_error_ns: row.gpu.as_ref().and_then(|gpu| gpu.error),
        bytes: row.bytes,
        times: row.calls.statistics(),
        gpu: row.gpu.map(|gpu| Box::new(on_gpu(catalog, &gpu))),
        copy: row.copy,
        location: row.location,
        team: row.team.map(|teams| Box::new(teams.totals)),
        offload: row.offload,
        ..Row::default()
    }
}

fn on_gpu(catalog: &Catalog, gpu: &tree::RowOnGpu) -> RowOnGpu {
    let shapes = gpu.shapes.iter().map(|&(sample, count, device_ns)| LaunchShape {
        kernel: catalog.site(sample.site).name(),
        device: sample.device,
        stream: sample.queue,
        grid: sample.grid,
        block: sample.block.map(u32::from),
        registers: sample.registers.into(),
        count,
        device_ns,
    });
    let mut launches: Vec<_> = shapes.collect();
    launches.order_by_key(|shape| Reverse(shape.device_ns));
    RowOnGpu { operations: gpu.operations.count(), times: gpu.operations.statistics(), launches }
}
