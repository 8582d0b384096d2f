//! One process's figures: from its summary if it has one, and otherwise from its log.

use std::any::Any;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};

use wakeline_format::Error;
use wakeline_format::capture::Launch;
use wakeline_format::folder::ProcessFolder;
use wakeline_format::log::{Backlog, Flag, Log};
use wakeline_format::metadata::Metadata;
use wakeline_format::samples::Samples;
use wakeline_format::text::printable;
use wakeline_format::warning::Code;

use super::ProcessIndex;
use super::process_index::ProcessEntry;
use super::summary::{ProcessSummary, SummaryFile};
use crate::arrays::captures;
use crate::fold::checkpoint::Checkpoint;
use crate::inputs::energy::Meter;
use crate::inputs::source_locations::named_catalog;
use crate::inputs::stacks::{Stacks, last_part};
use crate::passes::clocks::Readings;
use crate::passes::crash::from_outside;
use crate::passes::unmet_requests::SeenNames;
use crate::passes::{call_sites, checks, crash, files, findings, heap, profile};
use crate::report::{CaptureBrief, Crash, DumpBrief, End, Kind, Process, Warning, warnings};
use crate::{arrays, fold};

/// A wait for folds that is more than this share of the wall time gets a warning.
const NOTICEABLE_WAIT: u64 = 100;

/// `summary.process` has its tables only if `in_full`.
pub fn read(
    index: &ProcessIndex,
    entry: &ProcessEntry,
    in_full: bool,
) -> Result<ProcessSummary, Warning> {
    let from_summary = || {
        let stored = SummaryFile::read(&entry.folder).ok()?;
        let summary = stored.summary().ok()??;
        Some((summary, if in_full { Some(stored.process().ok()??) } else { None }))
    };
    let metadata = || entry.folder.metadata().unwrap_or_default();
    let folded =
        || from_log(index, entry, &metadata()).map(|(summary, process)| (summary, Some(process)));
    let (mut summary, process) =
        from_summary().map_or_else(folded, Ok).map_err(|why| {
            match entry.folder.scratch_link() {
                Some(link) if !link.exists() => {
                    warnings::left_on_scratch(&entry.host, &link, entry.folder.path())
                }
                _ => warnings::unreadable(&why),
            }
        })?;
    if let Some(process) = process.filter(|_| in_full) {
        summary.process = process;
    }
    (summary.process.marked_ns, summary.process.has_no_source) =
        (summary.marked_ns, entry.has_no_source);
    summary.process.job = entry.job;
    if let Some(core) = summary.process.gpu_fault.as_mut().and_then(|it| it.core.as_mut()) {
        core.file = entry.folder.path().with_file_name(last_part(&core.file)).display().to_string();
    }
    for dump in arrays::of_process(&entry.folder, &mut summary.warnings) {
        let (arrays, missing) = (dump.arrays.len() as u64, dump.missing.len() as u64);
        summary.process.dumps.push(DumpBrief {
            when: dump.when,
            kernel: dump.kernel,
            call: dump.call,
            after: dump.after,
            signal: dump.signal,
            arrays,
            missing,
        });
    }
    if !index.run.array_options.captures.is_empty() {
        add_captures(&entry.folder, &mut summary);
    }
    Ok(summary)
}

fn add_captures(folder: &ProcessFolder, summary: &mut ProcessSummary) {
    let (all, errors) = captures::of_process(folder);
    summary.warnings.extend(errors.iter().map(warnings::unreadable));
    summary.warnings.extend(captures::warnings(all.iter().map(|it| &it.1)));
    for (_, capture) in all {
        let bytes = capture.regions.iter().map(|it| it.bytes).sum();
        let (Launch { kernel, call, part, .. }, refusal) = (capture.launch, capture.refusal);
        summary.process.captures.push(CaptureBrief { kernel, call, part, bytes, refusal });
    }
}

