//! What was decided.

use jiff::Timestamp;

use super::{Before, Limit, why::Grounds};
use crate::resize::size::Size;

/// `why()` puts it in one sentence, with the figures.
#[derive(Clone, Debug, PartialEq)]
pub struct Decision<'a> {
    pub verdict: Verdict,
    /// The growth to ask for now, or else the one that is expected. `None` if none is in sight or possible.
    pub next: Option<Grow>,
    /// The claim by which the volume was judged. `None` if no claim has usable figures.
    pub fullest: Option<Fullest<'a>>,
    /// How many claims in use have no usable figures. The others can still make the volume grow.
    pub claims_without_figures: usize,
    pub warning: Option<Warning>,
    pub(super) grounds: Grounds,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// Ask for `next` now.
    Grow,
    Hold(Hold),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hold {
    /// Nothing is needed yet.
    EnoughRoom,
    /// A growth is under way.
    Resizing,
    NoFigures,
    /// The figures are old, or do not show the last growth yet.
    StaleFigures,
    /// The filesystem is larger than the claim, as with a directory on a node, so growing frees nothing.
    SharedFilesystem,
    /// Growth is due, and EBS takes no modification yet.
    DiskBusy,
    /// Growth is due, is not urgent, and waits for the window.
    OutsideWindow,
    /// Growth is due, and this leaves no room for any.
    Limited(Limit),
    /// Growth is due, and the policy has a budget but the disk no known price.
    NoPrice,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Grow {
    pub to: Size,
    /// Now, if the verdict is to grow.
    pub at: Timestamp,
    pub trigger: Trigger,
    /// What made it smaller than was wanted.
    pub limited_by: Option<Limit>,
    /// For all claims together.
    pub added_monthly_usd: Option<f64>,
    pub before: Before,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trigger {
    Threshold,
    /// It would be full within days at its trend, or before a later resize could finish.
    FillingFast,
    Inodes,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Fullest<'a> {
    pub claim: &'a str,
    pub used: Size,
    /// Used plus free.
    pub usable: Size,
    /// Of bytes, from 0 to 1.
    pub share: f64,
    pub inodes_share: Option<f64>,
    /// When it would be full if it never grew.
    pub full_at: Option<Timestamp>,
}

/// The volume is running out of room to grow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Warning {
    /// `full_at` is when it would be full at the largest size that `limit` allows.
    NearCap { limit: Limit, cap: Size, full_at: Option<Timestamp> },
    /// It needs to grow, and cannot.
    AtCap { limit: Limit, cap: Size, full_at: Option<Timestamp> },
}
