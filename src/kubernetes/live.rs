//! Reads straight from the API server, for the decisions that a lagging cache must not make.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use parking_lot::Mutex;
use serde_json::Value;

use super::{Error, Kubernetes, reader::Reader, trim};
use crate::resize::{
    cluster::{Cluster, ClusterRef},
    inventory::Kind,
    objects::{Meta, StatefulSet},
    plan::{Mode, Plan},
    world::World,
};

/// A cluster as it is now.
#[derive(Default)]
pub struct Look {
    pub cluster: Option<Cluster>,
    /// Its StatefulSets, whole, by name. They can hold secrets.
    pub raw_sets: BTreeMap<String, Value>,
    /// The ControllerRevisions that a probe of those sets has read since, by name.
    pub probed_revisions: Mutex<BTreeMap<String, Meta>>,
    pub orphaned_revisions: BTreeSet<String>,
    pub namespace_going: bool,
    /// Its claims came from the cache, which only [`Purpose::Rehearsal`] allows.
    pub unconfirmed: bool,
}

/// What a look is for, which decides how much of it can come from the cache.
#[derive(Clone, Copy)]
pub enum Purpose<'a> {
    Check(Mode),
    /// A check in mode `pvc` whose dry runs are going to show whether the cached claims are current.
    Rehearsal,
    Run(&'a Plan),
}

impl Kubernetes {
    /// Runs `read` on all that a name could mean in a namespace.
    pub async fn survey<T>(
        &self,
        namespace: &str,
        being_replaced: &[Arc<StatefulSet>],
        read: impl FnOnce(&World<'_>) -> T,
    ) -> Result<T, Error> {
        let reader = Reader::new(self, namespace);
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
        Ok(reader.world(being_replaced, read))
    }

    pub async fn look(
        &self,
        id: &ClusterRef,
        being_replaced: &[Arc<StatefulSet>],
        purpose: Purpose<'_>,
    ) -> Result<Look, Error> {
        let (reader, mut look) = (Reader::new(self, &id.namespace), Look::default());
        if id.is_set() {
            reader.get(Kind::StatefulSet, &id.name).await?;
            if let Some(set) = reader.world(being_replaced, |world| world.set(&id.name).cloned()) {
                look.unconfirmed = matches!(purpose, Purpose::Rehearsal) && reader.cached_claims(&set);
                if !look.unconfirmed {
                    reader.dependents(&set, purpose).await?;
                }
            }
        } else if id.is_claim() {
            tokio::try_join!(reader.get(Kind::Claim, &id.name), reader.users(&id.name))?;
            self.add_cached_owners(&reader, &id.namespace, &id.name);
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

        let outline = reader.world(being_replaced, |world| world.cluster(id));
        if let Some(cluster) = &outline {
            reader.surroundings(cluster, purpose).await?;
            for set in
                cluster.workloads.iter().filter(|workload| workload.missing).map(|workload| &workload.set)
            {
                if reader.has_orphaned_revision(set).await? {
                    look.orphaned_revisions.insert(set.meta.name.clone());
                }
            }
        }
        if outline.is_none() && id.is_set() && matches!(purpose, Purpose::Run(_)) {
            let copies = self.saved_copies(&id.namespace).await;
            let copies =
                copies.or_else(|error| if error.is_definite() { Ok(Vec::new()) } else { Err(error) })?;
            look.orphaned_revisions.extend(copies.into_iter().filter(|it| it.orphaned).map(|it| it.set));
        }
        let intact = outline.is_some_and(|cluster| {
            let claims_stay = cluster.members().next().is_some()
                && cluster.members().all(|member| !member.claim.meta.deleting);
            claims_stay && cluster.workloads.iter().all(|workload| !workload.missing)
        });
        look.namespace_going = !intact && self.is_going(&id.namespace).await?;
        look.cluster = reader.world(being_replaced, |world| world.cluster(id));
        if let Some(cluster) = look.cluster.as_mut().filter(|_| !matches!(purpose, Purpose::Run(_))) {
            self.add_users(&reader, cluster).await?;
        }
        if let Some(cluster) = &mut look.cluster {
            // Nothing may hold up the plan that has a StatefulSet to put back.
            if !matches!(purpose, Purpose::Run(_))
                || cluster.workloads.iter().all(|workload| !workload.missing)
            {
                self.read_source_settings(cluster).await;
                self.read_cover(cluster).await?;
            }
        }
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
}
