//! From the chart of 0.1.0 to this one.

use sandbox::{CHART, Scenario};

use crate::{gitops_stage::*, release::first_chart, scenario};

async fn assert_intact(s: &Scenario, before: &[serde_json::Value; 3]) {
    let after = generated(s).await;
    assert_eq!(&after, before);
    assert_verifies(s, &after[1], after[2]["ca.crt"].as_str().unwrap(), "localhost").await;
}

#[tokio::test]
async fn helm_keeps_the_password_and_the_ca_through_an_upgrade_and_a_rollback() {
    let s = scenario().await;
    let own = "--set=rbac.callerRoles=false,replicas=0";
    s.run("helm", &["install", "headroom", &first_chart(&s), own]).await.ok();
    let before = generated(&s).await;
    s.run("helm", &["upgrade", "headroom", CHART, "--reuse-values"]).await.ok();
    assert_intact(&s, &before).await;
    s.run("helm", &["rollback", "headroom", "1"]).await.ok();
    assert_intact(&s, &before).await;
}

#[tokio::test]
async fn an_applied_render_keeps_them_and_they_are_marked_against_pruning() {
    for side in ["--server-side=true", "--server-side=false"] {
        let s = scenario().await;
        apply(&s, &rendered(&s, &first_chart(&s), "").await, side).await;
        let before = generated(&s).await;
        let manifests = rendered(&s, CHART, "").await;
        apply(&s, &manifests, side).await;
        run_job(&s, &manifests).await;
        assert_intact(&s, &before).await;
        for (kind, name) in
            [("Secret", "headroom-postgres"), ("Secret", "headroom-tls"), ("ConfigMap", "headroom-ca")]
        {
            let annotations = s.get(kind, name).await["metadata"]["annotations"].take();
            assert_eq!(annotations["argocd.argoproj.io/sync-options"], "Prune=false,Delete=false");
        }
    }
}
