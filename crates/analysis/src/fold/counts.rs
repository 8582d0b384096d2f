//! The counters' values on one row.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use wakeline_device::counters::roofline;
use wakeline_format::log::record::{Counted, Record};
use wakeline_format::log::{Chunk, Log, SiteId, SiteKind};

use super::bounds;
use super::tree::Tree;
use crate::inputs::catalog::Catalog;
use crate::report::{Count, Kind, Roofline, Row};

#[derive(Default, Serialize, Deserialize)]
pub struct Counts(Vec<Tally>);

#[derive(Serialize, Deserialize)]
struct Tally {
    counter: SiteId,
    rule: u32,
    value: f64,
    samples: u64,
}

/// Of chunks of a device's stream, once the rows that they count for are known.
pub fn add_late(log: &Log, chunks: &[Chunk], tree: &mut Tree) {
    let mut cursor = log.read(if tree.catalog.has_device_counters() { chunks } else { &[] });
    while let Some(record) = cursor.next_record() {
        if let Record::CountedLate(late) = record
            && let Some(row) = tree.row_of_site(late.site)
        {
            row.counts.add(late.counted);
        }
    }
}

impl Counts {
    pub fn is_sound(&self) -> bool {
        bounds::each(self.0.iter().map(|tally| tally.samples))
    }

    /// A value that the vendor could not work out is left out.
    pub fn add(&mut self, Counted { value, counter, rule }: Counted) {
        let value = f64::from_bits(value);
        match self.0.iter_mut().find(|tally| tally.counter == counter) {
            _ if !value.is_finite() => {}
            None => self.0.push(Tally { counter, rule, value, samples: 1 }),
            Some(tally) => {
                tally.value = match rule {
                    Counted::MIN => tally.value.min(value),
                    Counted::MAX => tally.value.max(value),
                    _ => tally.value + value,
                };
                (tally.samples, tally.rule) = (tally.samples + 1, tally.rule.max(rule));
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// `on_host` are the counters that are read at every begin and end.
    pub fn put_on(&self, row: &mut Row, catalog: &Catalog, on_host: &[String]) {
        if row.kind != Kind::Section && row.total_ns > 0 {
            row.counters.extend(on_host.iter().map(|name| (name.clone(), Count::from(0.0))));
        }
        let mut figures = BTreeMap::new();
        for tally in &self.0 {
            let (site, name) = (catalog.site(tally.counter), catalog.site(tally.counter).name());
            if roofline::ALL.contains(&name.as_str()) {
                figures.insert(name, (tally.value, tally.samples));
                continue;
            }
            let divisor = if tally.rule == Counted::MEAN { tally.samples as f64 } else { 1.0 };
            if tally.rule == Counted::SCALED_SUM {
                row.estimated_counters.push(name.clone());
            }
            if site.kind == SiteKind::DeviceCounter {
                row.counted_kernels = row.counted_kernels.max(Some(tally.samples));
            }
            row.counters.insert(name, Count::from(tally.value / divisor));
        }
        if let Some(&(ns, kernels)) = figures.get(roofline::NS).filter(|(ns, _)| *ns > 0.0) {
            let figure = |name| figures.get(name).map(|(value, _)| *value);
            let per_ns = |name| figure(name).map(|value| value / ns);
            row.counted_kernels = Some(kernels);
            row.roofline = Some(Box::new(Roofline {
                ns: ns as u64,
                flops: figure(roofline::FLOPS).map(|it| it as u64),
                bytes: figure(roofline::BYTES).map(|it| it as u64),
                flops_per_s: per_ns(roofline::FLOPS).map(|it| it * 1e9),
                bytes_per_s: per_ns(roofline::BYTES).map(|it| it * 1e9),
                compute_share: per_ns(roofline::COMPUTE_NS),
                memory_share: per_ns(roofline::MEMORY_NS),
            }));
        }
    }
}
