//! The real outside: Postgres, the API server, EC2 and the system's clock.

use std::{
    collections::BTreeMap,
    sync::{Arc, LazyLock},
    time::{Duration, Instant},
};

use jiff::Timestamp;

use super::outside::{self, FromKubernetes, FromStore, Outside, Sets};
use crate::{
    ebs::Ebs,
    kubernetes::{Changes, Kubernetes, Look, Manifest, Milestone, Purpose, Terms},
    resize::{
        check::{Budget, Reservation},
        cluster::{Cluster, ClusterRef},
        ebs::{Change, Disk, DiskId, Fault},
        kinds::BuiltIn,
        mounts::PodController,
        objects::{AttributesClass, StatefulSet},
        plan::{Cancel, Intent, Plan, PlanId},
        step::{Action, Recipe, Sent},
        world::World,
    },
    store::{Accepted, Admission, Lease, Record, Recorded, RequestKey, Store, Stored},
};

pub struct Live;

impl Outside for Live {
    type Store = Store;
    type Kubernetes = Kubernetes;
    type Disks = Ebs;
    type Clock = SystemClock;
}

/// Implements a trait's methods by the type's own, which have the same names.
macro_rules! forward {
    ($(async fn $name:ident($($argument:ident: $type:ty),*) -> $answer:ty;)*) => {$(
        async fn $name(&self, $($argument: $type),*) -> $answer {
            Self::$name(self, $($argument),*).await
        }
    )*};
}

impl outside::Store for Store {
    forward! {
        async fn repeated(key: &RequestKey) -> FromStore<Option<(Stored, bool)>>;
        async fn rivals(intent: &Intent, claim_uids: &[&str]) -> FromStore<Vec<Stored>>;
        async fn reservations(namespaces: Vec<String>) -> FromStore<Vec<Reservation>>;
        async fn join(key: &RequestKey, plan: PlanId) -> FromStore<bool>;
        async fn accept(admission: Admission<'_>) -> FromStore<Accepted>;
        async fn renew(lease: Lease) -> FromStore<bool>;
        async fn confirm(lease: Lease) -> FromStore<Option<Option<Cancel>>>;
        async fn record(record: Record<'_>) -> FromStore<Recorded>;
        async fn saved_statefulset(id: PlanId) -> FromStore<Option<String>>;
    }

    fn set_precedence(&self, namespace: &str, taken: bool) {
        self.signals.precedence.set(namespace, taken);
    }

    fn must_give_way(&self, namespace: &str) -> bool {
        self.signals.precedence.is_with_another(namespace)
    }

    async fn sets_being_replaced(&self, namespace: &str) -> FromStore<Vec<Arc<StatefulSet>>> {
        Ok(Self::sets_being_replaced(self, namespace).await?.remove(namespace).unwrap_or_default())
    }
}

impl outside::Kubernetes for Kubernetes {
    forward! {
        async fn controllers_named(namespace: &str, name: &str, kinds: &[BuiltIn]) -> FromKubernetes<Vec<PodController>>;
        async fn look(id: &ClusterRef, sets: &Sets, purpose: Purpose<'_>) -> FromKubernetes<Look>;
        async fn attributes_class(name: &str) -> FromKubernetes<Option<AttributesClass>>;
        async fn send(action: &Action, terms: Terms<'_>) -> Sent;
        async fn announce(plan: &Plan, milestone: Milestone) -> ();
    }

    fn serves(&self, namespace: &str) -> bool {
        Self::serves(self, namespace)
    }

    fn is_cache_ready(&self) -> bool {
        self.cache.is_ready()
    }

    fn cached<T>(&self, namespace: &str, sets: &Sets, read: impl FnOnce(&World<'_>) -> T) -> T {
        self.cache.world(namespace, sets, read)
    }

    fn changes(&self) -> &Changes {
        &self.cache.changes
    }

    fn round_trip(&self) -> Duration {
        Self::round_trip(self)
    }

    fn successor(&self, look: &Look, set: &StatefulSet, recipe: &Recipe) -> Option<Manifest> {
        self.successor_of(set, look.raw_sets.get(&set.meta.name)?, recipe)
    }

    async fn survey<T>(
        &self,
        namespace: &str,
        sets: &Sets,
        read: impl FnOnce(&World<'_>) -> T,
    ) -> FromKubernetes<T> {
        Self::survey(self, namespace, sets, read).await
    }

    async fn limits(&self, namespace: &str) -> FromKubernetes<Budget> {
        Self::limits(self, namespace).await
    }

    async fn count_claims(&self, cluster: &Cluster, budget: Budget) -> FromKubernetes<Budget> {
        Self::count_claims(self, cluster, budget).await
    }
}

impl outside::Disks for Ebs {
    forward! {
        async fn describe(ids: &[DiskId]) -> Result<BTreeMap<DiskId, Disk>, Fault>;
        async fn dry_run(id: &DiskId, change: &Change) -> Result<(), Fault>;
        async fn modify(id: &DiskId, change: &Change, deadline: Duration) -> Result<(), Fault>;
    }

    fn region(&self) -> &str {
        Self::region(self)
    }

    fn reserve(&self) -> Result<(), Duration> {
        Self::reserve(self)
    }
}

pub struct SystemClock;

impl outside::Clock for SystemClock {
    fn now(&self) -> Timestamp {
        Timestamp::now()
    }

    fn uptime(&self) -> Duration {
        static START: LazyLock<Instant> = LazyLock::new(Instant::now);
        START.elapsed()
    }

    fn jitter(&self, most: Duration) -> Duration {
        most.mul_f64(fastrand::f64())
    }

    async fn sleep(&self, time: Duration) {
        tokio::time::sleep(time).await;
    }
}
