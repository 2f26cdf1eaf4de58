//! A real Kubernetes control plane and Postgres on loopback, with stand-ins for the CSI driver and
//! the kubelet. `README.md` shows how to write a test.
//!
//! It touches only what it started. Helpers that a test calls panic with the cause on failure.

mod admission;
mod audit;
mod authority;
mod batches;
mod collector;
mod control_plane;
mod debian;
pub mod ec2;
mod identity;
mod kubernetes;
mod objects;
pub mod operators;
mod policies;
mod port;
mod port_forward;
mod postgres;
mod process;
mod prometheus;
pub mod proxy;
mod quantity;
mod sandbox;
mod scenario;
mod service;
mod stand_ins;
mod tools;
mod wait;
mod webhook;

/// The generated API types and client.
pub mod proto {
    #![allow(clippy::all, reason = "generated code")]
    tonic::include_proto!("headroom.v1");
}

pub use audit::Call;
pub use authority::{Authority, Certificate};
pub use collector::{Collector, Span};
pub use control_plane::{ControlPlane, USERS};
pub use debian::DebianProgram;
pub use identity::{CHART, Identity, objects};
pub use kubernetes::Kubernetes;
pub use objects::{Claim, Class, StatefulSet};
pub use port::Port;
pub use postgres::Postgres;
pub use process::{Daemon, Output, Signal, public_directory};
pub use prometheus::{Fill, Prometheus};
pub use quantity::{GI, MI, bytes, bytes_at, quantity};
pub use sandbox::{Options, Sandbox, background};
pub use scenario::Scenario;
pub use service::{Service, ServiceBuilder, notice, reason};
pub use stand_ins::{Disk, Disks, Filesystem, Growth, NODE, PodMood, Provisioner, Resizer};
pub use tools::{cache, cargo, terraform_plugins, tool, try_tool};
pub use wait::{PATIENCE, eventually, until};
pub use webhook::Webhook;
