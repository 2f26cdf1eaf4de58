//! The conditions and the outbox on a real Postgres, with time moved by hand.

use std::time::Duration;

use sandbox::Sandbox;
use serde_json::{Value, json};
use sqlx::{AssertSqlSafe, Connection, PgConnection};

use super::{
    REPEATS,
    wording::{Format, Notification, Topic},
};
use crate::store::{Folding, Present, Store};

struct Database {
    store: Store,
    url: String,
}

fn facts(namespace: &str, cluster: &str) -> Value {
    json!({"namespace": namespace, "cluster": cluster, "kind": "StatefulSet", "group": "apps", "volume": "data"})
}

fn present(condition: &'static str, cluster: &str) -> Present {
    Present { condition, patience: 0, facts: facts("shop", cluster) }
}

impl Database {
    async fn new() -> Self {
        let url = Sandbox::shared().await.postgres.create_database().await;
        let store = Store::new(&url, 4).unwrap();
        store.open("test").await.unwrap();
        store.open_outbox().await.unwrap();
        Self { store, url }
    }

    /// How many of them are news.
    async fn pass(&self, present: &[Present]) -> usize {
        self.store.record_conditions(present, &[], REPEATS).await.unwrap().len()
    }

    async fn sql(&self, statement: String) {
        let mut connection = PgConnection::connect(&self.url).await.unwrap();
        sqlx::raw_sql(AssertSqlSafe(statement)).execute(&mut connection).await.unwrap();
    }

    async fn let_pass(&self, time: &str) {
        let columns = ["since", "seen_time", "cleared_time", "told_time"];
        let earlier = columns.map(|column| format!("{column} = {column} - interval '{time}'"));
        self.sql(format!("UPDATE volume_conditions SET {}", earlier.join(", "))).await;
    }

    async fn holding(&self, condition: &str) -> i64 {
        self.store.gauges().await.unwrap().conditions.iter().find(|(name, _)| name == condition).unwrap().1
    }

    /// The count and the number of named volumes of each notification.
    async fn drain(&self, folding: Folding) -> Vec<(i32, usize)> {
        self.store.fold_notifications(folding).await.unwrap();
        let (mut all, lease) = (Vec::new(), Duration::from_hours(1));
        while let Some(it) = self.store.lease_notification(&["at-cap", "no-figures"], lease).await.unwrap() {
            all.push((it.count, it.volumes.as_array().unwrap().len()));
            self.store.remove_notification(it.id).await.unwrap();
        }
        all
    }
}

#[tokio::test]
async fn a_condition_is_told_once_then_daily_and_a_quick_return_is_no_news() {
    let (db, at_cap) = (Database::new().await, [present("at-cap", "db")]);
    let replicas = tokio::join!(db.pass(&at_cap), db.pass(&at_cap), db.pass(&at_cap));
    assert_eq!(replicas.0 + replicas.1 + replicas.2, 1);
    assert_eq!((db.pass(&[]).await, db.holding("AT_CAP").await), (0, 0));
    db.let_pass("5 hours").await;
    assert_eq!((db.pass(&at_cap).await, db.holding("AT_CAP").await), (0, 1));
    db.let_pass("20 hours").await;
    assert_eq!((db.pass(&at_cap).await, db.pass(&at_cap).await), (1, 0));
    db.pass(&[]).await;
    db.let_pass("7 hours").await;
    assert_eq!(db.pass(&at_cap).await, 1);
    assert_eq!(db.store.gauges().await.unwrap().notifications_queued, 3);
}

#[tokio::test]
async fn reaching_a_raised_cap_is_news_however_soon() {
    let (db, at_cap) = (Database::new().await, [present("at-cap", "db")]);
    assert_eq!((db.pass(&at_cap).await, db.pass(&[]).await), (1, 0));
    db.sql(
        "INSERT INTO plans (id, intent, namespace, cluster, kind, api_group, volume, mode, requested_by, reason, state,
                            progress, watches, finish_time)
         VALUES (gen_random_uuid(), '{}', 'shop', 'db', 'StatefulSet', 'apps', 'data', '', '', '', 'succeeded', '{}', '{}', now())"
            .into(),
    )
    .await;
    assert_eq!(db.pass(&at_cap).await, 1);
}

