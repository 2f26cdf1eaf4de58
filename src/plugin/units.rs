//! Sizes and times as people read them.

use prost_types::Timestamp;

use crate::units::BINARY;
pub use crate::units::{rounded, span};

/// A size as it was probably written (`1500Gi`, `500G`), or else rounded. Zero means that there is none.
pub fn size(bytes: i64) -> String {
    if bytes <= 0 {
        return "-".to_owned();
    }
    let decimal = [("T", 1_000_000_000_000), ("G", 1_000_000_000), ("M", 1_000_000)];
    let exact = BINARY.iter().chain(&decimal).find(|(_, unit)| bytes % unit == 0 && bytes / unit < 100_000);
    exact.map_or_else(|| rounded(bytes), |(suffix, unit)| format!("{}{suffix}", bytes / unit))
}

/// From `start` until `end`, or until now.
pub fn between(start: Option<Timestamp>, end: Option<Timestamp>) -> String {
    let end = end.map_or_else(|| jiff::Timestamp::now().as_second(), |end| end.seconds);
    start.map_or_else(|| "-".to_owned(), |start| span(end.saturating_sub(start.seconds)))
}

pub fn instant(time: Option<Timestamp>) -> String {
    let time = time.and_then(|time| jiff::Timestamp::from_second(time.seconds).ok());
    time.map_or_else(|| "-".to_owned(), |time| time.to_string())
}

/// Enough of a plan's id to find it.
pub fn short_id(id: &str) -> &str {
    id.get(..8).unwrap_or(id)
}

pub fn dollars(monthly: f64) -> String {
    format!("{}${:.2}/month", if monthly < 0.0 { "-" } else { "+" }, monthly.abs())
}

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_keep_the_spelling_that_loses_nothing() {
        let sizes = [0, 1500 << 30, 2 << 40, 1536 << 20, 500_000_000_000, (10 << 30) + 4096, 7, i64::MAX];
        assert_eq!(sizes.map(size), ["-", "1500Gi", "2Ti", "1536Mi", "500G", "10.0Gi", "7", "8.0Ei"]);
    }

    #[test]
    fn spans_are_short_and_never_negative() {
        assert_eq!([-5, 119, 120, 7199, 7200, 200_000].map(span), ["0s", "119s", "2m", "119m", "2h", "2d"]);
    }
}
