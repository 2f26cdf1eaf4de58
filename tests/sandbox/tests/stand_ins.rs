//! The stand-ins keep the rules that the other tests rely on. No service runs here.

use sandbox::{Claim, Class, GI, PodMood, Resizer, Scenario, StatefulSet, bytes_at};
use serde_json::{Value, json};

async fn scenario() -> Scenario {
    Scenario::new("unused").await
}

async fn request(s: &Scenario, claim: &str, size: &str) {
    s.patch("pvc", claim, json!({"spec": {"resources": {"requests": {"storage": size}}}})).await;
}

async fn await_capacity(s: &Scenario, claim: &str, bytes: i64) -> Value {
    s.await_object("pvc", claim, |claim| bytes_at(claim, "/status/capacity/storage") == bytes).await
}

async fn await_status(s: &Scenario, claim: &str, status: &str) -> Value {
    s.await_object("pvc", claim, |claim| claim["status"]["allocatedResourceStatuses"]["storage"] == status)
        .await
}

#[tokio::test]
async fn a_full_disk_grows_and_its_pod_recovers() {
    let s = scenario().await;
    let class = s.class(Class::new("late").wait_for_first_consumer().minimum("10Gi")).await;
    s.pod("db", PodMood::CrashLoopingBelow(15 * GI));
    s.create(StatefulSet::new("db").template(Claim::new("data", "1Gi").class(&class))).await;
    let pod = s.await_object("pod", "db-0", |pod| pod["status"]["phase"] == "Running").await;
    assert_eq!(pod["status"]["containerStatuses"][0]["ready"], false);
    assert_eq!(s.capacity("data-db-0").await, 10 * GI);

    request(&s, "data-db-0", "15Gi").await;
    s.await_ready("db").await;
    let claim = await_capacity(&s, "data-db-0", 15 * GI).await;
    assert_eq!(claim["status"]["allocatedResources"]["storage"], "15Gi");
    assert!(
        claim["status"]["conditions"].is_null() && claim["status"]["allocatedResourceStatuses"].is_null()
    );
}

#[tokio::test]
async fn a_filesystem_grows_only_once_it_is_mounted_and_a_block_volume_at_once() {
    let s = scenario().await;
    let files = Claim::new("files", "1Gi");
    s.claim(files.clone()).await;
    s.claim(Claim::new("raw", "1Gi").block()).await;
    request(&s, "files", "2Gi").await;
    request(&s, "raw", "2Gi").await;
    await_capacity(&s, "raw", 2 * GI).await;
    await_status(&s, "files", "NodeResizePending").await;
    assert_eq!(s.capacity("files").await, GI);

    s.create(files.pod("reader")).await;
    await_capacity(&s, "files", 2 * GI).await;
}

#[tokio::test]
async fn a_lowered_request_recovers_from_an_infeasible_one() {
    let s = scenario().await;
    s.statefulset(StatefulSet::new("db").volume("data", "1Gi")).await;
    s.resizer("standard", Resizer::Infeasible("too large"));
    request(&s, "data-db-0", "100Ti").await;
    await_status(&s, "data-db-0", "ControllerResizeInfeasible").await;

    s.resizer("standard", Resizer::Working);
    request(&s, "data-db-0", "2Gi").await;
    await_capacity(&s, "data-db-0", 2 * GI).await;
}

#[tokio::test]
async fn the_kubelet_follows_a_larger_pv_on_a_class_that_forbids_expansion() {
    let s = scenario().await;
    let class = s.class(Class::new("old").fixed().provisioner("kubernetes.io/aws-ebs")).await;
    s.statefulset(StatefulSet::new("db").template(Claim::new("data", "1Gi").class(&class))).await;
    let claim = s.get("pvc", "data-db-0").await;
    let volume = claim["spec"]["volumeName"].as_str().unwrap();
    let volume = s.patch("pv", volume, json!({"spec": {"capacity": {"storage": "2Gi"}}})).await;
    assert!(volume["spec"]["awsElasticBlockStore"]["volumeID"].is_string());
    await_capacity(&s, "data-db-0", 2 * GI).await;
}

#[tokio::test]
async fn a_deleted_statefulset_takes_its_pods_claims_and_volumes_with_it() {
    let s = scenario().await;
    s.statefulset(StatefulSet::new("db").volume("data", "1Gi").deleting_claims()).await;
    let claim =
        s.await_object("pvc", "data-db-0", |claim| claim["metadata"]["ownerReferences"].is_array()).await;
    s.delete("sts", "db").await;
    s.await_gone("pv", claim["spec"]["volumeName"].as_str().unwrap()).await;
    assert!(s.list("pod").await.is_empty());
}

#[tokio::test]
async fn the_writes_of_the_service_are_listed_without_its_dry_runs() {
    let s = scenario().await;
    s.claim(Claim::new("files", "1Gi")).await;
    let service = s.sandbox.control_plane.connect(&s.sandbox.identity.token, s.namespace()).await;
    let patch = json!({"metadata": {"labels": {"seen": "yes"}}});
    service.patch("pvc", "files?dryRun=All", patch.clone()).await;
    service.patch("pvc", "files", patch.clone()).await;

    let writes = s.writes().await;
    assert_eq!(
        writes.iter().map(ToString::to_string).collect::<Vec<_>>(),
        ["patch persistentvolumeclaims files"]
    );
    assert_eq!(writes[0].body, patch);
    assert!(s.run("kubectl", &["get", "pvc", "--show-labels"]).await.ok().contains("seen=yes"));
}

#[tokio::test]
async fn admission_rules_bind_the_service_alone_until_they_are_lifted() {
    let s = scenario().await;
    let service = s.sandbox.control_plane.connect(&s.sandbox.identity.token, s.namespace()).await;
    let set = |name| StatefulSet::new(name).replicas(0);
    let refusal = s.refuse("statefulsets", "request.operation == 'CREATE'", "not today").await;
    s.mutate("statefulsets", "/spec/template/spec/schedulerName", "other").await;
    assert!(service.try_create(set("db")).await.unwrap_err().to_string().contains("not today"));
    assert_eq!(s.create(set("own")).await["spec"]["template"]["spec"]["schedulerName"], "default-scheduler");

    s.lift(&refusal).await;
    assert_eq!(service.create(set("db")).await["spec"]["template"]["spec"]["schedulerName"], "other");
}
