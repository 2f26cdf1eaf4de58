//! What can be known to fail is refused before anything changes.

use sandbox::ec2::{Refusal, Shape};
use sandbox::proto::{ResizeMode, ResizeVolumeRequest};
use sandbox::{Claim, GI};
use serde_json::json;
use tonic::Code::{FailedPrecondition, Unavailable};

use crate::{Aws, assert_says, preview, with_ebs};

fn large(request: ResizeVolumeRequest) -> ResizeVolumeRequest {
    ResizeVolumeRequest { allow_large_growth: true, ..request }
}

#[tokio::test]
async fn one_claim_that_is_not_on_ebs_refuses_the_whole_cluster() {
    let s = Aws::new().await;
    s.claim(Claim::new("data-db-1", "10Gi").label("app", "db")).await;
    s.db(&s.fixed, 2).await;
    let service = s.serve().await;

    let message =
        service.refused(service.request("db", "15Gi"), FailedPrecondition, "NOT_AN_EBS_VOLUME").await;

    assert_says(&message, &["data-db-1", "pvc", "auto"]);
    s.assert_untouched().await;
}

#[tokio::test]
async fn a_handle_that_is_no_volume_id_never_reaches_ec2() {
    let s = Aws::new().await;
    s.with_handle("wildcard", "ebs.csi.aws.com", "vol-*").await;
    s.with_handle("node-local", "ebs.csi.aws.com", "local-ebs://dev/xvdba").await;
    let service = s.serve().await;

    for claim in ["wildcard", "node-local"] {
        service.refused(service.request(claim, "15Gi"), FailedPrecondition, "NOT_AN_EBS_VOLUME").await;
    }
    assert!(s.ec2.calls().is_empty());
}

#[tokio::test]
async fn a_disk_that_the_region_does_not_have_is_named() {
    let s = Aws::new().await;
    let disks = s.db(&s.fixed, 2).await;
    s.ec2.delete(&disks[1]);
    let service = s.serve().await;

    let message = service.refused(service.request("db", "15Gi"), FailedPrecondition, "DISK_NOT_FOUND").await;

    assert_says(&message, &[&disks[1], "us-east-1"]);
    s.assert_untouched().await;
}

#[tokio::test]
async fn the_types_maximum_has_no_override_and_an_unknown_type_passes() {
    let s = Aws::new().await;
    s.disk("data", "100Gi").await;
    s.disk_of_type("novel", "100Gi", "gp9").await;
    s.ec2.enable_multi_attach(&s.disk_of_type("shared", "100Gi", "io1").await);
    let service = s.serve().await;

    let message =
        service.refused(large(service.request("data", "100Ti")), FailedPrecondition, "SIZE_ABOVE_LIMIT");
    assert_says(&message.await, &["gp3", "65536Gi"]);
    service.refused(service.request("data", "10Ti"), FailedPrecondition, "GROWTH_TOO_LARGE").await;
    service.accepted(preview(large(service.request("data", "10Ti")))).await;
    service.accepted(preview(large(service.request("novel", "100Ti")))).await;
    assert_says(
        service.send(service.request("shared", "150Gi")).await.unwrap_err().message(),
        &["Multi-Attach"],
    );
    s.assert_untouched().await;
}

#[tokio::test]
async fn a_shrink_is_judged_by_the_disk_and_not_by_its_pv() {
    let s = Aws::new().await;
    s.ec2.add(&s.disk("data", "400Gi").await, Shape::gp3(480));
    let service = s.serve().await;

    let message =
        service.refused(service.request("data", "500G"), FailedPrecondition, "SHRINK_NOT_SUPPORTED");

    assert_says(&message.await, &["480Gi"]);
    s.assert_untouched().await;
}

#[tokio::test]
async fn a_missing_permission_is_named_even_if_it_is_missing_for_one_disk_only() {
    let s = Aws::new().await;
    let disks = s.db(&s.fixed, 3).await;
    let service = s.serve().await;
    let denied =
        || service.refused(service.request("db", "15Gi"), FailedPrecondition, "EBS_PERMISSION_DENIED");

    s.ec2.deny(&disks[2], true);
    assert_says(&denied().await, &["ec2:ModifyVolume", &disks[2]]);
    for action in ["DescribeVolumesModifications", "DescribeVolumes"] {
        s.ec2.refuse(action, Some(Refusal::unauthorized()));
        assert_says(&denied().await, &[&format!("ec2:{action} ")]);
    }
    s.assert_untouched().await;
}

#[tokio::test]
async fn quota_and_limit_range_hold_although_kubernetes_would_not_enforce_them() {
    let s = Aws::new().await;
    s.db(&s.fixed, 3).await;
    let object = |kind: &str, spec| json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": "cap"}, "spec": spec});
    s.create(object("ResourceQuota", json!({"hard": {"requests.storage": "45Gi"}}))).await;
    s.await_object("ResourceQuota", "cap", |quota| quota["status"]["used"]["requests.storage"] == "30Gi")
        .await;
    s.create(object(
        "LimitRange",
        json!({"limits": [{"type": "PersistentVolumeClaim", "max": {"storage": "20Gi"}}]}),
    ))
    .await;
    let service = s.serve().await;
    let refused = |size| service.refused(service.request("db", size), FailedPrecondition, "QUOTA_EXCEEDED");

    assert_says(&refused("20Gi").await, &["30Gi", "15Gi"]);
    s.assert_untouched().await;
    service.succeeded(&service.resize("db", "14Gi").await).await;
    // The requests still say 10Gi, and that must not make the first 12Gi of growth free.
    refused("16Gi").await;

    s.delete("ResourceQuota", "cap").await;
    assert_says(&refused("21Gi").await, &["20Gi"]);
}

