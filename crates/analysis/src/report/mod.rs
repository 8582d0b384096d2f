//! The report, as `report --json` prints it. Times are nanoseconds, sizes are bytes, and what is not
//! known is `None`. `docs/report.md` explains each field.

mod clock;
pub mod communication;
mod energy;
mod failure;
pub mod files;
mod finding;
pub mod hang;
pub mod heap;
pub mod job;
mod listed_job;
mod memory;
pub(crate) mod precedence;
mod profile;
mod ranks;
mod row;
mod spread;
pub mod stacks;
mod steps;
mod stretch;
pub(crate) mod warnings;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use wakeline_device::inventory::Device;
pub use wakeline_format::baseline::Usage;
pub use wakeline_format::checks::{NonFinite, Overrun};
use wakeline_format::crash::{Frame, Python};
pub use wakeline_format::metadata::{End, Warning};

pub use self::clock::{HostClock, Method};
pub use self::energy::{Energy, GpuState, SensorEnergy};
pub use self::failure::{
    CaptureBrief, Crash, DumpBrief, FaultAddress, GpuCore, GpuFault, OpenSpans, Relation, Stop,
};
pub use self::finding::Finding;
use self::hang::{Blocked, GpuWait, Stuck};
use self::job::Job;
pub use self::listed_job::ListedJob;
pub use self::memory::{FailedAllocation, Holding, Space};
pub use self::profile::{CallSite, FunctionTime, Profile, Share};
pub use self::row::{
    CopyEnds, Count, Kind, LaunchShape, Node, Offload, Roofline, Row, RowOnGpu, Statistics, Team,
    Timing, starts_or_ends_mpi,
};
pub use self::steps::{CountedBy, Drift, ExtraTime, Outlier, StepGroup, Steps};
pub use self::stretch::{ProcessStretch, Stretch};

#[derive(Debug, Serialize)]
pub struct Report {
    pub schema: u32,
    pub command: Vec<String>,
    /// How the launcher's own child ended, which may be a script around the recorded processes.
    pub end: End,
    pub warnings: Vec<Warning>,
    pub findings: Vec<Finding>,
    pub energy: Option<Energy>,
    /// The region to which it has been narrowed.
    pub within: Option<String>,
    /// The time to which it has been narrowed.
    pub stretch: Option<Stretch>,
    pub job: Option<Job>,
    /// All of the recording's, if it holds several.
    pub jobs: Vec<ListedJob>,
    /// Of each host, if there are several.
    pub clocks: Vec<HostClock>,
    /// Those in which a source fired. If none did anywhere, all of them.
    pub processes: Vec<Process>,
    pub other_processes: Vec<Process>,
    pub kept_stacks: Option<stacks::Kept>,
    /// No source fired, and nothing was asked for that needs one.
    #[serde(skip)]
    pub is_only_sampled: bool,
}

