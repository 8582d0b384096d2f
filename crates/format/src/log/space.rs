//! Choosing where in the file the next chunk goes.
//!
//! A log grows up to its bound. Well before that the supervisor is asked to fold the oldest chunks
//! into the summary and to clear them, and new chunks then take their place.

use std::collections::BTreeMap;
use std::fs::File;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::file::{page_size, write_at};
use super::layout::{CHUNK_HEADER_BYTES, Role};

pub struct Bound {
    pub bytes: u64,
    /// Asks for a fold.
    pub ask: Box<dyn Fn(Urgency) -> Answer + Send>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Urgency {
    /// There is room for a while, and the writer goes on.
    Soon,
    /// The writer waits until the fold is done.
    Now,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    /// A fold has ended that cleared chunks. It may have begun before the question, and the writer
    /// may have filled those chunks already.
    Cleared,
    /// Nothing could be cleared, or the writer did not wait to hear.
    NotNow,
    /// No fold will ever come.
    Never,
}

/// What making room took.
pub(super) enum Step {
    Asking,
    Waited {
        ns: u64,
    },
    /// The bound no longer holds.
    Overran,
}

#[derive(Default)]
pub(super) struct Space {
    length: u64,
    bound: Option<Bound>,
    /// The bound, and whatever had to be allowed beyond it.
    ceiling: u64,
    /// How much more may be handed out before the next fold is due.
    until_fold: u64,
    open_chunks: u64,
    closed: Vec<Range<u64>>,
    /// Sizes by offset, with neighbours joined.
    free: BTreeMap<u64, u64>,
}

impl Space {
    pub fn new(length: u64, bound: Option<Bound>) -> Self {
        let ceiling = bound.as_ref().map_or(u64::MAX, |bound| bound.bytes);
        Self { length, ceiling, until_fold: ceiling / 4 * 3, bound, ..Self::default() }
    }

    /// Zeroed room for a chunk, of a size within `sizes`, which are whole pages.
    pub fn take(
        &mut self,
        file: &File,
        role: Role,
        [least, most]: [u64; 2],
        note: impl Fn(Step),
    ) -> Range<u64> {
        let Some(bytes) = self.bound.as_ref().map(|bound| bound.bytes) else {
            return self.extend(most);
        };
        // A chunk cannot be dropped while it is open, so all of those must stay a small part.
        self.open_chunks += 1;
        let size = most.min(whole_pages(bytes / 16 / self.open_chunks)).max(least);
        if role.can_be_dropped() {
            self.until_fold = self.until_fold.saturating_sub(size);
        } else if role == Role::Checks {
            // Fingerprints are never dropped, so they come on top of the bound.
            self.ceiling += size;
        }
        if self.until_fold == 0 {
            self.until_fold = bytes / 4;
            self.ask(Urgency::Soon, &note);
        }
        let mut found = self.find(least, size).or_else(|| self.reclaim(file).find(least, size));
        // No chunk is handed out meanwhile, so the folds run out of chunks to clear.
        let mut is_worth_asking = true;
        while found.is_none() && is_worth_asking {
            let since = crate::clock::monotonic_ns();
            is_worth_asking = self.ask(Urgency::Now, &note) == Answer::Cleared;
            note(Step::Waited { ns: crate::clock::monotonic_ns() - since });
            found = self.reclaim(file).find(least, size);
        }
        found.unwrap_or_else(|| {
            note(Step::Overran);
            self.ceiling = self.length + size + bytes / 8;
            self.extend(size)
        })
    }

    pub fn close(&mut self, role: Role, chunk: Range<u64>) {
        if self.bound.is_some() {
            self.open_chunks -= 1;
            self.closed.extend(role.can_be_dropped().then_some(chunk));
        }
    }

    /// For room that was taken and could not be used.
    pub fn give_back(&mut self, chunk: Range<u64>) {
        self.open_chunks = self.open_chunks.saturating_sub(1);
        if chunk.end == self.length {
            self.length = chunk.start;
        }
    }

    fn ask(&mut self, urgency: Urgency, note: impl Fn(Step)) -> Answer {
        note(Step::Asking);
        let answer = self.bound.as_ref().map_or(Answer::Never, |bound| (bound.ask)(urgency));
        if answer == Answer::Never {
            self.bound = None;
            note(Step::Overran);
        }
        answer
    }

    fn extend(&mut self, size: u64) -> Range<u64> {
        self.length += size;
        self.length - size..self.length
    }

    fn find(&mut self, least: u64, size: u64) -> Option<Range<u64>> {
        let at_the_end = whole_pages(self.ceiling.saturating_sub(self.length));
        if at_the_end >= least {
            return Some(self.extend(size.min(at_the_end)));
        }
        let (&start, &room) = self.free.iter().find(|(_, room)| **room >= least)?;
        self.free.remove(&start);
        self.free.extend((room > size).then(|| (start + size, room - size)));
        Some(start..start + size.min(room))
    }

    /// Takes back the chunks that the supervisor has cleared, which it shows by a magic number of 0.
    fn reclaim(&mut self, file: &File) -> &mut Self {
        let is_cleared = |chunk: &mut Range<u64>| {
            let mut magic = [1; 4];
            rustix::io::pread(file, &mut magic, chunk.start).is_ok()
                && magic == [0; 4]
                && write_at(file, &[0; CHUNK_HEADER_BYTES], chunk.start).is_ok()
        };
        for chunk in self.closed.extract_if(.., is_cleared) {
            let before = self.free.range(..chunk.start).next_back();
            let start = before
                .filter(|(at, room)| *at + *room == chunk.start)
                .map_or(chunk.start, |(at, _)| *at);
            let end = chunk.end + self.free.remove(&chunk.end).unwrap_or(0);
            self.free.insert(start, end - start);
        }
        self
    }
}

fn whole_pages(bytes: u64) -> u64 {
    bytes - bytes % page_size() as u64
}
