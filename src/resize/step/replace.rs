//! Replacing a StatefulSet, first half: the checks, the protection of its claims, and the delete.
//! A claim template cannot be edited, so the set is deleted with its pods orphaned and created again.
//! [`super::gap`] is the second half.

use std::ops::ControlFlow::Continue;

use jiff::SignedDuration;

use super::{Action, Decision, Flow, Recipe, later, wait_for};
use crate::resize::{
    cluster::{Cluster, Owner, Workload},
    objects::StatefulSet,
    plan::{EraseCopy, Intent, PodRef, PutBackSet, RestoreRetention},
    reason::{Blocker, Pace},
    template_class,
};

/// The garbage collector orphans only the pods that it has heard of, and deletes the others afterwards.
/// So a set must have had its pods this long.
const COLLECTOR_LAG: SignedDuration = SignedDuration::from_secs(2);

/// How often the policy is switched to `Retain`, over about 15 seconds, before the set is left alone.
const MOST_SWITCHES: usize = 4;

/// Why this set is never to be replaced. What takes further reads to see is found by [`Action::Probe`].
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

pub fn recipe(intent: &Intent, cluster: &Cluster, set: &StatefulSet, template: &str) -> Recipe {
    let guard = match &cluster.owner {
        Owner::Operator(definition, _) => definition.pause.as_ref().and_then(|pause| pause.guard()),
        _ => None,
    };
    Recipe {
        template: template.into(),
        size: intent.target().max(set.declared(template).unwrap_or_default()),
        attributes_class: template_class::due(intent, cluster, set, template).map(String::from),
        restore_policy: None,
        guard: guard.map(String::from),
    }
}

