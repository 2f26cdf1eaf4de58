//! What every object has.

use std::cmp::Ordering;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use crate::resize::sources::Keeping;
use crate::resize::{
    labels::Labels,
    sources::{Effect, Held, NextApply, Source},
};

/// A `resourceVersion`. Within one kind they are decimal numbers that only rise.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Version(pub String);

impl PartialOrd for Version {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some((self.0.len(), &self.0).cmp(&(other.0.len(), &other.0)))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Meta {
    pub name: String,
    pub uid: String,
    pub version: Version,
    pub generation: i64,
    pub created: Option<Timestamp>,
    pub labels: Labels,
    pub owners: Vec<OwnerRef>,
    pub deleting: bool,
    /// The tools that apply it, outermost first. A saved copy has none: only a live object is judged by them.
    #[serde(skip)]
    pub sources: Box<[Source]>,
    /// The sizes that those tools last applied, where the object does not show them.
    #[serde(skip)]
    pub held: Option<Box<Held>>,
    /// Set only in the copies that 0.1.0 saved.
    #[serde(rename = "source")]
    pub stored_source: Option<StoredSource>,
    /// Carries the annotation with which Headroom outdates its own writes.
    pub fenced: bool,
    #[serde(skip)]
    pub wanted: Option<Box<Wanted>>,
    /// Annotated so that the webhook leaves it alone.
    #[serde(skip)]
    pub may_shrink: bool,
    /// Known only of the objects of a look or a listing, never of the cache's.
    #[serde(skip)]
    pub webhook: Keeping,
}

/// The annotations by which an owner asks for sizes, as they are written.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Wanted {
    pub sizes: String,
    pub seals: String,
}

impl Meta {
    /// The sources whose old size still has consequences. `kind` picks this object's kind.
    pub fn harmful_sources(&self, kind: fn(&NextApply) -> Effect) -> impl Iterator<Item = &Source> + Clone {
        self.sources.iter().filter(move |source| !source.is_harmless(kind, self.webhook))
    }

    pub fn controller(&self) -> Option<&OwnerRef> {
        self.owners.iter().find(|owner| owner.controller)
    }

    pub fn is_owned_by(&self, owner: &Self) -> bool {
        self.owners.iter().any(|reference| reference.uid == owner.uid)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OwnerRef {
    pub group: String,
    pub kind: String,
    pub name: String,
    pub uid: String,
    pub controller: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StoredSource {
    Helm,
    ArgoCd,
    Flux,
}
