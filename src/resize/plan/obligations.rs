//! What a plan must undo however it ends. Each obligation is stored before the write that causes it
//! is sent, so it means "this may have happened".

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::resize::objects::{StatefulSet, Version};

/// The set may have been deleted. Its successor's manifest is saved beside the plan.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PutBackSet {
    pub old: Arc<StatefulSet>,
    pub pods: Vec<PodRef>,
    /// One fresh read has found neither a set nor anything orphaned.
    pub missed_once: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PodRef {
    pub name: String,
    pub uid: String,
}

/// A write to the owner may still be on its way: a call that timed out, or a frozen worker's. It can
/// land for as long as the object keeps this version, so the plan must move the version on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FenceWrite {
    pub uid: String,
    pub version: Version,
    #[serde(default)]
    pub generation: i64,
    /// How many writes on this version may have been sent without being refused.
    #[serde(default)]
    pub unanswered: u32,
}

/// The same for an owner reference that was sent to a claim at this version.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FenceClaim {
    pub uid: String,
    pub version: Version,
}

/// The set's `whenDeleted: Delete` may have been switched to `Retain`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RestoreRetention {
    pub set: String,
    pub uid: String,
    /// The field managers that owned the policy.
    pub managers: Vec<String>,
    /// The UIDs of the claims that the set owned.
    pub claims: Vec<String>,
    /// Each time that the switch is known to have been made.
    #[serde(default)]
    pub switches: Vec<Timestamp>,
}

/// The operator's resource may have been paused and raised. This is what it said before.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Unpause {
    pub flag: Option<Value>,
    pub size: Value,
}

/// This ControllerRevision may carry the second copy of the set with this UID.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct EraseCopy {
    pub revision: String,
    pub set_uid: String,
}

/// One kind of [`Obligation`].
pub trait Owed: Into<Obligation> + 'static {
    fn of(obligation: &Obligation) -> Option<&Self>;
    fn of_mut(obligation: &mut Obligation) -> Option<&mut Self>;
}

macro_rules! obligations {
    ($($kind:ident),*) => {
        #[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
        #[serde(rename_all = "snake_case")]
        pub enum Obligation { $($kind($kind)),* }

        $(impl Owed for $kind {
            fn of(obligation: &Obligation) -> Option<&Self> {
                if let Obligation::$kind(it) = obligation { Some(it) } else { None }
            }

            fn of_mut(obligation: &mut Obligation) -> Option<&mut Self> {
                if let Obligation::$kind(it) = obligation { Some(it) } else { None }
            }
        }

        impl From<$kind> for Obligation {
            fn from(it: $kind) -> Self {
                Self::$kind(it)
            }
        })*
    };
}

obligations!(PutBackSet, FenceWrite, FenceClaim, RestoreRetention, Unpause, EraseCopy);

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Obligations(pub(super) Vec<Obligation>);

impl Obligations {
    pub fn all<T: Owed>(&self) -> impl Iterator<Item = &T> {
        self.0.iter().filter_map(T::of)
    }

    pub fn get<T: Owed>(&self) -> Option<&T> {
        self.all().next()
    }

    pub fn get_mut<T: Owed>(&mut self) -> Option<&mut T> {
        self.0.iter_mut().find_map(T::of_mut)
    }

    pub fn has<T: Owed>(&self) -> bool {
        self.get::<T>().is_some()
    }

    pub fn add(&mut self, obligation: impl Owed) {
        let obligation = obligation.into();
        if !self.0.contains(&obligation) {
            self.0.push(obligation);
        }
    }

    /// Adds it in place of any other of its kind.
    pub fn set<T: Owed>(&mut self, obligation: T) {
        self.remove::<T>();
        self.add(obligation);
    }

    pub fn remove<T: Owed>(&mut self) {
        self.remove_if(|_: &T| true);
    }

    pub fn remove_if<T: Owed>(&mut self, is_met: impl Fn(&T) -> bool) {
        self.0.retain(|obligation| !T::of(obligation).is_some_and(&is_met));
    }
}
