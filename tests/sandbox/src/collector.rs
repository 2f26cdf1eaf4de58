//! An OTLP receiver that keeps the spans it is sent, over gRPC or HTTP.

use std::{collections::BTreeMap, sync::Arc};

use axum::{body::Bytes, extract::State, routing::post};
use opentelemetry_proto::tonic::{
    collector::trace::v1::{
        ExportTraceServiceRequest, ExportTraceServiceResponse,
        trace_service_server::{TraceService, TraceServiceServer},
    },
    common::v1::{KeyValue, any_value},
};
use parking_lot::Mutex;
use prost::Message;
use tokio::{net::TcpListener, task::JoinSet};
use tonic::{
    Request, Response, Status,
    transport::{Server, server::TcpIncoming},
};

use crate::Port;

/// A span, with its ids in hexadecimal.
#[derive(Clone, Debug)]
pub struct Span {
    pub name: String,
    pub trace: String,
    pub id: String,
    pub parent: String,
    /// The string attributes of the span and of its resource.
    pub attributes: BTreeMap<String, String>,
}

/// Stops when dropped.
pub struct Collector {
    pub grpc: Port,
    pub http: Port,
    received: Received,
    _servers: JoinSet<()>,
}

#[derive(Clone, Default)]
struct Received(Arc<Mutex<Vec<Span>>>);

impl Collector {
    pub async fn start() -> Self {
        let (grpc, http, received) = (Port::reserve(), Port::reserve(), Received::default());
        let mut servers = JoinSet::new();

        let incoming = TcpIncoming::bind(grpc.address()).expect("listening for OTLP");
        let server =
            Server::builder().serve_with_incoming(TraceServiceServer::new(received.clone()), incoming);
        servers.spawn(async { server.await.expect("serving OTLP") });

        let export = async |State(received): State<Received>, body: Bytes| {
            received.keep(ExportTraceServiceRequest::decode(body).expect("an OTLP request"));
        };
        let routes = axum::Router::new().route("/v1/traces", post(export)).with_state(received.clone());
        let listener = TcpListener::bind(http.address()).await.expect("listening for OTLP");
        servers.spawn(async { axum::serve(listener, routes).await.expect("serving OTLP") });
        Self { grpc, http, received, _servers: servers }
    }

    pub fn spans(&self) -> Vec<Span> {
        self.received.0.lock().clone()
    }
}

impl Received {
    fn keep(&self, request: ExportTraceServiceRequest) {
        let hex = |bytes: &[u8]| bytes.iter().map(|byte| format!("{byte:02x}")).collect();
        for batch in request.resource_spans {
            let resource = batch.resource.unwrap_or_default().attributes;
            self.0.lock().extend(batch.scope_spans.into_iter().flat_map(|scope| scope.spans).map(|span| {
                Span {
                    trace: hex(&span.trace_id),
                    id: hex(&span.span_id),
                    parent: hex(&span.parent_span_id),
                    attributes: resource.iter().chain(&span.attributes).filter_map(string).collect(),
                    name: span.name,
                }
            }));
        }
    }
}

fn string(attribute: &KeyValue) -> Option<(String, String)> {
    match attribute.value.as_ref()?.value.as_ref()? {
        any_value::Value::StringValue(text) => Some((attribute.key.clone(), text.clone())),
        _ => None,
    }
}

#[tonic::async_trait]
impl TraceService for Received {
    async fn export(
        &self,
        request: Request<ExportTraceServiceRequest>,
    ) -> Result<Response<ExportTraceServiceResponse>, Status> {
        self.keep(request.into_inner());
        Ok(Response::new(ExportTraceServiceResponse::default()))
    }
}
