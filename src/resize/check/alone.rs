//! Singles out one claim of a volume, for a request that grows it alone.

use std::{borrow::Cow, sync::Arc};

use super::Request;
use crate::resize::{
    cluster::{Cluster, ClusterRef, Member, Owner, Volume, VolumeRef},
    owners::Procedure,
    reason::{Reason, Refusal, some_of},
    resolve,
};

/// The cluster that the request is about. One claim alone is a cluster of its own, with no other
/// owner to update, so sizes, quotas and rival plans are judged for that claim only.
pub fn narrow<'a>(request: &Request, cluster: &'a Cluster) -> Result<Cow<'a, Cluster>, Refusal> {
    let (id, name) = (&cluster.id, &request.claim);
    if name.is_empty() || (id.is_claim() && id.name == *name) {
        return Ok(Cow::Borrowed(cluster));
    }
    let lacks = |place: String, names: Vec<&str>| {
        let has = if names.is_empty() { "none".to_owned() } else { some_of(&names) };
        Refusal::new(Reason::VolumeNotFound, format!("{place} has no claim {name:?}; it has {has}"))
            .with("claims", names.join(","))
    };
    if request.volume.is_empty() && cluster.members().all(|member| member.name() != name) {
        return Err(lacks(id.to_string(), cluster.members().map(Member::name).collect()));
    }
    let volume = resolve::volume(cluster, &request.volume, std::slice::from_ref(name))?;
    let Some(member) = volume.members.iter().find(|member| member.name() == name) else {
        let place = format!("volume {} of {id}", volume.name);
        return Err(lacks(place, volume.members.iter().map(Member::name).collect()));
    };
    if let Owner::Operator(definition, _) = &cluster.owner
        && definition.procedure == Procedure::ResourceOnly
        && !volume.claims_only
        && volume.terms.forbids_growth().is_none()
    {
        let message = format!(
            "growing claim {name} alone is not safe for {id}, since {} must grow the claims itself; \
             leave out claim, so that every replica grows",
            definition.operator
        );
        return Err(Refusal::new(Reason::UnsafeForOwner, message).with("claim", name));
    }

    let mut member = member.clone();
    let sources = &mut Arc::make_mut(&mut member.claim).meta.sources;
    *sources = sources.iter().filter(|source| !cluster.has_copied(source)).cloned().collect();
    let mut alone = Volume { terms: volume.terms.clone(), ..Volume::of_claim(member.clone()) };
    // An operator that wants the disk larger would undo a lower request.
    if cluster.operator_grows(volume) && volume.declared > Some(member.disk_size()) {
        (alone.declared, alone.field) = (volume.declared, volume.field.clone());
    }
    let notice = format!(
        "only claim {name} grows. {id} and its other claims keep their sizes, so volume {} lists as drifted \
         and a claim that replaces this one starts small. A relative size for the whole volume counts from \
         its largest claim",
        volume.name
    );
    Ok(Cow::Owned(Cluster {
        id: ClusterRef::claim(&id.namespace, name),
        owner: Owner::Claim(member.claim.clone()),
        notices: vec![notice],
        part_of: Some(VolumeRef { cluster: id.clone(), volume: volume.name.clone() }),
        volumes: vec![alone],
        ..cluster.clone()
    }))
}
