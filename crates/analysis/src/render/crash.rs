//! Where a crash struck: its address, its backtrace, and the arrays that were written.

use wakeline_format::crash::Frame;
use wakeline_format::dump::When;

use super::dump::occasion;
use super::gpu_fault;
use crate::inputs::stacks::last_part;
use crate::report::{DumpBrief, Process};
use crate::text::names::function_name;
use crate::text::page::{BAD, BOLD, DIM, PLAIN, Page, shortened};
use crate::text::units::{count, counted};

const FRAMES_SHOWN: usize = 12;
const DUMPS_SHOWN: usize = 4;

pub fn cause(page: &mut Page, process: &Process) {
    if let Some(exception) = process.python.as_ref().and_then(|python| python.exception.as_ref()) {
        page.paragraph(BAD, "  Exception  ", &opening(exception));
    }
    process.gpu_fault.iter().for_each(|fault| gpu_fault::describe(page, process, fault));
    if is_in_the_allocator(process) {
        let text =
            "a write outside a block, or a second free, has damaged the heap some time before.";
        page.paragraph(BOLD, "  Probably   ", text);
    }
    if let Some(fault) = process.crash.as_ref().and_then(|crash| crash.fault.as_ref()) {
        page.paragraph(BAD, "  Address    ", &format!("{:#x}: {}", fault.address, fault.text));
    }
}

/// Of an exception. PyTorch's and NumPy's go on with lines of advice, which Python has printed.
pub fn opening(exception: &str) -> String {
    let lines = Vec::from_iter(exception.lines().map(str::trim).filter(|it| !it.is_empty()));
    let shown = lines.iter().position(|it| !it.ends_with(':')).map_or(lines.len(), |at| at + 1);
    shortened(&(lines[..shown].join(" ") + if shown < lines.len() { " …" } else { "" }))
}

pub fn backtrace(page: &mut Page, process: &Process) {
    native_stack(page, process);
    python_stack(page, process);
}

pub fn python_stack(page: &mut Page, process: &Process) {
    let frames = process.python.iter().flat_map(|python| &python.stack).map(|frame| {
        let line = frame.line.map_or(String::new(), |line| format!(":{line}"));
        (format!("{} at {}{line}", frame.function, last_part(&frame.file)), 1)
    });
    list(page, "  Python     ", frames.collect());
}

fn native_stack(page: &mut Page, process: &Process) {
    // A thread of the driver's own has aborted the program.
    if process.gpu_fault.as_ref().is_some_and(|it| it.core.is_some()) {
        return;
    }
    let frames = process.crash.as_ref().map_or(&process.exit_stack, |crash| &crash.backtrace);
    // The way to a plain exit is of no use without names.
    if process.crash.is_none() && frames.iter().all(|it| it.function.is_none() || is_in_libc(it)) {
        return;
    }
    // How `abort` raises its signal tells nothing.
    let is_abort = |it: &Frame| it.function.as_deref().is_some_and(|it| it.ends_with("abort"));
    let frames =
        &frames[frames.iter().take_while(|it| is_in_libc(it)).position(is_abort).unwrap_or(0)..];
    let end = frames
        .iter()
        .position(|frame| frame.function.as_deref() == Some("main"))
        .map(|main| main + 1);
    let is_the_start =
        |it: &Frame| it.function.as_ref().is_some_and(|it| it.starts_with("__libc_start_"));
    let end = end
        .or_else(|| frames.iter().position(is_the_start).filter(|it| *it > 0))
        .unwrap_or(frames.len());
    // From the interpreter's loop on, the Python stack says it better.
    let is_interpreter = |frame: &Frame| {
        process.python.is_some() && frame.function.as_deref() == Some("_PyEval_EvalFrameDefault")
    };
    let end = frames[..end].iter().position(is_interpreter).map_or(end, |at| at.max(1));
    // The first is always shown. After it, the insides of Kokkos and the libraries only get in the way.
    let telling: Vec<_> = frames[..end]
        .iter()
        .enumerate()
        .filter(|(at, frame)| *at == 0 || !is_plumbing(frame))
        .map(|(_, frame)| describe(frame))
        .collect();
    list(page, if process.crash.is_some() { "  Backtrace  " } else { "  Exit from  " }, telling);
    if !frames.is_empty()
        && process.python.is_none()
        && frames.iter().all(|frame| frame.line.is_none() || is_plumbing(frame))
    {
        page.line(DIM, "             Build with -g to get files and lines.");
    }
}

