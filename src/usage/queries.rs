//! What Headroom asks Prometheus. The number of queries does not depend on the number of claims.

use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use jiff::Timestamp;
use tokio::sync::Mutex;

use super::{
    ByClaim, Moment, Readings, Snapshot, Unknown,
    listing::Fill,
    prometheus::{Patience, Prometheus},
};
use crate::growth::decision::{Gauge, Reading, Trend};

/// Each answer is held whole while it is read, so this also bounds the memory.
const AT_ONCE: usize = 4;
/// How soon the peaks are asked for again after a failure.
const RETRY: Duration = Duration::from_secs(300);
/// The metrics of which a [`Trend`] is made.
const USED: [&str; 2] = ["used_bytes", "inodes_used"];
const SPANS: usize = Trend::SPANS.len();

/// A claim's answers to `N` queries, in their order.
struct Answers<const N: usize>([f64; N]);

impl<const N: usize> Default for Answers<N> {
    fn default() -> Self {
        Self([f64::NAN; N])
    }
}

impl<const N: usize> Answers<N> {
    fn get(&self, index: usize) -> Option<f64> {
        self.0.get(index).copied().filter(|&value| value >= 0.0)
    }
}

#[derive(Default)]
struct Peaks {
    block: i64,
    failed: Option<Instant>,
    answers: ByClaim<Answers<{ 2 * Trend::DAYS }>>,
}

pub struct Queries {
    prometheus: Prometheus,
    peaks: Mutex<Peaks>,
}

impl Queries {
    pub fn new(prometheus: Prometheus) -> Self {
        Self { prometheus, peaks: Mutex::default() }
    }

    pub async fn snapshot(&self, moment: Moment) -> Result<Snapshot, Unknown> {
        let used = self.metric("used_bytes");
        let queries = vec![
            ("max", used.clone()),
            ("max", self.metric("capacity_bytes")),
            ("min", self.metric("available_bytes")),
            // "and" drops the series of a node that the pod has left.
            ("max", format!("deriv({used}[1h]) and {used}")),
        ];
        let answers = self.ask::<4>(queries, moment.second(), Patience::Caller).await?;
        let fills = answers.filter_map(|_, _, it| Fill::new(it.get(0)?, it.get(1)?, it.get(2), it.get(3)));
        if answers.count() == 0 { Err(Unknown::NoMetrics) } else { Ok(fills) }
    }

    pub async fn readings(&self) -> Result<Readings, Unknown> {
        const NOW: usize = 6;
        let used = self.metric("used_bytes");
        // If any series of a claim predates a growth, its time and its size must say so.
        let mut queries = vec![
            ("max", used.clone()),
            ("min", self.metric("capacity_bytes")),
            ("min", self.metric("available_bytes")),
            ("min", format!("timestamp({used})")),
            ("max", self.metric("inodes_used")),
            ("max", self.metric("inodes")),
        ];
        for metric in USED.map(|name| self.metric(name)) {
            queries.extend(Trend::SPANS.map(|span| ("max", format!("{metric} offset {span}s"))));
        }
        let second = Timestamp::now().as_second();
        let answers = self.ask::<{ NOW + 2 * SPANS }>(queries, second, Patience::Background).await?;
        if answers.count() == 0 {
            return Err(Unknown::NoMetrics);
        }
        let mut peaks = self.peaks.lock().await;
        self.refresh(&mut peaks, Trend::block(second)).await;

        Ok(answers.filter_map(|namespace, claim, it| {
            let peaks = peaks.answers.get(namespace, claim);
            let gauge = |which: usize, used: f64, free: f64| {
                let rise =
                    |span| it.get(NOW + which * SPANS + span).map_or(0.0, |then| (used - then).max(0.0));
                let peak = |day| Some(peaks?.get(which * Trend::DAYS + day)? as f32);
                let rises = std::array::from_fn(|span| rise(span) as f32);
                let trend = Trend { rises, peaks: std::array::from_fn(peak), gap: 0 };
                Gauge { used: used as u64, free: free as u64, trend }
            };
            let (used, filesystem) = (it.get(0)?, it.get(1)?);
            // Some drivers report no free inodes where they have no figure, so those are never read.
            let inodes = it.get(4).zip(it.get(5)).filter(|&(used, all)| all > 0.0 && used <= all);
            Some(Reading {
                taken: Timestamp::from_millisecond((it.get(3)? * 1000.0) as i64).ok()?,
                filesystem_bytes: filesystem as u64,
                bytes: gauge(0, used, it.get(2).unwrap_or(filesystem - used)),
                inodes: inodes.map(|(used, all)| gauge(1, used, all - used)),
            })
        }))
    }

    /// Days of samples may be too much for Prometheus. Volumes then still grow, on the peaks that are known.
    async fn refresh(&self, peaks: &mut Peaks, block: i64) {
        if peaks.block == block || peaks.failed.is_some_and(|when| when.elapsed() < RETRY) {
            return;
        }
        let mut queries = Vec::new();
        for metric in USED.map(|name| self.metric(name)) {
            queries.push(("max", format!("max_over_time({metric}[1d])")));
            queries.extend(
                (1..Trend::DAYS).map(|day| ("max", format!("max_over_time({metric}[1d] offset {day}d)"))),
            );
        }
        match self.ask(queries, block * Trend::BLOCK, Patience::Background).await {
            Ok(answers) => *peaks = Peaks { block, failed: None, answers },
            Err(why) => {
                tracing::warn!(%why, "the trend of the last days is unknown");
                peaks.failed = Some(Instant::now());
            }
        }
    }

    fn metric(&self, name: &str) -> String {
        self.prometheus.metric(name, "")
    }

    /// Each query is an aggregation and its series. A claim counts only if the first has it.
    async fn ask<const N: usize>(
        &self,
        queries: Vec<(&'static str, String)>,
        second: i64,
        patience: Patience,
    ) -> Result<ByClaim<Answers<N>>, Unknown> {
        // A claim has a series for each node that mounts it and each job that scrapes that node.
        let queries: Vec<_> = queries
            .iter()
            .map(|(aggregate, series)| {
                format!("{aggregate} by (namespace, persistentvolumeclaim) ({series})")
            })
            .collect();
        let asked: Vec<_> =
            queries.iter().map(|query| self.prometheus.query(query, second, patience)).collect();
        let mut answered = stream::iter(asked).buffered(AT_ONCE).enumerate();
        let mut answers = ByClaim::<Answers<N>>::default();
        while let Some((index, samples)) = answered.next().await {
            for (labels, value) in samples.map_err(|error| Unknown::Unanswered(format!("{error:#}")))? {
                let claim = match index {
                    0 => Some(answers.entry(labels.namespace, labels.persistentvolumeclaim)),
                    _ => answers.get_mut(&labels.namespace, &labels.persistentvolumeclaim),
                };
                if let Some(answer) = claim.and_then(|claim| claim.0.get_mut(index)) {
                    *answer = value;
                }
            }
        }
        Ok(answers)
    }
}
