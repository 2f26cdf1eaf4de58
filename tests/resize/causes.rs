//! A wait names its real cause, wherever Kubernetes reports it.

use sandbox::{Claim, Filesystem, PodMood, Provisioner, Resizer};

use crate::*;

async fn says(service: &Service, plan: &Plan, reason: &str, words: &str) -> String {
    let holds = |plan: &Plan| {
        plan.waiting.as_ref().is_some_and(|it| it.reason == reason && it.message.contains(words))
    };
    service.await_plan(plan, words, holds).await.waiting.unwrap().message
}

async fn warn(s: &Scenario, (kind, name): (&str, &str), reason: &str, message: &str) {
    s.create(json!({
        "apiVersion": "v1", "kind": "Event", "metadata": {"generateName": "warning-"},
        "involvedObject": {"apiVersion": "v1", "kind": kind, "namespace": s.namespace(), "name": name},
        "type": "Warning", "reason": reason, "message": message,
    }))
    .await;
}

async fn volume_of(s: &Scenario, claim: &str) -> String {
    s.await_bound(claim).await["spec"]["volumeName"].as_str().unwrap().into()
}

/// The claim `files`, which the pod `user` mounts.
async fn mounted(read_only: bool) -> (Scenario, Service) {
    let (s, files) = (scenario().await, Claim::new("files", "10Gi"));
    let mut pod = files.pod("user");
    pod["spec"]["volumes"][0]["persistentVolumeClaim"]["readOnly"] = read_only.into();
    s.claim(files).await;
    s.create(pod).await;
    s.await_object("pod", "user", |pod| pod["status"]["phase"] == "Running").await;
    let service = s.serve().await;
    (s, service)
}

#[tokio::test]
async fn a_filesystem_error_that_shows_only_on_the_pod_is_quoted() {
    let (s, service) = mounted(false).await;
    s.filesystem("*", Filesystem::Held);
    let plan = service.resize("files", "15Gi").await;
    service.waiting(&plan, "FILESYSTEM_RESIZING").await;

    s.filesystem("*", Filesystem::ErrorEventOnly("resize2fs: Permission denied"));
    assert_mentions(&says(&service, &plan, "RESIZE_ERROR", "Permission denied").await, &["pod user"]);

    s.filesystem("*", Filesystem::Working);
    service.succeeded(&plan).await;
}

#[tokio::test]
async fn an_error_of_the_pods_other_volume_is_not_this_claims() {
    let s = scenario().await;
    s.statefulset(db(1).volume("wal", "10Gi")).await;
    s.filesystem("data-db-0", Filesystem::Held);
    s.filesystem("wal-db-0", Filesystem::ErrorEventOnly("bad superblock"));
    let service = s.serve().await;
    let wal = service.accepted(of_volume("wal", service.request("db", "15Gi"))).await;
    says(&service, &wal, "RESIZE_ERROR", "bad superblock").await;

    let data = service.accepted(of_volume("data", service.request("db", "15Gi"))).await;
    let message = format!("failed for volume \"{}\" : still there", volume_of(&s, "wal-db-0").await);
    warn(&s, ("Pod", "db-0"), "VolumeResizeFailed", &message).await;
    s.patch("pod", "db-0", json!({"metadata": {"labels": {"looked": "again"}}})).await;
    service.waiting(&data, "FILESYSTEM_RESIZING").await;
    s.filesystem("data-db-0", Filesystem::Working);
    assert!(service.succeeded(&data).await.history.iter().all(|entry| entry.reason != "RESIZE_ERROR"));
}

#[tokio::test]
async fn the_resizers_old_error_is_not_shown_and_does_not_hide_the_kubelets() {
    let (s, service) = mounted(false).await;
    s.resizer("*", Resizer::Error("rate exceeded"));
    s.filesystem("*", Filesystem::Held);
    let plan = service.resize("files", "15Gi").await;
    says(&service, &plan, "RESIZE_ERROR", "rate exceeded").await;

    s.resizer("*", Resizer::Working);
    service.waiting(&plan, "FILESYSTEM_RESIZING").await;
    assert_mentions(&s.get("pvc", "files").await["status"].to_string(), &["ControllerResizeError"]);

    s.filesystem("*", Filesystem::Error("bad superblock"));
    assert!(!says(&service, &plan, "RESIZE_ERROR", "bad superblock").await.contains("rate exceeded"));
}

