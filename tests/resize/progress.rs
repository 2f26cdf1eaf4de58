//! A plan succeeds only on capacity that was observed, and until then says what it waits for.

use sandbox::{
    Claim, Filesystem, GI, PodMood, Resizer, StatefulSet, notice,
    proto::{PlanState, StepState},
};

use crate::*;

async fn resizing(s: &Scenario) -> (Service, Plan) {
    let service = s.serve().await;
    let plan = service.resize("db", "15Gi").await;
    (service, plan)
}

#[tokio::test]
async fn a_finished_plan_tells_who_asked_for_what_and_what_each_claim_has() {
    let s = with_db(2).await;
    let service = s.serve().await;
    let reason = "disk at 97%'); DROP TABLE plans; -- \"données\"";
    let plan = service
        .accepted(ResizeVolumeRequest { reason: reason.into(), ..service.request("db", "15Gi") })
        .await;
    let plan = service.succeeded(&plan).await;

    assert_eq!((&*plan.namespace, &*plan.cluster, &*plan.volume), (s.namespace(), "db", "data"));
    assert_eq!((&*plan.requested_by, &*plan.reason), ("anonymous", reason));
    assert_eq!((plan.waiting, plan.error), (None, None));
    assert!(plan.create_time.is_some() && plan.finish_time.is_some());
    assert!(
        plan.steps.iter().all(|step| step.state() == StepState::Done && step.finish_time.is_some()),
        "{:#?}",
        plan.steps
    );
    assert_eq!(plan.claims.len(), 2);
    for claim in plan.claims {
        assert_eq!(
            (claim.initial_bytes, claim.requested_bytes, claim.capacity_bytes),
            (10 * GI, 15 * GI, 15 * GI)
        );
        let volume = s.get("pvc", &claim.name).await["spec"]["volumeName"].take();
        assert_eq!(s.get("pv", volume.as_str().unwrap()).await["spec"]["csi"]["volumeHandle"], claim.disk_id);
    }
}

#[tokio::test]
async fn control_characters_in_a_reason_reach_neither_postgres_nor_a_terminal() {
    let s = with_db(0).await;
    let service = s.serve().await;
    let request = ResizeVolumeRequest { reason: "disk\0\x1b[2Jfull".into(), ..service.request("db", "15Gi") };
    let reason = service.plan(&service.accepted(request).await.id).await.reason;
    assert_mentions(&reason, &["disk", "full"]);
    assert!(!reason.contains(char::is_control), "{reason:?}");
}

#[tokio::test]
async fn a_request_that_no_resizer_picks_up_is_a_wait_and_leaves_the_template_alone() {
    let s = with_db(1).await;
    s.resizer("*", Resizer::Absent);
    let (service, plan) = resizing(&s).await;
    let waiting = service.waiting(&plan, "NO_RESIZER").await;
    assert_mentions(&waiting.message, &["data-db-0", "resizer"]);
    assert!(waiting.since.is_some() && waiting.next_attempt_time.is_some());
    assert_eq!(changes(&s).await, ["patch persistentvolumeclaims data-db-0"]);

    s.resizer("*", Resizer::Working);
    service.succeeded(&plan).await;
}

#[tokio::test]
async fn all_claims_are_asked_at_once_and_the_template_waits_for_the_slowest_disk() {
    let s = with_db(3).await;
    s.resizer("data-db-0", Resizer::Held);
    let (service, plan) = resizing(&s).await;
    let slow = [ClaimState::GrowingDisk, ClaimState::Done, ClaimState::Done];
    service
        .await_plan(&plan, "two claims done", |plan| plan.claims.iter().map(|claim| claim.state()).eq(slow))
        .await;
    assert_mentions(&service.waiting(&plan, "DISK_RESIZING").await.message, &["data-db-0"]);
    assert_eq!(s.declared("db", "data").await, 10 * GI);

    s.resizer("data-db-0", Resizer::Working);
    service.succeeded(&plan).await;
}

#[tokio::test]
async fn the_latest_error_of_the_driver_is_shown_for_as_long_as_it_is_retried() {
    let s = with_db(1).await;
    s.resizer("*", Resizer::Error("rate exceeded"));
    let (service, plan) = resizing(&s).await;
    assert_mentions(&service.waiting(&plan, "RESIZE_ERROR").await.message, &["data-db-0", "rate exceeded"]);

    s.resizer("*", Resizer::Error("backend offline"));
    let shows_it =
        |plan: &Plan| plan.waiting.as_ref().is_some_and(|it| it.message.contains("backend offline"));
    service.await_plan(&plan, "the newer error", shows_it).await;
    s.resizer("*", Resizer::Working);
    service.succeeded(&plan).await;
}

#[tokio::test]
async fn an_error_that_older_kubernetes_reports_only_as_an_event_is_shown_too() {
    let s = with_db(1).await;
    s.resizer("*", Resizer::ErrorEventOnly("pool is full"));
    let (service, plan) = resizing(&s).await;
    assert_mentions(&service.waiting(&plan, "RESIZE_ERROR").await.message, &["pool is full"]);
}

