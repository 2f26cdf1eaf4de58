//! Gathers what a decision is made on.

use std::collections::BTreeMap;

use futures::TryFutureExt;
use jiff::Timestamp;
use serde_json::Value;

use super::Pool;
use crate::{
    ebs::Ebs,
    kubernetes::{self, Look, Purpose},
    resize::{
        cluster::Cluster,
        ebs::{Disk, DiskId, Fault},
        plan::Plan,
        step::{self, Observed},
    },
    store,
};

pub struct Sight {
    pub seen: Observed,
    /// Empty unless `seen` is live.
    pub raw_sets: BTreeMap<String, Value>,
}

#[derive(Debug, thiserror::Error)]
pub enum Blind {
    #[error(transparent)]
    Kubernetes(#[from] kubernetes::Error),
    #[error(transparent)]
    Store(#[from] store::Error),
}

impl Pool {
    pub(super) async fn observe(&self, plan: &Plan, live: bool) -> Result<Sight, Blind> {
        let id = &plan.intent.cluster;
        let look = if live {
            self.look(plan).await?
        } else {
            let ghosts: Vec<_> = plan.progress.ghosts().collect();
            Look {
                cluster: self.kubernetes.cache.world(&id.namespace, &ghosts, |world| world.cluster(id)),
                ..Look::default()
            }
        };
        let mut over_quota = None;
        if let Some(cluster) = look.cluster.as_ref().filter(|_| live && step::needs_quota(plan)) {
            let promised = self.store.reservations(&id.namespace).err_into::<Blind>();
            let (budget, reserved) = self.kubernetes.budget(cluster, promised).await?;
            over_quota = budget.check(plan, &reserved).err().map(|refusal| refusal.message);
        }
        let seen = Observed {
            live,
            over_quota,
            disks: describe(self.ebs.as_ref(), plan, look.cluster.as_ref()).await,
            cluster: look.cluster,
            orphaned_revisions: look.orphaned_revisions,
            namespace_going: look.namespace_going,
            frozen: !self.reach.modes.contains(&plan.intent.mode),
            ebs_settle: self.ebs_settle,
        };
        Ok(Sight { seen, raw_sets: look.raw_sets })
    }

    /// A StatefulSet that is missing may be in another plan's gap. That gap can close between the two
    /// questions, so it takes two rounds to call the set gone.
    async fn look(&self, plan: &Plan) -> Result<Look, Blind> {
        let id = &plan.intent.cluster;
        let own: Vec<_> = plan.progress.ghosts().collect();
        let mut look = self.kubernetes.look(id, &own, Purpose::Run(plan)).await?;
        for _ in 0..2 {
            // An operator's cluster outlives its set, but claims that only the set vouches for drop out.
            let volume = look.cluster.as_ref().and_then(|cluster| cluster.volume(&plan.intent.volume));
            let whole =
                volume.is_some_and(|volume| id.is_set() || !step::misses_a_claim(&plan.progress, volume));
            if whole || id.is_claim() || plan.progress.owner.turn {
                break;
            }
            let ghosts = self
                .store
                .sets_being_replaced(&id.namespace)
                .await?
                .remove(&id.namespace)
                .unwrap_or_default();
            look = self.kubernetes.look(id, &ghosts, Purpose::Run(plan)).await?;
        }
        Ok(look)
    }
}

/// Asks EC2 about the disks that the plan has a question about, if there are any.
pub async fn describe(
    ebs: Option<&Ebs>,
    plan: &Plan,
    cluster: Option<&Cluster>,
) -> BTreeMap<DiskId, Result<Option<Disk>, Fault>> {
    let Some((ebs, cluster)) = ebs.zip(cluster) else { return BTreeMap::new() };
    let ids = step::disks_to_describe(plan, cluster, Timestamp::now());
    let described = ebs.describe(&ids).await;
    let answer = |id: &DiskId| described.as_ref().map(|disks| disks.get(id).cloned()).map_err(Clone::clone);
    ids.iter().map(|id| (id.clone(), answer(id))).collect()
}
