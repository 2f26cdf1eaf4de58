//! Where a gauge is heading. Rates are in bytes or inodes a second.
//!
//! The spans are fixed. Nothing here fits lines, or chooses a span by how well one fits.

use super::{Disk, Gauge, Trend};

pub(super) const HOUR: f64 = 3600.0;
pub(super) const DAY: f64 = 24.0 * HOUR;
/// A rise of less than this share of the disk is not told from noise.
const NOISE: f64 = 0.01;
/// A burst that adds this share of the disk in an hour is fast.
const FAST: f64 = 0.025;
/// One that adds this share is a bulk copy, which ends soon.
const BULK: f64 = 0.25;
/// A burst is expected to end by this age. One that has nearly reached it is expected to go on.
const BURST_LASTS: f64 = 12.0 * HOUR;
const ENDLESS: f64 = 11.5 * HOUR;
/// No burst is expected to end sooner than this from now,
const SHORTEST_REST: f64 = 2.5 * HOUR;
/// or later than this. Every hour of it is paid for on a large disk, whose one step must hold it all.
const LONGEST_REST: f64 = 7.0 * HOUR;

#[derive(Clone, Copy, Debug)]
pub(super) struct Forecast {
    pub used: f64,
    pub total: f64,
    /// Use now, or the peak that it returns to every day if that is higher.
    pub level: f64,
    /// The least by which the daily peak has risen on each of the last days. An import on one day is
    /// therefore no trend, and neither is the rising edge of a sawtooth.
    pub trend: Option<f64>,
    /// Whether the trend has held for three days.
    pub settled: bool,
    /// The rate of a rise that goes beyond the usual peak and has not stopped. Zero if there is none.
    pub burst: f64,
    /// Within how many seconds the burst is expected to end, if it is.
    pub ends_within: Option<f64>,
    /// The rate of such a rise over the shortest span alone, where it could be one jump.
    pub sudden: f64,
    last_hour: f64,
    /// Use 20 minutes ago, if it has risen since.
    pub rising_from: Option<f64>,
    /// Seconds until a resize would finish that is put off until the next reading, with 5 minutes to spare.
    pub lead: f64,
}

impl Forecast {
    pub fn of(gauge: &Gauge) -> Self {
        let (used, total) = (gauge.used as f64, gauge.total() as f64);
        let (rises, spans) = (gauge.trend.rises.map(f64::from), Trend::SPANS.map(|span| span as f64));
        let peaks = gauge.trend.peaks.map(|peak| peak.map(f64::from));

        let daily = peaks.windows(2).filter_map(|pair| Some((pair[0]? - pair[1]?).max(0.0))).reduce(f64::min);
        let a_day = daily.unwrap_or(0.0);
        // A peak is usual once it has been reached on two days.
        let usual = peaks[0].map(|last| peaks[1].map_or(last, |before| last.min(before + a_day)));
        let unusual =
            usual.is_none_or(|usual| used - usual >= NOISE * total + (a_day / 2.0).min(2.0 * NOISE * total));

        // Use has to rise in both parts of a span, or one jump would be a burst for an hour.
        let sustained = |&span: &usize| {
            let rate = rises[span] / spans[span];
            let later = rises[span - 1] / spans[span - 1];
            let earlier = (rises[span] - rises[span - 1]) / (spans[span] - spans[span - 1]);
            later.min(earlier) >= rate / 4.0 && (rises[span] >= NOISE * total || spans[span] == HOUR)
        };
        // A shorter span is noisier, so it overrules a longer one only where it shows clearly more.
        let burst = (1..4).rev().filter(sustained).fold(0.0, |rate: f64, span| {
            let clearly = rate == 0.0 || rises[span] - rate * spans[span] >= NOISE * total;
            if clearly { rises[span] / spans[span] } else { rate }
        });

        let [_, _, twenty_minutes, hour, half_day] = rises;
        let age = if hour < 0.7 * burst * HOUR || hour == 0.0 { 0.0 } else { half_day / hour * HOUR };
        let rest = if 3.0 * twenty_minutes > BULK * total { 0.0 } else { BURST_LASTS - age };

        let gap = f64::from(gauge.trend.gap).max(spans[0]);
        let rising = twenty_minutes >= NOISE / 10.0 * total && gap <= spans[1];
        Self {
            used,
            total,
            level: used.max(usual.filter(|_| daily.is_some()).unwrap_or(0.0).min(total)),
            trend: daily.map(|daily| daily / DAY),
            settled: peaks.iter().all(Option::is_some),
            burst: if unusual { burst } else { 0.0 },
            ends_within: (age < ENDLESS).then_some(rest.clamp(SHORTEST_REST, LONGEST_REST)),
            sudden: if unusual { rises[0] / spans[0] } else { 0.0 },
            last_hour: gauge.trend.last_hour(),
            rising_from: rising.then_some(used - twenty_minutes),
            lead: Disk::RESIZE_TIME.as_secs_f64() + gap.min(DAY) + spans[0],
        }
    }

    pub fn free(&self) -> f64 {
        self.total - self.used
    }

    pub fn is_fast(&self) -> bool {
        self.rising_from.is_some() && self.burst * HOUR >= FAST * self.total
    }

    /// The best guess at the rate, for saying when something will happen.
    pub fn rate(&self) -> f64 {
        self.burst.max(self.trend.unwrap_or(self.last_hour))
    }

    /// Seconds until use reaches `amount`. `None` if that is more than a year away.
    pub fn reaches(&self, amount: f64) -> Option<f64> {
        let left = amount - self.level;
        Some(if left <= 0.0 { 0.0 } else { left / self.rate() }).filter(|&seconds| seconds <= 365.0 * DAY)
    }
}
