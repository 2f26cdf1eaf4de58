//! Kubernetes quantities, read independently of the parser under test.

use serde_json::Value;

pub const MI: i64 = 1 << 20;
pub const GI: i64 = 1 << 30;

const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];

/// The bytes in a quantity, rounded up and capped at `i64::MAX`.
pub fn bytes(text: &str) -> i64 {
    parse(text).unwrap_or_else(|| panic!("{text:?} is not a quantity"))
}

/// The bytes in the quantity at a JSON pointer, or 0 if there is none.
pub fn bytes_at(object: &Value, pointer: &str) -> i64 {
    object.pointer(pointer).and_then(Value::as_str).and_then(parse).unwrap_or(0)
}

/// A number of bytes with the largest binary suffix that loses nothing.
pub fn quantity(bytes: i64) -> String {
    let mut units = BINARY.iter().enumerate().rev().map(|(index, suffix)| (1 << (10 * (index + 1)), suffix));
    match units.find(|(unit, _)| bytes != 0 && bytes % unit == 0) {
        Some((unit, suffix)) => format!("{}{suffix}", bytes / unit),
        None => bytes.to_string(),
    }
}

fn parse(text: &str) -> Option<i64> {
    let text = text.trim_start_matches('+');
    let (number, suffix) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let mut value: u128 = format!("{whole}{fraction}").parse().ok()?;
    let mut exponent = -(fraction.len() as i32);
    if let Some(index) = BINARY.iter().position(|known| *known == suffix) {
        value = value.saturating_mul(1 << (10 * (index + 1)));
    } else if let Some(index) = DECIMAL.iter().position(|known| *known == suffix) {
        exponent += 3 * (index as i32 - 3);
    } else {
        exponent += suffix.strip_prefix(['e', 'E'])?.parse::<i32>().ok()?;
    }
    let scale = 10u128.saturating_pow(exponent.unsigned_abs());
    let value = if exponent < 0 { value.div_ceil(scale) } else { value.saturating_mul(scale) };
    Some(i64::try_from(value).unwrap_or(i64::MAX))
}
