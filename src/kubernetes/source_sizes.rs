//! Adds to a write that changes a size the note of what the object's source still holds.

use jiff::SignedDuration;
use serde_json::{Value, json};

use super::{Kubernetes, Manifest, trim};
use crate::resize::{
    inventory::Kind,
    objects::StatefulSet,
    sources::{Effect, Note, SOURCE_SIZES, Source},
    step::Recipe,
};

impl Kubernetes {
    /// What is to take the place of `set`, whose whole is `raw`.
    pub fn successor_of(&self, set: &StatefulSet, raw: &Value, recipe: &Recipe) -> Option<Manifest> {
        let mut successor = Manifest::successor(raw, recipe)?;
        let new = successor.as_json_mut();
        let [before, after] = [raw, &*new].map(|raw| trim::sizes(Kind::StatefulSet, raw, &self.owners));
        if let Some(note) = Note::for_resize(raw, &set.meta.sources, (&before, &after), SignedDuration::ZERO)
        {
            note.put_on(new);
        }
        Some(successor)
    }

    /// `patch`, which turns `live` into `wanted`, with the note. `None` if that needs no change.
    pub(super) fn with_note(
        &self,
        (kind, sources): (Kind, &[Source]),
        (live, wanted): (&Value, &Value),
        patch: &Value,
    ) -> Option<Value> {
        // Such a claim grows only after its source was given the size, and Terraform would show the note as a change.
        if kind == Kind::Claim && sources.iter().any(|it| it.definition.next_apply.claim == Effect::Delete) {
            return None;
        }
        // The managers are those from before the write. Its time is the dry run's, and at most a deadline more.
        let mut timed = live.clone();
        let own = trim::items(&wanted["metadata"]["managedFields"]).filter(|entry| trim::is_our_entry(entry));
        timed.pointer_mut("/metadata/managedFields")?.as_array_mut()?.extend(own.cloned());
        let [before, after] = [live, wanted].map(|raw| trim::sizes(kind, raw, &self.owners));
        let value =
            Note::for_resize(&timed, sources, (&before, &after), super::api::DEADLINE.try_into().ok()?)?
                .value();
        let annotations = &wanted["metadata"]["annotations"];
        if value == annotations[SOURCE_SIZES] {
            return None;
        }
        let mut patch = patch.clone();
        let path = format!("/metadata/annotations/{}", SOURCE_SIZES.replace('/', "~1"));
        match &mut patch {
            Value::Array(operations) => operations.push(match value {
                Value::Null => json!({"op": "remove", "path": path}),
                _ if annotations.is_object() => json!({"op": "add", "path": path, "value": value}),
                _ => json!({"op": "add", "path": "/metadata/annotations", "value": {SOURCE_SIZES: value}}),
            }),
            merge => merge["metadata"]["annotations"][SOURCE_SIZES] = value,
        }
        Some(patch)
    }
}
