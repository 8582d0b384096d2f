//! What `--check-nan`, `--check-bounds` and `--fingerprint` found in one process, and what they passed over.

use std::collections::HashSet;

use wakeline_format::checks::{CHECK_ROW, Checks, NonFinite};
use wakeline_format::element::Element;
use wakeline_format::folder::ProcessFolder;
use wakeline_format::log::{Flag, Log};
use wakeline_format::metadata::Metadata;
use wakeline_format::shape::position;
use wakeline_format::warning::Code;

use crate::inputs::catalog::Catalog;
use crate::report::{Process, Warning};
use crate::text::page::brief;

const NAMES_SHOWN: usize = 6;
const NO_ARRAY: &str = "no selected array was live when a kernel ended. Kokkos's Views are found by themselves; \
                        name other arrays with wakeline_array or wakeline.watch.";
const NO_GUARDS: &str = "Nothing was checked: --check-bounds guards Kokkos's Views and blocks from cudaMalloc, and the \
                         program made none that could be guarded. For other memory, build with -fsanitize=address.";

pub fn put_on(
    process: &mut Process,
    checks: &Checks,
    log: &Log,
    catalog: &Catalog,
    metadata: &Metadata,
    folder: &ProcessFolder,
) -> Vec<Warning> {
    process.bounds_checked = log.header.has(Flag::Guarded);
    process.first_overrun = metadata.first_overrun.clone();
    if !checks.any() {
        let is_blind = checks.bounds && !process.bounds_checked;
        return Vec::from_iter(is_blind.then(|| Warning::new(Code::NothingChecked, NO_GUARDS)));
    }
    let has_looked = catalog.sources.contains_key("pytorch")
        || process.rows.iter().any(|row| row.name == CHECK_ROW);
    let has_any = |is_wanted: fn(Element) -> bool| {
        has_looked && catalog.checkable.iter().any(|(_, it)| it.is_some_and(is_wanted))
    };
    let has_baseline = checks.baseline.as_ref().is_none_or(|(glob, call)| {
        process.rows.iter().any(|row| row.count >= *call && row.matches(glob))
    });
    let has_values =
        has_any(Element::is_floating) || !checks.ranges.is_empty() && has_any(|_| true);
    process.nan_checked = checks.nan.is_some() && has_baseline && has_values;
    process.first_nonfinite = metadata.first_nonfinite.clone().map(|found| NonFinite {
        position: found.position.clone().or_else(|| position_in_dump(&found, folder)),
        ..found
    });

    process.memory_cleared = log.header.has(Flag::Cleared);

    let fences = "Checking arrays waits for the devices after each kernel, so these times are not the program's own.";
    let clearing = "Kokkos's new memory was cleared to zero, which hides a bug that reads a View before writing \
                    it. Give --fill none to leave it as it is.";
    let changes = [(has_looked, fences), (process.memory_cleared, clearing)];
    let changes: Vec<_> =
        changes.into_iter().filter_map(|(is_so, text)| is_so.then_some(text)).collect();
    let mut warnings = Vec::from_iter(
        (!changes.is_empty()).then(|| Warning::new(Code::ChecksFence, changes.join(" "))),
    );
    if !(process.nan_checked || checks.fingerprint && has_any(|_| true)) {
        let cause = match (has_looked, &catalog.checkable[..]) {
            _ if !has_baseline => "the call of --nan-baseline never came.",
            (false, _) => "no selected kernel, copy or region ended.",
            (true, []) => NO_ARRAY,
            (true, _) if checks.fingerprint => {
                "no selected array was of a known numeric type. Name your own with wakeline_array or wakeline.watch."
            }
            (true, _) => {
                "no selected array was of a known floating-point type. Name your own with wakeline_array or wakeline.watch."
            }
        };
        warnings.push(Warning::new(Code::NothingChecked, format!("Nothing was checked: {cause}")));
    }
    warnings.extend(passed_over(catalog));
    warnings
}

/// A label is checked in part if only some of its arrays have a type, or have had one all along.
fn passed_over(catalog: &Catalog) -> Option<Warning> {
    let labels = |is_typed: bool| {
        let all = catalog.checkable.iter().filter(move |it| it.1.is_some() == is_typed);
        all.map(|it| it.0.as_str()).filter(|it| !it.starts_with("Kokkos::"))
    };
    let typed: HashSet<_> = labels(true).collect();
    let name = |label| {
        format!("\"{}\"{}", brief(label), if typed.contains(label) { " (in part)" } else { "" })
    };
    let mut names: Vec<_> = labels(false).map(name).collect();
    names.sort();
    let rest = names.drain(names.len().min(NAMES_SHOWN)..).count();
    let rest = if rest > 0 { format!(" and {rest} more") } else { String::new() };
    let message = format!(
        "Not checked, for want of a known numeric type: {}{rest}. wakeline_array gives an array one.",
        names.join(", ")
    );
    (!names.is_empty()).then(|| Warning::new(Code::ArraysNotChecked, message))
}

/// Only the dump knows a View's shape. Arrays may share a label, and then they must agree.
fn position_in_dump(found: &NonFinite, folder: &ProcessFolder) -> Option<Vec<u64>> {
    let dump = folder.dumps().iter().filter_map(|it| it.index().ok()).find(|it| {
        it.after && (it.kernel.as_ref(), it.call) == (Some(&found.kernel), Some(found.call))
    })?;
    let mut positions = (dump.arrays.iter())
        .filter(|it| (&it.label, &it.space) == (&found.array, &found.space))
        .filter(|it| found.index < it.bytes / it.dtype.size())
        .map(|it| position(&it.shape, it.order, found.index));
    let first = positions.next()?;
    positions.all(|it| it == first).then_some(first)?
}

/// For when no process checked anything. That becomes the first warning, with what lies behind it.
pub fn explain_nothing(warnings: &mut Vec<Warning>) {
    /// Each leaves nothing to check, though the program has arrays and kernels.
    const CAUSES: [Code; 13] = [
        Code::DamagedLog,
        Code::StaticBinary,
        Code::SetuidBinary,
        Code::ForeignBinary,
        Code::KokkosToolKept,
        Code::KokkosCallbacksLost,
        Code::GlobUnmatched,
        Code::SpaceUnknown,
        Code::CheckFailed,
        Code::SnapshotInCapture,
        Code::KokkosPaused,
        Code::ChildMissed,
        Code::NoSource,
    ];
    let has_no_kernels = |it: &Warning| {
        it.is(Code::OpenmpLibgomp) && !warnings.iter().any(|it| it.is(Code::ChecksFence))
    };
    let is_of_checks = |it: &&Warning| {
        let others = ["--snapshot", "--counters", "--shape", "--skip-arrays"];
        !others.iter().any(|option| it.message.starts_with(option))
    };
    let with_code = |code: &Code| warnings.iter().filter(is_of_checks).find(|it| it.is(*code));
    let cause = CAUSES.iter().find_map(with_code).or(warnings.iter().find(|it| has_no_kernels(it)));
    let explained = cause.map(|it| {
        Warning::new(Code::NothingChecked, format!("Nothing was checked. {}", it.message))
    });
    let own: Vec<_> = warnings.extract_if(.., |it| it.is(Code::NothingChecked)).collect();
    warnings.splice(..0, explained.map_or(own, |it| vec![it]));
}
