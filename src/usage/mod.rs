//! How full each claim's filesystem is, from the kubelets' metrics in Prometheus.
//!
//! It only informs listings. No resize depends on it, and no caller's text enters a query.

mod prometheus;

use std::{
    collections::HashMap,
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use moka::{future::Cache, policy::EvictionPolicy};
use parking_lot::Mutex;

use self::prometheus::{Prometheus, Samples};

/// Listings share one answer for this many seconds.
const STEP: i64 = 10;
/// How many seconds a listing may go on paging through the usage that it began with.
const OLDEST: i64 = 900;
/// After a failure, listings do not wait for Prometheus again for this long.
const REST: Duration = Duration::from_secs(5);
const TREND: &str = "1h";
/// Growth too slow to fill a disk in a year is noise.
const HORIZON: f64 = 365.0 * 86_400.0;

#[derive(clap::Args, Clone)]
pub struct UsageArgs {
    /// A Prometheus with the kubelets' volume metrics, to show how full volumes are
    #[arg(long, env = "HEADROOM_PROMETHEUS_URL", value_name = "URL", hide_env_values = true)]
    prometheus_url: Option<String>,

    /// Label matchers that pick this Kubernetes out of a shared Prometheus, such as cluster="prod"
    #[arg(long, env = "HEADROOM_PROMETHEUS_SELECTOR", value_name = "MATCHERS")]
    prometheus_selector: Option<String>,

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

/// Why there are no figures. Shown to callers, so it holds neither the URL nor a credential.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Unknown {
    #[error("the service runs without --prometheus-url")]
    NotConfigured,
    #[error("Prometheus did not answer: {0}")]
    Unanswered(String),
    #[error("Prometheus has no kubelet_volume_stats_used_bytes")]
    NoMetrics,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fill {
    pub used_bytes: i64,
    /// Above zero.
    pub filesystem_bytes: i64,
    pub seconds_until_full: Option<i64>,
}

impl Fill {
    fn new(used: f64, size: f64, available: Option<f64>, bytes_per_second: Option<f64>) -> Option<Self> {
        // Blocks reserved for root are neither used nor of any use to the workload.
        let left = available.unwrap_or(size - used);
        let seconds = match bytes_per_second {
            _ if left <= 0.0 => Some(0.0),
            Some(rate) if rate > 0.0 => Some(left / rate).filter(|&seconds| seconds <= HORIZON),
            _ => None,
        };
        (used >= 0.0 && size >= 1.0).then(|| Self {
            used_bytes: used as i64,
            filesystem_bytes: size as i64,
            seconds_until_full: seconds.map(|seconds| seconds.round() as i64),
        })
    }

    /// The share in use, in millionths.
    pub fn fullness(&self) -> u32 {
        (self.used_bytes as f64 / self.filesystem_bytes as f64 * 1e6) as u32
    }
}

/// Every claim's fill at one moment, by namespace and name.
#[derive(Debug, Default)]
pub struct Snapshot(HashMap<String, HashMap<String, Fill>>);

impl Snapshot {
    fn join(used: Samples, sizes: &Samples, available: &Samples, rates: &Samples) -> Self {
        let mut snapshot = Self::default();
        for (key, used) in used {
            let of = |samples: &Samples| samples.get(&key).copied();
            if let Some(fill) = of(sizes).and_then(|size| Fill::new(used, size, of(available), of(rates))) {
                snapshot.0.entry(key.namespace).or_default().insert(key.persistentvolumeclaim, fill);
            }
        }
        snapshot
    }

    pub fn get(&self, namespace: &str, claim: &str) -> Option<Fill> {
        self.0.get(namespace)?.get(claim).copied()
    }
}

/// The time for which Prometheus is asked. Every replica gets the same figures for the same moment,
/// which keeps a listing by fullness in one order from page to page.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Moment(i64);

impl Moment {
    /// A little in the past, because a sample is stored later than it is dated.
    pub fn recent() -> Self {
        Self((Timestamp::now().as_second() - STEP / 2) / STEP * STEP)
    }

    /// Reads one from a page token. Callers cannot make it ask for any time they like.
    pub fn resume(second: i64) -> Option<Self> {
        let recent = Self::recent().0;
        ((recent - OLDEST..=recent + 6 * STEP).contains(&second) && second % STEP == 0)
            .then_some(Self(second))
    }

    pub fn second(self) -> i64 {
        self.0
    }
}

pub struct Usage {
    prometheus: Option<Prometheus>,
    selector: String,
    snapshots: Cache<Moment, Arc<Snapshot>>,
    failure: Mutex<Option<(Instant, Unknown)>>,
}

impl Usage {
    pub fn new(args: &UsageArgs) -> anyhow::Result<Self> {
        let url = args.prometheus_url.as_deref().filter(|url| !url.is_empty());
        Ok(Self {
            prometheus: url.map(|url| Prometheus::new(url, args)).transpose()?,
            selector: args.prometheus_selector.clone().unwrap_or_default(),
            snapshots: Cache::builder().max_capacity(3).eviction_policy(EvictionPolicy::lru()).build(),
            failure: Mutex::default(),
        })
    }

    /// Callers that ask at once share one set of queries.
    pub async fn at(&self, moment: Moment) -> Result<Arc<Snapshot>, Unknown> {
        let prometheus = self.prometheus.as_ref().ok_or(Unknown::NotConfigured)?;
        let load = async {
            if let Some((_, why)) = self.failure.lock().clone().filter(|(when, _)| when.elapsed() < REST) {
                return Err(why);
            }
            self.fetch(prometheus, moment).await.map(Arc::new).inspect_err(|why| {
                tracing::warn!(%why, "usage is unknown");
                *self.failure.lock() = Some((Instant::now(), why.clone()));
            })
        };
        self.snapshots.try_get_with(moment, load).await.map_err(Arc::unwrap_or_clone)
    }

    async fn fetch(&self, prometheus: &Prometheus, moment: Moment) -> Result<Snapshot, Unknown> {
        let metric = |name: &str| format!("kubelet_volume_stats_{name}_bytes{{{}}}", self.selector);
        // A claim has a series for each node that mounts it and each job that scrapes that node.
        let query = async |aggregate: &str, series: String| {
            let query = format!("{aggregate} by (namespace, persistentvolumeclaim) ({series})");
            prometheus
                .query(&query, moment.0)
                .await
                .map_err(|error| Unknown::Unanswered(format!("{error:#}")))
        };
        let (used, sizes, available, rates) = tokio::try_join!(
            query("max", metric("used")),
            query("max", metric("capacity")),
            query("min", metric("available")),
            // "and" drops the series of a node that the pod has left.
            query("max", format!("deriv({0}[{TREND}]) and {0}", metric("used"))),
        )?;
        if used.is_empty() {
            return Err(Unknown::NoMetrics);
        }
        Ok(Snapshot::join(used, &sizes, &available, &rates))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn time_until_full_is_what_is_available_over_the_rate() {
        let seconds = |available, rate| Fill::new(60.0, 100.0, available, rate).unwrap().seconds_until_full;
        assert_eq!(seconds(Some(30.0), Some(2.0)), Some(15));
        assert_eq!(seconds(None, Some(2.0)), Some(20));
        assert_eq!(seconds(Some(0.0), Some(0.0)), Some(0));
        for rate in [None, Some(0.0), Some(-1.0), Some(1e-12)] {
            assert_eq!(seconds(Some(30.0), rate), None);
        }
        assert_eq!(Fill::new(0.0, 0.0, None, None), None);
    }

    #[test]
    fn only_a_recent_moment_can_be_resumed() {
        let recent = Moment::recent();
        assert_eq!(Moment::resume(recent.second()), Some(recent));
        for second in [recent.0 + 1, recent.0 - 2 * OLDEST, recent.0 + OLDEST, i64::MIN, i64::MAX] {
            assert_eq!(Moment::resume(second), None);
        }
    }
}
