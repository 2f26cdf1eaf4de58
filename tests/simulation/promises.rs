//! What must hold, judged by what really happened and not by what the plan believes.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{
    controllers::{belongs, ordinal, volume_of},
    ebs::{Growth, LARGEST_GIB},
    setup::{NAME, Operator, THEIR_MANAGER, declared, image},
    world::{Millis, Path, World, timestamp},
    writes::{Rule, Write},
};
use crate::resize::{
    inventory::View,
    objects::{Claim, Meta, PersistentVolume, Pod, ResizeStatus, Resource, StatefulSet},
    plan::{ClaimState, OwnerStep, Plan},
    reason::{Blocker, Failure, Notice},
    size::Size,
    step::Action,
};

/// What people did and wanted, and what Headroom has done so far.
#[derive(Default)]
pub struct Facts {
    /// `whenDeleted: Delete`, as each set's people last put it.
    pub policies: BTreeMap<String, bool>,
    /// Someone other than Headroom has paused the operator.
    pub paused: bool,
    pub resource_edits: u32,
    /// When someone last changed the cluster.
    pub changed: Option<Millis>,
    /// When a set was deleted for good, unless it has been made again.
    pub deleted: Option<Millis>,
    pub ever_deleted: bool,
    /// Someone has put an old size back.
    pub reverted: bool,
    /// Admission has had a rule.
    pub obstructed: bool,
    /// Each set that Headroom deleted, with the plan that did.
    orphaned: Vec<(usize, Arc<StatefulSet>)>,
    /// A person's pause began or ended where it cannot be told from a plan's own.
    pause_in_doubt: bool,
    /// The edits of the resource up to the last pause of a plan.
    edits_before_pause: u32,
    /// The operator had yet to act on a size when a plan paused it.
    odd_before_pause: bool,
    /// Plans that have paused the operator.
    pausers: BTreeSet<usize>,
}

impl World {
    /// Called as a write lands, before it takes effect.
    pub fn check_write(&mut self, write: &Write) {
        let plan = &self.store.rows[write.plan].plan;
        let target = plan.intent.target();
        match &write.action {
            Action::Request { claim, size, .. } => {
                let inherited =
                    self.store.rows[..write.plan].iter().any(|row| row.plan.intent.target() == *size);
                assert!(*size == target || (inherited && *size <= self.disk_of(claim)), "asked for {size}");
                assert!(*size > claim.requested || plan.progress.owner.may_lower, "a request was lowered");
            }
            Action::ModifyDisk { disk, .. } => {
                let growths = &self.ebs.volumes[disk.as_str()].growths;
                let is_ours = |growth: &&Growth| growth.plan == Some(write.plan);
                let since_our_first = growths[..growths.len() - 1].iter().skip_while(|it| !is_ours(it));
                let (ours, others): (Vec<_>, Vec<_>) = since_our_first.partition(is_ours);
                // It asks once more after a failure. EC2 shows only the latest, so another's can hide one.
                let allowed = ours.iter().all(|it| it.fails) && ours.len() <= 1 + others.len();
                assert!(allowed, "{disk} was modified again");
            }
            Action::GrowPv { pv, size } => {
                assert!(*size > pv.capacity, "a PV was lowered");
                assert!(
                    *size <= self.ebs.volumes[&pv.handle].size(self.now),
                    "a PV says more than its disk has"
                );
            }
            Action::MarkNodePending { claim, size } => assert!(*size <= self.disk_of(claim)),
            Action::Delete { set, .. } => self.check_delete(write, set),
            Action::Create { set } => self.check_create(write, &set.meta.name),
            Action::Raise(patch) | Action::Pause(patch) => {
                // Under the webhook, a pause that a sync has ended is made again.
                let before = declared(&patch.resource, &plan.intent.volume);
                assert!(
                    before < target || (before == target && self.source.is_some()),
                    "a declared size was lowered"
                );
                if !plan.progress.owner.step.is_delegated() {
                    self.check_disks_came_first(plan, write.looked);
                }
                self.facts.odd_before_pause = self.odd_set(&patch.resource).is_some();
                self.facts.edits_before_pause = self.facts.resource_edits;
                self.facts.pausers.insert(write.plan);
            }
            Action::Unpause(patch) => {
                let edited = self.facts.resource_edits > self.facts.edits_before_pause;
                let after = self.patched(patch);
                // Two edits can look just like a pause of ours and a revert of its size.
                let confusable = self.facts.resource_edits >= 2;
                self.facts.pause_in_doubt |=
                    confusable || (edited && self.facts.pausers.contains(&write.plan));
                let harmless =
                    self.source.is_some() || after.flag.is_some() || self.odd_set(&after).is_none();
                assert!(
                    harmless
                        || self.facts.odd_before_pause
                        || self.facts.pause_in_doubt && self.agrees(plan, &after),
                    "the unpaused operator will delete every pod"
                );
            }
            _ => {}
        }
    }

