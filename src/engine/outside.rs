//! What the engine needs from outside: a store, Kubernetes, disks and a clock.
//!
//! [`super::Live`] supplies the real four, where each method is explained. `tests/simulation` supplies models.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use jiff::Timestamp;

use crate::{
    kubernetes::{self, Changes, Look, Manifest, Milestone, Purpose, Terms},
    resize::{
        check::{Budget, Reservation},
        cluster::{Cluster, ClusterRef},
        ebs::{Change, Disk, DiskId, Fault},
        kinds::BuiltIn,
        mounts::PodController,
        objects::{AttributesClass, StatefulSet},
        plan::{Cancel, Intent, Plan, PlanId},
        step::{self, Action, Recipe, Sent},
        world::World,
    },
    store::{self, Accepted, Admission, Lease, Record, Recorded, RequestKey, Stored},
};

pub trait Outside {
    type Store: Store;
    type Kubernetes: Kubernetes;
    type Disks: Disks;
    type Clock: Clock;
}

pub type FromStore<T> = Result<T, store::Error>;
pub type FromKubernetes<T> = Result<T, kubernetes::Error>;
/// StatefulSets that plans are replacing. They stand in while the real ones are missing.
pub type Sets = [Arc<StatefulSet>];

pub trait Store {
    fn set_precedence(&self, namespace: &str, taken: bool);
    fn must_give_way(&self, namespace: &str) -> bool;
    async fn repeated(&self, key: &RequestKey) -> FromStore<Option<(Stored, bool)>>;
    async fn rivals(&self, intent: &Intent, claim_uids: &[&str]) -> FromStore<Vec<Stored>>;
    async fn reservations(&self, namespaces: Vec<String>) -> FromStore<Vec<Reservation>>;
    async fn sets_being_replaced(&self, namespace: &str) -> FromStore<Vec<Arc<StatefulSet>>>;
    async fn join(&self, key: &RequestKey, plan: PlanId) -> FromStore<bool>;
    async fn accept(&self, admission: Admission<'_>) -> FromStore<Accepted>;
    async fn renew(&self, lease: Lease) -> FromStore<bool>;
    async fn confirm(&self, lease: Lease) -> FromStore<Option<Option<Cancel>>>;
    async fn record(&self, record: Record<'_>) -> FromStore<Recorded>;
    async fn saved_statefulset(&self, id: PlanId) -> FromStore<Option<String>>;
}

pub trait Kubernetes {
    fn serves(&self, namespace: &str) -> bool;
    fn is_cache_ready(&self) -> bool;
    fn cached<T>(&self, namespace: &str, sets: &Sets, read: impl FnOnce(&World<'_>) -> T) -> T;
    fn changes(&self) -> &Changes;
    fn round_trip(&self) -> Duration;
    /// The StatefulSet that is to take the place of one that `look` read.
    fn successor(&self, look: &Look, set: &StatefulSet, recipe: &Recipe) -> Option<Manifest>;
    async fn survey<T>(
        &self,
        namespace: &str,
        sets: &Sets,
        read: impl FnOnce(&World<'_>) -> T,
    ) -> FromKubernetes<T>;
    async fn controllers_named(
        &self,
        namespace: &str,
        name: &str,
        kinds: &[BuiltIn],
    ) -> FromKubernetes<Vec<PodController>>;
    async fn look(&self, id: &ClusterRef, sets: &Sets, purpose: Purpose<'_>) -> FromKubernetes<Look>;
    async fn attributes_class(&self, name: &str) -> FromKubernetes<Option<AttributesClass>>;
    async fn limits(&self, namespace: &str) -> FromKubernetes<Budget>;
    async fn count_claims(&self, cluster: &Cluster, budget: Budget) -> FromKubernetes<Budget>;
    async fn send(&self, action: &Action, terms: Terms<'_>) -> Sent;
    async fn announce(&self, plan: &Plan, milestone: Milestone);
}

pub trait Disks {
    fn region(&self) -> &str;
    fn reserve(&self) -> Result<(), Duration>;
    async fn describe(&self, ids: &[DiskId]) -> Result<BTreeMap<DiskId, Disk>, Fault>;
    async fn dry_run(&self, id: &DiskId, change: &Change) -> Result<(), Fault>;
    async fn modify(&self, id: &DiskId, change: &Change, deadline: Duration) -> Result<(), Fault>;
}

pub trait Clock {
    fn now(&self) -> Timestamp;
    /// The time since some fixed moment. Unlike `now` it never jumps, so leases are counted on it.
    fn uptime(&self) -> Duration;
    /// A random time of up to `most`.
    fn jitter(&self, most: Duration) -> Duration;
    async fn sleep(&self, time: Duration);
}

/// `None` if `work` takes longer than `limit`.
pub async fn timeout<T>(clock: &impl Clock, limit: Duration, work: impl Future<Output = T>) -> Option<T> {
    tokio::select! {
        biased;
        done = work => Some(done),
        () = clock.sleep(limit) => None,
    }
}

/// Asks about the disks that the plan has a question about, if there are any.
pub async fn describe_disks(
    disks: Option<&impl Disks>,
    plan: &Plan,
    cluster: Option<&Cluster>,
    now: Timestamp,
) -> BTreeMap<DiskId, Result<Option<Disk>, Fault>> {
    let Some((disks, cluster)) = disks.zip(cluster) else { return BTreeMap::new() };
    let ids = step::disks_to_describe(plan, cluster, now);
    let described = disks.describe(&ids).await;
    let answer = |id: &DiskId| described.as_ref().map(|disks| disks.get(id).cloned()).map_err(Clone::clone);
    ids.iter().map(|id| (id.clone(), answer(id))).collect()
}

/// A cluster's limits and what counts against them. What other plans have reserved is read before the
/// claims, so that a plan which ends in between still counts.
pub async fn read_budget<O: Outside, E: From<store::Error> + From<kubernetes::Error>>(
    store: &O::Store,
    kubernetes: &O::Kubernetes,
    cluster: &Cluster,
) -> Result<(Budget, Vec<Reservation>), E> {
    let budget = kubernetes.limits(&cluster.id.namespace).await?;
    let reserved =
        if budget.has_quota() { store.reservations(budget.namespaces()).await? } else { Vec::new() };
    Ok((kubernetes.count_claims(cluster, budget).await?, reserved))
}
