//! Claims that vanish or are made again, and a quota that shrinks.

use sandbox::{Claim, proto::ClaimState, until};

use crate::*;

async fn remake_claim(s: &Scenario, name: &str) {
    s.delete("pvc", name).await;
    s.await_gone("pvc", name).await;
    s.claim(Claim::new(name, "10Gi").label("app", "db")).await;
}

/// Leaves claims that no pod holds, so that they can be deleted.
async fn scale_down(s: &Scenario, replicas: i32) {
    s.scale("db", replicas).await;
    until("the surplus pods to go", || async { s.list("pod").await.len() == replicas as usize }).await;
}

#[tokio::test]
async fn a_claim_that_is_made_again_under_its_name_is_not_touched_by_a_patch_in_flight() {
    let stage = Stage::new(db(2)).await;
    let Stage { s, service, .. } = &stage;
    scale_down(s, 1).await;
    let (plan, patch) = stage.resize_up_to("patch persistentvolumeclaims/data-db-1").await;
    service.freeze();
    remake_claim(s, "data-db-1").await;
    assert!(!patch.go_on().await);
    service.thaw();

    assert_mentions(&service.failed(&plan, "CLAIM_REPLACED").await, "data-db-1");
    assert_eq!((s.requested("data-db-1").await, s.declared("db", "data").await), (10 * GI, 10 * GI));

    // The way out that the message names.
    service.succeeded(&service.resize("db", "15Gi").await).await;
    assert_eq!((s.requested("data-db-1").await, s.declared("db", "data").await), (15 * GI, 15 * GI));
}

#[tokio::test]
async fn a_leftover_claim_that_is_deleted_does_not_fail_the_plan() {
    let stage = Stage::new(db(2)).await;
    let Stage { s, service, .. } = &stage;
    scale_down(s, 1).await;
    let plan = stage.resize_slowly().await;
    s.delete("pvc", "data-db-1").await;
    s.await_gone("pvc", "data-db-1").await;
    s.resizer("*", Resizer::Working);

    let plan = service.succeeded(&plan).await;
    let states: Vec<_> = plan.claims.iter().map(|claim| claim.state()).collect();
    assert_eq!(states, [ClaimState::Done, ClaimState::Gone]);
    assert_eq!(s.declared("db", "data").await, 15 * GI);
}

#[tokio::test]
async fn a_claim_that_is_its_own_cluster_fails_its_plan_by_being_deleted() {
    let s = Scenario::new(HEADROOM).await;
    s.claim(Claim::new("scratch", "10Gi")).await;
    s.resizer("*", Resizer::Held);
    let service = s.serve().await;
    let plan = service.resize("scratch", "15Gi").await;
    service.waiting(&plan, "DISK_RESIZING").await;
    s.delete("pvc", "scratch").await;
    assert_mentions(&service.failed(&plan, "CLAIM_DELETED").await, "scratch");
}

#[tokio::test]
async fn a_quota_that_shrinks_between_two_claims_holds_up_one_of_them_and_the_template() {
    let stage = Stage::new(db(2)).await;
    let Stage { s, service, .. } = &stage;
    let quota = async |size: &str| {
        let hard = json!({"requests.storage": size});
        let metadata = json!({"name": "storage"});
        s.apply(json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": metadata, "spec": {"hard": hard}})).await;
        s.await_object("quota", "storage", |it| {
            it["status"]["hard"] == hard && it["status"]["used"].is_object()
        })
        .await;
    };
    let (plan, patch) = stage.resize_up_to("patch persistentvolumeclaims/data-db-1").await;
    until("the first claim to grow", || async { s.capacity("data-db-0").await == 15 * GI }).await;
    quota("25Gi").await;
    // Admission reads quotas from a cache of its own.
    let dry_run = format!("{}?dryRun=All", s.path("pvc", "data-db-1").await);
    let grow = json!({"spec": {"resources": {"requests": {"storage": "15Gi"}}}});
    until("the quota to apply", || async { s.request("PATCH", &dry_run, Some(&grow)).await.is_err() }).await;
    assert!(!patch.go_on().await);

    assert_mentions(&service.waiting(&plan, "QUOTA_EXCEEDED").await.message, "data-db-1");
    assert_eq!((s.requested("data-db-1").await, s.declared("db", "data").await), (10 * GI, 10 * GI));
    quota("30Gi").await;
    service.succeeded(&plan).await;
    assert_eq!((s.capacity("data-db-1").await, s.declared("db", "data").await), (15 * GI, 15 * GI));
}
