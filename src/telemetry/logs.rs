//! What is logged, and the JSON line that it becomes.

use std::{
    collections::BTreeMap,
    fmt,
    io::{IsTerminal, Write},
};

use opentelemetry::trace::TraceContextExt;
use serde_json::Value;
use tracing::{
    Event, Level, Metadata, Subscriber,
    field::{Field, Visit},
    span::{Attributes, Id, Record},
};
use tracing_subscriber::{Layer, filter::filter_fn, layer::Context, registry::LookupSpan};

use super::LogArgs;

/// Libraries whose warnings quote what they could not read: a response body, which may be a saved
/// StatefulSet or a token review, and parts of the database URL.
const INDISCREET: [&str; 2] = ["kube_client", "sqlx_postgres::options"];

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Format {
    Json,
    Text,
}

pub fn layer<S>(args: &LogArgs) -> impl Layer<S>
where
    S: Subscriber + for<'a> LookupSpan<'a>,
{
    let terminal = std::io::stderr().is_terminal();
    let layer = match args.log_format.unwrap_or(if terminal { Format::Text } else { Format::Json }) {
        Format::Json => JsonLines.boxed(),
        Format::Text => tracing_subscriber::fmt::layer()
            .with_writer(std::io::stderr)
            .with_ansi(terminal)
            .with_target(false)
            .boxed(),
    };
    let level = args.log_level;
    layer.with_filter(filter_fn(move |metadata| is_logged(metadata, level)))
}

fn is_ours(metadata: &Metadata<'_>) -> bool {
    metadata.target().starts_with(env!("CARGO_CRATE_NAME"))
}

pub fn is_traced(metadata: &Metadata<'_>) -> bool {
    is_ours(metadata) && *metadata.level() <= Level::INFO
}

fn is_logged(metadata: &Metadata<'_>, level: Level) -> bool {
    if metadata.is_span() {
        // At any level, or a warning would lose its plan's id.
        is_traced(metadata)
    } else if is_ours(metadata) {
        *metadata.level() <= level
    } else {
        // Below warnings, HTTP and AWS libraries print headers, and with them credentials.
        *metadata.level() <= level.min(Level::WARN)
            && !INDISCREET.iter().any(|target| metadata.target().starts_with(target))
    }
}

/// One flat object: the fields of the event and of the spans around it, and the trace's id.
/// Every call has a span and few log anything, so a span's fields are kept and not yet formatted.
struct JsonLines;

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for JsonLines {
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        let mut fields = Fields::default();
        attributes.record(&mut fields);
        if let Some(span) = context.span(id) {
            span.extensions_mut().replace(fields);
        }
    }

    fn on_record(&self, id: &Id, values: &Record<'_>, context: Context<'_, S>) {
        if let Some(span) = context.span(id)
            && let Some(fields) = span.extensions_mut().get_mut::<Fields>()
        {
            values.record(fields);
        }
    }

    fn on_event(&self, event: &Event<'_>, context: Context<'_, S>) {
        let mut line = Fields::default();
        for span in context.event_scope(event).into_iter().flat_map(|scope| scope.from_root()) {
            line.0.extend(span.extensions().get::<Fields>().into_iter().flat_map(|fields| fields.0.clone()));
        }
        event.record(&mut line);

        line.set("time", format!("{:.3}", jiff::Timestamp::now()));
        line.set("level", event.metadata().level().as_str());
        line.set("target", event.metadata().target());
        let trace = opentelemetry::Context::map_current(|context| context.span().span_context().clone());
        if trace.is_valid() {
            line.set("trace_id", trace.trace_id().to_string());
            line.set("span_id", trace.span_id().to_string());
        }
        if let Ok(mut text) = serde_json::to_vec(&line.0) {
            text.push(b'\n');
            std::io::stderr().write_all(&text).ok();
        }
    }
}

#[derive(Default)]
struct Fields(BTreeMap<&'static str, Value>);

impl Fields {
    fn set(&mut self, name: &'static str, value: impl Into<Value>) {
        if !name.starts_with("otel.") {
            self.0.insert(name, value.into());
        }
    }
}

impl Visit for Fields {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.set(field.name(), format!("{value:?}"));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.set(field.name(), value);
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.set(field.name(), value);
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.set(field.name(), value);
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        self.set(field.name(), value);
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.set(field.name(), value);
    }
}
