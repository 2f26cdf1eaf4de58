//! The generated API types.

#![allow(clippy::all, reason = "generated code")]

tonic::include_proto!("headroom.v1");

/// What server reflection serves, and what the plugin makes JSON from.
pub const DESCRIPTOR: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptor.bin"));
