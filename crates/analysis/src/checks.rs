//! What `--check-nan` and `--fingerprint` found in one process, and what they passed over.

use wakeline_format::checks::{CHECK_ROW, Checks};
use wakeline_format::element::Element;
use wakeline_format::metadata::Metadata;

use crate::fold::catalog::Catalog;
use crate::render::page::brief;
use crate::report::{Process, Warning};

const NAMES_SHOWN: usize = 6;

pub fn put_on(
    process: &mut Process,
    checks: &Checks,
    catalog: &Catalog,
    metadata: &Metadata,
) -> Vec<Warning> {
    if !checks.any() {
        return Vec::new();
    }
    let has_looked = process.rows.iter().any(|row| row.name == CHECK_ROW);
    let has_any = |is_wanted: fn(Element) -> bool| {
        has_looked && catalog.checkable.iter().any(|(_, it)| it.is_some_and(is_wanted))
    };
    process.nan_checked = checks.nan.is_some() && has_any(Element::is_floating);
    process.first_nonfinite = metadata.first_nonfinite.clone();

    let message = "Checking arrays waits for the devices after each kernel, so these times are not the program's own.";
    let mut warnings = Vec::from_iter(has_looked.then(|| Warning::new("checks-fence", message)));
    if !(process.nan_checked || checks.fingerprint && has_any(|_| true)) {
        let message = match has_looked {
            true => {
                "Nothing was checked: no selected array was of a known floating-point type. Name your own with \
                     wakeline_array or wakeline.watch."
            }
            false => "Nothing was checked: no selected kernel, copy or region ended.",
        };
        warnings.push(Warning::new("nothing-checked", message));
    }
    let is_the_users = |label: &str| !label.starts_with("Kokkos::");
    let unknown = catalog
        .checkable
        .iter()
        .filter(|(label, element)| element.is_none() && is_the_users(label));
    let mut names: Vec<_> = unknown.map(|(label, _)| format!("\"{}\"", brief(label))).collect();
    names.sort();
    if !names.is_empty() {
        let rest = names.drain(names.len().min(NAMES_SHOWN)..).count();
        let rest = if rest > 0 { format!(" and {rest} more") } else { String::new() };
        let message = format!(
            "Not checked, for want of a known numeric type: {}{rest}. wakeline_array gives an array one.",
            names.join(", ")
        );
        warnings.push(Warning::new("arrays-not-checked", message));
    }
    warnings
}
