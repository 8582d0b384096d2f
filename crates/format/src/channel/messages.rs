//! What an agent and its supervisor say to each other.

use std::borrow::Cow;
use std::path::PathBuf;

use arrayvec::ArrayString;
use serde::{Deserialize, Serialize};

use crate::allocation::Inspected;
use crate::array::LiveArray;
use crate::capture::Launch;
use crate::construct::Origin;
use crate::dump::{ArrayOptions, Missing};
use crate::log::Urgency;
use crate::notice::{CallPath, Notice};

/// What the launcher tells the agent, as JSON in [`crate::variables::SUPERVISOR`].
#[derive(Serialize, Deserialize)]
pub struct AgentConfig {
    pub socket: String,
    #[serde(rename = "wishes")]
    pub array_options: ArrayOptions,
    /// The bound of each process's log.
    pub max_size: Option<u64>,
    /// The folder for live logs, if not the recording's.
    pub scratch: Option<PathBuf>,
    /// The supervisor's name in the [`crate::supervisor_registry`].
    pub entry: Option<String>,
    /// Its own [`system_call_filters`].
    #[serde(default)]
    pub filters: u32,
    /// Whether to sample allocations.
    #[serde(default)]
    pub heap: bool,
}

/// How many seccomp filters this process is under. Before Linux 5.9 it is only 0 or more.
pub fn system_call_filters() -> u32 {
    let status = crate::text::decode(&std::fs::read("/proc/self/status").unwrap_or_default());
    let field = |name| status.lines().find_map(|it| it.strip_prefix(name)?.trim().parse().ok());
    field("Seccomp_filters:").or(field("Seccomp:")).unwrap_or(0)
}

#[derive(Serialize, Deserialize)]
pub struct Request<'a> {
    /// The name of the process's folder. Empty with a [`Notice`].
    pub folder: Cow<'a, str>,
    /// When its agent started, which tells it from what the same pid ran before an `exec`.
    pub start_ns: u64,
    pub matter: RequestKind,
}

#[derive(Serialize, Deserialize)]
pub enum RequestKind {
    Notice(Notice),
    /// It wants the name of an OpenMP construct. These are the fields of a [`crate::construct::Construct`].
    Origin {
        module: String,
        addresses: String,
    },
    /// It wants the line that has allocated from this stack.
    Line(u32),
    /// The process has begun to record.
    Hello,
    /// It is about to call `MPI_Abort`, at which a launcher may kill the supervisor too.
    Abort,
    /// Its log is filling up.
    Fold(Urgency),
    /// Write arrays now. With it comes the process's memory as a file, if that can be opened. Then
    /// comes an [`Offered`] for each array, as an option, and at last a `None`. Then the same
    /// for each [`FaultedBlock`].
    Dump {
        occasion: DumpReason,
        /// False if another thread of the program may be changing them.
        are_still: bool,
    },
    /// Hold these buffers in place of any before, and write them if the process dies. With it come
    /// the stamps, then one descriptor for each buffer that is new.
    Hold(Manifest),
    /// Write what is being held now, and go on holding it. The agent serves fetches from its GPUs' buffers.
    WriteHeld,
    /// Keep this launch. Unless it is refused, there come the process's memory as a file, and an
    /// [`Inspected`] for each array, as an option, and at last a `None`. The agent then answers each
    /// [`Reply`] up to [`Reply::Launch`], launches, sends the [`crate::capture::Outcome`] and whether
    /// other threads were held back all the while, and answers again.
    Capture(Box<(Launch, Result<LaunchInputs, Obstacle>)>),
}

#[derive(Serialize, Deserialize)]
pub struct LaunchInputs {
    /// The address and the size of the kernel's code, in the host's memory.
    pub code: (u64, u64),
    pub parameters: Vec<Vec<u8>>,
    /// All that the program has allocated on GPUs, in order.
    pub blocks: Vec<std::ops::Range<u64>>,
    /// The handles of its textures and surfaces.
    pub textures: Vec<u64>,
}

/// Why an agent cannot capture a launch.
#[derive(Serialize, Deserialize)]
pub enum Obstacle {
    Graph,
    OldDriver,
    /// Its own capture is waiting for the GPU.
    OtherThread,
    UnknownCode,
    /// The driver's error for work that came before.
    EarlierFault(String),
}

