//! The kubelet's port-forward, which the real API server proxies to.
//!
//! No container runs, so a test says which loopback server stands for a pod's port. kube-rs speaks the
//! WebSocket channel protocol, and `kubectl port-forward` arrives as SPDY.

mod spdy;

use std::{
    collections::HashMap,
    net::SocketAddr,
    sync::{Arc, OnceLock},
};

use anyhow::{Context, Result};
use axum::{
    Router,
    extract::{
        Path, RawQuery, State, WebSocketUpgrade,
        ws::{Message, WebSocket},
    },
    response::Response,
    routing::get,
};
use hyper_util::{rt::TokioIo, service::TowerToHyperService};
use parking_lot::Mutex;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use serde_json::json;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
};
use tokio_rustls::TlsAcceptor;
use tokio_util::task::AbortOnDropHandle;

use crate::{Port, Sandbox, Scenario, Service, background};

const DATA: u8 = 0;
const ERROR: u8 = 1;

/// By namespace, pod and port.
type Routes = Arc<Mutex<HashMap<(String, String, u16), SocketAddr>>>;

/// Listens from its first use on.
#[derive(Default)]
pub(crate) struct PortForward {
    routes: Routes,
    server: OnceLock<AbortOnDropHandle<()>>,
}

impl Scenario {
    /// Sends port-forwards for this port of a pod to a loopback server.
    pub fn pod_listens(&self, pod: &str, port: u16, server: &Port) {
        let PortForward { routes, server: kubelet } = &self.sandbox.port_forward;
        kubelet.get_or_init(|| listen(&self.sandbox, routes.clone()).expect("starting the kubelet's server"));
        routes.lock().insert((self.namespace().into(), pod.into(), port), server.address());
    }

    /// Puts a replica behind the Service `headroom` of this namespace, where the plugin looks for it.
    pub async fn expose(&self, pod: &str, service: &Service) {
        let labels = json!({"app.kubernetes.io/name": "headroom"});
        self.apply(json!({
            "apiVersion": "v1",
            "kind": "Service",
            "metadata": {"name": "headroom"},
            "spec": {"selector": labels, "ports": [{"name": "grpc", "port": 50051, "targetPort": "grpc"}]},
        }))
        .await;
        let ports = json!([{"name": "grpc", "containerPort": 50051}]);
        self.create(json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": pod, "labels": labels},
            "spec": {"containers": [{"name": "headroom", "image": "headroom", "ports": ports}]},
        }))
        .await;
        self.pod_listens(pod, 50051, &service.port);
        self.await_object("Pod", pod, |pod| pod["status"]["phase"] == "Running").await;
    }
}

fn listen(sandbox: &Sandbox, routes: Routes) -> Result<AbortOnDropHandle<()>> {
    let _runtime = background().enter();
    let certificate = sandbox.control_plane.authority.server(&["127.0.0.1"]);
    let provider = rustls::crypto::CryptoProvider::get_default().context("no crypto provider")?.clone();
    let tls = rustls::ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(
            vec![CertificateDer::from_pem_slice(certificate.pem.as_bytes())?],
            PrivateKeyDer::from_pem_slice(certificate.key_pem.as_bytes())?,
        )?;
    let acceptor = TlsAcceptor::from(Arc::new(tls));
    let listener = std::net::TcpListener::bind(sandbox.kubelet_port.address())?;
    listener.set_nonblocking(true)?;
    let listener = TcpListener::from_std(listener)?;
    let router = Router::new()
        .route("/portForward/{namespace}/{pod}", get(upgrade).post(spdy::upgrade))
        .with_state(routes);

    Ok(AbortOnDropHandle::new(tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let (acceptor, service) = (acceptor.clone(), TowerToHyperService::new(router.clone()));
            tokio::spawn(async move {
                stream.set_nodelay(true)?;
                let stream = TokioIo::new(acceptor.accept(stream).await?);
                hyper::server::conn::http1::Builder::new()
                    .serve_connection(stream, service)
                    .with_upgrades()
                    .await?;
                anyhow::Ok(())
            });
        }
    })))
}

async fn upgrade(
    State(routes): State<Routes>,
    Path((namespace, pod)): Path<(String, String)>,
    RawQuery(query): RawQuery,
    request: WebSocketUpgrade,
) -> Result<Response, http::StatusCode> {
    // The API server renames the client's "ports".
    let port = query.and_then(|query| query.strip_prefix("port=")?.parse::<u16>().ok());
    let port = port.ok_or(http::StatusCode::BAD_REQUEST)?;
    let server = routes.lock().get(&(namespace, pod, port)).copied();
    Ok(request.protocols(["v4.channel.k8s.io"]).on_upgrade(async move |mut socket| {
        if let Err(error) = relay(&mut socket, port, server).await {
            let text = format!("error forwarding port {port}: {error:#}");
            let _ = socket.send(frame(ERROR, text.as_bytes())).await;
        }
        let _ = socket.send(Message::Close(None)).await;
    }))
}

fn frame(channel: u8, payload: &[u8]) -> Message {
    Message::binary([&[channel], payload].concat())
}

async fn relay(socket: &mut WebSocket, port: u16, server: Option<SocketAddr>) -> Result<()> {
    // Like the kubelet, it opens both channels before it knows whether anything listens.
    for channel in [DATA, ERROR] {
        socket.send(frame(channel, &port.to_le_bytes())).await?;
    }
    let mut stream = TcpStream::connect(server.context("connection refused")?).await?;
    stream.set_nodelay(true)?;
    let mut buffer = vec![0; 32 << 10];
    loop {
        tokio::select! {
            read = stream.read(&mut buffer) => match read? {
                0 => return Ok(()),
                length => socket.send(frame(DATA, &buffer[..length])).await?,
            },
            message = socket.recv() => match message.transpose()? {
                Some(Message::Binary(bytes)) => stream.write_all(bytes.strip_prefix(&[DATA]).unwrap_or(&[])).await?,
                Some(Message::Close(_)) | None => return Ok(()),
                Some(_) => {}
            },
        }
    }
}
