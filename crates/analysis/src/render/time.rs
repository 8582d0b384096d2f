//! The tables of time: rows, the tree of regions, sections and events.

use foldhash::HashSet;
use wakeline_format::sorting::Sorting;

use super::gpu::{device_time, time_heading};
use super::selection::{Order, Selection};
use crate::report::{Kind, Node, Process, Row};
use crate::text::page::{CAUTION, Page, Table};
use crate::text::units::{bytes, count, more, percent, time};

const SUMMARY_ROWS: usize = 5;

fn known(ns: Option<u64>) -> String {
    ns.map(time).unwrap_or_default()
}

/// A line's kind, count, wall time and share of the whole.
fn lead(process: &Process, kind: Option<Kind>, calls: u64, wall: u64) -> Vec<String> {
    let kind = kind.filter(|kind| *kind != Kind::Unmarked);
    let calls = kind.map(|_| count(calls)).unwrap_or_default();
    vec![kind.map_or("", Into::into).into(), calls, time(wall), percent(wall, process.wall_ns)]
}

fn spread(row: &Row) -> [String; 4] {
    let total = Some(row.total_ns).filter(|_| row.kind != Kind::Unmarked);
    [total, row.times.mean_ns, row.times.median_ns, row.times.p99_ns].map(known)
}

/// An OpenMP construct's is in its name.
fn line(row: &Row) -> String {
    match (row.sites.len(), row.location.as_ref().filter(|_| !row.sites.is_empty())) {
        (2.., Some(first)) => format!("{first} +{}", row.sites.len() - 1),
        (_, only) => only.cloned().unwrap_or_default(),
    }
}

fn timed_rows(process: &Process) -> impl Iterator<Item = &Row> {
    process.rows.iter().filter(|row| row.kind != Kind::Section)
}

pub fn largest_rows(page: &mut Page, process: &Process) {
    let headings = ["name", "<kind", "count", "wall", "share", time_heading(process), "<line"];
    let mut table = Table::new(&headings);
    for row in timed_rows(process).take(SUMMARY_ROWS) {
        table.row(
            0,
            &row.name,
            [
                lead(process, Some(row.kind), row.count, row.wall_ns),
                vec![device_time(process, row.device_ns), line(row)],
            ]
            .concat(),
        );
    }
    page.table(&table);
}

pub fn rows(page: &mut Page, process: &Process, selection: &Selection) {
    // A table shows the column that it is sorted by. An empty column is left out.
    let heading = match selection.order {
        Order::Device => time_heading(process),
        Order::Bytes => "bytes",
        _ => "",
    };
    let sorted_by = |row: &Row| match selection.order {
        Order::Device => row.device_ns.map(|ns| device_time(process, Some(ns))),
        Order::Bytes => row.bytes.map(bytes),
        _ => None,
    };
    let headings =
        ["name", "<kind", "count", "wall", "share", heading, "total", "mean", "median", "p99"];
    let mut table = Table::new(&headings);
    let rows = selection.ordered(timed_rows(process));
    let shown = &rows[..rows.len().min(selection.limit())];
    for row in shown {
        let mut cells = lead(process, Some(row.kind), row.count, row.wall_ns);
        cells.extend([sorted_by(row).unwrap_or_default()].into_iter().chain(spread(row)));
        table.row(0, &row.name, cells);
    }
    if let left_out @ 1.. = timed_rows(process).count() - shown.len() {
        let wall = process.wall_ns.saturating_sub(shown.iter().map(|row| row.wall_ns).sum());
        table.summary(0, more(left_out), lead(process, None, 0, wall));
    }
    table.summary(0, "all".into(), lead(process, None, 0, process.wall_ns));
    page.heading(
        "Time",
        "wall: the row's own share; total: begin to end, with what it contains, on all threads",
    );
    if !heading.is_empty() && timed_rows(process).all(|row| sorted_by(row).is_none()) {
        let lack = if let Order::Device = selection.order { "device time" } else { "bytes" };
        page.line(CAUTION, &format!("  No row has any {lack}, so these are sorted by wall time."));
    }
    page.table(&table);
}

