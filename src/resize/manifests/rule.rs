//! Which size is stored when a manifest is applied, and whether that asks for growth.

use std::{cmp::Ordering, sync::Arc};

use crate::resize::{
    cluster::{ClusterRef, Member, Owner},
    inventory::Object,
    next_apply::harm_of_changing,
    objects::{Claim, Resource, StatefulSet},
    owners::Procedure,
    size::Size,
    sources::Effect,
    world::World,
};

/// What becomes of one size in a manifest.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ruling {
    pub volume: String,
    pub applied: Size,
    pub stored: Size,
    /// What a plan would have to do to reach the applied size.
    pub need: Need,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    Nothing,
    /// The claims have the size, and only their owner lacks it.
    Owner,
    Growth,
}

/// The sizes of `new` that are not simply stored as they are. `old` is `None` for a create.
///
/// `world` may be behind or empty. Wherever the old size could cost a pod, it has no say.
pub fn rulings(world: &World<'_>, id: &ClusterRef, old: Option<&Object>, new: &Object) -> Vec<Ruling> {
    match (old, new) {
        _ if new.meta().may_shrink => Vec::new(),
        (Some(Object::StatefulSet(old)), Object::StatefulSet(new)) => updated_set(world, old, new),
        (None, Object::StatefulSet(new)) => created_set(world, new),
        (Some(Object::Claim(old)), Object::Claim(new)) => updated_claim(old, new).into_iter().collect(),
        (None, Object::Claim(new)) => created_claim(world, new).into_iter().collect(),
        (Some(Object::Resource(old)), Object::Resource(new)) => updated_resource(world, id, old, new),
        _ => Vec::new(),
    }
}

/// Whether an object can ask for a size. Operators copy annotations to their StatefulSets, which cannot.
pub fn is_owner(world: &World<'_>, object: &Object) -> bool {
    match object {
        Object::StatefulSet(set) => set.meta.owners.is_empty() && world.recognise_set(set).is_none(),
        other => matches!(other, Object::Resource(_)),
    }
}

/// What it takes to bring a volume of a cluster to `size`. One that is not known has everything to do.
pub fn need_of(world: &World<'_>, id: &ClusterRef, volume: &str, size: Size) -> Need {
    let cluster = world.cluster(id);
    let volume = cluster.as_ref().and_then(|cluster| cluster.volume(volume));
    volume.map_or(Need::Growth, |it| need(&it.members, it.declared.unwrap_or_default(), size))
}

fn need(members: &[Member], declared: Size, size: Size) -> Need {
    match members.iter().map(asked_of).min() {
        Some(smallest) if smallest < size => Need::Growth,
        Some(smallest) if smallest > size => Need::Nothing,
        _ if declared >= size => Need::Nothing,
        Some(_) => Need::Owner,
        None => Need::Growth,
    }
}

/// The request of a claim that was grown directly stays behind for good.
fn asked_of(member: &Member) -> Size {
    let directly = member.pv.as_ref().filter(|pv| pv.grown_directly).map(|pv| pv.capacity);
    member.claim.requested.max(directly.unwrap_or_default())
}

/// The size that a volume has been grown to. One replica that was grown alone does not count, and nor
/// does a request that no disk has reached, which may be a typo.
pub fn grown_size(members: &[Member]) -> Option<Size> {
    let bound = || members.iter().filter(|member| member.is_bound());
    let reached = |member: &Member| asked_of(member).min(member.disk_size());
    let in_use = bound().filter(|member| member.needed).map(reached).min();
    in_use.or_else(|| bound().map(reached).min())
}

fn members(world: &World<'_>, set: &StatefulSet, template: &str) -> Vec<Member> {
    world.claims_of(set, template).into_iter().map(|(claim, needed)| world.member(claim, needed)).collect()
}

fn updated_set(world: &World<'_>, old: &StatefulSet, new: &StatefulSet) -> Vec<Ruling> {
    let operator = world.recognise_set(old).map(|found| found.definition.procedure);
    // An operator that Headroom does not know may count on Kubernetes' refusal to replace its set.
    if operator.is_none() && !old.meta.owners.is_empty() {
        return Vec::new();
    }
    let rulings = new.templates.iter().filter_map(|template| {
        let (applied, live) = (template.size, old.declared(&template.name)?);
        let need = match operator {
            _ if applied == live => return None,
            _ if applied < live => Need::Nothing,
            None => need(&members(world, old, &template.name), live, applied),
            // It would answer the refusal by deleting the pods.
            Some(Procedure::PauseAndReplace) => Need::Nothing,
            Some(_) => return None,
        };
        Some(Ruling { volume: template.name.clone(), applied, stored: live, need })
    });
    rulings.collect()
}

