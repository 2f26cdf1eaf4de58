//! Reads the objects, such as Kustomizations, that say whether a source deletes what it cannot update.
//! They are not watched: few are ever needed, they live in other namespaces, and their values can hold secrets.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use futures::future::join_all;
use parking_lot::Mutex;
use tokio::time::{Instant, timeout};

use super::Kubernetes;
use crate::resize::{
    cluster::{Cluster, Owner},
    objects::Meta,
    sources::{Force, Source},
};

/// How long a listing goes by an earlier answer.
const KEPT: Duration = Duration::from_secs(10);
/// A listing answers from the cache even while the API server does not.
const LISTING_PATIENCE: Duration = Duration::from_secs(3);

/// The latest answers, by API path.
#[derive(Default)]
pub struct Answers(Mutex<HashMap<String, (Instant, Force)>>);

impl Kubernetes {
    /// Fills in the sources of a cluster's objects from fresh reads. What cannot be read stays unknown.
    pub(super) async fn read_source_settings(&self, cluster: &mut Cluster) {
        let answers = self.ask(unread(cluster).collect()).await;
        fill_in(cluster, &|path| answers.get(path).copied());
    }

    /// The same for a listing, which may go by the answers of the last few seconds, with where the webhook applies.
    pub async fn recall_source_settings(&self, clusters: &mut [Cluster]) {
        self.recall_cover(clusters).await;
        let (mut known, mut wanted) = (BTreeMap::new(), BTreeMap::new());
        for (path, source) in clusters.iter().filter(|cluster| can_be_refused(cluster)).flat_map(unread) {
            match self.source_settings.0.lock().get(&path).filter(|(time, _)| time.elapsed() < KEPT) {
                Some(&(_, force)) => drop(known.insert(path, force)),
                None => drop(wanted.insert(path, source)),
            }
        }
        known.extend(timeout(LISTING_PATIENCE, self.ask(wanted)).await.unwrap_or_default());
        clusters.iter_mut().for_each(|cluster| fill_in(cluster, &|path| known.get(path).copied()));
    }

    async fn ask(&self, wanted: BTreeMap<String, Source>) -> BTreeMap<String, Force> {
        if !wanted.is_empty() {
            self.source_settings.0.lock().retain(|_, (time, _)| time.elapsed() < KEPT);
        }
        let reads = wanted.into_iter().map(|(path, source)| async move {
            let force = match self.api.get(&path).await {
                Ok(object) => source.force_in(&object),
                Err(error) => {
                    tracing::debug!(%error, path, "cannot read a source's settings");
                    Force::Unknown
                }
            };
            self.source_settings.0.lock().insert(path.clone(), (Instant::now(), force));
            (path, force)
        });
        join_all(reads).await.into_iter().collect()
    }
}

/// A StatefulSet's own source at most keeps it from being replaced, which a listing does not show.
fn can_be_refused(cluster: &Cluster) -> bool {
    !matches!(cluster.owner, Owner::Set(_)) || storage(cluster).any(|meta| !meta.sources.is_empty())
}

fn storage(cluster: &Cluster) -> impl Iterator<Item = &Meta> {
    cluster.members().flat_map(|member| member.pv.iter().map(|pv| &pv.meta).chain([&member.claim.meta]))
}

fn unread(cluster: &Cluster) -> impl Iterator<Item = (String, Source)> {
    let sources = storage(cluster).chain([cluster.meta()]).flat_map(|meta| &meta.sources);
    sources.filter_map(|source| Some((source.unread_settings()?, source.clone())))
}

/// Changes this cluster's own copies of the objects, and never the cache's.
fn fill_in(cluster: &mut Cluster, answer: &dyn Fn(&str) -> Option<Force>) {
    if unread(cluster).next().is_none() {
        return;
    }
    let fill = |meta: &mut Meta| {
        for source in &mut meta.sources {
            source.force = source.unread_settings().and_then(|path| answer(&path)).unwrap_or(source.force);
        }
    };
    match &mut cluster.owner {
        Owner::Set(set) => fill(&mut Arc::make_mut(set).meta),
        Owner::Claim(claim) => fill(&mut Arc::make_mut(claim).meta),
        Owner::Operator(_, resource) => fill(&mut Arc::make_mut(resource).meta),
    }
    for member in cluster.volumes.iter_mut().flat_map(|volume| &mut volume.members) {
        fill(&mut Arc::make_mut(&mut member.claim).meta);
        member.pv.iter_mut().for_each(|pv| fill(&mut Arc::make_mut(pv).meta));
    }
}
