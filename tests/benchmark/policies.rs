//! Passes of one ClusterGrowthPolicy over the fleet of `scale`, with a real Prometheus that holds the last
//! hour of every claim at one sample a minute. Every volume is filling, a few of them quickly, and none is due.

use std::time::{Duration, Instant};

use sandbox::{Fill, Prometheus, Scenario};
use serde_json::json;

use crate::{
    meter::Metered,
    report::{Report, Samples, Target},
};

/// Longer than any answer of Prometheus is reused, so that each pass pays for its own.
const INTERVAL: &str = "15s";
/// One cluster in so many gains 12% of its disk an hour. The others gain 5% a day.
const BURSTING: usize = 500;

/// `places` are the clusters' namespaces and names.
pub async fn run(report: &mut Report, s: &Scenario, runs: usize, places: &[(String, String)]) {
    let (prometheus, ()) = tokio::join!(Prometheus::start(s), s.install_policies());
    eprintln!("giving Prometheus the figures of {} claims", 3 * places.len());
    let fill = Fill::new(5.0, 10.0);
    let places = Vec::from_iter(places.iter().enumerate());
    for some in places.chunks(100) {
        let claims = some.iter().flat_map(|&(index, (namespace, name))| {
            let fill = fill.gaining(if index % BURSTING == 0 { 1.2 } else { 0.02 });
            (0..3).map(move |it| (namespace, format!("data-{name}-{it}"), fill))
        });
        let of = |(namespace, claim, fill): (&String, String, Fill)| {
            fill.series(&[("namespace", namespace), ("persistentvolumeclaim", &claim)], -52..=6)
        };
        prometheus.write(claims.flat_map(of).collect()).await;
    }
    let spec = json!({"maxSize": "1Ti", "namespaceSelector": {"matchExpressions": [
        {"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": [s.namespace()]},
    ]}});
    s.create(json!({"apiVersion": "headroom.io/v1", "kind": "ClusterGrowthPolicy", "metadata": {"name": "all"}, "spec": spec})).await;

    let started = Instant::now();
    let service =
        Metered::start(prometheus.connect(s.service()).args(&["--growth-interval", INTERVAL])).await;
    let (mut seconds, mut queries) = (Samples::default(), Samples::default());
    let (mut passes, mut asked) = (0.0, 0.0);
    for _ in 0..=runs {
        while service.metric("headroom_growth_passes_total").await == passes {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        passes += 1.0;
        seconds.push(service.metric("headroom_growth_pass_duration_seconds").await);
        let before = std::mem::replace(&mut asked, queries_so_far(&prometheus).await);
        if passes > 1.0 {
            queries.push(asked - before);
            continue;
        }
        let measure = "With a policy over 10,000 clusters, from the start to the end of the first pass";
        report.row(
            measure,
            &format!("{asked} queries"),
            "",
            (started.elapsed().as_secs_f64(), " s"),
            Target::None,
        );
    }
    let status = s.get("ClusterGrowthPolicy", "all").await["status"].take();
    assert!(
        status["volumes"] == places.len() && status["summary"] == "OK",
        "not every volume was judged: {status:#}"
    );

    let most = |samples: &Samples| samples.0.iter().copied().fold(0.0, f64::max);
    let slowest = (most(&seconds), " s");
    report.row(
        "A policy's pass over 10,000 clusters: the slowest",
        &seconds.show("s"),
        "",
        slowest,
        Target::AtMost(5.0),
    );
    report.row(
        "the same: most queries to Prometheus in one pass",
        &queries.show(""),
        "",
        (most(&queries), ""),
        Target::AtMost(18.0),
    );
    report.row(
        "the same: peak memory",
        "",
        "",
        (service.peak_memory().round(), " MiB"),
        Target::AtMost(200.0),
    );
    s.run("kubectl", &["delete", "crd", "growthpolicies.headroom.io", "clustergrowthpolicies.headroom.io"])
        .await
        .ok();
}

/// By Prometheus's own count.
async fn queries_so_far(prometheus: &Prometheus) -> f64 {
    let metrics = prometheus.get("/metrics").await.unwrap();
    let is_query =
        |line: &&str| line.starts_with("prometheus_http_requests_total{") && line.contains("/api/v1/query");
    metrics
        .lines()
        .filter(is_query)
        .map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap())
        .sum()
}
