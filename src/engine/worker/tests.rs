//! The dispatcher and a tenure on a real Postgres, with work that no outside system could cause.

use std::{
    ops::RangeInclusive,
    time::{Duration, Instant},
};

use sandbox::Sandbox;
use sqlx::{Connection, PgConnection, postgres::PgListener, types::Json};
use tokio::{sync::mpsc, task::JoinSet};

use super::{
    connections,
    dispatch::Dispatcher,
    tenure::{Lost, Tenure},
};
use crate::{
    engine::{Live, SystemClock},
    resize::{
        cluster::ClusterRef,
        plan::{Intent, Mode, State},
        reason::Blocker,
        size::Size,
    },
    store::{PlanFilter, Reach, Record, Recorded, Release, Store},
};

const LEASE: Duration = Duration::from_secs(60);

fn reach() -> Reach {
    Reach { modes: vec![Mode::Pvc], namespaces: Vec::new(), burst_window: u16::MAX }
}

/// Plans that are due in the order of their `reason`, which counts from 1.
async fn store_with_plans(url: &str, count: i32, workers: u16) -> Store {
    store_with_queues(url, 1, 1..=count, workers).await
}

/// Each namespace has a plan of each rank.
async fn store_with_queues(url: &str, namespaces: i32, ranks: RangeInclusive<i32>, workers: u16) -> Store {
    let store = Store::new(url, connections(workers)).unwrap();
    store.open("test").await.unwrap();
    let intent = Intent {
        cluster: ClusterRef::set("queue", "db"),
        volume: "data".into(),
        size: Some(Size::GI),
        mode: Mode::Pvc,
        claims_only: false,
        override_gitops: false,
        part_of: None,
        override_source: false,
        ebs: None,
        attributes_class: None,
    };
    let insert = "
        INSERT INTO plans (id, intent, namespace, cluster, kind, api_group, volume, mode, requested_by, reason, state, progress, watches, rank, due_time)
        SELECT gen_random_uuid(), $1, 'queue-' || team, n, 'StatefulSet', 'apps', 'data', 'pvc', '', n, 'pending', '{}', ARRAY['queue/' || n], n, now()
        FROM generate_series($2, $3) n, generate_series(1, $4) team";
    let mut connection = PgConnection::connect(url).await.unwrap();
    let insert =
        sqlx::query(insert).bind(Json(intent)).bind(ranks.start()).bind(ranks.end()).bind(namespaces);
    insert.execute(&mut connection).await.unwrap();
    sqlx::raw_sql("VACUUM ANALYZE").execute(&mut connection).await.unwrap();
    store
}

/// Has the dispatcher finish `count` plans. The worker of the plan `doomed` panics.
async fn finish(store: &Store, reach: Reach, workers: u16, count: i32, doomed: &'static str) {
    let (done, mut finished) = mpsc::unbounded_channel();
    let mut tasks = JoinSet::new();
    let dispatcher = Dispatcher { store, reach: &reach, workers: workers.into(), lease: LEASE };
    let dispatching = dispatcher.run(&mut tasks, |lease, mut plan| {
        let (store, done) = (store.clone(), done.clone());
        async move {
            assert_ne!(plan.reason, doomed, "on purpose");
            plan.state = State::Succeeded;
            done.send(
                store
                    .record(Record { lease, sequence: 1, plan: &plan, copy: None, release: Release::Ended })
                    .await,
            )
            .unwrap();
        }
    });
    let counting = async {
        for _ in 0..count {
            let recorded = tokio::time::timeout(sandbox::PATIENCE, finished.recv()).await;
            assert!(matches!(recorded, Ok(Some(Ok(Recorded::Done { .. })))), "{recorded:?}");
        }
    };
    tokio::select! { () = counting => {}, () = dispatching => {}, () = store.relay() => {} }
}

#[tokio::test]
async fn a_plan_whose_worker_panics_says_so_and_leaves_the_only_worker_to_the_others() {
    let store = store_with_plans(&Sandbox::shared().await.postgres.create_database().await, 3, 1).await;

    finish(&store, reach(), 1, 2, "1").await;

    let filter = PlanFilter { states: vec![State::Waiting], ..PlanFilter::default() };
    let aside = store.plans(&filter, 3).await.unwrap().remove(0);
    let waiting = aside.plan.progress.waiting.unwrap();
    assert_eq!((&*aside.plan.reason, aside.leased, waiting.reason), ("1", false, Blocker::InternalError));
    assert!(waiting.message.contains("panicked"), "{}", waiting.message);
}

