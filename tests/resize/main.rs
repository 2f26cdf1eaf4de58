//! Resizes in `pvc` and `off` mode, through gRPC, against the real binary and a real control plane.

mod causes;
mod choosing;
mod classes;
mod events;
mod gap;
mod helm;
mod limits;
mod listing;
mod lost_commits;
mod mistakes;
mod mounting;
mod one_claim;
mod orphans;
mod progress;
mod refusals;
mod repeats;
mod replacing;
mod retention;
mod rollouts;
mod running;
mod shared_quota;
mod sources;
mod sources_fields;
mod sources_tofu;
mod storage;
mod units;

use sandbox::{
    Scenario, Service, StatefulSet, bytes,
    proto::{ClaimState, ListPlansRequest, Plan, ResizeVolumeRequest},
};
use serde_json::{Value, json};

const HEADROOM: &str = env!("CARGO_BIN_EXE_headroom");

async fn scenario() -> Scenario {
    Scenario::new(HEADROOM).await
}

/// The StatefulSet `db`, with one volume `data` of 10Gi.
fn db(replicas: i32) -> StatefulSet {
    StatefulSet::new("db").replicas(replicas).volume("data", "10Gi")
}

/// A scenario in which [`db`] is ready.
async fn with_db(replicas: i32) -> Scenario {
    let s = scenario().await;
    s.statefulset(db(replicas)).await;
    s
}

fn dry(request: ResizeVolumeRequest) -> ResizeVolumeRequest {
    ResizeVolumeRequest { validate_only: true, ..request }
}

fn with_id(id: &str, request: ResizeVolumeRequest) -> ResizeVolumeRequest {
    ResizeVolumeRequest { request_id: id.into(), ..request }
}

fn of_volume(volume: &str, request: ResizeVolumeRequest) -> ResizeVolumeRequest {
    ResizeVolumeRequest { volume: volume.into(), ..request }
}

fn replacing(request: ResizeVolumeRequest) -> ResizeVolumeRequest {
    ResizeVolumeRequest { replace: true, ..request }
}

fn claim_states(plan: &Plan) -> Vec<(&str, ClaimState)> {
    plan.claims.iter().map(|claim| (claim.name.as_str(), claim.state())).collect()
}

fn claim_names(plan: &Plan) -> Vec<&str> {
    plan.claims.iter().map(|claim| claim.name.as_str()).collect()
}

#[track_caller]
fn assert_mentions(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is missing from: {text}");
    }
}

async fn stored_plans(service: &Service) -> Vec<Plan> {
    service.client().list_plans(ListPlansRequest::default()).await.unwrap().into_inner().plans
}

/// The service's writes as `VERB RESOURCE NAME`, Events aside.
async fn changes(s: &Scenario) -> Vec<String> {
    s.writes().await.iter().filter(|call| call.resource != "events").map(ToString::to_string).collect()
}

async fn deletes(s: &Scenario) -> usize {
    s.writes().await.iter().filter(|call| call.verb == "delete" && call.code < 300).count()
}

/// Nothing was stored in Postgres, and nothing was sent to Kubernetes.
async fn assert_untouched(s: &Scenario, service: &Service) {
    assert_eq!(stored_plans(service).await, []);
    let writes = s.writes().await;
    assert!(writes.is_empty(), "{writes:#?}");
}

/// Each of these claims requests and has exactly this size.
async fn assert_claims(s: &Scenario, claims: &[&str], size: &str) {
    for claim in claims {
        assert_eq!(
            (s.requested(claim).await, s.capacity(claim).await),
            (bytes(size), bytes(size)),
            "{claim}"
        );
    }
}

/// The pods are those of `before`, none is being deleted, and the StatefulSet `db` controls them all.
async fn assert_same_pods(s: &Scenario, before: &std::collections::BTreeMap<String, String>) {
    let set = s
        .await_object("sts", "db", |set| set["status"]["observedGeneration"] == set["metadata"]["generation"])
        .await;
    assert_eq!(&s.uids("pod").await, before);
    for pod in s.list("pod").await {
        assert_eq!(pod["metadata"]["deletionTimestamp"], Value::Null);
        assert_eq!(pod["metadata"]["ownerReferences"][0]["uid"], set["metadata"]["uid"]);
    }
}

/// Creates or changes the ResourceQuota `storage`, and waits until admission goes by it.
async fn quota(s: &Scenario, hard: Value) {
    s.apply(json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "storage"}, "spec": {"hard": hard}})).await;
    s.await_object("quota", "storage", |quota| {
        quota["status"]["hard"] == hard && quota["status"]["used"].is_object()
    })
    .await;
}

/// Raises a claim's request as a person would.
async fn raise_by_hand(s: &Scenario, claim: &str, size: &str) {
    s.patch("pvc", claim, json!({"spec": {"resources": {"requests": {"storage": size}}}})).await;
}

async fn await_capacity(s: &Scenario, claim: &str, size: &str) {
    s.await_object("pvc", claim, |claim| sandbox::bytes_at(claim, "/status/capacity/storage") == bytes(size))
        .await;
}

async fn await_declared(s: &Scenario, size: &str) {
    let template = "/spec/volumeClaimTemplates/0/spec/resources/requests/storage";
    s.await_object("sts", "db", |set| sandbox::bytes_at(set, template) == bytes(size)).await;
}

/// Starts `set`, which is named `db`, and scales it down to `replicas`, leaving claims behind.
async fn with_leftovers(s: &Scenario, set: StatefulSet, replicas: i32) {
    s.statefulset(set).await;
    s.scale("db", replicas).await;
    sandbox::until("the surplus pods to go", || async { s.list("pod").await.len() == replicas as usize })
        .await;
}
