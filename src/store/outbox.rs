//! Notifications that have yet to be delivered. A trigger of migration 0003 adds those for ended plans.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;
use sqlx::{Row, postgres::PgRow};
use uuid::Uuid;

use super::{Error, Store, run};

/// One leased row of the outbox.
pub struct Queued {
    pub id: Uuid,
    pub topic: String,
    pub count: i32,
    pub volumes: Value,
    pub time: Timestamp,
    /// This one included.
    pub attempts: i32,
}

/// How a flood of one type becomes few notifications.
#[derive(Clone, Copy)]
pub struct Folding {
    /// Up to this many stay apart.
    pub above: i64,
    /// The most volumes that one digest stands for.
    pub size: i64,
    /// The most that it names.
    pub named: i64,
}

impl Store {
    /// Has notifications queued for another day.
    pub async fn open_outbox(&self) -> Result<(), Error> {
        let query = sqlx::query(
            "INSERT INTO outbox_open (until) VALUES (now() + interval '1 day')
             ON CONFLICT (singleton) DO UPDATE SET until = excluded.until",
        );
        run("open_outbox", query.execute(&self.pool)).await.map(drop)
    }

    /// Only what was never sent is folded, so an id that a receiver has seen keeps its meaning.
    pub async fn fold_notifications(&self, Folding { above, size, named }: Folding) -> Result<(), Error> {
        let query = sqlx::query(
            "WITH fresh AS MATERIALIZED (
                 SELECT id, type FROM outbox WHERE attempts = 0 AND count = 1 FOR UPDATE SKIP LOCKED
             ), taken AS (
                 DELETE FROM outbox WHERE id IN (
                     SELECT id FROM fresh WHERE type IN (SELECT type FROM fresh GROUP BY type HAVING count(*) > $1))
                 RETURNING type, volumes -> 0 AS volume, create_time
             ), numbered AS (
                 SELECT *, row_number() OVER (
                     PARTITION BY type ORDER BY create_time, volume ->> 'namespace', volume ->> 'cluster') - 1 AS place
                 FROM taken
             ) INSERT INTO outbox (type, count, volumes, create_time)
               SELECT type, count(*), jsonb_agg(volume ORDER BY place) FILTER (WHERE place % $2 < $3), min(create_time)
               FROM numbered GROUP BY type, place / $2",
        );
        run("fold_notifications", query.bind(above).bind(size).bind(named).execute(&self.pool))
            .await
            .map(drop)
    }

    /// The next that is due, bad news first. No other replica takes it for `length`.
    pub async fn lease_notification(
        &self,
        topics: &[&str],
        length: Duration,
    ) -> Result<Option<Queued>, Error> {
        let query = sqlx::query(
            "UPDATE outbox SET attempts = attempts + 1, due_time = now() + make_interval(secs => $2)
             WHERE id = (SELECT id FROM outbox WHERE due_time <= now() AND type = ANY($1)
                         ORDER BY attempts, type = 'grown', create_time LIMIT 1 FOR UPDATE SKIP LOCKED)
             RETURNING id, type, count, volumes, attempts, extract(epoch FROM create_time)::bigint AS created",
        );
        let query = query.bind(topics).bind(length.as_secs_f64()).try_map(|row: PgRow| {
            Ok(Queued {
                id: row.try_get("id")?,
                topic: row.try_get("type")?,
                count: row.try_get("count")?,
                volumes: row.try_get("volumes")?,
                time: Timestamp::from_second(row.try_get("created")?).unwrap_or_default(),
                attempts: row.try_get("attempts")?,
            })
        });
        run("lease_notification", query.fetch_optional(&self.pool)).await
    }

    pub async fn remove_notification(&self, id: Uuid) -> Result<(), Error> {
        let query = sqlx::query("DELETE FROM outbox WHERE id = $1").bind(id);
        run("remove_notification", query.execute(&self.pool)).await.map(drop)
    }

    /// Changes nothing if another replica has leased it since.
    pub async fn retry_notification(&self, queued: &Queued, delay: Duration) -> Result<(), Error> {
        let query = sqlx::query(
            "UPDATE outbox SET due_time = now() + make_interval(secs => $3) WHERE id = $1 AND attempts = $2",
        );
        let query = query.bind(queued.id).bind(queued.attempts).bind(delay.as_secs_f64());
        run("retry_notification", query.execute(&self.pool)).await.map(drop)
    }

    /// Drops what is older than `kept` or beyond the newest `most`, and says how many that were.
    pub async fn trim_outbox(&self, kept: Duration, most: i64) -> Result<u64, Error> {
        let surplus = sqlx::query_scalar(
            "SELECT id FROM (SELECT id, create_time, row_number() OVER (ORDER BY create_time DESC) AS place FROM outbox) AS queued
             WHERE place > $2 OR create_time < now() - make_interval(secs => $1)",
        );
        let trim = async {
            let ids: Vec<Uuid> = surplus.bind(kept.as_secs_f64()).bind(most).fetch_all(&self.pool).await?;
            if ids.is_empty() {
                return Ok(0);
            }
            let delete = sqlx::query("DELETE FROM outbox WHERE id = ANY($1)").bind(ids);
            Ok(delete.execute(&self.pool).await?.rows_affected())
        };
        run("trim_outbox", trim).await
    }

    /// Queues a notification for each plan that still waits `after` it was asked for, once in its life,
    /// and returns their facts. No `namespaces` means all.
    pub async fn note_slow_plans(&self, after: Duration, namespaces: &[String]) -> Result<Vec<Value>, Error> {
        let slow = sqlx::query_scalar(
            "SELECT id FROM plans WHERE finish_time IS NULL AND state <> 'running'
                 AND create_time < now() - make_interval(secs => $1) AND (cardinality($2::text[]) = 0 OR namespace = ANY($2))
                 AND NOT EXISTS (SELECT FROM slow_plans WHERE plan_id = id)",
        );
        let note = sqlx::query_scalar(
            "WITH noted AS (
                 INSERT INTO slow_plans SELECT id FROM plans WHERE id = ANY($1) AND finish_time IS NULL AND state <> 'running'
                 ORDER BY id ON CONFLICT DO NOTHING RETURNING plan_id
             ), news AS (
                 SELECT plan_facts(plans) AS facts FROM plans JOIN noted ON plan_id = id
             ), queued AS (
                 INSERT INTO outbox (type, volumes)
                 SELECT 'waiting', jsonb_build_array(facts) FROM news, outbox_open WHERE until > now()
             ) SELECT facts FROM news",
        );
        let work = async {
            let ids: Vec<Uuid> =
                slow.bind(after.as_secs_f64()).bind(namespaces).fetch_all(&self.pool).await?;
            if ids.is_empty() { Ok(Vec::new()) } else { note.bind(ids).fetch_all(&self.pool).await }
        };
        run("note_slow_plans", work).await
    }
}
