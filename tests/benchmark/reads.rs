//! ListClusters against kubectl, and GetPlan against pgbench.

use std::time::{Duration, Instant};

use sandbox::{
    Options, Output, Scenario, StatefulSet,
    proto::{GetPlanRequest, ListClustersRequest},
    tool,
};

use crate::{
    CONCURRENCY, HEADROOM, durable,
    meter::{Database, Metered},
    report::{Report, Samples, Target},
    scale::CLUSTERS,
};

const SECONDS: u64 = 4;

pub async fn list_clusters(report: &mut Report, s: &Scenario, service: &Metered, runs: usize) {
    let (mut headroom, mut kubectl, mut requests) = (Samples::default(), Samples::default(), 0.0);
    for _ in 0..runs {
        let about_objects = async || service.requests("").await - service.requests("verb=\"discover\"").await;
        let (before, started) = (about_objects().await, Instant::now());
        let (mut request, mut count) = (ListClustersRequest { page_size: 1000, ..Default::default() }, 0);
        loop {
            let page = service.client().list_clusters(request.clone()).await.unwrap().into_inner();
            count += page.clusters.len();
            request.page_token = page.next_page_token;
            if request.page_token.is_empty() {
                break;
            }
        }
        headroom.push(started.elapsed().as_secs_f64());
        requests += about_objects().await - before;
        assert!(count >= CLUSTERS, "listed {count} clusters");

        let started = Instant::now();
        s.run("kubectl", &["get", "sts,pvc", "-A", "-o", "json"]).await.ok();
        kubectl.push(started.elapsed().as_secs_f64());
    }
    let faster = (kubectl.over(&headroom), "x faster");
    report.row(
        "ListClusters, all pages of 10,000",
        &headroom.show("s"),
        &format!("kubectl {}", kubectl.show("s")),
        faster,
        Target::AtLeast(50.0),
    );
    report.row("the same: requests for objects", "", "", (requests, ""), Target::AtMost(0.0));
}

/// Each call asks for one of 100,000 copies of a real plan, at random.
pub async fn get_plan(report: &mut Report, runs: usize) {
    const PLANS: u32 = 100_000;
    let s = &Scenario::named(&durable(Options::default()).await, HEADROOM, "get").await;
    s.statefulset(StatefulSet::new("db").replicas(3).volume("data", "10Gi")).await;
    let service = Metered::start(s.service()).await;
    service.succeeded(&service.resize("db", "15Gi").await).await;
    let mut database = Database::of(s).await;
    let copies = "INSERT INTO plans SELECT (jsonb_populate_record(plans, jsonb_build_object('id', lpad(n::text, 32, '0')))).*
                  FROM plans, generate_series(1, $1) n";
    sqlx::query(copies).bind(i64::from(PLANS)).execute(&mut database.0).await.unwrap();
    database.settle().await;

    // The columns are taken from the server, so that they are the very ones that GetPlan reads.
    let last = "SELECT query FROM pg_stat_activity WHERE application_name = 'headroom' AND query LIKE 'SELECT id,% FROM plans WHERE id = ANY%'";
    let id = |number: u32| format!("00000000-0000-0000-0000-{number:012}");
    // Postgres shows only a connection's last statement, and the service may have sent another since.
    let statement: String = sandbox::eventually("GetPlan's statement", || async {
        let mut database = Database::of(s).await;
        service.plan(&id(1)).await;
        sqlx::query_scalar(last).fetch_optional(&mut database.0).await.unwrap()
    })
    .await;
    let select = statement.split_once(" WHERE ").unwrap().0;
    let script = s.sandbox.directory("pgbench").join("get_plan.sql");
    std::fs::write(
        &script,
        format!("\\set n random(1, {PLANS})\n{select} WHERE id = lpad(:n, 32, '0')::uuid;"),
    )
    .unwrap();

    let (mut headroom, mut pgbench) = (Samples::default(), Samples::default());
    for _ in 0..runs {
        let end = Instant::now() + Duration::from_secs(SECONDS);
        let callers = (0..CONCURRENCY).map(|_| {
            let mut client = service.client();
            tokio::spawn(async move {
                let mut calls = 0.0;
                while Instant::now() < end {
                    client.get_plan(GetPlanRequest { id: id(fastrand::u32(1..=PLANS)) }).await.unwrap();
                    calls += 1.0;
                }
                calls
            })
        });
        headroom
            .push(futures::future::try_join_all(callers).await.unwrap().iter().sum::<f64>() / SECONDS as f64);

        let mut command = s.sandbox.command(tool("pgbench").await);
        command.args([
            "-n",
            "-M",
            "prepared",
            "-j",
            "2",
            "-c",
            &CONCURRENCY.to_string(),
            "-T",
            &SECONDS.to_string(),
        ]);
        command.arg("-f").arg(&script).arg(&s.database_url);
        let output = Output::of(command).await.ok();
        pgbench.push(output.split_once("tps = ").unwrap().1.split(' ').next().unwrap().parse().unwrap());
    }
    report.ratio("GetPlan, 32 callers", &headroom, ("pgbench", &pgbench), "/s", Target::AtLeast(0.5));
}
