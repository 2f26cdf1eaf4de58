//! How each claim's use has moved, from Prometheus.
//!
//! That takes three times as many queries as the latest figures do. So every claim's past is surveyed only
//! every few minutes, between passes. A pass reads it anew just for the claims that move quickly.

use std::{
    collections::BTreeSet,
    sync::Arc,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use parking_lot::Mutex;

use super::{
    ByClaim, Readings, Unknown,
    answers::{Answers, ask},
    prometheus::{Patience, Prometheus},
};
use crate::{
    growth::decision::{Gauge, Reading, Trend},
    object_name::is_name,
};

/// How often the survey is made, and how soon after a failure.
const EVERY: Duration = Duration::from_secs(300);
/// An older survey counts as none.
const OLDEST: Duration = Duration::from_secs(600);
/// A claim moves quickly if it has gained or lost this share of its free space since 20 minutes before the
/// survey. Any slower, and it is hours from full.
const QUICK: f64 = 0.05;
/// Proxies refuse a longer URL, so with more names than fit in this many bytes a pass reads every claim.
const LONGEST_NAMES: usize = 4000;
/// The metrics of a claim's two gauges.
const USED: [&str; 2] = ["used_bytes", "inodes_used"];

/// One gauge at one moment.
#[derive(Clone, Copy, Default)]
struct Recent {
    used: f32,
    rises: [f32; Trend::SPANS.len()],
}

impl Recent {
    fn stands_for(&self, now: &Gauge) -> bool {
        let [_, _, twenty_minutes, ..] = self.rises;
        let moved = (now.used as f32 - self.used).abs() + twenty_minutes;
        f64::from(moved) <= QUICK * now.free as f64
    }

    /// Each span's rise at the rate of that span and the `age` since, so that a young burst shows at once.
    fn rises_until(&self, now: &Gauge, age: Duration) -> [f32; Trend::SPANS.len()] {
        std::array::from_fn(|index| {
            let (span, since) = (Trend::SPANS[index] as f32, now.used as f32 - self.used);
            (self.rises[index] + since).max(0.0) * span / (span + age.as_secs_f32())
        })
    }
}

type Recents = ByClaim<[Recent; 2]>;
type Peaks = ByClaim<Answers<{ 2 * Trend::DAYS }>>;

#[derive(Default)]
struct Survey {
    recent: Option<(Instant, Arc<Recents>)>,
    /// With their block.
    peaks: Option<(i64, Arc<Peaks>)>,
}

pub struct Past {
    prometheus: Arc<Prometheus>,
    survey: Mutex<Survey>,
    /// When the last survey began. Locked during one.
    tried: tokio::sync::Mutex<Option<Instant>>,
}

impl Past {
    pub fn new(prometheus: Arc<Prometheus>) -> Self {
        Self { prometheus, survey: Mutex::default(), tried: tokio::sync::Mutex::default() }
    }

    /// Gives each of the latest readings its trends. Where those cannot be read, thresholds still work.
    pub async fn add_to(self: &Arc<Self>, latest: &mut Readings, second: i64) {
        // A step that is sized without the last days would spend one of a disk's modifications badly.
        if self.current().is_none() {
            self.survey_if_due().await;
        }
        let (age, surveyed) = self.current().unwrap_or_default();
        let mut fresh = Recents::default();
        if let Some(matcher) = matcher(&unsurveyed(latest, &surveyed)) {
            match self.recent(&matcher, second).await {
                Ok(recent) => fresh = recent,
                Err(why) => tracing::warn!(%why, "the last minutes of some claims are unknown"),
            }
        }
        let peaks = self.survey.lock().peaks.clone();
        for (namespace, claim, reading) in latest.iter_mut() {
            let recent = fresh.get(namespace, claim).map(|it| (it, Duration::ZERO));
            let recent = recent.or_else(|| Some((surveyed.get(namespace, claim)?, age)));
            let peaks = peaks.as_ref().and_then(|(_, peaks)| peaks.get(namespace, claim));
            for (which, gauge) in gauges(reading).enumerate() {
                gauge.trend.rises =
                    recent.map(|(it, age)| it[which].rises_until(gauge, age)).unwrap_or_default();
                gauge.trend.peaks =
                    std::array::from_fn(|day| Some(peaks?.get(which * Trend::DAYS + day)? as f32));
            }
        }
        let this = self.clone();
        if self.tried.try_lock().is_ok_and(|tried| is_due(*tried)) {
            tokio::spawn(async move { this.survey_if_due().await });
        }
    }

    /// The first survey. If Prometheus is not up yet, the first pass that finds it tries again.
    pub async fn read_ahead(&self) {
        self.survey_if_due().await;
        if self.current().is_none() {
            *self.tried.lock().await = None;
        }
    }

    /// The survey and its age.
    fn current(&self) -> Option<(Duration, Arc<Recents>)> {
        let (began, recent) = self.survey.lock().recent.clone()?;
        Some((began.elapsed(), recent)).filter(|(age, _)| *age < OLDEST)
    }

    async fn survey_if_due(&self) {
        let mut tried = self.tried.lock().await;
        if !is_due(*tried) {
            return;
        }
        let (began, second) = (Instant::now(), Timestamp::now().as_second());
        match self.recent("", second).await {
            Ok(recent) if recent.count() == 0 => return,
            Ok(recent) => self.survey.lock().recent = Some((began, Arc::new(recent))),
            Err(why) => tracing::warn!(%why, "the trend of the last hours is unknown"),
        }
        *tried = Some(began);
        let block = Trend::block(second);
        if self.survey.lock().peaks.as_ref().is_some_and(|(known, _)| *known == block) {
            return;
        }
        // Days of samples may be too much for Prometheus. Volumes then grow on the peaks that are known.
        match self.peaks(block).await {
            Ok(peaks) => self.survey.lock().peaks = Some((block, Arc::new(peaks))),
            Err(why) => tracing::warn!(%why, "the trend of the last days is unknown"),
        }
    }

    async fn recent(&self, matcher: &str, second: i64) -> Result<Recents, Unknown> {
        const EACH: usize = 1 + Trend::SPANS.len();
        let mut queries = Vec::new();
        for metric in USED.map(|name| self.prometheus.metric(name, matcher)) {
            queries.push(("max", metric.clone()));
            queries.extend(Trend::SPANS.map(|span| ("max", format!("{metric} offset {span}s"))));
        }
        let answers = ask::<{ 2 * EACH }>(&self.prometheus, queries, second, Patience::Background).await?;
        Ok(answers.filter_map(|_, _, it| {
            Some([0, EACH].map(|first| {
                let used = it.get(first).unwrap_or(0.0);
                let rise = |span| it.get(first + 1 + span).map_or(0.0, |then| (used - then).max(0.0) as f32);
                Recent { used: used as f32, rises: std::array::from_fn(rise) }
            }))
        }))
    }

    async fn peaks(&self, block: i64) -> Result<Peaks, Unknown> {
        let mut queries = Vec::new();
        for metric in USED.map(|name| self.prometheus.metric(name, "")) {
            queries.push(("max", format!("max_over_time({metric}[1d])")));
            queries.extend(
                (1..Trend::DAYS).map(|day| ("max", format!("max_over_time({metric}[1d] offset {day}d)"))),
            );
        }
        ask(&self.prometheus, queries, block * Trend::BLOCK, Patience::Background).await
    }
}

fn is_due(tried: Option<Instant>) -> bool {
    tried.is_none_or(|when| when.elapsed() >= EVERY)
}

/// In the order of [`USED`].
fn gauges(reading: &mut Reading) -> impl Iterator<Item = &mut Gauge> {
    std::iter::once(&mut reading.bytes).chain(&mut reading.inodes)
}

/// The names of the claims that are new, or that move too quickly for the survey.
fn unsurveyed<'a>(latest: &'a mut Readings, surveyed: &Recents) -> BTreeSet<&'a str> {
    let mut names = BTreeSet::new();
    for (namespace, claim, reading) in latest.iter_mut() {
        let stands =
            |recent: &[Recent; 2]| gauges(reading).zip(recent).all(|(now, then)| then.stands_for(now));
        if !surveyed.get(namespace, claim).is_some_and(stands) {
            names.insert(claim);
        }
    }
    names
}

