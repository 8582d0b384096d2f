//! Describing a kernel, a copy or a graph as the estimates need it, and choosing how to time it.

use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::fast::FixedState;
use wakeline_device::nvidia::driver::Residence::{self, Device, Pageable};
use wakeline_device::nvidia::work::{Kernel, Launch, Node, Transfer};
use wakeline_format::log::{SiteId, SiteKind};

use super::Listener;
use super::timer::Method;
use crate::gpu::estimate::class::{Class, Key, Turn, size_class};
use crate::gpu::estimate::log::{Job, Length, Single};
use crate::gpu::estimate::timeline::Queue;
use crate::gpu::transfers;
use crate::os::lock::lock;
use crate::recorder::thread::Thread;
use crate::sources::cuda::calls::STATE;

/// Events around a smaller copy between host and GPU would mostly time the change from one of the
/// GPU's engines to another, or the staging of pageable memory. Its length is guessed from its size.
const SMALLEST_TIMED: u64 = 1 << 20;
/// Up to this size, tracing counts little of the staging of pageable memory, and events would count all.
const SMALLEST_TIMED_PAGEABLE: u64 = 2 << 20;
const COPY_LATENCY_NS: f64 = 1_300.0;
const BYTES_PER_NS: f64 = 40.0;

pub enum Timing {
    None,
    Events(Method),
    Guess(Length),
}

/// A copy or a fill.
pub struct Moved {
    site: SiteId,
    pub bytes: u64,
    pub reads_host: bool,
    pub writes_host: bool,
    is_pageable: bool,
}

impl Listener {
    #[inline(always)]
    pub(super) fn kernel_job(
        &self,
        thread: &mut Thread,
        queue: Queue,
        (kernel, site): (Kernel, SiteId),
        launch: Launch,
    ) -> (Job, Timing) {
        let key = key(thread, site, queue.context, size_class(threads(launch)));
        let registers = || self.following.beside_captures(|| self.following.registers(kernel));
        let (class, turn) =
            thread.locals.get(STATE).light.sampler.launch(&self.classes, key, registers);
        let method = if self.launches_block { Method::Blocking } else { Method::Held };
        (Job::Single(single_kernel(class, launch)), timing(class, turn, method))
    }

    /// Named as CUPTI's records are. `None` if it moves nothing.
    pub(super) fn moved(&self, thread: &mut Thread, transfer: Transfer) -> Option<Moved> {
        let is_host = |it: Option<Residence>| !matches!(it, None | Some(Device(_)));
        let (name, bytes, [to, from]) = match transfer {
            Transfer::Fill { bytes, .. } => (transfers::FILL, bytes, [None; 2]),
            Transfer::Copy { to, from, bytes } => {
                let ends = [to, from].map(|end| end.map(|it| self.driver.residence(it)));
                let name = match (ends, ends.map(is_host)) {
                    (_, [true, true]) => transfers::WITHIN_HOST,
                    ([Some(Pageable), _], _) => transfers::TO_HOST_PAGEABLE,
                    ([_, Some(Pageable)], _) => transfers::TO_DEVICE_PAGEABLE,
                    (_, [true, _]) => transfers::TO_HOST,
                    (_, [_, true]) => transfers::TO_DEVICE,
                    ([Some(to), Some(from)], _) if to != from => transfers::BETWEEN_DEVICES,
                    _ => transfers::WITHIN_DEVICE,
                };
                (name, bytes, ends)
            }
        };
        let (reads_host, writes_host) = (is_host(from), is_host(to));
        // The host copies its own memory.
        (bytes > 0 && !(reads_host && writes_host)).then_some(())?;
        // SAFETY: the name is a C string.
        let site = unsafe { thread.site(SiteKind::DeviceCopy, name.as_ptr()) }?;
        let is_pageable = [to, from].contains(&Some(Pageable));
        Some(Moved { site, bytes, reads_host, writes_host, is_pageable })
    }

