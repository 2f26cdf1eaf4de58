//! A stand-in operator at work on one cluster.

use std::{sync::Arc, time::Duration};

use futures::{FutureExt, StreamExt};
use k8s_openapi::api::{
    apps::v1::StatefulSet,
    core::v1::{PersistentVolumeClaim, Pod},
};
use kube::{
    Api,
    api::{ApiResource, DynamicObject, GroupVersionKind},
    runtime::watcher,
};
use serde_json::Value;
use tokio::sync::Mutex;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{
    Blueprint, Operator,
    pass::{Memory, Pass, REQUEST, members, name_of},
};
use crate::{Kubernetes, Scenario, background, bytes_at, kubernetes::items, wait::Pace};

const RETRY: Duration = Duration::from_millis(200);

/// An operator's cluster. Dropping it stops the operator and leaves the cluster.
pub struct Operated {
    pub operator: Operator,
    pub name: String,
    kubernetes: Kubernetes,
    state: Arc<State>,
    _stop: DropGuard,
}

struct State {
    blueprint: Blueprint,
    /// Held for the length of a pass.
    memory: Mutex<Memory>,
}

/// How a pass left the cluster.
#[derive(Debug, PartialEq)]
enum Outcome {
    Busy,
    Idle { pods_ready: bool },
}

impl Scenario {
    /// Installs the operator, creates the cluster, and waits until all its pods are ready.
    pub async fn operated(&self, blueprint: Blueprint) -> Operated {
        let cluster = self.operate(blueprint).await;
        cluster.await_ready().await;
        cluster
    }

    /// Like [`Self::operated`], but does not wait for pods.
    pub async fn operate(&self, blueprint: Blueprint) -> Operated {
        let (operator, name) = (blueprint.operator, blueprint.name.clone());
        self.define(operator.definition()).await;
        self.create(blueprint.clone()).await;
        let state = Arc::new(State { blueprint, memory: Mutex::default() });
        let (sandbox, namespace, shared) = (self.sandbox.clone(), self.namespace().to_owned(), state.clone());
        let stop = CancellationToken::new();
        background().spawn(stop.clone().run_until_cancelled_owned(async move {
            let kubernetes = sandbox.admin(&namespace).await;
            drop(sandbox);
            shared.follow(kubernetes).await;
        }));
        Operated { operator, name, kubernetes: Kubernetes::clone(self), state, _stop: stop.drop_guard() }
    }
}

impl State {
    async fn follow(&self, kubernetes: Kubernetes) {
        let [group, version, kind, plural] = self.blueprint.operator.names();
        let watched = [
            ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, version, kind), plural),
            ApiResource::erase::<StatefulSet>(&()),
            ApiResource::erase::<PersistentVolumeClaim>(&()),
            ApiResource::erase::<Pod>(&()),
        ];
        let mut changes = futures::stream::select_all(watched.map(|resource| {
            let api =
                Api::<DynamicObject>::namespaced_with(kubernetes.client(), kubernetes.namespace(), &resource);
            watcher::watcher(api, watcher::Config::default()).boxed()
        }));
        while let Some(change) = changes.next().await {
            if change.is_err() {
                tokio::time::sleep(RETRY).await;
            }
            while let Some(Some(Ok(_))) = changes.next().now_or_never() {}
            while self.pass(&kubernetes).await.is_err() {
                tokio::time::sleep(RETRY).await;
            }
        }
    }

    async fn pass(&self, kubernetes: &Kubernetes) -> kube::Result<Outcome> {
        let mut memory = self.memory.lock().await;
        if memory.stopped {
            return Ok(Outcome::Idle { pods_ready: false });
        }
        let mut pass = Pass::look(kubernetes, &self.blueprint, &mut memory).await?;
        pass.reconcile().await?;
        let ready = |pod: &Value| {
            pod["status"]["containerStatuses"][0]["ready"] == true
                && pod["metadata"]["deletionTimestamp"].is_null()
        };
        let pods_ready = pass.pods.len() == pass.wanted_pods && pass.pods.iter().all(ready);
        Ok(if pass.busy { Outcome::Busy } else { Outcome::Idle { pods_ready } })
    }
}

