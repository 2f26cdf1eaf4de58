//! What is wrong with volumes that have a policy, and whether people have been told.

use std::time::Duration;

use serde_json::Value;
use sqlx::types::Json;

use super::{BEGIN, Error, Store, run};

/// A condition that holds now.
#[derive(serde::Serialize)]
pub struct Present {
    pub condition: &'static str,
    /// For how many seconds it must hold before it is told.
    pub patience: u64,
    /// What a notification says of it. These name the volume too.
    pub facts: Value,
}

/// How often a condition may be told.
#[derive(Clone, Copy)]
pub struct Repeats {
    /// One that returns within this time is no news, unless the volume has grown since.
    pub quiet_for: Duration,
    /// One that lasts is told again after this long.
    pub remind_after: Duration,
}

macro_rules! key {
    () => {
        "namespace, cluster, kind, api_group, volume, condition"
    };
}

/// The start of each statement: `$1` as rows, one for each key.
macro_rules! with_present {
    () => {
        concat!(
            "WITH present AS MATERIALIZED (
                 SELECT DISTINCT ON (", key!(), ") * FROM (
                     SELECT facts ->> 'namespace' AS namespace, facts ->> 'cluster' AS cluster, facts ->> 'kind' AS kind,
                         facts ->> 'group' AS api_group, facts ->> 'volume' AS volume, condition, patience, facts
                     FROM jsonb_to_recordset($1) AS given (condition text, patience float8, facts jsonb)) AS named)"
        )
    };
}

impl Store {
    /// Takes all that holds now in `namespaces`, or with none everywhere. Queues what is news in the same
    /// transaction, and returns that as conditions with their facts.
    pub async fn record_conditions(
        &self,
        present: &[Present],
        namespaces: &[String],
        repeats: Repeats,
    ) -> Result<Vec<(String, Value)>, Error> {
        // A pass says what holds, so a row that no pass has seen for an hour is in nobody's namespaces.
        let follow = sqlx::query(concat!(
            with_present!(),
            ", found AS (
                 INSERT INTO volume_conditions AS known (", key!(), ") SELECT ", key!(), " FROM present
                 ON CONFLICT (", key!(), ") DO UPDATE SET seen_time = now(), cleared_time = NULL,
                     since = CASE WHEN known.cleared_time IS NULL THEN known.since ELSE now() END,
                     told_time = CASE WHEN known.cleared_time IS NULL THEN known.told_time
                         WHEN known.cleared_time > now() - make_interval(secs => $3) AND NOT EXISTS (
                             SELECT FROM plans WHERE finish_time > known.told_time AND has_grown(plans)
                                 AND (namespace, cluster, kind, api_group, volume)
                                     = (known.namespace, known.cluster, known.kind, known.api_group, known.volume))
                         THEN known.told_time END
                 WHERE known.cleared_time IS NOT NULL OR known.seen_time < now() - interval '10 minutes'
             ), absent AS MATERIALIZED (
                 SELECT ", key!(), " FROM volume_conditions EXCEPT SELECT ", key!(), " FROM present
             ), forgotten AS (
                 DELETE FROM volume_conditions WHERE cleared_time < now() - make_interval(secs => $3)
                     AND (", key!(), ") IN (SELECT * FROM absent)
             ) UPDATE volume_conditions SET cleared_time = now()
               WHERE cleared_time IS NULL AND (", key!(), ") IN (SELECT * FROM absent)
                   AND (cardinality($2::text[]) = 0 OR namespace = ANY($2) OR seen_time < now() - interval '1 hour')"
        ));
        let tell = sqlx::query_as(concat!(
            with_present!(),
            ", told AS (
                 UPDATE volume_conditions AS known SET told_time = now() FROM present
                 WHERE (known.namespace, known.cluster, known.kind, known.api_group, known.volume, known.condition)
                     = (present.namespace, present.cluster, present.kind, present.api_group, present.volume, present.condition)
                     AND since <= now() - make_interval(secs => patience)
                     AND (told_time IS NULL OR told_time < now() - make_interval(secs => $2))
                 RETURNING known.condition, facts
             ), queued AS (
                 INSERT INTO outbox (type, volumes)
                 SELECT condition, jsonb_build_array(facts) FROM told, outbox_open WHERE until > now()
             ) SELECT condition, facts FROM told"
        ));
        let work = async {
            let any = sqlx::query_scalar::<_, bool>("SELECT EXISTS (SELECT FROM volume_conditions)");
            if present.is_empty() && !any.fetch_one(&self.pool).await? {
                return Ok(Vec::new());
            }
            let mut transaction = self.pool.begin_with(BEGIN).await?;
            // Replicas take turns, or two passes could lock the same rows in different orders. The table
            // can go from empty to thousands of rows at once, where a nested loop would take minutes.
            sqlx::query("SELECT pg_advisory_xact_lock(hashtext('headroom conditions'), 0), set_config('enable_nestloop', 'off', true), set_config('jit', 'off', true)")
                .execute(&mut *transaction)
                .await?;
            let follow = follow.bind(Json(present)).bind(namespaces).bind(repeats.quiet_for.as_secs_f64());
            follow.execute(&mut *transaction).await?;
            let tell = tell.bind(Json(present)).bind(repeats.remind_after.as_secs_f64());
            let told = tell.fetch_all(&mut *transaction).await?;
            transaction.commit().await.map(|()| told)
        };
        run("record_conditions", work).await
    }
}
