//! Paths into an operator's resource, such as `spec.tablespaces[name={tablespace}].storage.size`.

use serde::Deserialize;
use serde_json::Value;

use crate::resize::{
    objects::Field,
    pattern::{Bindings, is_word},
};

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Path(Vec<Segment>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Segment {
    key: String,
    /// Picks list items by one of their fields.
    pick: Option<(Vec<String>, Choice)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Choice {
    Only(String),
    /// Every item, with its field's value bound to this variable.
    Each(String),
}

impl TryFrom<String> for Path {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let mut in_brackets = false;
        let parts = text.split(|c| {
            in_brackets = c == '[' || (in_brackets && c != ']');
            c == '.' && !in_brackets
        });
        let segments: Option<_> = parts.map(Segment::read).collect();
        segments.map(Self).ok_or_else(|| {
            format!("{text:?} is not a path such as spec.size or spec.disks[name={{disk}}].size")
        })
    }
}

impl Segment {
    fn read(part: &str) -> Option<Self> {
        let Some((key, inside)) = part.split_once('[') else {
            return is_word(part).then(|| Self { key: part.into(), pick: None });
        };
        let (field, value) = inside.strip_suffix(']')?.split_once('=')?;
        let field: Vec<String> = field.split('.').map(String::from).collect();
        let (word, choice) = match value.strip_prefix('{').and_then(|value| value.strip_suffix('}')) {
            Some(variable) => (variable, Choice::Each(variable.into())),
            None => (value, Choice::Only(value.into())),
        };
        let valid = is_word(key) && is_word(word) && field.iter().all(|key| is_word(key));
        valid.then(|| Self { key: key.into(), pick: Some((field, choice)) })
    }
}

impl Path {
    pub fn variables(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|segment| match &segment.pick {
            Some((_, Choice::Each(variable))) => Some(variable.as_str()),
            _ => None,
        })
    }

    /// Its keys, if it picks from no list.
    pub fn keys(&self) -> Option<Vec<String>> {
        self.0.iter().map(|segment| segment.pick.is_none().then(|| segment.key.clone())).collect()
    }

    /// Every place in `resource` that the path reaches, with the variables bound on the way.
    pub fn find(&self, resource: &Value) -> Vec<(Field, Bindings)> {
        let mut places = vec![(resource, Field::default(), Bindings::new())];
        for Segment { key, pick } in &self.0 {
            let mut deeper = Vec::new();
            for (value, at, bindings) in places {
                let Some(value) = value.get(key).filter(|value| !value.is_null()) else { continue };
                let dot = if at.path.is_empty() { "" } else { "." };
                let step = |pointer: String, path: String| Field {
                    pointer: format!("{}/{key}{pointer}", at.pointer),
                    path: format!("{}{dot}{key}{path}", at.path),
                    value: Value::Null,
                };
                let Some((field, choice)) = pick else {
                    deeper.push((value, step(String::new(), String::new()), bindings));
                    continue;
                };
                for (index, item) in value.as_array().into_iter().flatten().enumerate() {
                    let Some(id) = field.iter().try_fold(item, |value, key| value.get(key)).and_then(scalar)
                    else {
                        continue;
                    };
                    let mut bindings = bindings.clone();
                    match choice {
                        Choice::Only(wanted) if *wanted != id => continue,
                        Choice::Only(_) => {}
                        Choice::Each(variable) => drop(bindings.insert(variable.clone(), id.clone())),
                    }
                    deeper.push((
                        item,
                        step(format!("/{index}"), format!("[{}={id}]", field.join("."))),
                        bindings,
                    ));
                }
            }
            places = deeper;
        }
        places
            .into_iter()
            .map(|(value, at, bindings)| (Field { value: value.clone(), ..at }, bindings))
            .collect()
    }

    /// The places that the path reaches in the list items that `within` has picked.
    pub fn find_within(&self, resource: &Value, within: &Bindings) -> Vec<Field> {
        let agrees = |bindings: &Bindings| {
            bindings.iter().all(|(variable, value)| within.get(variable).is_none_or(|picked| picked == value))
        };
        let found = self.find(resource).into_iter();
        found.filter(|(_, bindings)| agrees(bindings)).map(|(field, _)| field).collect()
    }
}

/// A string or a number, as text.
pub fn scalar(value: &Value) -> Option<String> {
    value.as_str().map(String::from).or_else(|| value.as_number().map(ToString::to_string))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_path_finds_each_item_with_its_pointer_and_its_name() {
        let path = Path::try_from("spec.disks[id={id}].claims[metadata.name=data].size".to_owned()).unwrap();
        let claims = json!([{"metadata": {"name": "log"}, "size": "1Gi"}, {"metadata": {"name": "data"}, "size": "2Gi"}]);
        let found = path.find(&json!({"spec": {"disks": [{"id": 4}, 7, {"id": 9, "claims": claims}]}}));
        let field = Field {
            pointer: "/spec/disks/2/claims/1/size".into(),
            path: "spec.disks[id=9].claims[metadata.name=data].size".into(),
            value: json!("2Gi"),
        };
        assert_eq!(found, [(field, [("id".into(), "9".into())].into())]);
    }
}
