//! Replacing a StatefulSet, second half: the gap, in which the set may be missing, and then the
//! successor until it has adopted the pods.
//! Putting a set back comes before all else, whatever the mode and whether or not the plan is cancelled.

use std::ops::ControlFlow::{Break, Continue};

use jiff::SignedDuration;

use super::{Action, Decision, Flow, Next, Outcome, later, wait_for};
use crate::resize::{
    cluster::Workload,
    plan::{PutBackSet, Replacement, RestoreRetention, Successor},
    reason::{Blocker, Notice, Pace},
};

/// How long a worker stays with a set that it has deleted before it hands the plan back.
const HOLD: SignedDuration = SignedDuration::from_secs(5);
/// How long the dry run before the delete vouches for the create.
const PROBE_LIFE: SignedDuration = SignedDuration::from_secs(1);
/// A sync that began before `currentRevision` was restored can overwrite it for about this long.
const REVISION_SETTLE: SignedDuration = SignedDuration::from_secs(1);
const MOST_REVISION_WRITES: usize = 3;

impl<'a> Decision<'a> {
    pub(super) fn workload(&self, name: &str) -> Option<&'a Workload> {
        self.seen.cluster.as_ref()?.workload(name)
    }

    /// Continues if no set is missing on this plan's account, and every successor is complete.
    pub(super) fn close_gap(&mut self) -> Flow {
        if let Some(saved) = self.progress.owner.obligations.get::<PutBackSet>().cloned() {
            match self.workload(&saved.old.meta.name).filter(|workload| !workload.missing) {
                Some(old) if old.set.meta.uid == saved.old.meta.uid => self.wait_for_deletion(old)?,
                Some(new) => {
                    // A lagging cache could be showing a set from before the saved one.
                    if !self.memory.created {
                        self.require_fresh_read()?;
                    }
                    self.progress.end_gap(saved, Successor::Created(new.set.meta.uid.clone()));
                }
                None => {
                    self.put_back_unless_deleted_for_good(&saved)?;
                    self.progress.end_gap(saved, Successor::NotFollowed);
                    return self.observe_without_saved_set();
                }
            }
        }
        for replacement in self.progress.owner.step.replacements().to_vec() {
            let Some(uid) = replacement.successor_in_progress() else { continue };
            let is_it = |it: &&Workload| it.set.meta.uid == uid && !it.missing && !it.set.meta.deleting;
            match self.workload(&replacement.old.meta.name).filter(is_it) {
                Some(successor) => self.complete_successor(successor, &replacement)?,
                None => {
                    self.require_fresh_read()?;
                    self.set_successor(&replacement, Successor::NotFollowed);
                    return self.observe_without_saved_set();
                }
            }
        }
        Continue(())
    }

    /// Looks again, since this observation still shows the saved set in place of the missing one.
    fn observe_without_saved_set(&self) -> Flow {
        Break(Outcome::Next(Next::Look))
    }

    fn set_successor(&mut self, of: &Replacement, successor: Successor) {
        let mut all = self.progress.owner.step.replacements_mut().iter_mut();
        if let Some(replacement) = all.find(|it| it.old.meta.uid == of.old.meta.uid) {
            replacement.successor = successor;
        }
    }

    /// Continues if the delete has not happened.
    fn wait_for_deletion(&mut self, old: &Workload) -> Flow {
        if self.memory.deleted_at(&old.set.meta.uid).is_some_and(|time| self.now < later(time, HOLD)) {
            return Break(Outcome::Next(Next::Hold));
        }
        self.require_fresh_read()?;
        if !old.set.meta.deleting {
            return Continue(());
        }
        let message = format!(
            "StatefulSet {} is deleted but still there, because the garbage collector has not released its pods; check kube-controller-manager. \
             Do not delete it again or remove its finalizer",
            old.set.meta.name
        );
        wait_for(Blocker::GarbageCollector, Pace::Retry, message)
    }

    /// Continues only if someone deleted the set for good, so that it is not to come back.
    fn put_back_unless_deleted_for_good(&mut self, saved: &PutBackSet) -> Flow {
        let old = &saved.old;
        let deleted_by_this_worker = self.memory.deleted_at(&old.meta.uid);
        if deleted_by_this_worker.is_none() {
            self.require_fresh_read()?;
            // Our delete leaves revisions and pods without an owner. A real delete takes them along.
            let was_orphaned = self.workload(&old.meta.name).is_some_and(Workload::has_orphaned_pod)
                || self.seen.orphaned_revisions.contains(&old.meta.name);
            if !was_orphaned && saved.missed_once {
                return Continue(());
            } else if !was_orphaned {
                // A successor can arrive and adopt them between two reads, so it takes a second look.
                self.progress.owner.obligations.set(PutBackSet { missed_once: true, ..saved.clone() });
                return Break(Outcome::Next(Next::Look));
            }
        }
        if self.seen.namespace_going || self.seen.cluster.is_none() {
            self.require_fresh_read()?;
            return Continue(());
        }
        let just_probed = deleted_by_this_worker.is_some_and(|time| self.now <= later(time, PROBE_LIFE));
        if !just_probed && !self.memory.copy_probed {
            self.require([Action::ProbeCopy { set: old.clone() }])?;
        }
        self.require([Action::Create { set: old.clone() }])
    }

    /// Gives the successor what a create loses: its place in a rollout, its field managers, its claims.
    fn complete_successor(&mut self, successor: &Workload, replacement: &Replacement) -> Flow {
        let (old, new) = (&replacement.old, &successor.set);
        let same_template = new.update_revision.is_empty() || new.update_revision == old.update_revision;
        if old.current_revision != old.update_revision
            && same_template
            && new.current_revision != old.current_revision
            && replacement.revision_writes.len() < MOST_REVISION_WRITES
        {
            let revision = old.current_revision.clone();
            self.require([Action::RestoreRevision { set: new.clone(), revision }])?;
        }
        if let Successor::Created(uid) = &replacement.successor {
            if new.written_by_us {
                self.require([Action::RestoreFields { set: new.clone() }])?;
            }
            if new.awaits_operator && self.progress.owner.obligations.has::<RestoreRetention>() {
                let message = format!(
                    "StatefulSet {} has whenDeleted: Retain until its operator next updates it; \
                     claims that a scale-down left may stay without an owner",
                    new.meta.name
                );
                self.progress.notice(Notice::RetentionChanged, message);
            }
            self.restore_retention()?;
            self.set_successor(replacement, Successor::Adopting(uid.clone()));
        }
        Continue(())
    }

    pub(super) fn wait_for_adoption(&mut self) -> Flow {
        for replacement in self.progress.owner.step.replacements().to_vec() {
            let Successor::Adopting(uid) = &replacement.successor else { continue };
            let Some(workload) = self.workload(&replacement.old.meta.name) else { continue };
            let (set, name) = (&workload.set, &workload.set.meta.name);
            if set.observed_generation == 0 || workload.has_orphaned_pod() {
                let message = format!(
                    "StatefulSet {name} is back and has yet to adopt its pods; if this lasts, check kube-controller-manager"
                );
                return wait_for(Blocker::PodAdoption, Pace::Retry, message);
            }
            if let Some(settled) =
                replacement.revision_writes.last().map(|&time| later(time, REVISION_SETTLE))
            {
                if self.now < settled {
                    let message = format!("checking that StatefulSet {name} keeps its current revision");
                    return wait_for(Blocker::PodAdoption, Pace::At(settled), message);
                }
                self.require_fresh_read()?;
            }
            if set.update_revision != replacement.old.update_revision && set.meta.generation == 1 {
                let message = format!(
                    "StatefulSet {name} came back with another pod template, from admission or from whoever else created it, so its pods may restart"
                );
                self.progress.notice(Notice::PodTemplateChanged, message);
            }
            self.check_pods(&replacement)?;
            self.set_successor(&replacement, Successor::Adopted(uid.clone()));
        }
        Continue(())
    }
}
