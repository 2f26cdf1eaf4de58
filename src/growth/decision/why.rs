//! A decision in words. They are made only when asked for, since most decisions are never read.

use jiff::Timestamp;

use super::{
    Decision, Grow, Hold, Limit, Verdict, Warning,
    forecast::{DAY, HOUR},
};
use crate::units;

/// The figures behind a decision that only its sentence needs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Grounds {
    pub now: Timestamp,
    /// Whether the rest is about inodes.
    pub inodes: bool,
    pub threshold: f64,
    /// A second.
    pub rate: f64,
    pub bursting: bool,
    pub early_for_window: bool,
}

impl Grounds {
    pub fn unknown(now: Timestamp) -> Self {
        Self { now, inodes: false, threshold: 0.0, rate: 0.0, bursting: false, early_for_window: false }
    }
}

impl Decision<'_> {
    /// One sentence, with the figures.
    pub fn why(&self) -> String {
        let hold = match self.verdict {
            Verdict::Grow => None,
            Verdict::Hold(hold) => Some(hold),
        };
        let outcome = match (hold, self.next) {
            (Some(Hold::Resizing), _) => return "A resize is under way.".into(),
            (Some(Hold::NoFigures), _) => return "No claim has figures, so nothing grows.".into(),
            (Some(Hold::StaleFigures), _) => {
                return "The figures are old or do not show the volume's present size, so nothing grows."
                    .into();
            }
            (Some(Hold::SharedFilesystem), _) => {
                return "The filesystem is larger than the claim, so growing the claim would free nothing."
                    .into();
            }
            (Some(Hold::Limited(limit)), _) => format!("but {} leaves no room to grow", name(limit)),
            (Some(Hold::NoPrice), _) => "but the policy has a budget and the disk's price is unknown".into(),
            (None, Some(grow)) if self.grounds.early_for_window => {
                format!("so it grows to {} while the window is open", target(grow))
            }
            (None, Some(grow)) => format!("so it grows to {}", target(grow)),
            (Some(hold), Some(grow)) => {
                let (target, wait) = (target(grow), self.until(grow.at));
                match hold {
                    Hold::DiskBusy => {
                        format!("but EBS takes no change for about {wait}, and then it grows to {target}")
                    }
                    Hold::OutsideWindow => format!("so when the window opens in {wait} it grows to {target}"),
                    _ => format!("so in about {wait} it will grow to {target}"),
                }
            }
            (_, None) => "and no growth is in sight".into(),
        };
        let missing = match self.claims_without_figures {
            0 => String::new(),
            1 => "; 1 other claim has no usable figures".into(),
            count => format!("; {count} other claims have no usable figures"),
        };
        format!("{}, {outcome}{missing}.", self.state())
    }

    /// The warning in one sentence, with what to do.
    pub fn warning_text(&self) -> Option<String> {
        let (standing, limit, cap, full_at) = match self.warning? {
            Warning::NearCap { limit, cap, full_at } => ("can grow only to", limit, cap, full_at),
            Warning::AtCap { limit, cap, full_at } => ("cannot grow past", limit, cap, full_at),
        };
        let full = match full_at {
            Some(at) if at > self.grounds.now => {
                format!(", where it will be full in about {}", self.until(at))
            }
            _ => String::new(),
        };
        let remedy = if limit == Limit::DiskType { "move to another disk type" } else { "raise that limit" };
        let (state, limit) = (self.state(), name(limit));
        Some(format!("{state}, and under {limit} it {standing} {cap}{full}; {remedy} or free some space."))
    }

    fn state(&self) -> String {
        let Some(fullest) = self.fullest else { return "No claim has figures".into() };
        let Grounds { inodes, threshold, rate, bursting, .. } = self.grounds;
        let threshold = format!("threshold {:.0}%", threshold * 100.0);
        // Rounded down, so that a claim below its threshold never reads as being at it.
        let percent = |share: f64| (share * 100.0 + 1e-9).floor();
        let fill = match fullest.inodes_share.filter(|_| inodes) {
            Some(share) => format!("has used {}% of its inodes ({threshold})", percent(share)),
            None => {
                let [used, usable] = [fullest.used, fullest.usable].map(|size| units::rounded(size.bytes()));
                format!("is {}% full ({used} of {usable}, {threshold})", percent(fullest.share))
            }
        };
        let (amount, period) = if bursting { (rate * HOUR, "an hour") } else { (rate * DAY, "a day") };
        let pace = match amount as i64 {
            0 => String::new(),
            amount if inodes => format!(" and gains {amount} {period}"),
            amount => format!(" and gains {} {period}", units::rounded(amount)),
        };
        format!("Claim {} {fill}{pace}", fullest.claim)
    }

    fn until(&self, time: Timestamp) -> String {
        units::span(time.as_second() - self.grounds.now.as_second())
    }
}

fn target(grow: Grow) -> String {
    match grow.limited_by {
        Some(limit) => format!("{}, which is all that {} allows", grow.to, name(limit)),
        None => grow.to.to_string(),
    }
}

fn name(limit: Limit) -> &'static str {
    match limit {
        Limit::MaxSize => "the policy's maxSize",
        Limit::Administrator => "the administrator's limit",
        Limit::DiskType => "the disk type's largest size",
        Limit::MaxStep => "the largest step",
        Limit::Quota => "the namespace's quota",
        Limit::Budget => "the monthly budget",
    }
}
