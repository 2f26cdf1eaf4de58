//! Everything outside the core, with the clock and the dice.

use std::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
    sync::Arc,
    time::Duration,
};

use fastrand::Rng;
use jiff::Timestamp;

use super::{
    api::Api,
    cache::Cache,
    callers::Call,
    ebs::Ebs,
    promises::Facts,
    setup::Setup,
    store::{LateRecord, Store},
    syncs::Source,
    writes::{Admission, Write},
};
use crate::{
    kubernetes::Changes,
    resize::{
        objects::StatefulSet,
        plan::State,
        reason::{Blocker, Failure, Notice},
    },
};

pub type Millis = i64;

pub const SECOND: Millis = 1000;
pub const NEVER: Millis = Millis::MAX;

pub fn timestamp(time: Millis) -> Timestamp {
    Timestamp::from_millisecond(time).unwrap()
}

pub fn millis(time: Duration) -> Millis {
    time.as_millis() as Millis
}

/// Something that a history came across.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Path {
    Wrote(&'static str),
    Met(&'static str),
    Waited(Blocker),
    Failed(Failure),
    Noticed(Notice),
    Ended(&'static str),
}

impl Path {
    pub fn ended(state: State) -> Self {
        Self::Ended(match state {
            State::Succeeded => "succeeded",
            State::Failed => "failed",
            _ => "cancelled",
        })
    }
}

/// What acts on a change in Kubernetes, a moment later.
#[derive(Clone, Copy, Debug)]
pub enum Actor {
    Controller,
    Collector,
    Resizer,
    Kubelet,
    Operator,
    /// Makes waiting plans due.
    Watches,
}

pub const ACTORS: [Actor; 6] =
    [Actor::Controller, Actor::Collector, Actor::Resizer, Actor::Kubelet, Actor::Operator, Actor::Watches];

/// How often things go wrong, in thousandths of the chances they get.
#[derive(Clone, Copy, Debug, Default)]
pub struct Odds {
    pub crash: u32,
    pub freeze: u32,
    pub network: u32,
    pub postgres: u32,
    pub lag: u32,
    pub ebs: u32,
    pub meddling: u32,
}

impl Odds {
    /// Each history goes without some kinds of fault, so that the others can pile up.
    pub fn random(rng: &mut Rng) -> Self {
        let mut up_to = |most: u32| if rng.u8(..3) == 0 { 0 } else { rng.u32(..most) };
        Self {
            crash: up_to(30),
            freeze: up_to(12),
            network: up_to(450),
            postgres: up_to(60),
            lag: up_to(500),
            ebs: up_to(300),
            meddling: up_to(40),
        }
    }
}

pub struct World {
    pub rng: Rng,
    pub now: Millis,
    pub tracing: bool,
    pub setup: Setup,
    pub odds: Odds,
    pub api: Api,
    pub admission: Admission,
    pub ebs: Ebs,
    pub store: Store,
    pub caches: [Cache; 2],
    /// Tells the workers that stay with a plan of a change.
    pub changes: Rc<Changes>,
    /// Requests that are on their way, and when they arrive.
    pub calls: Vec<(Millis, Call)>,
    /// Every StatefulSet that a worker has been about to save.
    pub successors: Vec<Arc<StatefulSet>>,
    /// Writes whose sender has given up on them, and when they land.
    pub flights: Vec<(Millis, Write)>,
    pub late_records: Vec<(Millis, LateRecord)>,
    /// When each actor next looks, and until when it is down.
    pub due: [Millis; ACTORS.len()],
    pub down_until: [Millis; ACTORS.len()],
    /// When each pod got its owner, by UID.
    pub owned_since: BTreeMap<String, Millis>,
    pub facts: Facts,
    /// Set where the webhook is at work, and a source syncs.
    pub source: Option<Source>,
    pub paths: BTreeSet<Path>,
    /// The write that a worker has just decided on and not yet sent.
    pub about_to: Option<&'static str>,
    /// Makes the next live look take so long between its two reads.
    pub slow_look: Option<Millis>,
    /// Makes the next request take so long between its look and its read of the active plans.
    pub slow_rivals: Option<Millis>,
    /// Makes the next write with this name, or with `record` the next one of a plan, land so much later.
    pub delay: Option<(&'static str, Millis)>,
}

impl World {
    pub fn new(rng: Rng, setup: Setup, odds: Odds, tracing: bool) -> Self {
        let mut world = Self {
            rng,
            now: 0,
            tracing,
            setup,
            odds,
            api: Api::default(),
            admission: Admission::default(),
            ebs: Ebs::default(),
            store: Store::default(),
            caches: Default::default(),
            changes: Rc::default(),
            calls: Vec::new(),
            successors: Vec::new(),
            flights: Vec::new(),
            late_records: Vec::new(),
            due: [NEVER; ACTORS.len()],
            down_until: [0; ACTORS.len()],
            owned_since: BTreeMap::new(),
            facts: Facts::default(),
            source: None,
            paths: BTreeSet::new(),
            about_to: None,
            slow_look: None,
            slow_rivals: None,
            delay: None,
        };
        trace!(world, "{setup:?} {odds:?}");
        world.install();
        world
    }

    pub fn advance(&mut self, to: Millis) {
        self.now = self.now.max(to);
        self.api.now = self.now;
    }

    pub fn chance(&mut self, thousandths: u32) -> bool {
        thousandths > 0 && self.rng.u32(..1000) < thousandths
    }

    pub fn meet(&mut self, what: &'static str) {
        trace!(self, "! {what}");
        self.paths.insert(Path::Met(what));
    }

    /// Has every actor look again soon.
    pub fn stir(&mut self) {
        for index in 0..ACTORS.len() {
            if self.due[index] > self.now + 5 * SECOND {
                let most = if self.chance(self.odds.lag / 8) { 5 * SECOND } else { 60 };
                self.due[index] = self.down_until[index].max(self.now + self.rng.i64(1..most));
            }
        }
    }

    /// No fault begins from now on, and those that last are over.
    pub fn calm(&mut self) {
        trace!(self, "calm");
        (self.odds, self.admission) = Default::default();
        (self.down_until, self.store.down_until) = Default::default();
        self.stir();
    }
}
