//! Giving each nanosecond of wall time to exactly one row.
//!
//! The sweep follows the reference thread, and cuts time wherever that thread changes place or a
//! device operation starts or ends. A slice is `host` time of the innermost open row, unless the
//! thread is waiting. Then it is `exposed` time of the awaited operations that are running, or
//! `stall` time of the waiting row if none is. Device time in any slice that is not exposed is
//! `hidden`. Shares are whole nanoseconds, and the sums are exact. A slice's energy goes where
//! its wall time goes.

use wakeline_format::log::record::Await;

use super::tree::{NodeId, Tree};
use crate::energy::Meter;

/// Where the reference thread is.
#[derive(Clone, Copy)]
pub struct Position<'a> {
    pub node: NodeId,
    pub wait: Option<&'a Wait>,
}

#[derive(Clone, Copy)]
pub struct Wait {
    /// As in [`Await`], but never an event.
    pub scope: u32,
    pub context: u32,
    pub queue: u32,
    /// The last launch that came before the wait.
    pub launch: u64,
}

pub struct Running {
    pub end: u64,
    pub node: NodeId,
    pub context: u32,
    pub queue: u32,
    pub is_independent: bool,
    /// Its place among all launches.
    pub launch: u64,
}

impl Wait {
    pub fn covers(&self, operation: &Running) -> bool {
        operation.launch <= self.launch
            && match self.scope {
                Await::QUEUE => operation.queue == self.queue,
                Await::DEFAULT_QUEUE => {
                    operation.context == self.context && !operation.is_independent
                }
                _ => operation.context == self.context,
            }
    }
}

#[derive(Default)]
pub struct Sweep {
    now: u64,
    running: Vec<Running>,
    pub meter: Meter,
}

impl Sweep {
    pub fn new(meter: Meter) -> Self {
        Self { meter, ..Self::default() }
    }
    /// The sweep must have advanced to the operation's start.
    pub fn start(&mut self, operation: Running) {
        if operation.end > self.now {
            self.running.push(operation);
        }
    }

    /// Accounts for the time up to `until`, during all of which the thread was at `position`.
    #[inline]
    pub fn advance(&mut self, tree: &mut Tree, position: Position, until: u64) {
        if !self.running.is_empty() {
            self.advance_while_running(tree, position, until);
        }
        if until > self.now {
            self.charge_thread(tree, position, until - self.now);
            self.now = until;
        }
    }

    fn advance_while_running(&mut self, tree: &mut Tree, position: Position, until: u64) {
        while self.now < until
            && let Some(first_end) = self.running.iter().map(|operation| operation.end).min()
        {
            let slice = first_end.min(until) - self.now;
            let awaited =
                self.running.iter().filter(|it| position.wait.is_some_and(|wait| wait.covers(it)));
            if awaited.clone().next().is_some() {
                let energy = self.meter.read(self.now..self.now + slice);
                for (node, share) in shares(slice, awaited) {
                    tree.node(node).exposed += share;
                    tree.node(node).energy += energy.times(share as f64 / slice as f64);
                }
            } else {
                self.charge_thread(tree, position, slice);
                shares(slice, self.running.iter())
                    .for_each(|(node, share)| tree.node(node).hidden += share);
            }
            self.now += slice;
            self.running.retain(|operation| operation.end > self.now);
        }
    }

    #[inline]
    fn charge_thread(&mut self, tree: &mut Tree, position: Position, slice: u64) {
        let node = tree.node(position.node);
        if self.meter.is_on() {
            node.energy += self.meter.read(self.now..self.now + slice);
        }
        *if position.wait.is_some() { &mut node.stall } else { &mut node.host } += slice;
    }
}

/// Splits a slice equally. The first few get a nanosecond more, so that none is lost.
fn shares<'a>(
    slice: u64,
    among: impl Iterator<Item = &'a Running> + Clone,
) -> impl Iterator<Item = (NodeId, u64)> {
    let count = among.clone().count() as u64;
    among.zip(0..).map(move |(operation, index)| {
        (operation.node, slice / count + u64::from(index < slice % count))
    })
}
