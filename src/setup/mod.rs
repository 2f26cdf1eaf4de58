//! `headroom setup`: the chart's Job, for tools that render it without reading Kubernetes.
//!
//! It makes the password and the certificates that are missing, and leaves alone those that exist. It may
//! run any number of times, beside itself, and be killed at any point.

mod key_pair;

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use backon::{ConstantBuilder, Retryable};
use base64::{Engine, prelude::BASE64_STANDARD};
use http::{Method, Request, header::CONTENT_TYPE};
use serde_json::{Map, Value, json};
use tokio::time::timeout;
use uuid::Uuid;

use self::key_pair::KeyPair;
use crate::kubernetes;

const NAMES: &str = "headroom.io/names";
const RENDER: &str = "headroom.io/render";
const DEADLINE: Duration = Duration::from_secs(15);

#[derive(clap::Args)]
pub struct Setup {
    /// Headroom's own namespace
    #[arg(long)]
    namespace: String,
    /// The Secret for the bundled Postgres's password
    #[arg(long, value_name = "NAME")]
    password_secret: Option<String>,
    /// The Secret for the gRPC port's certificate
    #[arg(long, value_name = "NAME", requires_all = ["tls_names", "ca_configmap"])]
    tls_secret: Option<String>,
    /// That certificate's DNS names, separated by commas
    #[arg(long, value_name = "NAMES")]
    tls_names: Option<String>,
    /// The ConfigMap that publishes its CA
    #[arg(long, value_name = "NAME")]
    ca_configmap: Option<String>,
    /// The Secret for the admission webhook's certificate
    #[arg(long, value_name = "NAME", requires_all = ["webhook_names", "webhook_configuration"])]
    webhook_secret: Option<String>,
    /// That certificate's DNS names, separated by commas
    #[arg(long, value_name = "NAMES")]
    webhook_names: Option<String>,
    /// The MutatingWebhookConfiguration that must trust it
    #[arg(long, value_name = "NAME")]
    webhook_configuration: Option<String>,
    /// Wait until that configuration has this value in its annotation headroom.io/render
    #[arg(long, value_name = "ID")]
    render: Option<String>,
}

pub async fn run(setup: Setup) -> Result<()> {
    let objects = Objects { client: kubernetes::client().await?, namespace: &setup.namespace };
    // The apply that made this Job may still be making its role and the webhook's configuration, and a
    // write loses to another run's. Each try starts from what is there.
    (|| make_what_is_missing(&objects, &setup))
        .retry(ConstantBuilder::new().with_delay(Duration::from_secs(1)).with_max_times(60))
        .notify(|error, _| eprintln!("trying again: {error:#}"))
        .await
}

async fn make_what_is_missing(objects: &Objects<'_>, setup: &Setup) -> Result<()> {
    if let Some(name) = &setup.password_secret {
        let make = |secret: &Value| {
            let password = BASE64_STANDARD.encode(Uuid::new_v4().simple().to_string());
            Ok(if secret["data"]["password"].is_null() {
                json!({"data": {"password": password}})
            } else {
                json!({})
            })
        };
        objects.ensure("Secret", name, make).await?;
    }
    if let (Some(secret), Some(names), Some(map)) = (&setup.tls_secret, &setup.tls_names, &setup.ca_configmap)
    {
        let ca = certificate(objects, secret, names).await?;
        objects.ensure("ConfigMap", map, |_| Ok(json!({"data": {"ca.crt": ca}}))).await?;
    }
    if let (Some(secret), Some(names), Some(configuration)) =
        (&setup.webhook_secret, &setup.webhook_names, &setup.webhook_configuration)
    {
        let ca = certificate(objects, secret, names).await?;
        objects.trust(configuration, setup.render.as_deref(), &ca).await?;
    }
    Ok(())
}

/// Returns the CAs by which to verify it. The chart's `headroom.keyPair` follows the same rules.
async fn certificate(objects: &Objects<'_>, name: &str, names: &str) -> Result<String> {
    let trusted = |secret: &Value| -> Result<String> {
        let pem = BASE64_STANDARD.decode(secret["data"]["ca.crt"].as_str().unwrap_or_default())?;
        String::from_utf8(pem).with_context(|| format!("the ca.crt of the Secret {name} is not PEM"))
    };
    let make = |secret: &Value| {
        let is_whole = ["ca.crt", "tls.crt", "tls.key"].iter().all(|key| secret["data"][key].is_string());
        if is_whole && secret["metadata"]["annotations"][NAMES] == names {
            return Ok(json!({}));
        }
        let KeyPair { ca, certificate, key } = KeyPair::issue(names.split(','))?;
        // The pods serve the old certificate until their files are updated.
        let [ca, certificate, key] =
            [ca + &trusted(secret)?, certificate, key].map(|pem| BASE64_STANDARD.encode(pem));
        Ok(json!({
            "type": "kubernetes.io/tls",
            "metadata": {"annotations": {NAMES: names}},
            "data": {"ca.crt": ca, "tls.crt": certificate, "tls.key": key},
        }))
    };
    trusted(&objects.ensure("Secret", name, make).await?)
}

