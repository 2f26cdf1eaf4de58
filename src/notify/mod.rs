//! Telling people: Events, and a webhook fed from an outbox in Postgres.
//!
//! News is stored in the same transaction as what it reports, and Postgres decides which replica tells it.
//! Nothing here is awaited by a plan, and it has database connections of its own.

mod args;
mod delivery;
mod receiver;
#[cfg(test)]
mod tests;
mod wording;

use std::{sync::Arc, time::Duration};

use serde_json::{Value, json};
use tokio::{
    sync::{Mutex, mpsc},
    time::sleep,
};

pub use self::args::NotifyArgs;
use self::{receiver::Receiver, wording::Topic};
use crate::{
    kubernetes::{Event, Kubernetes},
    resize::{
        cluster::{ClusterRef, VolumeRef},
        reason::plain,
    },
    store::{self, Present, Repeats, Store},
    telemetry::{self, Delivery},
};

const REPEATS: Repeats =
    Repeats { quiet_for: Duration::from_hours(6), remind_after: Duration::from_hours(24) };
/// The bounds of the outbox while the receiver is away.
const KEPT: Duration = Duration::from_hours(24);
const MOST_QUEUED: i64 = 50_000;
const SWEEP_INTERVAL: Duration = Duration::from_secs(30);
/// Events are a courtesy, so a flood of them is paced, and what does not fit is left out.
const EVENT_INTERVAL: Duration = Duration::from_millis(100);
const MOST_EVENTS: usize = 10_000;

/// Something that may let a volume fill although it has a policy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Condition {
    NearCap,
    /// A cap, a quota or a budget leaves no room.
    AtCap,
    /// Growth is due, and the checks refuse it.
    Blocked,
    NoFigures,
}

#[derive(Clone, Debug)]
pub struct Finding {
    pub volume: VolumeRef,
    pub condition: Condition,
    /// Such as `GrowthPolicy shop/databases`.
    pub policy: String,
    /// A sentence with the figures, and what to do.
    pub message: String,
}

pub struct Notifier {
    store: Store,
    kubernetes: Arc<Kubernetes>,
    receiver: Option<Receiver>,
    patience: Duration,
    events: mpsc::Sender<Event>,
    unwritten_events: Mutex<mpsc::Receiver<Event>>,
}

impl Notifier {
    /// Call it before any worker starts: the end of a plan is queued only once this has returned.
    pub async fn new(args: &NotifyArgs, store: &Store, kubernetes: Arc<Kubernetes>) -> anyhow::Result<Self> {
        let (store, receiver) = (store.with_own_pool(2), Receiver::new(args)?);
        while receiver.is_some()
            && let Err(error) = store.open_outbox().await
        {
            anyhow::ensure!(error.is_passing(), "{error}");
            tracing::warn!(%error, "waiting for Postgres");
            sleep(Duration::from_secs(1)).await;
        }
        let (events, unwritten) = mpsc::channel(MOST_EVENTS);
        Ok(Self {
            store,
            kubernetes,
            receiver,
            patience: args.notify_after,
            events,
            unwritten_events: unwritten.into(),
        })
    }

    /// Takes everything that one whole pass found in this replica's namespaces. What is absent has cleared.
    pub async fn report(&self, findings: &[Finding]) {
        let present: Vec<_> = findings.iter().map(|finding| self.present(finding)).collect();
        match self.store.record_conditions(&present, &self.kubernetes.namespaces, REPEATS).await {
            Ok(told) => {
                for (topic, facts) in told {
                    topic.parse().into_iter().for_each(|topic| self.queue_event(topic, &facts));
                }
            }
            Err(error) => tracing::warn!(%error, "the next pass reports the volumes' conditions"),
        }
    }

    fn present(&self, Finding { volume, condition, policy, message }: &Finding) -> Present {
        // Figures go missing whenever a pod moves or Prometheus restarts.
        let (topic, patience) = match condition {
            Condition::NearCap => (Topic::NearCap, Duration::ZERO),
            Condition::AtCap => (Topic::AtCap, Duration::ZERO),
            Condition::Blocked => (Topic::Blocked, Duration::ZERO),
            Condition::NoFigures => (Topic::NoFigures, self.patience),
        };
        let ClusterRef { namespace, name, kind, group } = &volume.cluster;
        let facts = json!({
            "namespace": namespace, "cluster": name, "kind": kind, "group": group, "volume": plain(&volume.volume),
            "policy": plain(policy), "cause": {"reason": topic.reason(), "message": plain(message)},
        });
        Present { condition: topic.into(), patience: patience.as_secs(), facts }
    }

    fn queue_event(&self, topic: Topic, facts: &Value) {
        let text = |key: &str| facts[key].as_str().unwrap_or_default();
        let event = Event {
            about: ClusterRef::new(text("namespace"), text("cluster"), text("kind"), text("group")),
            name: format!("headroom-{}", uuid::Uuid::new_v4()),
            is_warning: true,
            reason: topic.event_reason(),
            message: wording::sentence(topic, facts),
        };
        self.events.try_send(event).ok();
    }

    /// Works for as long as it is polled.
    pub async fn run(self: Arc<Self>) {
        let deliver = async {
            if let Some(receiver) = &self.receiver {
                delivery::run(&self.store, receiver).await;
            }
        };
        let sweep = async {
            loop {
                sleep(SWEEP_INTERVAL.min(self.patience)).await;
                if let Err(error) = self.sweep().await {
                    tracing::warn!(%error, "cannot look for slow plans and old notifications");
                }
            }
        };
        let write_events = async {
            self.kubernetes.cache.filled().await;
            let mut events = self.unwritten_events.lock().await;
            while let Some(event) = events.recv().await {
                self.kubernetes.write_event(event).await;
                sleep(EVENT_INTERVAL).await;
            }
        };
        tokio::join!(deliver, sweep, write_events);
    }

    async fn sweep(&self) -> Result<(), store::Error> {
        if self.receiver.is_some() {
            self.store.open_outbox().await?;
        }
        for facts in self.store.note_slow_plans(self.patience, &self.kubernetes.namespaces).await? {
            self.queue_event(Topic::Waiting, &facts);
        }
        let dropped = self.store.trim_outbox(KEPT, MOST_QUEUED).await?;
        if dropped > 0 && self.receiver.is_some() {
            tracing::error!(dropped, "gave up on notifications that the receiver never took");
            telemetry::count_notifications(Delivery::Dropped, dropped);
        }
        Ok(())
    }
}
