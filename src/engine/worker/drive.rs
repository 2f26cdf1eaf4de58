//! One lease of one plan. The decisions are [`step::next`]'s; this carries them out.

use std::{sync::Arc, time::Duration};

use futures::future::join_all;
use jiff::{SignedDuration, Timestamp};
use tokio::time::timeout;

use super::{
    Pool,
    observe::{Blind, Sight},
    tenure::{Lost, Tenure},
};
use crate::{
    kubernetes::{Listener, Manifest, Milestone, Terms},
    resize::{
        plan::{Plan, Progress, State},
        reason::{Blocker, Pace, Wait},
        step::{self, Action, Memory, Next, Sent},
    },
    store::{Lease, Recorded, Release},
};

/// No plan takes this many rounds in one lease unless something is wrong with it.
const MOST_ROUNDS: usize = 300;
/// How long the create that follows a worker's own delete waits for Postgres to confirm the lease.
const CONFIRM_PATIENCE: Duration = Duration::from_secs(2);
const HOLD_POLL: Duration = Duration::from_millis(100);
/// Controllers answer a write with a run of changes, and a lease for each would cost more than all else
/// in a resize. So a worker stays for the next one, for this many round trips to the API server.
const STAY_ROUND_TRIPS: u32 = 10;
const SHORTEST_STAY: Duration = Duration::from_millis(100);
/// It never leaves a waiting plan unrecorded for longer than this.
const LONGEST_STAY: Duration = Duration::from_secs(3);

pub async fn run(pool: Arc<Pool>, lease: Lease, plan: Plan) {
    let tenure = Tenure::new(&pool.store, lease);
    let mut worker = Worker {
        pool: &pool,
        tenure: &tenure,
        changes: pool.kubernetes.cache.changes.listen(plan.watches()),
        leased_with: plan.progress.clone(),
        plan,
        memory: Memory::default(),
        copy: None,
    };
    let lost = tokio::select! {
        // A worker that was frozen must learn of a lost lease before it does anything else.
        biased;
        lost = tenure.keep() => lost,
        result = worker.work() => match result {
            Ok(()) => return,
            Err(lost) => lost,
        },
    };
    tracing::warn!(cause = %lost, "letting go of the plan");
}

struct Worker<'a> {
    pool: &'a Pool,
    tenure: &'a Tenure<'a>,
    changes: Listener<'a>,
    plan: Plan,
    leased_with: Progress,
    memory: Memory,
    /// The saved StatefulSet, once this worker has stored or read it.
    copy: Option<Manifest>,
}

