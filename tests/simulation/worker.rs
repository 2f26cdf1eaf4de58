//! One lease of one plan, in the order of `src/worker/drive.rs`. Time passes at each `await`, and at
//! each the process may crash or freeze.

use std::{
    cell::{RefCell, RefMut},
    future::poll_fn,
    mem,
    rc::Rc,
    sync::Arc,
    task::Poll,
};

use jiff::SignedDuration;

use super::{
    api::Stored,
    store::{Lease, Lost, Recorded},
    world::{Millis, NEVER, Path, SECOND, World, timestamp},
    writes::Write,
};
use crate::resize::{
    inventory::Kind,
    objects::{Resource, StatefulSet},
    plan::{Plan, Progress, State},
    reason::{Blocker, Pace, Wait},
    step::{self, Action, Memory, Next, Observed, Recipe, Sent},
};

const MOST_ROUNDS: usize = 300;
const EBS_SETTLE: SignedDuration = SignedDuration::from_secs(60);

struct Worker {
    world: Rc<RefCell<World>>,
    replica: usize,
    lease: Lease,
    plan: Plan,
    memory: Memory,
    copy: Option<Arc<StatefulSet>>,
    leased: Millis,
    looked: Millis,
}

pub async fn run(world: Rc<RefCell<World>>, lease: Lease, plan: Plan) {
    let (now, replica) = {
        let mut world = world.borrow_mut();
        (world.now, world.choose_replica())
    };
    let memory = Memory::default();
    let mut worker = Worker { world, replica, lease, plan, memory, copy: None, leased: now, looked: now };
    if let Err(Lost::Lease) = worker.work().await {
        worker.world().meet("a lost lease");
    }
}

impl World {
    fn choose_replica(&mut self) -> usize {
        for watch in 0..self.caches[0].lags.len() {
            let most = if self.chance(self.odds.lag / 2) { 8 * SECOND } else { 10 };
            let lag = self.rng.i64(0..most);
            self.caches.iter_mut().for_each(|cache| cache.lags[watch] = lag);
        }
        usize::from(self.chance(self.odds.lag))
    }

    /// Decides when a worker goes on, if ever. Other people strike here too, where the windows are narrow.
    fn suspend(&mut self, plan: &Plan, least: Millis) {
        if self.chance(self.odds.meddling) {
            self.meddle();
        }
        self.resume = if self.chance(self.odds.crash) {
            let missing =
                plan.progress.ghosts().any(|set| self.api.get::<StatefulSet>(&set.meta.name).is_none());
            self.meet(if missing { "a crash in the gap" } else { "a crash" });
            NEVER
        } else if self.chance(self.odds.freeze) {
            self.meet("a freeze");
            self.now + self.rng.i64(10 * SECOND..20 * SECOND)
        } else {
            self.now + least + self.rng.i64(1..15)
        };
    }
}

