//! The format of one owner definition.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;
use serde_saphyr::Spanned;

use super::{
    exception::{Condition, ExceptionRule},
    path::{Path, scalar},
};
use crate::resize::{
    names::ClusterRef,
    objects::{Labels, Resource},
    pattern::{Pattern, is_label},
};

/// How to find and resize the clusters of one kind of operator's resource.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Definition {
    /// The operator's name, for messages.
    #[serde(default)]
    pub operator: String,
    pub group: String,
    pub kind: String,
    /// What kubectl also takes for the kind.
    #[serde(default)]
    pub short_names: Vec<String>,
    pub procedure: Procedure,
    /// On its StatefulSets and claims. `{name}` is the resource's name.
    #[serde(default)]
    pub labels: BTreeMap<String, Pattern>,
    /// Labels, as `key` or `key=value`, that mark an object as this operator's even where `labels` do not match.
    #[serde(default)]
    pub marked_by: Vec<String>,
    /// Kinds, as `Kind.group`, whose labels its claims have too, and which then do not hold their size.
    #[serde(default)]
    pub supersedes: Vec<String>,
    pub volumes: Vec<Spanned<VolumeDefinition>>,
    /// A list of the ordinals in use, for an operator without StatefulSets.
    pub ordinals: Option<Path>,
    #[serde(default)]
    pub set_aside: SetAside,
    pub pause: Option<Pause>,
    /// In place of `pause`: it has no such switch, and only fails while a set differs from the resource.
    #[serde(default)]
    pub cannot_pause: bool,
    pub requires: Option<Requirement>,
    #[serde(default)]
    pub exceptions: Vec<ExceptionRule>,
    /// It rounds a size up to whole GiB before it compares.
    #[serde(default)]
    pub whole_gib: bool,
    /// `None` where it has none, or the file does not say.
    pub statefulsets: Option<SetsAre>,
    /// While one of these holds, it is still at work on a resize.
    #[serde(default)]
    pub busy_while: Vec<Condition>,
    /// It copies the resource's annotations into the pod template, so writing one restarts the pods.
    #[serde(default)]
    pub annotates_pods: bool,
    #[serde(default)]
    pub restarts_pods: bool,
    /// Completes "When the size is raised there, …".
    pub when_raised: Option<String>,
    /// What to do about an object that has the operator's marks and no resource. `{key}` stands for
    /// the value of one of its labels.
    pub without_resource: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Procedure {
    /// Grow the claims, then raise the resource.
    ClaimsThenResource,
    /// Raise the resource and let the operator grow the claims. Growing them first does harm.
    ResourceOnly,
    /// Grow the claims; pause and raise the resource; replace its StatefulSets; unpause.
    PauseAndReplace,
    /// Grow the claims and never touch the resource.
    ClaimsOnly,
}

/// What must be true of the claims for the operator to cope with a raised size.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Requirement {
    /// Some replica's claim requests less than the new size.
    ASmallerClaim,
    /// No claim requests more than the new size.
    NoLargerClaim,
    /// It goes by capacities, those of unused claims too. Some must be below the new size, and all must
    /// come to equal it.
    ExactCapacity,
}

/// What an operator does with its StatefulSets when the size in its resource rises.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SetsAre {
    /// It deletes each with its pods orphaned, and creates it with the new size.
    Replaced,
    /// The same, but from the resource alone, so what others have put in the pod template is lost.
    Rebuilt,
    /// They keep the old size.
    Kept,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct VolumeDefinition {
    pub name: Pattern,
    /// The first of these that the resource has.
    pub size: Vec<Path>,
    /// The size that the operator assumes where the resource has none.
    pub default_size: Option<String>,
    /// Where the resource can set a ceiling for it.
    pub limit: Option<Path>,
    /// Where the resource says how many replicas use it, for an operator without StatefulSets.
    pub replicas: Option<Path>,
    /// While one of these holds, the operator does not read this size, and there is no such volume.
    #[serde(default)]
    pub ignored_when: Vec<Condition>,
    /// The names of its claims.
    pub claims: Option<Pattern>,
    /// The labels of its claims.
    #[serde(default)]
    pub labels: BTreeMap<String, Pattern>,
    /// The operator never looks at these claims again, and cannot follow a new size.
    #[serde(default)]
    pub claims_only: bool,
}

/// How to tell a claim that has an operator's labels and is no longer part of its cluster.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SetAside {
    /// It has one of these annotations, with this value.
    pub annotations: BTreeMap<String, String>,
    /// It has another value for this label than the resource has.
    pub label_differs: Option<String>,
    /// No StatefulSet has it, and no pod mounts it.
    pub without_statefulset: bool,
}

/// The switch that stops an operator from reconciling one resource.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "PauseFormat")]
pub struct Pause {
    /// The keys that lead to the object holding the flag.
    pub parent: Vec<String>,
    pub key: String,
    pub value: Value,
    /// `None` where the file does not say.
    pub when_stale: Option<WhenStale>,
}

