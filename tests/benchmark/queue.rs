//! Leasing and finishing plans with no outside work, against graphile-worker on the same Postgres.

use std::{
    path::{Path, PathBuf},
    process::Command,
    time::Instant,
};

use sandbox::{Options, Output, Scenario};
use sqlx::{Connection, PgConnection};

use crate::{
    CONCURRENCY, HEADROOM, durable,
    report::{Report, Samples, Target},
};

const JOBS: i32 = 20_000;

pub async fn run(report: &mut Report, runs: usize) {
    let s = Scenario::named(
        &durable(Options { stand_ins: false, ..Options::default() }).await,
        HEADROOM,
        "queue",
    )
    .await;
    let graphile = install_graphile().await;
    let (mut headroom, mut peer) = (Samples::default(), Samples::default());
    for _ in 0..runs {
        headroom.push(store_rate(&s).await);
        peer.push(graphile_rate(&s, &graphile).await);
    }
    report.ratio(
        "Leasing and finishing, no outside work",
        &headroom,
        ("graphile-worker", &peer),
        "/s",
        Target::AtLeast(1.0),
    );
}

/// The store is private to the crate, so its side is a unit test: `src/engine/worker/tests.rs`.
async fn store_rate(s: &Scenario) -> f64 {
    let mut command = sandbox::cargo(env!("CARGO"));
    command.args(["test", "--release", "--lib", "rate_of_leasing", "--", "--ignored", "--nocapture"]);
    command
        .env("QUEUE_DATABASE_URL", s.sandbox.postgres.create_database().await)
        .env("QUEUE_PLANS", JOBS.to_string())
        .env("QUEUE_WORKERS", CONCURRENCY.to_string());
    let output =
        tokio::process::Command::from(command).stderr(std::process::Stdio::inherit()).output().await.unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    text.split_once("rate=")
        .unwrap_or_else(|| panic!("{text}"))
        .1
        .split_whitespace()
        .next()
        .unwrap()
        .parse()
        .unwrap()
}

async fn install_graphile() -> PathBuf {
    let home = sandbox::cache().unwrap().join("graphile-worker-0.17");
    if !home.join("tasks/nothing.js").exists() {
        std::fs::create_dir_all(home.join("tasks")).unwrap();
        let installed = Command::new("npm")
            .args(["install", "--silent", "--prefix"])
            .arg(&home)
            .arg("graphile-worker@0.17")
            .status();
        assert!(
            installed.expect("this part needs Node.js and npm on PATH").success(),
            "npm could not install graphile-worker"
        );
        std::fs::write(home.join("tasks/nothing.js"), "module.exports = async () => {};\n").unwrap();
    }
    home
}

async fn graphile_rate(s: &Scenario, home: &Path) -> f64 {
    let url = s.sandbox.postgres.create_database().await;
    let drain = async || {
        let mut command = s.sandbox.command(home.join("node_modules/.bin/graphile-worker"));
        command.current_dir(home).env("PATH", std::env::var_os("PATH").unwrap()).env("NO_LOG_SUCCESS", "1");
        command.args(["--once", "--jobs", &CONCURRENCY.to_string(), "--connection", &url]);
        let started = Instant::now();
        Output::of(command).await.ok();
        started.elapsed().as_secs_f64()
    };
    // The first run makes its schema, and the second shows what starting costs.
    drain().await;
    let start_up = drain().await;
    let mut connection = PgConnection::connect(&url).await.unwrap();
    let add = "SELECT count(graphile_worker.add_job('nothing')) FROM generate_series(1, $1)";
    sqlx::query(add).bind(JOBS).execute(&mut connection).await.unwrap();
    sqlx::raw_sql("VACUUM ANALYZE").execute(&mut connection).await.unwrap();
    let seconds = drain().await - start_up;
    let left: i64 = sqlx::query_scalar("SELECT count(*) FROM graphile_worker.jobs")
        .fetch_one(&mut connection)
        .await
        .unwrap();
    assert_eq!(left, 0, "graphile-worker left jobs behind");
    f64::from(JOBS) / seconds
}
