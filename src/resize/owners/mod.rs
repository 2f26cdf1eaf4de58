//! Operators as data: how to recognise their objects, where their sizes are, and which procedure
//! resizes them. The built-in ones are in the format that `--owners` takes.

mod definition;
mod exception;
mod path;
mod read;
#[cfg(test)]
mod tests;
mod validate;

use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;
use serde_saphyr::Spanned;

pub use self::{
    definition::{Definition, Procedure, Requirement, SetsAre},
    path::scalar,
};
use super::{
    names::ClusterRef,
    objects::{Labels, Meta, OwnerRef},
};

#[derive(Debug)]
pub struct Owners(Vec<Arc<Definition>>);

/// The operator that an object belongs to.
pub struct Recognised<'a> {
    pub index: usize,
    pub definition: &'a Arc<Definition>,
    /// Its resource's name, if the object tells.
    pub name: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    owners: Vec<Spanned<Definition>>,
}

impl Owners {
    /// The built-in owners, with those of a file ahead of them or, for the same group and kind, in their place.
    pub fn load(file: Option<&str>) -> Result<Self, String> {
        let mut all = file.map(parse).transpose()?.unwrap_or_default();
        for builtin in parse(include_str!("builtin.yaml"))? {
            match all.iter_mut().find(|own| own.is(&builtin.group, &builtin.kind)) {
                // Stored plans name their cluster by this spelling.
                Some(own) => own.kind = builtin.kind,
                None => all.push(builtin),
            }
        }
        Ok(Self(all.into_iter().map(Arc::new).collect()))
    }

    pub fn iter(&self) -> impl Iterator<Item = (usize, &Arc<Definition>)> {
        self.0.iter().enumerate()
    }

    pub fn get(&self, index: usize) -> Option<&Arc<Definition>> {
        self.0.get(index)
    }

    pub fn of(&self, cluster: &ClusterRef) -> Option<(usize, &Arc<Definition>)> {
        self.iter().find(|(_, definition)| definition.is(&cluster.group, &cluster.kind))
    }

    /// Whether the operator of a claim has marked it as no longer part of its cluster.
    pub fn has_set_aside(&self, claim: &Meta, annotations: &Value) -> bool {
        self.recognise(&[&claim.labels], &claim.owners).is_some_and(|Recognised { definition, .. }| {
            definition.set_aside.annotations.iter().any(|(key, value)| annotations[key] == *value)
        })
    }

    /// Labels come before references, since an operator may copy its resource's own references.
    pub fn recognise(&self, labels: &[&Labels], references: &[OwnerRef]) -> Option<Recognised<'_>> {
        let find = |test: &dyn Fn(&Definition) -> Option<Option<String>>| {
            self.iter().find_map(|(index, definition)| {
                Some(Recognised { index, definition, name: test(definition)? })
            })
        };
        // Not every operator calls itself the controller of what it makes.
        let referenced = |owner: &Definition| references.iter().find(|by| owner.is(&by.group, &by.kind));
        find(&|owner| labels.iter().find_map(|labels| owner.named_by(labels)).map(|name| Some(name.into())))
            .or_else(|| find(&|owner| referenced(owner).map(|by| Some(by.name.clone()))))
            .or_else(|| find(&|owner| labels.iter().any(|labels| owner.has_marked(labels)).then_some(None)))
    }
}

fn parse(text: &str) -> Result<Vec<Definition>, String> {
    let file: File = super::yaml::parse(text, "owners")?;
    let mut all = Vec::<Definition>::new();
    for Spanned { value: mut definition, referenced, .. } in file.owners {
        let problem = match definition.validate() {
            Ok(()) if all.iter().any(|earlier| earlier.is(&definition.group, &definition.kind)) => {
                Err("it is defined twice".into())
            }
            checked => checked,
        };
        (problem.map_err(|cause| (referenced.line(), cause)))
            .and_then(|()| definition.validate_volumes())
            .map_err(|(line, cause)| format!("line {line}: owner {:?}: {cause}", definition.kind))?;
        if definition.operator.is_empty() {
            definition.operator = format!("the {} operator", definition.kind);
        }
        all.push(definition);
    }
    Ok(all)
}
