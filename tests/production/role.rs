//! What the service's own role cannot do. Every other test shows what it can.

use sandbox::{GI, Scenario};
use serde_json::{Value, json};

use crate::{HEADROOM, callers::allowed, scenario};

/// Reads `VERB RESOURCE[.GROUP][/SUBRESOURCE] [NAME]`.
pub fn attributes(namespace: &str, right: &str) -> Value {
    let words: Vec<_> = right.split(' ').collect();
    let (resource, subresource) = words[1].split_once('/').unwrap_or((words[1], ""));
    let (resource, group) = resource.split_once('.').unwrap_or((resource, ""));
    json!({"namespace": namespace, "verb": words[0], "group": group, "resource": resource, "subresource": subresource, "name": words.get(2)})
}

async fn may(s: &Scenario, values: &Value, right: &str) -> bool {
    let user = s.sandbox.identity_for(values).await.user;
    allowed(s, json!({"user": user, "resourceAttributes": attributes(s.namespace(), right)})).await
}

#[tokio::test]
async fn no_mode_can_delete_data_or_pods_run_commands_or_read_secrets() {
    let s = Scenario::new(HEADROOM).await;
    for values in [
        json!({}),
        json!({"storageResizeMode": "ebs"}),
        json!({"storageResizeMode": "auto"}),
        json!({"storageResizeMode": "off"}),
    ] {
        assert!(may(&s, &values, "patch persistentvolumeclaims").await);
        let deletes = ["persistentvolumeclaims", "persistentvolumes", "pods", "namespaces"]
            .into_iter()
            .flat_map(|resource| ["delete", "deletecollection"].map(|verb| format!("{verb} {resource}")));
        let others = [
            "create pods",
            "patch pods",
            "create pods/eviction",
            "create pods/exec",
            "get pods/exec",
            "create pods/attach",
            "get pods/log",
            "get nodes/proxy",
            "get secrets",
            "list secrets",
            "watch secrets",
            "list configmaps",
            "create serviceaccounts/token",
            "impersonate users",
            "patch storageclasses.storage.k8s.io",
            "delete postgresqls.acid.zalan.do",
            "patch awxs.awx.ansible.com",
        ];
        for right in deletes.chain(others.map(String::from)) {
            assert!(!may(&s, &values, &right).await, "with {values} it may {right}");
        }
    }
}

#[tokio::test]
async fn each_mode_has_only_the_writes_that_it_needs() {
    let s = Scenario::new(HEADROOM).await;
    let rights = [
        "patch persistentvolumes",
        "patch persistentvolumeclaims/status",
        "delete statefulsets.apps",
        "create statefulsets.apps",
        "patch statefulsets.apps",
    ];
    for (values, expected) in [
        (json!({}), [false, false, true, true, true]),
        (json!({"storageResizeMode": "ebs"}), [true; 5]),
        (json!({"storageResizeMode": "auto"}), [true; 5]),
        (json!({"storageResizeMode": "off"}), [false, false, false, true, true]),
        (json!({"replaceStatefulSets": false}), [false; 5]),
    ] {
        for (right, expected) in rights.into_iter().zip(expected) {
            assert_eq!(may(&s, &values, right).await, expected, "{right} with {values}");
        }
    }
}

#[tokio::test]
async fn without_the_right_to_create_statefulsets_the_claims_still_grow() {
    let s = scenario().await;
    let service = s.service().args(&["--replace-statefulsets", "false"]).start().await;
    service.succeeded(&service.resize("db", "15Gi").await).await;
    assert_eq!((s.capacity("data-db-0").await, s.declared("db", "data").await), (15 * GI, 10 * GI));
    assert!(s.sandbox.calls(s.namespace()).await.iter().all(|call| call.code != 403));
}

#[tokio::test]
async fn a_namespace_limited_role_is_enough_there_and_nothing_elsewhere() {
    let (s, elsewhere) = tokio::join!(scenario(), Scenario::new(HEADROOM));
    let service = s.service().chart_value("namespaces", json!([s.namespace()])).start().await;
    service.succeeded(&service.resize("db", "15Gi").await).await;
    assert_eq!(s.declared("db", "data").await, 15 * GI);
    assert!(s.sandbox.calls(s.namespace()).await.iter().all(|call| call.code != 403));

    for right in [
        "list pods",
        "get persistentvolumeclaims",
        "patch persistentvolumeclaims",
        "create statefulsets.apps",
    ] {
        assert!(!may(&elsewhere, &json!({"namespaces": [s.namespace()]}), right).await, "{right}");
    }
}
