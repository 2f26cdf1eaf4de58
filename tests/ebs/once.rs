//! A plan modifies each disk once, whatever crashes, times out or reads stale.

use std::time::Duration;

use futures::future::join_all;
use sandbox::ec2::{Mishap, Refusal, Stage, Timing};
use sandbox::{GI, until};

use crate::{Aws, assert_says};

/// Modifications end at once, so EC2 would accept a repeat, and describes show them late.
fn quick_and_stale(volumes: u64, modifications: u64) -> Timing {
    Timing {
        modifying: Duration::from_millis(50),
        optimizing: Duration::ZERO,
        stale_volumes: Duration::from_secs(volumes),
        stale_modifications: Duration::from_secs(modifications),
    }
}

#[tokio::test]
async fn a_lost_reply_does_not_lead_to_a_second_call() {
    let s = Aws::new().await;
    s.ec2.set_timing(quick_and_stale(3, 3));
    let (s, service) = (&s, &s.service().args(&["--lease", "5s"]).start().await);
    let mishaps = [Mishap::Cut { applied: true }, Mishap::Hang { applied: true }, Mishap::ErrorAfterApplying];

    join_all(mishaps.into_iter().enumerate().map(|(n, mishap)| async move {
        let claim = format!("data-{n}");
        let disk = s.disk(&claim, "10Gi").await;
        s.ec2.inject(&disk, mishap.clone());
        service.succeeded(&service.resize(&claim, "15Gi").await).await;
        assert_eq!((s.sent(&disk), s.capacity(&claim).await), (1, 15 * GI), "{mishap:?}");
    }))
    .await;
}

#[tokio::test]
async fn a_lost_request_is_sent_again_once_a_stale_read_is_ruled_out() {
    let s = Aws::new().await;
    let disk = s.disk("data", "10Gi").await;
    s.ec2.inject(&disk, Mishap::Cut { applied: false });
    let service = s.service().args(&["--ebs-settle", "3s"]).start().await;

    service.succeeded(&service.resize("data", "15Gi").await).await;

    let sent: Vec<_> = s.ec2.calls().into_iter().filter(|call| call.modifies()).collect();
    assert_eq!((sent.len(), s.accepted(&disk)), (2, vec![15]));
    assert!(sent[1].time.duration_since(sent[0].time).as_secs() >= 2);
}

#[tokio::test]
async fn after_a_crash_the_accepted_modification_is_adopted() {
    let s = Aws::new().await;
    s.ec2.set_timing(quick_and_stale(5, 5));
    let disk = s.disk("data", "10Gi").await;
    s.ec2.inject(&disk, Mishap::Hang { applied: true });
    let service = s.service().args(&["--lease", "2s"]).start().await;

    let plan = service.resize("data", "15Gi").await;
    until("EC2 to accept", || async { s.accepted(&disk) == [15] }).await;
    service.restart().await;

    service.succeeded(&plan).await;
    assert_eq!((s.sent(&disk), s.capacity("data").await), (1, 15 * GI));
}

#[tokio::test]
async fn an_earlier_completed_record_is_not_taken_for_ours() {
    let s = Aws::new().await;
    let disk = s.disk("data", "10Gi").await;
    let service = s.serve().await;
    s.ec2.set_timing(quick_and_stale(0, 0));
    service.succeeded(&service.resize("data", "12Gi").await).await;
    let age = || jiff::Timestamp::now().duration_since(s.ec2.modifications(&disk)[0].start_time);
    until("the first record to be old", || async { age().as_secs() >= 4 }).await;
    // DescribeVolumes shows 15Gi at once, beside the record that says 12Gi is completed.
    s.ec2.set_timing(quick_and_stale(0, 3));
    s.ec2.hold(&disk, Stage::Modifying);

    let plan = service.resize("data", "15Gi").await;
    service.waiting(&plan, "EBS_MODIFYING").await;
    s.looked_again().await;
    assert_eq!(s.pv_bytes("data").await, 12 * GI);

    s.ec2.release(&disk);
    service.succeeded(&plan).await;
    assert_eq!((s.sent(&disk), s.accepted(&disk)), (2, vec![12, 15]));
}

#[tokio::test]
async fn a_completed_record_is_not_enough_while_the_old_size_shows() {
    let s = Aws::new().await;
    let disk = s.disk("data", "10Gi").await;
    s.ec2.set_timing(quick_and_stale(3600, 0));
    let service = s.serve().await;

    let plan = service.resize("data", "15Gi").await;
    service.waiting(&plan, "EBS_MODIFYING").await;
    s.looked_again().await;
    assert_eq!(s.written().await, [""; 0]);

    s.ec2.set_timing(Timing::default());
    service.succeeded(&plan).await;
    assert_eq!(s.sent(&disk), 1);
}