impl Worker<'_> {
    async fn work(&mut self) -> Result<(), Lost> {
        let pool = self.pool;
        if !self.plan.progress.announced && self.plan.cancel.is_none() {
            self.plan.progress.announced = true;
            let Plan { intent, .. } = &self.plan;
            tracing::info!(cluster = %intent.cluster, volume = intent.volume, size = %intent.target, "starting");
            pool.kubernetes.announce(&self.plan, Milestone::Started).await;
        }

        let (mut rounds, mut still_good) = (0, None);
        while rounds < MOST_ROUNDS {
            if pool.stop.is_cancelled() && self.memory.deleted.is_none() {
                return self.hand_back(Release::After(Duration::ZERO)).await;
            }
            let sight = match still_good.take() {
                Some(sight) => sight,
                None => match pool.observe(&self.plan, std::mem::take(&mut self.memory.stale)).await {
                    Ok(sight) => sight,
                    Err(Blind::Store(error)) => return Err(error.into()),
                    Err(Blind::Kubernetes(error)) => {
                        let on = if error.is_definite() {
                            Blocker::KubernetesRefused
                        } else {
                            Blocker::KubernetesUnavailable
                        };
                        return self
                            .stall(on, format!("cannot read {}: {error}", self.plan.intent.cluster))
                            .await;
                    }
                },
            };
            let (progress, next) = step::next(&self.plan, &self.memory, &sight.seen, Timestamp::now());
            let before = std::mem::replace(&mut self.plan.progress, progress);
            rounds += usize::from(matches!(next, Next::Look | Next::Act(_)));
            match next {
                Next::Look => self.memory.stale = true,
                Next::Hold => _ = timeout(HOLD_POLL, self.changes.change()).await,
                Next::Act(actions) => {
                    let dry = actions.iter().all(|action| matches!(action, Action::Probe { .. }));
                    self.act(actions, &sight, before).await?;
                    still_good = (dry && !self.memory.stale).then_some(sight);
                }
                Next::Wait { .. } if self.stays_for_a_change().await => {}
                Next::Wait { until } => return self.wait(until).await,
                Next::End(state) => return self.end(state).await,
            }
        }
        self.stall(
            Blocker::InternalError,
            "the plan keeps acting without getting anywhere; please report this".into(),
        )
        .await
    }

    async fn stays_for_a_change(&self) -> bool {
        let patience = (self.pool.kubernetes.round_trip() * STAY_ROUND_TRIPS)
            .max(SHORTEST_STAY)
            .min(LONGEST_STAY.saturating_sub(self.tenure.unrecorded_for()));
        let progress = &self.plan.progress;
        progress.waiting.as_ref().is_some_and(|waiting| waiting.reason.is_brisk())
            && *progress != self.leased_with
            && !patience.is_zero()
            && timeout(patience, self.changes.change()).await.is_ok()
    }

    /// `before` is the progress to go back to if the actions may not even be attempted.
    async fn act(&mut self, actions: Vec<Action>, sight: &Sight, before: Progress) -> Result<(), Lost> {
        let actions = self.ration(actions);
        if actions.iter().any(Action::writes_ahead) {
            let saved = actions.iter().find_map(|action| match action {
                Action::Delete { set, recipe } => {
                    Some(sight.raw_sets.get(&set.meta.name).and_then(|raw| Manifest::successor(raw, recipe)))
                }
                _ => None,
            });
            if let Some(None) = saved {
                self.plan.progress = before;
                self.plan.progress.skip_owner("its claim template has no size to change");
                return Ok(());
            }
            let saved = saved.flatten();
            self.plan.state = State::Running;
            match self
                .tenure
                .record(&self.plan, saved.as_ref().map(Manifest::to_stored).as_deref(), Release::Keep)
                .await?
            {
                Recorded::Done { cancel } => {
                    self.copy = saved.or(self.copy.take());
                    if cancel.is_some() && self.plan.cancel.is_none() {
                        self.plan.cancel = cancel;
                        self.absorb(&actions, &vec![Sent::Withheld(None); actions.len()]);
                        return Ok(());
                    }
                }
                _ => {
                    (self.plan.progress, self.memory.turn_taken) = (before, true);
                    return Ok(());
                }
            }
        } else if self.plan.cancel.is_none() && actions.iter().any(Action::is_for_good) {
            self.plan.cancel = self.tenure.cancel().await?;
            if self.plan.cancel.is_some() {
                self.absorb(&actions, &vec![Sent::Withheld(None); actions.len()]);
                return Ok(());
            }
        }
        if self.copy.is_none() && self.plan.progress.needs_copy() {
            self.copy = self
                .pool
                .store
                .saved_statefulset(self.plan.id)
                .await?
                .as_deref()
                .and_then(Manifest::from_stored);
        }

        let putting_back =
            actions.iter().any(|action| matches!(action, Action::Create { .. } | Action::ProbeCopy { .. }));
        let left = match (putting_back, &self.memory.deleted) {
            (false, _) => self.tenure.ensure().await?,
            // Giving up early here would keep the gap open for as long as Postgres is slow.
            (true, None) => self.tenure.confirm().await?,
            (true, Some(_)) => match timeout(CONFIRM_PATIENCE, self.tenure.confirm()).await {
                Ok(Ok(left)) => left,
                Ok(Err(Lost::Lease)) => return Err(Lost::Lease),
                // Leaving a set that this worker deleted missing is worse than any race with another.
                Ok(Err(Lost::Unconfirmed | Lost::Store(_))) | Err(_) => self.pool.lease,
            },
        };
        let answers = join_all(actions.iter().map(|action| self.send(action, sight, left))).await;
        self.absorb(&actions, &answers);
        Ok(())
    }

    /// Holds back the modifications that EC2's request rate has no room for yet.
    fn ration(&mut self, mut actions: Vec<Action>) -> Vec<Action> {
        let (mut until, now) = (None, Timestamp::now());
        actions.retain(|action| {
            let Some(ebs) = self.pool.ebs.as_ref().filter(|_| matches!(action, Action::ModifyDisk { .. }))
            else {
                return true;
            };
            until = until.or_else(|| {
                ebs.reserve()
                    .err()
                    .map(|delay| step::later(now, delay.try_into().unwrap_or(SignedDuration::from_mins(1))))
            });
            if until.is_some() {
                self.memory.absorb(&mut self.plan, action, &Sent::Withheld(until), now);
            }
            until.is_none()
        });
        actions
    }

    /// A call without a precondition gets no longer than is `left` of the lease.
    async fn send(&self, action: &Action, sight: &Sight, left: Duration) -> Sent {
        let sent = match (action, &self.pool.ebs) {
            (Action::TakeTurn, _) => return Sent::Applied,
            (Action::ModifyDisk { disk, change, .. }, Some(ebs)) => {
                ebs.modify(disk, change, left).await.map_or_else(Sent::Ebs, |()| Sent::Applied)
            }
            _ => {
                let terms = Terms {
                    namespace: &self.plan.intent.cluster.namespace,
                    raw_sets: &sight.raw_sets,
                    copy: self.copy.as_ref(),
                    dry_run: false,
                    deadline: matches!(action, Action::Create { .. }).then_some(left),
                };
                self.pool.kubernetes.send(action, terms).await
            }
        };
        tracing::info!(action = action.key().0, object = action.object(), answer = ?sent, "sent");
        sent
    }

    fn absorb(&mut self, actions: &[Action], answers: &[Sent]) {
        for (action, sent) in actions.iter().zip(answers) {
            self.memory.absorb(&mut self.plan, action, sent, Timestamp::now());
        }
    }

    async fn stall(&mut self, on: Blocker, message: String) -> Result<(), Lost> {
        let until =
            step::wait(&mut self.plan.progress, Wait::new(on, Pace::Retry, message), Timestamp::now());
        self.wait(until).await
    }

    async fn wait(&mut self, until: Timestamp) -> Result<(), Lost> {
        self.plan.state = State::Waiting;
        if let Some(waiting) = &self.plan.progress.waiting {
            tracing::debug!(reason = %waiting.reason, detail = waiting.message, "waiting");
        }
        // Plans that met the same fault should not come back together.
        let delay = Duration::try_from(until.duration_since(Timestamp::now())).unwrap_or_default();
        let jitter = (delay / 5).min(Duration::from_secs(5)).mul_f64(fastrand::f64());
        self.hand_back(Release::After(delay + jitter)).await
    }

    async fn end(&mut self, state: State) -> Result<(), Lost> {
        self.plan.state = state;
        // The Event goes first, so that an ended plan writes nothing more.
        if state != State::Cancelled {
            self.tenure.ensure().await?;
            self.pool
                .kubernetes
                .announce(
                    &self.plan,
                    if state == State::Failed { Milestone::Failed } else { Milestone::Succeeded },
                )
                .await;
        }
        self.hand_back(Release::Ended).await?;
        tracing::info!(%state, error = self.plan.progress.error.as_ref().map(|error| error.message.as_str()), "ended");
        Ok(())
    }

    async fn hand_back(&self, release: Release) -> Result<(), Lost> {
        self.tenure.record(&self.plan, None, release).await.map(drop)
    }
}
