//! What is logged, and the JSON line that it becomes.

use std::{fmt, io::IsTerminal};

use opentelemetry::trace::TraceContextExt;
use serde_json::{Map, Value};
use tracing::{
    Event, Level, Metadata, Subscriber,
    field::{Field, Visit},
};
use tracing_subscriber::{
    Layer,
    filter::filter_fn,
    fmt::{
        FmtContext, FormatEvent, FormattedFields,
        format::{JsonFields, Writer},
    },
    registry::LookupSpan,
};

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
    let plain = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_ansi(terminal);
    let layer = match args.log_format.unwrap_or(if terminal { Format::Text } else { Format::Json }) {
        Format::Json => plain.fmt_fields(JsonFields::new()).event_format(JsonLine).boxed(),
        Format::Text => plain.with_target(false).boxed(),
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
struct JsonLine;

impl<S> FormatEvent<S, JsonFields> for JsonLine
where
    S: Subscriber + for<'a> LookupSpan<'a>,
{
    fn format_event(
        &self,
        context: &FmtContext<'_, S, JsonFields>,
        mut writer: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        let mut line = Fields(Map::new());
        for span in context.event_scope().into_iter().flat_map(|scope| scope.from_root()) {
            if let Some(fields) = span.extensions().get::<FormattedFields<JsonFields>>() {
                line.0.extend(serde_json::from_str::<Map<_, _>>(fields).unwrap_or_default());
            }
        }
        line.0.retain(|name, _| !name.starts_with("otel."));
        event.record(&mut line);

        line.set("time", format!("{:.3}", jiff::Timestamp::now()));
        line.set("level", event.metadata().level().as_str());
        line.set("target", event.metadata().target());
        let trace = opentelemetry::Context::map_current(|context| context.span().span_context().clone());
        if trace.is_valid() {
            line.set("trace_id", trace.trace_id().to_string());
            line.set("span_id", trace.span_id().to_string());
        }
        writeln!(writer, "{}", Value::Object(line.0))
    }
}

struct Fields(Map<String, Value>);

impl Fields {
    fn set(&mut self, name: &str, value: impl Into<Value>) {
        self.0.insert(name.to_owned(), value.into());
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
