//! EBS's limits are reasons to wait, and the plan says for what.

use std::time::Duration;

use jiff::Timestamp;
use sandbox::ec2::{Mishap, Refusal, Stage};
use sandbox::proto::{CancelPlanRequest, PlanState, Waiting};
use sandbox::{Claim, GI, notice};

use crate::{Aws, assert_says, preview};

fn next_attempt(waiting: &Waiting) -> Timestamp {
    let time = waiting.next_attempt_time.unwrap();
    Timestamp::new(time.seconds, time.nanos).unwrap()
}

#[tokio::test]
async fn the_daily_limit_is_one_plan_that_waits_until_the_time_aws_names() {
    let s = Aws::new().await;
    let disks = s.db(&s.fixed, 2).await;
    let free = s.ec2.use_up_the_day(&disks[0], Duration::from_secs(5 * 3600));
    let service = s.serve().await;
    let mut request = service.request("db", "+5Gi");
    request.request_id = "night-shift".into();

    let plan = service.accepted(request.clone()).await;
    service
        .await_plan(&plan, "the other disk to grow", |plan| plan.claims[1].capacity_bytes == 15 * GI)
        .await;
    let waiting = service.waiting(&plan, "EBS_RATE_LIMIT").await;
    assert_says(&waiting.message, &[&disks[0], &free.strftime("%Y-%m-%dT%H:%M").to_string()]);

    // Neither the caller's retries nor a restart ask AWS again or move the target.
    service.restart().await;
    assert_eq!(service.accepted(request).await.id, plan.id);
    assert_eq!(service.resize("db", "15Gi").await.id, plan.id);
    let waiting = service.waiting(&plan, "EBS_RATE_LIMIT").await;
    assert!((0..=60).contains(&next_attempt(&waiting).duration_since(free).as_secs()), "{waiting:?}");
    assert_eq!((s.sent(&disks[0]), s.declared("db", "data").await), (1, 10 * GI));

    service
        .client()
        .cancel_plan(CancelPlanRequest { id: plan.id.clone(), ..Default::default() })
        .await
        .unwrap();
    service.await_state(&plan, PlanState::Cancelled).await;
}

#[tokio::test]
async fn the_plan_goes_on_by_itself_when_that_time_comes() {
    let s = Aws::new().await;
    let disk = s.disk("data", "10Gi").await;
    let service = s.serve().await;
    let free = s.ec2.use_up_the_day(&disk, Duration::from_secs(4));

    service.succeeded(&service.resize("data", "15Gi").await).await;

    assert!(s.sent(&disk) <= 2);
    assert!(s.ec2.modifications(&disk)[0].start_time >= free);
}

#[tokio::test]
async fn the_limit_is_a_wait_too_when_aws_names_no_time() {
    let s = Aws::new().await;
    let disk = s.disk("data", "10Gi").await;
    let text = "Wait at least 6 hours between modifications per EBS volume.";
    s.ec2.inject(&disk, Mishap::Refuse(Refusal::new(400, "VolumeModificationRateExceeded", text)));
    let service = s.serve().await;

    let waiting = service.waiting(&service.resize("data", "15Gi").await, "EBS_RATE_LIMIT").await;

    assert_says(&waiting.message, &[text]);
    assert!((1..=360).contains(&next_attempt(&waiting).duration_since(Timestamp::now()).as_mins()));
}

#[tokio::test]
async fn in_pvc_mode_the_plan_shows_what_ec2_told_the_driver() {
    let s = Aws::new().await;
    let disk = s.mounted(Claim::new("data", "10Gi").class(&s.expandable)).await;
    s.ec2.use_up_the_day(&disk, Duration::from_secs(3600));
    let service = s.service().args(&["--resize-mode", "pvc"]).start().await;

    let waiting = service.waiting(&service.resize("data", "15Gi").await, "RESIZE_ERROR").await;

    assert_says(&waiting.message, &["VolumeModificationRateExceeded", "Wait until"]);
}

#[tokio::test]
async fn throttling_is_waited_out() {
    let s = Aws::new().await;
    let disk = s.disk("data", "10Gi").await;
    (0..2).for_each(|_| s.ec2.inject(&disk, Mishap::Refuse(Refusal::throttled())));
    let service = s.serve().await;

    let plan = service.succeeded(&service.resize("data", "15Gi").await).await;

    assert!(plan.history.iter().any(|entry| entry.reason == "EBS_THROTTLED"), "{:#?}", plan.history);
    assert_eq!((s.sent(&disk), s.accepted(&disk)), (3, vec![15]));
}

#[tokio::test]
async fn a_regional_quota_is_a_wait_that_names_it() {
    let s = Aws::new().await;
    let service = s.serve().await;
    for code in ["VolumeModificationSizeLimitExceeded", "VolumeLimitExceeded", "MaxIOPSLimitExceeded"] {
        let claim = code.to_lowercase();
        s.ec2.inject(
            &s.disk(&claim, "10Gi").await,
            Mishap::Refuse(Refusal::new(400, code, "Over the quota.")),
        );
        assert_says(
            &service.waiting(&service.resize(&claim, "15Gi").await, "EBS_QUOTA").await.message,
            &[code],
        );
    }
}

#[tokio::test]
async fn losing_sight_of_a_disk_that_is_being_modified_is_a_wait() {
    let s = Aws::new().await;
    let disk = s.disk("data", "10Gi").await;
    s.ec2.hold(&disk, Stage::Modifying);
    let service = s.serve().await;
    let plan = service.resize("data", "15Gi").await;
    service.waiting(&plan, "EBS_MODIFYING").await;

    s.ec2.refuse("DescribeVolumesModifications", Some(Refusal::internal()));
    assert_says(&service.waiting(&plan, "EBS_UNAVAILABLE").await.message, &["InternalError"]);
    s.ec2.refuse("DescribeVolumesModifications", Some(Refusal::unauthorized()));
    let names_it = |waiting: &Waiting| waiting.message.contains("ec2:DescribeVolumesModifications");
    service.await_plan(&plan, "the permission", |plan| plan.waiting.as_ref().is_some_and(names_it)).await;

    s.ec2.refuse("DescribeVolumesModifications", None);
    s.ec2.release(&disk);
    service.succeeded(&plan).await;
    assert_eq!(s.sent(&disk), 1);
}

#[tokio::test]
async fn in_any_mode_a_preview_warns_that_an_ebs_disk_cannot_grow_again_soon() {
    let s = Aws::new().await;
    s.claim(Claim::new("on-ebs", "10Gi").class(&s.expandable)).await;
    s.claim(Claim::new("elsewhere", "10Gi")).await;
    for mode in ["pvc", "ebs", "auto"] {
        let service = s.service().args(&["--resize-mode", mode]).start().await;
        let plan = service.accepted(preview(service.request("on-ebs", "15Gi"))).await;
        assert_says(notice(&plan, "EBS_COOLDOWN"), &["optimiz"]);
        assert_eq!((plan.cost.unwrap().added_monthly_usd * 100.0).round(), 40.0, "{mode}");
        if mode != "ebs" {
            let plan = service.accepted(preview(service.request("elsewhere", "15Gi"))).await;
            assert!(plan.cost.is_none() && plan.notices.iter().all(|notice| notice.reason != "EBS_COOLDOWN"));
        }
    }
    s.assert_untouched().await;
}
