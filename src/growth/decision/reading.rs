//! A claim's figures: the same summary, whether it comes from Prometheus, a kubelet or a file.

use jiff::Timestamp;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Reading {
    pub taken: Timestamp,
    /// With the blocks that are reserved for root.
    pub filesystem_bytes: u64,
    pub bytes: Gauge,
    /// `None` if the filesystem reports none.
    pub inodes: Option<Gauge>,
}

/// Bytes or inodes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Gauge {
    pub used: u64,
    /// What the workload can still take.
    pub free: u64,
    pub trend: Trend,
}

impl Gauge {
    pub(super) fn total(&self) -> u64 {
        self.used.saturating_add(self.free)
    }

    /// As `df` counts it, from 0 to 1.
    pub(super) fn share(&self) -> f64 {
        self.used as f64 / self.total().max(1) as f64
    }
}

/// How use has moved. The default knows nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Trend {
    /// By how much use has risen over each of [`Self::SPANS`]. Zero if it fell, or if that is unknown.
    pub rises: [f32; 5],
    /// The highest use in each of four periods of 24 hours, the latest first. That one ends with the last
    /// whole [`Self::BLOCK`].
    pub peaks: [Option<f32>; Self::DAYS],
    /// Seconds since the reading before, if readings are further apart than the shortest span. Else zero.
    pub gap: u32,
}

impl Trend {
    /// In seconds.
    pub const SPANS: [i64; 5] = [300, 600, 1200, 3600, 12 * 3600];
    pub const DAYS: usize = 4;
    /// Peaks move on only this often, in seconds, since Prometheus has to read days of samples for them.
    pub const BLOCK: i64 = 6 * 3600;

    /// The last hour's rise, a second.
    pub fn last_hour(&self) -> f64 {
        f64::from(self.rises[3]) / Self::SPANS[3] as f64
    }

    /// The number of the block that holds a second. Like a range in PromQL, a block includes its end.
    pub fn block(second: i64) -> i64 {
        (second - 1).div_euclid(Self::BLOCK)
    }
}
