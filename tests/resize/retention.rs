//! With `whenDeleted: Delete` the set owns its claims, so a careless replacement would delete the data.

use sandbox::{GI, PodMood};

use crate::*;

async fn await_owned(s: &Scenario, claim: &str) {
    s.await_object("pvc", claim, |claim| claim["metadata"]["ownerReferences"][0]["kind"] == "StatefulSet")
        .await;
}

/// Resizes `db` and checks that no pod or claim was lost and that the policy is as it was.
async fn resize_keeps_everything(s: &Scenario) {
    let (old, pods, claims) = (s.get("sts", "db").await, s.uids("pod").await, s.uids("pvc").await);
    let service = s.serve().await;
    service.succeeded(&service.resize("db", "15Gi").await).await;

    let new = s.get("sts", "db").await;
    let policy = "persistentVolumeClaimRetentionPolicy";
    assert_eq!(new["spec"][policy], old["spec"][policy]);
    assert_eq!(s.declared("db", "data").await, 15 * GI);
    assert_same_pods(s, &pods).await;
    assert_eq!(s.uids("pvc").await, claims);
    for claim in s.list("pvc").await {
        assert_eq!(claim["metadata"]["deletionTimestamp"], Value::Null);
        assert_ne!(claim["metadata"]["ownerReferences"][0]["uid"], old["metadata"]["uid"]);
    }
}

#[tokio::test]
async fn the_claims_survive_and_belong_to_the_new_set() {
    let s = scenario().await;
    s.statefulset(db(2).deleting_claims()).await;
    await_owned(&s, "data-db-1").await;
    resize_keeps_everything(&s).await;

    let uid = s.get("sts", "db").await["metadata"]["uid"].take();
    for claim in ["data-db-0", "data-db-1"] {
        s.await_object("pvc", claim, |claim| claim["metadata"]["ownerReferences"][0]["uid"] == uid).await;
    }
}

#[tokio::test]
async fn no_claim_of_any_volume_is_owned_at_the_moment_of_the_delete() {
    let s = scenario().await;
    with_leftovers(&s, db(2).volume("wal", "1Gi").deleting_claims(), 1).await;
    await_owned(&s, "wal-db-1").await;
    // Admission sees the set as it is at the delete.
    let retained = "oldObject.spec.persistentVolumeClaimRetentionPolicy.whenDeleted == 'Retain'";
    s.refuse(
        "statefulsets",
        &format!("request.operation == 'DELETE' && !request.dryRun && !({retained})"),
        "not retained",
    )
    .await;
    let service = s.serve().await;
    service.succeeded(&service.accepted(of_volume("data", service.request("db", "15Gi"))).await).await;
    assert_eq!(s.declared("db", "data").await, 15 * GI);

    // The controller lets go of a claim only through its pod, and these have none.
    let writes = s.writes().await;
    let before_delete: Vec<_> = writes.iter().take_while(|call| call.verb != "delete").collect();
    for claim in ["data-db-1", "wal-db-1"] {
        let releases =
            |call: &&sandbox::Call| call.name == claim && call.body.to_string().contains("ownerReferences");
        assert!(before_delete.iter().any(releases), "{claim}: {before_delete:#?}");
    }
}

#[tokio::test]
async fn a_claim_left_by_a_scale_down_survives() {
    let s = scenario().await;
    with_leftovers(&s, db(2).deleting_claims(), 1).await;
    await_owned(&s, "data-db-1").await;
    resize_keeps_everything(&s).await;
}

#[tokio::test]
async fn the_claims_of_a_set_scaled_to_zero_survive() {
    let s = scenario().await;
    with_leftovers(&s, db(2).deleting_claims(), 0).await;
    await_owned(&s, "data-db-0").await;
    resize_keeps_everything(&s).await;
}

#[tokio::test]
async fn the_claims_behind_a_crash_looping_pod_survive() {
    let s = scenario().await;
    s.statefulset(db(3).deleting_claims()).await;
    await_owned(&s, "data-db-2").await;
    s.pod("db-0", PodMood::CrashLooping);
    s.await_object("sts", "db", |set| set["status"]["readyReplicas"] == 2).await;
    resize_keeps_everything(&s).await;
}

#[tokio::test]
async fn deleting_claims_on_scale_down_too_loses_none() {
    let s = scenario().await;
    let when_scaled = json!({"spec": {"persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"}}});
    s.statefulset(db(2).deleting_claims().with(when_scaled)).await;
    await_owned(&s, "data-db-1").await;
    resize_keeps_everything(&s).await;
}

#[tokio::test]
async fn the_policy_is_put_back_when_the_delete_is_refused() {
    let s = scenario().await;
    s.statefulset(db(1).deleting_claims()).await;
    s.refuse("statefulsets", "request.operation == 'DELETE' && !request.dryRun", "deletion is protected")
        .await;
    let service = s.serve().await;
    let plan = service.succeeded(&service.resize("db", "15Gi").await).await;
    sandbox::notice(&plan, "STATEFULSET_NOT_REPLACED");
    assert_eq!(
        s.get("sts", "db").await["spec"]["persistentVolumeClaimRetentionPolicy"]["whenDeleted"],
        "Delete"
    );
    await_owned(&s, "data-db-0").await;
}
