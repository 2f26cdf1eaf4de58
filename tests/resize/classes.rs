//! The kinds of claim that provisioning knows.

use sandbox::{Claim, Class, PodMood, Resizer, StatefulSet, notice};
use tonic::Code::FailedPrecondition;

use crate::*;

const BETA_ANNOTATION: &str = "volume.beta.kubernetes.io/storage-class";

#[tokio::test]
async fn a_claim_without_an_expandable_class_is_refused_and_listed_with_the_cause() {
    let s = scenario().await;
    let cases = [
        (Claim::new("a", "10Gi").with(json!({"spec": {"storageClassName": null}})), "unset"),
        (Claim::new("b", "10Gi").class(""), "empty"),
        (Claim::new("c", "10Gi").class("retired"), "does not exist"),
        (Claim::new("d", "10Gi").class("fixed"), "allowVolumeExpansion"),
    ];
    for (claim, _) in &cases {
        s.claim(claim.clone()).await;
    }
    let service = s.serve().await;
    let clusters = service.clusters().await;
    assert_eq!(clusters.len(), cases.len());
    for ((claim, cause), cluster) in cases.iter().zip(clusters) {
        let request = service.request(claim.name(), "15Gi");
        assert_mentions(
            &service.refused(request, FailedPrecondition, "CLASS_NOT_EXPANDABLE").await,
            &[cause],
        );
        let why_not = cluster.volumes[0].why_not.clone().unwrap();
        assert_eq!((cluster.volumes[0].resizable, &*why_not.reason), (false, "CLASS_NOT_EXPANDABLE"));
        assert_mentions(&why_not.message, &[cause]);
    }
    assert_untouched(&s, &service).await;
}

#[tokio::test]
async fn one_claim_on_a_fixed_class_stops_all_until_the_class_allows_expansion() {
    let s = scenario().await;
    let old = s.class(Class::new("old").fixed()).await;
    s.claim(Claim::new("data-db-1", "10Gi").class(&old).label("app", "db")).await;
    s.statefulset(db(3)).await;
    let service = s.serve().await;
    let message =
        service.refused(service.request("db", "15Gi"), FailedPrecondition, "CLASS_NOT_EXPANDABLE").await;
    assert_mentions(&message, &["data-db-1", &old]);
    assert_untouched(&s, &service).await;

    s.patch("sc", &old, json!({"allowVolumeExpansion": true})).await;
    service.succeeded(&service.resize("db", "15Gi").await).await;
}

#[tokio::test]
async fn a_fixed_class_does_not_matter_on_a_claim_that_need_not_grow() {
    let s = scenario().await;
    s.claim(Claim::new("data-db-1", "15Gi").class("fixed").label("app", "db")).await;
    s.statefulset(db(2)).await;
    let service = s.serve().await;
    service.succeeded(&service.resize("db", "15Gi").await).await;
    assert_claims(&s, &["data-db-0", "data-db-1"], "15Gi").await;
}

#[tokio::test]
async fn the_beta_annotation_names_the_class() {
    let s = scenario().await;
    for class in ["standard", "fixed"] {
        let unset = json!({"spec": {"storageClassName": null}});
        s.claim(Claim::new(class, "10Gi").with(unset).annotation(BETA_ANNOTATION, class)).await;
    }
    // Validation rejects a claim whose two names differ, unless one of them is empty.
    s.claim(Claim::new("both", "10Gi").class("").annotation(BETA_ANNOTATION, "standard")).await;
    let service = s.serve().await;
    let message =
        service.refused(service.request("fixed", "15Gi"), FailedPrecondition, "CLASS_NOT_EXPANDABLE").await;
    assert_mentions(&message, &["allowVolumeExpansion"]);
    for claim in ["standard", "both"] {
        service.succeeded(&service.resize(claim, "15Gi").await).await;
    }
}

#[tokio::test]
async fn an_unbound_claim_holds_up_nothing_else_and_grows_once_it_is_bound() {
    let s = scenario().await;
    let late = s.class(Class::new("late").wait_for_first_consumer()).await;
    s.pod("db-1", PodMood::Unschedulable);
    s.create(StatefulSet::new("db").replicas(2).template(Claim::new("data", "10Gi").class(&late))).await;
    s.await_object("pod", "db-1", |_| true).await;
    let service = s.serve().await;
    let plan = service.resize("db", "15Gi").await;
    assert_mentions(notice(&plan, "CLAIM_UNBOUND"), &["data-db-1"]);

    assert_mentions(&service.waiting(&plan, "CLAIM_UNBOUND").await.message, &["data-db-1"]);
    await_capacity(&s, "data-db-0", "15Gi").await;
    await_declared(&s, "15Gi").await;

    s.pod("db-1", PodMood::Healthy);
    service.succeeded(&plan).await;
    assert_claims(&s, &["data-db-1"], "15Gi").await;
}

#[tokio::test]
async fn in_tree_ebs_and_cinder_volumes_grow() {
    let s = scenario().await;
    for name in ["aws-ebs", "cinder"] {
        let class = s.class(Class::new(name).provisioner(&format!("kubernetes.io/{name}"))).await;
        s.statefulset(StatefulSet::new(name).template(Claim::new("data", "10Gi").class(&class))).await;
    }
    let service = s.serve().await;
    for plan in [service.resize("aws-ebs", "15Gi").await, service.resize("cinder", "15Gi").await] {
        assert_mentions(&service.succeeded(&plan).await.claims[0].disk_id, &["vol-"]);
    }
    assert_claims(&s, &["data-aws-ebs-0", "data-cinder-0"], "15Gi").await;
}

#[tokio::test]
async fn a_driver_that_grows_only_detached_disks_is_a_wait_that_names_the_pod() {
    let s = scenario().await;
    let files = Claim::new("files", "10Gi");
    s.claim(files.clone()).await;
    s.create(files.pod("holder")).await;
    s.await_object("pod", "holder", |pod| pod["status"]["phase"] == "Running").await;
    s.resizer("*", Resizer::OfflineOnly);
    let service = s.serve().await;
    let plan = service.resize("files", "15Gi").await;
    assert_mentions(&service.waiting(&plan, "DISK_IN_USE").await.message, &["holder"]);

    s.delete("pod", "holder").await;
    service.succeeded(&plan).await;
}

#[tokio::test]
async fn a_claim_restored_from_a_snapshot_keeps_every_other_field() {
    let s = scenario().await;
    let class = s.class(Class::new("tuned").with(json!({"mountOptions": ["noatime"]}))).await;
    let source = json!({"apiGroup": "snapshot.storage.k8s.io", "kind": "VolumeSnapshot", "name": "nightly"});
    let claim =
        Claim::new("restored", "10Gi").class(&class).label("team", "payments").annotation("note", "kept");
    let mut before = s.claim(claim.with(json!({"spec": {"dataSource": source}}))).await;
    let service = s.serve().await;
    service.succeeded(&service.resize("restored", "15Gi").await).await;

    let after = s.get("pvc", "restored").await;
    before["spec"]["resources"]["requests"]["storage"] = json!("15Gi");
    assert_eq!(after["spec"], before["spec"]);
    for field in ["uid", "labels", "annotations", "finalizers"] {
        assert_eq!(after["metadata"][field], before["metadata"][field], "{field}");
    }
    let volume = s.get("pv", after["spec"]["volumeName"].as_str().unwrap()).await;
    assert_eq!(volume["spec"]["mountOptions"], json!(["noatime"]));
}
