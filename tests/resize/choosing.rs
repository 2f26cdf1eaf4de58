//! Exactly the claims of the named volume grow.

use sandbox::{
    Claim, GI, Resizer, StatefulSet, notice,
    proto::ClaimState::{AwaitingMount, Done},
};
use tonic::Code;

use crate::*;

#[tokio::test]
async fn claims_left_by_a_scale_down_grow_too_and_come_back_large() {
    let s = scenario().await;
    with_leftovers(&s, db(5).parallel(), 3).await;
    let service = s.serve().await;
    let plan = service.resize("db", "20Gi").await;
    assert_mentions(notice(&plan, "LEFTOVER_CLAIMS"), &["data-db-3", "data-db-4"]);

    let plan = service.succeeded(&plan).await;
    let states: Vec<_> = plan.claims.iter().map(|claim| claim.state()).collect();
    assert_eq!(states, [Done, Done, Done, AwaitingMount, AwaitingMount]);
    assert_eq!(deletes(&s).await, 1);

    s.scale("db", 5).await;
    await_capacity(&s, "data-db-3", "20Gi").await;
    await_capacity(&s, "data-db-4", "20Gi").await;
}

#[tokio::test]
async fn neighbours_with_the_same_labels_and_similar_names_are_left_alone() {
    let s = with_db(2).await;
    let same_labels = json!({"spec": {
        "selector": {"matchLabels": {"app": "db"}},
        "template": {"metadata": {"labels": {"app": "db"}}},
    }});
    for name in ["db-a", "db-1"] {
        s.statefulset(StatefulSet::new(name).volume("data", "10Gi").with(same_labels.clone())).await;
    }
    for name in ["data-db-backup", "data-db-01"] {
        s.claim(Claim::new(name, "10Gi").label("app", "db")).await;
    }
    s.claim(Claim::new("data-db-7", "10Gi").label("app", "other")).await;
    let pods = s.uids("pod").await;

    let service = s.serve().await;
    let plan = service.succeeded(&service.resize("db", "15Gi").await).await;
    assert_eq!(claim_names(&plan), ["data-db-0", "data-db-1"]);
    assert_claims(&s, &["data-db-a-0", "data-db-1-0", "data-db-backup", "data-db-01", "data-db-7"], "10Gi")
        .await;
    assert_eq!(s.uids("pod").await, pods);
}

#[tokio::test]
async fn of_several_templates_only_the_named_one_grows() {
    let s = scenario().await;
    s.statefulset(StatefulSet::new("db").replicas(2).volume("data", "100Gi").volume("data-wal", "10Gi"))
        .await;
    let service = s.serve().await;
    let message =
        service.refused(service.request("db", "20Gi"), Code::InvalidArgument, "AMBIGUOUS_VOLUME").await;
    assert_mentions(&message, &["data-wal"]);
    assert_untouched(&s, &service).await;

    service.succeeded(&service.accepted(of_volume("data-wal", service.request("db", "20Gi"))).await).await;
    assert_claims(&s, &["data-wal-db-0", "data-wal-db-1"], "20Gi").await;
    assert_claims(&s, &["data-db-0", "data-db-1"], "100Gi").await;
    assert_eq!((s.declared("db", "data").await, s.declared("db", "data-wal").await), (100 * GI, 20 * GI));
}

#[tokio::test]
async fn two_volumes_of_one_cluster_grow_at_once_and_neither_undoes_the_other() {
    let s = scenario().await;
    s.statefulset(db(2).volume("wal", "1Gi")).await;
    let pods = s.uids("pod").await;
    let service = s.serve().await;
    let (data, wal) = tokio::join!(
        service.accepted(of_volume("data", service.request("db", "15Gi"))),
        service.accepted(of_volume("wal", service.request("db", "2Gi"))),
    );
    service.succeeded(&data).await;
    service.succeeded(&wal).await;
    assert_eq!((s.declared("db", "data").await, s.declared("db", "wal").await), (15 * GI, 2 * GI));
    assert_same_pods(&s, &pods).await;
}

#[tokio::test]
async fn the_name_of_a_claim_or_a_pod_finds_its_whole_cluster() {
    let s = scenario().await;
    s.statefulset(db(2).volume("wal", "1Gi")).await;
    let service = s.serve().await;
    let by_pod =
        ResizeVolumeRequest { kind: "pod".into(), ..of_volume("wal", service.request("db-1", "2Gi")) };
    for request in [service.request("wal-db-1", "2Gi"), by_pod] {
        let plan = service.accepted(dry(request)).await;
        assert_eq!((&*plan.cluster, &*plan.kind, &*plan.volume), ("db", "StatefulSet", "wal"));
        assert_eq!(claim_names(&plan), ["wal-db-0", "wal-db-1"]);
    }
}

