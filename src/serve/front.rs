//! The two ports: gRPC behind its layers, and plain HTTP for metrics and probes.

use std::{
    net::SocketAddr,
    sync::{Arc, OnceLock},
    time::Duration,
};

use anyhow::Context;
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;
use tonic::transport::Server;
use tonic_health::pb::health_server::{Health, HealthServer};

use super::Flags;
use crate::{
    auth::GateLayer,
    grpc::Service,
    kubernetes::Kubernetes,
    proto::{self, storage_service_server::StorageServiceServer},
    store::Store,
    telemetry::{self, ObserveLayer},
    transport,
};

/// Room for an OIDC token with many groups.
const HEADER_BYTES: u32 = 64 << 10;
/// Health and reflection are open to anyone, and a request to either holds only a name.
const OPEN_REQUEST_BYTES: usize = 4 << 10;
const STREAMS_PER_CONNECTION: u32 = 1024;
/// A watcher that vanished would otherwise keep its place for ever.
const PING: Duration = Duration::from_secs(60);

pub struct Front {
    tls: Option<TlsAcceptor>,
    pub gate: GateLayer,
    max_connections: usize,
}

impl Front {
    pub async fn prepare(flags: &Flags) -> anyhow::Result<Self> {
        flags.auth.check(flags.listen, flags.tls.is_on())?;
        let tls = flags.tls.acceptor(flags.auth.takes_certificates()).await?;
        let gate = GateLayer::new(&flags.auth, &flags.limits, tls.is_some()).await?;
        Ok(Self { tls, gate, max_connections: flags.limits.max_connections })
    }

    /// Ends once `service` is stopped and the calls in flight have ended.
    pub async fn serve(
        self,
        listener: TcpListener,
        service: Service,
        health: HealthServer<impl Health>,
    ) -> anyhow::Result<()> {
        let reflection = || {
            tonic_reflection::server::Builder::configure()
                .register_encoded_file_descriptor_set(proto::DESCRIPTOR)
                .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
                .register_encoded_file_descriptor_set(tonic_types::pb::FILE_DESCRIPTOR_SET)
        };
        let stopped = service.stop.clone().cancelled_owned();
        Server::builder()
            .http2_max_header_list_size(HEADER_BYTES)
            .max_concurrent_streams(STREAMS_PER_CONNECTION)
            .http2_keepalive_interval(Some(PING))
            .http2_keepalive_timeout(Some(PING))
            .layer(ObserveLayer)
            .layer(self.gate)
            .add_service(health.max_decoding_message_size(OPEN_REQUEST_BYTES))
            .add_service(reflection().build_v1()?.max_decoding_message_size(OPEN_REQUEST_BYTES))
            .add_service(reflection().build_v1alpha()?.max_decoding_message_size(OPEN_REQUEST_BYTES))
            .add_service(StorageServiceServer::new(service))
            .serve_with_incoming_shutdown(
                transport::accept(listener, self.tls, self.max_connections),
                stopped,
            )
            .await
            .context("the gRPC server failed")
    }
}

/// Where the metrics port finds the database and the caches, once they exist.
pub type MetricsStore = Arc<OnceLock<(Store, Arc<Kubernetes>)>>;

/// Opened before anything is waited for, so that liveness never depends on another system.
pub async fn open_metrics(address: Option<SocketAddr>) -> anyhow::Result<MetricsStore> {
    let store = MetricsStore::default();
    if let Some(address) = address {
        let listener = TcpListener::bind(address).await;
        let listener = listener.with_context(|| format!("--metrics-listen: cannot listen on {address}"))?;
        let store = store.clone();
        tokio::spawn(telemetry::serve_http(listener, move || {
            let store = store.clone();
            async move {
                let (store, kubernetes) = store.get()?;
                super::drift_gauge::update(&kubernetes.cache).await;
                store.gauges().await.inspect_err(|error| tracing::warn!(%error, "no metrics of plans")).ok()
            }
        }));
    }
    Ok(store)
}
