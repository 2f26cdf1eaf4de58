//! The Prometheus metrics. Every label comes from a closed set, never from a caller or an object.

use std::{
    fmt,
    sync::{LazyLock, atomic::AtomicU64},
    time::Duration,
};

use prometheus_client::{
    encoding::text::{encode_eof, encode_registry},
    metrics::{counter::Counter, family::Family, gauge::Gauge, histogram::Histogram, info::Info},
    registry::Registry,
};

const PREFIX: &str = "headroom";
const SECONDS: [f64; 12] = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0];

/// Another system that Headroom calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum System {
    Kubernetes,
    Ebs,
    Postgres,
}

/// How a call to another system ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Outcome {
    Ok,
    /// It answered no.
    Refused,
    /// It timed out or failed, and may have happened.
    Unknown,
}

/// What became of a notification, or of one try at it.
#[derive(Clone, Copy, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Delivery {
    Delivered,
    /// It will be tried again.
    Failed,
    Dropped,
}

/// What Postgres says of all plans. Every replica reports the same figures.
#[derive(Clone, Debug, Default)]
pub struct PlanGauges {
    pub by_state: Vec<(String, i64)>,
    /// A waiting reason, how many plans wait for it, and the longest wait in seconds.
    pub waits: Vec<(String, i64, i64)>,
    /// A condition, and how many volumes with a policy have it.
    pub conditions: Vec<(String, i64)>,
    pub notifications_queued: i64,
    pub grown_last_hour: i64,
    pub failed_last_hour: i64,
    /// How long the most overdue plan has been ready for a worker, in seconds.
    pub overdue_seconds: i64,
    pub statefulsets_missing: i64,
}

type Labels<const N: usize> = [(&'static str, &'static str); N];

struct Metrics {
    registry: Registry,
    rpcs: Family<Labels<2>, Counter>,
    rpc_seconds: Family<Labels<1>, Histogram>,
    calls: Family<Labels<3>, Counter>,
    call_seconds: Family<Labels<2>, Histogram>,
    reviews: Family<Labels<1>, Counter>,
    review_seconds: Family<Labels<1>, Histogram>,
    ready: Gauge,
    growth_passes: Counter,
    growth_pass_seconds: Gauge<f64, AtomicU64>,
    notifications: Family<Labels<1>, Counter>,
    /// A family, so that the series is absent until the caches have filled.
    source_drift: Family<Labels<1>, Gauge>,
    /// A family, so that the series is absent where there is no certificate.
    certificate_expiry: Family<Labels<1>, Gauge>,
}

static METRICS: LazyLock<Metrics> = LazyLock::new(|| {
    let histogram: fn() -> Histogram = || Histogram::new(SECONDS);
    let mut m = Metrics {
        registry: Registry::with_prefix(PREFIX),
        rpcs: Family::default(),
        rpc_seconds: Family::new_with_constructor(histogram),
        calls: Family::default(),
        call_seconds: Family::new_with_constructor(histogram),
        reviews: Family::default(),
        review_seconds: Family::new_with_constructor(histogram),
        ready: Gauge::default(),
        growth_passes: Counter::default(),
        growth_pass_seconds: Gauge::default(),
        notifications: Family::default(),
        source_drift: Family::default(),
        certificate_expiry: Family::default(),
    };
    let registry = &mut m.registry;
    registry.register("build", "The running version", Info::new([("version", env!("CARGO_PKG_VERSION"))]));
    registry.register("rpcs", "Calls that have ended", m.rpcs.clone());
    registry.register("rpc_duration_seconds", "Time until a call's answer began", m.rpc_seconds.clone());
    registry.register("outside_calls", "Calls to Kubernetes, EBS and Postgres", m.calls.clone());
    registry.register("outside_call_duration_seconds", "Time that those calls took", m.call_seconds.clone());
    registry.register(
        "notifications",
        "Tries at the outgoing webhook, and notifications given up",
        m.notifications.clone(),
    );
    // A counter that first appears at 1 shows no increase.
    for outcome in [Delivery::Delivered, Delivery::Failed, Delivery::Dropped] {
        m.notifications.get_or_create(&[("outcome", outcome.into())]).inc_by(0);
    }
    registry.register(
        "source_drift_volumes",
        "Volumes whose source holds a smaller size",
        m.source_drift.clone(),
    );
    registry.register("webhook_reviews", "Admission reviews that were answered", m.reviews.clone());
    registry.register("webhook_review_duration_seconds", "Time that those took", m.review_seconds.clone());
    registry.register("growth_passes", "Whole passes over the growth policies", m.growth_passes.clone());
    registry.register(
        "growth_pass_duration_seconds",
        "Time that the last one took",
        m.growth_pass_seconds.clone(),
    );
    registry.register(
        "ready",
        "1 while Postgres takes writes and the caches follow Kubernetes",
        m.ready.clone(),
    );
    registry.register(
        "certificate_expiry_timestamp_seconds",
        "When the TLS certificate in use expires",
        m.certificate_expiry.clone(),
    );
    m
});

