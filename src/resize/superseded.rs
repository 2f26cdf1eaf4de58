//! Claims whose labels fit two operators' resources, such as a parent and the child that it generates.

use super::{
    inventory::Kind,
    objects::{Claim, Resource},
    owners::Recognised,
    world::World,
};

impl<'a> World<'a> {
    /// The resource that declares this claim's size in place of the one that was `found`.
    pub(super) fn superseding(&self, found: &Recognised<'_>, claim: &Claim) -> Option<Recognised<'a>> {
        let (owners, labels) = (self.owners, &claim.meta.labels);
        let (group, kind) = (&found.definition.group, &found.definition.kind);
        owners.iter().filter(|(_, it)| it.supersedes(group, kind)).find_map(|(index, definition)| {
            let name = definition.named_by(labels)?;
            let resource = self.local.get::<Resource>(Kind::Resource(index), name)?;
            let declares = resource.slots.iter().any(|slot| slot.takes(&claim.meta.name, Some(labels)));
            declares.then(|| Recognised { index, definition, name: Some(name.into()) })
        })
    }

    /// Whether a resource is a cluster. One that has left all its claims to another resource is not.
    pub(super) fn is_cluster(&self, index: usize, name: &str) -> bool {
        let resource = |index| self.local.get::<Resource>(Kind::Resource(index), name);
        let (Some(definition), Some(own)) = (self.owners.get(index), resource(index)) else { return false };
        let has_no_volume = !definition.supersedes.is_empty() && own.slots.is_empty();
        let is_superseded = self.owners.iter().any(|(other, it)| {
            it.supersedes(&definition.group, &definition.kind)
                && resource(other).is_some_and(|namesake| !namesake.slots.is_empty())
        });
        let is_its_own = |found: Recognised<'_>| found.index == index && found.name.as_deref() == Some(name);
        let mut claims = self.local.all::<Claim>(Kind::Claim);
        !(has_no_volume || is_superseded)
            || claims.any(|claim| self.operator_of(claim).is_some_and(is_its_own))
    }
}
