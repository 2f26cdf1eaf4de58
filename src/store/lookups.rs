//! Reading plans by id. Calls that come while others are out share the next statement, which
//! saves about a third of the processor time under load.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use sqlx::{FromRow, Row, postgres::PgRow};
use tokio::sync::oneshot;

use super::{Error, Store, Stored, row::columns, run};
use crate::resize::plan::PlanId;

const OPERATION: &str = "get_plan";
/// Statements in flight. Fewer would make larger batches, and leave the processors idle between them.
const READERS: usize = 3;
const MOST_IDS: usize = 128;

type Answer = Result<Option<Arc<PgRow>>, Error>;

#[derive(Default)]
pub struct Lookups(Mutex<Queue>);

#[derive(Default)]
struct Queue {
    waiting: Vec<(PlanId, oneshot::Sender<Answer>)>,
    readers: usize,
}

impl Store {
    /// The statement starts after this call, so the plan is as fresh as from one of its own.
    pub async fn plan(&self, id: PlanId) -> Result<Option<Stored>, Error> {
        let (asker, answer) = oneshot::channel();
        {
            let mut queue = self.lookups.0.lock();
            queue.waiting.push((id, asker));
            if queue.readers < READERS {
                queue.readers += 1;
                tokio::spawn(self.clone().read_plans());
            }
        }
        let row = answer.await.map_err(|_| Error::new(OPERATION, sqlx::Error::PoolClosed))??;
        // Decoded here, so that an unreadable plan fails only the calls for it.
        row.map(|row| Stored::from_row(&row)).transpose().map_err(|source| Error::new(OPERATION, source))
    }

    async fn read_plans(self) {
        while let Some(batch) = self.lookups.next_batch() {
            let ids: Vec<_> = batch.iter().map(|(id, _)| *id).collect();
            let query =
                sqlx::query(concat!("SELECT ", columns!(), " FROM plans WHERE id = ANY($1)")).bind(ids);
            let query = query.try_map(|row: PgRow| Ok((row.try_get("id")?, Arc::new(row))));
            let rows = run(OPERATION, query.fetch_all(&self.pool)).await.map(HashMap::<PlanId, _>::from_iter);
            for (id, asker) in batch {
                asker.send(rows.as_ref().map(|rows| rows.get(&id).cloned()).map_err(Clone::clone)).ok();
            }
        }
    }
}

impl Lookups {
    /// `None` retires the reader that asks.
    fn next_batch(&self) -> Option<Vec<(PlanId, oneshot::Sender<Answer>)>> {
        let mut queue = self.0.lock();
        let count = queue.waiting.len().min(MOST_IDS);
        queue.readers -= usize::from(count == 0);
        (count > 0).then(|| queue.waiting.drain(..count).collect())
    }
}
