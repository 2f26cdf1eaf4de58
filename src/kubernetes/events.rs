//! Kubernetes Events on a cluster's owner. They are a courtesy: nothing depends on them.

use std::time::Duration;

use http::Method;
use jiff::Timestamp;
use serde_json::json;

use super::{FIELD_MANAGER, Kubernetes, api::Call};
use crate::resize::{cluster::ClusterRef, inventory::Kind, plan::Plan};

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum Milestone {
    Started,
    Succeeded,
    Failed,
}

pub struct Event {
    pub about: ClusterRef,
    pub name: String,
    pub is_warning: bool,
    pub reason: String,
    pub message: String,
}

impl Kubernetes {
    pub async fn announce(&self, plan: &Plan, milestone: Milestone) {
        let intent = &plan.intent;
        let what = match (intent.size, &intent.attributes_class) {
            (None, None) => format!("the EBS settings of volume {}", intent.volume),
            _ => format!("volume {} to {}", intent.volume, intent.changes()),
        };
        let message = match (milestone, &plan.progress.error) {
            (Milestone::Started, _) => {
                format!("Plan {} is changing {what}, for {}", plan.id, plan.requested_by)
            }
            (_, None) => format!("Plan {} changed {what}", plan.id),
            (_, Some(error)) => {
                format!("Plan {} could not change {what}: {}: {}", plan.id, error.reason, error.message)
            }
        };
        let event = Event {
            about: intent.cluster.clone(),
            // A fixed name makes a repeat after a crash a harmless conflict.
            name: format!("headroom-{}-{}", plan.id, milestone.to_string().to_lowercase()),
            is_warning: milestone == Milestone::Failed,
            reason: format!("Resize{milestone}"),
            message,
        };
        self.write_event(event).await;
    }

    pub async fn write_event(&self, Event { about, name, is_warning, reason, message }: Event) {
        let id = &about;
        let kind = self.kind_of_cluster(id).unwrap_or(Kind::Claim);
        let uid = self.cache.world(&id.namespace, &[], |world| {
            world.local.object(kind, &id.name).map(|owner| owner.meta().uid.clone())
        });
        let now = Timestamp::now().strftime("%FT%TZ").to_string();
        let event = json!({
            "metadata": {"name": name},
            "involvedObject": {
                "apiVersion": self.kinds.get(kind).map(|resource| resource.api_version),
                "kind": id.kind, "namespace": id.namespace, "name": id.name, "uid": uid,
            },
            "type": if is_warning { "Warning" } else { "Normal" },
            "reason": reason,
            "message": message.chars().take(1000).collect::<String>(),
            "source": {"component": FIELD_MANAGER},
            "firstTimestamp": now, "lastTimestamp": now, "count": 1,
        });
        let path = format!("/api/v1/namespaces/{}/events?fieldManager={FIELD_MANAGER}", id.namespace);
        let call = Call {
            verb: "event",
            method: Method::POST,
            path,
            body: Some(("application/json", event)),
            deadline: Duration::from_secs(3),
        };
        match self.api.call_aside(call).await {
            Err(error) if !error.has_code(409) => tracing::warn!(%error, "cannot write an Event"),
            _ => {}
        }
    }
}
