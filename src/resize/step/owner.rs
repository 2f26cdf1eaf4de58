//! The owner's step: making the declared size say what the disks now have.

use std::{ops::ControlFlow::Continue, sync::Arc};

use super::{Action, Flow, ResourcePatch, Step, pause, replace::obstacle};
use crate::resize::{
    cluster::{Cluster, Owner, Volume},
    next_apply::{forbids_owner_change, harm_of_changing},
    objects::Resource,
    owners::{Definition, Requirement},
    plan::{Intent, OwnerStep, Paused, Stage},
    reason::{Blocker, Failure, Notice, Pace},
    size::Size,
};

/// A reconcile that began before the pause can fill the gap with a set of the old size, which must then
/// be replaced in its turn. Anything that does so again and again is not that.
const MOST_REPLACEMENTS: usize = 3;

/// The patch that raises a resource's size and, for an operator that needs it, pauses it.
pub fn raise(
    definition: &Arc<Definition>,
    resource: &Arc<Resource>,
    volume: &Volume,
    target: Size,
) -> Option<Action> {
    let patch = ResourcePatch {
        definition: definition.clone(),
        resource: resource.clone(),
        size: Some((volume.field.clone()?, target.to_string().into())),
        flag: definition.pause.as_ref().map(|pause| Some(pause.value.clone())),
    };
    Some(if patch.flag.is_some() { Action::Pause(patch) } else { Action::Raise(patch) })
}

/// Why raising a resource would harm its operator.
pub struct Hazard {
    /// With the way out.
    pub why: String,
    /// The smallest size that would do no harm, if the size is the trouble.
    pub safe: Option<Size>,
}

/// For an operator that grows the claims itself.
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
    }
}

/// Says so if a template's size is not the resource's.
pub fn disagreement(cluster: &Cluster, volume: &Volume) -> Option<String> {
    let (workload, _, size) =
        cluster.templates(volume).find(|&(_, _, size)| Some(size) != volume.declared)?;
    let declared = volume.declared.map_or("no size".into(), |size| size.to_string());
    Some(format!("{} declares {declared} but StatefulSet {} {size}", cluster.id, workload.set.meta.name))
}

