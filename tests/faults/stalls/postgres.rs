//! Postgres fails over, goes silent, or keeps every call waiting.

use std::time::{Duration, Instant};

use futures::future::join_all;
use sandbox::{
    Claim, GI, Postgres, Resizer, Scenario, eventually,
    proto::{ListPlansRequest, ResizeVolumeRequest},
    proxy::Relay,
    until,
};
use tokio::net::TcpListener;
use tonic::Code;

use super::report;
use crate::{Db, headroom};

const AFTER_A_FAILOVER: Duration = Duration::from_secs(15);
const AFTER_SILENCE: Duration = Duration::from_secs(30);

/// A relay to the server, and the URL of the scenario's database through it.
fn relay(s: &Scenario, server: &Postgres) -> (Relay, String) {
    let relay = Relay::to(server.port().address());
    let url = s.database_url.replace(&server.port().to_string(), &relay.address().to_string());
    (relay, url)
}

/// The process ids of the server's connections to this database that fit a condition.
async fn backends(s: &Scenario, condition: &str) -> Vec<i32> {
    let query =
        format!("SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND {condition}");
    sqlx::query_scalar(sqlx::AssertSqlSafe(query)).fetch_all(&mut s.database().await).await.unwrap()
}

#[tokio::test]
async fn plans_go_on_after_the_address_has_led_to_a_hot_standby() {
    let mut s = Scenario::new(headroom()).await;
    let primary = s.sandbox.private_postgres().await;
    s.database_url = primary.create_database().await;
    let (relay, url) = relay(&s, &primary);
    let names = Vec::from_iter((0..30).map(|number| format!("data-{number}")));
    join_all(names.iter().map(|name| s.claim(Claim::new(name, "10Gi")))).await;
    s.resizer("*", Resizer::Absent);
    let service = s.service().database_url(&url).start().await;
    let plans = join_all(names.iter().map(|name| service.resize(name, "15Gi"))).await;
    for name in &names {
        until("the request to be raised", || async { s.requested(name).await == 15 * GI }).await;
    }
    let standby = primary.standby().await;

    relay.lead_to(standby.port().address());
    relay.reset();
    s.resizer("*", Resizer::Working);
    until("the standby to be found out", || async { service.log().contains("read-only") }).await;
    until("health to say so", || async { !service.is_serving().await }).await;
    // A standby may be behind, so it does not serve reads either.
    assert_eq!(service.try_plan(&plans[0].id).await.unwrap_err().code(), Code::Unavailable);
    let rescue = s.service().database_url(&url).run(&["admin", "saved-statefulset", &plans[0].id]).await;
    assert!(rescue.failed().contains("holds no StatefulSet"), "an administrator can still read it");

    // Nothing closes the connections to the standby.
    relay.lead_to(primary.port().address());
    let back = Instant::now();
    for plan in &plans {
        service.succeeded(plan).await;
    }
    report("30 plans had ended", back, AFTER_A_FAILOVER);
    service.await_serving().await;
}

#[tokio::test]
async fn health_follows_a_server_that_turns_read_only_under_open_connections() {
    let mut s = Db::new().await;
    let postgres = s.sandbox.private_postgres().await;
    s.s.database_url = postgres.create_database().await;
    let service = s.serve().await;
    let mut administrator = s.database().await;
    let mut set = async |statement: &'static str| {
        for statement in [statement, "SELECT pg_reload_conf()"] {
            sqlx::raw_sql(statement).execute(&mut administrator).await.unwrap();
        }
    };

    set("ALTER SYSTEM SET default_transaction_read_only = on").await;
    until("health to say so", || async { !service.is_serving().await }).await;
    service.refused(service.request("db", "15Gi"), Code::Unavailable, "POSTGRES_UNAVAILABLE").await;

    set("ALTER SYSTEM RESET default_transaction_read_only").await;
    service.await_serving().await;
    service.succeeded(&service.resize("db", "15Gi").await).await;
}

#[tokio::test]
async fn both_pools_and_listen_recover_each_time_that_their_connections_go_silent_under_load() {
    let s = Db::new().await;
    let (relay, url) = relay(&s, &s.sandbox.postgres);
    let service = s.service().database_url(&url).start().await;
    let list = || async { service.client().list_plans(ListPlansRequest::default()).await };

    for (round, gib) in [(1, 11), (2, 12), (3, 13)] {
        // The server never learns that the silent listeners have gone.
        until("LISTEN", || async { backends(&s, "query LIKE 'LISTEN%'").await.len() >= round }).await;
        let plan = service.resize("db", &format!("{gib}Gi")).await;
        let load = join_all((0..16).map(|_| async { while list().await.is_ok() {} }));
        let silence = async {
            join_all((0..32).map(|_| list())).await;
            relay.silence();
            let since = Instant::now();
            service.succeeded(&plan).await;
            since
        };
        let since = tokio::select! {
            since = silence => since,
            never = async { load.await; std::future::pending().await } => never,
        };
        until("every call to be answered", || async {
            join_all((0..16).map(|_| list())).await.iter().all(Result::is_ok)
        })
        .await;
        service.await_serving().await;
        report("calls were answered and the plan had ended", since, AFTER_SILENCE);
        s.assert_grown_to(gib).await;
    }
    until("LISTEN", || async { backends(&s, "query LIKE 'LISTEN%'").await.len() >= 4 }).await;
}

#[tokio::test]
async fn a_start_whose_first_connection_is_silent_tries_another() {
    let s = Scenario::new(headroom()).await;
    let (relay, url) = relay(&s, &s.sandbox.postgres);
    let mute = TcpListener::bind("127.0.0.1:0").await.unwrap();
    relay.lead_to(mute.local_addr().unwrap());
    let service = s.service().database_url(&url).spawn();
    let _unanswered = tokio::time::timeout(sandbox::PATIENCE, mute.accept()).await.unwrap().unwrap();

    relay.lead_to(s.sandbox.postgres.port().address());
    service.await_serving().await;
}

#[tokio::test]
async fn health_follows_the_callers_pool_and_statements_that_were_given_up_do_not_pile_up() {
    let s = Db::new().await;
    let service = s.serve().await;
    // Only calls read this table, so the workers' pool stays free.
    let mut locker = s.database().await;
    sqlx::raw_sql("BEGIN; LOCK TABLE requests").execute(&mut locker).await.unwrap();
    let request = ResizeVolumeRequest { request_id: "one".into(), ..service.request("db", "15Gi") };
    let callers = join_all(
        (0..30).map(|_| until("an answer", || async { service.send(request.clone()).await.is_ok() })),
    );

    let check = async {
        let waiting = || backends(&s, "wait_event_type = 'Lock'");
        let first =
            eventually("calls to wait", || async { Some(waiting().await).filter(|all| all.len() >= 10) })
                .await;
        until("health to say so", || async { !service.is_serving().await }).await;
        until("the server to drop them", || async { waiting().await.iter().all(|pid| !first.contains(pid)) })
            .await;
        sqlx::raw_sql("COMMIT").execute(&mut locker).await.unwrap();
    };
    tokio::join!(callers, check);
    service.await_serving().await;
}
