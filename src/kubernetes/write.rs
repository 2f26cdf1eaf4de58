//! Turns actions into requests. No choice is made here.

use std::time::Duration;

use http::Method;
use serde_json::{Value, json};

use super::{
    Error, FENCE_ANNOTATION, FIELD_MANAGER, GROWN_ANNOTATION, Kubernetes, Look, Manifest,
    api::{Call, DEADLINE, collection},
    cache::News,
    manifest::managed_fields,
    trim::POLICY,
};
use crate::resize::{
    inventory::Kind,
    objects::Meta,
    owners::Definition,
    sources::Source,
    step::{Action, Rejection, ResourcePatch, Sent},
};

const JSON: &str = "application/json";
pub const MERGE: &str = "application/merge-patch+json";
const STRATEGIC: &str = "application/strategic-merge-patch+json";
pub const OPERATIONS: &str = "application/json-patch+json";

/// What an action needs besides itself.
#[derive(Clone, Copy)]
pub struct Terms<'a> {
    pub namespace: &'a str,
    /// The one that the action was decided on.
    pub look: &'a Look,
    pub copy: Option<&'a Manifest>,
    pub dry_run: bool,
    pub deadline: Option<Duration>,
}

struct Write<'a> {
    kind: Kind,
    method: Method,
    /// The object's name with any subresource, or nothing for a create.
    target: String,
    media_type: &'static str,
    body: Value,
    /// For a dry run of a create: what must come back with its spec unchanged.
    probe: Option<&'a Manifest>,
}

impl Kubernetes {
    pub async fn send(&self, action: &Action, terms: Terms<'_>) -> Sent {
        match action {
            Action::Probe { set, recipe } => return self.probe(terms, set, recipe).await,
            Action::EraseCopy(place) => {
                let erased = self.erase_copy(terms.namespace, place).await;
                return erased.map_or_else(|error| classify(&error), |()| Sent::Applied);
            }
            Action::Delete { set, .. } => {
                let Some(copy) = terms.copy else { return Sent::Conflict };
                let saved = self.save_copy(terms, set, copy).await;
                if saved != Sent::Applied {
                    return saved;
                }
            }
            _ => {}
        }
        let Some((write, resource)) = self
            .prepare(action, terms)
            .and_then(|write| self.kinds.get(write.kind).map(|resource| (write, resource)))
        else {
            return Sent::Conflict;
        };
        let dry_run = terms.dry_run || write.probe.is_some();
        let namespace = if write.kind == Kind::PersistentVolume { "" } else { terms.namespace };
        let query = if dry_run { "&dryRun=All" } else { "" };
        let object = format!("{}{}", collection(&resource, namespace), write.target);
        let path = format!("{object}?fieldManager={FIELD_MANAGER}{query}");
        let verb = match write.method {
            _ if dry_run => "dry_run",
            Method::POST => "create",
            Method::DELETE => "delete",
            _ => "patch",
        };
        let deadline = terms.deadline.map_or(DEADLINE, |deadline| deadline.min(DEADLINE));
        let call =
            Call { verb, method: write.method, path, body: Some((write.media_type, write.body)), deadline };
        let answer = if let Some(sources) = sources_of_size(action).filter(|_| !dry_run) {
            self.patch_as_field_owner(&object, (write.kind, sources), call).await
        } else {
            self.api.call(call).await
        };
        match answer {
            Ok(answer) if write.probe.is_some_and(|manifest| !manifest.has_spec_of(&answer)) => Sent::Altered,
            Ok(answer) => {
                if !dry_run && answer["kind"] != "Status" {
                    self.cache.learn(write.kind, &answer, News::Written);
                }
                Sent::Applied
            }
            Err(error) => classify(&error),
        }
    }

