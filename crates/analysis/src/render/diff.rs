//! Two recordings' differences as text.

use wakeline_format::element::Element;
use wakeline_format::sorting::Sorting;
use wakeline_format::text::shown;

use super::notices::{Notice, notices, other_warnings};
use crate::arrays::values::Value;
use crate::diff::dumps::{Compared, Largest, Moment};
use crate::diff::fingerprints::{Divergence, Fingerprints, How, Omission, Omitted, Place};
use crate::diff::{Diff, SIDES, Statistics};
use crate::report::job::Ranks;
use crate::text::page::{BAD, BOLD, CAUTION, DIM, PLAIN, Page, Table, brief};
use crate::text::units::{count, counted, more};

const NAMES_SHOWN: usize = 8;
const MOMENTS_SHOWN: usize = 8;

pub fn text(diff: &Diff, top: usize) -> String {
    let mut page = Page::default();
    for Notice { headline, why, causes } in notices(diff) {
        page.paragraph(BAD, &format!("{headline} "), why);
        causes.iter().for_each(|cause| page.paragraph(CAUTION, "  Cause in ", cause));
        page.blank();
    }
    for (name, side) in SIDES.iter().zip([&diff.a, &diff.b]) {
        let about = format!("{}  ({})", shown(&side.path), super::command(&side.command));
        page.labelled_line(BOLD, &format!("{name}: "), &about);
    }
    let scope = super::diff_scope::sentences(diff);
    if !scope.is_empty() {
        page.paragraph(CAUTION, "", &scope.join(" "));
    }
    super::warnings(&mut page, &other_warnings(diff));
    super::changes::text(&mut page, diff, top);
    fingerprints(&mut page, &diff.fingerprints);
    let mut moments: Vec<_> = diff.dumps.iter().collect();
    moments.order_by_key(|moment| moment.arrays.iter().all(|it| it.errors.differing == 0));
    moments.iter().take(MOMENTS_SHOWN).for_each(|it| moment(&mut page, it));
    if let Some(unlisted @ 1..) = moments.len().checked_sub(MOMENTS_SHOWN) {
        page.line(DIM, &format!("{} in --json", counted(unlisted as u64, "more dump")));
    }
    let advice = &diff.advice;
    let remark = if advice.needs_launcher {
        "start each `wakeline run` through your MPI launcher, as before"
    } else {
        ""
    };
    for (title, commands) in [
        ("To pin down the kernel", &advice.pin_commands),
        ("To see the elements", &advice.capture_commands),
        ("To capture it for a replay", &advice.replay_commands),
    ] {
        if !commands.is_empty() {
            page.heading(title, remark);
            commands.iter().for_each(|command| page.command("  ", command));
        }
    }
    super::changes::verdicts(&mut page, diff);
    page.finish()
}

fn fingerprints(page: &mut Page, all: &Fingerprints) {
    let how =
        all.tolerance.map_or("bit for bit".into(), |it| format!("statistics, to within {it:e}"));
    page.heading("Values", if all.fingerprints_compared { &how } else { "" });
    match (&all.why_not_compared, &all.first_divergence) {
        (Some(why), _) => page.paragraph(CAUTION, "  Not compared. ", why),
        (None, Some(found)) => divergence(page, found, all),
        (None, None) => {
            let (arrays, checks) =
                (counted(all.arrays_compared, "array"), counted(all.checks_compared, "check"));
            page.line(PLAIN, &format!("  No divergence in {arrays} over {checks}."));
        }
    }
    for (side, added) in ["A", "B"].iter().zip(&all.added_kernels).filter(|it| !it.1.is_empty()) {
        let text = format!(
            "{}, with calls that only {side} made and that changed no array",
            listed(added.iter())
        );
        page.paragraph(PLAIN, "  Passed over: ", &text);
    }
    omissions(page, &all.not_compared);
}

fn divergence(page: &mut Page, found: &Divergence, all: &Fingerprints) {
    let at = |it: &Place| format!("{} (call {})", brief(&it.kernel), count(it.call));
    let rank = found.rank.map_or(String::new(), |rank| format!(" on {}", seat(found.job, rank)));
    let ran = |it: &Option<Place>| {
        it.as_ref().map_or("no more kernels".into(), |it| {
            format!("{} as number {}", at(it), count(it.ordinal))
        })
    };
    let sentence = match &found.array {
        Some(array) => format!("{} differs after {}{rank}.", brief(array), at(&found.place)),
        None => format!(
            "different kernels{rank}. A ran {}, and B ran {}.",
            ran(&found.a),
            ran(&found.b)
        ),
    };
    page.paragraph(BAD, "  First divergence: ", &sentence);
    let mut say = |text: String| page.paragraph(PLAIN, "  ", &text);
    if !found.also.is_empty() {
        say(format!("At the same check, so do: {}.", listed(found.also.iter())));
    }
    let (ordinal, agreed) =
        (found.place.ordinal, found.agreed_ordinals[usize::from(found.a.is_none())]);
    if !found.is_pinned {
        let (first, last) = (count(agreed.saturating_add(1)), count(ordinal));
        say(format!(
            "Not every kernel was checked: the cause may be any from number {first} to {last}."
        ));
    } else if found.kind == How::Values {
        say(format!("That is number {} among the kernels and copies.", count(ordinal)));
    }
    if found.kind == How::Kernels && found.is_in_plumbing {
        say("Kokkos's own kernels and copies differ between back ends. --tolerance passes over them.".into());
    }
    if all.diverged_ranks.len() > 1 {
        say(format!(
            "In the end, {} diverge.",
            Ranks::from_ascending(all.diverged_ranks.iter().copied())
        ));
    }
    if let Some(difference) = found.relative_difference.filter(|it| it.is_finite()) {
        say(format!("Its statistics differ by {difference:.2e} of their size."));
    }
    if let Some(both) = &found.statistics {
        statistics(page, both);
    }
}

