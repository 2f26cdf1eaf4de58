//! The second copy of a StatefulSet that is being replaced, for when Postgres loses its last commits.
//!
//! It is an annotation on the set's ControllerRevision. That object already holds the pod template, so
//! no secret gets a new reader. It outlives a delete that orphans and goes with one that does not, so a
//! set that someone deleted for good cannot come back.

use http::Method;
use kube::api::ApiResource;
use serde_json::{Value, json};

use super::{
    Error, FIELD_MANAGER, Kubernetes, Manifest,
    api::{Call, DEADLINE},
    orphans::template_of,
    trim,
    write::{MERGE, OPERATIONS},
};
use crate::resize::{objects::StatefulSet, plan::EraseCopy};

/// As an annotation it holds the manifest, and as a label the UID of the set that was saved.
const SAVED: &str = "headroom.io/saved-statefulset";

pub struct SavedCopy {
    pub namespace: String,
    pub set: String,
    pub place: EraseCopy,
    manifest: Manifest,
    pub orphaned: bool,
}

impl Kubernetes {
    pub(super) async fn save_copy(
        &self,
        namespace: &str,
        set: &StatefulSet,
        copy: &Manifest,
    ) -> Result<(), Error> {
        let path =
            format!("/apis/apps/v1/namespaces/{namespace}/controllerrevisions/{}", set.update_revision);
        // With the version, a call that arrives after the plan has ended leaves no copy behind.
        let version = self.api.get(&path).await?["metadata"]["resourceVersion"].take();
        let body = json!({"metadata": {
            "resourceVersion": version, "labels": {SAVED: set.meta.uid}, "annotations": {SAVED: copy.to_stored()},
        }});
        self.patch_apps(namespace, "controllerrevisions", &set.update_revision, MERGE, body).await
    }

    pub(super) async fn erase_copy(&self, namespace: &str, place: &EraseCopy) -> Result<(), Error> {
        let key = SAVED.replace('/', "~1");
        // Without the test, a late call could erase the copy that a later plan has saved.
        let body = json!([
            {"op": "test", "path": format!("/metadata/labels/{key}"), "value": place.set_uid},
            {"op": "remove", "path": format!("/metadata/labels/{key}")},
            {"op": "remove", "path": format!("/metadata/annotations/{key}")},
        ]);
        self.patch_apps(namespace, "controllerrevisions", &place.revision, OPERATIONS, body).await
    }

    /// The newest first. An empty `namespace` means all.
    pub async fn saved_copies(&self, namespace: &str) -> Result<Vec<SavedCopy>, Error> {
        let resource = ApiResource::erase::<k8s_openapi::api::apps::v1::ControllerRevision>(&());
        let mut revisions = Vec::new();
        self.api.list(&resource, namespace, SAVED, |raw| revisions.push(raw)).await?;
        revisions.sort_by_key(|raw| std::cmp::Reverse(raw["revision"].as_i64()));
        Ok(revisions.iter().filter_map(SavedCopy::read).collect())
    }

    /// For a copy that no plan in Postgres accounts for: puts its set back, or erases it if that is there.
    pub async fn settle_copy(&self, copy: &SavedCopy) -> Result<(), Error> {
        let SavedCopy { namespace, set: name, manifest, .. } = copy;
        let sets = format!("/apis/apps/v1/namespaces/{namespace}/statefulsets");
        match self.api.find(&format!("{sets}/{name}")).await? {
            Some(set) if !trim::meta(&set).deleting => self.erase_copy(namespace, &copy.place).await,
            None if copy.orphaned => {
                if !manifest.has_spec_of(&self.dry_create(namespace, manifest.to_create(name)).await?) {
                    return Err(Error::Unreachable(
                        "admission would change its spec, and could restart its pods".into(),
                    ));
                }
                let body = Some(("application/json", manifest.to_create(name)));
                let path = format!("{sets}?fieldManager={FIELD_MANAGER}");
                self.api
                    .call(Call { verb: "create", method: Method::POST, path, body, deadline: DEADLINE })
                    .await?;
                tracing::warn!(namespace, name, "put back a StatefulSet that Postgres had no record of");
                let managers = json!({"metadata": {"managedFields": manifest.managed_fields()}});
                self.patch_apps(namespace, "statefulsets", name, MERGE, managers).await
            }
            _ => Ok(()),
        }
    }

    async fn patch_apps(
        &self,
        namespace: &str,
        plural: &str,
        name: &str,
        media_type: &'static str,
        body: Value,
    ) -> Result<(), Error> {
        let path =
            format!("/apis/apps/v1/namespaces/{namespace}/{plural}/{name}?fieldManager={FIELD_MANAGER}");
        let body = Some((media_type, body));
        self.api
            .call(Call { verb: "patch", method: Method::PATCH, path, body, deadline: DEADLINE })
            .await
            .map(drop)
    }
}

impl SavedCopy {
    fn read(raw: &Value) -> Option<Self> {
        let meta = trim::meta(raw);
        let manifest = Manifest::from_stored(raw["metadata"]["annotations"][SAVED].as_str()?)?;
        // An annotation can be edited, and must not bring back a set that would run something else.
        if *manifest.pod_template() != template_of(raw) {
            return None;
        }
        // A revision is named after its set.
        let set = meta.name.rsplit_once('-')?.0.to_owned();
        Some(Self {
            namespace: trim::text(&raw["metadata"]["namespace"]),
            set,
            place: EraseCopy { set_uid: meta.labels.get(SAVED)?.into(), revision: meta.name.clone() },
            manifest,
            orphaned: meta.owners.is_empty() && !meta.deleting,
        })
    }
}
