//! Numbers and sizes as spreadsheets and Grafana write them.

use clap::ValueEnum;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum DecimalMark {
    /// 1,234.5
    Point,
    /// 1.234,5
    Comma,
}

/// A cell's number, without the spaces and apostrophes that group its digits, and what follows it.
pub fn split(cell: &str) -> Option<(String, &str)> {
    let cell = cell.strip_prefix(['+', '\'']).unwrap_or(cell);
    let is_exponent =
        |at: usize| cell[at + 1..].trim_start_matches(['+', '-']).starts_with(|c: char| c.is_ascii_digit());
    let in_number = |&(at, c): &(usize, char)| match c {
        'e' | 'E' => at > 0 && is_exponent(at),
        '+' | '-' => cell[..at].ends_with(['e', 'E']),
        _ => c.is_ascii_digit() || c.is_whitespace() || ".,'’_".contains(c),
    };
    let end = cell.char_indices().find(|it| !in_number(it)).map_or(cell.len(), |(at, _)| at);
    let number: String = cell[..end].chars().filter(|&c| !c.is_whitespace() && !"'’_".contains(c)).collect();
    number.contains(|c: char| c.is_ascii_digit()).then(|| (number, cell[end..].trim()))
}

/// The decimal mark that a number must have been written with, if it tells. `1,234` does not.
pub fn shown_mark(number: &str) -> Option<DecimalMark> {
    let last = number.rfind(['.', ','])?;
    let (before, after) = (&number[..last], &number[last + 1..]);
    let (mark, this, other) = match number[last..].starts_with('.') {
        true => ('.', DecimalMark::Point, DecimalMark::Comma),
        false => (',', DecimalMark::Comma, DecimalMark::Point),
    };
    if before.contains(mark) {
        return Some(other);
    }
    let could_group = (1..=3).contains(&before.len())
        && !before.starts_with('0')
        && after.len() == 3
        && after.bytes().all(|byte| byte.is_ascii_digit());
    (!could_group).then_some(this)
}

/// `None` unless it is a finite number with that mark, and with whole groups of digits.
pub fn value(number: &str, mark: DecimalMark) -> Option<f64> {
    let (point, grouping) = if mark == DecimalMark::Point { ('.', ',') } else { (',', '.') };
    let (whole, fraction) = number.split_once(point).unwrap_or((number, ""));
    // In India the groups before the last have two digits.
    let mut groups = whole.split(grouping).skip(1).map(str::len);
    if whole.contains(grouping)
        && !(groups.clone().last() == Some(3) && groups.all(|digits| digits == 2 || digits == 3))
    {
        return None;
    }
    let whole = whole.replace(grouping, "");
    let plain = if fraction.is_empty() { whole } else { format!("{whole}.{fraction}") };
    plain.parse().ok().filter(|value: &f64| value.is_finite())
}

/// The bytes in a unit such as `GiB`, `Gi`, `GB` or `bytes`, in any letter case.
pub fn bytes_in(unit: &str) -> Option<f64> {
    let unit = unit.to_lowercase();
    let prefix = ["bytes", "byte", "b"].iter().find_map(|name| unit.strip_suffix(name)).unwrap_or(&unit);
    let (letter, base) = prefix.strip_suffix('i').map_or((prefix, 1000f64), |letter| (letter, 1024.0));
    let power = ["", "k", "m", "g", "t", "p"].iter().position(|known| *known == letter)?;
    (power > 0 || prefix.is_empty() && !unit.is_empty()).then(|| base.powi(power as i32))
}

pub fn is_amount(cell: &str) -> bool {
    let cell = cell.trim_start_matches('-');
    split(cell).is_some_and(|(_, unit)| unit.is_empty() || unit == "%" || bytes_in(unit).is_some())
}

/// What is written where there was no figure.
pub fn is_gap(cell: &str) -> bool {
    const GAPS: [&str; 12] =
        ["", "-", "–", "—", "na", "n/a", "#n/a", "nan", "null", "none", "undefined", "no data"];
    GAPS.iter().any(|gap| gap.eq_ignore_ascii_case(cell))
}

/// The words of a heading, in lower case: `usedBytes (GiB)` has `used`, `bytes` and `gib`.
pub fn words(heading: &str) -> Vec<String> {
    let spaced = heading.replace("Bytes", " bytes").replace("Seconds", " seconds").to_lowercase();
    spaced
        .split(|c: char| !c.is_alphanumeric() && c != '%')
        .filter(|word| !word.is_empty())
        .map(String::from)
        .collect()
}
