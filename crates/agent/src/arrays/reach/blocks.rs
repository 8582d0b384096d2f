//! The blocks that a GPU's driver has handed out: what each may point to, and when it may have changed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use wakeline_format::element::Element;

/// Counts what may have written to a GPU's memory.
static CLOCK: AtomicU64 = AtomicU64::new(1);
/// When last any of that memory may have been written.
static ALL_CHANGED: AtomicU64 = AtomicU64::new(0);

pub fn now() -> u64 {
    CLOCK.load(Relaxed)
}

fn tick() -> u64 {
    CLOCK.fetch_add(1, Relaxed) + 1
}

/// After work whose reach we cannot tell.
pub fn change_all() {
    ALL_CHANGED.fetch_max(tick(), Relaxed);
}

/// By their starts.
#[derive(Default)]
pub struct Blocks {
    pub all: BTreeMap<u64, Block>,
    /// What has been copied into the variables of the GPU's modules, which any kernel can read.
    pub globals: BTreeSet<u64>,
}

pub struct Block {
    pub end: u64,
    pub bytes: u64,
    /// The host can write to it with no call.
    pub is_shared: bool,
    /// Kokkos keeps results in it, and the host gives it no pointers.
    pub is_runtimes: bool,
    /// The origins and addresses of the named arrays that lie in it.
    pub named: Vec<(u32, u64)>,
    pub contents: Contents,
    pub signature: Signature,
    changed: u64,
}

#[derive(PartialEq)]
pub enum Contents {
    /// Its arrays have not been looked at yet.
    Unknown,
    Numbers,
    /// Some of these blocks' addresses, and no others.
    Pointers(BTreeSet<u64>),
    Anything,
}

/// What the kernels that were given a block with no name took it for.
#[derive(Clone, Copy, PartialEq)]
pub enum Signature {
    Unseen,
    /// No kernel that was given it has told its type.
    Untold,
    Is(Element),
    Mixed,
}

/// The blocks that some work can get to.
#[derive(Default)]
pub struct Reached {
    pub blocks: BTreeSet<u64>,
    pub is_unbounded: bool,
}

impl Blocks {
    pub fn add(&mut self, start: u64, bytes: u64, is_shared: bool) {
        let (end, named) = (start.saturating_add(bytes), Vec::new());
        let (contents, signature) = (Contents::Unknown, Signature::Unseen);
        self.all.insert(
            start,
            Block {
                end,
                bytes,
                is_shared,
                is_runtimes: false,
                named,
                contents,
                signature,
                changed: tick(),
            },
        );
    }

    /// The start of the block that has this address. A pointer just past an array's end counts.
    pub fn at(&self, address: u64) -> Option<u64> {
        let (start, block) = self.all.range(..=address).next_back()?;
        (address <= block.end).then_some(*start)
    }

    /// Whether the memory there may hold something else than it did when the clock read `since`.
    pub fn may_have_changed(&self, address: u64, since: u64) -> bool {
        let block = self.at(address).map(|it| &self.all[&it]).filter(|it| address < it.end);
        ALL_CHANGED.load(Relaxed) > since
            || block.is_none_or(|it| it.is_shared || it.changed > since)
    }

    /// Adds all that the blocks lead to. `settle` finds out what a block holds.
    pub fn follow(&mut self, reached: &mut Reached, mut settle: impl FnMut(&Block) -> Contents) {
        let mut open = Vec::from_iter(reached.blocks.iter().copied());
        while let Some(start) = open.pop() {
            let Some(block) = self.all.get_mut(&start) else { continue };
            if block.contents == Contents::Unknown {
                block.contents = settle(block);
            }
            match &block.contents {
                Contents::Pointers(to) => {
                    open.extend(to.iter().filter(|it| reached.blocks.insert(**it)))
                }
                Contents::Anything => reached.is_unbounded = true,
                Contents::Unknown | Contents::Numbers => {}
            }
        }
    }

    /// Each of `holders` may now have any pointer that `reached` has. Says whether that is new.
    pub fn store(&mut self, holders: &BTreeSet<u64>, reached: &Reached) -> bool {
        let mut is_new = false;
        for start in holders {
            match self.all.get_mut(start).map(|it| &mut it.contents) {
                Some(contents @ Contents::Pointers(_)) if reached.is_unbounded => {
                    *contents = Contents::Anything
                }
                Some(Contents::Pointers(to)) if !to.is_superset(&reached.blocks) => {
                    to.extend(&reached.blocks)
                }
                _ => continue,
            }
            is_new = true;
        }
        is_new
    }

    pub fn named_in(&self, reached: &Reached) -> Vec<(u32, u64)> {
        let blocks = reached.blocks.iter().filter_map(|it| self.all.get(it));
        blocks.flat_map(|it| &it.named).copied().collect()
    }

    pub fn change(&mut self, reached: &Reached) {
        let now = tick();
        reached.is_unbounded.then(change_all);
        for start in &reached.blocks {
            self.all.entry(*start).and_modify(|it| it.changed = now);
        }
    }
}
