//! ListPlans, WatchPlan and CancelPlan, and a plan's history and retention.

use sandbox::{
    Claim, GI, PATIENCE, Resizer, Scenario, Service, notice,
    proto::{
        CancelPlanRequest, ListPlansRequest, ListPlansResponse, Plan, PlanState, ResizeVolumeRequest,
        WatchPlanRequest, WatchPlanResponse,
    },
    proxy::Proxy,
    reason, until,
};
use tonic::{Code, Streaming};

use crate::{HEADROOM, with_db};

async fn list(service: &Service, request: ListPlansRequest) -> ListPlansResponse {
    service.client().list_plans(request).await.unwrap().into_inner()
}

async fn cancel(service: &Service, id: &str) -> Plan {
    let request = CancelPlanRequest { id: id.into(), reason: "wrong cluster".into() };
    service.client().cancel_plan(request).await.unwrap().into_inner().plan.unwrap()
}

async fn watch(service: &Service, id: &str) -> Streaming<WatchPlanResponse> {
    service.client().watch_plan(WatchPlanRequest { id: id.into() }).await.unwrap().into_inner()
}

async fn next(stream: &mut Streaming<WatchPlanResponse>) -> Option<Plan> {
    tokio::time::timeout(PATIENCE, stream.message()).await.unwrap().unwrap()?.plan
}

#[tokio::test]
async fn plans_list_newest_first_by_filter_and_a_new_plan_does_not_disturb_the_paging() {
    let s = Scenario::new(HEADROOM).await;
    futures::future::join_all(["a", "b", "c", "d"].map(|name| s.claim(Claim::new(name, "1Gi")))).await;
    let service = s.service().args(&["--workers", "0"]).start().await;
    let mut ids = Vec::new();
    for name in ["a", "b", "c"] {
        ids.push(service.resize(name, "2Gi").await.id);
    }
    cancel(&service, &ids[1]).await;
    let names =
        |page: &ListPlansResponse| page.plans.iter().map(|plan| plan.cluster.clone()).collect::<String>();
    let all = ListPlansRequest::default;

    assert_eq!(names(&list(&service, all()).await), "cba");
    assert_eq!(
        names(&list(&service, ListPlansRequest { namespace: s.namespace().into(), ..all() }).await),
        "cba"
    );
    assert_eq!(names(&list(&service, ListPlansRequest { namespace: "other".into(), ..all() }).await), "");
    assert_eq!(names(&list(&service, ListPlansRequest { cluster: "b".into(), ..all() }).await), "b");
    let pending = ListPlansRequest { states: vec![PlanState::Pending.into()], ..all() };
    assert_eq!(names(&list(&service, pending).await), "ca");

    let first = list(&service, ListPlansRequest { page_size: 2, ..all() }).await;
    service.resize("d", "2Gi").await;
    let rest = ListPlansRequest { page_token: first.next_page_token.clone(), ..all() };
    let second = list(&service, rest.clone()).await;
    assert_eq!([names(&first), names(&second), second.next_page_token], ["cb", "a", ""]);

    for bad in [
        ListPlansRequest { cluster: "a".into(), ..rest },
        ListPlansRequest { page_token: "nonsense".into(), ..all() },
        ListPlansRequest { page_size: -1, ..all() },
        ListPlansRequest { cluster: "a\0".into(), ..all() },
    ] {
        let status = service.client().list_plans(bad.clone()).await.unwrap_err();
        assert_eq!(status.code(), Code::InvalidArgument, "{bad:?}: {status}");
    }
}