#[tokio::test]
async fn someone_elses_modification_is_adopted_if_it_is_enough_and_waited_out_if_not() {
    let s = Aws::new().await;
    let (enough, short) = (s.disk("enough", "10Gi").await, s.disk("short", "10Gi").await);
    s.ec2.hold(&enough, Stage::Modifying);
    s.ec2.grow(&enough, 15).unwrap();
    s.ec2.hold(&short, Stage::Optimizing);
    s.ec2.grow(&short, 12).unwrap();
    let service = s.serve().await;

    let (adopting, waiting) = (service.resize("enough", "15Gi").await, service.resize("short", "15Gi").await);
    service.waiting(&adopting, "EBS_MODIFYING").await;
    assert_says(&service.waiting(&waiting, "EBS_BUSY").await.message, &[&short]);
    s.assert_untouched().await;

    s.ec2.release(&enough);
    s.ec2.release(&short);
    service.succeeded(&adopting).await;
    service.succeeded(&waiting).await;
    assert_eq!((s.sent(&enough), s.capacity("enough").await), (0, 15 * GI));
    assert_eq!((s.sent(&short), s.accepted(&short)), (1, vec![12, 15]));
}

#[tokio::test]
async fn someone_elses_modification_is_not_trusted_before_its_record_shows() {
    let s = Aws::new().await;
    let disk = s.disk("data", "10Gi").await;
    s.ec2.set_timing(quick_and_stale(0, 3600));
    s.ec2.hold(&disk, Stage::Modifying);
    s.ec2.grow(&disk, 15).unwrap();
    let service = s.serve().await;

    let plan = service.resize("data", "15Gi").await;
    service.waiting(&plan, "EBS_MODIFYING").await;
    s.looked_again().await;
    s.assert_untouched().await;

    s.ec2.set_timing(Timing::default());
    s.ec2.release(&disk);
    service.succeeded(&plan).await;
}

#[tokio::test]
async fn a_failed_modification_is_tried_once_more() {
    let s = Aws::new().await;
    // The failed record is still on show after the second call, and must not count again.
    s.ec2.set_timing(quick_and_stale(2, 2));
    let disk = s.disk("data", "10Gi").await;
    s.ec2.inject(&disk, Mishap::Fail);
    let service = s.serve().await;

    service.succeeded(&service.resize("data", "15Gi").await).await;

    assert_eq!((s.sent(&disk), s.ec2.shape(&disk).gib), (2, 15));
}

#[tokio::test]
async fn a_second_failure_fails_the_plan_and_a_new_plan_starts_afresh() {
    let s = Aws::new().await;
    let disk = &s.db(&s.fixed, 1).await[0];
    // Two records from the same second look alike, and telling them apart takes all of --ebs-settle.
    s.ec2.set_timing(Timing { modifying: Duration::from_secs(1), ..Timing::default() });
    (0..3).for_each(|_| s.ec2.inject(disk, Mishap::Fail));
    let service = s.serve().await;

    let message = service.failed(&service.resize("db", "15Gi").await, "EBS_MODIFICATION_FAILED").await;

    assert_says(&message, &[disk, "A transient fault"]);
    assert_eq!((s.sent(disk), s.written().await), (2, vec![]));
    service.succeeded(&service.resize("db", "15Gi").await).await;
    assert_eq!((s.sent(disk), s.ec2.shape(disk).gib), (4, 15));
}

#[tokio::test]
async fn a_definite_no_from_ec2_fails_the_plan_and_leaves_the_template_alone() {
    let s = Aws::new().await;
    let disk = &s.db(&s.fixed, 1).await[0];
    let service = s.serve().await;
    for (refusal, reason, word) in [
        (Refusal::unauthorized(), "EBS_PERMISSION_DENIED", "ec2:ModifyVolume"),
        (Refusal::new(400, "InvalidParameterValue", "Not in this zone"), "EBS_REFUSED", "Not in this zone"),
    ] {
        s.ec2.inject(disk, Mishap::Refuse(refusal));
        assert_says(&service.failed(&service.resize("db", "15Gi").await, reason).await, &[disk, word]);
    }
    assert_eq!((s.sent(disk), s.written().await), (2, vec![]));
    assert_eq!(s.declared("db", "data").await, 10 * GI);
}
