//! What becomes of Headroom's writes: the network, admission, preconditions, and then the change.

use std::sync::Arc;

use super::{
    api::reference,
    setup::{NAME, THEIR_MANAGER, declared, set_image},
    world::{Millis, Path, SECOND, World},
};
use crate::resize::{
    ebs::Fault,
    objects::{Claim, PersistentVolume, ResizeStatus, Resource, StatefulSet},
    owners::scalar,
    size::Size,
    step::{Action, Rejection, ResourcePatch, Sent},
};

const OUR_MANAGER: &str = "headroom";

#[derive(Clone)]
pub struct Write {
    pub action: Action,
    pub plan: usize,
    pub copy: Option<Arc<StatefulSet>>,
    /// When its worker took the lease, and when it began the look that led to this.
    pub leased: Millis,
    pub looked: Millis,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    RefuseCreates,
    AlterCreates,
    RefuseDeletes,
    /// Every write to a StatefulSet or to the operator's resource.
    FreezeOwners,
    RefuseGrowth,
}

/// The rule in force, since when and until when.
#[derive(Default)]
pub struct Admission(pub Option<(Rule, Millis, Millis)>);

impl Admission {
    pub fn at(&self, now: Millis) -> Option<Rule> {
        self.0.filter(|&(_, _, until)| now < until).map(|(rule, ..)| rule)
    }

    pub fn judge(&self, action: &Action, now: Millis) -> Option<Sent> {
        use Action::*;
        let refused = |kind, message: &str| Some(Sent::Refused { kind, message: message.into() });
        match (self.at(now)?, action) {
            (Rule::RefuseGrowth, Request { .. }) => refused(Rejection::OverLimit, "exceeded quota"),
            (_, Request { .. } | GrowPv { .. } | MarkNodePending { .. } | ModifyDisk { .. }) => None,
            (_, Disown { .. } | Reown { .. } | FenceClaim { .. }) => None,
            (Rule::RefuseDeletes, Delete { .. }) => refused(Rejection::Forbidden, "denied by a webhook"),
            (Rule::AlterCreates, Probe { .. } | ProbeCopy { .. }) => Some(Sent::Altered),
            (Rule::RefuseCreates, Probe { .. } | ProbeCopy { .. } | Create { .. })
            | (Rule::FreezeOwners, _) => refused(Rejection::Forbidden, "denied by a webhook"),
            _ => None,
        }
    }
}

impl World {
    pub fn send(&mut self, write: Write, replica: usize) -> Sent {
        let name: &str = (&write.action).into();
        let unknown = match write.action {
            Action::ModifyDisk { .. } => Sent::Ebs(Fault::Unknown("timed out".into())),
            _ => Sent::Unknown("timed out".into()),
        };
        if let Some(sent) = self.admission.judge(&write.action, self.now) {
            return sent;
        }
        if let Some((_, delay)) = self.delay.take_if(|(delayed, _)| *delayed == name) {
            self.flights.push((self.now + delay, write));
            return unknown;
        }
        if !self.chance(self.odds.network) {
            let from = self.api.log.len();
            let sent = self.land(&write);
            self.caches[replica].learn(&self.api, from, self.api.log.len());
            return sent;
        }
        match self.rng.u8(..3) {
            0 => {}
            1 => {
                self.meet("a lost reply");
                self.land(&write);
            }
            _ => {
                let most = match write.action {
                    Action::Create { .. } => 800,
                    Action::ModifyDisk { .. } => 5 * SECOND,
                    _ => [30, SECOND, 120 * SECOND][self.rng.usize(..3)],
                };
                self.flights.push((self.now + self.rng.i64(1..most), write));
            }
        }
        unknown
    }

    pub fn dry_run(&mut self, write: &Write) -> Sent {
        match self.admission.judge(&write.action, self.now) {
            _ if self.chance(self.odds.network / 8) => Sent::Unknown("timed out".into()),
            Some(sent) => sent,
            None if self.meets_precondition(write) => Sent::Applied,
            None => Sent::Conflict,
        }
    }

    pub fn land_late(&mut self, write: &Write) {
        let sent = self.land(write);
        trace!(self, "late {:?} of plan {}: {sent:?}", write.action.key(), write.plan);
        match sent {
            _ if matches!(write.action, Action::Probe { .. } | Action::ProbeCopy { .. }) => {}
            Sent::Applied => self.meet("a late write that landed"),
            _ => self.meet("a late write that its precondition stopped"),
        }
    }

    fn land(&mut self, write: &Write) -> Sent {
        let refused = |kind, message: &str| Sent::Refused { kind, message: message.into() };
        match &write.action {
            _ if !self.meets_precondition(write) => return Sent::Conflict,
            Action::Probe { .. } | Action::ProbeCopy { .. } | Action::Create { .. }
                if self.api.namespace_going =>
            {
                return refused(Rejection::Forbidden, "the namespace is being terminated");
            }
            Action::Probe { .. } | Action::ProbeCopy { .. } => return Sent::Applied,
            Action::Request { claim, size, .. } if *size > claim.requested && !self.setup.expandable => {
                return refused(Rejection::Forbidden, "the class must support resize");
            }
            Action::Request { claim, size, .. } if *size < claim.requested && *size <= claim.capacity => {
                return refused(Rejection::Invalid, "field can not be less than status.capacity");
            }
            Action::ModifyDisk { .. } if self.chance(self.odds.ebs / 2) => {
                return Sent::Ebs(Fault::Throttled("RequestLimitExceeded".into()));
            }
            Action::ModifyDisk { disk, change, .. } => {
                if let Err(fault) = self.modify_volume(disk.as_str(), change.gib.unwrap(), Some(write.plan)) {
                    return Sent::Ebs(fault);
                }
            }
            _ => {}
        }
        self.check_write(write);
        self.apply(write);
        self.paths.insert(Path::Wrote((&write.action).into()));
        Sent::Applied
    }

