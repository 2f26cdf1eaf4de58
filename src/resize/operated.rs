//! Gathers the StatefulSets and claims of an operator's resource into its volumes.

use std::sync::Arc;

use super::{
    cluster::{Cluster, ClusterRef, Owner, Volume, Workload},
    inventory::Kind,
    objects::{Claim, Resource, Slot, split_ordinal},
    owners::{Definition, Procedure, Recognised},
    strangers,
    world::World,
};

impl World<'_> {
    pub(super) fn operator_cluster(
        &self,
        id: &ClusterRef,
        definition: &Arc<Definition>,
        resource: &Arc<Resource>,
    ) -> Cluster {
        let is_ours = |found: Option<Recognised<'_>>| {
            found.is_some_and(|found| {
                Arc::ptr_eq(found.definition, definition) && found.name.as_ref() == Some(&id.name)
            })
        };
        let sets = self.local.all(Kind::StatefulSet).chain(self.missing_sets());
        let workloads: Vec<_> =
            sets.filter(|set| is_ours(self.recognise_set(set))).map(|set| self.workload(set)).collect();

        let mut volumes = Volumes::new(&resource.slots);
        for Workload { set, .. } in &workloads {
            for template in &set.templates {
                let entry = (set.meta.name.clone(), template.name.clone());
                let claims = self.claims_of(set, &template.name);
                // A set without claims yet still has a template to keep in step.
                if claims.is_empty()
                    && let Some(volume) = volumes.declared(&format!("{}-{}-0", template.name, set.meta.name))
                {
                    volume.templates.push(entry.clone());
                }
                for (claim, needed) in claims {
                    let Some(volume) = volumes.of(claim) else { continue };
                    if !volume.templates.contains(&entry) {
                        volume.templates.push(entry.clone());
                    }
                    volume.members.push(self.member(claim, needed));
                }
            }
        }
        for claim in self.local.all::<Claim>(Kind::Claim) {
            if is_ours(self.operator_of(claim)) && self.set_of(claim).is_none() {
                // Beside StatefulSets, a claim that none of them has is left from one that is gone.
                let has_no_sets = workloads.is_empty() && !definition.replaces_sets();
                let needed = is_of_a_replica(resource, claim)
                    .unwrap_or_else(|| has_no_sets || self.pod_of(claim).is_some());
                if let Some(volume) = volumes.of(claim) {
                    volume.members.push(self.member(claim, needed));
                }
            }
        }

        let volumes = volumes.all;
        let replicas = if workloads.is_empty() {
            let needed = |volume: &Volume| volume.members.iter().filter(|member| member.needed).count();
            u32::try_from(volumes.iter().map(needed).max().unwrap_or(0)).unwrap_or(u32::MAX)
        } else {
            workloads.iter().fold(0, |sum: u32, workload| sum.saturating_add(workload.set.replicas))
        };
        // Where the operator grows the claims itself, Headroom changes nothing that another could own.
        let stranger = strangers::beside_operator(definition, resource, &workloads, &volumes)
            .filter(|_| definition.procedure != Procedure::ResourceOnly);
        let owner = Owner::Operator(definition.clone(), resource.clone());
        Cluster {
            id: id.clone(),
            owner,
            stranger,
            notices: Vec::new(),
            part_of: None,
            replicas,
            workloads,
            volumes,
        }
    }
}

/// `None` where the resource does not say which replicas there are.
fn is_of_a_replica(resource: &Resource, claim: &Claim) -> Option<bool> {
    let (_, ordinal) = split_ordinal(&claim.meta.name)?;
    if let Some(ordinals) = &resource.ordinals {
        return Some(ordinals.contains(&ordinal));
    }
    let slot = resource.slots.iter().find(|slot| slot.takes(&claim.meta.name, Some(&claim.meta.labels)))?;
    Some(ordinal < slot.replicas?)
}

struct Volumes<'a> {
    slots: &'a [Slot],
    /// One for each slot, and then those that the resource gives no size for.
    all: Vec<Volume>,
}

impl<'a> Volumes<'a> {
    fn new(slots: &'a [Slot]) -> Self {
        let volume = |slot: &Slot| Volume {
            name: slot.name.clone(),
            declared: slot.declared,
            field: slot.field.clone(),
            claims_only: slot.claims_only,
            terms: slot.terms.clone(),
            ..Volume::default()
        };
        Self { slots, all: slots.iter().map(volume).collect() }
    }

    /// The volume that a claim of this name would be in.
    fn declared(&mut self, claim: &str) -> Option<&mut Volume> {
        self.all.get_mut(self.slots.iter().position(|slot| slot.takes(claim, None))?)
    }

    /// A claim that no slot takes still lists, in a volume named after it.
    fn of(&mut self, claim: &Claim) -> Option<&mut Volume> {
        let name = claim.meta.name.as_str();
        let slot = self.slots.iter().position(|slot| slot.takes(name, Some(&claim.meta.labels)));
        let stem = split_ordinal(name).map_or(name, |(stem, _)| stem);
        // Sharing a slot's name would hide it, or give it that slot's size.
        let own = if self.slots.iter().any(|slot| slot.name == stem) { name } else { stem };
        let index =
            slot.or_else(|| self.all.iter().position(|volume| volume.name == own)).unwrap_or_else(|| {
                self.all.push(Volume { name: own.into(), ..Volume::default() });
                self.all.len() - 1
            });
        self.all.get_mut(index)
    }
}
