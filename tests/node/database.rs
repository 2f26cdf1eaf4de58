//! A Postgres from the chart beside this file, and rows whose contents follow from their numbers.

use std::time::Duration;

use anyhow::{Result, ensure};
use sandbox::{Output, Scenario, eventually};
use serde_json::Value;
use sqlx::{Connection, PgConnection};
use tokio::task::JoinHandle;
use tokio::time::{MissedTickBehavior, interval};
use tokio_util::sync::CancellationToken;

use crate::programs::sha256;
use crate::{ROOT, images};

pub const ROW_BYTES: usize = 128 << 10;
/// 8 MiB a second.
const ROW_EVERY: Duration = Duration::from_millis(16);

pub struct Database<'a> {
    s: &'a Scenario,
    pub name: &'static str,
    pub pod: String,
    pub claim: String,
}

impl<'a> Database<'a> {
    pub async fn install(s: &'a Scenario, name: &'static str, size: &str) -> Result<Self> {
        let this = Self { s, name, pod: format!("{name}-0"), claim: format!("data-{name}-0") };
        this.deploy(size).await.ok();
        s.await_ready(name).await;
        let table = "CREATE TABLE rows (id bigint PRIMARY KEY, body bytea NOT NULL)";
        sqlx::raw_sql(table).execute(&mut this.connect().await).await?;
        Ok(this)
    }

    /// `helm upgrade --install`.
    pub async fn deploy(&self, size: &str) -> Output {
        let (chart, values) =
            (format!("{ROOT}/tests/node/chart"), format!("size={size},image={}", images::POSTGRES));
        self.s.run("helm", &["upgrade", "--install", self.name, &chart, "--set", &values]).await
    }

    /// Through its Service.
    pub async fn connect(&self) -> PgConnection {
        let service = self.s.get("Service", self.name).await;
        let url = format!(
            "postgres://shop:shop@{}/shop",
            service["spec"]["clusterIP"].as_str().unwrap_or_default()
        );
        let connect = || tokio::time::timeout(Duration::from_secs(2), PgConnection::connect(&url));
        eventually("Postgres to take a connection", || async { connect().await.ok()?.ok() }).await
    }

    /// The size of its filesystem and the bytes in use, by `df` in the pod.
    pub async fn df(&self) -> Result<(i64, i64)> {
        df(self.s, self.s.namespace(), &self.pod, "/data").await
    }

    /// What changes when the pod is replaced or its container restarts.
    pub async fn life(&self) -> [Value; 3] {
        let pod = self.s.get("Pod", &self.pod).await;
        [
            "/metadata/uid",
            "/status/containerStatuses/0/containerID",
            "/status/containerStatuses/0/restartCount",
        ]
        .map(|pointer| pod.pointer(pointer).cloned().expect("a container that has started"))
    }

    /// Checks that the rows from 0 to `count` are there, byte for byte.
    pub async fn holds(&self, count: u64) -> Result<()> {
        let digests = "SELECT encode(sha256(body), 'hex') FROM rows WHERE id < $1 ORDER BY id";
        let found: Vec<String> = sqlx::query_scalar(digests)
            .bind(i64::try_from(count)?)
            .fetch_all(&mut self.connect().await)
            .await?;
        ensure!(
            count > 0 && found.len() as u64 == count,
            "{} of {count} acknowledged rows are there",
            found.len()
        );
        for (id, digest) in (0..).zip(found) {
            ensure!(digest == sha256(&body(id)), "row {id} has changed");
        }
        Ok(())
    }
}

pub async fn df(s: &Scenario, namespace: &str, pod: &str, directory: &str) -> Result<(i64, i64)> {
    let df = ["exec", "-n", namespace, pod, "--", "df", "--block-size=1", "--output=size,used", directory];
    let table = s.run("kubectl", &df).await.ok();
    match table.split_whitespace().filter_map(|word| word.parse().ok()).collect::<Vec<_>>()[..] {
        [size, used] => Ok((size, used)),
        _ => anyhow::bail!("df printed {table}"),
    }
}

fn body(id: u64) -> Vec<u8> {
    let mut body = vec![0; ROW_BYTES];
    fastrand::Rng::with_seed(id).fill(&mut body);
    body
}

pub async fn insert(connection: &mut PgConnection, id: u64) -> Result<()> {
    let insert = sqlx::query("INSERT INTO rows VALUES ($1, $2)").bind(i64::try_from(id)?).bind(body(id));
    Ok(insert.execute(connection).await.map(drop)?)
}

/// Commits one row after another on one connection, which a restart of Postgres would break.
pub struct Rows {
    stop: CancellationToken,
    task: JoinHandle<Result<u64>>,
}

impl Rows {
    pub fn write(mut connection: PgConnection) -> Self {
        let stop = CancellationToken::new();
        let stopped = stop.clone();
        let task = tokio::spawn(async move {
            let (mut pace, mut acknowledged) = (interval(ROW_EVERY), 0);
            pace.set_missed_tick_behavior(MissedTickBehavior::Delay);
            while stopped.run_until_cancelled(pace.tick()).await.is_some() {
                insert(&mut connection, acknowledged).await?;
                acknowledged += 1;
            }
            Ok(acknowledged)
        });
        Self { stop, task }
    }

    pub fn have_failed(&self) -> bool {
        self.task.is_finished()
    }

    /// How many rows were acknowledged, or why a write failed.
    pub async fn stop(self) -> Result<u64> {
        self.stop.cancel();
        self.task.await?
    }
}
