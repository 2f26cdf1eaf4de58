//! The plans table: leases, epochs, the owner's lock and the saved copy. [`super::stores`] holds it and
//! Postgres to the same behaviour.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use super::{
    process::Process,
    world::{Millis, NEVER, Path, SECOND, World, millis, timestamp},
};
use crate::{
    engine::outside::{self, FromStore},
    resize::{
        check::Reservation,
        objects::StatefulSet,
        plan::{Cancel, Intent, Plan, PlanId, State, Stopping},
        reason::Blocker,
        step,
    },
    store::{Accepted, Admission, Error, Grant, Lease, Record, Recorded, Release, RequestKey, Stored},
};

pub const LEASE: Duration = Duration::from_secs(15);

pub struct Row {
    pub plan: Plan,
    pub copy: Option<String>,
    /// While it is leased, when the lease runs out.
    pub due: Millis,
    epoch: i64,
    sequence: i64,
    leased: bool,
    woken: bool,
}

#[derive(Default)]
pub struct Store {
    /// A plan's id is its place in here.
    pub rows: Vec<Row>,
    /// The plan of each claim that has an active one.
    claims: BTreeMap<String, usize>,
    /// The fingerprint and the plan, by caller and request id.
    requests: BTreeMap<(String, String), (Vec<u8>, usize)>,
    /// Of the plans that a policy made.
    pub grants: BTreeMap<usize, Grant>,
    pub down_until: Millis,
}

pub fn index(id: PlanId) -> usize {
    id.as_u128() as usize
}

fn name(key: &RequestKey) -> (String, String) {
    (key.requested_by.clone(), key.request_id.clone())
}

impl Store {
    pub fn active(&self) -> impl Iterator<Item = (usize, &Plan)> {
        self.rows.iter().map(|row| &row.plan).enumerate().filter(|(_, plan)| !plan.state.has_ended())
    }

    pub fn stored(&self, index: usize) -> Stored {
        Stored { leased: self.rows[index].leased, ..Stored::unsaved(self.rows[index].plan.clone()) }
    }

    pub fn sets_being_replaced(&self) -> Vec<Arc<StatefulSet>> {
        let holders = self.active().filter(|(_, plan)| plan.progress.owner.holds_lock);
        holders.flat_map(|(_, plan)| plan.progress.sets_being_replaced()).collect()
    }

    pub fn wake(&mut self, now: Millis) {
        for row in self.rows.iter_mut().filter(|row| row.due != NEVER) {
            row.woken = true;
            if !row.leased {
                row.due = row.due.min(now);
            }
        }
    }

    pub fn lease(&mut self, index: usize, length: Duration, now: Millis) -> (Lease, Plan) {
        let row = &mut self.rows[index];
        (row.leased, row.woken, row.epoch, row.due) = (true, false, row.epoch + 1, now + millis(length));
        row.sequence = 0;
        if row.plan.state == State::Pending {
            row.plan.state = State::Running;
        }
        (Lease { id: row.plan.id, epoch: row.epoch, length, in_burst: row.epoch % 3 == 1 }, row.plan.clone())
    }

    fn rivals(&self, intent: &Intent, claim_uids: &[&str]) -> Vec<usize> {
        let is_rival = |(index, plan): &(usize, &Plan)| {
            (&plan.intent.cluster, &plan.intent.volume) == (&intent.cluster, &intent.volume)
                || claim_uids.iter().any(|&uid| self.claims.get(uid) == Some(index))
        };
        self.active().filter(is_rival).map(|(index, _)| index).collect()
    }

    fn reservations(&self, namespaces: &[String]) -> Vec<Reservation> {
        let all = self.claims.iter().map(|(uid, &index)| (uid, &self.rows[index].plan.intent));
        all.filter(|(_, intent)| namespaces.contains(&intent.cluster.namespace))
            .map(|(uid, intent)| Reservation { claim_uid: uid.clone(), size: intent.target() })
            .collect()
    }

    fn join(&mut self, key: &RequestKey, index: usize) -> bool {
        let is_new = !self.requests.contains_key(&name(key));
        self.requests.entry(name(key)).or_insert((key.fingerprint.clone(), index));
        is_new
    }

    /// Pins the claims of an active plan, and frees those of one that has ended.
    fn follow_claims(&mut self, index: usize) {
        let plan = &self.rows[index].plan;
        if plan.state.has_ended() {
            return self.claims.retain(|_, holder| *holder != index);
        }
        for claim in &plan.progress.claims {
            if !self.claims.contains_key(&claim.uid) {
                self.claims.insert(claim.uid.clone(), index);
            }
        }
    }
}

impl World {
    /// The row, unless the lease is lost.
    fn held(&mut self, lease: Lease) -> Option<&mut Row> {
        let row = &self.store.rows[index(lease.id)];
        if row.epoch != lease.epoch || !row.leased {
            self.meet("a lost lease");
            return None;
        }
        Some(&mut self.store.rows[index(lease.id)])
    }

