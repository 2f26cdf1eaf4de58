//! The writes that a plan can make. Each carries the object it was decided on, whose UID and
//! version are its precondition. Those that change the owner for good take a [`Fresh`] one.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;

use super::fresh::Fresh;
use crate::resize::{
    ebs::{Change, DiskId, Fault},
    objects::{Claim, Field, PersistentVolume, Resource, StatefulSet},
    owners::Definition,
    plan::EraseCopy,
    size::Size,
};

#[derive(Clone, Debug, strum::IntoStaticStr, strum::EnumDiscriminants)]
#[strum(serialize_all = "snake_case")]
#[strum_discriminants(name(Verb), derive(PartialOrd, Ord))]
pub enum Action {
    /// Both go in one write, so that a driver can make one modification of them.
    Request {
        claim: Arc<Claim>,
        size: Size,
        /// A VolumeAttributesClass.
        class: Option<String>,
    },
    ModifyDisk {
        claim: Arc<Claim>,
        disk: DiskId,
        change: Change,
        before: Option<Timestamp>,
    },
    GrowPv {
        pv: Arc<PersistentVolume>,
        size: Size,
    },
    /// Tells the kubelet that a claim which was expanded before has a filesystem to grow.
    MarkNodePending {
        claim: Arc<Claim>,
        size: Size,
    },
    /// Dry-runs the create of the set's successor, and checks that its pods are safe without an owner.
    Probe {
        set: Arc<StatefulSet>,
        recipe: Recipe,
    },
    /// Dry-runs the create of the saved copy.
    ProbeCopy {
        set: Arc<StatefulSet>,
    },
    /// Sends nothing. Storing the plan is what takes the owner's lock.
    TakeLock,
    Retain {
        set: Arc<StatefulSet>,
    },
    RestorePolicy {
        set: Arc<StatefulSet>,
    },
    Disown {
        claim: Arc<Claim>,
        set: Arc<StatefulSet>,
    },
    Reown {
        claim: Arc<Claim>,
        set: Arc<StatefulSet>,
    },
    /// Saves the set's successor in Postgres and on its ControllerRevision, then deletes the set with
    /// its pods orphaned.
    Delete {
        set: Fresh<Arc<StatefulSet>>,
        recipe: Recipe,
    },
    /// Creates the saved successor of `set`, which is the old one.
    Create {
        set: Arc<StatefulSet>,
    },
    /// Gives a successor the saved copy's `managedFields`.
    RestoreFields {
        set: Arc<StatefulSet>,
    },
    /// Gives `whenDeleted` back to the field managers that owned it.
    RestorePolicyManagers {
        set: Arc<StatefulSet>,
        managers: Vec<String>,
    },
    RestoreRevision {
        set: Arc<StatefulSet>,
        revision: String,
    },
    /// Takes the saved copy off the ControllerRevision.
    EraseCopy(EraseCopy),
    Raise(Fresh<ResourcePatch>),
    Pause(Fresh<ResourcePatch>),
    Unpause(Fresh<ResourcePatch>),
    /// Adds or removes an annotation. Adding it moves the version on, which defeats a write in flight.
    FenceSet {
        set: Arc<StatefulSet>,
        on: bool,
    },
    FenceClaim {
        claim: Arc<Claim>,
        on: bool,
    },
    FenceResource {
        definition: Arc<Definition>,
        resource: Arc<Resource>,
        on: bool,
    },
}

/// How a successor differs from the live StatefulSet.
#[derive(Clone, Debug)]
pub struct Recipe {
    pub template: String,
    pub size: Size,
    pub attributes_class: Option<String>,
    /// Put `whenDeleted: Delete` back, owned by these field managers.
    pub restore_policy: Option<Vec<String>>,
    /// The operator's annotation that takes the mark for the chart's delete guard.
    pub guard: Option<String>,
}

#[derive(Clone, Debug)]
pub struct ResourcePatch {
    pub definition: Arc<Definition>,
    pub resource: Arc<Resource>,
    pub size: Option<(Arc<Field>, Value)>,
    /// `Some(None)` removes the pause flag.
    pub flag: Option<Option<Value>>,
}

/// What became of an action.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Sent {
    Applied,
    /// The object has changed, has gone, or is already there.
    Conflict,
    /// A definite no. The message is for people only.
    Refused {
        kind: Rejection,
        message: String,
    },
    /// It may or may not have happened.
    Unknown(String),
    /// A dry run passed, but admission changed the set's spec.
    Altered,
    /// A probe found that replacing the set could cost a pod, for this cause.
    Unsafe(String),
    Ebs(Fault),
    /// Not sent, and not to be before the given time.
    Withheld(Option<Timestamp>),
}

