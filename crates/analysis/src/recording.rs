//! A whole recording: its processes, and how each ended.

use std::ops::Range;

use wakeline_device::inventory::Device;
use wakeline_format::Error;
use wakeline_format::clock::monotonic_ns;
use wakeline_format::folder::{ProcessFolder, Recording};
use wakeline_format::identity::Identity;
use wakeline_format::log::{Header, Log, read_header};
use wakeline_format::metadata::{Metadata, Run, SeenEnd};

use crate::energy::{Consumer, Meter, Telemetry};
use crate::job::Job;
use crate::origins::named_catalog;
use crate::report::{Crash, DumpBrief, End, Kind, Process, Report, Warning};
use crate::{arrays, crash, fold, gaps, wishes};

/// A process that cannot be read becomes a warning, and the others are still reported.
pub fn analyse(recording: &Recording) -> Result<Report, Error> {
    let (run, mut warnings) = match recording.run() {
        Ok(run) => (run.clone(), run.warnings),
        Err(why @ Error::Damaged { .. }) if !recording.processes()?.is_empty() => {
            (Run::default(), vec![gaps::unreadable(&why)])
        }
        Err(why) => return Err(why),
    };
    let described = |folder: ProcessFolder| {
        let metadata = folder.metadata().inspect_err(|why| warnings.push(gaps::unreadable(why)));
        (metadata.unwrap_or_default(), folder)
    };
    let mut folders: Vec<_> = recording.processes()?.into_iter().map(described).collect();
    folders.sort_by_key(|(metadata, _)| (metadata.rank, metadata.started_unix_ns));

    // A process that was recorded says this for itself.
    warnings.retain(|warning| warning.code != Warning::LIBGOMP || folders.is_empty());
    // Many a machine has an AMD GPU that the program has no use for.
    let may_use_rocm = folders.is_empty() || folders.iter().any(|(metadata, _)| metadata.uses_rocm);
    warnings.retain(|warning| warning.code != Warning::ROCM_UNTRACED || may_use_rocm);
    // `exec` keeps a process's identity, and only its last program saw its end.
    let successor = |index: usize| {
        folders[index + 1..].iter().find(|(later, _)| later.identity == folders[index].0.identity)
    };
    let devices: Vec<Vec<Device>> =
        folders.iter().map(|(metadata, _)| metadata.devices.read()).collect();
    let consumers: Vec<_> = (folders.iter().enumerate())
        .map(|(index, (metadata, folder))| Consumer {
            life: life(&run, metadata, folder, successor(index).map(|(_, next)| next)),
            devices: &devices[index],
        })
        .collect();
    let mut telemetry = Telemetry::read(recording);
    warnings.append(&mut telemetry.warnings);

    let mut processes = Vec::new();
    for (index, (metadata, folder)) in folders.iter().enumerate() {
        let meter = telemetry.meter(&consumers[index], &consumers);
        match read_process(&run, metadata, folder, successor(index).is_some(), meter) {
            Ok((mut process, own)) => {
                process.usage = telemetry.usage(process.pid, &consumers[index].life);
                let whose = if folders.len() > 1 {
                    format!("pid {}: ", process.pid)
                } else {
                    String::new()
                };
                warnings.extend(
                    own.into_iter()
                        .map(|it| Warning { message: format!("{whose}{}", it.message), ..it }),
                );
                processes.push(process);
            }
            Err(why) => warnings.push(gaps::unreadable(&why)),
        }
    }

    let end = match (run.end, &run.program) {
        (Some(seen), _) => seen.end,
        (None, Some(program)) if program.is_running() => End::Running,
        (None, program) => {
            let is_program =
                |process: &&Process| program.as_ref().is_none_or(|it| it.pid == process.pid);
            processes.iter().rfind(is_program).map_or(End::Unknown, |process| process.end)
        }
    };
    if folders.is_empty() && !warnings.iter().any(|warning| gaps::explains_silence(&warning.code)) {
        warnings.push(gaps::no_source(end));
    }
    warnings.extend(wishes::unmet(&run.wishes, &processes));
    if warnings.iter().all(|warning| warning.code != "counters-unavailable") {
        warnings.extend(wishes::uncounted(&run.counted_kernels, &processes));
    }
    let launchers_devices = run.devices.read();
    let launcher = [Consumer { life: 0..u64::MAX, devices: &launchers_devices }];
    let mut energy =
        telemetry.of_run(if consumers.is_empty() { &launcher } else { &consumers }, &mut warnings);
    if let Some(energy) = &mut energy {
        let on_rows: f64 = processes.iter().filter_map(|process| process.energy_j).sum();
        energy.outside_j = energy.energy_j.map(|total| (total - on_rows).max(0.0));
    }
    Ok(Report {
        energy,
        schema: 1,
        command: run.command,
        end,
        warnings,
        findings: Vec::new(),
        job: Job::of(&processes),
        processes,
    })
}

