//! Batches: storing and reading them, and what a person does to one.

use std::time::Duration;

use jiff::Timestamp;
use sqlx::{FromRow, PgConnection, Row, postgres::PgRow, types::Json};

use super::{BEGIN, Error, RequestKey, Store, format::own_format, run};
use crate::resize::{
    batch::{Batch, BatchId, Entry, State},
    reason::{Message, Stop},
};

/// The columns that [`Batch`] reads, of a table called `batches`.
macro_rules! batch_columns {
    () => {
        "id, terms, namespaces, requested_by, state, stop, forgiven,
         (extract(epoch FROM create_time) * 1e6)::bigint AS created, (extract(epoch FROM finish_time) * 1e6)::bigint AS finished,
         (SELECT coalesce(jsonb_object_agg(state, count), '{}')
          FROM (SELECT state, count(*) FROM batch_volumes WHERE batch_id = batches.id GROUP BY state) states) AS counts"
    };
}
pub(super) use batch_columns;

fn parse<T: std::str::FromStr<Err = strum::ParseError>>(row: &PgRow, column: &str) -> sqlx::Result<T> {
    let text: &str = row.try_get(column)?;
    text.parse().map_err(|error| sqlx::Error::ColumnDecode { index: column.into(), source: Box::new(error) })
}

impl FromRow<'_, PgRow> for Batch {
    fn from_row(row: &PgRow) -> sqlx::Result<Self> {
        let time = |column: &str| {
            row.try_get::<Option<i64>, _>(column).map(|micros| Timestamp::from_microsecond(micros?).ok())
        };
        Ok(Self {
            id: row.try_get("id")?,
            terms: row.try_get::<Json<_>, _>("terms")?.0,
            namespaces: row.try_get("namespaces")?,
            requested_by: row.try_get("requested_by")?,
            state: parse(row, "state")?,
            stop: row.try_get::<Option<Json<_>>, _>("stop")?.map(|json| json.0),
            counts: row.try_get::<Json<_>, _>("counts")?.0,
            forgiven: row.try_get::<i32, _>("forgiven")?.unsigned_abs(),
            create_time: time("created")?.unwrap_or_default(),
            finish_time: time("finished")?,
        })
    }
}

impl FromRow<'_, PgRow> for Entry {
    fn from_row(row: &PgRow) -> sqlx::Result<Self> {
        Ok(Self {
            item: row.try_get::<Json<_>, _>("item")?.0,
            state: parse(row, "state")?,
            problem: row.try_get::<Option<Json<Option<_>>>, _>("problem")?.and_then(|json| json.0),
            plan: row.try_get("plan_id")?,
        })
    }
}