#[tokio::test]
async fn the_other_replicas_hear_that_a_wave_is_over_and_can_take_the_next() {
    let url = Sandbox::shared().await.postgres.create_database().await;
    let store = store_with_plans(&url, 20, 32).await;
    let mut other = PgListener::connect(&url).await.unwrap();
    other.listen("headroom_work").await.unwrap();

    // These plans were neither accepted nor woken, so nothing else is said of work.
    finish(&store, Reach { burst_window: 1, ..reach() }, 32, 20, "none").await;

    let heard = tokio::time::timeout(sandbox::PATIENCE, other.recv()).await;
    assert!(matches!(heard, Ok(Ok(_))), "{heard:?}");
}

#[tokio::test]
async fn replicas_that_see_the_same_room_start_one_wave_between_them() {
    let url = Sandbox::shared().await.postgres.create_database().await;
    let store = store_with_plans(&url, 20, 32).await;
    let mut other = PgConnection::connect(&url).await.unwrap();
    // It is in the middle of leasing the three plans that are in no burst, and three of the wave's four.
    sqlx::raw_sql("BEGIN; SELECT FROM plans WHERE rank < 7 FOR NO KEY UPDATE")
        .execute(&mut other)
        .await
        .unwrap();

    let leased = store.lease(&Reach { burst_window: 4, ..reach() }, &[], 32, LEASE).await.unwrap();

    assert_eq!(Vec::from_iter(leased.into_iter().map(|it| it.plan.unwrap().reason)), ["7"]);
}

#[tokio::test]
async fn leasing_reads_the_head_of_a_long_queue_and_not_all_of_it() {
    for (namespaces, ranks) in [(1, 4..=10_003), (100, 4..=103)] {
        let url = Sandbox::shared().await.postgres.create_database().await;
        let store = store_with_queues(&url, namespaces, ranks, 32).await;
        let leased = store.lease(&Reach { burst_window: 32, ..reach() }, &[], 32, LEASE).await.unwrap();
        assert_eq!(leased.len(), 32);

        // A connection reports its counts when it closes.
        drop(store);
        let rows_read = async || {
            let counts = "SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_user_tables WHERE relname = 'plans' AND n_tup_upd > 0";
            let mut connection = PgConnection::connect(&url).await.unwrap();
            sqlx::query_scalar::<_, i64>(counts).fetch_optional(&mut connection).await.unwrap()
        };
        sandbox::until("the counts", || async { rows_read().await.is_some() }).await;
        let read = rows_read().await.unwrap();
        assert!(read < 5000, "{read} rows of 10,000 were read, with {namespaces} namespaces");
    }
}

#[tokio::test]
async fn a_renewal_that_takes_longer_than_the_lease_confirms_nothing() {
    let url = Sandbox::shared().await.postgres.create_database().await;
    let store = store_with_plans(&url, 1, 1).await;
    let length = Duration::from_millis(100);
    let lease = store.lease(&reach(), &[], 1, length).await.unwrap().remove(0).lease;
    let tenure = Tenure::<Live>::new(&store, &SystemClock, lease);
    let slow = "CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(0.15); RETURN NEW; END';
                CREATE TRIGGER slow BEFORE UPDATE ON plans FOR EACH ROW EXECUTE FUNCTION slow()";
    sqlx::raw_sql(slow).execute(&mut PgConnection::connect(&url).await.unwrap()).await.unwrap();
    tokio::time::sleep(length).await;

    assert!(matches!(tenure.confirm().await, Err(Lost::Unconfirmed)));
}

/// Headroom's side of `cargo benchmark queue`. It is here because the store is private.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "run by `cargo benchmark queue`"]
async fn rate_of_leasing_and_finishing() {
    let [url, count, workers] =
        ["QUEUE_DATABASE_URL", "QUEUE_PLANS", "QUEUE_WORKERS"].map(|name| std::env::var(name).unwrap());
    let (count, workers) = (count.parse().unwrap(), workers.parse().unwrap());
    let store = store_with_plans(&url, count, workers).await;
    let started = Instant::now();
    finish(&store, reach(), workers, count, "none").await;
    println!("rate={}", f64::from(count) / started.elapsed().as_secs_f64());
}
