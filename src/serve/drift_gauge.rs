//! Counts the volumes whose source is behind, whenever the metrics are scraped.

use crate::{
    kubernetes::Cache,
    resize::{cluster::ClusterRef, drift},
    telemetry,
};

/// The watches wait while this many clusters are looked at.
const BATCH: usize = 500;

pub async fn update(cache: &Cache) {
    if !cache.is_ready() {
        return;
    }
    let (mut certain, mut uncertain) = (0, 0);
    for namespace in cache.namespaces_from("") {
        let mut next = Some(ClusterRef::default());
        while let Some(after) = next {
            next = cache.world(&namespace, &[], |world| {
                let mut ids = world.clusters_from(&after.name, BATCH, &|_| true);
                for cluster in ids.iter().filter(|id| **id > after).filter_map(|id| world.cluster(id)) {
                    for drifts in cluster.volumes.iter().map(|volume| drift::of(&cluster, volume)) {
                        match drifts.iter().map(|drift| drift.is_certain).max() {
                            Some(true) => certain += 1,
                            Some(false) => uncertain += 1,
                            None => {}
                        }
                    }
                }
                if ids.len() < BATCH { None } else { ids.pop() }
            });
            tokio::task::yield_now().await;
        }
    }
    telemetry::set_source_drift(certain, uncertain);
}
