//! Whatever deployed the StatefulSet still holds the old size, and must keep working with the new one.

use sandbox::{GI, notice};

use crate::{sources_fields::without_source_note, *};

async fn helm_upgrades_after_a_resize(server_side: &str) {
    let s = scenario().await;
    let mut template = Value::from(db(2));
    template["spec"]["volumeClaimTemplates"][0]["spec"]["resources"]["requests"]["storage"] =
        json!("{{ .Values.size }}");
    template["metadata"]["labels"] = json!({"release": "{{ .Values.release }}"});
    s.file("chart/Chart.yaml", "{apiVersion: v2, name: db, version: 1.0.0}");
    s.file("chart/templates/statefulset.yaml", template.to_string());
    let upgrade = async |values: &str| {
        s.run("helm", &["upgrade", "--install", "orders", "./chart", server_side, "--set", values]).await
    };
    upgrade("size=10Gi,release=first").await.ok();
    let (before, pods) = (s.await_ready("db").await, s.uids("pod").await);

    let service = s.serve().await;
    let plan = service.resize("db", "15Gi").await;
    assert_mentions(notice(&plan, "UPDATE_SOURCE"), &["Helm", "volumeClaimTemplates", "15Gi"]);
    service.succeeded(&plan).await;
    let after = without_source_note(s.get("sts", "db").await);
    for field in ["labels", "annotations"] {
        assert_eq!(after["metadata"][field], before["metadata"][field]);
    }

    upgrade("size=15Gi,release=second").await.ok();
    assert_eq!(s.get("sts", "db").await["metadata"]["labels"]["release"], "second");
    assert_mentions(&upgrade("size=10Gi,release=third").await.failed(), &["updates to statefulset spec"]);
    assert_eq!(s.declared("db", "data").await, 15 * GI);
    assert_same_pods(&s, &pods).await;
}

#[tokio::test]
async fn a_server_side_helm_upgrade_with_the_new_size_works() {
    helm_upgrades_after_a_resize("--server-side=true").await;
}

#[tokio::test]
async fn a_client_side_helm_upgrade_with_the_new_size_works() {
    helm_upgrades_after_a_resize("--server-side=false").await;
}

#[tokio::test]
async fn a_preview_warns_that_argo_cd_or_flux_holds_the_old_size() {
    for (tool, set) in [
        ("Argo CD", db(0).annotation("argocd.argoproj.io/tracking-id", "shop:apps/StatefulSet:shop/db")),
        ("Flux", db(0).label("kustomize.toolkit.fluxcd.io/name", "shop")),
    ] {
        let s = scenario().await;
        s.statefulset(set).await;
        let service = s.serve().await;
        let plan = service.accepted(dry(service.request("db", "15Gi"))).await;
        assert_mentions(notice(&plan, "UPDATE_SOURCE"), &[tool, "volumeClaimTemplates", "15Gi"]);
    }
}
