//! Seeing inside the service: logs, traces, metrics and probes.
//!
//! Everything here only observes. A failure of any of it must never fail or slow a resize.

mod http;
mod logs;
mod metrics;
mod rpc;
mod traces;

use std::time::Duration;

use anyhow::Context;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing::Level;
use tracing_subscriber::{Layer, filter::filter_fn, layer::SubscriberExt};

pub use self::{
    http::serve_http,
    metrics::{
        Delivery, Outcome, PlanGauges, System, count_notifications, growth_pass, review_answered,
        set_certificate_expiry, set_ready, set_source_drift,
    },
    rpc::{ObserveLayer, call_is_about, storage_method},
    traces::{continue_trace, traceparent},
};

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Logs")]
pub struct LogArgs {
    /// The least severe of Headroom's own messages to log: error, warn, info, debug or trace
    #[arg(long, env = "HEADROOM_LOG_LEVEL", default_value = "info", value_name = "LEVEL")]
    log_level: Level,

    /// How to write logs, which go to standard error [default: text on a terminal, else json]
    #[arg(long, env = "HEADROOM_LOG_FORMAT", value_name = "FORMAT")]
    log_format: Option<logs::Format>,
}

/// Holds the spans that have not been exported yet.
pub struct Telemetry(SdkTracerProvider);

/// Starts logs and traces for the process. Needs a Tokio runtime and a rustls provider.
pub fn init(args: &LogArgs) -> anyhow::Result<Telemetry> {
    let provider = traces::provider()?;
    let spans = traces::layer(&provider).with_filter(filter_fn(logs::is_traced));
    let subscriber = tracing_subscriber::registry().with(spans).with(logs::layer(args));
    tracing::subscriber::set_global_default(subscriber).context("cannot start logging")?;
    Ok(Telemetry(provider))
}

impl Telemetry {
    /// Exports what is left, giving up soon so that a dead collector cannot hold up a restart.
    pub async fn flush(self) {
        let flushed =
            tokio::task::spawn_blocking(move || self.0.shutdown_with_timeout(Duration::from_secs(2)));
        if let Ok(Err(error)) = flushed.await {
            tracing::warn!(%error, "the last spans were not exported");
        }
    }
}

/// Records a finished call to another system, as metrics and as a span under the current one.
pub fn outside_call(system: System, verb: &'static str, outcome: Outcome, took: Duration) {
    metrics::outside_call(system, verb, outcome, took);
    traces::outside_call(system, verb, outcome, took);
}
