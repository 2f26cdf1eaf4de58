//! Instant queries over Prometheus's HTTP API.

use std::{collections::HashMap, fs, path::PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use reqwest::{Certificate, Client, Url};
use serde::Deserialize;

use super::UsageArgs;
use crate::resize::reason::plain;

/// Room for some hundred thousand claims. A wrong URL must not exhaust the memory.
const LARGEST_ANSWER: usize = 64 << 20;

#[derive(Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct Labels {
    pub namespace: String,
    pub persistentvolumeclaim: String,
}

/// Finite values only.
pub type Samples = HashMap<Labels, f64>;

#[derive(Deserialize)]
#[serde(tag = "status", rename_all = "lowercase")]
enum Answer {
    Success { data: Vector },
    Error { error: String },
}

#[derive(Deserialize)]
struct Vector {
    result: Vec<Series>,
}

#[derive(Deserialize)]
struct Series {
    metric: Labels,
    value: (f64, String),
}

pub struct Prometheus {
    client: Client,
    url: Url,
    token_file: Option<PathBuf>,
}

impl Prometheus {
    pub fn new(base: &str, args: &UsageArgs) -> Result<Self> {
        // The URL may hold a password, so no message repeats it.
        let url = Url::parse(base).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let mut url = url.context("--prometheus-url must be an http:// or https:// URL")?;
        url.set_path(&format!("{}/api/v1/query", url.path().trim_end_matches('/')));

        let mut client = Client::builder().user_agent("headroom").timeout(args.prometheus_timeout);
        if let Some(path) = &args.prometheus_ca_file {
            let context = || format!("--prometheus-ca-file {}", path.display());
            let roots =
                Certificate::from_pem_bundle(&fs::read(path).with_context(context)?).with_context(context)?;
            ensure!(!roots.is_empty(), "{} holds no certificate", context());
            client = client.tls_certs_only(roots);
        } else if url.scheme() == "http" {
            // A minimal image may have no system roots, and plain HTTP needs none.
            client = client.tls_certs_only([]);
        }
        let client = client.build().context("cannot set up the client for Prometheus")?;
        Ok(Self { client, url, token_file: args.prometheus_token_file.clone() })
    }

    pub async fn query(&self, query: &str, second: i64) -> Result<Samples> {
        let mut request =
            self.client.get(self.url.clone()).query(&[("query", query), ("time", &second.to_string())]);
        if let Some(path) = &self.token_file {
            let token =
                tokio::fs::read_to_string(path).await.context("cannot read --prometheus-token-file")?;
            request = request.bearer_auth(token.trim());
        }
        let mut response = request.send().await.map_err(root_cause)?;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(root_cause)? {
            body.extend_from_slice(&chunk);
            ensure!(body.len() <= LARGEST_ANSWER, "its answer is larger than {LARGEST_ANSWER} bytes");
        }
        match serde_json::from_slice(&body) {
            Ok(Answer::Success { data }) => {
                let finite = |text: &str| text.parse::<f64>().ok().filter(|value| value.is_finite());
                Ok(data.result.into_iter().filter_map(|it| Some((it.metric, finite(&it.value.1)?))).collect())
            }
            Ok(Answer::Error { error }) => bail!("{}", plain(&error)),
            Err(_) => bail!("got HTTP {} and no query result", response.status()),
        }
    }
}

fn root_cause(error: reqwest::Error) -> anyhow::Error {
    match error.is_timeout() {
        true => anyhow!("--prometheus-timeout passed"),
        false => anyhow!("{}", anyhow::Error::new(error.without_url()).root_cause()),
    }
}

#[cfg(test)]
mod tests {
    use axum::{Router, routing::get};
    use http::HeaderMap;

    use super::*;

    #[tokio::test]
    async fn a_rotated_token_reaches_a_proxy_under_its_path_and_odd_values_are_left_out() {
        sandbox::background();
        let echo = async |headers: HeaderMap| {
            let series = |value| {
                let labels = serde_json::json!({"namespace": headers["authorization"].to_str().unwrap(), "persistentvolumeclaim": value});
                serde_json::json!({"metric": labels, "value": [1.5, value]})
            };
            let result = ["7", "NaN", "+Inf"].map(series);
            serde_json::json!({"status": "success", "data": {"result": result}}).to_string()
        };
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/thanos/", listener.local_addr().unwrap());
        tokio::spawn(
            axum::serve(listener, Router::new().route("/thanos/api/v1/query", get(echo))).into_future(),
        );

        let file = std::env::temp_dir().join(format!("headroom-token-{}", uuid::Uuid::new_v4()));
        let args = UsageArgs {
            prometheus_url: None,
            prometheus_selector: None,
            prometheus_token_file: Some(file.clone()),
            prometheus_ca_file: None,
            prometheus_timeout: sandbox::PATIENCE,
        };
        let prometheus = Prometheus::new(&url, &args).unwrap();
        for token in ["first", "second"] {
            fs::write(&file, format!("{token}\n")).unwrap();
            let samples = prometheus.query("up", 0).await;
            fs::remove_file(&file).unwrap();
            let labels = Labels { namespace: format!("Bearer {token}"), persistentvolumeclaim: "7".into() };
            assert_eq!(samples.unwrap(), Samples::from([(labels, 7.0)]));
        }
    }
}
