//! One thing to look for on an object: a label, an annotation, a field manager or a field.

use std::fmt;

use serde::Deserialize;
use serde_json::Value;

/// It gives a claim the labels and annotations of its template, which say nothing of who applies the claim.
const COPIER: &str = "kube-controller-manager";

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "Format")]
pub struct Mark {
    place: Place,
    key: String,
    /// In any letter case, and as one item of a list or of a text with commas. `None` is any value.
    value: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Place {
    Label,
    Annotation,
    Manager,
    Field,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Format {
    label: Option<String>,
    annotation: Option<String>,
    manager: Option<String>,
    field: Option<String>,
    value: Option<Value>,
}

impl TryFrom<Format> for Mark {
    type Error = String;

    fn try_from(Format { label, annotation, manager, field, value }: Format) -> Result<Self, String> {
        let (place, key) = match (label, annotation, manager, field) {
            (Some(key), None, None, None) => (Place::Label, key),
            (None, Some(key), None, None) => (Place::Annotation, key),
            (None, None, Some(key), None) => (Place::Manager, key),
            (None, None, None, Some(key)) => (Place::Field, key),
            _ => return Err("a mark needs exactly one of label, annotation, manager and field".into()),
        };
        // A mark that nothing can have would leave its source's objects looking unmanaged.
        let possible = match place {
            Place::Manager => {
                key.trim() == key && !key.strip_suffix('*').unwrap_or(&key).contains('*') && key != "*"
            }
            _ => key.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c)),
        };
        if key.is_empty() || !possible || (place == Place::Field && key.split('.').any(str::is_empty)) {
            return Err(format!(
                "{key:?} can match nothing; a value goes into `value`, and only a manager's name may end in *"
            ));
        }
        let value = match value.as_ref().map(scalar) {
            Some(_) if place == Place::Manager => return Err("a manager has no value".into()),
            Some(Some(text)) if !text.contains(',') => Some(text.trim().to_owned()),
            Some(_) => return Err("value must be one string, number, true or false, with no comma".into()),
            None => None,
        };
        Ok(Self { place, key, value })
    }
}

fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Bool(_) | Value::Number(_) => Some(value.to_string()),
        _ => None,
    }
}

/// The entries of `managedFields` that record writes to the object itself.
pub fn writers(object: &Value) -> impl Iterator<Item = &Value> {
    let entries = object["metadata"]["managedFields"].as_array().into_iter().flatten();
    entries.filter(|entry| entry["subresource"].is_null())
}

/// A tool that has only labelled an object does not hold its size.
pub fn owns_spec(entry: &Value) -> bool {
    !entry["fieldsV1"]["f:spec"].is_null()
}

impl Mark {
    pub fn is_on(&self, object: &Value) -> bool {
        if self.place == Place::Manager {
            return writers(object).any(|entry| self.is_manager_of(entry) && owns_spec(entry));
        }
        let found = self.read(object);
        let Some(wanted) = &self.value else { return !found.is_null() };
        let items = found.as_array().map_or(std::slice::from_ref(found), Vec::as_slice);
        let has_it = |text: String| text.split(',').any(|item| item.trim().eq_ignore_ascii_case(wanted));
        items.iter().filter_map(scalar).any(has_it)
    }

    pub fn is_manager_of(&self, entry: &Value) -> bool {
        let name = entry["manager"].as_str().unwrap_or_default();
        self.place == Place::Manager
            && self.key.strip_suffix('*').map_or(name == self.key, |start| name.starts_with(start))
    }

    /// What the object has at this place, or null.
    pub fn read<'a>(&self, object: &'a Value) -> &'a Value {
        let (map, managed) = match self.place {
            Place::Label => ("labels", "f:labels"),
            Place::Annotation => ("annotations", "f:annotations"),
            Place::Field => return self.key.split('.').fold(object, |value, key| &value[key]),
            Place::Manager => return &Value::Null,
        };
        let found = &object["metadata"][map][&self.key];
        let set_by = |copier: bool| {
            let key = format!("f:{}", self.key);
            writers(object).any(|entry| {
                (entry["manager"] == COPIER) == copier
                    && !entry["fieldsV1"]["f:metadata"][managed][&key].is_null()
            })
        };
        if !found.is_null() && set_by(true) && !set_by(false) { &Value::Null } else { found }
    }
}

impl fmt::Display for Mark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place = match self.place {
            Place::Label => "the label ",
            Place::Annotation => "the annotation ",
            Place::Manager => "the field manager ",
            Place::Field => "",
        };
        write!(f, "{place}{}", self.key)?;
        self.value.iter().try_for_each(|value| write!(f, ": {value}"))
    }
}
