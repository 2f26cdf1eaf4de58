//! A policy as it was read from Kubernetes, and which of several applies to a volume.

use std::{cmp::Reverse, sync::Arc};

use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    decision::Settings,
    spec::{CLUSTER_KIND, LabelSelector, Mode, NAMESPACED_KIND, Spec},
};
use crate::resize::{
    cluster::{Cluster, Volume},
    objects::Labels,
    reason::plain,
};

#[derive(Debug)]
pub struct Policy {
    /// Such as `GrowthPolicy shop/databases`. It names the policy in plans, listings and the ledger.
    pub title: Arc<str>,
    /// Empty for a ClusterGrowthPolicy.
    pub namespace: String,
    pub name: String,
    pub generation: i64,
    pub version: String,
    /// As it stands in Kubernetes.
    pub status: Value,
    /// A policy that cannot be used still wins, so that a laxer one does not take over unnoticed.
    pub settings: Result<Settings, String>,
    spec: Spec,
}

impl Policy {
    pub fn read(raw: &Value) -> Self {
        let text = |field: &str| raw["metadata"][field].as_str().unwrap_or_default().to_owned();
        let (namespace, name) = (text("namespace"), text("name"));
        let spec = Spec::deserialize(&raw["spec"]).map_err(|error| error.to_string());
        Self {
            title: match namespace.is_empty() {
                true => format!("{CLUSTER_KIND} {name}").into(),
                false => format!("{NAMESPACED_KIND} {namespace}/{name}").into(),
            },
            namespace,
            name,
            generation: raw["metadata"]["generation"].as_i64().unwrap_or(0),
            version: text("resourceVersion"),
            status: raw["status"].clone(),
            settings: spec.as_ref().map_err(Clone::clone).and_then(Spec::settings).map_err(|why| plain(&why)),
            spec: spec.unwrap_or_else(|_| readable_part(&raw["spec"])),
        }
    }

    pub fn only_recommends(&self) -> bool {
        self.spec.mode == Mode::Recommend
    }

    pub fn selects_namespaces(&self) -> bool {
        self.spec.namespace_selector.is_some()
    }

    pub fn reaches(&self, namespace: &str, labels: &Labels) -> bool {
        match self.namespace.is_empty() {
            true => self.spec.namespace_selector.as_ref().is_none_or(|selector| selector.matches(labels)),
            false => self.namespace == namespace,
        }
    }

    fn covers(&self, cluster: &Cluster, volume: &Volume) -> bool {
        let Spec { selector, clusters, volumes, storage_classes, .. } = &self.spec;
        let mut classes = volume.members.iter().filter_map(|member| member.claim.class.as_ref());
        clusters.as_ref().is_none_or(|names| names.contains(&cluster.id.name))
            && volumes.as_ref().is_none_or(|names| names.contains(&volume.name))
            && selector.as_ref().is_none_or(|selector| selector.matches(&cluster.meta().labels))
            && storage_classes.as_ref().is_none_or(|names| classes.any(|class| names.contains(class)))
    }

    /// The least wins: the namespace's own, then one that names clusters, then the one with the most
    /// conditions, then the first by name.
    fn rank(&self) -> (bool, bool, Reverse<usize>, &str) {
        let Spec { selector, namespace_selector, clusters, volumes, storage_classes, .. } = &self.spec;
        let of_labels: usize = selector.iter().chain(namespace_selector).map(LabelSelector::conditions).sum();
        let conditions = of_labels + volumes.iter().chain(storage_classes).count();
        (self.namespace.is_empty(), clusters.is_none(), Reverse(conditions), &self.name)
    }
}

/// A policy with a field of a later release must still cover what it covered, and still be enforced.
fn readable_part(spec: &Value) -> Spec {
    let mut fields = spec.as_object().cloned().unwrap_or_default();
    fields.retain(|key, value| Spec::deserialize(json!({"maxSize": "", key: value})).is_ok());
    fields.entry("maxSize").or_insert("".into());
    Spec::deserialize(Value::from(fields)).unwrap_or_default()
}

/// The policies that match one volume.
#[derive(Clone, Debug)]
pub struct Matches<'a> {
    pub winner: &'a Policy,
    pub overridden: Vec<&'a Policy>,
}

impl<'a> Matches<'a> {
    /// `policies` are those that reach the cluster's namespace.
    pub fn among(policies: &[&'a Policy], cluster: &Cluster, volume: &Volume) -> Option<Self> {
        let mut all: Vec<_> = policies.iter().copied().filter(|it| it.covers(cluster, volume)).collect();
        all.sort_by(|one, other| one.rank().cmp(&other.rank()));
        (!all.is_empty()).then(|| Self { winner: all.remove(0), overridden: all })
    }

    /// The policies whose cap and budget hold for the volume, the winner first.
    pub fn binding(&self) -> impl Iterator<Item = &'a Policy> {
        let enforced = |it: &&Policy| it.namespace.is_empty() && it.spec.enforced == Some(true);
        [self.winner].into_iter().chain(self.overridden.iter().copied().filter(enforced))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_policy_with_a_field_of_a_later_release_cannot_be_used_and_is_still_enforced() {
        let spec = json!({"maxSize": "1Ti", "enforced": true, "volumes": ["data"], "later": 1});
        let limit = Policy::read(&json!({"metadata": {"name": "limit"}, "spec": spec}));
        let team = Policy::read(&json!({"metadata": {"namespace": "shop"}, "spec": {"maxSize": "9Ti"}}));
        assert!(limit.settings.as_ref().unwrap_err().contains("later"));
        assert_eq!(limit.spec.volumes, Some(vec!["data".into()]));
        assert_eq!(Matches { winner: &team, overridden: vec![&limit] }.binding().count(), 2);
    }
}
