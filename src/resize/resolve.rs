//! Finds the cluster and the volume that a request means.

use std::collections::BTreeMap;

use super::{
    cluster::{Cluster, ClusterRef, Volume},
    inventory::Kind,
    objects::{Claim, Pod},
    reason::{Reason, Refusal, some_of},
    world::World,
};

/// A cluster, and the claims through which it was named, if any.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Found {
    pub id: ClusterRef,
    pub through: Vec<String>,
}

/// Whether `typed` is empty or names the kind, in any letter case, with or without its group.
fn is_kind(typed: &str, kind: &str, group: &str, aliases: &[&str]) -> bool {
    let (name, typed_group) = typed.split_once('.').unwrap_or((typed, group));
    let named = std::iter::once(&kind).chain(aliases).any(|alias| alias.eq_ignore_ascii_case(name));
    typed.is_empty() || (named && typed_group.eq_ignore_ascii_case(group))
}

pub fn cluster(world: &World<'_>, name: &str, kind: &str) -> Result<Found, Refusal> {
    let mut found = BTreeMap::<ClusterRef, Vec<String>>::new();
    let mut through =
        |claim: &Claim| found.entry(world.home_of_claim(claim)).or_default().push(claim.meta.name.clone());

    if let Some(claim) = world.local.get::<Claim>(Kind::Claim, name) {
        let home = world.home_of_claim(claim);
        let aliases = ["pvc", "persistentvolumeclaims"];
        if is_kind(kind, "PersistentVolumeClaim", "", &aliases) || is_kind(kind, &home.kind, &home.group, &[])
        {
            through(claim);
        }
    }
    if !kind.is_empty()
        && is_kind(kind, "Pod", "", &["po", "pods"])
        && let Some(pod) = world.local.get::<Pod>(Kind::Pod, name)
    {
        pod.claims
            .iter()
            .filter_map(|name| world.local.get::<Claim>(Kind::Claim, name))
            .for_each(|claim| through(claim));
    }
    if let Some(set) = world.set(name) {
        let home = world.home_of_set(set);
        if is_kind(kind, "StatefulSet", "apps", &["sts", "statefulsets"])
            || is_kind(kind, &home.kind, &home.group, &[])
        {
            // An operator's set may hold only some of the cluster's volumes.
            let claims = set
                .templates
                .iter()
                .map(|template| format!("{}-{name}-{}", template.name, set.first_ordinal));
            found.insert(home, claims.collect());
        }
    }
    for (index, definition) in world.owners.iter() {
        if is_kind(kind, &definition.kind, &definition.group, &[])
            && world.local.object(Kind::Resource(index), name).is_some()
        {
            found.insert(definition.cluster(world.namespace, name), Vec::new());
        }
    }

    // The claim `orders-2` of `orders` must not hide a cluster `orders-2` that is named in full.
    let is_exact =
        |id: &ClusterRef| !kind.is_empty() && id.name == name && is_kind(kind, &id.kind, &id.group, &[]);
    if found.keys().any(is_exact) {
        found.retain(|id, _| is_exact(id));
    }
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
