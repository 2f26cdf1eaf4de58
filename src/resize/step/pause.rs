//! Pause and replace, for an operator that deletes a StatefulSet whose size differs from its resource's.
//! The operator must never run unpaused while the two disagree.
//!
//! One that cannot pause, and only fails while they disagree, goes through the same states as a
//! resource that someone had paused before the plan.

use std::{ops::ControlFlow::Continue, sync::Arc};

use super::{Action, Decision, Flow, ResourcePatch, obstacle, raise, wait_for};
use crate::resize::{
    cluster::{Cluster, Owner, Volume},
    objects::{Keeping, Resource},
    owners::{Definition, scalar},
    plan::{FenceWrite, OwnerStep, PauseAndReplace, Unpause},
    reason::{Blocker, Notice, Pace},
    size::Size,
};

/// A reconcile that began before the pause can fill the gap with a set of the old size, which must then
/// be replaced in its turn. Anything that does so again and again is not that.
const MOST_REPLACEMENTS: usize = 3;

/// Says so if a template's size is not the resource's.
pub fn disagreement(cluster: &Cluster, volume: &Volume) -> Option<String> {
    let (workload, _, size) =
        cluster.templates(volume).find(|&(_, _, size)| Some(size) != volume.declared)?;
    let declared = volume.declared.map_or("no size".into(), |size| size.to_string());
    Some(format!("{} declares {declared} but StatefulSet {} {size}", cluster.id, workload.set.meta.name))
}

