//! Many plans share few describe calls and a part of the account's request rate.

use futures::future::join_all;
use sandbox::ec2::{Stage, disk_of};
use sandbox::{Claim, GI, until};

use crate::{Aws, assert_says, preview};

#[tokio::test]
async fn many_plans_stay_within_their_share_and_a_vanished_disk_harms_only_its_own() {
    let s = &Aws::new().await;
    let claims = Vec::from_iter((0..36).map(|n| format!("data-{n}")));
    let disks = join_all(claims.iter().map(|claim| s.disk(claim, "10Gi"))).await;
    s.ec2.set_page_size(15);
    s.ec2.hold(&disks[0], Stage::Modifying);
    let service = &s.service().args(&["--ebs-api-share", "0.6", "--ebs-settle", "3s"]).start().await;

    let plans = join_all(claims.iter().map(|claim| service.resize(claim, "15Gi"))).await;
    until("the first disk's turn", || async { s.accepted(&disks[0]) == [15] }).await;
    s.ec2.delete(&disks[0]);

    assert_says(&service.failed(&plans[0], "DISK_NOT_FOUND").await, &[&disks[0]]);
    for ((plan, claim), disk) in plans.iter().zip(&claims).zip(&disks).skip(1) {
        service.succeeded(plan).await;
        assert_eq!((s.sent(disk), s.capacity(claim).await), (1, 15 * GI));
    }
    let calls = s.ec2.calls();
    assert!(calls.iter().all(|call| call.error.as_deref().is_none_or(|code| code == "DryRunOperation")));
    assert!(calls.iter().all(|call| !call.ids.is_empty()));
    assert!(calls.iter().any(|call| call.action == "DescribeVolumes" && call.ids.len() > 1));
    // The share is 30 tokens and 3 a second. The margin is for a first call that arrived late.
    let spent: Vec<_> = calls.iter().filter(|call| call.action == "ModifyVolume").collect();
    for (count, call) in spent.iter().enumerate() {
        let seconds = call.time.duration_since(spent[0].time).as_secs_f64();
        assert!(count as f64 <= 30.0 + 3.0 * (seconds + 2.0), "{count} calls in {seconds} s");
    }
}

#[tokio::test]
async fn more_disks_than_a_filter_or_a_page_holds_are_all_found() {
    let s = &Aws::new().await;
    s.db(&s.fixed, 1).await;
    let leftover = |n| Claim::new(&format!("data-db-{n}"), "10Gi").class(&s.fixed).label("app", "db");
    join_all((1..205).map(|n| s.create(leftover(n)))).await;
    for n in 1..205 {
        disk_of(s, &format!("data-db-{n}")).await;
    }
    s.ec2.set_page_size(80);
    let service = s.serve().await;

    let plan = service.accepted(preview(service.request("db", "20Gi"))).await;

    assert_eq!((plan.cost.unwrap().added_monthly_usd * 100.0).round(), 205.0 * 80.0);
    let calls = s.ec2.calls();
    let describes = calls.iter().filter(|call| call.action == "DescribeVolumes");
    assert_eq!(describes.map(|call| call.ids.len()).collect::<Vec<_>>(), [200, 200, 200, 5]);
    assert!(calls.iter().all(|call| call.error.as_deref() != Some("RequestLimitExceeded")));
}
