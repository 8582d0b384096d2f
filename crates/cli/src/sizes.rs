//! Sizes, as people type them.

/// `K`, `M`, `G` and `T` are powers of 1,024, with or without `B` or `iB`, as batch systems have them.
pub fn bytes(text: &str) -> Option<u64> {
    let (number, unit) = split(text)?;
    let prefix = unit.strip_suffix("ib").or(unit.strip_suffix('b')).unwrap_or(&unit);
    let power = ["", "k", "m", "g", "t"].iter().position(|known| *known == prefix)?;
    Some((number * 1024f64.powi(power as i32)) as u64)
}

/// A number, and its unit in lower case.
pub fn split(text: &str) -> Option<(f64, String)> {
    let text = text.trim();
    let (number, unit) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    Some((number.parse().ok()?, unit.trim().to_lowercase()))
}
