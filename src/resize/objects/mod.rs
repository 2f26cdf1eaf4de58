//! Kubernetes objects, trimmed to what a resize needs. None holds a pod template, so none holds a secret.

mod limits;
mod meta;
mod pods;
mod problems;
mod resource;
mod sets;
mod storage;

pub use self::{limits::*, meta::*, pods::*, problems::*, resource::*, sets::*, storage::*};
pub use super::labels::Labels;
