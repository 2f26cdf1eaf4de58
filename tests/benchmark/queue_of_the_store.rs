//! Headroom's side of the queue benchmark, compiled into the library so that it runs the real store.

use std::time::{Duration, Instant};

use sqlx::{Connection, PgConnection, types::Json};
use tokio::task::JoinSet;

use crate::{
    resize::{
        cluster::ClusterRef,
        plan::{Intent, Mode, State},
        size::Size,
    },
    store::{Leased, Reach, Recorded, Release, Store},
    worker,
};

const WORKERS: u16 = 32;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "run by `cargo benchmark queue`"]
async fn leases_and_finishes() {
    let url = std::env::var("QUEUE_DATABASE_URL").unwrap();
    let count: i32 = std::env::var("QUEUE_PLANS").unwrap().parse().unwrap();
    let store = Store::new(&url, worker::connections(WORKERS)).unwrap();
    store.open("benchmark").await.unwrap();

    let cluster = ClusterRef::set("queue", "db");
    let intent = Intent {
        cluster,
        volume: "data".into(),
        target: Size::GI,
        mode: Mode::Pvc,
        claims_only: false,
        override_gitops: false,
        ebs: None,
    };
    let mut connection = PgConnection::connect(&url).await.unwrap();
    let insert = "INSERT INTO plans (id, intent, namespace, cluster, kind, api_group, volume, mode, requested_by, reason, state, progress, watches, due_time)
                  SELECT gen_random_uuid(), $1, 'queue', n, 'StatefulSet', 'apps', 'data', 'pvc', '', '', 'pending', '{}', ARRAY['queue/' || n], now()
                  FROM generate_series(1, $2) n";
    sqlx::query(insert).bind(Json(intent)).bind(count).execute(&mut connection).await.unwrap();
    sqlx::raw_sql("VACUUM ANALYZE").execute(&mut connection).await.unwrap();

    let relay = store.clone();
    tokio::spawn(async move { relay.relay().await });
    let reach = Reach { modes: vec![Mode::Pvc], namespaces: Vec::new() };
    let (mut running, mut done, started) = (JoinSet::new(), 0, Instant::now());
    while done < count {
        let free = usize::from(WORKERS) - running.len();
        for Leased { lease, plan, .. } in
            store.lease(&reach, &[], free, Duration::from_secs(60)).await.unwrap()
        {
            let (store, mut plan) = (store.clone(), plan.unwrap());
            plan.state = State::Succeeded;
            running.spawn(async move { store.record(lease, &plan, None, Release::Ended).await.unwrap() });
        }
        let first = running.join_next().await;
        for recorded in first.into_iter().chain(std::iter::from_fn(|| running.try_join_next())) {
            assert!(matches!(recorded.unwrap(), Recorded::Done { .. }));
            done += 1;
        }
    }
    println!("rate={}", f64::from(count) / started.elapsed().as_secs_f64());
}
