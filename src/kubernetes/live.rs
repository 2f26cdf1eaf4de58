//! Reads straight from the API server, for the decisions that a lagging cache must not make.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use futures::future::try_join_all;
use parking_lot::Mutex;
use serde_json::Value;

use super::{Error, Kubernetes, api::collection, cache::News, trim};
use crate::resize::{
    check::Budget,
    cluster::{Cluster, ClusterRef},
    inventory::{Inventory, Kind, Object},
    objects::{Claim, PersistentVolume, Quota, StatefulSet, Warning},
    world::World,
};

/// A cluster as it is now.
#[derive(Default)]
pub struct Look {
    pub cluster: Option<Cluster>,
    /// Its StatefulSets, whole, by name. They can hold secrets.
    pub raw_sets: BTreeMap<String, Value>,
    pub orphaned_revisions: BTreeSet<String>,
    pub namespace_going: bool,
}

/// Gathers the objects of one namespace from concurrent reads.
struct Reader<'a> {
    kubernetes: &'a Kubernetes,
    namespace: &'a str,
    inventory: Mutex<Inventory>,
    raw_sets: Mutex<BTreeMap<String, Value>>,
}

impl Kubernetes {
    fn reader<'a>(&'a self, namespace: &'a str) -> Reader<'a> {
        Reader { kubernetes: self, namespace, inventory: Mutex::default(), raw_sets: Mutex::default() }
    }

