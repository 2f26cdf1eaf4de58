//! Connections to Postgres. None is waited for without a deadline, and none is kept that is silent
//! or read-only.
//!
//! sqlx's own pool pings every returned connection with no deadline, so a connection that goes
//! silent would keep its place for ever.

use std::{
    fmt, io,
    ops::{Deref, DerefMut},
    sync::Arc,
    time::{Duration, Instant},
};

use backon::{ExponentialBuilder, Retryable};
use futures::{
    FutureExt, StreamExt, TryFutureExt, TryStreamExt,
    future::BoxFuture,
    stream::{self, BoxStream},
};
use parking_lot::Mutex;
use sqlx::{
    ConnectOptions, Connection, Describe, Either, Execute, Executor, PgConnection, Postgres, Row, SqlStr,
    postgres::{PgConnectOptions, PgQueryResult, PgRow, PgStatement, PgTypeInfo},
};
use tokio::{
    runtime::Handle,
    sync::{OwnedSemaphorePermit, Semaphore},
    time::timeout,
};

use super::BEGIN;

/// For a turn at the pool and, if need be, a new connection.
const ACQUIRE_DEADLINE: Duration = Duration::from_secs(5);
/// A connection that takes longer to answer a ping counts as silent.
pub const PING_DEADLINE: Duration = Duration::from_secs(2);
/// A ping before every use would double the round trips. One after a rest this long finds a restart.
const TRUSTED_FOR: Duration = Duration::from_millis(200);
/// So that a change of the server's address or settings reaches every connection in the end.
const LIFETIME: Duration = Duration::from_secs(30 * 60);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Needs {
    /// After a failover the address can lead to a standby, which refuses writes and may be behind.
    Primary,
    AnyServer,
}

/// `&Pool` runs a statement, as sqlx's pool does.
#[derive(Clone)]
pub struct Pool(Arc<Shared>);

#[derive(Clone)]
pub struct Server {
    pub options: PgConnectOptions,
    /// Without prepared statements, sqlx parses a statement in one round trip and runs it in the next.
    /// A pooler keeps the two on one connection only within a transaction.
    pub always_in_transaction: bool,
}

struct Shared {
    server: Server,
    needs: Needs,
    turns: Arc<Semaphore>,
    idle: Mutex<Vec<Open>>,
}

struct Open {
    connection: PgConnection,
    opened: Instant,
    used: Instant,
}

impl Pool {
    /// Connects on first use.
    pub fn new(server: Server, size: u32, needs: Needs) -> Self {
        let turns = Arc::new(Semaphore::new(size as usize));
        Self(Arc::new(Shared { server, needs, turns, idle: Mutex::default() }))
    }

    pub fn server(&self) -> &Server {
        &self.0.server
    }

    async fn acquire(&self) -> sqlx::Result<Pooled> {
        let acquire = async {
            let turn = self.0.turns.clone().acquire_owned().await.map_err(|_| sqlx::Error::PoolClosed)?;
            let open = match self.reuse().await {
                Some(open) => open,
                None => self.connect().await?,
            };
            Ok(Pooled { pool: self.clone(), held: Some((open, turn)), state: State::Unknown })
        };
        timeout(ACQUIRE_DEADLINE, acquire.boxed()).await.unwrap_or(Err(sqlx::Error::PoolTimedOut))
    }

    /// The transaction is rolled back unless [`Pooled::commit`] is called.
    pub async fn begin_with(&self, begin: &'static str) -> sqlx::Result<Pooled> {
        let mut pooled = self.acquire().await?;
        pooled.state = State::InTransaction;
        pooled.execute(begin).await?;
        Ok(pooled)
    }

    /// Whether a statement that writes could run now.
    pub async fn ping(&self) -> sqlx::Result<()> {
        let mut pooled = self.acquire().await?;
        let checked = timeout(ACQUIRE_DEADLINE, self.check(&mut pooled)).await.map_err(timed_out).flatten();
        pooled.finish(checked)
    }

    async fn reuse(&self) -> Option<Open> {
        let mut open = {
            let mut idle = self.0.idle.lock();
            idle.retain(|open| open.opened.elapsed() < LIFETIME);
            idle.pop()?
        };
        let alive = open.used.elapsed() < TRUSTED_FOR || self.passes(open.connection.ping().boxed()).await;
        alive.then_some(open)
    }

    async fn connect(&self) -> sqlx::Result<Open> {
        // Rides out a quick restart, and gives up in time to report the real cause.
        let backoff = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(20))
            .with_max_delay(Duration::from_secs(1))
            .with_total_delay(Some(ACQUIRE_DEADLINE - PING_DEADLINE))
            .without_max_times();
        let mut connection =
            (|| self.0.server.options.connect().boxed()).retry(backoff).when(is_passing).await?;
        self.check(&mut connection).await?;
        // Else a statement that was given up stays in line for its lock, and each retry adds a connection.
        // A server that lacks the setting works without it.
        connection.execute("SET client_connection_check_interval = '2s'").await.ok();
        Ok(Open { connection, opened: Instant::now(), used: Instant::now() })
    }

    async fn check(&self, connection: &mut PgConnection) -> sqlx::Result<()> {
        let row = connection.fetch_one("SHOW transaction_read_only").await?;
        if self.0.needs == Needs::Primary && row.try_get::<&str, _>(0)? == "on" {
            return Err(io::Error::other("the server is read-only, as a standby is").into());
        }
        Ok(())
    }

    /// What ends one connection has mostly ended all, and trying each would cost a deadline apiece.
    async fn passes(&self, test: BoxFuture<'_, sqlx::Result<()>>) -> bool {
        let passed = matches!(timeout(PING_DEADLINE, test).await, Ok(Ok(())));
        if !passed {
            self.0.idle.lock().clear();
        }
        passed
    }

    fn put_back(&self, open: Open) {
        self.0.idle.lock().push(Open { used: Instant::now(), ..open });
    }
}