#[tokio::test]
async fn a_grown_disk_is_not_success_until_the_filesystem_has_grown() {
    let s = with_db(1).await;
    s.filesystem("*", Filesystem::Held);
    let (service, plan) = resizing(&s).await;
    service.waiting(&plan, "FILESYSTEM_RESIZING").await;
    assert_eq!(claim_states(&service.plan(&plan.id).await), [("data-db-0", ClaimState::GrowingFilesystem)]);

    s.filesystem("*", Filesystem::Error("resize2fs: bad superblock"));
    assert_mentions(&service.waiting(&plan, "RESIZE_ERROR").await.message, &["bad superblock"]);
    s.filesystem("*", Filesystem::Working);
    service.succeeded(&plan).await;
}

#[tokio::test]
async fn a_filesystem_that_cannot_grow_fails_the_plan() {
    let s = with_db(1).await;
    s.filesystem("*", Filesystem::Infeasible("unsupported filesystem"));
    let (service, plan) = resizing(&s).await;
    assert_mentions(&service.failed(&plan, "RESIZE_INFEASIBLE").await, &["unsupported filesystem"]);
    assert!(s.find("sts", "db").await.is_some());
}

#[tokio::test]
async fn a_replica_with_no_running_pod_is_a_wait_of_its_own_with_the_statefulset_in_place() {
    let s = scenario().await;
    s.pod("db-0", PodMood::Unschedulable);
    s.create(db(1)).await;
    s.await_bound("data-db-0").await;
    let (service, plan) = resizing(&s).await;
    assert_mentions(&service.waiting(&plan, "POD_NEEDED").await.message, &["data-db-0"]);
    await_declared(&s, "15Gi").await;

    s.pod("db-0", PodMood::Healthy);
    service.succeeded(&plan).await;
    assert_claims(&s, &["data-db-0"], "15Gi").await;
}

#[tokio::test]
async fn a_raw_block_volume_needs_no_filesystem_step() {
    let s = scenario().await;
    s.filesystem("*", Filesystem::Held);
    s.statefulset(StatefulSet::new("db").template(Claim::new("data", "10Gi").block())).await;
    let (service, plan) = resizing(&s).await;
    assert_eq!(claim_states(&service.succeeded(&plan).await), [("data-db-0", ClaimState::Done)]);
}

#[tokio::test]
async fn a_size_that_the_disk_cannot_reach_fails_the_plan_and_replace_is_the_way_out() {
    let s = with_db(1).await;
    s.resizer("*", Resizer::Infeasible("the largest disk is 64Gi"));
    let service = s.serve().await;
    let plan = service.resize("db", "100Gi").await;
    assert_mentions(
        &service.failed(&plan, "RESIZE_INFEASIBLE").await,
        &["the largest disk is 64Gi", "replace"],
    );
    assert_eq!(s.declared("db", "data").await, 10 * GI);

    s.resizer("*", Resizer::Working);
    let corrected =
        service.succeeded(&service.accepted(replacing(service.request("db", "20Gi"))).await).await;
    notice(&corrected, "REQUEST_LOWERED");
    assert_claims(&s, &["data-db-0"], "20Gi").await;
    assert_eq!(s.declared("db", "data").await, 20 * GI);
    assert_eq!(service.plan(&plan.id).await.state(), PlanState::Failed);
}

#[tokio::test]
async fn an_earlier_infeasible_attempt_refuses_a_smaller_request_and_does_not_fail_a_larger() {
    let s = with_db(1).await;
    s.resizer("*", Resizer::Infeasible("only multiples of 8Gi"));
    let (service, plan) = resizing(&s).await;
    service.failed(&plan, "RESIZE_INFEASIBLE").await;
    let smaller = service.request("db", "12Gi");
    let message = service.refused(smaller, tonic::Code::FailedPrecondition, "RESIZE_INFEASIBLE").await;
    assert_mentions(&message, &["only multiples of 8Gi", "replace"]);

    s.resizer("*", Resizer::Absent);
    let plan = service.resize("db", "16Gi").await;
    service.await_state(&plan, PlanState::Waiting).await;
    s.resizer("*", Resizer::Working);
    service.succeeded(&plan).await;
}

#[tokio::test]
async fn a_larger_request_that_someone_else_made_is_not_lowered_without_replace() {
    let s = with_db(1).await;
    s.resizer("*", Resizer::Held);
    raise_by_hand(&s, "data-db-0", "30Gi").await;
    let (service, plan) = resizing(&s).await;
    service.waiting(&plan, "DISK_RESIZING").await;
    s.resizer("*", Resizer::Working);
    service.succeeded(&plan).await;
    assert_claims(&s, &["data-db-0"], "30Gi").await;
}

#[tokio::test]
async fn replace_lowers_a_request_even_if_a_plan_for_the_same_size_is_active() {
    let s = with_db(1).await;
    s.resizer("*", Resizer::Absent);
    raise_by_hand(&s, "data-db-0", "30Gi").await;
    let (service, first) = resizing(&s).await;

    let request = ResizeVolumeRequest { replace: true, ..service.request("db", "15Gi") };
    let second = service.accepted(request.clone()).await;

    service.await_state(&first, PlanState::Cancelled).await;
    assert_eq!(service.accepted(request).await.id, second.id);
    sandbox::until("the lower request", || async { s.requested("data-db-0").await == bytes("15Gi") }).await;
}
