//! A filling volume grows with no call, and once.

use sandbox::{Claim, Fill, GI, Resizer, StatefulSet, operators::Operator, proto::CancelPlanRequest};
use serde_json::json;

use crate::{Site, another_pass, await_plan, by_10gi, nearly_full, plans, rows};

#[tokio::test]
async fn every_replica_grows_once_whatever_the_replicas_a_crash_and_stale_figures_do() {
    let s = Site::new().await;
    s.statefulset(StatefulSet::new("db").replicas(2).parallel().volume("data", "100Gi")).await;
    s.prometheus.report("data-db-0", Fill::new(40.0, 100.0)).await;
    s.prometheus.report("data-db-1", nearly_full()).await;
    let pods = s.uids("Pod").await;
    let (first, second) = tokio::join!(s.serve(), s.serve());
    s.resizer("*", Resizer::Held);

    s.policy("databases", by_10gi("1Ti")).await;
    let plan = await_plan(&first, 0).await;
    assert_eq!(plan.requested_by, format!("GrowthPolicy {}/databases", s.namespace()));
    for figure in ["data-db-1", "93%", "110Gi"] {
        assert!(plan.reason.contains(figure), "{}", plan.reason);
    }
    assert!(second.in_state("db", "GROWING").await.contains(&plan.id));
    first.waiting(&plan, "DISK_RESIZING").await;
    first.restart().await;
    s.resizer("*", Resizer::Working);
    first.succeeded(&plan).await;
    let sizes =
        [s.capacity("data-db-0").await, s.capacity("data-db-1").await, s.declared("db", "data").await];
    assert_eq!((sizes, s.uids("Pod").await), ([110 * GI; 3], pods));

    // Prometheus goes on being given the old figures, and then even the plan is forgotten.
    for service in [&first, &second] {
        service.in_state("db", "STALE_FIGURES").await;
        another_pass(service, "db").await;
    }
    assert_eq!(plans(&first).await.len(), 1);
    drop((first, second));
    let service = s.service().args(&["--plan-retention", "1s"]).start().await;
    sandbox::until("the plan to go", || async { plans(&service).await.is_empty() }).await;
    another_pass(&service, "db").await;
    service.in_state("db", "STALE_FIGURES").await;
    assert_eq!(s.requested("data-db-1").await, 110 * GI);

    let status = s.await_status("databases", |it| it["summary"] == "STALE_FIGURES: db/data").await;
    let last = &status["lastGrowth"];
    assert_eq!(json!([last["volume"], last["size"], last["plan"]]), json!(["db/data", "110Gi", plan.id]));
    let table = rows(&s.run("kubectl", &["get", "growthpolicies"]).await.ok());
    assert_eq!(table[0], "NAME MODE MAX-SIZE VOLUMES HELD STATUS LAST-GROWTH AGE");
    assert!(table[1].starts_with("databases Grow 1Ti 1 1 STALE_FIGURES: db/data "), "{table:?}");

    s.prometheus.report("data-db-1", Fill::new(108.0, 110.0)).await;
    s.await_object("pvc", "data-db-0", |it| it["status"]["capacity"]["storage"] == "120Gi").await;
}

#[tokio::test]
async fn the_least_policy_grows_for_bytes_a_burst_or_inodes_and_leaves_the_rest_alone() {
    let s = Site::new().await;
    let lone = Claim::new("uploads", "100Gi");
    tokio::join!(
        s.set("roomy", "standard", Fill::new(50.0, 100.0)),
        s.set("burst", "standard", Fill::new(85.0, 100.0).gaining(120.0)),
        s.set("files", "standard", Fill::new(20.0, 100.0).inodes(0.96)),
        s.claim(lone.clone()),
        s.claim(Claim::new("spare", "100Gi")),
        s.create(lone.pod("web")),
    );
    s.prometheus.report("uploads", nearly_full()).await;
    s.policy("all", json!({"maxSize": "2Ti"})).await;
    let service = s.serve().await;

    await_plan(&service, 2).await;
    service.in_state("roomy", "ENOUGH_ROOM").await;
    service.in_state("spare", "NOT_IN_USE").await;
    let mut made = plans(&service).await;
    made.sort_by_key(|plan| plan.cluster.clone());
    assert_eq!(made.iter().map(|plan| &plan.cluster).collect::<Vec<_>>(), ["burst", "files", "uploads"]);
    for (plan, cause) in made.iter().zip(["an hour", "inodes", "93% full"]) {
        assert!(plan.reason.contains(cause), "{}", plan.reason);
        assert!(service.succeeded(plan).await.claims[0].capacity_bytes > 100 * GI);
    }
}