impl Decision<'_> {
    /// Takes the next step towards the delete. Every round starts from the top, so the delete is sent
    /// only when one fresh read shows all that comes before it to hold.
    pub(super) fn delete_set(&mut self, cluster: &Cluster, workload: &Workload, template: &str) -> Flow {
        let set = &workload.set;
        self.wait_until_settled(workload)?;
        let read = self.require_fresh_read()?;
        self.fence_claims()?;
        self.remove_fences()?;
        if let Some(cause) = self.wait_out_reverts(set)? {
            return self.skip_owner(&cause);
        }
        self.probe(cluster, workload, template)?;
        self.protect_claims(workload)?;
        // An edit of the pod template has defeated an earlier delete, whose copy must not bring the set back.
        let copies = self.progress.owner.obligations.all::<EraseCopy>();
        let outdated = copies.filter(|it| it.set_uid == set.meta.uid && it.revision != set.update_revision);
        let erasures: Vec<_> = outdated.cloned().map(Action::EraseCopy).collect();
        self.require(erasures)?;

        let delete =
            Action::Delete { set: read.vouch_for(set.clone()), recipe: self.recipe(cluster, set, template) };
        if !self.memory.setbacks.contains_key(&delete.key()) {
            self.lock_for_write(&set.meta)?;
            let running = workload.pods.iter().filter(|pod| !pod.meta.deleting && !pod.finished);
            let pods = running.map(|pod| PodRef { name: pod.meta.name.clone(), uid: pod.meta.uid.clone() });
            let obligations = &mut self.progress.owner.obligations;
            obligations.set(PutBackSet { old: set.clone(), pods: pods.collect(), missed_once: false });
            obligations
                .add(EraseCopy { revision: set.update_revision.clone(), set_uid: set.meta.uid.clone() });
        }
        self.require([delete])
    }

    /// A new set takes its template for the current revision, so a rollout would lose its place.
    pub(super) fn wait_for_rollout(&mut self, workload: &Workload) -> Flow {
        let set = &workload.set;
        let Some(partition) =
            set.partition.filter(|_| set.current_revision != set.update_revision && !workload.missing)
        else {
            return Continue(());
        };
        // A rollout that rests at its partition is no obstacle, provided that no pod is about to be
        // made: until `currentRevision` is restored, it would get the new template.
        let running = workload.pods.iter().filter(|pod| !pod.meta.deleting && !pod.finished).count();
        let rests = partition > 0 && set.updated_replicas >= set.replicas.saturating_sub(partition);
        if rests && running >= set.replicas as usize {
            return Continue(());
        }
        // A rollout can take hours, and nothing stays changed for that long.
        self.meet_obligations()?;
        let message = format!(
            "StatefulSet {} is in a rollout ({} of {} replicas updated) and gets its new size afterwards; the claims do not wait for that. \
             Finish or undo the rollout",
            set.meta.name, set.updated_replicas, set.replicas
        );
        wait_for(Blocker::RolloutInProgress, Pace::Watched, message)
    }

    /// Waits until the controller and the garbage collector have caught up with the set.
    pub(super) fn wait_until_settled(&self, workload: &Workload) -> Flow {
        let set = &workload.set;
        let name = &set.meta.name;
        if workload.missing || self.memory.lock_is_taken {
            let message = format!("another plan is replacing StatefulSet {name}; this one goes next");
            return wait_for(Blocker::OtherPlan, Pace::Retry, message);
        }
        let settling = |pace, why: &str| {
            wait_for(Blocker::StatefulsetSettling, pace, format!("StatefulSet {name} {why}"))
        };
        if set.meta.deleting {
            return settling(Pace::Retry, "is being deleted");
        }
        if set.observed_generation < set.meta.generation || workload.has_orphaned_pod() {
            return settling(
                Pace::Retry,
                "has a change that its controller has yet to act on; if this lasts, check kube-controller-manager",
            );
        }
        let pods = workload.pods.iter().flat_map(|pod| [pod.meta.created, pod.adopted]);
        // A time far ahead comes from another machine's clock, and would be waited for in vain.
        let newest = pods.chain([set.meta.created]).flatten().max();
        let plausible = newest.filter(|&time| time <= later(self.now, COLLECTOR_LAG));
        match plausible.map(|time| later(time, COLLECTOR_LAG)) {
            Some(settled) if self.now < settled => {
                settling(Pace::At(settled), "or one of its pods was made or adopted only a moment ago")
            }
            _ => Continue(()),
        }
    }

    /// Asks once for each spec of the set in each lease.
    pub(super) fn probe(&mut self, cluster: &Cluster, workload: &Workload, template: &str) -> Flow {
        let set = &workload.set;
        if self.memory.probed.contains(&(set.meta.uid.clone(), set.meta.generation)) {
            return Continue(());
        }
        self.require([Action::Probe { set: set.clone(), recipe: self.recipe(cluster, set, template) }])
    }

    fn recipe(&self, cluster: &Cluster, set: &StatefulSet, template: &str) -> Recipe {
        let recipe = recipe(&self.plan.intent, cluster, set, template);
        // Under an operator that may yet delete the successor, the claims stay without an owner. The
        // operator puts the policy back itself, in an update that it can make only at the new size.
        let switched = (self.progress.owner.obligations.get::<RestoreRetention>())
            .filter(|retention| retention.uid == set.meta.uid && recipe.guard.is_none());
        Recipe { restore_policy: switched.map(|retention| retention.managers.clone()), ..recipe }
    }

    /// Something can put `whenDeleted: Delete` straight back, such as an operator that has yet to see its
    /// pause. The plan then waits longer each time. Continues with a cause if it is time to give up.
    fn wait_out_reverts(&self, set: &StatefulSet) -> Flow<Option<String>> {
        let owner = &self.progress.owner;
        let reverted = |it: &&RestoreRetention| it.uid == set.meta.uid && set.deletes_claims;
        let switches = owner.obligations.get().filter(reverted).map_or(&[][..], |it| &it.switches);
        let Some(&last) = switches.last() else { return Continue(None) };
        let cause =
            format!("something keeps putting whenDeleted: Delete back in StatefulSet {}", set.meta.name);
        if switches.len() >= MOST_SWITCHES && owner.step.replacements().is_empty() {
            return Continue(Some(cause));
        }
        match later(last, SignedDuration::from_secs(1 << switches.len().min(6))) {
            next if self.now < next && switches.len() >= MOST_SWITCHES => {
                let message = format!(
                    "the operator stays paused until every shard is replaced, but {cause}; stop whatever does"
                );
                wait_for(Blocker::OwnerConflict, Pace::At(next), message)
            }
            next if self.now < next => wait_for(Blocker::StatefulsetSettling, Pace::At(next), cause),
            _ => Continue(None),
        }
    }

    /// With `whenDeleted: Delete` the set owns its claims, and one slip of the garbage collector would
    /// delete the data. So first the policy is switched to `Retain`, and then the references come off.
    fn protect_claims(&mut self, workload: &Workload) -> Flow {
        let set = &workload.set;
        let owned: Vec<_> =
            workload.claims.iter().filter(|claim| claim.meta.is_owned_by(&set.meta)).collect();
        if !set.deletes_claims && owned.is_empty() {
            return Continue(());
        }
        // What is still owed to an earlier set of this plan is settled first.
        if self.progress.owner.obligations.get::<RestoreRetention>().is_some_and(|it| it.uid != set.meta.uid)
        {
            self.restore_retention()?;
        }
        self.lock_for_write(&set.meta)?;
        let obligations = &mut self.progress.owner.obligations;
        if set.deletes_claims && !obligations.has::<RestoreRetention>() {
            let (uid, managers) = (set.meta.uid.clone(), set.retention_managers.clone());
            obligations.add(RestoreRetention {
                set: set.meta.name.clone(),
                uid,
                managers,
                claims: Vec::new(),
                switches: Vec::new(),
            });
        }
        if let Some(RestoreRetention { claims, .. }) = obligations.get_mut() {
            claims.extend(owned.iter().map(|claim| claim.meta.uid.clone()));
            claims.sort();
            claims.dedup();
        }
        if set.deletes_claims {
            return self.require([Action::Retain { set: set.clone() }]);
        }
        // The controller takes its reference off a claim only through a healthy pod.
        self.require(owned.into_iter().map(|claim| Action::Disown { claim: claim.clone(), set: set.clone() }))
    }
}
