//! Dumped arrays as text: a list of them, and the values of one.

use std::collections::BTreeMap;
use std::path::Path;

use wakeline_format::Error;
use wakeline_format::dump::{DumpedArray, When};
use wakeline_format::element::{Element, Order};
use wakeline_format::text::{next_command, shell_word, shown};

use crate::arrays::slice::{Axis, Slice};
use crate::arrays::values::{Reader, Value};
use crate::arrays::{Array, Dump, Dumps};
use crate::text::page::{BOLD, CAUTION, DIM, PLAIN, Page, Table, brief};
use crate::text::units::{bytes, count, counted, each_of, signal_name};

/// Of a longer axis, only the two ends are shown, unless the user has sliced it.
const ROWS_SHOWN: u64 = 12;
const ROWS_SHOWN_OF_A_SLICE: u64 = 1000;

/// "at the crash, in stencil (call 31)".
pub fn occasion(
    when: When,
    signal: Option<i32>,
    kernel: Option<&str>,
    call: Option<u64>,
    after: bool,
) -> String {
    let place = kernel.map(|kernel| {
        brief(kernel) + &call.map_or(String::new(), |call| format!(" (call {})", count(call)))
    });
    match when {
        When::Crash => {
            signal.map_or("at the crash".into(), |signal| format!("at {}", signal_name(signal)))
                + &place.map_or(String::new(), |place| format!(", in {place}"))
        }
        When::Snapshot => {
            format!("{} {}", if after { "after" } else { "before" }, place.unwrap_or_default())
        }
    }
}

pub fn list(dumps: &Dumps, recording: &Path) -> String {
    let mut page = Page::default();
    for (place, dump) in (1..).zip(&dumps.dumps) {
        page.line(BOLD, &format!("Dump {place}: {}", title(dump)));
        let mut table =
            Table::new(&["label", "<space", "<type", "shape", "size", "min", "max", "mean", "NaN"])
                .keeping_last_column();
        for Array { stored, summary, .. } in &dump.arrays {
            let figures = [summary.min, summary.max, summary.mean.map(Value::Real)]
                .map(|it| it.map_or(String::new(), |it| number(it, 4)));
            let facts = [
                stored.space.clone(),
                type_name(stored),
                shape(&stored.shape),
                bytes(stored.bytes),
            ];
            table.row(
                0,
                &stored.label,
                [&facts[..], &figures, &[summary.nan_count.map(count).unwrap_or_default()]]
                    .concat(),
            );
        }
        page.table(&table);
        let mut table = Table::new(&["label", "<last given to"]);
        for DumpedArray { label, last_writer, .. } in dump.arrays.iter().map(|it| &it.stored) {
            last_writer.iter().for_each(|writer| table.row(0, label, [brief(writer)]));
        }
        page.table(&table);
        let mut notes = BTreeMap::<String, Vec<String>>::new();
        for array in &dump.arrays {
            // Labels repeat, and the file's name then tells which is meant.
            let DumpedArray { label, file, .. } = &array.stored;
            let name = if *file == format!("{label}.npy") {
                brief(label)
            } else {
                format!("{} ({file})", brief(label))
            };
            notes.entry(remarks(array).join("; ")).or_default().push(name);
        }
        for (note, names) in notes.iter().filter(|it| !it.0.is_empty()) {
            page.paragraph(CAUTION, "  Note: ", &format!("{}: {note}.", each_of(names)));
        }
        for missing in &dump.missing {
            page.paragraph(
                CAUTION,
                "  Missing: ",
                &format!(
                    "{} ({} in {}): {}.",
                    brief(&missing.label),
                    bytes(missing.bytes),
                    missing.space,
                    missing.why
                ),
            );
        }
        if dump.arrays.is_empty() && dump.missing.is_empty() {
            page.line(PLAIN, "  No named array was live.");
        } else {
            page.command("  Files for numpy.load: ", &dump.folder);
        }
        page.blank();
    }
    dumps
        .warnings
        .iter()
        .for_each(|warning| page.paragraph(CAUTION, "Warning: ", &warning.message));
    if let Some(array) = dumps
        .dumps
        .iter()
        .rev()
        .flat_map(|dump| &dump.arrays)
        .filter(|array| !array.stored.label.starts_with('-'))
        .min_by_key(|array| array.summary.nan_count.unwrap_or(0) == 0)
    {
        page.command(
            "See values: ",
            &format!(
                "{} {}",
                next_command("dump", recording),
                shell_word(array.stored.label.as_bytes())
            ),
        );
    }
    page.finish()
}

pub fn values(
    dump: &Dump,
    array: &Array,
    slice: &Slice,
    is_sliced: bool,
    reader: &Reader,
) -> Result<String, Error> {
    let (mut page, Array { stored, summary, .. }) = (Page::default(), array);
    let order = if slice.shape.len() < 2 {
        ""
    } else if slice.order == Order::C {
        " in C order"
    } else {
        " in Fortran order"
    };
    page.line(BOLD, &format!("{}, {}", brief(&stored.label), title(dump)));
    page.paragraph(
        PLAIN,
        "  ",
        &format!(
            "{}, shape {}{order}, {} in {}",
            type_name(stored),
            shape(&slice.shape),
            bytes(stored.bytes),
            stored.space
        ),
    );
    let figures =
        [("min", summary.min), ("max", summary.max), ("mean", summary.mean.map(Value::Real))];
    let figures = figures
        .into_iter()
        .filter_map(|(name, value)| Some(format!("{name} {}", number(value?, 6))));
    let nans = summary.nan_count.map(|nans| format!("{} NaN", count(nans)));
    page.paragraph(PLAIN, "  ", &figures.chain(nans).collect::<Vec<_>>().join(", "));
    remarks(array)
        .iter()
        .for_each(|remark| page.paragraph(CAUTION, "  Note: ", &format!("{remark}.")));
    page.command("  File for numpy.load: ", &shown(&array.path));
    page.blank();
    if slice.is_empty() {
        page.line(PLAIN, "  No elements.");
    } else if !grid(
        &mut page,
        slice,
        reader,
        if is_sliced { ROWS_SHOWN_OF_A_SLICE } else { ROWS_SHOWN },
    )? {
        page.line(DIM, "  Choose a part with --slice; --shape gives a flat array its shape.");
    }
    Ok(page.finish())
}

