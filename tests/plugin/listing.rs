//! `list` and `version`.

use sandbox::{Claim, Scenario, StatefulSet};
use serde_json::{Value, json};

use crate::{
    HEADROOM,
    kubectl::{Kubectl, suggestions},
    with_db,
};

#[tokio::test]
async fn a_listing_has_a_row_for_each_volume_and_a_wide_one_for_each_claim() {
    let s = Scenario::named(&sandbox::Sandbox::shared().await, HEADROOM, "shop").await;
    let orders = StatefulSet::new("orders-db").replicas(2).volume("pgdata", "100Gi").volume("wal", "10Gi");
    tokio::join!(
        s.statefulset(orders.parallel().label("team", "payments")),
        s.statefulset(StatefulSet::new("search").replicas(2).parallel().volume("data", "500G")),
        s.claim(Claim::new("uploads", "1536Mi").class("fixed")),
    );
    s.patch("pvc", "data-search-1", json!({"spec": {"resources": {"requests": {"storage": "1Ti"}}}})).await;
    s.await_object("pvc", "data-search-1", |claim| claim["status"]["capacity"]["storage"] == "1Ti").await;
    let service = s.serve().await;

    let lines = [
        "list",
        "list -A",
        "list -o wide",
        "list -o name --chunk-size 1",
        "list -l team=payments --no-headers",
        "list --drifted",
        "list -l team=nobody",
        "list -l team=payments -o yaml",
        "list -l ===",
    ];
    insta::assert_snapshot!(Kubectl::direct(&s, &service).transcript(&lines).await);
}

#[tokio::test]
async fn json_is_what_grpcurl_prints_and_yaml_says_the_same() {
    let s = with_db().await;
    let service = s.serve().await;
    let plan = service.succeeded(&service.resize("db", "15Gi").await).await;
    let kubectl = Kubectl::direct(&s, &service);
    let namespace = json!({"namespace": s.namespace()});

    for (line, method, request) in [
        (format!("plan {}", plan.id), "GetPlan", json!({"id": plan.id})),
        ("plans".into(), "ListPlans", namespace.clone()),
        ("version".into(), "GetVersion", json!({})),
        ("list".into(), "ListClusters", namespace),
    ] {
        let method = format!("headroom.v1.StorageService/{method}");
        let expected = service.grpcurl(&["-d", &request.to_string()], &[&method]).await.ok();
        let expected: Value = serde_json::from_str(&expected).unwrap();
        assert_ne!(expected, json!({}));
        assert_eq!(kubectl.json(&line).await, expected, "{line}");
        let yaml = kubectl.run(&format!("{line} -o yaml")).await.ok();
        assert_eq!(serde_saphyr::from_str::<Value>(&yaml).unwrap(), expected, "{line}");
    }
}

#[tokio::test]
async fn the_namespace_comes_from_the_flag_or_else_from_the_chosen_context() {
    let s = with_db().await;
    let service = s.service().all_namespaces().start().await;
    let mut config: Value = serde_json::from_slice(&std::fs::read(&s.kubeconfig).unwrap()).unwrap();
    let other = json!({"cluster": "sandbox", "user": "sandbox", "namespace": "kube-public"});
    config["contexts"].as_array_mut().unwrap().push(json!({"name": "other", "context": other}));
    config["current-context"] = "other".into();
    let file = s.file("two-contexts", config.to_string());
    let kubectl = Kubectl::direct(&s, &service);

    let db = "statefulset/db\n";
    assert_eq!(kubectl.run("list -o name").await.ok(), db);
    let elsewhere = kubectl.run(&format!("list --kubeconfig {file}")).await;
    assert_eq!(elsewhere.stderr, "No clusters found in namespace kube-public.\n");
    assert_eq!(kubectl.run(&format!("list -o name --kubeconfig {file} --context sandbox")).await.ok(), db);
    assert_eq!(kubectl.run(&format!("-n {} list -o name --kubeconfig {file}", s.namespace())).await.ok(), db);

    // Falling back to "default" here could resize a namesake in the wrong namespace.
    assert_eq!(kubectl.run("list --context typo").await.code, Some(2));
    let broken =
        kubectl.env("KUBECONFIG", s.file("broken", "users: [{user: {token: sesame}")).run("list").await;
    assert_eq!(broken.code, Some(2));
    assert!(!broken.stderr.contains("sesame"), "{}", broken.stderr);
    let broken = kubectl.run(&format!("list --kubeconfig {}", s.file("broken", "a: b\nc: [d"))).await;
    let place = kubectl.sh(&suggestions(&broken)[0]).await.stderr;
    assert!(place.contains("broken") && place.contains("line"), "{place}");
}

#[tokio::test]
async fn the_version_of_the_plugin_is_printed_even_when_the_service_is_down() {
    let s = Scenario::new(HEADROOM).await;
    let service = s.serve().await;
    let (kubectl, version) = (Kubectl::direct(&s, &service), env!("CARGO_PKG_VERSION"));
    assert_eq!(
        kubectl.run("version").await.ok(),
        format!("Client: {version}\nServer: {version} (mode pvc)\n")
    );

    service.kill();
    assert_eq!(kubectl.run("version --client").await.ok(), format!("Client: {version}\n"));
    let down = kubectl.run("version --request-timeout 1s").await;
    assert_eq!((down.code, down.stdout), (Some(4), format!("Client: {version}\n")));
}
