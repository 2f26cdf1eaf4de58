//! What could happen to a StatefulSet's pods and ControllerRevisions while they have no owner.

use std::{collections::BTreeMap, sync::Arc};

use futures::future::try_join_all;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::{
    api::{ApiResource, GroupVersionKind},
    core::{Selector, SelectorExt},
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Error, Kubernetes, Terms, trim};
use crate::object_name::is_name;
use crate::resize::{
    inventory::Kind,
    objects::{Labels, Meta, Pod, StatefulSet},
};

/// The controllers that adopt any ownerless pod which their selector matches, and then delete it as
/// surplus. A Deployment adopts only ReplicaSets.
const ADOPTERS: [[&str; 3]; 4] = [
    ["apps", "v1", "DaemonSet"],
    ["apps", "v1", "ReplicaSet"],
    ["batch", "v1", "Job"],
    ["", "v1", "ReplicationController"],
];
/// The same where OpenKruise is installed.
const KRUISE_ADOPTERS: [[&str; 3]; 3] = [
    ["apps.kruise.io", "v1alpha1", "CloneSet"],
    ["apps.kruise.io", "v1alpha1", "DaemonSet"],
    ["apps.kruise.io", "v1alpha1", "StatefulSet"],
];

/// A controller with a label selector.
pub struct Adopter {
    description: String,
    /// `None` if it cannot be read, which must not pass for a selector that matches nothing.
    selector: Option<Selector>,
}

impl Adopter {
    fn new(kind: &str, raw: &Value) -> Self {
        let selector = match &raw["spec"]["selector"] {
            labels if kind == "ReplicationController" => json!({"matchLabels": labels}),
            selector => selector.clone(),
        };
        Self {
            description: format!("{kind} {}", trim::text(&raw["metadata"]["name"])),
            selector: LabelSelector::deserialize(selector).ok().and_then(|it| it.try_into().ok()),
        }
    }

    fn selects(&self, labels: &Labels) -> bool {
        let labels: BTreeMap<_, _> = labels.iter().map(|(key, value)| (key.into(), value.into())).collect();
        self.selector.as_ref().is_none_or(|selector| selector.matches(&labels))
    }
}

impl Kubernetes {
    /// Why replacing this StatefulSet could cost a pod, if it could. `raw` is the whole set.
    pub(super) async fn orphan_risk(
        &self,
        Terms { namespace, look, .. }: Terms<'_>,
        set: &StatefulSet,
        raw: &Value,
    ) -> Result<Option<String>, Error> {
        // The read that led here has just brought the cache's copies of these pods up to date.
        let pods: Vec<Meta> = self.cache.world(namespace, &[], |world| {
            let named = world.local.with_prefix::<Pod>(Kind::Pod, format!("{}-", set.meta.name));
            named.filter(|pod| pod.meta.is_owned_by(&set.meta)).map(|pod| pod.meta.clone()).collect()
        });
        let template = trim::meta(&raw["spec"]["template"]);
        let adopters = self.adopters.read(namespace, self.read_adopters(namespace));
        let (revisions, adopters) = tokio::try_join!(self.revisions(namespace, set), adopters)?;
        let mut orphans: Vec<_> = pods.into_iter().map(|pod| (format!("pod {}", pod.name), pod)).collect();
        for meta in revisions.iter().map(trim::meta) {
            look.probed_revisions.lock().insert(meta.name.clone(), meta.clone());
            orphans.push((format!("ControllerRevision {}", meta.name), meta));
        }
        // A pod can start between now and the delete.
        orphans.push(("its pods".into(), template));
        let sets = self.overlapping_sets(namespace, set, &orphans).await?;

        for (orphan, meta) in &orphans {
            if let Some(Adopter { description, .. }) =
                adopters.iter().chain(&sets).find(|it| it.selects(&meta.labels))
            {
                return Ok(Some(format!(
                    "the selector of {description} matches {orphan} too, so it could adopt or delete what StatefulSet {} lets go of",
                    set.meta.name
                )));
            }
            if let Some(other) = meta.owners.iter().find(|owner| owner.uid != set.meta.uid) {
                return Ok(Some(format!(
                    "{orphan} is also owned by {} {}, and without the StatefulSet the garbage collector would go by that alone",
                    other.kind, other.name
                )));
            }
        }
        Ok(revision_risk(set, raw, &revisions))
    }