/// Why the API server said no.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rejection {
    /// The same write can never pass.
    Invalid,
    /// This Kubernetes lets no claim's request be lowered.
    CannotLower,
    /// A quota or a LimitRange.
    OverLimit,
    /// RBAC, admission or anything else that a person may lift.
    Forbidden,
}

/// Tells apart the actions of one plan: what is done, and to what.
pub type Key = (Verb, String);

impl Action {
    /// Whether the plan is stored first: a later worker must know that this may have happened, and a
    /// cancel must be seen before it does.
    pub fn writes_ahead(&self) -> bool {
        matches!(
            self,
            Self::ModifyDisk { .. }
                | Self::TakeLock
                | Self::Retain { .. }
                | Self::Disown { .. }
                | Self::Reown { .. }
                | Self::Delete { .. }
                | Self::Raise(_)
                | Self::Pause(_)
        ) || matches!(self, Self::Unpause(patch) if patch.size.is_some())
    }

    /// Whether it cannot be taken back, so that a cancel must be seen first even if nothing is stored.
    pub fn is_irreversible(&self) -> bool {
        matches!(self, Self::Request { .. })
    }

    /// Whether it would do harm by landing after the plan has let go.
    pub fn needs_fence(&self) -> bool {
        matches!(self, Self::Retain { .. } | Self::Delete { .. } | Self::Raise(_) | Self::Pause(_))
    }

    pub fn key(&self) -> Key {
        (self.into(), self.object())
    }

    /// The object that it writes to, for messages.
    pub fn object(&self) -> String {
        match self {
            Self::Request { claim, .. }
            | Self::MarkNodePending { claim, .. }
            | Self::FenceClaim { claim, .. }
            | Self::Disown { claim, .. }
            | Self::Reown { claim, .. } => format!("claim {}", claim.meta.name),
            Self::TakeLock => "the owner's lock".into(),
            Self::ModifyDisk { disk, .. } => disk.to_string(),
            Self::GrowPv { pv, .. } => format!("PersistentVolume {}", pv.meta.name),
            Self::Probe { set, .. }
            | Self::ProbeCopy { set }
            | Self::Retain { set }
            | Self::RestorePolicy { set }
            | Self::Create { set }
            | Self::RestoreFields { set }
            | Self::RestorePolicyManagers { set, .. }
            | Self::RestoreRevision { set, .. }
            | Self::FenceSet { set, .. } => format!("StatefulSet {}", set.meta.name),
            Self::Delete { set, .. } => format!("StatefulSet {}", set.meta.name),
            Self::EraseCopy(place) => format!("ControllerRevision {}", place.revision),
            Self::Raise(patch) | Self::Pause(patch) | Self::Unpause(patch) => {
                format!("{} {}", patch.definition.kind, patch.resource.meta.name)
            }
            Self::FenceResource { definition, resource, .. } => {
                format!("{} {}", definition.kind, resource.meta.name)
            }
        }
    }

    /// Completes "Kubernetes refuses to …".
    pub fn describe(&self) -> String {
        let verb = match self {
            Self::Request { .. } => "change the request of",
            Self::ModifyDisk { .. } => "modify",
            Self::GrowPv { .. } => "raise the capacity of",
            Self::MarkNodePending { .. } => "update the status of",
            Self::Probe { .. } | Self::ProbeCopy { .. } | Self::Create { .. } => "create",
            Self::Retain { .. } | Self::RestorePolicy { .. } => "change the retention policy of",
            Self::Disown { .. } | Self::Reown { .. } => "change the owner references of",
            Self::TakeLock => "take",
            Self::Delete { .. } => "delete",
            Self::RestoreFields { .. } | Self::RestorePolicyManagers { .. } => "restore the managedFields of",
            Self::RestoreRevision { .. } => "restore the currentRevision of",
            Self::EraseCopy(_) => "erase the saved StatefulSet from",
            Self::Raise(_) => "raise the size in",
            Self::Pause(patch) | Self::Unpause(patch) if patch.definition.cannot_pause => {
                "change the size in"
            }
            Self::Pause(_) => "pause and raise",
            Self::Unpause(_) => "unpause",
            Self::FenceSet { .. } | Self::FenceClaim { .. } | Self::FenceResource { .. } => "annotate",
        };
        format!("{verb} {}", self.object())
    }
}
