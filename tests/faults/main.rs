//! The promises under crashes, lost replies, stale reads, takeovers and outages.
//! `docs/guarantees.md` says what is shown and how to run the whole matrix.

mod discovery;
mod fences;
mod matrix;
mod outages;
mod overload;
mod pooler;
mod replicas;
mod stalls;
mod stored;

use std::{collections::BTreeMap, ops::Deref};

use sandbox::{GI, Scenario, Service, ServiceBuilder, StatefulSet, proxy::Proxy};

const DELETE: &str = "delete statefulsets/db";

/// The service under test, which can be any build of it.
fn headroom() -> String {
    std::env::var("FAULTS_BINARY").unwrap_or_else(|_| env!("CARGO_BIN_EXE_headroom").into())
}

/// A scenario with the StatefulSet `db`: one replica, and a volume `data` of 10Gi.
struct Db {
    s: Scenario,
    pods: BTreeMap<String, String>,
}

impl Deref for Db {
    type Target = Scenario;

    fn deref(&self) -> &Scenario {
        &self.s
    }
}

impl Db {
    async fn new() -> Self {
        Self::in_scenario(Scenario::new(headroom()).await).await
    }

    async fn in_scenario(s: Scenario) -> Self {
        s.statefulset(StatefulSet::new("db").volume("data", "10Gi")).await;
        Self { pods: s.uids("Pod").await, s }
    }

    async fn assert_grown_to(&self, gib: i64) {
        assert_eq!(
            (self.declared("db", "data").await, self.capacity("data-db-0").await),
            (gib * GI, gib * GI)
        );
        assert_eq!(self.uids("Pod").await, self.pods);
    }
}

/// A service with a short lease, behind a proxy of its own.
struct Replica {
    service: Service,
    proxy: Proxy,
}

impl Deref for Replica {
    type Target = Service;

    fn deref(&self) -> &Service {
        &self.service
    }
}

impl Replica {
    fn spawn(proxy: Proxy, service: ServiceBuilder) -> Self {
        Self { service: proxy.route(service).args(&["--lease", "2s", "--ebs-settle", "1s"]).spawn(), proxy }
    }

    async fn start(s: &Scenario) -> Self {
        let replica = Self::spawn(Proxy::start(s), s.service());
        replica.await_serving().await;
        replica
    }
}
