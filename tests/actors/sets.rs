//! A StatefulSet that is edited, made again, or slow to go.

use sandbox::{Options, Sandbox};

use crate::*;

/// What `kubectl delete --cascade=orphan` and a fresh apply do. Returns the new UID.
async fn remake(s: &Scenario, set: StatefulSet) -> Value {
    s.delete_with("sts", "db", json!({"propagationPolicy": "Orphan"})).await;
    s.await_gone("sts", "db").await;
    s.statefulset(set).await["metadata"]["uid"].clone()
}

#[tokio::test]
async fn an_edit_between_the_save_and_the_delete_is_in_the_new_set() {
    let stage = Stage::new(db(1)).await;
    let Stage { s, service, .. } = &stage;
    let (plan, delete) = stage.resize_up_to(DELETE).await;
    s.patch("sts", "db", json!({"metadata": {"labels": {"team": "orders"}}, "spec": {"replicas": 2}})).await;
    assert!(!delete.go_on().await);

    service.succeeded(&plan).await;
    let set = s.await_ready("db").await;
    assert_eq!((&set["metadata"]["labels"]["team"], &set["spec"]["replicas"]), (&json!("orders"), &json!(2)));
    assert_eq!((s.declared("db", "data").await, s.capacity("data-db-1").await), (15 * GI, 15 * GI));
    assert_eq!((stage.applied("delete").await, &s.uids("pod").await["db-0"]), (1, &stage.pods["db-0"]));
}

#[tokio::test]
async fn a_switch_to_retain_that_beats_the_plans_own_is_not_undone() {
    let stage = Stage::new(db(1).deleting_claims()).await;
    let Stage { s, service, .. } = &stage;
    let (plan, retain) = stage.resize_up_to("patch statefulsets/db").await;
    let policy = "persistentVolumeClaimRetentionPolicy";
    s.patch("sts", "db", json!({"spec": {policy: {"whenDeleted": "Retain"}}})).await;
    assert!(!retain.go_on().await);

    service.succeeded(&plan).await;
    assert_eq!(s.declared("db", "data").await, 15 * GI);
    assert_eq!(s.get("sts", "db").await["spec"][policy]["whenDeleted"], "Retain");
    assert_eq!(s.get("pvc", "data-db-0").await["metadata"]["ownerReferences"], Value::Null);
}

#[tokio::test]
async fn a_set_that_is_made_again_while_the_disks_grow_still_gets_the_new_size() {
    let stage = Stage::new(db(1)).await;
    let Stage { s, service, .. } = &stage;
    let plan = stage.resize_slowly().await;
    service.kill();
    remake(s, db(1).label("team", "orders")).await;
    s.resizer("*", Resizer::Working);
    service.restart().await;

    service.succeeded(&plan).await;
    assert_eq!(s.declared("db", "data").await, 15 * GI);
    assert_eq!(s.get("sts", "db").await["metadata"]["labels"]["team"], "orders");
    stage.assert_same_pods().await;
}

#[tokio::test]
async fn a_delete_in_flight_spares_a_set_that_was_made_again_under_the_name() {
    let stage = Stage::new(db(1)).await;
    let Stage { s, service, .. } = &stage;
    let (plan, delete) = stage.resize_up_to(DELETE).await;
    service.freeze();
    let theirs = remake(s, db(1)).await;
    assert!(!delete.go_on().await);
    service.thaw();

    assert_mentions(notice(&service.succeeded(&plan).await, "OWNER_REVERTED"), "10Gi");
    assert_eq!(s.get("sts", "db").await["metadata"]["uid"], theirs);
    assert_eq!((s.capacity("data-db-0").await, stage.applied("delete").await), (15 * GI, 0));
    stage.assert_same_pods().await;
}

#[tokio::test]
async fn a_set_that_gitops_puts_back_with_the_old_size_is_reported_and_not_fought_over() {
    let stage = Stage::new(db(2).deleting_claims()).await;
    let Stage { s, service, .. } = &stage;
    let claims = s.uids("pvc").await;
    let (plan, create) = stage.resize_up_to(CREATE).await;
    let theirs = s.create(db(2).deleting_claims()).await["metadata"]["uid"].clone();
    assert!(!create.go_on().await);

    assert_mentions(
        notice(&service.succeeded(&plan).await, "OWNER_REVERTED"),
        "leave spec.volumeClaimTemplates[data]",
    );
    assert_eq!(s.get("sts", "db").await["metadata"]["uid"], theirs);
    assert_eq!((s.declared("db", "data").await, s.capacity("data-db-1").await), (10 * GI, 15 * GI));
    assert_eq!((stage.applied("delete").await, s.uids("pvc").await), (1, claims));
    stage.assert_same_pods().await;
    stage.assert_copy_erased().await;

    // The advice: the old size applies, and so does the new one after a second resize.
    s.apply(db(2).deleting_claims()).await;
    service.succeeded(&service.resize("db", "15Gi").await).await;
    s.apply(StatefulSet::new("db").replicas(2).volume("data", "15Gi").deleting_claims()).await;
    stage.assert_same_pods().await;
}

#[tokio::test]
async fn with_the_garbage_collector_down_the_plan_says_so_and_goes_on_when_it_is_back() {
    let sandbox = Sandbox::start(Options::default()).await;
    let stage = Stage::on(Scenario::on(&sandbox, HEADROOM).await, db(1)).await;
    let Stage { s, service, .. } = &stage;
    let (plan, delete) = stage.resize_up_to(DELETE).await;
    sandbox.control_plane.controller_manager.freeze();
    assert!(delete.go_on().await);

    assert_mentions(&service.waiting(&plan, "GARBAGE_COLLECTOR").await.message, "kube-controller-manager");
    assert_eq!(s.get("sts", "db").await["metadata"]["finalizers"], json!(["orphan"]));
    sandbox.control_plane.controller_manager.thaw();
    service.succeeded(&plan).await;
    assert_eq!((s.declared("db", "data").await, stage.applied("delete").await), (15 * GI, 1));
    stage.assert_same_pods().await;
}
