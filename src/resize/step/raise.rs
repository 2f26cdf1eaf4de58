//! Raising an operator's resource, for an operator that follows a new size by itself.

use std::{ops::ControlFlow::Continue, sync::Arc};

use super::{Action, Decision, Flow, FreshRead, ResourcePatch, wait_for};
use crate::resize::{
    cluster::{Cluster, Volume},
    objects::Resource,
    owners::{Definition, Procedure, Requirement, SetsAre},
    reason::{Blocker, Failure, Pace},
    size::Size,
};

/// The patch that raises a resource's size and, for an operator that needs it, pauses it.
pub fn raise(
    definition: &Arc<Definition>,
    resource: &Arc<Resource>,
    volume: &Volume,
    target: Size,
    read: FreshRead,
) -> Option<Action> {
    let patch = ResourcePatch {
        definition: definition.clone(),
        resource: resource.clone(),
        size: Some((volume.field.clone()?, target.to_string().into())),
        flag: definition.pause.as_ref().map(|pause| Some(pause.value.clone())),
    };
    let action =
        if definition.procedure == Procedure::PauseAndReplace { Action::Pause } else { Action::Raise };
    Some(action(read.vouch_for(patch)))
}

/// Why raising a resource would harm its operator.
pub struct Hazard {
    /// With the way out.
    pub why: String,
    /// The smallest size that would do no harm, if the size is the trouble.
    pub safe: Option<Size>,
}

/// Why the resource is better left alone once the claims have grown, for an operator that tolerates that.
pub fn harm_of_raising(
    definition: &Definition,
    cluster: &Cluster,
    volume: &Volume,
    target: Size,
) -> Option<String> {
    let restarted = cluster.templates(volume).find(|(workload, ..)| workload.set.was_restarted);
    if let Some((workload, ..)) = restarted.filter(|_| definition.statefulsets == Some(SetsAre::Rebuilt)) {
        return Some(format!(
            "{} would make StatefulSet {} anew without the annotation that kubectl rollout restart left in it, which restarts its pods",
            definition.operator, workload.set.meta.name
        ));
    }
    definition.requires.and_then(|_| unsafe_for_operator(definition, volume, target)).map(|hazard| hazard.why)
}

/// For an operator that raises the claims' requests itself.
pub fn unsafe_for_operator(definition: &Definition, volume: &Volume, target: Size) -> Option<Hazard> {
    let operator = &definition.operator;
    let must_rise = volume.declared.is_none_or(|declared| declared < target);
    let live = || volume.members.iter().filter(|member| member.needed);
    let sized = |why: String, safe: Size| Hazard {
        why: format!("{why}; the smallest safe size is {safe}"),
        safe: Some(safe),
    };
    if let Some(unbound) =
        live().find(|member| must_rise && !member.is_bound() && member.claim.requested < target)
    {
        let why = format!(
            "claim {} is not bound, so Kubernetes would refuse {operator} a larger request and leave it stuck; ask again once it is bound",
            unbound.name()
        );
        return Some(Hazard { why, safe: None });
    }
    match definition.requires? {
        Requirement::ASmallerClaim if must_rise => {
            let stuck = format!("{operator} gets stuck on a new size that leaves it no claim to grow");
            let Some(smallest) = live().map(|member| member.claim.requested).min() else {
                return Some(Hazard {
                    why: format!("no replica has a claim, and {stuck}; ask again once one has"),
                    safe: None,
                });
            };
            let why = format!("every claim already requests {smallest} or more, and {stuck}");
            (smallest >= target).then(|| sized(why, smallest.plus(Size::from_bytes(1)).round_up(Size::GI)))
        }
        Requirement::ASmallerClaim => None,
        Requirement::NoLargerClaim => {
            let largest = volume.members.iter().max_by_key(|member| member.claim.requested)?;
            let size = largest.claim.requested;
            let why = format!(
                "claim {} requests {size}, and {operator} would try to shrink it and stop reconciling",
                largest.name()
            );
            (size > target).then(|| sized(why, size))
        }
        Requirement::ExactCapacity => {
            if let Some(unused) = volume.members.iter().find(|member| !member.needed) {
                let why = format!(
                    "no replica uses claim {}, so its capacity cannot grow, and {operator} would never finish the resize; \
                     ask again once a replica uses it",
                    unused.name()
                );
                return Some(Hazard { why, safe: None });
            }
            let Some(smallest) = live().map(|member| member.claim.capacity).min() else {
                let why = format!("no replica has a claim for {operator} to grow; ask again once one has");
                return must_rise.then_some(Hazard { why, safe: None });
            };
            let largest = live().map(|member| member.claim.requested.max(member.claim.capacity)).max()?;
            let why = format!(
                "the claims have from {smallest} to {largest}, and {operator} gets stuck unless one of them grows and all end up equal"
            );
            let safe = largest.round_up(Size::GI).max(smallest.next_gi());
            (largest > target || (must_rise && smallest >= target)).then(|| sized(why, safe))
        }
    }
}

impl Decision<'_> {
    pub(super) fn raise_resource(
        &mut self,
        definition: &Arc<Definition>,
        resource: &Arc<Resource>,
        cluster: &Cluster,
        volume: &Volume,
    ) -> Flow {
        let target = self.plan.intent.target();
        if volume.declared.is_some_and(|declared| declared >= target) {
            self.progress.owner.step.set_raised(self.now);
            return Continue(());
        }
        let read = self.require_fresh_read()?;
        let must_stay = self.why_owner_must_stay(cluster, volume);
        if self.progress.owner.step.is_delegated() {
            // The operator may delete its StatefulSet before it finds that it cannot grow a claim.
            let mut small =
                volume.members.iter().filter(|member| member.needed && member.claim.requested < target);
            if let Some(why) = small.find_map(|member| member.why_fixed()) {
                self.progress.fail(Failure::ClassNotExpandable, format!("{why}, so it cannot grow"));
            } else if let Some(why) =
                unsafe_for_operator(definition, volume, target).map(|it| it.why).or(must_stay)
            {
                self.progress.fail(Failure::UnsafeForOwner, why);
            }
            if self.progress.error.is_some() {
                return Continue(());
            }
            if let Some(why) = &self.seen.over_quota {
                self.meet_obligations()?;
                return wait_for(Blocker::QuotaExceeded, Pace::Retry, why);
            }
        } else if let Some(cause) = must_stay.or_else(|| harm_of_raising(definition, cluster, volume, target))
        {
            return self.skip_owner(&cause);
        }
        let Some(action) = raise(definition, resource, volume, target, read) else {
            return self.skip_owner("it no longer has a field for the size");
        };
        // A refusal can last, and meanwhile the plan must be free to be replaced.
        if self.memory.setbacks.contains_key(&action.key()) {
            self.meet_obligations()?;
        } else {
            self.lock_for_write(&resource.meta)?;
        }
        self.require([action])
    }
}
