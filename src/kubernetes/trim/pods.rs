//! The pods that mount claims.

use serde_json::Value;

use super::{
    json::{items, text, tight, time},
    meta::meta,
};
use crate::resize::objects::Pod;

pub fn pod(raw: &Value) -> Option<Pod> {
    let name = raw["metadata"]["name"].as_str()?;
    let claim = |volume: &Value| match volume["persistentVolumeClaim"]["claimName"].as_str() {
        Some(claim) => Some(claim.to_owned()),
        None => volume["ephemeral"].is_object().then(|| format!("{name}-{}", text(&volume["name"]))),
    };
    let claims = tight(items(&raw["spec"]["volumes"]).filter_map(claim));
    (!claims.is_empty()).then(|| Pod {
        meta: meta(raw),
        claims,
        read_only_claims: items(&raw["spec"]["volumes"])
            .filter(|volume| volume["persistentVolumeClaim"]["readOnly"] == true)
            .filter_map(claim)
            .collect(),
        unschedulable: items(&raw["status"]["conditions"])
            .find(|condition| condition["type"] == "PodScheduled" && condition["status"] == "False")
            .map(|condition| text(&condition["message"])),
        starting: raw["status"]["phase"] == "Pending",
        scheduled: raw["spec"]["nodeName"].is_string(),
        finished: matches!(raw["status"]["phase"].as_str(), Some("Succeeded" | "Failed")),
        adopted: items(&raw["metadata"]["managedFields"])
            .filter(|entry| !entry["fieldsV1"]["f:metadata"]["f:ownerReferences"].is_null())
            .filter_map(|entry| time(&entry["time"]))
            .max(),
    })
}
