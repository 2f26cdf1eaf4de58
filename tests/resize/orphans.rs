//! A StatefulSet is replaced only where nothing can take its pods or revisions while they have no owner.

use sandbox::{GI, notice, operators::definition, proxy::Proxy, until};

use crate::*;

/// A controller without replicas of its own, whose selector matches the pods of `db`.
fn rival(api_version: &str, kind: &str, selector: Value) -> Value {
    let mut pod =
        json!({"containers": [{"name": "main", "image": "exporter"}], "nodeSelector": {"none": "none"}});
    let mut spec = json!({"selector": selector, "replicas": 0});
    match kind {
        "DaemonSet" => spec = json!({"selector": selector}),
        "Job" => {
            pod["restartPolicy"] = "Never".into();
            spec = json!({"selector": selector, "manualSelector": true, "suspend": true});
        }
        _ => {}
    }
    spec["template"] = json!({"metadata": {"labels": {"app": "db"}}, "spec": pod});
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "rival"}, "spec": spec})
}

fn by_label() -> Value {
    json!({"matchLabels": {"app": "db"}})
}

/// Resizes `db`, expects the same set and pods afterwards, and returns the notice that says why.
async fn is_left_alone(s: &Scenario, service: &Service) -> String {
    let (sets, pods) = (s.uids("sts").await, s.uids("pod").await);
    let preview = service.accepted(dry(service.request("db", "15Gi"))).await;
    let plan = service.succeeded(&service.resize("db", "15Gi").await).await;
    assert_eq!((s.capacity("data-db-0").await, s.uids("sts").await), (15 * GI, sets));
    assert_same_pods(s, &pods).await;
    notice(&preview, "STATEFULSET_NOT_REPLACED");
    notice(&plan, "STATEFULSET_NOT_REPLACED").into()
}

#[tokio::test]
async fn a_set_whose_pods_another_controller_selects_is_not_replaced() {
    let by_expression =
        json!({"matchExpressions": [{"key": "app", "operator": "In", "values": ["db", "x"]}]});
    for (version, kind, selector) in [
        ("apps/v1", "DaemonSet", by_label()),
        ("apps/v1", "ReplicaSet", by_expression.clone()),
        ("apps/v1", "StatefulSet", by_expression),
        ("batch/v1", "Job", by_label()),
        ("v1", "ReplicationController", json!({"app": "db"})),
    ] {
        let s = with_db(1).await;
        s.create(rival(version, kind, selector)).await;
        assert_mentions(&is_left_alone(&s, &s.serve().await).await, &[&format!("{kind} rival")]);
    }
}

#[tokio::test]
async fn openkruise_counts_once_it_is_installed() {
    let s = with_db(1).await;
    for (kind, plural) in
        [("CloneSet", "clonesets"), ("DaemonSet", "daemonsets"), ("StatefulSet", "statefulsets")]
    {
        s.define(definition("apps.kruise.io", "v1alpha1", kind, plural)).await;
    }
    s.create(rival("apps.kruise.io/v1alpha1", "CloneSet", by_label())).await;
    assert_mentions(&is_left_alone(&s, &s.serve().await).await, &["CloneSet rival"]);
}

#[tokio::test]
async fn a_label_that_only_a_running_pod_has_counts() {
    let s = with_db(1).await;
    s.patch("pod", "db-0", json!({"metadata": {"labels": {"role": "primary"}}})).await;
    let mut rival = rival("apps/v1", "ReplicaSet", json!({"matchLabels": {"role": "primary"}}));
    rival["spec"]["template"]["metadata"]["labels"] = json!({"role": "primary"});
    s.create(rival).await;
    assert_mentions(&is_left_alone(&s, &s.serve().await).await, &["ReplicaSet rival", "pod db-0"]);
}

