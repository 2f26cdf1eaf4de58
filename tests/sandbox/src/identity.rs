//! Who the service is to Kubernetes: the Helm chart's own ServiceAccount, with the role that the
//! chart gives for the service's flags. So every test also shows that the role is enough.

use std::{collections::HashMap, sync::Arc};

use serde_json::{Value, json};
use tokio::sync::Mutex;

use crate::{ControlPlane, Output, StatefulSet, kubernetes::text, process::Enclosure, tool, until};

/// The chart's directory.
pub const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../deploy/helm/headroom");
/// How the name of each of the service's identities begins.
pub(crate) const USER_PREFIX: &str = "system:serviceaccount:headroom";

/// A ServiceAccount that the service runs as.
#[derive(Clone)]
pub struct Identity {
    /// Its name in the audit log.
    pub user: String,
    pub token: String,
}

/// One identity for each set of chart values, made when it is first asked for.
pub(crate) struct Identities {
    enclosure: Arc<Enclosure>,
    made: Mutex<HashMap<String, Identity>>,
}

impl Identities {
    pub fn new(enclosure: Arc<Enclosure>) -> Self {
        Self { enclosure, made: Mutex::default() }
    }

    pub async fn get(&self, control_plane: &ControlPlane, values: &Value) -> Identity {
        let mut made = self.made.lock().await;
        if let Some(identity) = made.get(&values.to_string()) {
            return identity.clone();
        }
        let namespace = if made.is_empty() { "headroom".into() } else { format!("headroom-{}", made.len()) };
        let admin = control_plane.connect(control_plane.token("admin"), &namespace).await;
        admin.create(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}})).await;
        for object in self.render(&namespace, values).await {
            admin.create(object).await;
        }

        let user = format!("system:serviceaccount:{namespace}:headroom");
        let review = json!({
            "apiVersion": "authorization.k8s.io/v1",
            "kind": "SubjectAccessReview",
            "spec": {"user": user, "resourceAttributes": {"verb": "list", "resource": "persistentvolumes"}},
        });
        until("the role to take effect", || async {
            admin.create(review.clone()).await["status"]["allowed"] == true
        })
        .await;
        if is_guarded(values) {
            let served = values["namespaces"][0].as_str().unwrap_or(&namespace);
            let path = format!("/apis/apps/v1/namespaces/{served}/statefulsets?dryRun=All");
            let probe = Value::from(StatefulSet::new("probe").annotation("headroom.io/guard-probe", "true"));
            until("the delete guard to take effect", || async {
                let answer = admin.request("POST", &path, Some(&probe)).await;
                matches!(answer, Err(kube::Error::Api(status)) if status.code == 403)
            })
            .await;
        }
        let identity = Identity { user, token: admin.token_for("headroom").await };
        made.insert(values.to_string(), identity.clone());
        identity
    }

    async fn render(&self, namespace: &str, values: &Value) -> Vec<Value> {
        let mut helm = self.enclosure.command(tool("helm").await);
        helm.args(["template", CHART, "--show-only=templates/identity.yaml", "--kube-version=1.34.0"]);
        if is_guarded(values) {
            helm.arg("--show-only=templates/guard.yaml");
        }
        // With a certificate from elsewhere, Helm spends no time on keys.
        helm.args(["--namespace", namespace, "--set=tls.source=secret,tls.secretName=unused,tls.ca=unused"]);
        helm.arg("--set-json").arg(values.to_string());
        objects(&Output::of(helm).await.ok())
    }
}

/// The guard covers every namespace, so a test of its absence needs a sandbox of its own.
fn is_guarded(values: &Value) -> bool {
    values["deleteGuard"] != false && values["replaceStatefulSets"] != false
}

/// The objects in what Helm printed.
pub fn objects(yaml: &str) -> Vec<Value> {
    let mut documents: Vec<Value> = serde_saphyr::from_multiple(yaml).expect("Helm prints YAML");
    documents.retain(|document| !text(&document["kind"]).is_empty());
    documents
}
