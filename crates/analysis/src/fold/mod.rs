//! One process's log, folded into its totals.

pub mod bounds;
pub mod checkpoint;
pub mod communication;
mod counts;
mod device;
mod distribution;
pub mod event_sink;
pub mod events;
pub mod gaps;
mod memory;
mod name_budget;
mod offload;
mod playback;
pub mod samples;
mod schedule;
mod stack;
mod steps;
pub mod stretch;
mod stuck;
mod sweep;
mod totals;
mod tree;

use std::cmp::Reverse;

use foldhash::HashMap;
use wakeline_device::drivers::{Toolkit, toolkits};
use wakeline_format::log::record::CalledFrom;
use wakeline_format::log::{Log, Role, SiteId, SiteKind};
use wakeline_format::metadata::Metadata;
use wakeline_format::samples::{Samples, StackId};
use wakeline_format::sorting::Sorting;
use wakeline_format::warning::Code;

use self::checkpoint::Checkpoint;
use self::communication::outcome::Outcome;
use self::event_sink::EventSink;
use self::name_budget::NameBudget;
use self::playback::Playback;
use self::samples::{Charge, Charged};
use self::sweep::Sweep;
use self::totals::Places;
use self::tree::Tree;
use crate::inputs::catalog::Catalog;
use crate::inputs::energy::Meter;
use crate::report::{End, Event, GpuFault, OpenSpans, Process, Timing, Warning, warnings};

/// What ties a process's stacks to its rows.
pub struct Sampled {
    pub charges: Vec<Charge>,
    /// For each of the report's nodes, its row.
    pub rows_of_nodes: Vec<u32>,
    /// A row, and a stack from which its spans are begun.
    pub callers: Vec<(u32, StackId)>,
    /// Where the GPU's gaps lie, for the samples that fell into them.
    pub repeating: Option<gaps::Repeating>,
}

impl Sampled {
    fn of(samples: Charged, tree: &Tree, sweep: &Sweep, places: Places) -> Self {
        let caller = |it: &CalledFrom| {
            Some((places.of_rows[tree.row_id_of_site(it.site)?.0 as usize], StackId(it.stack)))
        };
        Self {
            charges: samples.finish(sweep.operations, |node| places.of_nodes[node.0 as usize]),
            callers: tree.catalog.callers.iter().filter_map(caller).collect(),
            rows_of_nodes: places.rows_of_nodes,
            repeating: None,
        }
    }
}

