//! Postgres loses its last commits while a StatefulSet is missing. The copy in Kubernetes brings it back.

use sandbox::{GI, Resizer, proxy::Proxy, until};

use crate::*;

const SAVED: &str = "headroom.io/saved-statefulset";

/// Kills the service in the gap, and takes Postgres back to before the set was saved.
async fn lose_the_gap(s: &Scenario) -> (Service, Plan) {
    s.resizer("*", Resizer::Held);
    let rule =
        s.refuse("statefulsets", "request.operation == 'CREATE' && !request.dryRun", "change freeze").await;
    let service = s.service().args(&["--lease", "2s"]).start().await;
    let plan = service.resize("db", "15Gi").await;
    service.waiting(&plan, "DISK_RESIZING").await;
    let mut database = s.database().await;
    sqlx::raw_sql("CREATE TABLE standby AS TABLE plans").execute(&mut database).await.unwrap();
    s.resizer("*", Resizer::Working);
    service.waiting(&plan, "CREATE_REFUSED").await;
    service.kill();
    sqlx::raw_sql("DELETE FROM plans; INSERT INTO plans TABLE standby").execute(&mut database).await.unwrap();
    s.lift(&rule).await;
    assert_eq!(s.find("sts", "db").await, None);
    (service, plan)
}

async fn await_no_copy(s: &Scenario) {
    until("the copy to be erased", || async {
        !json!(s.list("controllerrevision").await).to_string().contains(SAVED)
    })
    .await;
}