#[tokio::test]
async fn a_burst_is_seen_before_every_claims_past_is_read_again() {
    let s = Site::new().await;
    s.set("db", "standard", Fill::new(70.0, 100.0)).await;
    s.policy("all", json!({"maxSize": "2Ti"})).await;
    let service = s.serve().await;
    service.in_state("db", "ENOUGH_ROOM").await;

    // Prometheus lets no series change its past, so the burst is another node's. It stays below the threshold.
    let labels = [("namespace", s.namespace()), ("node", "other"), ("persistentvolumeclaim", "data-db-0")];
    s.prometheus.write(Fill::new(85.0, 100.0).gaining(120.0).series(&labels, -30..=0)).await;
    let plan = await_plan(&service, 0).await;
    assert!(plan.reason.contains("85% full") && plan.reason.contains("an hour"), "{}", plan.reason);
}

#[tokio::test]
async fn an_operators_cluster_grows_by_its_own_procedure() {
    let s = Site::new().await;
    let ledger = s.operated(Operator::CloudNativePg.cluster("ledger").size("100Gi")).await;
    for claim in ledger.claims().await {
        s.prometheus.report(&claim, nearly_full()).await;
    }
    s.policy("databases", by_10gi("1Ti")).await;
    let service = s.serve().await;

    service.succeeded(&await_plan(&service, 0).await).await;
    assert_eq!(ledger.declared().await, 110 * GI);
    ledger.assert_unharmed().await;
}

#[tokio::test]
async fn missing_figures_grow_nothing_and_are_seen() {
    let s = Site::new().await;
    let blind = s.statefulset(StatefulSet::new("blind").volume("data", "100Gi"));
    tokio::join!(blind, s.set("seen", "standard", Fill::new(10.0, 100.0)));
    s.policy("all", json!({"maxSize": "1Ti"})).await;
    let service = s.service().args(&["--notify-after", "1s"]).start().await;

    service.in_state("seen", "ENOUGH_ROOM").await;
    service.in_state("blind", "NO_FIGURES").await;
    s.await_status("all", |it| it["summary"] == "NO_FIGURES: blind/data" && it["volumes"] == 2).await;
    s.event("blind", "NoFigures").await;

    s.prometheus.daemon.kill();
    assert!(service.in_state("seen", "NO_FIGURES").await.contains("Prometheus"));
    s.await_status("all", |it| it["held"] == 2).await;
    assert_eq!(plans(&service).await, []);
}

#[tokio::test]
async fn a_refusal_is_told_and_tried_again_and_a_plan_that_was_cancelled_is_not_made_again_at_once() {
    let s = Site::new().await;
    let class = s.class(sandbox::Class::new("later").fixed()).await;
    s.set("db", &class, nearly_full()).await;
    s.policy("all", by_10gi("1Ti")).await;
    let service = s.service().args(&["--workers", "0"]).start().await;

    assert!(service.in_state("db", "REFUSED").await.contains("CLASS_NOT_EXPANDABLE"));
    assert!(s.event("db", "GrowthBlocked").await.contains("allowVolumeExpansion"));
    s.patch("StorageClass", &class, json!({"allowVolumeExpansion": true})).await;
    let id = await_plan(&service, 0).await.id;

    service.client().cancel_plan(CancelPlanRequest { id: id.clone(), reason: String::new() }).await.unwrap();
    assert!(service.in_state("db", "RETRYING_LATER").await.contains(&format!("{id} was cancelled")));
    another_pass(&service, "db").await;
    assert_eq!(plans(&service).await.len(), 1);
}

#[tokio::test]
async fn figures_from_before_a_callers_resize_grow_nothing() {
    let s = Site::new().await;
    s.set("db", "standard", nearly_full()).await;
    let service = s.serve().await;
    service.succeeded(&service.resize("db", "120Gi").await).await;

    s.policy("all", by_10gi("1Ti")).await;
    service.in_state("db", "STALE_FIGURES").await;
    s.prometheus.report("data-db-0", Fill::new(93.0, 120.0)).await;
    service.in_state("db", "ENOUGH_ROOM").await;
    assert_eq!(plans(&service).await.len(), 1);
}
