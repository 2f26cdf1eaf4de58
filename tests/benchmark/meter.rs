//! A service whose requests, memory and processor time can be read.

use std::{
    ops::Deref,
    time::{Duration, SystemTime},
};

use sandbox::{
    Port, Scenario, Service, ServiceBuilder,
    proto::{PlanState, ResizeVolumeRequest},
};
use sqlx::{Connection, PgConnection};

use crate::processor::cpu_seconds;

/// Adds up lines of Prometheus' text format.
pub fn sum_of_samples<'a>(lines: impl Iterator<Item = &'a str>) -> f64 {
    lines.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
}

pub struct Metered {
    service: Service,
    metrics: Port,
}

impl Deref for Metered {
    type Target = Service;

    fn deref(&self) -> &Service {
        &self.service
    }
}

impl Metered {
    /// One caller stands for many here, so the limits on each caller are off.
    pub async fn start(builder: ServiceBuilder) -> Self {
        let metrics = Port::reserve();
        let args = ["--metrics-listen", &metrics.to_string(), "--rate-limit", "0", "--max-calls", "0"];
        let builder = std::env::vars()
            .filter(|(name, _)| name.starts_with("HEADROOM_"))
            .fold(builder, |builder, (name, value)| builder.env(&name, value));
        Self { service: builder.all_namespaces().args(&args).start().await, metrics }
    }

    /// The lines of the metrics with this name, without it.
    async fn lines(&self, name: &str) -> Vec<String> {
        let client = reqwest::Client::builder().no_proxy().build().unwrap();
        let answer = client.get(format!("http://{}/metrics", self.metrics)).send().await.unwrap();
        let text = answer.text().await.unwrap();
        text.lines().filter_map(|line| line.strip_prefix(name)).map(String::from).collect()
    }

    /// A metric without labels.
    pub async fn metric(&self, name: &str) -> f64 {
        self.lines(name).await[0].trim().parse().unwrap()
    }

    /// Calls to Kubernetes so far whose labels have this text. Watches are not calls.
    pub async fn requests(&self, labels: &str) -> f64 {
        let mut calls = self.lines("headroom_outside_calls_total").await;
        calls.retain(|line| line.starts_with("{system=\"kubernetes\""));
        assert!(!calls.is_empty(), "no calls to Kubernetes among the metrics");
        sum_of_samples(calls.iter().map(String::as_str).filter(|line| line.contains(labels)))
    }

    pub async fn reads(&self) -> f64 {
        let of = async |verb: &str| self.requests(&format!("verb=\"{verb}\"")).await;
        of("get").await + of("list").await + of("discover").await
    }

    /// The most that was ever resident, in MiB.
    pub fn peak_memory(&self) -> f64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.pid())).unwrap();
        let line = status.lines().find(|line| line.starts_with("VmHWM")).unwrap();
        line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() / 1024.0
    }

    pub fn cpu_seconds(&self) -> f64 {
        cpu_seconds(self.pid())
    }

    /// Seconds from the call to the plan's end.
    pub async fn time_one(&self, request: ResizeVolumeRequest) -> f64 {
        let started = SystemTime::now();
        let plan = self.accepted(request).await;
        assert_ne!(plan.state(), PlanState::Succeeded, "there was nothing to do");
        let ended = SystemTime::try_from(self.succeeded(&plan).await.finish_time.unwrap()).unwrap();
        ended.duration_since(started).unwrap().as_secs_f64()
    }
}

pub struct Database(pub PgConnection);

impl Database {
    pub async fn of(scenario: &Scenario) -> Self {
        Self(PgConnection::connect(&scenario.database_url).await.unwrap())
    }

    pub async fn count(&mut self, query: &'static str) -> i64 {
        sqlx::query_scalar(query).fetch_one(&mut self.0).await.unwrap()
    }

    /// Leaves no work of a bulk insert to fall into a measurement.
    pub async fn settle(&mut self) {
        for statement in ["VACUUM ANALYZE", "CHECKPOINT"] {
            sqlx::raw_sql(statement).execute(&mut self.0).await.unwrap();
        }
    }

    pub async fn active(&mut self) -> i64 {
        self.count("SELECT count(*) FROM plans WHERE finish_time IS NULL").await
    }

    pub async fn await_none(&mut self, query: &'static str) {
        let all_gone = async {
            while self.count(query).await > 0 {
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        };
        tokio::time::timeout(Duration::from_secs(1800), all_gone).await.expect(query);
    }

    /// Waits until every plan has ended. Each must have succeeded, with no step left out.
    pub async fn await_success(&mut self) {
        self.await_none("SELECT count(*) FROM plans WHERE finish_time IS NULL").await;
        let others = "SELECT count(*) FROM plans WHERE state <> 'succeeded' OR progress->'steps' @> '[{\"state\": \"skipped\"}]'";
        assert_eq!(self.count(others).await, 0, "some plans did not succeed whole");
    }
}
