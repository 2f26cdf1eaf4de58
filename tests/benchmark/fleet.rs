//! Whole resizes of one, 100 and 1,000 clusters of three claims, all in one namespace.

use std::{
    cell::Cell,
    time::{Duration, Instant},
};

use sandbox::{
    Options, Scenario, StatefulSet,
    proto::{CreateBatchRequest, ResizeVolumeRequest},
};
use serde_json::Value;
use tokio::time::sleep;

use crate::{
    HEADROOM, baselines, durable, for_each,
    meter::{Database, Metered},
    processor::cpu_seconds,
    report::{Report, Samples, Target},
    runs::Runs,
};

/// How many urgent resizes are timed on an idle service, and how many behind a burst.
const URGENT: usize = 15;
/// How many resizes of one cluster are timed, and as many of the floor's.
const LONE: usize = 25;
/// Waves this wide hold next to nothing back, and still leave a worker idle.
const WIDE_WINDOW: &str = "30";

pub struct Fleet {
    pub scenario: Scenario,
    pub names: Vec<String>,
    gib: Cell<u32>,
}

impl Fleet {
    pub async fn seed(scenario: Scenario, count: usize, set: impl Fn(&str) -> StatefulSet) -> Self {
        eprintln!("seeding {count} clusters");
        let names: Vec<_> = (0..count).map(|index| format!("db{index:04}")).collect();
        for_each(&names, async |name| drop(scenario.statefulset(set(name).parallel()).await)).await;
        Self { scenario, names, gib: Cell::new(10) }
    }

    /// It has been resized once. A first resize costs the control plane less than any later one, and would
    /// flatter whoever goes first: its objects are smaller, and its Events are made and not patched.
    async fn plain(count: usize) -> Self {
        let scenario = Scenario::named(&durable(Options::default()).await, HEADROOM, "fleet").await;
        let set = |name: &str| StatefulSet::new(name).replicas(3).volume("data", "10Gi");
        let fleet = Self::seed(scenario, count, set).await;
        fleet.time_floor(&fleet.next_size().await).await;
        fleet
    }

    /// A size that no cluster has yet, once the control plane has come to rest after the run before.
    pub async fn next_size(&self) -> String {
        let api_server = self.scenario.sandbox.control_plane.api_server.pid();
        let (mut busy_until, mut cpu) = (Instant::now(), cpu_seconds(api_server));
        // Longer than the age that Headroom wants a StatefulSet to have.
        while busy_until.elapsed() < Duration::from_millis(2500) {
            sleep(Duration::from_millis(500)).await;
            if cpu_seconds(api_server) - std::mem::replace(&mut cpu, cpu_seconds(api_server)) > 0.15 {
                busy_until = Instant::now();
            }
        }
        self.gib.set(self.gib.get() + 1);
        format!("{}Gi", self.gib.get())
    }

    /// Waits for what a plan waits for: every capacity reached and every pod adopted. It asks one
    /// cluster at a time, from the last, so as to add little load.
    async fn await_outcome(&self, names: &[String], size: &str) {
        for name in names.iter().rev().take(crate::CONCURRENCY) {
            self.scenario.await_ready(name).await;
            for ordinal in 0..3 {
                let reached = |claim: &Value| claim["status"]["capacity"]["storage"] == size;
                self.scenario.await_object("pvc", &format!("data-{name}-{ordinal}"), reached).await;
            }
        }
    }

    pub async fn ask_all(&self, service: &Metered, size: &str) {
        for_each(&self.names, async |name| drop(service.resize(name, size).await)).await;
    }

    /// The seconds to the floor's last write, and until it has settled.
    async fn time_floor(&self, size: &str) -> (f64, f64) {
        let writes = baselines::floor(&self.scenario, &self.names, size).await;
        let written = Instant::now();
        self.await_outcome(&self.names, size).await;
        (writes, writes + written.elapsed().as_secs_f64())
    }

    async fn time_all(&self, service: &Metered, size: &str) -> f64 {
        let mut database = Database::of(&self.scenario).await;
        let started = Instant::now();
        self.ask_all(service, size).await;
        database.await_success().await;
        started.elapsed().as_secs_f64()
    }

