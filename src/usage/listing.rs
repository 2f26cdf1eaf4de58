//! The figures that a listing shows, and the moment for which they hold.

use jiff::Timestamp;

use super::ByClaim;

/// Listings share one answer for this many seconds.
const STEP: i64 = 10;
/// How many seconds a listing may go on paging through the usage that it began with.
const OLDEST: i64 = 900;
/// Growth too slow to fill a disk in a year is noise.
const HORIZON: f64 = 365.0 * 86_400.0;

/// Every claim's fill at one moment.
pub type Snapshot = ByClaim<Fill>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fill {
    pub used_bytes: i64,
    /// Above zero.
    pub filesystem_bytes: i64,
    pub seconds_until_full: Option<i64>,
}

impl Fill {
    pub(super) fn new(
        used: f64,
        size: f64,
        available: Option<f64>,
        bytes_per_second: Option<f64>,
    ) -> Option<Self> {
        // Blocks reserved for root are neither used nor of any use to the workload.
        let left = available.unwrap_or(size - used);
        let seconds = match bytes_per_second {
            _ if left <= 0.0 => Some(0.0),
            Some(rate) if rate > 0.0 => Some(left / rate).filter(|&seconds| seconds <= HORIZON),
            _ => None,
        };
        (used >= 0.0 && size >= 1.0).then(|| Self {
            used_bytes: used as i64,
            filesystem_bytes: size as i64,
            seconds_until_full: seconds.map(|seconds| seconds.round() as i64),
        })
    }

    /// The share in use, in millionths.
    pub fn fullness(&self) -> u32 {
        (self.used_bytes as f64 / self.filesystem_bytes as f64 * 1e6) as u32
    }
}

/// The time for which Prometheus is asked. Every replica gets the same figures for the same moment,
/// which keeps a listing by fullness in one order from page to page.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Moment(i64);

impl Moment {
    /// A little in the past, because a sample is stored later than it is dated.
    pub fn recent() -> Self {
        Self((Timestamp::now().as_second() - STEP / 2) / STEP * STEP)
    }

    /// Reads one from a page token. Callers cannot make it ask for any time they like.
    pub fn resume(second: i64) -> Option<Self> {
        let recent = Self::recent().0;
        ((recent - OLDEST..=recent + 6 * STEP).contains(&second) && second % STEP == 0)
            .then_some(Self(second))
    }

    pub fn second(self) -> i64 {
        self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn time_until_full_is_what_is_available_over_the_rate() {
        let seconds = |available, rate| Fill::new(60.0, 100.0, available, rate).unwrap().seconds_until_full;
        assert_eq!(seconds(Some(30.0), Some(2.0)), Some(15));
        assert_eq!(seconds(None, Some(2.0)), Some(20));
        assert_eq!(seconds(Some(0.0), Some(0.0)), Some(0));
        for rate in [None, Some(0.0), Some(-1.0), Some(1e-12)] {
            assert_eq!(seconds(Some(30.0), rate), None);
        }
        assert_eq!(Fill::new(0.0, 0.0, None, None), None);
    }

    #[test]
    fn only_a_recent_moment_can_be_resumed() {
        let recent = Moment::recent();
        assert_eq!(Moment::resume(recent.second()), Some(recent));
        for second in [recent.0 + 1, recent.0 - 2 * OLDEST, recent.0 + OLDEST, i64::MIN, i64::MAX] {
            assert_eq!(Moment::resume(second), None);
        }
    }
}
