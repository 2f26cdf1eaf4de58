//! The watches that fill the cache.

use std::{borrow::Cow, collections::BTreeMap, sync::Arc, time::Duration};

use backon::{BackoffBuilder, ExponentialBuilder};
use futures::StreamExt;
use kube::{
    Api,
    api::{ApiResource, ObjectMeta},
    core::DynamicResourceScope,
    runtime::watcher::{self, Event},
};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use tokio::{sync::oneshot, task::JoinSet, time::sleep};

use super::{
    Kubernetes,
    cache::{Listed, News},
    connections::READ_DEADLINE,
    trim,
    watch_health::WatchHealth,
};
use crate::{
    resize::inventory::Kind,
    telemetry::{self, Outcome, System},
};

const NAMESPACED: [Kind; 6] =
    [Kind::StatefulSet, Kind::Claim, Kind::Pod, Kind::Warning, Kind::Quota, Kind::LimitRange];
const GLOBAL: [Kind; 2] = [Kind::PersistentVolume, Kind::StorageClass];
/// The API server ends each watch after this long, so one that carries nothing for longer is dead.
pub(super) const WATCH_SECONDS: u32 = READ_DEADLINE.as_secs() as u32 - 10;

impl Kubernetes {
    /// A kind whose cache is going stale because its watch has been down for some time.
    pub fn failing_watch(&self) -> Option<String> {
        self.watches.lock().iter().find(|watch| watch.is_failing()).map(|watch| watch.resource.clone())
    }

    /// Keeps the cache filled for as long as it is polled.
    pub async fn watch(self: &Arc<Self>) {
        let mut filling = Vec::new();
        let mut builtin = Vec::new();
        for kind in NAMESPACED.into_iter().chain(GLOBAL) {
            builtin.extend(self.kinds.get(kind).map(|resource| self.start(kind, &resource, &mut filling)));
        }
        while let Err(error) = self.discover().await {
            tracing::warn!(%error, "cannot list the API groups");
            sleep(Duration::from_secs(1)).await;
        }

        let mut served = self.kinds.0.subscribe();
        let mut operators = BTreeMap::<usize, (ApiResource, JoinSet<()>)>::new();
        let follow = async {
            loop {
                let now = served.borrow_and_update().clone();
                for (index, (_, mut watches)) in operators
                    .extract_if(.., |index, (resource, _)| now.get(index) != Some(resource))
                    .collect::<Vec<_>>()
                {
                    watches.shutdown().await;
                    self.cache.sweep(Kind::Resource(index), "", &Listed::default());
                }
                for (index, resource) in now {
                    operators.entry(index).or_insert_with(|| {
                        (resource.clone(), self.start(Kind::Resource(index), &resource, &mut filling))
                    });
                }
                futures::future::join_all(filling.drain(..)).await;
                self.cache.ready.send_replace(true);
                served.changed().await.ok();
            }
        };
        let rediscover = async {
            loop {
                sleep(Duration::from_secs(2)).await;
                tokio::time::timeout(Duration::from_secs(30), self.cache.unexplained.notified()).await.ok();
                if let Err(error) = self.discover().await {
                    tracing::warn!(%error, "cannot list the API groups");
                }
            }
        };
        tokio::join!(follow, rediscover);
    }

    /// Starts the watches of one kind. Each receiver in `filling` resolves when its first list is in.
    fn start(
        self: &Arc<Self>,
        kind: Kind,
        resource: &ApiResource,
        filling: &mut Vec<oneshot::Receiver<()>>,
    ) -> JoinSet<()> {
        let everywhere = [String::new()];
        let scopes = if self.namespaces.is_empty() || GLOBAL.contains(&kind) {
            &everywhere[..]
        } else {
            &self.namespaces
        };
        let watches = scopes.iter().map(|scope| {
            let (filled, receiver) = oneshot::channel();
            filling.push(receiver);
            self.clone().follow(kind, resource.clone(), scope.clone(), filled)
        });
        watches.collect()
    }

    async fn follow(
        self: Arc<Self>,
        kind: Kind,
        resource: ApiResource,
        scope: String,
        filled: oneshot::Sender<()>,
    ) {
        // Headroom works without these, so being unable to read them must not make it unready.
        let optional = matches!(kind, Kind::Resource(_) | Kind::Warning);
        let health = WatchHealth::new(&resource.plural);
        if !optional {
            self.watches.lock().push(health.clone());
        }
        let client = health.clone().observe(self.watcher.clone());
        let api: Api<Raw> = if scope.is_empty() {
            Api::all_with(client, &resource)
        } else {
            Api::namespaced_with(client, &scope, &resource)
        };
        let mut config = watcher::Config::default().page_size(250).timeout(WATCH_SECONDS);
        if kind == Kind::Warning {
            config = config.fields("type=Warning");
        }
        let patience = Duration::from_secs(if optional { 15 } else { 3 });
        let backoff = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(200))
            .with_max_delay(patience)
            .with_jitter()
            .without_max_times();

        let (mut filled, mut listed, mut delays) = (Some(filled), Listed::default(), backoff.build());
        let mut events = std::pin::pin!(watcher::watcher(api, config));
        while let Some(event) = events.next().await {
            match &event {
                Ok(Event::Init) => {}
                Ok(_) => health.up(),
                Err(_) => health.down(),
            }
            match event {
                Ok(Event::Init) => listed = Listed::default(),
                Ok(Event::InitApply(Raw { value, .. })) => {
                    if let Some(object) = self.cache.learn(kind, &value, News::Listed) {
                        listed.add(&trim::home(kind, &value), &object.meta().name);
                    }
                }
                Ok(Event::InitDone) => {
                    if filled.is_none() {
                        tracing::info!(resource = resource.plural, namespace = scope, "listed again");
                    }
                    self.cache.sweep(kind, &scope, &std::mem::take(&mut listed));
                    (filled, delays) = (None, backoff.build());
                }
                Ok(Event::Apply(raw)) => {
                    self.cache.learn(kind, &raw.value, News::Watched);
                    delays = backoff.build();
                }
                Ok(Event::Delete(raw)) => drop(self.cache.learn(kind, &raw.value, News::Deleted)),
                Err(error) => {
                    tracing::warn!(resource = resource.plural, namespace = scope, %error, "a watch failed and starts again");
                    if !optional {
                        telemetry::outside_call(
                            System::Kubernetes,
                            "watch",
                            Outcome::Unknown,
                            Duration::ZERO,
                        );
                    }
                    filled.take_if(|_| optional);
                    sleep(delays.next().unwrap_or(patience)).await;
                }
            }
        }
    }
}

/// Any object, however odd: one that fails to parse would stop the whole watch.
#[derive(Clone, Debug)]
struct Raw {
    meta: ObjectMeta,
    value: Value,
}

impl<'de> Deserialize<'de> for Raw {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = Value::deserialize(deserializer)?;
        let resource_version = value["metadata"]["resourceVersion"].as_str().map(String::from);
        Ok(Self { meta: ObjectMeta { resource_version, ..ObjectMeta::default() }, value })
    }
}

impl kube::Resource for Raw {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        resource.kind.as_str().into()
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        resource.group.as_str().into()
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        resource.version.as_str().into()
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        resource.plural.as_str().into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.meta
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.meta
    }
}
