//! An EBS disk as EC2 describes it, and EC2's answers.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// A validated volume id. It holds no wildcard, so it is safe in an EC2 filter.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct DiskId(String);

impl DiskId {
    /// Takes `vol-…`, `aws:///vol-…` and `aws://<zone>/vol-…`.
    pub fn parse(handle: &str) -> Option<Self> {
        let id = match handle.strip_prefix("aws://") {
            Some(rest) => rest.split_once('/')?.1,
            None => handle,
        };
        let digits = id.strip_prefix("vol-")?;
        let valid = (1..=32).contains(&digits.len())
            && digits.bytes().all(|b| matches!(b, b'0'..=b'9' | b'a'..=b'f'));
        valid.then(|| Self(id.to_owned()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for DiskId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// A type and performance. `None` keeps what the disk has.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settings {
    pub volume_type: Option<String>,
    pub iops: Option<u32>,
    pub throughput: Option<u32>,
}

/// The arguments of one ModifyVolume call.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Change {
    pub gib: Option<u64>,
    pub settings: Settings,
}

/// What a disk is, or what a modification makes of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shape {
    pub gib: u64,
    pub volume_type: String,
    pub iops: Option<u32>,
    pub throughput: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Disk {
    pub shape: Shape,
    pub multi_attach: bool,
    /// The ratio that the CSI driver restores whenever it is asked to grow the disk, from the disk's tags.
    pub iops_per_gib: Option<u32>,
    /// The most recent one; EC2 keeps no other.
    pub modification: Option<Modification>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Modification {
    pub state: ModificationState,
    pub original: Shape,
    pub target: Shape,
    /// A modification has no id; this is the nearest thing.
    pub start_time: Option<Timestamp>,
    pub percent: u8,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ModificationState {
    /// Also any state that this release does not know.
    Modifying,
    Optimizing,
    Completed,
    Failed,
}

/// Why a call to EC2 did not succeed. The text is EC2's code and message.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    /// The disk has had its modifications for the day.
    #[error("{text}")]
    RateLimit { text: String, until: Option<Timestamp> },
    /// Another modification, or the disk's state, stands in the way.
    #[error("{0}")]
    Busy(String),
    #[error("{0}")]
    Throttled(String),
    /// A regional quota.
    #[error("{0}")]
    Quota(String),
    /// IAM refuses the action, which the text names.
    #[error("{0}")]
    Denied(String),
    #[error("{0}")]
    NotFound(String),
    /// EC2 will never take these arguments.
    #[error("{0}")]
    Invalid(String),
    /// The call certainly changed nothing, and may work later: no credentials, no connection.
    #[error("{0}")]
    Unavailable(String),
    /// The call may have been carried out: a timeout, a lost reply, a server error.
    #[error("{0}")]
    Unknown(String),
}
