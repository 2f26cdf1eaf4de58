//! The plain HTTP port: `/metrics`, `/readyz` and `/livez`.

use std::time::Duration;

use axum::{Router, routing::get, serve::Listener};
use http::{StatusCode, header::CONTENT_TYPE};
use hyper::server::conn::http1;
use hyper_util::{rt::TokioIo, service::TowerToHyperService};
use tokio::net::TcpListener;

use super::{PlanGauges, metrics};

/// This port asks for no credentials, so however often it is scraped, Postgres is asked this seldom.
const GAUGES_KEPT: Duration = Duration::from_secs(1);
const GAUGES_TIMEOUT: Duration = Duration::from_secs(5);
/// A connection carries one request. Clients that never finish theirs would use up the file descriptors.
const CONNECTION_DEADLINE: Duration = Duration::from_secs(15);
const OPENMETRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// Serves until the process ends. `gauges` reads the figures that come from Postgres.
pub async fn serve_http<F, Gauges>(mut listener: TcpListener, gauges: F)
where
    F: Fn() -> Gauges + Clone + Send + Sync + 'static,
    Gauges: Future<Output = Option<PlanGauges>> + Send,
{
    let kept = moka::future::Cache::builder().time_to_live(GAUGES_KEPT).build();
    let scrape = move || async move {
        let read = async { tokio::time::timeout(GAUGES_TIMEOUT, gauges()).await.ok().flatten() };
        let plans: Option<PlanGauges> = kept.get_with((), read).await;
        let text = metrics::render(plans.as_ref()).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
        Ok::<_, StatusCode>(([(CONTENT_TYPE, OPENMETRICS)], text))
    };
    let routes = Router::new()
        .route("/metrics", get(scrape))
        .route("/readyz", get(readiness))
        // A restart mends neither Postgres nor Kubernetes, so liveness follows neither.
        .route("/livez", get(async || "alive\n"));
    loop {
        let (socket, _) = Listener::accept(&mut listener).await;
        let (socket, service) = (TokioIo::new(socket), TowerToHyperService::new(routes.clone()));
        let connection = http1::Builder::new().keep_alive(false).serve_connection(socket, service);
        tokio::spawn(tokio::time::timeout(CONNECTION_DEADLINE, connection));
    }
}

async fn readiness() -> (StatusCode, &'static str) {
    if metrics::is_ready() {
        (StatusCode::OK, "ready\n")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "not ready; the log says why\n")
    }
}
