//! Runs a pass at each interval, and at once when a policy changes.
//!
//! Every replica does so, with no leader. Postgres lets only one of them grow a volume.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use futures::future::join_all;
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    task::JoinSet,
    time::{Instant, sleep, timeout},
};

use super::{
    judge::Facts,
    outlook::Outlooks,
    pass::Pass,
    policy::Policy,
    status::{self, Tally},
};
use crate::{
    engine::intake::Intake,
    notify::{Finding, Notifier},
    store::Ledger,
    telemetry,
    usage::Usage,
};

/// EBS counts the modifications of 24 hours.
const REMEMBERED: SignedDuration = SignedDuration::from_hours(25);
const STATUSES_AT_ONCE: usize = 8;

pub struct Controller {
    intake: Arc<Intake>,
    usage: Arc<Usage>,
    notifier: Arc<Notifier>,
    interval: Duration,
    outlooks: Mutex<Arc<Outlooks>>,
}

impl Controller {
    pub fn new(intake: Arc<Intake>, usage: Arc<Usage>, notifier: Arc<Notifier>, interval: Duration) -> Self {
        Self { intake, usage, notifier, interval, outlooks: Mutex::default() }
    }

    /// As of this replica's last whole pass.
    pub fn outlooks(&self) -> Arc<Outlooks> {
        self.outlooks.lock().clone()
    }

    pub async fn run(self: Arc<Self>) {
        let kubernetes = &self.intake.kubernetes;
        let history = async {
            let mut has_policies = false;
            if kubernetes.policies(|_| has_policies = true).await.is_ok() && has_policies {
                self.usage.read_history().await;
            }
        };
        tokio::join!(kubernetes.cache.filled(), history);
        let (changed, mut watches) = (Arc::new(Notify::new()), JoinSet::new());
        loop {
            let started = Instant::now();
            match self.pass().await {
                Ok(is_installed) => {
                    telemetry::growth_pass(started.elapsed());
                    if !is_installed {
                        watches = JoinSet::new();
                    } else if watches.is_empty() {
                        watches = kubernetes.watch_policies(&changed);
                    }
                }
                Err(error) => {
                    tracing::warn!(error = format!("{error:#}"), "cannot apply the growth policies")
                }
            }
            // Whoever edits a policy over and over must not keep a replica busy.
            let rest = (started.elapsed() * 4).max(Duration::from_secs(1)).min(self.interval);
            sleep(rest).await;
            timeout(self.interval.saturating_sub(started.elapsed()), changed.notified()).await.ok();
        }
    }

    /// Says whether the policies' kinds are installed.
    async fn pass(&self) -> anyhow::Result<bool> {
        let (intake, previous) = (&*self.intake, self.outlooks());
        // Read anew each time, so that nothing grows under a policy that a stale watch still shows.
        let mut policies = Vec::new();
        let is_installed = intake.kubernetes.policies(|raw| policies.push(Policy::read(&raw))).await?;
        if policies.is_empty() {
            // An installation without the kinds has nothing to clear, and writes nothing.
            if is_installed || !previous.is_empty() {
                self.publish(Outlooks::new()).await;
            }
            return Ok(is_installed);
        }
        let namespace_labels = match policies.iter().any(Policy::selects_namespaces) {
            true => intake.kubernetes.namespace_labels().await?,
            false => BTreeMap::new(),
        };
        let readings = self.usage.readings().await;
        let no_figures = readings.as_ref().err().map(ToString::to_string);
        let now = Timestamp::now();
        let since = now.checked_sub(REMEMBERED)?;
        let (mut ledger, being_replaced) =
            tokio::try_join!(intake.store.ledger(since), intake.store.sets_being_replaced(""))?;
        let pass = Pass {
            intake,
            policies: &policies,
            namespace_labels: &namespace_labels,
            being_replaced: &being_replaced,
            readings: readings.as_deref().ok(),
            facts: Facts {
                allowed: &intake.policy,
                mode: intake.mode,
                ledger: &ledger,
                no_figures: no_figures.as_deref(),
                now,
            },
            interval: self.interval,
        };
        let (mut outlooks, due) = pass.judge_all(&previous).await;
        if !due.is_empty() {
            pass.ask(due, &mut outlooks).await;
            if let Err(error) = intake.store.prune_growths().await {
                tracing::warn!(%error, "cannot delete old growths");
            }
            ledger = intake.store.ledger(since).await.unwrap_or(ledger);
        }
        self.publish(outlooks).await;
        self.write_statuses(&policies, &ledger, &previous).await;
        Ok(true)
    }

    async fn publish(&self, outlooks: Outlooks) {
        let mut findings = Vec::new();
        for (volume, outlook) in outlooks.iter().filter(|(_, outlook)| !outlook.only_recommends) {
            findings.extend(outlook.warnings.iter().map(|(condition, message)| Finding {
                volume: volume.clone(),
                condition: *condition,
                policy: outlook.policy.to_string(),
                message: message.clone(),
            }));
        }
        *self.outlooks.lock() = Arc::new(outlooks);
        self.notifier.report(&findings).await;
    }

    async fn write_statuses(&self, policies: &[Policy], ledger: &Ledger, previous: &Outlooks) {
        let (kubernetes, outlooks, now) = (&self.intake.kubernetes, self.outlooks(), Timestamp::now());
        let mut tallies = tally(&outlooks, ledger);
        let mut updates = Vec::new();
        for policy in policies {
            let mut tally = tallies.remove(&*policy.title).unwrap_or_default();
            // An installation that serves only some namespaces leaves it to one whose volumes it matches.
            let is_anothers = policy.namespace.is_empty()
                && !kubernetes.namespaces.is_empty()
                && tally.volumes.len() + tally.overridden == 0
                && !previous
                    .values()
                    .any(|it| it.policy == policy.title || it.overridden.contains(&policy.title));
            tally.spent_usd = ledger.spent_usd(&policy.title);
            updates
                .extend(status::update(policy, &tally, now).filter(|_| !is_anothers).map(|it| (policy, it)));
        }
        let started = Instant::now();
        for some in updates.chunks(STATUSES_AT_ONCE) {
            let mut writes = Vec::new();
            for (Policy { namespace, name, version, .. }, status) in some {
                writes.push(kubernetes.write_policy_status(
                    namespace,
                    name,
                    version,
                    serde_json::json!(status),
                ));
            }
            join_all(writes).await;
            if started.elapsed() > self.interval {
                break;
            }
        }
    }
}

/// By the policy's title.
fn tally<'a>(outlooks: &'a Outlooks, ledger: &'a Ledger) -> HashMap<&'a str, Tally<'a>> {
    let mut tallies = HashMap::<&str, Tally<'_>>::new();
    for (volume, outlook) in outlooks {
        tallies.entry(&outlook.policy).or_default().volumes.push((volume, outlook));
        outlook.overridden.iter().for_each(|policy| tallies.entry(policy).or_default().overridden += 1);
    }
    for (volume, plans) in &ledger.plans {
        for (plan, policy) in plans.iter().filter_map(|plan| Some((plan, plan.policy.as_deref()?))) {
            let last = &mut tallies.entry(policy).or_default().last_growth;
            if last.is_none_or(|(_, last)| last.asked < plan.asked) {
                *last = Some((volume, plan));
            }
        }
    }
    tallies
}