impl Step<'_> {
    /// Goes on once the step is over, or has failed the plan.
    pub(super) fn update_owner(&mut self, cluster: &Cluster, volume: &Volume) -> Flow {
        if !self.progress.owner.skipped {
            match (self.progress.owner.step, &cluster.owner) {
                (OwnerStep::Replace, Owner::Set(_)) => self.replace_unmanaged(cluster, volume)?,
                (OwnerStep::Raise | OwnerStep::Delegate, Owner::Operator(definition, resource)) => {
                    self.raise(definition, resource, cluster, volume)?
                }
                (OwnerStep::PauseAndReplace, Owner::Operator(definition, resource)) => {
                    self.pause_operator(definition, resource, cluster, volume)?;
                    self.replace_shards(cluster, volume)?;
                }
                _ => {}
            }
        }
        // An operator is unpaused before anything waits for a pod.
        self.unpause()?;
        self.await_adoption(cluster)?;
        self.release()?;
        self.progress.owner.finish_time = Some(self.now);
        Continue(())
    }

    fn replace_unmanaged(&mut self, cluster: &Cluster, volume: &Volume) -> Flow {
        for (workload, template, size) in cluster.templates(volume) {
            if size >= self.plan.intent.target || self.times_replaced(workload) > 0 {
                continue;
            }
            let managed = cluster
                .stranger
                .as_ref()
                .map(|stranger| format!("it is now managed by {}", stranger.description));
            let held = || forbids_owner_change(cluster, volume, &self.plan.intent);
            if let Some(cause) = managed.or_else(|| obstacle(&workload.set)).or_else(held) {
                return self.skip(&cause);
            }
            self.await_rollout(workload)?;
            self.replace(cluster, workload, template)?;
        }
        Continue(())
    }

    fn raise(
        &mut self,
        definition: &Arc<Definition>,
        resource: &Arc<Resource>,
        cluster: &Cluster,
        volume: &Volume,
    ) -> Flow {
        let target = self.plan.intent.target;
        // Raising it a second time would start a fight with whatever put the old size back.
        if self.progress.owner.raised || volume.declared.is_some_and(|declared| declared >= target) {
            return Continue(());
        }
        self.confirm()?;
        let held = forbids_owner_change(cluster, volume, &self.plan.intent);
        if self.progress.owner.step == OwnerStep::Delegate {
            // The operator may delete its StatefulSet before it finds that it cannot grow a claim.
            let small =
                volume.members.iter().filter(|member| member.needed && member.claim.requested < target);
            if let Some(why) = small.filter_map(|member| member.why_fixed()).next() {
                self.progress.fail(Failure::ClassNotExpandable, format!("{why}, so it cannot grow"));
            } else if let Some(hazard) = unsafe_for_operator(definition, volume, target) {
                self.progress.fail(Failure::UnsafeForOwner, hazard.why);
            } else if let Some(why) = held {
                self.progress.fail(Failure::UnsafeForOwner, why);
            }
            if self.progress.error.is_some() {
                return Continue(());
            }
            if let Some(why) = &self.seen.over_quota {
                return pause(Blocker::QuotaExceeded, Pace::Retry, why);
            }
        } else if let Some(cause) = held {
            return self.skip(&cause);
        }
        match raise(definition, resource, volume, target) {
            Some(action) => self.require([action]),
            None => self.skip("it no longer has a field for the size"),
        }
    }

    /// Goes on once the operator is paused with the new size, or if it is not going to be.
    fn pause_operator(
        &mut self,
        definition: &Arc<Definition>,
        resource: &Arc<Resource>,
        cluster: &Cluster,
        volume: &Volume,
    ) -> Flow {
        let target = self.plan.intent.target;
        let raised = volume.declared.is_some_and(|declared| declared >= target);
        match &mut self.progress.owner.pause {
            Some(paused) if raised || paused.applied => {
                paused.applied = true;
                return Continue(());
            }
            None if raised => return Continue(()),
            _ => {}
        }
        if self.is_committed() {
            return Continue(());
        }

        let held = forbids_owner_change(cluster, volume, &self.plan.intent);
        if let Some(cause) = held.or_else(|| definition.why_pausing_is_unsafe()) {
            return self.skip(&cause);
        }
        // An early end restores what was there, which must be a state that is safe to unpause into.
        if let Some(cause) = disagreement(cluster, volume).filter(|_| !definition.is_paused(resource)) {
            return self.skip(&cause);
        }
        // Once one shard is replaced there is no way back, so all must be known to be replaceable.
        for (workload, _, size) in cluster.templates(volume) {
            let larger = (size > target)
                .then(|| format!("StatefulSet {} declares {size}, which is more", workload.set.meta.name));
            if let Some(cause) = larger.or_else(|| obstacle(&workload.set)) {
                return self.skip(&cause);
            }
            // An operator that is a whole resize behind could make a set of one old size and then
            // delete it for being of another.
            if workload.set.awaits_operator {
                let why = format!(
                    "{} has not updated StatefulSet {} since its last resize",
                    definition.operator, workload.set.meta.name
                );
                if definition.is_paused(resource) {
                    return self.skip(&format!("{why}, and is paused"));
                }
                return pause(
                    Blocker::OperatorNotReacting,
                    Pace::Watched,
                    format!("{why}; check that it runs"),
                );
            }
            self.await_rollout(workload)?;
            self.await_quiet(workload)?;
        }
        self.confirm()?;
        for (workload, template, _) in cluster.templates(volume) {
            self.probe(cluster, workload, template)?;
        }
        let Some((action, field)) = raise(definition, resource, volume, target).zip(volume.field.as_ref())
        else {
            return self.skip("it no longer has a field for the size");
        };
        self.arm(&resource.meta)?;
        self.progress.owner.pause.get_or_insert_with(|| Paused {
            flag: resource.flag.clone(),
            size: field.value.clone(),
            applied: false,
        });
        self.require([action])
    }

    pub(super) fn replace_shards(&mut self, cluster: &Cluster, volume: &Volume) -> Flow {
        let Owner::Operator(definition, resource) = &cluster.owner else { return Continue(()) };
        let target = self.plan.intent.target;
        for (workload, template, size) in cluster.templates(volume) {
            let paused_by_us = self.progress.owner.pause.as_ref().is_some_and(|paused| paused.applied);
            if !paused_by_us
                || self.progress.owner.skipped
                || size >= target
                || self.times_replaced(workload) >= MOST_REPLACEMENTS
            {
                continue;
            }
            let reverted = volume.declared.is_some_and(|declared| declared < target);
            if !definition.is_paused(resource) || (volume.declared != Some(target) && !self.is_committed()) {
                self.confirm()?;
                self.progress.owner.skipped = true;
                if reverted {
                    self.note_revert(volume);
                } else {
                    self.progress.owner.raised = true;
                    let message = format!(
                        "someone unpaused {} or changed its size before StatefulSet {} was replaced; the operator deletes the pods of a set that differs from it",
                        cluster.id, workload.set.meta.name
                    );
                    self.progress.notice(Notice::StatefulsetNotReplaced, message);
                }
                break;
            }
            if !self.is_committed() {
                if let Some(cause) = obstacle(&workload.set) {
                    return self.skip(&cause);
                }
            } else if let Some(cause) = obstacle(&workload.set) {
                return pause(
                    Blocker::OwnerConflict,
                    Pace::Retry,
                    format!("the operator stays paused until every shard is replaced, but {cause}"),
                );
            }
            self.replace(cluster, workload, template)?;
        }
        Continue(())
    }

    /// Whether some StatefulSet has been replaced, so that the old size cannot simply be put back.
    pub(super) fn is_committed(&self) -> bool {
        self.progress.owner.replacements.iter().any(|replacement| replacement.stage > Stage::Saved)
    }

    fn skip(&mut self, cause: &str) -> Flow {
        self.confirm()?;
        self.progress.skip_owner(cause);
        Continue(())
    }

    /// Says so if the owner is back at a smaller size. Headroom does not fight over it.
    pub(super) fn report_revert(&mut self, volume: &Volume) -> Flow {
        let (owner, intent) = (&self.progress.owner, &self.plan.intent);
        let updated =
            owner.step != OwnerStep::None && owner.finish_time.is_some() && (!owner.skipped || owner.raised);
        let reported = self.progress.notices.iter().any(|notice| notice.reason == Notice::OwnerReverted);
        if updated && !reported && volume.declared.is_some_and(|declared| declared < intent.target) {
            self.confirm()?;
            self.note_revert(volume);
        }
        Continue(())
    }

    fn note_revert(&mut self, volume: &Volume) {
        let Intent { cluster, target, .. } = &self.plan.intent;
        let harm = self.seen.cluster.as_ref().and_then(|cluster| match &cluster.owner {
            Owner::Operator(definition, _) => harm_of_changing(definition),
            _ => None,
        });
        let advice = match harm {
            Some(harm) => format!("do not change {} by hand or at its source: {harm}", volume.size_path()),
            None => format!("set {} to {target} where it comes from", volume.size_path()),
        };
        let message = format!(
            "something put {} back in {cluster}, which now differs from its claims; {advice}",
            volume.declared.unwrap_or_default()
        );
        self.progress.notice(Notice::OwnerReverted, message);
    }
}
