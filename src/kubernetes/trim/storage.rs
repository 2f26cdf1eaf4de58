//! Claims, their PVs and their classes.

use serde_json::Value;

use super::{
    json::{items, size, text, time},
    meta::{brief_meta, meta},
    problems,
};
use crate::{
    kubernetes::GROWN_ANNOTATION,
    resize::objects::{Attributes, Autoscaler, Backing, Claim, PersistentVolume, ResizeStatus, StorageClass},
};

pub fn claim(raw: &Value) -> Claim {
    let (spec, status) = (&raw["spec"], &raw["status"]);
    let conditions = || items(&status["conditions"]).filter(|condition| condition["status"] == "True");
    let condition = |name: &str| conditions().find(|condition| condition["type"] == name);
    let (resizing, filesystem_pending) = (condition("Resizing"), condition("FileSystemResizePending"));
    let annotated = raw["metadata"]["annotations"]["volume.beta.kubernetes.io/storage-class"].as_str();
    let attributes = Attributes {
        wanted: text(&spec["volumeAttributesClassName"]),
        current: text(&status["currentVolumeAttributesClassName"]),
        in_progress: text(&status["modifyVolumeStatus"]["targetVolumeAttributesClassName"]),
        infeasible: status["modifyVolumeStatus"]["status"] == "Infeasible",
    };
    Claim {
        meta: meta(raw),
        attributes: (attributes != Attributes::default()).then(|| Box::new(attributes)),
        class: annotated.or(spec["storageClassName"].as_str()).map(String::from),
        bound_to: (status["phase"] == "Bound").then(|| text(&spec["volumeName"])),
        set_aside: false,
        autoscaler: autoscaler(&raw["metadata"]["annotations"]),
        block: spec["volumeMode"] == "Block",
        requested: size(&spec["resources"]["requests"]["storage"]).unwrap_or_default(),
        capacity: size(&status["capacity"]["storage"]).unwrap_or_default(),
        capacity_time: items(&raw["metadata"]["managedFields"])
            .filter(|entry| !entry["fieldsV1"]["f:status"]["f:capacity"]["f:storage"].is_null())
            .filter_map(|entry| time(&entry["time"]))
            .max(),
        allocated: size(&status["allocatedResources"]["storage"]),
        status: match status["allocatedResourceStatuses"]["storage"].as_str().unwrap_or_default() {
            "ControllerResizeInProgress" => ResizeStatus::Controller,
            "NodeResizePending" | "NodeResizeInProgress" => ResizeStatus::Node,
            // Until 1.30 these ended in Failed.
            "ControllerResizeInfeasible" | "ControllerResizeFailed" => ResizeStatus::Infeasible,
            "NodeResizeInfeasible" | "NodeResizeFailed" => ResizeStatus::NodeInfeasible,
            _ => ResizeStatus::None,
        },
        resizing: resizing.is_some(),
        filesystem_pending: filesystem_pending.is_some(),
        resizing_since: resizing
            .into_iter()
            .chain(filesystem_pending)
            .filter_map(|it| time(&it["lastTransitionTime"]))
            .max(),
        errors: conditions().filter_map(problems::of_condition).chain(problems::of_lost_claim(raw)).collect(),
    }
}

fn autoscaler(annotations: &Value) -> Option<Autoscaler> {
    let mut keys = annotations.as_object()?.keys();
    if size(&annotations[Autoscaler::STORAGE_LIMIT]).is_some_and(|limit| limit.bytes() > 0) {
        Some(Autoscaler::PvcAutoresizer)
    } else if annotations["pvc.autoscaling.gardener.cloud/is-enabled"] == "true"
        || annotations["pvc.autoscaling.gardener.cloud/prev-size"].is_string()
    {
        Some(Autoscaler::Gardener)
    } else if keys.any(|key| key.starts_with("volume.autoscaler.kubernetes.io/")) {
        let is_ignored =
            text(&annotations["volume.autoscaler.kubernetes.io/ignore"]).eq_ignore_ascii_case("true");
        (!is_ignored).then_some(Autoscaler::DevOpsNirvana)
    } else {
        None
    }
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
        backing: backing(&driver),
        retained: spec["persistentVolumeReclaimPolicy"] == "Retain",
        driver,
        handle: text(handle),
        claim: claim.is_object().then(|| (text(&claim["namespace"]), text(&claim["name"]))),
        grown_directly: !raw["metadata"]["annotations"][GROWN_ANNOTATION].is_null(),
    }
}

/// Takes a CSI driver's name, or the field of an in-tree volume source. The in-tree sources that are not
/// listed are migrated to a CSI driver, or have a plugin that can expand.
fn backing(driver: &str) -> Backing {
    match driver {
        "hostPath" | "nfs" | "cephfs" | "glusterfs" | "quobyte" => Backing::Sizeless,
        "efs.csi.aws.com" | "s3.csi.aws.com" | "gcsfuse.csi.storage.gke.io" => Backing::Sizeless,
        "local" | "iscsi" | "fc" | "flocker" | "photonPersistentDisk" | "scaleIO" | "storageos" => {
            Backing::Static
        }
        _ => Backing::Growable,
    }
}

pub fn storage_class(raw: &Value) -> StorageClass {
    let disk_type =
        raw["parameters"].as_object().into_iter().flatten().find(|(key, _)| key.eq_ignore_ascii_case("type"));
    StorageClass {
        meta: brief_meta(raw),
        expandable: raw["allowVolumeExpansion"] == true,
        disk_type: disk_type.map(|(_, value)| text(value)),
        autoresizer_off: raw["metadata"]["annotations"][Autoscaler::ENABLED] == "false",
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_verdict_is_read_in_the_spelling_of_every_kubernetes_and_an_unknown_status_is_none() {
        for (status, expected) in [
            ("ControllerResizeFailed", ResizeStatus::Infeasible),
            ("ControllerResizeInfeasible", ResizeStatus::Infeasible),
            ("NodeResizeFailed", ResizeStatus::NodeInfeasible),
            ("NodeResizeInfeasible", ResizeStatus::NodeInfeasible),
            ("SomethingNew", ResizeStatus::None),
        ] {
            let raw = json!({"status": {"allocatedResourceStatuses": {"storage": status}}});
            assert_eq!(claim(&raw).status, expected, "{status}");
        }
    }
}
