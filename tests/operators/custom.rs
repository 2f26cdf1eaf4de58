//! Owners that come from a file.

use sandbox::{
    GI, Scenario, StatefulSet,
    operators::{Operator, definition},
    proto::ResizeVolumeRequest,
    until,
};
use serde_json::{Value, json};

use crate::{HEADROOM, assert_mentions, await_listing};

/// The example in the manual.
fn example() -> &'static str {
    let mut blocks = include_str!("../../docs/operators.md").split("```");
    blocks.find_map(|block| block.strip_prefix("yaml\n")).unwrap()
}

#[tokio::test]
async fn an_owner_works_from_a_file_alone_whenever_and_in_whichever_version_it_is_installed() {
    let s = Scenario::new(HEADROOM).await;
    let rule = json!({"apiGroups": ["cache.example.com"], "resources": ["valkeys"], "verbs": ["get", "list", "watch", "patch"]});
    let service = s.service().args(&["--owners", &s.file("owners.yaml", example())]);
    let service = service.chart_value("rbac", json!({"extraRules": [rule]})).start().await;

    let mut crd = definition("cache.example.com", "v1alpha2", "Valkey", "valkeys");
    s.define(crd.clone()).await;
    let spec = json!({"disks": [{"name": "log", "size": "2Gi"}, {"name": "data", "size": "10Gi"}]});
    s.create(json!({"apiVersion": "cache.example.com/v1alpha2", "kind": "Valkey", "metadata": {"name": "carts"}, "spec": spec})).await;
    let set = StatefulSet::new("carts").volume("data", "10Gi").volume("log", "2Gi");
    s.statefulset(set.label("cache.example.com/cluster", "carts")).await;
    await_listing(&service, &["carts Valkey 1: log 2×1, data 10×1"]).await;
    let pods = s.uids("pod").await;

    // An upgrade of the operator serves a new version and withdraws the old one.
    let old = &mut crd["spec"]["versions"][0];
    let mut new = old.clone();
    (new["name"], old["served"], old["storage"]) = ("v1".into(), false.into(), false.into());
    s.patch("crd", "valkeys.cache.example.com", json!({"spec": {"versions": [old, new]}})).await;
    let path =
        |version| format!("/apis/cache.example.com/{version}/namespaces/{}/valkeys/carts", s.namespace());
    until("the upgrade", || async {
        let group = s.request("GET", "/apis/cache.example.com", None).await.unwrap_or_default();
        group["preferredVersion"]["version"] == "v1"
            && s.request("GET", &path("v1alpha2"), None).await.is_err()
    })
    .await;

    let of_volume =
        |volume: &str, size| ResizeVolumeRequest { volume: volume.into(), ..service.request("carts", size) };
    let plans =
        tokio::join!(service.accepted(of_volume("data", "15Gi")), service.accepted(of_volume("log", "3Gi")));
    tokio::join!(service.succeeded(&plans.0), service.succeeded(&plans.1));

    let resource = s.request("GET", &path("v1"), None).await.unwrap();
    assert_eq!(
        resource["spec"]["disks"],
        json!([{"name": "log", "size": "3Gi"}, {"name": "data", "size": "15Gi"}])
    );
    assert_eq!(resource["metadata"]["annotations"]["cache.example.com/paused"], Value::Null);
    assert_eq!((s.declared("carts", "data").await, s.declared("carts", "log").await), (15 * GI, 3 * GI));
    assert_eq!((s.capacity("data-carts-0").await, s.uids("pod").await), (15 * GI, pods));
    let writes = s.writes().await;
    let pauses = writes.iter().filter(|call| call.code == 200 && call.body.to_string().contains("paused"));
    let operations =
        Vec::from_iter(pauses.map(|call| call.body.as_array().unwrap().last().unwrap()["op"].clone()));
    assert_eq!(operations, ["add", "remove", "add", "remove"]);
}

#[tokio::test]
async fn a_file_changes_the_labels_of_a_built_in_owner() {
    let s = Scenario::new(HEADROOM).await;
    s.define(Operator::Zalando.definition()).await;
    s.create(Operator::Zalando.cluster("orders-db")).await;
    let set =
        StatefulSet::new("orders-db").volume("pgdata", "10Gi").label("app.example.com/postgres", "orders-db");
    let before = s.statefulset(set).await;
    let file = r#"
owners:
  - group: acid.zalan.do
    kind: postgresql
    procedure: claims-then-resource
    labels: {app.example.com/postgres: "{name}"}
    volumes: [{name: pgdata, size: [spec.volume.size]}]
"#;
    let service = s.service().args(&["--owners", &s.file("owners.yaml", file)]).start().await;

    service.succeeded(&service.resize("pgdata-orders-db-0", "15Gi").await).await;

    await_listing(&service, &["orders-db postgresql 1: pgdata 15×1"]).await;
    assert_eq!(s.get("sts", "orders-db").await["metadata"]["uid"], before["metadata"]["uid"]);
}

#[tokio::test]
async fn a_bad_file_stops_start_up_with_its_line_and_the_cause() {
    let s = Scenario::new(HEADROOM).await;
    let start = async |path: &str| s.service().args(&["--owners", path]).run(&["serve"]).await.failed();

    let typo = s.file("typo.yaml", example().replace("pause-and-replace", "pause-then-replace"));
    assert_mentions(
        &start(&typo).await,
        &["--owners", "typo.yaml", "line 5", "pause-then-replace", "pause-and-replace"],
    );
    assert_mentions(
        &start(&format!("{typo}.absent")).await,
        &["--owners", "cannot read", "typo.yaml.absent"],
    );
}
