//! Claims, their PVs and classes, and what Kubernetes reports about resizing them.

use serde_json::Value;

use super::{
    json::{items, size, text, time},
    meta::{brief_meta, meta},
};
use crate::{
    kubernetes::GROWN_ANNOTATION,
    resize::objects::{Claim, PersistentVolume, ResizeStatus, StorageClass, Warning},
};

pub fn claim(raw: &Value) -> Claim {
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
        set_aside: false,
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

pub fn warning(raw: &Value) -> Option<Warning> {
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

pub fn persistent_volume(raw: &Value) -> PersistentVolume {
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

pub fn storage_class(raw: &Value) -> StorageClass {
    let disk_type =
        raw["parameters"].as_object().into_iter().flatten().find(|(key, _)| key.eq_ignore_ascii_case("type"));
    StorageClass {
        meta: brief_meta(raw),
        expandable: raw["allowVolumeExpansion"] == true,
        disk_type: disk_type.map(|(_, value)| text(value)),
    }
}
