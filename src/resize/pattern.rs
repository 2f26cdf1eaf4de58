//! Patterns for the names and label values that an operator gives its objects.

use std::collections::BTreeMap;

use serde::Deserialize;

/// Text with `{variables}`, `{number}` for a run of digits and `*` for anything.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Pattern(Vec<Token>);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Token {
    Text(String),
    Variable(String),
    Number,
    Any,
}

pub type Bindings = BTreeMap<String, String>;

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let mut tokens = Vec::new();
        let mut rest = text.as_str();
        while !rest.is_empty() {
            let token;
            (token, rest) = if let Some(after) = rest.strip_prefix('*') {
                (Token::Any, after)
            } else if let Some(after) = rest.strip_prefix('{') {
                match after.split_once('}') {
                    Some(("number", after)) => (Token::Number, after),
                    Some((name, after)) if is_word(name) => (Token::Variable(name.into()), after),
                    _ => return Err(format!("{text:?} has a {{ that does not open a {{variable}}")),
                }
            } else {
                let (literal, after) = rest.split_at(rest.find(['*', '{']).unwrap_or(rest.len()));
                if let Some(odd) = literal.chars().find(|&c| !is_label_char(c)) {
                    return Err(format!("{text:?} has {odd:?}, which no Kubernetes name or label can hold"));
                }
                (Token::Text(literal.into()), after)
            };
            tokens.push(token);
        }
        // Matching backtracks, so its cost grows with the number of open places.
        if tokens.iter().filter(|token| matches!(token, Token::Any | Token::Number)).count() > 3 {
            return Err(format!("{text:?} has more than three of * and {{number}}"));
        }
        Ok(Self(tokens))
    }
}

fn is_label_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || "-_./".contains(c)
}

/// Whether this could be the key or the value of a label.
pub fn is_label(text: &str) -> bool {
    !text.is_empty() && text.chars().all(is_label_char)
}

pub fn is_word(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-')
}

impl Pattern {
    pub fn variables(&self) -> impl Iterator<Item = &str> {
        self.0
            .iter()
            .filter_map(|token| if let Token::Variable(name) = token { Some(name.as_str()) } else { None })
    }

    pub fn bind(&self, bindings: &Bindings) -> Self {
        let bound = |token: &Token| match token {
            Token::Variable(name) => {
                bindings.get(name).map_or_else(|| token.clone(), |value| Token::Text(value.clone()))
            }
            other => other.clone(),
        };
        Self(self.0.iter().map(bound).collect())
    }

    /// The text, if nothing in it is left open.
    pub fn literal(&self) -> Option<String> {
        self.0
            .iter()
            .map(|token| if let Token::Text(text) = token { Some(text.as_str()) } else { None })
            .collect()
    }

    /// `Some` if `text` matches, holding what an unbound variable stood for.
    pub fn capture<'t>(&self, text: &'t str) -> Option<Option<&'t str>> {
        capture(&self.0, text)
    }
}

fn capture<'t>(tokens: &[Token], text: &'t str) -> Option<Option<&'t str>> {
    let Some((token, later)) = tokens.split_first() else {
        return text.is_empty().then_some(None);
    };
    let lengths = match token {
        Token::Text(literal) => return capture(later, text.strip_prefix(literal.as_str())?),
        Token::Any => 0..=text.len(),
        Token::Variable(_) => 1..=text.len(),
        Token::Number => 1..=text.bytes().take_while(u8::is_ascii_digit).count(),
    };
    lengths.filter_map(|length| text.split_at_checked(length)).find_map(|(taken, rest)| {
        let captured = capture(later, rest)?;
        Some(if matches!(token, Token::Variable(_)) { Some(taken) } else { captured })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pattern(text: &str) -> Pattern {
        Pattern::try_from(text.to_owned()).unwrap()
    }

    #[test]
    fn a_pattern_captures_the_name_and_matches_whole_texts_only() {
        assert_eq!(pattern("postgres-{number}-{name}").capture("postgres-15-awx-2"), Some(Some("awx-2")));
        assert_eq!(pattern("data-1-*").capture("data-10-a"), None);
        let bound = pattern("data-{name}-{number}").bind(&[("name".into(), "db".into())].into());
        assert_eq!(bound.capture("data-db-12"), Some(None));
        assert_eq!(bound.capture("data-db-a-1"), None);
        assert_eq!(bound.capture("data-db-1é"), None);
    }
}