fn list(page: &mut Page, heading: &str, mut telling: Vec<(String, u64)>) {
    telling.dedup_by(|next, last| {
        let is_repeat = next.0 == last.0;
        last.1 += u64::from(is_repeat);
        is_repeat
    });
    for (at, (text, repeats)) in telling.iter().take(FRAMES_SHOWN).enumerate() {
        let repeats =
            if *repeats > 1 { format!(" ({} times)", count(*repeats)) } else { String::new() };
        page.labelled_line(
            BOLD,
            if at == 0 { heading } else { "             " },
            &format!("{text}{repeats}"),
        );
    }
    if let Some(rest @ 1..) = telling.len().checked_sub(FRAMES_SHOWN) {
        page.line(DIM, &format!("             {} in --json", counted(rest as u64, "more frame")));
    }
}

/// The allocator notices a stray write only when it next uses the memory, far from the cause.
pub fn is_in_the_allocator(process: &Process) -> bool {
    const FUNCTIONS: [&str; 8] = [
        "free",
        "cfree",
        "malloc",
        "calloc",
        "realloc",
        "memalign",
        "posix_memalign",
        "aligned_alloc",
    ];
    let is_its = |frame: &Frame| {
        let name = frame.function.as_deref().unwrap_or_default();
        let name = name
            .trim_start_matches("__GI_")
            .trim_start_matches("__libc_")
            .trim_start_matches("_int_");
        FUNCTIONS.contains(&name)
    };
    let frames = process.crash.iter().flat_map(|it| &it.backtrace);
    let is_a_wrapper =
        |it: &Frame| it.module.as_deref().is_some_and(|it| it.ends_with("/libwakeline.so"));
    let mut innermost = frames.take_while(|it| is_in_libc(it) || is_a_wrapper(it));
    innermost.any(is_its)
}

pub fn dumps(page: &mut Page, process: &Process) {
    // Those of a captured launch have that one's line.
    let is_captured = |dump: &&DumpBrief| {
        let mut kept = process.captures.iter().filter(|it| it.refusal.is_none());
        dump.when == When::Snapshot
            && kept.any(|it| (Some(&it.kernel), Some(it.call)) == (dump.kernel.as_ref(), dump.call))
    };
    let last =
        Vec::from_iter(process.dumps.iter().rev().filter(|it| !is_captured(it)).take(DUMPS_SHOWN));
    for (at, dump) in last.into_iter().rev().enumerate() {
        let missing = match (dump.arrays, dump.missing) {
            (0, 0) => ": none that is named and selected was still live".into(),
            (_, 0) => String::new(),
            (_, missing) => format!("; {} missing", count(missing)),
        };
        let text = format!(
            "{} {}{missing}",
            counted(dump.arrays, "array"),
            occasion(dump.when, dump.signal, dump.kernel.as_deref(), dump.call, dump.after)
        );
        page.paragraph(
            if at == 0 { BOLD } else { PLAIN },
            if at == 0 { "  Dumped     " } else { "             " },
            &text,
        );
    }
}

fn is_in_libc(frame: &Frame) -> bool {
    frame.module.as_deref().is_some_and(|module| module.contains("/libc.so"))
}

fn is_plumbing(frame: &Frame) -> bool {
    let function = frame.function.as_deref().map(function_name).unwrap_or_default();
    let (file, module) =
        (frame.file.as_deref().unwrap_or_default(), frame.module.as_deref().unwrap_or_default());
    let is_internal = ["Kokkos::Impl::", "desul::"].iter().any(|it| function.starts_with(it))
        || file.contains("/desul/")
        || file.rsplit('/').next().is_some_and(|name| name.starts_with("Kokkos"));
    let is_nameless_library =
        function.is_empty() && ["/libc.so", "/libstdc++"].iter().any(|it| module.contains(it));
    is_internal
        || is_nameless_library
        || ["/libwakeline.so", "/libomp", "/libiomp", "/libgomp", "/libffi"]
            .iter()
            .any(|it| module.contains(it))
        || file.starts_with("/rustc/")
}

/// With a count of 1.
fn describe(frame: &Frame) -> (String, u64) {
    let function = frame.function.as_deref().map_or(format!("{:#x}", frame.address), function_name);
    let text = match (&frame.file, frame.line, &frame.module) {
        (Some(file), Some(line), _) => format!("{function} at {}:{line}", last_part(file)),
        (.., Some(module)) => format!("{function} in {}", last_part(module)),
        _ => function,
    };
    (text, 1)
}
