//! Reads every kubelet's `/stats/summary`, and remembers enough of it for a trend.
//!
//! Whoever answers gets the token, and a captured node can replay it. So it is never Headroom's own, but
//! that of an account which can only read these figures.

use std::{
    collections::BTreeMap,
    net::SocketAddr,
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use reqwest::{Certificate, Client, redirect::Policy};
use tokio::{
    sync::Semaphore,
    time::{sleep, sleep_until, timeout},
};

use super::{ByClaim, Readings, Snapshot, Unknown, listing::Fill, nodes, summary};
use crate::{
    durations::between,
    growth::decision::{History, Reading},
    http_client,
    object_name::is_name,
    resize::reason::plain,
};

const TIMEOUT: Duration = Duration::from_secs(10);
const TIMED_OUT: &str = "it did not answer within 10s";
/// A node with 250 pods answers with 1 to 2 MiB.
const LARGEST_ANSWER: usize = 8 << 20;
const ANSWERS_AT_ONCE: usize = 8;
const MOST_CLAIMS: usize = 200_000;
/// The nodes and the token are fetched anew after this many rounds, or this time.
const RENEW: (usize, Duration) = (5, Duration::from_secs(300));
/// Older figures count as none.
const CURRENT: SignedDuration = SignedDuration::from_mins(10);
/// How long the history of a claim that no kubelet reports is kept.
const REMEMBERED: SignedDuration = SignedDuration::from_hours(24);

#[derive(clap::Args, Clone)]
pub struct KubeletArgs {
    /// Read how full volumes are from the kubelets, as this ServiceAccount, which needs only nodes/stats
    #[arg(long, env = "HEADROOM_KUBELET_ACCOUNT", value_name = "NAMESPACE/NAME")]
    kubelet_account: Option<String>,

    /// The CA of the kubelets' certificates, instead of the API server's
    #[arg(long, env = "HEADROOM_KUBELET_CA_FILE", value_name = "FILE")]
    kubelet_ca_file: Option<PathBuf>,

    /// Do not check the kubelets' certificates
    #[arg(long, env = "HEADROOM_KUBELET_INSECURE_TLS")]
    kubelet_insecure_tls: bool,

    /// How often to read each kubelet; from 1s to 5m
    #[arg(long, env = "HEADROOM_KUBELET_INTERVAL", default_value = "1m", value_name = "DURATION")]
    #[arg(value_parser = between(1, 300))]
    kubelet_interval: Duration,
}

pub struct Kubelets {
    account: (String, String),
    roots: Option<Vec<Certificate>>,
    insecure: bool,
    interval: Duration,
    /// Taken only once a kubelet has begun to answer, so that nodes which are down hold up no other.
    reading: Semaphore,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    histories: ByClaim<Box<History>>,
    /// Why the nodes or the token could not be had.
    trouble: Option<String>,
    /// By node, why its kubelet gave no figures.
    failing: BTreeMap<String, String>,
}

impl Kubelets {
    /// `None` without an account.
    pub fn new(args: &KubeletArgs) -> Result<Option<Self>> {
        let Some(account) = args.kubelet_account.as_deref().filter(|it| !it.is_empty()) else {
            return Ok(None);
        };
        let (namespace, name) = account
            .split_once('/')
            .filter(|&(namespace, name)| is_name(namespace) && is_name(name))
            .context("--kubelet-account must be NAMESPACE/NAME, such as headroom/headroom-kubelet-stats")?;
        let roots =
            args.kubelet_ca_file.as_deref().map(|path| http_client::certificates("--kubelet-ca-file", path));
        Ok(Some(Self {
            account: (namespace.into(), name.into()),
            roots: roots.transpose()?,
            insecure: args.kubelet_insecure_tls,
            interval: args.kubelet_interval,
            reading: Semaphore::new(ANSWERS_AT_ONCE),
            state: Mutex::default(),
        }))
    }

    pub fn readings(&self) -> Result<Readings, Unknown> {
        self.current(Some)
    }

    pub fn snapshot(&self) -> Result<Snapshot, Unknown> {
        self.current(|Reading { bytes, filesystem_bytes, .. }| {
            let rate = bytes.trend.last_hour();
            Fill::new(bytes.used as f64, filesystem_bytes as f64, Some(bytes.free as f64), Some(rate))
        })
    }

    fn current<T>(&self, convert: impl Fn(Reading) -> Option<T>) -> Result<ByClaim<T>, Unknown> {
        let (state, now) = (self.state.lock(), Timestamp::now());
        let current = state.histories.filter_map(|_, _, history| {
            history.reading().filter(|it| now.duration_since(it.taken) <= CURRENT).and_then(&convert)
        });
        if current.count() > 0 {
            return Ok(current);
        }
        // Callers may not be allowed to know the nodes, so only the log names them.
        let cause = state.trouble.as_ref().or(state.failing.values().next());
        Err(Unknown::NoKubelet(cause.map_or("none has reported a claim yet", String::as_str).into()))
    }

    pub async fn run(self: Arc<Self>) {
        let (api, client) = loop {
            match self.connect().await {
                Ok(clients) => break clients,
                Err(error) => self.set_trouble(Some(error)),
            }
            sleep(self.interval).await;
        };
        let (mut nodes, mut token, mut renewed) = (Vec::new(), Arc::<str>::from(""), None::<Instant>);
        let lasts = RENEW.1.min(self.interval * RENEW.0 as u32);
        loop {
            let round = tokio::time::Instant::now();
            if renewed.is_none_or(|when| when.elapsed() >= lasts) {
                let fetch = async {
                    token = nodes::token(&api, &self.account.0, &self.account.1).await?.into();
                    nodes = nodes::list(&api).await?;
                    anyhow::Ok(())
                };
                let fetched =
                    timeout(6 * TIMEOUT, fetch).await.context("Kubernetes did not answer").flatten();
                renewed = fetched.is_ok().then(Instant::now);
                self.set_trouble(fetched.err());
                self.forget(&nodes);
            }
            // Each node has a task of its own. They are spread out, to keep few connections open.
            let pause = (self.interval / nodes.len().max(1) as u32).min(Duration::from_millis(20));
            for (node, address) in nodes.iter().cloned() {
                let (this, client, token) = (self.clone(), client.clone(), token.clone());
                tokio::spawn(async move { this.note(node, this.read(&client, address, &token).await) });
                sleep(pause).await;
            }
            sleep_until(round + self.interval).await;
        }
    }

    async fn connect(&self) -> Result<(kube::Client, Client)> {
        let roots = match &self.roots {
            Some(roots) => roots.clone(),
            None => {
                let roots = kube::Config::infer().await?.root_cert.unwrap_or_default();
                roots.iter().map(|der| Certificate::from_der(der)).collect::<Result<_, _>>()?
            }
        };
        let client = Client::builder()
            .user_agent("headroom")
            .no_proxy()
            .redirect(Policy::none())
            .pool_max_idle_per_host(0)
            .tls_certs_only(roots)
            .tls_danger_accept_invalid_certs(self.insecure);
        Ok((crate::kubernetes::client().await?, client.build()?))
    }

    async fn read(&self, client: &Client, address: Option<SocketAddr>, token: &str) -> Result<()> {
        let address = address.context("the node has no IP address and port")?;
        let request = client.get(format!("https://{address}/stats/summary")).bearer_auth(token).send();
        let response = timeout(TIMEOUT, request).await.ok().context(TIMED_OUT)?;
        let response = response.map_err(|error| http_client::root_cause(error, TIMED_OUT))?;
        match response.status().as_u16() {
            200 => {}
            status @ (401 | 403) => {
                bail!("got HTTP {status}; it must accept tokens, and the account needs nodes/stats")
            }
            status => bail!("got HTTP {status}"),
        }
        let _permit =
            timeout(6 * TIMEOUT, self.reading.acquire()).await.context("others were too slow")??;
        let body = timeout(TIMEOUT, http_client::body(response, LARGEST_ANSWER, TIMED_OUT))
            .await
            .ok()
            .context(TIMED_OUT)??;
        let samples = summary::samples(&body, Timestamp::now())?;

        let histories = &mut self.state.lock().histories;
        let has_room = histories.count() < MOST_CLAIMS;
        for (claim, sample) in samples {
            if has_room || histories.get(&claim.namespace, &claim.name).is_some() {
                histories.entry(claim.namespace, claim.name).record(sample);
            }
        }
        Ok(())
    }

    /// Logs only what has changed.
    fn note(&self, node: String, result: Result<()>) {
        let failing = &mut self.state.lock().failing;
        match result.map_err(|error| plain(&format!("{error:#}"))) {
            Ok(()) if failing.remove(&node).is_some() => {
                tracing::info!(node, "the kubelet gives figures again")
            }
            Err(why) if failing.get(&node) != Some(&why) => {
                tracing::warn!(node, why, "a kubelet gives no figures");
                failing.insert(node, why);
            }
            _ => {}
        }
    }

    fn set_trouble(&self, error: Option<anyhow::Error>) {
        let why = error.map(|error| plain(&format!("{error:#}")));
        if let Some(why) = &why {
            tracing::warn!(why, "cannot read the kubelets");
        }
        self.state.lock().trouble = why;
    }

    fn forget(&self, nodes: &[(String, Option<SocketAddr>)]) {
        let (mut state, now) = (self.state.lock(), Timestamp::now());
        state.failing.retain(|failing, _| nodes.iter().any(|(node, _)| node == failing));
        state
            .histories
            .retain(|history| history.reading().is_some_and(|it| now.duration_since(it.taken) <= REMEMBERED));
    }
}
