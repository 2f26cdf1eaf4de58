//! The figures about all plans that go into the metrics.

use jiff::Timestamp;

use super::{Error, Store, run};
use crate::telemetry::PlanGauges;

impl Store {
    pub async fn gauges(&self) -> Result<PlanGauges, Error> {
        // Every state has a row, so that a count of none is a 0 rather than a gap in a graph.
        let by_state = sqlx::query_as(
            "SELECT upper(state), coalesce(plans, 0)
             FROM unnest('{pending,running,waiting,succeeded,failed,cancelled}'::text[]) AS state
             LEFT JOIN (SELECT state, count(*) AS plans FROM plans GROUP BY state) AS counts USING (state)",
        );
        let waits = sqlx::query_as(
            "SELECT waiting ->> 'reason', count(*), min(waiting ->> 'since')
             FROM plans, coalesce(progress #> '{exact,waiting}', progress -> 'waiting') AS waiting
             WHERE finish_time IS NULL AND state = 'waiting' AND waiting ->> 'reason' IS NOT NULL GROUP BY 1",
        );
        let singles = sqlx::query_as(
            r#"SELECT (SELECT count(*) FROM plans WHERE finish_time > now() - interval '1 hour' AND state = 'failed'),
                      (SELECT greatest(0, extract(epoch FROM now() - min(due_time)))::bigint FROM plans WHERE finish_time IS NULL),
                      (SELECT count(*) FROM plans, jsonb_path_query(progress, '$.owner.replacements[*] ? (@.stage == "saved")')
                       WHERE holds_turn)"#,
        );
        let conditions = sqlx::query_as(
            "SELECT upper(replace(condition, '-', '_')), count(namespace)
             FROM unnest('{near-cap,at-cap,blocked,no-figures}'::text[]) AS condition
             LEFT JOIN (SELECT * FROM volume_conditions WHERE cleared_time IS NULL AND seen_time > now() - interval '2 hours')
                 AS holding USING (condition) GROUP BY 1",
        );
        let news = sqlx::query_as(
            "SELECT (SELECT count(*) FROM plans WHERE finish_time > now() - interval '1 hour' AND has_grown(plans)),
                    (SELECT count(*) FROM outbox)",
        );
        let read = async {
            let (grown_last_hour, notifications_queued) = news.fetch_one(&self.pool).await?;
            let (failed_last_hour, overdue_seconds, statefulsets_missing) =
                singles.fetch_one(&self.pool).await?;
            // Parsed here, since a cast would fail the whole statement on one unreadable plan.
            let longest = |(reason, count, since): (String, i64, Option<String>)| {
                let age = since.and_then(|text| Some(Timestamp::now().duration_since(text.parse().ok()?)));
                (reason, count, age.map_or(0, |age| age.as_secs().max(0)))
            };
            Ok(PlanGauges {
                by_state: by_state.fetch_all(&self.pool).await?,
                waits: waits.fetch_all(&self.pool).await?.into_iter().map(longest).collect(),
                conditions: conditions.fetch_all(&self.pool).await?,
                grown_last_hour,
                notifications_queued,
                failed_last_hour,
                overdue_seconds,
                statefulsets_missing,
            })
        };
        run("count_plans", read).await
    }
}
