//! The owner's step: making the declared size say what the disks now have.

use std::{ops::ControlFlow::Continue, sync::Arc};

use super::{Action, Flow, ResourcePatch, Step, pause, replace::obstacle};
use crate::resize::{
    cluster::{Cluster, Owner, Volume},
    objects::Resource,
    owners::{Definition, Requirement},
    plan::{OwnerStep, Paused, Stage},
    reason::{Blocker, Failure, Notice, Pace},
    size::Size,
};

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

/// Why raising the resource to `target` would harm its operator, and the smallest size that would not.
pub fn unsafe_for_operator(definition: &Definition, volume: &Volume, target: Size) -> Option<(String, Size)> {
    let operator = &definition.operator;
    match definition.requires? {
        Requirement::ASmallerClaim => {
            let smallest = volume
                .members
                .iter()
                .filter(|member| member.needed)
                .map(|member| member.claim.requested)
                .min()?;
            let must_rise = volume.declared.is_none_or(|declared| declared < target);
            let why = format!(
                "every claim already requests {smallest} or more, and {operator} gets stuck on a new size that leaves it no claim to grow"
            );
            (must_rise && smallest >= target)
                .then(|| (why, smallest.plus(Size::from_bytes(1)).round_up(Size::GI)))
        }
        Requirement::NoLargerClaim => {
            let largest = volume.members.iter().max_by_key(|member| member.claim.requested)?;
            let size = largest.claim.requested;
            let why = format!(
                "claim {} requests {size}, and {operator} would try to shrink it and stop reconciling",
                largest.name()
            );
            (size > target).then_some((why, size))
        }
    }
}

impl Step<'_> {
    /// Goes on once the step is over, or has failed the plan.
    pub(super) fn update_owner(&mut self, cluster: &Cluster, volume: &Volume) -> Flow {
        if !self.progress.owner.skipped {
            match (self.progress.owner.step, &cluster.owner) {
                (OwnerStep::Replace, Owner::Set(_)) => self.replace_unmanaged(cluster, volume)?,
                (OwnerStep::Raise | OwnerStep::Delegate, Owner::Operator(definition, resource)) => {
                    self.raise(definition, resource, volume)?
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
            if size >= self.plan.intent.target || self.has_replaced(workload) {
                continue;
            }
            let managed = cluster
                .stranger
                .as_ref()
                .map(|stranger| format!("it is now managed by {}", stranger.description));
            if let Some(cause) = managed.or_else(|| obstacle(&workload.set)) {
                return self.skip(&cause);
            }
            self.await_rollout(workload)?;
            self.replace(workload, template)?;
        }
        Continue(())
    }

    fn raise(&mut self, definition: &Arc<Definition>, resource: &Arc<Resource>, volume: &Volume) -> Flow {
        let target = self.plan.intent.target;
        if volume.declared.is_some_and(|declared| declared >= target) {
            return Continue(());
        }
        self.confirm()?;
        if self.progress.owner.step == OwnerStep::Delegate {
            // The operator may delete its StatefulSet before it finds that it cannot grow a claim.
            let small =
                volume.members.iter().filter(|member| member.needed && member.claim.requested < target);
            if let Some(why) = small.filter_map(|member| member.why_fixed()).next() {
                self.progress.fail(Failure::ClassNotExpandable, format!("{why}, so it cannot grow"));
            } else if let Some((why, safe)) = unsafe_for_operator(definition, volume, target) {
                self.progress.fail(Failure::UnsafeForOwner, format!("{why}; ask for at least {safe}"));
            }
            if self.progress.error.is_some() {
                return Continue(());
            }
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

        // Once one shard is replaced there is no way back, so all must be known to be replaceable.
        for (workload, _, size) in cluster.templates(volume) {
            let larger = (size > target)
                .then(|| format!("StatefulSet {} declares {size}, which is more", workload.set.meta.name));
            if let Some(cause) = larger.or_else(|| obstacle(&workload.set)) {
                return self.skip(&cause);
            }
            self.await_rollout(workload)?;
            self.await_quiet(workload)?;
        }
        self.confirm()?;
        for (workload, template, _) in cluster.templates(volume) {
            self.probe(workload, template)?;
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
            if !paused_by_us || self.progress.owner.skipped || size >= target || self.has_replaced(workload) {
                continue;
            }
            if resource.flag.as_ref() != definition.pause.as_ref().map(|pause| &pause.value) {
                return self.skip("someone unpaused it before its StatefulSets were replaced");
            }
            if !self.is_committed() {
                let changed = (volume.declared != Some(target))
                    .then(|| "someone changed its size meanwhile".to_owned());
                if let Some(cause) = changed.or_else(|| obstacle(&workload.set)) {
                    return self.skip(&cause);
                }
            } else if let Some(cause) = obstacle(&workload.set) {
                return pause(
                    Blocker::OwnerConflict,
                    Pace::Retry,
                    format!("the operator stays paused until every shard is replaced, but {cause}"),
                );
            }
            self.replace(workload, template)?;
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
        let updated = owner.step != OwnerStep::None && owner.finish_time.is_some() && !owner.skipped;
        let reported = self.progress.notices.iter().any(|notice| notice.reason == Notice::OwnerReverted);
        if let Some(declared) =
            volume.declared.filter(|&declared| updated && !reported && declared < intent.target)
        {
            self.confirm()?;
            let message = format!(
                "something put {declared} back in {}, which now differs from its claims; set {} to {} where it comes from",
                intent.cluster,
                volume.size_path(),
                intent.target
            );
            self.progress.notice(Notice::OwnerReverted, message);
        }
        Continue(())
    }
}
