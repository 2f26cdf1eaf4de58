//! Reads what a resize needs out of raw objects. Nothing here fails: what is missing or odd reads as empty.

use jiff::Timestamp;
use serde_json::Value;

use super::{FENCE_ANNOTATION, FIELD_MANAGER, GROWN_ANNOTATION};
use crate::resize::{
    inventory::{Kind, Object},
    objects::{
        Claim, Labels, LimitRange, Meta, OwnerRef, PersistentVolume, Pod, Quota, QuotaLimit, QuotaScope,
        ResizeStatus, Source, StatefulSet, StorageClass, Template, Version, Warning,
    },
    owners::{Owners, scalar},
    size::Size,
};

pub const POLICY: &str = "persistentVolumeClaimRetentionPolicy";

/// `None` for an object that no resize cares about.
pub fn object(kind: Kind, raw: &Value, owners: &Owners) -> Option<Object> {
    Some(match kind {
        Kind::StatefulSet => stateful_set(raw).into(),
        Kind::Claim => claim(raw).into(),
        Kind::Pod => pod(raw)?.into(),
        Kind::Warning => warning(raw)?.into(),
        Kind::Quota => quota(raw)?.into(),
        Kind::LimitRange => limit_range(raw)?.into(),
        Kind::PersistentVolume => persistent_volume(raw).into(),
        Kind::StorageClass => storage_class(raw).into(),
        Kind::Resource(index) => owners.get(index)?.read(meta(raw), raw).into(),
    })
}

pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

pub fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

/// `collect` leaves room for four, and most of these lists hold one.
fn tight<T>(items: impl Iterator<Item = T>) -> Vec<T> {
    let mut all = Vec::new();
    for item in items {
        all.reserve_exact(1);
        all.push(item);
    }
    all
}

fn size(value: &Value) -> Option<Size> {
    Size::from_quantity(&scalar(value)?)
}

fn count(value: &Value) -> Option<u32> {
    value.as_u64()?.try_into().ok()
}

fn time(value: &Value) -> Option<Timestamp> {
    value.as_str()?.parse().ok()
}

fn labels(value: &Value) -> Labels {
    value
        .as_object()
        .into_iter()
        .flatten()
        .map(|(key, value)| (&**key, value.as_str().unwrap_or_default()))
        .collect()
}

/// The name and version alone, for the kinds that are numerous and never owned or selected.
pub fn brief_meta(raw: &Value) -> Meta {
    let meta = &raw["metadata"];
    Meta {
        name: text(&meta["name"]),
        uid: text(&meta["uid"]),
        version: Version(text(&meta["resourceVersion"])),
        ..Meta::default()
    }
}

pub fn meta(raw: &Value) -> Meta {
    let meta = &raw["metadata"];
    let owner = |owner: &Value| OwnerRef {
        group: owner["apiVersion"]
            .as_str()
            .and_then(|version| version.split_once('/'))
            .map_or("", |(group, _)| group)
            .into(),
        kind: text(&owner["kind"]),
        name: text(&owner["name"]),
        uid: text(&owner["uid"]),
        controller: owner["controller"] == true,
    };
    Meta {
        generation: meta["generation"].as_i64().unwrap_or(0),
        created: time(&meta["creationTimestamp"]),
        labels: labels(&meta["labels"]),
        owners: tight(items(&meta["ownerReferences"]).map(owner)),
        deleting: !meta["deletionTimestamp"].is_null(),
        source: source(meta),
        fenced: !meta["annotations"][FENCE_ANNOTATION].is_null(),
        ..brief_meta(raw)
    }
}

fn source(meta: &Value) -> Option<Source> {
    let has = |map: &str, key: &str| !meta[map][key].is_null();
    let managed_by = |names: &[&str]| {
        items(&meta["managedFields"]).any(|entry| names.iter().any(|name| entry["manager"] == *name))
    };
    if has("annotations", "argocd.argoproj.io/tracking-id")
        || has("labels", "argocd.argoproj.io/instance")
        || managed_by(&["argocd-controller", "argocd-application-controller"])
    {
        Some(Source::ArgoCd)
    } else if has("labels", "kustomize.toolkit.fluxcd.io/name")
        || has("labels", "helm.toolkit.fluxcd.io/name")
        || managed_by(&["kustomize-controller", "helm-controller"])
    {
        Some(Source::Flux)
    } else {
        (has("annotations", "meta.helm.sh/release-name")
            || meta["labels"]["app.kubernetes.io/managed-by"] == "Helm")
            .then_some(Source::Helm)
    }
}

