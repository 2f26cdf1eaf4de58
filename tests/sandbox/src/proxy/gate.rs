//! The record of writes, and the traps that hold them for a test.

use std::{fmt, ops::Deref, sync::Arc};

use parking_lot::Mutex;
use serde_json::Value;
use tokio::{
    sync::{mpsc, oneshot},
    time::timeout,
};

use crate::PATIENCE;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum System {
    Kubernetes,
    Ec2,
    Postgres,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Pending,
    Applied,
    /// The system said no, or the proxy did not pass it on.
    NotApplied,
}

/// Prints `VERB OBJECT`: `patch persistentvolumeclaims/data-db-0`, `patch statefulsets/db/status`,
/// `create events/ResizeStarted`, `ModifyVolume vol-…`, `UPDATE plans.state`, `COMMIT transaction`.
#[derive(Clone, Debug)]
pub struct Write {
    pub system: System,
    pub verb: String,
    pub object: String,
    /// What was sent to Kubernetes or EC2. For a statement, an array of its flags, keywords and nulls.
    pub body: Value,
    /// Its place in [`super::Proxy::writes`].
    pub index: usize,
    pub outcome: Outcome,
}

impl Write {
    pub(super) fn new(system: System, verb: &str, object: &str, body: Value) -> Self {
        Self { system, verb: verb.into(), object: object.into(), body, index: 0, outcome: Outcome::Pending }
    }
}

impl fmt::Display for Write {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", self.verb, self.object)
    }
}

/// Holds every write that fits, until it is dropped.
pub struct Trap {
    what: String,
    caught: mpsc::UnboundedReceiver<Held>,
}

impl Trap {
    /// Waits for the first write, and lets all later ones pass.
    pub async fn caught(mut self) -> Held {
        self.next().await
    }

    pub async fn next(&mut self) -> Held {
        let held = timeout(PATIENCE, self.caught.recv()).await.ok().flatten();
        held.unwrap_or_else(|| panic!("gave up waiting for {}", self.what))
    }
}

/// A write that has not taken effect. Dropping it lets it go on, even if its sender has died meanwhile.
pub struct Held {
    write: Write,
    order: oneshot::Sender<Order>,
}

impl Deref for Held {
    type Target = Write;

    fn deref(&self) -> &Write {
        &self.write
    }
}

impl Held {
    /// Lets it go on, waits for the answer, and says whether it was applied.
    pub async fn release(self) -> bool {
        self.deliver().await.applied
    }

    /// Lets it go on, and holds the reply.
    pub async fn deliver(self) -> Answered {
        let (report, answered) = oneshot::channel();
        let _ = self.order.send(Order::Deliver(Some(report)));
        let answered = timeout(PATIENCE, answered).await.ok().and_then(Result::ok);
        answered.unwrap_or_else(|| panic!("{} got no answer", self.write))
    }

    /// Answers with an internal error, and applies nothing.
    pub fn fail(self) {
        let _ = self.order.send(Order::Fail);
    }

    /// Closes the connection, and applies nothing.
    pub fn discard(self) {
        let _ = self.order.send(Order::Discard);
    }
}

/// A reply that the service has not seen. Dropping it passes it on.
pub struct Answered {
    pub applied: bool,
    lose: oneshot::Sender<()>,
}

impl Answered {
    /// Closes the connection in place of the reply.
    pub fn lose(self) {
        let _ = self.lose.send(());
    }
}

enum Order {
    Deliver(Option<oneshot::Sender<Answered>>),
    Fail,
    Discard,
}

pub(super) enum Verdict {
    Deliver(Passage),
    Fail,
    Discard,
}

/// A write on its way.
pub(super) struct Passage {
    gate: Arc<Gate>,
    index: usize,
    report: Option<oneshot::Sender<Answered>>,
}

impl Passage {
    /// Says whether the reply may go back to the service.
    pub async fn answered(self, applied: bool) -> bool {
        self.gate.settle(self.index, applied);
        let Some(report) = self.report else { return true };
        let (lose, lost) = oneshot::channel();
        drop(report.send(Answered { applied, lose }));
        lost.await.is_err()
    }
}

struct Snare {
    unsent: bool,
    fits: Box<dyn Fn(&Write) -> bool + Send>,
    caught: mpsc::UnboundedSender<Held>,
}

#[derive(Default)]
pub(super) struct Gate {
    writes: Mutex<Vec<Write>>,
    snares: Mutex<Vec<Snare>>,
}

impl Gate {
    pub fn writes(&self) -> Vec<Write> {
        self.writes.lock().clone()
    }

    pub fn trap(&self, what: &str, unsent: bool, fits: impl Fn(&Write) -> bool + Send + 'static) -> Trap {
        let (sender, caught) = mpsc::unbounded_channel();
        self.snares.lock().push(Snare { unsent, fits: Box::new(fits), caught: sender });
        Trap { what: what.into(), caught }
    }

    /// Records a write and waits until its fate is decided.
    pub async fn admit(self: &Arc<Self>, write: Write) -> Verdict {
        self.decide(write, false).await
    }

    /// The same for a statement that Postgres has not seen, if a trap wants it so early.
    pub async fn admit_unsent(self: &Arc<Self>, write: &Write) -> Option<Verdict> {
        self.snare(write, true)?;
        Some(self.decide(write.clone(), true).await)
    }

    fn snare(&self, write: &Write, unsent: bool) -> Option<mpsc::UnboundedSender<Held>> {
        let mut snares = self.snares.lock();
        snares.retain(|snare| !snare.caught.is_closed());
        let snare = snares.iter().find(|snare| snare.unsent == unsent && (snare.fits)(write))?;
        Some(snare.caught.clone())
    }

    async fn decide(self: &Arc<Self>, mut write: Write, unsent: bool) -> Verdict {
        let index = {
            let mut writes = self.writes.lock();
            write.index = writes.len();
            writes.push(write.clone());
            write.index
        };
        let (order, ordered) = oneshot::channel();
        drop(self.snare(&write, unsent).map(move |caught| caught.send(Held { write, order })));
        let verdict = match ordered.await.unwrap_or(Order::Deliver(None)) {
            Order::Deliver(report) => return Verdict::Deliver(Passage { gate: self.clone(), index, report }),
            Order::Fail => Verdict::Fail,
            Order::Discard => Verdict::Discard,
        };
        self.settle(index, false);
        verdict
    }

    fn settle(&self, index: usize, applied: bool) {
        self.writes.lock()[index].outcome = if applied { Outcome::Applied } else { Outcome::NotApplied };
    }
}
