//! What the sources of the objects that a plan changes will do next: a refusal where one would delete
//! a claim or a PersistentVolume, and otherwise a notice that names the object, the field and the value.

use std::collections::BTreeMap;

use crate::resize::{
    cluster::{Cluster, Member, Owner, Volume},
    next_apply,
    objects::Meta,
    plan::{Intent, OwnerProgress, Plan},
    reason::{Notice, Reason, Refusal, some_of},
    sources::{Effect, Force, NextApply, Source},
};

/// A claim or a PersistentVolume whose size the plan changes, and one of its sources.
struct Held<'a> {
    kind: &'static StorageKind,
    meta: &'a Meta,
    source: &'a Source,
}

struct StorageKind {
    noun: &'static str,
    field: &'static str,
    effect: fn(&NextApply) -> Effect,
}

static CLAIM: StorageKind =
    StorageKind { noun: "claim", field: "spec.resources.requests.storage", effect: |on| on.claim };
static PV: StorageKind = StorageKind {
    noun: "PersistentVolume",
    field: "spec.capacity.storage",
    effect: |on| on.persistent_volume,
};

fn held<'a>(intent: &Intent, owner: &OwnerProgress, cluster: &Cluster, volume: &'a Volume) -> Vec<Held<'a>> {
    let mut held = Vec::new();
    for member in &volume.members {
        let raised =
            member.is_expandable() && !owner.keeps_requests && member.claim.requested < intent.target();
        let claim = raised.then_some((&CLAIM, &member.claim.meta, true));
        // Whoever grows the disk, its capacity follows.
        let pv =
            member.pv.as_ref().filter(|pv| pv.capacity < intent.target()).map(|pv| (&PV, &pv.meta, false));
        for (kind, meta, is_claim) in claim.into_iter().chain(pv) {
            let sources =
                meta.harmful_sources(kind.effect).filter(|source| !(is_claim && cluster.has_copied(source)));
            held.extend(sources.map(|source| Held { kind, meta, source }));
        }
    }
    held
}

impl Held<'_> {
    /// "would" or "might", if its source deletes it.
    fn danger(&self) -> Option<&'static str> {
        let settings = self.source.definition.settings.as_ref();
        // Forcing follows an apply that failed.
        match self.source.effect(self.kind.effect) {
            Effect::Delete => Some("would"),
            Effect::Fail if self.source.force == Force::Unknown => {
                settings.is_some_and(|settings| settings.refuse_if_unread).then_some("might")
            }
            Effect::Fail | Effect::Revert | Effect::Ignore => None,
        }
    }
}

/// Refuses to grow what would be deleted for it.
pub fn check(
    intent: &Intent,
    owner: &OwnerProgress,
    cluster: &Cluster,
    volume: &Volume,
) -> Result<(), Refusal> {
    let held = held(intent, owner, cluster, volume);
    let endangered: Vec<_> = held.iter().filter_map(|held| Some((held, held.danger()?))).collect();
    let Some(&(Held { kind, meta, source }, would)) = endangered.first().filter(|_| !intent.override_source)
    else {
        return Ok(());
    };
    // The override lifts them all, so all are named.
    let others = endangered.iter().skip(1).filter(|(other, _)| other.meta.name != meta.name);
    let others = some_of(
        others.map(|(other, _)| format!("{} {} ({})", other.kind.noun, other.meta.name, other.source)),
    );
    let others = if others.is_empty() { others } else { format!(", and likewise for {others}") };
    // Nor may it lift what protects the owner, for which the order is another.
    let claims_only = !intent.claims_only
        && volume.declared.unwrap_or_default() < intent.target()
        && next_apply::forbids_owner_change(cluster, volume, intent).is_some();
    let (object, field, target) = (format!("{} {}", kind.noun, meta.name), kind.field, intent.target());
    let message = format!(
        "{source} holds the size of {object}, and on finding it larger {would} delete it with its data{}. \
         The safe order: (1) set {field} to {target} {}{others}; (2) resize to {target} with override_source{}",
        source.cause(),
        source.definition.place,
        if claims_only { " and claims_only" } else { "" }
    );
    let refusal = Refusal::new(Reason::UnsafeForSource, message)
        .with("source", source)
        .with("object", object)
        .with("field", field)
        .with("target", target);
    Err(if claims_only { refusal.with("claimsOnly", true) } else { refusal })
}