    fn agrees(&self, plan: &Plan, resource: &Resource) -> bool {
        let volume = &plan.intent.volume;
        self.api.all::<StatefulSet>().all(|set| set.declared(volume) == Some(declared(resource, volume)))
    }

    fn check_delete(&mut self, write: &Write, set: &Arc<StatefulSet>) {
        let row = &self.store.rows[write.plan];
        assert!(
            row.copy.as_ref().is_some_and(|copy| self.saved(copy).meta.uid == set.meta.uid),
            "deleted without a copy"
        );
        let earlier =
            |(plan, old): &(usize, Arc<StatefulSet>)| *plan == write.plan && old.meta.name == set.meta.name;
        // Under a pause, a set that someone made again at the old size is replaced in its turn.
        let made_again = self.setup.operator == Some(Operator::Pausable) && self.facts.changed.is_some();
        assert!(made_again || !self.facts.orphaned.iter().any(earlier), "one plan deleted a set twice");
        assert!(!set.deletes_claims, "deleted with whenDeleted: Delete");
        if let Some((rule @ (Rule::RefuseCreates | Rule::AlterCreates), since, until)) = self.admission.0 {
            assert!(since >= write.leased || until <= self.now, "deleted in spite of {rule:?}");
        }
        // An operator's resource has declared the size with its pause, where the disks were checked.
        if self.setup.operator.is_none() {
            self.check_disks_came_first(&row.plan, write.looked);
        }
        self.facts.orphaned.push((write.plan, set.clone()));
    }

    fn check_create(&self, write: &Write, name: &str) {
        let (copy, intent) = (write.copy.as_ref().unwrap(), &self.store.rows[write.plan].plan.intent);
        let ours =
            self.facts.orphaned.iter().rfind(|(plan, old)| *plan == write.plan && old.meta.name == name);
        let Some((_, old)) = ours else { panic!("made a set that this plan had not deleted") };
        // If Git put it back in the gap and someone deleted that one, Headroom need never have seen it.
        let unseen = self.facts.reverted || self.setup.operator.is_some();
        assert!(
            unseen || self.facts.deleted.is_none_or(|time| time >= write.looked),
            "a deleted set came back"
        );
        assert_eq!((image(&copy.meta), copy.replicas), (image(&old.meta), old.replicas), "an edit was lost");
        for (new, old) in copy.templates.iter().zip(&old.templates) {
            let size = if new.name == intent.volume { intent.target() } else { old.size };
            assert!(
                new.size == size && size >= old.size,
                "template {} went from {} to {}",
                new.name,
                old.size,
                new.size
            );
        }
    }

    /// A declared size is never more than the disks have, claims made since the request aside.
    fn check_disks_came_first(&self, plan: &Plan, looked: Millis) {
        let asked = plan.create_time.as_millisecond();
        for claim in self.claims_of(plan, asked) {
            let stuck = self.facts.changed.is_some() || self.pod_of(claim).is_none();
            // Its disk cannot grow before a kubelet has finished an earlier resize.
            // A pod can come and finish that while the write is on its way, which no precondition can see.
            let since = Some(timestamp(looked - looked % 1000));
            let just_mounted = self.pod_of(claim).is_some_and(|pod| pod.meta.created >= since);
            let waits = just_mounted || claim.allocated > Some(claim.capacity);
            let queued = stuck && claim.requested >= plan.intent.target() && waits;
            let grown = self.disk_of(claim) >= plan.intent.target();
            assert!(grown || queued, "declared before {} grew", claim.meta.name);
        }
    }

