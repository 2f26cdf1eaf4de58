//! The end state of a run, without what differs between any two runs.

use std::collections::{BTreeMap, BTreeSet};

use sandbox::proto::Plan;
use serde_json::{Value, json};

use super::stage::Stage;

pub async fn read(stage: &Stage, plans: &[Plan]) -> Value {
    let (s, mut state, mut living) = (&stage.s, json!({}), Vec::new());
    for kind in &stage.kinds {
        for mut object in s.list(kind).await {
            let name = format!("{kind} {}", text(&object["metadata"]["name"]));
            living.push((text(&object["metadata"]["uid"]).to_owned(), name.clone()));
            if let Some(volume) = object["spec"]["volumeName"].as_str() {
                let volume = s.get("PersistentVolume", volume).await;
                object["volume"] = json!([volume["spec"]["capacity"], volume["metadata"]["annotations"]]);
            }
            // The controller lists a pod's volumes in the order of a Go map.
            if let Some(Value::Array(volumes)) = object.pointer_mut("/spec/volumes") {
                volumes.sort_by_key(Value::to_string);
            }
            // Who owns a set's fields decides whether the next server-side apply works.
            let managers = object["metadata"]["managedFields"].take();
            for entry in managers.as_array().into_iter().flatten().filter(|_| *kind == "StatefulSet") {
                if entry["subresource"].is_null() {
                    object["managers"][text(&entry["manager"])] = entry["fieldsV1"].clone();
                }
            }
            if let Some(Value::Object(annotations)) = object.pointer_mut("/metadata/annotations") {
                // It holds a time and a signature. The plan shows who asked.
                annotations.remove("headroom.io/wanted-by");
                // A revision copies the annotations of a new set, to which the operator adds this a moment later.
                if *kind == "ControllerRevision" {
                    annotations.remove("prometheus-operator-input-hash");
                }
            }
            // Kubernetes leaves out an empty map.
            if let Some(metadata) = object["metadata"].as_object_mut() {
                metadata.retain(|_, value| *value != json!({}));
            }
            state[name] = object;
        }
    }
    let events = s.list("Event").await;
    let events = events.iter().filter(|event| event["source"]["component"] == "headroom");
    let mut events: Vec<_> = events.map(|event| text(&event["reason"])).collect();
    events.sort();
    state["events"] = events.join(" ").into();
    state["plans"] = plans.iter().map(summary).collect();

    // An owner reference then differs exactly if it points at something that has gone.
    let plain =
        living.iter().fold(stage.plain(&state.to_string()), |text, (uid, name)| text.replace(uid, name));
    let mut state = serde_json::from_str(&plain).unwrap();
    forget_timing(&mut state);
    state
}

fn summary(plan: &Plan) -> Value {
    json!({
        "by": plan.requested_by,
        "state": plan.state().as_str_name(),
        "notices": Vec::from_iter(plan.notices.iter().map(|notice| &notice.reason)),
        "steps": Vec::from_iter(plan.steps.iter().map(|step| (&step.description, step.state().as_str_name()))),
        "claims": Vec::from_iter(plan.claims.iter().map(|claim| {
            let sizes = [claim.initial_bytes, claim.requested_bytes, claim.capacity_bytes];
            (&claim.name, claim.state().as_str_name(), sizes)
        })),
    })
}

fn forget_timing(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            let varies = |key: &str| ["resourceVersion", "creationTimestamp", "startedAt"].contains(&key);
            // The binder names a claim's provisioner only if it sees the claim before its volume.
            fields.retain(|key, _| {
                !varies(key) && !key.ends_with("Time") && !key.ends_with("/storage-provisioner")
            });
            fields.values_mut().for_each(forget_timing);
        }
        Value::Array(items) => items.iter_mut().for_each(forget_timing),
        _ => {}
    }
}

/// Each value that holds no other, by its path.
pub fn leaves(value: &Value) -> BTreeMap<String, &Value> {
    let children: Vec<(String, &Value)> = match value {
        Value::Object(fields) => fields.iter().map(|(key, child)| (key.clone(), child)).collect(),
        Value::Array(items) => items.iter().enumerate().map(|(at, child)| (at.to_string(), child)).collect(),
        _ => Vec::new(),
    };
    if children.is_empty() {
        return [(String::new(), value)].into();
    }
    let below = |(key, child): (String, _)| {
        leaves(child).into_iter().map(move |(path, leaf)| (format!("/{key}{path}"), leaf))
    };
    children.into_iter().flat_map(below).collect()
}

pub fn differences(expected: &Value, actual: &Value) -> Vec<String> {
    let (expected, actual) = (leaves(expected), leaves(actual));
    let paths: BTreeSet<_> = expected.keys().chain(actual.keys()).collect();
    let differing = paths.into_iter().filter(|&path| expected.get(path) != actual.get(path));
    differing
        .map(|path| format!("{path}: {} for {}", json!(actual.get(path)), json!(expected.get(path))))
        .collect()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
