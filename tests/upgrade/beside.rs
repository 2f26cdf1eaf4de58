//! 0.1.0 on a database that this release has written to, as in a rolling upgrade or after a rollback.

use sandbox::{
    Claim, GI, Resizer, Scenario, Service,
    proto::{CancelPlanRequest, ListPlansRequest, Plan, PlanState, ResizeVolumeRequest},
};
use tonic::Code;

use crate::{db, first_release, killed_at, scenario};

/// What a lease or a rewrite would change.
async fn stored(s: &Scenario, plan: &Plan) -> (i64, String) {
    let query = sqlx::query_as("SELECT lease_epoch, progress::text FROM plans WHERE id = $1::uuid");
    query.bind(&plan.id).fetch_one(&mut s.database().await).await.unwrap()
}

async fn list(s: &Scenario, service: &Service) -> Vec<Plan> {
    let request = ListPlansRequest { namespace: s.namespace().into(), ..Default::default() };
    service.client().list_plans(request).await.unwrap().into_inner().plans
}

#[tokio::test]
async fn it_finishes_its_own_plans_and_leaves_later_ones_for_a_later_release() {
    let s = scenario().await;
    s.statefulset(db()).await;
    tokio::join!(s.claim(Claim::new("idle", "10Gi")), s.claim(Claim::new("own", "10Gi")));
    let pods = s.uids("pod").await;
    let in_gap = killed_at(&s, s.service(), "db", "create statefulsets/db").await;
    let api = s.service().args(&["--workers", "0"]).start().await;
    let idle = api.resize("idle", "15Gi").await;
    let overdue = "UPDATE plans SET due_time = now() - interval '1 hour'";
    sqlx::query(overdue).execute(&mut s.database().await).await.unwrap();
    let before = (stored(&s, &in_gap).await, stored(&s, &idle).await);

    // Both are ahead of its own plan in the queue of its only worker.
    let old = first_release(&s).args(&["--workers", "1"]).start().await;
    old.succeeded(&old.resize("own", "15Gi").await).await;

    assert!(old.clusters().await.iter().any(|cluster| cluster.name == "db"), "it does not know of the gap");
    let replace = ResizeVolumeRequest { replace: true, ..old.request("idle", "20Gi") };
    old.refused(replace, Code::Aborted, "PLAN_IN_PROGRESS").await;
    let refusal = first_release(&s).run(&["admin", "abandon", &in_gap.id]).await.failed();
    assert!(refusal.contains("written by a later release"), "{refusal}");
    let copy = first_release(&s).run(&["admin", "saved-statefulset", &in_gap.id]).await.ok();
    assert!(copy.contains("15Gi"), "{copy}");
    assert_eq!((stored(&s, &in_gap).await, stored(&s, &idle).await), before);

    let new = s.serve().await;
    new.succeeded(&idle).await;
    new.succeeded(&in_gap).await;
    assert_eq!((s.declared("db", "data").await, s.uids("pod").await), (15 * GI, pods));
}

#[tokio::test]
async fn a_cancel_that_it_takes_for_a_later_plan_is_carried_out_by_this_release() {
    let s = scenario().await;
    s.statefulset(db()).await;
    s.resizer("*", Resizer::Held);
    let (new, old) = (s.serve().await, first_release(&s).start().await);
    let plan = new.resize("db", "15Gi").await;
    old.waiting(&plan, "DISK_RESIZING").await;

    old.client().cancel_plan(CancelPlanRequest { id: plan.id.clone(), ..Default::default() }).await.unwrap();

    let cancelled = new.await_state(&plan, PlanState::Cancelled).await;
    assert_eq!(list(&s, &old).await, [cancelled]);
}

#[tokio::test]
async fn it_lists_a_plan_whose_failure_and_notice_it_has_never_heard_of() {
    let s = scenario().await;
    s.statefulset(db()).await;
    let plan = killed_at(&s, s.service(), "db", "create statefulsets/db").await;
    s.delete("pod", "db-0").await;
    s.await_gone("pod", "db-0").await;
    let new = s.serve().await;
    let message = new.failed(&plan, "PODS_LOST").await;
    sandbox::notice(&new.plan(&plan.id).await, "PODS_LOST");

    let [shown] = list(&s, &first_release(&s).start().await).await.try_into().unwrap();

    let error = shown.error.clone().unwrap();
    assert_eq!(
        (shown.state(), &*error.reason, error.message),
        (PlanState::Failed, "KUBERNETES_REFUSED", message)
    );
    assert_eq!(shown.claims, new.plan(&plan.id).await.claims);
}

#[tokio::test]
async fn the_end_of_its_own_plan_is_queued_for_the_webhook() {
    let s = scenario().await;
    s.claim(Claim::new("own", "10Gi")).await;
    let webhook = format!("http://{}", s.sandbox.closed_port);
    s.service().args(&["--notify-url", &webhook, "--notify-format", "slack"]).start().await.kill();

    let old = first_release(&s).start().await;
    let plan = old.succeeded(&old.resize("own", "15Gi").await).await;

    let queued = sqlx::query_as(
        "SELECT type, volumes -> 0 ->> 'planId', (volumes -> 0 ->> 'targetBytes')::bigint FROM outbox",
    );
    let queued: Vec<(String, String, i64)> = queued.fetch_all(&mut s.database().await).await.unwrap();
    assert_eq!(queued, [("grown".into(), plan.id, 15 * GI)]);
}
