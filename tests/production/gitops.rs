//! The chart under tools that render it without reading Kubernetes, and its sources of certificates.

use sandbox::{CHART, Scenario, objects, until};
use serde_json::{Value, json};

use crate::{HEADROOM, callers::allowed, gitops_stage::*, helm::*, role::attributes};

const WEBHOOK: &str = "webhook: {enabled: true}";

async fn ca_bundles(s: &Scenario) -> Vec<String> {
    let configuration = s.get("MutatingWebhookConfiguration", &format!("headroom-{}", s.namespace())).await;
    let mut bundles = Vec::from_iter(
        list(&configuration["webhooks"]).iter().map(|it| decoded(&it["clientConfig"]["caBundle"])),
    );
    bundles.dedup();
    bundles
}

async fn assert_webhook_is_trusted(s: &Scenario) {
    let [ca] = &ca_bundles(s).await[..] else { panic!("the webhooks trust different CAs") };
    let pair = &s.get("Secret", "headroom-webhook-tls").await["data"];
    assert_verifies(s, pair, ca, &format!("headroom-webhook.{}.svc", s.namespace())).await;
}

#[tokio::test]
async fn two_renders_are_identical_and_hold_no_secret() {
    let s = Scenario::new(HEADROOM).await;
    for values in ["", WEBHOOK, "{webhook: {enabled: true}, tls: {source: openshift}}"] {
        let first = rendered(&s, CHART, values).await;
        assert_eq!(first, rendered(&s, CHART, values).await);
        assert!(objects(&first).iter().all(|object| object["kind"] != "Secret"));
    }
}

async fn later_renders_keep_what_the_job_made(side: &str) {
    let (s, name) = (restricted().await, "localhost");
    let first = rendered(&s, CHART, WEBHOOK).await;
    apply(&s, &first, side).await;
    let job = s.list("Job").await.remove(0);
    s.create(json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "admitted"}, "spec": job["spec"]["template"]["spec"]})).await;
    let logs = tokio::join!(run_job(&s, &first), run_job(&s, &first), run_job(&s, &first));
    let (before, bundles) = (generated(&s).await, ca_bundles(&s).await);
    let log = format!("{logs:?}");
    assert_eq!(log.matches("made the Secret headroom-postgres").count(), 1, "{log}");
    assert!(!log.contains(&decoded(&before[0]["password"])));
    assert_eq!(decoded(&before[0]["password"]).len(), 32);
    assert_verifies(&s, &before[1], text(&before[2]["ca.crt"]), name).await;
    assert_webhook_is_trusted(&s).await;

    let later = rendered(&s, CHART, "{webhook: {enabled: true}, logLevel: debug, image: {tag: next}}").await;
    apply(&s, &later, side).await;
    assert_eq!((generated(&s).await, ca_bundles(&s).await), (before.clone(), bundles.clone()));
    run_job(&s, &later).await;
    assert_eq!((generated(&s).await, ca_bundles(&s).await), (before.clone(), bundles));

    // A pod serves the old certificate until the kubelet gets to it.
    let renamed =
        rendered(&s, CHART, "{webhook: {enabled: true}, tls: {extraNames: [headroom.example.com]}}").await;
    apply(&s, &renamed, side).await;
    run_job(&s, &renamed).await;
    let after = generated(&s).await;
    assert_eq!(after[0], before[0]);
    assert_verifies(&s, &before[1], text(&after[2]["ca.crt"]), name).await;
    assert_verifies(&s, &after[1], text(&after[2]["ca.crt"]), "headroom.example.com").await;
}

#[tokio::test]
async fn a_server_side_apply_of_a_later_render_keeps_the_password_and_tls() {
    later_renders_keep_what_the_job_made("--server-side=true").await;
}

#[tokio::test]
async fn a_client_side_apply_of_a_later_render_keeps_the_password_and_tls() {
    later_renders_keep_what_the_job_made("--server-side=false").await;
}