#[tokio::test]
async fn figures_must_be_missing_without_a_break_before_that_is_told() {
    let (db, blind) = (Database::new().await, [Present { patience: 900, ..present("no-figures", "db") }]);
    for _ in 0..3 {
        assert_eq!(db.pass(&blind).await, 0);
        db.let_pass("10 minutes").await;
        assert_eq!((db.pass(&blind).await, db.pass(&[]).await), (0, 0));
    }
    db.pass(&blind).await;
    db.let_pass("16 minutes").await;
    assert_eq!(db.pass(&blind).await, 1);
}

#[tokio::test]
async fn a_replica_clears_only_its_own_namespaces_until_nobody_looks_at_the_others() {
    let (db, elsewhere) = (Database::new().await, ["search".to_owned()]);
    db.pass(&[present("at-cap", "db")]).await;
    for (time, holding) in [("1 minute", 1), ("1 hour", 0)] {
        db.let_pass(time).await;
        db.store.record_conditions(&[], &elsewhere, REPEATS).await.unwrap();
        assert_eq!(db.holding("AT_CAP").await, holding);
    }
}

#[tokio::test]
async fn ten_thousand_volumes_that_lose_their_figures_become_digests_and_hide_no_other_news() {
    let flood = (0..10_000).map(|number| present("no-figures", &format!("db-{number}")));
    let all = Vec::from_iter(flood.chain([present("at-cap", "orders")]));
    let for_programs = (Folding { above: 10, size: 100, named: 100 }, vec![(100, 100); 100]);
    let for_people = (Folding { above: 10, size: i64::MAX, named: 10 }, vec![(10_000, 10)]);
    for (folding, digests) in [for_programs, for_people] {
        let db = Database::new().await;
        assert_eq!((db.pass(&all).await, db.pass(&all).await), (10_001, 0));
        let mut sent = db.drain(folding).await;
        sent.sort_unstable();
        assert_eq!(sent, [vec![(1, 1)], digests].concat());
        assert_eq!((db.pass(&[]).await, db.holding("NO_FIGURES").await), (0, 0));
    }
}

#[tokio::test]
async fn the_outbox_keeps_only_the_newest_and_nothing_without_an_address() {
    let db = Database::new().await;
    for name in ["a", "b", "c", "d"] {
        db.pass(&[present("at-cap", name)]).await;
    }
    let day = Duration::from_hours(24);
    assert_eq!(db.store.trim_outbox(day, 3).await.unwrap(), 1);
    db.sql(
        "UPDATE outbox SET create_time = now() - interval '25 hours' WHERE volumes -> 0 ->> 'cluster' = 'd'"
            .into(),
    )
    .await;
    assert_eq!(db.store.trim_outbox(day, 3).await.unwrap(), 1);
    let oldest = db.store.lease_notification(&["at-cap"], day).await.unwrap().unwrap();
    assert_eq!(oldest.volumes[0]["cluster"], "b");

    db.sql("UPDATE outbox_open SET until = now()".into()).await;
    assert_eq!(db.pass(&[present("at-cap", "e")]).await, 1, "it still gets its Event");
    assert_eq!(db.store.gauges().await.unwrap().notifications_queued, 2);
}

#[test]
fn a_slack_digest_names_some_counts_the_rest_and_keeps_to_slacks_limits() {
    let mut volume = facts("shop", "db");
    volume["cause"] = json!({"message": "&".repeat(1500)});
    let (time, volumes) = (jiff::Timestamp::UNIX_EPOCH, vec![volume; 100]);
    let digest = Notification {
        id: "",
        topic: Topic::NoFigures,
        time,
        installation: "eu",
        count: 10_000,
        volumes: &volumes,
    };
    let body = digest.body(Format::Slack);
    let texts = Vec::from_iter(
        body["blocks"].as_array().unwrap().iter().map(|it| it["text"]["text"].as_str().unwrap()),
    );
    assert_eq!(
        (texts.len(), texts[0], texts[11]),
        (12, "[eu] 10000 volumes have no usage figures:", "And 9990 more.")
    );
    assert!(texts.iter().all(|text| text.chars().count() <= 3000));
}