impl Worker {
    fn world(&self) -> RefMut<'_, World> {
        self.world.borrow_mut()
    }

    fn now(&self) -> jiff::Timestamp {
        timestamp(self.world().now)
    }

    /// Lets time pass. The lease is renewed on the side, and only its loss stops the worker.
    async fn pass(&self, least: Millis) -> Result<(), Lost> {
        self.world().suspend(&self.plan, least);
        let mut waited = false;
        poll_fn(|_| if mem::replace(&mut waited, true) { Poll::Ready(()) } else { Poll::Pending }).await;
        match self.renew() {
            Err(Lost::Lease) => Err(Lost::Lease),
            _ => Ok(()),
        }
    }

    fn renew(&self) -> Result<(), Lost> {
        let world = &mut *self.world();
        world.store.renew(self.lease, world.now)
    }

    async fn work(&mut self) -> Result<(), Lost> {
        let (mut rounds, mut still_good) = (0, None);
        while rounds < MOST_ROUNDS {
            let seen = match still_good.take() {
                Some(seen) => seen,
                None => match self.observe().await? {
                    Some(seen) => seen,
                    None => {
                        let on = Wait::new(Blocker::KubernetesUnavailable, Pace::Retry, "cannot read");
                        let now = self.now();
                        let until = step::wait(&mut self.plan.progress, on, now);
                        return self.hand_back(State::Waiting, until.as_millisecond()).await;
                    }
                },
            };
            let (progress, next) = step::next(&self.plan, &self.memory, &seen, self.now());
            let before = mem::replace(&mut self.plan.progress, progress);
            rounds += usize::from(!matches!(next, Next::Hold));
            match next {
                Next::Look => self.memory.stale = true,
                Next::Hold => {
                    // Less often than the service, since nothing but time is at stake.
                    let least = (self.world().now - self.leased).clamp(20, SECOND);
                    self.pass(least).await?;
                }
                Next::Act(actions) => {
                    let dry = actions.iter().all(|action| matches!(action, Action::Probe { .. }));
                    self.act(actions, before).await?;
                    still_good = (dry && !self.memory.stale).then_some(seen);
                }
                Next::Wait { .. } if self.stays() => self.pass(100).await?,
                Next::Wait { until } => return self.hand_back(State::Waiting, until.as_millisecond()).await,
                Next::End(state) => {
                    if state == State::Succeeded {
                        self.world().check_success(&self.plan, self.looked);
                    }
                    return self.hand_back(state, NEVER).await;
                }
            }
        }
        panic!("plan {} keeps acting without getting anywhere", self.lease.plan);
    }

    fn stays(&self) -> bool {
        self.plan.progress.waiting.as_ref().is_some_and(|waiting| waiting.reason.is_brisk())
            && self.world().rng.bool()
    }

    /// `None` if the API server cannot be read.
    async fn observe(&mut self) -> Result<Option<Observed>, Lost> {
        let own: Vec<_> = self.plan.progress.ghosts().collect();
        let mut seen = if mem::take(&mut self.memory.stale) {
            let Some(mut seen) = self.look(&own).await? else { return Ok(None) };
            for _ in 0..2 {
                if seen.cluster.is_some()
                    || !self.plan.intent.cluster.is_set()
                    || self.plan.progress.owner.turn
                {
                    break;
                }
                self.pass(0).await?;
                self.renew()?;
                let ghosts = self.world().store.ghosts();
                let Some(again) = self.look(&ghosts).await? else { return Ok(None) };
                seen = again;
            }
            seen
        } else {
            let world = &mut *self.world.borrow_mut();
            if !world.caches[self.replica].follow(&world.api) {
                world.paths.insert(Path::Met("a stale cache"));
            }
            self.looked = world.now;
            Observed {
                cluster: world.cluster(&world.caches[self.replica].objects, &own),
                ..Observed::default()
            }
        };
        (seen.disks, seen.ebs_settle) =
            (self.world().describe(&self.plan, seen.cluster.as_ref()), EBS_SETTLE);
        Ok(Some(seen))
    }

    /// The owners are read first and the rest afterwards, so a look is no snapshot.
    async fn look(&mut self, ghosts: &[Arc<StatefulSet>]) -> Result<Option<Observed>, Lost> {
        const OWNERS: [Kind; 2] = [StatefulSet::KIND, Resource::KIND];
        self.pass(0).await?;
        let (first, owners) = {
            let world = &mut *self.world.borrow_mut();
            if world.chance(world.odds.network / 8) {
                return Ok(None);
            }
            self.looked = world.now;
            let all =
                |kind| world.api.objects.objects_from(kind, "").map(move |object| (kind, object.clone()));
            (world.api.log.len(), OWNERS.into_iter().flat_map(all).collect::<Vec<_>>())
        };
        let slow = self.world().slow_look.take();
        self.pass(slow.unwrap_or(0)).await?;

        let world = &mut *self.world();
        world.caches[self.replica].follow(&world.api);
        world.caches[self.replica].learn(&world.api, 0, first);
        let since: Vec<_> = world.api.log[first..].iter().filter(|it| OWNERS.contains(&it.kind)).collect();
        let cluster = if since.is_empty() {
            world.cluster(&world.api.objects, ghosts)
        } else {
            let mut objects = world.api.objects.clone();
            for change in since {
                objects.remove(change.kind, &change.object.meta().name);
            }
            owners.into_iter().for_each(|(kind, object)| objects.put(kind, object));
            world.cluster(&objects, ghosts)
        };
        let missing = cluster.iter().flat_map(|cluster| &cluster.workloads).filter(|it| it.missing);
        let orphaned_revisions = missing
            .map(|workload| workload.set.meta.name.clone())
            .filter(|name| world.api.revisions.get(name) == Some(&None))
            .collect();
        let namespace_going = world.api.namespace_going;
        Ok(Some(Observed { live: true, cluster, orphaned_revisions, namespace_going, ..Observed::default() }))
    }

    async fn act(&mut self, actions: Vec<Action>, before: Progress) -> Result<(), Lost> {
        self.world().about_to = actions.first().map(Into::into);
        if actions.iter().any(Action::writes_ahead) {
            let saved = actions.iter().find_map(|action| match action {
                Action::Delete { set, recipe } => Some(successor(set, recipe)),
                _ => None,
            });
            self.plan.state = State::Running;
            self.pass(0).await?;
            let recorded = self.world().record(self.lease, &self.plan, saved.clone(), None)?;
            let Recorded::Done { cancel } = recorded else {
                (self.plan.progress, self.memory.turn_taken) = (before, true);
                return Ok(());
            };
            self.copy = saved.or(self.copy.take());
            if cancel.is_some() && self.plan.cancel.is_none() {
                self.plan.cancel = cancel;
                self.absorb(&actions, &vec![Sent::Withheld(None); actions.len()]);
                return Ok(());
            }
        } else if self.plan.cancel.is_none() && actions.iter().any(Action::is_for_good) {
            self.renew()?;
            let cancel = self.world().store.rows[self.lease.plan].plan.cancel.clone();
            self.plan.cancel = cancel;
            if self.plan.cancel.is_some() {
                self.absorb(&actions, &vec![Sent::Withheld(None); actions.len()]);
                return Ok(());
            }
        }
        if self.copy.is_none() && self.plan.progress.needs_copy() {
            self.renew()?;
            let stored = self.world().store.rows[self.lease.plan].copy.clone();
            self.copy = stored;
        }
        self.pass(0).await?;
        let putting_back = matches!(actions[..], [Action::Create { .. } | Action::ProbeCopy { .. }]);
        let expired = {
            let world = self.world();
            world.now >= world.store.rows[self.lease.plan].due
                || world.store.rows[self.lease.plan].epoch != self.lease.epoch
        };
        if if putting_back { self.memory.deleted.is_none() } else { expired } {
            self.renew()?;
        }

        let send = |action: &Action| {
            let (plan, copy) = (self.lease.plan, self.copy.clone());
            let write =
                Write { action: action.clone(), plan, copy, leased: self.leased, looked: self.looked };
            let mut world = self.world();
            let sent = world.send(write, self.replica);
            trace!(world, "plan {plan} {:?}: {sent:?}", action.key());
            sent
        };
        let answers: Vec<_> = actions.iter().map(send).collect();
        self.pass(0).await?;
        self.absorb(&actions, &answers);
        Ok(())
    }

    fn absorb(&mut self, actions: &[Action], answers: &[Sent]) {
        let now = self.now();
        for (action, sent) in actions.iter().zip(answers) {
            self.memory.absorb(&mut self.plan, action, sent, now);
        }
    }

    async fn hand_back(&mut self, state: State, due: Millis) -> Result<(), Lost> {
        self.plan.state = state;
        self.pass(0).await?;
        let mut world = self.world();
        let Progress { waiting, error, .. } = &self.plan.progress;
        trace!(world, "plan {} is {state}: {waiting:?} {error:?}", self.lease.plan);
        if let Some(waiting) = waiting {
            assert_ne!(waiting.reason, Blocker::InternalError, "{}", waiting.message);
            world.paths.insert(Path::Waited(waiting.reason));
        }
        world.record(self.lease, &self.plan, None, Some(due)).map(drop)
    }
}

/// What `Manifest::successor` makes of the raw object.
fn successor(live: &StatefulSet, recipe: &Recipe) -> Arc<StatefulSet> {
    let mut set = live.clone();
    set.templates.iter_mut().filter(|it| it.name == recipe.template).for_each(|it| it.size = recipe.size);
    set.deletes_claims |= recipe.restore_policy.is_some();
    (set.meta.fenced, set.observed_generation, set.updated_replicas) = (false, 0, 0);
    (set.current_revision, set.update_revision) = Default::default();
    Arc::new(set)
}
