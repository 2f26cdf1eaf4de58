//! Kubernetes' controllers, the CSI resizer, the kubelet and the operator. Each takes one step at a
//! time, and says whether it found one to take.

use std::sync::Arc;

use super::{
    api::reference,
    ebs::{LARGEST_GIB, Volume},
    setup::{NAME, NAMESPACE, Operator, declared, image, named, set_image},
    world::{Actor, Millis, SECOND, World},
};
use crate::resize::{
    objects::{
        Claim, Meta, Operation, PersistentVolume, Pod, Problem, ResizeStatus, Resource, StatefulSet,
        split_ordinal,
    },
    size::Size,
};

/// The garbage collector does not orphan a pod whose owner is newer to it than this.
const COLLECTOR_LAG: Millis = 500;

/// How often the resizer tries an infeasible size again.
const INFEASIBLE_RETRY: Millis = 300 * SECOND;

pub fn belongs(meta: &Meta, set: &StatefulSet) -> bool {
    meta.labels.get("set") == Some(&set.meta.name)
}

pub fn ordinal(meta: &Meta) -> u32 {
    split_ordinal(&meta.name).unwrap().1
}

pub fn volume_of(claim: &Claim) -> &str {
    claim.meta.name.split_once('-').unwrap().0
}

impl World {
    pub fn reconcile(&mut self, actor: Actor) -> bool {
        match actor {
            Actor::Controller => self.sets().iter().any(|set| !set.meta.deleting && self.control(set)),
            Actor::Collector => self.orphan() || self.collect(),
            Actor::Resizer => self.resize(),
            Actor::Kubelet => self.grow_filesystem(),
            Actor::Operator => self.operate(),
            Actor::Watches => {
                if !self.chance(self.odds.lag / 8) {
                    self.store.wake(self.now);
                }
                false
            }
        }
    }

    pub fn sets(&self) -> Vec<Arc<StatefulSet>> {
        self.api.all().cloned().collect()
    }

    pub fn pod_of(&self, claim: &Claim) -> Option<Arc<Pod>> {
        self.api.get(claim.meta.name.split_once('-').unwrap().1)
    }

    pub fn disk_of(&self, claim: &Claim) -> Size {
        self.ebs.volumes[claim.bound_to.as_ref().unwrap()].size(self.now)
    }

    /// One sync of the StatefulSet controller.
    fn control(&mut self, set: &StatefulSet) -> bool {
        let (name, before) = (&set.meta.name, self.api.log.len());
        self.api.revisions.insert(name.clone(), Some(set.meta.uid.clone()));
        let pods = |world: &Self| -> Vec<Arc<Pod>> {
            world.api.all::<Pod>().filter(|pod| belongs(&pod.meta, set)).cloned().collect()
        };
        let update = image(&set.meta);
        let current = if set.current_revision.is_empty() { update } else { &set.current_revision };
        for pod in pods(self) {
            let index = ordinal(&pod.meta);
            let outdated = image(&pod.meta) != update && set.partition.is_some_and(|first| index >= first);
            if pod.meta.owners.is_empty() {
                let now = Some(self.api.second());
                self.api.edit(&pod.meta.name, |pod: &mut Pod| {
                    (pod.meta.owners, pod.adopted) = (reference(set), now)
                });
                self.owned_since.insert(pod.meta.uid.clone(), self.now);
            } else if pod.meta.is_owned_by(&set.meta) && (index >= set.replicas || outdated) {
                self.api.remove::<Pod>(&pod.meta.name);
            } else if pod.meta.is_owned_by(&set.meta) {
                self.apply_policy(set, &pod);
            }
        }
        if self.api.log.len() == before && !self.api.namespace_going {
            let present = pods(self);
            if let Some(index) =
                (0..set.replicas).find(|&index| present.iter().all(|pod| ordinal(&pod.meta) != index))
            {
                let held = set.partition.is_some_and(|first| index < first);
                self.start_pod(set, index, if held { current } else { update });
            }
        }

        let pods = pods(self);
        let updated = pods.iter().filter(|pod| image(&pod.meta) == update).count() as u32;
        let rolled_out = set.partition.is_some() && updated == set.replicas && updated as usize == pods.len();
        let current = if rolled_out { update } else { current };
        let changed = self.api.log.len() > before
            || (set.observed_generation, set.updated_replicas) != (set.meta.generation, updated)
            || (&*set.current_revision, &*set.update_revision) != (current, update);
        if changed {
            self.api.edit(name, |set: &mut StatefulSet| {
                (set.observed_generation, set.updated_replicas) = (set.meta.generation, updated);
                (set.current_revision, set.update_revision) = (current.into(), update.into());
            });
        }
        changed
    }