fn statistics(page: &mut Page, both: &[Statistics; 2]) {
    let cells = |it: &Statistics| {
        let figure = |value: Option<f64>| value.map_or("none".into(), |it| exact(Value::Real(it)));
        [
            it.dtype.name(),
            count(it.length),
            count(it.nonfinite),
            figure(it.min),
            figure(it.max),
            figure(Some(it.sum)),
            figure(Some(it.absolute_sum)),
        ]
    };
    let names = ["type", "elements", "not finite", "min", "max", "sum", "sum of magnitudes"];
    let mut table = Table::new(&["where they differ", "A", "B"]);
    for (name, (a, b)) in names.into_iter().zip(cells(&both[0]).into_iter().zip(cells(&both[1]))) {
        if a != b {
            table.row(0, name, [a, b]);
        }
    }
    page.table(&table);
}

fn moment(page: &mut Page, moment: &Moment) {
    let occasion = super::dump::occasion(
        moment.when,
        moment.signal,
        moment.kernel.as_deref(),
        moment.call,
        moment.after,
    );
    let rank = moment.rank.map_or(String::new(), |rank| format!(", on {}", seat(moment.job, rank)));
    page.heading("Elements", &format!("{occasion}{rank}"));
    let (same, differing): (Vec<_>, Vec<_>) =
        moment.arrays.iter().partition(|it| it.errors.differing == 0);
    differences(page, &differing, ["A", "B"]);
    if !same.is_empty() {
        page.paragraph(PLAIN, "  The same: ", &listed(same.iter().map(|it| &it.label)));
    }
    omissions(page, &moment.not_compared);
}

pub(super) fn differences(page: &mut Page, differing: &[&Compared], sides: [&str; 2]) {
    for array in differing.iter().take(NAMES_SHOWN) {
        let errors = &array.errors;
        let nonfinite = match errors.nonfinite {
            0 => String::new(),
            some => format!(" Not finite in a run: {}.", count(some)),
        };
        let cell = array.first_position.as_ref();
        let cell =
            cell.map_or(String::new(), |it| format!(", which is {}", crate::text::units::cell(it)));
        // Bytes stand for a type that is not known, so their errors mean nothing.
        let are_bytes = array.dtype == Element::Uint8;
        page.paragraph(
            BOLD,
            &format!("  {}: ", brief(&array.label)),
            &format!(
                "{} of {} {}, from index {}{cell}.{nonfinite}",
                count(errors.differing),
                counted(array.length, if are_bytes { "byte" } else { "element" }),
                if errors.differing == 1 { "differs" } else { "differ" },
                errors.first_index.unwrap_or(0),
            ),
        );
        if are_bytes {
            continue;
        }
        let headings = ["largest error", "size", "index", sides[0], sides[1]];
        let mut table = Table::new(&headings);
        for (name, largest) in [("absolute", errors.absolute), ("relative", errors.relative)] {
            largest
                .iter()
                .for_each(|it| table.row(0, name, cells(format!("{:.2e}", it.error), it)));
        }
        errors.ulps.iter().for_each(|it| table.row(0, "in ULPs", cells(count(it.error), it)));
        page.table(&table);
    }
    if let Some(rest @ [_, ..]) = differing.get(NAMES_SHOWN..) {
        page.paragraph(PLAIN, "  Also different: ", &listed(rest.iter().map(|it| &it.label)));
    }
}

fn cells<T>(error: String, at: &Largest<T>) -> [String; 4] {
    [error, at.index.to_string(), exact(at.a), exact(at.b)]
}

/// With all the digits that tell it from its neighbours.
fn exact(value: Value) -> String {
    match value {
        Value::Integer(integer) => integer.to_string(),
        Value::Real(real) | Value::Complex(real, _) => format!("{real:?}"),
    }
}

fn omissions(page: &mut Page, omitted: &[Omitted]) {
    let reasons = [
        (Omission::UnknownType, "of unknown type"),
        (Omission::OnlyInA, "only in A"),
        (Omission::OnlyInB, "only in B"),
        (Omission::NeverComparable, "no check in both runs saw them written"),
        (Omission::DifferentForm, "their types or shapes differ"),
        (Omission::NotWhole, "dumped while they changed"),
        (Omission::Unreadable, "unreadable"),
    ];
    for (why, reason) in reasons {
        let labels: Vec<_> =
            omitted.iter().filter(|it| it.why == why).map(|it| &it.label).collect();
        if !labels.is_empty() {
            page.paragraph(
                DIM,
                &format!("  Not compared, {reason}: "),
                &listed(labels.into_iter()),
            );
        }
    }
}

pub(super) fn listed<'a>(labels: impl ExactSizeIterator<Item = &'a String>) -> String {
    let rest = labels.len().saturating_sub(NAMES_SHOWN);
    let names: Vec<_> = labels.take(NAMES_SHOWN).map(|it| brief(it)).collect();
    names.join(", ") + &if rest > 0 { format!(" {}", more(rest)) } else { String::new() }
}

fn seat(job: Option<u32>, rank: u32) -> String {
    job.map_or(format!("rank {rank}"), |job| format!("rank {rank} of job {job}"))
}
