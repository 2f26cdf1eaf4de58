//! The rules of a resize. Everything here is pure: no client, no clock, no `async`.

pub mod ebs;
pub mod size;
