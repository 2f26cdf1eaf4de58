//! From the need of one claim to the volume's next growth.

use std::cmp::Ordering;

use jiff::Timestamp;

use super::{
    Before, Claim, Fullest, Gauge, Grow, Hold, Limit, Reading, Settings, Trigger, Verdict, Volume, Warning,
    disk::Cadence,
    forecast::{DAY, Forecast},
    need::Need,
    room::Room,
    trust,
    why::Grounds,
};
use crate::resize::size::Size;

/// People are warned when use is this share of what the cap would hold,
const NEAR_CAP: f64 = 0.8;
/// or when the trend would fill the cap within this time. For a burst it is a day.
const NOTICE: f64 = 7.0 * DAY;

/// The bytes or the inodes of one claim.
pub(super) struct Judged<'v, 'a> {
    settings: &'v Settings,
    volume: &'v Volume<'a>,
    claim: &'a Claim<'a>,
    reading: &'a Reading,
    inodes: bool,
    cadence: Cadence,
    need: Need,
    now: Timestamp,
}

impl<'v, 'a> Judged<'v, 'a> {
    pub fn gauges(
        settings: &'v Settings,
        volume: &'v Volume<'a>,
        claim: &'a Claim<'a>,
        reading: &'a Reading,
        now: Timestamp,
    ) -> impl Iterator<Item = Self> {
        let cadence = volume.disk.cadence(volume.growths, claim.capacity, now);
        let judge = |gauge: &Gauge, percent, inodes| {
            let need = Need::of(gauge, percent, &cadence);
            Self { settings, volume, claim, reading, inodes, cadence, need, now }
        };
        let inodes = reading.inodes.filter(|gauge| trust::growth_adds_inodes(gauge, volume.growths));
        let inodes = inodes.map(|gauge| judge(&gauge, settings.inodes_threshold_percent, true));
        inodes.into_iter().chain([judge(&reading.bytes, settings.threshold_percent, false)])
    }

    /// The greater is the one that is due sooner, then the one that wants more, then the fuller.
    pub fn compare(&self, other: &Self) -> Ordering {
        let key = |it: &Self| {
            let Forecast { used, total, .. } = it.need.forecast;
            let wanted = if it.need.is_due() { it.wanted(0.0, 0.0) } else { Size::ZERO };
            (-it.need.due_in.unwrap_or(f64::MAX), it.need.imminent, wanted, used / total)
        };
        key(self).partial_cmp(&key(other)).unwrap_or(Ordering::Equal)
    }

    pub fn next(&self) -> (Verdict, Option<Grow>) {
        let Some(due_in) = self.need.due_in else { return (Verdict::Hold(Hold::EnoughRoom), None) };
        let (window_in, next_window_in) = self.windows();
        // An open window is used for what would fall due before the next one.
        let due = self.need.is_due() || window_in == 0.0 && self.need.is_due_at_trend_within(next_window_in);
        let for_window = if self.need.is_urgent(window_in) { 0.0 } else { window_in };
        // EBS may have finished sooner than is typical, so a disk that is about to be full is asked anyway.
        let for_disk = self.cadence.rationed_for().max(self.cadence.optimizing_for);
        let busy = self.cadence.rationed_for() > 0.0 || for_disk > 0.0 && !self.need.imminent;

        let wait = if due { for_window.max(for_disk) } else { due_in.max(for_disk) };
        let grow = self.fit(self.wanted(wait, next_window_in));
        let hold = match grow {
            _ if !due => Hold::EnoughRoom,
            Err(hold) => hold,
            Ok(_) if busy => Hold::DiskBusy,
            Ok(_) if for_window > 0.0 => Hold::OutsideWindow,
            Ok(grow) => return (Verdict::Grow, Some(grow)),
        };
        (Verdict::Hold(hold), grow.ok().map(|grow| Grow { at: self.expected(wait), ..grow }))
    }

    /// Seconds until the window is open, and until the opening after that. Zero without a window.
    fn windows(&self) -> (f64, f64) {
        let Some(window) = &self.settings.window else { return (0.0, 0.0) };
        let mut opens = window.openings(self.now).map(|(opens, _)| opens.duration_since(self.now));
        let mut next = || opens.next().map_or(0.0, |wait| wait.as_secs_f64().max(0.0));
        (next(), next())
    }

    /// A growth that falls due in `seconds` is made in the last window before that.
    fn expected(&self, seconds: f64) -> Timestamp {
        let due = self.after(seconds);
        let window = self.settings.window.as_ref().filter(|_| !self.need.is_due());
        let openings = window.into_iter().flat_map(|window| window.openings(self.after(seconds - 7.0 * DAY)));
        let last = openings.map(|(opens, _)| opens).take_while(|&opens| opens <= due).last();
        last.filter(|&opens| opens > self.now).unwrap_or(due)
    }

