//! What every object has.

use std::cmp::Ordering;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::resize::{labels::Labels, sources::Source};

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
    /// Set only in the copies that 0.1.0 saved.
    #[serde(rename = "source")]
    pub stored_source: Option<StoredSource>,
    /// Carries the annotation with which Headroom outdates its own writes.
    pub fenced: bool,
}

impl Meta {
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
