//! The warnings: each names something that the report lacks, and the cure.

use std::io;
use std::path::Path;

use wakeline_format::Error;
use wakeline_format::log::{Flag, Header, Log};
use wakeline_format::missed::Missed;
use wakeline_format::text::shown;
use wakeline_format::variables::{OUTPUT, PRELOAD, SUPERVISOR};
use wakeline_format::warning::{Code, Note};

use super::{End, Warning};
use crate::text::page::brief;
use crate::text::units::{bytes, counted, time};

/// Whether the launcher's warning already says why nothing was recorded.
pub fn explains_silence(warning: &Warning) -> bool {
    use Code::{ForeignBinary, OpenmpLibgomp, RocmUntraced, SetuidBinary, StaticBinary};
    warning.is_among(&[StaticBinary, SetuidBinary, ForeignBinary, OpenmpLibgomp, RocmUntraced])
}

pub fn no_source(end: End, has_processes: bool) -> Warning {
    const SOURCES: &str = "Kokkos, OpenMP, CUDA, HIP, MPI, NVTX or wakeline.h";
    let lead = if has_processes { "There are no rows or arrays" } else { "Nothing was recorded" };
    let message = if end == End::Running {
        format!("{lead} yet: the program has made no {SOURCES} call.")
    } else {
        format!(
            "{lead}: the program made no {SOURCES} call that reached Wakeline. \
             If it does use Kokkos, build Kokkos with -DKokkos_ENABLE_LIBDL=ON. If a container starts \
             it, put `wakeline run --` right before the program. To mark regions yourself, see wakeline.h."
        )
    };
    Warning::new(Code::NoSource, message)
}

pub fn no_supervisor_to_sample() -> Warning {
    let message = "There are no samples or source lines, because no `wakeline run` was within reach, as on another node. \
                   Put `wakeline run --` after the launcher.";
    Warning::new(Code::SamplesMissed, message)
}

pub fn no_symbols(modules: &[&str]) -> Warning {
    let message = format!(
        "Functions in {} have no names, and are shown by where they start. Use a build that is not stripped, or install \
         its debug symbols (a -dbgsym or -debuginfo package).",
        modules.iter().map(|it| brief(it)).collect::<Vec<_>>().join(", ")
    );
    Warning::new(Code::NoSymbols, message)
}

/// Whether a warning says that the figures leave something out.
pub fn is_a_loss(warning: &Warning) -> bool {
    use Code::{DamagedLog, KokkosCallbacksLost, LogOnScratch, LostEvents, NoSource, Unreadable};
    let losses = [Unreadable, LostEvents, DamagedLog, LogOnScratch, NoSource, KokkosCallbacksLost];
    warning.is_among(&losses) || explains_silence(warning)
}

pub fn unreadable(why: &Error) -> Warning {
    Warning::new(Code::Unreadable, format!("Left out: {why}."))
}

pub fn of_log(log: &Log, path: &Path) -> Vec<Warning> {
    let mut warnings = Vec::new();
    let (lost, failure) = (counted(log.header.lost_events, "event"), log.header.failure);
    // With no memory for one way to write, the agent tries another.
    let was_overcome = log.header.lost_events == 0
        && io::Error::from_raw_os_error(failure as i32).kind() == io::ErrorKind::OutOfMemory;
    if failure != 0 && !was_overcome {
        let message = format!("Lost {lost}, because {}.", cause_of_loss(failure as i32));
        warnings.push(Warning::new(Code::LostEvents, message));
    } else if log.header.lost_events > 0 {
        let message = format!(
            "Lost {lost}: raised by a signal handler that Wakeline could not hold back, or dropped by the GPU's \
             tracing library. Counts are short by that much."
        );
        warnings.push(Warning::new(Code::LostEvents, message));
    }
    if log.header.has(Flag::Buffered) {
        let message = "This file system cannot map files, so events waited in memory, and a kill loses the newest. \
                       Give -o a folder on a local disk.";
        warnings.push(Warning::new(Code::BufferedLog, message));
    }
    if log.header.has(Flag::Overran) && log.size() > log.header.bound {
        let message = format!(
            "The log grew past its --max-size of {}: its `wakeline run` was gone, out of reach, or could not fold, or labels \
             and threads alone took that much. Nothing was lost by this.",
            bytes(log.header.bound)
        );
        warnings.push(Warning::new(Code::LogOverSize, message));
    }
    if log.header.has(Flag::DumpUnheard) {
        warnings.push(Note::DumpUnheard.into());
    }
    if log.is_damaged() {
        let message = format!(
            "{} is cut short or damaged; the report covers what could be read. If it is a copy, copy it again.",
            shown(path)
        );
        warnings.push(Warning::new(Code::DamagedLog, message));
    }
    warnings
}

