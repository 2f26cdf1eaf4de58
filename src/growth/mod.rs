//! Growth by policy: Headroom asks for a resize itself, before a disk fills.
//!
//! [`spec`] is the custom resource and [`policy`] says which one applies. [`judge`] puts a volume before
//! the [`decision`]. Those four and [`status`] are pure. The [`Controller`] judges every volume in each
//! [`pass`], and [`ask`] takes what is due through the same intake as a call.

pub mod ask;
mod autoresizer;
mod command;
mod controller;
mod crd;
pub mod decision;
pub mod judge;
pub mod outlook;
mod pass;
pub mod policy;
mod schema;
mod spec;
mod status;

pub use self::{command::PoliciesCommand, controller::Controller, spec::settings_from_manifest};
