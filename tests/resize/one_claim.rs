//! One replica's claim grows alone, and whatever is asked of its volume afterwards is still right.

use sandbox::{
    GI, Resizer, notice,
    proto::{ClaimState::Done, PlanState},
};
use tonic::Code;

use crate::*;

fn only(claim: &str, request: ResizeVolumeRequest) -> ResizeVolumeRequest {
    ResizeVolumeRequest { claim: claim.into(), ..request }
}

#[tokio::test]
async fn one_claim_grows_and_the_rest_of_its_volume_can_follow_later() {
    let s = with_db(3).await;
    let (pods, service) = (s.uids("pod").await, s.serve().await);

    let plan = service.accepted(only("data-db-1", service.request("db", "20Gi"))).await;
    let plan = service.succeeded(&plan).await;
    assert_eq!(
        (&*plan.cluster, &*plan.kind, &*plan.volume, &*plan.claim),
        ("db", "StatefulSet", "data", "data-db-1")
    );
    assert_eq!(claim_states(&plan), [("data-db-1", Done)]);
    assert_mentions(notice(&plan, "OWNER_LEFT_ALONE"), &["only claim data-db-1", "drifted"]);
    assert_eq!(changes(&s).await, ["patch persistentvolumeclaims data-db-1"]);
    assert!(service.clusters().await[0].volumes[0].drifted);

    // One claim counts from its own capacity, and the whole volume from its largest.
    let half_more = |claim| dry(only(claim, service.request("db", "+50%")));
    for (claim, target) in [("data-db-0", "15Gi"), ("data-db-1", "30Gi"), ("", "30Gi")] {
        assert_eq!(service.accepted(half_more(claim)).await.target_size, target, "{claim}");
    }
    let smaller = only("data-db-1", service.request("db", "15Gi"));
    service.refused(smaller, Code::FailedPrecondition, "SHRINK_NOT_SUPPORTED").await;

    let whole = service.succeeded(&service.resize("db", "15Gi").await).await;
    assert_mentions(notice(&whole, "CLAIM_ALREADY_LARGER"), &["data-db-1"]);
    assert_eq!(whole.claim, "");
    service.succeeded(&service.resize("db", "20Gi").await).await;
    assert_claims(&s, &["data-db-0", "data-db-1", "data-db-2"], "20Gi").await;
    assert_eq!(s.declared("db", "data").await, 20 * GI);
    assert_same_pods(&s, &pods).await;
    sandbox::until("the drift to end", || async { !service.clusters().await[0].volumes[0].drifted }).await;
}

#[tokio::test]
async fn the_claim_chooses_its_volume_and_must_be_in_the_one_that_is_named() {
    let s = scenario().await;
    s.statefulset(db(2).volume("wal", "1Gi")).await;
    let service = s.serve().await;
    for name in ["db", "wal-db-1", "db-1"] {
        let plan = service.accepted(dry(only("wal-db-1", service.request(name, "2Gi")))).await;
        assert_eq!((&*plan.volume, claim_names(&plan)), ("wal", vec!["wal-db-1"]));
    }

    let stray = only("data-db-7", service.request("db", "15Gi"));
    assert_mentions(
        &service.refused(stray, Code::NotFound, "VOLUME_NOT_FOUND").await,
        &["data-db-7", "data-db-1"],
    );
    let crossed = of_volume("data", only("wal-db-1", service.request("db", "15Gi")));
    assert_mentions(
        &service.refused(crossed, Code::NotFound, "VOLUME_NOT_FOUND").await,
        &["volume data", "data-db-0"],
    );
    assert_untouched(&s, &service).await;
}

#[tokio::test]
async fn plans_for_single_claims_run_side_by_side_and_exclude_one_for_the_volume() {
    let s = with_db(3).await;
    quota(&s, json!({"requests.storage": "45Gi"})).await;
    s.resizer("*", Resizer::Held);
    let service = s.serve().await;
    let grow = |claim, size| only(claim, service.request("db", size));

    let first = service.accepted(with_id("a", grow("data-db-0", "20Gi"))).await;
    assert_eq!(service.accepted(grow("data-db-0", "20Gi")).await.id, first.id);
    assert_eq!(service.accepted(with_id("a", grow("data-db-0", "20Gi"))).await.id, first.id);
    for other in ["data-db-1", ""] {
        service.refused(with_id("a", grow(other, "20Gi")), Code::AlreadyExists, "REQUEST_ID_REUSED").await;
    }
    service.refused(grow("data-db-1", "20Gi"), Code::FailedPrecondition, "QUOTA_EXCEEDED").await;
    let second = service.accepted(grow("data-db-1", "15Gi")).await;
    assert_eq!(service.clusters().await[0].active_plan_ids, [first.id.clone(), second.id.clone()]);

    quota(&s, json!({"requests.storage": "60Gi"})).await;
    service.refused(grow("", "20Gi"), Code::Aborted, "PLAN_IN_PROGRESS").await;
    let whole = service.accepted(replacing(grow("", "20Gi"))).await;
    service.refused(grow("data-db-2", "25Gi"), Code::Aborted, "PLAN_IN_PROGRESS").await;
    s.resizer("*", Resizer::Working);
    service.succeeded(&whole).await;
    let states = Vec::from_iter(stored_plans(&service).await.iter().map(Plan::state));
    assert_eq!(states, [PlanState::Succeeded, PlanState::Cancelled, PlanState::Cancelled]);
    assert_claims(&s, &["data-db-0", "data-db-1", "data-db-2"], "20Gi").await;
}

#[tokio::test]
async fn a_claim_whose_replica_has_no_pod_is_not_called_grown() {
    let s = with_db(1).await;
    let spec = json!({"hard": {"pods": "0"}});
    s.create(
        json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "pods"}, "spec": spec}),
    )
    .await;
    s.await_object("quota", "pods", |quota| quota["status"]["used"].is_object()).await;
    s.delete("pod", "db-0").await;
    s.await_gone("pod", "db-0").await;
    let service = s.serve().await;

    let plan = service.accepted(only("data-db-0", service.request("db", "15Gi"))).await;
    service.waiting(&plan, "POD_NEEDED").await;
}
