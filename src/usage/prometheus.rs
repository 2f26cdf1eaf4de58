//! Queries over Prometheus's HTTP API, which Thanos and Mimir also serve.

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, Result, bail};
use reqwest::{Client, Url, header::HeaderValue};
use serde::Deserialize;

use crate::{http_client, resize::reason::plain};

/// Room for some hundred thousand claims.
const LARGEST_ANSWER: usize = 64 << 20;
/// For a query that no caller waits for, unless `--prometheus-timeout` is longer.
const BACKGROUND_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(clap::Args, Clone)]
pub struct PrometheusArgs {
    /// A Prometheus with the kubelets' volume metrics, to show how full volumes are
    #[arg(long, env = "HEADROOM_PROMETHEUS_URL", value_name = "URL", hide_env_values = true)]
    prometheus_url: Option<String>,

    /// Label matchers that pick this Kubernetes out of a shared Prometheus, such as cluster="prod"
    #[arg(long, env = "HEADROOM_PROMETHEUS_SELECTOR", value_name = "MATCHERS")]
    prometheus_selector: Option<String>,

    /// The tenant, for Mimir, Cortex and others that ask for X-Scope-OrgID
    #[arg(long, env = "HEADROOM_PROMETHEUS_TENANT", value_name = "ID")]
    prometheus_tenant: Option<String>,

    /// A bearer token for Prometheus, read anew for each query
    #[arg(long, env = "HEADROOM_PROMETHEUS_TOKEN_FILE", value_name = "FILE")]
    prometheus_token_file: Option<PathBuf>,

    /// The CA of Prometheus's certificate, instead of the system's
    #[arg(long, env = "HEADROOM_PROMETHEUS_CA_FILE", value_name = "FILE")]
    prometheus_ca_file: Option<PathBuf>,

    /// How long a listing waits for Prometheus
    #[arg(long, env = "HEADROOM_PROMETHEUS_TIMEOUT", default_value = "5s", value_name = "DURATION")]
    #[arg(value_parser = humantime::parse_duration)]
    prometheus_timeout: Duration,
}

#[derive(Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub struct Labels {
    pub namespace: String,
    pub persistentvolumeclaim: String,
}

/// Finite values only.
pub type Samples = Vec<(Labels, f64)>;

#[derive(Clone, Copy)]
pub enum Patience {
    Caller,
    Background,
}

#[derive(Deserialize)]
struct Answer {
    data: Option<Data>,
    error: Option<String>,
    #[serde(default)]
    warnings: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct Data {
    result: Vec<Series>,
}

#[derive(Deserialize)]
struct Series {
    metric: Labels,
    value: Option<(f64, String)>,
    #[serde(default)]
    values: Vec<(f64, String)>,
}

pub struct Prometheus {
    client: Client,
    base: Url,
    selector: String,
    tenant: Option<HeaderValue>,
    token_file: Option<PathBuf>,
    timeout: Duration,
}

impl Prometheus {
    /// `None` without a URL.
    pub fn new(args: &PrometheusArgs) -> Result<Option<Self>> {
        let Some(base) = args.prometheus_url.as_deref().filter(|url| !url.is_empty()) else {
            return Ok(None);
        };
        // The URL may hold a password, so no message repeats it.
        let base = Url::parse(base).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let base = base.context("--prometheus-url must be an http:// or https:// URL")?;
        let tenant = args.prometheus_tenant.as_deref().map(str::trim).filter(|tenant| !tenant.is_empty());
        let tenant = tenant.map(HeaderValue::from_str).transpose();

        let client = http_client::builder(&base, "--prometheus-ca-file", args.prometheus_ca_file.as_deref())?;
        Ok(Some(Self {
            client: client.build().context("cannot set up the client for Prometheus")?,
            base,
            selector: args.prometheus_selector.clone().unwrap_or_default(),
            tenant: tenant.context("--prometheus-tenant must be one line of text")?,
            token_file: args.prometheus_token_file.clone(),
            timeout: args.prometheus_timeout,
        }))
    }

