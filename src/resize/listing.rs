//! Enumerates a namespace's clusters in order.

use super::{
    cluster::ClusterRef,
    inventory::{Kind, Object},
    objects::Meta,
    world::World,
};

impl World<'_> {
    /// The first `limit` clusters named `first` or later whose own object passes `keep`.
    pub fn clusters_from(&self, first: &str, limit: usize, keep: &dyn Fn(&Meta) -> bool) -> Vec<ClusterRef> {
        // An object lists as a cluster only if it is its own home; otherwise it is part of another.
        let own = |kind: Kind, object: &Object| match (kind, object) {
            _ if !keep(object.meta()) => None,
            (Kind::Resource(index), _) if self.is_cluster(index, &object.meta().name) => {
                Some(self.owners.get(index)?.cluster(self.namespace, &object.meta().name))
            }
            (_, Object::StatefulSet(set)) if !set.templates.is_empty() => {
                Some(self.home_of_set(set)).filter(ClusterRef::is_set)
            }
            (_, Object::Claim(claim)) if self.set_of(claim).is_none() => {
                Some(self.home_of_claim(claim)).filter(ClusterRef::is_claim)
            }
            _ => None,
        };

        let being_replaced = self.missing_sets().filter(|set| set.meta.name.as_str() >= first);
        let mut found: Vec<_> = being_replaced
            .filter_map(|set| own(Kind::StatefulSet, &Object::StatefulSet(set.clone())))
            .collect();
        found.sort();
        // Claims come last: most belong to a set, and the names found so far bound the search.
        let resources = self.owners.iter().map(|(index, _)| Kind::Resource(index));
        for kind in resources.chain([Kind::StatefulSet, Kind::Claim]) {
            let last = found.last().filter(|_| found.len() >= limit).map(|id| id.name.clone());
            let within = |object: &&Object| last.as_ref().is_none_or(|last| object.meta().name <= *last);
            found.extend(
                self.local
                    .objects_from(kind, first)
                    .take_while(within)
                    .filter_map(|object| own(kind, object))
                    .take(limit),
            );
            found.sort();
            found.truncate(limit);
        }
        found
    }
}
