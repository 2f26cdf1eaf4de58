//! Taking the owner's lock, and meeting the obligations that come with it on every ending.
//! [`super::gap`] puts a set back, and [`super::pause`] unpauses.

use std::{
    mem,
    ops::ControlFlow::{Break, Continue},
};

use super::{Action, Decision, Flow, Next, Outcome, wait_for};
use crate::resize::{
    cluster::Owner,
    objects::Meta,
    plan::{
        EraseCopy, FenceClaim, FenceWrite, OwnerStep, PauseAndReplace, PutBackSet, RestoreRetention,
        Successor, Unpause,
    },
    reason::{Blocker, Notice, Pace},
};

impl Decision<'_> {
    /// Takes the owner's lock, and notes the version that the coming write to `object` depends on.
    pub(super) fn lock_for_write(&mut self, object: &Meta) -> Flow {
        if self.memory.lock_is_taken {
            let message = "another plan is updating the cluster's owner; this one goes next";
            return wait_for(Blocker::OtherPlan, Pace::Retry, message);
        }
        // Another volume's plan may have held the lock since this observation. Its set would pass for
        // our successor, and its pause for a person's. So observe again with the lock in hand.
        let has_other_volumes = self.seen.cluster.as_ref().is_some_and(|cluster| cluster.volumes.len() > 1);
        if !mem::replace(&mut self.progress.owner.holds_lock, true) && has_other_volumes {
            return Break(Outcome::Next(Next::Act(vec![Action::TakeLock])));
        }
        let obligations = &mut self.progress.owner.obligations;
        if !obligations
            .get::<FenceWrite>()
            .is_some_and(|it| it.uid == object.uid && it.version == object.version)
        {
            let Meta { uid, version, generation, .. } = object.clone();
            obligations.set(FenceWrite { uid, version, generation, unanswered: 0 });
        }
        Continue(())
    }

    /// Continues once nothing is left to undo, and gives up the lock.
    pub(super) fn meet_obligations(&mut self) -> Flow {
        if !self.progress.owner.holds_lock {
            return Continue(());
        }
        self.require_fresh_read()?;
        self.fence_write()?;
        self.restore_retention()?;
        self.unpause()?;
        self.fence_claims()?;
        self.remove_fences()?;
        let copies: Vec<_> = self.progress.owner.obligations.all::<EraseCopy>().cloned().collect();
        self.require(copies.into_iter().map(Action::EraseCopy))?;

        let owner = &mut self.progress.owner;
        let unfinished =
            owner.step.replacements_mut().iter_mut().filter(|it| it.successor_in_progress().is_some());
        unfinished.for_each(|replacement| replacement.successor = Successor::NotFollowed);
        owner.holds_lock = false;
        Continue(())
    }

    /// An obligation is stored before its write is sent. If someone else's write got in between, ours
    /// failed its precondition, and "undoing" it would undo their change. Needs a fresh read.
    pub(super) fn drop_undo_for_conflicted_writes(&mut self) {
        let Some(cluster) = &self.seen.cluster else { return };
        let set_with = |uid: &str| {
            let present = cluster.workloads.iter().filter(|workload| !workload.missing);
            present.map(|workload| &workload.set).find(|set| set.meta.uid == uid && !set.meta.deleting)
        };
        let (intent, owner) = (&self.plan.intent, &mut self.progress.owner);
        owner.obligations.remove_if(|PutBackSet { old, .. }| {
            set_with(&old.meta.uid).is_some_and(|set| set.meta.version != old.meta.version)
        });
        // Our own switch to Retain would have made us the field's only manager.
        owner.obligations.remove_if(|RestoreRetention { uid, .. }| {
            set_with(uid).is_some_and(|set| !set.deletes_claims && set.policy_by_others)
        });

        let Owner::Operator(definition, resource) = &cluster.owner else { return };
        let moved_on =
            |write: &&FenceWrite| write.uid == resource.meta.uid && write.version != resource.meta.version;
        let Some(write) = owner.obligations.get().filter(moved_on) else { return };
        // Our patch sets the pause and the size together. So if it is paused at the old size, the pause
        // is ours only if someone put the size back afterwards, which makes two edits. Two edits by others
        // look the same, but an operator must not stay paused for ever.
        let may_be_ours = write.unanswered > 0
            && definition.is_paused(resource)
            && resource.meta.generation >= write.generation.saturating_add(2);
        let volume = cluster.volume(&intent.volume);
        let is_raised = volume.and_then(|it| it.declared) >= Some(intent.target());
        match owner.step {
            OwnerStep::Raise(_) | OwnerStep::Delegate(_) if is_raised && owner.step.is_due() => {
                owner.step.set_raised(self.now);
            }
            _ if is_raised => {}
            OwnerStep::PauseAndReplace(PauseAndReplace::Pending)
                if may_be_ours && owner.obligations.has::<Unpause>() =>
            {
                owner.step.move_to(PauseAndReplace::Interrupted);
                if let Some(volume) = volume {
                    self.note_likely_revert(volume);
                }
            }
            OwnerStep::PauseAndReplace(PauseAndReplace::Pending | PauseAndReplace::Skipped)
                if !may_be_ours =>
            {
                owner.obligations.remove::<Unpause>();
            }
            _ => {}
        }
    }

    /// A write that lands after the plan has let go would never be undone, and a late delete would lose
    /// the set. So the object's version is moved past the write's precondition, by adding an annotation.
    pub(super) fn fence_write(&mut self) -> Flow {
        let Some(write) = self.progress.owner.obligations.get::<FenceWrite>().cloned() else {
            return Continue(());
        };
        self.require_fresh_read()?;
        let can_still_land =
            |meta: &Meta| write.unanswered > 0 && meta.uid == write.uid && meta.version == write.version;
        if let Some((meta, fence)) = self.fences(true).into_iter().find(|(meta, _)| can_still_land(meta)) {
            if meta.fenced {
                self.remove_fences()?;
            }
            self.require([fence])?;
        }
        self.progress.owner.obligations.remove::<FenceWrite>();
        // No delete can land any more, so no set is owed.
        self.progress.owner.obligations.remove::<PutBackSet>();
        Continue(())
    }

    /// An owner reference that lands after its set has been replaced again would have the claim
    /// collected. So each claim is moved past the version that one was sent for. Needs a fresh read.
    pub(super) fn fence_claims(&mut self) -> Flow {
        let obligations = &self.progress.owner.obligations;
        let can_still_land = |claim: &Meta| {
            obligations.all::<FenceClaim>().any(|it| it.uid == claim.uid && it.version == claim.version)
        };
        let fences: Vec<_> = (self.seen.cluster.iter().flat_map(|cluster| &cluster.workloads))
            .flat_map(|workload| &workload.claims)
            .filter(|claim| can_still_land(&claim.meta))
            .map(|claim| Action::FenceClaim { claim: claim.clone(), on: !claim.meta.fenced })
            .collect();
        self.require(fences)?;
        self.progress.owner.obligations.remove::<FenceClaim>();
        Continue(())
    }

    pub(super) fn remove_fences(&mut self) -> Flow {
        let fenced = self.fences(false).into_iter().filter(|(meta, _)| meta.fenced);
        self.require(fenced.map(|(_, action)| action))
    }

    /// Each object that can carry the fence annotation, with the action that adds or removes it.
    fn fences(&self, on: bool) -> Vec<(Meta, Action)> {
        let Some(cluster) = &self.seen.cluster else { return Vec::new() };
        let sets =
            cluster.workloads.iter().filter(|workload| !workload.missing).map(|workload| &workload.set);
        let mut fences: Vec<_> =
            sets.map(|set| (set.meta.clone(), Action::FenceSet { set: set.clone(), on })).collect();
        let claims = cluster.workloads.iter().flat_map(|workload| &workload.claims);
        let fenced = claims.filter(|claim| claim.meta.fenced);
        fences.extend(
            fenced.map(|claim| (claim.meta.clone(), Action::FenceClaim { claim: claim.clone(), on })),
        );
        // Where the annotation would restart the pods, a raise may land late. The claims have grown by then.
        if let Owner::Operator(definition, resource) = &cluster.owner
            && !definition.annotates_pods
        {
            let (definition, resource) = (definition.clone(), resource.clone());
            fences.push((resource.meta.clone(), Action::FenceResource { definition, resource, on }));
        }
        fences
    }

    /// Puts `whenDeleted: Delete` back if the old set is still there, and gives the set its claims again.
    pub(super) fn restore_retention(&mut self) -> Flow {
        let Some(before) = self.progress.owner.obligations.get::<RestoreRetention>().cloned() else {
            return Continue(());
        };
        self.require_fresh_read()?;
        match self.workload(&before.set).filter(|workload| !workload.missing && !workload.set.meta.deleting) {
            Some(workload) => {
                let set = &workload.set;
                let is_old_set = set.meta.uid == before.uid;
                if is_old_set && !set.deletes_claims {
                    self.require([Action::RestorePolicy { set: set.clone() }])?;
                }
                if is_old_set && set.written_by_us {
                    self.require([Action::RestorePolicyManagers {
                        set: set.clone(),
                        managers: before.managers,
                    }])?;
                }
                // The controller would not take back the claims that a scale-down left.
                let loose = workload.claims.iter().filter(|claim| {
                    set.deletes_claims
                        && before.claims.contains(&claim.meta.uid)
                        && claim.meta.controller().is_none()
                        && !claim.meta.is_owned_by(&set.meta)
                });
                self.require(loose.map(|claim| Action::Reown { claim: claim.clone(), set: set.clone() }))?;
            }
            None => {
                let message = format!(
                    "StatefulSet {} was deleted while its whenDeleted policy was switched to Retain, so its claims may remain",
                    before.set
                );
                self.progress.notice(Notice::RetentionChanged, message);
            }
        }
        self.progress.owner.obligations.remove::<RestoreRetention>();
        Continue(())
    }
}