    /// The volume's claims that were there before a time.
    fn claims_of<'a>(&'a self, plan: &'a Plan, before: Millis) -> impl Iterator<Item = &'a Arc<Claim>> {
        let before = Some(timestamp(before - before % 1000));
        self.api
            .all::<Claim>()
            .filter(move |it| volume_of(it) == plan.intent.volume && it.meta.created < before)
    }

    pub fn check_collected(&self, meta: &Meta) {
        let by_us = self.facts.orphaned.iter().any(|(_, set)| meta.is_owned_by(&set.meta));
        assert!(!by_us, "{} is deleted because Headroom deleted its set", meta.name);
    }

    /// Called as a plan decides that it has succeeded, on a look that began at `looked`.
    pub fn check_success(&self, plan: &Plan, looked: Millis) {
        if self.facts.changed.is_some_and(|time| time >= looked) {
            return;
        }
        let (volume, target) = (&plan.intent.volume, plan.intent.target());
        for claim in self.claims_of(plan, looked) {
            let set = self.api.find(|set: &StatefulSet| belongs(&claim.meta, set));
            let needed = set.is_some_and(|set| {
                set.meta.created < Some(timestamp(looked - looked % 1000))
                    && set.has_ordinal(ordinal(&claim.meta))
            });
            // No disk grows while an earlier resize waits for a mount; the claim's message says so.
            let queued = claim.status == ResizeStatus::Node && claim.requested >= target;
            let done = claim.capacity >= target || (!needed && (self.disk_of(claim) >= target || queued));
            assert!(done, "succeeded with {claim:?}");
            assert!(claim.capacity <= self.disk_of(claim));
        }

        let size = match self.api.get::<Resource>(NAME) {
            Some(resource) => Some(declared(&resource, volume)),
            None => self.api.get::<StatefulSet>(NAME).and_then(|set| set.declared(volume)),
        };
        if size.is_some_and(|size| size < target) {
            let told = |reason| plan.progress.notices.iter().any(|notice| notice.reason == reason);
            let facts = &self.facts;
            let hindered = facts.obstructed || facts.resource_edits > 0 || !self.setup.expandable;
            let in_doubt =
                plan.progress.notices.iter().any(|it| it.message.contains("or the patch never arrived"));
            let explained = (told(Notice::StatefulsetNotReplaced) && facts.obstructed)
                || (told(Notice::OwnerLeftAlone) && hindered)
                || (told(Notice::OwnerReverted) && facts.reverted)
                || (in_doubt && facts.resource_edits >= 2)
                || (plan.progress.owner.step == OwnerStep::NotNeeded && facts.reverted);
            assert!(explained, "succeeded with {size:?} declared, saying {:?}", plan.progress.notices);
        }
    }

    /// Called once a plan's end is stored, whoever stored it.
    pub fn check_ending(&mut self, index: usize) {
        let row = &self.store.rows[index];
        let (plan, facts) = (&row.plan, &self.facts);
        let progress = &plan.progress;
        assert!(row.copy.is_none() && !progress.owner.holds_lock, "ended with its copy or its turn");
        let exists = |uid: &String| self.api.find(|claim: &Claim| claim.meta.uid == *uid);
        let mut gone = progress.claims.iter().filter(|claim| claim.state == ClaimState::Gone);
        assert!(gone.clone().all(|claim| exists(&claim.uid).is_none()), "a claim is said to be gone");

        let failure = progress.error.as_ref().map(|error| error.reason);
        let growths = || self.ebs.volumes.values().flat_map(|volume| &volume.growths);
        let true_failure = match failure {
            None => true,
            Some(Failure::ClusterDeleted) => facts.ever_deleted || self.api.namespace_going,
            Some(Failure::NamespaceDeleted) => self.api.namespace_going,
            Some(Failure::ClaimDeleted | Failure::ClaimReplaced) => gone.next().is_some(),
            Some(Failure::ResizeInfeasible) => {
                self.store.rows.iter().any(|row| row.plan.intent.target().gib() > LARGEST_GIB)
            }
            Some(Failure::EbsModificationFailed) => growths().filter(|growth| growth.fails).count() >= 2,
            Some(Failure::ClassNotExpandable) => !self.setup.expandable && progress.owner.step.is_delegated(),
            Some(Failure::PodsLost) => facts.changed.is_some() || facts.obstructed,
            Some(Failure::OwnerReverted) => facts.reverted,
            // A stale describe hid that an earlier plan had made the disk larger still.
            Some(Failure::EbsRefused) => index > 0,
            Some(_) => false,
        };
        assert!(true_failure, "failed with {:?}", progress.error);

        let notices = progress.notices.iter().map(|notice| Path::Noticed(notice.reason));
        self.paths.extend(notices.chain(failure.map(Path::Failed)).chain([Path::ended(plan.state)]));
    }

