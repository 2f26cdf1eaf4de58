//! The format of one owner definition.

use std::{collections::BTreeMap, sync::Arc};

use serde::Deserialize;
use serde_json::Value;
use serde_saphyr::Spanned;

use super::path::{Path, scalar};
use crate::resize::{
    names::ClusterRef,
    objects::{Labels, Meta, Resource, Slot},
    pattern::{Pattern, is_label},
    size::Size,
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
    pub volumes: Vec<Spanned<VolumeDefinition>>,
    /// A list of the ordinals in use, for an operator without StatefulSets.
    pub ordinals: Option<Path>,
    #[serde(default)]
    pub set_aside: SetAside,
    pub pause: Option<Pause>,
    pub requires: Option<Requirement>,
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
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct VolumeDefinition {
    pub name: Pattern,
    /// The first of these that the resource has.
    pub size: Vec<Path>,
    /// The size that the operator assumes where the resource has none.
    pub default_size: Option<String>,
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

    pub fn is_paused(&self, resource: &Resource) -> bool {
        self.pause.as_ref().is_some_and(|pause| resource.flag.as_ref() == Some(&pause.value))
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
    pub(super) fn named_by<'l>(&self, labels: &'l Labels) -> Option<&'l str> {
        let mut name = None;
        for (key, pattern) in &self.labels {
            match pattern.capture(labels.get(key)?)? {
                Some(captured) if name.is_some_and(|name| name != captured) => return None,
                captured => name = name.or(captured),
            }
        }
        name
    }

    /// Reads one of its resources.
    pub fn read(&self, meta: Meta, object: &Value) -> Resource {
        let mut slots = Vec::<Slot>::new();
        for Spanned { value: volume, .. } in &self.volumes {
            let declared = volume
                .size
                .iter()
                .flat_map(|path| path.find(object))
                .map(|(field, bindings)| (Some(Arc::new(field)), bindings));
            let assumed = volume.default_size.iter().map(|_| (None, BTreeMap::new()));
            for (field, mut bindings) in declared.chain(assumed) {
                bindings.insert("name".into(), meta.name.clone());
                let Some(name) = volume.name.bind(&bindings).literal() else { continue };
                if slots.iter().all(|slot| slot.name != name) {
                    let text = field
                        .as_ref()
                        .map_or_else(|| volume.default_size.clone(), |field| scalar(&field.value));
                    slots.push(Slot {
                        name,
                        declared: text.as_deref().and_then(Size::from_quantity),
                        field,
                        claims_only: volume.claims_only,
                        claims: volume.claims.as_ref().map(|pattern| pattern.bind(&bindings)),
                        labels: volume
                            .labels
                            .iter()
                            .map(|(key, pattern)| (key.clone(), pattern.bind(&bindings)))
                            .collect(),
                    });
                }
            }
        }
        let parent = self
            .pause
            .as_ref()
            .and_then(|pause| pause.parent.iter().try_fold(object, |value, key| value.get(key)));
        let ordinals = self.ordinals.as_ref().and_then(|path| path.find(object).pop());
        Resource {
            meta,
            slots,
            flag: parent.zip(self.pause.as_ref()).and_then(|(parent, pause)| parent.get(&pause.key)).cloned(),
            has_flag_parent: parent.is_some_and(Value::is_object),
            ordinals: ordinals.and_then(|(field, _)| serde_json::from_value(field.value).ok()),
        }
    }

    /// Finds what the types cannot: settings that contradict each other or could never match.
    pub(super) fn validate(&self) -> Result<(), String> {
        let group_part =
            |part: &str| !part.is_empty() && part.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-'));
        if !self.group.contains('.') || !self.group.split('.').all(group_part) {
            return Err(format!(
                "group {:?} is not an API group such as db.example.com; leave out the version",
                self.group
            ));
        }
        if self.kind.is_empty() || !self.kind.chars().all(|c| c.is_ascii_alphanumeric()) {
            return Err(format!("kind {:?} is not a kind such as Database", self.kind));
        }
        if (self.procedure == Procedure::PauseAndReplace) != self.pause.is_some() {
            return Err("pause and the procedure pause-and-replace need each other".into());
        }
        if self.requires.is_some() && self.procedure != Procedure::ResourceOnly {
            return Err("requires applies only to the procedure resource-only".into());
        }
        let mut variables = self.labels.values().flat_map(Pattern::variables).peekable();
        if !self.labels.is_empty()
            && (variables.peek().is_none() || variables.any(|variable| variable != "name"))
        {
            return Err("labels must hold {name} somewhere, and no other variable".into());
        }
        if self.labels.values().any(|pattern| pattern.variables().count() > 1) {
            return Err("a label can hold {name} only once".into());
        }
        // A label that no object can have would leave the operator's StatefulSets looking unmanaged.
        let keys =
            self.labels.keys().chain(self.volumes.iter().flat_map(|volume| volume.value.labels.keys()));
        let keys = keys.chain(self.set_aside.annotations.keys()).chain(&self.set_aside.label_differs);
        let marks = self.marked_by.iter().flat_map(|mark| mark.splitn(2, '='));
        if let Some(odd) = keys.map(String::as_str).chain(marks).find(|text| !is_label(text)) {
            return Err(format!("{odd:?} cannot be part of a label"));
        }
        if self.set_aside.without_statefulset
            && self.volumes.iter().all(|volume| volume.value.claims.is_none())
        {
            return Err("set_aside.without_statefulset needs a volume with claims".into());
        }
        if self.volumes.is_empty() {
            return Err("volumes is empty".into());
        }
        Ok(())
    }

    /// The same for its volumes, with the line of the one at fault.
    pub(super) fn validate_volumes(&self) -> Result<(), (u64, String)> {
        for (index, Spanned { value: volume, referenced, .. }) in self.volumes.iter().enumerate() {
            if self.volumes.iter().take(index).any(|earlier| earlier.value.name == volume.name) {
                return Err((referenced.line(), "two volumes have the same name".into()));
            }
            volume.validate(self.volumes.len() > 1).map_err(|cause| (referenced.line(), cause))?;
        }
        Ok(())
    }
}