    /// The whole fleet as one batch, with as many plans at once as the floor has clusters.
    async fn time_batch(&self, service: &Metered, size: &str) -> f64 {
        let mut database = Database::of(&self.scenario).await;
        let started = Instant::now();
        let request =
            CreateBatchRequest { max_concurrent: crate::CONCURRENCY as i32, ..service.batch_request(size) };
        assert_eq!(service.batch(request).await.counts.unwrap().queued as usize, self.names.len());
        database.await_none("SELECT count(*) FROM batches WHERE state = 'running'").await;
        database.await_none("SELECT count(*) FROM batches WHERE state <> 'succeeded'").await;
        database.await_success().await;
        started.elapsed().as_secs_f64()
    }

    /// Alternates Headroom with the floor, and returns Headroom's seconds and requests for each cluster.
    async fn compare(&self, report: &mut Report, service: &Metered, runs: usize) -> (Samples, f64) {
        let [mut floor, mut requests, mut reads]: [Samples; 3] = Default::default();
        let [mut single, mut batch, mut settled] = [(); 3].map(|()| Runs::of(self, service));
        let count = self.names.len() as f64;
        for _ in 0..runs {
            let size = self.next_size().await;
            let before = (service.requests("").await, service.reads().await);
            single.add(self.time_all(service, &size)).await;
            requests.push((service.requests("").await - before.0) / count);
            reads.push((service.reads().await - before.1) / count);

            let size = self.next_size().await;
            let replay = async {
                let (writes, until_settled) = self.time_floor(&size).await;
                floor.push(writes);
                until_settled
            };
            settled.add(replay).await;

            let size = self.next_size().await;
            batch.add(self.time_batch(service, &size)).await;
        }
        report.ratio(
            &format!("{count} clusters"),
            &single.seconds,
            ("floor", &floor),
            "s",
            Target::AtMost(1.25),
        );
        single.report(report, "single calls", &settled, Target::AtMost(1.15));
        batch.report(report, "one batch", &settled, Target::AtMost(1.15));
        let each = (reads.median(), " reads");
        report.row("the same: reads for each cluster, as single calls", "", "", each, Target::AtMost(14.0));
        (single.seconds, requests.median())
    }

    /// Shows how much of the distance to the floor is the price of holding a burst back.
    async fn compare_wide_waves(&self, report: &mut Report, runs: usize) {
        let service = Metered::start(self.scenario.service().args(&["--burst-window", WIDE_WINDOW])).await;
        let [mut wide, mut settled] = [(); 2].map(|()| Runs::of(self, &service));
        for _ in 0..runs {
            let size = self.next_size().await;
            wide.add(self.time_all(&service, &size)).await;
            let size = self.next_size().await;
            settled.add(async { self.time_floor(&size).await.1 }).await;
        }
        wide.report(report, &format!("single calls in waves of {WIDE_WINDOW}"), &settled, Target::None);
    }
}

pub async fn runbook(report: &mut Report, runs: usize) {
    let fleet = Fleet::plain(100).await;
    let service = Metered::start(fleet.scenario.service()).await;
    let mut headroom = Samples::default();
    for _ in 0..runs {
        headroom.push(fleet.time_all(&service, &fleet.next_size().await).await);
    }
    let runbook = baselines::runbook(&fleet.scenario, &fleet.names, &fleet.next_size().await).await;
    report.row(
        "100 clusters",
        &headroom.show("s"),
        &format!("runbook {runbook:.0} s, one run"),
        (runbook / headroom.median(), "x faster"),
        Target::AtLeast(10.0),
    );
}

pub async fn small(report: &mut Report, runs: usize) {
    let fleet = Fleet::plain(100).await;
    let s = &fleet.scenario;
    let service = Metered::start(s.service()).await;
    let (headroom, requests) = fleet.compare(report, &service, runs).await;
    report.per_cluster_of_100 = Some((headroom.median() / 100.0, requests));

    let (mut one, mut floor, size) = (Samples::default(), Samples::default(), fleet.next_size().await);
    for pair in fleet.names.chunks(2).take(LONE) {
        one.push(1000.0 * service.time_one(service.request(&pair[0], &size)).await);
        floor.push(1000.0 * baselines::floor(s, &pair[1..], &size).await);
        sleep(Duration::from_millis(500)).await;
    }
    report.ratio("One cluster, idle service", &one, ("floor", &floor), "ms", Target::AtMost(1.5));
}

