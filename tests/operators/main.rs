//! Clusters that an operator manages, through the real binary, against stand-in operators.

mod procedures;

use std::collections::BTreeMap;

use sandbox::{
    GI, Scenario, Service, bytes, bytes_at,
    operators::{Blueprint, Operated},
    proto::{ListPlansRequest, ResizeVolumeRequest},
};
use serde_json::json;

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

    fn request(&self, size: &str) -> ResizeVolumeRequest {
        self.service.request(&self.cluster.name, size)
    }

    /// Sends a request and waits for its plan to succeed.
    async fn grow(&self, request: ResizeVolumeRequest) -> sandbox::proto::Plan {
        self.service.succeeded(&self.service.accepted(request).await).await
    }

    /// Sends a request that must fail a precondition, and returns the message.
    async fn refused(&self, request: ResizeVolumeRequest, reason: &str) -> String {
        self.service.refused(request, tonic::Code::FailedPrecondition, reason).await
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

#[track_caller]
fn assert_mentions(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is missing from: {text}");
    }
}
