//! The successor of a StatefulSet, as raw JSON.

use std::fmt;

use serde_json::{Map, Value, json};

use super::{
    FENCE_ANNOTATION,
    trim::{GUARD_MARK, POLICY, is_our_entry, items},
};
use crate::resize::step::Recipe;

/// A StatefulSet that is ready to be created. Its pod template can hold secrets, so it never prints.
#[derive(Clone)]
pub struct Manifest(Value);

impl fmt::Debug for Manifest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Manifest(..)")
    }
}

impl Manifest {
    /// `None` if `live` does not have the recipe's template.
    pub fn successor(live: &Value, recipe: &Recipe) -> Option<Self> {
        let mut set = live.clone();
        let templates = set.pointer_mut("/spec/volumeClaimTemplates")?.as_array_mut()?;
        let template =
            templates.iter_mut().find(|template| template["metadata"]["name"] == *recipe.template)?;
        *template.pointer_mut("/spec/resources/requests/storage")? = recipe.size.to_string().into();
        if let Some(class) = &recipe.attributes_class {
            template
                .get_mut("spec")?
                .as_object_mut()?
                .insert("volumeAttributesClassName".into(), json!(class));
        }
        if recipe.restore_policy.is_some() {
            *set.pointer_mut(&format!("/spec/{POLICY}/whenDeleted"))? = "Delete".into();
        }

        let metadata = set.get_mut("metadata")?.as_object_mut()?;
        for key in ["resourceVersion", "uid", "creationTimestamp", "generation", "selfLink"] {
            metadata.remove(key);
        }
        if let Some(Value::Object(annotations)) = metadata.get_mut("annotations") {
            annotations.remove(FENCE_ANNOTATION);
        }
        metadata.insert(
            "managedFields".into(),
            managed_fields(live, recipe.restore_policy.as_deref().unwrap_or_default()),
        );

        let object = set.as_object_mut()?;
        object.remove("status");
        // The items of a list come without these.
        object.extend([("apiVersion".into(), "apps/v1".into()), ("kind".into(), "StatefulSet".into())]);
        let successor = Self(set);
        Some(match &recipe.guard {
            Some(annotation) => successor.annotated(annotation, GUARD_MARK),
            None => successor,
        })
    }

    pub(super) fn annotated(&self, key: &str, value: &str) -> Self {
        let mut set = self.0.clone();
        if let Some(Value::Object(metadata)) = set.get_mut("metadata")
            && let Value::Object(annotations) = metadata.entry("annotations").or_insert(json!({}))
        {
            annotations.insert(key.into(), value.into());
        }
        Self(set)
    }

    pub(super) fn as_json_mut(&mut self) -> &mut Value {
        &mut self.0
    }

    pub fn from_stored(text: &str) -> Option<Self> {
        serde_json::from_str(text).ok().map(Self)
    }

    pub fn to_stored(&self) -> String {
        self.0.to_string()
    }

    /// The body of a create, which would ignore `managedFields`.
    pub(super) fn to_create(&self, name: &str) -> Value {
        let mut set = self.0.clone();
        if let Some(Value::Object(metadata)) = set.get_mut("metadata") {
            metadata.remove("managedFields");
            metadata.insert("name".into(), name.into());
        }
        set
    }

    pub(super) fn pod_template(&self) -> &Value {
        &self.0["spec"]["template"]
    }

    pub(super) fn managed_fields(&self) -> &Value {
        &self.0["metadata"]["managedFields"]
    }

    /// The same for a successor that someone has edited since, and who keeps what they wrote.
    pub(super) fn managed_fields_beside(&self, live: &Value) -> Value {
        let theirs = managed_fields(live, &[]);
        let same_writer =
            |a: &Value, b: &Value| ["manager", "operation", "subresource"].iter().all(|key| a[key] == b[key]);
        let saved =
            items(self.managed_fields()).filter(|saved| !items(&theirs).any(|it| same_writer(it, saved)));
        let entries: Vec<_> =
            saved.chain(items(&theirs)).filter(|entry| entry["manager"].is_string()).collect();
        if entries.is_empty() { json!([{}]) } else { json!(entries) }
    }

