//! From a grown disk to a grown filesystem.

use sandbox::ec2::{Mishap, Refusal, Shape, Stage, Timing, disk_of};
use sandbox::proto::{CancelPlanRequest, ClaimState, PlanState, ResizeMode};
use sandbox::{Claim, Filesystem, GI, notice};
use serde_json::json;

use crate::{Aws, assert_says};

#[tokio::test]
async fn on_an_expandable_class_only_the_request_is_raised() {
    let s = Aws::new().await;
    let disks = s.db(&s.expandable, 3).await;
    let pods = s.uids("Pod").await;
    let service = s.serve().await;

    let plan = service.succeeded(&service.resize("db", "15Gi").await).await;

    assert_eq!(plan.mode(), ResizeMode::Ebs);
    for (claim, disk) in plan.claims.iter().zip(&disks) {
        assert_eq!(&claim.disk_id, disk);
        assert_eq!((s.sent(disk), s.accepted(disk)), (1, vec![15]));
        assert_eq!((s.requested(&claim.name).await, s.capacity(&claim.name).await), (15 * GI, 15 * GI));
    }
    let written = s.written().await;
    assert!(!written.iter().any(|it| it == "persistentvolumes" || it == "persistentvolumeclaims/status"));
    assert_eq!(s.declared("db", "data").await, 15 * GI);
    assert_eq!(s.uids("Pod").await, pods);
}

#[tokio::test]
async fn a_class_that_forbids_expansion_grows_through_its_pvs_leftover_claims_included() {
    let s = Aws::new().await;
    let disks = s.db(&s.fixed, 3).await;
    s.scale("db", 2).await;
    let service = s.serve().await;

    let plan = service.succeeded(&service.resize("db", "15Gi").await).await;

    let states: Vec<_> = plan.claims.iter().map(|claim| claim.state()).collect();
    assert_eq!(states, [ClaimState::Done, ClaimState::Done, ClaimState::AwaitingMount]);
    assert!(disks.iter().all(|disk| s.accepted(disk) == [15]));
    assert_eq!((s.requested("data-db-0").await, s.capacity("data-db-0").await), (10 * GI, 15 * GI));
    notice(&plan, "REQUEST_UNCHANGED");
    assert_eq!(s.declared("db", "data").await, 15 * GI);

    s.scale("db", 3).await;
    sandbox::until("the leftover to grow", || async { s.capacity("data-db-2").await == 15 * GI }).await;
    notice(&service.resize("db", "15Gi").await, "NOTHING_TO_DO");
}

#[tokio::test]
async fn a_claim_that_was_expanded_before_grows_too_and_only_the_kubelet_records_it() {
    let s = Aws::new().await;
    let disk = s.mounted(Claim::new("data", "10Gi").class(&s.expandable)).await;
    s.patch("pvc", "data", json!({"spec": {"resources": {"requests": {"storage": "12Gi"}}}})).await;
    s.await_object("pvc", "data", |claim| claim["status"]["capacity"]["storage"] == "12Gi").await;
    s.patch("StorageClass", &s.expandable, json!({"allowVolumeExpansion": false})).await;
    s.filesystem("data", Filesystem::Held);
    let service = s.serve().await;

    let plan = service.resize("data", "15Gi").await;
    service.waiting(&plan, "FILESYSTEM_RESIZING").await;
    s.await_object("pvc", "data", |claim| claim["status"]["allocatedResources"]["storage"] == "15Gi").await;
    assert_eq!(s.capacity("data").await, 12 * GI);

    s.filesystem("data", Filesystem::Working);
    service.succeeded(&plan).await;
    assert_eq!((s.capacity("data").await, s.accepted(&disk)), (15 * GI, vec![12, 15]));
    assert!(s.writes().await.iter().all(|write| write.body["status"]["capacity"].is_null()));
}

#[tokio::test]
async fn nothing_is_handed_over_until_the_size_is_usable() {
    let s = Aws::new().await;
    let disk = &s.db(&s.fixed, 1).await[0];
    s.ec2.hold(disk, Stage::Modifying);
    s.ec2.set_timing(Timing { optimizing: std::time::Duration::from_secs(3600), ..Timing::default() });
    let service = s.serve().await;

    let plan = service.resize("db", "15Gi").await;
    assert_says(&service.waiting(&plan, "EBS_MODIFYING").await.message, &[disk]);
    s.looked_again().await;
    assert_eq!(s.written().await, [""; 0]);

    // Optimizing goes on for an hour, and the plan does not wait for that.
    s.ec2.release(disk);
    service.succeeded(&plan).await;
    assert_eq!(s.capacity("data-db-0").await, 15 * GI);
}

#[tokio::test]
async fn raw_block_volumes_finish_on_either_class() {
    let s = Aws::new().await;
    let service = s.serve().await;
    for (claim, class) in [("expandable", &s.expandable), ("fixed", &s.fixed)] {
        let disk = s.mounted(Claim::new(claim, "10Gi").class(class).block()).await;
        service.succeeded(&service.resize(claim, "15Gi").await).await;
        assert_eq!((s.accepted(&disk), s.pv_bytes(claim).await), (vec![15], 15 * GI));
    }
}

