//! Finds out what became of the disks that a plan asked for and did not see grow.

use std::collections::BTreeMap;

use super::Service;
use crate::{
    resize::{inventory::Kind, objects::Claim, plan::ClaimState, reason::Refusal},
    store::Stored,
};

impl Service {
    /// Only for showing. It reads nothing unless a plan ended early.
    pub(super) async fn settle_growth(&self, plans: &mut [Stored]) -> Result<(), Refusal> {
        let (mut namespaces, mut names, mut times) = (Vec::new(), Vec::new(), Vec::new());
        for Stored { plan, .. } in plans.iter_mut() {
            // A later plan is for the whole volume, or for one claim of it.
            let claims = Vec::from_iter(plan.unsettled_claims().map(|claim| claim.name.clone()));
            if !claims.is_empty() {
                let cluster =
                    plan.intent.part_of.as_ref().map_or(&plan.intent.cluster, |whole| &whole.cluster);
                names.extend(claims.into_iter().chain([cluster.name.clone()]));
                namespaces.push(cluster.namespace.clone());
                times.push(plan.create_time);
            }
        }
        let Some(earliest) = times.into_iter().min() else { return Ok(()) };
        let mut starts = BTreeMap::<_, Vec<_>>::new();
        for (time, claim) in self.intake.store.later_claims(earliest, &namespaces, &names).await? {
            // A plan that changed only settings leaves the growth to whoever asked for it.
            let (before, after) = claim.growth();
            if claim.state != ClaimState::Done || before != after {
                starts.entry(claim.uid.clone()).or_default().push((time, before));
            }
        }

        for Stored { plan, .. } in plans {
            let (namespace, made, target) =
                (plan.intent.cluster.namespace.clone(), plan.create_time, plan.intent.target());
            for claim in plan.unsettled_claims() {
                let next = starts.get(&claim.uid).into_iter().flatten().find(|&&(time, _)| time > made);
                let now = self.intake.kubernetes.cache.world(&namespace, &[], |world| {
                    let live = world
                        .local
                        .get::<Claim>(Kind::Claim, &claim.name)
                        .filter(|it| it.meta.uid == claim.uid)?;
                    // Once someone has lowered the request, what the disk gains is theirs.
                    let is_still_asked = live.requested >= target || claim.disk.is_some();
                    is_still_asked.then(|| world.member(live, true).certain_disk_size())
                });
                claim.settle(target, next.map(|&(_, size)| size), now);
            }
        }
        Ok(())
    }
}
