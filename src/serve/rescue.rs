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
    let mut forgotten = Vec::new();
    for copy in kubernetes.saved_copies(namespace).await? {
        if !store.has_plan_for_set(&copy.namespace, &copy.place.set_uid).await? {
            forgotten.push(copy.place);
        }
    }
    if forgotten.is_empty() {
        return Ok(());
    }
    // A plan that has ended since the first list has erased its copy, and so is not in this one.
    for copy in kubernetes.saved_copies(namespace).await?.iter().filter(|it| forgotten.contains(&it.place)) {
        if let Err(error) = kubernetes.settle_copy(copy).await {
            tracing::error!(namespace = copy.namespace, name = copy.set, %error, "cannot put back a saved StatefulSet");
        }
    }
    Ok(())
}
