//! The second copy of a StatefulSet that is being replaced, for when Postgres loses its last commits.
//!
//! It is an annotation on the set's ControllerRevision. That object already holds the pod template, so
//! no secret gets a new reader. It outlives a delete that orphans and goes with one that does not, so a
//! set that someone deleted for good cannot come back.

use http::Method;
use kube::api::ApiResource;
use serde_json::{Value, json};

use super::{
    Error, FENCE_ANNOTATION, FIELD_MANAGER, Kubernetes, Manifest, Terms,
    api::{Call, DEADLINE},
    orphans::template_of,
    trim,
    write::{MERGE, OPERATIONS, classify},
};
use crate::resize::{objects::StatefulSet, plan::EraseCopy, step::Sent};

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
    /// Gives `Applied` once the copy is saved, and otherwise what keeps the set from being deleted.
    pub(super) async fn save_copy(&self, terms: Terms<'_>, set: &StatefulSet, copy: &Manifest) -> Sent {
        let (namespace, name) = (terms.namespace, &set.update_revision);
        // The patch names the version, so an earlier read is as good as a new one.
        let probed = terms.look.probed_revisions.lock().remove(name);
        let save = async {
            let revision = match probed {
                Some(revision) => revision,
                None => trim::meta(&self.api.get(&apps(namespace, "controllerrevisions", name)).await?),
            };
            // A worker that was frozen must not overwrite the copy of a set that has taken this one's place.
            if !revision.is_owned_by(&set.meta) {
                return Ok(Sent::Conflict);
            }
            let copy = copy.with_current_revision(&set.current_revision).to_stored();
            let body = json!({"metadata": {
                "resourceVersion": revision.version.0, "labels": {SAVED: set.meta.uid}, "annotations": {SAVED: copy},
            }});
            self.patch_apps(namespace, "controllerrevisions", name, MERGE, body).await.map(|_| Sent::Applied)
        };
        match save.await.unwrap_or_else(|error: Error| classify(&error)) {
            Sent::Refused { kind, message } => {
                let message = format!("its copy cannot be saved on ControllerRevision {name}: {message}");
                Sent::Refused { kind, message }
            }
            other => other,
        }
    }

    pub(super) async fn erase_copy(&self, namespace: &str, place: &EraseCopy) -> Result<(), Error> {
        let key = SAVED.replace('/', "~1");
        // Without the test, a late call could erase the copy that a later plan has saved.
        let body = json!([
            {"op": "test", "path": format!("/metadata/labels/{key}"), "value": place.set_uid},
            {"op": "remove", "path": format!("/metadata/labels/{key}")},
            {"op": "remove", "path": format!("/metadata/annotations/{key}")},
        ]);
        self.patch_apps(namespace, "controllerrevisions", &place.revision, OPERATIONS, body).await.map(drop)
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
        let patch = |target: String, body: Value| async move {
            self.patch_apps(namespace, "statefulsets", &target, MERGE, body).await
        };
        let (set, is_new) = match self.api.find(&apps(namespace, "statefulsets", name)).await? {
            Some(set) if !trim::meta(&set).deleting => (set, false),
            None if copy.orphaned => (self.create_from(copy).await?, true),
            _ => return Ok(()),
        };
        let meta = trim::meta(&set);
        if meta.uid == copy.place.set_uid {
            // The forgotten plan's delete may still be in flight, and must not land once the copy is gone.
            let fence = json!({"resourceVersion": meta.version.0, "annotations": {FENCE_ANNOTATION: "true"}});
            patch(name.clone(), json!({"metadata": fence})).await?;
            patch(name.clone(), json!({"metadata": {"annotations": {FENCE_ANNOTATION: null}}})).await?;
        } else if meta.generation == 1 && *manifest.current_revision() != copy.place.revision {
            // Pods below a partition stay on this revision. The set's first sync can overwrite it, so
            // the next sweep writes it once more.
            let status = json!({"status": {"currentRevision": manifest.current_revision()}});
            patch(format!("{name}/status"), status).await?;
        }
        if is_new {
            let managers = json!({"metadata": {"managedFields": manifest.managed_fields()}});
            return patch(name.clone(), managers).await.map(drop);
        }
        self.erase_copy(namespace, &copy.place).await
    }

    async fn create_from(
        &self,
        SavedCopy { namespace, set: name, manifest, .. }: &SavedCopy,
    ) -> Result<Value, Error> {
        if !manifest.has_spec_of(&self.dry_create(namespace, manifest.to_create(name)).await?) {
            return Err(Error::Unreachable(
                "admission would change its spec, and could restart its pods".into(),
            ));
        }
        let path = format!("/apis/apps/v1/namespaces/{namespace}/statefulsets?fieldManager={FIELD_MANAGER}");
        let body = Some(("application/json", manifest.to_create(name)));
        let set = self
            .api
            .call(Call { verb: "create", method: Method::POST, path, body, deadline: DEADLINE })
            .await?;
        tracing::warn!(namespace, name, "put back a StatefulSet that Postgres had no record of");
        Ok(set)
    }

    async fn patch_apps(
        &self,
        namespace: &str,
        plural: &str,
        name: &str,
        media_type: &'static str,
        body: Value,
    ) -> Result<Value, Error> {
        let path = format!("{}?fieldManager={FIELD_MANAGER}", apps(namespace, plural, name));
        let body = Some((media_type, body));
        self.api.call(Call { verb: "patch", method: Method::PATCH, path, body, deadline: DEADLINE }).await
    }
}

fn apps(namespace: &str, plural: &str, name: &str) -> String {
    format!("/apis/apps/v1/namespaces/{namespace}/{plural}/{name}")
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