    /// Space that a plan bought is handed to Kubernetes, where that is Headroom's to do.
    pub fn check_hand_over(&self, index: usize) {
        let (plan, facts) = (&self.store.rows[index].plan, &self.facts);
        let progress = &plan.progress;
        let exists = |uid: &String| self.api.find(|claim: &Claim| claim.meta.uid == *uid);
        if !facts.ever_deleted && !facts.obstructed && !progress.owner.step.is_delegated() {
            for pinned in progress.claims.iter().filter(|claim| claim.state != ClaimState::Failed) {
                let Some(claim) = exists(&pinned.uid) else { continue };
                let pv = self.api.get::<PersistentVolume>(claim.bound_to.as_ref().unwrap()).unwrap();
                let bought =
                    self.ebs.volumes[&pv.handle].growths.iter().any(|it| it.plan == Some(index) && !it.fails);
                // A later request with `replace` may lower the claim's again before the resizer has acted on it.
                let requests = self.api.log.iter().filter_map(|change| Claim::of(&change.object));
                let requests = requests.filter(|it| it.meta.uid == pinned.uid).map(|it| it.requested);
                let known = requests.fold(pv.capacity, Size::max);
                assert!(
                    !bought || known >= plan.intent.target(),
                    "the new space of {} goes unused",
                    pinned.name
                );
            }
        }
    }

    /// The only waits that outlast the faults come of what a person did around a pause. Checks that
    /// such a wait is true, ends it as that person would, and says whether there was one.
    pub fn resolve_conflict(&mut self) -> bool {
        let Some(resource) = self.api.get::<Resource>(NAME).filter(|it| it.flag.is_some()) else {
            return false;
        };
        let mut waits = self.store.active().filter_map(|(_, plan)| plan.progress.waiting.as_ref());
        let found = waits.any(|waiting| match waiting.reason {
            Blocker::OwnerConflict => self.facts.resource_edits > 0 && self.odd_set(&resource).is_some(),
            Blocker::PodNeeded => self.facts.paused && self.sets().len() < self.setup.sets.len(),
            _ => false,
        });
        drop(waits);
        if found {
            self.switch_pause();
        }
        found
    }

    /// Called once nothing is left to happen.
    pub fn check_rest(&self) {
        if self.api.namespace_going {
            return;
        }
        // A plan that was replaced leaves this to its successor.
        (0..self.store.rows.len()).for_each(|index| self.check_hand_over(index));
        let facts = &self.facts;
        let resource = self.api.get::<Resource>(NAME);
        if let Some(resource) = &resource {
            assert!(resource.flag.is_none() || facts.paused, "the operator was left paused");
            assert!(
                resource.flag.is_some() || !facts.paused || facts.pause_in_doubt,
                "someone's pause was undone"
            );
            assert!(!resource.meta.fenced || facts.obstructed, "the resource keeps an annotation");
            let idle = resource.flag.is_some() || self.setup.operator != Some(Operator::Pausable);
            assert!(idle || self.odd_set(resource).is_none());
        }
        for name in self.setup.sets {
            let Some(set) = self.api.get::<StatefulSet>(name) else {
                assert!(facts.deleted.is_some() || facts.resource_edits > 0, "StatefulSet {name} is lost");
                continue;
            };
            assert_eq!(set.deletes_claims, facts.policies[*name], "the policy of {name} was left changed");
            let untouched = !set.meta.fenced && set.retention_managers == [THEIR_MANAGER];
            assert!(untouched || facts.obstructed, "{name} keeps Headroom's marks");
            let owned = self.api.all::<Pod>().filter(|pod| pod.meta.is_owned_by(&set.meta)).count();
            assert_eq!(owned, set.replicas as usize);
        }
    }
}
