//! An intent, its steps and their progress.
//!
//! [`Intent`], [`Cancel`] and [`Progress`] are stored as JSON and read by every later release.
//! Add fields with a default; never rename or remove one.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use uuid::Uuid;

use super::{
    cluster::{ClusterRef, Member, VolumeRef},
    ebs::{Cost, DiskProgress, Settings},
    history::History,
    objects::{StatefulSet, Verdict, Version, split_ordinal},
    reason::{Blocker, Failure, Message, Notice},
    size::Size,
};

pub type PlanId = Uuid;

#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    /// Nil until it is stored.
    pub id: PlanId,
    pub intent: Intent,
    pub requested_by: String,
    pub reason: String,
    pub create_time: Timestamp,
    pub cancel: Option<Cancel>,
    pub state: State,
    pub progress: Progress,
}

/// What the caller asked for. Never changes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Intent {
    pub cluster: ClusterRef,
    pub volume: String,
    /// Zero where only the EBS settings change.
    pub target: Size,
    pub mode: Mode,
    pub claims_only: bool,
    pub override_gitops: bool,
    #[serde(default)]
    pub override_source: bool,
    pub ebs: Option<Settings>,
    /// Set where one claim of this volume grows alone. `cluster` and `volume` are then that claim, so
    /// that even a release which does not know this field touches nothing else.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub part_of: Option<VolumeRef>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Mode {
    Pvc,
    Ebs,
    Auto,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum State {
    Pending,
    Running,
    Waiting,
    Succeeded,
    Failed,
    Cancelled,
}

