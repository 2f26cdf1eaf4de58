//! The chart's own webhook configuration, for one namespace, pointed at a service on loopback.

use std::sync::Arc;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use crate::{
    Authority, CHART, Port, Sandbox, Scenario, Service, ServiceBuilder, StatefulSet, background,
    kubernetes::text, objects, until,
};

/// Dropping it removes the configuration.
pub struct Webhook {
    pub port: Port,
    /// The name of the MutatingWebhookConfiguration.
    pub name: String,
    /// Signs the service's certificate.
    pub authority: Authority,
    /// The files of `--webhook-cert` and `--webhook-key`.
    pub files: [String; 2],
    metrics: Port,
    role: Value,
    namespace: String,
    sandbox: Arc<Sandbox>,
}

impl Scenario {
    /// Configures the webhook, which is down until [`Webhook::start`].
    pub async fn webhook(&self) -> Webhook {
        self.webhook_with(json!({}), json!({})).await
    }

    /// `role` holds chart values for the service's identity, and `values` those for the configuration.
    pub async fn webhook_with(&self, mut role: Value, mut values: Value) -> Webhook {
        role["webhook"]["enabled"] = true.into();
        let identity = self.sandbox.identity_for(&role).await;
        let home = identity.user.split(':').nth(2).expect("a ServiceAccount's name");
        values["webhook"]["enabled"] = true.into();
        values["namespaces"] = json!([self.namespace()]);
        let (values, only) = (values.to_string(), "--show-only=templates/webhook.yaml");
        let args =
            ["template", CHART, only, "--kube-version=1.34.0", "--namespace", home, "--set-json", &values];
        let rendered = objects(&self.run("helm", &args).await.ok());

        let (port, authority) = (Port::reserve(), Authority::new("webhook"));
        let name = format!("headroom-{}", self.namespace());
        let client = json!({"url": format!("https://{port}/admit"), "caBundle": BASE64_STANDARD.encode(authority.pem())});
        for mut object in rendered {
            match text(&object["kind"]) {
                "MutatingWebhookConfiguration" => {
                    for webhook in object["webhooks"].as_array_mut().into_iter().flatten() {
                        // The longest that Kubernetes allows, for a loaded machine.
                        (webhook["clientConfig"], webhook["timeoutSeconds"]) = (client.clone(), 30.into());
                    }
                }
                "ValidatingAdmissionPolicyBinding" => object["spec"]["policyName"] = name.as_str().into(),
                "ValidatingAdmissionPolicy" => {}
                _ => continue,
            }
            object["metadata"]["name"] = name.as_str().into();
            self.create(object).await;
        }
        let pair = authority.server(&["127.0.0.1"]);
        let files = [self.file("webhook.crt", pair.pem), self.file("webhook.key", pair.key_pem)];
        let (namespace, sandbox) = (self.namespace().into(), self.sandbox.clone());
        Webhook { port, name, authority, files, metrics: Port::reserve(), role, namespace, sandbox }
    }
}

impl Webhook {
    /// Has a service serve this webhook, under the identity that the configuration exempts.
    pub fn served_by(&self, service: ServiceBuilder) -> ServiceBuilder {
        let values = self.role.as_object().into_iter().flatten();
        let service = values.fold(service, |service, (name, value)| service.chart_value(name, value.clone()));
        let ([cert, key], address) = (&self.files, self.port.to_string());
        service
            .args(&["--webhook-listen", &address, "--webhook-cert", cert, "--webhook-key", key])
            .env("HEADROOM_METRICS_LISTEN", self.metrics.to_string())
    }

    /// Starts that service, and waits until the API server calls it.
    pub async fn start(&self, service: ServiceBuilder) -> Service {
        let service = self.served_by(service).start().await;
        until("the webhook to be called", || self.is_called()).await;
        service
    }

    /// Whether a dry run comes back without a signature that Headroom did not make.
    pub async fn is_called(&self) -> bool {
        let admin = self.sandbox.admin(&self.namespace).await;
        let probe = StatefulSet::new("probe").volume("data", "1Gi").annotation("headroom.io/wanted-by", "x");
        let path = format!("{}?dryRun=All", admin.path("sts", "").await);
        let answer = admin.request("POST", &path, Some(&probe.into())).await;
        answer.is_ok_and(|set| set["metadata"]["annotations"]["headroom.io/wanted-by"].is_null())
    }

    /// A client that trusts the webhook's certificate, to call it as the API server does.
    pub fn client(&self) -> reqwest::Client {
        let authority =
            reqwest::Certificate::from_pem(self.authority.pem().as_bytes()).expect("a certificate");
        reqwest::Client::builder().no_proxy().tls_certs_only([authority]).build().expect("a client")
    }

    pub fn url(&self) -> String {
        format!("https://{}/admit", self.port)
    }

    /// How many reviews the service has answered.
    pub async fn reviews(&self) -> u64 {
        let answer = self.client().get(format!("http://{}/metrics", self.metrics)).send().await;
        let metrics = answer.expect("scraping metrics").text().await.expect("reading metrics");
        let counts = metrics.lines().filter(|line| line.starts_with("headroom_webhook_reviews_total"));
        counts.filter_map(|line| line.rsplit(' ').next()?.parse::<u64>().ok()).sum()
    }
}

impl Drop for Webhook {
    /// Every write to the API server goes through every configuration, and the fault matrix makes hundreds.
    fn drop(&mut self) {
        let (sandbox, name) = (Arc::downgrade(&self.sandbox), self.name.clone());
        background().spawn(async move {
            let Some(sandbox) = sandbox.upgrade() else { return };
            let admin = sandbox.admin("default").await;
            drop(sandbox);
            for kind in [
                "mutatingwebhookconfigurations",
                "validatingadmissionpolicybindings",
                "validatingadmissionpolicies",
            ] {
                let path = format!("/apis/admissionregistration.k8s.io/v1/{kind}/{name}");
                let _ = admin.request("DELETE", &path, None).await;
            }
        });
    }
}
