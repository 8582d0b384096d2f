//! A log passes its bound only once a fold has found nothing to clear.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use wakeline_format::clock::Clock;
use wakeline_format::log::record::Bytes;
use wakeline_format::log::{
    Answer, Bound, Flag, Frontier, Log, LogFile, Position, Role, StreamWriter, Urgency, drop_before,
};

const BOUND: u64 = 1 << 20;

/// Writes several times the bound. Each urgent question is first answered `stale` times by a fold
/// whose room is used up, and then by one that clears all but the newest chunk, or none.
/// Returns whether the file kept within the bound.
fn stays_within_bound(stale: u32, can_clear: bool) -> bool {
    let folder = tempfile::tempdir().unwrap();
    let (path, asked) = (folder.path().join("events.log"), AtomicU32::new(0));
    let own_path = path.clone();
    let ask = move |urgency| {
        if urgency == Urgency::Soon {
            return Answer::NotNow;
        }
        if asked.fetch_add(1, Relaxed) % (stale + 1) < stale {
            return Answer::Cleared;
        }
        let mut frontier = Frontier::default();
        if can_clear {
            let log = Log::open(&own_path, &frontier).unwrap();
            let newest = log.streams[0].chunks.last().unwrap().sequence();
            frontier.streams.insert(log.streams[0].id, Position::start_of(newest));
        }
        if drop_before(&own_path, &frontier).unwrap() > 0 {
            Answer::Cleared
        } else {
            Answer::NotNow
        }
    };
    let bound = Bound { bytes: BOUND, ask: Box::new(ask) };
    let log =
        LogFile::create(&path, Clock::Monotonic, Clock::Monotonic.pair(), Some(bound)).unwrap();
    let mut writer = StreamWriter::new(Arc::clone(&log), Role::Thread, 0);
    assert!((0..BOUND / 4).all(|bytes| writer.write(Bytes { bytes })));

    let is_within = path.metadata().unwrap().len() <= BOUND;
    let header = Log::open(&path, &Frontier::default()).unwrap().header;
    assert_eq!(header.has(Flag::Overran), !is_within);
    is_within
}

#[test]
fn the_writer_asks_again_when_it_has_already_filled_what_a_fold_cleared() {
    for stale in 0..4 {
        assert!(stays_within_bound(stale, true), "after {stale} such answers");
    }
}

#[test]
fn the_log_grows_and_says_so_when_nothing_can_be_cleared() {
    for stale in 0..4 {
        assert!(!stays_within_bound(stale, false), "after {stale} such answers");
    }
}
