//! Puts back a StatefulSet whose plan Postgres has forgotten, as after a failover that lost commits.

use std::{sync::Arc, time::Duration};

use crate::{kubernetes::Kubernetes, store::Store};

/// Looks through the copies in Kubernetes at this interval, for ever.
pub async fn run(store: Store, kubernetes: Arc<Kubernetes>, interval: Duration) {
    let everywhere = [String::new()];
    loop {
        for namespace in
            if kubernetes.namespaces.is_empty() { &everywhere[..] } else { &kubernetes.namespaces }
        {
            if let Err(error) = sweep(&store, &kubernetes, namespace).await {
                tracing::warn!(%error, "cannot look for saved StatefulSets");
            }
        }
        tokio::time::sleep(interval).await;
    }
}

async fn sweep(store: &Store, kubernetes: &Kubernetes, namespace: &str) -> anyhow::Result<()> {
    for copy in kubernetes.saved_copies(namespace).await? {
        let in_plans = store.sets_being_replaced(&copy.namespace).await?;
        if in_plans.values().flatten().all(|set| set.meta.uid != copy.place.set_uid)
            && let Err(error) = kubernetes.settle_copy(&copy).await
        {
            tracing::error!(namespace = copy.namespace, name = copy.set, %error, "cannot put back a saved StatefulSet");
        }
    }
    Ok(())
}
