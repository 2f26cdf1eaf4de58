//! Taking back a size that was too large, and asking again for one that failed.

use sandbox::{
    Filesystem, GI, Options, Resizer, Sandbox, notice,
    operators::Operator,
    proto::{CancelPlanRequest, PlanState},
    until,
};
use tonic::Code::FailedPrecondition;
use tonic_types::StatusExt;

use crate::*;

const CLAIMS: [&str; 2] = ["data-db-0", "data-db-1"];

/// Two disks of 500Gi that have been asked for 1900Gi, with no resizer running.
async fn typo(s: &Scenario) -> (Service, Plan) {
    s.statefulset(StatefulSet::new("db").replicas(2).volume("data", "500Gi")).await;
    s.resizer("*", Resizer::Absent);
    let service = s.serve().await;
    let plan = service.resize("db", "1900Gi").await;
    service.waiting(&plan, "NO_RESIZER").await;
    (service, plan)
}

async fn take_back(s: &Scenario, service: &Service, size: &str) {
    let plan = service.accepted(replacing(service.request("db", size))).await;
    assert_mentions(notice(&plan, "REQUEST_LOWERED"), &CLAIMS);
    for claim in CLAIMS {
        until("the lower request", || async { s.requested(claim).await == bytes(size) }).await;
    }
    s.resizer("*", Resizer::Working);
    service.succeeded(&plan).await;
    assert_claims(s, &CLAIMS, size).await;
    assert_eq!(s.declared("db", "data").await, bytes(size));
}

#[tokio::test]
async fn going_back_to_the_old_size_is_refused_with_the_size_that_works() {
    let s = scenario().await;
    let (service, plan) = typo(&s).await;

    let status = service.send(replacing(service.request("db", "500Gi"))).await.unwrap_err();

    let info = status.get_details_error_info().unwrap();
    assert_eq!((&*info.reason, &*info.metadata["smallestSize"]), ("SHRINK_NOT_SUPPORTED", "501Gi"));
    assert_mentions(status.message(), &["1900Gi", "data-db-0", "501Gi", "replace"]);
    assert_eq!(service.plan(&plan.id).await.finish_time, None);
    take_back(&s, &service, "501Gi").await;
}

#[tokio::test]
async fn a_cancel_says_how_far_the_request_can_be_taken_back_and_the_old_size_is_no_success() {
    let s = scenario().await;
    let (service, plan) = typo(&s).await;
    let cancel = CancelPlanRequest { id: plan.id.clone(), ..Default::default() };
    service.client().cancel_plan(cancel).await.unwrap();
    let plan = service.await_state(&plan, PlanState::Cancelled).await;
    assert_mentions(notice(&plan, "CANCELLED"), &["does not stop: data-db-0, data-db-1", "501Gi", "replace"]);

    for request in [service.request("db", "500Gi"), replacing(service.request("db", "500Gi"))] {
        let message = service.refused(request, FailedPrecondition, "SHRINK_NOT_SUPPORTED").await;
        assert_mentions(&message, &["1900Gi", "501Gi"]);
    }
    let smaller =
        service.refused(service.request("db", "190Gi"), FailedPrecondition, "SHRINK_NOT_SUPPORTED").await;
    assert_mentions(&smaller, &["501Gi"]);
    let without_replace = service.accepted(dry(service.request("db", "600Gi"))).await;
    assert_mentions(notice(&without_replace, "CLAIM_ALREADY_LARGER"), &["asked for more", "data-db-0"]);
    take_back(&s, &service, "501Gi").await;
}

#[tokio::test]
async fn a_kubernetes_that_lowers_no_request_is_named_as_the_cause() {
    let api_server_args = vec![
        "--emulated-version=1.33".into(),
        "--feature-gates=RecoverVolumeExpansionFailure=false,MutatingAdmissionPolicy=false".into(),
    ];
    let s = Scenario::on(&Sandbox::start(Options { api_server_args, ..Options::default() }).await, HEADROOM)
        .await;
    let (service, _) = typo(&s).await;
    let request = replacing(service.request("db", "501Gi"));
    let message = service.refused(request, FailedPrecondition, "KUBERNETES_REFUSED").await;
    assert_mentions(&message, &["keeps its larger request", "RecoverVolumeExpansionFailure"]);
}

#[tokio::test]
async fn a_size_that_the_driver_keeps_failing_on_is_given_up_for_the_lower_one() {
    let s = with_db(2).await;
    s.resizer("*", Resizer::Error("pool is full"));
    let service = s.serve().await;
    service.resize("db", "40Gi").await;
    for claim in CLAIMS {
        s.await_object("pvc", claim, |claim| claim["status"].to_string().contains("pool is full")).await;
    }
    take_back(&s, &service, "15Gi").await;
}

#[tokio::test]
async fn a_request_that_is_queued_behind_the_kubelet_is_lowered_to_the_size_of_the_disk() {
    let s = with_db(1).await;
    s.filesystem("*", Filesystem::Held);
    let service = s.serve().await;
    service.waiting(&service.resize("db", "15Gi").await, "FILESYSTEM_RESIZING").await;
    raise_by_hand(&s, "data-db-0", "40Gi").await;

    let plan = service.accepted(replacing(service.request("db", "15Gi"))).await;
    until("the lower request", || async { s.requested("data-db-0").await == 15 * GI }).await;
    s.filesystem("*", Filesystem::Working);
    service.succeeded(&plan).await;
    assert_claims(&s, &["data-db-0"], "15Gi").await;
}

async fn infeasible() -> (Scenario, Service) {
    let s = with_db(1).await;
    s.resizer("*", Resizer::Infeasible("the largest disk is 20Gi"));
    let service = s.serve().await;
    let message = service.failed(&service.resize("db", "30Gi").await, "RESIZE_INFEASIBLE").await;
    assert_mentions(&message, &["above 10Gi"]);
    (s, service)
}

