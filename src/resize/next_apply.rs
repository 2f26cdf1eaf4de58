//! Whether an owner's size may change, given what its sources do when they apply the old size again.
//! Intake asks, and the worker asks again, since a source can appear while a plan runs.

use super::{
    cluster::{Cluster, Owner, Volume},
    objects::{Resource, StatefulSet},
    owners::{Definition, Procedure},
    plan::Intent,
    sources::{Effect, Force, Keeping, Source},
};

/// Why the StatefulSet or the operator's resource must keep its size, and the safe way to change it.
/// An operator's StatefulSets have no say: their marks are copies of the resource's.
pub fn forbids_owner_change(cluster: &Cluster, volume: &Volume, intent: &Intent) -> Option<String> {
    match &cluster.owner {
        Owner::Claim(_) => None,
        Owner::Set(_) if intent.override_source => None,
        Owner::Set(set) => forbids_replacing(set, volume, intent),
        Owner::Operator(definition, resource) => forbids_raising(definition, resource, volume, intent),
    }
}

/// What an operator does about a size in its resource that changes under it, where that does harm.
pub fn harm_of_changing(definition: &Definition) -> Option<String> {
    let harm = definition.when_raised.as_deref();
    match definition.procedure {
        Procedure::PauseAndReplace if !definition.cannot_pause => Some(format!(
            "{}, and under whenDeleted: Delete the claims and their data go with them",
            harm.unwrap_or("the operator deletes the pods")
        )),
        Procedure::PauseAndReplace | Procedure::ClaimsOnly => {
            Some(harm.unwrap_or("its operator cannot follow").into())
        }
        Procedure::ClaimsThenResource | Procedure::ResourceOnly => None,
    }
}

fn forbids_replacing(set: &StatefulSet, volume: &Volume, intent: &Intent) -> Option<String> {
    let mut harmful = set.meta.harmful_sources(|on| on.statefulset);
    // With the claims at stake, unread settings count even under the webhook, unless they cannot matter.
    let might = |source: &&Source| {
        let cannot_matter = source.definition.deletes_only_if_refused && set.meta.webhook == Keeping::Always;
        source.force == Force::Unknown && set.deletes_claims && !cannot_matter
    };
    let (source, would) = match harmful.find(|source| source.effect(|on| on.statefulset) == Effect::Delete) {
        Some(source) => (source, "would"),
        None => (set.meta.sources.iter().find(might)?, "might"),
    };
    let lost =
        if set.deletes_claims { "its pods and, under whenDeleted: Delete, its claims" } else { "its pods" };
    Some(format!(
        "{source} {would} delete a StatefulSet whose template differs from its own{}, and with it {lost}. \
         Leave the old size {}: changing it there does the same{}",
        source.cause(),
        source.definition.place,
        safe_order(source, "override_source", volume, intent)
    ))
}

fn forbids_raising(
    definition: &Definition,
    resource: &Resource,
    volume: &Volume,
    intent: &Intent,
) -> Option<String> {
    let (cluster, target, path) = (&intent.cluster, intent.target(), volume.size_path());
    let harm = harm_of_changing(definition);
    let effect = |source: &Source| source.effect(|on| on.resource);
    let sources = resource.meta.harmful_sources(|on| on.resource);
    let overrides = intent.override_gitops || intent.override_source;
    // An override says that the source is suspended, which not every source can be.
    let is_lifted = |source: &Source| match source.definition.suspend {
        Some(_) => overrides,
        None => intent.override_source && harm.is_none(),
    };
    let mut active = sources.filter(|source| !is_lifted(source));

    if let Some(source) = active.clone().find(|source| effect(source) == Effect::Delete) {
        return Some(format!(
            "{source} would delete {cluster} once {path} differs from its own{}, and with it all that it owns. \
             Leave the old size {} until that is turned off",
            source.cause(),
            source.definition.place
        ));
    }
    // A tool that a person runs can be given the new size in time. That is no comfort where one slip costs the pods.
    let source = active
        .find(|source| effect(source) != Effect::Ignore && (source.definition.continuous || harm.is_some()));
    // Where the operator shrugs off a smaller size, a parent operator is worth the attempt.
    let parent = (resource.meta.controller().or(resource.meta.owners.first()))
        .filter(|_| definition.procedure != Procedure::ClaimsThenResource && !overrides)
        .filter(|_| resource.meta.webhook == Keeping::No);
    let (holder, place) = match (source, parent) {
        (Some(source), _) => (source.to_string(), source.definition.place.as_str()),
        (None, Some(parent)) => (format!("{} {}", parent.kind, parent.name), "through that object"),
        (None, None) => return None,
    };
    let advice = match &harm {
        Some(harm) => {
            let order = source.map(|source| safe_order(source, "override_gitops", volume, intent));
            format!(
                "Leave the old size {place}, where it does no harm: when {path} changes, {harm}{}",
                order.unwrap_or_default()
            )
        }
        None => {
            let then = definition.when_raised.as_ref().map(|then| format!(", after which {then}"));
            let suspend =
                source.map_or(Some("suspend its operator"), |source| source.definition.suspend.as_deref());
            let or_else = suspend.map(|suspend| format!("; or {suspend} and set override_gitops"));
            format!(
                "Set {path} to {target} {place}{}{}",
                then.unwrap_or_default(),
                or_else.unwrap_or_default()
            )
        }
    };
    Some(format!("{holder} manages {cluster} and would put the old size back. {advice}"))
}

/// The steps that change an owner and its source with no apply in between, if the source can be suspended.
fn safe_order(source: &Source, option: &str, volume: &Volume, intent: &Intent) -> String {
    let (tool, target) = (&source.definition, intent.target());
    let Some((suspend, resume)) = tool.suspend.as_ref().zip(tool.resume.as_ref()) else {
        return String::new();
    };
    format!(
        ". To bring both in line: (1) {suspend}; (2) resize to {target} with {option}; \
         (3) only if that plan has changed the {}, set {} to {target} {}; (4) {resume}",
        intent.cluster.kind,
        volume.size_path(),
        tool.place
    )
}