/// What a reconcile that began before the pause does when it meets a StatefulSet of the new size.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum WhenStale {
    /// Its update is refused, and it leaves the set as it is.
    Fails,
    /// It deletes the set. This is an annotation of the set that the operator writes with every update.
    DeletesSet(String),
}

impl Pause {
    /// The annotation that takes the mark for the chart's delete guard.
    pub fn guard(&self) -> Option<&str> {
        match &self.when_stale {
            Some(WhenStale::DeletesSet(annotation)) => Some(annotation),
            _ => None,
        }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PauseFormat {
    field: Option<Path>,
    label: Option<String>,
    annotation: Option<String>,
    value: Value,
    when_stale: Option<WhenStale>,
}

impl TryFrom<PauseFormat> for Pause {
    type Error = &'static str;

    fn try_from(
        PauseFormat { field, label, annotation, value, when_stale }: PauseFormat,
    ) -> Result<Self, Self::Error> {
        if !(value.is_string() || value.is_boolean() || value.is_number()) {
            return Err("pause.value must be a string, a number, true or false");
        }
        if matches!(&when_stale, Some(WhenStale::DeletesSet(key)) if !is_label(key)) {
            return Err("pause.when_stale names a key that no annotation can have");
        }
        let text = Value::from(scalar(&value).unwrap_or_else(|| value.to_string()));
        let metadata = |map: &str| vec!["metadata".to_owned(), map.to_owned()];
        match (field, label, annotation) {
            (Some(path), None, None) => {
                let mut parent = path.keys().unwrap_or_default();
                let key = parent.pop().ok_or("pause.field cannot pick from a list")?;
                Ok(Self { parent, key, value, when_stale })
            }
            (None, Some(key), None) | (None, None, Some(key)) if !is_label(&key) => {
                Err("pause names a key that no label or annotation can have")
            }
            (None, Some(key), None) => Ok(Self { parent: metadata("labels"), key, value: text, when_stale }),
            (None, None, Some(key)) => {
                Ok(Self { parent: metadata("annotations"), key, value: text, when_stale })
            }
            _ => Err("pause needs exactly one of field, label and annotation"),
        }
    }
}

impl Definition {
    pub fn cluster(&self, namespace: &str, name: &str) -> ClusterRef {
        ClusterRef::new(namespace, name, &self.kind, &self.group)
    }

    /// An operator that cannot pause leaves a set of another size alone, so it always counts as paused.
    pub fn is_paused(&self, resource: &Resource) -> bool {
        self.cannot_pause
            || self.pause.as_ref().is_some_and(|pause| resource.flag.as_ref() == Some(&pause.value))
    }

    pub fn replaces_sets(&self) -> bool {
        matches!(self.statefulsets, Some(SetsAre::Replaced | SetsAre::Rebuilt))
    }

    pub fn supersedes(&self, group: &str, kind: &str) -> bool {
        let mut kinds = self.supersedes.iter().filter_map(|it| it.split_once('.'));
        kinds.any(|(its_kind, its_group)| its_group == group && its_kind.eq_ignore_ascii_case(kind))
    }

    /// A pause does not end a reconcile that is under way, so it must be known what that one does.
    pub fn why_pausing_is_unsafe(&self) -> Option<String> {
        self.pause.as_ref().filter(|pause| pause.when_stale.is_none()).map(|_| {
            format!(
                "the owners file does not say, in pause.when_stale, what {} does to a replaced StatefulSet before it has seen the pause",
                self.operator
            )
        })
    }

    /// Whether the operator could have given a claim this name.
    pub fn names_a_claim(&self, claim: &str) -> bool {
        self.volumes
            .iter()
            .filter_map(|volume| volume.value.claims.as_ref())
            .any(|pattern| pattern.capture(claim).is_some())
    }

    /// `None` if the advice speaks of a label that the object does not have.
    pub fn advice_without_resource(&self, labels: &Labels) -> Option<String> {
        let fill = |advice: String, (key, value): (&str, &str)| advice.replace(&format!("{{{key}}}"), value);
        Some(labels.iter().fold(self.without_resource.clone()?, fill)).filter(|advice| !advice.contains('{'))
    }

    pub(super) fn is(&self, group: &str, kind: &str) -> bool {
        self.group == group && self.kind.eq_ignore_ascii_case(kind)
    }

    pub(super) fn has_marked(&self, labels: &Labels) -> bool {
        self.marked_by.iter().any(|mark| match mark.split_once('=') {
            Some((key, value)) => labels.get(key) == Some(value),
            None => labels.get(mark).is_some(),
        })
    }

    /// The name of the resource that these labels point to.
    pub fn named_by<'l>(&self, labels: &'l Labels) -> Option<&'l str> {
        let mut name = None;
        for (key, pattern) in &self.labels {
            match pattern.capture(labels.get(key)?)? {
                Some(captured) if name.is_some_and(|name| name != captured) => return None,
                captured => name = name.or(captured),
            }
        }
        name
    }
}
