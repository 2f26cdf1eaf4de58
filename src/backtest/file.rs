//! Reads a usage file. Whatever could mean two things is refused, with the flag that settles it.

use super::{
    cells::{self, DecimalMark},
    dates::{DateOrder, Dates},
    series::Series,
    table::{Line, Table},
};
use crate::resize::size::Size;

/// A count of seconds from here on is a date: September 2001.
const EPOCH_SECONDS: f64 = 1e9;
/// A spreadsheet counts days, and this is its 1 January 1970.
const SPREADSHEET_EPOCH: f64 = 25_569.0;

#[derive(clap::Args, Default)]
pub struct FileArgs {
    /// The heading of the column of use, if there are several; repeat it for replicas, and the fullest counts
    #[arg(long = "column", value_name = "HEADING", requires = "usage")]
    pub columns: Vec<String>,

    /// How to read 1,234, if the file does not show it
    #[arg(long, value_name = "MARK", requires = "usage")]
    pub decimal_mark: Option<DecimalMark>,

    /// How to read 01/02/2026, if the file does not show it
    #[arg(long, value_name = "ORDER", requires = "usage")]
    pub date_order: Option<DateOrder>,
}

/// Also gives what the user should know about how it was read.
pub fn read(text: &str, args: &FileArgs) -> Result<(Series, Vec<String>), String> {
    let table = Table::find(text, &args.columns)?;
    let mark = args.decimal_mark.map_or_else(|| decimal_mark(&table), Ok)?;
    let (seconds, dated) = match table.lines.first().is_some_and(|line| is_number(&line.time)) {
        true => counted_times(&table, mark)?,
        false => (dated_times(&table.lines, args.date_order)?, true),
    };
    let units: Vec<_> =
        table.use_headings.iter().map(|heading| unit_of(heading)).collect::<Result<_, _>>()?;
    let fullest = |line: &Line| {
        let mut cells = line.amounts.iter().zip(&units).filter(|(cell, _)| !cells::is_gap(cell));
        cells.try_fold(0, |most: u64, (cell, &unit)| {
            Ok(most.max(bytes(cell, unit, mark).map_err(|why| at(line, cell, why))?))
        })
    };
    let used: Vec<_> = table.lines.iter().map(fullest).collect::<Result<_, String>>()?;

    let mut notes = Vec::new();
    if let [first, ..] = table.skipped[..] {
        notes.push(format!(
            "{} of its rows had no time or no figure, the first in line {first}",
            table.skipped.len()
        ));
    }
    if used.iter().max().is_some_and(|most| (1..1 << 20).contains(most)) {
        notes.push(
            "no amount reaches 1Mi; if they are not bytes, put the unit in the heading, as in used_gib"
                .into(),
        );
    }
    Ok((Series::new(seconds.into_iter().zip(used).collect(), dated)?, notes))
}

fn at(line: &Line, cell: &str, why: &str) -> String {
    format!("line {}: {:?} {why}", line.number, cell.chars().take(60).collect::<String>())
}

/// A date such as 31.01.2026 is none, though it has only digits and dots.
fn is_number(cell: &str) -> bool {
    cells::split(cell.trim_start_matches('-')).is_some_and(|(number, unit)| {
        matches!(unit, "" | "s")
            && [DecimalMark::Point, DecimalMark::Comma]
                .iter()
                .any(|&mark| cells::value(&number, mark).is_some())
    })
}

/// The first number that shows its mark settles it for the file.
fn decimal_mark(table: &Table) -> Result<DecimalMark, String> {
    let mut unclear = None;
    for line in &table.lines {
        for cell in line.amounts.iter().chain(Some(&line.time).filter(|time| is_number(time))) {
            let Some((number, _)) = cells::split(cell) else { continue };
            match cells::shown_mark(&number) {
                Some(mark) => return Ok(mark),
                // Where commas separate the cells, a point is a decimal one.
                None if number.contains(',') || number.contains('.') && table.separator != b',' => {
                    unclear = unclear.or(Some((line, cell)));
                }
                None => {}
            }
        }
    }
    let why = "could be a whole number or have decimals; give --decimal-mark point or --decimal-mark comma";
    unclear.map_or(Ok(DecimalMark::Point), |(line, cell)| Err(at(line, cell, why)))
}

