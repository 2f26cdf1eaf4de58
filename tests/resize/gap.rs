//! The time between the delete and the create, held open by admission that refuses only the real create.

use sandbox::{
    GI,
    proto::{CancelPlanRequest, PlanState},
    reason,
};
use tonic::Code;

use crate::*;

const SECRET: &str = "correct-horse-battery";

struct Gap {
    s: Scenario,
    service: Service,
    plan: Plan,
    rule: String,
    pods: std::collections::BTreeMap<String, String>,
}

async fn in_the_gap() -> Gap {
    let s = scenario().await;
    let container =
        json!({"name": "main", "image": "postgres:17", "env": [{"name": "PASSWORD", "value": SECRET}]});
    s.statefulset(
        db(2).volume("wal", "1Gi").with(json!({"spec": {"template": {"spec": {"containers": [container]}}}})),
    )
    .await;
    let pods = s.uids("pod").await;
    let rule =
        s.refuse("statefulsets", "request.operation == 'CREATE' && !request.dryRun", "change freeze").await;
    let service = s.service().args(&["--lease", "2s"]).env("HEADROOM_LOG_LEVEL", "debug").start().await;
    let plan = service.accepted(of_volume("data", service.request("db", "15Gi"))).await;
    assert_mentions(&service.waiting(&plan, "CREATE_REFUSED").await.message, &["change freeze"]);
    assert_eq!(s.find("sts", "db").await, None);
    Gap { s, service, plan, rule, pods }
}

/// How many rows of any table hold the secret.
async fn stored_secrets(s: &Scenario) -> i64 {
    let query = "SELECT count(*) FROM information_schema.tables WHERE table_schema = 'public' \
                 AND strpos(query_to_xml(format('TABLE %I', table_name), true, false, '')::text, $1) > 0";
    sqlx::query_scalar(query).bind(SECRET).fetch_one(&mut s.database().await).await.unwrap()
}

#[tokio::test]
async fn a_service_killed_in_the_gap_puts_the_set_back_and_erases_its_copy() {
    let Gap { s, service, plan, rule, pods } = in_the_gap().await;
    assert!(!format!("{:?}", service.plan(&plan.id).await).contains(SECRET));
    assert_eq!(stored_secrets(&s).await, 1);
    service.kill();
    s.lift(&rule).await;

    service.restart().await;
    service.succeeded(&plan).await;
    assert_eq!((s.declared("db", "data").await, deletes(&s).await), (15 * GI, 1));
    assert_same_pods(&s, &pods).await;
    assert_eq!(stored_secrets(&s).await, 0);
    assert!(!service.log().contains(SECRET));
    s.service().run(&["admin", "saved-statefulset", &plan.id]).await.failed();
}

#[tokio::test]
async fn in_the_gap_the_cluster_still_lists_and_resolves_and_its_plan_cannot_be_stopped() {
    let Gap { s, service, plan, rule, pods } = in_the_gap().await;
    let clusters = service.clusters().await;
    let listed: Vec<_> =
        clusters.iter().map(|it| (&*it.name, &*it.kind, it.active_plan_ids.clone())).collect();
    assert_eq!(listed, [("db", "StatefulSet", vec![plan.id.clone()])]);

    let data = |size| of_volume("data", service.request("db", size));
    assert_eq!(service.accepted(data("15Gi")).await.id, plan.id);
    service.refused(replacing(data("20Gi")), Code::Aborted, "PLAN_IN_PROGRESS").await;
    let cancel = CancelPlanRequest { id: plan.id.clone(), ..Default::default() };
    assert_eq!(reason(&service.client().cancel_plan(cancel).await.unwrap_err()), "PLAN_NOT_CANCELLABLE");

    // A plan for the other volume follows the set to its new UID.
    let other = service.accepted(of_volume("wal", service.request("db", "2Gi"))).await;
    await_capacity(&s, "wal-db-1", "2Gi").await;
    s.lift(&rule).await;
    service.succeeded(&plan).await;
    service.succeeded(&other).await;
    assert_eq!((s.declared("db", "data").await, s.declared("db", "wal").await), (15 * GI, 2 * GI));
    assert_same_pods(&s, &pods).await;
}

#[tokio::test]
async fn off_mode_still_puts_a_set_back() {
    let Gap { s, service, rule, pods, .. } = in_the_gap().await;
    assert!(service.terminate().await.success());
    s.lift(&rule).await;
    let _off = s.service().args(&["--resize-mode", "off"]).start().await;
    s.await_ready("db").await;
    assert_same_pods(&s, &pods).await;
}

#[tokio::test]
async fn an_administrator_can_print_the_saved_set_abandon_the_plan_and_create_the_set_by_hand() {
    let Gap { s, service, plan, pods, .. } = in_the_gap().await;
    let copy = s.service().run(&["admin", "saved-statefulset", &plan.id]).await.ok();
    assert_mentions(&copy, &[SECRET]);
    s.service().run(&["admin", "abandon", &plan.id]).await.ok();
    service.failed(&plan, "ABANDONED").await;
    assert_eq!(stored_secrets(&s).await, 0);

    s.run("kubectl", &["create", "--filename", &s.file("db.json", copy)]).await.ok();
    s.await_ready("db").await;
    assert_same_pods(&s, &pods).await;
}

#[tokio::test]
async fn only_a_plan_in_the_gap_can_be_abandoned() {
    let s = with_db(1).await;
    let service = s.service().args(&["--workers", "0"]).start().await;
    let plan = service.resize("db", "15Gi").await;
    for id in [&*plan.id, "0b0e7a52-5f5c-4d9e-9d55-3c1f4f6a7e21", "not-an-id"] {
        for command in ["abandon", "saved-statefulset"] {
            assert_mentions(&s.service().run(&["admin", command, id]).await.failed(), &[id]);
        }
    }
    assert_eq!(service.plan(&plan.id).await.state(), PlanState::Pending);
}

#[tokio::test]
async fn a_set_that_is_already_back_is_no_error() {
    let Gap { s, service, plan, pods, .. } = in_the_gap().await;
    let copy = s.service().run(&["admin", "saved-statefulset", &plan.id]).await.ok();
    s.run("kubectl", &["create", "--filename", &s.file("db.json", copy)]).await.ok();
    service.succeeded(&plan).await;
    assert_eq!((s.declared("db", "data").await, deletes(&s).await), (15 * GI, 1));
    assert_same_pods(&s, &pods).await;
}