impl State {
    pub fn has_ended(self) -> bool {
        matches!(self, Self::Succeeded | Self::Failed | Self::Cancelled)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cancel {
    pub by: String,
    pub reason: String,
    pub time: Timestamp,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    pub claims: Vec<ClaimProgress>,
    pub steps: Vec<Step>,
    pub owner: OwnerProgress,
    /// The latest wait. It outlasts a retry, so that `since` and the backoff do too.
    pub waiting: Option<Waiting>,
    /// Set once failure is certain, which may be before the plan has put things back and ended.
    pub error: Option<Message<Failure>>,
    pub notices: Vec<Message<Notice>>,
    pub history: History,
    pub cost: Option<Cost>,
    /// Whether the Event for its start has been attempted.
    pub announced: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Waiting {
    pub reason: Blocker,
    pub message: String,
    pub since: Timestamp,
    /// Set where nothing is tried before then, however often the plan is woken.
    #[serde(default)]
    pub until: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ClaimProgress {
    pub name: String,
    pub uid: String,
    pub state: ClaimState,
    pub initial: Size,
    pub requested: Size,
    pub capacity: Size,
    pub disk_id: String,
    pub message: String,
    /// When Kubernetes was first seen to have been asked for the target.
    pub asked_time: Option<Timestamp>,
    /// Its disk cannot grow before a kubelet has finished an earlier resize.
    pub queued: bool,
    /// Found on the claim when the plan began. Only a later one fails the plan.
    pub earlier_verdict: Option<Verdict>,
    /// Set where Headroom modifies the disk itself.
    pub disk: Option<DiskProgress>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ClaimState {
    #[default]
    Pending,
    GrowingDisk,
    GrowingFilesystem,
    AwaitingMount,
    Done,
    Unbound,
    Failed,
    Gone,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Step {
    pub kind: StepKind,
    pub description: String,
    pub state: StepState,
    pub start_time: Option<Timestamp>,
    pub finish_time: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StepKind {
    ModifyDisks,
    GrowClaims,
    AwaitDisks,
    UpdateOwner,
    AwaitCapacity,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StepState {
    Pending,
    Running,
    Done,
    Skipped,
    Failed,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct OwnerProgress {
    pub step: OwnerStep,
    /// The claims' requests must stay as they are, for the operator's sake: every disk is grown directly.
    pub hands_off: bool,
    /// The plan may lower a request that its disk never reached.
    pub may_lower: bool,
    /// The plan is known to have raised the resource, and has left it so.
    pub raised: bool,
    /// When the step ended, done or skipped.
    pub finish_time: Option<Timestamp>,
    /// The step is to be left out. What it has changed so far is put back first.
    pub skipped: bool,
    /// The plan holds the cluster's turn: it may have changed something that it must put back.
    pub turn: bool,
    /// The last write that may still be in flight.
    pub armed: Option<Armed>,
    pub retention: Option<Retention>,
    /// The claims, by UID and version, to which an owner reference may be on its way.
    pub reowning: Vec<(String, Version)>,
    pub pause: Option<Paused>,
    pub replacements: Vec<Replacement>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OwnerStep {
    #[default]
    None,
    /// Replace the StatefulSet once the disks have grown.
    Replace,
    /// Raise the resource once the disks have grown.
    Raise,
    /// Raise the resource first, and let the operator grow the claims.
    Delegate,
    PauseAndReplace,
}

/// A write whose precondition is this version of this object. While the object stays at that
/// version, a call that timed out, or a frozen worker's, could still land.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Armed {
    pub uid: String,
    pub version: Version,
    #[serde(default)]
    pub generation: i64,
    /// How many writes on this version may have been sent without being refused.
    #[serde(default)]
    pub unanswered: u32,
}

/// A StatefulSet whose `whenDeleted: Delete` the plan has switched off.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Retention {
    pub set: String,
    pub uid: String,
    /// The field managers that owned the policy.
    pub managers: Vec<String>,
    /// The UIDs of the claims that the set owned.
    pub claims: Vec<String>,
}

/// What an operator's resource said before the plan paused and raised it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Paused {
    pub flag: Option<Value>,
    pub size: Value,
    /// The patch has been seen to take effect.
    pub applied: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Replacement {
    /// The StatefulSet as it was saved.
    pub set: Arc<StatefulSet>,
    pub stage: Stage,
    /// The UID of the set that took its place.
    pub successor: Option<String>,
    /// One look has found neither a set nor anything orphaned.
    #[serde(default)]
    pub missed: bool,
    /// The name and UID of each pod that it had.
    #[serde(default)]
    pub pods: Vec<(String, String)>,
    /// The successor has been seen with those pods, or their loss has been noted.
    #[serde(default)]
    pub adopted: bool,
    /// When its `currentRevision` was put back, each time.
    pub revision_writes: Vec<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    /// The copy is stored, and the delete may have been sent. This is the gap.
    Saved,
    /// A successor exists and is being given what the create lost.
    Created,
    /// The copy is no longer needed; the pods have yet to be adopted.
    Adopting,
    Done,
}

impl Progress {
    pub fn notice(&mut self, reason: Notice, message: impl AsRef<str>) {
        let notice = Message::new(reason, message);
        if !self.notices.contains(&notice) && self.notices.len() < 50 {
            self.notices.push(notice);
        }
    }

    /// The first failure stands.
    pub fn fail(&mut self, reason: Failure, message: impl AsRef<str>) {
        self.error.get_or_insert_with(|| Message::new(reason, message));
    }

    /// Leaves the owner's step out, for the given cause.
    pub fn skip_owner(&mut self, cause: &str) {
        self.owner.skipped = true;
        match self.owner.step {
            OwnerStep::Replace => self.notice(
                Notice::StatefulsetNotReplaced,
                format!("the StatefulSet keeps its old size, so new replicas will start small: {cause}"),
            ),
            OwnerStep::PauseAndReplace => self.notice(
                Notice::OwnerLeftAlone,
                format!(
                    "the operator's resource keeps its old size, so new replicas will start small. Do not raise it by hand, \
                     which can cost the pods and their claims. It was left because {cause}"
                ),
            ),
            _ => self.notice(
                Notice::OwnerLeftAlone,
                format!("the operator's resource keeps its old size: {cause}"),
            ),
        }
    }

    pub fn unskip_owner(&mut self) {
        if std::mem::take(&mut self.owner.skipped) {
            let of_the_skip = [Notice::StatefulsetNotReplaced, Notice::OwnerLeftAlone];
            self.notices.retain(|notice| !of_the_skip.contains(&notice.reason));
        }
    }

    /// Whether the plan may have changed its cluster's owner in a way that it must put back. Only one
    /// plan of a cluster can, at a time.
    pub fn holds_owner_lock(&self) -> bool {
        self.owner.turn
    }

    /// Whether the plan may lower a request that its disk never reached.
    pub fn may_lower_requests(&self) -> bool {
        self.owner.may_lower
    }

    pub fn in_gap(&self) -> bool {
        self.owner.replacements.iter().any(|replacement| replacement.stage == Stage::Saved)
    }

    /// Whether the saved StatefulSet must stay in the database.
    pub fn needs_copy(&self) -> bool {
        self.owner.replacements.iter().any(|replacement| replacement.stage <= Stage::Created)
    }

    /// The StatefulSets that may be missing because of this plan.
    pub fn ghosts(&self) -> impl Iterator<Item = Arc<StatefulSet>> {
        let open = self.owner.replacements.iter().filter(|replacement| replacement.stage < Stage::Done);
        open.map(|replacement| replacement.set.clone())
    }

    /// Whether the plan can end where it stands, with nothing to put back or hand over.
    pub fn can_stop(&self) -> bool {
        !self.owner.turn && !self.claims.iter().any(ClaimProgress::awaits_hand_over)
    }
}

impl OwnerProgress {
    /// Whether the plan lowers this claim's request to `target`.
    pub fn lowers(&self, member: &Member, target: Size) -> bool {
        self.may_lower && member.can_be_lowered_to(target)
    }
}

impl ClaimProgress {
    /// Its disk may have grown without Kubernetes having been told.
    pub fn awaits_hand_over(&self) -> bool {
        let settled = matches!(self.state, ClaimState::Done | ClaimState::Failed | ClaimState::Gone);
        !settled
            && self.asked_time.is_none()
            && self.disk.as_ref().is_some_and(|disk| disk.asked_time.is_some())
    }
}

impl Intent {
    /// Whether Headroom itself modifies this claim's disk.
    pub fn is_direct(&self, member: &Member, hands_off: bool) -> bool {
        let too_small = member.claim.capacity < self.target;
        member.is_bound()
            && match self.mode {
                Mode::Pvc => false,
                _ if self.ebs.is_some() => true,
                Mode::Ebs => too_small,
                Mode::Auto => too_small && (hands_off || !member.is_expandable()),
            }
    }
}

impl Plan {
    /// The keys of the changes in Kubernetes that should wake it.
    pub fn watches(&self) -> Vec<String> {
        let ClusterRef { namespace, name, .. } = &self.intent.cluster;
        let claims = self.progress.claims.iter().map(|claim| watch_key(namespace, &claim.name));
        let mut keys: Vec<_> = claims.chain([watch_key(namespace, name)]).collect();
        if self.progress.waiting.as_ref().is_some_and(|waiting| waiting.reason == Blocker::QuotaExceeded) {
            keys.push(watch_key(namespace, ""));
        }
        keys.sort();
        keys.dedup();
        keys
    }
}

/// The key for a change to the named object, or with no name to the namespace's limits. Dropping the
/// ordinal lets a claim that does not exist yet wake the plan of its siblings.
pub fn watch_key(namespace: &str, name: &str) -> String {
    format!("{namespace}/{}", split_ordinal(name).map_or(name, |(stem, _)| stem))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Serialize, Deserialize)]
    struct Sample {
        intents: Vec<Intent>,
        cancels: Vec<Cancel>,
        progresses: Vec<Progress>,
    }

    fn assert_kept(stored: &Value, read: &Value, at: &str) {
        match stored {
            Value::Object(fields) => {
                fields.iter().for_each(|(key, value)| assert_kept(value, &read[key], &format!("{at}.{key}")))
            }
            Value::Array(items) => {
                items.iter().enumerate().for_each(|(index, item)| assert_kept(item, &read[index], at))
            }
            _ => assert_eq!(stored, read, "{at}"),
        }
    }

    /// Each file has every field of one format. A new format adds a file; none is ever edited.
    #[test]
    fn what_any_release_stored_is_read_whole() {
        let files: Vec<_> =
            std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/formats")).unwrap().collect();
        assert!(!files.is_empty());
        for path in files.into_iter().map(|file| file.unwrap().path()) {
            let stored: Value = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
            let read = serde_json::to_value(Sample::deserialize(&stored).unwrap()).unwrap();
            assert_kept(&stored, &read, &path.display().to_string());
        }
    }
}