pub fn rpc_answered(method: &'static str, took: Duration) {
    METRICS.rpc_seconds.get_or_create(&[("method", method)]).observe(took.as_secs_f64());
}

pub fn rpc_ended(method: &'static str, code: &'static str) {
    METRICS.rpcs.get_or_create(&[("method", method), ("code", code)]).inc();
}

pub fn outside_call(system: System, verb: &'static str, outcome: Outcome, took: Duration) {
    let (system, verb) = (("system", system.into()), ("verb", verb));
    METRICS.calls.get_or_create(&[system, verb, ("outcome", outcome.into())]).inc();
    METRICS.call_seconds.get_or_create(&[system, verb]).observe(took.as_secs_f64());
}

pub fn count_notifications(outcome: Delivery, count: u64) {
    METRICS.notifications.get_or_create(&[("outcome", outcome.into())]).inc_by(count);
}

pub fn set_source_drift(certain: i64, uncertain: i64) {
    for (label, count) in [("true", certain), ("false", uncertain)] {
        METRICS.source_drift.get_or_create(&[("certain", label)]).set(count);
    }
}

pub fn review_answered(outcome: &'static str, took: Duration) {
    METRICS.reviews.get_or_create(&[("outcome", outcome)]).inc();
    METRICS.review_seconds.get_or_create(&[("outcome", outcome)]).observe(took.as_secs_f64());
}

pub fn growth_pass(took: Duration) {
    METRICS.growth_pass_seconds.set(took.as_secs_f64());
    METRICS.growth_passes.inc();
}

/// Sets what `/readyz` answers.
pub fn set_ready(ready: bool) {
    METRICS.ready.set(ready.into());
}

pub fn is_ready() -> bool {
    METRICS.ready.get() == 1
}

pub fn set_certificate_expiry(certificate: &'static str, unix_seconds: i64) {
    METRICS.certificate_expiry.get_or_create(&[("certificate", certificate)]).set(unix_seconds);
}

/// The OpenMetrics text. Without `plans` their series are absent, which is truer than stale.
pub fn render(plans: Option<&PlanGauges>) -> Result<String, fmt::Error> {
    let mut text = String::new();
    encode_registry(&mut text, &METRICS.registry)?;
    if let Some(plans) = plans {
        encode_registry(&mut text, &plans.registry())?;
    }
    encode_eof(&mut text)?;
    Ok(text)
}

impl PlanGauges {
    fn registry(&self) -> Registry {
        let mut registry = Registry::with_prefix(PREFIX);
        let mut family = |name, help, label: &'static str, values: Vec<(&String, i64)>| {
            let family = Family::<[(&str, String); 1], Gauge>::default();
            for (key, value) in values {
                family.get_or_create(&[(label, key.clone())]).set(value);
            }
            registry.register(name, help, family);
        };
        let states = self.by_state.iter().map(|(state, count)| (state, *count)).collect();
        family("plans", "Plans that are kept", "state", states);
        let waiting = self.waits.iter().map(|(reason, count, _)| (reason, *count)).collect();
        family("plans_waiting", "Plans that wait", "reason", waiting);
        let oldest = self.waits.iter().map(|(reason, _, seconds)| (reason, *seconds)).collect();
        family("oldest_wait_seconds", "The longest present wait", "reason", oldest);
        let conditions = self.conditions.iter().map(|(condition, count)| (condition, *count)).collect();
        family(
            "volume_conditions",
            "Volumes that their policy may not keep from filling",
            "condition",
            conditions,
        );

        for (name, help, value) in [
            (
                "notifications_queued",
                "Notifications that have yet to be delivered",
                self.notifications_queued,
            ),
            ("plans_grown_last_hour", "Plans that grew a volume in the last hour", self.grown_last_hour),
            ("plans_failed_last_hour", "Plans that failed in the last hour", self.failed_last_hour),
            ("overdue_seconds", "How long a plan has been ready for a worker", self.overdue_seconds),
            ("statefulsets_missing", "StatefulSets deleted and not yet put back", self.statefulsets_missing),
        ] {
            let gauge: Gauge = Gauge::default();
            gauge.set(value);
            registry.register(name, help, gauge);
        }
        registry
    }
}
