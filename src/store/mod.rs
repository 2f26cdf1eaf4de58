//! Plans in Postgres. Every time that orders workers comes from the database's clock, and no
//! transaction spans a call to another system.

mod accept;
mod batches;
mod bursts;
mod conditions;
mod connect;
mod ending;
mod format;
mod gauges;
mod growths;
mod leases;
mod lookups;
mod outbox;
mod pool;
mod precedence;
mod read;
mod row;
mod signals;
mod turns;
mod webhook_key;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

pub use self::{
    accept::{Accepted, Admission, RequestKey},
    conditions::{Present, Repeats},
    growths::{Grant, Ledger, PastPlan},
    leases::{Lease, Leased, Reach, Record, Recorded, Release},
    outbox::Folding,
    read::{PlanFilter, PlanSubject},
    row::{Opaque, Stored},
    signals::Signals,
    turns::Turn,
};
use crate::{
    resize::reason::{Reason, Refusal},
    telemetry::{self, Outcome, System},
};

const DEADLINE: Duration = Duration::from_secs(10);
/// A replica that freezes or loses its node closes no connection, and its locks would stop the others
/// for hours. The setting is the transaction's, since one of the session's does not survive a pooler.
const BEGIN: &str = "BEGIN; SET LOCAL idle_in_transaction_session_timeout = '5s'";

#[derive(Clone, Debug, thiserror::Error)]
#[error("Postgres failed to {operation}: {source}")]
pub struct Error {
    operation: &'static str,
    source: Arc<sqlx::Error>,
}

impl Error {
    fn new(operation: &'static str, source: sqlx::Error) -> Self {
        Self { operation, source: Arc::new(source) }
    }

    #[cfg(test)]
    pub fn unavailable() -> Self {
        Self::new("answer", sqlx::Error::PoolTimedOut)
    }

    fn violates(&self, constraint: &str) -> bool {
        self.source.as_database_error().is_some_and(|error| error.constraint() == Some(constraint))
    }

    /// Whether the database is down, starting or failing over, as opposed to saying no.
    pub fn is_passing(&self) -> bool {
        pool::is_passing(&self.source)
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        tracing::warn!(%error, "a call failed on Postgres");
        match *error.source {
            sqlx::Error::ColumnDecode { .. } => Self::new(
                Reason::InternalError,
                "the database holds something that this release cannot read; see the server's log",
            ),
            _ => {
                Self::new(Reason::PostgresUnavailable, "Postgres is unavailable; send the same request again")
            }
        }
    }
}

#[derive(Clone)]
pub struct Store {
    pool: pool::Pool,
    lookups: Arc<lookups::Lookups>,
    pub signals: Arc<Signals>,
}

/// Names, bounds and measures one piece of work on the database.
async fn run<T>(
    operation: &'static str,
    work: impl Future<Output = Result<T, sqlx::Error>>,
) -> Result<T, Error> {
    let started = Instant::now();
    let result = tokio::time::timeout(DEADLINE, work)
        .await
        .map_err(pool::timed_out)
        .flatten()
        .map_err(|source| Error::new(operation, source));
    let outcome = result.as_ref().map_or_else(
        |error| if error.is_passing() { Outcome::Unknown } else { Outcome::Refused },
        |_| Outcome::Ok,
    );
    telemetry::outside_call(System::Postgres, operation, outcome, started.elapsed());
    result
}
