//! The sizes that a source holds, where the live object no longer shows them.
//!
//! A client-side `kubectl apply` leaves its whole manifest on the object. For other tools, whoever makes
//! a size differ from the source's writes a [`Note`]. Applying the right size changes nothing, so the hard
//! part is to see that it has happened. The note therefore belongs to the source's field manager, whose
//! next server-side apply removes it. A tool that patches instead outdates it with its next write.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{
    Source,
    mark::{owns_spec, writers},
};
use crate::resize::size::Size;

pub const SOURCE_SIZES: &str = "headroom.io/source-sizes";
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// By the path of the field.
pub type Sizes = BTreeMap<String, Size>;

/// What an object's source last applied. A field that is not here has the source's size.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Held {
    pub sizes: Sizes,
    /// False where the source could have applied the right size since without leaving a trace.
    pub is_certain: bool,
}

/// The value of [`SOURCE_SIZES`]. One without sizes stands for no annotation.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Note {
    manager: String,
    sizes: BTreeMap<String, String>,
    /// Set unless an apply will remove the note. A later write by `manager` outdates it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    time: Option<Timestamp>,
}

impl Held {
    /// `sizes_of` reads a manifest of the object's kind.
    pub fn of(object: &Value, sources: &[Source], sizes_of: impl Fn(&Value) -> Sizes) -> Option<Self> {
        if sources.is_empty() {
            return None;
        }
        if let Some(manifest) = last_applied(object, sources) {
            return Some(Self { sizes: sizes_of(&serde_json::from_str(manifest).ok()?), is_certain: true });
        }
        let note = Note::read(object)?;
        Some(Self { sizes: note.sizes_in_force(object), is_certain: note.time.is_none() })
    }
}

impl Note {
    /// For a write of Headroom's that takes `object` from the sizes `before` to `after`, and lands within
    /// `lands_within` of the latest write that `object` shows. `None` if the annotation is to stay as it is.
    pub fn for_resize(
        object: &Value,
        sources: &[Source],
        (before, after): (&Sizes, &Sizes),
        lands_within: SignedDuration,
    ) -> Option<Self> {
        if sources.is_empty() || last_applied(object, sources).is_some() {
            return None;
        }
        let earlier = Self::read(object);
        let mut held = earlier.as_ref().map(|note| note.sizes_in_force(object)).unwrap_or_default();
        for (path, size) in before.iter().filter(|(path, size)| after.get(*path) > Some(size)) {
            held.entry(path.clone()).or_insert(*size);
        }
        held.retain(|path, size| after.get(path).is_some_and(|after| after != size));
        let Some(path) = held.keys().next() else { return earlier.map(|_| Self::default()) };
        // Someone may have taken the field from the source by raising it by hand.
        let entries = writers(object).filter(|entry| is_source(entry, object, sources) && owns_spec(entry));
        let entry = entries.min_by_key(|entry| (!owns(entry, path), entry["operation"] != "Apply"))?;
        let mut note = Self::new(object, entry, &held);
        note.time = note.time.and_then(|time| time.checked_add(lands_within).ok());
        Some(note)
    }

    /// For an update in which the webhook stores other sizes than those `applied`. Kubernetes has by then
    /// given their fields to the writer. `None` if that is no source, or says itself what it applied.
    pub fn for_review(object: &Value, sources: &[Source], applied: &Sizes) -> Option<Self> {
        let path = applied.keys().next().filter(|_| last_applied(object, sources).is_none())?;
        let entry = writers(object).find(|entry| is_source(entry, object, sources) && owns(entry, path))?;
        Some(Self::new(object, entry, applied))
    }

    fn new(object: &Value, entry: &Value, sizes: &Sizes) -> Self {
        let is_removed = entry["operation"] == "Apply" && sizes.keys().all(|path| owns(entry, path));
        Self {
            manager: entry["manager"].as_str().unwrap_or_default().into(),
            sizes: sizes.iter().map(|(path, size)| (path.clone(), size.to_string())).collect(),
            time: (!is_removed).then(|| writers(object).filter_map(time_of).max().unwrap_or_default()),
        }
    }

    fn read(object: &Value) -> Option<Self> {
        serde_json::from_str(object["metadata"]["annotations"][SOURCE_SIZES].as_str()?).ok()
    }