/// Says, for each object that the plan changes, where its old size remains.
pub fn notices(plan: &mut Plan, cluster: &Cluster, volume: &Volume) {
    let (owner, intent) = (&plan.progress.owner, &plan.intent);
    let mut messages = Vec::from_iter(about_owner(intent, owner, cluster, volume));

    // The claims of one tool share a notice.
    let mut groups = BTreeMap::<_, (&StorageKind, Vec<_>, Vec<_>)>::new();
    let held = held(intent, owner, cluster, volume);
    for of_object in held.chunk_by(|one, other| std::ptr::eq(one.meta, other.meta)) {
        let Some(Held { kind, meta, .. }) = of_object.first() else { continue };
        let sources: Vec<_> = of_object.iter().map(|held| held.source).collect();
        let key = (kind.noun, some_of(sources.iter().map(ToString::to_string)));
        groups.entry(key).or_insert((kind, sources, Vec::new())).2.push(&meta.name);
    }
    for (kind, sources, names) in groups.into_values() {
        let object = format!("{} {}", kind.noun, some_of(names));
        messages.extend(holds(&sources, kind.effect, &object, kind.field, intent, ""));
    }
    messages.extend(about_lowered(intent, owner, cluster, volume));
    messages.into_iter().for_each(|message| plan.progress.notice(Notice::UpdateSource, message));
}

/// A size that was mistyped in the source comes back from there, and growth cannot be undone.
fn about_lowered(intent: &Intent, owner: &OwnerProgress, cluster: &Cluster, volume: &Volume) -> Vec<String> {
    let lowered = volume.members.iter().filter(|member| owner.lowers(member, intent.target()));
    let notice = |member: &Member| {
        let source = member.claim.meta.sources.iter().find(|source| !cluster.has_copied(source))?;
        Some(format!(
            "{source} holds the size of claim {}; set what gives {} to {} {} now, \
             since its next run would put back a larger size that it has",
            member.name(),
            CLAIM.field,
            intent.target(),
            source.definition.place
        ))
    };
    lowered.filter_map(notice).collect()
}

fn about_owner(intent: &Intent, owner: &OwnerProgress, cluster: &Cluster, volume: &Volume) -> Option<String> {
    if !owner.step.is_due() || volume.declared? >= intent.target() {
        return None;
    }
    let kind: fn(&NextApply) -> Effect =
        if cluster.id.is_set() { |on| on.statefulset } else { |on| on.resource };
    let sources: Vec<_> = cluster.meta().harmful_sources(kind).collect();
    let (id, path) = (intent.cluster.to_string(), volume.size_path());
    // The worker may yet leave the owner alone, and then the new size is the one that differs.
    let when = format!("once this plan has changed the {}, and only then, ", intent.cluster.kind);
    let Owner::Operator(definition, _) = &cluster.owner else {
        return holds(&sources, kind, &id, &path, intent, &when);
    };
    let message = holds(&sources, kind, &id, &path, intent, &when)?;
    let harm = next_apply::harm_of_changing(definition)
        .map(|harm| format!(". If the two differ at that run, {harm}"));
    Some(message + &harm.unwrap_or_default())
}

/// The notice for one object. Its first source is the outermost, in which the size is changed.
fn holds(
    sources: &[&Source],
    kind: fn(&NextApply) -> Effect,
    object: &str,
    field: &str,
    intent: &Intent,
    when: &str,
) -> Option<String> {
    let (outermost, inner) = sources.split_first()?;
    let with = |effect| sources.iter().find(|source| source.effect(kind) == effect);
    let outcome = if let Some(source) = with(Effect::Delete) {
        format!("or its next run will delete that object{}", source.cause())
    } else if with(Effect::Fail).is_some() {
        let doubt = sources.iter().find(|source| source.force == Force::Unknown);
        let doubt = doubt.map(|source| format!(", or delete that object{}", source.cause()));
        format!("or its next run will fail{}", doubt.unwrap_or_default())
    } else if with(Effect::Revert).is_some() {
        "or its next run will put the old size back, or fail to".into()
    } else {
        "so that the two agree; its next run does no harm".into()
    };
    let inner = some_of(inner.iter().map(ToString::to_string));
    let inner = if inner.is_empty() { inner } else { format!(", with {inner},") };
    Some(format!(
        "{outermost}{inner} holds the old size of {object}; {when}set what gives {field} to {} {}, {outcome}",
        intent.target(),
        outermost.definition.place
    ))
}
