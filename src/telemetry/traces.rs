//! Traces: their export over OTLP, and the `traceparent` that carries one across a restart.

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock},
    time::{Duration, SystemTime},
};

use anyhow::{Context as _, bail};
use opentelemetry::{
    Context, KeyValue,
    propagation::TextMapPropagator,
    trace::{Span as _, SpanKind, Status, TraceContextExt, Tracer, TracerProvider},
};
use opentelemetry_otlp::{SpanExporter, WithTonicConfig};
use opentelemetry_sdk::{
    Resource,
    error::OTelSdkResult,
    propagation::TraceContextPropagator,
    trace::{SdkTracer, SdkTracerProvider, SpanData, SpanExporter as Export},
};
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tonic::transport::ClientTlsConfig;
use tracing::Subscriber;
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::{Layer, registry::LookupSpan};

use super::{Outcome, System};

const NAME: &str = "headroom";
const HEADER: &str = "traceparent";

/// Set only while spans are exported.
static EXPORTING: OnceLock<SdkTracer> = OnceLock::new();

/// Without a collector, spans still get ids, which tie a plan's log lines together.
pub fn provider() -> anyhow::Result<SdkTracerProvider> {
    let mut resource =
        Resource::builder().with_attribute(KeyValue::new("service.version", env!("CARGO_PKG_VERSION")));
    let named = variable("OTEL_SERVICE_NAME").is_some()
        || variable("OTEL_RESOURCE_ATTRIBUTES").is_some_and(|list| list.contains("service.name="));
    if !named {
        resource = resource.with_service_name(NAME);
    }
    let resource = resource.build();
    let builder = SdkTracerProvider::builder().with_resource(resource.clone());
    let Some(first) = exporter(&resource)? else { return Ok(builder.build()) };
    let exporter =
        Reconnecting { current: Mutex::new(Arc::new(first)), resource, runtime: Handle::current() };
    // The batch has a thread of its own and a bounded queue, which drops spans when it is full.
    let provider = builder.with_batch_exporter(exporter).build();
    EXPORTING.get_or_init(|| provider.tracer(NAME));
    Ok(provider)
}

/// Makes a new exporter after each failure. The one for gRPC gives up on an export in time, but would
/// send the next over the same silent connection.
#[derive(Debug)]
struct Reconnecting {
    current: Mutex<Arc<SpanExporter>>,
    resource: Resource,
    runtime: Handle,
}

impl Export for Reconnecting {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let current = self.current.lock().clone();
        current.export(batch).await.inspect_err(|_| {
            let _in_runtime = self.runtime.enter();
            if let Ok(Some(fresh)) = exporter(&self.resource) {
                *self.current.lock() = Arc::new(fresh);
            }
        })
    }
}

fn exporter(resource: &Resource) -> anyhow::Result<Option<SpanExporter>> {
    let endpoint = otlp_variable("ENDPOINT");
    let wanted = match variable("OTEL_TRACES_EXPORTER").as_deref() {
        None => endpoint.is_some(),
        Some("otlp") => true,
        Some("none") => false,
        Some(other) => bail!("OTEL_TRACES_EXPORTER is {other:?}; Headroom knows otlp and none"),
    };
    if !wanted || variable("OTEL_SDK_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true")) {
        return Ok(None);
    }
    let builder = SpanExporter::builder();
    let exporter = match otlp_variable("PROTOCOL").as_deref() {
        None | Some("http/protobuf") => builder.with_http().build(),
        // Left alone, the exporter would trust no certificate authority at all.
        Some("grpc") if endpoint.is_some_and(|url| !url.starts_with("http://")) => {
            builder.with_tonic().with_tls_config(ClientTlsConfig::new().with_native_roots()).build()
        }
        Some("grpc") => builder.with_tonic().build(),
        Some(other) => {
            bail!("OTEL_EXPORTER_OTLP_PROTOCOL is {other:?}; Headroom knows grpc and http/protobuf")
        }
    };
    let mut exporter = exporter.context("the OTEL_EXPORTER_OTLP_ variables do not describe a collector")?;
    exporter.set_resource(resource);
    Ok(Some(exporter))
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn otlp_variable(name: &str) -> Option<String> {
    variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}"))
        .or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
}

pub fn layer<S>(provider: &SdkTracerProvider) -> impl Layer<S> + use<S>
where
    S: Subscriber + for<'a> LookupSpan<'a>,
{
    tracing_opentelemetry::layer()
        .with_tracer(provider.tracer(NAME))
        .with_location(false)
        .with_threads(false)
        .with_target(false)
        .with_tracked_inactivity(false)
}

/// The W3C `traceparent` of the current span.
pub fn traceparent() -> Option<String> {
    let mut headers = HashMap::new();
    TraceContextPropagator::new().inject_context(&tracing::Span::current().context(), &mut headers);
    headers.remove(HEADER)
}

/// Makes `span` a child of the span that `traceparent` names. Call it before `span` is first
/// entered. A malformed `traceparent` is ignored, as the W3C asks.
pub fn continue_trace(span: &tracing::Span, traceparent: &str) {
    let headers = HashMap::from([(HEADER.to_owned(), traceparent.to_owned())]);
    let parent = TraceContextPropagator::new().extract_with_context(&Context::new(), &headers);
    if parent.has_active_span()
        && let Err(error) = span.set_parent(parent)
    {
        tracing::debug!(%error, "a span starts a trace of its own");
    }
}

pub fn outside_call(system: System, verb: &'static str, outcome: Outcome, took: Duration) {
    let Some(tracer) = EXPORTING.get() else { return };
    // Polls and watches belong to no call and no plan; each would be a trace of one span.
    if !Context::map_current(|context| context.span().span_context().is_sampled()) {
        return;
    }
    let now = SystemTime::now();
    let mut span = tracer
        .span_builder(format!("{} {verb}", <&str>::from(system)))
        .with_kind(SpanKind::Client)
        .with_start_time(now.checked_sub(took).unwrap_or(now))
        .with_attributes([KeyValue::new("outcome", <&str>::from(outcome))])
        .start(tracer);
    if outcome == Outcome::Unknown {
        span.set_status(Status::error("no clear answer"));
    }
    span.end_with_timestamp(now);
}

#[cfg(test)]
mod tests {
    use tracing_subscriber::layer::SubscriberExt;

    use super::*;

    fn traceparent_under(parent: &str) -> String {
        let provider = SdkTracerProvider::builder().build();
        tracing::subscriber::with_default(tracing_subscriber::registry().with(layer(&provider)), || {
            let span = tracing::info_span!("step");
            continue_trace(&span, parent);
            span.in_scope(traceparent).unwrap()
        })
    }

    #[test]
    fn a_continued_span_keeps_the_trace_and_has_an_id_of_its_own() {
        let child = traceparent_under("00-5b8aa5a2d2c872e8321cf37308d69df2-051581bf3cb55c13-01");
        assert!(child.starts_with("00-5b8aa5a2d2c872e8321cf37308d69df2-"), "{child}");
        assert!(!child.contains("051581bf3cb55c13"), "{child}");
    }

    #[test]
    fn a_malformed_traceparent_starts_a_new_trace() {
        for parent in ["", "nonsense", "00-5b8aa5a2d2c872e8321cf37308d69df2-0000000000000000-01", "00-é-é-01"]
        {
            let child = traceparent_under(parent);
            assert_eq!(child.len(), 55, "{child}");
            assert!(!child.contains("5b8aa5a2"), "{child}");
        }
    }
}
