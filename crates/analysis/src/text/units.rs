//! Numbers as people read them: three digits and a unit.

pub fn signal_name(signal: i32) -> String {
    let name = wakeline_format::signal::name(signal);
    name.map_or(format!("signal {signal}"), |name| format!("SIG{name} (signal {signal})"))
}

pub fn time(ns: u64) -> String {
    let seconds = ns / 1_000_000_000;
    match seconds {
        3600.. => format!("{}h {:02}m", seconds / 3600, seconds / 60 % 60),
        600.. => format!("{}m {:02}s", seconds / 60, seconds % 60),
        _ if ns == 0 => "0".into(),
        _ => scaled(ns as f64, 1000.0, &["ns", "µs", "ms", "s"]),
    }
}

pub fn bytes(bytes: u64) -> String {
    scaled(bytes as f64, 1024.0, &["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"])
}

/// In powers of ten, as vendors quote bandwidth.
pub fn bandwidth(bytes: u64, ns: u64) -> String {
    if ns == 0 {
        String::new()
    } else {
        scaled(bytes as f64 * 1e9 / ns as f64, 1000.0, &["B/s", "kB/s", "MB/s", "GB/s", "TB/s"])
    }
}

/// With a prefix of ten's powers before the unit, which may be empty.
pub fn prefixed(value: f64, unit: &str) -> String {
    match value.abs() < 999.5 && value.fract() != 0.0 {
        true => format!(
            "{value:.0$} {unit}",
            1 + usize::from(value < 9.995) + usize::from(value < 0.9995)
        ),
        false => scaled(value, 1000.0, &["", "k", "M", "G", "T", "P", "E"]) + unit,
    }
    .trim_end()
    .into()
}

pub fn joules(joules: f64) -> String {
    scaled(joules * 1e9, 1000.0, &["nJ", "µJ", "mJ", "J", "kJ", "MJ", "GJ"])
}

pub fn watts(watts: f64) -> String {
    scaled(watts * 1e3, 1000.0, &["mW", "W", "kW"])
}

pub fn percent(part: u64, whole: u64) -> String {
    if whole == 0 { String::new() } else { format!("{:.1}%", part as f64 * 100.0 / whole as f64) }
}

pub fn count(count: u64) -> String {
    let mut digits = count.to_string();
    for at in (1..digits.len()).rev().skip(2).step_by(3) {
        digits.insert(at, ',');
    }
    digits
}

/// "1 event", "2,000 events".
pub fn counted(number: u64, noun: &str) -> String {
    let plural = if number == 1 {
        ""
    } else if noun.ends_with('s') {
        "es"
    } else {
        "s"
    };
    format!("{} {noun}{plural}", count(number))
}

fn scaled(mut value: f64, step: f64, units: &[&str]) -> String {
    let mut unit = 0;
    while value >= 999.5 && unit + 1 < units.len() {
        (value, unit) = (value / step, unit + 1);
    }
    let decimals =
        if unit == 0 { 0 } else { usize::from(value < 99.95) + usize::from(value < 9.995) };
    format!("{value:.decimals$} {}", units[unit])
}

/// The caption of a line that stands for the rows left out.
/// The one name, or such as `each of a, b, c and 4 more`.
pub fn each_of(names: &[String]) -> String {
    const SHOWN: usize = 3;
    match names {
        [] | [_] => names.concat(),
        [first @ .., last] if first.len() <= SHOWN => {
            format!("each of {} and {last}", first.join(", "))
        }
        _ => format!("each of {} and {} more", names[..SHOWN].join(", "), names.len() - SHOWN),
    }
}

pub fn more(rows: usize) -> String {
    format!("({} more)", count(rows as u64))
}

/// An element's indexes, as Kokkos writes them.
pub fn cell(position: &[u64]) -> String {
    format!("({})", Vec::from_iter(position.iter().map(u64::to_string)).join(", "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_up_moves_to_the_next_unit() {
        let times =
            [0, 999, 1000, 9_996, 999_600, 599_000_000_000, 661_000_000_000, 90_000_000_000_000]
                .map(time);
        assert_eq!(
            times,
            ["0", "999 ns", "1.00 µs", "10.0 µs", "1.00 ms", "599 s", "11m 01s", "25h 00m"]
        );
        assert_eq!([512, 1536, 5 << 30].map(bytes), ["512 B", "1.50 KiB", "5.00 GiB"]);
        assert_eq!([0, 999, 1000, 1_234_567].map(count), ["0", "999", "1,000", "1,234,567"]);
    }
}
