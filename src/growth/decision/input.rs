//! What the decision knows of a volume.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Disk, Reading};
use crate::resize::size::Size;

#[derive(Clone, Copy, Debug)]
pub struct Volume<'a> {
    /// Every claim that a plan would grow.
    pub claims: &'a [Claim<'a>],
    /// Oldest first, whoever asked: those of the last 24 hours, and the latest one however old.
    pub growths: &'a [Growth],
    pub disk: Disk,
    /// Sizes that the volume may not pass, besides the policy's own `max_size`.
    pub ceilings: &'a [(Limit, Size)],
    /// What the quotas let all claims together add to their requests.
    pub quota_room: Option<Size>,
    /// The monthly price of one GiB of one claim.
    pub usd_per_gib: Option<f64>,
    /// What counts against the policy's budget already.
    pub spent_usd: f64,
}

#[derive(Clone, Copy, Debug)]
pub struct Claim<'a> {
    pub name: &'a str,
    pub requested: Size,
    pub capacity: Size,
    /// Whether a replica needs it. One that a scale-down left has no figures, and none are missed.
    pub in_use: bool,
    /// When its capacity was last written, whoever grew it.
    pub capacity_time: Option<Timestamp>,
    pub reading: Option<&'a Reading>,
}

impl Claim<'_> {
    pub(super) fn size(&self) -> Size {
        self.requested.max(self.capacity)
    }
}

/// A plan that changed the volume's disks, or may still.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Growth {
    pub asked: Timestamp,
    /// `None` while it is under way.
    pub ended: Option<Timestamp>,
    pub to: Size,
    /// Set if a policy asked for it.
    pub before: Option<Before>,
}

/// A claim as it was when a policy grew it. Stored with the plan, to tell later figures from earlier ones.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Before {
    pub capacity: Size,
    /// Used plus free bytes.
    pub usable: Size,
    /// All of its inodes, and the free ones.
    pub inodes: Option<(u64, u64)>,
}

/// What leaves a volume less than it wants.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    /// The policy's `maxSize`.
    MaxSize,
    /// The service's `--max-size`, a LimitRange, or another bound that an administrator set.
    Administrator,
    /// The largest disk of its type.
    DiskType,
    /// The policy's `maxStep`, or the most that the service allows in one step. The next step can go further.
    MaxStep,
    Quota,
    Budget,
}
