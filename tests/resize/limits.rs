//! Quotas, LimitRanges and the guards against a mistyped size.

use sandbox::{Claim, GI, StatefulSet, reason};
use tonic::Code::FailedPrecondition;

use crate::*;

#[tokio::test]
async fn a_quota_is_checked_against_the_sum_over_all_claims() {
    let s = with_db(3).await;
    quota(&s, json!({"requests.storage": "45Gi"})).await;
    let service = s.serve().await;
    // Each claim alone would fit, so a dry run of each would pass.
    let message = service.refused(service.request("db", "20Gi"), FailedPrecondition, "QUOTA_EXCEEDED").await;
    assert_mentions(&message, &["storage", "30Gi", "15Gi"]);
    assert_untouched(&s, &service).await;

    service.succeeded(&service.resize("db", "15Gi").await).await;
}

#[tokio::test]
async fn a_quota_on_a_class_binds_only_that_class() {
    let s = scenario().await;
    let other = s.class(sandbox::Class::new("other")).await;
    s.statefulset(db(2).template(Claim::new("wal", "10Gi").class(&other))).await;
    quota(&s, json!({"standard.storageclass.storage.k8s.io/requests.storage": "25Gi"})).await;
    let service = s.serve().await;
    let request = service.request("db", "15Gi");
    let message =
        service.refused(of_volume("data", request.clone()), FailedPrecondition, "QUOTA_EXCEEDED").await;
    assert_mentions(&message, &["standard"]);
    service.accepted(dry(of_volume("wal", request))).await;
    assert_untouched(&s, &service).await;
}

/// Four sets of 10Gi under a quota with room for one of them to reach 20Gi.
async fn room_for_one() -> (Scenario, Service, [&'static str; 4]) {
    let (s, names) = (scenario().await, ["a", "b", "c", "d"]);
    for name in names {
        s.statefulset(StatefulSet::new(name).volume("data", "10Gi")).await;
    }
    quota(&s, json!({"requests.storage": "55Gi"})).await;
    let service = s.service().args(&["--workers", "0"]).start().await;
    (s, service, names)
}

#[tokio::test]
async fn a_quota_counts_what_other_active_plans_have_yet_to_request() {
    let (s, service, _) = room_for_one().await;
    service.resize("a", "20Gi").await;
    service.refused(service.request("b", "20Gi"), FailedPrecondition, "QUOTA_EXCEEDED").await;
    service.accepted(dry(service.request("b", "15Gi"))).await;
    // The plan that is replaced gives its share back.
    service.accepted(replacing(service.request("a", "25Gi"))).await;
    assert_eq!(changes(&s).await, [""; 0]);
}

#[tokio::test]
async fn a_quota_does_not_count_twice_what_an_active_plan_has_requested() {
    let (s, service, _) = room_for_one().await;
    s.resizer("*", sandbox::Resizer::Held);
    let _worker = s.serve().await;
    service.waiting(&service.resize("a", "20Gi").await, "DISK_RESIZING").await;
    service.accepted(dry(service.request("b", "15Gi"))).await;
}

#[tokio::test]
async fn of_requests_that_race_for_the_last_of_a_quota_one_is_accepted() {
    let (s, first, names) = room_for_one().await;
    let replicas = [first, s.service().args(&["--workers", "0"]).start().await];
    let calls = names.iter().zip(replicas.iter().cycle()).map(|(name, to)| to.send(to.request(name, "20Gi")));
    let answers = futures::future::join_all(calls).await;
    let refusals: Vec<_> = answers.iter().filter_map(|answer| answer.as_ref().err()).map(reason).collect();
    assert_eq!(refusals, ["QUOTA_EXCEEDED"; 3]);
}

#[tokio::test]
async fn a_plan_whose_quota_was_tightened_says_so_and_resumes_when_it_is_raised() {
    let s = with_db(3).await;
    let service = s.service().args(&["--workers", "0"]).start().await;
    let plan = service.resize("db", "20Gi").await;
    quota(&s, json!({"requests.storage": "45Gi"})).await;
    let _worker = s.serve().await;
    assert_mentions(&service.waiting(&plan, "QUOTA_EXCEEDED").await.message, &["storage"]);
    assert_eq!(s.declared("db", "data").await, 10 * GI);

    quota(&s, json!({"requests.storage": "60Gi"})).await;
    service.succeeded(&plan).await;
    assert_claims(&s, &["data-db-0", "data-db-1", "data-db-2"], "20Gi").await;
}

#[tokio::test]
async fn a_limit_range_bounds_each_claim() {
    let s = with_db(2).await;
    let limits = json!({"limits": [{"type": "PersistentVolumeClaim", "max": {"storage": "12Gi"}}]});
    s.create(
        json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "modest"}, "spec": limits}),
    )
    .await;
    let service = s.serve().await;
    let message = service.refused(service.request("db", "15Gi"), FailedPrecondition, "QUOTA_EXCEEDED").await;
    assert_mentions(&message, &["modest", "12Gi", "15Gi"]);
    service.accepted(dry(service.request("db", "12Gi"))).await;
    assert_untouched(&s, &service).await;
}

#[tokio::test]
async fn growth_beyond_both_the_factor_and_the_allowance_needs_consent() {
    let s = scenario().await;
    s.claim(Claim::new("small", "1Gi")).await;
    s.claim(Claim::new("large", "100Gi")).await;
    let service = s.serve().await;
    for (claim, largest, too_large) in [("small", "101Gi", "102Gi"), ("large", "400Gi", "401Gi")] {
        service.accepted(dry(service.request(claim, largest))).await;
        let request = service.request(claim, too_large);
        let message = service.refused(request.clone(), FailedPrecondition, "GROWTH_TOO_LARGE").await;
        assert_mentions(&message, &[too_large, "allow_large_growth"]);
        service.accepted(dry(ResizeVolumeRequest { allow_large_growth: true, ..request })).await;
    }
    assert_untouched(&s, &service).await;
}

#[tokio::test]
async fn the_guard_is_settable_and_the_maximum_size_has_no_override() {
    let s = with_db(1).await;
    let flags = ["--growth-factor", "2", "--growth-allowance", "5Gi", "--max-size", "1Ti"];
    let service = s.service().args(&flags).start().await;
    service.refused(service.request("db", "21Gi"), FailedPrecondition, "GROWTH_TOO_LARGE").await;

    let insisting = |size| ResizeVolumeRequest { allow_large_growth: true, ..service.request("db", size) };
    service.accepted(dry(insisting("1Ti"))).await;
    let message = service.refused(insisting("100Ti"), FailedPrecondition, "SIZE_ABOVE_LIMIT").await;
    assert_mentions(&message, &["100Ti", "1Ti"]);
    assert_untouched(&s, &service).await;
}
