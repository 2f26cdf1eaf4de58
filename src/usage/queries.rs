//! What Headroom asks Prometheus. The number of queries does not depend on the number of claims.

use std::sync::Arc;

use jiff::Timestamp;

use super::{
    Moment, Readings, Snapshot, Unknown,
    answers::ask,
    listing::Fill,
    past::Past,
    prometheus::{Patience, Prometheus},
};
use crate::growth::decision::{Gauge, Reading};

pub struct Queries {
    prometheus: Arc<Prometheus>,
    pub past: Arc<Past>,
}

impl Queries {
    pub fn new(prometheus: Prometheus) -> Self {
        let prometheus = Arc::new(prometheus);
        Self { past: Arc::new(Past::new(prometheus.clone())), prometheus }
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
        let answers = ask::<4>(&self.prometheus, queries, moment.second(), Patience::Caller).await?;
        let fills = answers.filter_map(|_, _, it| Fill::new(it.get(0)?, it.get(1)?, it.get(2), it.get(3)));
        if answers.count() == 0 { Err(Unknown::NoMetrics) } else { Ok(fills) }
    }

    pub async fn readings(&self) -> Result<Readings, Unknown> {
        let second = Timestamp::now().as_second();
        let mut readings = self.latest(second).await?;
        self.past.add_to(&mut readings, second).await;
        Ok(readings)
    }

    /// Without trends.
    async fn latest(&self, second: i64) -> Result<Readings, Unknown> {
        let used = self.metric("used_bytes");
        // If any series of a claim predates a growth, its time and its size must say so.
        let queries = vec![
            ("max", used.clone()),
            ("min", self.metric("capacity_bytes")),
            ("min", self.metric("available_bytes")),
            ("min", format!("timestamp({used})")),
            ("max", self.metric("inodes_used")),
            ("max", self.metric("inodes")),
        ];
        let answers = ask::<6>(&self.prometheus, queries, second, Patience::Background).await?;
        if answers.count() == 0 {
            return Err(Unknown::NoMetrics);
        }
        Ok(answers.filter_map(|_, _, it| {
            let gauge =
                |used: f64, free: f64| Gauge { used: used as u64, free: free as u64, ..Gauge::default() };
            let (used, filesystem) = (it.get(0)?, it.get(1)?);
            // Some drivers report no free inodes where they have no figure, so those are never read.
            let inodes = it.get(4).zip(it.get(5)).filter(|&(used, all)| all > 0.0 && used <= all);
            Some(Reading {
                taken: Timestamp::from_millisecond((it.get(3)? * 1000.0) as i64).ok()?,
                filesystem_bytes: filesystem as u64,
                bytes: gauge(used, it.get(2).unwrap_or(filesystem - used)),
                inodes: inodes.map(|(used, all)| gauge(used, all - used)),
            })
        }))
    }

    fn metric(&self, name: &str) -> String {
        self.prometheus.metric(name, "")
    }
}
