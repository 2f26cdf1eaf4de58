//! Growth by policy: Headroom asks for a resize itself, before a disk fills.

pub mod decision;
