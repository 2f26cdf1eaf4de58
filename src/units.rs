//! Sizes and times, rounded for people.

pub const BINARY: [(&str, i64); 6] =
    [("Ei", 1 << 60), ("Pi", 1 << 50), ("Ti", 1 << 40), ("Gi", 1 << 30), ("Mi", 1 << 20), ("Ki", 1 << 10)];

pub fn rounded(bytes: i64) -> String {
    match BINARY.iter().find(|(_, unit)| bytes >= *unit) {
        Some((suffix, unit)) => format!("{:.1}{suffix}", bytes as f64 / *unit as f64),
        None => bytes.to_string(),
    }
}

/// In the largest unit that gives at least two of it.
pub fn span(seconds: i64) -> String {
    let units = [("y", 365 * 86_400), ("d", 86_400), ("h", 3600), ("m", 60)];
    let (suffix, unit) = units.into_iter().find(|(_, unit)| seconds >= 2 * unit).unwrap_or(("s", 1));
    format!("{}{suffix}", seconds.max(0) / unit)
}
