//! Proxies on loopback between one service and the sandbox's API server, Postgres and EC2 stand-in.
//!
//! They record every write and can hold any of them, so that a test chooses the exact moment of a
//! crash or of another actor's move. The service needs no hook for this.

mod gate;
mod http;
mod load;
mod postgres;
mod statement;

use std::{net::SocketAddr, sync::Arc};

use tokio::{
    net::{TcpListener, TcpStream},
    sync::watch,
};
use tokio_util::sync::{CancellationToken, DropGuard};

use self::{
    gate::Gate,
    http::{Upstream, Watches},
};
pub use self::{
    gate::{Answered, Held, Outcome, System, Trap, Write},
    load::Load,
};
use crate::{Scenario, ServiceBuilder, background, ec2::Ec2};

/// Dropping it closes every connection through it.
pub struct Proxy {
    pub kubernetes_load: Arc<Load>,
    gate: Arc<Gate>,
    watches: watch::Sender<Watches>,
    listening: watch::Sender<bool>,
    kubernetes_url: String,
    database_url: String,
    ec2_url: Option<String>,
    stop: CancellationToken,
    _serving: DropGuard,
}

impl Proxy {
    /// In front of the scenario's Kubernetes and database.
    pub fn start(scenario: &Scenario) -> Self {
        let (gate, stop) = (Arc::<Gate>::default(), CancellationToken::new());
        let (watches, listening) = (watch::Sender::default(), watch::Sender::new(true));

        let plane = &scenario.sandbox.control_plane;
        let upstream = Upstream::kubernetes(plane, gate.clone(), watches.subscribe());
        let kubernetes_load = upstream.load.clone();
        let kubernetes = listen(&stop, move |client| upstream.clone().serve(client));

        let server = scenario.sandbox.postgres.port().address();
        let (shared, may_listen) = (gate.clone(), listening.subscribe());
        let database =
            listen(&stop, move |client| postgres::serve(client, server, shared.clone(), may_listen.clone()));
        Self {
            kubernetes_load,
            gate,
            watches,
            listening,
            kubernetes_url: format!("http://{kubernetes}"),
            database_url: scenario.database_url.replace(&server.to_string(), &database.to_string()),
            ec2_url: None,
            _serving: stop.clone().drop_guard(),
            stop,
        }
    }

    /// In front of this stand-in too.
    pub fn with_ec2(mut self, ec2: &Ec2) -> Self {
        let upstream = Upstream::ec2(ec2, self.gate.clone());
        let address = listen(&self.stop, move |client| upstream.clone().serve(client));
        self.ec2_url = Some(format!("http://{address}"));
        self
    }

    /// Sends a service's calls through the proxy.
    pub fn route(&self, service: ServiceBuilder) -> ServiceBuilder {
        let service = service.kubernetes_url(&self.kubernetes_url).database_url(&self.database_url);
        match &self.ec2_url {
            Some(url) => service.env("AWS_ENDPOINT_URL", url),
            None => service,
        }
    }

    /// Every write so far, oldest first. A dry run is none, nor is a statement that changed no row.
    pub fn writes(&self) -> Vec<Write> {
        self.gate.writes()
    }

    /// Holds the writes that print as this, such as `delete statefulsets/db`.
    pub fn hold(&self, write: &str) -> Trap {
        let wanted = write.to_owned();
        self.gate.trap(write, false, move |write| write.to_string() == wanted)
    }

    /// Holds the writes that fit. A statement is held after it has run and before it commits.
    pub fn hold_if(&self, fits: impl Fn(&Write) -> bool + Send + 'static) -> Trap {
        self.gate.trap("a chosen write", false, fits)
    }

    /// Holds statements before Postgres has seen them, and so whether or not they would change a row.
    pub fn hold_unsent(&self, fits: impl Fn(&Write) -> bool + Send + 'static) -> Trap {
        self.gate.trap("a chosen statement", true, fits)
    }

    /// While set, watches deliver nothing, so that the service's caches go stale.
    pub fn delay_watches(&self, delayed: bool) {
        self.watches.send_modify(|watches| watches.delayed = delayed);
    }

    /// Closes every open watch.
    pub fn cut_watches(&self) {
        self.watches.send_modify(|watches| watches.cuts += 1);
    }

    /// Ends every open watch with 410 Gone. Events that were delayed are never delivered.
    pub fn expire_watches(&self) {
        self.watches.send_modify(|watches| watches.expiries += 1);
    }

    /// While set, a connection that has said LISTEN is closed.
    pub fn cut_listen(&self, cut: bool) {
        self.listening.send_replace(!cut);
    }
}

fn listen<F>(stop: &CancellationToken, serve: impl Fn(TcpStream) -> F + Send + 'static) -> SocketAddr
where
    F: Future<Output: Send> + Send + 'static,
{
    let _runtime = background().enter();
    let listener = std::net::TcpListener::bind("127.0.0.1:0").expect("binding a loopback port");
    listener.set_nonblocking(true).expect("configuring a socket");
    let listener = TcpListener::from_std(listener).expect("registering a socket");
    let (address, each) = (listener.local_addr().expect("a bound address"), stop.clone());
    tokio::spawn(stop.clone().run_until_cancelled_owned(async move {
        loop {
            if let Ok((client, _)) = listener.accept().await {
                let _ = client.set_nodelay(true);
                tokio::spawn(each.clone().run_until_cancelled_owned(serve(client)));
            }
        }
    }));
    address
}
