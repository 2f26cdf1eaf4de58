//! One run of the engine, for a lease or for a request, and the clock that it sees.
//!
//! A process is also the engine's store, Kubernetes and disks. Time passes in each call to those, and
//! then the process may crash, freeze or be told to stop.

use std::{
    cell::{Cell, RefCell, RefMut},
    future::poll_fn,
    ops::Deref,
    rc::Rc,
    sync::Arc,
    task::Poll,
    time::Duration,
};

use jiff::{SignedDuration, Timestamp};
use tokio_util::sync::CancellationToken;

use super::world::{Millis, NEVER, SECOND, World, millis, timestamp};
use crate::{
    engine::{
        outside::{Clock, Outside},
        worker::Pool,
    },
    kubernetes::Changes,
    resize::{
        objects::StatefulSet,
        plan::{Mode, Plan},
    },
    store::{Lease, Reach},
};

#[derive(Clone)]
pub struct Process(Rc<Vitals>);

pub struct Vitals {
    world: Rc<RefCell<World>>,
    pub changes: Rc<Changes>,
    /// Whose cache it reads.
    pub replica: usize,
    pub role: Role,
    pub started: Millis,
    /// When its latest look began.
    pub looked: Cell<Millis>,
    pub gave_way_since_probe: Rc<Cell<bool>>,
    /// The earliest time that it is sleeping until.
    pub alarm: Cell<Millis>,
    /// `NEVER` once it has crashed.
    pub frozen_until: Cell<Millis>,
    stop: CancellationToken,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// Of the plan with this index.
    Worker(usize),
    Intake,
    /// What a test does takes no time and meets no crash.
    Scripted,
}

impl Deref for Process {
    type Target = Vitals;

    fn deref(&self) -> &Vitals {
        &self.0
    }
}

impl Outside for Process {
    type Store = Self;
    type Kubernetes = Self;
    type Disks = Self;
    type Clock = Self;
}

impl Process {
    pub fn start(shared: &Rc<RefCell<World>>, role: Role) -> Self {
        let mut world = shared.borrow_mut();
        Self(Rc::new(Vitals {
            world: shared.clone(),
            changes: world.changes.clone(),
            replica: world.choose_replica(),
            role,
            started: world.now,
            looked: Cell::new(world.now),
            gave_way_since_probe: Rc::default(),
            alarm: Cell::new(world.now),
            frozen_until: Cell::new(0),
            stop: CancellationToken::new(),
        }))
    }

    #[allow(clippy::arc_with_non_send_sync, reason = "the engine wants an Arc, and a history has one thread")]
    pub fn shared(&self) -> Arc<Self> {
        Arc::new(self.clone())
    }

    pub async fn work(self, lease: Lease, plan: Plan) {
        let pool = Pool::<Self> {
            store: self.clone(),
            kubernetes: self.shared(),
            ebs: Some(self.clone()),
            clock: self.clone(),
            reach: Reach {
                modes: vec![Mode::Pvc, Mode::Ebs, Mode::Auto],
                namespaces: Vec::new(),
                burst_window: u16::MAX,
            },
            idle_workers: tokio::sync::Semaphore::new(2),
            lease: lease.length,
            ebs_settle: SignedDuration::from_secs(60),
            stop: self.stop.clone(),
        };
        pool.drive(lease, plan).await;
    }

    pub fn world(&self) -> RefMut<'_, World> {
        self.world.borrow_mut()
    }

    /// When it next has something to do.
    pub fn due(&self) -> Millis {
        self.alarm.get().max(self.frozen_until.get())
    }

    /// Lets at least this much time pass. Other people strike here too, where the windows are narrow.
    pub async fn pass(&self, least: Millis) {
        if self.role == Role::Scripted {
            return;
        }
        let until = self.tempt_fate() + least;
        poll_fn(|_| {
            if self.world().now >= until {
                return Poll::Ready(());
            }
            self.alarm.set(self.alarm.get().min(until));
            Poll::Pending
        })
        .await;
    }

    /// Gives a time a moment from now.
    fn tempt_fate(&self) -> Millis {
        let world = &mut *self.world();
        if world.chance(world.odds.meddling) {
            world.meddle();
        }
        if world.chance(world.odds.crash) {
            let sets = world.store.sets_being_replaced();
            let missing = sets.iter().any(|set| world.api.get::<StatefulSet>(&set.meta.name).is_none());
            world.meet(if missing { "a crash in the gap" } else { "a crash" });
            self.frozen_until.set(NEVER);
        } else if world.chance(world.odds.freeze) {
            world.meet("a freeze");
            let until = world.now + world.rng.i64(10 * SECOND..20 * SECOND);
            self.frozen_until.set(self.frozen_until.get().max(until));
        } else if world.chance(world.odds.crash / 4) {
            world.meet("a signal to stop");
            self.stop.cancel();
        }
        world.now + world.rng.i64(1..10)
    }
}

impl Clock for Process {
    fn now(&self) -> Timestamp {
        timestamp(self.world().now)
    }

    fn uptime(&self) -> Duration {
        Duration::from_millis(self.world().now as u64)
    }

    fn jitter(&self, most: Duration) -> Duration {
        most.mul_f64(self.world().rng.f64())
    }

    async fn sleep(&self, time: Duration) {
        // A timer may always fire late. Here that thins out a long run of polls, in which only time is at stake.
        let age = self.world().now - self.started;
        self.pass(millis(time).max((age / 2).min(SECOND))).await;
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
}
