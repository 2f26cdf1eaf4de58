//! What the service asked of Kubernetes, from the API server's audit log.

use std::{fmt, path::Path};

use serde_json::{Value, json};

use crate::{Kubernetes, eventually, identity::USER_PREFIX};

pub(crate) const LOG: &str = "audit.log";
const WRITES: [&str; 5] = ["create", "update", "patch", "delete", "deletecollection"];

/// One request to the API server.
#[derive(Clone, Debug)]
pub struct Call {
    /// Such as `get`, `watch` or `patch`.
    pub verb: String,
    /// Such as `statefulsets` or `persistentvolumeclaims/status`.
    pub resource: String,
    /// Empty for a cluster-scoped resource.
    pub namespace: String,
    pub name: String,
    pub dry_run: bool,
    /// The HTTP status of the answer.
    pub code: u64,
    /// What a write sent.
    pub body: Value,
}

impl Call {
    /// Whether it tried to change something, successfully or not.
    pub fn is_write(&self) -> bool {
        WRITES.contains(&self.verb.as_str()) && !self.dry_run
    }
}

/// Prints `VERB RESOURCE NAME`.
impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {} {}", self.verb, self.resource, self.name)
    }
}

pub(crate) fn policy() -> Value {
    json!({
        "apiVersion": "audit.k8s.io/v1",
        "kind": "Policy",
        "omitStages": ["RequestReceived", "ResponseStarted"],
        "rules": [
            {"level": "Metadata", "nonResourceURLs": ["/marker/*"]},
            {"level": "None", "userGroups": ["system:masters"]},
            {"level": "Request", "verbs": WRITES},
            {"level": "Metadata"},
        ],
    })
}

/// The finished calls of the service whose record contains `text`.
pub(crate) async fn calls(log: &Path, admin: &Kubernetes, text: &str) -> Vec<Call> {
    // A call is logged after it is answered. Once a later one shows, the earlier ones have had their time.
    let marker = format!("/marker/{}", uuid::Uuid::new_v4());
    let _ = admin.request("GET", &marker, None).await;
    let log = eventually("the audit log to catch up", || async {
        let log = tokio::fs::read(log).await.expect("reading the audit log");
        Some(String::from_utf8_lossy(&log).into_owned()).filter(|log| log.contains(&marker))
    })
    .await;
    let records =
        log.lines().filter(|line| line.contains(text)).filter_map(|line| serde_json::from_str(line).ok());
    records
        .filter(|record: &Value| {
            record["user"]["username"].as_str().is_some_and(|user| user.starts_with(USER_PREFIX))
        })
        .map(call)
        .collect()
}

fn call(mut record: Value) -> Call {
    let body = record["requestObject"].take();
    let text = |pointer| record.pointer(pointer).and_then(Value::as_str).unwrap_or_default().to_owned();
    let resource = [text("/objectRef/resource"), text("/objectRef/subresource")].join("/");
    Call {
        verb: text("/verb"),
        resource: resource.trim_end_matches('/').into(),
        namespace: text("/objectRef/namespace"),
        name: text("/objectRef/name"),
        dry_run: text("/requestURI").contains("dryRun=All") || body["dryRun"].is_array(),
        code: record["responseStatus"]["code"].as_u64().unwrap_or(0),
        body,
    }
}
