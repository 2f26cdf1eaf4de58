//! What running Headroom in production needs: who may call, limits, telemetry and the chart.

mod authentication;
mod authorization;
mod callers;
mod chart;
mod gitops;
mod gitops_stage;
mod helm;
mod inbox;
mod limits;
mod metrics;
mod notifications;
mod release;
mod rendered;
mod role;
mod tls;
mod traces;

use sandbox::{Scenario, StatefulSet};

const HEADROOM: &str = env!("CARGO_BIN_EXE_headroom");

/// A scenario with the StatefulSet `db`, whose one claim `data-db-0` has 10Gi.
async fn scenario() -> Scenario {
    let s = Scenario::new(HEADROOM).await;
    s.statefulset(StatefulSet::new("db").volume("data", "10Gi")).await;
    s
}

/// The messages of a service's log, which must all be JSON.
fn log_lines(service: &sandbox::Daemon) -> Vec<serde_json::Value> {
    let log = service.log();
    // The last line may be half written.
    let whole = log.rsplit_once('\n').map_or("", |(whole, _)| whole);
    whole
        .lines()
        .map(|line| serde_json::from_str(line).unwrap_or_else(|_| panic!("not JSON: {line}")))
        .collect()
}
