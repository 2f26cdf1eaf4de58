//! An operator's resource and the volumes that it declares.

use std::sync::Arc;

use serde_json::Value;

use super::{Labels, Meta};
use crate::resize::{pattern::Pattern, size::Size};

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

/// One volume of one resource.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Slot {
    pub name: String,
    pub declared: Option<Size>,
    pub field: Option<Arc<Field>>,
    /// The operator never looks at these claims again, and cannot follow a new size.
    pub claims_only: bool,
    pub(in crate::resize) claims: Option<Pattern>,
    pub(in crate::resize) labels: Vec<(String, Pattern)>,
}

impl Slot {
    /// Whether a claim of the cluster belongs to this volume.
    pub fn takes(&self, claim: &str, labels: Option<&Labels>) -> bool {
        let labelled = |(key, pattern): &(String, Pattern)| {
            labels.and_then(|labels| labels.get(key)).is_some_and(|value| pattern.capture(value).is_some())
        };
        self.claims.as_ref().is_none_or(|pattern| pattern.capture(claim).is_some())
            && self.labels.iter().all(labelled)
    }
}

/// A place in one resource, and what it holds.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Field {
    /// For a JSON patch. List positions hold only for the version that was read.
    pub pointer: String,
    /// For people.
    pub path: String,
    pub value: Value,
}
