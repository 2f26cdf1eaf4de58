//! Conditions on an operator's resource, and the exceptions to a procedure that depend on them.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use super::path::{Path, scalar};
use crate::resize::{
    objects::{Exception, Instead},
    pattern::{Bindings, is_label},
};

/// An exception, and the resources that it applies to.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ExceptionRule {
    /// All of these hold.
    #[serde(default)]
    when: Vec<Condition>,
    /// None of these holds.
    #[serde(default)]
    unless: Vec<Condition>,
    pub then: Instead,
    #[serde(default)]
    pub because: Arc<str>,
}

/// The first rule that applies decides. `bindings` are those of the volume.
pub fn first_that_applies(
    rules: &[ExceptionRule],
    resource: &Value,
    bindings: &Bindings,
) -> Option<Exception> {
    let holds = |condition: &Condition| condition.holds(resource, bindings);
    let rule = rules.iter().find(|rule| rule.when.iter().all(holds) && !rule.unless.iter().any(holds))?;
    (rule.then != Instead::Proceed).then(|| Exception { then: rule.then, because: rule.because.clone() })
}

/// That a field, a label or an annotation has a given value, or any value.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "ConditionFormat")]
pub struct Condition {
    place: Place,
    is: Option<String>,
}

#[derive(Clone, Debug)]
enum Place {
    Field(Path),
    /// `labels` or `annotations`, and a key.
    Metadata(&'static str, String),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ConditionFormat {
    field: Option<Path>,
    label: Option<String>,
    annotation: Option<String>,
    is: Option<Value>,
}

impl TryFrom<ConditionFormat> for Condition {
    type Error = &'static str;

    fn try_from(
        ConditionFormat { field, label, annotation, is }: ConditionFormat,
    ) -> Result<Self, Self::Error> {
        let place = match (field, label, annotation) {
            (Some(path), None, None) => Place::Field(path),
            (None, Some(key), None) | (None, None, Some(key)) if !is_label(&key) => {
                return Err("a condition names a key that no label or annotation can have");
            }
            (None, Some(key), None) => Place::Metadata("labels", key),
            (None, None, Some(key)) => Place::Metadata("annotations", key),
            _ => return Err("a condition needs exactly one of field, label and annotation"),
        };
        let is = is.map(|value| text(&value).ok_or("is must be a string, a number, true or false"));
        Ok(Self { place, is: is.transpose()? })
    }
}

impl Condition {
    pub fn holds(&self, resource: &Value, bindings: &Bindings) -> bool {
        let fits = |value: &Value| match &self.is {
            Some(wanted) => text(value).as_ref() == Some(wanted),
            None => !value.is_null() && value.as_array().is_none_or(|items| !items.is_empty()),
        };
        match &self.place {
            Place::Field(path) => path.find_within(resource, bindings).iter().any(|field| fits(&field.value)),
            Place::Metadata(map, key) => fits(&resource["metadata"][map][key]),
        }
    }
}

fn text(value: &Value) -> Option<String> {
    scalar(value).or_else(|| value.as_bool().map(|flag| flag.to_string()))
}
