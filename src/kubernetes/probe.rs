//! Asks whether a StatefulSet can be deleted and made again with nothing changed but its size.

use http::Method;
use serde_json::Value;

use super::{
    Error, FIELD_MANAGER, Kubernetes, Manifest, Terms,
    api::{Call, DEADLINE},
    trim,
    write::classify,
};
use crate::resize::{
    objects::{Keeping, StatefulSet},
    step::{Recipe, Sent},
};

/// The chart's delete guard refuses to create a set with this annotation, and names it in its refusal.
/// So Headroom learns that the guard is in force without ever sending a delete that would cascade.
const GUARD_PROBE: &str = "headroom.io/guard-probe";

impl Kubernetes {
    pub(super) async fn probe(&self, terms: Terms<'_>, set: &StatefulSet, recipe: &Recipe) -> Sent {
        let Terms { namespace, look, .. } = terms;
        let Some(raw) = look.raw_sets.get(&set.meta.name) else { return Sent::Conflict };
        let Some(successor) = self.successor_of(set, raw, recipe) else { return Sent::Conflict };
        let name = set.meta.name.as_str();
        let (under_alias, under_name, guarded, risk) = tokio::join!(
            self.probe_under_alias(namespace, name, &successor),
            self.dry_create(namespace, successor.to_create(name)),
            async {
                // Under the webhook a stale update succeeds, and so the operator never gets to its delete.
                if recipe.guard.is_some() && set.meta.webhook != Keeping::Always {
                    self.is_guarded(namespace, name, &successor).await
                } else {
                    Ok(true)
                }
            },
            self.orphan_risk(terms, set, raw),
        );
        match (under_name, guarded, risk) {
            _ if under_alias != Sent::Applied => under_alias,
            // The name is found to be taken only once admission has let the set through.
            (Err(error), ..) if !error.has_code(409) => classify(&error),
            (_, Err(error), _) => classify(&error),
            (_, Ok(false), _) => Sent::Unsafe(format!(
                "an operator that has yet to see its pause would delete the new StatefulSet {name} with its pods, \
                 and the delete guard of Headroom's chart, which prevents that, is not in force in namespace {namespace}"
            )),
            (.., Err(error)) if error.is_definite() => Sent::Unsafe(format!(
                "Headroom cannot check that nothing else would adopt the pods of StatefulSet {name}: {error}"
            )),
            (.., Err(error)) => Sent::Unknown(error.to_string()),
            (.., Ok(None)) => Sent::Applied,
            (.., Ok(Some(risk))) => self.unless_changed(namespace, set, Sent::Unsafe(risk)).await,
        }
    }

    /// Another volume's plan may have begun to replace the set since it was read, and orphaned its revisions.
    async fn unless_changed(&self, namespace: &str, set: &StatefulSet, answer: Sent) -> Sent {
        let path = format!("/apis/apps/v1/namespaces/{namespace}/statefulsets/{}", set.meta.name);
        match self.api.find(&path).await.map(|found| found.as_ref().map(trim::meta)) {
            Ok(Some(now))
                if now.uid == set.meta.uid && now.generation == set.meta.generation && !now.deleting =>
            {
                answer
            }
            Ok(_) => Sent::Conflict,
            Err(error) => classify(&error),
        }
    }

    /// Only a create under an unused name shows what admission makes of the set.
    async fn probe_under_alias(&self, namespace: &str, name: &str, successor: &Manifest) -> Sent {
        // It keeps the start of the name, for rules that go by it, and stays within what a name may be.
        let start: String = name.chars().take(44).collect();
        let alias = format!("{}-{:06x}", start.trim_end_matches('.'), fastrand::u32(..1 << 24));
        match self.dry_create(namespace, successor.to_create(&alias)).await {
            Ok(created) => {
                // Where admission copied the alias into the set, the real create copies the name.
                let renamed = serde_json::from_str(&created.to_string().replace(&alias, name));
                if successor.has_spec_of(&renamed.unwrap_or(created)) { Sent::Applied } else { Sent::Altered }
            }
            Err(error) => classify(&error),
        }
    }

    async fn is_guarded(&self, namespace: &str, name: &str, successor: &Manifest) -> Result<bool, Error> {
        match self.dry_create(namespace, successor.annotated(GUARD_PROBE, "true").to_create(name)).await {
            Err(error) if error.has_code(403) => Ok(error.to_string().contains(GUARD_PROBE)),
            Err(error) if !error.is_definite() => Err(error),
            _ => Ok(false),
        }
    }

    pub(super) async fn dry_create(&self, namespace: &str, set: Value) -> Result<Value, Error> {
        let path = format!(
            "/apis/apps/v1/namespaces/{namespace}/statefulsets?fieldManager={FIELD_MANAGER}&dryRun=All"
        );
        let body = Some(("application/json", set));
        self.api.call(Call { verb: "dry_run", method: Method::POST, path, body, deadline: DEADLINE }).await
    }
}