    /// The controller gets to a claim only through its pod.
    fn apply_policy(&mut self, set: &StatefulSet, pod: &Pod) {
        for name in &pod.claims {
            let Some(claim) = self.api.get::<Claim>(name) else { continue };
            if set.deletes_claims && claim.meta.owners.is_empty() {
                self.api.edit(name, |claim: &mut Claim| claim.meta.owners = reference(set));
            } else if !set.deletes_claims && claim.meta.is_owned_by(&set.meta) {
                self.api.edit(name, |claim: &mut Claim| claim.meta.owners.clear());
            }
        }
    }

    fn start_pod(&mut self, set: &StatefulSet, index: u32, revision: &str) {
        let pod = format!("{}-{index}", set.meta.name);
        let meta = |name: &str, owned: bool| Meta {
            labels: set.selector.clone(),
            owners: if owned { reference(set) } else { Vec::new() },
            ..named(name)
        };
        let mut claims = Vec::new();
        for template in &set.templates {
            let name = format!("{}-{pod}", template.name);
            if self.api.get::<Claim>(&name).is_none() {
                let handle = format!("vol-{:x}", self.api.log.len());
                self.ebs.volumes.insert(handle.clone(), Volume::new(template.size));
                self.api.create(PersistentVolume {
                    meta: named(&handle),
                    capacity: template.size,
                    driver: "ebs.csi.aws.com".into(),
                    handle: handle.clone(),
                    claim: Some((NAMESPACE.into(), name.clone())),
                    ..PersistentVolume::default()
                });
                // Some claims have been expanded before.
                let allocated = self.rng.bool().then_some(template.size);
                self.api.create(Claim {
                    meta: meta(&name, set.deletes_claims),
                    class: Some("disks".into()),
                    bound_to: Some(handle),
                    requested: template.size,
                    capacity: template.size,
                    allocated,
                    ..Claim::default()
                });
            }
            claims.push(name);
        }
        let mut meta = meta(&pod, true);
        set_image(&mut meta, revision);
        self.api.create(Pod { meta, claims, scheduled: true, ..Pod::default() });
        self.owned_since.insert(self.api.get::<Pod>(&pod).unwrap().meta.uid.clone(), self.now);
    }

    /// Frees one dependent of a set that was deleted with `Orphan`, or else lets the set go.
    fn orphan(&mut self) -> bool {
        let Some(set) = self.api.find(|set: &StatefulSet| set.meta.deleting) else { return false };
        let known = |pod: &Pod| self.owned_since[&pod.meta.uid] + COLLECTOR_LAG <= self.now;
        if let Some(pod) = self.api.find(|pod: &Pod| pod.meta.is_owned_by(&set.meta) && known(pod)) {
            self.api.edit(&pod.meta.name, |pod: &mut Pod| pod.meta.owners.clear());
        } else {
            // Claims are left as they are, which is the worst that the real collector does.
            self.api.revisions.insert(set.meta.name.clone(), None);
            self.api.remove::<StatefulSet>(&set.meta.name);
        }
        true
    }

    /// Deletes one object whose owner is gone.
    fn collect(&mut self) -> bool {
        let sets = self.sets();
        let is_gone = |uid: &String| sets.iter().all(|set| set.meta.uid != *uid);
        let dangles = |meta: &Meta| meta.owners.first().is_some_and(|owner| is_gone(&owner.uid));
        self.api.revisions.retain(|_, owner| !owner.as_ref().is_some_and(is_gone));
        if let Some(pod) = self.api.find(|pod: &Pod| dangles(&pod.meta)) {
            self.check_collected(&pod.meta);
            self.api.remove::<Pod>(&pod.meta.name);
        } else if let Some(claim) = self.api.find(|claim: &Claim| dangles(&claim.meta)) {
            self.check_collected(&claim.meta);
            self.delete_claim(&claim);
        } else {
            return false;
        }
        true
    }

    pub fn delete_claim(&mut self, claim: &Claim) {
        if let Some(pod) = self.pod_of(claim) {
            self.api.remove::<Pod>(&pod.meta.name);
        }
        self.api.remove::<Claim>(&claim.meta.name);
    }

