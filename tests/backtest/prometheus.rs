//! Days of history in a real Prometheus, and the ways of Thanos and Mimir in a stand-in.

use std::collections::HashMap;

use axum::{
    Router,
    extract::RawQuery,
    http::{HeaderMap, StatusCode},
};
use sandbox::{Fill, Prometheus, Scenario, StatefulSet};
use serde_json::{Value, json};

use crate::{GI, HEADROOM, growths, run};

#[tokio::test]
async fn days_of_history_give_the_service_its_trend_and_the_backtest_its_series() {
    let s = Scenario::new(HEADROOM).await;
    let db = s.statefulset(StatefulSet::new("db").volume("data", "100Gi"));
    let (prometheus, ..) = tokio::join!(Prometheus::start(&s), s.install_policies(), db);
    let labels = |claim| [("namespace", s.namespace()), ("persistentvolumeclaim", claim)];
    let minutes = || (-6 * 1440..=9).step_by(3);
    let mut series = Fill::new(80.0, 100.0).gaining(2.0 / 24.0).series(&labels("data-db-0"), minutes());
    series.extend(Fill::new(10.0, 100.0).series(&labels("data-db-1"), minutes()));
    prometheus.write(series).await;

    s.policy("all", json!({"maxSize": "1Ti", "stepLasts": "240h"})).await;
    let service = prometheus.connect(s.service()).args(&["--growth-interval", "1s"]).start().await;
    // Only the daily peaks can make it last ten days: (90Gi + 20Gi) / 0.9.
    service.await_growth("db", "a trend", |growth| format!("{growth:?}").contains("grow to 123Gi")).await;

    let backtest = async |claims: &[&str]| {
        let args =
            ["-n", s.namespace(), "--size", "80Gi", "--max-size", "1Ti", "--since", "40d", "-o", "json"];
        prometheus.connect(s.service()).args(&args).args(claims).run(&["backtest"]).await
    };
    let report: Value =
        serde_json::from_str(&backtest(&["--claim=data-db-1", "--claim=data-db-0"]).await.ok()).unwrap();
    // From 68Gi, it takes two days to reach 90% of 80Gi.
    let (second, size) = growths(&report)[0];
    assert!(second.abs_diff(2 * 86_400) <= 900 && size == 84 * GI, "{report:#}");
    let error = backtest(&["--claim", "x\"} or {a=\"\\"]).await.failed();
    assert!(error.contains("Prometheus has no kubelet_volume_stats_used_bytes"), "{error}");
}

#[tokio::test(flavor = "multi_thread")]
async fn the_tenant_is_sent_and_a_partial_answer_counts_as_none() {
    let answer = async |headers: HeaderMap, RawQuery(query): RawQuery| {
        let url = reqwest::Url::parse(&format!("query:?{}", query.unwrap())).unwrap();
        assert_eq!(url.query_pairs().collect::<HashMap<_, _>>()["partial_response"], "false");
        let warnings = match headers.get("x-scope-orgid").map(|tenant| tenant.as_bytes()) {
            None => return (StatusCode::UNAUTHORIZED, "no org id".into()),
            Some(b"whole") => json!([]),
            Some(_) => json!(["store 3 is down"]),
        };
        let result =
            json!([{"metric": {}, "values": [[1.7e9, "1"], [1.7e9 + 300.0, (95 * GI).to_string()]]}]);
        (
            StatusCode::OK,
            json!({"status": "success", "data": {"result": result}, "warnings": warnings}).to_string(),
        )
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, Router::new().fallback(answer)).into_future());

    let as_tenant = |tenant| {
        let claim = ["-n", "shop", "--claim", "data", "--size", "100Gi", "--max-size", "1Ti"];
        run(&[&claim[..], &["--prometheus-url", &url, "--prometheus-tenant", tenant]].concat(), "")
    };
    assert!(as_tenant("whole").unwrap().contains("2023-11-14 22:18"));
    assert!(as_tenant("other").unwrap_err().contains("may be partial: store 3 is down"));
    assert!(as_tenant("").unwrap_err().contains("--prometheus-tenant"));
}
