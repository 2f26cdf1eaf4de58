//! Changes a size without taking the field from the tool that applies it.
//!
//! Kubernetes gives a field to whoever changes it, and the tool's next server-side apply would then
//! conflict with `headroom`. So the one write goes out under that tool's field manager. There is no
//! second write to hand the field back, and so nothing for a crash to leave undone.

use http::Method;
use serde_json::{Map, Value, json};
use tokio::time::Instant;

use super::{Error, FIELD_MANAGER, Kubernetes, api::Call, trim::text};
use crate::resize::{
    inventory::Kind,
    sources::{Source, writers},
};

const APPLY: &str = "application/apply-patch+yaml";

impl Kubernetes {
    /// Sends `patch`, which names the object's version, to the object at `path`, whose kind and sources `about` has.
    pub(super) async fn patch_as_field_owner(
        &self,
        path: &str,
        about: (Kind, &[Source]),
        mut patch: Call,
    ) -> Result<Value, Error> {
        let end = Instant::now() + patch.deadline;
        let call = |verb, method, query: &str, body| {
            let deadline = end.saturating_duration_since(Instant::now());
            self.api.call(Call { verb, method, path: format!("{path}{query}"), body, deadline })
        };
        let query = |manager: &str, body: &Option<(&str, Value)>| {
            let manager: String = manager.bytes().map(|byte| format!("%{byte:02X}")).collect();
            let force = if matches!(body, Some((APPLY, _))) { "&force=true" } else { "" };
            format!("?fieldManager={manager}{force}")
        };
        let send = |manager: &str, body| call("patch", Method::PATCH, &query(manager, &body), body);
        let dry_run = |manager: &str, body| {
            call("dry_run", Method::PATCH, &(query(manager, &body) + "&dryRun=All"), body)
        };

        // The dry run passes only if what was read before it is still the version that the patch names.
        let live = call("get", Method::GET, "", None).await?;
        let mut wanted = dry_run(FIELD_MANAGER, patch.body.clone()).await?;
        if let Some((media_type, body)) = &patch.body
            && let Some(noted) = self.with_note(about, (&live, &wanted), body).map(|body| (*media_type, body))
        {
            // Admission may refuse an annotation that it does not know, and the size matters more.
            match dry_run(FIELD_MANAGER, Some(noted.clone())).await {
                Ok(result) => (wanted, patch.body) = (result, Some(noted)),
                Err(error) if !error.is_definite() => return Err(error),
                Err(_) => {}
            }
        }
        let all: Vec<_> = writers(&live).map(|entry| &entry["fieldsV1"]).collect();
        let share = |entry: &Value, object: &Value| owned(object, &entry["fieldsV1"], &all);
        let owners = writers(&live).filter(|entry| {
            entry["manager"] != FIELD_MANAGER
                && entry["apiVersion"] == live["apiVersion"]
                && share(entry, &live) != share(entry, &wanted)
        });
        let Some(owner) = owners.min_by_key(|entry| entry["operation"] != "Apply") else {
            return send(FIELD_MANAGER, patch.body).await;
        };
        let manager = text(&owner["manager"]);
        if owner["operation"] != "Apply" {
            return send(&manager, patch.body).await;
        }

        // An apply removes what its manager owned and leaves out, so it must repeat all of that.
        let mut manifest = share(owner, &wanted);
        add_new(&mut manifest, &live, &without_managers(wanted.clone()));
        let meta = &live["metadata"];
        let meta =
            json!({"name": meta["name"], "uid": meta["uid"], "resourceVersion": meta["resourceVersion"]});
        let identity = json!({"apiVersion": live["apiVersion"], "kind": live["kind"], "metadata": meta});
        add_new(&mut manifest, &Value::Null, &identity);
        // Only an apply that is seen to leave the very object that the patch would is sent.
        match dry_run(&manager, Some((APPLY, manifest.clone()))).await {
            Ok(result) if without_managers(result.clone()) == without_managers(wanted.clone()) => {
                send(&manager, Some((APPLY, manifest))).await
            }
            Err(error) if !error.is_definite() => Err(error),
            _ => {
                tracing::warn!(path, manager, "cannot keep a field's manager; its next apply may conflict");
                send(FIELD_MANAGER, patch.body).await
            }
        }
    }
}

fn without_managers(mut object: Value) -> Value {
    object.get_mut("metadata").and_then(|meta| meta.as_object_mut()?.remove("managedFields"));
    object
}

/// The part of `value` that `fields`, a tree of `managedFields`, covers. `all` is that tree of every manager.
fn owned(value: &Value, fields: &Value, all: &[&Value]) -> Value {
    // No manager names a part of a scalar or of an atomic list or map.
    if !all.iter().filter_map(|fields| fields.as_object()).flatten().any(|(key, _)| key != ".") {
        return value.clone();
    }
    let part = |value: &Value, key: &str| {
        Some(owned(
            value,
            fields.get(key)?,
            &all.iter().filter_map(|fields| fields.get(key)).collect::<Vec<_>>(),
        ))
    };
    match value {
        Value::Object(map) => {
            let parts = map
                .iter()
                .filter_map(|(name, value)| Some((name.clone(), part(value, &format!("f:{name}"))?)));
            Value::Object(parts.collect())
        }
        Value::Array(items) => {
            let keys = || fields.as_object().into_iter().flat_map(Map::keys);
            items.iter().filter_map(|item| part(item, keys().find(|key| selects(key, item))?)).collect()
        }
        _ => value.clone(),
    }
}

/// Whether a key of `managedFields` stands for this item of a list.
fn selects(key: &str, item: &Value) -> bool {
    match key.split_once(':').map(|(kind, json)| (kind, serde_json::from_str(json))) {
        Some(("k", Ok(Value::Object(keys)))) => keys.iter().all(|(key, value)| item[key] == *value),
        Some(("v", Ok(value))) => *item == value,
        _ => false,
    }
}

/// Adds to `target` the keys that `after` has and `before` has not, such as a pause flag.
fn add_new(target: &mut Value, before: &Value, after: &Value) {
    let (Some(target), Some(after)) = (target.as_object_mut(), after.as_object()) else { return };
    for (key, value) in after.iter().filter(|(key, value)| before[*key] != **value) {
        if value.is_object() {
            add_new(target.entry(key).or_insert_with(|| json!({})), &before[key], value);
        } else if before[key].is_null() {
            target.insert(key.clone(), value.clone());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_managers_share_has_its_own_keys_and_items_and_nobody_elses() {
        let object = json!({"atomic": [1, 2], "set": ["a", "b"], "empty": {"theirs": 1}, "theirs": 2,
            "keyed": [{"name": "x", "size": 1}, {"name": "y", "size": 2, "theirs": 3}]});
        let ours = json!({"f:atomic": {}, "f:set": {"v:\"b\"": {}}, "f:empty": {},
            "f:keyed": {"k:{\"name\":\"y\"}": {".": {}, "f:name": {}, "f:size": {}}}});
        let theirs = json!({"f:theirs": {}, "f:empty": {"f:theirs": {}}});
        assert_eq!(
            owned(&object, &ours, &[&ours, &theirs]),
            json!({"atomic": [1, 2], "set": ["b"], "empty": {}, "keyed": [{"name": "y", "size": 2}]})
        );
    }
}