#[derive(Debug, Serialize, Default, Deserialize)]
#[serde(default)]
pub struct Process {
    pub host: String,
    pub pid: u32,
    pub rank: Option<u32>,
    /// How many ranks its job has.
    pub ranks: Option<u32>,
    /// Its job's number, if the recording holds several.
    pub job: Option<u32>,
    pub command: Vec<String>,
    pub started_unix_ns: u64,
    /// On the run's timeline, which begins with the first process.
    pub start_ns: u64,
    pub wall_ns: u64,
    /// If there is one, `wall_ns` and the tables are of this time alone.
    pub stretch: Option<ProcessStretch>,
    pub lost_events: u64,
    /// Events before this are in the totals, and no longer in the log.
    pub folded_until_ns: Option<u64>,
    /// How long the program stood still until there was room in the log.
    pub fold_wait_ns: u64,
    pub end: End,
    pub crash: Option<Crash>,
    /// Where it called for an exit with a status other than 0. The innermost first.
    pub exit_stack: Vec<Frame>,
    pub python: Option<Python>,
    /// When it first crashed, raised an uncaught exception, or called for an exit with an error.
    pub failed_at_ns: Option<u64>,
    pub stopped: Option<Stop>,
    pub gpu_fault: Option<GpuFault>,
    pub dumps: Vec<DumpBrief>,
    pub captures: Vec<CaptureBrief>,
    pub open: Vec<String>,
    pub open_elsewhere: Vec<OpenSpans>,
    pub blocked: Option<Blocked>,
    pub stuck: Option<Stuck>,
    pub gpu_wait: Option<GpuWait>,
    pub threads: usize,
    /// How many threads had a real part in the work, going by the samples.
    pub working_threads: Option<u64>,
    pub sources: BTreeMap<String, Option<String>>,
    pub declared: BTreeMap<String, String>,
    pub devices: Vec<Device>,
    /// Its share of the run's, which its rows add up to.
    pub energy_j: Option<f64>,
    pub usage: Option<Usage>,
    pub profile: Option<Profile>,
    pub steps: Option<Steps>,
    /// Its Kokkos runtime, or each private copy of one.
    pub contexts: Vec<Context>,
    pub gpus: Vec<GpuUse>,
    pub transfers: Vec<Transfer>,
    pub rows: Vec<Row>,
    pub tree: Vec<Node>,
    pub events: Vec<Event>,
    pub memory: Vec<Space>,
    pub resident: Option<heap::Resident>,
    pub heap: Option<heap::Heap>,
    /// The longest time first.
    pub files: Vec<files::File>,
    pub other_io: Option<files::OtherIo>,
    pub nan_checked: bool,
    /// Whether checks set any of its new allocations to zero.
    #[serde(default)]
    pub memory_cleared: bool,
    pub first_nonfinite: Option<NonFinite>,
    #[serde(default)]
    pub bounds_checked: bool,
    #[serde(default)]
    pub first_overrun: Option<Overrun>,
    /// Its wall time on rows that were called.
    #[serde(skip)]
    pub marked_ns: u64,
    #[serde(skip)]
    pub has_no_source: bool,
}

impl Process {
    /// Whether it was recorded with `--gpu light`, and used a GPU.
    pub fn has_gpu_estimates(&self) -> bool {
        self.gpus.iter().any(|gpu| gpu.timing == Timing::Estimated)
    }

    /// How far each row's wall time may be off. A wait is shared out between the operations that it
    /// awaits and its own row, so their errors are that row's too.
    pub fn wall_errors(&self) -> impl Iterator<Item = u64> {
        let own = |row: &Row| row.device_error_ns.filter(|_| row.exposed_ns > 0).unwrap_or(0);
        let all = self.rows.iter().map(own).fold(0, u64::saturating_add);
        self.rows.iter().map(move |row| if row.stall_ns > 0 { all } else { own(row) })
    }

    /// Also where the report is of a stretch.
    pub fn whole_wall_ns(&self) -> u64 {
        self.stretch.map_or(self.wall_ns, |it| it.whole_wall_ns)
    }

    pub fn cpu_ns(&self) -> u64 {
        self.usage.map_or(0, |usage| usage.cpu_ns)
    }

    /// Whether a fault or an exception ended it, which no program means to happen.
    pub fn has_crashed(&self) -> bool {
        self.crash.is_some() || self.python.as_ref().is_some_and(|it| it.exception.is_some())
    }

    /// The exception that ended the program, even if its process is still there.
    pub fn uncaught(&self) -> Option<&str> {
        let has_ended_badly = matches!(self.end, End::Signal { .. } | End::Exit { code: 1.. });
        let counts = has_ended_badly || self.failed_at_ns.is_some() && !self.ended_well();
        self.python.as_ref().filter(|_| counts)?.exception.as_deref()
    }

    pub fn ended_well(&self) -> bool {
        self.end == End::Exit { code: 0 } && self.gpu_fault.is_none()
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct GpuUse {
    /// As the process numbers its devices.
    pub device: u32,
    pub timing: Timing,
    pub operations: u64,
    pub busy_ns: u64,
    pub idle_ns: u64,
    /// From the start of the first operation to the end of the last.
    pub active_ns: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Transfer {
    pub name: String,
    pub count: u64,
    pub bytes: u64,
    pub device_ns: Option<u64>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Event {
    pub name: String,
    pub count: u64,
}

/// One private copy of a runtime. Its times are those of its kernels.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Context {
    pub context: u32,
    /// The device that it was made for, and those on which its operations were seen to run.
    pub device: Option<u32>,
    pub gpus: BTreeSet<u32>,
    pub kernels: u64,
    pub wall_ns: u64,
    pub total_ns: u64,
    pub device_ns: Option<u64>,
}
