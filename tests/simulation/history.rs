//! One history: what happens next, and the run from the first request until all is at rest.

use std::{
    cell::{RefCell, RefMut},
    collections::BTreeSet,
    pin::Pin,
    rc::Rc,
    sync::LazyLock,
    task::{Context, Waker},
};

use fastrand::Rng;

use super::{
    callers::Call,
    process::{Process, Role},
    setup::{NAME, NAMESPACE, Operator, Setup, named},
    store::LEASE,
    world::{ACTORS, Actor, Millis, NEVER, Odds, Path, SECOND, World},
};
use crate::resize::{inventory::Object, objects::Claim};

/// The cluster is made at time zero, and is this old when the first request comes.
const START: Millis = 60 * SECOND;
/// How long plans get to end once the faults have stopped. The slowest poll is ten minutes.
const PATIENCE: Millis = 3600 * SECOND;
const MOST_EVENTS: u64 = 100_000;

/// A change to it has the cluster's own key, which every worker listens for.
static BELL: LazyLock<Object> = LazyLock::new(|| Claim { meta: named(NAME), ..Claim::default() }.into());

/// It is polled by hand whenever its process is due, so nothing needs a waker.
struct Task {
    process: Process,
    future: Pin<Box<dyn Future<Output = ()>>>,
    /// What its caller sends again if it crashes.
    call: Option<Call>,
}

pub struct History {
    world: Rc<RefCell<World>>,
    tasks: Vec<Task>,
    /// When further requests come.
    requests: Vec<Millis>,
    /// When a replica applies the growth policy.
    passes: Vec<Millis>,
    calm: Millis,
    is_scripted: bool,
    /// How much of the log the actors have been told of.
    announced: usize,
    events: u64,
}

#[derive(Clone, Copy)]
enum Event {
    Call(usize),
    Task(usize),
    Actor(usize),
    Landing(usize),
    LateRecord(usize),
    Lease(usize),
    Request(usize),
    Pass(usize),
    Calm,
}

impl History {
    pub fn random(seed: u64, tracing: bool) -> Self {
        let mut rng = Rng::with_seed(seed);
        let (setup, odds) = (Setup::random(&mut rng), Odds::random(&mut rng));
        Self::with_requests(rng, setup, odds, tracing)
    }

    /// A history in which the only people are callers and a source, which syncs often.
    pub fn synced(seed: u64, operator: Option<Operator>, tracing: bool) -> Self {
        let mut rng = Rng::with_seed(seed);
        let (replicas, deletes_claims) = (rng.u32(1..=2), rng.bool());
        let odds = Odds { meddling: rng.u32(20..200), ..Odds::random(&mut rng) };
        let history = Self::with_requests(
            rng,
            Setup { operator, replicas, deletes_claims, ..Setup::PLAIN },
            odds,
            tracing,
        );
        history.world().source = Some(Default::default());
        history
    }

    fn with_requests(mut rng: Rng, setup: Setup, odds: Odds, tracing: bool) -> Self {
        let mut requests = vec![START];
        for _ in 0..rng.u8(0..3) {
            let within = [50, 2 * SECOND, 30 * SECOND][rng.usize(..3)];
            requests.push(START + rng.i64(0..within));
        }
        let calm = START + rng.i64(SECOND..90 * SECOND);
        Self::of(World::new(rng, setup, odds, tracing), requests, calm)
    }

    /// The same with a policy, and in half of the histories without the first caller.
    pub fn with_policy(seed: u64, tracing: bool) -> Self {
        let (mut history, mut rng) = (Self::random(seed, tracing), Rng::with_seed(!seed));
        if rng.bool() {
            history.requests.clear();
        }
        // The last come after EBS would take another modification.
        for (from, within) in [(0, 50), (0, 2 * SECOND), (0, 90 * SECOND), (2400 * SECOND, 50)] {
            history.passes.extend([(); 3].map(|()| START + from + rng.i64(0..within)));
        }
        history
    }

    /// A history in which nothing happens but what a test does.
    pub fn scripted(setup: Setup) -> Self {
        Self::of(World::new(Rng::with_seed(0), setup, Odds::default(), true), Vec::new(), NEVER)
    }

    fn of(mut world: World, requests: Vec<Millis>, calm: Millis) -> Self {
        world.advance(START);
        let announced = world.api.log.len();
        Self {
            world: Rc::new(RefCell::new(world)),
            tasks: Vec::new(),
            requests,
            passes: Vec::new(),
            calm,
            is_scripted: calm == NEVER,
            announced,
            events: 0,
        }
    }

