//! The catalog stream: what the numbers in the other streams stand for.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use foldhash::HashSet;
use wakeline_format::construct::{Construct, Origin};
use wakeline_format::element::Element;
use wakeline_format::log::record::{CalledFrom, Context, Reaches, Record, Rendezvous, Text};
use wakeline_format::log::{Log, Role, SiteId, SiteKind};
use wakeline_format::warning::Note;

use crate::report::{GpuFault, Warning};

/// More than a damaged chunk can take with it.
const MOST_SITES_LOST: u64 = 1 << 20;
/// Every row gets a figure for each. No processor counts this many.
const MOST_HOST_COUNTERS: usize = 256;

#[derive(Default)]
pub struct Catalog {
    sites: Vec<Site>,
    allocation_stacks: Vec<(SiteId, u32)>,
    pub sources: BTreeMap<String, Option<String>>,
    pub declared: BTreeMap<String, String>,
    pub notes: Vec<Warning>,
    pub independent_queues: HashSet<u32>,
    pub fault: Option<GpuFault>,
    pub origins: BTreeMap<String, Origin>,
    pub rendezvous: Vec<Rendezvous>,
    pub callers: Vec<CalledFrom>,
    pub reaches: Vec<Reaches>,
    /// The labels of the arrays that came up for checking, with their types where those are known.
    pub checkable: Vec<(String, Option<Element>)>,
    /// The device of each, by number.
    pub contexts: BTreeMap<u32, Option<u32>>,
}

#[derive(Clone)]
pub struct Site {
    pub kind: SiteKind,
    pub context: u32,
    text: std::borrow::Cow<'static, [u8]>,
}

/// Stands for a site whose definition was damaged.
static LOST: Site =
    Site { kind: SiteKind::Region, context: 0, text: std::borrow::Cow::Borrowed(b"(lost label)") };

impl Site {
    /// Its call can return as soon as the driver has the bytes, before earlier kernels have ended.
    pub fn may_copy_from_the_host(&self) -> bool {
        self.kind == SiteKind::DeviceCopy && !self.text.ends_with(b"device to host")
    }

    pub fn parts<const N: usize>(&self) -> [String; N] {
        Text(&self.text).parts()
    }

    pub fn name(&self) -> String {
        let [text] = self.parts();
        if self.kind == SiteKind::DeviceKernel {
            crate::text::names::demangle(&text).unwrap_or(text)
        } else {
            text
        }
    }
}

