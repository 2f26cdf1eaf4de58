//! StatefulSets.

use serde_json::Value;

use super::{
    json::{count, items, labels, size, text, tight},
    meta::{is_our_entry, meta},
};
use crate::resize::objects::{StatefulSet, Template};

/// The value of an annotation for which the chart's delete guard protects a StatefulSet.
pub const GUARD_MARK: &str = "headroom.io/awaiting-operator";
pub const POLICY: &str = "persistentVolumeClaimRetentionPolicy";

pub fn stateful_set(raw: &Value) -> StatefulSet {
    let (metadata, spec, status) = (&raw["metadata"], &raw["spec"], &raw["status"]);
    let template = |template: &Value| Template {
        name: text(&template["metadata"]["name"]),
        size: size(&template["spec"]["resources"]["requests"]["storage"]).unwrap_or_default(),
        attributes_class: template["spec"]["volumeAttributesClassName"].as_str().map(String::from),
    };
    let policy = format!("f:{POLICY}");
    let owns_policy = |entry: &&Value| !entry["fieldsV1"]["f:spec"][&policy]["f:whenDeleted"].is_null();
    let keeps = |map: &str| {
        metadata[map]["headroom.io/keep-statefulset"].as_str().is_some_and(|value| value != "false")
    };
    let strategy = &spec["updateStrategy"];
    StatefulSet {
        meta: meta(raw),
        replicas: count(&spec["replicas"]).unwrap_or(1),
        first_ordinal: count(&spec["ordinals"]["start"]).unwrap_or(0),
        selector: labels(&spec["selector"]["matchLabels"]),
        templates: tight(items(&spec["volumeClaimTemplates"]).map(template)),
        deletes_claims: spec[POLICY]["whenDeleted"] == "Delete",
        retention_managers: items(&metadata["managedFields"])
            .filter(owns_policy)
            .map(|entry| text(&entry["manager"]))
            .collect(),
        policy_by_others: items(&metadata["managedFields"])
            .filter(owns_policy)
            .any(|entry| !is_our_entry(entry)),
        written_by_us: items(&metadata["managedFields"]).any(is_our_entry),
        keep: keeps("annotations") || keeps("labels"),
        awaits_operator: (metadata["annotations"].as_object().into_iter().flatten())
            .any(|(_, value)| value == GUARD_MARK),
        was_restarted: spec["template"]["metadata"]["annotations"]["kubectl.kubernetes.io/restartedAt"]
            .is_string(),
        finalizers: items(&metadata["finalizers"]).map(text).collect(),
        partition: (strategy["type"] != "OnDelete")
            .then(|| count(&strategy["rollingUpdate"]["partition"]).unwrap_or(0)),
        observed_generation: status["observedGeneration"].as_i64().unwrap_or(0),
        current_revision: text(&status["currentRevision"]),
        update_revision: text(&status["updateRevision"]),
        updated_replicas: count(&status["updatedReplicas"]).unwrap_or(0),
    }
}
