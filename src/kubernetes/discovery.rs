//! Where each kind is served. Operators' resources come and go, in whatever version is installed.
//!
//! Discovery is a hint. An API server that is starting leaves out groups that exist, and a plan that
//! took that for a deleted cluster would end with the operator still paused.
//!
//! `kube::discovery` is no use here: it fails as a whole when one group does not answer, and its
//! requests would pass by the limits and deadlines of [`super::api`].

use std::collections::BTreeMap;

use kube::api::{ApiResource, GroupVersionKind};
use serde_json::Value;
use tokio::sync::watch;

use super::{
    Error, Kubernetes,
    api::collection,
    trim::{items, text},
};
use crate::resize::{inventory::Kind, owners::Definition};

const DEFINITIONS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";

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
        let groups = self.api.get("/apis").await?;
        let lookups = self.owners.iter().map(|(index, definition)| {
            let group = items(&groups["groups"]).find(|group| group["name"] == *definition.group);
            async move {
                match self.served(definition, group.unwrap_or(&Value::Null)).await {
                    Ok(None) => (index, self.still_served(index).await),
                    found => (index, found),
                }
            }
        });
        let found = futures::future::join_all(lookups).await;
        self.kinds.0.send_if_modified(|served| {
            let before = served.clone();
            for (index, answer) in found {
                match answer {
                    Ok(Some(resource)) => drop(served.insert(index, resource)),
                    Ok(None) => drop(served.remove(&index)),
                    Err(error) => tracing::warn!(%error, "cannot discover an operator's API"),
                }
            }
            *served != before
        });
        Ok(())
    }

    /// Looks again for an operator's resource that a GET did not find: a 404 can also mean that its
    /// kind is not served there just now. `None` means that it, or its definition, is really gone.
    pub(super) async fn find_or_prove_gone(
        &self,
        kind: Kind,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Value>, Error> {
        self.discover().await?;
        if let Some(resource) = self.kinds.get(kind) {
            // Only a server that serves the kind answers a list, even an empty one.
            let path = format!("{}?fieldSelector=metadata.name%3D{name}", collection(&resource, namespace));
            if let Some(list) = self.api.find(&path).await? {
                return Ok(items(&list["items"]).next().cloned());
            }
        }
        let definition = self.owners.iter().find(|&(index, _)| kind == Kind::Resource(index));
        let Some((_, definition)) = definition else { return Ok(None) };
        let of_group =
            |name: &String| name.split_once('.').is_some_and(|(_, group)| group == definition.group);
        for name in self.api.names(DEFINITIONS).await?.into_iter().filter(of_group) {
            let found = self.api.find(&format!("{DEFINITIONS}/{name}")).await?.unwrap_or_default();
            if text(&found["spec"]["names"]["kind"]).eq_ignore_ascii_case(&definition.kind) {
                return Err(Error::Unreachable(format!(
                    "the CustomResourceDefinition {name} exists, but the API server does not serve it"
                )));
            }
        }
        Ok(None)
    }

    /// Where a kind that discovery left out used to be, if it still answers there.
    async fn still_served(&self, index: usize) -> Result<Option<ApiResource>, Error> {
        let Some(known) = self.kinds.get(Kind::Resource(index)) else { return Ok(None) };
        let namespace = self.namespaces.first().map_or("", String::as_str);
        let list = self.api.find(&format!("{}?limit=1", collection(&known, namespace))).await?;
        Ok(list.map(|_| known))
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