#[tokio::test]
async fn a_replica_puts_the_set_back_and_its_plan_succeeds() {
    let s = scenario().await;
    s.apply(db(2).deleting_claims()).await;
    s.await_ready("db").await;
    let (pods, claims) = (s.uids("pod").await, s.uids("pvc").await);
    let (service, plan) = lose_the_gap(&s).await;

    service.restart().await;

    service.succeeded(&plan).await;
    assert_same_pods(&s, &pods).await;
    let set = s.get("sts", "db").await;
    assert_eq!(set["spec"]["persistentVolumeClaimRetentionPolicy"]["whenDeleted"], "Delete");
    assert_eq!((s.declared("db", "data").await, s.uids("pvc").await), (15 * GI, claims));
    await_no_copy(&s).await;
    let managers = s.get("sts", "db").await["metadata"]["managedFields"].to_string();
    assert!(managers.contains("sandbox") && !managers.contains(r#""headroom""#), "{managers}");
}

#[tokio::test]
async fn a_person_puts_it_back_with_the_runbooks_command_and_no_postgres() {
    let s = with_db(2).await;
    let pods = s.uids("pod").await;
    let _down = lose_the_gap(&s).await;

    let mut blocks = include_str!("../../docs/runbook.md").split("```");
    let recipe = blocks.find_map(|block| block.strip_prefix("sh\n").filter(|it| it.contains(SAVED))).unwrap();
    let kubectl = sandbox::tool("kubectl").await;
    let mut shell = s.command("/bin/sh").await;
    shell.args(["-ec", recipe]).env("NAMESPACE", s.namespace()).env("PATH", kubectl.parent().unwrap());
    sandbox::Output::of(shell).await.ok();

    assert_same_pods(&s, &pods).await;
    assert_eq!(s.declared("db", "data").await, 15 * GI);
}

#[tokio::test]
async fn an_ordinary_resize_leaves_no_copy() {
    let s = with_db(1).await;
    let service = s.serve().await;
    service.succeeded(&service.resize("db", "15Gi").await).await;
    assert!(!json!(s.list("controllerrevision").await).to_string().contains(SAVED));
    assert!(s.writes().await.iter().any(|write| write.body["metadata"]["annotations"][SAVED].is_string()));
}

/// Kills the service with its delete in flight, and takes Postgres back to just before the set was saved.
/// Gives the delete, which has yet to arrive.
async fn lose_the_save(s: &Scenario, proxy: &Proxy) -> (Service, Plan, sandbox::proxy::Held) {
    let service = proxy.route(s.service()).args(&["--lease", "2s"]).start().await;
    let mut database = s.database().await;
    let standby = "CREATE TABLE standby AS TABLE plans;
        CREATE FUNCTION replicate() RETURNS trigger LANGUAGE plpgsql AS
            'BEGIN DELETE FROM standby; INSERT INTO standby SELECT NEW.*; RETURN NULL; END';
        CREATE TRIGGER replicate AFTER INSERT OR UPDATE ON plans FOR EACH ROW
            WHEN (NEW.saved_statefulset IS NULL) EXECUTE FUNCTION replicate()";
    sqlx::raw_sql(standby).execute(&mut database).await.unwrap();
    let trap = proxy.hold("delete statefulsets/db");
    let plan = service.resize("db", "15Gi").await;
    let delete = trap.caught().await;
    service.kill();
    let fail_over = "DROP TRIGGER replicate ON plans; DELETE FROM plans; INSERT INTO plans TABLE standby";
    sqlx::raw_sql(fail_over).execute(&mut database).await.unwrap();
    (service, plan, delete)
}

#[tokio::test]
async fn the_set_comes_back_although_its_plan_remembers_having_switched_its_policy() {
    let s = scenario().await;
    s.statefulset(db(2).deleting_claims()).await;
    let (pods, claims, proxy) = (s.uids("pod").await, s.uids("pvc").await, Proxy::start(&s));
    let (service, plan, delete) = lose_the_save(&s, &proxy).await;
    assert!(delete.release().await);
    s.await_gone("sts", "db").await;

    service.restart().await;

    service.succeeded(&plan).await;
    assert_same_pods(&s, &pods).await;
    assert_eq!((s.declared("db", "data").await, s.uids("pvc").await), (15 * GI, claims));
}

#[tokio::test]
async fn a_forgotten_delete_cannot_land_once_the_copy_is_erased() {
    let s = with_db(1).await;
    let proxy = Proxy::start(&s);
    let (service, _, delete) = lose_the_save(&s, &proxy).await;
    sqlx::raw_sql("DELETE FROM plans").execute(&mut s.database().await).await.unwrap();

    service.restart().await;
    await_no_copy(&s).await;

    assert!(!delete.release().await);
    assert_eq!(s.declared("db", "data").await, 10 * GI);
}

/// Begins a rollout that changes none of two pods, and gives the revision that they run.
async fn hold_back_a_rollout(s: &Scenario) -> serde_json::Value {
    let held_back = json!({"spec": {
        "updateStrategy": {"rollingUpdate": {"partition": 2}},
        "template": {"metadata": {"annotations": {"release": "next"}}},
    }});
    s.patch("sts", "db", held_back).await;
    s.await_ready("db").await["status"]["currentRevision"].take()
}

#[tokio::test]
async fn the_copy_of_a_set_that_is_back_is_left_to_its_plan() {
    let s = with_db(2).await;
    hold_back_a_rollout(&s).await;
    let proxy = Proxy::start(&s);
    let service = proxy.route(s.service()).args(&["--lease", "2s"]).start().await;
    // The plan stores that its successor is complete, since it then has to watch the revision for a moment.
    let trap =
        proxy.hold_if(|write| write.object.starts_with("controllerrevisions") && write.body.is_array());
    let plan = service.resize("db", "15Gi").await;
    let erasure = trap.caught().await;
    service.kill();
    erasure.discard();
    let mut database = s.database().await;
    let mut run = async |statement| sqlx::raw_sql(statement).execute(&mut database).await.unwrap();
    run("UPDATE plans SET leased = true, due_time = now() + '1 hour'").await;

    let sweeps = async || {
        let calls = s.sandbox.calls(s.namespace()).await;
        calls.iter().filter(|it| it.verb == "list" && it.resource == "controllerrevisions").count()
    };
    let before = sweeps().await;
    service.restart().await;
    until("a whole sweep", || async { sweeps().await >= before + 3 }).await;
    assert!(json!(s.list("controllerrevision").await).to_string().contains(SAVED));

    run("UPDATE plans SET due_time = now()").await;
    service.succeeded(&plan).await;
    await_no_copy(&s).await;
}

#[tokio::test]
async fn a_set_that_is_put_back_keeps_its_place_in_a_partitioned_rollout() {
    let s = with_db(2).await;
    let current = hold_back_a_rollout(&s).await;
    let (service, plan) = lose_the_gap(&s).await;

    service.restart().await;

    service.succeeded(&plan).await;
    await_no_copy(&s).await;
    let status = s.get("sts", "db").await["status"].take();
    assert_eq!((&status["currentRevision"], status["updateRevision"] == current), (&current, false));
}