    /// `None` if what the action was decided on is no longer at hand.
    fn prepare<'a>(&self, action: &Action, terms: Terms<'a>) -> Option<Write<'a>> {
        let policy = |value: &str| json!({"spec": {POLICY: {"whenDeleted": value}}});
        let fence =
            |on: &bool| json!({"metadata": {"annotations": {FENCE_ANNOTATION: on.then_some("true")}}});
        let references = |reference: Value| json!({"metadata": {"ownerReferences": [reference]}});
        Some(match action {
            Action::ModifyDisk { .. } | Action::TakeLock | Action::Probe { .. } | Action::EraseCopy(_) => {
                return None;
            }
            Action::Request { claim, size, class } => {
                let mut spec = json!({});
                if *size != claim.requested {
                    spec["resources"] = json!({"requests": {"storage": size.to_string()}});
                }
                if let Some(class) = class {
                    spec["volumeAttributesClassName"] = class.as_str().into();
                }
                patch(Kind::Claim, &claim.meta, "", json!({"spec": spec}))
            }
            Action::GrowPv { pv, size } => {
                let body = json!({"metadata": {"annotations": {GROWN_ANNOTATION: "true"}}, "spec": {"capacity": {"storage": size.to_string()}}});
                patch(Kind::PersistentVolume, &pv.meta, "", body)
            }
            Action::MarkNodePending { claim, size } => {
                let status = json!({"allocatedResources": {"storage": size.to_string()}, "allocatedResourceStatuses": {"storage": "NodeResizePending"}});
                patch(Kind::Claim, &claim.meta, "/status", json!({"status": status}))
            }
            Action::ProbeCopy { set } => Write { probe: terms.copy, ..create(terms.copy?, &set.meta.name) },
            Action::Create { set } => create(terms.copy?, &set.meta.name),
            Action::Delete { set, .. } => Write {
                kind: Kind::StatefulSet,
                method: Method::DELETE,
                target: format!("/{}", set.meta.name),
                media_type: JSON,
                // Without Orphan the pods go too. Without the UID a late call could hit the successor.
                body: json!({"propagationPolicy": "Orphan", "preconditions": {"uid": set.meta.uid, "resourceVersion": set.meta.version}}),
                probe: None,
            },
            Action::Retain { set } => patch(Kind::StatefulSet, &set.meta, "", policy("Retain")),
            Action::RestorePolicy { set } => patch(Kind::StatefulSet, &set.meta, "", policy("Delete")),
            Action::Disown { claim, set } => {
                let body = references(json!({"$patch": "delete", "uid": set.meta.uid}));
                Write { media_type: STRATEGIC, ..patch(Kind::Claim, &claim.meta, "", body) }
            }
            Action::Reown { claim, set } => {
                let Meta { name, uid, .. } = &set.meta;
                let owner = json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "name": name, "uid": uid, "controller": true, "blockOwnerDeletion": true});
                Write { media_type: STRATEGIC, ..patch(Kind::Claim, &claim.meta, "", references(owner)) }
            }
            // The controller writes a new set's status at once, so a version would only conflict.
            // The generation still shows an edit of the spec, whose ownership this would erase.
            Action::RestoreFields { set } => {
                let managers = match set.meta.generation {
                    1 => terms.copy?.managed_fields().clone(),
                    _ => terms.copy?.managed_fields_beside(terms.look.raw_sets.get(&set.meta.name)?),
                };
                let body = json!([
                    {"op": "test", "path": "/metadata/uid", "value": set.meta.uid},
                    {"op": "test", "path": "/metadata/generation", "value": set.meta.generation},
                    {"op": "add", "path": "/metadata/managedFields", "value": managers},
                ]);
                Write { media_type: OPERATIONS, body, ..patch(Kind::StatefulSet, &set.meta, "", Value::Null) }
            }
            Action::RestorePolicyManagers { set, managers } => {
                let fields = managed_fields(terms.look.raw_sets.get(&set.meta.name)?, managers);
                patch(Kind::StatefulSet, &set.meta, "", json!({"metadata": {"managedFields": fields}}))
            }
            Action::RestoreRevision { set, revision } => patch(
                Kind::StatefulSet,
                &set.meta,
                "/status",
                json!({"status": {"currentRevision": revision}}),
            ),
            Action::Raise(change) | Action::Pause(change) | Action::Unpause(change) => {
                let write = patch(self.kind_of(&change.definition)?, &change.resource.meta, "", Value::Null);
                Write { media_type: OPERATIONS, body: operations(change), ..write }
            }
            Action::FenceClaim { claim, on } => patch(Kind::Claim, &claim.meta, "", fence(on)),
            Action::FenceSet { set, on } => patch(Kind::StatefulSet, &set.meta, "", fence(on)),
            Action::FenceResource { definition, resource, on } => {
                patch(self.kind_of(definition)?, &resource.meta, "", fence(on))
            }
        })
    }

    fn kind_of(&self, definition: &Definition) -> Option<Kind> {
        self.owners.of(&definition.cluster("", "")).map(|(index, _)| Kind::Resource(index))
    }
}

