//! Gathers what a decision is made on.

use super::Pool;
use crate::{
    engine::outside::{Clock, Kubernetes, Outside, Store, describe_disks, read_budget},
    kubernetes::{self, Look, Purpose},
    resize::{
        plan::Plan,
        step::{self, Observed},
    },
    store,
};

pub struct Observation {
    pub seen: Observed,
    /// What else the look brought, such as whole StatefulSets. Empty unless `seen` is live.
    pub look: Look,
}

#[derive(Debug, thiserror::Error)]
pub enum ObserveError {
    #[error(transparent)]
    Kubernetes(#[from] kubernetes::Error),
    #[error(transparent)]
    Store(#[from] store::Error),
}

impl<O: Outside> Pool<O> {
    pub(super) async fn observe(&self, plan: &Plan, live: bool) -> Result<Observation, ObserveError> {
        let id = &plan.intent.cluster;
        let mut look = if live {
            self.look(plan).await?
        } else {
            let own: Vec<_> = plan.progress.sets_being_replaced().collect();
            Look {
                cluster: self.kubernetes.cached(&id.namespace, &own, |world| world.cluster(id)),
                ..Look::default()
            }
        };
        let mut over_quota = None;
        if let Some(cluster) = look.cluster.as_ref().filter(|_| live && step::needs_quota(plan)) {
            let (budget, reserved) =
                read_budget::<O, ObserveError>(&self.store, &self.kubernetes, cluster).await?;
            over_quota = budget.check(plan, &reserved).err().map(|refusal| refusal.message);
        }
        let seen = Observed {
            live,
            over_quota,
            disks: describe_disks(self.ebs.as_ref(), plan, look.cluster.as_ref(), self.clock.now()).await,
            cluster: look.cluster.take(),
            orphaned_revisions: std::mem::take(&mut look.orphaned_revisions),
            namespace_going: look.namespace_going,
            frozen: !self.reach.modes.contains(&plan.intent.mode),
            ebs_settle: self.ebs_settle,
        };
        Ok(Observation { seen, look })
    }

    /// A StatefulSet that is missing may be in another plan's gap. That gap can close between the two
    /// questions, so it takes two rounds to call the set gone.
    async fn look(&self, plan: &Plan) -> Result<Look, ObserveError> {
        let id = &plan.intent.cluster;
        let own: Vec<_> = plan.progress.sets_being_replaced().collect();
        let mut look = self.kubernetes.look(id, &own, Purpose::Run(plan)).await?;
        for _ in 0..2 {
            // An operator's cluster outlives its set, but claims that only the set vouches for drop out.
            let volume = look.cluster.as_ref().and_then(|cluster| cluster.volume(&plan.intent.volume));
            let whole =
                volume.is_some_and(|volume| id.is_set() || !step::misses_a_claim(&plan.progress, volume));
            if whole || id.is_claim() || plan.progress.owner.holds_lock {
                break;
            }
            let replaced = self.store.sets_being_replaced(&id.namespace).await?;
            look = self.kubernetes.look(id, &replaced, Purpose::Run(plan)).await?;
        }
        Ok(look)
    }
}
