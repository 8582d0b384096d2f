//! What a process waits for, and why a job stands still. `docs/hangs.md` explains each field.

use serde::{Deserialize, Serialize};

use super::ranks::Ranks;

/// The MPI call that a process is in. Its peer, tag and communicator are its first pending request's.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Blocked {
    pub call: String,
    pub peer: Option<u32>,
    pub tag: Option<i32>,
    pub communicator: Option<String>,
    pub location: Option<String>,
    pub for_ns: u64,
    pub thread: u32,
    pub pending: Vec<Pending>,
    #[serde(skip)]
    pub stack: Option<u32>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pending {
    /// The call that made the request.
    pub call: String,
    pub role: Role,
    /// A rank of the world. `None` for a wildcard or a collective.
    pub peer: Option<u32>,
    pub tag: Option<i32>,
    pub communicator: String,
    /// Of a collective: its place among those on its communicator, from 1.
    pub number: Option<u64>,
    pub location: Option<String>,
    #[serde(skip)]
    pub stack: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Receive,
    Probe,
    Collective,
    Send,
}

/// A kernel that has been open for far longer than it ever took.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stuck {
    pub kernel: String,
    pub call: u64,
    pub open_ns: u64,
    pub median_ns: u64,
}

/// A long wait for a GPU that had not ended.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GpuWait {
    pub for_ns: u64,
    /// Those that it is for and that were not seen to finish, in the order of their first launches.
    pub kernels: Vec<String>,
}

/// Ranks that can never go on.
#[derive(Debug, Serialize)]
pub struct Deadlock {
    /// Those that cause it.
    pub ranks: Ranks,
    /// The others that wait for them.
    pub held_up: Ranks,
    pub kind: Cause,
    pub message: String,
}

/// The later ones say more.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Cause {
    Cycle,
    Finalized,
    CollectiveCount,
    CommunicatorMismatch,
    TagMismatch,
    CollectiveMismatch,
}

/// Ranks that are outside MPI, and that others have long been waiting for.
#[derive(Debug, Serialize)]
pub struct Awaited {
    pub ranks: Ranks,
    pub by: Ranks,
    /// The longest of their waits.
    pub for_ns: u64,
}

impl Blocked {
    pub fn keep_pending(&mut self, pending: Vec<Pending>) {
        if let Some(first) = pending.first() {
            (self.peer, self.tag) = (first.peer, first.tag);
            self.communicator = Some(first.communicator.clone());
        }
        self.pending = pending;
    }
}