    /// A write or an apply that went through without a new note had the live sizes.
    fn sizes_in_force(&self, object: &Value) -> Sizes {
        let outdates = |entry: &Value, path: &str| {
            (entry["manager"] == self.manager && time_of(entry) > self.time)
                || (entry["operation"] == "Apply" && owns(entry, path))
        };
        let in_force =
            |path: &str| self.time.is_none() || !writers(object).any(|entry| outdates(entry, path));
        let sizes = self.sizes.iter().filter(|(path, _)| in_force(path));
        sizes.filter_map(|(path, size)| Some((path.clone(), Size::from_quantity(size)?))).collect()
    }

    /// Null to remove the annotation.
    pub fn value(&self) -> Value {
        if self.sizes.is_empty() { Value::Null } else { json!(self).to_string().into() }
    }

    /// Writes the annotation into an object that is about to be stored, as if its manager had applied it.
    pub fn put_on(&self, object: &mut Value) {
        let (value, key) = (self.value(), format!("f:{SOURCE_SIZES}"));
        let entries = object.pointer_mut("/metadata/managedFields").and_then(Value::as_array_mut);
        for entry in entries.into_iter().flatten().filter(|entry| entry["subresource"].is_null()) {
            let is_owner = !value.is_null()
                && self.time.is_none()
                && entry["manager"] == self.manager
                && entry["operation"] == "Apply";
            set(entry, &["fieldsV1", "f:metadata", "f:annotations", &key], is_owner.then(|| json!({})));
        }
        set(object, &["metadata", "annotations", SOURCE_SIZES], Some(value).filter(|it| !it.is_null()));
    }
}

/// Sets what `keys` lead to, or removes it along with the maps that this leaves empty.
fn set(value: &mut Value, keys: &[&str], new: Option<Value>) {
    let (Some(map), Some((&key, rest))) = (value.as_object_mut(), keys.split_first()) else { return };
    match new {
        Some(new) if rest.is_empty() => drop(map.insert(key.into(), new)),
        Some(new) => set(map.entry(key).or_insert_with(|| json!({})), rest, Some(new)),
        None => {
            let Some(inner) = map.get_mut(key) else { return };
            let was_empty = inner.as_object().is_some_and(Map::is_empty);
            set(inner, rest, None);
            if rest.is_empty() || (!was_empty && inner.as_object().is_some_and(Map::is_empty)) {
                map.remove(key);
            }
        }
    }
}

/// The manifest of the last `kubectl apply`, unless another tool has taken the object over since.
fn last_applied<'a>(object: &'a Value, sources: &[Source]) -> Option<&'a str> {
    let manifest = object["metadata"]["annotations"][LAST_APPLIED].as_str()?;
    let key = format!("f:{LAST_APPLIED}");
    // The API server keeps it up to date for kubectl's server-side applies too.
    let writes_it = |entry: &Value| {
        entry["manager"] == "kubectl" || !entry["fieldsV1"]["f:metadata"]["f:annotations"][&key].is_null()
    };
    let mut appliers =
        writers(object).filter(|it| is_source(it, object, sources) && owns_spec(it)).peekable();
    // With no applier at all, it is a copy that an operator made of its resource's.
    (appliers.peek().is_some() && appliers.all(writes_it)).then_some(manifest)
}

/// Operators apply what they own, and copy their resource's marks to it.
fn is_source(entry: &Value, object: &Value, sources: &[Source]) -> bool {
    let mut marks = sources.iter().flat_map(|source| &source.definition.marks);
    let mut owners = object["metadata"]["ownerReferences"].as_array().into_iter().flatten();
    marks.any(|mark| mark.is_manager_of(entry))
        || (entry["operation"] == "Apply" && !owners.any(|owner| owner["controller"] == true))
}

/// Whether an entry of `managedFields` has the field, or anything of the first list on the way to it.
fn owns(entry: &Value, path: &str) -> bool {
    let keys = path.split('[').next().unwrap_or_default().split('.');
    !keys.fold(&entry["fieldsV1"], |fields, key| &fields[format!("f:{key}")]).is_null()
}

fn time_of(entry: &Value) -> Option<Timestamp> {
    entry["time"].as_str()?.parse().ok()
}
