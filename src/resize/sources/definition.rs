//! The format of one source definition.

use serde::Deserialize;
use serde_json::Value;

use super::mark::Mark;
use crate::object_name::is_name;

/// How to recognise the objects of one tool, and what it does on applying an old size to them.
#[derive(Debug, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Definition {
    pub name: String,
    /// An object with any of these is this tool's.
    #[serde(default)]
    pub marks: Vec<Mark>,
    /// The values of these, joined by slashes, name the release that an object is part of.
    #[serde(default)]
    pub named_by: Vec<Mark>,
    /// It stands for whatever applies an object server-side and has no definition.
    #[serde(default)]
    pub fallback: bool,
    pub next_apply: NextApply,
    /// With any of these on an object, the tool deletes it whatever `next_apply` says.
    #[serde(default)]
    pub deletes_if: Vec<Mark>,
    /// With any of these on an object, the tool has created it and never applies it again.
    #[serde(default)]
    pub ignores_if: Vec<Mark>,
    pub settings: Option<Settings>,
    /// Those marks and settings make it delete only after a 409 or a 422, which the webhook prevents.
    #[serde(default)]
    pub deletes_only_if_refused: bool,
    /// It applies by itself, so that nobody has time to change the size first.
    #[serde(default)]
    pub continuous: bool,
    /// Completes "Set the size …".
    #[serde(default = "there")]
    pub place: String,
    /// How to stop it from applying, if anything does.
    pub suspend: Option<String>,
    pub resume: Option<String>,
}

fn there() -> String {
    "there".into()
}

#[derive(Debug, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NextApply {
    pub claim: Effect,
    pub persistent_volume: Effect,
    pub statefulset: Effect,
    pub resource: Effect,
}

/// What a tool does on finding a larger size than its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Effect {
    Ignore,
    Fail,
    Revert,
    Delete,
}

/// The tool's own object that configures the apply, such as a Kustomization.
#[derive(Debug, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    pub api_version: String,
    pub resource: String,
    /// Where an applied object names it. The first that the object has counts.
    pub name: Vec<Mark>,
    #[serde(default)]
    pub namespace: Vec<Mark>,
    pub default_namespace: Option<String>,
    pub deletes_if: Vec<Mark>,
    /// Whether a claim is refused while that object cannot be read.
    #[serde(default = "yes")]
    pub refuse_if_unread: bool,
}

fn yes() -> bool {
    true
}

impl Settings {
    /// As `namespace/name`, if the applied object tells.
    pub(super) fn named_by(&self, object: &Value) -> Option<String> {
        let first = |marks: &[Mark]| marks.iter().find_map(|mark| mark.read(object).as_str());
        // Argo CD writes `name:rest` or `namespace_name:rest`. No Kubernetes name holds either sign.
        let name = first(&self.name)?.split(':').next()?;
        let (namespace, name) = match name.split_once('_') {
            Some(both) => both,
            None => (first(&self.namespace).or(self.default_namespace.as_deref())?, name),
        };
        (is_name(namespace) && is_name(name)).then(|| format!("{namespace}/{name}"))
    }

    fn validate(&self) -> Result<(), String> {
        let Self { api_version, resource, .. } = self;
        if !api_version.split_once('/').is_some_and(|(group, version)| is_name(group) && is_name(version)) {
            return Err(format!("api_version {api_version:?} is not one such as deploy.example.com/v1"));
        }
        if !is_name(resource) {
            return Err(format!("resource {resource:?} is not a lower-case plural such as releases"));
        }
        if self.name.is_empty() || self.deletes_if.is_empty() {
            return Err("settings needs a mark in name and one in deletes_if".into());
        }
        if !self.default_namespace.as_deref().map_or(!self.namespace.is_empty(), is_name) {
            return Err(
                "settings needs a mark in namespace, or a namespace's name in default_namespace".into()
            );
        }
        Ok(())
    }
}

impl Definition {
    pub(super) fn release_of(&self, object: &Value) -> Option<String> {
        let parts: Option<Vec<_>> = self.named_by.iter().map(|mark| mark.read(object).as_str()).collect();
        Some(parts?.join("/")).filter(|name| !name.is_empty())
    }

    /// Finds what the types cannot: settings that contradict each other or could never match.
    pub(super) fn validate(&self) -> Result<(), String> {
        if self.name.trim().is_empty() {
            return Err("name is empty".into());
        }
        if self.marks.is_empty() != self.fallback {
            return Err("a source needs either marks or fallback: true".into());
        }
        if self.suspend.is_some() != self.resume.is_some() {
            return Err("suspend and resume need each other".into());
        }
        self.settings.as_ref().map_or(Ok(()), Settings::validate)
    }
}
