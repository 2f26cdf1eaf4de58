//! Sources as data: how to recognise the tools that apply an object, and what each does when it applies
//! the old size again. The built-in ones are in the format that `--sources` takes.
//! [`super::next_apply`] draws the conclusions.

mod definition;
mod held;
mod mark;
#[cfg(test)]
mod tests;

use std::{fmt, sync::Arc};

use serde::Deserialize;
use serde_json::Value;
use serde_saphyr::Spanned;

pub use self::{
    definition::{Definition, Effect, NextApply},
    held::{Held, Note, SOURCE_SIZES, Sizes},
    mark::writers,
};
use super::yaml;

#[derive(Debug, Default)]
pub struct Sources(Vec<Arc<Definition>>);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    sources: Vec<Spanned<Definition>>,
}

/// One tool that applies one object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Source {
    pub definition: Arc<Definition>,
    /// The `namespace/name` of its settings object or, for the fallback, its field manager.
    instance: Option<Box<str>>,
    /// What the marks of `named_by` say.
    release: Option<Box<str>>,
    pub force: Force,
    /// The tool's own field manager is on the object, so the marks are no copies that an operator made.
    pub has_written: bool,
}

/// Whether a tool has been told to delete what it cannot update. The numbers index a `deletes_if`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Force {
    Off,
    /// Its settings object has not been read, or cannot be.
    Unknown,
    OnObject(u16),
    InSettings(u16),
}

/// Whether the webhook keeps an object's size when another is applied.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Keeping {
    #[default]
    No,
    /// While Headroom is down, Kubernetes gets the applied size.
    WhileUp,
    /// While Headroom is down, the apply fails with a 500.
    Always,
}

impl Sources {
    /// The built-in sources, with those of a file ahead of them or, for the same name, in their place.
    pub fn load(file: Option<&str>) -> Result<Self, String> {
        let (mut added, mut all) = (Vec::new(), parse(include_str!("builtin.yaml"))?);
        for own in file.map(parse).transpose()?.unwrap_or_default() {
            match all.iter_mut().find(|builtin| builtin.name.eq_ignore_ascii_case(&own.name)) {
                Some(builtin) => *builtin = own,
                None => added.push(own),
            }
        }
        Ok(Self(added.into_iter().chain(all).map(Arc::new).collect()))
    }

    /// Every tool that applies this raw object.
    pub fn of(&self, object: &Value) -> Box<[Source]> {
        let marked = self.0.iter().filter(|tool| tool.marks.iter().any(|mark| mark.is_on(object)));
        let found: Box<[_]> = marked.map(|tool| Source::new(tool, object)).collect();
        let applier = writers(object).find(|entry| entry["operation"] == "Apply" && mark::owns_spec(entry));
        match applier.zip(self.0.iter().find(|tool| tool.fallback)) {
            Some((entry, tool)) if found.is_empty() => {
                [Source { instance: entry["manager"].as_str().map(Into::into), ..Source::new(tool, object) }]
                    .into()
            }
            _ => {
                found.into_iter().filter(|it| first_on(&it.definition.ignores_if, object).is_none()).collect()
            }
        }
    }
}

fn parse(text: &str) -> Result<Vec<Definition>, String> {
    let mut all = Vec::<Definition>::new();
    for Spanned { value: definition, referenced, .. } in yaml::parse::<File>(text, "sources")?.sources {
        let twice = all.iter().any(|earlier| earlier.name.eq_ignore_ascii_case(&definition.name));
        (if twice { Err("it is defined twice".into()) } else { definition.validate() })
            .map_err(|cause| format!("line {}: source {:?}: {cause}", referenced.line(), definition.name))?;
        all.push(definition);
    }
    Ok(all)
}

fn first_on(marks: &[mark::Mark], object: &Value) -> Option<u16> {
    marks.iter().position(|mark| mark.is_on(object)).map(|index| index.try_into().unwrap_or(u16::MAX))
}

impl Source {
    fn new(definition: &Arc<Definition>, object: &Value) -> Self {
        let settings = definition.settings.as_ref();
        let otherwise = if settings.is_some() { Force::Unknown } else { Force::Off };
        Self {
            definition: definition.clone(),
            instance: settings.and_then(|settings| settings.named_by(object)).map(Into::into),
            release: definition.release_of(object).map(Into::into),
            force: first_on(&definition.deletes_if, object).map_or(otherwise, Force::OnObject),
            has_written: writers(object)
                .any(|entry| definition.marks.iter().any(|mark| mark.is_manager_of(entry))),
        }
    }

    /// The release, application or field manager, if the object tells.
    pub fn name(&self) -> Option<&str> {
        self.instance.as_deref().or(self.release.as_deref())
    }

    /// The API path of its settings object, while only that can tell whether it forces.
    pub fn unread_settings(&self) -> Option<String> {
        let settings = self.definition.settings.as_ref().filter(|_| self.force == Force::Unknown)?;
        let (namespace, name) =
            self.instance.as_ref().filter(|_| !self.definition.fallback)?.split_once('/')?;
        Some(format!("/apis/{}/namespaces/{namespace}/{}/{name}", settings.api_version, settings.resource))
    }

    /// What its raw settings object says.
    pub fn force_in(&self, object: &Value) -> Force {
        let settings = self.definition.settings.as_ref();
        settings
            .and_then(|settings| first_on(&settings.deletes_if, object))
            .map_or(Force::Off, Force::InSettings)
    }

    /// What it is known to do to an object of the kind that `kind` picks.
    pub fn effect(&self, kind: fn(&NextApply) -> Effect) -> Effect {
        match self.force {
            Force::OnObject(_) | Force::InSettings(_) => Effect::Delete,
            Force::Off | Force::Unknown => kind(&self.definition.next_apply),
        }
    }

    /// Whether it deletes an object of another size without waiting for Kubernetes to refuse an update.
    pub fn deletes_anyway(&self, kind: fn(&NextApply) -> Effect) -> bool {
        let forces = match self.force {
            Force::Off => false,
            Force::Unknown => self.definition.settings.as_ref().is_some_and(|it| it.refuse_if_unread),
            Force::OnObject(_) | Force::InSettings(_) => true,
        };
        kind(&self.definition.next_apply) == Effect::Delete
            || (forces && !self.definition.deletes_only_if_refused)
    }

    /// Whether the webhook takes away all that its old size would do.
    pub fn is_harmless(&self, kind: fn(&NextApply) -> Effect, keeping: Keeping) -> bool {
        let deletes_on_refusal = self.force != Force::Off && self.definition.deletes_only_if_refused;
        let least = if deletes_on_refusal { Keeping::Always } else { Keeping::WhileUp };
        keeping >= least && !self.deletes_anyway(kind)
    }

    /// Why it deletes or might, in brackets. Empty where no setting is the cause.
    pub fn cause(&self) -> String {
        let settings = self.definition.settings.as_ref();
        let cause = match self.force {
            Force::Off => None,
            Force::OnObject(index) => {
                self.definition.deletes_if.get(usize::from(index)).map(|mark| format!("because of {mark}"))
            }
            Force::InSettings(index) => settings
                .and_then(|settings| settings.deletes_if.get(usize::from(index)))
                .map(|mark| format!("because it has {mark}")),
            Force::Unknown => settings.and_then(|settings| {
                let mark = settings.deletes_if.first()?;
                Some(format!(
                    "if it has {mark}; Headroom cannot find or read it among the {}",
                    settings.resource
                ))
            }),
        };
        cause.map_or(String::new(), |cause| format!(" ({cause})"))
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.definition.name)?;
        self.instance.iter().try_for_each(|instance| write!(f, " {instance}"))
    }
}
