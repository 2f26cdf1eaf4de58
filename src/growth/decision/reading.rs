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

/// How use has moved. The default knows nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Trend {}