    fn accept(
        &mut self,
        Admission { plan, key, replaces, budget, reserved, grant, .. }: Admission<'_>,
    ) -> Accepted {
        let (store, new) = (&self.store, self.store.rows.len());
        let reserved = [reserved, &store.reservations(&budget.namespaces())].concat();
        if let Err(refusal) = budget.check(plan, &reserved) {
            return Accepted::Refused(refusal);
        }
        if grant.is_some_and(|grant| !store.honours(plan, grant)) {
            self.meet("a policy's plan on outdated knowledge");
            return Accepted::Raced;
        }
        let replaced: Vec<_> =
            store.active().filter(|(_, old)| replaces.contains(&old.id)).map(|(index, _)| index).collect();
        let uids: Vec<_> = plan.progress.claims.iter().map(|claim| claim.uid.as_str()).collect();
        let rivalled = store.rivals(&plan.intent, &uids).iter().any(|rival| !replaced.contains(rival));
        let mut plan = plan.clone();
        let mut relieved: Vec<_> = replaced.iter().map(|&old| store.rows[old].plan.clone()).collect();
        if !relieved.iter_mut().all(|old| plan.take_over(old))
            || (rivalled && !plan.state.has_ended())
            || key.is_some_and(|key| !self.store.join(key, new))
        {
            self.meet("a request that another got ahead of");
            return Accepted::Raced;
        }
        for (old, relieved) in replaced.into_iter().zip(relieved) {
            self.store.rows[old].plan = relieved;
            self.meet("a replaced plan");
            self.end_at_once(old);
        }
        let plan = Plan { id: PlanId::from_u128(new as u128), ..plan.clone() };
        trace!(self, "plan {new} takes {} to {}", plan.intent.volume, plan.intent.target());
        if let Some(grant) = grant {
            self.check_growth(&plan);
            self.store.enter(new, &plan, grant);
        }
        let due = if plan.state.has_ended() { NEVER } else { self.now };
        self.store.rows.push(Row {
            plan,
            copy: None,
            due,
            epoch: 0,
            sequence: 0,
            leased: false,
            woken: false,
        });
        self.store.follow_claims(new);
        Accepted::Stored(Box::new(self.store.stored(new)))
    }

    pub fn record(&mut self, Record { lease, sequence, plan, copy, release }: Record<'_>) -> Recorded {
        let (now, own) = (self.now, index(lease.id));
        let locks = |(index, other): (usize, &Plan)| {
            index != own && other.intent.cluster == plan.intent.cluster && other.progress.owner.holds_lock
        };
        let locked = plan.progress.owner.holds_lock && self.store.active().any(locks);
        let Some(row) = self.held(lease) else { return Recorded::LeaseLost };
        if row.sequence >= sequence {
            self.meet("a late write of a plan that a later one had overtaken");
            return Recorded::LeaseLost;
        }
        if locked {
            self.meet("a taken turn");
            return Recorded::LockTaken;
        }
        (row.plan.state, row.plan.progress, row.sequence) = (plan.state, plan.progress.clone(), sequence);
        row.copy = copy.map(String::from).or(row.copy.take()).filter(|_| plan.progress.needs_copy());
        (row.leased, row.due) = match release {
            Release::Keep => (true, now + millis(lease.length)),
            Release::After(_) if row.woken => (false, now),
            Release::After(delay) => (false, now + millis(delay)),
            Release::Ended => (false, NEVER),
        };
        let cancel = row.plan.cancel.clone();
        self.store.follow_claims(own);

        let progress = &plan.progress;
        trace!(
            self,
            "plan {own} is {}, {release:?}: {:?} {:?}", plan.state, progress.waiting, progress.error
        );
        if let Some(waiting) = progress.waiting.as_ref().filter(|_| plan.state == State::Waiting) {
            assert_ne!(waiting.reason, Blocker::InternalError, "{}", waiting.message);
            self.paths.insert(Path::Waited(waiting.reason));
        }
        if plan.state.has_ended() {
            self.check_ending(own);
            self.check_hand_over(own);
        }
        Recorded::Done { cancel }
    }

    /// Says whether the write is to time out, and to arrive later.
    fn holds_back(&mut self, Record { lease, sequence, plan, copy, release }: Record<'_>) -> bool {
        let delay = match self.delay.take_if(|(name, _)| *name == "record") {
            Some((_, delay)) => delay,
            None if self.chance(self.odds.postgres) => {
                [300, 20 * SECOND].map(|most| self.rng.i64(1..most))[self.rng.usize(..2)]
            }
            None => return false,
        };
        let (plan, copy) = (plan.clone(), copy.map(String::from));
        let arrive = move |world: &mut Self| {
            world.record(Record { lease, sequence, plan: &plan, copy: copy.as_deref(), release })
        };
        self.late_records.push((self.now + delay, Box::new(arrive)));
        true
    }