/// An allocation that a GPU can use.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Located {
    pub address: u64,
    pub bytes: u64,
    pub is_on_the_host: bool,
    pub is_on_another_gpu: bool,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum DumpReason {
    Crash {
        thread: u32,
    },
    /// The program's handler has returned from SIGABRT. If `abort` raised it, the end follows unseen.
    Abort {
        thread: u32,
    },
    /// A call to a GPU's driver has just returned the error of a fault.
    GpuFault,
    /// One of [`ArrayOptions::on_signals`] has come.
    Signal {
        thread: u32,
        signal: i32,
    },
    Moment {
        kernel: String,
        call: u64,
        after: bool,
    },
}

#[derive(Serialize, Deserialize)]
pub struct Offered<'a> {
    pub array: Inspected<'a>,
    /// The agent's number for the GPU that it is on, which only the agent can read. Or why it
    /// cannot be written.
    pub device: Result<Option<usize>, Why>,
    /// The label or the symbol of the last work on a GPU that was given it.
    pub writer: Option<Cow<'a, [u8]>>,
}

/// A driver's allocation on a GPU that takes no more calls from its owner.
#[derive(Serialize, Deserialize)]
pub struct FaultedBlock {
    pub address: u64,
    pub bytes: u64,
    /// By which another process can open it, or why none can.
    pub handle: Result<[u64; 11], Why>,
}

/// A reason as the user is to read it, which a crash handler can hold.
pub type Why = ArrayString<120>;

/// Cut short if need be.
pub fn why(text: impl std::fmt::Display) -> Why {
    let mut why = Why::new();
    let _ = std::fmt::Write::write_fmt(&mut why, format_args!("{text}"));
    why
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Manifest {
    /// Those before which snapshots have been taken. A [`Stamp`] names one.
    pub kernels: Vec<String>,
    pub buffers: Vec<Buffer>,
    pub arrays: Vec<Placed>,
    pub missing: Vec<Missing>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Buffer {
    pub id: u64,
    pub bytes: u64,
    /// The UUID of the GPU whose memory it is.
    pub device: Option<[u8; 16]>,
    pub is_new: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Placed {
    pub array: LiveArray,
    /// When it was allocated. `None` if one array after another takes its place, with no new manifest.
    pub born: Option<u64>,
    pub buffer: u64,
    pub offset: u64,
}

/// A kernel and a call in one word, so that one store changes both.
///
/// The stamps are a shared file of words: [`Stamp::HEADER_WORDS`], then one for each array, which is
/// 0 while the array is being copied and afterwards the stamp of its snapshot.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Stamp(pub u64);

impl Stamp {
    /// The newest snapshot's stamp, its time, and whether to write it even after a clean exit.
    pub const NEWEST: usize = 0;
    pub const TIME: usize = 1;
    pub const KEEP: usize = 2;
    pub const HEADER_WORDS: usize = 3;
    const CALL_BITS: u32 = 44;

    pub fn new(kernel: usize, call: u64) -> Self {
        Self((kernel as u64) << Self::CALL_BITS | call)
    }

    pub fn kernel(self) -> usize {
        (self.0 >> Self::CALL_BITS) as usize
    }

    pub fn call(self) -> u64 {
        self.0 & ((1 << Self::CALL_BITS) - 1)
    }
}

#[derive(Serialize, Deserialize)]
pub enum Reply {
    /// The agent answers with a `Result<(), Why>`, and after an `Ok` with the bytes.
    Fetch {
        /// As in [`Offered`]. For a snapshot it is a buffer's id, and the address is an offset in that.
        device: Option<usize>,
        address: u64,
        bytes: usize,
    },
    /// The agent answers with an `Option<Located>` for the memory that has this address.
    Locate(u64),
    /// The same, for the variable with this name in the code of the captured kernel.
    Variable(String),
    Launch,
    Path(CallPath),
    Origin(Option<Origin>),
    Line(Option<String>),
    /// A fold that cleared chunks has ended since the request came.
    Cleared,
    Done,
}

impl Reply {
    /// The most bytes of one fetch, from the host and from a GPU.
    pub const HOST_PIECE: usize = 64 << 10;
    pub const DEVICE_PIECE: usize = 4 << 20;
}

impl AgentConfig {
    pub fn encode(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }

    pub fn decode(text: &str) -> Option<Self> {
        serde_json::from_str(text).ok()
    }
}