    /// One of the kubelets' volume metrics. Each of `matchers` ends in a comma.
    pub fn metric(&self, name: &str, matchers: &str) -> String {
        format!("kubelet_volume_stats_{name}{{{matchers}{}}}", self.selector)
    }

    pub async fn query(&self, query: &str, second: i64, patience: Patience) -> Result<Samples> {
        let series = self.ask("query", &[("query", query), ("time", &second.to_string())], patience).await?;
        Ok(series.into_iter().filter_map(|it| Some((it.metric, finite(&it.value?.1)?))).collect())
    }

    /// The seconds and values of every series of the result.
    pub async fn range(&self, query: &str, start: i64, end: i64, step: i64) -> Result<Vec<(i64, f64)>> {
        let [start, end, step] = [start, end, step].map(|seconds| seconds.to_string());
        let parameters = [("query", query), ("start", &start), ("end", &end), ("step", &step)];
        let series = self.ask("query_range", &parameters, Patience::Background).await?;
        let points = series.into_iter().flat_map(|series| series.values);
        Ok(points.filter_map(|(second, value)| Some((second as i64, finite(&value)?))).collect())
    }

    async fn ask(&self, path: &str, parameters: &[(&str, &str)], patience: Patience) -> Result<Vec<Series>> {
        let (timeout, on_timeout) = match patience {
            Patience::Background if self.timeout < BACKGROUND_TIMEOUT => (BACKGROUND_TIMEOUT, "30s passed"),
            _ => (self.timeout, "--prometheus-timeout passed"),
        };
        let mut url = self.base.clone();
        url.set_path(&format!("{}/api/v1/{path}", self.base.path().trim_end_matches('/')));
        let mut request = self.client.get(url).timeout(timeout).query(parameters);
        // Otherwise Thanos leaves out a store that is down. Others ignore the parameter.
        request = request.query(&[("partial_response", "false")]);
        if let Some(tenant) = &self.tenant {
            request = request.header("X-Scope-OrgID", tenant);
        }
        if let Some(path) = &self.token_file {
            let token =
                tokio::fs::read_to_string(path).await.context("cannot read --prometheus-token-file")?;
            request = request.bearer_auth(token.trim());
        }
        let response = request.send().await.map_err(|error| http_client::root_cause(error, on_timeout))?;
        let status = response.status();
        match serde_json::from_slice(&http_client::body(response, LARGEST_ANSWER, on_timeout).await?) {
            Ok(Answer { error: Some(error), .. }) if !error.is_empty() => bail!("{}", plain(&error)),
            Ok(Answer { warnings: Some(warnings), .. }) if !warnings.is_empty() => {
                bail!("its answer may be partial: {}", plain(&warnings.join("; ")))
            }
            Ok(Answer { data: Some(data), .. }) => Ok(data.result),
            _ if status == 401 && self.tenant.is_none() => {
                bail!("got HTTP {status} and no query result; it may need credentials or --prometheus-tenant")
            }
            _ => bail!("got HTTP {status} and no query result"),
        }
    }
}

fn finite(text: &str) -> Option<f64> {
    text.parse::<f64>().ok().filter(|value| value.is_finite())
}

#[cfg(test)]
mod tests {
    use std::fs;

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
        let args = PrometheusArgs {
            prometheus_url: Some(url),
            prometheus_tenant: None,
            prometheus_selector: None,
            prometheus_token_file: Some(file.clone()),
            prometheus_ca_file: None,
            prometheus_timeout: sandbox::PATIENCE,
        };
        let prometheus = Prometheus::new(&args).unwrap().unwrap();
        for token in ["first", "second"] {
            fs::write(&file, format!("{token}\n")).unwrap();
            let samples = prometheus.query("up", 0, Patience::Caller).await;
            fs::remove_file(&file).unwrap();
            let labels = Labels { namespace: format!("Bearer {token}"), persistentvolumeclaim: "7".into() };
            assert_eq!(samples.unwrap(), [(labels, 7.0)]);
        }
    }
}