/// A connection on loan. Dropping it gives it back.
pub struct Pooled {
    pool: Pool,
    /// `None` only while it is being dropped.
    held: Option<(Open, OwnedSemaphorePermit)>,
    state: State,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    /// Its last statement succeeded.
    Ready,
    /// Its last statement may have failed, or been given up halfway.
    Unknown,
    InTransaction,
}

impl Pooled {
    pub async fn commit(mut self) -> sqlx::Result<()> {
        let committed = self.execute("COMMIT").await.map(drop);
        self.finish(committed)
    }

    fn finish<T>(mut self, result: sqlx::Result<T>) -> sqlx::Result<T> {
        self.state = if result.is_ok() { State::Ready } else { State::Unknown };
        result
    }
}

impl Drop for Pooled {
    fn drop(&mut self) {
        let (Some((mut open, turn)), Ok(runtime)) = (self.held.take(), Handle::try_current()) else { return };
        if self.state == State::Ready {
            return self.pool.put_back(open);
        }
        let (pool, state) = (self.pool.clone(), self.state);
        runtime.spawn(async move {
            let test = async {
                if state == State::InTransaction {
                    open.connection.execute("ROLLBACK").await?;
                }
                pool.check(&mut open.connection).await
            };
            if pool.passes(test.boxed()).await {
                pool.put_back(open);
            }
            drop(turn);
        });
    }
}

impl Deref for Pooled {
    type Target = PgConnection;

    fn deref(&self) -> &PgConnection {
        &self.held.as_ref().expect("held until it is dropped").0.connection
    }
}

impl DerefMut for Pooled {
    fn deref_mut(&mut self) -> &mut PgConnection {
        &mut self.held.as_mut().expect("held until it is dropped").0.connection
    }
}

/// Prints nothing of the options, which hold the password.
impl fmt::Debug for Pool {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Pool")
    }
}

impl<'p> Executor<'p> for &'p Pool {
    type Database = Postgres;

    fn fetch_many<'e, 'q: 'e, E>(self, query: E) -> BoxStream<'e, sqlx::Result<Either<PgQueryResult, PgRow>>>
    where
        'p: 'e,
        E: 'q + Execute<'q, Postgres>,
    {
        let all = async move {
            if self.0.server.always_in_transaction {
                let mut transaction = self.begin_with(BEGIN).await?;
                let all = transaction.fetch_many(query).try_collect::<Vec<_>>().await?;
                return transaction.commit().await.map(|()| all);
            }
            let mut pooled = self.acquire().await?;
            let all = pooled.fetch_many(query).try_collect::<Vec<_>>().await;
            pooled.finish(all)
        };
        all.map_ok(|all| stream::iter(all).map(Ok)).try_flatten_stream().boxed()
    }

    fn fetch_optional<'e, 'q: 'e, E>(self, query: E) -> BoxFuture<'e, sqlx::Result<Option<PgRow>>>
    where
        'p: 'e,
        E: 'q + Execute<'q, Postgres>,
    {
        self.fetch_all(query).map_ok(|rows| rows.into_iter().next()).boxed()
    }

    fn prepare_with<'e>(
        self,
        sql: SqlStr,
        types: &'e [PgTypeInfo],
    ) -> BoxFuture<'e, sqlx::Result<PgStatement>>
    where
        'p: 'e,
    {
        async move { self.acquire().await?.prepare_with(sql, types).await }.boxed()
    }

    fn describe<'e>(self, sql: SqlStr) -> BoxFuture<'e, sqlx::Result<Describe<Postgres>>>
    where
        'p: 'e,
    {
        async move { self.acquire().await?.describe(sql).await }.boxed()
    }
}

pub fn timed_out(_: tokio::time::error::Elapsed) -> sqlx::Error {
    sqlx::Error::Io(io::ErrorKind::TimedOut.into())
}

/// Whether the database is down, starting or failing over, as opposed to saying no.
pub fn is_passing(error: &sqlx::Error) -> bool {
    match error {
        // 25006 is a write on a standby. 25P03 ends a transaction whose own process stalled.
        sqlx::Error::Database(error) => error.code().is_some_and(|code| {
            ["08", "53", "57", "25006", "25P03"].iter().any(|class| code.starts_with(class))
        }),
        other => matches!(other, sqlx::Error::Io(_) | sqlx::Error::PoolTimedOut | sqlx::Error::Protocol(_)),
    }
}
