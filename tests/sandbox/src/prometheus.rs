//! A real Prometheus behind TLS, which is given the kubelets' series through remote write.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use jiff::Timestamp;
use parking_lot::Mutex;
use prost::Message;
use serde_json::json;
use tokio_util::task::AbortOnDropHandle;

use crate::{Authority, Daemon, GI, Port, Scenario, ServiceBuilder};

const INODES_PER_GIB: f64 = 65_536.0;

#[derive(Message)]
struct WriteRequest {
    #[prost(message, repeated, tag = "1")]
    series: Vec<Series>,
}

#[derive(Message)]
pub struct Series {
    #[prost(btree_map = "string, string", tag = "1")]
    labels: BTreeMap<String, String>,
    #[prost(message, repeated, tag = "2")]
    samples: Vec<Sample>,
}

#[derive(Message)]
struct Sample {
    #[prost(double, tag = "1")]
    value: f64,
    #[prost(int64, tag = "2")]
    millisecond: i64,
}

/// A filesystem as a kubelet would report it.
#[derive(Clone, Copy, Debug)]
pub struct Fill {
    gib: f64,
    used_gib: f64,
    hourly_gib: f64,
    inodes_share: f64,
    at: i64,
}

impl Fill {
    pub fn new(used_gib: f64, gib: f64) -> Self {
        Self { gib, used_gib, hourly_gib: 0.0, inodes_share: 0.01, at: Timestamp::now().as_millisecond() }
    }

    /// It has gained this much an hour up to now, and goes on doing so.
    pub fn gaining(self, hourly_gib: f64) -> Self {
        Self { hourly_gib, ..self }
    }

    pub fn inodes(self, inodes_share: f64) -> Self {
        Self { inodes_share, ..self }
    }

    /// Its six series, with a sample at each of these minutes from when it was made.
    pub fn series(&self, labels: &[(&str, &str)], minutes: impl IntoIterator<Item = i64>) -> Vec<Series> {
        self.at_times(
            labels,
            &minutes.into_iter().map(|minute| self.at + minute * 60_000).collect::<Vec<_>>(),
        )
    }

    fn at_times(&self, labels: &[(&str, &str)], times: &[i64]) -> Vec<Series> {
        let (size, inodes) = (self.gib * GI as f64, self.gib * INODES_PER_GIB);
        let used = |time: i64| {
            ((self.used_gib + self.hourly_gib * (time - self.at) as f64 / 3.6e6) * GI as f64).clamp(0.0, size)
        };
        let one = |name: &str, value: &dyn Fn(i64) -> f64| {
            let name = format!("kubelet_volume_stats_{name}");
            let labels = labels.iter().copied().chain([("__name__", name.as_str())]);
            Series {
                labels: labels.map(|(name, value)| (name.into(), value.into())).collect(),
                samples: times
                    .iter()
                    .map(|&time| Sample { value: value(time).round(), millisecond: time })
                    .collect(),
            }
        };
        vec![
            one("used_bytes", &used),
            one("capacity_bytes", &|_| size),
            one("available_bytes", &|time| size - used(time)),
            one("inodes", &|_| inodes),
            one("inodes_used", &|_| inodes * self.inodes_share),
            one("inodes_free", &|_| inodes * (1.0 - self.inodes_share)),
        ]
    }
}

pub struct Prometheus {
    pub daemon: Daemon,
    pub port: Port,
    /// The file with its CA.
    pub ca_file: String,
    client: reqwest::Client,
    namespace: String,
    reported: Arc<Mutex<BTreeMap<String, Fill>>>,
    _scraping: AbortOnDropHandle<()>,
}

