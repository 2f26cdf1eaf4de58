//! A replaced set forgets how far its rollout had come, unless it is told.

use sandbox::{GI, PodMood};

use crate::*;

async fn roll_out(s: &Scenario, image: &str) {
    s.patch(
        "sts",
        "db",
        json!({"spec": {"template": {"spec": {"containers": [{"name": "main", "image": image}]}}}}),
    )
    .await;
    s.await_object("sts", "db", |set| set["status"]["currentRevision"] != set["status"]["updateRevision"])
        .await;
}

async fn await_image(s: &Scenario, pod: &str, image: &str) {
    let runs_it =
        |pod: &Value| pod["spec"]["containers"][0]["image"] == image && pod["status"]["phase"] == "Running";
    s.await_object("pod", pod, runs_it).await;
}

async fn resize_keeps_the_revisions(s: &Scenario) {
    let (before, pods) = (s.await_ready("db").await, s.uids("pod").await);
    let service = s.serve().await;
    service.succeeded(&service.resize("db", "15Gi").await).await;
    assert_eq!(s.declared("db", "data").await, 15 * GI);
    assert_same_pods(s, &pods).await;
    let after = s.get("sts", "db").await;
    for revision in ["currentRevision", "updateRevision"] {
        assert_eq!(after["status"][revision], before["status"][revision], "{revision}");
    }
}

#[tokio::test]
async fn a_pod_below_the_partition_still_comes_back_on_the_old_image() {
    let s = scenario().await;
    s.statefulset(db(3).with(json!({"spec": {"updateStrategy": {"rollingUpdate": {"partition": 2}}}}))).await;
    roll_out(&s, "postgres:18").await;
    await_image(&s, "db-2", "postgres:18").await;
    resize_keeps_the_revisions(&s).await;

    let old = s.get("pod", "db-0").await;
    s.delete("pod", "db-0").await;
    let new = s.await_object("pod", "db-0", |pod| pod["metadata"]["uid"] != old["metadata"]["uid"]).await;
    assert_eq!(new["spec"]["containers"][0]["image"], "postgres:17");
}

#[tokio::test]
async fn a_set_that_updates_on_delete_keeps_its_outdated_pods() {
    let s = scenario().await;
    s.statefulset(db(2).with(json!({"spec": {"updateStrategy": {"type": "OnDelete"}}}))).await;
    roll_out(&s, "postgres:18").await;
    resize_keeps_the_revisions(&s).await;
}

#[tokio::test]
async fn a_rollout_is_waited_out_while_the_claims_grow_regardless() {
    let s = with_db(2).await;
    s.pod("db-1", PodMood::StuckTerminating);
    roll_out(&s, "postgres:18").await;
    let service = s.serve().await;
    let plan = service.resize("db", "15Gi").await;
    service.waiting(&plan, "ROLLOUT_IN_PROGRESS").await;
    await_capacity(&s, "data-db-0", "15Gi").await;
    assert_eq!(deletes(&s).await, 0);

    s.pod("db-1", PodMood::Healthy);
    service.succeeded(&plan).await;
    await_image(&s, "db-0", "postgres:18").await;
    assert_eq!(s.declared("db", "data").await, 15 * GI);
}

#[tokio::test]
async fn a_rollout_that_is_stuck_on_a_full_disk_is_freed_by_the_resize() {
    let s = with_db(3).await;
    s.pod("db-2", PodMood::CrashLoopingBelow(15 * GI));
    s.await_object("sts", "db", |set| set["status"]["readyReplicas"] == 2).await;
    roll_out(&s, "postgres:18").await;

    let service = s.serve().await;
    service.succeeded(&service.resize("db", "15Gi").await).await;
    assert_claims(&s, &["data-db-0", "data-db-1", "data-db-2"], "15Gi").await;
    assert_eq!(s.declared("db", "data").await, 15 * GI);
    for pod in s.list("pod").await {
        assert_eq!(pod["spec"]["containers"][0]["image"], "postgres:18");
    }
}
