//! What the service's own role cannot do. Every other test shows what it can.

use sandbox::{GI, Options, PodMood, Sandbox, Scenario, StatefulSet, notice};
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
async fn it_reads_every_built_in_owner_and_patches_only_those_that_it_raises() {
    let s = Scenario::new(HEADROOM).await;
    let table = include_str!("../../deploy/helm/headroom/files/owners.yaml");
    let owners = sandbox::objects(&format!("kind: File\n{table}")).remove(0)["owners"].take();
    for owner in owners.as_array().unwrap() {
        let resource =
            format!("{}.{}", owner["resource"].as_str().unwrap(), owner["group"].as_str().unwrap());
        for (verb, expected) in
            [("watch", true), ("patch", owner["procedure"] != "claims-only"), ("delete", false)]
        {
            assert_eq!(
                may(&s, &json!({}), &format!("{verb} {resource}")).await,
                expected,
                "{verb} {resource}"
            );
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
        (json!({"storageResizeMode": "off"}), [false, false, true, true, true]),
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

#[tokio::test]
async fn under_openshifts_rule_on_owner_references_claims_grow_and_keep_their_owner() {
    let api_server_args = vec!["--enable-admission-plugins=OwnerReferencesPermissionEnforcement".into()];
    let s = Scenario::on(&Sandbox::start(Options { api_server_args, ..Options::default() }).await, HEADROOM)
        .await;
    s.statefulset(StatefulSet::new("plain").volume("data", "10Gi")).await;
    s.statefulset(StatefulSet::new("owning").volume("data", "10Gi").deleting_claims()).await;
    // The controller lets go of a claim only through a healthy pod, so Headroom has to try itself.
    s.pod("owning", PodMood::CrashLooping);
    s.await_object("sts", "owning", |set| set["status"]["readyReplicas"] != 1).await;
    let (pods, claims) = (s.uids("Pod").await, s.uids("pvc").await);
    let service = s.service().chart_value("openshift", json!(true)).start().await;

    let (plain, owning) = (service.resize("plain", "15Gi").await, service.resize("owning", "15Gi").await);
    service.succeeded(&plain).await;
    assert_eq!(s.declared("plain", "data").await, 15 * GI);
    assert!(notice(&service.succeeded(&owning).await, "STATEFULSET_NOT_REPLACED").contains("ownerRef"));
    assert_eq!(s.capacity("data-owning-0").await, 15 * GI);
    let set = s.get("sts", "owning").await;
    assert_eq!(set["spec"]["persistentVolumeClaimRetentionPolicy"]["whenDeleted"], "Delete");
    assert_eq!(
        s.get("pvc", "data-owning-0").await["metadata"]["ownerReferences"][0]["uid"],
        set["metadata"]["uid"]
    );
    assert_eq!((s.uids("Pod").await, s.uids("pvc").await), (pods, claims));
}
