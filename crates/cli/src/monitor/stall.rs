//! Telling whether anything has moved in the processes that a supervisor sees.
//!
//! A process with events moves when it has a new one. Processor time says nothing there, since MPI
//! and GPU runtimes spin while they wait. A process without events has only its usage to go by.

use std::time::Duration;

use foldhash::{HashMap, HashSet};
use wakeline_format::folder::{ProcessFolder, Recording};
use wakeline_format::identity::Identity;

use super::log_tail::LogTail;
use super::proc;
use super::table::Watched;

/// A process that takes less than one part in this many of a core only wakes to look around.
const BUSY_SHARE: u32 = 10;
/// Reading or writing this fast is work, as for a checkpoint.
const BUSY_BYTES_A_SECOND: f64 = 4e6;

pub struct Stall {
    /// For a supervisor before the launcher, whose ranks may be on other machines.
    whole: Option<Recording>,
    /// By folder: whether its process is on another machine.
    is_remote: HashMap<String, bool>,
    logs: HashMap<String, LogTail>,
    usage: HashMap<Identity, Usage>,
    /// Of the processes that had too little usage at the last look. See [`proc::awake_threads`].
    awake: HashSet<(u32, u64)>,
}

#[derive(Clone, Copy)]
struct Usage {
    cpu_ns: u64,
    read: u64,
    written: u64,
}

impl Stall {
    pub fn new(whole: Option<Recording>) -> Self {
        let (is_remote, logs, usage, awake) = Default::default();
        Self { whole, is_remote, logs, usage, awake }
    }

    /// Since the last call, which was that long ago.
    pub fn has_moved(&mut self, processes: &[Watched], elapsed: Duration) -> bool {
        let remote = self.remote_folders();
        let (mut logs, usage) = (std::mem::take(&mut self.logs), std::mem::take(&mut self.usage));
        let mut follow = |folder: &ProcessFolder| {
            let tail = logs.remove(&folder.name()).unwrap_or_default();
            self.logs.entry(folder.name()).or_insert(tail).has_moved(folder)
        };
        let mut has_moved = remote.iter().filter(|it| follow(it) == Some(true)).count() > 0;
        // Beside processes with events, a script that prints the GPUs' load must not hide a hang.
        let has_logs = !remote.is_empty() || processes.iter().any(|it| it.log_folder.is_some());
        let mut without_events = Vec::new();
        for process in processes {
            let identity = &process.metadata.identity;
            let by_events = process.log_folder.as_ref().and_then(&mut follow);
            let Some(now) = Usage::of(identity.pid) else { continue };
            self.usage.insert(identity.clone(), now);
            without_events.extend(by_events.is_none().then_some(identity.pid));
            has_moved |= by_events == Some(true)
                || usage.get(identity).map_or(!has_logs, |before| {
                    let bytes =
                        (now.read + now.written).saturating_sub(before.read + before.written);
                    let cpu = Duration::from_nanos(now.cpu_ns.saturating_sub(before.cpu_ns));
                    bytes as f64 > BUSY_BYTES_A_SECOND * elapsed.as_secs_f64()
                        || by_events.is_none() && cpu * BUSY_SHARE > elapsed
                        || !has_logs && now.written > before.written
                });
        }
        has_moved || self.is_any_starved(&without_events)
    }

    /// On a crowded machine a thread that computes may get next to no time. But it never sleeps.
    fn is_any_starved(&mut self, pids: &[u32]) -> bool {
        let now = pids.iter().flat_map(|pid| proc::awake_threads(*pid)).collect();
        !std::mem::replace(&mut self.awake, now).is_disjoint(&self.awake)
    }

    fn remote_folders(&mut self) -> Vec<ProcessFolder> {
        let mut folders: Vec<_> =
            self.whole.iter().flat_map(Recording::processes).flatten().collect();
        folders.retain(|folder| {
            if !self.is_remote.contains_key(&folder.name())
                && let Ok(metadata) = folder.metadata()
            {
                self.is_remote.insert(folder.name(), !metadata.identity.is_local());
            }
            self.is_remote.get(&folder.name()) == Some(&true)
        });
        folders
    }
}

impl Usage {
    fn of(pid: u32) -> Option<Self> {
        let io = proc::text(pid, "io").unwrap_or_default();
        let [read, written] = ["rchar:", "wchar:"].map(|it| proc::field(&io, it).unwrap_or(0));
        Some(Self { cpu_ns: proc::cpu_ns(pid)?, read, written })
    }
}
