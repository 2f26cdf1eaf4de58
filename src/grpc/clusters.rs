//! ListClusters, from the caches.

use super::{
    Service, convert,
    page::{self, Query},
    parse,
};
use crate::{
    intake, proto,
    resize::{
        check,
        cluster::{Cluster, ClusterRef, Volume},
        reason::Refusal,
        selector::Selector,
    },
};

impl Service {
    pub(super) async fn clusters(
        &self,
        mut request: proto::ListClustersRequest,
    ) -> Result<proto::ListClustersResponse, Refusal> {
        let size = page::size(std::mem::take(&mut request.page_size))?;
        let token = std::mem::take(&mut request.page_token);
        let query = Query::of(&request);
        let after = query.position(&token)?.map(|[namespace, name, kind, group]| ClusterRef {
            namespace,
            name,
            kind,
            group,
        });
        let namespace = parse::namespace(&request.namespace)?;
        let selector: Selector = parse::line("label_selector", &request.label_selector, 1024)?.parse()?;
        self.intake.require_cache()?;

        let keep =
            |cluster: &Cluster| !request.drifted_only || cluster.volumes.iter().any(Volume::is_drifted);
        let mut found = self.walk(namespace, &selector, after.unwrap_or_default(), size + 1, keep).await?;
        let more = found.len() > size;
        found.truncate(size);
        let position =
            |ClusterRef { namespace, name, kind, group }| query.token([namespace, name, kind, group]);
        let next_page_token =
            found.last().filter(|_| more).map(|last| position(last.id.clone())).unwrap_or_default();

        let ids: Vec<_> = found.iter().map(|cluster| &cluster.id).collect();
        let mut plans = self.intake.store.active_plan_ids(&ids).await?;
        let why_not = |cluster: &Cluster, volume: &Volume| match self.intake.mode {
            Some(mode) => check::obstacle(cluster, volume, mode, &self.intake.policy),
            None => Some(intake::disabled()),
        };
        let clusters = found.iter().map(|cluster| {
            convert::cluster(cluster, &plans.remove(&cluster.id).unwrap_or_default(), why_not)
        });
        Ok(proto::ListClustersResponse {
            clusters: clusters.collect(),
            next_page_token,
            usage_unknown_reason: String::new(),
        })
    }

    /// Up to `most` clusters that follow `after`, in order.
    async fn walk(
        &self,
        only: &str,
        selector: &Selector,
        mut after: ClusterRef,
        most: usize,
        keep: impl Fn(&Cluster) -> bool,
    ) -> Result<Vec<Cluster>, Refusal> {
        let cache = &self.intake.kubernetes.cache;
        let ghosts = self.intake.store.ghosts(only).await?;
        let mut namespaces =
            if only.is_empty() { cache.namespaces_from(&after.namespace) } else { vec![only.to_owned()] };
        namespaces.extend(ghosts.keys().filter(|namespace| **namespace >= after.namespace).cloned());
        namespaces.sort();
        namespaces.dedup();

        // Clusters of different kinds can share the name that a batch starts at.
        let batch = most.min(1000) + self.intake.kubernetes.owners.iter().count() + 2;
        let mut found = Vec::new();
        for namespace in namespaces {
            let ghosts = ghosts.get(&namespace).map_or(&[][..], Vec::as_slice);
            let mut exhausted = false;
            while !exhausted && found.len() < most {
                cache.world(&namespace, ghosts, |world| {
                    let first = if after.namespace == namespace { after.name.as_str() } else { "" };
                    let ids = world.clusters_from(first, batch, &|meta| selector.matches(&meta.labels));
                    let clusters =
                        ids.iter().filter(|id| **id > after).filter_map(|id| world.cluster(id)).filter(&keep);
                    found.extend(clusters.take(most - found.len()).collect::<Vec<_>>());
                    exhausted = ids.len() < batch;
                    after = ids.last().cloned().unwrap_or_default();
                });
            }
        }
        Ok(found)
    }
}
