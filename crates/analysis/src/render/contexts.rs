//! The runtime contexts of a process that has several.

use super::page::Page;
use super::units::{bytes, count, time};
use crate::report::{Kind, Process};

/// Text has no column for it, so each name gets its context. What the process shares has none.
pub fn put_in_names(process: &mut Process) {
    if process.contexts.len() < 2 {
        return;
    }
    let is_a_runtimes = |kind: Kind| kind.is_kernel() || matches!(kind, Kind::Copy | Kind::Fence);
    let rows = process.rows.iter_mut().map(|row| (&mut row.name, row.context, row.kind));
    let nodes = process.tree.iter_mut().map(|node| (&mut node.name, node.context, node.kind));
    let own = rows.chain(nodes).filter(|(_, context, kind)| *context > 0 || is_a_runtimes(*kind));
    let spaces = process.memory.iter_mut().map(|space| (&mut space.space, space.context));
    for (name, context) in own.map(|(name, context, _)| (name, context)).chain(spaces) {
        *name = format!("{name} @{context}");
    }
}

pub fn section(page: &mut Page, process: &Process) {
    if process.contexts.len() < 2 {
        return;
    }
    let lines = process.contexts.iter().map(|it| {
        let seen = it.gpus.iter().map(u32::to_string).reduce(|a, b| a + "," + &b);
        let spaces = process.memory.iter().filter(|space| space.context == it.context);
        vec![
            format!("@{}", it.context),
            seen.or(it.device.map(|device| device.to_string())).unwrap_or_default(),
            count(it.kernels),
            time(it.total_ns),
            it.device_ns.map(time).unwrap_or_default(),
            bytes(spaces.map(|space| space.peak_bytes).max().unwrap_or(0)),
        ]
    });
    let headings =
        ["context", "device", "kernels", "total", "on GPU", "largest peak"].map(String::from);
    page.heading("Contexts", "a name with @N belongs to that one");
    page.grid(&[headings.into()].into_iter().chain(lines).collect::<Vec<_>>());
}
