//! A bound claim as the resizer and the kubelet see it, and the writes that both make.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::{Value, json};

use super::{Key, Next, Outcome, StandIns, now};
use crate::{
    bytes_at,
    kubernetes::{items, text},
    quantity,
};

const RESIZE_CONDITIONS: [&str; 4] =
    ["Resizing", "FileSystemResizePending", "ControllerResizeError", "NodeResizeError"];

pub(super) struct Bound<'a> {
    pub key: &'a Key,
    pub object: &'a Value,
    pub volume: &'a Value,
    pub stand_ins: &'a StandIns,
}

/// The beta annotation wins over the spec, even when it is empty.
pub(super) fn class_of(claim: &Value) -> &str {
    let annotation = claim["metadata"]["annotations"]["volume.beta.kubernetes.io/storage-class"].as_str();
    annotation.unwrap_or(text(&claim["spec"]["storageClassName"]))
}

impl Bound<'_> {
    pub fn requested(&self) -> i64 {
        bytes_at(self.object, "/spec/resources/requests/storage")
    }

    pub fn capacity(&self) -> i64 {
        bytes_at(self.object, "/status/capacity/storage")
    }

    pub fn disk(&self) -> i64 {
        bytes_at(self.volume, "/spec/capacity/storage")
    }

    pub fn allocated(&self) -> Option<i64> {
        Some(bytes_at(self.object, "/status/allocatedResources/storage")).filter(|bytes| *bytes > 0)
    }

    /// Such as `NodeResizePending`, or empty.
    pub fn resize_status(&self) -> &str {
        text(&self.object["status"]["allocatedResourceStatuses"]["storage"])
    }

    /// A second request waits while the kubelet's step of the first is outstanding.
    pub fn is_resizers_turn(&self) -> bool {
        let stale_allocation = self.disk() >= self.requested()
            && self.resize_status().is_empty()
            && self.allocated().is_some_and(|allocated| allocated <= self.capacity());
        // With a stale allocation the real resizer asks for that old size again, which changes nothing.
        self.requested() > self.capacity() && !self.resize_status().starts_with("Node") && !stale_allocation
    }

    /// Merges `status` in, with exactly these resize conditions and their messages.
    pub async fn report(&self, mut status: Value, conditions: &[(&str, &str)]) -> Outcome {
        let old = items(&self.object["status"]["conditions"]);
        let others = old.iter().filter(|it| !RESIZE_CONDITIONS.contains(&text(&it["type"]))).cloned();
        let ours = conditions.iter().map(|(kind, message)| {
            let same = old.iter().find(|it| it["type"] == *kind && text(&it["message"]) == *message).cloned();
            same.unwrap_or_else(
                || json!({"type": kind, "status": "True", "message": message, "lastTransitionTime": now()}),
            )
        });
        status["conditions"] = others.chain(ours).collect();
        self.stand_ins
            .patch(&format!("{}/status", self.key.path()), self.object, json!({"status": status}))
            .await
    }

    /// Like [`Self::report`], but the other resize conditions stay, as they do within one attempt.
    pub async fn report_also(&self, status: Value, conditions: &[(&str, &str)]) -> Outcome {
        let old = self.conditions().filter(|(kind, _)| conditions.iter().all(|(new, _)| new != kind));
        self.report(status, &old.chain(conditions.iter().copied()).collect::<Vec<_>>()).await
    }

    /// Its resize conditions and their messages.
    pub fn conditions(&self) -> impl Iterator<Item = (&str, &str)> {
        let all = items(&self.object["status"]["conditions"]).iter();
        all.map(|it| (text(&it["type"]), text(&it["message"])))
            .filter(|(kind, _)| RESIZE_CONDITIONS.contains(kind))
    }

    pub fn has_condition(&self, wanted: &str) -> bool {
        self.conditions().any(|(kind, _)| kind == wanted)
    }

    pub async fn finish(&self, capacity: i64) -> Outcome {
        self.report(
            json!({"capacity": {"storage": quantity(capacity)}, "allocatedResourceStatuses": null}),
            &[],
        )
        .await
    }

    /// Records a `VolumeResizeFailed` event on the claim or on a pod, once for each message and size.
    pub async fn warn(&self, kind: &str, about: &Value, message: &str) -> Outcome {
        let namespace = &self.key.namespace;
        let (name, uid) = (text(&about["metadata"]["name"]), text(&about["metadata"]["uid"]));
        let mut hasher = DefaultHasher::new();
        (uid, message, self.requested()).hash(&mut hasher);
        let event = json!({
            "metadata": {"name": format!("{name}.{:x}", hasher.finish())},
            "involvedObject": {"apiVersion": "v1", "kind": kind, "namespace": namespace, "name": name, "uid": uid},
            "type": "Warning",
            "reason": "VolumeResizeFailed",
            "message": message,
            "source": {"component": if kind == "Pod" { "kubelet" } else { "external-resizer" }},
            "firstTimestamp": now(),
            "lastTimestamp": now(),
            "count": 1,
        });
        match self.stand_ins.send("POST", &format!("/api/v1/namespaces/{namespace}/events"), event).await {
            Err(kube::Error::Api(status)) if status.code == 409 => Ok(Next::OnChange),
            outcome => outcome,
        }
    }
}

pub(super) fn resize_status(status: &str) -> Value {
    json!({"allocatedResourceStatuses": {"storage": status}})
}
