//! A GPU's fault: the kernel that raised it or the suspects, and how to learn more.

use wakeline_device::drivers::{Toolkit, toolkits};
use wakeline_format::text::shell_word;
use wakeline_format::warning::Code;

use crate::report::{GpuCore, GpuFault, Process, Report};
use crate::text::page::{BAD, BOLD, DIM, Page, Suggestion, brief, shortened};
use crate::text::units::count;

const SUSPECTS_SHOWN: usize = 8;
const CALLERS_SHOWN: usize = 4;

pub fn describe(page: &mut Page, process: &Process, fault: &GpuFault) {
    page.paragraph(BAD, "  GPU fault  ", &format!("{}: {}", fault.error, fault.description));
    let names = suspects(process, &fault.kernels);
    let text = match (&fault.kernels[..], fault.core.as_ref().and_then(|it| it.calls)) {
        ([], _) => None,
        ([_], Some([first, last])) if first == last => {
            Some(format!("{names} (call {})", count(first)))
        }
        ([_], Some([first, last])) => {
            let (first, last) = (count(first), count(last));
            Some(format!("{names}, in one of its calls {first} to {last}{}", cure(process)))
        }
        _ => Some(names),
    };
    text.inspect(|it| page.paragraph(BOLD, "  Raised by  ", it));
    fault.core.as_ref().inspect(|core| from_core(page, fault, core));
}

/// The one kernel, or those that it may be.
pub fn suspects(process: &Process, kernels: &[String]) -> String {
    let names = Vec::from_iter(kernels.iter().take(SUSPECTS_SHOWN).map(|name| brief(name)));
    match kernels.len() - names.len() {
        _ if names.len() == 1 => names.concat(),
        0 => format!("one of {}{}", names.join(", "), cure(process)),
        rest => format!("one of {} and {rest} more{}", names.join(", "), cure(process)),
    }
}

fn cure(process: &Process) -> String {
    toolkit(process)
        .map_or(String::new(), |it| format!("; {} narrows it down", it.blocking_launches))
}

fn from_core(page: &mut Page, fault: &GpuFault, core: &GpuCore) {
    // The short name leaves out a template's arguments. Kokkos's are of no use beside a label.
    if let Some(name) =
        core.function.as_ref().filter(|it| fault.kernels == [it.as_str()] && it.contains('<'))
    {
        page.paragraph(BOLD, "  Function   ", &shortened(name));
    }
    match &fault.location {
        Some(own) => {
            let callers = core.lines.iter().skip(1).take(CALLERS_SHOWN);
            let text = callers.fold(own.clone(), |text, it| format!("{text}, called from {it}"));
            page.paragraph(BOLD, "  Line       ", &text);
        }
        None => page.line(DIM, "             Build its kernels with -lineinfo to get the line."),
    }
    if !core.launched_from.is_empty() {
        page.paragraph(BOLD, "  Launched   ", &format!("from {}", core.launched_from.join(" or ")));
    }
    let triple = |[x, y, z]: [u32; 3]| format!("({x}, {y}, {z})");
    if let Some(block) = core.block.map(triple) {
        let thread = core.thread.map_or(String::new(), |it| format!(", thread {}", triple(it)));
        page.paragraph(BOLD, "  Block      ", &(block + &thread));
    }
    if let Some(it) = &core.address {
        page.paragraph(BAD, "  Address    ", &format!("{:#x}: {}", it.address, it.text));
    }
    page.line(DIM, "             --gpu-core has turned the fault into an abort.");
}

pub fn get_core(report: &Report, process: &Process) -> Option<Suggestion> {
    toolkit(process)?.core_opener?;
    let was_tried = process.gpu_fault.as_ref()?.core.is_some()
        || report.warnings.iter().any(|it| it.is(Code::GpuCoreUnreadable));
    let command = format!("wakeline run --gpu-core -- {}", super::command(&report.command));
    (!was_tried).then_some(("For the kernel and its line: ", command))
}

pub fn open_core(process: &Process) -> Option<Suggestion> {
    let [debugger, command] = toolkit(process)?.core_opener?;
    let target = format!("{command} {}", process.gpu_fault.as_ref()?.core.as_ref()?.file);
    Some(("The core dump: ", format!("{debugger} -ex {}", shell_word(target.as_bytes()))))
}

fn toolkit(process: &Process) -> Option<&'static Toolkit> {
    toolkits().find(|it| it.sources().any(|it| process.sources.contains_key(it)))
}
