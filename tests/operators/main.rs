//! Clusters that an operator manages, through the real binary, against stand-in operators.

mod by_hand;
mod custom;
mod ebs;
mod exceptions;
mod gitops;
mod late_raise;
mod listing;
mod membership;
mod modelled;
mod pause;
mod procedures;
mod refusals;
mod stale;
mod superseded;
mod waiting;

use std::{collections::BTreeMap, time::Instant};

use sandbox::{
    GI, PATIENCE, Scenario, Service, bytes, bytes_at,
    operators::{Blueprint, Operated},
    proto::{Cluster, ListPlansRequest, Plan, ResizeVolumeRequest},
    proxy::Proxy,
    until,
};
use serde_json::{Value, json};

const HEADROOM: &str = env!("CARGO_BIN_EXE_headroom");
const REQUEST: &str = "/spec/resources/requests/storage";

/// An operator's cluster that is ready, and a service that has changed nothing yet.
struct Site {
    service: Service,
    cluster: Operated,
    pods: BTreeMap<String, String>,
    s: Scenario,
}

impl Site {
    async fn new(blueprint: Blueprint) -> Self {
        let s = Scenario::new(HEADROOM).await;
        let cluster = s.operated(blueprint).await;
        Self::around(s.serve().await, cluster, s).await
    }

    async fn around(service: Service, cluster: Operated, s: Scenario) -> Self {
        Self { service, cluster, pods: s.uids("pod").await, s }
    }

    /// The same, with the service's calls going through a proxy.
    async fn proxied(blueprint: Blueprint) -> (Self, Proxy) {
        let s = Scenario::new(HEADROOM).await;
        let (cluster, proxy) = (s.operated(blueprint).await, Proxy::start(&s));
        (Self::around(proxy.route(s.service()).start().await, cluster, s).await, proxy)
    }

    fn request(&self, size: &str) -> ResizeVolumeRequest {
        self.service.request(&self.cluster.name, size)
    }

    /// Sends a request and waits for its plan to succeed.
    async fn grow(&self, request: ResizeVolumeRequest) -> Plan {
        self.service.succeeded(&self.service.accepted(request).await).await
    }

    /// Sends a request that must fail a precondition, and returns the message.
    async fn refused(&self, request: ResizeVolumeRequest, reason: &str) -> String {
        self.service.refused(request, tonic::Code::FailedPrecondition, reason).await
    }

    /// Deletes a StatefulSet with its pods orphaned, and returns a successor with this size.
    async fn orphan_by_hand(&self, name: &str, size: &str) -> Value {
        let mut set = self.s.await_ready(name).await;
        self.s.delete_with("sts", name, json!({"propagationPolicy": "Orphan"})).await;
        self.s.await_gone("sts", name).await;
        *set.pointer_mut(&format!("/spec/volumeClaimTemplates/0{REQUEST}")).unwrap() = size.into();
        set["metadata"]["resourceVersion"].take();
        set
    }

    /// No trap was sprung, and every pod is the one that was there at first.
    async fn assert_unharmed(&self) {
        self.cluster.assert_unharmed().await;
        assert_eq!(self.s.uids("pod").await, self.pods);
        assert!(self.s.list("pod").await.iter().all(|pod| pod["metadata"]["deletionTimestamp"].is_null()));
    }

    /// In Gi: the capacity of every claim, the resource's size, and that of every template.
    async fn assert_sizes(&self, claims: i64, resource: i64, templates: i64) {
        self.assert_unharmed().await;
        for claim in self.cluster.claims().await {
            assert_eq!(self.s.capacity(&claim).await, claims * GI, "{claim}");
        }
        assert_eq!(self.cluster.declared().await, resource * GI, "the resource");
        let found = self.cluster.templates().await;
        assert!(found.iter().all(|&size| size == templates * GI), "templates of {found:?}");
    }

    /// Nothing was stored in Postgres, and nothing was sent to Kubernetes.
    async fn assert_untouched(&self) {
        let plans = self.service.client().list_plans(ListPlansRequest::default()).await.unwrap();
        assert_eq!(plans.into_inner().plans, []);
        assert_eq!(written(&self.s).await, [""; 0]);
    }
}

/// The service's accepted writes as `VERB RESOURCE`, Events aside and with repeats folded.
async fn written(s: &Scenario) -> Vec<String> {
    let writes = s.writes().await.into_iter().filter(|call| call.resource != "events" && call.code < 300);
    let mut writes = Vec::from_iter(writes.map(|call| format!("{} {}", call.verb, call.resource)));
    writes.dedup();
    writes
}

/// Raises a claim's request as a person would, and waits for the capacity.
async fn grow_by_hand(s: &Scenario, claim: &str, size: &str) {
    s.patch("pvc", claim, json!({"spec": {"resources": {"requests": {"storage": size}}}})).await;
    s.await_object("pvc", claim, |claim| bytes_at(claim, "/status/capacity/storage") == bytes(size)).await;
}

fn claims_only(request: ResizeVolumeRequest) -> ResizeVolumeRequest {
    ResizeVolumeRequest { claims_only: true, ..request }
}

fn dry(request: ResizeVolumeRequest) -> ResizeVolumeRequest {
    ResizeVolumeRequest { validate_only: true, ..request }
}

/// Waits until the listing is this: a line `NAME KIND REPLICAS: VOLUME GI×CLAIMS, …` for each cluster.
async fn await_listing(service: &Service, expected: &[&str]) {
    let line = |cluster: &Cluster| {
        let volumes = cluster.volumes.iter().map(|volume| {
            let drift = if volume.drifted { " drifted" } else { "" };
            let why_not = volume.why_not.as_ref().map_or(String::new(), |why| format!(" {}", why.reason));
            format!("{} {}×{}{drift}{why_not}", volume.name, volume.declared_bytes / GI, volume.claims.len())
        });
        format!(
            "{} {} {}: {}",
            cluster.name,
            cluster.kind,
            cluster.replicas,
            Vec::from_iter(volumes).join(", ")
        )
    };
    let deadline = Instant::now() + PATIENCE / 2;
    until("the listing", || async {
        let listed = Vec::from_iter(service.clusters().await.iter().map(line));
        assert!(listed == expected || Instant::now() < deadline, "the listing is {listed:#?}");
        listed == expected
    })
    .await;
}

#[track_caller]
fn assert_mentions(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is missing from: {text}");
    }
}
