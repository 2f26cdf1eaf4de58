//! StatefulSets.

use serde::{Deserialize, Serialize};

use super::meta::Meta;
use crate::resize::{labels::Labels, size::Size};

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
    /// Still has the mark that keeps its operator from deleting it; see `deploy/helm/headroom/templates/guard.yaml`.
    pub awaits_operator: bool,
    /// Its pod template has the annotation that `kubectl rollout restart` writes.
    #[serde(skip)]
    pub was_restarted: bool,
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
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub attributes_class: Option<String>,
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
