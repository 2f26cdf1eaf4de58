//! Refusals and notices about sources go away exactly where the live configuration makes them needless.

use sandbox::{Claim, proto::ResizeVolumeRequest, reason, until};

use crate::*;

impl Site {
    /// A preview's refusal, or else its notices.
    async fn preview(&self, cluster: &str) -> Vec<String> {
        let request = ResizeVolumeRequest { validate_only: true, ..self.service.request(cluster, "15Gi") };
        match self.service.send(request).await {
            Ok(plan) => reasons(&plan).into_iter().map(String::from).collect(),
            Err(status) => vec![reason(&status)],
        }
    }

    async fn reconfigure(&self, original: &Value, edit: impl Fn(&mut Value)) {
        let mut webhooks = original["webhooks"].clone();
        webhooks.as_array_mut().unwrap().iter_mut().for_each(edit);
        self.s.patch("MutatingWebhookConfiguration", &self.webhook.name, json!({"webhooks": webhooks})).await;
    }
}

#[tokio::test]
async fn they_come_back_when_the_configuration_no_longer_covers_the_object() {
    let site = Site::new().await;
    site.flux(Claim::new("uploads", "10Gi")).await.unwrap();
    site.helm(&[], "10Gi", "first").await.ok();
    tokio::join!(site.s.await_bound("uploads"), site.s.await_ready("db"));
    let previews = async || [site.preview("uploads").await, site.preview("db").await].concat();
    let why_not = async || {
        let listed = site.service.clusters().await.into_iter().find(|it| it.name == "uploads")?;
        Some(listed.volumes[0].why_not.as_ref().map(|why| why.reason.clone()).unwrap_or_default())
    };
    assert_eq!(previews().await, [""; 0]);
    until("the listing to agree", || async { why_not().await.as_deref() == Some("") }).await;

    let original = site.s.get("MutatingWebhookConfiguration", &site.webhook.name).await;
    // Helm would merely fail while Headroom is down. Flux would be handed the 422.
    site.reconfigure(&original, |it| it["failurePolicy"] = "Ignore".into()).await;
    assert_eq!(previews().await, ["UNSAFE_FOR_SOURCE"]);

    let both = ["UNSAFE_FOR_SOURCE", "UPDATE_SOURCE"];
    let elsewhere = json!({"matchLabels": {"volumes": "growable"}});
    for selector in ["namespaceSelector", "objectSelector"] {
        site.reconfigure(&original, |it| it[selector] = elsewhere.clone()).await;
        assert_eq!(previews().await, both, "{selector}");
    }
    site.reconfigure(&original, |it| it["clientConfig"]["caBundle"] = Value::Null).await;
    assert_eq!(previews().await, both, "without a CA");
    site.s.delete("MutatingWebhookConfiguration", &site.webhook.name).await;
    assert_eq!(previews().await, both, "with only the flag");
    until("the listing to agree", || async { why_not().await.as_deref() == Some("UNSAFE_FOR_SOURCE") }).await;
}

#[tokio::test]
async fn they_stay_for_a_tool_that_deletes_without_asking_and_for_an_object_that_opts_out() {
    let site = Site::new().await;
    let claim = |name| Claim::new(name, "10Gi");
    let argo = claim("argo").label("argocd.argoproj.io/instance", "shop");
    site.s.create(argo.annotation("argocd.argoproj.io/sync-options", "Force=true,Replace=true")).await;
    site.s.try_apply(claim("terraform"), "HashiCorp", false).await.unwrap();
    site.flux(claim("shrinking").annotation("headroom.io/allow-shrink", "true")).await.unwrap();

    for name in ["argo", "terraform", "shrinking"] {
        site.s.await_bound(name).await;
        assert_eq!(site.preview(name).await, ["UNSAFE_FOR_SOURCE"], "{name}");
    }
}
