//! Someone else changes the cluster in mid-plan. A proxy holds the write that marks the moment.

mod admission;
mod claims;
mod deleted;
mod sets;

use std::collections::BTreeMap;

use sandbox::{
    GI, Resizer, Scenario, Service, StatefulSet, notice,
    proto::Plan,
    proxy::{Held, Proxy, Trap},
};
use serde_json::{Value, json};

const HEADROOM: &str = env!("CARGO_BIN_EXE_headroom");
const DELETE: &str = "delete statefulsets/db";
const CREATE: &str = "create statefulsets/db";

fn db(replicas: i32) -> StatefulSet {
    StatefulSet::new("db").replicas(replicas).volume("data", "10Gi")
}

/// A ready StatefulSet `db`, and a service behind a proxy.
struct Stage {
    service: Service,
    proxy: Proxy,
    s: Scenario,
    pods: BTreeMap<String, String>,
}

/// A write that is held, along with any retry of it.
struct Moment {
    held: Held,
    _retries: Trap,
}

impl Moment {
    /// Says whether the write was applied.
    async fn go_on(self) -> bool {
        self.held.release().await
    }
}

impl Stage {
    async fn new(set: StatefulSet) -> Self {
        Self::on(Scenario::new(HEADROOM).await, set).await
    }

    async fn on(s: Scenario, set: StatefulSet) -> Self {
        s.statefulset(set).await;
        let proxy = Proxy::start(&s);
        let service = proxy.route(s.service()).args(&["--lease", "3s"]).start().await;
        Self { pods: s.uids("pod").await, service, proxy, s }
    }

    /// Asks for 15Gi, and stops the plan just before this write.
    async fn resize_up_to(&self, write: &str) -> (Plan, Moment) {
        let mut trap = self.proxy.hold(write);
        let plan = self.service.resize("db", "15Gi").await;
        (plan, Moment { held: trap.next().await, _retries: trap })
    }

    /// Asks for 15Gi, and has the plan wait for the disks.
    async fn resize_slowly(&self) -> Plan {
        self.s.resizer("*", Resizer::Held);
        let plan = self.service.resize("db", "15Gi").await;
        self.service.waiting(&plan, "DISK_RESIZING").await;
        plan
    }

    /// How many writes of this name Kubernetes has applied.
    async fn applied(&self, verb: &str) -> usize {
        let writes = self.s.writes().await;
        writes.iter().filter(|it| it.verb == verb && it.resource == "statefulsets" && it.code < 300).count()
    }

    /// The pods are the first ones, and the present StatefulSet controls them.
    async fn assert_same_pods(&self) {
        let set = self.s.await_ready("db").await;
        assert_eq!(self.s.uids("pod").await, self.pods);
        for pod in self.s.list("pod").await {
            assert_eq!(pod["metadata"]["deletionTimestamp"], Value::Null);
            assert_eq!(pod["metadata"]["ownerReferences"][0]["uid"], set["metadata"]["uid"]);
        }
    }

    /// No StatefulSet is left in the database.
    async fn assert_copy_erased(&self) {
        let query = sqlx::query_scalar("SELECT count(saved_statefulset) FROM plans");
        let copies: i64 = query.fetch_one(&mut self.s.database().await).await.unwrap();
        assert_eq!(copies, 0);
    }
}

#[track_caller]
fn assert_mentions(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is missing from: {text}");
}
