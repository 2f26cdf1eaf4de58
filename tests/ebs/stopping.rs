//! A plan that has had a disk modified owes Kubernetes the news, however it is stopped.

use std::time::Duration;

use sandbox::{
    Claim, GI, Service,
    ec2::{Refusal, Stage, Timing},
    proto::{CancelPlanRequest, Plan, PlanState, ResizeMode, ResizeVolumeRequest},
    until,
};
use tonic::Code;

use crate::{Aws, assert_says};

/// A plan for 15Gi whose modification of the disk is under way, and will then optimize for an hour.
async fn modifying(s: &Aws, service: &Service, claim: &str, class: &str) -> (Plan, String) {
    s.ec2.set_timing(Timing { optimizing: Duration::from_secs(3600), ..Timing::default() });
    let disk = s.mounted(Claim::new(claim, "10Gi").class(class)).await;
    s.ec2.hold(&disk, Stage::Modifying);
    let plan = service.resize(claim, "15Gi").await;
    until("the modification", || async { s.accepted(&disk) == [15] }).await;
    service.waiting(&plan, "EBS_MODIFYING").await;
    (plan, disk)
}

fn replacing(service: &Service, claim: &str, size: &str) -> ResizeVolumeRequest {
    ResizeVolumeRequest { replace: true, ..service.request(claim, size) }
}

async fn cancel(service: &Service, plan: &Plan) {
    service
        .client()
        .cancel_plan(CancelPlanRequest { id: plan.id.clone(), ..Default::default() })
        .await
        .unwrap();
}

#[tokio::test]
async fn a_plan_that_replaces_another_first_hands_over_the_space_that_one_bought() {
    let s = Aws::new().await;
    let service = s.serve().await;
    for (claim, class, cancelled) in [("fixed", &s.fixed, false), ("expandable", &s.expandable, true)] {
        let (first, disk) = modifying(&s, &service, claim, class).await;
        let second = service.accepted(replacing(&service, claim, "30Gi")).await;
        service.await_state(&first, PlanState::Cancelled).await;
        if cancelled {
            cancel(&service, &second).await;
        }
        s.ec2.release(&disk);

        until("the first plan's space to be in use", || async { s.capacity(claim).await == 15 * GI }).await;
        match cancelled {
            true => drop(service.await_state(&second, PlanState::Cancelled).await),
            false => drop(service.waiting(&second, "EBS_BUSY").await),
        }
        assert_eq!(s.accepted(&disk), [15]);
    }
}

#[tokio::test]
async fn a_plan_that_could_not_take_the_hand_over_on_does_not_replace_it() {
    let s = Aws::new().await;
    let service = s.serve().await;
    let (plan, disk) = modifying(&s, &service, "data", &s.expandable).await;

    let by_driver =
        ResizeVolumeRequest { mode: ResizeMode::Pvc.into(), ..replacing(&service, "data", "30Gi") };
    for request in [by_driver, replacing(&service, "data", "10Gi")] {
        assert_says(&service.refused(request, Code::Aborted, "PLAN_IN_PROGRESS").await, &["15Gi or more"]);
    }
    s.ec2.release(&disk);
    service.succeeded(&plan).await;
}

#[tokio::test]
async fn a_plan_that_may_no_longer_describe_its_disk_can_be_cancelled_or_abandoned() {
    let s = Aws::new().await;
    let service = s.serve().await;
    let (cancelled, disk) = modifying(&s, &service, "cancelled", &s.fixed).await;
    let (abandoned, _) = modifying(&s, &service, "abandoned", &s.fixed).await;
    s.ec2.refuse("DescribeVolumes", Some(Refusal::unauthorized()));
    service.waiting(&cancelled, "EBS_UNAVAILABLE").await;

    cancel(&service, &cancelled).await;
    s.service().run(&["admin", "abandon", &abandoned.id]).await.ok();

    let cancelled = service.await_state(&cancelled, PlanState::Cancelled).await;
    assert_says(&format!("{:?}", cancelled.notices), &["ask for the same size again"]);
    assert_says(&service.failed(&abandoned, "ABANDONED").await, &["may have grown"]);

    s.ec2.refuse("DescribeVolumes", None);
    s.ec2.release(&disk);
    service.succeeded(&service.resize("cancelled", "15Gi").await).await;
    assert_eq!((s.capacity("cancelled").await, s.accepted(&disk)), (15 * GI, vec![15]));
}
