//! One request for many volumes, and when it starts their plans.
//!
//! [`Terms`] and [`Item`] are stored as JSON and read by every later release. Add fields with a default.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{
    check::Request,
    cluster::VolumeRef,
    plan::{Mode, PlanId},
    reason::{Message, Stop},
    size::Size,
};

pub type BatchId = Uuid;

pub const MOST_VOLUMES: usize = 2000;

#[derive(Clone, Debug, PartialEq)]
pub struct Batch {
    /// Nil until it is stored.
    pub id: BatchId,
    pub terms: Terms,
    pub namespaces: Vec<String>,
    pub requested_by: String,
    pub state: State,
    pub stop: Option<Message<Stop>>,
    pub counts: Counts,
    /// How many of the failures were there when it was last resumed.
    pub forgiven: u32,
    pub create_time: Timestamp,
    pub finish_time: Option<Timestamp>,
}

/// What was asked of every volume, and what that adds up to. Never changes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Terms {
    pub description: String,
    pub reason: String,
    pub mode: Mode,
    pub attributes_class: Option<String>,
    pub allow_large_growth: bool,
    pub claims_only: bool,
    pub max_concurrent: u32,
    pub max_failures: u32,
    pub added: Size,
    pub added_monthly_usd: Option<f64>,
    pub notices: Vec<Message<String>>,
    pub digest: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum State {
    Running,
    Paused,
    Cancelling,
    Succeeded,
    Failed,
    Cancelled,
}

/// One volume and its absolute target. Never changes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Item {
    pub volume: VolumeRef,
    /// A cluster that is made again has the old name, and was never confirmed.
    pub claim_uids: Vec<String>,
    pub before: Size,
    pub target: Option<Size>,
    pub added: Size,
    pub added_monthly_usd: Option<f64>,
    pub notices: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub item: Item,
    pub state: ItemState,
    pub problem: Option<Message<String>>,
    pub plan: Option<PlanId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum ItemState {
    Queued,
    /// It has its turn, and a replica is making its plan.
    Starting,
    Started,
    Succeeded,
    Failed,
    Cancelled,
    Refused,
    Unchanged,
}

/// How many volumes are in each [`ItemState`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub struct Counts {
    pub queued: u32,
    pub starting: u32,
    pub started: u32,
    pub succeeded: u32,
    pub failed: u32,
    pub cancelled: u32,
    pub refused: u32,
    pub unchanged: u32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Next {
    /// Give this many more volumes their turn, which may be none.
    Start(u32),
    Pause(Message<Stop>),
    CancelPlans,
    End(State),
}

impl Counts {
    /// Whoever cancels one of a batch's plans has found something wrong with it.
    pub fn failures(&self) -> u32 {
        self.failed + self.cancelled
    }
}

impl Batch {
    pub fn next(&self) -> Next {
        let Counts { queued, starting, started, succeeded, .. } = self.counts;
        let (waiting, failures) = (queued + starting, self.counts.failures());
        let recent = failures.saturating_sub(self.forgiven);
        let pause = |reason, why: String| {
            Next::Pause(Message::new(reason, format!("{why}, so no further plan starts until it is resumed")))
        };
        match self.state {
            State::Cancelling if started > 0 => Next::CancelPlans,
            State::Cancelling => Next::End(State::Cancelled),
            State::Running | State::Paused if waiting + started == 0 => {
                Next::End(if failures > 0 { State::Failed } else { State::Succeeded })
            }
            State::Running if waiting == 0 => Next::Start(0),
            State::Running if succeeded == 0 && recent > 0 => {
                pause(Stop::CanaryFailed, "the volume that went first did not succeed".into())
            }
            State::Running if recent >= self.terms.max_failures => {
                pause(Stop::TooManyFailures, format!("{recent} of its volumes did not succeed"))
            }
            State::Running => {
                // A volume that needed no change proves nothing, so the next one is the canary.
                let most = if succeeded == 0 { 1 } else { self.terms.max_concurrent };
                Next::Start(most.saturating_sub(starting + started).min(queued))
            }
            State::Paused | State::Succeeded | State::Failed | State::Cancelled => Next::Start(0),
        }
    }

    pub fn request_for(&self, Item { volume, target, .. }: &Item) -> Request {
        let Terms { reason, mode, .. } = &self.terms;
        let why = if reason.is_empty() { String::new() } else { format!(": {reason}") };
        Request {
            attributes_class: self.terms.attributes_class.clone(),
            allow_large_growth: self.terms.allow_large_growth,
            claims_only: self.terms.claims_only,
            requested_by: self.requested_by.clone(),
            reason: format!("batch {:.8}{why}", self.id.to_string()),
            ..Request::exact(&volume.cluster, &volume.volume, *target, *mode)
        }
    }
}