pub fn from_log(
    index: &ProcessIndex,
    entry: &ProcessEntry,
    metadata: &Metadata,
) -> Result<(ProcessSummary, Process), Error> {
    // Asked before the log is opened, so that "running" never goes with a log that is too new for it.
    let (folder, running) = (&entry.folder, index.running_at(entry));
    with_log(folder, true, |checkpoint, log, is_current| {
        let seen = index.how_it_ended(entry, &log.header, running);
        let (stacks, damage) = Stacks::read(folder, metadata, &index.frame_names);
        let last_seen = seen.map(|seen| seen.monotonic_ns).or(stacks.last_seen_ns());
        let until =
            last_seen.filter(|_| is_current).map_or(0, |it| log.timebase.ns_at_monotonic(it));
        let (catalog, end) =
            (named_catalog(folder, metadata, log), seen.map_or(End::Unknown, |seen| seen.end));
        let inputs = (&catalog, &stacks.samples);
        let (mut process, mut warnings, mut sampled, communication) =
            fold::fold(checkpoint, log, inputs, metadata, end, until, index.meter(entry));
        warnings.extend(
            stacks
                .samples
                .warnings
                .iter()
                .cloned()
                .chain(damage.as_ref().map(warnings::unreadable)),
        );
        warnings.extend(profile::put_on(&mut process, &stacks, &mut sampled));
        let is_elsewhere = index.run.job.is_none()
            && index.run.boot_id.as_ref() != Some(&metadata.identity.boot_id);
        if is_elsewhere && index.run.sample_hz.is_some() && stacks.samples.setting.is_none() {
            warnings.push(warnings::no_supervisor_to_sample());
        }
        warnings.extend(
            metadata.warnings.iter().cloned().chain(warnings::of_log(log, &folder.log_path())),
        );
        if process.fold_wait_ns > process.wall_ns / NOTICEABLE_WAIT {
            warnings.push(warnings::fold_wait(process.fold_wait_ns));
        }

        warnings.extend(checks::put_on(
            &mut process,
            &index.run.array_options.checks,
            log,
            &catalog,
            metadata,
            folder,
        ));
        if index.run.array_options.gpu_core {
            warnings.extend(crash::gpu_core::put_on(
                &mut process,
                log,
                &catalog,
                (folder, metadata),
            ));
        }
        if process.gpu_fault.as_ref().is_some_and(|it| it.core.is_some()) {
            let is_of_the_tail =
                |it: &&mut Warning| it.is(Code::GpuTail) || it.is(Code::GpuRecordsMissing);
            warnings
                .iter_mut()
                .filter(is_of_the_tail)
                .for_each(|it| *it = warnings::gpu_core_tail());
        }
        // A wait can take seconds to learn of a fault.
        if process.gpu_fault.is_some() {
            (process.stuck, process.gpu_wait) = (None, None);
        }
        call_sites::put_on(&mut process, &stacks, &sampled.callers);
        let crash = from_outside::complete(crash::read(folder, metadata), &stacks.samples)
            .filter(|crash| crash.fault.led_to(end));
        process.python = crash::in_python(folder, crash.as_ref());
        if let Some(python) = process.python.as_ref().filter(|_| process.open.is_empty()) {
            process.open = python.regions.clone();
        }
        process.crash = crash.map(|crash| Crash {
            signal: crash.fault.signal,
            thread: crash.fault.thread,
            fault: crash::explain(&crash, log, &catalog, &entry.folder),
            backtrace: crash.backtrace,
        });
        from_outside::put_on(&mut process, &stacks.samples);
        process.blocked.take_if(|_| process.crash.is_some());
        crash::onset::put_on(&mut process, &log.header, &stacks.samples);
        process.usage = stacks.samples.usage.or_else(|| {
            index.machines[entry.machine]
                .samples()
                .usage(process.pid, log.header.start.monotonic_ns)
        });
        heap::put_on(&mut process, &stacks, log.header.start.monotonic_ns);
        let files = files::put_on(&mut process, &stacks.samples, &metadata.directory);
        let (clock, seen_names) =
            (Readings::of(log, &catalog), SeenNames::by(&process, &catalog, &index.run));
        let (inputs, checks) = ((log, &catalog, &stacks), &index.run.array_options.checks);
        let findings = findings::of_process(&process, sampled.repeating, inputs, checks);
        (
            ProcessSummary {
                warnings,
                clock,
                seen_names,
                findings,
                clues: findings::Clues::of(&process, &stacks.samples),
                communication,
                files: files::first_few(files),
                charges: sampled.charges,
                ..ProcessSummary::of(&process)
            },
            process,
        )
    })
}

