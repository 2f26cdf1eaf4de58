//! Everything that talks to the API server: watch caches, fresh reads and the plans' writes.
//!
//! Objects are handled as raw JSON. A typed client would drop the fields that it does not know,
//! and a StatefulSet that comes back without them restarts its pods.

mod api;
mod attributes;
mod budget;
mod cache;
mod changes;
mod connections;
mod controllers;
mod copies;
mod discovery;
mod events;
mod field_owner;
mod live;
mod manifest;
mod orphans;
mod policies;
mod probe;
mod reader;
mod rights;
mod shared;
mod source_settings;
mod source_sizes;
mod trim;
mod watch;
mod watch_health;
mod webhooks;
mod write;

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;

use self::{api::Api, discovery::Kinds, watch_health::WatchHealth};
pub use self::{
    api::{Error, for_a_caller},
    cache::Cache,
    changes::{Changes, Listener},
    events::{Event, Milestone},
    live::{Look, Purpose},
    manifest::Manifest,
    trim::GUARD_MARK,
    write::Terms,
};
use crate::resize::{check::Budget, owners::Owners, sources::Sources};

const FIELD_MANAGER: &str = "headroom";
const FENCE_ANNOTATION: &str = "headroom.io/fence";
const GROWN_ANNOTATION: &str = "headroom.io/grown-directly";

pub struct Kubernetes {
    api: Api,
    watcher: kube::Client,
    /// Of the watches that Headroom cannot work without.
    watches: Mutex<Vec<Arc<WatchHealth>>>,
    kinds: Kinds,
    source_settings: source_settings::Answers,
    covers: webhooks::Covers,
    adopters: shared::SharedReads<Arc<Vec<orphans::Adopter>>>,
    limits: shared::SharedReads<Budget>,
    pub owners: Arc<Owners>,
    pub cache: Cache,
    /// Empty means all.
    pub namespaces: Vec<String>,
}

/// A client with connections of its own. It repeats a request that met a 429, 503 or 504.
pub async fn client() -> anyhow::Result<kube::Client> {
    connections::client(true).await
}

impl Kubernetes {
    pub async fn connect(
        owners: Owners,
        sources: Sources,
        namespaces: Vec<String>,
        concurrency: usize,
    ) -> anyhow::Result<Self> {
        let owners = Arc::new(owners);
        Ok(Self {
            api: Api::new(connections::client(false).await?, concurrency),
            watcher: client().await?,
            watches: Mutex::default(),
            kinds: Kinds::default(),
            source_settings: Default::default(),
            covers: Default::default(),
            adopters: Default::default(),
            limits: Default::default(),
            cache: Cache::new(owners.clone(), sources, !namespaces.is_empty()),
            owners,
            namespaces,
        })
    }

    pub fn serves(&self, namespace: &str) -> bool {
        self.namespaces.is_empty() || self.namespaces.iter().any(|served| served == namespace)
    }

    /// How long a call to the API server has taken of late.
    pub fn round_trip(&self) -> Duration {
        self.api.round_trip()
    }

    /// The UID of `kube-system`, which tells one Kubernetes from another.
    pub async fn identity(&self) -> Result<String, Error> {
        let namespace = self.api.get("/api/v1/namespaces/kube-system").await?;
        Ok(trim::text(&namespace["metadata"]["uid"]))
    }
}
