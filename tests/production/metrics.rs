//! Metrics and probes.

use std::collections::BTreeSet;

use sandbox::{CHART, Port, Resizer, Scenario, Service, ServiceBuilder, until};
use serde_json::json;

use crate::{HEADROOM, callers::*, scenario};

/// A service's HTTP port.
pub struct Http(pub Port);

pub async fn serve(service: ServiceBuilder) -> (Service, Http) {
    let port = Port::reserve();
    (service.args(&["--metrics-listen", &port.to_string()]).start().await, Http(port))
}

impl Http {
    async fn get(&self, path: &str) -> reqwest::Result<reqwest::Response> {
        reqwest::Client::builder().no_proxy().build()?.get(format!("http://{}{path}", self.0)).send().await
    }

    pub async fn status(&self, path: &str) -> Option<u16> {
        self.get(path).await.ok().map(|answer| answer.status().as_u16())
    }

    async fn text(&self) -> String {
        self.get("/metrics").await.unwrap().error_for_status().unwrap().text().await.unwrap()
    }

    /// The value of a series, spelled with all its labels.
    pub async fn value(&self, series: &str) -> Option<f64> {
        self.text().await.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok())
    }

    pub async fn reaches(&self, series: &str, value: f64) {
        until(&format!("{series} to be {value}"), || async { self.value(series).await == Some(value) }).await;
    }
}