#[tokio::test]
async fn a_read_only_mount_is_named_until_another_pod_mounts_the_claim_for_writing() {
    let (s, service) = mounted(true).await;
    let plan = service.resize("files", "15Gi").await;
    assert_mentions(&says(&service, &plan, "POD_NEEDED", "read-only").await, &["pod user", "files"]);

    s.filesystem("*", Filesystem::Held);
    s.create(Claim::new("files", "10Gi").pod("a-writer")).await;
    service.waiting(&plan, "FILESYSTEM_RESIZING").await;
    s.filesystem("*", Filesystem::Working);
    service.succeeded(&plan).await;
}

#[tokio::test]
async fn a_node_that_grows_only_unmounted_filesystems_names_the_pod() {
    let (s, service) = mounted(false).await;
    s.filesystem("*", Filesystem::Error("rpc error: code = FailedPrecondition desc = volume is published"));
    says(&service, &service.resize("files", "15Gi").await, "DISK_IN_USE", "pod user").await;
}

#[tokio::test]
async fn nobody_is_told_to_stop_the_pod_that_keeps_a_deleted_claim() {
    let (s, service) = mounted(false).await;
    s.resizer("*", Resizer::OfflineOnly);
    let plan = service.resize("files", "15Gi").await;
    says(&service, &plan, "DISK_IN_USE", "stop that pod when you can").await;
    s.delete("pvc", "files").await;
    says(&service, &plan, "DISK_IN_USE", "do not stop that pod").await;
}

#[tokio::test]
async fn a_pod_that_cannot_be_scheduled_or_cannot_mount_the_disk_is_quoted() {
    let (s, files) = (scenario().await, Claim::new("files", "10Gi"));
    s.pod("*", PodMood::Unschedulable);
    s.filesystem("*", Filesystem::Held);
    s.claim(files.clone()).await;
    s.create(files.pod("user")).await;
    let pod = s.path("pod", "user").await;
    let condition =
        json!({"type": "PodScheduled", "status": "False", "message": "volume node affinity conflict"});
    s.request("PATCH", &format!("{pod}/status"), Some(&json!({"status": {"conditions": [condition]}})))
        .await
        .unwrap();
    let service = s.serve().await;
    let plan = service.resize("files", "15Gi").await;
    says(&service, &plan, "POD_NEEDED", "node affinity conflict").await;

    s.pod("*", PodMood::Starting);
    service.waiting(&plan, "FILESYSTEM_RESIZING").await;
    let message =
        format!("Multi-Attach error for volume \"{}\" Volume is already used", volume_of(&s, "files").await);
    warn(&s, ("Pod", "user"), "FailedAttachVolume", &message).await;
    says(&service, &plan, "POD_NEEDED", "Multi-Attach error").await;

    s.pod("*", PodMood::Healthy);
    service.waiting(&plan, "FILESYSTEM_RESIZING").await;
}

#[tokio::test]
async fn a_claim_whose_disk_cannot_be_made_quotes_the_provisioner() {
    let s = scenario().await;
    s.provisioner("*", Provisioner::Held);
    s.create(db(1)).await;
    s.await_object("pvc", "data-db-0", |_| true).await;
    let service = s.serve().await;
    let plan = service.resize("db", "15Gi").await;
    service.waiting(&plan, "CLAIM_UNBOUND").await;
    warn(&s, ("PersistentVolumeClaim", "data-db-0"), "ProvisioningFailed", "VolumeLimitExceeded").await;
    says(&service, &plan, "CLAIM_UNBOUND", "VolumeLimitExceeded").await;
}

#[tokio::test]
async fn an_old_verdict_on_another_size_is_not_quoted_when_no_resizer_runs() {
    let (s, service) = mounted(false).await;
    s.resizer("*", Resizer::Infeasible("too large"));
    service.failed(&service.resize("files", "40Gi").await, "RESIZE_INFEASIBLE").await;
    s.resizer("*", Resizer::Absent);
    service.waiting(&service.accepted(replacing(service.request("files", "20Gi"))).await, "NO_RESIZER").await;
}

