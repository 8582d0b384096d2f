//! The program's allocations: the table of those that are live, and the stream that logs them.

use std::collections::HashMap;
use std::sync::Arc;

use foldhash::fast::FixedState;
use wakeline_format::log::record::{Allocate, Free};
use wakeline_format::log::{LogFile, Role, SiteKind, StreamWriter};

use crate::process::lock;
use crate::thread::Thread;

/// All threads share it. A peak needs one order of events, and allocating takes a lock anyway.
pub struct Arrays {
    stream: StreamWriter,
    live: HashMap<(u32, u64), Allocate, FixedState>,
}

impl Arrays {
    pub fn new(log: &Arc<LogFile>) -> Self {
        Self { stream: StreamWriter::new(log.clone(), Role::Memory, 0), live: HashMap::default() }
    }
}

/// `origin` is one of the constants of [`Allocate`].
pub fn allocate(
    thread: &mut Thread,
    origin: u32,
    space: &[u8],
    label: &[u8],
    address: u64,
    bytes: u64,
) {
    let Some(site) = thread.site_of_parts(SiteKind::Allocation, &[space, label]) else { return };
    let mut arrays = lock(&thread.process.arrays);
    let record = Allocate { time: thread.now(), address, bytes, site, origin };
    arrays.stream.write(record);
    arrays.live.insert((origin, address), record);
}

/// Passes over memory that was allocated before the agent came, or before a fork.
pub fn free(thread: &mut Thread, origin: u32, address: u64) {
    let mut arrays = lock(&thread.process.arrays);
    if arrays.live.remove(&(origin, address)).is_some() {
        arrays.stream.write(Free {
            time: thread.now(),
            address,
            after: thread.last_kernel,
            origin,
        });
    }
}
