//! From the words of a launch to all that it can reach. A loop repeats its launches, so that is kept.

use std::collections::BTreeSet;
use std::hash::BuildHasher;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::quality::FixedState;
use wakeline_format::array::Layout;
use wakeline_format::dtype;
use wakeline_format::log::SiteId;
use wakeline_format::log::record::Reaches;

use super::blocks::{Block, Contents, Reached};
use crate::arrays::access::Access;
use crate::arrays::inspect::HEADER_SIZES;
use crate::arrays::{Arrays, Key};
use crate::os::lock::lock;
use crate::recorder::process::Process;

/// A word that only looks like an address may be new at every launch.
const MOST_KNOWN: usize = 4096;

pub struct Known {
    pub reached: Reached,
    /// The named arrays in those blocks.
    pub named: Vec<Key>,
}

impl Arrays {
    /// As [`Self::resolve`], unless the same launch has been seen since anything changed.
    pub(super) fn recall(
        &mut self,
        process: &Process,
        row: SiteId,
        words: &[u64],
        is_foreign: Option<impl Fn(u64) -> bool>,
    ) -> Arc<Known> {
        let digest = FixedState::default().hash_one((row.0, words));
        self.reach.known.get(&digest).cloned().unwrap_or_else(|| {
            let (reached, has_changed) = self.resolve(process, row, words, is_foreign);
            let known = Arc::new(Known { named: self.reach.blocks.named_in(&reached), reached });
            if has_changed || self.reach.known.len() >= MOST_KNOWN {
                self.reach.known.clear();
            } else {
                self.reach.known.insert(digest, known.clone());
            }
            known
        })
    }

    /// Logs the arrays that the row is given. With `is_foreign` it also follows pointers, and says
    /// whether the launch may leave any in a block that did not have them.
    pub(super) fn resolve(
        &mut self,
        process: &Process,
        row: SiteId,
        words: &[u64],
        is_foreign: Option<impl Fn(u64) -> bool>,
    ) -> (Reached, bool) {
        let mut reached =
            self.reach.find(words, |word| is_foreign.as_ref().is_some_and(|it| it(word)));
        for key in self.reach.blocks.named_in(&reached) {
            // A pool's block holds many.
            let Some(record) = self.live.get(&key).map(|it| it.entry.allocation.record) else {
                continue;
            };
            let memory = record.address..=record.address + record.bytes + HEADER_SIZES[1];
            if words.iter().any(|it| memory.contains(it))
                && self.reach.listed.insert((row, record.site))
            {
                lock(&process.catalog).stream().write(Reaches { row, array: record.site });
            }
        }
        if is_foreign.is_none() {
            return (reached, false);
        }
        self.follow(&mut reached);
        // Kokkos's locks are reached through a variable by every kernel, and hold no pointers.
        let holders = reached.blocks.clone();
        reached.blocks.extend(&self.reach.blocks.globals);
        self.follow(&mut reached);
        let has_changed = self.reach.blocks.store(&holders, &reached);
        (reached, has_changed)
    }

    pub(super) fn follow(&mut self, reached: &mut Reached) {
        let Self { reach, live, table, .. } = self;
        reach.blocks.follow(reached, |block: &Block| {
            let mut bytes_of_numbers = |key| {
                let found = live.get_mut(key)?.describe(table, &Access::Direct);
                let has_a_type =
                    matches!(found.layout, Layout::Declared { .. } | Layout::View { .. });
                (has_a_type && !dtype::is_untyped(&dtype::of(&found))).then_some(found.bytes)
            };
            let (first, most) = (block.named.first(), HEADER_SIZES[1] + 8);
            let is_all_numbers = first.is_some_and(|key| {
                bytes_of_numbers(key).is_some_and(|bytes| block.bytes <= bytes + most)
            });
            match block.is_shared {
                _ if is_all_numbers => Contents::Numbers,
                true if !block.is_runtimes => Contents::Anything,
                _ => Contents::Pointers(BTreeSet::new()),
            }
        });
    }

    pub(super) fn note_writer(&self, named: &[Key], row: SiteId) {
        let all = named.iter().filter_map(|it| self.live.get(it));
        all.for_each(|live| live.entry.writer.0.store(row.0, Relaxed));
    }
}
