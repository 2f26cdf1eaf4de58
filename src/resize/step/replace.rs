//! Replacing a StatefulSet, up to the delete. [`super::gap`] takes over from there.

use std::{
    mem,
    ops::ControlFlow::{Break, Continue},
};

use jiff::SignedDuration;

use super::{Action, Flow, Next, Recipe, Step, Stop, kept::running_pods, later, pause};
use crate::resize::{
    cluster::{Cluster, Owner, Workload},
    objects::{Meta, StatefulSet},
    plan::{Armed, Replacement, Retention, Stage},
    reason::{Blocker, Pace},
    size::Size,
};

/// The garbage collector orphans only the dependents that it has heard of, and deletes the others
/// afterwards. So a set must have had its pods this long; that is also the pause between two replacements.
const QUIET: SignedDuration = SignedDuration::from_secs(2);

/// Why this set is never to be replaced.
pub fn obstacle(set: &StatefulSet) -> Option<String> {
    let name = &set.meta.name;
    if set.keep {
        return Some(format!("StatefulSet {name} is marked headroom.io/keep-statefulset"));
    }
    let finalizer = set.finalizers.first().filter(|_| !set.meta.deleting)?;
    Some(format!(
        "StatefulSet {name} has the finalizer {finalizer}, whose controller would take a delete for real"
    ))
}

pub fn recipe(cluster: &Cluster, template: &str, size: Size) -> Recipe {
    let guard = match &cluster.owner {
        Owner::Operator(definition, _) => definition.pause.as_ref().and_then(|pause| pause.guard()),
        _ => None,
    };
    Recipe { template: template.into(), size, restore_policy: None, guard: guard.map(String::from) }
}

