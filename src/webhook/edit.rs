//! Makes the object that is to be stored out of the one that was applied.

use serde_json::{Value, json};

use super::review::Review;
use crate::{
    kubernetes::GUARD_MARK,
    resize::{
        inventory::Object,
        manifests::{Ask, Ruling, WANTED_BY, WANTED_SIZE, write_seals, write_sizes},
        owners::scalar,
        size::Size,
        size_fields::SizeField,
        sources::{Note, SOURCE_SIZES, Sizes},
    },
};

pub struct Edit<'a> {
    review: &'a Review,
    object: Value,
}

impl<'a> Edit<'a> {
    pub fn new(review: &'a Review) -> Self {
        Self { review, object: review.object.clone() }
    }

    /// Puts the ruling's size in place of the applied one, and gives the path of that field.
    pub fn store(&mut self, ruling: &Ruling, old: Option<&Object>, new: &Object) -> Option<String> {
        let SizeField { pointer, path, .. } = place(new, &ruling.volume)?;
        // Some operators compare sizes as text, so the live one keeps its spelling.
        let live = old.and_then(|old| self.review.old_object.pointer(&place(old, &ruling.volume)?.pointer));
        let live =
            live.filter(|it| scalar(it).as_deref().and_then(Size::from_quantity) == Some(ruling.stored));
        if ruling.stored != ruling.applied {
            *self.object.pointer_mut(&pointer)? =
                live.cloned().unwrap_or_else(|| ruling.stored.to_string().into());
        }
        // The mark lasts until the operator has seen the new size, and this update shows that it has not.
        let annotations = self.review.old_object["metadata"]["annotations"].as_object().into_iter().flatten();
        for (key, _) in annotations.filter(|(_, value)| *value == GUARD_MARK) {
            self.annotate(key, Some(GUARD_MARK.into()));
        }
        Some(path)
    }

    /// Notes the sizes that were applied and not stored, since nothing else would show that the source has them.
    pub fn note_source(&mut self, rulings: &[Ruling], new: &Object) {
        let kept = rulings.iter().filter(|ruling| ruling.stored != ruling.applied);
        let applied: Sizes = kept.filter_map(|it| Some((place(new, &it.volume)?.path, it.applied))).collect();
        let old = &self.review.old_object["metadata"];
        if !old["deletionTimestamp"].is_null() {
            // A new note would be lost with the object, and is no reason to turn an update away.
            self.annotate(SOURCE_SIZES, old["annotations"][SOURCE_SIZES].as_str().map(Into::into));
        } else if let Some(note) = Note::for_review(&self.object, &new.meta().sources, &applied) {
            note.put_on(&mut self.object);
        }
    }

    /// Writes both annotations. A size that someone wrote by hand keeps its spelling, unless a raise joins it.
    pub fn record(&mut self, asks: &[Ask]) {
        if asks.iter().any(|ask| ask.is_raise) {
            self.annotate(WANTED_SIZE, Some(write_sizes(asks.iter().map(|ask| &ask.wish))));
        }
        self.annotate(
            WANTED_BY,
            write_seals(asks.iter().filter_map(|ask| Some((&ask.wish, ask.seal.as_ref()?)))),
        );
    }

    fn annotate(&mut self, key: &str, value: Option<String>) {
        let Some(Value::Object(metadata)) = self.object.get_mut("metadata") else { return };
        if value.is_some() && !metadata.get("annotations").is_some_and(Value::is_object) {
            metadata.insert("annotations".into(), json!({}));
        }
        if let Some(Value::Object(annotations)) = metadata.get_mut("annotations") {
            match value {
                Some(value) => annotations.insert(key.into(), value.into()),
                None => annotations.remove(key),
            };
        }
    }

    /// Whether it changes a StatefulSet that has been deleted with its pods orphaned. The copy that is
    /// going to take its place was made before that.
    pub fn would_be_lost(&self) -> bool {
        let old = &self.review.old_object;
        let finalizers = old["metadata"]["finalizers"].as_array();
        let differs = |pointer: &&str| self.object.pointer(pointer) != old.pointer(pointer);
        old["kind"] == "StatefulSet"
            && finalizers.is_some_and(|all| all.iter().any(|it| it == "orphan"))
            && !old["metadata"]["deletionTimestamp"].is_null()
            && ["/spec", "/metadata/labels", "/metadata/annotations"].iter().any(differs)
    }

    pub fn patch(&self) -> json_patch::Patch {
        json_patch::diff(&self.review.object, &self.object)
    }
}

/// Where an object holds a volume's size.
fn place(object: &Object, volume: &str) -> Option<SizeField> {
    object.size_fields().into_iter().find(|field| field.volume == volume)
}
