//! Names as kubectl takes them: `NAME`, `TYPE NAME` and `TYPE/NAME`. The service works out what they lead to.

use std::fmt;

use super::failure::{Exit, Failure};
use crate::proto::{Cluster, ListClustersRequest, ListPlansRequest};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Name {
    /// Empty for any.
    pub kind: String,
    pub name: String,
}

impl Name {
    /// A name that can mean nothing else. Several operators call their kind `Cluster`.
    pub fn exact(kind: &str, group: &str, name: &str) -> Self {
        let kind = if matches!(group, "" | "apps") { kind.to_owned() } else { format!("{kind}.{group}") };
        Self { kind, name: name.to_owned() }
    }

    pub fn parse(word: &str) -> Result<Self, Failure> {
        let (kind, name) = word.split_once('/').unwrap_or(("", word));
        if name.is_empty() || name.contains('/') || word.starts_with('/') {
            return Err(Failure::new(Exit::Usage, format!("{word:?} is neither NAME nor TYPE/NAME")));
        }
        Ok(Self { kind: kind.to_owned(), name: name.to_owned() })
    }

    pub fn could_be_plan_id(&self) -> bool {
        let digits = self.name.replace('-', "");
        self.kind.is_empty() && digits.len() >= 4 && digits.chars().all(|c| c.is_ascii_hexdigit())
    }

    pub fn clusters_request(&self, namespace: &str) -> ListClustersRequest {
        let Self { kind, name: cluster } = self.clone();
        ListClustersRequest { namespace: namespace.to_owned(), cluster, kind, ..Default::default() }
    }

    pub fn plans_request(&self, namespace: &str) -> ListPlansRequest {
        let Self { kind, name: cluster } = self.clone();
        ListPlansRequest { namespace: namespace.to_owned(), cluster, kind, ..Default::default() }
    }
}

impl fmt::Display for Name {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}{}{}", self.kind, if self.kind.is_empty() { "" } else { "/" }, self.name)
    }
}

/// `NAME`, `TYPE NAME...` or `TYPE/NAME...`.
pub fn several(words: &[String]) -> Result<Vec<Name>, Failure> {
    match words {
        [kind, names @ ..] if !names.is_empty() && !kind.contains('/') => {
            if names.iter().any(|name| name.contains('/')) {
                return Err(Failure::new(Exit::Usage, "write TYPE NAME or TYPE/NAME, not both"));
            }
            let kind = if is_any_type(kind) { String::new() } else { kind.clone() };
            names.iter().map(|name| Ok(Name { kind: kind.clone(), ..Name::parse(name)? })).collect()
        }
        _ => words.iter().map(|word| Name::parse(word)).collect(),
    }
}

pub fn one(words: &[String]) -> Result<Name, Failure> {
    let names = <[Name; 1]>::try_from(several(words)?);
    let expected = || format!("expected one NAME, TYPE NAME or TYPE/NAME, and got {:?}", words.join(" "));
    names.map(|[name]| name).map_err(|_| Failure::new(Exit::Usage, expected()))
}

/// A name and the size that follows it.
pub fn with_size(words: &[String], size_is_optional: bool) -> Result<(Name, Option<String>), Failure> {
    let is_size = |word: &str| word.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c));
    let lacks_size = match words {
        [] | [_] => true,
        [first, second] => {
            !is_size(second) && !first.contains('/') && (size_is_optional || is_common_type(first))
        }
        _ => false,
    };
    match words.split_last() {
        Some((size, name)) if !lacks_size => Ok((one(name)?, Some(size.clone()))),
        _ if size_is_optional => Ok((one(words)?, None)),
        _ => Err(Failure::new(Exit::Usage, "a size must follow the name, such as 150Gi or +25%")),
    }
}

/// What follows the type in `plans`, `plan ID` or `plan/ID`. `None` if the words are not about plans.
pub fn after_plan_type(words: &[String]) -> Option<Vec<String>> {
    let (first, rest) = words.split_first()?;
    let (kind, name) =
        first.split_once('/').map_or((first.as_str(), None), |(kind, name)| (kind, Some(name)));
    is_plan_type(kind).then(|| name.map(str::to_owned).into_iter().chain(rest.iter().cloned()).collect())
}

/// Whether `word` is one of the lower-case `kinds`, in any case, singular or plural, with or without a group.
fn spells(word: &str, kinds: &[&str]) -> bool {
    let word = word.split('.').next().unwrap_or_default().to_lowercase();
    kinds.iter().any(|kind| matches!(word.strip_prefix(kind), Some("" | "s" | "es")))
}

pub fn is_plan_type(word: &str) -> bool {
    spells(word, &["plan"]) && word.split_once('.').is_none_or(|(_, group)| group == "headroom.io")
}

pub fn is_claim_type(word: &str) -> bool {
    spells(word, &["pvc", "persistentvolumeclaim"])
}

/// Headroom's own word for every kind of workload. With another group it is an operator's kind.
fn is_any_type(word: &str) -> bool {
    spells(word, &["all", "cluster", "volume"])
        && word.split_once('.').is_none_or(|(_, group)| group == "headroom.io")
}

/// Whether a listing can be narrowed to this type even where nothing has it.
pub fn is_listed_type(word: &str) -> bool {
    is_any_type(word) || is_claim_type(word) || spells(word, &["sts", "statefulset"])
}

pub fn is_common_type(word: &str) -> bool {
    is_listed_type(word) || spells(word, &["po", "pod", "deploy", "deployment", "ds", "daemonset", "job"])
}

/// Whether `get TYPE` lists this cluster. Any cluster has claims.
pub fn is_type_of(word: &str, cluster: &Cluster) -> bool {
    let kind = cluster.kind.to_lowercase();
    let short = if kind == "statefulset" { "sts" } else { &kind };
    let in_group = word.split_once('.').is_none_or(|(_, group)| group == cluster.group);
    is_any_type(word) || is_claim_type(word) || (in_group && spells(word, &[&kind, short]))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_resize_tells_its_type_name_and_size_apart() {
        for (line, size_is_optional, expected) in [
            ("db 5Gi", false, "db to 5Gi"),
            ("db big", false, "db to big"),
            ("pvc +5Gi", false, "pvc to +5Gi"),
            ("pvc 0-data +5%", false, "pvc/0-data to +5%"),
            ("clusters db 5Gi", false, "db to 5Gi"),
            ("Cluster/db 5Gi", false, "Cluster/db to 5Gi"),
            ("kafka events", true, "kafka/events to "),
            ("db 5Gi", true, "db to 5Gi"),
            ("db", false, "usage"),
            ("pvc data", false, "usage"),
            ("pvc a b 5Gi", false, "usage"),
            ("pvc/a 5 Gi", false, "usage"),
            ("pvc pvc/a 5Gi", false, "usage"),
            ("/db 5Gi", false, "usage"),
        ] {
            let words: Vec<_> = line.split(' ').map(str::to_owned).collect();
            let read = super::with_size(&words, size_is_optional)
                .map_or("usage".to_owned(), |(name, size)| format!("{name} to {}", size.unwrap_or_default()));
            assert_eq!(read, expected, "{line}");
        }
    }
}
