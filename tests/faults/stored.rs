//! What is stored of a plan survives a late write, and a plan that cannot be read spoils nothing else.

use sandbox::{
    Claim, GI, Port, Scenario, Service, StatefulSet,
    proto::{CancelPlanRequest, ListPlansRequest, Plan, PlanState, ResizeVolumeRequest},
    proxy::Proxy,
    reason,
};
use sqlx::AssertSqlSafe;
use tonic::{Code, Status};

use crate::{Db, headroom};

/// Each makes a plan unreadable in another way.
const DAMAGE: [&str; 6] = [
    r#"progress = progress || '{"claims": 7}'"#,
    r#"state = 'waiting', progress = progress || '{"waiting": {"reason": "UNHEARD_OF", "since": "soon"}}'"#,
    "progress = '7'",
    r#"intent = intent || '{"mode": "teleport"}'"#,
    "intent = '[]'",
    r#"cancel = '"yes"'"#,
];

async fn alter(s: &Scenario, plan: &Plan, change: &str) {
    let update = sqlx::query(AssertSqlSafe(format!("UPDATE plans SET {change} WHERE id = $1::uuid")));
    assert_eq!(update.bind(&plan.id).execute(&mut s.database().await).await.unwrap().rows_affected(), 1);
}

async fn column(s: &Scenario, plan: &Plan, name: &str) -> Option<String> {
    let query =
        sqlx::query_scalar(AssertSqlSafe(format!("SELECT {name}::text FROM plans WHERE id = $1::uuid")));
    query.bind(&plan.id).fetch_one(&mut s.database().await).await.unwrap()
}

async fn cancel(service: &Service, plan: &Plan) -> Result<Plan, Status> {
    let request = CancelPlanRequest { id: plan.id.clone(), ..Default::default() };
    Ok(service.client().cancel_plan(request).await?.into_inner().plan.unwrap())
}

