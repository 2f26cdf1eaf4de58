//! What a name in a listing leads to: the same as in a resize, but in any number of namespaces.

use std::{collections::BTreeMap, time::Duration};

use super::{Service, access::Scope, parse};
use crate::{
    kubernetes::for_a_caller,
    resize::{cluster::Cluster, kinds, reason::Refusal, resolve},
    store::PlanSubject,
};

/// A name without a kind is seldom a Deployment's, and listings must work while Kubernetes does not.
const GUESS_PATIENCE: Duration = Duration::from_secs(3);

pub struct Name<'a> {
    name: &'a str,
    kind: &'a str,
}

impl<'a> Name<'a> {
    pub fn parse(name: &'a str, kind: &'a str) -> Result<Option<Self>, Refusal> {
        match (parse::line("cluster", name, 253)?, parse::line("kind", kind, 317)?) {
            ("", "") => Ok(None),
            ("", _) => Err(parse::invalid("cluster", "is required where kind is set")),
            (name, kind) => Ok(Some(Self { name, kind })),
        }
    }
}

impl Service {
    /// The clusters that a name leads to, in order, each with the claims through which it does.
    pub(super) async fn named(
        &self,
        only: &str,
        scope: &Scope,
        &Name { name, kind }: &Name<'_>,
    ) -> Result<Vec<(Cluster, Vec<String>)>, Refusal> {
        let kubernetes = &self.intake.kubernetes;
        let replaced = self.intake.store.sets_being_replaced(only).await?;
        let lookup = |namespace: &str, name: &str, kind: &str| -> Vec<(Cluster, Vec<String>)> {
            let sets = replaced.get(namespace).map_or(&[][..], Vec::as_slice);
            kubernetes.cache.world(namespace, sets, |world| {
                let found = resolve::candidates(world, name, kind).into_iter();
                found.filter_map(|(id, through)| Some((world.cluster(&id)?, through))).collect()
            })
        };

        let (mut found, mut wanted) = (Vec::new(), BTreeMap::new());
        let namespaces: Vec<_> = match scope {
            Some(visible) => visible.iter().cloned().collect(),
            None => kubernetes.cache.namespaces_from(""),
        };
        for namespace in namespaces {
            let direct = lookup(&namespace, name, kind);
            let clusters: Vec<_> = direct.iter().map(|(cluster, _)| cluster).collect();
            wanted.insert(namespace, resolve::controller_kinds(kind, &clusters));
            found.extend(direct);
        }

        let mut kinds = kinds::CONTROLLERS.to_vec();
        kinds.retain(|kind| wanted.values().any(|kinds| kinds.contains(kind)));
        let read = for_a_caller(kubernetes.controllers_named(only, name, &kinds));
        let controllers = match kind {
            "" => {
                tokio::time::timeout(GUESS_PATIENCE, read).await.ok().and_then(Result::ok).unwrap_or_default()
            }
            _ => read.await?,
        };
        for controller in controllers {
            let namespace = &controller.namespace;
            if wanted.get(namespace).is_some_and(|kinds| kinds.contains(&controller.kind)) {
                let claims = kubernetes.cache.world(namespace, &[], |world| controller.mounted(world));
                found.extend(claims.iter().flat_map(|claim| lookup(namespace, claim, kinds::CLAIM.kind)));
            }
        }
        found.retain(|(cluster, _)| !(cluster.id.is_set() && cluster.volumes.is_empty()));
        found.sort_by(|(one, _), (other, _)| one.id.cmp(&other.id));
        Ok(found)
    }

    /// Plans remember the names of their cluster and their claims, so those need no living object.
    pub(super) async fn plan_subject(
        &self,
        only: &str,
        scope: &Scope,
        named: &Name<'_>,
    ) -> Result<PlanSubject, Refusal> {
        let mut claims = Vec::new();
        if named.kind.is_empty() || kinds::CLAIM.is_spelled(named.kind) {
            claims.push((String::new(), named.name.to_owned()));
        }
        for (cluster, through) in self.named(only, scope, named).await? {
            claims.extend(through.into_iter().map(|claim| (cluster.id.namespace.clone(), claim)));
        }
        let (kind, group) = resolve::kind_of(&self.intake.kubernetes.owners, named.kind);
        Ok(PlanSubject {
            name: named.name.to_owned(),
            kind: (!named.kind.is_empty()).then(|| kind.to_owned()),
            group: group.map(String::from),
            claims,
        })
    }
}
