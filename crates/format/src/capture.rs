//! A captured launch of a GPU kernel: all that it takes to run it again in another process.
//!
//! The arrays are in ordinary dumps. `launch.json` says at which address each of their files was, and
//! where the rest of the memory is stored.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::element::{Element, Order};

pub const LAUNCH_FILE: &str = "launch.json";
pub const CODE_FILE: &str = "code.bin";
/// The parameters, and the memory that is in no dump.
pub const BEFORE_FILE: &str = "before.bin";
pub const AFTER_FILE: &str = "after.bin";

/// A driver maps no memory below 4 GiB, and no address of a process is higher.
pub const ADDRESSES: Range<u64> = 1 << 32..1 << 57;
/// More than any GPU takes.
const MOST_PARAMETER_BYTES: u64 = 1 << 20;

/// One `--capture`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WantedCalls {
    pub glob: String,
    pub first: u64,
    pub last: u64,
}

/// `launch.json`. It is written before the launch, and again after it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Capture {
    #[serde(flatten)]
    pub launch: Launch,
    pub monotonic_ns: u64,
    /// Of the launch's own settings. The data has others.
    pub crc32: u32,
    /// Why it cannot be replayed. Nothing else is stored then.
    pub refusal: Option<String>,
    /// What a replay will lack, and may not need.
    pub gaps: Vec<String>,
    pub code: Stored,
    pub parameters: Vec<Stored>,
    /// In the order of their addresses.
    pub regions: Vec<Region>,
    pub outcome: Outcome,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Launch {
    /// The name of the row that `--capture` has matched.
    pub kernel: String,
    pub call: u64,
    /// Among the launches of that call, from 1.
    pub part: u32,
    pub symbol: String,
    pub gpu: Option<String>,
    pub arch: Option<String>,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
    /// These three have the vendor's own numbers, each with its value.
    pub launch_attributes: Vec<(i32, [u32; 3])>,
    pub kernel_attributes: Vec<(i32, i32)>,
    pub limits: Vec<(i32, u64)>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Outcome {
    /// The process died first, or the results could not be written.
    #[default]
    Unknown,
    Finished,
    /// The driver refused the launch, or the kernel faulted.
    Failed {
        error: String,
    },
}

/// An allocation, or a variable of the kernel's code.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Region {
    pub address: u64,
    pub bytes: u64,
    pub variable: Option<String>,
    /// They cover it in order, but for the addresses that loading the code puts into a variable.
    pub pieces: Vec<Piece>,
}

/// An array, or the bytes between two.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Piece {
    pub address: u64,
    pub label: String,
    pub dtype: Element,
    pub shape: Vec<u64>,
    pub order: Order,
    pub may_hold_addresses: bool,
    pub before: Stored,
    /// If the launch has changed it.
    pub after: Option<Stored>,
}

/// A part of a file.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Stored {
    /// From the folder of the process.
    pub file: String,
    pub offset: u64,
    pub bytes: u64,
    pub crc32: u32,
}

impl WantedCalls {
    pub fn has(&self, call: u64) -> bool {
        (self.first..=self.last).contains(&call)
    }
}

impl Region {
    pub fn end(&self) -> u64 {
        self.address + self.bytes
    }
}

impl Capture {
    pub fn pieces(&self) -> impl Iterator<Item = &Piece> {
        self.regions.iter().flat_map(|it| &it.pieces)
    }

    /// Whoever has a capture that passes may add its addresses and sizes, and write its pieces.
    pub(crate) fn check(&self) -> Result<(), &'static str> {
        let ensure = |holds: bool, why| holds.then_some(()).ok_or(why);
        let mut lowest = 1;
        for region in &self.regions {
            let end = region.address.checked_add(region.bytes).filter(|it| *it <= ADDRESSES.end);
            ensure(region.address >= lowest && region.bytes > 0, "its memory overlaps")?;
            lowest = end.ok_or("its memory has impossible addresses")?;
            let may_skip = region.variable.is_some();
            let follow = |at: u64, piece: &Piece| {
                let is_next = piece.address == at || may_skip && piece.address > at;
                piece
                    .address
                    .checked_add(piece.before.bytes)
                    .filter(|_| is_next && piece.is_sound())
            };
            let reached = region.pieces.iter().try_fold(region.address, follow);
            let is_covered = reached.is_some_and(|it| it == lowest || may_skip && it < lowest);
            ensure(is_covered, "its arrays do not fit their allocations")?;
        }
        let bytes = self.parameters.iter().try_fold(0, |all, it| it.bytes.checked_add(all));
        ensure(bytes.is_some_and(|it| it <= MOST_PARAMETER_BYTES), "its parameters are too large")
    }
}

impl Piece {
    fn is_sound(&self) -> bool {
        let bytes = self.shape.iter().try_fold(self.dtype.size(), |all, it| all.checked_mul(*it));
        bytes == Some(self.before.bytes)
            && self.before.bytes > 0
            && self.after.as_ref().is_none_or(|it| it.bytes == self.before.bytes)
    }
}

/// Each whole word of memory that was at `address`, if a pointer could be there and have that value.
pub fn pointers_in(bytes: &[u8], address: u64) -> impl Iterator<Item = (usize, u64)> {
    let first = (address.wrapping_neg() % 8) as usize;
    let words = bytes.get(first..).unwrap_or_default().as_chunks().0.iter();
    ((first..).step_by(8).zip(words.copied().map(u64::from_ne_bytes)))
        .filter(|(_, word)| ADDRESSES.contains(word))
}
