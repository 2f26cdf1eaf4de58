//! Freshness as a type. A cache can be minutes behind, so what cannot be undone takes a [`Fresh`]
//! value, and only an observation that was read from the API server can make one.

use std::ops::Deref;

use super::Observed;
use crate::resize::{
    inventory::{Inventory, Kind, Object},
    objects::{Claim, Pod, StatefulSet},
    plan::{FenceClaim, Plan, RestoreRetention},
};

/// Proof that the observation at hand did not come from the cache.
#[derive(Clone, Copy)]
pub struct FreshRead(());

/// Something that was decided on a fresh read.
#[derive(Clone, Debug)]
pub struct Fresh<T>(T);

impl Observed {
    pub fn fresh_read(&self) -> Option<FreshRead> {
        self.live.then_some(FreshRead(()))
    }
}

impl FreshRead {
    pub fn vouch_for<T>(self, value: T) -> Fresh<T> {
        Fresh(value)
    }
}

impl<T> Deref for Fresh<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

/// The cached objects that a fresh read of `set` may take as they are, once it is the plan's successor.
///
/// All that is left to learn of its pods is that it has adopted them, and of their claims that they have
/// grown. A cache that lags cannot show either too early.
pub fn proven_by_cache(plan: &Plan, set: &StatefulSet, cached: &Inventory) -> Vec<(Kind, Object)> {
    let mut replaced = plan.progress.sets_being_replaced();
    if !replaced.any(|old| old.meta.name == set.meta.name && old.meta.uid != set.meta.uid) {
        return Vec::new();
    }
    // These two turn on a claim's very version and owners.
    let owed = &plan.progress.owner.obligations;
    let only_size_matters = !owed.has::<FenceClaim>() && !owed.has::<RestoreRetention>();
    let mut proven = Vec::new();
    let pods = cached.with_prefix::<Pod>(Kind::Pod, format!("{}-", set.meta.name));
    for pod in pods.filter(|pod| pod.meta.is_owned_by(&set.meta)) {
        let claims = pod.claims.iter().filter_map(|name| cached.get::<Claim>(Kind::Claim, name));
        let grown = claims
            .filter(|claim| only_size_matters && guards_its_claims(plan, pod) && has_grown(plan, claim));
        proven.extend(grown.map(|claim| (Kind::Claim, Object::Claim(claim.clone()))));
        proven.push((Kind::Pod, Object::Pod(pod.clone())));
    }
    proven
}

/// Kubernetes removes no claim while a pod on a node mounts it. So a pod that has lived through the
/// replacement has kept its claims until the adoption, and any that is made later has the new template.
fn guards_its_claims(plan: &Plan, pod: &Pod) -> bool {
    let mut from_before = plan.progress.owner.step.replacements().iter().flat_map(|it| &it.pods);
    from_before.any(|it| it.uid == pod.meta.uid) && pod.scheduled && !pod.finished && !pod.meta.deleting
}

/// A capacity never falls, whereas an attributes class can change back.
fn has_grown(Plan { intent, progress, .. }: &Plan, claim: &Claim) -> bool {
    progress.claims.iter().any(|pinned| pinned.uid == claim.meta.uid)
        && claim.capacity >= intent.target()
        && intent.attributes_class.is_none()
        && !claim.meta.deleting
}
