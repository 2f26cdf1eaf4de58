//! Reaching the database: its URL, its schema, and whether it answers.

use std::sync::Arc;

use sqlx::{ConnectOptions, Connection, migrate::MigrateError, postgres::PgConnectOptions};
use tokio::time::timeout;

use super::{
    BEGIN, DEADLINE, Error, Store,
    pool::{Needs, Pool, Server},
    run,
};

impl Store {
    /// Connects on first use. A standby will do, so that an administrator can read a saved
    /// StatefulSet from one.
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
        let always_in_transaction = url.split(['?', '&']).any(|part| part == "statement-cache-capacity=0");
        let pool = Pool::new(Server { options, always_in_transaction }, connections, Needs::AnyServer);
        Ok(Self { pool, lookups: Arc::default(), signals: Arc::default() })
    }

    /// The same database through connections of its own, so that one kind of work cannot starve
    /// another. They lead only to a primary.
    pub fn with_own_pool(&self, connections: u32) -> Self {
        Self {
            pool: Pool::new(self.pool.server().clone(), connections, Needs::Primary),
            lookups: Arc::default(),
            signals: self.signals.clone(),
        }
    }

    /// Brings the schema up to date, and returns the UID of the Kubernetes that the database serves,
    /// which becomes `kubernetes_uid` if it serves none yet.
    pub async fn open(&self, kubernetes_uid: &str) -> Result<String, Error> {
        // A silent connection cannot be told from a long migration, so each try gets twice as long.
        let mut deadline = DEADLINE;
        let opened = loop {
            match timeout(deadline, self.migrate(kubernetes_uid)).await {
                Ok(opened) => break opened,
                Err(_) => tracing::warn!(?deadline, "waiting for Postgres, which did not answer in time"),
            }
            deadline = (deadline * 2).min(DEADLINE * 64);
        };
        opened.map_err(|source| {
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

    async fn migrate(&self, kubernetes_uid: &str) -> sqlx::Result<String> {
        let mut connection = self.pool.server().options.connect().await?;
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
    }

    /// Whether this store's pool can run a statement that writes.
    pub async fn ping(&self) -> Result<(), Error> {
        run("ping", self.pool.ping()).await
    }
}