#[tokio::test]
async fn an_event_from_before_the_plan_counts_while_its_resize_is_still_under_way() {
    let (s, service) = mounted(false).await;
    s.resizer("*", Resizer::ErrorEventOnly("pool is full"));
    raise_by_hand(&s, "files", "15Gi").await;
    sandbox::until("the event to be old", || async {
        let events = s.list("event").await;
        let failed = events.iter().find(|event| event["reason"] == "VolumeResizeFailed");
        let time =
            failed.map(|event| event["lastTimestamp"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap());
        time.is_some_and(|time| jiff::Timestamp::now().as_second() > time.as_second() + 2)
    })
    .await;
    says(&service, &service.resize("files", "15Gi").await, "RESIZE_ERROR", "pool is full").await;
}

#[tokio::test]
async fn a_claim_that_has_lost_its_pv_says_so() {
    let (s, service) = mounted(false).await;
    let volume = volume_of(&s, "files").await;
    s.delete("pv", &volume).await;
    s.patch("pv", &volume, json!({"metadata": {"finalizers": null}})).await;
    s.await_object("pvc", "files", |claim| claim["status"]["phase"] == "Lost").await;
    says(&service, &service.resize("files", "15Gi").await, "CLAIM_UNBOUND", "PersistentVolume").await;
}

#[tokio::test]
async fn a_silent_wait_that_has_lasted_says_where_to_look() {
    let (s, service) = mounted(false).await;
    s.resizer("*", Resizer::Held);
    s.filesystem("*", Filesystem::Held);
    let plan = service.resize("files", "15Gi").await;
    let backdate = r#"UPDATE plans SET due_time = now(), progress =
        regexp_replace(progress::text, '"since": "[^"]*"', '"since": "2020-01-01T00:00:00Z"', 'g')::jsonb WHERE NOT leased"#;
    for (reason, words) in
        [("DISK_RESIZING", "check the external-resizer"), ("FILESYSTEM_RESIZING", "node of pod user")]
    {
        service.waiting(&plan, reason).await;
        sandbox::until(words, || async {
            sqlx::query(backdate).execute(&mut s.database().await).await.unwrap();
            service.plan(&plan.id).await.waiting.is_some_and(|waiting| waiting.message.contains(words))
        })
        .await;
        s.resizer("*", Resizer::Working);
    }
}

#[tokio::test]
async fn an_error_that_shows_only_on_the_pv_is_quoted() {
    let s = with_db(1).await;
    s.resizer("*", Resizer::Absent);
    // Events about an object without a namespace are in `default`.
    let service = s.service().args(&["--namespaces", &format!("default,{}", s.namespace())]).start().await;
    let plan = service.resize("db", "15Gi").await;
    service.waiting(&plan, "NO_RESIZER").await;

    s.create(json!({
        "apiVersion": "v1", "kind": "Event", "metadata": {"generateName": "warning-", "namespace": "default"},
        "involvedObject": {"apiVersion": "v1", "kind": "PersistentVolume", "name": volume_of(&s, "data-db-0").await},
        "type": "Warning", "reason": "VolumeResizeFailed", "message": "the pool is full",
    }))
    .await;
    says(&service, &plan, "RESIZE_ERROR", "the pool is full").await;
}

#[tokio::test]
async fn a_lone_claim_that_is_not_bound_is_waited_for_although_no_pod_needs_it() {
    let s = scenario().await;
    s.provisioner("*", Provisioner::Held);
    s.create(Claim::new("files", "10Gi")).await;
    let service = s.serve().await;

    let plan = service.resize("files", "15Gi").await;
    says(&service, &plan, "CLAIM_UNBOUND", "not bound").await;

    s.provisioner("*", Provisioner::Working);
    service.succeeded(&plan).await;
    assert_eq!(s.requested("files").await, bytes("15Gi"));
}

#[tokio::test]
async fn the_pod_that_has_the_disk_is_named_and_not_one_that_waits_for_it() {
    let (s, service) = mounted(false).await;
    for name in ["a-next", "z-next"] {
        s.pod(name, PodMood::Starting);
        s.create(Claim::new("files", "10Gi").pod(name)).await;
        s.await_object("pod", name, |pod| pod["spec"]["nodeName"].is_string()).await;
        warn(&s, ("Pod", name), "FailedAttachVolume", "Multi-Attach error").await;
    }
    s.filesystem("*", Filesystem::Held);

    let plan = service.resize("files", "15Gi").await;

    service.waiting(&plan, "FILESYSTEM_RESIZING").await;
    s.filesystem("*", Filesystem::ErrorEventOnly("resize2fs: Permission denied"));
    assert_mentions(&says(&service, &plan, "RESIZE_ERROR", "Permission denied").await, &["pod user"]);
}