impl Store {
    /// Gives its id, or `None` if the request id was taken meanwhile.
    pub async fn create_batch(
        &self,
        batch: &Batch,
        entries: &[Entry],
        key: Option<&RequestKey>,
    ) -> Result<Option<BatchId>, Error> {
        let query = sqlx::query_scalar(concat!(
            "WITH batch AS (
                 INSERT INTO batches (id, format, terms, namespaces, requested_by, request_id, fingerprint, state)
                 VALUES ($1, ", own_format!(), ", $2, $3, $4, $5, $6, 'running') ON CONFLICT DO NOTHING RETURNING id
             ), volumes AS (
                 INSERT INTO batch_volumes (batch_id, position, item, state, problem)
                 SELECT id, position, entry -> 0, entry ->> 1, entry -> 2
                 FROM batch, jsonb_array_elements($7) WITH ORDINALITY AS entries (entry, position)
             ) SELECT id FROM batch"
        ));
        let entries = Vec::from_iter(entries.iter().map(|it| (&it.item, it.state.to_string(), &it.problem)));
        let query = query
            .bind(BatchId::new_v4())
            .bind(Json(&batch.terms))
            .bind(&batch.namespaces)
            .bind(&batch.requested_by)
            .bind(key.map(|key| &key.request_id))
            .bind(key.map(|key| &key.fingerprint))
            .bind(Json(entries));
        let id = run("create_batch", query.fetch_optional(&self.pool)).await;
        self.signals.batches.notify_one();
        id
    }

    /// The batch that this request id made, and whether the request was the same.
    pub async fn repeated_batch(&self, key: &RequestKey) -> Result<Option<(BatchId, bool)>, Error> {
        let query = sqlx::query_as(
            "SELECT id, fingerprint = $3 FROM batches WHERE requested_by = $1 AND request_id = $2",
        );
        let query = query.bind(&key.requested_by).bind(&key.request_id).bind(&key.fingerprint);
        run("get_batch_request", query.fetch_optional(&self.pool)).await
    }

    /// The first few batches whose ids lie in a range.
    pub async fn batches_between(&self, first: BatchId, last: BatchId) -> Result<Vec<Batch>, Error> {
        let query = sqlx::query_as(concat!(
            "SELECT ",
            batch_columns!(),
            " FROM batches WHERE id BETWEEN $1 AND $2 ORDER BY id LIMIT 32"
        ));
        run("get_batch", query.bind(first).bind(last).fetch_all(&self.pool)).await
    }

    /// Newest first: those that are wholly `within` these namespaces, and that touch `namespace` unless it is empty.
    pub async fn batches(
        &self,
        within: Option<Vec<String>>,
        namespace: &str,
        before: Option<(Timestamp, BatchId)>,
        limit: usize,
    ) -> Result<Vec<Batch>, Error> {
        let query = sqlx::query_as(concat!(
            "SELECT ",
            batch_columns!(),
            " FROM batches
             WHERE ($1::text[] IS NULL OR namespaces <@ $1) AND ($2 = '' OR $2 = ANY(namespaces))
               AND ($3::text IS NULL OR (create_time, id) < ($3::timestamptz, $4))
             ORDER BY create_time DESC, id DESC LIMIT $5"
        ));
        let (time, id) = before.map(|(time, id)| (time.to_string(), id)).unzip();
        let query = query
            .bind(within)
            .bind(namespace)
            .bind(time)
            .bind(id)
            .bind(i64::try_from(limit).unwrap_or(i64::MAX));
        run("list_batches", query.fetch_all(&self.pool)).await
    }

    pub async fn batch_namespaces(&self) -> Result<Vec<String>, Error> {
        let query = sqlx::query_scalar("SELECT DISTINCT unnest(namespaces) FROM batches");
        run("list_batch_namespaces", query.fetch_all(&self.pool)).await
    }

    /// Up to `limit` of a batch's volumes, in order, leaving out the first `skip`.
    pub async fn batch_entries(&self, id: BatchId, skip: u16, limit: usize) -> Result<Vec<Entry>, Error> {
        let query = sqlx::query_as(
            "SELECT item, state, problem, plan_id FROM batch_volumes WHERE batch_id = $1 AND position > $2 ORDER BY position LIMIT $3",
        );
        let query = query.bind(id).bind(i32::from(skip)).bind(i64::try_from(limit).unwrap_or(i64::MAX));
        run("list_batch_volumes", query.fetch_all(&self.pool)).await
    }

    /// Pauses, resumes or cancels a batch, if it is in a state that allows that.
    pub async fn steer_batch(
        &self,
        id: BatchId,
        to: State,
        stop: Option<Message<Stop>>,
    ) -> Result<(), Error> {
        let work = async {
            let mut transaction = self.pool.begin_with(BEGIN).await?;
            let Some(batch) = lock(&mut transaction, id).await? else { return Ok(()) };
            if matches!(batch.state, State::Running | State::Paused) && batch.state != to {
                move_to(&mut transaction, &batch, to, stop.as_ref()).await?;
            }
            transaction.commit().await
        };
        let done = run("steer_batch", work).await;
        self.signals.batches.notify_one();
        self.signals.change.raise();
        done
    }

    pub async fn prune_batches(&self, retention: Duration) -> Result<(), Error> {
        let old = sqlx::query_scalar::<_, BatchId>(
            "SELECT id FROM batches WHERE finish_time < now() - make_interval(secs => $1)",
        );
        for id in run("find_old_batches", old.bind(retention.as_secs_f64()).fetch_all(&self.pool)).await? {
            run("prune_batch", sqlx::query("DELETE FROM batches WHERE id = $1").bind(id).execute(&self.pool))
                .await?;
        }
        Ok(())
    }
}

/// The counts are read by a statement of their own, which sees all that the lock's last holder did.
pub(super) async fn lock(connection: &mut PgConnection, id: BatchId) -> sqlx::Result<Option<Batch>> {
    sqlx::query("SELECT FROM batches WHERE id = $1 FOR NO KEY UPDATE")
        .bind(id)
        .execute(&mut *connection)
        .await?;
    let query = sqlx::query_as(concat!("SELECT ", batch_columns!(), " FROM batches WHERE id = $1"));
    query.bind(id).fetch_optional(connection).await
}

/// For a locked batch. A pause takes back every turn that has no plan yet, and a cancel ends those volumes.
pub(super) async fn move_to(
    connection: &mut PgConnection,
    batch: &Batch,
    to: State,
    stop: Option<&Message<Stop>>,
) -> sqlx::Result<()> {
    let batch_row = sqlx::query(
        "UPDATE batches SET state = $2, stop = $3, forgiven = CASE $2 WHEN 'running' THEN $4 ELSE forgiven END,
             finish_time = CASE WHEN $2 IN ('succeeded', 'failed', 'cancelled') THEN now() END
         WHERE id = $1",
    );
    let failures = i32::try_from(batch.counts.failures()).unwrap_or(i32::MAX);
    batch_row
        .bind(batch.id)
        .bind(to.to_string())
        .bind(stop.map(Json))
        .bind(failures)
        .execute(&mut *connection)
        .await?;
    let volumes = sqlx::query(
        "UPDATE batch_volumes SET state = CASE $2 WHEN 'paused' THEN 'queued' ELSE 'cancelled' END, problem = NULL
         WHERE batch_id = $1 AND (state = 'starting' AND $2 IN ('paused', 'cancelling') OR state = 'queued' AND $2 = 'cancelling')",
    );
    volumes.bind(batch.id).bind(to.to_string()).execute(connection).await.map(drop)
}
