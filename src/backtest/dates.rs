//! Dates as spreadsheets and Grafana write them.

use clap::ValueEnum;
use jiff::{Timestamp, civil::DateTime, fmt::strtime, tz::Offset};

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum DateOrder {
    /// 31/01/2026
    DayFirst,
    /// 01/31/2026
    MonthFirst,
}

/// Those that can be read in one way only. A date with dots has its day first wherever it is written.
const DATES: &str =
    "%Y-%m-%d|%Y/%m/%d|%Y.%m.%d|%d.%m.%Y|%d.%m.%y|%d %b %Y|%d %B %Y|%d-%b-%Y|%d-%b-%y|%b %d %Y|%B %d %Y";
const DAY_FIRST: &str = "%d/%m/%Y|%d/%m/%y|%d-%m-%Y";
const MONTH_FIRST: &str = "%m/%d/%Y|%m/%d/%y|%m-%d-%Y";
const TIMES: &str = "| %H:%M:%S%.f| %H:%M| %I:%M:%S %p| %I:%M %p|T%H:%M:%S%.f|T%H:%M";

pub struct Dates {
    /// The one that last fitted comes first.
    formats: Vec<String>,
}

impl Dates {
    pub fn new(order: DateOrder) -> Self {
        let ordered = if order == DateOrder::DayFirst { DAY_FIRST } else { MONTH_FIRST };
        let dates = DATES.split('|').chain(ordered.split('|'));
        let times = dates.flat_map(|date| TIMES.split('|').map(move |time| format!("{date}{time}")));
        Self {
            formats: times
                .flat_map(|format| ["", " %z", " %:z"].map(|zone| format!("{format}{zone}")))
                .collect(),
        }
    }

    /// Seconds since 1970. A time without an offset is in UTC.
    pub fn second(&mut self, cell: &str) -> Option<i64> {
        if let Ok(timestamp) = cell.parse::<Timestamp>() {
            return Some(timestamp.as_second());
        }
        let text = cell.replace([',', '\u{a0}', '\u{202f}'], " ");
        let text = ["UTC", "GMT", "Z"].iter().find_map(|utc| text.strip_suffix(utc)).unwrap_or(&text).trim();
        let read = |format: &String| {
            let parsed = strtime::parse(format, text).ok()?;
            // %Y also takes a year of two digits.
            let time = parsed.to_datetime().ok().filter(|time: &DateTime| time.year() >= 1970)?;
            Some(parsed.offset().unwrap_or(Offset::UTC).to_timestamp(time).ok()?.as_second())
        };
        let (index, second) =
            self.formats.iter().enumerate().find_map(|(index, it)| Some((index, read(it)?)))?;
        self.formats[..=index].rotate_right(1);
        Some(second)
    }
}
