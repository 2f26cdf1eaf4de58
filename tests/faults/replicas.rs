//! Several processes on one database.

use futures::future::{join_all, select_all};
use sandbox::{
    Claim, GI, Resizer, Scenario, StatefulSet,
    proto::{CancelPlanRequest, PlanState},
    proxy::{Outcome, Proxy},
    until,
};

use crate::{DELETE, Db, Replica, headroom};

#[tokio::test]
async fn of_three_replicas_that_start_together_the_last_finishes_what_two_died_with() {
    let s = Scenario::new(headroom()).await;
    let names = ["a", "b", "c", "d"];
    join_all(names.map(|name| s.statefulset(StatefulSet::new(name).volume("data", "10Gi")))).await;
    let pods = s.uids("Pod").await;
    let replicas = [(); 3].map(|()| Replica::spawn(Proxy::start(&s), s.service()));
    join_all(replicas.iter().map(|replica| replica.await_serving())).await;
    let writes =
        || replicas.iter().flat_map(|it| it.proxy.writes()).filter(|it| it.outcome == Outcome::Applied);
    assert_eq!(
        writes().filter(|write| write.object == "_sqlx_migrations" && write.verb == "INSERT").count(),
        migrations()
    );

    // Whoever is first to put a set back dies instead, twice over.
    let creates =
        |replica: &Replica| replica.proxy.hold_if(|it| it.to_string().starts_with("create statefulsets"));
    let mut living: Vec<_> = replicas.iter().map(|replica| (replica, creates(replica))).collect();
    let plans =
        join_all(names.iter().zip(replicas.iter().cycle()).map(|(name, to)| to.resize(name, "15Gi"))).await;
    while living.len() > 1 {
        let (held, index, _) = select_all(living.iter_mut().map(|(_, trap)| Box::pin(trap.next()))).await;
        living[index].0.kill();
        held.discard();
        living.remove(index);
    }
    let (survivor, trap) = living.remove(0);
    drop(trap);

    for (name, plan) in names.iter().zip(&plans) {
        survivor.succeeded(plan).await;
        assert_eq!(s.declared(name, "data").await, 15 * GI);
        assert_eq!(writes().filter(|it| it.to_string() == format!("delete statefulsets/{name}")).count(), 1);
    }
    assert_eq!(s.uids("Pod").await, pods);
}

fn migrations() -> usize {
    std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/migrations")).unwrap().count()
}

#[tokio::test]
async fn a_dead_replicas_plan_is_taken_when_its_lease_runs_out_and_not_before() {
    let s = Db::new().await;
    let replicas = join_all([(); 2].map(|()| Replica::start(&s))).await;
    let deletes: Vec<_> = replicas.iter().map(|it| Box::pin(it.proxy.hold(DELETE).caught())).collect();
    let plan = replicas[0].resize("db", "15Gi").await;
    let (held, index, others) = select_all(deletes).await;
    drop(others);
    let (first, second) = (&replicas[index], &replicas[1 - index]);
    let trap = second.proxy.hold("UPDATE plans.leased");
    first.kill();
    held.discard();
    let mut database = s.database().await;
    let query = "SELECT extract(epoch FROM due_time)::float8, extract(epoch FROM now())::float8 FROM plans";
    let (expiry, died): (f64, f64) = sqlx::query_as(query).fetch_one(&mut database).await.unwrap();
    assert!(expiry - died <= 2.0);

    let held = trap.caught().await;
    let (_, taken): (f64, f64) = sqlx::query_as(query).fetch_one(&mut database).await.unwrap();
    assert!(taken >= expiry);
    println!("taken {:.3} s after the lease ran out", taken - expiry);
    drop(held);
    second.succeeded(&plan).await;
    s.assert_grown_to(15).await;
}

/// A node that loses power closes no connection, so Postgres would keep its locks for hours.
#[tokio::test]
async fn a_replica_that_vanishes_inside_a_transaction_holds_up_no_other_and_one_that_stalls_tries_again() {
    let migrating = async {
        let s = Db::new().await;
        let proxy = Proxy::start(&s);
        let trap = proxy.hold("COMMIT transaction");
        let first = Replica::spawn(proxy, s.service());
        let _open = trap.caught().await;
        first.kill();
        let second = s.serve().await;
        second.succeeded(&second.resize("db", "15Gi").await).await;
    };
    let cancelling = async {
        let s = Db::new().await;
        let first = Replica::spawn(Proxy::start(&s), s.service().args(&["--workers", "0"]));
        first.await_serving().await;
        let plan = first.resize("db", "15Gi").await;
        let (trap, mut client) = (first.proxy.hold("COMMIT transaction"), first.client());
        let _open = tokio::select! {
            held = trap.caught() => held,
            answer = client.cancel_plan(CancelPlanRequest { id: plan.id.clone(), ..Default::default() }) => panic!("{answer:?}"),
        };
        first.kill();
        s.serve().await.succeeded(&plan).await;
    };
    let stalling = async {
        let s = Scenario::new(headroom()).await;
        let proxy = Proxy::start(&s);
        let trap = proxy.hold_unsent(|write| write.verb == "CREATE");
        let replica = Replica::spawn(proxy, s.service());
        let held = trap.caught().await;
        replica.freeze();
        drop(held);
        let open = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'headroom'";
        until("Postgres to end the transaction", || async {
            sqlx::query_scalar::<_, i64>(open).fetch_one(&mut s.database().await).await.unwrap() == 0
        })
        .await;
        replica.thaw();
        replica.await_serving().await;
    };
    tokio::join!(migrating, cancelling, stalling);
}

#[tokio::test]
async fn a_plan_that_is_stuck_or_unreadable_does_not_keep_the_only_worker_from_others() {
    let s = Db::new().await;
    join_all(["stuck", "unreadable"].map(|name| s.claim(Claim::new(name, "10Gi")))).await;
    s.resizer("stuck", Resizer::Held);
    let api = s.service().args(&["--workers", "0"]).start().await;
    let stuck = api.resize("stuck", "15Gi").await;
    api.resize("unreadable", "15Gi").await;
    let mut database = s.database().await;
    let spoil = r#"UPDATE plans SET progress = progress || '{"claims": 7}' WHERE cluster = 'unreadable'"#;
    assert_eq!(sqlx::query(spoil).execute(&mut database).await.unwrap().rows_affected(), 1);
    let plan = api.resize("db", "15Gi").await;

    let worker = s.service().args(&["--workers", "1"]).start().await;

    worker.succeeded(&plan).await;
    assert_eq!(worker.plan(&stuck.id).await.state(), PlanState::Waiting);
    let why =
        sqlx::query_scalar("SELECT progress #>> '{waiting,message}' FROM plans WHERE cluster = 'unreadable'");
    let why: String = why.fetch_one(&mut database).await.unwrap();
    assert!(why.contains("cannot read the stored plan"), "{why}");
    assert_eq!(s.requested("unreadable").await, 10 * GI);
}
