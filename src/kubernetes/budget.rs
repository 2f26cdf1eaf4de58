//! Reads the limits on a namespace's storage, and what counts against them.

use std::sync::Arc;

use super::{Error, Kubernetes, reader::Reader, trim};
use crate::resize::{
    check::Budget,
    cluster::Cluster,
    inventory::{Kind, Object},
    objects::Quota,
    world::World,
};

impl Kubernetes {
    /// A namespace's limits, with nothing counted against them yet.
    pub async fn limits(&self, namespace: &str) -> Result<Budget, Error> {
        self.limits.read(namespace, self.read_limits(namespace)).await
    }

    async fn read_limits(&self, namespace: &str) -> Result<Budget, Error> {
        let reader = Reader::new(self, namespace);
        let (shared, (), ()) = tokio::try_join!(
            self.cluster_quotas(namespace),
            reader.list(Kind::Quota, ""),
            reader.list(Kind::LimitRange, "")
        )?;
        let local = reader.inventory.into_inner();
        let quotas = local.all::<Quota>(Kind::Quota).cloned().chain(shared.into_iter().map(Arc::new));
        Ok(Budget::new(namespace, quotas.collect(), local.all(Kind::LimitRange).cloned().collect()))
    }

    /// Counts the claims against the limits. Without a quota, only the cluster's own matter.
    pub async fn count_claims(&self, cluster: &Cluster, mut budget: Budget) -> Result<Budget, Error> {
        let namespace = &cluster.id.namespace;
        let reader = Reader::new(self, namespace);
        if budget.has_quota() {
            reader.list(Kind::Claim, "").await?;
        } else {
            cluster.members().for_each(|member| {
                reader.inventory.lock().put(Kind::Claim, Object::Claim(member.claim.clone()))
            });
        }
        let local = reader.inventory.into_inner();
        for name in budget.namespaces() {
            // The cache will do for the others: what it lacks is still reserved, or in the quota's own figure.
            self.cache.world(&name, &[], |cached| {
                let local = if name == *namespace { &local } else { cached.local };
                budget.count(&World { local, ..*cached });
            });
        }
        Ok(budget)
    }

    /// The ClusterResourceQuotas that OpenShift applies to a namespace. They cannot be watched there.
    async fn cluster_quotas(&self, namespace: &str) -> Result<Vec<Quota>, Error> {
        let path = format!("/apis/quota.openshift.io/v1/namespaces/{namespace}/appliedclusterresourcequotas");
        match self.api.find(&path).await {
            Ok(list) => Ok(trim::items(&list.unwrap_or_default()["items"]).filter_map(trim::quota).collect()),
            // A role without this right gets a 403 whether or not this is OpenShift.
            Err(error) if error.has_code(403) => Ok(Vec::new()),
            Err(error) => Err(error),
        }
    }
}