impl VolumeDefinition {
    fn validate(&self, has_siblings: bool) -> Result<(), String> {
        if self.size.is_empty() {
            return Err("a volume's size needs at least one path".into());
        }
        if let Some(text) = self.default_size.as_ref().filter(|text| Size::from_quantity(text).is_none()) {
            return Err(format!("default_size {text:?} is not a Kubernetes quantity such as 8Gi"));
        }
        let any = self.name.variables().map(|variable| (variable.to_owned(), "x".to_owned())).collect();
        if self.name.bind(&any).literal().is_none_or(|name| name.is_empty()) {
            return Err("a volume's name cannot be empty or hold * or {number}".into());
        }
        let patterns = std::iter::once(&self.name).chain(&self.claims).chain(self.labels.values());
        for variable in patterns.flat_map(Pattern::variables).filter(|&variable| variable != "name") {
            if !self.size.iter().all(|path| path.variables().any(|bound| bound == variable)) {
                return Err(format!("{{{variable}}} is not set by every size path of its volume"));
            }
        }
        if let Some(unused) = self
            .size
            .iter()
            .flat_map(Path::variables)
            .find(|&bound| self.name.variables().all(|used| used != bound))
        {
            return Err(format!("the volume's name must hold {{{unused}}}, or its items would share a name"));
        }
        let one_of_several = has_siblings || self.size.iter().any(|path| path.variables().next().is_some());
        if one_of_several && self.claims.is_none() && self.labels.is_empty() {
            return Err(
                "with several volumes, each needs claims or labels to tell its claims from the others".into(),
            );
        }
        Ok(())
    }
}