/// Selects at least these claims. `None` if there are none. The names come from Prometheus's labels,
/// and one that no claim could have is left out.
fn matcher(names: &BTreeSet<&str>) -> Option<String> {
    let names = Vec::from_iter(names.iter().copied().filter(|name| is_name(name))).join("|");
    match names.len() {
        0 => None,
        1..=LONGEST_NAMES => Some(format!("persistentvolumeclaim=~\"{names}\",")),
        _ => Some(String::new()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_claim_that_is_new_or_moves_quickly_is_read_anew() {
        let (mut latest, mut surveyed) = (Vec::new(), Recents::default());
        // Used bytes and inodes of 1,000 each; used bytes at the survey, and their rise in the 20 minutes before.
        for (name, bytes, inodes, then) in [
            ("slow", 510, 100, Some((500.0, 10.0))),
            ("full-and-still", 1000, 100, Some((1000.0, 0.0))),
            ("new", 500, 100, None),
            ("jumped", 530, 100, Some((500.0, 0.0))),
            ("emptied", 400, 100, Some((500.0, 0.0))),
            ("was-bursting", 500, 100, Some((500.0, 30.0))),
            ("slow-but-nearly-full", 950, 100, Some((947.0, 0.0))),
            ("making-files", 500, 200, Some((500.0, 0.0))),
        ] {
            let gauge = |used| Gauge { used, free: 1000 - used, ..Gauge::default() };
            let (taken, bytes, inodes) = (Timestamp::UNIX_EPOCH, gauge(bytes), Some(gauge(inodes)));
            latest.push((name, Reading { taken, filesystem_bytes: 1000, bytes, inodes }));
            if let Some((used, rise)) = then {
                *surveyed.entry("shop".into(), name.into()) = [
                    Recent { used, rises: [0.0, 0.0, rise, rise, rise] },
                    Recent { used: 100.0, ..Recent::default() },
                ];
            }
        }
        let mut readings = ByClaim::default();
        for (name, reading) in latest {
            *readings.entry("shop".into(), name.into()) = Some(reading);
        }
        assert_eq!(
            Vec::from_iter(unsurveyed(&mut readings.filter_map(|_, _, it| *it), &surveyed)),
            ["emptied", "jumped", "making-files", "new", "slow-but-nearly-full", "was-bursting"]
        );
    }

    #[test]
    fn a_surveyed_rate_holds_while_it_goes_on_and_gives_way_to_what_has_happened_since() {
        let after_five_minutes = |rises, used| {
            Recent { used: 1000.0, rises }
                .rises_until(&Gauge { used, ..Gauge::default() }, EVERY)
                .map(f32::round)
        };
        let steady = Trend::SPANS.map(|span| span as f32 / 100.0);
        assert_eq!(after_five_minutes(steady, 1003), steady);
        assert_eq!(after_five_minutes([0.0; 5], 1030), [15.0, 20.0, 24.0, 28.0, 30.0]);
        assert_eq!(after_five_minutes(steady, 500), [0.0; 5]);
    }

    #[test]
    fn a_label_stays_text_and_too_many_names_select_every_claim() {
        let of = |names: &[&str]| matcher(&names.iter().copied().collect());
        assert_eq!(of(&["b-0", "a\"} or up{a=\"", "a.0"]).unwrap(), "persistentvolumeclaim=~\"a.0|b-0\",");
        assert_eq!(of(&["(", ""]), None);
        let many = Vec::from_iter((0..400).map(|index| format!("data-orders-{index}")));
        assert_eq!(matcher(&many.iter().map(String::as_str).collect()).unwrap(), "");
    }
}
