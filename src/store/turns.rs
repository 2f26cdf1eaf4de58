//! Gives the volumes of a batch their turns, and ties each turn to at most one plan.

use std::time::Duration;

use sqlx::{FromRow, PgConnection, Row, types::Json};

use super::{
    BEGIN, Error, Reach, Store,
    batches::{self, batch_columns},
    format::own_format,
    run,
};
use crate::resize::{
    batch::{Batch, BatchId, Item, ItemState, Next, State},
    plan::PlanId,
    reason::{Message, Refusal},
};

#[derive(Clone, Copy, Debug)]
pub struct Turn {
    batch: BatchId,
    position: i32,
}

impl Store {
    /// The active batches that this replica can run, each with whether one of its turns is overdue. Writes nothing.
    pub async fn active_batches(&self, reach: &Reach) -> Result<Vec<(Batch, bool)>, Error> {
        let query = sqlx::query(concat!(
            "SELECT ", batch_columns!(), ",
                 EXISTS (SELECT FROM batch_volumes WHERE batch_id = id AND state = 'starting' AND due_time <= now()) AS overdue
             FROM batches WHERE finish_time IS NULL AND format <= ", own_format!(), "
               AND (terms ->> 'mode' = ANY($1) OR state = 'cancelling') AND (cardinality($2::text[]) = 0 OR namespaces <@ $2)
             ORDER BY create_time"
        ));
        let rows = run(
            "list_active_batches",
            query.bind(reach.modes()).bind(&reach.namespaces).fetch_all(&self.pool),
        )
        .await?;
        // One that cannot be read must not stop the others.
        Ok(rows
            .iter()
            .filter_map(|row| Some((Batch::from_row(row).ok()?, row.try_get("overdue").ok()?)))
            .collect())
    }

    /// Does what the batch needs next, under its lock. Gives up to `most` turns, which last for `length`.
    pub async fn advance_batch(
        &self,
        id: BatchId,
        most: u32,
        length: Duration,
    ) -> Result<Vec<(Turn, Item)>, Error> {
        let work = async {
            let mut transaction = self.pool.begin_with(BEGIN).await?;
            let Some(batch) = batches::lock(&mut transaction, id).await? else { return Ok(Vec::new()) };
            let mut turns = Vec::new();
            match batch.next() {
                Next::Pause(stop) => {
                    batches::move_to(&mut transaction, &batch, State::Paused, Some(&stop)).await?
                }
                Next::End(state) => {
                    let stop = batch.stop.as_ref().filter(|_| state == State::Cancelled);
                    batches::move_to(&mut transaction, &batch, state, stop).await?;
                }
                Next::Start(count) => {
                    turns = take_turns(&mut transaction, id, count.min(most), most, length).await?
                }
                Next::CancelPlans => {}
            }
            transaction.commit().await.map(|()| turns)
        };
        let turns = run("advance_batch", work).await;
        self.signals.change.raise();
        turns
    }

    /// Ends a turn without a plan or, with [`ItemState::Starting`], has it tried again after `rest`.
    pub async fn end_turn(
        &self,
        turn: Turn,
        state: ItemState,
        why: Option<&Refusal>,
        rest: Duration,
    ) -> Result<(), Error> {
        let query = sqlx::query(
            "UPDATE batch_volumes SET problem = $4, state = $3, due_time = now() + make_interval(secs => $5)
             WHERE batch_id = $1 AND position = $2 AND state = 'starting'",
        );
        let problem = why.map(|refusal| Json(Message::new(refusal.reason, &refusal.message)));
        let query = query
            .bind(turn.batch)
            .bind(turn.position)
            .bind(state.to_string())
            .bind(problem)
            .bind(rest.as_secs_f64());
        run("end_turn", query.execute(&self.pool)).await?;
        self.signals.change.raise();
        Ok(())
    }

    /// A batch's active plans that have no cancel yet.
    pub async fn uncancelled_plans(&self, batch: BatchId) -> Result<Vec<PlanId>, Error> {
        let query = sqlx::query_scalar(
            "SELECT id FROM batch_volumes v JOIN plans ON id = plan_id WHERE batch_id = $1 AND v.state = 'started' AND cancel IS NULL",
        );
        run("list_batch_plans", query.bind(batch).fetch_all(&self.pool)).await
    }
}

/// Takes the turns that are overdue, which count as active already, and `new` others.
async fn take_turns(
    connection: &mut PgConnection,
    batch: BatchId,
    new: u32,
    most: u32,
    length: Duration,
) -> sqlx::Result<Vec<(Turn, Item)>> {
    // The state is tested again, since a slow replica may store an overdue turn's plan just now.
    let query = sqlx::query_as(
        "UPDATE batch_volumes SET due_time = now() + make_interval(secs => $4), state = 'starting'
         WHERE batch_id = $1 AND state IN ('queued', 'starting') AND position = ANY (ARRAY(
             SELECT position FROM batch_volumes WHERE batch_id = $1 AND state = 'starting' AND due_time <= now()
             UNION ALL (SELECT position FROM batch_volumes WHERE batch_id = $1 AND state = 'queued' ORDER BY position LIMIT $2)
             LIMIT $3))
         RETURNING position, item",
    );
    let query = query.bind(batch).bind(i64::from(new)).bind(i64::from(most)).bind(length.as_secs_f64());
    let rows: Vec<(i32, Json<Item>)> = query.fetch_all(connection).await?;
    Ok(rows.into_iter().map(|(position, item)| (Turn { batch, position }, item.0)).collect())
}

/// Ties a plan to its turn, and says whether the plan's transaction may commit.
pub(super) async fn use_turn(connection: &mut PgConnection, turn: Turn, plan: PlanId) -> sqlx::Result<bool> {
    let query = sqlx::query(
        "UPDATE batch_volumes SET plan_id = $3, state = 'started', problem = NULL
         WHERE batch_id = $1 AND position = $2 AND state = 'starting'",
    );
    Ok(query.bind(turn.batch).bind(turn.position).bind(plan).execute(connection).await?.rows_affected() == 1)
}
