//! A value for each claim.

use std::collections::HashMap;

/// By namespace and name.
#[derive(Debug)]
pub struct ByClaim<T>(HashMap<Box<str>, HashMap<Box<str>, T>>);

impl<T> Default for ByClaim<T> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<T> ByClaim<T> {
    pub fn get(&self, namespace: &str, claim: &str) -> Option<&T> {
        self.0.get(namespace)?.get(claim)
    }

    pub(super) fn get_mut(&mut self, namespace: &str, claim: &str) -> Option<&mut T> {
        self.0.get_mut(namespace)?.get_mut(claim)
    }

    pub(super) fn entry(&mut self, namespace: String, claim: String) -> &mut T
    where
        T: Default,
    {
        self.0.entry(namespace.into()).or_default().entry(claim.into()).or_default()
    }

    pub(super) fn count(&self) -> usize {
        self.0.values().map(HashMap::len).sum()
    }

    /// With the namespace and the claim.
    pub(super) fn iter_mut(&mut self) -> impl Iterator<Item = (&str, &str, &mut T)> {
        self.0.iter_mut().flat_map(|(namespace, claims)| {
            claims.iter_mut().map(move |(claim, value)| (&**namespace, &**claim, value))
        })
    }

    pub(super) fn retain(&mut self, keep: impl Fn(&T) -> bool) {
        self.0.retain(|_, claims| {
            claims.retain(|_, value| keep(value));
            !claims.is_empty()
        });
    }

    /// `convert` is given the namespace, the claim and its value.
    pub(super) fn filter_map<U>(&self, convert: impl Fn(&str, &str, &T) -> Option<U>) -> ByClaim<U> {
        let namespaces = self.0.iter().map(|(namespace, claims)| {
            let claims = claims
                .iter()
                .filter_map(|(claim, value)| Some((claim.clone(), convert(namespace, claim, value)?)));
            (namespace.clone(), claims.collect())
        });
        ByClaim(namespaces.collect())
    }
}
