//! Headroom grows the volumes of stateful workloads on Kubernetes.
//!
//! This library exists for its two binaries. Programs use the gRPC API in `proto/`.

#[cfg(feature = "server")]
mod admin;
#[cfg(feature = "server")]
mod auth;
#[cfg(feature = "server")]
mod backtest;
#[cfg(feature = "server")]
mod batch;
#[cfg(feature = "server")]
mod cli;
#[cfg(feature = "server")]
mod database_args;
#[cfg(feature = "server")]
mod durations;
#[cfg(feature = "server")]
mod ebs;
#[cfg(feature = "server")]
mod engine;
#[cfg(all(test, feature = "server"))]
mod fuzz;
#[cfg(feature = "server")]
mod growth;
#[cfg(feature = "server")]
mod grpc;
#[cfg(feature = "server")]
mod http_client;
#[cfg(feature = "server")]
mod kubernetes;
#[cfg(feature = "server")]
mod notify;
mod object_name;
mod plugin;
mod proto;
#[cfg(feature = "server")]
mod resize;
#[cfg(feature = "server")]
mod serve;
#[cfg(feature = "server")]
mod setup;
#[cfg_attr(not(feature = "server"), allow(dead_code, reason = "the plugin only reads and prints sizes"))]
mod size;
#[cfg(feature = "server")]
mod store;
#[cfg(feature = "server")]
mod telemetry;
mod text;
#[cfg(feature = "server")]
mod transport;
mod units;
#[cfg(feature = "server")]
mod usage;
#[cfg(feature = "server")]
mod webhook;

#[cfg(all(test, feature = "server"))]
#[path = "../tests/simulation/mod.rs"]
mod simulation;

#[cfg(feature = "server")]
pub use cli::server_main;
pub use plugin::main as plugin_main;