    fn resize(&mut self) -> bool {
        let open =
            |claim: &&Arc<Claim>| claim.requested > claim.capacity && claim.status != ResizeStatus::Node;
        let mut claims: Vec<_> = self.api.all::<Claim>().filter(open).cloned().collect();
        self.rng.shuffle(&mut claims);
        claims.iter().any(|claim| self.resize_claim(claim))
    }

    fn resize_claim(&mut self, claim: &Claim) -> bool {
        let (name, handle) = (&claim.meta.name, claim.bound_to.as_ref().unwrap());
        let (size, disk) = (claim.allocated.unwrap_or_default(), self.disk_of(claim));
        let (allocated, status) = match claim.status {
            ResizeStatus::Infeasible if size == claim.requested => {
                let retry = claim.errors[0].time.unwrap().as_millisecond() + INFEASIBLE_RETRY;
                if self.now < retry {
                    let due = &mut self.due[Actor::Resizer as usize];
                    *due = retry.min(*due);
                }
                // The real one tries for ever, and the history would never come to rest.
                if self.now < retry || self.store.active().next().is_none() {
                    return false;
                }
                (size, ResizeStatus::Infeasible)
            }
            ResizeStatus::None | ResizeStatus::Infeasible => (claim.requested, ResizeStatus::Controller),
            _ if disk >= size => {
                self.api.edit(handle, |pv: &mut PersistentVolume| pv.capacity = disk);
                (size, ResizeStatus::Node)
            }
            _ if size.gib() > LARGEST_GIB => (size, ResizeStatus::Infeasible),
            _ => {
                self.modify_volume(handle, size.gib(), None).ok();
                let due = &mut self.due[Actor::Resizer as usize];
                *due = self.ebs.volumes[handle].busy_until(self.now).unwrap().min(*due);
                return false;
            }
        };
        let error = (status == ResizeStatus::Infeasible).then(|| Problem {
            during: Operation::GrowingDisk,
            in_use: false,
            time: Some(self.api.second()),
            message: "too large".into(),
        });
        self.api.edit(name, |claim: &mut Claim| {
            (claim.allocated, claim.status, claim.errors) = (Some(allocated), status, Vec::from_iter(error));
        });
        true
    }

    /// The kubelet goes by the PV alone only for a claim that was never expanded.
    fn grow_filesystem(&mut self) -> bool {
        let size = |claim: &Claim| {
            let wanted = claim.allocated.is_none() || claim.status == ResizeStatus::Node;
            let pv = self.api.get::<PersistentVolume>(claim.bound_to.as_ref().filter(|_| wanted)?)?;
            (pv.capacity > claim.capacity && self.pod_of(claim).is_some())
                .then(|| claim.allocated.unwrap_or(pv.capacity))
        };
        let found = self.api.all::<Claim>().find_map(|claim| Some((claim.meta.name.clone(), size(claim)?)));
        let Some((name, size)) = found else { return false };
        self.api.edit(&name, |claim: &mut Claim| (claim.capacity, claim.status) = (size, ResizeStatus::None));
        true
    }

    fn operate(&mut self) -> bool {
        let Some(resource) = self.api.get::<Resource>(NAME).filter(|resource| resource.flag.is_none()) else {
            return false;
        };
        let size = |volume: &str| declared(&resource, volume);
        if let Some(name) = self.setup.sets.iter().find(|name| self.api.get::<StatefulSet>(name).is_none()) {
            self.apply_from_source(name, size);
            return true;
        }
        match self.setup.operator {
            Some(Operator::Pausable) => {
                let odd = self.odd_set(&resource).filter(|set| !set.meta.deleting);
                let odd = odd.filter(|set| !self.keeps_for_operator(set, &resource));
                odd.map(|set| self.api.remove::<StatefulSet>(&set.meta.name)).is_some()
            }
            Some(Operator::Leading) if self.setup.expandable => {
                let small = |claim: &Claim| claim.requested < size(volume_of(claim));
                let Some(claim) = self.api.find(small) else { return false };
                self.api.edit(&claim.meta.name, |claim: &mut Claim| claim.requested = size(volume_of(claim)));
                true
            }
            _ => false,
        }
    }

    /// A StatefulSet whose sizes are not the resource's.
    pub fn odd_set(&self, resource: &Resource) -> Option<Arc<StatefulSet>> {
        self.api.find(|set: &StatefulSet| {
            set.templates.iter().any(|template| template.size != declared(resource, &template.name))
        })
    }
}
