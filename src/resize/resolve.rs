//! Finds the cluster and the volume that a request means.

use std::collections::BTreeMap;

use super::{
    cluster::{Cluster, ClusterRef, Volume},
    inventory::Kind,
    kinds::{self, BuiltIn},
    objects::{Claim, Pod},
    owners::Owners,
    reason::{Reason, Refusal, some_of},
    world::World,
};

/// A cluster, and the claims through which it was named, if any.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Found {
    pub id: ClusterRef,
    pub through: Vec<String>,
}

/// The kind and group that `typed` spells. A kind that is not known is taken as it is written.
pub fn kind_of<'a>(owners: &'a Owners, typed: &'a str) -> (&'a str, Option<&'a str>) {
    let built_in = [kinds::CLAIM, kinds::STATEFUL_SET].into_iter().find(|kind| kind.is_spelled(typed));
    let operator = owners.iter().find(|(_, it)| kinds::spells(typed, &it.kind, &it.group, &it.short_names));
    let known = built_in.map(|it| (it.kind, it.group)).or(operator.map(|(_, it)| (&*it.kind, &*it.group)));
    // Without a group, it stands for the kinds of that name in every group.
    match typed.split_once('.') {
        Some(written) => {
            let (kind, group) = known.unwrap_or(written);
            (kind, Some(group))
        }
        None => (known.map_or(typed, |(kind, _)| kind), None),
    }
}

/// Every cluster that a name leads to, each with the claims through which it does.
pub fn candidates(world: &World<'_>, name: &str, typed: &str) -> BTreeMap<ClusterRef, Vec<String>> {
    let (kind, group) = kind_of(world.owners, typed);
    let fits = |id: &ClusterRef| {
        typed.is_empty() || (id.kind == kind && group.is_none_or(|group| id.group == group))
    };
    let mut found = BTreeMap::<ClusterRef, Vec<String>>::new();

    if let Some(claim) = world.local.get::<Claim>(Kind::Claim, name) {
        let home = world.home_of_claim(claim);
        if kinds::CLAIM.is_spelled(typed) || fits(&home) {
            found.insert(home, vec![name.to_owned()]);
        }
    }
    if let Some(set) = world.set(name) {
        let home = world.home_of_set(set);
        if kinds::STATEFUL_SET.is_spelled(typed) || fits(&home) {
            // An operator's set may hold only some of the cluster's volumes.
            let claims = set.templates.iter().flat_map(|template| world.claims_of(set, &template.name));
            found.insert(home, claims.map(|(claim, _)| claim.meta.name.clone()).collect());
        }
    }
    for (index, definition) in world.owners.iter() {
        let id = definition.cluster(world.namespace, name);
        if fits(&id) && world.is_cluster(index, name) {
            found.insert(id, Vec::new());
        }
    }
    if kinds::POD.is_spelled(typed) || (typed.is_empty() && found.is_empty()) {
        let mounted = world.local.get::<Pod>(Kind::Pod, name).into_iter().flat_map(|pod| &pod.claims);
        for claim in mounted.filter_map(|name| world.local.get::<Claim>(Kind::Claim, name)) {
            found.entry(world.home_of_claim(claim)).or_default().push(claim.meta.name.clone());
        }
    }

    // The claim `orders-2` of `orders` must not hide a cluster `orders-2` that is named in full.
    let is_exact = |id: &ClusterRef| !typed.is_empty() && id.name == name && fits(id);
    if found.keys().any(is_exact) {
        found.retain(|id, _| is_exact(id));
    }
    found
}

/// The controllers of pods to look for under a name, given the clusters that it leads to by itself.
/// A StatefulSet without claim templates is one: its pods can still mount a claim.
pub fn controller_kinds(typed: &str, direct: &[&Cluster]) -> Vec<BuiltIn> {
    if direct.iter().any(|cluster| cluster.id.is_set() && cluster.volumes.is_empty()) {
        return vec![kinds::STATEFUL_SET];
    }
    let wanted =
        |kind: &BuiltIn| *kind != kinds::STATEFUL_SET && (typed.is_empty() || kind.is_spelled(typed));
    kinds::CONTROLLERS.into_iter().filter(|kind| direct.is_empty() && wanted(kind)).collect()
}