/// On `CLOCK_MONOTONIC`. A process whose end nobody saw may have lived to the last sample.
fn life(
    run: &Run,
    metadata: &Metadata,
    folder: &ProcessFolder,
    successor: Option<&ProcessFolder>,
) -> Range<u64> {
    let header_of = |folder: &ProcessFolder| read_header(&folder.log_path());
    let Some(header) = header_of(folder) else { return 0..0 };
    // Samples are of the launcher's machine.
    if run.boot_id.as_ref() != Some(&metadata.identity.boot_id) {
        return 0..0;
    }
    let replaced = successor.and_then(header_of).map(|next| next.start.monotonic_ns);
    let end = replaced
        .or(how_it_ended(run, &metadata.identity, &header, None).map(|seen| seen.monotonic_ns));
    header.start.monotonic_ns..end.unwrap_or(u64::MAX)
}

fn read_process(
    run: &Run,
    metadata: &Metadata,
    folder: &ProcessFolder,
    was_replaced: bool,
    meter: Meter,
) -> Result<(Process, Vec<Warning>), Error> {
    // Asked before the log is opened, so that "running" never goes with a log that is too new for it.
    let running = (!was_replaced && metadata.identity.is_running()).then(monotonic_ns);
    let log = Log::open(&folder.log_path())?;
    let seen = if was_replaced {
        None
    } else {
        how_it_ended(run, &metadata.identity, &log.header, running)
    };
    let until = seen.map_or(0, |seen| log.timebase.ns_at_monotonic(seen.monotonic_ns));
    let (catalog, end) =
        (named_catalog(folder, metadata, &log), seen.map_or(End::Unknown, |seen| seen.end));
    let (mut process, mut warnings) = fold::fold(&log, &catalog, metadata, end, until, meter);
    warnings.extend(gaps::of_log(&log, &folder.log_path()));

    let is_fatal = |signal| end == End::Signal { signal } || end == End::Unknown;
    process.crash =
        crash::read(folder).filter(|crash| is_fatal(crash.fault.signal)).map(|crash| Crash {
            signal: crash.fault.signal,
            thread: crash.fault.thread,
            fault: crash::explain(&crash, &log, &catalog),
            backtrace: crash.backtrace,
        });
    for dump in arrays::of_process(folder, &mut warnings) {
        let (arrays, missing) = (dump.arrays.len() as u64, dump.missing.len() as u64);
        process.dumps.push(DumpBrief {
            when: dump.when,
            kernel: dump.kernel,
            call: dump.call,
            arrays,
            missing,
        });
    }
    if !run.wishes.arrays.is_empty() {
        process.array_labels = catalog.array_labels().collect();
    }
    Ok((process, warnings))
}

/// The kernel that a process is in, or failing that the region, and which call of it that is.
/// A worker thread has nothing open of its own: it runs a kernel that another thread began.
pub fn whereabouts(folder: &ProcessFolder, thread: u32) -> Option<(String, u64)> {
    let log = Log::open(&folder.log_path()).ok()?;
    let metadata = folder.metadata().ok()?;
    let (process, _) = fold::fold(
        &log,
        &named_catalog(folder, &metadata, &log),
        &metadata,
        End::Running,
        0,
        Meter::default(),
    );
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

fn how_it_ended(
    run: &Run,
    identity: &Identity,
    header: &Header,
    running_at: Option<u64>,
) -> Option<SeenEnd> {
    let own =
        header.own_end().map(|end| SeenEnd { end, monotonic_ns: header.end_time.monotonic_ns });
    let supervised = run.end.filter(|_| run.program.as_ref() == Some(identity));
    match (supervised, own) {
        // What follows the process's own last word, such as writing a core file, is not its time.
        (Some(supervised), Some(own)) if supervised.end == own.end => Some(own),
        _ => supervised
            .or(own)
            .or(running_at.map(|monotonic_ns| SeenEnd { end: End::Running, monotonic_ns })),
    }
}
