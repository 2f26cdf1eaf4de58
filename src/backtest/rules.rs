//! The rules that a backtest compares: Headroom's decision, and others' as they document them.

use std::collections::VecDeque;

use jiff::Timestamp;

use super::replay::{Asked, Rule, Seen};
use crate::{
    growth::decision::{
        Before, Claim, Disk, Growth, History, Reading, Sample, Settings, Verdict, Volume, decide,
    },
    resize::size::Size,
};

/// The days over which a policy's budget counts its growths, in seconds.
const MONTH: i64 = 30 * 86_400;

pub struct Policy<'a> {
    settings: &'a Settings,
    disk: Disk,
    /// The time of the first row, which a window needs.
    start: i64,
    usd_per_gib: Option<f64>,
    history: History,
    /// When it first warned of the cap, and in what words.
    pub warned: Option<(i64, String)>,
}

impl<'a> Policy<'a> {
    pub fn new(settings: &'a Settings, disk: Disk, start: i64, usd_per_gib: Option<f64>) -> Self {
        Self { settings, disk, start, usd_per_gib, history: History::default(), warned: None }
    }
}

impl Rule for Policy<'_> {
    fn look(&mut self, seen: &Seen) -> Option<(Size, String)> {
        let time = |second: i64| Timestamp::from_second(self.start + second).unwrap_or(Timestamp::MAX);
        let (now, size) = (time(seen.second), seen.size.bytes() as u64);
        // The history counts from the first row, so that a series gives one result however it is dated.
        self.history.record(Sample {
            taken: Timestamp::from_second(seen.second).ok()?,
            filesystem_bytes: size,
            used_bytes: seen.used,
            free_bytes: size - seen.used,
            inodes: None,
        });
        let reading = Reading { taken: now, ..self.history.reading()? };

        let growth = |asked: &Asked| Growth {
            asked: time(asked.second),
            ended: Some(time(asked.usable_at())).filter(|&ended| ended <= now),
            to: asked.to,
            before: Some(Before { capacity: asked.from, usable: asked.from, inodes: None }),
        };
        let recent = &seen.growths[seen.growths.len().saturating_sub(Disk::EBS_MODIFICATIONS_A_DAY)..];
        let growths: Vec<_> = recent.iter().map(growth).collect();
        let month = seen.growths.partition_point(|asked| seen.second - asked.second >= MONTH);
        let added = seen.growths.get(month).map_or(Size::ZERO, |oldest| seen.size.minus(oldest.from));
        let claim = Claim {
            name: "data",
            requested: seen.size,
            capacity: seen.size,
            in_use: true,
            capacity_time: None,
            reading: Some(&reading),
        };
        let volume = Volume {
            claims: &[claim],
            growths: &growths,
            disk: self.disk,
            ceilings: &[],
            quota_room: None,
            usd_per_gib: self.usd_per_gib,
            spent_usd: added.gib() as f64 * self.usd_per_gib.unwrap_or(0.0),
        };

        let decision = decide(self.settings, &volume, now);
        if self.warned.is_none() {
            self.warned = decision.warning_text().map(|text| (seen.second, text));
        }
        decision.next.filter(|_| decision.verdict == Verdict::Grow).map(|grow| (grow.to, decision.why()))
    }
}

/// Adds a tenth once more than `percent` is in use.
pub struct FixedStep {
    pub percent: u32,
    pub max_size: Size,
}

impl Rule for FixedStep {
    fn look(&mut self, seen: &Seen) -> Option<(Size, String)> {
        let size = u128::from(seen.size);
        let to = Size::from_bytes(size + size / 10).round_up(Size::GI).min(self.max_size);
        (u128::from(seen.used) * 100 > size * u128::from(self.percent)).then_some((to, String::new()))
    }
}

/// Once at most a tenth has been free for 5 minutes, Amazon RDS adds the most of 10 GiB, a tenth, and what
/// would be missing in 7 hours at the last hour's rate.
pub struct Rds {
    max_size: Size,
    low_since: Option<i64>,
    /// Back to the last row that is an hour old.
    rows: VecDeque<(i64, u64)>,
}

impl Rds {
    pub fn new(max_size: Size) -> Self {
        Self { max_size, low_since: None, rows: VecDeque::new() }
    }
}

impl Rule for Rds {
    fn look(&mut self, seen: &Seen) -> Option<(Size, String)> {
        self.rows.push_back((seen.second, seen.used));
        while self.rows.get(1).is_some_and(|&(second, _)| seen.second - second >= 3600) {
            self.rows.pop_front();
        }
        let (used, size) = (seen.used as f64, seen.size.bytes() as f64);
        self.low_since = (size - used <= size / 10.0).then(|| self.low_since.unwrap_or(seen.second));
        // A row holds until the next, so where rows are far apart, one is enough.
        let spacing = self.rows.iter().rev().nth(1).map_or(0, |&(second, _)| seen.second - second);
        self.low_since.filter(|since| seen.second - since >= 300 || spacing > 600)?;

        let &(then, used_then) = self.rows.front()?;
        let rate = (used - used_then as f64) / (seen.second - then).max(1) as f64;
        let step =
            (used + rate * 7.0 * 3600.0 - size).max(size / 10.0).max(Size::from_gib(10).bytes() as f64);
        Some((Size::from_bytes((size + step) as u128).round_up(Size::GI).min(self.max_size), String::new()))
    }
}
