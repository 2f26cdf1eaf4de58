//! Headroom grows the volumes of stateful workloads on Kubernetes.
//!
//! This library exists for its two binaries. Programs use the gRPC API in `proto/`.

#[cfg(feature = "server")]
mod auth;
#[cfg(feature = "server")]
mod ebs;
mod plugin;
mod proto;
#[cfg(feature = "server")]
mod resize;
#[cfg(feature = "server")]
mod telemetry;
#[cfg(feature = "server")]
mod transport;

pub use plugin::main as plugin_main;