/// Whether a `managedFields` entry records a write of ours to the object itself.
pub fn is_our_entry(entry: &Value) -> bool {
    entry["manager"] == FIELD_MANAGER && entry["subresource"].is_null()
}

fn stateful_set(raw: &Value) -> StatefulSet {
    let (metadata, spec, status) = (&raw["metadata"], &raw["spec"], &raw["status"]);
    let template = |template: &Value| Template {
        name: text(&template["metadata"]["name"]),
        size: size(&template["spec"]["resources"]["requests"]["storage"]).unwrap_or_default(),
    };
    let policy = format!("f:{POLICY}");
    let owns_policy = |entry: &&Value| !entry["fieldsV1"]["f:spec"][&policy]["f:whenDeleted"].is_null();
    let keeps = |map: &str| {
        metadata[map]["headroom.io/keep-statefulset"].as_str().is_some_and(|value| value != "false")
    };
    let strategy = &spec["updateStrategy"];
    StatefulSet {
        meta: meta(raw),
        replicas: count(&spec["replicas"]).unwrap_or(1),
        first_ordinal: count(&spec["ordinals"]["start"]).unwrap_or(0),
        selector: labels(&spec["selector"]["matchLabels"]),
        templates: tight(items(&spec["volumeClaimTemplates"]).map(template)),
        deletes_claims: spec[POLICY]["whenDeleted"] == "Delete",
        retention_managers: items(&metadata["managedFields"])
            .filter(owns_policy)
            .map(|entry| text(&entry["manager"]))
            .collect(),
        policy_by_others: items(&metadata["managedFields"])
            .filter(owns_policy)
            .any(|entry| !is_our_entry(entry)),
        written_by_us: items(&metadata["managedFields"]).any(is_our_entry),
        keep: keeps("annotations") || keeps("labels"),
        finalizers: items(&metadata["finalizers"]).map(text).collect(),
        partition: (strategy["type"] != "OnDelete")
            .then(|| count(&strategy["rollingUpdate"]["partition"]).unwrap_or(0)),
        observed_generation: status["observedGeneration"].as_i64().unwrap_or(0),
        current_revision: text(&status["currentRevision"]),
        update_revision: text(&status["updateRevision"]),
        updated_replicas: count(&status["updatedReplicas"]).unwrap_or(0),
    }
}

fn claim(raw: &Value) -> Claim {
    let (spec, status) = (&raw["spec"], &raw["status"]);
    let condition = |types: &[&str]| {
        items(&status["conditions"]).find(|condition| {
            condition["status"] == "True" && types.iter().any(|name| condition["type"] == *name)
        })
    };
    let annotated = raw["metadata"]["annotations"]["volume.beta.kubernetes.io/storage-class"].as_str();
    let attributes_classes = [
        &spec["volumeAttributesClassName"],
        &status["currentVolumeAttributesClassName"],
        &status["modifyVolumeStatus"]["targetVolumeAttributesClassName"],
    ];
    Claim {
        meta: meta(raw),
        attributes_classes: attributes_classes
            .into_iter()
            .map(text)
            .filter(|name| !name.is_empty())
            .collect(),
        class: annotated.or(spec["storageClassName"].as_str()).map(String::from),
        bound_to: (status["phase"] == "Bound").then(|| text(&spec["volumeName"])),
        block: spec["volumeMode"] == "Block",
        requested: size(&spec["resources"]["requests"]["storage"]).unwrap_or_default(),
        capacity: size(&status["capacity"]["storage"]).unwrap_or_default(),
        allocated: size(&status["allocatedResources"]["storage"]),
        status: match status["allocatedResourceStatuses"]["storage"].as_str().unwrap_or_default() {
            "ControllerResizeInProgress" => ResizeStatus::Controller,
            "NodeResizePending" | "NodeResizeInProgress" => ResizeStatus::Node,
            // Until 1.30 these ended in Failed.
            "ControllerResizeInfeasible"
            | "NodeResizeInfeasible"
            | "ControllerResizeFailed"
            | "NodeResizeFailed" => ResizeStatus::Infeasible,
            _ => ResizeStatus::None,
        },
        resizing: condition(&["Resizing", "FileSystemResizePending"]).is_some(),
        error: condition(&["ControllerResizeError", "NodeResizeError"])
            .map(|condition| text(&condition["message"])),
    }
}

