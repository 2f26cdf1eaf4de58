//! Kubernetes objects, trimmed to what a resize needs. None holds a pod template, so none holds a secret.

mod limits;
mod meta;
mod pods;
mod sets;
mod storage;

use serde_json::Value;

pub use self::{limits::*, meta::*, pods::*, sets::*, storage::*};
pub use super::labels::Labels;
use super::owners::Slot;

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
