//! Postgres, the API server, LISTEN and watches fail in mid-plan. The service is never restarted.

use sandbox::{
    Claim, Filesystem, GI, Options, Sandbox, Scenario, proto::ResizeVolumeRequest, proxy::Proxy, until,
};
use serde_json::json;
use tonic::Code;

use crate::{DELETE, Db, Replica, headroom};

#[tokio::test]
async fn a_deleted_set_comes_back_while_postgres_is_down_and_the_plan_ends_after_its_restart() {
    let mut s = Db::new().await;
    let postgres = s.sandbox.private_postgres().await;
    s.s.database_url = postgres.create_database().await;
    let proxy = Proxy::start(&s);
    let service =
        proxy.route(s.service()).database_url(&s.database_url).args(&["--lease", "4s"]).start().await;
    let trap = proxy.hold(DELETE);
    let plan = service.resize("db", "15Gi").await;
    let delete = trap.caught().await;

    postgres.stop();
    drop(delete);
    let request = ResizeVolumeRequest { replace: true, ..service.request("db", "20Gi") };
    service.refused(request, Code::Unavailable, "POSTGRES_UNAVAILABLE").await;
    s.await_object("sts", "db", |set| set["spec"]["volumeClaimTemplates"].to_string().contains("15Gi")).await;

    postgres.restart().await;
    service.succeeded(&plan).await;
    s.assert_grown_to(15).await;
    service.await_serving().await;
}

#[tokio::test]
async fn the_api_server_dies_in_the_gap_and_the_plan_says_so_and_goes_on_afterwards() {
    let sandbox = Sandbox::start(Options { audit: false, ..Options::default() }).await;
    let s = Db::in_scenario(Scenario::on(&sandbox, headroom()).await).await;
    let service = Replica::start(&s).await;
    let trap = service.proxy.hold("create statefulsets/db");
    let plan = service.resize("db", "15Gi").await;
    let create = trap.caught().await;

    sandbox.control_plane.api_server.kill();
    drop(create);
    service.waiting(&plan, "KUBERNETES_UNAVAILABLE").await;
    sandbox.control_plane.restart_api_server().await;

    service.succeeded(&plan).await;
    s.assert_grown_to(15).await;
}

#[tokio::test]
async fn without_listen_a_replica_finds_plans_by_polling_and_listens_again_when_it_can() {
    let s = Db::new().await;
    let worker = Replica::start(&s).await;
    let listeners = || async {
        let query = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND query LIKE 'LISTEN%'";
        sqlx::query_scalar::<_, i64>(query).fetch_one(&mut s.database().await).await.unwrap()
    };
    until("LISTEN", || async { listeners().await == 1 }).await;
    worker.proxy.cut_listen(true);
    until("LISTEN to be cut", || async { listeners().await == 0 }).await;

    let api = s.service().args(&["--workers", "0"]).start().await;
    api.succeeded(&api.resize("db", "15Gi").await).await;
    s.assert_grown_to(15).await;

    worker.proxy.cut_listen(false);
    until("both to listen", || async { listeners().await == 2 }).await;
}

#[tokio::test]
async fn a_change_that_a_cut_or_expired_watch_missed_still_wakes_the_plan() {
    let s = Scenario::new(headroom()).await;
    let claim = Claim::new("data", "10Gi");
    s.create(claim.pod("user")).await;
    s.claim(claim).await;
    let service = Replica::start(&s).await;

    for (gib, interrupt) in [(15, Proxy::cut_watches as fn(&Proxy)), (20, Proxy::expire_watches)] {
        s.filesystem("data", Filesystem::Held);
        let plan = service.resize("data", &format!("{gib}Gi")).await;
        service.waiting(&plan, "FILESYSTEM_RESIZING").await;
        service.proxy.delay_watches(true);
        // Puts off the slow poll, so that only the watch can end the wait.
        let put_off = "UPDATE plans SET due_time = now() + '1 day' WHERE finish_time IS NULL AND NOT leased AND NOT woken";
        until("the plan to rest", || async {
            sqlx::query(put_off).execute(&mut s.database().await).await.unwrap().rows_affected() == 1
        })
        .await;
        s.filesystem("data", Filesystem::Working);
        until("the filesystem to grow", || async { s.capacity("data").await == gib * GI }).await;

        interrupt(&service.proxy);
        service.proxy.delay_watches(false);
        service.succeeded(&plan).await;
    }
}

#[tokio::test]
async fn a_request_is_judged_on_the_claims_as_they_are_while_the_cache_lags() {
    let s = Db::new().await;
    let service = Replica::spawn(Proxy::start(&s), s.service().args(&["--workers", "0"]));
    service.await_serving().await;
    service.proxy.delay_watches(true);
    let grow = async |gib: i64| {
        s.patch(
            "pvc",
            "data-db-0",
            json!({"spec": {"resources": {"requests": {"storage": format!("{gib}Gi")}}}}),
        )
        .await;
        until("the claim to grow", || async { s.capacity("data-db-0").await == gib * GI }).await;
    };

    grow(20).await;
    service.refused(service.request("db", "15Gi"), Code::FailedPrecondition, "SHRINK_NOT_SUPPORTED").await;

    grow(30).await;
    let relative = ResizeVolumeRequest { request_id: "one".into(), ..service.request("db", "+10Gi") };
    assert_eq!(service.accepted(relative).await.target_bytes, 40 * GI);
}