#[tokio::test]
async fn ordinals_may_start_anywhere() {
    let s = scenario().await;
    s.statefulset(db(2).with(json!({"spec": {"ordinals": {"start": 9}}}))).await;
    s.claim(Claim::new("data-db-0", "10Gi").label("app", "db")).await;
    let pods = s.uids("pod").await;
    let service = s.serve().await;
    let plan = service.succeeded(&service.resize("db", "15Gi").await).await;
    assert_eq!(
        claim_states(&plan),
        [("data-db-0", AwaitingMount), ("data-db-9", Done), ("data-db-10", Done)]
    );
    assert_eq!(s.declared("db", "data").await, 15 * GI);
    assert_same_pods(&s, &pods).await;
}

#[tokio::test]
async fn a_set_scaled_to_zero_grows_without_starting_a_pod() {
    let s = scenario().await;
    with_leftovers(&s, db(1), 0).await;
    let service = s.serve().await;
    let plan = service.succeeded(&service.resize("db", "15Gi").await).await;
    assert_eq!(claim_states(&plan), [("data-db-0", AwaitingMount)]);
    assert_eq!(s.declared("db", "data").await, 15 * GI);
    assert_eq!(s.get("sts", "db").await["spec"]["replicas"], 0);
}

#[tokio::test]
async fn a_set_that_never_had_a_replica_gets_the_new_size_for_its_first() {
    let s = with_db(0).await;
    let service = s.serve().await;
    service.succeeded(&service.resize("db", "15Gi").await).await;
    s.scale("db", 1).await;
    assert_claims(&s, &["data-db-0"], "15Gi").await;
}

#[tokio::test]
async fn a_claim_that_a_scale_up_makes_in_mid_plan_grows_too() {
    let s = with_db(1).await;
    s.resizer("*", Resizer::Held);
    let service = s.serve().await;
    let plan = service.resize("db", "15Gi").await;
    service.waiting(&plan, "DISK_RESIZING").await;
    s.scale("db", 2).await;
    assert_eq!(s.capacity("data-db-1").await, 10 * GI);

    s.resizer("*", Resizer::Working);
    assert_eq!(claim_states(&service.succeeded(&plan).await), [("data-db-0", Done), ("data-db-1", Done)]);
    assert_claims(&s, &["data-db-0", "data-db-1"], "15Gi").await;
    assert_eq!(s.get("sts", "db").await["spec"]["replicas"], 2);
}

#[tokio::test]
async fn a_claim_that_is_already_larger_stays_so_while_the_rest_grow() {
    let s = with_db(2).await;
    raise_by_hand(&s, "data-db-1", "30Gi").await;
    await_capacity(&s, "data-db-1", "30Gi").await;
    let service = s.serve().await;
    let plan = service.succeeded(&service.resize("db", "15Gi").await).await;
    assert_mentions(notice(&plan, "CLAIM_ALREADY_LARGER"), &["data-db-1"]);
    assert_claims(&s, &["data-db-0"], "15Gi").await;
    assert_claims(&s, &["data-db-1"], "30Gi").await;
}

#[tokio::test]
async fn a_template_that_declares_more_than_the_target_is_not_lowered() {
    let s = scenario().await;
    s.claim(Claim::new("data-db-0", "5Gi").label("app", "db")).await;
    s.statefulset(db(1)).await;
    let service = s.serve().await;
    service.succeeded(&service.resize("db", "8Gi").await).await;
    assert_eq!((s.capacity("data-db-0").await, s.declared("db", "data").await), (8 * GI, 10 * GI));
    assert_eq!(deletes(&s).await, 0);
}

#[tokio::test]
async fn a_claim_of_no_statefulset_is_a_cluster_of_its_own() {
    let s = scenario().await;
    let uploads = Claim::new("uploads", "10Gi");
    s.claim(uploads.clone()).await;
    s.create(uploads.pod("web")).await;
    s.await_object("pod", "web", |pod| pod["status"]["phase"] == "Running").await;
    s.claim(Claim::new("archive", "10Gi")).await;
    let service = s.serve().await;
    for (claim, state) in [("uploads", Done), ("archive", AwaitingMount)] {
        let plan = service.succeeded(&service.resize(claim, "15Gi").await).await;
        assert_eq!((&*plan.kind, claim_states(&plan)), ("PersistentVolumeClaim", vec![(claim, state)]));
    }
    assert_eq!(
        changes(&s).await,
        ["patch persistentvolumeclaims uploads", "patch persistentvolumeclaims archive"]
    );
}

#[tokio::test]
async fn a_leftover_claim_that_never_finished_one_resize_does_not_hold_up_the_next() {
    let s = scenario().await;
    with_leftovers(&s, db(2), 1).await;
    let service = s.serve().await;
    for size in ["15Gi", "20Gi"] {
        service.succeeded(&service.resize("db", size).await).await;
    }
    s.scale("db", 2).await;
    await_capacity(&s, "data-db-1", "20Gi").await;
}
