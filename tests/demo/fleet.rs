//! A few lifelike clusters, and what Headroom makes of them.

use sandbox::{Claim, Fill, StatefulSet, bytes_at, until};
use serde_json::json;

use crate::stage::{Stage, heading};

fn running(name: &str, image: &str, replicas: i32) -> StatefulSet {
    let containers = json!([{"name": "main", "image": image}]);
    StatefulSet::new(name)
        .replicas(replicas)
        .with(json!({"spec": {"template": {"spec": {"containers": containers}}}}))
}

pub async fn seed(stage: &Stage) {
    let (shop, analytics) = (&stage.shop, stage.namespace("analytics").await);
    let warehouse = running("warehouse", "clickhouse/clickhouse-server:25.8", 2);
    tokio::join!(
        shop.statefulset(running("orders-db", "postgres:17", 3).volume("pgdata", "10Gi")),
        shop.statefulset(running("cache", "valkey/valkey:8", 2).volume("data", "4Gi")),
        shop.claim(Claim::new("invoices", "50Gi").class("fixed")),
        analytics.statefulset(warehouse.volume("data", "500Gi").volume("logs", "20Gi")),
    );

    for (claim, fill) in [("pgdata-orders-db-0", Fill::new(9.1, 10.0)), ("data-cache-0", Fill::new(1.2, 4.0))]
    {
        stage.prometheus.report(claim, fill).await;
    }

    // Someone once grew a single claim by hand.
    analytics
        .patch("pvc", "logs-warehouse-0", json!({"spec": {"resources": {"requests": {"storage": "40Gi"}}}}))
        .await;
    let grown = |claim: &_| bytes_at(claim, "/status/capacity/storage") == 40 * sandbox::GI;
    analytics.await_object("pvc", "logs-warehouse-0", grown).await;
    until("Headroom to see the fleet", || async { stage.service.clusters().await.len() >= 3 }).await;
}

pub async fn show(stage: &Stage) {
    heading("The fleet");
    stage.run("kubectl headroom list -A").await.ok();

    heading("What cannot work is refused before anything changes");
    stage.run("kubectl headroom resize orders-db 15 --yes").await.failed();
    stage.run("kubectl headroom resize invoices 80Gi --yes").await.failed();
}
