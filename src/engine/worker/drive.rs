//! One lease of one plan. The decisions are [`step::next`]'s; this carries them out.

use std::time::Duration;

use futures::future::join_all;
use jiff::{SignedDuration, Timestamp};

use super::{
    Pool,
    observe::{Observation, ObserveError},
    tenure::{Lost, Tenure},
};
use crate::{
    engine::outside::{Clock, Disks, Kubernetes, Outside, Store, timeout},
    kubernetes::{Listener, Manifest, Milestone, Terms},
    resize::{
        plan::{Cancel, Plan, Progress, State},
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
/// The controllers have the rest of the plan's wave to serve too.
const STAY_IN_A_BURST: Duration = Duration::from_secs(1);
/// A worker never leaves a waiting plan unrecorded for longer than this.
const LONGEST_STAY: Duration = Duration::from_secs(3);
/// A plan that has given way for this long in one lease goes on, so that other namespaces cannot starve it.
const LONGEST_GIVING_WAY: Duration = Duration::from_secs(3);

impl<O: Outside> Pool<O> {
    /// Works on a leased plan until it waits, ends or is lost to another worker.
    pub async fn drive(&self, lease: Lease, plan: Plan) {
        let _at_work = self.idle_workers.try_acquire();
        let tenure = Tenure::new(&self.store, &self.clock, lease);
        let mut worker = Worker {
            pool: self,
            tenure: &tenure,
            changes: self.kubernetes.changes().listen(plan.watches()),
            leased_with: plan.progress.clone(),
            plan,
            memory: Memory::default(),
            copy: None,
            given_way: Duration::ZERO,
        };
        let result = tokio::select! {
            // A worker that was frozen must learn of a lost lease before it does anything else.
            biased;
            lost = tenure.keep() => Err(lost),
            result = worker.work() => result,
        };
        if let Err(lost) = result {
            tracing::warn!(cause = %lost, "letting go of the plan");
        }
    }
}

struct Worker<'a, O: Outside> {
    pool: &'a Pool<O>,
    tenure: &'a Tenure<'a, O>,
    changes: Listener<'a>,
    plan: Plan,
    leased_with: Progress,
    memory: Memory,
    /// The saved StatefulSet, once this worker has stored or read it.
    copy: Option<Manifest>,
    given_way: Duration,
}

impl<O: Outside> Worker<'_, O> {
    async fn work(&mut self) -> Result<(), Lost> {
        let pool = self.pool;
        self.gives_way().await;
        if !self.plan.progress.announced && self.plan.cancel.is_none() {
            self.plan.progress.announced = true;
            let Plan { intent, .. } = &self.plan;
            tracing::info!(cluster = %intent.cluster, volume = intent.volume, size = %intent.target(), "starting");
            pool.kubernetes.announce(&self.plan, Milestone::Started).await;
        }

        let (mut rounds, mut still_good) = (0, None);
        while rounds < MOST_ROUNDS {
            if self.gives_way().await {
                // No write rests on what was read or tried before a pause.
                self.memory.forget_probes();
                still_good = None;
            }
            if pool.stop.is_cancelled() && self.memory.deleted.is_none() {
                return self.hand_back(Release::After(Duration::ZERO)).await;
            }
            let observation = match still_good.take() {
                Some(observation) => observation,
                None => match pool.observe(&self.plan, std::mem::take(&mut self.memory.stale)).await {
                    Ok(observation) => observation,
                    Err(ObserveError::Store(error)) => return Err(error.into()),
                    Err(ObserveError::Kubernetes(error)) => {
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
            let (progress, next) =
                step::next(&self.plan, &self.memory, &observation.seen, self.pool.clock.now());
            let before = std::mem::replace(&mut self.plan.progress, progress);
            rounds += usize::from(matches!(next, Next::Look | Next::Act(_)));
            match next {
                Next::Look => self.memory.stale = true,
                Next::Hold => _ = timeout(&pool.clock, HOLD_POLL, self.changes.change()).await,
                Next::Act(actions) => {
                    // Neither changes an object that was observed, so reading them again would show nothing new.
                    let aside =
                        actions.iter().all(|it| matches!(it, Action::Probe { .. } | Action::EraseCopy(_)));
                    self.set_precedence(true);
                    self.act(actions, &observation, before).await?;
                    still_good = (aside && !self.memory.stale).then_some(observation);
                }
                Next::Wait { .. } if self.stays_for_a_change().await => {}
                Next::Wait { until } => return self.wait(until).await,
                Next::End(state) => return self.end(*state).await,
            }
        }
        self.stall(
            Blocker::InternalError,
            "the plan keeps acting without getting anywhere; please report this".into(),
        )
        .await
    }

    fn set_precedence(&self, taken: bool) {
        if !self.tenure.in_burst() {
            self.pool.store.set_precedence(&self.plan.intent.cluster.namespace, taken);
        }
    }

    /// A plan of a burst keeps its worker idle only while there is another for an urgent plan.
    fn may_linger(&self) -> bool {
        self.tenure.in_burst() && self.pool.idle_workers.available_permits() > 0
    }

    /// Holds a plan of a burst still while another namespace has precedence, and says whether it did.
    async fn gives_way(&mut self) -> bool {
        let earlier = self.given_way;
        while self.given_way < LONGEST_GIVING_WAY
            && self.may_linger()
            && self.plan.progress.can_rest()
            && self.pool.store.must_give_way(&self.plan.intent.cluster.namespace)
        {
            self.pool.clock.sleep(HOLD_POLL).await;
            self.given_way += HOLD_POLL;
        }
        let held = self.given_way - earlier;
        if !held.is_zero() {
            tracing::info!(?held, "gave way to another namespace");
        }
        !held.is_zero()
    }

    async fn stays_for_a_change(&self) -> bool {
        let patience = (self.pool.kubernetes.round_trip() * STAY_ROUND_TRIPS)
            .max(if self.may_linger() { STAY_IN_A_BURST } else { SHORTEST_STAY })
            .min(LONGEST_STAY.saturating_sub(self.tenure.unrecorded_for()));
        let progress = &self.plan.progress;
        progress.waiting.as_ref().is_some_and(|waiting| waiting.reason.is_brisk())
            && *progress != self.leased_with
            && !patience.is_zero()
            && timeout(&self.pool.clock, patience, self.changes.change()).await.is_some()
    }

    /// `before` is the progress to go back to if the actions may not even be attempted.
    async fn act(
        &mut self,
        actions: Vec<Action>,
        observation: &Observation,
        before: Progress,
    ) -> Result<(), Lost> {
        let actions = self.ration(actions);
        let cancel = if actions.iter().any(Action::writes_ahead) {
            let Some(cancel) = self.write_ahead(&actions, observation, before).await? else { return Ok(()) };
            cancel
        } else if self.plan.cancel.is_none() && actions.iter().any(Action::is_irreversible) {
            self.tenure.cancel().await?
        } else {
            None
        };
        let answers = if cancel.is_some() && self.plan.cancel.is_none() {
            // These were decided on before the cancel was known.
            self.plan.cancel = cancel;
            vec![Sent::Withheld(None); actions.len()]
        } else {
            if self.copy.is_none() && self.plan.progress.needs_copy() {
                let stored = self.pool.store.saved_statefulset(self.plan.id).await?;
                self.copy = stored.as_deref().and_then(Manifest::from_stored);
            }
            let left = self.lease_left_for(&actions).await?;
            join_all(actions.iter().map(|action| self.send(action, observation, left))).await
        };
        for (action, sent) in actions.iter().zip(&answers) {
            self.memory.absorb(&mut self.plan, action, sent, self.pool.clock.now());
        }
        Ok(())
    }

    /// Stores the plan, with the successor of a StatefulSet that is about to be deleted, and gives the
    /// plan's cancel if it has one. `None` if nothing was stored, and the plan is back at `before`.
    async fn write_ahead(
        &mut self,
        actions: &[Action],
        observation: &Observation,
        before: Progress,
    ) -> Result<Option<Option<Cancel>>, Lost> {
        let mut successor = None;
        for action in actions {
            let Action::Delete { set, recipe } = action else { continue };
            successor = self.pool.kubernetes.successor(&observation.look, set, recipe);
            if successor.is_none() {
                self.plan.progress = before;
                self.plan.progress.skip_owner("its claim template has no size to change");
                return Ok(None);
            }
        }
        self.plan.state = State::Running;
        let text = successor.as_ref().map(Manifest::to_stored);
        let Recorded::Done { cancel } =
            self.tenure.record(&self.plan, text.as_deref(), Release::Keep).await?
        else {
            (self.plan.progress, self.memory.lock_is_taken) = (before, true);
            return Ok(None);
        };
        self.copy = successor.or(self.copy.take());
        Ok(Some(cancel))
    }

    /// Makes as sure of the lease as these actions need. A create has no precondition to stop it.
    async fn lease_left_for(&self, actions: &[Action]) -> Result<Duration, Lost> {
        if !actions.iter().any(|action| matches!(action, Action::Create { .. } | Action::ProbeCopy { .. })) {
            return self.tenure.ensure().await;
        }
        if self.memory.deleted.is_none() {
            // Giving up early here would keep the gap open for as long as Postgres is slow.
            return self.tenure.confirm().await;
        }
        let clock = &self.pool.clock;
        loop {
            let asked = clock.uptime();
            match timeout(clock, CONFIRM_PATIENCE, self.tenure.confirm()).await {
                Some(answer @ (Ok(_) | Err(Lost::Lease))) => return answer,
                // It was this process that stood still, not Postgres, and the plan may have a new worker.
                _ if clock.uptime() > asked + CONFIRM_PATIENCE * 2 => {}
                // Leaving a set that this worker deleted missing is worse than any race with another.
                Some(Err(Lost::Unconfirmed | Lost::Store(_))) | None => return Ok(self.pool.lease),
            }
        }
    }

    /// Holds back the modifications that EC2's request rate has no room for yet.
    fn ration(&mut self, mut actions: Vec<Action>) -> Vec<Action> {
        let (mut until, now) = (None, self.pool.clock.now());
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
    async fn send(&self, action: &Action, observation: &Observation, left: Duration) -> Sent {
        let sent = match (action, &self.pool.ebs) {
            (Action::TakeLock, _) => return Sent::Applied,
            (Action::ModifyDisk { disk, change, .. }, Some(ebs)) => {
                ebs.modify(disk, change, left).await.map_or_else(Sent::Ebs, |()| Sent::Applied)
            }
            _ => {
                let terms = Terms {
                    namespace: &self.plan.intent.cluster.namespace,
                    look: &observation.look,
                    copy: self.copy.as_ref(),
                    dry_run: false,
                    deadline: matches!(action, Action::Create { .. }).then_some(left),
                };
                self.pool.kubernetes.send(action, terms).await
            }
        };
        tracing::info!(action = <&str>::from(action), object = action.object(), answer = ?sent, "sent");
        sent
    }

    async fn stall(&mut self, on: Blocker, message: String) -> Result<(), Lost> {
        let until =
            step::wait(&mut self.plan.progress, Wait::new(on, Pace::Retry, message), self.pool.clock.now());
        self.wait(until).await
    }

    async fn wait(&mut self, until: Timestamp) -> Result<(), Lost> {
        self.plan.state = State::Waiting;
        if let Some(waiting) = &self.plan.progress.waiting {
            tracing::debug!(reason = %waiting.reason, detail = waiting.message, "waiting");
        }
        // Plans that met the same fault should not come back together.
        let delay = Duration::try_from(until.duration_since(self.pool.clock.now())).unwrap_or_default();
        let jitter = self.pool.clock.jitter((delay / 5).min(Duration::from_secs(5)));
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
        self.set_precedence(false);
        tracing::info!(%state, error = self.plan.progress.error.as_ref().map(|error| error.message.as_str()), "ended");
        Ok(())
    }

    async fn hand_back(&self, release: Release) -> Result<(), Lost> {
        self.tenure.record(&self.plan, None, release).await.map(drop)
    }
}