/// The tools that apply the object, if there are any and it changes a size or the pause flag that goes with one.
fn sources_of_size(action: &Action) -> Option<&[Source]> {
    let meta = match action {
        Action::Request { claim, .. } => &claim.meta,
        Action::GrowPv { pv, .. } => &pv.meta,
        Action::Raise(change) | Action::Pause(change) | Action::Unpause(change) => &change.resource.meta,
        _ => return None,
    };
    (!meta.sources.is_empty()).then_some(&*meta.sources)
}

/// A merge patch that applies only to this version of this object.
fn patch(kind: Kind, object: &Meta, subresource: &str, mut body: Value) -> Write<'static> {
    body["metadata"]["uid"] = object.uid.clone().into();
    body["metadata"]["resourceVersion"] = object.version.0.clone().into();
    Write {
        kind,
        method: Method::PATCH,
        target: format!("/{}{subresource}", object.name),
        media_type: MERGE,
        body,
        probe: None,
    }
}

fn create(manifest: &Manifest, name: &str) -> Write<'static> {
    Write {
        kind: Kind::StatefulSet,
        method: Method::POST,
        target: String::new(),
        media_type: JSON,
        body: manifest.to_create(name),
        probe: None,
    }
}

/// A JSON patch of the size and the pause flag, and of nothing else.
fn operations(ResourcePatch { definition, resource, size, flag }: &ResourcePatch) -> Value {
    let mut operations =
        vec![json!({"op": "replace", "path": "/metadata/resourceVersion", "value": resource.meta.version})];
    operations.extend(
        size.iter().map(|(field, value)| json!({"op": "replace", "path": field.pointer, "value": value})),
    );
    if let Some((pause, flag)) = definition.pause.as_ref().zip(flag.as_ref()) {
        let step = |key: &String| format!("/{}", key.replace('~', "~0").replace('/', "~1"));
        let parent: String = pause.parent.iter().map(step).collect();
        let path = format!("{parent}{}", step(&pause.key));
        operations.push(match flag {
            None => json!({"op": "remove", "path": path}),
            Some(value) if resource.has_flag_parent => json!({"op": "add", "path": path, "value": value}),
            Some(value) => json!({"op": "add", "path": parent, "value": {&pause.key: value}}),
        });
    }
    operations.into()
}

pub(super) fn classify(error: &Error) -> Sent {
    let message = error.to_string();
    // These 422s are preconditions too: a JSON patch that no longer fits, and another object under the name.
    let outdated = ["rejected our request due to an error in our request", "metadata.uid: Invalid value"]
        .iter()
        .any(|text| message.contains(text));
    if error.has_code(404) || error.has_code(409) || (error.has_code(422) && outdated) {
        Sent::Conflict
    } else if error.is_definite() {
        Sent::Refused { kind: rejection(error, &message), message }
    } else {
        Sent::Unknown(message)
    }
}

/// A quota's 403 differs from any other only in its text. That text also holds names and whatever an
/// admission rule says, so only the words right after the API server's own opening count.
fn rejection(error: &Error, message: &str) -> Rejection {
    const LIMITS: [&str; 6] = [
        "exceeded quota: ",
        "failed quota: ",
        "status unknown for quota: ",
        "insufficient quota to ",
        "maximum storage usage per ",
        "minimum storage usage per ",
    ];
    let after_name = message.splitn(3, '"').nth(2).unwrap_or_default();
    let cause = after_name.strip_prefix(" is forbidden: ").unwrap_or_default().trim_start_matches('[');
    if LIMITS.iter().any(|words| cause.starts_with(words)) {
        Rejection::OverLimit
    } else if !error.has_code(422) {
        Rejection::Forbidden
    } else if after_name.starts_with(" is invalid: ")
        && after_name.contains("can not be less than previous value")
    {
        Rejection::CannotLower
    } else {
        Rejection::Invalid
    }
}
