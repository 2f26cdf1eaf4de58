//! How full each claim's filesystem is: from the kubelets' metrics in Prometheus, or from the kubelets.
//!
//! Listings show the figures, and policies decide on them. No caller's text enters a query.

mod answers;
mod by_claim;
mod kubelets;
mod listing;
mod nodes;
mod past;
mod prometheus;
mod queries;
mod summary;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::bail;
use moka::{future::Cache, policy::EvictionPolicy};
use parking_lot::Mutex;

pub use self::{
    by_claim::ByClaim,
    listing::{Moment, Snapshot},
    prometheus::{Prometheus, PrometheusArgs},
};
use self::{
    kubelets::{KubeletArgs, Kubelets},
    queries::Queries,
};
use crate::growth::decision::Reading;

/// After a failure, listings do not wait for Prometheus again for this long.
const REST: Duration = Duration::from_secs(5);

#[derive(clap::Args, Clone)]
pub struct UsageArgs {
    #[command(flatten)]
    prometheus: PrometheusArgs,

    #[command(flatten)]
    kubelets: KubeletArgs,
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
    #[error("no kubelet has given figures: {0}")]
    NoKubelet(String),
}

pub type Readings = ByClaim<Reading>;

enum Source {
    Prometheus(Queries),
    Kubelets(Arc<Kubelets>),
}

pub struct Usage {
    source: Option<Source>,
    snapshots: Cache<Moment, Arc<Snapshot>>,
    failure: Mutex<Option<(Instant, Unknown)>>,
}

impl Usage {
    /// Starts to read the kubelets, if they are the source.
    pub fn new(args: &UsageArgs) -> anyhow::Result<Self> {
        let source = match (Prometheus::new(&args.prometheus)?, Kubelets::new(&args.kubelets)?) {
            (Some(_), Some(_)) => bail!("give either --prometheus-url or --kubelet-account, not both"),
            (Some(prometheus), None) => Some(Source::Prometheus(Queries::new(prometheus))),
            (None, Some(kubelets)) => {
                let kubelets = Arc::new(kubelets);
                tokio::spawn(kubelets.clone().run());
                Some(Source::Kubelets(kubelets))
            }
            (None, None) => None,
        };
        Ok(Self {
            source,
            snapshots: Cache::builder().max_capacity(3).eviction_policy(EvictionPolicy::lru()).build(),
            failure: Mutex::default(),
        })
    }

    /// For a listing. Callers that ask at once share one set of queries.
    pub async fn at(&self, moment: Moment) -> Result<Arc<Snapshot>, Unknown> {
        let source = self.source.as_ref().ok_or(Unknown::NotConfigured)?;
        let load = async {
            let queries = match source {
                Source::Prometheus(queries) => queries,
                Source::Kubelets(kubelets) => return kubelets.snapshot().map(Arc::new),
            };
            if let Some((_, why)) = self.failure.lock().clone().filter(|(when, _)| when.elapsed() < REST) {
                return Err(why);
            }
            queries.snapshot(moment).await.map(Arc::new).inspect_err(|why| {
                tracing::warn!(%why, "usage is unknown");
                *self.failure.lock() = Some((Instant::now(), why.clone()));
            })
        };
        self.snapshots.try_get_with(moment, load).await.map_err(Arc::unwrap_or_clone)
    }

    /// Reads ahead what the first [`Self::readings`] would otherwise wait for.
    pub async fn read_history(&self) {
        if let Some(Source::Prometheus(queries)) = &self.source {
            queries.past.read_ahead().await;
        }
    }

    /// For the policies: the latest figures of every claim, with their history.
    pub async fn readings(&self) -> Result<Arc<Readings>, Unknown> {
        match self.source.as_ref().ok_or(Unknown::NotConfigured)? {
            Source::Prometheus(queries) => queries.readings().await.map(Arc::new),
            Source::Kubelets(kubelets) => kubelets.readings().map(Arc::new),
        }
    }
}
