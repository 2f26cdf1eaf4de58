//! An operator's resource and the volumes that it declares.

use std::sync::Arc;

use serde::Deserialize;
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
    /// It says that its operator is at work on a resize.
    pub is_busy: bool,
}

/// One volume of one resource.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Slot {
    pub name: String,
    pub declared: Option<Size>,
    pub field: Option<Arc<Field>>,
    /// The operator tolerates larger claims, and cannot follow a new size.
    pub claims_only: bool,
    pub terms: Terms,
    /// How many replicas use it, where the operator has no StatefulSet to tell.
    pub replicas: Option<u32>,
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

/// What a resource's other settings mean for the growth of one volume.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Terms {
    pub exception: Option<Exception>,
    /// A ceiling, and the path of the field that sets it.
    pub limit: Option<(Size, String)>,
    /// Its operator counts in whole GiB.
    pub whole_gib: bool,
}

/// Why the operator's procedure does not apply to a volume just now.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Exception {
    pub then: Instead,
    /// Names the setting, and what to do about it.
    pub because: Arc<str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Instead {
    /// No exception after all, whatever later rules say.
    Proceed,
    ClaimsOnly,
    /// The claims may grow, but only if the caller asks for no more than that.
    RefuseRaising,
    /// Not even the claims may grow.
    Refuse,
}

impl Terms {
    /// The cause, if the exception is this one.
    pub fn because(&self, then: Instead) -> Option<&str> {
        self.exception.as_ref().filter(|exception| exception.then == then).map(|it| &*it.because)
    }

    pub fn forbids_growth(&self) -> Option<&str> {
        self.because(Instead::Refuse)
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