impl Catalog {
    pub fn empty() -> &'static Self {
        static EMPTY: LazyLock<Catalog> = LazyLock::new(Catalog::default);
        &EMPTY
    }

    pub fn read(log: &Log) -> Self {
        let mut catalog = Self::default();
        for stream in log.streams(Role::Catalog) {
            // Ids are dense, so the stream's size bounds them, whatever a damaged record claims.
            // That size may be a lie too, so they are also held to the records that were read.
            let by_size =
                stream.chunks.iter().map(|chunk| chunk.bytes()).sum::<u64>().min(log.size()) / 16;
            let mut by_count = MOST_SITES_LOST;
            let mut cursor = log.read(&stream.chunks);
            while let Some(record) = cursor.next_record() {
                by_count += 1;
                if is_zeroed(record) {
                    log.note_damage();
                }
                catalog.add(record, by_size.min(by_count));
            }
        }
        if [Role::Thread, Role::Memory]
            .into_iter()
            .any(|it| log.may_have_lost(it) && catalog.implies(it))
        {
            log.note_damage();
        }
        catalog
    }

    /// Whether it has a site that is defined only for a record in a stream of this role.
    fn implies(&self, role: Role) -> bool {
        self.sites.iter().any(|site| match site.kind {
            SiteKind::Allocation => role == Role::Memory,
            SiteKind::Region | SiteKind::For | SiteKind::Reduce | SiteKind::Scan => {
                role == Role::Thread
            }
            _ => false,
        })
    }

    pub fn site(&self, id: SiteId) -> &Site {
        self.sites.get(id.0 as usize).unwrap_or(&LOST)
    }

    pub fn has(&self, id: SiteId) -> bool {
        matches!(self.site(id).text, std::borrow::Cow::Owned(_))
    }

    pub fn row_name(&self, site: &Site) -> String {
        if site.kind == SiteKind::Copy {
            let [from, from_space, to, to_space] = site.parts();
            return format!("{from} ({from_space}) -> {to} ({to_space})");
        }
        self.construct(site).map_or_else(|| site.name(), |construct| construct.name())
    }

    /// Memory from a GPU's driver is named for the line that asked for it, where that is known.
    pub fn name_allocations(&mut self, mut line_of: impl FnMut(u32) -> Option<String>) {
        for (id, stack) in std::mem::take(&mut self.allocation_stacks) {
            if let Some((site, line)) = self.sites.get_mut(id.0 as usize).zip(line_of(stack)) {
                let [space, label] = site.parts();
                let label = if label == "(unlabelled)" { line } else { format!("{line} {label}") };
                site.text = [space, label].join("\0").into_bytes().into();
            }
        }
    }

    pub fn array_labels(&self) -> impl Iterator<Item = String> {
        self.sites
            .iter()
            .filter(|site| site.kind == SiteKind::Allocation)
            .map(|site| site.parts::<2>()[1].clone())
    }

    pub fn constructs(&self) -> impl Iterator<Item = Construct> {
        self.sites.iter().filter_map(|site| self.construct(site))
    }

    pub fn construct(&self, site: &Site) -> Option<Construct> {
        matches!(site.kind, SiteKind::Parallel | SiteKind::Target | SiteKind::TargetData).then(
            || {
                let construct = Construct::read(Text(&site.text));
                self.origins
                    .get(&construct.key())
                    .cloned()
                    .map_or(construct.clone(), |origin| Construct { origin, ..construct })
            },
        )
    }

    pub fn has_device_counters(&self) -> bool {
        self.sites.iter().any(|site| site.kind == SiteKind::DeviceCounter)
    }

    pub fn host_counters(&self) -> Vec<String> {
        self.sites
            .iter()
            .filter(|site| site.kind == SiteKind::HostCounter)
            .take(MOST_HOST_COUNTERS)
            .map(Site::name)
            .collect()
    }

    pub fn site_count(&self) -> usize {
        self.sites.len()
    }

    fn add(&mut self, record: Record, most_sites: u64) {
        match record {
            Record::Site(site, text) if u64::from(site.id.0) < most_sites => {
                let index = site.id.0 as usize;
                self.sites.resize(self.sites.len().max(index + 1), LOST.clone());
                let kind = SiteKind::from_code(site.kind).unwrap_or(SiteKind::Region);
                let mut text = text.0;
                if kind == SiteKind::Allocation
                    && let [space, label, stack] =
                        text.splitn(3, |it| *it == 0).collect::<Vec<_>>()[..]
                    && let Ok(stack) = String::from_utf8_lossy(stack).parse()
                {
                    text = &text[..=space.len() + label.len()];
                    self.allocation_stacks.push((site.id, stack));
                }
                self.sites[index] =
                    Site { kind, context: site.context, text: text.to_vec().into() };
            }
            Record::Source(_, text) => {
                let [name, version] = text.parts();
                self.sources.insert(name, Some(version).filter(|version| !version.is_empty()));
            }
            Record::Declared(_, text) => {
                let [key, value] = text.parts();
                self.declared.insert(key, value);
            }
            Record::Note(_, text) => {
                let [code, message] = text.parts();
                self.notes.push(Warning { code, message });
            }
            Record::Noted(noted, text) => {
                self.notes.push(Note::read(noted.number, text.all_parts()))
            }
            Record::IndependentQueue(independent) => {
                _ = self.independent_queues.insert(independent.queue)
            }
            Record::CalledFrom(it) => self.callers.push(it),
            Record::Reaches(it) => self.reaches.push(it),
            Record::Rendezvous(it) => self.rendezvous.push(it),
            Record::Context(it) => {
                _ = self
                    .contexts
                    .insert(it.number, Some(it.device).filter(|it| *it != Context::NO_DEVICE))
            }
            Record::Checkable(it, text) => self
                .checkable
                .push((String::from_utf8_lossy(text.0).into(), Element::from_number(it.element))),
            Record::DeviceFault(_, text) => {
                let [error, description] = text.parts();
                self.fault = Some(GpuFault { error, description, ..GpuFault::default() });
            }
            _ => {}
        }
    }
}

/// Whether a hole lies in a record's text. A text's own zeros only set its few parts apart.
fn is_zeroed(record: Record) -> bool {
    match record {
        Record::Site(_, text) | Record::Declared(_, text) | Record::Note(_, text) => {
            text.0.chunks_exact(8).any(|bytes| bytes == [0; 8])
        }
        _ => false,
    }
}
