//! What a policy can tune, and the defaults.

use jiff::{
    SignedDuration, Timestamp,
    civil::{Time, Weekday},
    tz::TimeZone,
};

use crate::resize::size::Size;

#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    pub max_size: Size,
    /// A volume grows when this share of its bytes is in use. At most [`Self::THRESHOLD_PERCENT`].
    pub threshold_percent: u8,
    pub inodes_threshold_percent: u8,
    /// How long a step should last at the trend.
    pub lasts: SignedDuration,
    pub min_step: Step,
    pub max_step: Option<Step>,
    /// The most that the policy's growths of the last 30 days may add to the monthly bill.
    pub monthly_budget_usd: Option<f64>,
    /// Growth that is not urgent waits for this.
    pub window: Option<Window>,
}

impl Settings {
    /// The default, and the highest that a policy may set.
    pub const THRESHOLD_PERCENT: u8 = 90;
    pub const LASTS: SignedDuration = SignedDuration::from_hours(24);
    pub const MIN_STEP: Step = Step::Percent(4);

    pub fn new(max_size: Size) -> Self {
        Self {
            max_size,
            threshold_percent: Self::THRESHOLD_PERCENT,
            inodes_threshold_percent: Self::THRESHOLD_PERCENT,
            lasts: Self::LASTS,
            min_step: Self::MIN_STEP,
            max_step: None,
            monthly_budget_usd: None,
            window: None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Bytes(Size),
    /// Of the volume's size.
    Percent(u32),
}

impl Step {
    pub fn of(self, size: Size) -> Size {
        match self {
            Self::Bytes(bytes) => bytes,
            Self::Percent(percent) => Size::from_bytes(u128::from(size) * u128::from(percent) / 100),
        }
    }
}

/// Hours of the day. An `end` that is not after `start` is on the next day.
#[derive(Clone, Debug, PartialEq)]
pub struct Window {
    /// The days on which it opens. Empty means every day.
    pub days: Vec<Weekday>,
    pub start: Time,
    pub end: Time,
    pub zone: TimeZone,
}

impl Window {
    /// The openings that have not closed by `now`, each with its close, in order.
    pub(super) fn openings(&self, now: Timestamp) -> impl Iterator<Item = (Timestamp, Timestamp)> {
        let yesterday = self.zone.to_datetime(now).date().yesterday().ok();
        std::iter::successors(yesterday, |day| day.tomorrow().ok())
            .take(16)
            .filter(|day| self.days.is_empty() || self.days.contains(&day.weekday()))
            .filter_map(|day| {
                let last_day = if self.end > self.start { day } else { day.tomorrow().ok()? };
                let opens = self.zone.to_timestamp(day.to_datetime(self.start)).ok()?;
                Some((opens, self.zone.to_timestamp(last_day.to_datetime(self.end)).ok()?))
            })
            .filter(move |&(_, closes)| closes > now)
    }
}