    pub fn world(&self) -> RefMut<'_, World> {
        self.world.borrow_mut()
    }

    /// The engine's four sides, for a test to call itself.
    pub fn process(&self) -> Process {
        Process::start(&self.world, Role::Scripted)
    }

    /// Freezes every worker.
    pub fn freeze(&self, time: Millis) {
        let until = self.world().now + time;
        self.tasks.iter().for_each(|task| task.process.frozen_until.set(until));
    }

    /// Kills every worker.
    pub fn crash(&mut self) {
        self.tasks.clear();
    }

    pub fn run_until(&mut self, holds: impl Fn(&World) -> bool) {
        while !holds(&self.world()) {
            assert!(self.step(NEVER), "the history came to rest first");
        }
    }

    /// Runs until a worker has decided on this write, and has yet to send it.
    pub fn run_up_to(&mut self, write: &'static str) {
        self.world().about_to = None;
        self.run_until(|world| world.about_to == Some(write));
    }

    /// Runs to the end, and gives the paths it took and the number of events.
    pub fn finish(&mut self) -> (BTreeSet<Path>, u64) {
        let mut limit = if self.calm == NEVER { self.world().now } else { self.calm };
        loop {
            limit += PATIENCE;
            while self.step(limit) {}
            if !self.world().resolve_conflict() {
                break;
            }
        }
        let mut world = self.world();
        if let Some((index, plan)) = world.store.active().next() {
            panic!("plan {index} never ends: {:?} {:?}", plan.progress.waiting, plan.progress.owner);
        }
        world.check_rest();
        (std::mem::take(&mut world.paths), self.events)
    }

    fn next_event(&self) -> (Millis, Event) {
        let world = self.world();
        let mut next = (self.calm, Event::Calm);
        let mut offer = |time: Millis, event| {
            if time < next.0 {
                next = (time, event);
            }
        };
        world.calls.iter().enumerate().for_each(|(index, (time, _))| offer(*time, Event::Call(index)));
        self.tasks.iter().enumerate().for_each(|(index, task)| offer(task.process.due(), Event::Task(index)));
        world.due.iter().enumerate().for_each(|(index, time)| offer(*time, Event::Actor(index)));
        world.flights.iter().enumerate().for_each(|(index, (time, _))| offer(*time, Event::Landing(index)));
        world
            .late_records
            .iter()
            .enumerate()
            .for_each(|(index, (time, _))| offer(*time, Event::LateRecord(index)));
        self.requests.iter().enumerate().for_each(|(index, time)| offer(*time, Event::Request(index)));
        self.passes.iter().enumerate().for_each(|(index, time)| offer(*time, Event::Pass(index)));
        for (index, row) in world.store.rows.iter().enumerate() {
            offer(row.due.max(world.store.down_until), Event::Lease(index));
        }
        next
    }

    /// Lets the next thing happen, if there is one before `limit`.
    fn step(&mut self, limit: Millis) -> bool {
        self.announce();
        let (time, event) = self.next_event();
        if time >= limit {
            return false;
        }
        self.events += 1;
        assert!(self.events < MOST_EVENTS, "the history never comes to rest");
        let mut world = self.world.borrow_mut();
        world.advance(time);
        let now = world.now;
        match event {
            Event::Call(index) => {
                let (_, call) = world.calls.swap_remove(index);
                let takes_no_time = self.is_scripted && world.slow_rivals.is_none();
                drop(world);
                let process =
                    Process::start(&self.world, if takes_no_time { Role::Scripted } else { Role::Intake });
                self.poll(Task { future: Box::pin(process.clone().answer(call)), process, call: Some(call) });
            }
            Event::Task(index) => {
                drop(world);
                let task = self.tasks.swap_remove(index);
                self.poll(task);
            }
            Event::Actor(index) => {
                world.due[index] = NEVER;
                world.reconcile(ACTORS[index]);
                if matches!(ACTORS[index], Actor::Watches) && !self.tasks.is_empty() {
                    world.changes.note(NAMESPACE, &BELL);
                    self.tasks.iter().for_each(|task| task.process.alarm.set(now));
                }
            }
            Event::Landing(index) => {
                let (_, write) = world.flights.swap_remove(index);
                world.land_late(&write);
            }
            Event::LateRecord(index) => {
                let (_, arrive) = world.late_records.swap_remove(index);
                arrive(&mut world);
            }
            Event::Lease(index) => {
                let (lease, plan) = world.store.lease(index, LEASE, now);
                drop(world);
                let process = Process::start(&self.world, Role::Worker(index));
                self.tasks.push(Task {
                    future: Box::pin(process.clone().work(lease, plan)),
                    process,
                    call: None,
                });
            }
            Event::Request(index) => {
                self.requests.swap_remove(index);
                world.random_request();
            }
            Event::Pass(index) => {
                self.passes.swap_remove(index);
                drop(world);
                let process = Process::start(&self.world, Role::Intake);
                self.poll(Task { future: Box::pin(process.clone().apply_policy()), process, call: None });
            }
            Event::Calm => {
                self.calm = NEVER;
                world.calm();
            }
        }
        true
    }

    fn poll(&mut self, mut task: Task) {
        task.process.alarm.set(NEVER);
        if task.future.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_ready() {
            return;
        }
        if task.process.frozen_until.get() != NEVER {
            self.tasks.push(task);
        } else if let Some(call) = task.call {
            self.world().call_again(call);
        }
    }

    fn announce(&mut self) {
        let mut world = self.world.borrow_mut();
        if self.announced < world.api.log.len() {
            for change in &world.api.log[self.announced..] {
                trace!(world, "    {}", change.summary());
            }
            self.announced = world.api.log.len();
            world.stir();
        }
    }
}
