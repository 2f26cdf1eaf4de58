//! The tower layer that gives each call a span, a log line and its metrics.

use std::{
    task::{Context, Poll},
    time::Instant,
};

use futures::future::BoxFuture;
use http::{HeaderMap, Request, Response};
use http_body_util::BodyExt;
use tonic::{Code, body::Body};
use tower::{Layer, Service};
use tracing::{Instrument, Span, field::Empty};

use super::{continue_trace, metrics};

const METHODS: [&str; 17] = [
    "ResizeVolume",
    "GetPlan",
    "ListClusters",
    "ListDrift",
    "ListPlans",
    "WatchPlan",
    "CancelPlan",
    "CreateBatch",
    "GetBatch",
    "ListBatches",
    "ListBatchVolumes",
    "WatchBatch",
    "PauseBatch",
    "ResumeBatch",
    "CancelBatch",
    "ListFindings",
    "GetVersion",
];
const CODES: [&str; 17] = [
    "OK",
    "CANCELLED",
    "UNKNOWN",
    "INVALID_ARGUMENT",
    "DEADLINE_EXCEEDED",
    "NOT_FOUND",
    "ALREADY_EXISTS",
    "PERMISSION_DENIED",
    "RESOURCE_EXHAUSTED",
    "FAILED_PRECONDITION",
    "ABORTED",
    "OUT_OF_RANGE",
    "UNIMPLEMENTED",
    "INTERNAL",
    "UNAVAILABLE",
    "DATA_LOSS",
    "UNAUTHENTICATED",
];

/// The method of `StorageService` that a request's path names.
pub fn storage_method(path: &str) -> Option<&'static str> {
    let name = path.strip_prefix("/headroom.v1.StorageService/")?;
    METHODS.into_iter().find(|method| *method == name)
}

/// Puts what a call wants to change in its log lines, before anything has checked those fields.
pub fn call_is_about(fields: &[&str]) {
    let words =
        Vec::from_iter(fields.iter().filter(|field| !field.is_empty()).map(|field| format!("{field:.253}")));
    Span::current().record("about", crate::resize::reason::plain(&words.join(" ")));
}

#[derive(Clone, Copy)]
pub struct ObserveLayer;

impl<S> Layer<S> for ObserveLayer {
    type Service = Observe<S>;

    fn layer(&self, inner: S) -> Observe<S> {
        Observe(inner)
    }
}

#[derive(Clone)]
pub struct Observe<S>(S);

impl<S> Service<Request<Body>> for Observe<S>
where
    S: Service<Request<Body>, Response = Response<Body>, Future: Send + 'static>,
{
    type Response = Response<Body>;
    type Error = S::Error;
    type Future = BoxFuture<'static, Result<Response<Body>, S::Error>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.0.poll_ready(context)
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        let Some(method) = storage_method(request.uri().path()) else {
            return Box::pin(self.0.call(request));
        };
        let span = tracing::info_span!(
            "rpc",
            otel.name = request.uri().path().trim_start_matches('/'),
            otel.kind = "server",
            otel.status_code = Empty,
            rpc.system = "grpc",
            rpc.method = method,
            rpc.code = Empty,
            caller = Empty,
            about = Empty,
        );
        if let Some(parent) = request.headers().get("traceparent").and_then(|value| value.to_str().ok()) {
            continue_trace(&span, parent);
        }
        let answer = span.in_scope(|| self.0.call(request)).instrument(span.clone());
        let mut call = Call { method, span, began: Instant::now(), code: Code::Cancelled };
        Box::pin(async move {
            let response = answer.await?;
            metrics::rpc_answered(method, call.began.elapsed());
            // A refusal has its code in the headers; any other answer has it in the trailers.
            call.read_code(response.headers());
            Ok(response.map(|body| {
                Body::new(body.map_frame(move |frame| {
                    if let Some(trailers) = frame.trailers_ref() {
                        call.read_code(trailers);
                    }
                    frame
                }))
            }))
        })
    }
}

/// Counts a call when it is dropped, so that one whose caller hung up is counted too.
struct Call {
    method: &'static str,
    span: Span,
    began: Instant,
    code: Code,
}

impl Call {
    fn read_code(&mut self, headers: &HeaderMap) {
        if let Some(code) = headers.get("grpc-status") {
            self.code = Code::from_bytes(code.as_bytes());
        }
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        let code = CODES.get(self.code as usize).copied().unwrap_or("UNKNOWN");
        metrics::rpc_ended(self.method, code);
        self.span.record("rpc.code", code);
        let ours = matches!(self.code, Code::Unknown | Code::Internal | Code::Unavailable | Code::DataLoss);
        if ours {
            self.span.record("otel.status_code", "error");
        }

        let _entered = self.span.enter();
        let milliseconds = self.began.elapsed().as_millis() as u64;
        let writes = matches!(
            self.method,
            "ResizeVolume" | "CancelPlan" | "CreateBatch" | "PauseBatch" | "ResumeBatch" | "CancelBatch"
        );
        // A flood is counted, not logged, or it would become a flood of logs.
        let flood = matches!(self.code, Code::ResourceExhausted | Code::Unauthenticated);
        if (writes || ours || self.code == Code::PermissionDenied) && !flood {
            tracing::info!(milliseconds, "call ended");
        } else {
            tracing::debug!(milliseconds, "call ended");
        }
    }
}
