//! Making an array of a plain block of a GPU's memory, with the type that kernels take it for.

use wakeline_format::array::{Layout, LiveArray};
use wakeline_format::element::{Element, Order};
use wakeline_format::log::SiteId;
use wakeline_format::log::record::Allocate;
use wakeline_format::text::decode;

use super::blocks::{Contents, Signature};
use crate::arrays::{self, OWN, check, dump, locked};
use crate::recorder::process::Process;
use crate::recorder::thread::Thread;
use crate::recorder::{sites, supervisor};

/// What a kernel takes an address for.
#[derive(Clone, Copy)]
pub enum Pointee {
    Numbers(Element),
    Unknown,
    /// A library's kernel has it, whose word on its type does not count.
    Scratch,
}

/// Before a launch that is no part of a labelled kernel.
pub fn before_launch(thread: &mut Thread, pointers: &[(u64, Pointee)]) {
    let (mut has_typed, mut has_named) = (false, false);
    for &(address, pointee) in pointers {
        let mut arrays = locked(thread.process);
        let Some(start) = arrays.reach.blocks.at(address) else { continue };
        let Some(block) = arrays.reach.blocks.all.get_mut(&start) else { continue };
        let (bytes, key) = (block.bytes, (Allocate::TYPED, start));
        let is_named = block.named.iter().any(|it| *it != key);
        let before = block.signature;
        block.signature = match (before, pointee) {
            _ if is_named => Signature::Mixed,
            (Signature::Unseen, Pointee::Unknown) => Signature::Untold,
            (_, Pointee::Unknown | Pointee::Scratch) => before,
            (Signature::Unseen | Signature::Untold, Pointee::Numbers(it)) => Signature::Is(it),
            (Signature::Is(known), Pointee::Numbers(it)) if known == it => before,
            // The program carves it up.
            _ => Signature::Mixed,
        };
        has_named |= is_named;
        has_typed |= matches!(block.signature, Signature::Is(_));
        let (now, is_adopted) = (block.signature, block.named.contains(&key));
        if let (Signature::Unseen | Signature::Untold, Signature::Is(element)) = (before, now) {
            block.contents = Contents::Unknown;
            drop(arrays);
            adopt(thread, start, bytes, Some(element));
            continue;
        }
        let is_dropped = matches!((before, now), (Signature::Is(_), Signature::Mixed));
        is_dropped.then(|| arrays.take_out(key));
        drop(arrays);
        // Bytes are of no use to a check, but they are to a dump.
        if !is_named && (is_dropped || !is_adopted) && dump::is_wanted() {
            adopt(thread, start, bytes, None);
        }
        if !is_named && now != before {
            pass_over(thread, start);
        }
    }
    // A program that names its arrays must get the fingerprints that earlier releases gave it.
    let has_fingerprints = thread.array_options.is_some_and(|it| it.checks.fingerprint);
    thread.locals.get(OWN).launches.is_a_step = has_typed || has_named && !has_fingerprints;
}

/// Of a driver's block: the line that made it.
pub fn label_of(process: &Process, site: SiteId) -> Option<String> {
    let mut parts = sites::by_id(site)?.text().split(|it| *it == 0).skip(1);
    let kind = parts.next()?;
    let stack = parts.next().and_then(|it| decode(it).parse().ok());
    Some(stack.and_then(|it| supervisor::ask_for_line(&process.folder, it)).unwrap_or(decode(kind)))
}

/// The memory space and the label of the driver's block that starts there.
fn origin_of(process: &Process, data: u64) -> Option<(&'static [u8], String)> {
    let site = locked(process).live.get(&(Allocate::DRIVER, data))?.entry.allocation.record.site;
    let space = sites::by_id(site)?.text().split(|it| *it == 0).next()?;
    let known = locked(process).reach.labels.get(&site).cloned();
    let label = known.or_else(|| label_of(process, site))?;
    locked(process).reach.labels.insert(site, label.clone());
    Some((space, label))
}

/// So that the report can say what the checks did not see.
fn pass_over(thread: &Thread, data: u64) -> Option<()> {
    let options = thread.array_options.filter(|it| it.checks.any())?;
    let (_, label) = origin_of(thread.process, data)?;
    let announce = || locked(thread.process).checker.announce(thread.process, &label, None);
    options.selects(label.as_bytes()).then(announce)
}

fn adopt(thread: &mut Thread, data: u64, bytes: u64, element: Option<Element>) -> Option<()> {
    let process = thread.process;
    let (space, label) = origin_of(process, data)?;
    let length = bytes / element.map_or(1, Element::size);
    let bytes = length * element.map_or(1, Element::size);
    arrays::allocate(thread, Allocate::TYPED, space, label.as_bytes(), data, bytes);
    let layout = Layout::Declared { element: element?, shape: vec![length], order: Order::C };
    let found = LiveArray { label, space: decode(space), data, bytes, layout };
    locked(process).name((Allocate::TYPED, data), found);
    check::note_first_values(thread);
    Some(())
}
