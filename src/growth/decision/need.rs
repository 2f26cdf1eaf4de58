//! When one gauge of one claim calls for growth, and for how much, if nothing stood in the way.

use super::{
    Gauge, Trigger,
    disk::Cadence,
    forecast::{DAY, Forecast, HOUR},
};

/// A volume keeps room for this long at its trend, because a day's growth often comes in one batch.
const RESERVE: f64 = 3.0 * DAY;
/// As a share of the disk.
const LARGEST_RESERVE: f64 = 0.25;
/// A burst may speed up by this factor while the disk takes no modification.
const MARGIN: f64 = 1.05;
/// The most that a burst is expected to add within one step, as a multiple of the disk.
const LARGEST_BURST: f64 = 2.0;
/// The same where the rate is unknown: after one jump, or because a full disk hides the demand.
const BLIND_STEP: f64 = 0.5;
/// A step holds a burst until the disk can be modified again wherever that takes no more than this share.
const CHEAP: f64 = 0.25;
/// Any step leaves this share below the threshold for each hour that it locks the disk, as a burst may begin then.
const ROOM_AN_HOUR: f64 = 0.01;
const LARGEST_ROOM: f64 = 0.12;
/// How far past the threshold a fast rise may go where modifications are scarce, as a share of the disk.
/// A step that is sized on a burst's first minutes is too small, and the burst may also end meanwhile.
const GRACE: f64 = 0.06;
/// The grace ends when the disk would be full within this time.
const GRACE_ENDS: f64 = 0.4 * HOUR;

#[derive(Clone, Copy, Debug)]
pub(super) struct Need {
    pub forecast: Forecast,
    pub threshold: f64,
    pub trigger: Trigger,
    /// Seconds until growth is due. Zero if it is.
    pub due_in: Option<f64>,
    /// Whether it will be full before a resize could finish that is put off now.
    pub imminent: bool,
}

impl Need {
    pub fn of(gauge: &Gauge, threshold_percent: u8, cadence: &Cadence) -> Self {
        let forecast = Forecast::of(gauge);
        let Forecast { used, total, lead, .. } = forecast;
        let threshold = f64::from(threshold_percent.max(1)) / 100.0;
        let mark = total * f64::from(threshold_percent) / 100.0;
        let past = used >= mark;
        let rate = if past { forecast.burst.max(forecast.sudden) } else { forecast.burst };
        let imminent = forecast.free() <= rate * lead;

        let grace = cadence.is_scarce()
            && !imminent
            && used < mark + GRACE * total
            && forecast.free() > forecast.burst * GRACE_ENDS
            && (forecast.is_fast() || forecast.rising_from.is_some_and(|from| from < mark));
        let reserve_mark = total - reserve(&forecast);
        let (trigger, due_in) = match past {
            true => (Trigger::Threshold, Some(if grace { lead } else { 0.0 })),
            false if imminent || used >= reserve_mark => (Trigger::FillingFast, Some(0.0)),
            false => {
                let trigger = if reserve_mark < mark { Trigger::FillingFast } else { Trigger::Threshold };
                (trigger, forecast.reaches(mark.min(reserve_mark)).map(|seconds| seconds.max(lead)))
            }
        };
        Self { forecast, threshold, trigger, due_in, imminent }
    }

    pub fn is_due(&self) -> bool {
        self.due_in == Some(0.0)
    }

    /// A burst does not count. No step is meant to hold one for days, so it would be due again at once.
    pub fn is_due_at_trend_within(&self, seconds: f64) -> bool {
        let Forecast { level, total, trend, .. } = self.forecast;
        let mark = (total * self.threshold).min(total - reserve(&self.forecast));
        seconds > 0.0 && trend.is_some_and(|trend| level + trend * seconds > mark)
    }

    /// Whether it cannot wait this many seconds for a window.
    pub fn is_urgent(&self, wait: f64) -> bool {
        let Forecast { used, total, lead, .. } = self.forecast;
        let halfway = total * (1.0 + self.threshold) / 2.0;
        self.imminent
            || used >= halfway
            || self.forecast.reaches(total).is_some_and(|full| full <= wait + lead)
    }

    /// By what factor to grow the disk after `wait` seconds, so that the step lasts for `lasts` seconds.
    pub fn factor(&self, wait: f64, lasts: f64, cadence: &Cadence) -> f64 {
        let Forecast { used, total, level, burst, lead, .. } = self.forecast;
        let for_trend = {
            let later = level + self.forecast.trend.unwrap_or(0.0) * (wait + lasts.max(cadence.locked_after));
            // The largest reserve is a share of the grown disk.
            let with_reserve = (later + wanted_reserve(&self.forecast)).min(later / (1.0 - LARGEST_RESERVE));
            (later / self.threshold).max(with_reserve)
        };
        let (stride, locked) = cadence.for_burst(self.forecast.ends_within);
        let grows_at = self.threshold + if cadence.is_scarce() { GRACE } else { 0.0 };
        let for_burst = |rate: f64, most: f64| {
            let after = |seconds: f64| used + (rate * (wait + seconds)).min(most * total);
            let whole_lock = after((cadence.locked_after + lead) * MARGIN).min(used + CHEAP * total);
            (after(stride) / grows_at).max(after((locked + lead) * MARGIN)).max(whole_lock)
        };
        let for_jump = if self.imminent { for_burst(self.forecast.sudden, BLIND_STEP) } else { 0.0 };
        let if_full = if self.forecast.free() < total / 1000.0 { total * (1.0 + BLIND_STEP) } else { 0.0 };
        let for_lock =
            level / self.threshold * (1.0 + (ROOM_AN_HOUR * cadence.locked_after / HOUR).min(LARGEST_ROOM));
        for_trend.max(for_lock).max(for_burst(burst, LARGEST_BURST)).max(for_jump).max(if_full) / total
    }
}

fn wanted_reserve(forecast: &Forecast) -> f64 {
    forecast.trend.filter(|_| forecast.settled).unwrap_or(0.0) * RESERVE
}

fn reserve(forecast: &Forecast) -> f64 {
    wanted_reserve(forecast).min(LARGEST_RESERVE * forecast.total)
}
