//! The processor's events that Linux offers under the same name on every model.

use perf_event_open_sys::bindings::*;

use crate::counters::{Misuse, Name, Result};

#[derive(Clone, Copy)]
pub struct Event {
    pub name: &'static str,
    pub preset: Option<&'static str>,
    pub description: &'static str,
    pub kind: u32,
    pub config: u64,
}

const fn event(
    kind: u32,
    config: u32,
    name: &'static str,
    preset: &'static str,
    description: &'static str,
) -> Event {
    Event {
        name,
        preset: if preset.is_empty() { None } else { Some(preset) },
        description,
        kind,
        config: config as u64,
    }
}

const SOFT: u32 = PERF_TYPE_SOFTWARE;
const HARD: u32 = PERF_TYPE_HARDWARE;
const CACHE: u32 = PERF_TYPE_HW_CACHE;
const WRITES: u32 = PERF_COUNT_HW_CACHE_OP_WRITE << 8;
const MISSES: u32 = PERF_COUNT_HW_CACHE_RESULT_MISS << 16;

#[rustfmt::skip]
pub const EVENTS: [Event; 25] = [
    event(SOFT, PERF_COUNT_SW_TASK_CLOCK, "task-clock", "", "Nanoseconds on a processor"),
    event(SOFT, PERF_COUNT_SW_CPU_CLOCK, "cpu-clock", "", "The same, by each processor's own timer"),
    event(SOFT, PERF_COUNT_SW_PAGE_FAULTS, "page-faults", "", "Page faults, such as the first touch of new memory"),
    event(SOFT, PERF_COUNT_SW_PAGE_FAULTS_MIN, "minor-faults", "", "Page faults that needed no disk"),
    event(SOFT, PERF_COUNT_SW_PAGE_FAULTS_MAJ, "major-faults", "", "Page faults that waited for a disk"),
    event(SOFT, PERF_COUNT_SW_CONTEXT_SWITCHES, "context-switches", "", "Times that a thread left its processor"),
    event(SOFT, PERF_COUNT_SW_CPU_MIGRATIONS, "cpu-migrations", "", "Times that a thread moved to another processor"),
    event(HARD, PERF_COUNT_HW_CPU_CYCLES, "cycles", "PAPI_TOT_CYC", "Cycles of the core's clock"),
    event(HARD, PERF_COUNT_HW_REF_CPU_CYCLES, "ref-cycles", "PAPI_REF_CYC", "Cycles of a clock that keeps one frequency"),
    event(HARD, PERF_COUNT_HW_INSTRUCTIONS, "instructions", "PAPI_TOT_INS", "Instructions completed"),
    event(HARD, PERF_COUNT_HW_BRANCH_INSTRUCTIONS, "branches", "PAPI_BR_INS", "Branch instructions completed"),
    event(HARD, PERF_COUNT_HW_BRANCH_MISSES, "branch-misses", "PAPI_BR_MSP", "Branches that were mispredicted"),
    event(HARD, PERF_COUNT_HW_CACHE_REFERENCES, "cache-references", "PAPI_L3_TCA", "Accesses to the last level of cache"),
    event(HARD, PERF_COUNT_HW_CACHE_MISSES, "cache-misses", "PAPI_L3_TCM", "Misses in the last level of cache"),
    event(HARD, PERF_COUNT_HW_STALLED_CYCLES_FRONTEND, "stalled-cycles-frontend", "PAPI_STL_ICY", "Cycles with no instruction to issue"),
    event(HARD, PERF_COUNT_HW_STALLED_CYCLES_BACKEND, "stalled-cycles-backend", "PAPI_RES_STL", "Cycles spent waiting for data or a unit"),
    event(CACHE, PERF_COUNT_HW_CACHE_L1D, "l1-dcache-loads", "PAPI_LD_INS", "Loads from the first level of data cache"),
    event(CACHE, PERF_COUNT_HW_CACHE_L1D | WRITES, "l1-dcache-stores", "PAPI_SR_INS", "Stores to the first level of data cache"),
    event(CACHE, PERF_COUNT_HW_CACHE_L1D | MISSES, "l1-dcache-load-misses", "PAPI_L1_DCM", "Loads that missed the first level of data cache"),
    event(CACHE, PERF_COUNT_HW_CACHE_L1I | MISSES, "l1-icache-load-misses", "PAPI_L1_ICM", "Misses in the first level of instruction cache"),
    event(CACHE, PERF_COUNT_HW_CACHE_LL, "llc-loads", "PAPI_L3_DCR", "Loads from the last level of cache"),
    event(CACHE, PERF_COUNT_HW_CACHE_LL | WRITES, "llc-stores", "PAPI_L3_DCW", "Stores to the last level of cache"),
    event(CACHE, PERF_COUNT_HW_CACHE_LL | MISSES, "llc-load-misses", "PAPI_L3_LDM", "Loads that missed the last level of cache"),
    event(CACHE, PERF_COUNT_HW_CACHE_DTLB | MISSES, "dtlb-load-misses", "PAPI_TLB_DM", "Loads that missed the data TLB"),
    event(CACHE, PERF_COUNT_HW_CACHE_ITLB | MISSES, "itlb-load-misses", "PAPI_TLB_IM", "Misses in the instruction TLB"),
];

impl Event {
    /// `r` and a hexadecimal code is one model's own event, as `perf` writes it.
    pub fn named(name: &Name) -> Result<Self> {
        let typed = name.event.as_str();
        let raw = || {
            let config =
                u64::from_str_radix(typed.strip_prefix('r').filter(|code| code.len() > 1)?, 16)
                    .ok()?;
            Some(Self { config, ..event(PERF_TYPE_RAW, 0, "", "", "") })
        };
        let known = EVENTS.into_iter().find(|it| it.name == typed || it.preset == Some(typed));
        known.or_else(raw).ok_or_else(|| {
            let spellings = |it: Self| [Some(it.full_name()), it.preset.map(String::from)];
            let others = EVENTS
                .into_iter()
                .flat_map(spellings)
                .flatten()
                .chain(["roofline".into()])
                .collect();
            Misuse::NoCounter { name: name.to_string(), others }.into()
        })
    }

    pub fn full_name(&self) -> String {
        format!("{}:::{}", super::VENDOR, self.name)
    }

    pub fn is_software(&self) -> bool {
        self.kind == SOFT
    }

    /// Counting such an event for user code alone would always give 0.
    pub fn happens_in_kernel(&self) -> bool {
        self.is_software()
            && matches!(
                self.config as u32,
                PERF_COUNT_SW_CONTEXT_SWITCHES | PERF_COUNT_SW_CPU_MIGRATIONS
            )
    }
}
