//! Gathers fresh objects of one namespace with as few requests as will do.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use futures::future::try_join_all;
use parking_lot::Mutex;
use serde_json::Value;

use super::{Error, Kubernetes, Purpose, api::collection, cache::News, trim};
use crate::object_name::is_name;
use crate::resize::{
    cluster::Cluster,
    inventory::{Inventory, Kind, Object},
    objects::{Claim, Pod, StatefulSet, split_ordinal},
    plan::Mode,
    size::Size,
    step,
    world::World,
};

/// Above this many objects, one list is cheaper than reading each. Below it a list is dearer, since
/// the API server goes through the whole namespace to apply a selector.
const MOST_GETS: usize = 32;

/// Gathers the objects of one namespace from concurrent reads.
pub struct Reader<'a> {
    kubernetes: &'a Kubernetes,
    namespace: &'a str,
    pub inventory: Mutex<Inventory>,
    pub raw_sets: Mutex<BTreeMap<String, Value>>,
}

impl<'a> Reader<'a> {
    pub fn new(kubernetes: &'a Kubernetes, namespace: &'a str) -> Self {
        Self { kubernetes, namespace, inventory: Mutex::default(), raw_sets: Mutex::default() }
    }

    pub fn world<T>(&self, being_replaced: &[Arc<StatefulSet>], read: impl FnOnce(&World<'_>) -> T) -> T {
        let all = self.inventory.lock();
        read(&World {
            namespace: self.namespace,
            local: &all,
            global: &all,
            owners: &self.kubernetes.owners,
            being_replaced,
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
    pub async fn get(&self, kind: Kind, name: &str) -> Result<bool, Error> {
        let Some(resource) = self.kubernetes.kinds.get(kind) else { return Ok(false) };
        let namespace =
            if matches!(kind, Kind::PersistentVolume | Kind::StorageClass) { "" } else { self.namespace };
        let found = self.kubernetes.api.find(&format!("{}/{name}", collection(&resource, namespace))).await?;
        Ok(found.map(|raw| self.take(kind, raw)).is_some())
    }

    pub async fn list(&self, kind: Kind, selector: &str) -> Result<(), Error> {
        let Some(resource) = self.kubernetes.kinds.get(kind) else { return Ok(()) };
        self.kubernetes.api.list(&resource, self.namespace, selector, |raw| self.take(kind, raw)).await
    }

    /// Reads an operator's resource. It fails rather than leave out one that may still exist.
    pub async fn resource(&self, kind: Kind, name: &str) -> Result<(), Error> {
        if !self.get(kind, name).await?
            && let Some(raw) = self.kubernetes.find_or_prove_gone(kind, self.namespace, name).await?
        {
            self.take(kind, raw);
        }
        Ok(())
    }

    pub async fn workloads(&self) -> Result<(), Error> {
        // Sets first: a claim or pod must never be older news than the set it is judged against.
        self.list(Kind::StatefulSet, "").await?;
        tokio::try_join!(self.list(Kind::Claim, ""), self.list(Kind::Pod, "")).map(drop)
    }

    /// A pod that the cache knows of makes the plan wait; only the lack of one needs confirming.
    pub async fn users(&self, claim: &str) -> Result<(), Error> {
        let cached: Vec<_> = self.kubernetes.cache.world(self.namespace, &[], |world| {
            world.local.mentioning::<Pod>(Kind::Pod, claim).filter(|pod| !pod.finished).cloned().collect()
        });
        if cached.is_empty() {
            return self.list(Kind::Pod, "").await;
        }
        cached.into_iter().for_each(|pod| self.inventory.lock().put(Kind::Pod, Object::Pod(pod)));
        Ok(())
    }

    /// Takes the claims of a set with one volume, and their classes, from the cache if it has them all.
    pub fn cached_claims(&self, set: &Arc<StatefulSet>) -> bool {
        self.kubernetes.cache.world(self.namespace, &[], |cached| {
            let [template] = set.templates.as_slice() else { return false };
            let claims = cached.claims_of(set, &template.name);
            let complete = claims.iter().filter(|(_, needed)| *needed).count() == set.replicas as usize;
            if claims.is_empty() || !complete {
                return false;
            }
            let mut inventory = self.inventory.lock();
            for (claim, _) in claims {
                inventory.put(Kind::Claim, Object::Claim(claim.clone()));
                let class =
                    claim.class.as_ref().and_then(|name| cached.global.object(Kind::StorageClass, name));
                class.into_iter().for_each(|class| inventory.put(Kind::StorageClass, class.clone()));
            }
            true
        })
    }

    /// Reads the claims and pods of the set's replicas, and any others that the cache or the plan names.
    pub async fn dependents(&self, set: &StatefulSet, purpose: Purpose<'_>) -> Result<(), Error> {
        // No claim that the set owns may be overlooked before it is deleted.
        if set.replicas as usize > MOST_GETS || set.deletes_claims || set.written_by_us {
            return self.dependents_by_label(set).await;
        }
        let name = &set.meta.name;
        let claims = set.templates.iter().map(|template| (Kind::Claim, format!("{}-{name}", template.name)));
        // No check depends on a pod.
        let pods = matches!(purpose, Purpose::Run(_)).then(|| (Kind::Pod, name.clone()));
        let mut wanted = BTreeSet::new();
        self.kubernetes.cache.world(self.namespace, &[], |cached| {
            for (kind, stem) in claims.chain(pods) {
                let ordinals = (0..set.replicas).map(|index| set.first_ordinal.saturating_add(index));
                wanted.extend(ordinals.map(|ordinal| (kind, format!("{stem}-{ordinal}"))));
                let prefix = format!("{stem}-");
                let names = cached.local.objects_from(kind, &prefix).map(|object| &object.meta().name);
                let known = names.take_while(|name| name.starts_with(&prefix));
                let of_this_set =
                    |name: &&String| split_ordinal(name).is_some_and(|(found, _)| found == stem);
                wanted.extend(known.filter(of_this_set).map(|name| (kind, name.clone())));
            }
        });
        if let Purpose::Run(plan) = purpose {
            wanted.extend(plan.progress.claims.iter().map(|claim| (Kind::Claim, claim.name.clone())));
            let proven = |cached: &World<'_>| step::proven_by_cache(plan, set, cached.local);
            for (kind, object) in self.kubernetes.cache.world(self.namespace, &[], proven) {
                wanted.remove(&(kind, object.meta().name.clone()));
                self.inventory.lock().put(kind, object);
            }
        }
        // A template's name is not validated as strictly as a claim's.
        wanted.retain(|(_, name)| is_name(name));
        if wanted.len() > MOST_GETS {
            self.dependents_by_label(set).await
        } else {
            self.get_all(&wanted).await
        }
    }

    async fn get_all(&self, wanted: &BTreeSet<(Kind, String)>) -> Result<(), Error> {
        try_join_all(wanted.iter().map(|(kind, name)| self.get(*kind, name))).await.map(drop)
    }

    async fn dependents_by_label(&self, set: &StatefulSet) -> Result<(), Error> {
        let terms: Vec<_> = set.selector.iter().map(|(key, value)| format!("{key}={value}")).collect();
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

    /// Adds the PVs, classes and warnings of the cluster's claims. A PV that already has what its claim
    /// asks for, and the class of a claim that has already been asked, can no longer change a decision.
    pub async fn surroundings(&self, cluster: &Cluster, purpose: Purpose<'_>) -> Result<(), Error> {
        let (mode, target) = match purpose {
            Purpose::Check(mode) => (mode, Size::MAX),
            Purpose::Rehearsal => (Mode::Pvc, Size::MAX),
            Purpose::Run(plan) => (plan.intent.mode, plan.intent.target()),
        };
        let mut wanted = BTreeSet::new();
        self.kubernetes.cache.world(self.namespace, &[], |cached| {
            let mut inventory = self.inventory.lock();
            for member in cluster.members() {
                let claim = &member.claim;
                let settled = |object: &&Object| match object {
                    _ if mode != Mode::Pvc => false,
                    Object::PersistentVolume(pv) => pv.capacity >= claim.requested,
                    _ => claim.requested >= target,
                };
                for (kind, name) in
                    [(Kind::StorageClass, &claim.class), (Kind::PersistentVolume, &claim.bound_to)]
                {
                    let Some(name) = name.as_ref().filter(|name| is_name(name)) else { continue };
                    match cached.global.object(kind, name).filter(settled) {
                        Some(object) => inventory.put(kind, object.clone()),
                        None if inventory.object(kind, name).is_some() => {}
                        None => _ = wanted.insert((kind, name.clone())),
                    }
                }
                for warning in cached.warnings(claim, member.pod.as_deref()) {
                    inventory.put(Kind::Warning, Object::Warning(warning));
                }
            }
        });
        self.get_all(&wanted).await
    }

    pub async fn has_orphaned_revision(&self, set: &StatefulSet) -> Result<bool, Error> {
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