pub async fn large(report: &mut Report, runs: usize, with_urgent: bool) {
    let fleet = Fleet::plain(1000).await;
    let service = Metered::start(fleet.scenario.service()).await;
    let (headroom, requests) = fleet.compare(report, &service, runs).await;
    if let Some((seconds_of_100, requests_of_100)) = report.per_cluster_of_100 {
        let (each, before) = (headroom.median(), seconds_of_100 * 1000.0);
        report.row(
            "Time per cluster at 1,000",
            &format!("{each:.1} ms"),
            &format!("{before:.1} ms at 100"),
            (each / before, "x"),
            Target::AtMost(1.2),
        );
        let growth = (requests / requests_of_100, "x");
        report.row(
            "Requests per cluster at 1,000",
            &format!("{requests:.1}"),
            &format!("{requests_of_100:.1} at 100"),
            growth,
            Target::AtMost(1.2),
        );
    }
    drop(service);
    fleet.compare_wide_waves(report, runs).await;
    if with_urgent {
        burst_on_three_replicas(report, &fleet).await;
    }
}

pub async fn urgent_alone(report: &mut Report) {
    burst_on_three_replicas(report, &Fleet::plain(1000).await).await;
}

/// The whole burst is accepted before any worker runs, so that all of it stands before the urgent plan.
async fn burst_on_three_replicas(report: &mut Report, fleet: &Fleet) {
    let s = &fleet.scenario;
    let urgent = Scenario::named(&s.sandbox, HEADROOM, "urgent").await;
    let names = Vec::from_iter((0..2 * URGENT).map(|index| format!("db{index}")));
    for_each(&names, async |name| {
        drop(urgent.statefulset(StatefulSet::new(name).replicas(3).volume("data", "10Gi").parallel()).await)
    })
    .await;
    let time_each = async |service: &Metered, names: &[String]| {
        let (mut times, mut rng) = (Samples::default(), fastrand::Rng::with_seed(1));
        for name in names {
            // A burst resumes as each of these ends, so a fixed pause would always meet it at the same step.
            sleep(Duration::from_millis(rng.u64(1000..2500))).await;
            let request = ResizeVolumeRequest { namespace: "urgent".into(), ..service.request(name, "20Gi") };
            times.push(1000.0 * service.time_one(request).await);
        }
        times
    };
    let size = fleet.next_size().await;
    let idle = time_each(&Metered::start(s.service()).await, &names[..URGENT]).await;
    let front = Metered::start(s.service().args(&["--workers", "0"])).await;
    fleet.ask_all(&front, &size).await;
    drop(front);

    let replicas = futures::future::join_all([(); 3].map(|()| Metered::start(s.service()))).await;
    let mut database = Database::of(s).await;
    sleep(Duration::from_secs(3)).await;
    let behind = time_each(&replicas[0], &names[URGENT..]).await;
    let left = database.active().await as f64;
    database.await_success().await;
    report.ratio(
        "Urgent resize behind another namespace's burst of 1,000",
        &behind,
        ("idle", &idle),
        "ms",
        Target::AtMost(3.0),
    );
    report.row(
        "the same: plans of the burst that were active afterwards",
        "",
        "",
        (left, ""),
        Target::AtLeast(500.0),
    );

    let (mut shares, mut writes) = (Vec::new(), 0.0);
    for replica in &replicas {
        let deletes = replica.requests("verb=\"delete\",outcome=\"ok\"").await;
        writes += deletes + replica.requests("verb=\"create\"").await;
        shares.push(deletes.to_string());
    }
    let twice = (writes - 2.0 * (fleet.names.len() + URGENT) as f64, " done twice");
    report.row(
        "The same, on three replicas: StatefulSets replaced by each",
        &shares.join(", "),
        "",
        twice,
        Target::AtMost(0.0),
    );
}
