//! Kubernetes label selectors, evaluated against the cache.

use std::str::FromStr;

use super::{
    objects::Labels,
    reason::{Reason, Refusal},
};

#[derive(Clone, Debug, Default)]
pub struct Selector(Vec<Requirement>);

#[derive(Clone, Debug)]
struct Requirement {
    key: String,
    /// `None` asks only whether the key is there.
    values: Option<Vec<String>>,
    negated: bool,
}

impl Selector {
    pub fn matches(&self, labels: &Labels) -> bool {
        self.0.iter().all(|Requirement { key, values, negated }| {
            let allowed =
                |value: &str| values.as_ref().is_none_or(|values| values.iter().any(|one| one == value));
            labels.get(key).is_some_and(allowed) != *negated
        })
    }
}

impl FromStr for Selector {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self, Refusal> {
        if text.trim().is_empty() {
            return Ok(Self::default());
        }
        let mut in_parentheses = false;
        let terms = text.split(|c| {
            in_parentheses = c == '(' || (in_parentheses && c != ')');
            c == ',' && !in_parentheses
        });
        let read = |term: &str| {
            Requirement::read(term.trim()).ok_or_else(|| {
                let forms = "key, !key, key=value, key!=value, key in (a,b) or key notin (a,b)";
                Refusal::new(
                    Reason::InvalidRequest,
                    format!("label_selector has the term {term:?}; write {forms}"),
                )
                .with("field", "label_selector")
            })
        };
        terms.map(read).collect::<Result<_, _>>().map(Self)
    }
}

impl Requirement {
    fn read(term: &str) -> Option<Self> {
        let (key, values, negated) = if let Some((head, list)) = term.split_once('(') {
            let (key, operator) = head.trim_end().rsplit_once(char::is_whitespace)?;
            let negated = ["in", "notin"].iter().position(|word| *word == operator)? == 1;
            (key, Some(list.strip_suffix(')')?.split(',').collect()), negated)
        } else if let Some((key, value)) = term.split_once("!=") {
            (key, Some(vec![value]), true)
        } else if let Some((key, value)) = term.split_once("==").or_else(|| term.split_once('=')) {
            (key, Some(vec![value]), false)
        } else {
            term.strip_prefix('!').map_or((term, None, false), |key| (key, None, true))
        };
        let key = key.trim();
        let values: Option<Vec<String>> =
            values.map(|values| values.iter().map(|value| value.trim().to_owned()).collect());
        let word = |text: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
        let valid_key = key.splitn(2, '/').all(|part| !part.is_empty() && word(part));
        (valid_key && values.iter().flatten().all(|value| word(value))).then(|| Self {
            key: key.into(),
            values,
            negated,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_of_term_selects_as_in_kubernetes() {
        let labels = Labels::from_iter([("team", "pay"), ("a.io/tier", "")]);
        for (text, expected) in [
            ("", true),
            ("team=pay", true),
            ("team == pay, a.io/tier", true),
            ("team!=pay", false),
            ("zone!=a", true),
            ("team in (web, pay),!zone", true),
            ("team notin (web,pay)", false),
            ("zone notin (a)", true),
            ("a.io/tier=", true),
            ("!team", false),
        ] {
            assert_eq!(text.parse::<Selector>().unwrap().matches(&labels), expected, "{text}");
        }
        for text in ["=a", "a,", "a in b", "a in (b", "a within (b)", "a=b c", "a=b'--", "a/b/c", "!a=b"] {
            assert!(text.parse::<Selector>().is_err(), "{text}");
        }
    }
}