#[tokio::test]
async fn metrics_follow_calls_plans_and_waits_and_name_nothing_that_a_caller_chose() {
    let s = scenario().await;
    s.resizer("*", Resizer::Absent);
    let (service, http) = serve(s.service()).await;
    http.reaches(r#"headroom_plans{state="SUCCEEDED"}"#, 0.0).await;

    service.send(service.request("made-up-name", "15Gi")).await.unwrap_err();
    let plan = service.resize("db", "15Gi").await;
    http.reaches(r#"headroom_plans{state="WAITING"}"#, 1.0).await;
    until("a wait to show under its reason, and to age", || async {
        let Some(waiting) = service.plan(&plan.id).await.waiting else { return false };
        http.value(&format!(r#"headroom_oldest_wait_seconds{{reason="{}"}}"#, waiting.reason)).await
            >= Some(1.0)
    })
    .await;

    s.resizer("*", Resizer::Working);
    succeeded(&without_token(service.channel()), &plan).await;
    http.reaches(r#"headroom_plans{state="SUCCEEDED"}"#, 1.0).await;
    for series in [
        r#"headroom_rpcs_total{method="ResizeVolume",code="OK"}"#,
        r#"headroom_rpcs_total{method="ResizeVolume",code="NOT_FOUND"}"#,
        r#"headroom_rpcs_total{method="WatchPlan",code="OK"}"#,
        r#"headroom_outside_calls_total{system="kubernetes",verb="delete",outcome="ok"}"#,
    ] {
        http.reaches(series, 1.0).await;
    }
    let text = http.text().await;
    assert!(
        text.contains(r#"system="postgres""#) && !text.contains("headroom_oldest_wait_seconds{"),
        "{text}"
    );
    for chosen in [s.namespace(), "made-up-name", "data-db-0", &plan.id] {
        assert!(!text.contains(chosen), "{chosen} is in:\n{text}");
    }
}

#[tokio::test]
async fn a_statefulset_that_cannot_be_put_back_is_counted_as_missing() {
    let s = scenario().await;
    let rule = s.refuse("statefulsets", "request.operation == 'CREATE' && !request.dryRun", "not now").await;
    let (service, http) = serve(s.service()).await;
    http.reaches("headroom_statefulsets_missing", 0.0).await;
    let plan = service.resize("db", "15Gi").await;
    service.waiting(&plan, "CREATE_REFUSED").await;
    http.reaches("headroom_statefulsets_missing", 1.0).await;
    s.lift(&rule).await;
    service.succeeded(&plan).await;
    http.reaches("headroom_statefulsets_missing", 0.0).await;
}

#[tokio::test]
async fn readiness_follows_postgres_from_the_start_and_liveness_does_not() {
    let s = Scenario::new(HEADROOM).await;
    let postgres = s.sandbox.private_postgres().await;
    let url = postgres.create_database().await;
    postgres.stop();
    let http = Http(Port::reserve());
    let service = s.service().database_url(&url).args(&["--metrics-listen", &http.0.to_string()]).spawn();

    for _at_the_start_and_later in 0..2 {
        until("not ready", || async { http.status("/readyz").await == Some(503) }).await;
        assert_eq!(http.status("/livez").await, Some(200));
        assert_eq!(http.value("headroom_ready").await, Some(0.0));
        until("no stale figures", || async { http.value("headroom_statefulsets_missing").await.is_none() })
            .await;
        postgres.restart().await;
        until("ready", || async { http.status("/readyz").await == Some(200) }).await;
        service.await_serving().await;
        http.reaches("headroom_statefulsets_missing", 0.0).await;
        postgres.stop();
    }
}

#[tokio::test]
async fn a_replica_whose_caches_cannot_fill_is_alive_and_not_ready() {
    let s = Scenario::new(HEADROOM).await;
    // A role for some other namespace: it can tell which Kubernetes this is, and cannot list here.
    let elsewhere = s.service().chart_value("namespaces", json!(["default"]));
    let http = Http(Port::reserve());
    let service = elsewhere.args(&["--metrics-listen", &http.0.to_string()]).spawn();
    until("a refused list to be logged", || async { service.log().contains("forbidden") }).await;
    assert_eq!((http.status("/readyz").await, http.status("/livez").await), (Some(503), Some(200)));
    assert!(!service.is_serving().await);
}

#[tokio::test]
async fn real_prometheus_scrapes_it_and_can_answer_every_panel_and_alert() {
    let s = scenario().await;
    s.resizer("*", Resizer::Absent);
    let (service, http) = serve(s.service()).await;
    service.await_plan(&service.resize("db", "15Gi").await, "a wait", |plan| plan.waiting.is_some()).await;

    let target = json!({"targets": [http.0.to_string()], "labels": {"namespace": "here"}});
    let config = json!({"scrape_configs": [{"job_name": "headroom", "scrape_interval": "1s", "static_configs": [target]}]});
    let web = Http(Port::reserve());
    let mut command = s.command("prometheus").await;
    command.args([
        "--config.file",
        &s.file("prometheus.yaml", config.to_string()),
        "--web.listen-address",
        &web.0.to_string(),
    ]);
    let _prometheus = s.sandbox.spawn("prometheus", command);
    let has_data = async |query: &str| {
        let url = reqwest::Url::parse_with_params("http://unused/api/v1/query", [("query", query)]).unwrap();
        let Ok(answer) = web.get(&format!("{}?{}", url.path(), url.query().unwrap())).await else {
            return false;
        };
        answer.json::<serde_json::Value>().await.is_ok_and(|answer| answer["data"]["result"][0].is_object())
    };

    let read = |name: &str| std::fs::read_to_string(format!("{CHART}/files/{name}")).unwrap();
    let dashboard: serde_json::Value = serde_json::from_str(&read("dashboard.json")).unwrap();
    let panels = dashboard["panels"]
        .as_array()
        .unwrap()
        .iter()
        .map(|panel| panel["targets"][0]["expr"].as_str().unwrap());
    let mut queries: BTreeSet<_> =
        panels.map(|query| query.replace("$namespace", "here").replace("$__rate_interval", "1m")).collect();
    // This service has no certificate; the rendered one is asked for that series.
    let alerts = read("alerts.yaml").replace("headroom_certificate_expiry_timestamp_seconds", "");
    let words = alerts.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    queries.extend(words.filter(|word| word.starts_with("headroom_")).map(String::from));
    assert!(queries.len() > 15, "{queries:?}");
    for query in queries {
        until(&format!("data for {query}"), || has_data(&query)).await;
    }
}