    async fn read_adopters(&self, namespace: &str) -> Result<Arc<Vec<Adopter>>, Error> {
        let list = |kinds: Vec<[&'static str; 3]>| {
            try_join_all(kinds.into_iter().map(move |[group, version, kind]| async move {
                let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind));
                let mut found = Vec::new();
                self.api.list(&resource, namespace, "", |raw| found.push(Adopter::new(kind, &raw))).await?;
                Ok::<_, Error>(found)
            }))
        };
        let kruise = async {
            // An installation can have just some of its kinds.
            let served = self.api.find("/apis/apps.kruise.io/v1alpha1").await?.unwrap_or_default();
            let is_served =
                |[.., kind]: &[&str; 3]| trim::items(&served["resources"]).any(|it| it["kind"] == *kind);
            list(KRUISE_ADOPTERS.into_iter().filter(is_served).collect()).await
        };
        let (builtin, kruise) = tokio::try_join!(list(ADOPTERS.into()), kruise)?;
        Ok(Arc::new(builtin.into_iter().chain(kruise).flatten().collect()))
    }

    /// Another StatefulSet leaves the pods alone but adopts the revisions, and may then roll its own
    /// pods onto them. A namespace can have thousands of sets, so the cache names the candidates.
    async fn overlapping_sets(
        &self,
        namespace: &str,
        set: &StatefulSet,
        orphans: &[(String, Meta)],
    ) -> Result<Vec<Adopter>, Error> {
        let candidates: Vec<Arc<StatefulSet>> = self.cache.world(namespace, &[], |world| {
            let overlaps = |other: &&Arc<StatefulSet>| {
                other.meta.name != set.meta.name
                    && orphans.iter().any(|(_, orphan)| orphan.labels.include(&other.selector))
            };
            world.local.all(Kind::StatefulSet).filter(overlaps).cloned().collect()
        });
        let paths = candidates
            .iter()
            .map(|other| format!("/apis/apps/v1/namespaces/{namespace}/statefulsets/{}", other.meta.name));
        let found = try_join_all(paths.map(|path| async move { self.api.find(&path).await })).await?;
        Ok(found.iter().flatten().map(|raw| Adopter::new("StatefulSet", raw)).collect())
    }

    /// The revisions that the set's pods run or would be started from.
    async fn revisions(&self, namespace: &str, set: &StatefulSet) -> Result<Vec<Value>, Error> {
        let mut names = vec![&set.update_revision, &set.current_revision];
        names.dedup();
        let paths = (names.into_iter().filter(|name| is_name(name)))
            .map(|name| format!("/apis/apps/v1/namespaces/{namespace}/controllerrevisions/{name}"));
        let found = try_join_all(paths.map(|path| async move { self.api.find(&path).await })).await?;
        Ok(found.into_iter().flatten().collect())
    }
}

/// A new set names its revision by a hash of the pod template and of a collision count that starts at
/// zero. If its controller has yet to see the orphaned revision and comes to another name, every pod restarts.
fn revision_risk(set: &StatefulSet, raw: &Value, revisions: &[Value]) -> Option<String> {
    // A plan waits for the controller before it replaces a set, and then asks again.
    if set.observed_generation < set.meta.generation {
        return None;
    }
    let find = |name: &str| revisions.iter().find(|revision| revision["metadata"]["name"] == name);
    let is_ours = |name: &str| find(name).is_some_and(|it| trim::meta(it).is_owned_by(&set.meta));
    let same_template =
        find(&set.update_revision).is_some_and(|it| template_of(it) == raw["spec"]["template"]);
    let why = if !is_ours(&set.update_revision) || !is_ours(&set.current_revision) {
        "does not own the ControllerRevisions that its status names"
    } else if raw["status"]["collisionCount"].as_i64().is_some_and(|count| count > 0) {
        "has had a collision of revision names"
    } else if !same_template {
        "runs a ControllerRevision that another version of Kubernetes wrote"
    } else {
        return None;
    };
    Some(format!("StatefulSet {} {why}, so a new one could restart its pods", set.meta.name))
}

/// The pod template that a ControllerRevision holds, which nobody can edit.
pub fn template_of(revision: &Value) -> Value {
    let mut template = revision["data"]["spec"]["template"].clone();
    template.as_object_mut().and_then(|fields| fields.remove("$patch"));
    template
}
