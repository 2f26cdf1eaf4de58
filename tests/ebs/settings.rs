//! Changes of type and performance, and what a plan costs.

use sandbox::ec2::Shape;
use sandbox::proto::Plan;
use sandbox::{Claim, GI, notice};
use tonic::Code::InvalidArgument;

use crate::{Aws, assert_says, preview, with_ebs};

fn gp3(gib: u32, iops: u32, throughput: u32) -> Shape {
    Shape { iops: Some(iops), throughput: Some(throughput), ..Shape::gp3(gib) }
}

fn cents(plan: &Plan) -> Option<i64> {
    plan.cost.as_ref().map(|cost| (cost.added_monthly_usd * 100.0).round() as i64)
}

#[tokio::test]
async fn gp2_becomes_a_larger_gp3_in_one_modification_and_loses_no_performance() {
    let s = Aws::new().await;
    let disk = s.disk_of_type("data", "2000Gi", "gp2").await;
    let service = s.serve().await;

    let plan = service.accepted(with_ebs(service.request("data", "2100Gi"), "gp3", 0, 0)).await;
    let plan = service.succeeded(&plan).await;

    assert_eq!((s.sent(&disk), s.ec2.shape(&disk)), (1, gp3(2100, 6000, 250)));
    assert_eq!(s.capacity("data").await, 2100 * GI);
    // $200 becomes $168, plus $15 for the IOPS and $5 for the throughput.
    assert_eq!(cents(&plan), Some(-1200));
}

#[tokio::test]
async fn settings_without_a_size_change_the_disks_and_nothing_in_kubernetes() {
    let s = Aws::new().await;
    let disks = s.db(&s.expandable, 2).await;
    let service = s.service().args(&["--resize-mode", "auto"]).start().await;
    let request = with_ebs(service.request("db", ""), "", 4000, 500);

    let plan = service.succeeded(&service.accepted(request.clone()).await).await;

    assert!(disks.iter().all(|disk| s.ec2.shape(disk) == gp3(10, 4000, 500)));
    assert_eq!(cents(&plan), Some(2 * (500 + 1500)));
    notice(&service.accepted(request).await, "NOTHING_TO_DO");
    assert!(disks.iter().all(|disk| s.sent(disk) == 1));
    assert_eq!(s.written().await, [""; 0]);
}

#[tokio::test]
async fn under_auto_a_size_with_settings_is_still_one_modification() {
    let s = Aws::new().await;
    let class = s.class(s.ec2.class("old", "gp2")).await;
    let disk = s.mounted(Claim::new("data", "2000Gi").class(&class)).await;
    let service = s.service().args(&["--resize-mode", "auto"]).start().await;

    let plan = service.accepted(with_ebs(service.request("data", "2100Gi"), " GP3", 3000, 125)).await;
    service.succeeded(&plan).await;

    assert_eq!((s.accepted(&disk), s.ec2.shape(&disk)), (vec![2100], gp3(2100, 3000, 125)));
}

#[tokio::test]
async fn bad_settings_are_refused_up_front() {
    let s = Aws::new().await;
    s.disk("data", "10Gi").await;
    let service = s.serve().await;
    for (volume_type, iops, throughput, word) in [
        ("", 6000, 0, "12Gi"),
        ("", 0, 1000, "4000 IOPS"),
        ("gp2", 4000, 0, "gp2"),
        ("st1", 0, 0, "125Gi"),
        ("", -1, 0, "-1"),
        ("gp 3", 0, 0, "gp 3"),
    ] {
        let request = with_ebs(service.request("data", ""), volume_type, iops, throughput);
        assert_says(&service.refused(request, InvalidArgument, "INVALID_EBS_SETTINGS").await, &[word]);
    }
    service.accepted(preview(with_ebs(service.request("data", "12Gi"), "", 6000, 0))).await;
    s.assert_untouched().await;
}

#[tokio::test]
async fn the_estimate_comes_from_a_table_that_states_its_region_and_date() {
    let s = Aws::new().await;
    s.db(&s.fixed, 3).await;
    s.disk_of_type("unlisted", "10Gi", "gp2").await;
    let table =
        s.file("prices.yaml", "region: eu-west-1\ndate: 2026-10-01\ntypes:\n  gp3: {per_gib: 0.088}\n");
    let (builtin, own) = (s.serve().await, s.service().args(&["--ebs-prices", &table]).start().await);

    for (service, expected, source) in
        [(&builtin, 240, "us-east-1 2024-07"), (&own, 264, "eu-west-1 2026-10-01")]
    {
        let plan = service.accepted(preview(service.request("db", "20Gi"))).await;
        assert_eq!(cents(&plan), Some(expected));
        assert_eq!(
            plan.cost.map(|cost| format!("{} {}", cost.price_region, cost.price_date)).unwrap(),
            source
        );
    }
    assert_eq!(own.accepted(preview(own.request("unlisted", "20Gi"))).await.cost, None);
}
