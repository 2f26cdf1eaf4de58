//! What every object has.

use serde_json::Value;

use super::json::{items, labels, text, tight, time};
use crate::{
    kubernetes::{FENCE_ANNOTATION, FIELD_MANAGER},
    resize::{
        manifests::{MAY_SHRINK, WANTED_BY, WANTED_SIZE},
        objects::{Meta, OwnerRef, Version, Wanted},
    },
};

/// The name and version alone, for the kinds that are numerous and never owned or selected.
pub fn brief_meta(raw: &Value) -> Meta {
    let meta = &raw["metadata"];
    Meta {
        name: text(&meta["name"]),
        uid: text(&meta["uid"]),
        version: Version(text(&meta["resourceVersion"])),
        ..Meta::default()
    }
}

pub fn meta(raw: &Value) -> Meta {
    let meta = &raw["metadata"];
    let owner = |owner: &Value| OwnerRef {
        group: owner["apiVersion"]
            .as_str()
            .and_then(|version| version.split_once('/'))
            .map_or("", |(group, _)| group)
            .into(),
        kind: text(&owner["kind"]),
        name: text(&owner["name"]),
        uid: text(&owner["uid"]),
        controller: owner["controller"] == true,
    };
    Meta {
        generation: meta["generation"].as_i64().unwrap_or(0),
        created: time(&meta["creationTimestamp"]),
        labels: labels(&meta["labels"]),
        owners: tight(items(&meta["ownerReferences"]).map(owner)),
        deleting: !meta["deletionTimestamp"].is_null(),
        fenced: !meta["annotations"][FENCE_ANNOTATION].is_null(),
        wanted: wanted(&meta["annotations"]),
        may_shrink: meta["annotations"][MAY_SHRINK] == "true",
        ..brief_meta(raw)
    }
}

fn wanted(annotations: &Value) -> Option<Box<Wanted>> {
    let (sizes, seals) = (annotations[WANTED_SIZE].as_str()?.into(), text(&annotations[WANTED_BY]));
    Some(Box::new(Wanted { sizes, seals }))
}

/// Whether a `managedFields` entry records a write of ours to the object itself.
pub fn is_our_entry(entry: &Value) -> bool {
    entry["manager"] == FIELD_MANAGER && entry["subresource"].is_null()
}
