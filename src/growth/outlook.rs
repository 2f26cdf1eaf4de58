//! What a policy makes of one volume: the same for listings, the policy's status and notifications.

use std::{collections::HashMap, sync::Arc};

use jiff::Timestamp;

use super::decision::Grow;
use crate::{
    notify::Condition,
    resize::{cluster::VolumeRef, reason::plain, size::Size},
};

pub type Outlooks = HashMap<VolumeRef, Outlook>;

#[derive(Clone, Debug)]
pub struct Outlook {
    pub policy: Arc<str>,
    pub overridden: Vec<Arc<str>>,
    pub only_recommends: bool,
    /// The least of the caps that policies and the service set.
    pub max_size: Size,
    pub state: State,
    pub message: String,
    pub next: Option<Grow>,
    /// It is nearly full, or will be full before its next growth.
    pub is_running_out: bool,
    /// What people should hear of.
    pub warnings: Vec<(Condition, String)>,
    pub decided: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
#[cfg_attr(test, derive(strum::VariantNames))]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub enum State {
    // What holds a volume back, the gravest first.
    InvalidPolicy,
    AtMaxSize,
    AtQuota,
    AtBudget,
    Refused,
    NoPrice,
    RetryingLater,
    ResizePending,
    NoFigures,
    SharedFilesystem,
    OtherAutoscaler,
    DiskBusy,
    StaleFigures,
    OutsideWindow,
    // The ordinary course.
    Recommended,
    Due,
    Growing,
    NotInUse,
    EnoughRoom,
}

impl State {
    pub fn is_held(self) -> bool {
        self < Self::Recommended
    }
}

impl Outlook {
    pub fn set(&mut self, state: State, message: impl AsRef<str>) {
        (self.state, self.message) = (state, plain(message.as_ref()));
    }

    /// Tells people what the state says.
    pub fn warn(&mut self, condition: Condition) {
        self.warnings.push((condition, self.message.clone()));
    }
}

pub fn warning_reason(condition: Condition) -> &'static str {
    match condition {
        Condition::NearCap => "NEAR_CAP",
        Condition::AtCap => "AT_CAP",
        Condition::NoFigures => "NO_FIGURES",
        Condition::Blocked => "BLOCKED",
    }
}

#[cfg(test)]
mod tests {
    use strum::VariantNames;

    #[test]
    fn the_api_reference_and_the_manual_name_every_state() {
        for page in
            [include_str!("../../proto/headroom/v1/storage.proto"), include_str!("../../docs/policies.md")]
        {
            super::State::VARIANTS.iter().for_each(|state| assert!(page.contains(state), "{state}"));
        }
    }
}