impl Operated {
    /// Lets the operator act on what is there now until it has no more to do. Returns the harm that
    /// it has ever done to the cluster or come to, which is empty if no trap was sprung.
    pub async fn harm(&self) -> Vec<String> {
        self.reconcile_until(|outcome| *outcome != Outcome::Busy).await;
        self.state.memory.lock().await.harm.iter().cloned().collect()
    }

    pub async fn assert_unharmed(&self) {
        let harm = self.harm().await;
        assert!(harm.is_empty(), "the operator of {} {}: {harm:?}", self.operator.kind(), self.name);
    }

    /// Waits until the operator has no more to do and the cluster has exactly its pods, all ready.
    pub async fn await_ready(&self) {
        self.reconcile_until(|outcome| *outcome == Outcome::Idle { pods_ready: true }).await;
    }

    async fn reconcile_until(&self, done: impl Fn(&Outcome) -> bool) {
        let mut pace = Pace::new();
        loop {
            let outcome = self.state.pass(&self.kubernetes).await;
            if outcome.as_ref().is_ok_and(&done) {
                return;
            }
            assert!(pace.again().await, "gave up waiting for the operator of {}: {outcome:?}", self.name);
        }
    }

    /// Takes the operator down, until [`Self::start`].
    pub async fn stop(&self) {
        self.state.memory.lock().await.stopped = true;
    }

    pub async fn start(&self) {
        self.state.memory.lock().await.stopped = false;
        self.reconcile_until(|_| true).await;
    }

    /// Makes its watch of the resource late: it goes on reconciling what is there now, until [`Self::catch_up`].
    pub async fn fall_behind(&self) {
        self.state.memory.lock().await.stale = Some(self.resource().await);
    }

    pub async fn catch_up(&self) {
        self.state.memory.lock().await.stale = None;
        self.reconcile_until(|_| true).await;
    }

    /// How often admission has kept it from deleting a StatefulSet.
    pub async fn refused_deletes(&self) -> u32 {
        self.reconcile_until(|_| true).await;
        self.state.memory.lock().await.refused_deletes
    }

    pub async fn resource(&self) -> Value {
        self.kubernetes.get(&self.operator.resource(), &self.name).await
    }

    /// A merge patch of the resource.
    pub async fn patch(&self, patch: Value) {
        self.kubernetes.patch(&self.operator.resource(), &self.name, patch).await;
    }

    /// The size of the resource's first volume, in bytes.
    pub async fn declared(&self) -> i64 {
        bytes_at(&self.resource().await, self.operator.size_pointer())
    }

    /// Sets the size of the resource's first volume, as a person would.
    pub async fn declare(&self, size: &str) {
        let mut resource = self.resource().await;
        *resource.pointer_mut(self.operator.size_pointer()).expect("the resource declares a size") =
            size.into();
        let field = self.operator.size_pointer().split('/').nth(2).unwrap_or_default();
        self.patch(serde_json::json!({"spec": {field: resource["spec"][field]}})).await;
    }

    /// The names of its claims, sorted.
    pub async fn claims(&self) -> Vec<String> {
        self.members("pvc").await.iter().map(|claim| name_of(claim).into()).collect()
    }

    /// The names of its StatefulSets, sorted.
    pub async fn sets(&self) -> Vec<String> {
        self.members("sts").await.iter().map(|set| name_of(set).into()).collect()
    }

    /// The size in every claim template of its StatefulSets, in bytes.
    pub async fn templates(&self) -> Vec<i64> {
        let sets = self.members("sts").await;
        let templates = sets.iter().flat_map(|set| items(&set["spec"]["volumeClaimTemplates"]));
        templates.map(|template| bytes_at(template, REQUEST)).collect()
    }

    async fn members(&self, kind: &str) -> Vec<Value> {
        let listed = members(&self.kubernetes, &self.state.blueprint, kind).await;
        listed.unwrap_or_else(|error| panic!("could not list {kind}: {error}"))
    }
}