/// Columns are the last axis that the slice keeps, if it keeps two. Returns whether all was shown.
fn grid(page: &mut Page, slice: &Slice, reader: &Reader, most_rows: u64) -> Result<bool, Error> {
    let kept: Vec<_> = (0..slice.axes.len()).filter(|axis| slice.axes[*axis].is_kept).collect();
    let across = kept.last().copied().filter(|_| kept.len() > 1);
    let width = across.map_or(1, |axis| slice.axes[axis].length);
    let rows = ends(slice.len() / width, most_rows);
    let digits = if across.is_some() { 6 } else { 17 };

    let mut most_columns = 24;
    let lines = loop {
        let columns = ends(width, most_columns);
        let heading = |column: &Option<u64>| match (across, column) {
            (None, _) => "value".into(),
            (Some(axis), Some(at)) => slice.axes[axis].index(*at).to_string(),
            (_, None) => "…".into(),
        };
        let mut lines = vec![
            ["index".to_string()]
                .into_iter()
                .chain(columns.iter().map(heading))
                .collect::<Vec<_>>(),
        ];
        for row in &rows {
            let Some(row) = row else {
                lines.push(vec!["…".into()]);
                continue;
            };
            let index = |(number, (axis, at)): (usize, (&Axis, u64))| {
                if Some(number) == across { ":".into() } else { axis.index(at).to_string() }
            };
            let indices: Vec<String> =
                slice.axes.iter().zip(slice.position(row * width)).enumerate().map(index).collect();
            let cell = |column: &Option<u64>| {
                column.map_or(Ok("…".into()), |at| {
                    slice
                        .value(reader, &slice.position(row * width + at))
                        .map(|it| number(it, digits))
                })
            };
            lines.push(
                [Ok(format!("[{}]", indices.join(", ")))]
                    .into_iter()
                    .chain(columns.iter().map(cell))
                    .collect::<Result<_, _>>()?,
            );
        }
        if Page::grid_fits(&lines) || most_columns == 2 {
            break lines;
        }
        most_columns -= 1;
    };
    page.grid(&lines);
    Ok(width <= most_columns && !rows.contains(&None))
}

/// All of `0..length`, or if that is too many its two ends with `None` between them.
fn ends(length: u64, most: u64) -> Vec<Option<u64>> {
    if length <= most {
        return (0..length).map(Some).collect();
    }
    (0..most / 2).map(Some).chain([None]).chain((length - most / 2..length).map(Some)).collect()
}

fn title(dump: &Dump) -> String {
    let who = dump.rank.map_or(format!("pid {}", dump.pid), |rank| format!("rank {rank}"));
    let job = dump.job.map_or(String::new(), |job| format!("job {job}, "));
    let occasion = occasion(dump.when, dump.signal, dump.kernel.as_deref(), dump.call, dump.after);
    format!("{occasion}, {job}{who}")
}

fn remarks(Array { stored, summary, .. }: &Array) -> Vec<String> {
    let torn = (!stored.whole).then(|| "NOT WHOLE".to_string());
    let padding = (stored.padding > 0)
        .then(|| counted(stored.padding, "element"))
        .map(|it| format!("its last {} may be padding", it.trim_start_matches("1 ")));
    let infinite = summary
        .inf_count
        .filter(|count| *count > 0)
        .map(|count| format!("it holds {}", counted(count, "infinite value")));
    [torn, stored.note.clone(), padding, infinite].into_iter().flatten().collect()
}

fn type_name(array: &DumpedArray) -> String {
    match array.cpp_type.as_deref() {
        Some(name) if array.dtype == Element::Uint8 && !name.contains("char") => {
            format!("bytes of {}", brief(name))
        }
        _ => array.dtype.name(),
    }
}

fn shape(extents: &[u64]) -> String {
    if extents.is_empty() {
        "scalar".into()
    } else {
        extents.iter().map(u64::to_string).collect::<Vec<_>>().join("x")
    }
}

/// With at most that many significant digits, and no more than it takes to tell the value apart.
fn number(value: Value, digits: usize) -> String {
    let real = |real: f64| {
        let rounded: f64 = format!("{real:.0$e}", digits - 1).parse().unwrap_or(real);
        let is_plain = rounded == 0.0
            || !rounded.is_finite()
            || (1e-3..10f64.powi(digits as i32 + 2)).contains(&rounded.abs());
        match (is_plain, f64::from(real as f32) == real && digits > 9) {
            (true, true) => format!("{}", real as f32),
            (false, true) => format!("{:e}", real as f32),
            (true, false) => format!("{rounded}"),
            (false, false) => format!("{rounded:e}"),
        }
    };
    match value {
        Value::Integer(integer) if digits < 6 && integer.abs() >= 1_000_000_000 => {
            real(integer as f64)
        }
        Value::Integer(integer) => integer.to_string(),
        Value::Real(value) => real(value),
        Value::Complex(re, im) => format!(
            "{}{}{}i",
            real(re),
            if im.is_sign_negative() { '-' } else { '+' },
            real(im.abs())
        ),
    }
}
