//! The scheduler, and the kubelet's care of pods. No container ever runs.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{
    Key, Kind, NODE, Next, Outcome, PodMood, StandIns,
    claim::class_of,
    now,
    provisioner::{SELECTED_NODE, waits_for_consumer},
};
use crate::{
    Kubernetes, Port, bytes_at,
    kubernetes::{items, text},
};

pub(super) async fn register_node(kubernetes: &Kubernetes, kubelet: &Port) {
    let status = json!({
        "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": kubelet.number()}},
        "conditions": [{"type": "Ready", "status": "True"}],
    });
    kubernetes
        .create(json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": NODE}, "status": status}))
        .await;
}

/// The claims that a pod names, and whether it mounts each read-only.
pub(super) fn claims_of(pod: &Value) -> impl Iterator<Item = (Key, bool)> {
    items(&pod["spec"]["volumes"]).iter().filter_map(|volume| {
        let source = &volume["persistentVolumeClaim"];
        let key = Key::new(Kind::Claim, text(&pod["metadata"]["namespace"]), source["claimName"].as_str()?);
        Some((key, source["readOnly"] == true))
    })
}

impl StandIns {
    /// Each pod that has the claim mounted, and whether it is read-only there.
    pub(super) fn mounts(&self, claim: &Key) -> impl Iterator<Item = (Arc<Value>, bool)> {
        let users = self.users.lock().get(claim).cloned().unwrap_or_default();
        let pods = users.into_iter().filter_map(|pod| self.cached(&pod));
        pods.filter(|pod| pod["spec"]["nodeName"].is_string() && !has_ended(pod)).filter_map(move |pod| {
            let (_, read_only) = claims_of(&pod).find(|(key, _)| key == claim)?;
            Some((pod, read_only))
        })
    }

    pub(super) async fn run_pod(&self, key: &Key, pod: &Value) -> Outcome {
        let set = text(&pod["metadata"]["generateName"]).trim_end_matches('-');
        let mood = self.moods.lock().pod.get(&key.namespace, &key.name, set);
        if pod["metadata"]["deletionTimestamp"].is_string() {
            if matches!(mood, PodMood::StuckTerminating) || pod["metadata"]["deletionGracePeriodSeconds"] == 0
            {
                return Ok(Next::OnChange);
            }
            let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": pod["metadata"]["uid"]}});
            return self.send("DELETE", &key.path(), options).await;
        }
        if pod["spec"]["nodeName"].is_null() {
            return match mood {
                PodMood::Unschedulable => Ok(Next::OnChange),
                _ => self.schedule(key, pod).await,
            };
        }
        let ready = match mood {
            PodMood::Starting => return Ok(Next::OnChange),
            PodMood::CrashLooping => false,
            PodMood::CrashLoopingBelow(bytes) => claims_of(pod)
                .filter_map(|(claim, _)| self.cached(&claim))
                .any(|claim| bytes_at(&claim, "/status/capacity/storage") >= bytes),
            _ => true,
        };
        if has_ended(pod) || pod["status"]["containerStatuses"][0]["ready"] == ready {
            return Ok(Next::OnChange);
        }
        self.patch(&format!("{}/status", key.path()), pod, json!({"status": running(pod, ready)})).await
    }

    async fn schedule(&self, key: &Key, pod: &Value) -> Outcome {
        let mut all_bound = true;
        for (claim_key, _) in claims_of(pod) {
            let Some(claim) = self.cached(&claim_key) else { return Ok(Next::OnChange) };
            if claim["status"]["phase"] == "Bound" {
                continue;
            }
            all_bound = false;
            if waits_for_consumer(&claim, &self.class(class_of(&claim)).await?) {
                let patch = json!({"metadata": {"annotations": {SELECTED_NODE: NODE}}});
                self.patch(&claim_key.path(), &claim, patch).await?;
            }
        }
        if !all_bound {
            return Ok(Next::OnChange);
        }
        let binding =
            json!({"metadata": {"name": key.name, "uid": pod["metadata"]["uid"]}, "target": {"name": NODE}});
        self.send("POST", &format!("{}/binding", key.path()), binding).await
    }
}

fn has_ended(pod: &Value) -> bool {
    matches!(text(&pod["status"]["phase"]), "Succeeded" | "Failed")
}

fn running(pod: &Value, ready: bool) -> Value {
    let condition = |kind: &str, holds: bool| json!({"type": kind, "status": if holds { "True" } else { "False" }, "lastTransitionTime": now()});
    let state = match ready {
        true => json!({"running": {"startedAt": now()}}),
        false => json!({"waiting": {"reason": "CrashLoopBackOff"}}),
    };
    let containers = items(&pod["spec"]["containers"]).iter().map(|container| {
        json!({
            "name": container["name"], "image": container["image"], "imageID": "",
            "ready": ready, "restartCount": 0, "state": state,
        })
    });
    json!({
        "phase": "Running",
        "podIP": "127.0.0.1",
        "conditions": [condition("PodScheduled", true), condition("ContainersReady", ready), condition("Ready", ready)],
        "containerStatuses": containers.collect::<Value>(),
    })
}