#[tokio::test]
async fn a_prefix_finds_a_plan_only_while_it_is_unique() {
    let s = Scenario::new(HEADROOM).await;
    tokio::join!(s.claim(Claim::new("a", "1Gi")), s.claim(Claim::new("b", "1Gi")));
    let service = s.service().args(&["--workers", "0"]).start().await;
    let plan = service.resize("a", "2Gi").await;
    assert_eq!(service.plan(&plan.id[..4]).await.id, plan.id);
    assert_eq!(service.try_plan(&plan.id[..3]).await.unwrap_err().code(), Code::InvalidArgument);
    assert!(service.try_plan("____").await.is_err() && service.try_plan("%%%%").await.is_err());

    // Ids are random, so the only way to a shared prefix is to write one.
    let (other, twin) = (service.resize("b", "2Gi").await.id, format!("{}000000000000", &plan.id[..24]));
    let mut database = s.database().await;
    sqlx::raw_sql("SET session_replication_role = replica").execute(&mut database).await.unwrap();
    let rename = sqlx::query("UPDATE plans SET id = $1::uuid WHERE id = $2::uuid").bind(twin).bind(other);
    rename.execute(&mut database).await.unwrap();
    let request = CancelPlanRequest { id: plan.id[..8].into(), ..Default::default() };
    assert_eq!(reason(&service.client().cancel_plan(request).await.unwrap_err()), "AMBIGUOUS_PLAN");
    assert_eq!(service.plan(&plan.id).await.state(), PlanState::Pending);
}

#[tokio::test]
async fn a_replica_without_workers_streams_the_present_state_and_then_each_change() {
    let s = with_db().await;
    s.resizer("*", Resizer::Held);
    let (worker, onlooker) = tokio::join!(s.serve(), s.service().args(&["--workers", "0"]).start());
    let plan = worker.resize("db", "15Gi").await;
    worker.waiting(&plan, "DISK_RESIZING").await;

    let mut stream = watch(&onlooker, &plan.id[..8]).await;
    let capacities =
        |plan: &Plan| plan.claims.iter().map(|claim| claim.capacity_bytes / GI).collect::<Vec<_>>();
    assert_eq!(capacities(&next(&mut stream).await.unwrap()), [10, 10]);
    s.resizer("data-db-0", Resizer::Working);
    while capacities(&next(&mut stream).await.unwrap()) != [15, 10] {}
    s.resizer("data-db-1", Resizer::Working);
    while next(&mut stream).await.unwrap().state() != PlanState::Succeeded {}
    assert_eq!(next(&mut stream).await, None);

    let mut ended = watch(&onlooker, &plan.id).await;
    assert_eq!(next(&mut ended).await, Some(worker.plan(&plan.id).await));
    assert_eq!(next(&mut ended).await, None);
}

#[tokio::test]
async fn a_plan_cancelled_before_it_began_writes_nothing_and_frees_its_volume() {
    let s = with_db().await;
    let api = s.service().args(&["--workers", "0"]).start().await;
    let cancelled = cancel(&api, &api.resize("db", "15Gi").await.id).await;
    assert_eq!(cancelled.state(), PlanState::Cancelled);
    assert_eq!(cancel(&api, &cancelled.id).await, cancelled);

    // Had the first plan run, the claims could not end below its size.
    let worker = s.serve().await;
    let second = worker.succeeded(&worker.resize("db", "12Gi").await).await;
    assert_eq!([s.requested("data-db-0").await, s.requested("data-db-1").await], [12 * GI; 2]);
    assert_eq!(cancel(&api, &second.id).await, second);
}

#[tokio::test]
async fn a_plan_cancelled_midway_says_what_grew_and_leaves_the_statefulset_alone() {
    let s = with_db().await;
    s.resizer("data-db-1", Resizer::Held);
    let sets = s.uids("StatefulSet").await;
    let service = s.serve().await;
    let plan = service.resize("db", "15Gi").await;
    service.await_plan(&plan, "one grown claim", |plan| plan.claims[0].capacity_bytes == 15 * GI).await;

    cancel(&service, &plan.id).await;
    let cancelled = service.await_state(&plan, PlanState::Cancelled).await;
    let told = notice(&cancelled, "CANCELLED");
    assert!(told.contains("data-db-0") && told.contains("data-db-1"), "{told}");
    let asked = cancelled.history.iter().find(|entry| entry.reason == "CANCEL_REQUESTED").unwrap();
    assert!(asked.message.contains("wrong cluster"), "{asked:?}");

    s.resizer("data-db-1", Resizer::Working);
    until("the second disk", || async { s.capacity("data-db-1").await == 15 * GI }).await;
    assert_eq!((s.uids("StatefulSet").await, s.declared("db", "data").await), (sets, 10 * GI));
    service.succeeded(&service.resize("db", "15Gi").await).await;
    assert_eq!(s.declared("db", "data").await, 15 * GI);
}

