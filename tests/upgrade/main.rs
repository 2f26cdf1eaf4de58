//! This release on a database that 0.1.0 itself wrote, and 0.1.0 beside it and after it.
//!
//! It compiles 0.1.0 the first time, so `cargo test` leaves it out: run `cargo test --test upgrade`.

mod beside;
mod chart;
#[path = "../production/gitops_stage.rs"]
mod gitops_stage;
mod in_flight;
mod release;

use sandbox::{
    Scenario, Service, ServiceBuilder, StatefulSet,
    proto::{Plan, ResizeVolumeRequest},
    proxy::Proxy,
};

async fn scenario() -> Scenario {
    Scenario::new(env!("CARGO_BIN_EXE_headroom")).await
}

fn db() -> StatefulSet {
    StatefulSet::new("db").volume("data", "10Gi")
}

fn first_release(s: &Scenario) -> ServiceBuilder {
    s.service_of(&release::FIRST_RELEASE)
}

/// Asks for 15Gi, and kills the service as it sends this write for the first time.
async fn killed_at(s: &Scenario, service: ServiceBuilder, cluster: &str, write: &str) -> Plan {
    let proxy = Proxy::start(s);
    let service = proxy.route(service).args(&["--lease", "2s"]).start().await;
    let trap = proxy.hold(write);
    let plan = service.accepted(request(&service, cluster)).await;
    let held = trap.caught().await;
    service.kill();
    held.discard();
    plan
}

fn request(service: &Service, cluster: &str) -> ResizeVolumeRequest {
    ResizeVolumeRequest { request_id: format!("grow-{cluster}"), ..service.request(cluster, "15Gi") }
}