struct Objects<'a> {
    client: kube::Client,
    namespace: &'a str,
}

impl Objects<'_> {
    /// Gives an object the fields that `wanted` names, and returns it. `wanted` gets null for none.
    async fn ensure(
        &self,
        kind: &str,
        name: &str,
        wanted: impl Fn(&Value) -> Result<Value>,
    ) -> Result<Value> {
        let path = format!("/api/v1/namespaces/{}/{}s/{name}", self.namespace, kind.to_lowercase());
        let live = self.get(&path).await?;
        let mut body = wanted(&live)?;
        // An earlier render may have held the object, and its tool would prune it now that none does.
        for (key, value) in [
            ("argocd.argoproj.io/sync-options", "Prune=false,Delete=false"),
            ("argocd.argoproj.io/compare-options", "IgnoreExtraneous"),
            ("kustomize.toolkit.fluxcd.io/prune", "disabled"),
        ] {
            body["metadata"]["annotations"][key] = value.into();
        }
        if includes(&live, &body) {
            eprintln!("kept the {kind} {name}");
            return Ok(live);
        }
        let written = if live.is_null() {
            (body["apiVersion"], body["kind"], body["metadata"]["name"]) =
                ("v1".into(), kind.into(), name.into());
            // Under a manager of its own, an apply conflicts with an object that another run has just made.
            let path = format!("{path}?fieldManager=headroom-setup-{}", Uuid::new_v4().simple());
            self.send(Method::PATCH, &path, "application/apply-patch+yaml", &body).await?
        } else {
            self.patch(&path, &live, body).await?
        };
        eprintln!("{} the {kind} {name}", if live.is_null() { "made" } else { "updated" });
        Ok(written)
    }

    /// Writes the CA into every webhook of a configuration. No render holds that field, so applies leave it.
    async fn trust(&self, name: &str, render: Option<&str>, ca: &str) -> Result<()> {
        let path = format!("/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/{name}");
        let live = self.get(&path).await?;
        // An earlier render's may lack some of the webhooks.
        ensure!(
            !live.is_null() && render.is_none_or(|render| live["metadata"]["annotations"][RENDER] == render),
            "the MutatingWebhookConfiguration {name} of this render has not been applied"
        );
        let mut webhooks = live["webhooks"].clone();
        for webhook in webhooks.as_array_mut().into_iter().flatten() {
            webhook["clientConfig"]["caBundle"] = BASE64_STANDARD.encode(ca).into();
        }
        if webhooks != live["webhooks"] {
            self.patch(&path, &live, json!({"webhooks": webhooks})).await?;
            eprintln!("updated the MutatingWebhookConfiguration {name}");
        }
        Ok(())
    }

    /// Null if it does not exist.
    async fn get(&self, path: &str) -> Result<Value> {
        match self.send(Method::GET, path, "application/json", &Value::Null).await {
            Err(error) if matches!(error.downcast_ref(), Some(kube::Error::Api(status)) if status.code == 404) => {
                Ok(Value::Null)
            }
            answer => answer,
        }
    }

    async fn patch(&self, path: &str, live: &Value, mut body: Value) -> Result<Value> {
        body["metadata"]["resourceVersion"] = live["metadata"]["resourceVersion"].clone();
        let path = format!("{path}?fieldManager=headroom-setup");
        self.send(Method::PATCH, &path, "application/merge-patch+json", &body).await
    }

    async fn send(&self, method: Method, path: &str, media_type: &str, body: &Value) -> Result<Value> {
        let bytes = if body.is_null() { Vec::new() } else { body.to_string().into() };
        let request =
            Request::builder().method(method).uri(path).header(CONTENT_TYPE, media_type).body(bytes)?;
        let answer = timeout(DEADLINE, self.client.request(request)).await;
        Ok(answer.context("the API server did not answer")??)
    }
}

fn includes(whole: &Value, part: &Value) -> bool {
    let all = |fields: &Map<_, _>| fields.iter().all(|(key, part): (&String, _)| includes(&whole[key], part));
    part.as_object().map_or_else(|| whole == part, all)
}
