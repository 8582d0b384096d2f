//! A GPU's fault, from the core dump that `--gpu-core` has had its driver write.

use foldhash::HashSet;
use wakeline_device::core_dump::{self, Cause, Fault, Line, Thread};
use wakeline_format::folder::ProcessFolder;
use wakeline_format::json;
use wakeline_format::log::Log;
use wakeline_format::metadata::Metadata;
use wakeline_format::text::shown;
use wakeline_format::warning::Code;

use super::live_memory::LiveMemory;
use super::{address, launches};
use crate::inputs::catalog::Catalog;
use crate::inputs::stacks::{is_plumbing_file, last_part};
use crate::report::{GpuCore, GpuFault, Kind, Process, Warning};
use crate::text::names::demangle;

pub fn put_on(
    process: &mut Process,
    log: &Log,
    catalog: &Catalog,
    (folder, metadata): (&ProcessFolder, &Metadata),
) -> Option<Warning> {
    let path = folder.gpu_core_path(metadata);
    let warning = |message| Some(Warning::new(Code::GpuCoreUnreadable, message));
    let fault = match json::open_plain(&path) {
        Err(why) if why.is_not_found() => {
            let message = "The GPU's driver wrote no core dump. It writes none under another profiler or a debugger, \
                           nor for some kinds of fault.";
            return process.gpu_fault.as_ref().and(warning(message.into()));
        }
        Err(why) => Err(why.to_string()),
        Ok(file) => core_dump::read_file(file).map_err(String::from),
    };
    let fault = match fault {
        Ok(fault) => fault,
        Err(why) => {
            let file = shown(&path);
            return warning(format!(
                "The GPU has faulted, but {file} does not tell where: {why}. Try cuda-gdb on it."
            ));
        }
    };

    let symbol = fault.kernel.as_deref();
    let function = symbol.map(|it| demangle(it).unwrap_or(it.into()));
    let candidates =
        symbol.map(|it| launches::candidates(log, catalog, it, fault.launch)).unwrap_or_default();
    let mut seen = HashSet::default();
    let rows = candidates.iter().map(|it| it.row).filter(|it| seen.insert(*it));
    let mut kernels = Vec::from_iter(rows.map(|it| catalog.site(it).name()));
    kernels.extend(function.clone().filter(|_| candidates.is_empty()));
    let of_row = if kernels.len() == 1 { &candidates[..] } else { &[] };
    let count = of_row.first().and_then(|it| {
        let (name, context) = (&kernels[0], catalog.site(it.row).context);
        let mut rows = process.rows.iter().filter(|row| row.kind != Kind::Region);
        Some(rows.find(|row| row.name == *name && row.context == context)?.count)
    });
    let call = |it: Option<&launches::Candidate>| count?.checked_sub(it?.later_calls);

    let memory = Some(LiveMemory::of(log))
        .filter(|it| process.folded_until_ns.is_none() && it.has_all_addresses());
    let culprit = culprit(&fault, memory.as_ref());
    let address = (culprit.and_then(|it| it.address).zip(memory))
        .map(|(it, memory)| address::among(it, &memory.on_gpus(catalog), log, catalog, folder));
    let location = |it: &Line| format!("{}:{}", last_part(&it.file), it.line);
    let own = fault.lines.iter().filter(|it| !is_plumbing_file(&it.file));
    let lines = Vec::from_iter(own.map(location));
    process.gpu_fault = Some(GpuFault {
        error: fault.error.into(),
        description: fault.description.into(),
        kernels,
        location: lines.first().cloned().or(fault.lines.first().map(location)),
        core: Some(GpuCore {
            file: path.file_name().unwrap_or_default().to_string_lossy().into(),
            function,
            calls: call(of_row.first()).zip(call(of_row.last())).map(Into::into),
            launched_from: Vec::new(),
            lines,
            block: fault.block,
            thread: culprit.map(|it| it.index),
            address,
            stacks: of_row.iter().map(|it| it.stack).collect(),
        }),
    });
    None
}

/// One of a warp's threads that is surely at fault. It has an address only if that is surely wrong.
fn culprit(fault: &Fault, memory: Option<&LiveMemory>) -> Option<Thread> {
    let is_known =
        |it: &&Thread| it.address.zip(memory).is_some_and(|(it, memory)| memory.is_on_a_gpu(it));
    match (fault.cause, &fault.threads[..]) {
        (Cause::IllegalAddress, [only]) if is_known(&only) => {
            Some(Thread { address: None, ..*only })
        }
        (Cause::IllegalAddress | Cause::MisalignedAddress, [only]) => Some(*only),
        // Pinned memory and variables are not among the known, so some thread must be in a block that is.
        (Cause::IllegalAddress, all) if all.iter().any(|it| is_known(&it)) => {
            all.iter().find(|it| it.address.is_some() && !is_known(it)).copied()
        }
        (Cause::Assertion, [first, ..]) | (_, [first]) => Some(Thread { address: None, ..*first }),
        _ => None,
    }
}