#[tokio::test]
async fn the_job_may_touch_only_its_own_objects_and_the_service_no_secret() {
    let s = Scenario::new(HEADROOM).await;
    apply(&s, &rendered(&s, CHART, WEBHOOK).await, "--server-side=true").await;
    let may = async |account: &str, right: &str| {
        let user = format!("system:serviceaccount:{}:{account}", s.namespace());
        allowed(&s, json!({"user": user, "resourceAttributes": attributes(s.namespace(), right)})).await
    };
    let configurations = "patch mutatingwebhookconfigurations.admissionregistration.k8s.io";
    for right in [
        "create secrets headroom-postgres",
        "get secrets headroom-tls",
        &format!("{configurations} headroom-{}", s.namespace()),
    ] {
        until(right, || may("headroom-setup", right)).await;
        assert!(!may("headroom", right).await, "{right}");
    }
    for right in [
        "create secrets",
        "list secrets",
        "get secrets other",
        "delete secrets headroom-postgres",
        &format!("{configurations} other"),
    ] {
        assert!(!may("headroom-setup", right).await, "{right}");
    }
}

#[tokio::test]
async fn helm_itself_needs_no_job_and_keeps_the_webhooks_certificate() {
    let s = Scenario::new(HEADROOM).await;
    let values = |more: &str| {
        format!("{{replicas: 0, namespaces: [{}], webhook: {{enabled: true}}, {more}}}", s.namespace())
    };
    install(&s, &values("")).await;
    assert!(s.list("Job").await.is_empty());
    assert_webhook_is_trusted(&s).await;
    let (before, bundles) = (generated(&s).await, ca_bundles(&s).await);

    install(&s, &values("tls: {extraNames: [headroom.example.com]}")).await;
    assert_eq!(ca_bundles(&s).await, bundles);
    let after = generated(&s).await;
    assert_verifies(&s, &before[1], text(&after[2]["ca.crt"]), "localhost").await;
    assert_verifies(&s, &after[1], text(&after[2]["ca.crt"]), "headroom.example.com").await;
    let stored = s.run("helm", &["get", "values", "headroom", "--all"]).await.ok();
    assert!(!stored.contains("tls.key"), "a key is among the values that --reuse-values takes");
    s.run("helm", &["upgrade", "headroom", CHART, "--reuse-values"]).await.ok();
    assert_eq!(generated(&s).await, after);
}

fn mounted_secrets(rendered: &[Value]) -> Vec<&Value> {
    let volumes = list(&find(rendered, "Deployment", "headroom")["spec"]["template"]["spec"]["volumes"]);
    volumes.iter().map(|volume| &volume["secret"]["secretName"]).filter(|name| !name.is_null()).collect()
}

#[tokio::test]
async fn cert_manager_and_openshift_are_asked_for_both_certificates_and_the_ca_bundle() {
    let s = Scenario::new(HEADROOM).await;
    let with =
        |tls: &str| format!("{{webhook: {{enabled: true}}, database: {{urlSecret: ours}}, tls: {tls}}}");
    let configuration = |rendered: &[Value]| {
        assert!(rendered.iter().all(|object| object["kind"] != "Job"));
        let found = find(rendered, "MutatingWebhookConfiguration", &format!("headroom-{}", s.namespace()));
        assert!(!found.to_string().contains("caBundle"), "an apply would fight whoever injects it");
        found["metadata"]["annotations"].clone()
    };

    let rendered = render(&s, &with("{source: certManager, issuerRef: {name: company}, ca: x}")).await;
    let [grpc, webhook] =
        ["headroom", "headroom-webhook"].map(|name| &find(&rendered, "Certificate", name)["spec"]);
    assert_eq!(mounted_secrets(&rendered), [&grpc["secretName"], &webhook["secretName"]]);
    assert_eq!(webhook["dnsNames"], json!([format!("headroom-webhook.{}.svc", s.namespace())]));
    assert_eq!(
        configuration(&rendered)["cert-manager.io/inject-ca-from"],
        format!("{}/headroom-webhook", s.namespace())
    );

    let rendered = render(&s, &with("{source: openshift}")).await;
    let annotations = |kind, name| &find(&rendered, kind, name)["metadata"]["annotations"];
    let asked = |name| &annotations("Service", name)["service.beta.openshift.io/serving-cert-secret-name"];
    assert_eq!(mounted_secrets(&rendered), [asked("headroom"), asked("headroom-webhook")]);
    for annotations in [annotations("ConfigMap", "headroom-ca"), &configuration(&rendered)] {
        assert_eq!(annotations["service.beta.openshift.io/inject-cabundle"], "true");
    }
}
