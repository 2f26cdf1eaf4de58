//! Plans in Postgres. Every time that orders workers comes from the database's clock, and no
//! transaction spans a call to another system.

mod accept;
mod ending;
mod gauges;
mod leases;
mod lookups;
mod read;
mod row;
mod signals;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use sqlx::{
    ConnectOptions, Connection, PgPool,
    migrate::MigrateError,
    postgres::{PgConnectOptions, PgPoolOptions},
};

pub use self::{
    accept::{Accepted, Admission, RequestKey},
    leases::{Lease, Leased, Reach, Recorded, Release},
    read::PlanFilter,
    row::Stored,
    signals::Signals,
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

    fn violates(&self, constraint: &str) -> bool {
        self.source.as_database_error().is_some_and(|error| error.constraint() == Some(constraint))
    }

    /// Whether the database is down or starting, as opposed to saying no.
    pub fn is_passing(&self) -> bool {
        match &*self.source {
            // 25P03 ends a transaction whose own process stalled for longer than [`BEGIN`] allows.
            sqlx::Error::Database(error) => error
                .code()
                .is_some_and(|code| ["08", "53", "57", "25P03"].iter().any(|class| code.starts_with(class))),
            other => {
                matches!(other, sqlx::Error::Io(_) | sqlx::Error::PoolTimedOut | sqlx::Error::Protocol(_))
            }
        }
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        tracing::warn!(%error, "a call failed on Postgres");
        match *error.source {
            sqlx::Error::ColumnDecode { .. } => Self::new(
                Reason::InternalError,
                "a stored plan cannot be read by this release; see the server's log",
            ),
            _ => Self::new(
                Reason::PostgresUnavailable,
                format!(
                    "Postgres is unavailable (failed to {}); send the same request again",
                    error.operation
                ),
            ),
        }
    }
}

#[derive(Clone)]
pub struct Store {
    pool: PgPool,
    lookups: Arc<lookups::Lookups>,
    pub signals: Arc<Signals>,
}

impl Store {
    /// Connects on first use.
    pub fn new(url: &str, connections: u32) -> anyhow::Result<Self> {
        // The parser's own message could quote the password.
        let invalid = || {
            anyhow::anyhow!("the database URL is not of the form postgres://user:password@host:port/database")
        };
        anyhow::ensure!(url.starts_with("postgres://") || url.starts_with("postgresql://"), invalid());
        let options: PgConnectOptions = url.parse().map_err(|_| invalid())?;
        // PgBouncer refuses start-up parameters that it does not know.
        let options =
            options.application_name("headroom").extra_float_digits(None).disable_statement_logging();
        Ok(Self { pool: pool(options, connections), lookups: Arc::default(), signals: Arc::default() })
    }

    /// The same database through connections of its own, so that one kind of work cannot starve another.
    pub fn with_own_pool(&self, connections: u32) -> Self {
        Self {
            pool: pool((*self.pool.connect_options()).clone(), connections),
            lookups: Arc::default(),
            signals: self.signals.clone(),
        }
    }

    /// Brings the schema up to date, and returns the UID of the Kubernetes that the database serves,
    /// which becomes `kubernetes_uid` if it serves none yet.
    pub async fn open(&self, kubernetes_uid: &str) -> Result<String, Error> {
        let work = async {
            let mut connection = self.pool.connect_options().connect().await?;
            let mut transaction = connection.begin_with(BEGIN).await?;
            // A lock of the transaction's, since one of the session's does not survive a connection pooler.
            sqlx::query("SELECT pg_advisory_xact_lock(hashtext('headroom'), 0)")
                .execute(&mut *transaction)
                .await?;
            // A rollback may meet the additions of a later release.
            sqlx::migrate!().set_locking(false).set_ignore_missing(true).run(&mut *transaction).await?;
            sqlx::query("INSERT INTO installation (kubernetes_uid) VALUES ($1) ON CONFLICT DO NOTHING")
                .bind(kubernetes_uid)
                .execute(&mut *transaction)
                .await?;
            let served = sqlx::query_scalar("SELECT kubernetes_uid FROM installation")
                .fetch_one(&mut *transaction)
                .await?;
            transaction.commit().await?;
            Ok(served)
        };
        work.await.map_err(|source| {
            // Unwrapped, so that a connection lost in a migration counts as passing.
            let source = match source {
                sqlx::Error::Migrate(error) => match *error {
                    MigrateError::Execute(cause) | MigrateError::ExecuteMigration(cause, _) => cause,
                    other => other.into(),
                },
                other => other,
            };
            Error::new("connect and migrate", source)
        })
    }

    pub async fn ping(&self) -> Result<(), Error> {
        run("ping", sqlx::query("SELECT 1").execute(&self.pool)).await.map(drop)
    }
}

fn pool(options: PgConnectOptions, connections: u32) -> PgPool {
    PgPoolOptions::new()
        .max_connections(connections)
        .acquire_timeout(Duration::from_secs(5))
        // A ping before every use would double the round trips; one after a rest finds a restart.
        .test_before_acquire(false)
        .before_acquire(|connection, about| {
            Box::pin(async move {
                Ok(about.idle_for < Duration::from_millis(200) || connection.ping().await.is_ok())
            })
        })
        .connect_lazy_with(options)
}

/// Names, bounds and measures one piece of work on the database.
async fn run<T>(
    operation: &'static str,
    work: impl Future<Output = Result<T, sqlx::Error>>,
) -> Result<T, Error> {
    let started = Instant::now();
    let late = |_| sqlx::Error::Io(std::io::ErrorKind::TimedOut.into());
    let result = tokio::time::timeout(DEADLINE, work)
        .await
        .map_err(late)
        .flatten()
        .map_err(|source| Error::new(operation, source));
    let outcome = result.as_ref().map_or_else(
        |error| if error.is_passing() { Outcome::Unknown } else { Outcome::Refused },
        |_| Outcome::Ok,
    );
    telemetry::outside_call(System::Postgres, operation, outcome, started.elapsed());
    result
}