impl Decision<'_> {
    pub(super) fn pause_and_replace(
        &mut self,
        definition: &Arc<Definition>,
        resource: &Arc<Resource>,
        cluster: &Cluster,
        volume: &Volume,
    ) -> Flow {
        use PauseAndReplace::{Paused, Pending, Resumed};
        let owner = &mut self.progress.owner;
        let is_raised = volume.declared.is_some_and(|declared| declared >= self.plan.intent.target());
        let owes_unpause = owner.obligations.has::<Unpause>();
        match &owner.step {
            // The answer to the pause was lost.
            OwnerStep::PauseAndReplace(Pending) if is_raised && owes_unpause => owner.step.move_to(Paused),
            // Someone else has raised it.
            OwnerStep::PauseAndReplace(Pending) if is_raised => owner.step.move_to(Resumed),
            OwnerStep::PauseAndReplace(Pending) => return self.pause(definition, resource, cluster, volume),
            _ if owes_unpause => {}
            // A replica that could not run the plan has put the old size back.
            step if step.replacements().is_empty() => owner.step.move_to(|_| Pending),
            _ => owner.step.move_to(Resumed),
        }
        self.replace_paused_sets(cluster, volume)
    }

    fn pause(
        &mut self,
        definition: &Arc<Definition>,
        resource: &Arc<Resource>,
        cluster: &Cluster,
        volume: &Volume,
    ) -> Flow {
        let target = self.plan.intent.target();
        // An early end restores what was there, which must be a state that is safe to unpause into.
        let disagrees = disagreement(cluster, volume).filter(|_| !definition.is_paused(resource));
        let unsafe_to_pause = definition.why_pausing_is_unsafe().or(disagrees);
        if let Some(cause) = unsafe_to_pause.or_else(|| self.why_owner_must_stay(cluster, volume)) {
            return self.skip_owner(&cause);
        }
        // Once one set is replaced there is no way back, so all must be known to be replaceable.
        for (workload, _, size) in cluster.templates(volume) {
            let name = &workload.set.meta.name;
            let larger =
                (size > target).then(|| format!("StatefulSet {name} declares {size}, which is more"));
            if let Some(cause) = larger.or_else(|| obstacle(&workload.set)) {
                return self.skip_owner(&cause);
            }
            // An operator that is a whole resize behind could make a set of one old size and then
            // delete it for being of another.
            if workload.set.awaits_operator {
                let why = format!(
                    "{} has not updated StatefulSet {name} since its last resize",
                    definition.operator
                );
                if definition.is_paused(resource) {
                    return self.skip_owner(&format!("{why}, and is paused"));
                }
                return wait_for(
                    Blocker::OperatorNotReacting,
                    Pace::Watched,
                    format!("{why}; check that it runs"),
                );
            }
            self.wait_for_rollout(workload)?;
            self.wait_until_settled(workload)?;
        }
        let read = self.require_fresh_read()?;
        for (workload, template, _) in cluster.templates(volume) {
            self.probe(cluster, workload, template)?;
        }
        let Some((action, field)) =
            raise(definition, resource, volume, target, read).zip(volume.field.as_ref())
        else {
            return self.skip_owner("it no longer has a field for the size");
        };
        self.lock_for_write(&resource.meta)?;
        let obligations = &mut self.progress.owner.obligations;
        if !obligations.has::<Unpause>() {
            obligations.add(Unpause { flag: resource.flag.clone(), size: field.value.clone() });
        }
        self.require([action])
    }

    /// Continues once every set has the new size, or the step has been given up.
    pub(super) fn replace_paused_sets(&mut self, cluster: &Cluster, volume: &Volume) -> Flow {
        let (
            Owner::Operator(definition, resource),
            OwnerStep::PauseAndReplace(PauseAndReplace::Paused(replaced)),
        ) = (&cluster.owner, &self.progress.owner.step)
        else {
            return Continue(());
        };
        let target = self.plan.intent.target();
        let times_replaced = |name: &str| replaced.iter().filter(|it| it.old.meta.name == name).count();
        let mut small = cluster.templates(volume).filter(|&(_, _, size)| size < target);
        let Some((workload, template, _)) =
            small.find(|(workload, ..)| times_replaced(&workload.set.meta.name) < MOST_REPLACEMENTS)
        else {
            return Continue(());
        };
        let can_go_back = replaced.is_empty();

        // A sync can end the pause. Under the webhook the operator then does no harm, and the work goes on.
        let is_held = definition.is_paused(resource)
            || (resource.meta.webhook == Keeping::Always && volume.declared == Some(target));
        if !is_held || (volume.declared != Some(target) && can_go_back) {
            self.require_fresh_read()?;
            self.progress.owner.step.move_to(PauseAndReplace::Interrupted);
            if volume.declared.is_some_and(|declared| declared < target) {
                self.note_revert(volume);
            } else if !definition.cannot_pause {
                let message = format!(
                    "someone unpaused {} or changed its size before StatefulSet {} was replaced; the operator deletes the pods of a set that differs from it",
                    cluster.id, workload.set.meta.name
                );
                self.progress.notice(Notice::StatefulsetNotReplaced, message);
            }
            return Continue(());
        }
        match obstacle(&workload.set) {
            Some(cause) if can_go_back => self.skip_owner(&cause),
            Some(cause) => wait_for(
                Blocker::OwnerConflict,
                Pace::Retry,
                format!(
                    "the operator {} until every shard is replaced, but {cause}",
                    if definition.cannot_pause { "fails" } else { "stays paused" }
                ),
            ),
            // A running operator would undo the switch to Retain, so for that it is paused again.
            None if !definition.is_paused(resource) && workload.set.deletes_claims => {
                let read = self.require_fresh_read()?;
                self.fence_write()?;
                self.lock_for_write(&resource.meta)?;
                self.require(raise(definition, resource, volume, target, read))
            }
            None => {
                // The coming write takes the one place of a pause that could still land.
                if self
                    .progress
                    .owner
                    .obligations
                    .get()
                    .is_some_and(|it: &FenceWrite| it.uid == resource.meta.uid)
                    && !definition.is_paused(resource)
                {
                    self.fence_write()?;
                }
                self.delete_set(cluster, workload, template)
            }
        }
    }

    /// Puts the pause flag back, but only once the resource and its sets agree: at the new size or,
    /// if no set was replaced, at the old one.
    pub(super) fn unpause(&mut self) -> Flow {
        let Some(before) = self.progress.owner.obligations.get::<Unpause>().cloned() else {
            return Continue(());
        };
        let read = self.require_fresh_read()?;
        self.fence_write()?;
        let (seen, intent) = (self.seen, &self.plan.intent);
        if let Some(cluster) = &seen.cluster
            && let Owner::Operator(definition, resource) = &cluster.owner
            && (definition.is_paused(resource) || resource.meta.webhook == Keeping::Always)
        {
            // Where a sync has ended the pause under the webhook, only the size may have to go back.
            let is_paused = definition.is_paused(resource);
            let keeps_flag = !is_paused || resource.flag == before.flag;
            let size = match cluster.volume(&intent.volume) {
                Some(volume) if self.must_go_back(cluster, volume, &before, keeps_flag)? => {
                    volume.field.clone().zip(Some(before.size))
                }
                _ => None,
            };
            if size.is_some() || !keeps_flag {
                let (definition, resource) = (definition.clone(), resource.clone());
                let patch =
                    ResourcePatch { definition, resource, size, flag: is_paused.then_some(before.flag) };
                self.require([Action::Unpause(read.vouch_for(patch))])?;
            }
        }
        self.progress.owner.obligations.remove::<Unpause>();
        Continue(())
    }

    /// Whether the old size goes back with the flag. Waits if no size would make unpausing safe.
    fn must_go_back(
        &mut self,
        cluster: &Cluster,
        volume: &Volume,
        before: &Unpause,
        keeps_flag: bool,
    ) -> Flow<bool> {
        let Some(why) = disagreement(cluster, volume) else { return Continue(false) };
        let old_size = scalar(&before.size).as_deref().and_then(Size::from_quantity);
        let mut sizes = cluster.templates(volume).map(|(_, _, size)| size);
        let size_of_all = sizes.next().filter(|&first| sizes.all(|size| size == first));
        let step = &self.progress.owner.step;
        let is_ours = step.replacements().is_empty() && volume.declared == Some(self.plan.intent.target());
        if is_ours && (keeps_flag || size_of_all == old_size) {
            if step.has_raised() {
                self.progress.skip_owner("its StatefulSets were not replaced, so the size was put back");
            }
            return Continue(true);
        }
        if keeps_flag {
            if matches!(&cluster.owner, Owner::Operator(definition, _) if definition.cannot_pause) {
                let message = format!("{why}, and its operator reconciles nothing until they agree");
                self.progress.notice(Notice::StatefulsetNotReplaced, message);
            }
            return Continue(false);
        }
        let way_out = match size_of_all {
            Some(size) => format!("set {} to {size}, at its source too", volume.size_path()),
            None => "delete that set with --cascade=orphan and create it with the resource's size".into(),
        };
        let message =
            format!("the operator stays paused, because {why} and unpausing would delete pods; {way_out}");
        wait_for(Blocker::OwnerConflict, Pace::Retry, message)
    }
}
