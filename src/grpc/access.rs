//! Narrows lookups to what a caller may see, so that no answer tells what exists elsewhere.

use std::collections::BTreeSet;

use tonic::Status;

use super::parse;
use crate::{
    auth::{Action, Caller},
    resize::reason::Refusal,
    store::Stored,
};

/// The namespaces that a listing may draw on. `None` means all.
pub type Scope = Option<BTreeSet<String>>;

/// `candidates` is read only for a caller who names no namespace and may not see them all.
pub async fn scope(
    caller: &Caller,
    action: Action,
    namespace: &str,
    candidates: impl Future<Output = Result<Vec<String>, Refusal>>,
) -> Result<Scope, Status> {
    if !parse::namespace(namespace)?.is_empty() {
        caller.require(action, namespace).await?;
        return Ok(Some([namespace.to_owned()].into()));
    }
    if caller.may(action, "").await? {
        return Ok(None);
    }
    caller.filter(action, candidates.await?.into_iter().collect()).await.map(Some)
}

/// The plans from `lookup` on which the caller has one of `actions`.
pub async fn visible(
    caller: &Caller,
    actions: &[Action],
    lookup: impl Future<Output = Result<Vec<Stored>, Refusal>>,
) -> Result<Vec<Stored>, Status> {
    // Asked first, so that a review that fails does so whether or not the plan exists.
    for &action in actions {
        if caller.may(action, "").await? {
            return Ok(lookup.await?);
        }
    }
    let mut plans = lookup.await?;
    let namespace = |stored: &Stored| stored.plan.intent.cluster.namespace.clone();
    let mut allowed = BTreeSet::new();
    for &action in actions {
        allowed.extend(caller.filter(action, plans.iter().map(namespace).collect()).await?);
    }
    plans.retain(|stored| allowed.contains(&namespace(stored)));
    Ok(plans)
}
