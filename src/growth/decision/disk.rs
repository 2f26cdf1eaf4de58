//! When a disk can be modified again, and so how long a step has to last.

use jiff::{SignedDuration, Timestamp};

use super::{
    Growth,
    forecast::{DAY, HOUR},
};
use crate::resize::size::Size;

const MOST: usize = Disk::EBS_MODIFICATIONS_A_DAY;
/// Each step of one burst is meant to last this many times as long as the one before, since most bursts
/// are short.
const ESCALATION: f64 = 1.4;
/// How long a step of a burst lasts where the next can follow at any time.
const FREE_STRIDE: f64 = 2.0 * HOUR;

/// How often a disk can be modified.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Disk {
    /// Four times in 24 hours, and not while the last modification is being optimized.
    Ebs,
    /// At any time.
    Other,
}

/// Times are in seconds. The default is a disk without limits.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Cadence {
    /// Until the last modification has probably been optimized.
    pub optimizing_for: f64,
    /// How long the disk takes no modification after the next one.
    pub locked_after: f64,
    /// Until each of the last four modifications stops counting, the oldest first.
    expiry: [f64; MOST],
}

impl Disk {
    /// From asking for a size until it can be used.
    pub const RESIZE_TIME: SignedDuration = SignedDuration::from_mins(5);
    pub const EBS_MODIFICATIONS_A_DAY: usize = 4;

    /// Seconds from one modification until EBS takes the next. AWS's typical figure is 6 hours for each TiB
    /// that the disk had, and at least 30 minutes.
    pub fn ebs_busy_for(had: Size) -> f64 {
        let tib = had.bytes() as f64 / Size::from_gib(1024).bytes() as f64;
        Self::RESIZE_TIME.as_secs_f64() + (6.0 * HOUR * tib).max(HOUR / 2.0)
    }

    pub(super) fn cadence(self, growths: &[Growth], size: Size, now: Timestamp) -> Cadence {
        if self == Self::Other {
            return Cadence::default();
        }
        // A plan may have waited, so its end says more about the modification's time than its start.
        let age = |growth: &Growth| {
            let ended = growth.ended.map(|ended| ended.as_second() - Self::RESIZE_TIME.as_secs());
            (now.as_second() - growth.asked.as_second().max(ended.unwrap_or(i64::MIN))) as f64
        };
        let mut expiry = [0.0; MOST];
        for (expiry, growth) in expiry.iter_mut().rev().zip(growths.iter().rev()) {
            *expiry = (DAY + 1.0 - age(growth)).max(0.0);
        }
        let busy =
            |last: &Growth| Self::ebs_busy_for(last.before.map_or(last.to, |it| it.capacity)) - age(last);
        Cadence {
            optimizing_for: growths.last().map_or(0.0, busy).max(0.0),
            locked_after: Self::ebs_busy_for(size).max(expiry[1] - expiry[0]),
            expiry,
        }
    }
}

impl Cadence {
    pub fn is_scarce(&self) -> bool {
        self.locked_after > 0.0
    }

    /// Until EBS's daily limit allows another modification.
    pub fn rationed_for(&self) -> f64 {
        self.expiry[0]
    }

    /// For how long the next step should put off the one after it, and for how long it must hold the burst.
    pub fn for_burst(&self, ends_within: Option<f64>) -> (f64, f64) {
        let left = self.expiry.iter().filter(|&&expiry| expiry == 0.0).count();
        let first_of = |steps: usize| (ESCALATION - 1.0) / (ESCALATION.powi(steps as i32) - 1.0);
        match ends_within {
            _ if !self.is_scarce() => (FREE_STRIDE, 0.0),
            // One modification is kept back, in case the burst does not end.
            Some(seconds) if left > 1 => (seconds * first_of(left - 1), self.locked_after.min(seconds)),
            // There is one modification until the second oldest expires, two until the third, and so on.
            _ => {
                let until =
                    |steps: usize| self.expiry.get(steps).map_or(DAY, |expiry| expiry - self.expiry[0]);
                (
                    (1..=MOST).map(|steps| until(steps) * first_of(steps)).fold(0.0, f64::max),
                    self.locked_after,
                )
            }
        }
    }
}