#[tokio::test]
async fn while_ec2_cannot_answer_the_caller_is_told_to_try_again() {
    let s = Aws::new().await;
    s.disk("data", "10Gi").await;
    let service = s.serve().await;
    for refusal in
        [Refusal::internal(), Refusal::throttled(), Refusal::new(400, "RequestExpired", "Expired.")]
    {
        s.ec2.refuse("DescribeVolumes", Some(refusal.clone()));
        let message = service.refused(service.request("data", "15Gi"), Unavailable, "EBS_UNAVAILABLE").await;
        assert_says(&message, &[&refusal.code]);
    }

    let closed =
        s.service().env("AWS_ENDPOINT_URL", format!("http://{}", s.sandbox.closed_port)).start().await;
    let message = closed.refused(closed.request("data", "15Gi"), Unavailable, "EBS_UNAVAILABLE").await;
    assert_says(&message, &["refused"]);

    let anonymous =
        s.service().without_env("AWS_ACCESS_KEY_ID").without_env("AWS_SECRET_ACCESS_KEY").start().await;
    let message = anonymous.refused(anonymous.request("data", "15Gi"), Unavailable, "EBS_UNAVAILABLE").await;
    assert_says(&message, &["credential"]);
    s.assert_untouched().await;
}

#[tokio::test]
async fn a_service_in_pvc_mode_never_calls_ec2() {
    let s = Aws::new().await;
    s.mounted(Claim::new("data", "10Gi").class(&s.expandable)).await;
    let service = s.service().args(&["--resize-mode", "pvc"]).without_env("AWS_REGION").start().await;

    let direct = ResizeVolumeRequest { mode: ResizeMode::Ebs.into(), ..service.request("data", "15Gi") };
    service.refused(direct, FailedPrecondition, "MODE_NOT_ALLOWED").await;
    let message = service.send(with_ebs(service.request("data", ""), "io2", 0, 0)).await.unwrap_err();
    assert_says(message.message(), &["mode"]);
    let message =
        service.refused(large(service.request("data", "100Ti")), FailedPrecondition, "SIZE_ABOVE_LIMIT");
    assert_says(&message.await, &["gp3"]);
    service.succeeded(&service.resize("data", "15Gi").await).await;

    assert_eq!(s.capacity("data").await, 15 * GI);
    assert!(s.ec2.calls().is_empty());
}

#[tokio::test]
async fn bad_configuration_stops_the_service_with_the_cause() {
    let s = Aws::new().await;
    let prices = s.file("prices.yaml", "region: r\ndate: d\ntypes:\n  gp3: {per_gb: 1}\n");
    for (service, words) in [
        (s.service().without_env("AWS_REGION"), ["AWS_REGION", "pvc"]),
        (s.service().args(&["--ebs-api-share", "50"]), ["--ebs-api-share", "50"]),
        (s.service().args(&["--ebs-prices", &prices]), ["prices.yaml", "per_gb"]),
    ] {
        let output = service.env("HEADROOM_LISTEN", "127.0.0.1:0").run(&["serve"]).await;
        assert_says(&output.failed(), &words);
    }
}

#[tokio::test]
async fn no_disk_is_modified_if_kubernetes_would_refuse_to_hear_of_it() {
    let s = Aws::new().await;
    s.disk("data", "10Gi").await;
    let volume = s.get("pvc", "data").await["spec"]["volumeName"].take();
    s.refuse("persistentvolumes", &format!("request.name == {volume}"), "hands off").await;
    let service = s.serve().await;

    let message =
        service.refused(service.request("data", "15Gi"), FailedPrecondition, "KUBERNETES_REFUSED").await;

    assert_says(&message, &["PersistentVolume", "hands off"]);
    s.assert_untouched().await;
}

#[tokio::test]
async fn a_quota_for_an_attributes_class_binds_direct_growth_of_that_class_alone() {
    let s = Aws::new().await;
    s.disk("gold", "10Gi").await;
    s.disk("plain", "10Gi").await;
    s.patch("pvc", "gold", json!({"spec": {"volumeAttributesClassName": "gold"}})).await;
    let scope = json!({"scopeName": "VolumeAttributesClass", "operator": "In", "values": ["gold"]});
    let spec = json!({"hard": {"requests.storage": "12Gi"}, "scopeSelector": {"matchExpressions": [scope]}});
    s.create(
        json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "gold"}, "spec": spec}),
    )
    .await;
    let service = s.serve().await;

    service.refused(service.request("gold", "15Gi"), FailedPrecondition, "QUOTA_EXCEEDED").await;
    service.accepted(preview(service.request("gold", "12Gi"))).await;
    service.accepted(preview(service.request("plain", "15Gi"))).await;
}
