//! Growth by policy, with the real API server, Postgres and Prometheus.
//!
//! The figures are the tests' own. They do not follow a claim's size unless a test reports the new one.

mod autoresizer;
mod chart;
mod choosing;
mod growing;
mod limits;
mod schema;

use std::ops::Deref;

use sandbox::{
    Claim, Fill, Prometheus, Scenario, Service, ServiceBuilder, StatefulSet,
    proto::{ListPlansRequest, Plan},
};
use serde_json::{Value, json};

const HEADROOM: &str = env!("CARGO_BIN_EXE_headroom");
const MANUAL: &str = include_str!("../../docs/policies.md");

/// A scenario with the policies' kinds and a Prometheus.
struct Site {
    prometheus: Prometheus,
    scenario: Scenario,
}

impl Deref for Site {
    type Target = Scenario;

    fn deref(&self) -> &Scenario {
        &self.scenario
    }
}

impl Site {
    async fn new() -> Self {
        let scenario = Scenario::new(HEADROOM).await;
        let (prometheus, ()) = tokio::join!(Prometheus::start(&scenario), scenario.install_policies());
        Self { prometheus, scenario }
    }

    fn service(&self) -> ServiceBuilder {
        self.prometheus.connect(self.scenario.service()).args(&["--growth-interval", "1s"])
    }

    async fn serve(&self) -> Service {
        self.service().start().await
    }

    /// A StatefulSet of one replica, labelled with its name, whose `data` of 100Gi has these figures.
    async fn set(&self, name: &str, class: &str, fill: Fill) {
        let data = Claim::new("data", "100Gi").class(class);
        self.statefulset(StatefulSet::new(name).label("name", name).template(data)).await;
        self.prometheus.report(&format!("data-{name}-0"), fill).await;
    }

    /// A ClusterGrowthPolicy that reaches only this scenario. Returns its name.
    async fn cluster_policy(&self, mut spec: Value) -> String {
        spec["namespaceSelector"] = json!({"matchLabels": {"kubernetes.io/metadata.name": self.namespace()}});
        let metadata = json!({"name": self.namespace()});
        self.apply(json!({"apiVersion": "headroom.io/v1", "kind": "ClusterGrowthPolicy", "metadata": metadata, "spec": spec}))
            .await;
        self.namespace().into()
    }

    async fn await_status(&self, policy: &str, holds: impl Fn(&Value) -> bool) -> Value {
        self.await_object("GrowthPolicy", policy, |it| holds(&it["status"])).await["status"].take()
    }

    /// Waits for an Event on a cluster, and returns its message.
    async fn event(&self, cluster: &str, reason: &str) -> String {
        let is_it = |event: &Value| event["reason"] == reason && event["involvedObject"]["name"] == cluster;
        let found =
            sandbox::eventually(reason, || async { self.list("Event").await.into_iter().find(is_it) });
        found.await["message"].as_str().unwrap().into()
    }

    async fn plugin(&self, service: &Service, line: &str) -> String {
        let line = format!("{line} --server {}", service.port);
        self.run(env!("CARGO_BIN_EXE_kubectl-headroom"), &line.split(' ').collect::<Vec<_>>()).await.ok()
    }
}

/// A spec whose every step is 10Gi, so that a test knows the size whatever the forecast says.
fn by_10gi(max_size: &str) -> Value {
    json!({"maxSize": max_size, "minStep": "10Gi", "maxStep": "10Gi"})
}

fn nearly_full() -> Fill {
    Fill::new(93.0, 100.0)
}

/// Oldest first.
async fn plans(service: &Service) -> Vec<Plan> {
    let listing = service.client().list_plans(ListPlansRequest::default()).await.unwrap();
    listing.into_inner().plans.into_iter().rev().collect()
}

async fn await_plan(service: &Service, index: usize) -> Plan {
    sandbox::eventually("a policy's plan", || async { plans(service).await.into_iter().nth(index) }).await
}

/// Returns once a whole pass has begun and ended.
async fn another_pass(service: &Service, cluster: &str) {
    let now = jiff::Timestamp::now().as_second();
    service.await_growth(cluster, "another pass", |it| it.decide_time.unwrap().seconds > now + 1).await;
}

/// Each line with its runs of spaces as one.
fn rows(table: &str) -> Vec<String> {
    table.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect()
}
