//! Telling the user why the arrays or counts that they asked for are not there.

use std::collections::BTreeSet;

use wakeline_format::dump::{SNAPSHOT_ROW, Wishes};
use wakeline_format::text::glob_matches;

use crate::render::units::{count, counted};
use crate::report::{End, Kind, Process, Row, Warning};

const SUGGESTIONS: usize = 3;

pub fn unmet(wishes: &Wishes, processes: &[Process]) -> Vec<Warning> {
    if !wishes.any() {
        return Vec::new();
    }
    let rows = || {
        processes
            .iter()
            .flat_map(|process| &process.rows)
            .filter(|row| row.kind == Kind::Region || row.kind.is_kernel())
    };
    // A process can die in a snapshot, before the kernel has ever begun.
    let snapped = processes
        .iter()
        .flat_map(|process| &process.dumps)
        .filter_map(|dump| dump.kernel.as_deref());
    let kernels: BTreeSet<_> = rows()
        .map(|row| row.name.as_str())
        .chain(snapped)
        .filter(|name| *name != SNAPSHOT_ROW)
        .collect();
    let labels: BTreeSet<_> =
        processes.iter().flat_map(|process| &process.array_labels).map(String::as_str).collect();

    let mut warnings = Vec::new();
    warnings.extend(
        wishes
            .snapshots
            .iter()
            .filter_map(|glob| unmatched("--snapshot", glob, "kernel or region", &kernels)),
    );
    warnings.extend(
        wishes.arrays.iter().filter_map(|glob| unmatched("--arrays", glob, "array", &labels)),
    );
    for process in
        processes.iter().filter(|it| wishes.on_crash && it.crash.is_none() && it.dumps.is_empty())
    {
        if let End::Signal { signal } = process.end {
            let message = format!(
                "--dump wrote nothing for pid {}: signal {signal} is no crash, or was blocked, and so ended the process at once. \
                 --snapshot KERNEL keeps arrays through any death.",
                process.pid
            );
            warnings.push(Warning::new("dump-missed", message));
        }
    }
    for (glob, call) in &wishes.moments {
        let calls = rows()
            .filter(|row| glob_matches(glob.as_bytes(), row.name.as_bytes()))
            .map(|row| row.count)
            .max();
        warnings.extend(match calls {
            None => unmatched("--snapshot-at", glob, "kernel or region", &kernels),
            Some(calls) => (calls < *call).then(|| {
                let message = format!(
                    "--snapshot-at asked for call {} of \"{glob}\", which had only {}.",
                    count(*call),
                    counted(calls, "call")
                );
                Warning::new("call-not-reached", message)
            }),
        });
    }
    warnings
}

pub fn uncounted(globs: &[String], processes: &[Process]) -> Vec<Warning> {
    let rows = || processes.iter().flat_map(|process| &process.rows);
    if rows().any(|row| row.counted_kernels.is_some()) {
        return Vec::new();
    }
    let has_kernels = |row: &&Row| row.gpu.as_ref().is_some_and(|gpu| !gpu.launches.is_empty());
    let kernels = rows().filter(has_kernels).map(|row| row.name.as_str()).collect();
    globs
        .iter()
        .filter_map(|glob| unmatched("--counters-kernel", glob, "GPU kernel", &kernels))
        .collect()
}

fn unmatched(option: &str, glob: &str, what: &str, names: &BTreeSet<&str>) -> Option<Warning> {
    if names.iter().any(|name| glob_matches(glob.as_bytes(), name.as_bytes())) {
        return None;
    }
    let advice = nearest(glob, names.iter().copied())
        .map_or(format!("The program named no {what}."), |names| {
            format!("The nearest names are {names}.")
        });
    Some(Warning::new("glob-unmatched", format!("{option} \"{glob}\" matched no {what}. {advice}")))
}

/// A few of the names that are most like what was typed, quoted and listed.
pub fn nearest<'a>(typed: &str, names: impl Iterator<Item = &'a str>) -> Option<String> {
    let typed = typed.trim_matches('*').to_lowercase();
    let likeness = |name: &str| {
        let name: String = name.chars().take(200).flat_map(char::to_lowercase).collect();
        strsim::normalized_damerau_levenshtein(&typed, &name)
            + if name.contains(&typed) { 0.5 } else { 0.0 }
    };
    let mut scored: Vec<_> =
        names.collect::<BTreeSet<_>>().into_iter().map(|name| (likeness(name), name)).collect();
    scored.sort_by(|a, b| b.0.total_cmp(&a.0));
    let quoted: Vec<_> =
        scored.iter().take(SUGGESTIONS).map(|(_, name)| format!("\"{name:.120}\"")).collect();
    (!quoted.is_empty()).then(|| quoted.join(", "))
}
