//! Operators as data: how to recognise their objects, where their sizes are, and which procedure
//! resizes them. The built-in ones are in the format that `--owners` takes.

mod definition;
mod path;
mod pattern;

use std::sync::Arc;

use serde::Deserialize;
use serde_saphyr::Spanned;

pub use self::{
    definition::{Definition, Procedure, Requirement, Slot},
    path::{Field, scalar},
};
use super::{
    cluster::ClusterRef,
    objects::{Labels, OwnerRef},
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
            if !all.iter().any(|own| same_kind(own, &builtin)) {
                all.push(builtin);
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
        self.iter()
            .find(|(_, definition)| definition.group == cluster.group && definition.kind == cluster.kind)
    }

    /// Labels come before the controller, since an operator may copy its resource's own references.
    pub fn recognise(&self, labels: &[&Labels], controller: Option<&OwnerRef>) -> Option<Recognised<'_>> {
        let find = |test: &dyn Fn(&Definition) -> Option<Option<String>>| {
            self.iter().find_map(|(index, definition)| {
                Some(Recognised { index, definition, name: test(definition)? })
            })
        };
        let marked = |key: &String| labels.iter().any(|labels| labels.get(key).is_some());
        find(&|owner| labels.iter().find_map(|labels| owner.named_by(labels)).map(|name| Some(name.into())))
            .or_else(|| {
                find(&|owner| {
                    controller
                        .filter(|by| by.group == owner.group && by.kind == owner.kind)
                        .map(|by| Some(by.name.clone()))
                })
            })
            .or_else(|| find(&|owner| owner.marked_by.iter().any(marked).then_some(None)))
    }
}

fn same_kind(a: &Definition, b: &Definition) -> bool {
    a.group == b.group && a.kind.eq_ignore_ascii_case(&b.kind)
}

fn parse(yaml: &str) -> Result<Vec<Definition>, String> {
    let file: File = serde_saphyr::from_str(yaml).map_err(|error| error.to_string())?;
    let mut all = Vec::<Definition>::new();
    for Spanned { value: mut definition, referenced, .. } in file.owners {
        let problem = match definition.validate() {
            Ok(()) if all.iter().any(|earlier| same_kind(earlier, &definition)) => {
                Err("it is defined twice".into())
            }
            checked => checked,
        };
        problem
            .map_err(|cause| format!("line {}: owner {:?}: {cause}", referenced.line(), definition.kind))?;
        if definition.operator.is_empty() {
            definition.operator = format!("the {} operator", definition.kind);
        }
        all.push(definition);
    }
    Ok(all)
}
