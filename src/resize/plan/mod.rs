//! An intent, its steps and their progress.
//!
//! [`Intent`], [`Cancel`] and [`Progress`] are stored as JSON and read by every later release.
//! Add fields with a default. Any other change makes a new format, with a conversion like [`format1`].

mod format1;
mod incurred;
mod obligations;
mod owner;
mod stopping;

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

pub use self::{format1::Owner as Format1Owner, obligations::*, owner::*, stopping::Stopping};
use super::{
    cluster::{ClusterRef, Member, VolumeRef},
    ebs::{Cost, DiskProgress, Settings},
    history::History,
    objects::{StatefulSet, Verdict, split_ordinal},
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
    /// The changes are `size`, `ebs` and `attributes_class`, and a request has at least one of them.
    #[serde(rename = "target", with = "format1::zero_for_none")]
    pub size: Option<Size>,
    pub mode: Mode,
    pub claims_only: bool,
    pub override_gitops: bool,
    #[serde(default)]
    pub override_source: bool,
    pub ebs: Option<Settings>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub attributes_class: Option<String>,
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
    /// The request had `allow_large_growth`, or `replace`. Neither is part of the intent, which other requests join.
    pub allowed_large_growth: bool,
    pub may_replace: bool,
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
    pub inherited: Option<Inherited>,
    /// The size of its disk when the plan first saw that, and when it last did.
    pub disk_sizes: Option<(Size, Size)>,
    /// When it was first seen to ask for the intent's VolumeAttributesClass.
    pub class_asked_time: Option<Timestamp>,
}

/// A disk that a replaced plan asked EBS to modify, and had yet to hand to Kubernetes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Inherited {
    pub target: Size,
    pub settings: Settings,
    pub disk: DiskProgress,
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
        self.owner.step.skip();
        match self.owner.step {
            OwnerStep::Replace(_) => self.notice(
                Notice::StatefulsetNotReplaced,
                format!("the StatefulSet keeps its old size, so new replicas will start small: {cause}"),
            ),
            OwnerStep::PauseAndReplace(_) => self.notice(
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

    /// Records what became of a deleted set, which the plan then no longer owes.
    pub fn end_gap(&mut self, PutBackSet { old, pods, .. }: PutBackSet, successor: Successor) {
        if self.owner.step.is_skipped() {
            let of_the_skip = [Notice::StatefulsetNotReplaced, Notice::OwnerLeftAlone];
            self.notices.retain(|notice| !of_the_skip.contains(&notice.reason));
        }
        self.owner.obligations.remove::<PutBackSet>();
        self.owner.step.add_replacement(Replacement { old, pods, successor, revision_writes: Vec::new() });
    }

    /// Whether the saved successor of a StatefulSet must stay in the database.
    pub fn needs_copy(&self) -> bool {
        let incomplete = |it: &Replacement| matches!(it.successor, Successor::Created(_));
        self.owner.obligations.has::<PutBackSet>() || self.owner.step.replacements().iter().any(incomplete)
    }

    /// Whether a pause costs only time: no set is missing or incomplete, and nothing waits to be changed back.
    pub fn can_rest(&self) -> bool {
        let OwnerProgress { obligations, step, .. } = &self.owner;
        !self.needs_copy()
            && !obligations.has::<Unpause>()
            && !obligations.has::<RestoreRetention>()
            && step.replacements().iter().all(|it| it.revision_writes.is_empty())
    }

    /// The StatefulSets that may be missing because of this plan, as they were. The one in the gap is last.
    pub fn sets_being_replaced(&self) -> impl Iterator<Item = Arc<StatefulSet>> {
        let open = self.owner.step.replacements().iter().filter(|it| it.successor_in_progress().is_some());
        let in_gap = self.owner.obligations.all::<PutBackSet>();
        open.map(|it| it.old.clone()).chain(in_gap.map(|it| it.old.clone()))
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
        let modified = self.disk.as_ref().is_some_and(|disk| disk.asked_time.is_some());
        !settled && (self.inherited.is_some() || (modified && self.asked_time.is_none()))
    }
}

impl Intent {
    /// The least that each claim must have. Where no size is asked for, every claim has that already.
    pub fn target(&self) -> Size {
        self.size.unwrap_or_default()
    }

    /// The VolumeAttributesClass, if this claim has yet to ask for it and can.
    pub fn class_to_ask(&self, member: &Member) -> Option<&str> {
        let asks_for = member.claim.attributes.as_ref().map(|attributes| attributes.wanted.as_str());
        self.attributes_class.as_deref().filter(|&class| member.is_bound() && asks_for != Some(class))
    }

    /// Completes "to …", as in `150Gi and VolumeAttributesClass fast`.
    pub fn changes(&self) -> String {
        let class = self.attributes_class.iter().map(|class| format!("VolumeAttributesClass {class}"));
        let changes = Vec::from_iter(self.size.iter().map(Size::to_string).chain(class));
        if changes.is_empty() { "other EBS settings".into() } else { changes.join(" and ") }
    }

    /// Whether Headroom itself modifies this claim's disk.
    pub fn is_direct(&self, member: &Member, keeps_requests: bool) -> bool {
        let too_small = member.claim.capacity < self.target();
        member.is_bound()
            && match self.mode {
                Mode::Pvc => false,
                _ if self.ebs.is_some() => true,
                Mode::Ebs => too_small,
                Mode::Auto => too_small && (keeps_requests || !member.is_expandable()),
            }
    }
}

impl Plan {
    /// The request's options that lifted a check, by their names in the API.
    pub fn overrides(&self) -> impl Iterator<Item = &'static str> {
        let options = [
            ("allow_large_growth", self.progress.allowed_large_growth),
            ("claims_only", self.intent.claims_only),
            ("replace", self.progress.may_replace),
            ("override_gitops", self.intent.override_gitops),
            ("override_source", self.intent.override_source),
        ];
        options.into_iter().filter_map(|(name, is_set)| is_set.then_some(name))
    }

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

    #[test]
    fn a_plan_cannot_rest_with_a_set_missing_or_incomplete_or_an_operator_paused() {
        let gap = || PutBackSet { old: Arc::default(), pods: Vec::new(), missed_once: false };
        let can_rest = |change: &dyn Fn(&mut Progress)| {
            let mut progress = Progress::default();
            progress.owner.step = OwnerStep::Replace(Replace::Pending);
            change(&mut progress);
            progress.can_rest()
        };
        assert!(can_rest(&|_| {}));
        assert!(!can_rest(&|it| it.owner.obligations.set(gap())));
        assert!(!can_rest(&|it| it.end_gap(gap(), Successor::Created("new".into()))));
        assert!(can_rest(&|it| it.end_gap(gap(), Successor::Adopting("new".into()))));
        assert!(!can_rest(&|it| it.owner.obligations.set(Unpause { flag: None, size: "10Gi".into() })));
    }
}