pub fn tree(page: &mut Page, process: &Process, selection: &Selection) {
    let nodes = &process.tree;
    let shown = choose_nodes(nodes, selection);
    // Kokkos's own fences nest in its copies and in the making of Views, and tell nothing new.
    let is_telling =
        |node: &Node| node.kind != Kind::Fence || node.wall_total_ns > process.wall_ns / 100;
    if !nodes
        .iter()
        .zip(&shown)
        .any(|(node, shown)| *shown && node.parent.is_some() && is_telling(node))
    {
        return;
    }
    // For each shown node, and last for the root: how many children are left out, and their time.
    let mut left_out = vec![(0, 0); nodes.len() + 1];
    for (node, _) in nodes.iter().zip(&shown).filter(|(_, shown)| !**shown) {
        let rest = &mut left_out[node.parent.unwrap_or(nodes.len())];
        *rest = (rest.0 + 1, node.wall_total_ns.saturating_add(rest.1));
    }

    let headings = ["name", "<kind", "count", "wall", "share", "own", time_heading(process)];
    let mut table = Table::new(&headings);
    let mut ancestors = vec![nodes.len()];
    let close = |table: &mut Table, ancestors: &mut Vec<usize>, keep: Option<usize>| {
        while let Some(done) = ancestors.pop_if(|last| Some(*last) != keep) {
            if let (children @ 1.., wall) = left_out[done] {
                table.summary(ancestors.len(), more(children), lead(process, None, 0, wall));
            }
        }
    };
    for (index, node) in nodes.iter().enumerate().filter(|(index, _)| shown[*index]) {
        close(&mut table, &mut ancestors, Some(node.parent.unwrap_or(nodes.len())));
        let own = Some(node.wall_ns).filter(|own| *own != node.wall_total_ns);
        let cells = [
            lead(process, Some(node.kind), node.count, node.wall_total_ns),
            vec![known(own), device_time(process, node.device_total_ns)],
        ];
        table.row(ancestors.len() - 1, &node.name, cells.concat());
        ancestors.push(index);
    }
    close(&mut table, &mut ancestors, None);
    page.heading("Regions", "the rows that nest; wall: with what the row contains; own: without");
    page.table(&table);
}

/// The largest nodes that match or lead to a match. No child outweighs its parent, so they form a tree.
/// A row that never nests would only repeat its line in the flat table.
fn choose_nodes(nodes: &[Node], selection: &Selection) -> Vec<bool> {
    let nested = nodes.iter().filter_map(|node| Some([&node.name, &nodes[node.parent?].name]));
    let nesting: HashSet<_> = nested.flatten().collect();
    let is_wanted = |node: &Node| nesting.contains(&node.name) && selection.matches(&node.name);
    let mut wanted: Vec<_> = nodes.iter().map(is_wanted).collect();
    let mut weights: Vec<_> =
        nodes.iter().map(|node| (node.wall_total_ns, node.total_ns)).collect();
    for (index, node) in nodes.iter().enumerate().rev() {
        if let Some(parent) = node.parent {
            wanted[parent] |= wanted[index];
            weights[parent] = weights[parent].max(weights[index]);
        }
    }
    let mut largest: Vec<_> = (0..nodes.len()).filter(|index| wanted[*index]).collect();
    largest.order_by_key(|index| std::cmp::Reverse(weights[*index]));
    let mut shown = vec![false; nodes.len()];
    largest.into_iter().take(selection.limit()).for_each(|index| shown[index] = true);
    shown
}

pub fn sections_and_events(page: &mut Page, process: &Process, selection: &Selection) {
    let mut table = Table::new(&["name", "count", "total", "mean", "median", "p99"]);
    let sections = selection.ordered(process.rows.iter().filter(|row| row.kind == Kind::Section));
    table.rows(sections, selection.limit(), |row| {
        (&row.name, [vec![count(row.count)], spread(row).into()].concat())
    });
    page.section("Sections", "these may overlap, so they have no share of wall time", &table);

    let mut table = Table::new(&["name", "count"]);
    let events = process.events.iter().filter(|event| selection.matches(&event.name));
    table.rows(events, selection.limit(), |event| (&event.name, vec![count(event.count)]));
    page.section("Events", "", &table);
}