    fn meets_precondition(&self, Write { action, copy, .. }: &Write) -> bool {
        use Action::*;
        let api = &self.api;
        match action {
            ModifyDisk { .. } | Probe { .. } | TakeLock | EraseCopy(_) => true,
            Request { claim, .. }
            | MarkNodePending { claim, .. }
            | Disown { claim, .. }
            | FenceClaim { claim, .. }
            | Reown { claim, .. } => api.is_current::<Claim>(&claim.meta),
            GrowPv { pv, .. } => api.is_current::<PersistentVolume>(&pv.meta),
            ProbeCopy { set } | Create { set } => {
                copy.is_some() && api.get::<StatefulSet>(&set.meta.name).is_none()
            }
            RestoreFields { set } => {
                let same = |live: Arc<StatefulSet>| {
                    live.meta.uid == set.meta.uid && live.meta.generation == set.meta.generation
                };
                copy.is_some() && api.get(&set.meta.name).is_some_and(same)
            }
            Retain { set }
            | RestorePolicy { set }
            | RestorePolicyManagers { set, .. }
            | RestoreRevision { set, .. }
            | FenceSet { set, .. } => api.is_current::<StatefulSet>(&set.meta),
            Delete { set, .. } => api.is_current::<StatefulSet>(&set.meta),
            Raise(patch) | Pause(patch) | Unpause(patch) => api.is_current::<Resource>(&patch.resource.meta),
            FenceResource { resource, .. } => api.is_current::<Resource>(&resource.meta),
        }
    }

    fn apply(&mut self, Write { action, copy, .. }: &Write) {
        let api = &mut self.api;
        match action {
            Action::ModifyDisk { .. }
            | Action::Probe { .. }
            | Action::ProbeCopy { .. }
            | Action::EraseCopy(_)
            | Action::TakeLock => {}
            Action::Request { claim, size, .. } => {
                api.edit(&claim.meta.name, |it: &mut Claim| it.requested = *size)
            }
            Action::GrowPv { pv, size } => api.edit(&pv.meta.name, |it: &mut PersistentVolume| {
                (it.capacity, it.grown_directly) = (*size, true);
            }),
            Action::MarkNodePending { claim, size } => api.edit(&claim.meta.name, |it: &mut Claim| {
                (it.allocated, it.status) = (Some(*size), ResizeStatus::Node);
            }),
            Action::Disown { claim, .. } => {
                api.edit(&claim.meta.name, |it: &mut Claim| it.meta.owners.clear())
            }
            Action::Reown { claim, set } => {
                api.edit(&claim.meta.name, |it: &mut Claim| it.meta.owners = reference(set));
            }
            Action::Retain { set } | Action::RestorePolicy { set } => {
                api.respecify(&set.meta.name, |it: &mut StatefulSet| {
                    it.deletes_claims = matches!(action, Action::RestorePolicy { .. });
                    manage_policy(it, OUR_MANAGER);
                });
            }
            Action::Delete { set, .. } => api.respecify(&set.meta.name, |it: &mut StatefulSet| {
                (it.meta.deleting, it.finalizers) = (true, vec!["orphan".into()]);
            }),
            Action::Create { .. } => {
                let mut set = StatefulSet::clone(copy.as_ref().unwrap());
                manage_policy(&mut set, OUR_MANAGER);
                if self.admission.at(self.now) == Some(Rule::AlterCreates) {
                    set_image(&mut set.meta, "with a sidecar");
                }
                api.create(set);
            }
            Action::RestoreFields { set } | Action::RestorePolicyManagers { set, .. } => {
                api.edit(&set.meta.name, |it: &mut StatefulSet| {
                    manage_policy(it, THEIR_MANAGER);
                    it.written_by_us = false;
                });
            }
            Action::RestoreRevision { set, revision } => {
                api.edit(&set.meta.name, |it: &mut StatefulSet| it.current_revision.clone_from(revision));
            }
            Action::FenceSet { set, on } => api.edit(&set.meta.name, |it: &mut StatefulSet| {
                it.meta.fenced = *on;
                it.written_by_us = *on || it.retention_managers == [OUR_MANAGER];
            }),
            Action::FenceClaim { claim, on } => {
                api.edit(&claim.meta.name, |it: &mut Claim| it.meta.fenced = *on)
            }
            Action::FenceResource { on, .. } => api.edit(NAME, |it: &mut Resource| it.meta.fenced = *on),
            Action::Raise(patch) | Action::Pause(patch) | Action::Unpause(patch) => {
                let patched = self.patched(patch);
                self.api.respecify(NAME, |it: &mut Resource| *it = patched);
            }
        }
    }

    pub fn patched(&self, ResourcePatch { resource, size, flag, .. }: &ResourcePatch) -> Resource {
        let size_of = |volume: &str| match size {
            Some((field, value)) if field.path.ends_with(volume) => {
                Size::from_quantity(&scalar(value).unwrap()).unwrap()
            }
            _ => declared(resource, volume),
        };
        self.setup.resource(resource.meta.clone(), size_of, flag.as_ref().unwrap_or(&resource.flag).is_some())
    }
}

/// Whoever changes a field takes it over in `managedFields`.
pub fn manage_policy(set: &mut StatefulSet, manager: &str) {
    set.retention_managers = vec![manager.into()];
    set.policy_by_others = manager != OUR_MANAGER;
    set.written_by_us = manager == OUR_MANAGER || set.meta.fenced;
}