#[tokio::test]
async fn a_write_that_arrives_after_its_workers_next_ones_does_not_erase_the_saved_statefulset() {
    // A plan for one of two volumes takes the owner's lock with a write of its own, just before it saves the set.
    let s = Scenario::new(headroom()).await;
    s.statefulset(StatefulSet::new("db").volume("data", "10Gi").volume("wal", "1Gi")).await;
    let s = Db { pods: s.uids("Pod").await, s };
    let proxy = Proxy::start(&s);
    let service = proxy.route(s.service()).args(&["--lease", "5m"]).start().await;
    let trap = proxy.hold_unsent(|write| write.body.to_string().starts_with(r#"["running",true,false"#));
    let create = proxy.hold("create statefulsets/db");
    let plan = service
        .accepted(ResizeVolumeRequest { volume: "data".into(), ..service.request("db", "15Gi") })
        .await;

    // The worker gives up on it, stores the plan again, saves the set and deletes it.
    let late = trap.caught().await;
    let epoch = column(&s, &plan, "lease_epoch").await;
    let create = create.caught().await;
    assert_eq!(column(&s, &plan, "lease_epoch").await, epoch, "the epoch alone would stop this write");
    late.release().await;

    assert!(column(&s, &plan, "saved_statefulset").await.is_some(), "the only copy of the set is gone");
    service.kill();
    create.discard();
    alter(&s, &plan, "due_time = now()").await;
    s.serve().await.succeeded(&plan).await;
    s.assert_grown_to(15).await;
}

#[tokio::test]
async fn an_unreadable_plan_is_listed_and_shown_and_can_be_cancelled_and_asked_for_again() {
    let s = Db::new().await;
    s.claim(Claim::new("other", "10Gi")).await;
    let metrics = Port::reserve();
    let api = s.service().args(&["--workers", "0", "--metrics-listen", &metrics.to_string()]).start().await;
    let other = api.resize("other", "15Gi").await;
    let http = reqwest::Client::builder().no_proxy().build().unwrap();

    for damage in DAMAGE {
        let plan = api.resize("db", "15Gi").await;
        alter(&s, &plan, damage).await;

        let request = ListPlansRequest { namespace: s.namespace().into(), ..Default::default() };
        let listed = api.client().list_plans(request).await.expect(damage).into_inner().plans;
        assert_eq!((&listed[0].id, &*listed[0].cluster, listed.last()), (&plan.id, "db", Some(&other)));
        assert!(api.clusters().await.iter().any(|cluster| cluster.active_plan_ids == [plan.id.clone()]));
        let scraped =
            http.get(format!("http://{metrics}/metrics")).send().await.unwrap().text().await.unwrap();
        assert!(scraped.contains("headroom_plans{"), "{damage}: {scraped}");
        let why = api.waiting(&plan, "INTERNAL_ERROR").await.message;
        assert!(why.contains("cannot read the stored plan") && why.contains("Cancel it"), "{why}");
        let why = api.refused(api.request("db", "15Gi"), Code::Aborted, "PLAN_IN_PROGRESS").await;
        assert!(why.contains("Cancel it"), "{why}");

        assert_eq!(cancel(&api, &plan).await.expect(damage).state(), PlanState::Cancelled);
    }

    let service = s.serve().await;
    service.succeeded(&service.resize("db", "15Gi").await).await;
    s.assert_grown_to(15).await;
}

/// A plan whose StatefulSet is missing, with no replica running.
async fn in_the_gap(s: &Scenario) -> Plan {
    let proxy = Proxy::start(s);
    let service = proxy.route(s.service()).start().await;
    let trap = proxy.hold("create statefulsets/db");
    let plan = service.resize("db", "15Gi").await;
    let create = trap.caught().await;
    service.kill();
    create.discard();
    plan
}

/// Follows the advice that the plan gives, and puts the set back from what that prints.
async fn abandon_and_rescue(s: &Db, service: &Service, plan: &Plan, wait: &str) {
    let advice = service.waiting(plan, wait).await.message;
    assert!(advice.contains(&format!("headroom admin abandon {}", plan.id)), "{advice}");
    assert_eq!(reason(&cancel(service, plan).await.unwrap_err()), "PLAN_NOT_CANCELLABLE");
    assert_eq!(service.clusters().await[0].name, "db");

    let copy = s.service().run(&["admin", "saved-statefulset", &plan.id]).await.ok();
    assert_eq!(s.service().run(&["admin", "abandon", &plan.id]).await.ok(), copy);

    service.failed(plan, "ABANDONED").await;
    assert_eq!(column(s, plan, "saved_statefulset").await, None);
    s.run("kubectl", &["create", "--filename", &s.file("db.json", copy)]).await.ok();
    s.await_ready("db").await;
    assert_eq!((s.declared("db", "data").await, &s.uids("Pod").await), (15 * GI, &s.pods));
}

#[tokio::test]
async fn an_unreadable_plan_in_the_gap_can_be_abandoned_and_its_statefulset_rescued() {
    let s = Db::new().await;
    let plan = in_the_gap(&s).await;
    alter(&s, &plan, &format!("{}, due_time = now()", DAMAGE[0])).await;

    abandon_and_rescue(&s, &s.serve().await, &plan, "INTERNAL_ERROR").await;
}

#[tokio::test]
async fn a_plan_of_a_later_format_is_neither_leased_nor_rewritten_and_its_database_opens() {
    let s = Db::new().await;
    s.claim(Claim::new("other", "10Gi")).await;
    let plan = in_the_gap(&s).await;
    let successor = "ALTER TABLE plans ADD COLUMN novelty text NOT NULL DEFAULT '';
        INSERT INTO _sqlx_migrations (version, description, success, checksum, execution_time) VALUES (9999, 'later', true, '', 0)";
    sqlx::raw_sql(successor).execute(&mut s.database().await).await.unwrap();
    let later = r#"format = format + 1, progress = progress || '{"novelty": 1}', due_time = now() - interval '1 hour'"#;
    alter(&s, &plan, later).await;
    let stored = async || (column(&s, &plan, "progress").await, column(&s, &plan, "format").await);
    let (before, epoch) = (stored().await, column(&s, &plan, "lease_epoch").await);

    // A plan in the gap is first in the queue, so the only worker would have met it.
    let service = s.service().args(&["--workers", "1"]).start().await;
    service.succeeded(&service.resize("other", "15Gi").await).await;

    assert_eq!(column(&s, &plan, "lease_epoch").await, epoch);
    abandon_and_rescue(&s, &service, &plan, "RESIZE_DISABLED").await;
    assert_eq!(stored().await, before);
}

#[tokio::test]
async fn the_cancel_of_a_plan_of_a_later_format_is_left_to_a_release_that_knows_it() {
    let s = Db::new().await;
    let api = s.service().args(&["--workers", "0"]).start().await;
    let plan = api.resize("db", "15Gi").await;
    alter(&s, &plan, "format = format + 1").await;
    let before = column(&s, &plan, "progress").await;

    assert_eq!(cancel(&api, &plan).await.unwrap().finish_time, None);

    assert_eq!(column(&s, &plan, "progress").await, before);
    alter(&s, &plan, "format = format - 1").await;
    s.serve().await.await_state(&plan, PlanState::Cancelled).await;
    s.assert_grown_to(10).await;
}
