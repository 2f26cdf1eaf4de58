//! Reads from the MutatingWebhookConfigurations where Headroom's webhook applies, and the objects that it is sent.

use std::{
    collections::{BTreeSet, HashMap},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use futures::future::try_join_all;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;
use tokio::time::{Instant, timeout};

use super::{
    Error, Kubernetes,
    trim::{self, items},
};
use crate::resize::{
    cluster::{Cluster, ClusterRef},
    inventory::{Kind, Object},
    manifests::{Cover, Hook},
    objects::Keeping,
    selector::Selector,
};

const CONFIGURATIONS: &str = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations\
                              ?labelSelector=app.kubernetes.io%2Fname%3Dheadroom";
/// The chart names the webhook that keeps a kind's sizes `KIND.GROUP` and this.
const KEEPS_SIZES: &str = ".sizes.headroom.io";
/// How long a listing goes by an earlier answer, and how long it waits for a new one.
const KEPT: Duration = Duration::from_secs(10);
const LISTING_PATIENCE: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct Covers {
    /// This replica serves the webhook. Otherwise nothing is read, and nothing counts on one.
    is_served: AtomicBool,
    by_namespace: Mutex<HashMap<String, (Instant, Arc<Cover>)>>,
}

impl Kubernetes {
    pub fn expect_webhook(&self) {
        self.covers.is_served.store(true, Ordering::Relaxed);
    }

    /// Trims an object of an admission review. `None` for a kind that has no size.
    pub fn read_reviewed(&self, id: &ClusterRef, raw: &Value) -> Option<Object> {
        self.cache.trim(self.kind_of_cluster(id)?, raw)
    }

    pub(super) fn kind_of_cluster(&self, id: &ClusterRef) -> Option<Kind> {
        let built_in = id.is_set().then_some(Kind::StatefulSet).or(id.is_claim().then_some(Kind::Claim));
        built_in.or_else(|| self.owners.of(id).map(|(index, _)| Kind::Resource(index)))
    }

    /// From a fresh read. What Headroom may not read covers nothing.
    pub async fn cover(&self, namespace: &str) -> Result<Arc<Cover>, Error> {
        match self.read_covers(BTreeSet::from([namespace])).await {
            Err(error) if error.is_definite() => {
                tracing::warn!(%error, "cannot read where the webhook applies, so nothing counts on it");
                Ok(Arc::default())
            }
            covers => Ok(covers?.pop().unwrap_or_default()),
        }
    }

    pub(super) async fn read_cover(&self, cluster: &mut Cluster) -> Result<(), Error> {
        if Cover::matters_to(cluster) {
            self.cover(&cluster.id.namespace).await?.mark(cluster);
        }
        Ok(())
    }

    /// The same for a listing, which may go by the answers of the last few seconds.
    pub(super) async fn recall_cover(&self, clusters: &mut [Cluster]) {
        let known = &self.covers.by_namespace;
        known.lock().retain(|_, (time, _)| time.elapsed() < KEPT);
        let wanted = clusters.iter().filter(|it| Cover::matters_to(it)).map(|it| it.id.namespace.as_str());
        let unknown = wanted.filter(|namespace| !known.lock().contains_key(*namespace)).collect();
        if let Ok(Err(error)) = timeout(LISTING_PATIENCE, self.read_covers(unknown)).await {
            tracing::debug!(%error, "cannot read where the webhook applies");
        }
        for cluster in clusters.iter_mut().filter(|cluster| Cover::matters_to(cluster)) {
            let cover = known.lock().get(&cluster.id.namespace).map(|(_, cover)| cover.clone());
            cover.iter().for_each(|cover| cover.mark(cluster));
        }
    }

    async fn read_covers(&self, namespaces: BTreeSet<&str>) -> Result<Vec<Arc<Cover>>, Error> {
        if namespaces.is_empty() || !self.covers.is_served.load(Ordering::Relaxed) {
            return Ok(Vec::new());
        }
        let configurations = &self.api.get(CONFIGURATIONS).await?;
        let covers = namespaces.into_iter().map(|name| async move {
            let namespace = self.api.find(&format!("/api/v1/namespaces/{name}")).await?;
            let cover = Arc::new(namespace.map(|it| cover_of(configurations, &it)).unwrap_or_default());
            self.covers.by_namespace.lock().insert(name.into(), (Instant::now(), cover.clone()));
            Ok(cover)
        });
        try_join_all(covers).await
    }
}

fn cover_of(configurations: &Value, namespace: &Value) -> Cover {
    let labels = trim::meta(namespace).labels;
    let webhooks =
        items(&configurations["items"]).flat_map(|configuration| items(&configuration["webhooks"]));
    let hooks = webhooks.filter_map(|webhook| {
        let kind = webhook["name"].as_str()?.strip_suffix(KEEPS_SIZES)?;
        let on_update = |rule: &Value| items(&rule["operations"]).any(|it| it == "UPDATE" || it == "*");
        // Until something has filled in the CA, every call fails.
        let applies = items(&webhook["rules"]).any(on_update)
            && webhook["clientConfig"]["caBundle"].as_str().is_some_and(|ca| !ca.is_empty())
            && selector(&webhook["namespaceSelector"])?.matches(&labels);
        let keeping = if webhook["failurePolicy"] == "Fail" { Keeping::Always } else { Keeping::WhileUp };
        applies.then_some(Hook { kind: kind.into(), keeping, objects: selector(&webhook["objectSelector"])? })
    });
    Cover(hooks.collect())
}

fn selector(raw: &Value) -> Option<Selector> {
    let selector = Option::<LabelSelector>::deserialize(raw).ok()?.unwrap_or_default();
    kube::core::Selector::try_from(selector).ok()?.to_string().parse().ok()
}