#[tokio::test]
async fn auto_goes_to_ec2_only_for_the_claims_whose_class_forbids_expansion() {
    let s = Aws::new().await;
    s.claim(Claim::new("data-db-1", "10Gi").class(&s.fixed).label("app", "db")).await;
    s.claim(Claim::new("data-db-2", "10Gi").label("app", "db")).await;
    let disks = s.db(&s.expandable, 3).await;
    let service = s.service().args(&["--resize-mode", "auto"]).start().await;

    let plan = service.succeeded(&service.resize("db", "15Gi").await).await;

    assert_eq!(disks.iter().map(|disk| s.sent(disk)).collect::<Vec<_>>(), [0, 1, 0]);
    assert_eq!(plan.claims.iter().map(|claim| claim.capacity_bytes).collect::<Vec<_>>(), [15 * GI; 3]);
    assert_eq!((s.accepted(&disks[0]), s.accepted(&disks[1])), (vec![15], vec![15]));
}

#[tokio::test]
async fn every_form_of_volume_id_finds_its_disk() {
    let s = Aws::new().await;
    let forms = [
        ("ebs.csi.aws.com", ""),
        ("ebs.csi.eks.amazonaws.com", ""),
        ("kubernetes.io/aws-ebs", ""),
        ("kubernetes.io/aws-ebs", "aws:///"),
        ("kubernetes.io/aws-ebs", "aws://us-east-1a/"),
        ("kubernetes.io/aws-ebs", "aws://us-east-1-wl1-bos-wlz-1/"),
    ];
    for (n, (driver, prefix)) in forms.iter().enumerate() {
        s.ec2.add(&format!("vol-{n:08x}"), Shape::gp3(10));
        s.with_handle(&format!("data-{n}"), driver, &format!("{prefix}vol-{n:08x}")).await;
    }
    // An account may hide the disks of EKS Auto Mode from an ordinary describe.
    s.ec2.hide("vol-00000001");
    let (s, service) = (&s, &s.serve().await);

    futures::future::join_all((0..forms.len()).map(|n| async move {
        let claim = format!("data-{n}");
        service.succeeded(&service.resize(&claim, "15Gi").await).await;
        assert_eq!((s.accepted(&disk_of(s, &claim).await), s.capacity(&claim).await), (vec![15], 15 * GI));
    }))
    .await;
}

#[tokio::test]
async fn a_size_is_rounded_up_to_whole_gib_and_the_plan_says_so() {
    let s = Aws::new().await;
    let disk = s.disk("data", "400Gi").await;
    let service = s.serve().await;

    let plan = service.resize("data", "500G").await;

    assert_says(notice(&plan, "SIZE_ROUNDED"), &["466"]);
    service.succeeded(&plan).await;
    assert_eq!((s.accepted(&disk), s.capacity("data").await), (vec![466], 466 * GI));
}

#[tokio::test]
async fn a_disk_that_was_grown_by_hand_only_needs_its_filesystem_grown() {
    let s = Aws::new().await;
    let disk = s.disk("data", "10Gi").await;
    s.ec2.grow(&disk, 15).unwrap();
    let service = s.serve().await;

    service.succeeded(&service.resize("data", "15Gi").await).await;

    assert_eq!((s.sent(&disk), s.capacity("data").await), (0, 15 * GI));
}

#[tokio::test]
async fn a_disk_that_was_modified_is_handed_over_although_its_plan_is_cancelled_or_fails() {
    let s = Aws::new().await;
    let (disks, single) = (s.db(&s.fixed, 2).await, s.disk("single", "10Gi").await);
    s.ec2.inject(&disks[1], Mishap::Refuse(Refusal::unauthorized()));
    s.ec2.hold(&disks[0], Stage::Modifying);
    s.ec2.hold(&single, Stage::Modifying);
    let service = s.serve().await;
    let (failing, cancelled) = (service.resize("db", "15Gi").await, service.resize("single", "15Gi").await);
    service.await_plan(&failing, "a failed claim", |plan| plan.claims[1].state() == ClaimState::Failed).await;
    service.waiting(&cancelled, "EBS_MODIFYING").await;
    let cancel = CancelPlanRequest { id: cancelled.id.clone(), ..Default::default() };
    service.client().cancel_plan(cancel).await.unwrap();

    s.ec2.release(&disks[0]);
    s.ec2.release(&single);

    service.failed(&failing, "EBS_PERMISSION_DENIED").await;
    service.await_state(&cancelled, PlanState::Cancelled).await;
    assert_eq!((s.pv_bytes("data-db-0").await, s.pv_bytes("single").await), (15 * GI, 15 * GI));
    assert_eq!((s.pv_bytes("data-db-1").await, s.declared("db", "data").await), (10 * GI, 10 * GI));
}