    /// A create ignores the status, so a copy can carry the set's place in a rollout there.
    pub(super) fn with_current_revision(&self, revision: &str) -> Self {
        let mut set = self.0.clone();
        set.as_object_mut().map(|set| set.insert("status".into(), json!({"currentRevision": revision})));
        Self(set)
    }

    pub(super) fn current_revision(&self) -> &Value {
        &self.0["status"]["currentRevision"]
    }

    /// Fewer replicas or another retention policy cost pods and claims as surely as another template.
    pub(super) fn has_spec_of(&self, set: &Value) -> bool {
        let spec = |set: &Value| {
            let mut spec = set["spec"].clone();
            // Of a claim template only the name bears on the pods, and Kubernetes respells sizes.
            if let Some(Value::Array(templates)) = spec.get_mut("volumeClaimTemplates") {
                templates.iter_mut().for_each(|template| *template = template["metadata"]["name"].clone());
            }
            spec
        };
        spec(&self.0) == spec(set)
    }
}

/// A set's `managedFields` as if Headroom had never written to it, with `whenDeleted` owned by `managers`.
pub fn managed_fields(set: &Value, managers: &[String]) -> Value {
    let mut entries: Vec<_> =
        items(&set["metadata"]["managedFields"]).filter(|entry| !is_our_entry(entry)).cloned().collect();
    for manager in managers {
        let entry =
            entries.iter_mut().find(|entry| entry["manager"] == **manager && entry["subresource"].is_null());
        let keys = ["fieldsV1", "f:spec", &format!("f:{POLICY}"), "f:whenDeleted"];
        entry.and_then(|entry| {
            keys.iter().try_fold(entry, |value, key| {
                Some(value.as_object_mut()?.entry(*key).or_insert(Map::new().into()))
            })
        });
    }
    // An empty list would be ignored; this is how the API spells "none".
    if entries.is_empty() { json!([{}]) } else { entries.into() }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::resize::size::Size;

    #[test]
    fn whoever_has_edited_a_successor_keeps_their_fields() {
        let set = |entries: Value| json!({"metadata": {"managedFields": entries}});
        let saved = Manifest(set(json!([{"manager": "helm"}, {"manager": "hpa", "fieldsV1": "old"}])));
        let live = set(json!([{"manager": "headroom"}, {"manager": "hpa", "fieldsV1": "new"}]));
        let expected = json!([{"manager": "helm"}, {"manager": "hpa", "fieldsV1": "new"}]);
        assert_eq!(saved.managed_fields_beside(&live), expected);
    }

    #[test]
    fn a_successor_keeps_unknown_fields_and_gives_the_policy_back_to_its_manager() {
        let template = |name, size| json!({"metadata": {"name": name}, "spec": {"resources": {"requests": {"storage": size}}}});
        let spec = |size, policy| json!({"future": 1, POLICY: {"whenDeleted": policy}, "volumeClaimTemplates": [template("wal", "1Gi"), template("data", size)]});
        let managers = json!([{"manager": "helm", "fieldsV1": {}}, {"manager": "headroom"}]);
        let live = json!({"metadata": {"name": "db", "uid": "u", "managedFields": managers}, "spec": spec("1Gi", "Retain"), "status": {}});
        let recipe = Recipe {
            template: "data".into(),
            size: Size::from_gib(2),
            attributes_class: None,
            restore_policy: Some(vec!["helm".into()]),
            guard: None,
        };

        let manifest = Manifest::successor(&live, &recipe).unwrap();
        let expected = json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": "db"}, "spec": spec("2Gi", "Delete")});
        assert_eq!(manifest.to_create("db"), expected);
        let owned = json!({"f:spec": {format!("f:{POLICY}"): {"f:whenDeleted": {}}}});
        assert_eq!(*manifest.managed_fields(), json!([{"manager": "helm", "fieldsV1": owned}]));
    }
}