/// The bytes that a bare number in the column stands for.
fn unit_of(heading: &str) -> Result<f64, String> {
    let words = cells::words(heading);
    if words.iter().any(|word| ["%", "percent", "pct"].contains(&word.as_str())) {
        return Err("its amounts are percentages; export the used bytes instead".into());
    }
    // Grafana heads a column with the name of a claim, in which any word could pass for a unit.
    let last_words = match words.iter().any(|word| word == "used" || word == "usage") {
        _ if heading.contains('{') => 0,
        true => words.len(),
        false => 1,
    };
    let candidates = words.iter().rev().take(last_words);
    let units = candidates.filter(|word| word.len() > 1).filter_map(|word| cells::bytes_in(word));
    Ok(units.fold(1.0, f64::max))
}

fn bytes(cell: &str, column_unit: f64, mark: DecimalMark) -> Result<u64, &'static str> {
    const NO_AMOUNT: &str = "is not an amount such as 13421772800 or 12.5 GiB";
    let (number, unit) =
        cells::split(cell).ok_or(if cell.starts_with('-') { "is negative" } else { NO_AMOUNT })?;
    let unit = match unit {
        "" => column_unit,
        "%" => return Err("is a percentage; export the used bytes instead"),
        unit => cells::bytes_in(unit).ok_or(NO_AMOUNT)?,
    };
    let bytes = cells::value(&number, mark).ok_or("is not written like the file's other numbers")? * unit;
    match bytes {
        _ if bytes > Size::MAX.bytes() as f64 => Err("is more than any disk holds"),
        _ if unit == 1.0 && bytes.fract() != 0.0 && bytes < Size::MI.bytes() as f64 => {
            Err("is not a count of bytes; put its unit in the heading, as in used_gib")
        }
        _ => Ok(bytes.round() as u64),
    }
}

/// Seconds, and whether they count from 1970.
fn counted_times(table: &Table, mark: DecimalMark) -> Result<(Vec<i64>, bool), String> {
    let count = |line: &Line| {
        let (sign, digits) = line.time.strip_prefix('-').map_or((1.0, &*line.time), |digits| (-1.0, digits));
        let number = cells::split(digits).filter(|(_, unit)| matches!(*unit, "" | "s"));
        let value = number.and_then(|(number, _)| cells::value(&number, mark));
        value
            .map(|value| sign * value)
            .ok_or_else(|| at(line, &line.time, "is not a number like the first time"))
    };
    let counts: Vec<_> = table.lines.iter().map(count).collect::<Result<_, _>>()?;
    let least = counts.iter().copied().fold(f64::MAX, f64::min);
    let words = cells::words(&table.time_heading);
    let says = |names: &[&str]| words.iter().any(|word| names.contains(&word.as_str()));
    let (unit, zero, dated) = match least {
        // Milliseconds, microseconds and nanoseconds since 1970 each have three digits more.
        EPOCH_SECONDS.. => (1000f64.powi(-((least / EPOCH_SECONDS).log10() as i32 / 3)), 0.0, true),
        _ if says(&["seconds", "second", "s", "sec"]) => (1.0, 0.0, false),
        _ if says(&["milliseconds", "ms"]) => (0.001, 0.0, false),
        _ if says(&["minutes", "minute", "min"]) => (60.0, 0.0, false),
        _ if says(&["hours", "hour", "h"]) => (3600.0, 0.0, false),
        _ if counts.iter().all(|days| (36_526.0..73_051.0).contains(days)) => {
            (86_400.0, SPREADSHEET_EPOCH, true)
        }
        _ if says(&["days", "day"]) => (86_400.0, 0.0, false),
        _ => (1.0, 0.0, false),
    };
    Ok((counts.iter().map(|count| ((count - zero) * unit).round() as i64).collect(), dated))
}

fn dated_times(lines: &[Line], order: Option<DateOrder>) -> Result<Vec<i64>, String> {
    // On failure, the index of the line.
    let read = |order| {
        let mut dates = Dates::new(order);
        lines
            .iter()
            .enumerate()
            .map(|(index, line)| dates.second(&line.time).ok_or(index))
            .collect::<Result<Vec<_>, _>>()
    };
    let refuse = |index: usize, why| Err(at(&lines[index], &lines[index].time, why));
    match (read(order.unwrap_or(DateOrder::DayFirst)), read(order.unwrap_or(DateOrder::MonthFirst))) {
        (Ok(one), Ok(other)) => match one.iter().zip(&other).position(|(one, other)| one != other) {
            Some(index) => refuse(
                index,
                "could have the day or the month first; give --date-order day-first or --date-order month-first",
            ),
            None => Ok(one),
        },
        (Ok(seconds), Err(_)) | (Err(_), Ok(seconds)) => Ok(seconds),
        (Err(one), Err(other)) => {
            refuse(one.max(other), "is not a time such as 86400 or 2026-01-31 14:05:00")
        }
    }
}