pub fn cluster(world: &World<'_>, name: &str, kind: &str) -> Result<Found, Refusal> {
    let mut found = candidates(world, name, kind);
    if found.len() > 1 {
        let choices: Vec<_> = found.keys().map(|id| format!("{}/{}", qualified(id), id.name)).collect();
        let message = format!(
            "{name:?} could mean {} in namespace {}; set kind and cluster to one of them",
            choices.join(" or "),
            world.namespace
        );
        return Err(Refusal::new(Reason::AmbiguousCluster, message).with("choices", choices.join(",")));
    }
    found.pop_first().map(|(id, through)| Found { id, through }).ok_or_else(|| not_found(world, name, kind))
}

fn qualified(id: &ClusterRef) -> String {
    if id.is_set() || id.is_claim() { id.kind.clone() } else { format!("{}.{}", id.kind, id.group) }
}

fn not_found(world: &World<'_>, name: &str, kind: &str) -> Refusal {
    let typed = name.to_lowercase();
    let mut near: Vec<_> = (world.clusters_from("", usize::MAX, &|_| true).into_iter())
        .map(|id| (strsim::damerau_levenshtein(&typed, &id.name), id))
        .filter(|(distance, id)| {
            *distance <= (typed.len() / 3).max(2) || id.name.contains(&typed) || typed.contains(&id.name)
        })
        .collect();
    near.sort();
    let near: Vec<_> = near.into_iter().take(3).map(|(_, id)| id).collect();
    let advice = match near.as_slice() {
        [] => "ListClusters shows what there is".to_owned(),
        near => {
            format!("did you mean {}?", some_of(near.iter().map(|id| format!("{} ({})", id.name, id.kind))))
        }
    };
    let of_kind = if kind.is_empty() { String::new() } else { format!(" of kind {kind:?}") };
    let message = format!("namespace {} has no cluster {name:?}{of_kind}; {advice}", world.namespace);
    let suggestions: Vec<_> = near.into_iter().map(|id| id.name).collect();
    Refusal::new(Reason::ClusterNotFound, message).with("suggestions", suggestions.join(","))
}

pub fn volume<'a>(cluster: &'a Cluster, name: &str, through: &[String]) -> Result<&'a Volume, Refusal> {
    // The volume of a claim that was singled out has been checked already.
    let name = if cluster.part_of.is_some() { "" } else { name };
    if let Some(volume) = cluster.volume(name) {
        return Ok(volume);
    }
    let named = |volume: &&Volume| name.is_empty() || volume.name.split('/').any(|part| part == name);
    let mut choices: Vec<_> = cluster.volumes.iter().filter(named).collect();
    let holds =
        |volume: &&Volume| volume.members.iter().any(|member| through.contains(&member.claim.meta.name));
    if choices.iter().any(holds) {
        choices.retain(holds);
    }

    let id = &cluster.id;
    let all: Vec<_> = cluster.volumes.iter().map(|volume| volume.name.as_str()).collect();
    match choices.as_slice() {
        [volume] => Ok(volume),
        [] if all.is_empty() => Err(Refusal::new(
            Reason::VolumeNotFound,
            format!("{id} declares no volume; if its pods mount a claim, name that claim as the cluster"),
        )),
        [] => Err(Refusal::new(
            Reason::VolumeNotFound,
            format!("{id} has no volume {name:?}; it has {}", some_of(&all)),
        )
        .with("choices", all.join(","))),
        several => {
            let names: Vec<_> = several.iter().map(|volume| volume.name.as_str()).collect();
            let message = format!("{id} has several volumes; set volume to one of {}", some_of(&names));
            Err(Refusal::new(Reason::AmbiguousVolume, message).with("choices", names.join(",")))
        }
    }
}