    /// `method` suits the call, if what it moves stays on the GPU.
    pub(super) fn transfer_job(
        &self,
        thread: &mut Thread,
        queue: Queue,
        moved: &Moved,
        method: Method,
    ) -> (Job, Timing) {
        let key = key(thread, moved.site, queue.context, size_class(moved.bytes));
        let (class, turn) = thread.locals.get(STATE).light.sampler.launch(&self.classes, key, || 0);
        let smallest = if moved.is_pageable { SMALLEST_TIMED_PAGEABLE } else { SMALLEST_TIMED };
        let timing = match method {
            _ if !moved.reads_host && !moved.writes_host => timing(class, turn, method),
            _ if moved.bytes <= smallest => {
                let ns = COPY_LATENCY_NS + moved.bytes as f64 / BYTES_PER_NS;
                if turn == Turn::Untimed {
                    Timing::None
                } else {
                    Timing::Guess(Length { ns, error_ns: ns })
                }
            }
            _ => timing(class, turn, Method::Blocking),
        };
        (Job::Single(single_transfer(class, moved)), timing)
    }

    /// A graph's first nodes run while the call is still enqueuing the others.
    pub(super) fn graph_job(
        &self,
        thread: &mut Thread,
        queue: Queue,
        graph: u64,
    ) -> Option<(Job, Timing)> {
        let (nodes, digest) = lock(&self.graphs).get(&graph)?.clone();
        let key = key(thread, SiteId::NONE, queue.context, digest);
        let (class, turn) = thread.locals.get(STATE).light.sampler.launch(&self.classes, key, || 0);
        let method = if turn == Turn::First { Method::Free } else { Method::Blocking };
        Some((Job::Graph(class, nodes), timing(class, turn, method)))
    }

    pub(super) fn note_graph(&self, thread: &mut Thread, executable: u64, graph: u64) {
        let single = |node| {
            let (site, size, kernel, moved) = match node {
                Node::Kernel(launch) => {
                    let (kernel, site) = self.identify(thread, launch.handle)?;
                    (site, threads(launch), Some((kernel, launch)), None)
                }
                Node::Transfer(transfer) => {
                    let moved = self.moved(thread, transfer)?;
                    (moved.site, moved.bytes, None, Some(moved))
                }
            };
            let key = Key { site, label: SiteId::NONE, context: 0, size: size_class(size) };
            let registers = || kernel.map_or(0, |it| self.following.registers(it.0));
            let class =
                thread.locals.get(STATE).light.sampler.class(&self.classes, key, registers).0;
            kernel
                .map(|it| single_kernel(class, it.1))
                .or(moved.map(|it| single_transfer(class, &it)))
        };
        let read = || self.following.nodes(graph).into_iter().filter_map(single).collect();
        let nodes: Arc<[Single]> = self.following.beside_captures(read);
        let digest =
            FixedState::default().hash_one(Vec::from_iter(nodes.iter().map(|it| it.class.number)));
        lock(&self.graphs).insert(executable, (nodes, digest as u32));
    }
}

#[inline(always)]
fn key(thread: &Thread, site: SiteId, context: u32, size: u32) -> Key {
    Key { site, label: thread.call.map_or(SiteId::NONE, |it| it.0), context, size }
}

#[inline(always)]
fn threads(Launch { grid, block, .. }: Launch) -> u64 {
    grid.into_iter().chain(block).fold(1, |all: u64, it| all.wrapping_mul(it.into()))
}

#[inline(always)]
fn single_kernel(class: &'static Class, Launch { grid, block, .. }: Launch) -> Single {
    Single { class, bytes: 0, grid, block: block.map(|it| it as u16) }
}

fn single_transfer(class: &'static Class, moved: &Moved) -> Single {
    Single { class, bytes: moved.bytes, grid: [0; 3], block: [0; 3] }
}

/// A first launch may wait for the GPU, and must not be held. A long one need not be.
#[inline(always)]
fn timing(class: &Class, turn: Turn, method: Method) -> Timing {
    match (turn, method) {
        (Turn::Untimed, _) => Timing::None,
        (Turn::Again, Method::Held) if !class.is_long() => Timing::Events(Method::HeldAgain),
        (_, Method::Held) if turn == Turn::First || class.is_long() => Timing::Events(Method::Free),
        _ => Timing::Events(method),
    }
}
