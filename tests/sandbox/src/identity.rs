//! Who the service is to Kubernetes.

use serde_json::json;

use crate::ControlPlane;

/// The ServiceAccount that the service runs as.
pub struct Identity {
    /// Its name in the audit log.
    pub user: String,
    pub token: String,
}

/// Creates the ServiceAccount and gives it its rights.
pub(crate) async fn create(control_plane: &ControlPlane) -> Identity {
    let admin = control_plane.connect(control_plane.token("admin"), "headroom").await;
    admin.create(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "headroom"}})).await;
    admin
        .create(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "headroom"}}))
        .await;
    admin
        .create(json!({
            "apiVersion": "rbac.authorization.k8s.io/v1",
            "kind": "ClusterRoleBinding",
            "metadata": {"name": "headroom"},
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"},
            "subjects": [{"kind": "ServiceAccount", "namespace": "headroom", "name": "headroom"}],
        }))
        .await;
    Identity {
        user: "system:serviceaccount:headroom:headroom".into(),
        token: admin.token_for("headroom").await,
    }
}