    fn wanted(&self, wait: f64, at_least: f64) -> Size {
        let size = self.claim.capacity;
        let lasts = self.settings.lasts.as_secs_f64().max(at_least - wait);
        let needed = size.bytes() as f64 * self.need.factor(wait, lasts, &self.cadence);
        Size::from_bytes(needed as u128).max(size.plus(self.settings.min_step.of(size).max(Size::MI)))
    }

    fn largest(&self) -> Size {
        self.volume.claims.iter().map(Claim::size).max().unwrap_or_default()
    }

    fn room(&self) -> Room {
        Room::of(self.settings, self.volume, self.claim.capacity, self.largest())
    }

    /// Takes what fits. A plan gives every claim one size, so that cannot be less than the largest has.
    fn fit(&self, wanted: Size) -> Result<Grow, Hold> {
        let Room { step: (limit, most), unit, .. } = self.room();
        let wanted = wanted.round_up(unit).max(self.largest());
        let to = wanted.min(most);
        if to <= self.claim.capacity || to < self.largest() {
            return Err(Hold::Limited(limit));
        }
        if self.settings.monthly_budget_usd.is_some() && self.volume.usd_per_gib.is_none() {
            return Err(Hold::NoPrice);
        }
        let growing = self.volume.claims.iter().filter(|claim| claim.capacity < to);
        let added: Size = growing.clone().map(|claim| to.minus(claim.size())).sum();
        let gib = added.bytes() as f64 / Size::GI.bytes() as f64;
        let usable = |claim: &Claim| {
            // A claim whose figures are missing or stale is taken to have the same overhead as this one.
            let scaled = u128::from(self.reading.bytes.total()) * u128::from(claim.capacity)
                / u128::from(self.claim.capacity);
            let own = claim.reading.map_or(0, |reading| reading.bytes.total().into());
            Size::from_bytes(if own <= u128::from(claim.capacity) { scaled.max(own) } else { scaled })
        };
        Ok(Grow {
            to,
            at: self.now,
            trigger: if self.inodes { Trigger::Inodes } else { self.need.trigger },
            limited_by: (to < wanted).then_some(limit),
            added_monthly_usd: self.volume.usd_per_gib.map(|price| (price * gib * 100.0).round() / 100.0),
            before: Before {
                capacity: growing.clone().map(|claim| claim.capacity).max().unwrap_or_default(),
                usable: growing.map(usable).max().unwrap_or_default(),
                inodes: self.reading.inodes.map(|gauge| (gauge.total(), gauge.free)),
            },
        })
    }

    pub fn warning(&self, verdict: Verdict, next: Option<Grow>) -> Option<Warning> {
        let forecast = &self.need.forecast;
        let (limit, cap) = self.room().cap;
        let size = self.claim.capacity;
        let holds = forecast.total * cap.max(size).bytes() as f64 / size.bytes() as f64;
        let full_in = forecast.reaches(holds);
        let full_at = full_in.map(|seconds| self.after(seconds));
        if matches!(verdict, Verdict::Hold(Hold::Limited(limit)) if limit != Limit::MaxStep) {
            return Some(Warning::AtCap { limit, cap, full_at });
        }
        let near = forecast.level >= holds * NEAR_CAP.min(self.need.threshold - 0.1).max(0.3)
            || forecast.level + forecast.trend.unwrap_or(0.0) * NOTICE >= holds
            || forecast.used + forecast.burst * DAY >= holds
            || self.need.is_due() && next.is_some_and(|grow| grow.to >= cap);
        near.then_some(Warning::NearCap { limit, cap, full_at })
    }

    pub fn fullest(&self) -> Fullest<'a> {
        let (bytes, forecast) = (&self.reading.bytes, &self.need.forecast);
        Fullest {
            claim: self.claim.name,
            used: Size::from_bytes(bytes.used.into()),
            usable: Size::from_bytes(bytes.total().into()),
            share: bytes.share(),
            inodes_share: self.reading.inodes.filter(|gauge| gauge.total() > 0).map(|gauge| gauge.share()),
            full_at: forecast.reaches(forecast.total).map(|seconds| self.after(seconds)),
        }
    }

    pub fn grounds(&self) -> Grounds {
        let forecast = &self.need.forecast;
        Grounds {
            now: self.now,
            inodes: self.inodes,
            threshold: self.need.threshold,
            rate: forecast.rate(),
            bursting: forecast.burst > 2.0 * forecast.trend.unwrap_or(0.0),
            early_for_window: !self.need.is_due(),
        }
    }

    fn after(&self, seconds: f64) -> Timestamp {
        Timestamp::from_second(self.now.as_second().saturating_add(seconds.ceil() as i64))
            .unwrap_or(Timestamp::MAX)
    }
}