    /// Runs `read` on all that a name could mean in a namespace.
    pub async fn survey<T>(
        &self,
        namespace: &str,
        ghosts: &[Arc<StatefulSet>],
        read: impl FnOnce(&World<'_>) -> T,
    ) -> Result<T, Error> {
        let reader = self.reader(namespace);
        let resources = async {
            self.discover().await?;
            let lists = self.owners.iter().map(|(index, _)| reader.list(Kind::Resource(index), ""));
            // The refusal for its StatefulSets says that a resource cannot be read.
            for error in futures::future::join_all(lists).await.into_iter().filter_map(Result::err) {
                tracing::debug!(%error, "cannot list an operator's resources");
            }
            Ok(())
        };
        tokio::try_join!(reader.workloads(), resources)?;
        Ok(reader.world(ghosts, read))
    }

    /// `fresh_disks` reads every PV; otherwise one that has all its claim asks for comes from the cache.
    pub async fn look(
        &self,
        id: &ClusterRef,
        ghosts: &[Arc<StatefulSet>],
        fresh_disks: bool,
    ) -> Result<Look, Error> {
        let reader = self.reader(&id.namespace);
        if id.is_set() {
            reader.get(Kind::StatefulSet, &id.name).await?;
            if let Some(set) = reader.world(ghosts, |world| world.set(&id.name).cloned()) {
                reader.dependents(&set).await?;
            }
        } else if id.is_claim() {
            tokio::try_join!(reader.get(Kind::Claim, &id.name), reader.list(Kind::Pod, ""))?;
        } else {
            let unknown = || {
                Error::Unreachable(format!(
                    "this replica has no owner definition for {}.{}",
                    id.kind, id.group
                ))
            };
            let kind = Kind::Resource(self.owners.of(id).ok_or_else(unknown)?.0);
            tokio::try_join!(reader.resource(kind, &id.name), reader.workloads())?;
        }

        let mut look = Look::default();
        let outline = reader.world(ghosts, |world| world.cluster(id));
        if let Some(cluster) = &outline {
            reader.surroundings(cluster, fresh_disks).await?;
            for set in
                cluster.workloads.iter().filter(|workload| workload.missing).map(|workload| &workload.set)
            {
                if reader.has_orphaned_revision(set).await? {
                    look.orphaned_revisions.insert(set.meta.name.clone());
                }
            }
        }
        let intact = outline.is_some_and(|cluster| {
            let claims_stay = cluster.members().next().is_some()
                && cluster.members().all(|member| !member.claim.meta.deleting);
            claims_stay && cluster.workloads.iter().all(|workload| !workload.missing)
        });
        look.namespace_going = !intact && self.is_going(&id.namespace).await?;
        look.cluster = reader.world(ghosts, |world| world.cluster(id));
        look.raw_sets = reader.raw_sets.into_inner();
        Ok(look)
    }

    async fn is_going(&self, namespace: &str) -> Result<bool, Error> {
        match self.api.find(&format!("/api/v1/namespaces/{namespace}")).await {
            Ok(found) => Ok(found.is_none_or(|raw| trim::meta(&raw).deleting)),
            Err(error) if error.has_code(403) => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// The namespace's limits, and what counts against them.
    pub async fn budget(&self, cluster: &Cluster) -> Result<Budget, Error> {
        let namespace = &cluster.id.namespace;
        let reader = self.reader(namespace);
        tokio::try_join!(reader.list(Kind::Quota, ""), reader.list(Kind::LimitRange, ""))?;
        if reader.inventory.lock().all::<Quota>(Kind::Quota).next().is_some() {
            reader.list(Kind::Claim, "").await?;
        } else {
            cluster.members().for_each(|member| {
                reader.inventory.lock().put(Kind::Claim, Object::Claim(member.claim.clone()))
            });
        }
        let local = reader.inventory.into_inner();
        Ok(self.cache.world(namespace, &[], |cached| Budget::of(&World { local: &local, ..*cached })))
    }
}

impl Reader<'_> {
    fn world<T>(&self, ghosts: &[Arc<StatefulSet>], read: impl FnOnce(&World<'_>) -> T) -> T {
        let all = self.inventory.lock();
        read(&World {
            namespace: self.namespace,
            local: &all,
            global: &all,
            owners: &self.kubernetes.owners,
            ghosts,
        })
    }

    fn take(&self, kind: Kind, raw: Value) {
        if let Some(object) = self.kubernetes.cache.learn(kind, &raw, News::Read) {
            if kind == Kind::StatefulSet {
                self.raw_sets.lock().insert(object.meta().name.clone(), raw);
            }
            self.inventory.lock().put(kind, object);
        }
    }

    /// Says whether the object exists.
    async fn get(&self, kind: Kind, name: &str) -> Result<bool, Error> {
        let Some(resource) = self.kubernetes.kinds.get(kind) else { return Ok(false) };
        let namespace =
            if matches!(kind, Kind::PersistentVolume | Kind::StorageClass) { "" } else { self.namespace };
        let found = self.kubernetes.api.find(&format!("{}/{name}", collection(&resource, namespace))).await?;
        Ok(found.map(|raw| self.take(kind, raw)).is_some())
    }

    async fn list(&self, kind: Kind, selector: &str) -> Result<(), Error> {
        let Some(resource) = self.kubernetes.kinds.get(kind) else { return Ok(()) };
        self.kubernetes.api.list(&resource, self.namespace, selector, |raw| self.take(kind, raw)).await
    }

    /// A 404 can also mean that the version which was served no longer is.
    async fn resource(&self, kind: Kind, name: &str) -> Result<(), Error> {
        if !self.get(kind, name).await? {
            self.kubernetes.discover().await?;
            self.get(kind, name).await?;
        }
        Ok(())
    }

    async fn workloads(&self) -> Result<(), Error> {
        // Sets first: a claim or pod must never be older news than the set it is judged against.
        self.list(Kind::StatefulSet, "").await?;
        tokio::try_join!(self.list(Kind::Claim, ""), self.list(Kind::Pod, "")).map(drop)
    }

    async fn dependents(&self, set: &StatefulSet) -> Result<(), Error> {
        let terms: Vec<_> = set.selector.0.iter().map(|(key, value)| format!("{key}={value}")).collect();
        let selector = terms.join(",");
        tokio::try_join!(self.list(Kind::Claim, &selector), self.list(Kind::Pod, &selector))?;
        let complete = set.templates.iter().all(|template| {
            let inventory = self.inventory.lock();
            let needed = inventory
                .all::<Claim>(Kind::Claim)
                .filter(|claim| set.needs(&template.name, &claim.meta) == Some(true));
            needed.count() >= set.replicas as usize
        });
        // A claim that was made by hand has the name without the labels.
        if complete { Ok(()) } else { self.list(Kind::Claim, "").await }
    }

    /// Adds the PVs, classes and warnings of the cluster's claims.
    async fn surroundings(&self, cluster: &Cluster, fresh_disks: bool) -> Result<(), Error> {
        let mut wanted = BTreeSet::new();
        self.kubernetes.cache.world(self.namespace, &[], |cached| {
            let mut inventory = self.inventory.lock();
            for claim in cluster.members().map(|member| &member.claim) {
                // The beta annotation can hold any text, and this goes into a path.
                let is_name = |name: &&String| {
                    name.starts_with(char::is_alphanumeric)
                        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-.".contains(c))
                };
                wanted.extend(
                    claim.class.iter().filter(is_name).map(|class| (Kind::StorageClass, class.clone())),
                );
                if let Some(name) = claim.bound_to.as_ref().filter(is_name) {
                    let pv = cached.global.get::<PersistentVolume>(Kind::PersistentVolume, name);
                    match pv.filter(|pv| !fresh_disks && pv.capacity >= claim.requested) {
                        Some(pv) => {
                            inventory.put(Kind::PersistentVolume, Object::PersistentVolume(pv.clone()))
                        }
                        None => drop(wanted.insert((Kind::PersistentVolume, name.clone()))),
                    }
                }
                for warning in cached.local.mentioning::<Warning>(Kind::Warning, &claim.meta.name) {
                    inventory.put(Kind::Warning, Object::Warning(warning.clone()));
                }
            }
        });
        try_join_all(wanted.iter().map(|(kind, name)| self.get(*kind, name))).await.map(drop)
    }

    async fn has_orphaned_revision(&self, set: &StatefulSet) -> Result<bool, Error> {
        if set.update_revision.is_empty() {
            return Ok(false);
        }
        let path = format!(
            "/apis/apps/v1/namespaces/{}/controllerrevisions/{}",
            self.namespace, set.update_revision
        );
        let revision = self.kubernetes.api.find(&path).await?.map(|raw| trim::meta(&raw));
        Ok(revision.is_some_and(|revision| revision.owners.is_empty() && !revision.deleting))
    }
}
