//! The figures about all plans that go into the metrics.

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
            "SELECT progress #>> '{waiting,reason}', count(*),
                    greatest(0, extract(epoch FROM now() - min((progress #>> '{waiting,since}')::timestamptz)))::bigint
             FROM plans WHERE finish_time IS NULL AND state = 'waiting' AND progress #>> '{waiting,reason}' IS NOT NULL
             GROUP BY 1",
        );
        let singles = sqlx::query_as(
            r#"SELECT (SELECT count(*) FROM plans WHERE finish_time > now() - interval '1 hour' AND state = 'failed'),
                      (SELECT greatest(0, extract(epoch FROM now() - min(due_time)))::bigint FROM plans WHERE finish_time IS NULL),
                      (SELECT count(*) FROM plans, jsonb_path_query(progress, '$.owner.replacements[*] ? (@.stage == "saved")')
                       WHERE holds_turn)"#,
        );
        let read = async {
            let (failed_last_hour, overdue_seconds, statefulsets_missing) =
                singles.fetch_one(&self.pool).await?;
            Ok(PlanGauges {
                by_state: by_state.fetch_all(&self.pool).await?,
                waits: waits.fetch_all(&self.pool).await?,
                failed_last_hour,
                overdue_seconds,
                statefulsets_missing,
            })
        };
        run("count_plans", read).await
    }
}
