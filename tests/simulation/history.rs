//! One history: what happens next, and the run from the first request until all is at rest.

use std::{
    cell::{RefCell, RefMut},
    collections::BTreeSet,
    pin::Pin,
    rc::Rc,
    task::{Context, Waker},
};

use fastrand::Rng;

use super::{
    setup::Setup,
    worker,
    world::{ACTORS, Millis, NEVER, Odds, Path, SECOND, World},
};

/// The cluster is made at time zero, and is this old when the first request comes.
const START: Millis = 60 * SECOND;
/// How long plans get to end once the faults have stopped. The slowest poll is ten minutes.
const PATIENCE: Millis = 3600 * SECOND;
const MOST_EVENTS: u64 = 100_000;

type Task = Pin<Box<dyn Future<Output = ()>>>;

pub struct History {
    world: Rc<RefCell<World>>,
    /// Each worker, with when it goes on.
    workers: Vec<(Millis, Task)>,
    /// When further requests come.
    requests: Vec<Millis>,
    calm: Millis,
    /// How much of the log the actors have been told of.
    announced: usize,
    events: u64,
}

#[derive(Clone, Copy)]
enum Event {
    Worker(usize),
    Actor(usize),
    Landing(usize),
    Lease(usize),
    Request(usize),
    Calm,
}

impl History {
    pub fn random(seed: u64, tracing: bool) -> Self {
        let mut rng = Rng::with_seed(seed);
        let (setup, odds) = (Setup::random(&mut rng), Odds::random(&mut rng));
        let mut requests = vec![START];
        for _ in 0..rng.u8(0..3) {
            let within = [50, 2 * SECOND, 30 * SECOND][rng.usize(..3)];
            requests.push(START + rng.i64(0..within));
        }
        let calm = START + rng.i64(SECOND..90 * SECOND);
        Self::of(World::new(rng, setup, odds, tracing), requests, calm)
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
            workers: Vec::new(),
            requests,
            calm,
            announced,
            events: 0,
        }
    }

    pub fn world(&self) -> RefMut<'_, World> {
        self.world.borrow_mut()
    }

    /// Kills every worker.
    pub fn crash(&mut self) {
        self.workers.clear();
    }

    pub fn run_until(&mut self, holds: impl Fn(&World) -> bool) {
        while !holds(&self.world()) {
            assert!(self.step(NEVER), "the history came to rest first");
        }
    }

    /// Runs until a worker has decided on this write, and has yet to store or send it.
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
        self.workers.iter().enumerate().for_each(|(index, (time, _))| offer(*time, Event::Worker(index)));
        world.due.iter().enumerate().for_each(|(index, time)| offer(*time, Event::Actor(index)));
        world.flights.iter().enumerate().for_each(|(index, (time, _))| offer(*time, Event::Landing(index)));
        self.requests.iter().enumerate().for_each(|(index, time)| offer(*time, Event::Request(index)));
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
            Event::Worker(index) => {
                drop(world);
                let (_, mut task) = self.workers.swap_remove(index);
                let pending = task.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending();
                let resume = self.world().resume;
                if pending && resume != NEVER {
                    self.workers.push((resume, task));
                }
            }
            Event::Actor(index) => {
                world.due[index] = NEVER;
                world.reconcile(ACTORS[index]);
            }
            Event::Landing(index) => {
                let (_, write) = world.flights.swap_remove(index);
                world.land_late(&write);
            }
            Event::Lease(index) => {
                let (lease, plan) = world.store.lease(index, now);
                self.workers.push((now, Box::pin(worker::run(self.world.clone(), lease, plan))));
            }
            Event::Request(index) => {
                self.requests.swap_remove(index);
                world.random_request();
            }
            Event::Calm => {
                self.calm = NEVER;
                world.calm();
            }
        }
        true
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