#[tokio::test]
async fn a_size_that_was_infeasible_is_accepted_again_and_reached_once_the_limit_is_lifted() {
    let (s, service) = infeasible().await;
    service.accepted(dry(replacing(service.request("db", "30Gi")))).await;
    let plan = service.resize("db", "30Gi").await;
    let waiting = service.waiting(&plan, "RESIZE_ERROR").await;
    assert_mentions(&waiting.message, &["before this plan", "the largest disk is 20Gi"]);

    s.resizer("*", Resizer::Retrying(&Resizer::Working));
    service.succeeded(&plan).await;
    assert_claims(&s, &["data-db-0"], "30Gi").await;
}

/// Before 1.31 a verdict has no condition, and its Event expires.
#[tokio::test]
async fn a_verdict_without_any_message_is_not_taken_for_a_growing_disk() {
    let s = with_db(1).await;
    s.resizer("*", Resizer::Absent);
    raise_by_hand(&s, "data-db-0", "30Gi").await;
    let status = json!({"status": {
        "allocatedResources": {"storage": "30Gi"},
        "allocatedResourceStatuses": {"storage": "ControllerResizeInfeasible"},
    }});
    s.request("PATCH", &format!("{}/status", s.path("pvc", "data-db-0").await), Some(&status)).await.unwrap();
    let service = s.serve().await;
    let waiting = service.waiting(&service.resize("db", "30Gi").await, "RESIZE_ERROR").await;
    assert_mentions(&waiting.message, &["refused 30Gi"]);
}

#[tokio::test]
async fn a_size_that_is_found_infeasible_once_more_fails_the_second_plan_too() {
    let (s, service) = infeasible().await;
    let plan = service.resize("db", "30Gi").await;
    // A condition's time has whole seconds.
    let second = jiff::Timestamp::now().as_second();
    until("the next second", || async { jiff::Timestamp::now().as_second() > second }).await;

    s.resizer("*", Resizer::Retrying(&Resizer::Infeasible("the largest disk is 25Gi")));
    assert_mentions(&service.failed(&plan, "RESIZE_INFEASIBLE").await, &["25Gi"]);
}

#[tokio::test]
async fn a_size_that_an_operators_resource_holds_is_not_taken_back_under_it() {
    let s = scenario().await;
    let queue = s.operated(Operator::RabbitMq.cluster("queue").replicas(1)).await;
    s.resizer("*", Resizer::Absent);
    let service = s.serve().await;
    service.waiting(&service.resize("queue", "40Gi").await, "NO_RESIZER").await;

    for size in ["10Gi", "15Gi"] {
        let request = replacing(service.request("queue", size));
        let message = service.refused(request, FailedPrecondition, "SHRINK_NOT_SUPPORTED").await;
        assert_mentions(&message, &["40Gi", "spec.persistence.storage"]);
    }
    assert_eq!(queue.declared().await, 40 * GI);
}

#[tokio::test]
async fn a_request_that_the_kubelet_fails_on_is_lowered_although_the_pv_has_been_raised() {
    let s = with_db(1).await;
    s.filesystem("*", Filesystem::Infeasible("the volume group is full"));
    let service = s.serve().await;
    service.failed(&service.resize("db", "40Gi").await, "RESIZE_INFEASIBLE").await;

    let plan = service.accepted(replacing(service.request("db", "15Gi"))).await;
    assert_mentions(notice(&plan, "LARGER_RESIZE_IN_PROGRESS"), &["40Gi"]);
    until("the lower request", || async { s.requested("data-db-0").await == 15 * GI }).await;

    // This driver had really grown the disk.
    s.filesystem("*", Filesystem::Working);
    assert_mentions(notice(&service.succeeded(&plan).await, "GREW_LARGER"), &["data-db-0 to 40Gi"]);
}

#[tokio::test]
async fn a_size_is_taken_back_under_an_operator_that_grows_no_claims_and_its_resource_stays() {
    let s = scenario().await;
    let main = s.operated(Operator::Prometheus.cluster("main").replicas(1)).await;
    s.filesystem("*", Filesystem::Held);
    let service = s.serve().await;
    service.waiting(&service.resize("main", "40Gi").await, "FILESYSTEM_RESIZING").await;
    until("the raise", || async { main.declared().await == 40 * GI }).await;
    s.filesystem("*", Filesystem::Infeasible("the volume group is full"));
    until("the failure", || async { service.clusters().await[0].active_plan_ids.is_empty() }).await;

    service.accepted(replacing(service.request("main", "15Gi"))).await;

    for claim in main.claims().await {
        until("the lower request", || async { s.requested(&claim).await == 15 * GI }).await;
    }
    assert_eq!(main.declared().await, 40 * GI);
    main.assert_unharmed().await;
}

#[tokio::test]
async fn a_size_that_was_mistyped_in_a_source_must_be_taken_back_there_too() {
    let s = scenario().await;
    let git = |size| s.try_apply(sandbox::Claim::new("media", size), "argocd-controller", true);
    git("500Gi").await.unwrap();
    s.await_bound("media").await;
    s.resizer("*", Resizer::Absent);
    git("1900Gi").await.unwrap();
    let service = s.serve().await;

    let plan = service.accepted(replacing(service.request("media", "600Gi"))).await;

    assert_mentions(notice(&plan, "UPDATE_SOURCE"), &["Argo CD", "claim media", "600Gi in Git now"]);
    git("600Gi").await.unwrap();
    s.resizer("*", Resizer::Working);
    service.succeeded(&plan).await;
    assert_eq!(s.requested("media").await, 600 * GI);
}