/// Calls `read` with the log and with what has been folded of it. Its supervisor may fold more
/// meanwhile, and with `may_repeat` reading then starts again. If it cannot keep up, `read` gets only the checkpoint,
/// and is told that this is not current.
pub fn with_log<R>(
    folder: &ProcessFolder,
    may_repeat: bool,
    mut read: impl FnMut(Checkpoint<'static>, &Log, bool) -> R,
) -> Result<R, Error> {
    const ATTEMPTS: u32 = 4;
    let mut attempt = 0;
    loop {
        attempt += 1;
        let (stored, path, is_last) =
            (SummaryFile::read(folder)?, folder.log_path(), attempt > ATTEMPTS);
        let checkpoint = stored.checkpoint();
        let backlog = Backlog::open(&folder.backlog_path());
        let version = backlog.as_ref().map(Backlog::version);
        let is_outdated = || {
            stored.is_outdated()
                || Backlog::open(&folder.backlog_path()).map(|it| it.version()) != version
        };
        let (is_lost, checkpoint) =
            (checkpoint.is_err(), checkpoint.ok().flatten().unwrap_or_default());
        let mut log = match Log::with_backlog(&path, backlog, &checkpoint.frontier) {
            Err(_) if path != folder.log_path() => continue,
            Ok(_) if !is_last && is_outdated() => continue,
            opened => opened?,
        };
        if is_last {
            log.leave_out_events();
            if is_outdated() {
                log.forget_damage();
            }
        }
        // A damaged summary is a loss only if events were dropped.
        if is_lost && log.header.has(Flag::Recycled) {
            log.note_damage();
        }
        let result = catch_unwind(AssertUnwindSafe(|| read(checkpoint, &log, !is_last)));
        if is_last || !may_repeat || !(log.is_damaged() && is_outdated()) {
            return result.map_err(|panic| Error::at(folder.path())(internal_error(&*panic)));
        }
    }
}

/// What is read is checked first, so a panic is our own fault and says nothing about the files.
fn internal_error(panic: &(dyn Any + Send)) -> io::Error {
    let formatted = panic.downcast_ref::<String>().map(String::as_str);
    let cause = formatted.or(panic.downcast_ref::<&str>().copied()).unwrap_or("a panic");
    io::Error::other(format!(
        "a bug in Wakeline stopped its analysis ({}). Keep the recording, and report the bug",
        printable(cause)
    ))
}

/// The kernel that a process is in, or failing that the region, and which call of it that is.
/// A worker thread has nothing open of its own: it runs a kernel that another thread began.
pub fn whereabouts(folder: &ProcessFolder, thread: u32) -> Option<(String, u64)> {
    let metadata = folder.metadata().ok()?;
    let process = with_log(folder, true, |checkpoint, log, _| {
        let catalog = named_catalog(folder, &metadata, log);
        fold::fold(
            checkpoint,
            log,
            (&catalog, &Samples::default()),
            &metadata,
            End::Running,
            0,
            Meter::default(),
        )
        .0
    });
    let process = process.ok()?;
    let own = process.open_elsewhere.iter().find(|spans| spans.thread == thread);
    let innermost_of = |is_wanted: fn(Kind) -> bool| {
        let row = |name| process.rows.iter().find(|row| row.name == name && is_wanted(row.kind));
        own.map_or(&process.open, |spans| &spans.open)
            .iter()
            .rev()
            .find_map(|name| row(name.as_str()))
    };
    let row =
        innermost_of(Kind::is_kernel).or_else(|| innermost_of(|kind| kind == Kind::Region))?;
    Some((row.name.clone(), row.count))
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use wakeline_format::folder::Recording;

    use super::*;

    #[test]
    fn a_panic_is_called_a_bug_and_not_damage() {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/fixtures/v1/folded");
        let folder = &Recording::open(&path).unwrap().processes().unwrap()[0];
        let result: Result<(), _> = with_log(folder, true, |_, _, _| panic!("row {} is gone", 7));
        let message = result.unwrap_err().to_string();
        assert!(message.contains("a bug in Wakeline stopped its analysis (row 7 is gone)"));
        assert!(!message.contains("damaged"), "{message}");
    }
}
