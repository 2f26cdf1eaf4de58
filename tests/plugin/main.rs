//! `kubectl headroom` through the real kubectl, and the calls that serve someone on call.
//!
//! After a change of wording, `INSTA_UPDATE=always cargo test --test plugin` rewrites the snapshots.

mod advice;
mod completion;
mod connecting;
mod docs;
mod drift;
mod faults;
mod habits;
mod kubectl;
mod listing;
mod packaging;
mod plan_calls;
mod plans;
mod resizing;
mod runbook;
mod terminal;
mod usage;

use sandbox::{Scenario, StatefulSet};

const HEADROOM: &str = env!("CARGO_BIN_EXE_headroom");

/// A scenario with the StatefulSet `db`: two replicas with 10Gi of `data`.
async fn with_db() -> Scenario {
    let s = Scenario::new(HEADROOM).await;
    s.statefulset(StatefulSet::new("db").replicas(2).parallel().volume("data", "10Gi")).await;
    s
}