impl Step<'_> {
    pub(super) fn times_replaced(&self, workload: &Workload) -> usize {
        let replacements = self.progress.owner.replacements.iter();
        replacements
            .filter(|done| done.set.meta.name == workload.set.meta.name && done.stage > Stage::Saved)
            .count()
    }

    /// A new set takes its template for the current revision, so a rollout would lose its place.
    pub(super) fn await_rollout(&mut self, workload: &Workload) -> Flow {
        let set = &workload.set;
        let Some(partition) =
            set.partition.filter(|_| set.current_revision != set.update_revision && !workload.missing)
        else {
            return Continue(());
        };
        // Below a partition, a pod made before `currentRevision` is restored would get the new template.
        let held = workload.pods.iter().filter(|pod| !pod.meta.deleting && !pod.finished).count()
            >= set.replicas as usize;
        if partition > 0 && held && set.updated_replicas >= set.replicas.saturating_sub(partition) {
            return Continue(());
        }
        self.release()?;
        let message = format!(
            "StatefulSet {} is in a rollout ({} of {} replicas updated) and gets its new size afterwards; the claims do not wait for that. \
             Finish or undo the rollout",
            set.meta.name, set.updated_replicas, set.replicas
        );
        pause(Blocker::RolloutInProgress, Pace::Watched, message)
    }

    /// Waits until the controller and the garbage collector have caught up with the set.
    pub(super) fn await_quiet(&self, workload: &Workload) -> Flow {
        let set = &workload.set;
        let name = &set.meta.name;
        if workload.missing || self.memory.turn_taken {
            return pause(
                Blocker::OtherPlan,
                Pace::Retry,
                format!("another plan is replacing StatefulSet {name}; this one goes next"),
            );
        }
        let settling =
            |pace, why: &str| pause(Blocker::StatefulsetSettling, pace, format!("StatefulSet {name} {why}"));
        if set.meta.deleting {
            return settling(Pace::Retry, "is being deleted");
        }
        if set.observed_generation < set.meta.generation
            || workload.pods.iter().any(|pod| pod.meta.owners.is_empty() && !pod.meta.deleting)
        {
            return settling(
                Pace::Retry,
                "has a change that its controller has yet to act on; if this lasts, check kube-controller-manager",
            );
        }
        let pods = workload.pods.iter().flat_map(|pod| [pod.meta.created, pod.adopted]);
        let youngest = pods.chain([set.meta.created]).flatten().max();
        // A time far ahead is another machine's clock, not youth.
        match youngest.filter(|&born| born <= later(self.now, QUIET)).map(|born| later(born, QUIET)) {
            Some(ripe) if self.now < ripe => {
                settling(Pace::At(ripe), "or one of its pods was made or adopted only a moment ago")
            }
            _ => Continue(()),
        }
    }

    fn recipe(&self, cluster: &Cluster, set: &StatefulSet, template: &str) -> Recipe {
        let recipe = recipe(cluster, template, self.plan.intent.target);
        // Under an operator that may yet delete the successor, the claims stay without an owner. The
        // operator puts the policy back itself, in an update that it can make only at the new size.
        let retention = (self.progress.owner.retention.as_ref())
            .filter(|retention| retention.uid == set.meta.uid && recipe.guard.is_none());
        Recipe { restore_policy: retention.map(|retention| retention.managers.clone()), ..recipe }
    }

    pub(super) fn probe(&mut self, cluster: &Cluster, workload: &Workload, template: &str) -> Flow {
        let set = &workload.set;
        if self.memory.probed.contains(&(set.meta.uid.clone(), set.meta.generation)) {
            return Continue(());
        }
        self.require([Action::Probe { set: set.clone(), recipe: self.recipe(cluster, set, template) }])
    }

    /// Takes the cluster's turn and notes the version that the coming write depends on.
    pub(super) fn arm(&mut self, object: &Meta) -> Flow {
        if self.memory.turn_taken {
            return pause(
                Blocker::OtherPlan,
                Pace::Retry,
                "another plan is updating the cluster's owner; this one goes next",
            );
        }
        // Another volume's plan may have had a whole turn since this look. Its set would pass for
        // our successor, and its pause for a person's. So look again with the turn in hand.
        let shared = self.seen.cluster.as_ref().is_some_and(|cluster| cluster.volumes.len() > 1);
        if !mem::replace(&mut self.progress.owner.turn, true) && shared {
            return Break(Stop::Next(Next::Act(vec![Action::TakeTurn])));
        }
        let owner = &mut self.progress.owner;
        if !owner
            .armed
            .as_ref()
            .is_some_and(|armed| armed.uid == object.uid && armed.version == object.version)
        {
            let Meta { uid, version, generation, .. } = object.clone();
            owner.armed = Some(Armed { uid, version, generation, unanswered: 0 });
        }
        Continue(())
    }

    pub(super) fn replace(&mut self, cluster: &Cluster, workload: &Workload, template: &str) -> Flow {
        let set = &workload.set;
        self.await_quiet(workload)?;
        self.confirm()?;
        self.fence_claims()?;
        self.unfence()?;
        self.probe(cluster, workload, template)?;
        self.protect_claims(workload)?;

        let delete = Action::Delete { set: set.clone(), recipe: self.recipe(cluster, set, template) };
        if !self.memory.setbacks.contains_key(&delete.key()) {
            self.arm(&set.meta)?;
            let replacements = &mut self.progress.owner.replacements;
            replacements.retain(|earlier| earlier.stage > Stage::Saved);
            let of_this_set = |earlier: &&mut Replacement| earlier.set.meta.name == set.meta.name;
            replacements.iter_mut().filter(of_this_set).for_each(|earlier| earlier.stage = Stage::Done);
            replacements.push(Replacement {
                set: set.clone(),
                stage: Stage::Saved,
                successor: None,
                missed: false,
                pods: running_pods(workload),
                adopted: false,
                revision_writes: Vec::new(),
            });
        }
        self.require([delete])
    }

    /// With `whenDeleted: Delete` the set owns its claims, and one slip of the garbage collector
    /// would delete the data. So the references come off before the set is deleted.
    fn protect_claims(&mut self, workload: &Workload) -> Flow {
        let set = &workload.set;
        let owned: Vec<_> =
            workload.claims.iter().filter(|claim| claim.meta.is_owned_by(&set.meta)).collect();
        if !set.deletes_claims && owned.is_empty() {
            return Continue(());
        }
        if self.progress.owner.retention.as_ref().is_some_and(|retention| retention.uid != set.meta.uid) {
            self.restore_retention()?;
        }
        self.arm(&set.meta)?;
        if set.deletes_claims {
            self.progress.owner.retention.get_or_insert_with(|| Retention {
                set: set.meta.name.clone(),
                uid: set.meta.uid.clone(),
                managers: set.retention_managers.clone(),
                claims: Vec::new(),
            });
        }
        if let Some(Retention { claims, .. }) = &mut self.progress.owner.retention {
            claims.extend(owned.iter().map(|claim| claim.meta.uid.clone()));
            claims.sort();
            claims.dedup();
        }
        if set.deletes_claims {
            return self.require([Action::Retain { set: set.clone() }]);
        }
        // The controller does this only through healthy pods.
        self.require(owned.into_iter().map(|claim| Action::Disown { claim: claim.clone(), set: set.clone() }))
    }
}