/// A sync that lands in the gap of a replacement finds no set, and creates its own.
fn created_set(world: &World<'_>, new: &Arc<StatefulSet>) -> Vec<Ruling> {
    if !is_owner(world, &Object::StatefulSet(new.clone())) {
        return Vec::new();
    }
    let would_be_deleted = (new.meta.sources.iter()).any(|source| source.deletes_anyway(|on| on.statefulset));
    let fills_a_gap = !would_be_deleted && world.workload(new).has_orphaned_pod();
    let rulings = new.templates.iter().filter_map(|template| {
        let (volume, applied) = (template.name.clone(), template.size);
        let members = members(world, new, &volume);
        match grown_size(&members)? {
            stored if stored > applied => {
                fills_a_gap.then_some(Ruling { volume, applied, stored, need: Need::Nothing })
            }
            // No later apply would differ from this template, so this is the only chance to ask.
            _ => (need(&members, applied, applied) == Need::Growth).then_some(Ruling {
                volume,
                applied,
                stored: applied,
                need: Need::Growth,
            }),
        }
    });
    rulings.collect()
}

/// The chart sends a lower request here only where Kubernetes would refuse it, and not one that takes back a resize.
fn updated_claim(old: &Claim, new: &Claim) -> Option<Ruling> {
    let (volume, applied, stored) = (old.meta.name.clone(), new.requested, old.requested);
    (applied < stored).then_some(Ruling { volume, applied, stored, need: Need::Nothing })
}

fn created_claim(world: &World<'_>, new: &Claim) -> Option<Ruling> {
    if new.meta.sources.iter().any(|source| source.effect(|on| on.claim) == Effect::Delete) {
        return None;
    }
    let cluster = world.cluster(&world.home_of_claim(new))?;
    if cluster.stranger.is_some() || cluster.meta().may_shrink {
        return None;
    }
    let volume = match &cluster.owner {
        Owner::Claim(_) => return None,
        Owner::Set(set) => &set.templates.iter().find(|it| set.needs(&it.name, &new.meta).is_some())?.name,
        Owner::Operator(definition, resource) => {
            let slot =
                resource.slots.iter().find(|slot| slot.takes(&new.meta.name, Some(&new.meta.labels)))?;
            // Such an operator does not tolerate a claim that is larger than it asked for.
            if definition.procedure == Procedure::ResourceOnly && !slot.claims_only {
                return None;
            }
            &slot.name
        }
    };
    let stored = grown_size(&cluster.volume(volume)?.members).filter(|&size| size > new.requested)?;
    Some(Ruling { volume: new.meta.name.clone(), applied: new.requested, stored, need: Need::Nothing })
}

fn updated_resource(world: &World<'_>, id: &ClusterRef, old: &Resource, new: &Resource) -> Vec<Ruling> {
    let Some((_, definition)) = world.owners.of(id) else { return Vec::new() };
    let (any_change_harms, cluster) = (harm_of_changing(definition).is_some(), world.cluster(id));
    let rulings = new.slots.iter().filter(|slot| slot.field.is_some()).filter_map(|slot| {
        let (applied, live) = (slot.declared?, old.slots.iter().find(|it| it.name == slot.name)?.declared?);
        let members = cluster.as_ref().and_then(|it| it.volume(&slot.name)).map(|it| it.members.as_slice());
        // As with a claim, a size that no disk has reached can be taken back.
        let takes_back = members.is_some_and(|all| all.iter().all(|it| it.certain_disk_size() < applied));
        let need = match applied.cmp(&live) {
            Ordering::Less if any_change_harms || !takes_back => Need::Nothing,
            Ordering::Greater if any_change_harms => need(members.unwrap_or_default(), live, applied),
            _ => return None,
        };
        Some(Ruling { volume: slot.name.clone(), applied, stored: live, need })
    });
    rulings.collect()
}
