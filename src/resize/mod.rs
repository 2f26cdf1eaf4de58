//! The rules of a resize. Everything here is pure: no client, no clock, no `async`.
//!
//! [`inventory`] holds trimmed Kubernetes objects, [`world`] groups them into clusters, [`check`]
//! turns a request into a plan or a refusal, and [`step`] says what a plan does next.

pub mod batch;
pub mod check;
pub mod cluster;
pub mod drift;
pub mod ebs;
pub mod findings;
pub mod history;
pub mod inventory;
pub mod kinds;
mod labels;
mod listing;
pub mod manifests;
mod member;
pub mod mounts;
mod names;
pub mod next_apply;
pub mod objects;
mod operated;
pub mod owners;
mod pattern;
pub mod plan;
pub mod reason;
pub mod resolve;
pub mod selector;
pub mod size_fields;
pub mod sources;
pub mod step;
pub mod strangers;
mod superseded;
mod template_class;
mod time;
pub mod typed;
pub mod world;
mod yaml;

pub(crate) use crate::size;