impl Prometheus {
    pub async fn start(s: &Scenario) -> Self {
        let (port, mut command) = (Port::reserve(), s.command("prometheus").await);
        command.args([
            "--config.file",
            &s.file("prometheus.yml", "{}"),
            "--web.enable-remote-write-receiver",
        ]);
        command.args(["--web.listen-address", &port.to_string()]);
        let authority = Authority::new("monitoring");
        let certificate = authority.server(&["127.0.0.1"]);
        let tls = json!({"cert_file": s.file("crt", certificate.pem), "key_file": s.file("key", certificate.key_pem)});
        command
            .args(["--web.config.file", &s.file("web.yml", json!({"tls_server_config": tls}).to_string())]);
        let ca = reqwest::Certificate::from_pem(authority.pem().as_bytes());
        let client =
            reqwest::Client::builder().no_proxy().tls_certs_only(ca).build().expect("making a client");

        let (namespace, reported) = (s.namespace().to_owned(), Arc::default());
        let scraping = scrape(client.clone(), port.to_string(), namespace.clone(), Arc::clone(&reported));
        let prometheus = Self {
            daemon: s.sandbox.spawn("prometheus", command),
            port,
            ca_file: s.file("prometheus-ca.crt", authority.pem()),
            client,
            namespace,
            reported,
            _scraping: AbortOnDropHandle::new(tokio::spawn(scraping)),
        };
        prometheus.await_ready().await;
        prometheus
    }

    pub async fn await_ready(&self) {
        let ready = || async { self.get("/-/ready").await.is_ok() };
        self.daemon.await_ready(ready).await.expect("starting Prometheus");
    }

    pub async fn get(&self, path: &str) -> reqwest::Result<String> {
        self.client.get(format!("https://{}{path}", self.port)).send().await?.error_for_status()?.text().await
    }

    /// Has a service read its figures from here.
    pub fn connect(&self, service: ServiceBuilder) -> ServiceBuilder {
        service
            .env("HEADROOM_PROMETHEUS_URL", format!("https://{}/", self.port))
            .env("HEADROOM_PROMETHEUS_CA_FILE", &self.ca_file)
            .env("HEADROOM_PROMETHEUS_TIMEOUT", "1m")
    }

    pub async fn write(&self, series: Vec<Series>) {
        write(&self.client, &self.port.to_string(), series).await.expect("writing to Prometheus");
    }

    /// Stores the last five days of some of the scenario's claims, which is what a trend is made of.
    /// It must come first, since Prometheus takes nothing much older than its latest sample.
    pub async fn remember(&self, claims: &[(&str, Fill)]) {
        let hours = || (-120..0).map(|hour| hour * 60);
        let series = |(claim, fill): &(&str, Fill)| fill.series(&labels(&self.namespace, claim), hours());
        self.write(claims.iter().flat_map(series).collect()).await;
    }

    /// Reports these figures for a claim of the scenario every second from now on, whatever becomes of
    /// the claim. A claim's first report also gets half an hour of history.
    pub async fn report(&self, claim: &str, fill: Fill) {
        if !self.reported.lock().contains_key(claim) {
            self.write(fill.series(&labels(&self.namespace, claim), -30..0)).await;
        }
        self.reported.lock().insert(claim.into(), fill);
    }
}

fn labels<'a>(namespace: &'a str, claim: &'a str) -> [(&'a str, &'a str); 2] {
    [("namespace", namespace), ("persistentvolumeclaim", claim)]
}

async fn scrape(
    client: reqwest::Client,
    address: String,
    namespace: String,
    reported: Arc<Mutex<BTreeMap<String, Fill>>>,
) {
    loop {
        tokio::time::sleep(Duration::from_secs(1)).await;
        let now = [Timestamp::now().as_millisecond()];
        let series: Vec<_> = reported
            .lock()
            .iter()
            .flat_map(|(claim, fill)| fill.at_times(&labels(&namespace, claim), &now))
            .collect();
        if !series.is_empty() {
            // A test may have stopped Prometheus.
            write(&client, &address, series).await.ok();
        }
    }
}

async fn write(client: &reqwest::Client, address: &str, series: Vec<Series>) -> anyhow::Result<()> {
    let plain = WriteRequest { series }.encode_to_vec();
    // Snappy without compression: the length, then one literal with a length of four bytes.
    let mut body = Vec::new();
    prost::encode_length_delimiter(plain.len(), &mut body)?;
    body.push(63 << 2);
    body.extend((plain.len() as u32 - 1).to_le_bytes());
    body.extend(plain);
    let request = client.post(format!("https://{address}/api/v1/write")).body(body);
    let request =
        request.header("content-type", "application/x-protobuf").header("content-encoding", "snappy");
    request.send().await?.error_for_status()?;
    Ok(())
}
