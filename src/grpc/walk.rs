//! Going through the cached clusters in the order of their names, whole or a page at a time.

use super::{
    Service,
    access::Scope,
    page::{self, Query},
    parse,
};
use crate::resize::{
    cluster::{Cluster, ClusterRef},
    reason::Refusal,
    selector::Selector,
};

/// The clusters that a request selects and that its caller may see.
pub(super) struct Among<'a> {
    /// Empty for all.
    pub namespace: &'a str,
    pub selector: Selector,
    pub scope: &'a Scope,
}

impl<'a> Among<'a> {
    pub fn parse(namespace: &'a str, label_selector: &str, scope: &'a Scope) -> Result<Self, Refusal> {
        let namespace = parse::namespace(namespace)?;
        Ok(Self { namespace, selector: parse::line("label_selector", label_selector, 1024)?.parse()?, scope })
    }
}

impl Service {
    /// The page of `size` that `token` stands for, and the token of the next if there is one.
    pub(super) async fn page_of_clusters(
        &self,
        among: &Among<'_>,
        query: &Query,
        (size, token): (i32, &str),
        keep: impl Fn(&Cluster) -> bool,
    ) -> Result<(Vec<Cluster>, String), Refusal> {
        let size = page::size(size)?;
        let after = query.position(token)?.map(|[namespace, name, kind, group]| ClusterRef {
            namespace,
            name,
            kind,
            group,
        });
        self.intake.require_cache()?;
        let mut found = self.walk(among, after.unwrap_or_default(), size + 1, keep).await?;
        let more = found.len() > size;
        found.truncate(size);
        let next = found.last().filter(|_| more).map(|last| {
            let ClusterRef { namespace, name, kind, group } = last.id.clone();
            query.token([namespace, name, kind, group])
        });
        self.intake.kubernetes.recall_source_settings(&mut found).await;
        Ok((found, next.unwrap_or_default()))
    }

    /// Up to `most` clusters that follow `after`, in order.
    pub(super) async fn walk(
        &self,
        among: &Among<'_>,
        mut after: ClusterRef,
        most: usize,
        keep: impl Fn(&Cluster) -> bool,
    ) -> Result<Vec<Cluster>, Refusal> {
        let (only, Among { selector, scope, .. }) = (among.namespace, among);
        let cache = &self.intake.kubernetes.cache;
        let being_replaced = self.intake.store.sets_being_replaced(only).await?;
        let mut namespaces =
            if only.is_empty() { cache.namespaces_from(&after.namespace) } else { vec![only.to_owned()] };
        namespaces.extend(being_replaced.keys().filter(|namespace| **namespace >= after.namespace).cloned());
        namespaces.retain(|namespace| scope.as_ref().is_none_or(|visible| visible.contains(namespace)));
        namespaces.sort();
        namespaces.dedup();

        // Clusters of different kinds can share the name that a batch starts at.
        let batch = most.min(1000) + self.intake.kubernetes.owners.iter().count() + 2;
        let mut found = Vec::new();
        for namespace in namespaces {
            let being_replaced = being_replaced.get(&namespace).map_or(&[][..], Vec::as_slice);
            let mut exhausted = false;
            while !exhausted && found.len() < most {
                cache.world(&namespace, being_replaced, |world| {
                    let first = if after.namespace == namespace { after.name.as_str() } else { "" };
                    let ids = world.clusters_from(first, batch, &|meta| selector.matches(&meta.labels));
                    let clusters =
                        ids.iter().filter(|id| **id > after).filter_map(|id| world.cluster(id)).filter(&keep);
                    found.extend(clusters.take(most - found.len()).collect::<Vec<_>>());
                    exhausted = ids.len() < batch;
                    after = ids.last().cloned().unwrap_or_default();
                });
                // A listing by fullness walks every cluster, and must not hold up the workers.
                tokio::task::yield_now().await;
            }
        }
        Ok(found)
    }
}
