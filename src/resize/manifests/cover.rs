//! Where the webhook applies, as Kubernetes is configured just now.

use std::sync::Arc;

use crate::resize::{
    cluster::{Cluster, Owner},
    objects::{Keeping, Meta},
    owners::Procedure,
    selector::Selector,
};

/// The webhooks that keep sizes in one namespace.
#[derive(Debug, Default)]
pub struct Cover(pub Vec<Hook>);

#[derive(Debug)]
pub struct Hook {
    /// The kind that it is for, as `kind.group` in lower case.
    pub kind: String,
    pub keeping: Keeping,
    pub objects: Selector,
}

impl Cover {
    /// Whether it could make a difference to a plan for this cluster.
    pub fn matters_to(cluster: &Cluster) -> bool {
        let mut metas = cluster.members().map(|member| &member.claim.meta).chain([cluster.meta()]);
        matches!(cluster.owner, Owner::Operator(..)) || metas.any(|meta| !meta.sources.is_empty())
    }

    pub fn keeping(&self, kind: &str, group: &str, meta: &Meta) -> Keeping {
        let kind = format!("{kind}.{group}").to_lowercase();
        let hooks = self.0.iter().filter(|hook| hook.kind == kind && hook.objects.matches(&meta.labels));
        hooks.map(|hook| hook.keeping).max().filter(|_| !meta.may_shrink).unwrap_or_default()
    }

    /// Notes on a cluster's own copies of its objects how far each can count on the webhook.
    pub fn mark(&self, cluster: &mut Cluster) {
        if self.0.is_empty() {
            return;
        }
        for workload in &mut cluster.workloads {
            let meta = &mut Arc::make_mut(&mut workload.set).meta;
            meta.webhook = self.keeping("StatefulSet", "apps", meta);
        }
        for member in cluster.volumes.iter_mut().flat_map(|volume| &mut volume.members) {
            let claim = Arc::make_mut(&mut member.claim);
            // A source may hold a size between the two, which the webhook leaves to Kubernetes.
            let most = if claim.requested > claim.capacity { Keeping::WhileUp } else { Keeping::Always };
            claim.meta.webhook = self.keeping("PersistentVolumeClaim", "core", &claim.meta).min(most);
        }
        let own = self.keeping(&cluster.id.kind, &cluster.id.group, cluster.meta());
        let sets = cluster.workloads.iter().map(|workload| workload.set.meta.webhook);
        match &mut cluster.owner {
            Owner::Claim(_) => {}
            Owner::Set(set) => Arc::make_mut(set).meta.webhook = own,
            Owner::Operator(definition, resource) => {
                // Only one procedure's operators shrug off an old size that gets through while Headroom is down.
                let always = |keeping| if keeping == Keeping::Always { keeping } else { Keeping::No };
                Arc::make_mut(resource).meta.webhook = match definition.procedure {
                    Procedure::ClaimsThenResource => own,
                    // A sync can also end the pause, and then the operator meets a set of the old size.
                    Procedure::PauseAndReplace => always(sets.fold(own, Keeping::min)),
                    Procedure::ResourceOnly | Procedure::ClaimsOnly => always(own),
                };
            }
        }
    }
}
