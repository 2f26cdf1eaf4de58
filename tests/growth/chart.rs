//! The definitions and the rights under real Helm, in a Kubernetes of their own that begins without them.

use sandbox::{CHART, Fill, GI, Options, Prometheus, Sandbox, Scenario, StatefulSet, until};
use serde_json::json;

use crate::{HEADROOM, await_plan, by_10gi};

const DEFINITION: &str = "growthpolicies.headroom.io";

#[tokio::test]
async fn the_chart_installs_and_upgrades_the_kinds_beside_a_running_service_and_an_uninstall_keeps_the_policies()
 {
    let s = Scenario::on(&Sandbox::start(Options::default()).await, HEADROOM).await;
    let (prometheus, _) =
        tokio::join!(Prometheus::start(&s), s.statefulset(StatefulSet::new("db").volume("data", "90Gi")));
    let service =
        prometheus.connect(s.service()).all_namespaces().args(&["--growth-interval", "1s"]).start().await;
    service.succeeded(&service.resize("db", "100Gi").await).await;
    assert!(!service.log().contains("growth policies"), "{}", service.log());

    let access = [("viewer", "viewers"), ("resizer", "resizers")].map(|(role, group)| {
        json!({"role": role, "namespaces": [s.namespace()], "subjects": [{"kind": "Group", "name": group}]})
    });
    let tls = json!({"source": "secret", "secretName": "unused", "ca": "unused"});
    let values = json!({"replicas": 0, "database": {"urlSecret": "ours"}, "tls": tls, "access": access});
    let values = s.file("values.json", values.to_string());
    let helm = async |flags: &[&str]| {
        s.run("helm", &[&["upgrade", "--install", "headroom", CHART, "--values", &values], flags].concat())
            .await
            .ok()
    };
    helm(&["--set=installCrds=false"]).await;
    assert_eq!(s.find("crd", DEFINITION).await, None);
    // As under --reuse-values from a release that had no such value.
    helm(&["--set=installCrds=null"]).await;

    let mut spec = by_10gi("1Ti");
    spec["namespaceSelector"] = json!({"matchLabels": {"grow": "yes"}});
    s.patch("Namespace", s.namespace(), json!({"metadata": {"labels": {"grow": "yes"}}})).await;
    s.create(json!({"apiVersion": "headroom.io/v1", "kind": "ClusterGrowthPolicy", "metadata": {"name": "default"}, "spec": spec})).await;
    prometheus.report("data-db-0", Fill::new(93.0, 100.0)).await;
    let plan = service.succeeded(&await_plan(&service, 1).await).await;
    assert_eq!((plan.requested_by.as_str(), plan.target_bytes), ("ClusterGrowthPolicy default", 110 * GI));
    s.await_object("ClusterGrowthPolicy", "default", |it| it["status"]["lastGrowth"]["size"] == "110Gi")
        .await;

    let may = async |user: &str, right: &str| {
        let line = format!("auth can-i {right} --as {user} --as-group {user}s");
        s.run("kubectl", &line.split(' ').collect::<Vec<_>>()).await.stdout == "yes\n"
    };
    until("the roles", || may("resizer", "create growthpolicies")).await;
    until("the roles", || may("viewer", "list growthpolicies")).await;
    for (user, right) in [
        ("viewer", "create growthpolicies"),
        ("resizer", "create growthpolicies --namespace default"),
        ("resizer", "create clustergrowthpolicies"),
        ("resizer", "patch growthpolicies --subresource status"),
    ] {
        assert!(!may(user, right).await, "{user} may {right}");
    }

    // A definition that differs from the chart's, as an earlier release's would, is brought up to date.
    let categories = async || s.get("crd", DEFINITION).await["spec"]["names"]["categories"].take();
    s.patch("crd", DEFINITION, json!({"spec": {"names": {"categories": ["earlier"]}}})).await;
    helm(&["--force-conflicts"]).await;
    assert_eq!(categories().await, json!(["headroom"]));
    helm(&["--namespace=second", "--create-namespace", "--set=rbac.callerRoles=false"]).await;

    let policy = s.policy("mine", json!({"maxSize": "1Ti"})).await;
    s.run("helm", &["uninstall", "headroom"]).await.ok();
    assert!(s.get("crd", DEFINITION).await["metadata"]["deletionTimestamp"].is_null());
    helm(&[]).await;
    assert_eq!(s.get("GrowthPolicy", "mine").await["metadata"]["uid"], policy["metadata"]["uid"]);

    s.run("kubectl", &["delete", "crd", DEFINITION, "clustergrowthpolicies.headroom.io"]).await.ok();
    until("the policies to lapse", || async { service.growth("db").await.is_none() }).await;
    assert!(service.is_serving().await);
}
