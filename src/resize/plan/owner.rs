//! The owner's step, which makes the declared size say what the disks now have: one state machine
//! for each procedure. `docs/architecture.md` draws them, and [`crate::resize::step`] moves them on.

use std::{mem, sync::Arc};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::obligations::{Obligations, PodRef};
use crate::resize::objects::StatefulSet;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct OwnerProgress {
    pub step: OwnerStep,
    /// What must be undone however the plan ends.
    pub obligations: Obligations,
    /// One plan at a time may change a cluster's owner. A plan takes this lock with its first
    /// obligation, and gives it up once it has none.
    pub holds_lock: bool,
    /// The claims' requests must stay as they are, for the operator's sake: every disk is grown directly.
    pub keeps_requests: bool,
    /// The plan may lower a request that its disk never reached.
    pub may_lower: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OwnerStep {
    /// The owner has the size already, or is to keep the one it has.
    #[default]
    NotNeeded,
    /// Replace the StatefulSet once the disks have grown.
    Replace(Replace),
    /// Raise the operator's resource once the disks have grown.
    Raise(Raise),
    /// Raise the operator's resource first, and let the operator grow the claims.
    Delegate(Raise),
    /// Once the disks have grown, pause the operator, raise its resource and replace its StatefulSets.
    PauseAndReplace(PauseAndReplace),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Replace {
    /// The plan checks the old set, protects its claims, saves it and deletes it. From the save until
    /// a new set exists, which is called the gap, it owes a [`super::PutBackSet`].
    Pending,
    /// A new set has taken the old one's place.
    Replaced(Replacement),
    /// Someone else has given the set the size.
    AlreadyRaised,
    /// It was not safe or not allowed, and a notice says why.
    Skipped,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Raise {
    Pending,
    /// Since this time. If something puts the old size back, the plan says so and does not fight it.
    Raised(Timestamp),
    Skipped,
}

/// Each variant that has a list holds the sets that have been replaced so far.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PauseAndReplace {
    /// The plan checks that every set can be replaced, then pauses and raises the resource in one patch.
    Pending,
    /// It replaces the sets one by one. After the first there is no way back to the old size.
    Paused(Vec<Replacement>),
    /// The resource and its sets agree, and the pause flag is what it was.
    Resumed(Vec<Replacement>),
    /// Someone else ended the pause or changed the size.
    Interrupted(Vec<Replacement>),
    /// No set was replaced, and the resource has its old size.
    Skipped,
}

/// A StatefulSet that was deleted with its pods orphaned, after the gap.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Replacement {
    pub old: Arc<StatefulSet>,
    /// The pods that the old set had, which must survive it.
    pub pods: Vec<PodRef>,
    pub successor: Successor,
    /// Each time that the successor was given the old set's `currentRevision`.
    pub revision_writes: Vec<Timestamp>,
}

/// How far the new set has come. Each variant but the last holds its UID.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Successor {
    /// It exists, and is being given what a create loses.
    Created(String),
    /// It is complete, and has yet to adopt the pods.
    Adopting(String),
    /// It has adopted the pods, or their loss has been noted.
    Adopted(String),
    /// Someone has deleted it, or the plan has stopped before the adoption.
    NotFollowed,
}

impl Replacement {
    /// The successor's UID, while the plan still has work to do on it.
    pub fn successor_in_progress(&self) -> Option<&str> {
        match &self.successor {
            Successor::Created(uid) | Successor::Adopting(uid) => Some(uid),
            Successor::Adopted(_) | Successor::NotFollowed => None,
        }
    }
}

impl OwnerStep {
    pub fn is_delegated(&self) -> bool {
        matches!(self, Self::Delegate(_))
    }

    /// Whether the step was left out or given up.
    pub fn is_skipped(&self) -> bool {
        use PauseAndReplace::{Interrupted, Skipped};
        matches!(
            self,
            Self::Replace(Replace::Skipped)
                | Self::Raise(Raise::Skipped)
                | Self::Delegate(Raise::Skipped)
                | Self::PauseAndReplace(Skipped | Interrupted(_))
        )
    }

    /// Whether it has yet to change the owner's size, or to finish doing so.
    pub fn is_due(&self) -> bool {
        use PauseAndReplace::{Paused, Pending};
        matches!(
            self,
            Self::Replace(Replace::Pending)
                | Self::Raise(Raise::Pending)
                | Self::Delegate(Raise::Pending)
                | Self::PauseAndReplace(Pending | Paused(_))
        )
    }

    /// Whether the plan has left the owner with the new size.
    pub fn has_raised(&self) -> bool {
        let interrupted = matches!(self, Self::PauseAndReplace(PauseAndReplace::Interrupted(_)));
        interrupted || !(*self == Self::NotNeeded || self.is_due() || self.is_skipped())
    }

    pub fn replacements(&self) -> &[Replacement] {
        use PauseAndReplace::{Interrupted, Paused, Resumed};
        match self {
            Self::Replace(Replace::Replaced(only)) => std::slice::from_ref(only),
            Self::PauseAndReplace(Paused(all) | Resumed(all) | Interrupted(all)) => all,
            _ => &[],
        }
    }

    pub fn replacements_mut(&mut self) -> &mut [Replacement] {
        use PauseAndReplace::{Interrupted, Paused, Resumed};
        match self {
            Self::Replace(Replace::Replaced(only)) => std::slice::from_mut(only),
            Self::PauseAndReplace(Paused(all) | Resumed(all) | Interrupted(all)) => all,
            _ => &mut [],
        }
    }

    /// Moves a paused operator's machine to the state that `next` makes of its replacements.
    pub fn move_to(&mut self, next: fn(Vec<Replacement>) -> PauseAndReplace) {
        *self = Self::PauseAndReplace(next(self.replacements().to_vec()));
    }

    /// Ends a gap. A delete that landed late overrules a decision to skip the step: keeping to it
    /// would leave the other sets at the old size, and the operator paused.
    pub fn add_replacement(&mut self, replacement: Replacement) {
        *self = match mem::take(self) {
            Self::Replace(_) => Self::Replace(Replace::Replaced(replacement)),
            other => {
                let all = other.replacements().iter().cloned().chain([replacement]);
                Self::PauseAndReplace(PauseAndReplace::Paused(all.collect()))
            }
        };
    }

    pub fn set_raised(&mut self, now: Timestamp) {
        if let Self::Raise(state) | Self::Delegate(state) = self {
            *state = Raise::Raised(now);
        }
    }

    pub(super) fn skip(&mut self) {
        match self {
            Self::NotNeeded | Self::Replace(Replace::Replaced(_)) => {}
            Self::Replace(state) => *state = Replace::Skipped,
            Self::Raise(state) | Self::Delegate(state) => *state = Raise::Skipped,
            Self::PauseAndReplace(_) => self.move_to(|replaced| match replaced.is_empty() {
                true => PauseAndReplace::Skipped,
                false => PauseAndReplace::Interrupted(replaced),
            }),
        }
    }
}

impl OwnerProgress {
    /// Whether the step has nothing left to do or to undo.
    pub fn is_finished(&self) -> bool {
        !self.step.is_due() && !self.holds_lock
    }
}