#[tokio::test]
async fn a_deployment_with_the_same_labels_or_a_selector_that_excludes_the_pods_is_no_obstacle() {
    let s = with_db(1).await;
    s.create(rival("apps/v1", "Deployment", by_label())).await;
    let not_of_a_set = json!({"key": "statefulset.kubernetes.io/pod-name", "operator": "DoesNotExist"});
    let tier = json!({"matchLabels": {"app": "db", "tier": "cache"}, "matchExpressions": [not_of_a_set]});
    let mut other = rival("apps/v1", "DaemonSet", tier);
    other["spec"]["template"]["metadata"]["labels"]["tier"] = "cache".into();
    s.create(other).await;
    let (service, pods) = (s.serve().await, s.uids("pod").await);
    service.succeeded(&service.resize("db", "15Gi").await).await;
    assert_eq!(s.declared("db", "data").await, 15 * GI);
    assert_same_pods(&s, &pods).await;
}

#[tokio::test]
async fn a_pod_with_a_second_owner_keeps_its_set() {
    let s = with_db(1).await;
    let other =
        s.create(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "lease"}})).await;
    let mut owners = s.get("pod", "db-0").await["metadata"]["ownerReferences"].take();
    let reference =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "lease", "uid": other["metadata"]["uid"]});
    owners.as_array_mut().unwrap().push(reference);
    s.patch("pod", "db-0", json!({"metadata": {"ownerReferences": owners}})).await;
    assert_mentions(&is_left_alone(&s, &s.serve().await).await, &["pod db-0", "ConfigMap lease"]);
}

#[tokio::test]
async fn a_set_whose_revision_name_a_new_set_would_not_come_to_is_not_replaced() {
    let s = scenario().await;
    let name = s.statefulset(db(1)).await["status"]["updateRevision"].as_str().unwrap().to_owned();
    let mut taken = s.get("controllerrevision", &name).await;
    s.delete("sts", "db").await;
    s.await_gone("controllerrevision", &name).await;
    s.await_gone("pod", "db-0").await;
    // Another revision has the name that the template hashes to.
    (taken["metadata"], taken["data"]) = (json!({"name": name}), json!({"spec": {}}));
    s.create(taken).await;
    assert_eq!(s.statefulset(db(1)).await["status"]["collisionCount"], 1);
    assert_mentions(&is_left_alone(&s, &s.serve().await).await, &["collision"]);
}

#[tokio::test]
async fn admission_that_changes_the_replicas_or_refuses_the_name_keeps_the_set() {
    let s = with_db(2).await;
    s.mutate_with("statefulsets", "/spec/replicas", "1").await;
    assert_mentions(&is_left_alone(&s, &s.serve().await).await, &["admission would change"]);

    let s = with_db(1).await;
    s.refuse(
        "statefulsets",
        "request.operation == 'CREATE' && object.metadata.name == 'db'",
        "db is reserved",
    )
    .await;
    assert_mentions(&is_left_alone(&s, &s.serve().await).await, &["db is reserved"]);
}

#[tokio::test]
async fn admission_that_copies_the_sets_name_into_a_pod_label_is_no_obstacle() {
    let s = scenario().await;
    s.statefulset(db(1).with(json!({"spec": {"template": {"metadata": {"labels": {"set": "db"}}}}}))).await;
    s.mutate_with("statefulsets", "/spec/template/metadata/labels/set", "object.metadata.name").await;
    let (service, pods) = (s.serve().await, s.uids("pod").await);
    service.succeeded(&service.resize("db", "15Gi").await).await;
    assert_eq!(s.declared("db", "data").await, 15 * GI);
    assert_same_pods(&s, &pods).await;
}

#[tokio::test]
async fn a_plan_that_loses_its_pods_in_the_gap_grows_the_volume_and_fails_saying_so() {
    let s = with_db(2).await;
    let proxy = Proxy::start(&s);
    let service = proxy.route(s.service()).start().await;
    let trap = proxy.hold("create statefulsets/db");
    let plan = service.resize("db", "15Gi").await;
    let create = trap.caught().await;
    s.create(rival("apps/v1", "ReplicaSet", by_label())).await;
    until("the ReplicaSet to delete the orphans", || async { s.list("pod").await.is_empty() }).await;
    drop(create);

    assert_mentions(&service.failed(&plan, "PODS_LOST").await, &["db-0 was deleted", "db-1 was deleted"]);
    assert_eq!((s.capacity("data-db-1").await, s.declared("db", "data").await), (15 * GI, 15 * GI));
    let events = s.list("events").await;
    assert!(events.iter().any(|event| event["type"] == "Warning" && event["reason"] == "ResizeFailed"));
}
