//! The chart with `webhook.enabled`, under the real Helm. No pod of it runs, so Headroom is down throughout.

use sandbox::{CHART, objects, until};

use crate::*;

#[tokio::test]
async fn its_own_install_upgrade_postgres_and_uninstall_need_no_webhook_and_it_says_what_will_break() {
    let (s, team) = tokio::join!(Scenario::new(HEADROOM), Scenario::new(HEADROOM));
    team.apply(db("10Gi")).await;
    // The Service's address must never be dialled, so as installed the webhook applies nowhere.
    let webhook = json!({"enabled": true, "namespaceSelector": {"matchLabels": {"of": "no-namespace"}}});
    let values = json!({"namespaces": [team.namespace(), s.namespace()], "webhook": webhook, "rbac": {"callerRoles": false}, "postgres": {"storageClass": "standard"}});
    let helm = async |args: &[&str]| s.run("helm", args).await.ok();
    let notes = helm(&["install", "headroom", CHART, "--set-json", &values.to_string()]).await;
    assert_mentions(&notes, &["webhook is on", "kubectl headroom drift"]);
    // One patch makes it apply, and sends its calls to the sandbox's closed port.
    let name = format!("headroom-{}", s.namespace());
    let mut webhooks = s.get("MutatingWebhookConfiguration", &name).await["webhooks"].take();
    let installed = webhooks.clone();
    for webhook in webhooks.as_array_mut().unwrap() {
        assert!(webhook["clientConfig"]["caBundle"].is_string());
        webhook["clientConfig"] = json!({"url": format!("https://{}", s.sandbox.closed_port)});
        webhook["namespaceSelector"]["matchLabels"] = json!({});
    }
    let patch = |webhooks| s.file("patch.json", json!({"webhooks": webhooks}).to_string());
    let reconfigure = async |webhooks| {
        let args = [
            "patch",
            "mutatingwebhookconfiguration",
            &name,
            "--type=merge",
            "--patch-file",
            &patch(webhooks),
        ];
        s.run("kubectl", &args).await.ok()
    };
    let make_it_apply = async || {
        reconfigure(webhooks.clone()).await;
        until("the configuration to apply", || async {
            matches!(team.try_apply(db("5Gi"), "sandbox", true).await, Err(kube::Error::Api(it)) if it.code == 500)
        })
        .await;
    };
    make_it_apply().await;

    let claim = "data-headroom-postgres-0";
    s.await_bound(claim).await;
    s.patch("pvc", claim, claim_size("6Gi")).await;
    assert_eq!(denial(s.try_patch("pvc", claim, claim_size("1Gi")).await).0, 422, "Kubernetes' own answer");
    let smaller =
        json!({"spec": {"volumeClaimTemplates": [Value::from(sandbox::Claim::new("data", "1Gi"))]}});
    assert_eq!(denial(s.try_patch("sts", "headroom-postgres", smaller).await).0, 422);
    reconfigure(installed).await;
    let upgrade = ["upgrade", "headroom", CHART, "--reuse-values", "--force-conflicts", "--set"];
    helm(&[&upgrade[..], &["replicas=3"]].concat()).await;
    let turned_off = helm(&[&upgrade[..], &["webhook.enabled=false"]].concat()).await;
    assert_mentions(&turned_off, &["WARNING", "The Prometheus operator deletes the pods"]);
    helm(&[&upgrade[..], &["webhook.enabled=true"]].concat()).await;

    make_it_apply().await;
    let farewell = helm(&["uninstall", "headroom"]).await;
    assert_mentions(&farewell, &["without-the-webhook-a-deploy-with-an-old-size-fails-or-deletes-pods"]);
    assert_eq!(s.find("MutatingWebhookConfiguration", &name).await, None);
    let left = s.list("ConfigMap").await;
    assert!(
        left.iter().any(|it| it["data"]["README"].as_str().is_some_and(|it| it.contains("helm rollback")))
    );
}

#[tokio::test]
async fn it_is_off_by_default_needs_kubernetes_1_30_and_gives_the_pods_their_flags_and_port() {
    let s = Scenario::new(HEADROOM).await;
    let render = async |flags: &[&str]| s.run("helm", &[&["template", CHART], flags].concat()).await;
    let (on, new) = ("--set=webhook.enabled=true,networkPolicy.enabled=true", "--kube-version=1.30.0");
    assert!(!render(&[new]).await.ok().contains("webhook-listen"));
    assert_mentions(&render(&[on, "--kube-version=1.29.0"]).await.failed(), &["needs Kubernetes 1.30"]);

    // Before 1.32 Kubernetes refuses every lower request, so the webhook must see them all.
    let passes_take_backs =
        async |version| render(&[on, version]).await.ok().contains("oldObject.?status.?capacity");
    assert!(
        !passes_take_backs("--kube-version=1.31.0").await && passes_take_backs("--kube-version=1.32.0").await
    );

    let rendered = objects(&render(&[on, new]).await.ok());
    let find = |kind: &str, name: &str| {
        rendered.iter().find(|it| it["kind"] == kind && it["metadata"]["name"] == name).unwrap()["spec"]
            .to_string()
    };
    let pod = [
        "--webhook-listen=0.0.0.0:9443",
        "--webhook-cert=/etc/headroom/webhook/tls.crt",
        "headroom-webhook-tls",
    ];
    assert_mentions(&find("Deployment", "headroom"), &pod);
    assert_mentions(&find("Service", "headroom-webhook"), &[r#""targetPort":"webhook""#]);
    assert_mentions(&find("NetworkPolicy", "headroom"), &[r#""port":"webhook""#]);
}

#[test]
fn its_table_of_owners_agrees_with_the_services() {
    let read = |yaml: &str| {
        let owners = objects(&format!("kind: File\n{yaml}")).remove(0)["owners"].take();
        let volume = |it: &Value| json!([it["size"], it["default_size"]]);
        let owner = |it: &Value| {
            let volumes = Vec::from_iter(it["volumes"].as_array().unwrap().iter().map(volume));
            json!([it["group"], it["kind"], it["procedure"], volumes])
        };
        Vec::from_iter(owners.as_array().unwrap().iter().map(owner))
    };
    let chart = read(include_str!("../../deploy/helm/headroom/files/owners.yaml"));
    assert_eq!(chart, read(include_str!("../../src/resize/owners/builtin.yaml")));
}
