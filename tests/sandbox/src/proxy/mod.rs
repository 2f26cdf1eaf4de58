//! Proxies on loopback between one service and the sandbox's API server, Postgres and EC2 stand-in.
//!
//! They record every write and can hold any of them, so that a test chooses the exact moment of a
//! crash or of another actor's move. The service needs no hook for this.

mod gate;
mod http;
mod load;
mod postgres;
mod statement;
mod wire;

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use serde_json::Value;
use tokio::sync::watch;

use self::{
    gate::Gate,
    http::{Upstream, Watches},
    wire::Wire,
};
pub use self::{
    gate::{Answered, Held, Outcome, System, Trap, Write},
    load::Load,
    wire::Relay,
};
use crate::{Scenario, ServiceBuilder, ec2::Ec2};

/// Dropping it closes every connection through it.
pub struct Proxy {
    pub kubernetes_load: Arc<Load>,
    gate: Arc<Gate>,
    watches: watch::Sender<Watches>,
    listening: watch::Sender<bool>,
    read_only: Arc<AtomicBool>,
    kubernetes: Arc<Upstream>,
    database_url: String,
    wires: BTreeMap<System, Wire>,
}

impl Proxy {
    /// In front of the scenario's Kubernetes and database.
    pub fn start(scenario: &Scenario) -> Self {
        let (gate, read_only) = (Arc::<Gate>::default(), Arc::<AtomicBool>::default());
        let (watches, listening) = (watch::Sender::default(), watch::Sender::new(true));

        let plane = &scenario.sandbox.control_plane;
        let kubernetes = Upstream::kubernetes(plane, gate.clone(), watches.subscribe());
        let upstream = kubernetes.clone();
        let api_server = Wire::listen(move |client| upstream.clone().serve(client));

        let server = scenario.sandbox.postgres.port().address();
        let (shared, may_listen, refuses_writes) = (gate.clone(), listening.subscribe(), read_only.clone());
        let database = Wire::listen(move |client| {
            let read_only = refuses_writes.load(Ordering::SeqCst);
            postgres::serve(client, server, shared.clone(), may_listen.clone(), read_only)
        });
        Self {
            kubernetes_load: kubernetes.load.clone(),
            gate,
            watches,
            listening,
            read_only,
            kubernetes,
            database_url: scenario.database_url.replace(&server.to_string(), &database.address.to_string()),
            wires: [(System::Kubernetes, api_server), (System::Postgres, database)].into(),
        }
    }

    /// In front of this stand-in too.
    pub fn with_ec2(mut self, ec2: &Ec2) -> Self {
        let upstream = Upstream::ec2(ec2, self.gate.clone());
        self.wires.insert(System::Ec2, Wire::listen(move |client| upstream.clone().serve(client)));
        self
    }

    /// Sends a service's calls through the proxy.
    pub fn route(&self, service: ServiceBuilder) -> ServiceBuilder {
        let url = |wire: &Wire| format!("http://{}", wire.address);
        let service =
            service.kubernetes_url(&url(&self.wires[&System::Kubernetes])).database_url(&self.database_url);
        match self.wires.get(&System::Ec2) {
            Some(wire) => service.env("AWS_ENDPOINT_URL", url(wire)),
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

    /// The open connections to a system carry nothing from now on, and are not closed. New ones work.
    pub fn silence(&self, system: System) {
        self.wires[&system].silence();
    }

    /// The same for the open watches alone.
    pub fn silence_watches(&self) {
        self.watches.send_modify(|watches| watches.silences += 1);
    }

    /// Closes the connections to Postgres. On new ones it refuses writes, as a standby does.
    pub fn fail_over_to_read_only(&self) {
        self.read_only.store(true, Ordering::SeqCst);
        self.wires[&System::Postgres].reset();
    }

    /// New connections to Postgres can write again. The open ones stay, and stay read-only.
    pub fn end_failover(&self) {
        self.read_only.store(false, Ordering::SeqCst);
    }

    /// Lets `answer` reply in the API server's place, with a status and a body, to a request such as
    /// `GET /apis`. It takes the place of any earlier one.
    pub fn answer_in_place(&self, answer: impl Fn(&str) -> Option<(u16, Value)> + Send + 'static) {
        *self.kubernetes.in_place.lock() = Some(Box::new(answer));
    }
}
