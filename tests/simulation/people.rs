//! What callers, administrators and GitOps do in mid-plan, and the outages that last a while.

use super::{
    controllers::belongs,
    ebs::LARGEST_GIB,
    setup::{FIRST_GIB, NAME, Operator, THEIR_MANAGER, declared, set_image},
    world::{ACTORS, SECOND, World},
    writes::{Admission, Rule, manage_policy},
};
use crate::resize::{
    objects::{Claim, Pod, Resource, StatefulSet},
    plan::{Mode, Stopping},
    size::Size,
    step::Action,
};

const MOST_PLANS: usize = 4;

impl World {
    pub fn random_request(&mut self) {
        if self.source.is_some() && self.rng.bool() {
            self.change_source();
        } else if self.store.rows.len() + self.calls.len() < MOST_PLANS {
            let volume = self.rng.choice(self.setup.volumes).unwrap();
            let infeasible = self.setup.mode == Mode::Pvc && self.rng.u8(..12) == 0;
            let gib = if infeasible { LARGEST_GIB + 1 } else { FIRST_GIB + 5 * self.rng.u64(1..5) };
            let replace = self.rng.bool();
            self.request(volume, gib, replace);
        }
    }

    pub fn meddle(&mut self) {
        let until = self.now + self.rng.i64(100..25 * SECOND);
        match self.rng.u8(..30) {
            0..5 => self.random_request(),
            7..9 | 13.. if self.source.is_some() => self.sync(),
            5..9 if !self.store.rows.is_empty() && self.now >= self.store.down_until => {
                let index = self.rng.usize(..self.store.rows.len());
                self.cancel(index);
            }
            9..12 => {
                let index = self.rng.usize(..ACTORS.len());
                trace!(self, "{:?} is down until {until}", ACTORS[index]);
                self.down_until[index] = until;
                self.due[index] = self.due[index].max(until);
            }
            12 => {
                trace!(self, "Postgres is down until {until}");
                self.store.down_until = until;
            }
            13..17 => {
                let rules = [Rule::RefuseCreates, Rule::AlterCreates, Rule::FreezeOwners, Rule::RefuseGrowth];
                let rule = self.rng.choice(rules).unwrap();
                self.enforce(rule, until);
            }
            _ if !self.api.namespace_going && self.source.is_none() => {
                self.facts.changed = Some(self.now);
                self.change_cluster();
            }
            _ => {}
        }
    }

    pub fn enforce(&mut self, rule: Rule, until: i64) {
        trace!(self, "{rule:?} until {until}");
        self.admission = Admission(Some((rule, self.now, until)));
        self.facts.obstructed = true;
    }

    fn change_cluster(&mut self) {
        let name = *self.rng.choice(self.setup.sets).unwrap();
        let Some(set) = self.api.get::<StatefulSet>(name) else {
            if self.setup.operator.is_none() {
                self.put_back_from_git();
            }
            return;
        };
        if set.meta.deleting {
            return;
        }
        let pausable = self.setup.operator == Some(Operator::Pausable);
        match self.rng.u8(..24) {
            0..4 => {
                let replicas = self.rng.u32(0..=2);
                self.scale(name, replicas);
            }
            4..8 => {
                trace!(self, "a new image for {name}");
                let image = self.api.log.len().to_string();
                self.api.respecify(name, |set: &mut StatefulSet| set_image(&mut set.meta, &image));
            }
            8..10 => self.switch_policy(name),
            10..12 => {
                trace!(self, "pod {name}-0 dies");
                self.api.remove::<Pod>(&format!("{name}-0"));
            }
            12..14 => {
                if let Some(claim) = self.api.get::<Claim>(&format!("data-{name}-0")) {
                    trace!(self, "claim {} is deleted", claim.meta.name);
                    self.delete_claim(&claim);
                }
            }
            14..17 if self.is_out_of_the_gap(&set) => {
                self.delete_for_good(name);
                if self.setup.operator.is_none() && self.rng.bool() {
                    self.put_back_from_git();
                }
            }
            17 => self.delete_namespace(),
            18..22 if pausable => self.switch_pause(),
            22.. if self.setup.operator.is_some() => self.revert_resource(),
            _ => {}
        }
    }

    fn is_out_of_the_gap(&self, set: &StatefulSet) -> bool {
        let by_others = self.facts.reverted || self.facts.resource_edits > 0;
        set.observed_generation > 0
            && !(by_others
                && self.store.active().any(|(_, plan)| plan.progress.stopping() == Stopping::AfterTheGap))
            && !self.flights.iter().any(|(_, write)| matches!(write.action, Action::Create { .. }))
            && self.api.find(|pod: &Pod| belongs(&pod.meta, set) && pod.meta.owners.is_empty()).is_none()
    }

    pub fn scale(&mut self, name: &str, replicas: u32) {
        trace!(self, "{name} is scaled to {replicas}");
        self.api.respecify(name, |set: &mut StatefulSet| set.replicas = replicas);
    }

    pub fn switch_policy(&mut self, name: &str) {
        let deletes = !self.api.get::<StatefulSet>(name).unwrap().deletes_claims;
        trace!(self, "{name} is told to delete its claims: {deletes}");
        self.api.respecify(name, |set: &mut StatefulSet| {
            set.deletes_claims = deletes;
            manage_policy(set, THEIR_MANAGER);
        });
        self.facts.policies.insert(name.into(), deletes);
    }

    pub fn delete_for_good(&mut self, name: &str) {
        trace!(self, "{name} is deleted for good");
        self.api.remove::<StatefulSet>(name);
        self.facts.deleted = Some(self.now);
        self.facts.ever_deleted = true;
    }

    fn put_back_from_git(&mut self) {
        if self.facts.deleted.take().is_none() {
            self.meet("a set put back by someone else");
        }
        trace!(self, "{NAME} is made from Git");
        self.facts.reverted = true;
        self.apply_from_source(NAME, |_| Size::from_gib(FIRST_GIB));
    }

    fn delete_namespace(&mut self) {
        trace!(self, "the namespace is deleted");
        self.api.namespace_going = true;
        self.api.remove::<Resource>(NAME);
        self.setup.sets.iter().for_each(|name| self.api.remove::<StatefulSet>(name));
        while let Some(claim) = self.api.find(|_: &Claim| true) {
            self.delete_claim(&claim);
        }
    }

    /// Pauses a running operator, or ends a pause, whoever began it.
    pub fn switch_pause(&mut self) {
        let resource = self.api.get::<Resource>(NAME).unwrap();
        let paused = resource.flag.is_none();
        trace!(self, "someone pauses the operator: {paused}");
        self.facts.paused = paused;
        self.edit_resource(|volume| declared(&resource, volume), paused);
    }

    fn revert_resource(&mut self) {
        trace!(self, "the resource is reverted");
        let paused = self.api.get::<Resource>(NAME).unwrap().flag.is_some();
        self.facts.reverted = true;
        self.edit_resource(|_| Size::from_gib(FIRST_GIB), paused);
    }

    fn edit_resource(&mut self, size: impl Fn(&str) -> Size, paused: bool) {
        let setup = self.setup;
        self.api.respecify(NAME, |it: &mut Resource| *it = setup.resource(it.meta.clone(), size, paused));
        self.facts.resource_edits += 1;
    }
}
