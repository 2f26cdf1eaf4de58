//! Whether a volume grows, and by how much. Pure: no client, no clock, no `async`.
//!
//! The service and the backtest both call [`decide`].

mod input;
mod outcome;
mod reading;
mod settings;

use jiff::Timestamp;

pub use self::{
    input::{Claim, Disk, Growth, Limit, Volume},
    outcome::{Decision, Fullest, Grow, Hold, Trigger, Verdict, Warning},
    reading::{Gauge, Reading, Trend},
    settings::{Settings, Step, Window},
};
