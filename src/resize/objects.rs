//! Kubernetes objects, trimmed to what a resize needs. None holds a pod template, so none holds a secret.

use std::{cmp::Ordering, fmt};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use super::labels::Labels;
use super::{owners::Slot, size::Size};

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
    pub source: Option<Source>,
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

/// The tool that applies an object, and so keeps a copy of its size elsewhere.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    Helm,
    ArgoCd,
    Flux,
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Helm => "Helm",
            Self::ArgoCd => "Argo CD",
            Self::Flux => "Flux",
        })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct StatefulSet {
    pub meta: Meta,
    pub replicas: u32,
    pub first_ordinal: u32,
    pub selector: Labels,
    pub templates: Vec<Template>,
    /// `whenDeleted: Delete`.
    pub deletes_claims: bool,
    /// The field managers that own `whenDeleted`.
    pub retention_managers: Vec<String>,
    /// One of them is not Headroom.
    pub policy_by_others: bool,
    /// Headroom's own field manager owns some of its fields.
    pub written_by_us: bool,
    /// Marked `headroom.io/keep-statefulset`.
    pub keep: bool,
    pub finalizers: Vec<String>,
    /// `None` for the `OnDelete` strategy.
    pub partition: Option<u32>,
    pub observed_generation: i64,
    pub current_revision: String,
    pub update_revision: String,
    pub updated_replicas: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Template {
    pub name: String,
    pub size: Size,
}

impl StatefulSet {
    pub fn declared(&self, template: &str) -> Option<Size> {
        self.templates.iter().find(|found| found.name == template).map(|found| found.size)
    }

    pub fn has_ordinal(&self, ordinal: u32) -> bool {
        ordinal.checked_sub(self.first_ordinal).is_some_and(|index| index < self.replicas)
    }

    /// Whether `claim` is this set's claim for `template`, and if so whether a replica needs it.
    pub fn needs(&self, template: &str, claim: &Meta) -> Option<bool> {
        let (stem, ordinal) = split_ordinal(&claim.name)?;
        if stem.strip_prefix(template)?.strip_prefix('-')? != self.meta.name {
            return None;
        }
        // A replica mounts whatever has the right name, such as a claim restored by hand without
        // labels. Beyond the replicas, only the labels say that a claim was ever this set's.
        let needed = self.has_ordinal(ordinal);
        (needed || claim.labels.include(&self.selector)).then_some(needed)
    }
}

/// Splits `data-db-2` into `data-db` and 2. Only the spelling that the controller uses counts.
pub fn split_ordinal(name: &str) -> Option<(&str, u32)> {
    let (stem, digits) = name.rsplit_once('-')?;
    let canonical = digits == "0" || digits.starts_with(|c| ('1'..='9').contains(&c));
    Some((stem, digits.parse().ok().filter(|_| canonical)?))
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Claim {
    pub meta: Meta,
    /// The beta annotation if there is one, else the spec's.
    pub class: Option<String>,
    /// The VolumeAttributesClasses that it has, wants or is on its way to.
    pub attributes_classes: Vec<String>,
    /// The PV, once the claim is bound.
    pub bound_to: Option<String>,
    pub block: bool,
    pub requested: Size,
    pub capacity: Size,
    pub allocated: Option<Size>,
    pub status: ResizeStatus,
    /// Has the condition `Resizing` or `FileSystemResizePending`.
    pub resizing: bool,
    /// The message of its resize error condition.
    pub error: Option<String>,
}

/// `status.allocatedResourceStatuses.storage`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ResizeStatus {
    #[default]
    None,
    Controller,
    Node,
    Infeasible,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PersistentVolume {
    pub meta: Meta,
    pub capacity: Size,
    pub driver: String,
    pub handle: String,
    /// The namespace and name of its claim.
    pub claim: Option<(String, String)>,
    /// Headroom raised its capacity, so its claim's request understates it.
    pub grown_directly: bool,
}

impl PersistentVolume {
    pub const IN_TREE_EBS: &str = "kubernetes.io/aws-ebs";

    pub fn is_ebs(&self) -> bool {
        matches!(self.driver.as_str(), "ebs.csi.aws.com" | "ebs.csi.eks.amazonaws.com" | Self::IN_TREE_EBS)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StorageClass {
    pub meta: Meta,
    pub expandable: bool,
    /// Its `type` parameter.
    pub disk_type: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Pod {
    pub meta: Meta,
    pub claims: Vec<String>,
    pub scheduled: bool,
    pub finished: bool,
    /// When the manager of its owner references last wrote to it.
    pub adopted: Option<Timestamp>,
}

/// A Warning event about resizing a claim.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Warning {
    pub meta: Meta,
    pub claim: String,
    pub time: Option<Timestamp>,
    pub message: String,
}

/// The storage limits of a ResourceQuota.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Quota {
    pub meta: Meta,
    pub limits: Vec<QuotaLimit>,
    /// It covers the claims that are within all of these.
    pub scopes: Vec<QuotaScope>,
}

/// A condition on a claim's VolumeAttributesClass.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct QuotaScope {
    /// Empty means any.
    pub classes: Vec<String>,
    pub negated: bool,
}

impl QuotaScope {
    pub fn covers(&self, claim: &Claim) -> bool {
        let fits = |class: &String| (self.classes.is_empty() || self.classes.contains(class)) != self.negated;
        if claim.attributes_classes.is_empty() {
            self.negated
        } else {
            claim.attributes_classes.iter().any(fits)
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct QuotaLimit {
    /// `None` covers every class.
    pub class: Option<String>,
    pub hard: Size,
    pub used: Size,
}

/// What a LimitRange allows one claim.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LimitRange {
    pub meta: Meta,
    pub min: Option<Size>,
    pub max: Option<Size>,
}

/// An operator's resource, read through its owner definition.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Resource {
    pub meta: Meta,
    pub slots: Vec<Slot>,
    /// The value of its pause flag.
    pub flag: Option<Value>,
    /// Whether the object that holds the flag exists.
    pub has_flag_parent: bool,
    /// The ordinals in use, where the operator has no StatefulSet to tell.
    pub ordinals: Option<Vec<u32>>,
}
