//! Several queries to Prometheus, with their answers put together for each claim.

use futures::{StreamExt, stream};

use super::{
    ByClaim, Unknown,
    prometheus::{Patience, Prometheus},
};

/// A claim's answers to `N` queries, in their order.
pub struct Answers<const N: usize>([f64; N]);

impl<const N: usize> Default for Answers<N> {
    fn default() -> Self {
        Self([f64::NAN; N])
    }
}

impl<const N: usize> Answers<N> {
    pub fn get(&self, index: usize) -> Option<f64> {
        self.0.get(index).copied().filter(|&value| value >= 0.0)
    }
}

/// Each query is an aggregation and its series. A claim counts only if the first has it.
pub async fn ask<const N: usize>(
    prometheus: &Prometheus,
    queries: Vec<(&'static str, String)>,
    second: i64,
    patience: Patience,
) -> Result<ByClaim<Answers<N>>, Unknown> {
    // Each answer is held whole while it is read, so this also bounds the memory.
    let at_once = match patience {
        Patience::Caller => 4,
        Patience::Background => 2,
    };
    // A claim has a series for each node that mounts it and each job that scrapes that node.
    let queries: Vec<_> = queries
        .iter()
        .map(|(aggregate, series)| format!("{aggregate} by (namespace, persistentvolumeclaim) ({series})"))
        .collect();
    let asked: Vec<_> = queries.iter().map(|query| prometheus.query(query, second, patience)).collect();
    let mut answered = stream::iter(asked).buffered(at_once).enumerate();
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
