//! Retries and rivals: one plan is active per volume, and a request id always gets the same plan.

use std::collections::BTreeSet;

use futures::future::join_all;
use sandbox::{Claim, GI, Resizer, proto::PlanState, reason};
use tonic::Code;

use crate::*;

/// A service that stores plans and never works on them.
async fn api_only(s: &Scenario) -> Service {
    s.service().args(&["--workers", "0"]).start().await
}

#[tokio::test]
async fn a_relative_size_that_is_sent_again_after_the_end_does_not_grow_twice() {
    let s = scenario().await;
    s.claim(Claim::new("raw", "10Gi").block()).await;
    let service = s.serve().await;
    let request = with_id("page-4711", service.request("raw", "+5Gi"));
    let plan = service.succeeded(&service.accepted(request.clone()).await).await;
    service.restart().await;
    assert_eq!(service.accepted(request.clone()).await, plan);
    assert_claims(&s, &["raw"], "15Gi").await;

    // The answer comes from the record, not from what is there now.
    s.delete("pvc", "raw").await;
    s.await_gone("pvc", "raw").await;
    assert_eq!(service.accepted(request).await.id, plan.id);
}

#[tokio::test]
async fn an_id_that_is_used_for_a_different_request_is_refused() {
    let s = with_db(1).await;
    s.claim(Claim::new("files", "10Gi")).await;
    let service = api_only(&s).await;
    let plan = service.accepted(with_id("same", service.request("db", "15Gi"))).await;
    let claims_only = ResizeVolumeRequest { claims_only: true, ..service.request("db", "15Gi") };
    for other in [service.request("db", "16Gi"), service.request("files", "15Gi"), claims_only] {
        let message = service.refused(with_id("same", other), Code::AlreadyExists, "REQUEST_ID_REUSED").await;
        assert_mentions(&message, &[&plan.id]);
    }
    assert_eq!(stored_plans(&service).await, [plan]);
}

/// Sends twelve requests at once to two replicas.
async fn race(request: impl Fn(&Service, usize) -> ResizeVolumeRequest) -> (BTreeSet<String>, Vec<String>) {
    let s = with_db(1).await;
    let replicas = <[Service; 2]>::from(tokio::join!(api_only(&s), api_only(&s)));
    let calls = (0..12).zip(replicas.iter().cycle()).map(|(index, to)| to.send(request(to, index)));
    let answers = join_all(calls).await;
    assert_eq!(stored_plans(&replicas[0]).await.len(), 1);
    let ids = answers.iter().flatten().map(|plan| plan.id.clone()).collect();
    (ids, answers.iter().filter_map(|answer| answer.as_ref().err()).map(reason).collect())
}

#[tokio::test]
async fn calls_that_race_with_one_id_all_get_one_plan() {
    let (ids, refusals) = race(|to, _| with_id("retried", to.request("db", "+5Gi"))).await;
    assert_eq!((ids.len(), refusals), (1, vec![]));
}

#[tokio::test]
async fn calls_that_race_for_one_target_all_join_one_plan() {
    let (ids, refusals) = race(|to, index| with_id(&index.to_string(), to.request("db", "15Gi"))).await;
    assert_eq!((ids.len(), refusals), (1, vec![]));
}

#[tokio::test]
async fn of_calls_that_race_for_different_targets_one_wins() {
    let (ids, refusals) = race(|to, index| to.request("db", &format!("{}Gi", 15 + index))).await;
    assert_eq!((ids.len(), refusals), (1, vec!["PLAN_IN_PROGRESS".to_owned(); 11]));
}

#[tokio::test]
async fn of_calls_that_race_with_one_id_for_different_targets_one_wins() {
    let (ids, refusals) =
        race(|to, index| with_id("same", to.request("db", &format!("{}Gi", 15 + index)))).await;
    assert_eq!((ids.len(), refusals), (1, vec!["REQUEST_ID_REUSED".to_owned(); 11]));
}

#[tokio::test]
async fn a_request_that_joined_a_plan_keeps_that_plan_after_it_ended() {
    let s = with_db(1).await;
    let service = api_only(&s).await;
    let plan = service.resize("db", "15Gi").await;
    let joining = with_id("second-caller", service.request("data-db-0", "+5Gi"));
    assert_eq!(service.accepted(joining.clone()).await.id, plan.id);

    let _worker = s.serve().await;
    service.succeeded(&plan).await;
    assert_eq!(service.accepted(joining).await.id, plan.id);
}

#[tokio::test]
async fn another_target_is_refused_until_it_replaces_the_active_plan() {
    let s = with_db(2).await;
    s.resizer("*", Resizer::Held);
    let service = s.serve().await;
    let first = service.resize("db", "15Gi").await;
    service.waiting(&first, "DISK_RESIZING").await;
    let claims_only = ResizeVolumeRequest { claims_only: true, ..service.request("db", "15Gi") };
    for rival in [service.request("db", "20Gi"), dry(service.request("data-db-1", "20Gi")), claims_only] {
        assert_mentions(
            &service.refused(rival, Code::Aborted, "PLAN_IN_PROGRESS").await,
            &[&first.id, "replace"],
        );
    }
    // Neither a preview nor a refused replacement may cancel anything.
    service.accepted(dry(replacing(service.request("db", "20Gi")))).await;
    service
        .refused(replacing(service.request("db", "5Gi")), Code::FailedPrecondition, "SHRINK_NOT_SUPPORTED")
        .await;
    assert_eq!(service.plan(&first.id).await.finish_time, None);

    let second = service.accepted(replacing(service.request("db", "20Gi"))).await;
    service.await_state(&first, PlanState::Cancelled).await;
    s.resizer("*", Resizer::Working);
    service.succeeded(&second).await;
    assert_claims(&s, &["data-db-0", "data-db-1"], "20Gi").await;
    assert_eq!((s.declared("db", "data").await, deletes(&s).await), (20 * GI, 1));
}

#[tokio::test]
async fn a_claim_is_in_one_plan_at_a_time_even_under_another_clusters_name() {
    let s = with_db(1).await;
    let service = api_only(&s).await;
    let plan = service.resize("db", "15Gi").await;
    s.delete("sts", "db").await;
    s.await_gone("pod", "db-0").await;
    let request = ResizeVolumeRequest { kind: "pvc".into(), ..service.request("data-db-0", "20Gi") };
    assert_mentions(&service.refused(request, Code::Aborted, "PLAN_IN_PROGRESS").await, &[&plan.id]);
}
