//! What a supervisor does to its processes' folders: folding old events while they run, and leaving
//! three small files when they have ended. Either may be cut short at any point, and lose nothing.

use std::path::Path;
use std::time::Duration;

use wakeline_format::Error;
use wakeline_format::clock::{ClockPair, Timebase, monotonic_ns};
use wakeline_format::folder::{ProcessFolder, Recording};
use wakeline_format::log::{self, Log, Urgency};
use wakeline_format::metadata::{End, Run};

use crate::energy::Telemetry;
use crate::fold::checkpoint;
use crate::origins::named_catalog;
use crate::roster::{Member, Roster};
use crate::summary::{self, Stored};
use crate::{crash, parallel, process};

/// A supervisor's view of its recording.
#[derive(Clone, Copy)]
pub struct Upkeep<'a> {
    pub recording: &'a Recording,
    pub run: &'a Run,
    /// Its machine's telemetry.
    pub samples: &'a Path,
}

impl Upkeep<'_> {
    /// Leaves about half of the log's bound, and returns how many bytes that freed.
    pub fn fold_oldest(self, folder: &ProcessFolder, urgency: Urgency) -> Result<u64, Error> {
        self.fold(folder, |log| {
            let bound = log.header.bound;
            checkpoint::horizon(log, |held| {
                if urgency == Urgency::Now { held.min(bound) / 2 } else { bound / 2 }
            })
        })
    }

    /// Folds and drops what came before the moment that `until` chooses.
    pub fn fold(
        self,
        folder: &ProcessFolder,
        until: impl FnOnce(&Log) -> Option<ClockPair>,
    ) -> Result<u64, Error> {
        let (path, metadata) = (folder.log_path(), folder.metadata()?);
        let mut checkpoint = Stored::read(folder)?.checkpoint()?.unwrap_or_default();
        let mut log = Log::open(&path, &checkpoint.frontier)?;
        let Some(horizon) = until(&log) else { return Ok(0) };
        let anchor = checkpoint.frontier.clock.unwrap_or(log.header.start);
        let horizon = std::cmp::max_by_key(anchor, horizon, |pair| pair.ticks);
        log.timebase = Timebase::new(log.header.start, anchor, horizon);

        let roster = self.roster(std::slice::from_ref(folder), horizon.monotonic_ns);
        let member = roster.members.iter().find(|member| member.folder.path() == folder.path());
        let meter = member.map(|member| roster.meter(member)).unwrap_or_default();
        let catalog = named_catalog(folder, &metadata, &log);
        checkpoint.advance(&log, &catalog, metadata.identity.pid, meter, horizon);
        if log.is_damaged() {
            return Err(Error::Damaged { path, why: "not all of it can be read".into() });
        }
        summary::write_checkpoint(folder, &checkpoint)?;
        log::drop_before(&path, &checkpoint.frontier)
    }

    /// Passes over those that still run. `shared` is `wakeline.json`, where `run` is a rank's own.
    pub fn seal(self, folders: &[ProcessFolder], shared: &Run) {
        let roster =
            self.roster(folders, self.run.end.map_or_else(monotonic_ns, |end| end.monotonic_ns));
        let own: foldhash::HashSet<_> = folders.iter().map(ProcessFolder::path).collect();
        parallel::map(&roster.members, |member| {
            if own.contains(member.folder.path()) && member.identity.has_ended_here() {
                // The report reads a plain log and a raw trace too.
                let _ = seal(&roster, member, shared);
            }
        });
    }

    /// Of these, and of the others that share the machine's energy with them up to that time.
    fn roster(self, folders: &[ProcessFolder], until: u64) -> Roster {
        const NEXT_SAMPLE: Duration = Duration::from_millis(250);
        let (samples, mut folders) = (Telemetry::read(self.samples), folders.to_vec());
        if let Some(sampled_until) = samples.sampled_until().filter(|_| !folders.is_empty()) {
            if sampled_until < until {
                std::thread::sleep(NEXT_SAMPLE);
            }
            folders.extend(samples.joined.iter().filter_map(|name| self.recording.process(name)));
            folders.sort_by_cached_key(ProcessFolder::name);
            folders.dedup_by_key(|folder| folder.name());
        }
        Roster::of(self.recording, self.run.clone(), &folders)
    }
}

fn seal(roster: &Roster, member: &Member, shared: &Run) -> Result<(), Error> {
    let (folder, mut metadata) = (&member.folder, member.folder.metadata()?);
    let stored = Stored::read(folder)?;
    let log = Log::open(&folder.log_path(), &stored.checkpoint()?.unwrap_or_default().frontier)?;

    // These need the program's files, which may change as soon as we return.
    metadata.origins = named_catalog(folder, &metadata, &log).origins;
    metadata.end = roster.supervised_end(member);
    if !matches!(
        roster.how_it_ended(member, &log.header, None).map(|it| it.end),
        Some(End::Exit { .. })
    ) {
        metadata.crash = std::panic::catch_unwind(|| crash::read(folder, &metadata)).ok().flatten();
    }
    metadata.warnings =
        roster.run.warnings.iter().filter(|it| !shared.warnings.contains(it)).cloned().collect();
    folder.write_metadata(&metadata)?;
    crash::discard_trace(folder);

    let (outline, process) = process::from_log(roster, member, &metadata)?;
    stored.complete(&outline, &process)?;
    if !log.is_damaged() {
        log::pack(&log, &folder.packed_log_path())?;
        folder.remove_plain_log();
    }
    Ok(())
}