/// Wall time runs to `until` nanoseconds, or to the last event if that is later.
pub fn fold<'a>(
    mut so_far: Checkpoint<'a>,
    log: &Log,
    (catalog, samples): (&'a Catalog, &Samples),
    metadata: &Metadata,
    end: End,
    until: u64,
    meter: Meter,
) -> (Process, Vec<Warning>, Sampled, Option<Outcome>) {
    so_far.attach(catalog, meter);
    play_to_the_end(&mut so_far, log, samples, metadata.identity.pid);
    let open_waits = so_far.playback.open_waits();
    let (wall_ns, open) = so_far.playback.finish(until.max(so_far.memory.last_event));
    let Checkpoint { frontier, playback, memory } = so_far;
    let in_order = playback.followed_first().into_iter();
    let Playback {
        mut tree,
        devices,
        offloads,
        marks,
        stray_pops,
        threads,
        reference,
        mut sweep,
        samples,
        communication,
        loops,
        ..
    } = playback;
    let steps = loops.finish(sweep.past(&tree));

    let calls = in_order.clone().map(|it| (threads[it].id, &threads[it].call, &open[it][..]));
    let (communication, blocked) = communication.finish(calls, catalog, wall_ns);
    let stuck = in_order
        .filter(|_| end != End::Exit { code: 0 })
        .find_map(|it| stuck::among(&open[it], &mut tree, wall_ns));
    let gpu_wait = stuck::on_gpu(&open_waits, &devices, &mut tree, wall_ns)
        .filter(|_| end != End::Exit { code: 0 });
    let mut names = NameBudget::default();
    let mut open: Vec<_> = (threads.iter().zip(open))
        .map(|(thread, frames)| {
            let open = frames.iter().map(|it| names.copy(&tree.row_of(it.node).name)).collect();
            OpenSpans { thread: thread.id, open }
        })
        .collect();
    let own_open = reference.map(|index| open.remove(index).open).unwrap_or_default();
    open.retain(|spans| !spans.open.is_empty());

    let mut warnings = catalog.notes.clone();
    // Kokkos's kernels are what the regions would have been.
    warnings.retain(|warning| {
        !warning.is(Code::OpenmpLibgomp) || !catalog.sources.contains_key("kokkos")
    });
    // A push, a pop or a GPU's record that damage has taken is no fault of the program.
    let is_whole = !log.is_damaged();
    // A forked child rightly pops what its parent pushed.
    if is_whole && stray_pops.count > 0 && !metadata.forked {
        let after = stray_pops.first_after.map(|node| tree.row_of(node).name.clone());
        warnings.push(warnings::unbalanced_pop(stray_pops.count, after.as_deref()));
    }
    if is_whole && let (End::Exit { code: 0 }, Some(name)) = (end, own_open.last()) {
        warnings.push(warnings::unclosed(name));
    }
    if catalog.fault.is_some() {
        warnings.extend(
            (devices.unanswered() > 0).then(|| warnings::gpu_fault_tail(devices.unanswered())),
        );
    } else if toolkits().flat_map(Toolkit::sources).any(|it| catalog.sources.contains_key(it))
        && log.header.own_end().is_none()
    {
        warnings.push(warnings::gpu_tail(end, devices.unanswered()));
    } else if is_whole && devices.unanswered() > 0 && log.header.failure == 0 {
        warnings.push(warnings::gpu_records_missing(devices.unanswered()));
    }

    let events = count_marks(marks, catalog);
    let gpu_fault = catalog
        .fault
        .clone()
        .map(|fault| GpuFault { kernels: devices.suspects(log, &mut tree), ..fault });
    let (mut gpus, mut transfers) = devices.finish(wall_ns);
    let (untraced, untraced_transfers) = offloads.finish(&mut tree, &mut sweep, wall_ns);
    warnings.extend(
        untraced
            .iter()
            .any(|device| device.timing == Timing::Bound)
            .then(warnings::device_time_bound),
    );
    gpus.extend(untraced);
    transfers.extend(untraced_transfers);
    log.streams(Role::Device).for_each(|stream| counts::add_late(log, &stream.chunks, &mut tree));
    sweep.gaps.end(&tree, sweep.operations);
    tree.close();
    let (rows, nodes, places) = totals::add_up(&mut tree, &sweep);
    let repeating = std::mem::take(&mut sweep.gaps).finish(&places.of_rows);
    let sampled = Sampled { repeating, ..Sampled::of(samples, &tree, &sweep, places) };
    let tree = nodes;
    let process = Process {
        host: metadata.host.clone(),
        pid: metadata.identity.pid,
        rank: metadata.rank,
        ranks: metadata.ranks,
        command: metadata.command.clone(),
        started_unix_ns: metadata.started_unix_ns,
        wall_ns,
        lost_events: log.header.lost_events,
        folded_until_ns: frontier.clock.map(|it| log.timebase.ns(it.ticks)),
        fold_wait_ns: log.header.waited_ns,
        marked_ns: tree.iter().filter(|node| node.count > 0).map(|node| node.wall_ns).sum(),
        end,
        open: own_open,
        open_elsewhere: open,
        blocked,
        stuck,
        gpu_wait,
        steps,
        threads: threads.len(),
        gpu_fault,
        sources: catalog.sources.clone(),
        declared: catalog.declared.clone(),
        devices: metadata.devices.read(),
        energy_j: rows.iter().filter_map(|row| row.energy_j).reduce(|a, b| a + b),

        contexts: totals::contexts(catalog, &rows),
        gpus,
        transfers,
        rows,
        tree,
        events,
        memory: memory.finish(),
        ..Process::default()
    };
    (process, warnings, sampled, communication)
}

fn count_marks(marks: HashMap<SiteId, u64>, catalog: &Catalog) -> Vec<Event> {
    let event = |(site, count)| Event { name: catalog.site(site).name(), count };
    let mut events: Vec<_> = marks.into_iter().map(event).collect();
    events.order_by(|a, b| (Reverse(a.count), &a.name).cmp(&(Reverse(b.count), &b.name)));
    events
}

/// Sends every event to the sink, and adds nothing up.
pub fn tell<'a>(
    mut so_far: Checkpoint<'a>,
    log: &Log,
    catalog: &'a Catalog,
    process: &Process,
    sink: EventSink,
) {
    so_far.tell(sink, catalog, log);
    play_to_the_end(&mut so_far, log, &Samples::default(), process.pid);
    so_far.playback.finish(process.wall_ns.max(so_far.memory.last_event));
}

fn play_to_the_end(
    Checkpoint { playback, memory, .. }: &mut Checkpoint,
    log: &Log,
    samples: &Samples,
    pid: u32,
) {
    log.streams(Role::Memory)
        .for_each(|stream| memory.play(log, &stream.chunks, &mut playback.tree));
    playback.play_log(log, samples, pid, None);

    // A site is defined before it is used, so a hole has taken its record or the end of this one.
    let catalog = playback.tree.catalog;
    let is_lost = |site: SiteId| site != SiteId::NONE && !catalog.has(site);
    let is_no_array = |site: SiteId| catalog.site(site).kind != SiteKind::Allocation;
    if log.has_lost_nothing()
        && (playback.tree.sites().chain(playback.marks.keys().copied()).any(is_lost)
            || memory.sites().any(is_no_array))
    {
        log.note_damage();
    }
}
