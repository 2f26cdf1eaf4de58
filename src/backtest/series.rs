//! Use over time, in order.

use super::replay::Row;

/// A hundred years, in seconds. A longer series has mixed up its units.
const LONGEST: i64 = 36_525 * 86_400;
/// The last second of the year 9000.
const LATEST: i64 = 221_876_927_999;

#[derive(Debug, PartialEq)]
pub struct Series {
    /// At least two.
    pub rows: Vec<Row>,
    /// The first row's own second.
    pub start: i64,
    /// Whether that counts from 1970.
    pub dated: bool,
}

impl Series {
    /// Takes seconds and bytes in any order. Of several for one second, the fullest counts.
    pub fn new(mut points: Vec<(i64, u64)>, dated: bool) -> Result<Self, String> {
        points.sort_unstable_by_key(|&(second, used)| (second, std::cmp::Reverse(used)));
        points.dedup_by_key(|&mut (second, _)| second);
        let [(start, _), .., (end, _)] = points[..] else {
            return Err("a backtest needs figures for at least two times".into());
        };
        if end.saturating_sub(start) > LONGEST || start < -LONGEST || end > LATEST {
            return Err(format!(
                "its times run from {start} to {end} seconds, which cannot be right; check their unit"
            ));
        }
        Ok(Self {
            rows: points.into_iter().map(|(second, used)| Row { second: second - start, used }).collect(),
            start,
            dated,
        })
    }

    pub fn seconds(&self) -> i64 {
        self.rows.last().map_or(0, |last| last.second)
    }

    /// A row's second as the report gives it: as in the file, or from the first row if the file has dates.
    pub fn shown(&self, second: i64) -> i64 {
        if self.dated { second } else { self.start + second }
    }
}