fn pod(raw: &Value) -> Option<Pod> {
    let name = raw["metadata"]["name"].as_str()?;
    let claim = |volume: &Value| match volume["persistentVolumeClaim"]["claimName"].as_str() {
        Some(claim) => Some(claim.to_owned()),
        None => volume["ephemeral"].is_object().then(|| format!("{name}-{}", text(&volume["name"]))),
    };
    let claims = tight(items(&raw["spec"]["volumes"]).filter_map(claim));
    (!claims.is_empty()).then(|| Pod {
        meta: meta(raw),
        claims,
        scheduled: raw["spec"]["nodeName"].is_string(),
        finished: matches!(raw["status"]["phase"].as_str(), Some("Succeeded" | "Failed")),
        adopted: items(&raw["metadata"]["managedFields"])
            .filter(|entry| !entry["fieldsV1"]["f:metadata"]["f:ownerReferences"].is_null())
            .filter_map(|entry| time(&entry["time"]))
            .max(),
    })
}

fn warning(raw: &Value) -> Option<Warning> {
    let times = [
        &raw["lastTimestamp"],
        &raw["series"]["lastObservedTime"],
        &raw["eventTime"],
        &raw["metadata"]["creationTimestamp"],
    ];
    matches!(raw["reason"].as_str(), Some("VolumeResizeFailed" | "FileSystemResizeFailed")).then(|| Warning {
        meta: brief_meta(raw),
        claim: text(&raw["involvedObject"]["name"]),
        time: times.into_iter().filter_map(time).max(),
        message: text(&raw["message"]),
    })
}

fn quota(raw: &Value) -> Option<Quota> {
    let spec = &raw["spec"];
    // Every other scope is about pods, and so covers no claim.
    let scope = |name: &Value, term: &Value| {
        (name == "VolumeAttributesClass").then(|| QuotaScope {
            classes: items(&term["values"]).map(text).collect(),
            negated: matches!(term["operator"].as_str(), Some("NotIn" | "DoesNotExist")),
        })
    };
    let named = items(&spec["scopes"]).map(|name| scope(name, &Value::Null));
    let selected =
        items(&spec["scopeSelector"]["matchExpressions"]).map(|term| scope(&term["scopeName"], term));
    let scopes = named.chain(selected).collect::<Option<_>>()?;
    let limit = |(key, hard): (&String, &Value)| {
        let class = match key.strip_suffix("requests.storage")? {
            "" => None,
            prefix => Some(prefix.strip_suffix(".storageclass.storage.k8s.io/")?.to_owned()),
        };
        Some(QuotaLimit {
            class,
            hard: size(hard)?,
            used: size(&raw["status"]["used"][key]).unwrap_or_default(),
        })
    };
    let limits: Vec<_> = spec["hard"].as_object()?.iter().filter_map(limit).collect();
    (!limits.is_empty()).then(|| Quota { meta: brief_meta(raw), limits, scopes })
}

fn limit_range(raw: &Value) -> Option<LimitRange> {
    let limit = items(&raw["spec"]["limits"]).find(|limit| limit["type"] == "PersistentVolumeClaim")?;
    Some(LimitRange {
        meta: brief_meta(raw),
        min: size(&limit["min"]["storage"]),
        max: size(&limit["max"]["storage"]),
    })
}

fn persistent_volume(raw: &Value) -> PersistentVolume {
    let spec = &raw["spec"];
    let (driver, handle) = if spec["csi"].is_object() {
        (text(&spec["csi"]["driver"]), &spec["csi"]["volumeHandle"])
    } else if spec["awsElasticBlockStore"].is_object() {
        (PersistentVolume::IN_TREE_EBS.into(), &spec["awsElasticBlockStore"]["volumeID"])
    } else {
        let other = ["capacity", "claimRef", "nodeAffinity"];
        let source = spec
            .as_object()
            .into_iter()
            .flatten()
            .find(|(key, value)| value.is_object() && !other.contains(&key.as_str()));
        source.map_or((String::new(), &Value::Null), |(plugin, source)| (plugin.clone(), &source["volumeID"]))
    };
    let claim = &spec["claimRef"];
    PersistentVolume {
        meta: brief_meta(raw),
        capacity: size(&spec["capacity"]["storage"]).unwrap_or_default(),
        driver,
        handle: text(handle),
        claim: claim.is_object().then(|| (text(&claim["namespace"]), text(&claim["name"]))),
        grown_directly: !raw["metadata"]["annotations"][GROWN_ANNOTATION].is_null(),
    }
}

fn storage_class(raw: &Value) -> StorageClass {
    let disk_type =
        raw["parameters"].as_object().into_iter().flatten().find(|(key, _)| key.eq_ignore_ascii_case("type"));
    StorageClass {
        meta: brief_meta(raw),
        expandable: raw["allowVolumeExpansion"] == true,
        disk_type: disk_type.map(|(_, value)| text(value)),
    }
}