#[tokio::test]
async fn the_history_says_who_asked_and_why_and_folds_a_wait_that_repeats() {
    let s = Scenario::new(HEADROOM).await;
    s.claim(Claim::new("uploads", "1Gi")).await;
    s.resizer("*", Resizer::Held);
    let service = s.serve().await;
    let request = ResizeVolumeRequest { reason: "paged at 97%".into(), ..service.request("uploads", "2Gi") };
    let plan = service.accepted(request).await;
    service.waiting(&plan, "DISK_RESIZING").await;

    let mut lengths = Vec::new();
    for error in ["first fault", "second fault", "third fault", "fourth fault"] {
        s.resizer("*", Resizer::Error(error));
        let told = |plan: &Plan| plan.waiting.as_ref().is_some_and(|waiting| waiting.message.contains(error));
        lengths.push(service.await_plan(&plan, error, told).await.history.len());
    }
    assert_eq!(lengths, [lengths[0]; 4]);
    s.resizer("*", Resizer::Working);

    let history = service.succeeded(&plan).await.history;
    let (first, last) = (&history[0], history.last().unwrap());
    assert_eq!([&first.reason, &last.reason], ["REQUESTED", "ENDED"]);
    assert!(first.message.contains("anonymous") && first.message.contains("paged at 97%"), "{first:?}");
    assert!(history.iter().any(|entry| entry.reason == "STEP"), "{history:#?}");
    let errors: Vec<_> = history.iter().filter(|entry| entry.reason == "RESIZE_ERROR").collect();
    assert!(matches!(errors[..], [folded] if folded.message.contains("fourth fault")), "{history:#?}");
}

#[tokio::test]
async fn an_ended_plan_is_deleted_after_its_retention_and_an_older_active_one_is_kept() {
    let s = Scenario::new(HEADROOM).await;
    tokio::join!(s.claim(Claim::new("active", "1Gi")), s.claim(Claim::new("ended", "1Gi")));
    s.resizer("active", Resizer::Held);
    let patient = s.serve().await;
    let active = patient.resize("active", "2Gi").await;
    let ended = patient.succeeded(&patient.resize("ended", "2Gi").await).await;
    patient.restart().await;
    assert_eq!(patient.plan(&ended.id).await, ended);

    let hasty = s.service().args(&["--plan-retention", "1s"]).start().await;
    let gone = || async { hasty.try_plan(&ended.id).await.is_err_and(|it| reason(&it) == "PLAN_NOT_FOUND") };
    until("the ended plan to go", gone).await;
    assert_eq!(hasty.plan(&active.id).await.finish_time, None);
}

#[tokio::test]
async fn a_cancel_that_comes_once_a_worker_has_the_plan_still_keeps_the_claims_from_growing() {
    let s = with_db().await;
    let proxy = Proxy::start(&s);
    let service = proxy.route(s.service()).start().await;
    let trap = proxy.hold("create events/ResizeStarted");
    let mut database = s.database().await;
    // The cancel is stored together with the plan's first lease, so that no timing is involved.
    let cancel_on_lease = r#"
        CREATE FUNCTION cancel() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            UPDATE plans SET cancel = '{"by": "someone", "reason": "", "time": "2026-01-01T00:00:00Z"}'; RETURN NULL;
        END $$;
        CREATE TRIGGER cancel AFTER UPDATE ON plans FOR EACH ROW WHEN (NEW.leased AND NEW.cancel IS NULL) EXECUTE FUNCTION cancel()"#;
    sqlx::raw_sql(cancel_on_lease).execute(&mut database).await.unwrap();

    let plan = service.resize("db", "15Gi").await;
    // Only a worker that has not seen the cancel announces the start.
    drop(trap.caught().await);

    let plan = service.await_state(&plan, PlanState::Cancelled).await;
    assert!(notice(&plan, "CANCELLED").ends_with("not asked: data-db-0, data-db-1"), "{plan:#?}");
    assert_eq!([s.requested("data-db-0").await, s.requested("data-db-1").await], [10 * GI; 2]);
}
