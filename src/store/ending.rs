//! The ways a plan ends other than through its worker, and its removal long after.

use std::time::Duration;

use jiff::Timestamp;
use sqlx::{PgConnection, types::Json};

use super::{
    BEGIN, Error, Opaque, Store, Stored,
    format::{own_format, write_progress},
    row::columns,
    run,
};
use crate::resize::{
    plan::{Cancel, Plan, PlanId, Progress, State, Stopping},
    step,
};

impl Store {
    /// Ends the plan at once if it can stop where it is, and otherwise leaves that to a worker.
    /// A plan that has ended, or may have a StatefulSet to put back, comes back as it is, without a `cancel`.
    pub async fn cancel(&self, id: PlanId, cancel: Cancel) -> Result<Option<Stored>, Error> {
        self.change("cancel_plan", id, async |connection, stored| {
            let Stored { plan, leased, opaque, .. } = &stored;
            // No worker can carry out the cancel of an unreadable plan.
            if matches!(opaque, Some(Opaque::Unreadable(_))) && !plan.state.has_ended() {
                return match stored.holds_owner_lock {
                    true => Ok(stored),
                    false => finish(connection, id, State::Cancelled, None, Some(&cancel)).await,
                };
            }
            if plan.state.has_ended() || plan.cancel.is_some() || plan.progress.stopping() == Stopping::AfterTheGap {
                return Ok(stored);
            }
            // A worker knows more than it has stored, so it writes the ending itself.
            if !leased && opaque.is_none() && plan.progress.stopping() == Stopping::AtOnce {
                return end(connection, Plan { cancel: Some(cancel), ..stored.plan }, State::Cancelled).await;
            }
            let query = sqlx::query_as(concat!(
                "UPDATE plans SET cancel = $2, woken = true, due_time = CASE WHEN leased THEN due_time ELSE now() END
                 WHERE id = $1 RETURNING ", columns!()
            ));
            query.bind(id).bind(Json(cancel)).fetch_one(connection).await
        })
        .await
    }

    /// Fails a plan that is opaque or owes something, with nothing put back. Any other comes back as it is.
    pub async fn abandon(&self, id: PlanId) -> Result<Option<Stored>, Error> {
        self.change("abandon_plan", id, async |connection, mut stored| {
            if stored.opaque.is_some() && !stored.plan.state.has_ended() {
                return finish(connection, id, State::Failed, None, None).await;
            }
            if stored.plan.state.has_ended() || !stored.plan.progress.abandon() {
                return Ok(stored);
            }
            end(connection, stored.plan, State::Failed).await
        })
        .await
    }

    async fn change(
        &self,
        operation: &'static str,
        id: PlanId,
        change: impl AsyncFnOnce(&mut PgConnection, Stored) -> sqlx::Result<Stored>,
    ) -> Result<Option<Stored>, Error> {
        let work = async {
            let mut transaction = self.pool.begin_with(BEGIN).await?;
            let Some(stored) = lock(&mut transaction, id).await? else { return Ok(None) };
            let changed = change(&mut transaction, stored).await?;
            transaction.commit().await?;
            Ok(Some(changed))
        };
        let changed = run(operation, work).await;
        self.signals.work.raise();
        self.signals.change.raise();
        changed
    }

    /// Deletes plans that ended longer ago than `retention`, a batch at a time.
    pub async fn prune(&self, retention: Duration) -> Result<(), Error> {
        loop {
            let query = sqlx::query(
                "DELETE FROM plans WHERE id IN (
                     SELECT id FROM plans WHERE finish_time < now() - make_interval(secs => $1) LIMIT 1000 FOR UPDATE SKIP LOCKED)",
            );
            if run("prune_plans", query.bind(retention.as_secs_f64()).execute(&self.pool))
                .await?
                .rows_affected()
                < 1000
            {
                return Ok(());
            }
        }
    }
}

pub(super) async fn lock(connection: &mut PgConnection, id: PlanId) -> sqlx::Result<Option<Stored>> {
    sqlx::query_as(concat!("SELECT ", columns!(), " FROM plans WHERE id = $1 FOR NO KEY UPDATE"))
        .bind(id)
        .fetch_optional(connection)
        .await
}

/// Ends a locked plan, which must not be opaque.
pub(super) async fn end(connection: &mut PgConnection, mut plan: Plan, state: State) -> sqlx::Result<Stored> {
    step::close(&mut plan.progress, state, plan.cancel.as_ref(), Timestamp::now());
    finish(connection, plan.id, state, Some(&plan.progress), plan.cancel.as_ref()).await
}

/// What is `None` stays as it was stored. The new epoch shuts out any worker that holds the plan.
async fn finish(
    connection: &mut PgConnection,
    id: PlanId,
    state: State,
    progress: Option<&Progress>,
    cancel: Option<&Cancel>,
) -> sqlx::Result<Stored> {
    let query = sqlx::query_as(concat!(
        "WITH claims AS (DELETE FROM active_claims WHERE plan_id = $1)
         UPDATE plans SET state = $2, progress = coalesce($3, progress), cancel = coalesce($4, cancel),
             format = CASE WHEN $3 IS NULL THEN format ELSE ", own_format!(), " END,
             revision = revision + 1, update_time = now(), finish_time = now(), due_time = NULL, leased = false,
             lease_epoch = lease_epoch + 1, write_epoch = lease_epoch + 1, holds_turn = false, saved_statefulset = NULL
         WHERE id = $1 RETURNING ", columns!()
    ));
    let query =
        query.bind(id).bind(state.to_string()).bind(progress.map(write_progress)).bind(cancel.map(Json));
    query.fetch_one(connection).await
}
