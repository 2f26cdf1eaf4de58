//! What a person deleted must not come back, and what Headroom deleted must.
//!
//! A worker that resumes a plan and finds no StatefulSet has only the ControllerRevisions to tell it
//! which of the two happened, if the set has no pods.

use sandbox::until;

use crate::*;

async fn assert_stays_deleted(stage: &Stage, plan: &Plan, creates: usize) {
    assert_mentions(&stage.service.failed(plan, "CLUSTER_DELETED").await, "deleted by someone else");
    assert_eq!((stage.s.find("sts", "db").await, stage.applied("create").await), (None, creates));
    stage.assert_copy_erased().await;
}

/// The service dies with its delete in flight, and someone else's delete gets there first.
async fn deleted_after_the_save(replicas: i32) {
    let stage = Stage::new(db(1)).await;
    stage.s.scale("db", replicas).await;
    let (plan, delete) = stage.resize_up_to(DELETE).await;
    stage.service.kill();
    stage.s.delete("sts", "db").await;
    assert!(!delete.go_on().await);
    stage.service.restart().await;
    assert_stays_deleted(&stage, &plan, 0).await;
}

/// The service dies with its delete in flight, and the delete lands.
async fn orphaned_after_the_save(replicas: i32) {
    let stage = Stage::new(db(1)).await;
    let Stage { s, service, .. } = &stage;
    s.scale("db", replicas).await;
    until("the surplus pods to go", || async { s.list("pod").await.len() == replicas as usize }).await;
    let (plan, delete) = stage.resize_up_to(DELETE).await;
    service.kill();
    assert!(delete.go_on().await);
    s.await_gone("sts", "db").await;
    let revisions = s.list("controllerrevisions").await;
    let owners: Vec<_> = revisions.iter().map(|it| &it["metadata"]["ownerReferences"]).collect();
    assert_eq!(owners, [&Value::Null]);

    service.restart().await;
    service.succeeded(&plan).await;
    assert_eq!(s.declared("db", "data").await, 15 * GI);
    assert_eq!(s.get("sts", "db").await["spec"]["replicas"], replicas);
}

#[tokio::test]
async fn a_set_that_is_deleted_after_the_save_stays_deleted() {
    deleted_after_the_save(1).await;
}

#[tokio::test]
async fn a_set_without_replicas_that_is_deleted_after_the_save_stays_deleted() {
    deleted_after_the_save(0).await;
}

#[tokio::test]
async fn a_set_that_a_dead_worker_orphaned_comes_back() {
    orphaned_after_the_save(1).await;
}

#[tokio::test]
async fn a_set_without_replicas_that_a_dead_worker_orphaned_comes_back() {
    orphaned_after_the_save(0).await;
}

#[tokio::test]
async fn a_set_that_is_deleted_while_the_disks_grow_fails_the_plan() {
    let stage = Stage::new(db(1)).await;
    let plan = stage.resize_slowly().await;
    stage.s.delete("sts", "db").await;
    assert_stays_deleted(&stage, &plan, 0).await;
}

#[tokio::test]
async fn a_successor_that_is_deleted_before_the_plan_has_recorded_it_stays_deleted() {
    let stage = Stage::new(db(1)).await;
    let Stage { s, service, .. } = &stage;
    let (plan, create) = stage.resize_up_to(CREATE).await;
    service.kill();
    assert!(create.go_on().await);
    stage.assert_same_pods().await;
    s.delete("sts", "db").await;
    service.restart().await;
    assert_stays_deleted(&stage, &plan, 1).await;
}

#[tokio::test]
async fn a_set_that_is_deleted_while_its_policy_is_retain_leaves_a_notice_about_its_claims() {
    let stage = Stage::new(db(1).deleting_claims()).await;
    let (plan, delete) = stage.resize_up_to(DELETE).await;
    stage.s.delete("sts", "db").await;
    assert!(!delete.go_on().await);
    assert_stays_deleted(&stage, &plan, 0).await;
    assert_mentions(notice(&stage.service.plan(&plan.id).await, "RETENTION_CHANGED"), "claims may remain");
    assert_eq!(stage.s.list("pvc").await.len(), 1);
}

#[tokio::test]
async fn a_namespace_that_is_deleted_while_the_disks_grow_fails_the_plan() {
    let stage = Stage::new(db(1)).await;
    let Stage { s, service, .. } = &stage;
    let plan = stage.resize_slowly().await;
    s.delete("namespace", s.namespace()).await;
    assert_mentions(&service.failed(&plan, "NAMESPACE_DELETED").await, s.namespace());
}

#[tokio::test]
async fn a_namespace_that_is_deleted_in_the_gap_ends_the_gap() {
    let stage = Stage::new(db(1)).await;
    let Stage { s, service, .. } = &stage;
    let (plan, create) = stage.resize_up_to(CREATE).await;
    s.delete("namespace", s.namespace()).await;
    // Admission reads namespaces from a cache of its own.
    let dry_run = format!("{}?dryRun=All", s.path("ConfigMap", "").await);
    let probe = json!({"metadata": {"name": "probe"}});
    until("creates to be refused", || async { s.request("POST", &dry_run, Some(&probe)).await.is_err() })
        .await;
    assert!(!create.go_on().await);

    service.failed(&plan, "NAMESPACE_DELETED").await;
    stage.assert_copy_erased().await;
}
