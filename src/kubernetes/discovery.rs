//! Where each kind is served. Operators' resources come and go, in whatever version is installed.

use std::collections::BTreeMap;

use kube::api::{ApiResource, GroupVersionKind};
use serde_json::Value;
use tokio::sync::watch;

use super::{
    Error, Kubernetes,
    trim::{items, text},
};
use crate::resize::{inventory::Kind, owners::Definition};

/// The operators' kinds that are installed, by the index of their definition.
#[derive(Default)]
pub struct Kinds(pub watch::Sender<BTreeMap<usize, ApiResource>>);

fn resource(group: &str, version: &str, kind: &str, plural: &str) -> ApiResource {
    ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, version, kind), plural)
}

impl Kinds {
    /// `None` for an operator's kind that is not known to be installed.
    pub fn get(&self, kind: Kind) -> Option<ApiResource> {
        Some(match kind {
            Kind::StatefulSet => resource("apps", "v1", "StatefulSet", "statefulsets"),
            Kind::Claim => resource("", "v1", "PersistentVolumeClaim", "persistentvolumeclaims"),
            Kind::Pod => resource("", "v1", "Pod", "pods"),
            Kind::Warning => resource("", "v1", "Event", "events"),
            Kind::Quota => resource("", "v1", "ResourceQuota", "resourcequotas"),
            Kind::LimitRange => resource("", "v1", "LimitRange", "limitranges"),
            Kind::PersistentVolume => resource("", "v1", "PersistentVolume", "persistentvolumes"),
            Kind::StorageClass => resource("storage.k8s.io", "v1", "StorageClass", "storageclasses"),
            Kind::Resource(index) => return self.0.borrow().get(&index).cloned(),
        })
    }
}

impl Kubernetes {
    /// Asks which operators are installed. A group that fails to answer keeps what was known of it.
    pub(super) async fn discover(&self) -> Result<(), Error> {
        self.discover_for(None).await
    }

    /// Fails if the group of `needed` does not answer: a plan would take that for a deleted cluster.
    pub(super) async fn discover_for(&self, needed: Option<Kind>) -> Result<(), Error> {
        let groups = self.api.get("/apis").await?;
        let lookups = self.owners.iter().map(|(index, definition)| {
            let group = items(&groups["groups"]).find(|group| group["name"] == *definition.group);
            async move { (index, self.served(definition, group.unwrap_or(&Value::Null)).await) }
        });
        let found = futures::future::join_all(lookups).await;
        let mut outcome = Ok(());
        self.kinds.0.send_if_modified(|served| {
            let before = served.clone();
            for (index, answer) in found {
                match answer {
                    Ok(Some(resource)) => drop(served.insert(index, resource)),
                    Ok(None) => drop(served.remove(&index)),
                    Err(error) if needed == Some(Kind::Resource(index)) => outcome = Err(error),
                    Err(error) => tracing::warn!(%error, "cannot discover an operator's API"),
                }
            }
            *served != before
        });
        outcome
    }

    async fn served(&self, definition: &Definition, group: &Value) -> Result<Option<ApiResource>, Error> {
        // The kinds of one group need not share a version.
        let versions = std::iter::once(&group["preferredVersion"]).chain(items(&group["versions"]));
        let mut versions: Vec<_> = versions.filter_map(|version| version["version"].as_str()).collect();
        versions.dedup();
        for version in versions {
            let list =
                self.api.find(&format!("/apis/{}/{version}", definition.group)).await?.unwrap_or_default();
            let is_it = |entry: &&Value| {
                text(&entry["kind"]).eq_ignore_ascii_case(&definition.kind)
                    && entry["namespaced"] == true
                    && !text(&entry["name"]).contains('/')
            };
            if let Some(entry) = items(&list["resources"]).find(is_it) {
                return Ok(Some(resource(
                    &definition.group,
                    version,
                    &definition.kind,
                    &text(&entry["name"]),
                )));
            }
        }
        Ok(None)
    }
}