/// With the cure.
fn cause_of_loss(errno: i32) -> String {
    const AFTERWARDS: &str = "The time after that is under (unmarked)";
    let why = io::Error::from_raw_os_error(errno);
    let cure = match why.kind() {
        io::ErrorKind::OutOfMemory => {
            return format!(
                "the process had no memory left for Wakeline. {AFTERWARDS}, and later arrays may be unknown. \
                 Raise the limit on memory (`ulimit -v` or `ulimit -d`), or have the program leave a few MiB"
            );
        }
        _ if errno == Header::INTERRUPTED => {
            return format!(
                "a signal handler jumped out of Wakeline's own work. {AFTERWARDS}. Set handlers with the C library's \
                 `sigaction`, and start the program with `wakeline run`"
            );
        }
        io::ErrorKind::FileTooLarge => "Raise the limit on file size (`ulimit -f`)",
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
            "Free some space, or give -o a folder elsewhere"
        }
        _ => "Give -o another folder",
    };
    format!("the log could not grow: {why}. {AFTERWARDS}. {cure}")
}

/// One for each variable, with the programs that were started without it.
pub fn missed_children(mut missed: Vec<Missed>) -> Vec<Warning> {
    const NAMES_SHOWN: usize = 6;
    missed.sort();
    let warning = |of_one: &[Missed]| {
        let name = |same: &[Missed]| match same.len() {
            1 => brief(&same[0].program),
            times => format!("{} ({times} times)", brief(&same[0].program)),
        };
        let mut names: Vec<_> = of_one.chunk_by(|a, b| a.program == b.program).map(name).collect();
        let rest = names.drain(names.len().min(NAMES_SHOWN)..).count();
        let rest = if rest > 0 { format!(" and {rest} more") } else { String::new() };
        let variable = brief(&of_one[0].variable);
        let loss = match &*variable {
            PRELOAD | OUTPUT => "Missed",
            SUPERVISOR => "No arrays can be written, and no log folded, for",
            _ => "The events of one runtime were missed in",
        };
        let message = format!(
            "{loss} {}{rest}: started without Wakeline's {variable}. Keep that variable, and add to it rather than \
             replace it, or put `wakeline run --` right before that program.",
            names.join(", ")
        );
        Warning::new(Code::ChildMissed, message)
    };
    missed.chunk_by(|a, b| a.variable == b.variable).map(warning).collect()
}

pub fn fold_wait(waited_ns: u64) -> Warning {
    let message = format!(
        "The program waited {} for old events to be folded, which is in the times of its rows. Raise --max-size, \
         or leave a core free for `wakeline run`.",
        time(waited_ns)
    );
    Warning::new(Code::FoldWait, message)
}

pub fn left_on_scratch(host: &str, link: &Path, folder: &Path) -> Warning {
    let message = format!(
        "Left out: its log is {} on {host}, where `wakeline run` was killed or is still at work. Report from there, \
         or put that file in place of the link in {}.",
        shown(link),
        shown(folder)
    );
    Warning::new(Code::LogOnScratch, message)
}

pub fn out_of_time() -> Warning {
    Warning::new(
        Code::SummaryPartial,
        "Not read yet, so that the job can end. `wakeline report` has all.",
    )
}

pub fn unbalanced_pop(count: u64, last_region: Option<&str>) -> Warning {
    let after = last_region
        .map_or("before any region".into(), |name| format!("after the end of region \"{name}\""));
    let message = format!(
        "Ignored {} with no matching push. The first came {after}; look for an extra pop there.",
        counted(count, "pop")
    );
    Warning::new(Code::UnbalancedPop, message)
}

pub fn unclosed(name: &str) -> Warning {
    let message = format!(
        "\"{name}\" was still open at the exit, so its time runs to the end. Look for a missing pop, or an exception that left it."
    );
    Warning::new(Code::UnclosedRegion, message)
}

/// For a process that had no chance to fetch its last GPU records.
pub fn gpu_tail(end: End, unanswered: u64) -> Warning {
    let (why, are) = if end == End::Running {
        ("is still running", "are not here yet")
    } else {
        ("was killed", "are missing")
    };
    let message = format!(
        "GPU records are fetched every 100 ms and the process {why}, so up to about the last 200 ms of them {are} \
         ({} without a record).",
        counted(unanswered, "kernel")
    );
    Warning::new(Code::GpuTail, message)
}

pub fn gpu_fault_tail(unanswered: u64) -> Warning {
    let message = format!(
        "The GPU fault took the times of the last {} with it. Counts are whole, but device times are short.",
        counted(unanswered, "kernel").trim_start_matches("1 ")
    );
    Warning::new(Code::GpuFaultTail, message)
}

pub fn gpu_core_tail() -> Warning {
    let message = "The GPU fault took the times of the last kernels with it. Counts are whole, but device times are short.";
    Warning::new(Code::GpuFaultTail, message)
}

pub fn gpu_records_missing(unanswered: u64) -> Warning {
    let message = format!(
        "No GPU record came for {}, so device times are short. Either they had not finished when the process ended, \
         or the program's own profiler, such as torch.profiler, took tracing over. To use that one, give --gpu light.",
        counted(unanswered, "kernel")
    );
    Warning::new(Code::GpuRecordsMissing, message)
}

pub fn device_time_bound() -> Warning {
    let message = "The GPU was not traced, so a target region's device time is only an upper bound: from its start \
                   to its completion. `wakeline doctor` says how to get exact times.";
    Warning::new(Code::DeviceTimeBound, message)
}
