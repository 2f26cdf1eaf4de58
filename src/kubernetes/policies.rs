//! Reads growth policies and writes their status. Their kinds need not be installed.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use futures::StreamExt;
use http::Method;
use kube::{
    Api, ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind},
    runtime::{
        WatchStreamExt,
        watcher::{self, Event},
    },
};
use serde_json::{Value, json};
use tokio::{sync::Notify, task::JoinSet};

use super::{
    Error, FIELD_MANAGER, Kubernetes,
    api::{Call, DEADLINE, collection},
    trim,
    watch::WATCH_SECONDS,
};
use crate::resize::{inventory::Kind, objects::Labels};

fn resource(is_namespaced: bool) -> ApiResource {
    let (kind, plural) = match is_namespaced {
        true => ("GrowthPolicy", "growthpolicies"),
        false => ("ClusterGrowthPolicy", "clustergrowthpolicies"),
    };
    ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk("headroom.io", "v1", kind), plural)
}

impl Kubernetes {
    /// The namespaces to ask in. The empty one stands for all.
    fn scopes(&self) -> Vec<String> {
        if self.namespaces.is_empty() { vec![String::new()] } else { self.namespaces.clone() }
    }

    fn policy_collections(&self) -> Vec<(ApiResource, String)> {
        let namespaced = self.scopes().into_iter().map(|scope| (resource(true), scope));
        namespaced.chain([(resource(false), String::new())]).collect()
    }

    /// Hands over every policy of both kinds, and says whether those are installed. One kind without
    /// the other is an error, since a namespace's policy could then pass an administrator's cap.
    pub async fn policies(&self, mut each: impl FnMut(Value)) -> Result<bool, Error> {
        if self.api.find("/apis/headroom.io/v1").await?.is_none() {
            return Ok(false);
        }
        for (resource, scope) in self.policy_collections() {
            self.api.list(&resource, &scope, "", &mut each).await?;
        }
        Ok(true)
    }

    /// Rings when a policy is made, edited or deleted. A lost ring costs only time.
    pub fn watch_policies(&self, changed: &Arc<Notify>) -> JoinSet<()> {
        let watch = |(resource, scope): (ApiResource, String)| {
            let api = match scope.is_empty() {
                true => Api::all_with(self.watcher.clone(), &resource),
                false => Api::namespaced_with(self.watcher.clone(), &scope, &resource),
            };
            ring_on_change(api, changed.clone())
        };
        self.policy_collections().into_iter().map(watch).collect()
    }

    /// Gives way to whoever has written the policy since `version`. The next pass writes again.
    pub async fn write_policy_status(&self, namespace: &str, name: &str, version: &str, status: Value) {
        let policies = collection(&resource(!namespace.is_empty()), namespace);
        let patch = json!([
            {"op": "replace", "path": "/metadata/resourceVersion", "value": version},
            {"op": "add", "path": "/status", "value": status},
        ]);
        let call = Call {
            verb: "policy_status",
            method: Method::PATCH,
            path: format!("{policies}/{name}/status?fieldManager={FIELD_MANAGER}"),
            body: Some(("application/json-patch+json", patch)),
            deadline: DEADLINE,
        };
        match self.api.call(call).await {
            Err(error) if !error.has_code(409) && !error.has_code(404) => {
                tracing::warn!(%error, namespace, name, "cannot write a policy's status");
            }
            _ => {}
        }
    }

    /// Of the namespaces that Headroom serves.
    pub async fn namespace_labels(&self) -> Result<BTreeMap<String, Labels>, Error> {
        let mut found = BTreeMap::new();
        let mut keep = |raw: Value| {
            let meta = trim::meta(&raw);
            found.insert(meta.name, meta.labels);
        };
        if self.namespaces.is_empty() {
            let namespaces = ApiResource::from_gvk(&GroupVersionKind::gvk("", "v1", "Namespace"));
            self.api.list(&namespaces, "", "", &mut keep).await?;
        }
        for name in &self.namespaces {
            self.api.find(&format!("/api/v1/namespaces/{name}")).await?.into_iter().for_each(&mut keep);
        }
        Ok(found)
    }

    /// The annotations of the claims that have this one, by namespace and name.
    pub async fn claims_annotated(
        &self,
        key: &str,
    ) -> Result<BTreeMap<String, BTreeMap<String, Value>>, Error> {
        let mut found = BTreeMap::<String, BTreeMap<_, _>>::new();
        let Some(claims) = self.kinds.get(Kind::Claim) else { return Ok(found) };
        let mut keep = |raw: Value| {
            let meta = &raw["metadata"];
            if meta["annotations"][key].as_str().is_some_and(|value| !value.is_empty()) {
                let of_namespace = found.entry(trim::text(&meta["namespace"])).or_default();
                of_namespace.insert(trim::text(&meta["name"]), meta["annotations"].clone());
            }
        };
        for scope in self.scopes() {
            self.api.list(&claims, &scope, "", &mut keep).await?;
        }
        Ok(found)
    }
}

async fn ring_on_change(api: Api<DynamicObject>, changed: Arc<Notify>) {
    let config = watcher::Config::default().timeout(WATCH_SECONDS);
    let mut events = std::pin::pin!(watcher::watcher(api, config).default_backoff());
    let mut generations = HashMap::new();
    while let Some(event) = events.next().await {
        let is_news = match event {
            // A write of the status leaves the generation as it is.
            Ok(Event::Apply(policy) | Event::InitApply(policy)) => {
                let generation = policy.metadata.generation;
                generations.insert(policy.uid(), generation) != Some(generation)
            }
            Ok(Event::Delete(policy)) => generations.remove(&policy.uid()).is_some(),
            Ok(Event::Init | Event::InitDone) | Err(_) => false,
        };
        if is_news {
            changed.notify_one();
        }
    }
}