    pub fn cancel(&mut self, index: usize) {
        let now = self.now;
        let row = &mut self.store.rows[index];
        if row.plan.state.has_ended()
            || row.plan.cancel.is_some()
            || row.plan.progress.stopping() == Stopping::AfterTheGap
        {
            return;
        }
        trace!(self, "cancel plan {index}");
        if !row.leased && row.plan.progress.stopping() == Stopping::AtOnce {
            self.end_at_once(index);
            return self.check_hand_over(index);
        }
        (row.plan.cancel, row.woken) = (Some(cancellation(now)), true);
        if !row.leased {
            row.due = now;
        }
        self.meet("a cancel that a worker had to carry out");
    }

    /// The new epoch shuts out any worker.
    fn end_at_once(&mut self, index: usize) {
        let Row { plan, due, epoch, leased, copy, .. } = &mut self.store.rows[index];
        (plan.state, plan.cancel) = (State::Cancelled, Some(cancellation(self.now)));
        step::close(&mut plan.progress, plan.state, plan.cancel.as_ref(), timestamp(self.now));
        (*due, *epoch, *leased, *copy) = (NEVER, *epoch + 1, false, None);
        self.store.follow_claims(index);
        self.check_ending(index);
    }
}

/// A write of a plan whose worker has given up on it.
pub type LateRecord = Box<dyn FnOnce(&mut World) -> Recorded>;

pub fn cancellation(now: Millis) -> Cancel {
    Cancel { by: "someone".into(), reason: String::new(), time: timestamp(now) }
}

impl Process {
    /// One statement. It can be lost on its way there, and its answer on the way back.
    async fn ask<T>(&self, statement: impl FnOnce(&mut World) -> T) -> FromStore<T> {
        self.pass(0).await;
        let answer = {
            let world = &mut *self.world();
            let broken = world.chance(world.odds.postgres);
            let arrives = world.now >= world.store.down_until && !(broken && world.rng.bool());
            arrives.then(|| statement(world)).filter(|_| !broken)
        };
        self.pass(0).await;
        answer.ok_or_else(Error::unavailable)
    }
}

impl outside::Store for Process {
    async fn repeated(&self, key: &RequestKey) -> FromStore<Option<(Stored, bool)>> {
        self.ask(|world| {
            let (fingerprint, index) = world.store.requests.get(&name(key))?;
            Some((world.store.stored(*index), *fingerprint == key.fingerprint))
        })
        .await
    }

    async fn rivals(&self, intent: &Intent, claim_uids: &[&str]) -> FromStore<Vec<Stored>> {
        let slow = self.world().slow_rivals.take();
        if let Some(time) = slow {
            self.pass(time).await;
        }
        self.ask(|World { store, .. }| {
            store.rivals(intent, claim_uids).into_iter().map(|it| store.stored(it)).collect()
        })
        .await
    }

    async fn reservations(&self, namespaces: Vec<String>) -> FromStore<Vec<Reservation>> {
        self.ask(|world| world.store.reservations(&namespaces)).await
    }

    async fn sets_being_replaced(&self, _: &str) -> FromStore<Vec<Arc<StatefulSet>>> {
        self.ask(|world| world.store.sets_being_replaced()).await
    }

    async fn join(&self, key: &RequestKey, plan: PlanId) -> FromStore<bool> {
        self.ask(|world| world.store.join(key, index(plan))).await
    }

    async fn accept(&self, admission: Admission<'_>) -> FromStore<Accepted> {
        if admission.plan.state == State::Succeeded {
            self.world().check_success(admission.plan, self.started);
        }
        self.ask(|world| world.accept(admission)).await
    }

    async fn renew(&self, lease: Lease) -> FromStore<bool> {
        self.ask(|world| {
            let due = world.now + millis(lease.length);
            world.held(lease).map(|row| row.due = due).is_some()
        })
        .await
    }

    async fn confirm(&self, lease: Lease) -> FromStore<Option<Option<Cancel>>> {
        self.world().about_to = Some("confirm");
        self.ask(|world| world.held(lease).map(|row| row.plan.cancel.clone())).await
    }

    fn set_precedence(&self, _: &str, _: bool) {}

    /// The model has one namespace, and pretends that there are others.
    fn must_give_way(&self, _: &str) -> bool {
        let world = &mut *self.world();
        let must = world.rng.u8(..4) == 0;
        if must {
            self.gave_way_since_probe.set(true);
            world.meet("a plan that gave way to an urgent one");
        }
        must
    }

    async fn record(&self, record: Record<'_>) -> FromStore<Recorded> {
        if !self.world().holds_back(record) {
            return self.ask(|world| world.record(record)).await;
        }
        self.pass(0).await;
        Err(Error::unavailable())
    }

    async fn saved_statefulset(&self, id: PlanId) -> FromStore<Option<String>> {
        self.ask(|world| world.store.rows[index(id)].copy.clone()).await
    }
}
