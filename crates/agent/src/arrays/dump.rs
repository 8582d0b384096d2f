//! Having the supervisor write the live arrays now.
//!
//! It reads host memory itself, from outside. What is on a GPU it fetches through us, piece by piece.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::fd::AsFd;

use wakeline_device::memory::Place;
use wakeline_format::array::Found;
use wakeline_format::channel::{Matter, Occasion, Offered, Reply};
use wakeline_format::dump::{Missing, Wishes};

use super::Arrays;
use super::access::Access;
use crate::process::Process;
use crate::supervisor::request;

/// Returns once all is on disk. The caller's lock keeps the arrays from being freed until then.
pub fn write(
    process: &Process,
    arrays: &mut Arrays,
    wishes: &Wishes,
    occasion: Occasion,
    are_still: bool,
) -> io::Result<()> {
    let access = match occasion {
        Occasion::Moment { .. } => Access::Direct,
        _ => arrays.deputy.map_or(Access::HostOnly, Access::Through),
    };
    arrays.review();
    // Kernels that are still running would change the arrays under the copy.
    let contexts: BTreeMap<_, _> =
        arrays.contexts(wishes).into_iter().map(|it| (it, access.synchronize(it))).collect();
    let (mut selected, mut missing) = (arrays.select(wishes, &access), arrays.lapsed(wishes));
    selected.retain(|it| match it.place {
        Place::Device(context) => contexts[&context]
            .as_ref()
            .map_err(|why| missing.push(left_out(&it.array, why)))
            .is_ok(),
        Place::Host => true,
    });

    let offered = selected.iter().map(|it| Offered {
        array: it.array.clone(),
        is_on_device: it.place != Place::Host,
        unwritten: arrays.checker.unwritten(&it.array, &access),
    });
    let memory = File::open("/proc/self/mem");
    let descriptors: Vec<_> = memory.iter().map(AsFd::as_fd).collect();
    let mut line = request(
        &process.folder,
        Matter::Dump { occasion, are_still, arrays: offered.collect(), missing },
        &descriptors,
    )?;
    let mut piece = Vec::new();
    while let (Reply::Fetch { array, offset, bytes }, _) = line.receive()? {
        piece.resize(bytes, 0);
        let read =
            access.read(selected[array].place, selected[array].array.data + offset, &mut piece);
        line.send(&read, &[])?;
        line.send_bytes(if read.is_ok() { &piece } else { &[] })?;
    }
    Ok(())
}

pub(super) fn left_out(array: &Found, why: &str) -> Missing {
    Missing {
        label: array.label.clone(),
        space: array.space.clone(),
        bytes: array.bytes,
        why: why.into(),
    }
}

/// For the report, when the supervisor could not be asked.
pub fn unreachable(why: &io::Error) -> (&'static str, String) {
    let message = format!(
        "No arrays could be written, because this process could not reach its `wakeline run`: {why}. That must \
         still be running, on the same machine and as the same user."
    );
    ("no-supervisor", message)
}
