//! From the delete of a StatefulSet until its successor has adopted the pods.
//!
//! Putting a set back comes before all else, whatever the mode and whether or not the plan is cancelled.

use std::ops::ControlFlow::{Break, Continue};

use jiff::SignedDuration;

use super::{Action, Flow, Next, Step, Stop, later, pause};
use crate::resize::{
    cluster::{Cluster, Workload},
    plan::{Replacement, Stage},
    reason::{Blocker, Notice, Pace},
};

/// How long a worker stays with a set that it has deleted before it hands the plan back.
const HOLD: SignedDuration = SignedDuration::from_secs(5);
/// How long a dry run vouches for the create.
const PROBE_LIFE: SignedDuration = SignedDuration::from_secs(1);
/// A sync that began before `currentRevision` was restored can overwrite it for about this long.
const REVISION_SETTLE: SignedDuration = SignedDuration::from_secs(1);

impl<'a> Step<'a> {
    pub(super) fn workload(&self, name: &str) -> Option<&'a Workload> {
        self.seen.cluster.as_ref()?.workload(name)
    }

    pub(super) fn put_back(&mut self) -> Flow {
        for index in 0..self.progress.owner.replacements.len() {
            let Some(mut replacement) = self.progress.owner.replacements.get(index).cloned() else {
                continue;
            };
            let flow = self.advance(&mut replacement);
            if let Some(stored) = self.progress.owner.replacements.get_mut(index) {
                *stored = replacement;
            }
            flow?;
        }
        Continue(())
    }

    fn advance(&mut self, replacement: &mut Replacement) -> Flow {
        if replacement.stage == Stage::Done {
            return Continue(());
        }
        let workload = self.workload(&replacement.set.meta.name);
        let present = workload.filter(|workload| !workload.missing);
        if replacement.stage == Stage::Saved {
            match present {
                Some(same) if same.set.meta.uid == replacement.set.meta.uid => {
                    return self.await_deletion(same, replacement);
                }
                Some(other) => {
                    // A lagging cache could be showing a set from before the saved one.
                    if !self.memory.created {
                        self.confirm()?;
                    }
                    (replacement.stage, replacement.successor) =
                        (Stage::Created, Some(other.set.meta.uid.clone()));
                    // A delete that landed late overrules a decision to leave the step out. Keeping
                    // to it would leave the other shards at the old size, and the operator paused.
                    self.progress.unskip_owner();
                }
                None => self.create(workload, replacement)?,
            }
        }
        match present.filter(|present| {
            Some(&present.set.meta.uid) == replacement.successor.as_ref() && !present.set.meta.deleting
        }) {
            Some(successor) => self.tidy(successor, replacement),
            None => {
                self.confirm()?;
                replacement.stage = Stage::Done;
                // The observation still counts this plan's memory of the set as part of the cluster.
                Break(Stop::Next(Next::Look))
            }
        }
    }

    /// Goes on if the delete has not happened.
    fn await_deletion(&mut self, workload: &Workload, replacement: &Replacement) -> Flow {
        let deleted = self.memory.deleted.as_ref().filter(|(uid, _)| *uid == replacement.set.meta.uid);
        if deleted.is_some_and(|&(_, time)| self.now < later(time, HOLD)) {
            return Break(Stop::Next(Next::Hold));
        }
        self.confirm()?;
        if !workload.set.meta.deleting {
            return Continue(());
        }
        let message = format!(
            "StatefulSet {} is deleted but still there, because the garbage collector has not released its pods; check kube-controller-manager. \
             Do not delete it again or remove its finalizer",
            workload.set.meta.name
        );
        pause(Blocker::GarbageCollector, Pace::Retry, message)
    }

    /// Goes on if the set is not to come back.
    fn create(&mut self, workload: Option<&Workload>, replacement: &mut Replacement) -> Flow {
        let set = &replacement.set;
        let deleted = self.memory.deleted.as_ref().filter(|(uid, _)| *uid == set.meta.uid);
        if deleted.is_none() {
            self.confirm()?;
            // An orphaning leaves revisions and pods without an owner. A real delete takes them along.
            let orphaned_pod = workload.is_some_and(|workload| {
                workload.pods.iter().any(|pod| pod.meta.owners.is_empty() && !pod.meta.deleting)
            });
            if !orphaned_pod && !self.seen.orphaned_revisions.contains(&set.meta.name) {
                // A successor can arrive and adopt them between the reads of one look, so it takes two.
                let again = std::mem::replace(&mut replacement.missed, true);
                return if again { Continue(()) } else { Break(Stop::Next(Next::Look)) };
            }
        }
        if self.seen.namespace_going || self.seen.cluster.is_none() {
            return self.confirm();
        }
        if !self.memory.copy_probed && deleted.is_none_or(|&(_, time)| self.now > later(time, PROBE_LIFE)) {
            self.require([Action::ProbeCopy { set: set.clone() }])?;
        }
        self.require([Action::Create { set: set.clone() }])
    }

    /// Gives the successor what a create loses.
    fn tidy(&mut self, successor: &Workload, replacement: &mut Replacement) -> Flow {
        let (old, new) = (&replacement.set, &successor.set);
        let same_template = new.update_revision.is_empty() || new.update_revision == old.update_revision;
        if old.current_revision != old.update_revision
            && same_template
            && new.current_revision != old.current_revision
            && replacement.revision_writes.len() < 3
        {
            self.require([Action::RestoreRevision {
                set: new.clone(),
                revision: old.current_revision.clone(),
            }])?;
        }
        if replacement.stage == Stage::Created {
            if new.written_by_us {
                self.require([Action::RestoreFields { set: new.clone() }])?;
            }
            if new.awaits_operator && self.progress.owner.retention.is_some() {
                let message = format!(
                    "StatefulSet {} has whenDeleted: Retain until its operator next updates it; \
                     claims that a scale-down left may stay without an owner",
                    new.meta.name
                );
                self.progress.notice(Notice::RetentionChanged, message);
            }
            self.restore_retention()?;
            replacement.stage = Stage::Adopting;
        }
        Continue(())
    }

    pub(super) fn await_adoption(&mut self, cluster: &Cluster) -> Flow {
        for replacement in
            self.progress.owner.replacements.clone().iter().filter(|open| open.stage == Stage::Adopting)
        {
            let old = &replacement.set;
            let Some(Workload { set, pods, .. }) = cluster.workload(&old.meta.name) else { continue };
            let name = &set.meta.name;
            if set.observed_generation == 0
                || pods.iter().any(|pod| pod.meta.owners.is_empty() && !pod.meta.deleting)
            {
                let message = format!(
                    "StatefulSet {name} is back and has yet to adopt its pods; if this lasts, check kube-controller-manager"
                );
                return pause(Blocker::PodAdoption, Pace::Retry, message);
            }
            if let Some(&written) = replacement.revision_writes.last() {
                let settled = later(written, REVISION_SETTLE);
                if self.now < settled {
                    return pause(
                        Blocker::PodAdoption,
                        Pace::At(settled),
                        format!("checking that StatefulSet {name} keeps its current revision"),
                    );
                }
                self.confirm()?;
            }
            if set.update_revision != old.update_revision && set.meta.generation == 1 {
                let message = format!(
                    "StatefulSet {name} came back with another pod template, from admission or from whoever else created it, so its pods may restart"
                );
                self.progress.notice(Notice::PodTemplateChanged, message);
            }
            self.check_pods(replacement)?;
            let stored = self.progress.owner.replacements.iter_mut();
            stored.filter(|it| it.set.meta.uid == old.meta.uid).for_each(|it| it.adopted = true);
        }
        Continue(())
    }
}
