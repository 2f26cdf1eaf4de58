//! Storage that cannot grow as it is, and whether the advice for it works.

use sandbox::{Claim, Class, GI, notice};
use tonic::Code::FailedPrecondition;

use crate::*;

/// Runs the kubectl command that a message has in backticks.
async fn follow_advice(s: &Scenario, message: &str) {
    let command = message.split('`').nth(1).and_then(|command| command.strip_prefix("kubectl "));
    let script = format!("'{}' {}", sandbox::tool("kubectl").await.display(), command.expect(message));
    s.run("/bin/sh", &["-ec", &script]).await.ok();
}

/// Binds a claim of 10Gi to a PV that was made by hand.
async fn static_claim(s: &Scenario, name: &str, class: &str, mut spec: Value) {
    let volume = format!("{}-{name}", s.namespace());
    spec["capacity"] = json!({"storage": "10Gi"});
    spec["accessModes"] = json!(["ReadWriteOnce"]);
    spec["storageClassName"] = class.into();
    spec["claimRef"] = json!({"namespace": s.namespace(), "name": name});
    s.create(
        json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": volume}, "spec": spec}),
    )
    .await;
    s.claim(Claim::new(name, "10Gi").class(class).with(json!({"spec": {"volumeName": volume}}))).await;
}

async fn mounted(s: &Scenario, claim: Claim) {
    s.create(claim.pod("user")).await;
    s.claim(claim).await;
    s.await_object("pod", "user", |pod| pod["status"]["phase"] == "Running").await;
}

async fn refusal(service: &Service, claim: &str) -> String {
    service.refused(service.request(claim, "15Gi"), FailedPrecondition, "CLASS_NOT_EXPANDABLE").await
}

#[tokio::test]
async fn storage_that_nothing_can_grow_is_refused_whatever_its_class_allows() {
    let s = scenario().await;
    let local_path = s.class(Class::new("local-path").provisioner("rancher.io/local-path").fixed()).await;
    let node = json!({"key": "kubernetes.io/hostname", "operator": "Exists"});
    let affinity = json!({"required": {"nodeSelectorTerms": [{"matchExpressions": [node]}]}});
    let (sizeless, device) = ("has no size to grow", "nothing in Kubernetes can grow");
    let cases = [
        ("nfs", "standard", json!({"nfs": {"server": "files.invalid", "path": "/"}}), sizeless),
        ("path", &local_path, json!({"hostPath": {"path": "/data"}, "nodeAffinity": affinity}), sizeless),
        ("ceph", "", json!({"cephfs": {"monitors": ["ceph.invalid"]}}), sizeless),
        ("efs", "standard", json!({"csi": {"driver": "efs.csi.aws.com", "volumeHandle": "fs-1"}}), sizeless),
        ("local", "standard", json!({"local": {"path": "/disk"}, "nodeAffinity": affinity}), device),
        ("fc", "standard", json!({"fc": {"wwids": ["1"]}}), device),
        (
            "iscsi",
            "standard",
            json!({"iscsi": {"targetPortal": "san.invalid", "iqn": "iqn.2001-04.invalid.san:a", "lun": 0}}),
            device,
        ),
    ];
    for (name, class, spec, _) in &cases {
        static_claim(&s, name, class, spec.clone()).await;
    }
    // Kubernetes takes this, and nothing ever comes of it.
    raise_by_hand(&s, "fc", "15Gi").await;
    let service = s.serve().await;
    for (name, _, _, why) in &cases {
        let message = refusal(&service, name).await;
        assert_mentions(&message, &[name, why]);
        assert!(!message.contains("allowVolumeExpansion"), "{message}");
    }
    let clusters = service.clusters().await;
    assert_eq!(clusters.iter().filter(|cluster| !cluster.volumes[0].resizable).count(), cases.len());
    assert_untouched(&s, &service).await;
}

#[tokio::test]
async fn a_claim_that_binds_to_such_storage_later_fails_its_plan() {
    let s = scenario().await;
    s.provisioner("*", sandbox::Provisioner::Held);
    s.create(db(1)).await;
    let uid = s.await_object("pvc", "data-db-0", |_| true).await["metadata"]["uid"].take();
    let service = s.serve().await;
    let plan = service.resize("db", "15Gi").await;
    let spec = json!({
        "nfs": {"server": "files.invalid", "path": "/"}, "capacity": {"storage": "10Gi"},
        "accessModes": ["ReadWriteOnce"], "storageClassName": "standard",
        "claimRef": {"namespace": s.namespace(), "name": "data-db-0", "uid": uid},
    });
    s.create(json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": s.namespace()}, "spec": spec})).await;
    assert_mentions(&service.failed(&plan, "CLASS_NOT_EXPANDABLE").await, &["nfs"]);
}

#[tokio::test]
async fn the_advice_for_an_empty_class_works() {
    let s = scenario().await;
    mounted(&s, Claim::new("files", "10Gi").class("")).await;
    let service = s.serve().await;
    follow_advice(&s, &refusal(&service, "files").await).await;
    await_capacity(&s, "files", "15Gi").await;
    service.succeeded(&service.resize("files", "15Gi").await).await;
}

#[tokio::test]
async fn the_advice_for_a_fixed_class_works() {
    let s = scenario().await;
    mounted(&s, Claim::new("files", "10Gi").class(&s.class(Class::new("old").fixed()).await)).await;
    let service = s.serve().await;
    follow_advice(&s, &refusal(&service, "files").await).await;
    service.succeeded(&service.resize("files", "15Gi").await).await;
    assert_eq!(s.capacity("files").await, 15 * GI);
}

#[tokio::test]
async fn the_advice_for_an_unset_or_missing_class_works() {
    let s = scenario().await;
    mounted(&s, Claim::new("files", "10Gi").with(json!({"spec": {"storageClassName": null}}))).await;
    let service = s.serve().await;
    assert_mentions(&refusal(&service, "files").await, &["set its spec.storageClassName"]);
    s.patch("pvc", "files", json!({"spec": {"storageClassName": format!("{}-new", s.namespace())}})).await;
    assert_mentions(&refusal(&service, "files").await, &["create a class of that name"]);
    s.class(Class::new("new")).await;
    service.succeeded(&service.resize("files", "15Gi").await).await;
    assert_eq!(s.capacity("files").await, 15 * GI);
}

#[tokio::test]
async fn a_deleted_claim_that_its_pod_keeps_is_grown_with_a_warning_whose_advice_saves_the_disk() {
    let s = scenario().await;
    mounted(&s, Claim::new("files", "10Gi")).await;
    s.delete("pvc", "files").await;
    let volume = s.get("pvc", "files").await["spec"]["volumeName"].take();
    let service = s.serve().await;
    let plan = service.resize("files", "15Gi").await;
    assert_mentions(notice(&plan, "CLAIM_BEING_DELETED"), &["files", "its data goes when the pod does"]);

    follow_advice(&s, notice(&service.succeeded(&plan).await, "CLAIM_BEING_DELETED")).await;
    s.delete("pod", "user").await;
    let kept = s.await_object("pv", volume.as_str().unwrap(), |pv| pv["status"]["phase"] == "Released").await;
    assert_eq!(kept["spec"]["persistentVolumeReclaimPolicy"], "Retain");
}
