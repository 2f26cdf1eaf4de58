//! The worker pool: lease a plan, observe, ask [`crate::resize::step`] what to do, do it, record it.
//!
//! Recovery is that same loop. Replicas are equal, and a plan that waits holds no worker.

mod drive;
mod observe;
mod tenure;

use std::{collections::HashMap, panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures::FutureExt;
use jiff::{SignedDuration, Timestamp};
use tokio::{task::JoinSet, time::sleep};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

pub use self::observe::describe;
use crate::{
    ebs::Ebs,
    kubernetes::Kubernetes,
    resize::{plan::Waiting, reason::Blocker},
    store::{Leased, Reach, Store},
    telemetry,
};

/// How long plans get to reach a stopping point after a signal.
const GRACE: Duration = Duration::from_secs(20);
/// The least time between two statements that wake plans.
const WAKE_DEBOUNCE: Duration = Duration::from_millis(10);

/// How many connections to Postgres a pool of this size gets. A worker spends most of its time elsewhere.
pub fn connections(workers: u16) -> u32 {
    u32::from(workers).div_ceil(4) + 4
}

pub struct Pool {
    pub store: Store,
    pub kubernetes: Arc<Kubernetes>,
    pub ebs: Option<Ebs>,
    pub reach: Reach,
    pub workers: usize,
    pub lease: Duration,
    pub ebs_settle: SignedDuration,
    pub stop: CancellationToken,
}

impl Pool {
    /// Returns once it has been told to stop and has handed its plans back.
    pub async fn run(self: Arc<Self>) {
        let mut tasks = JoinSet::new();
        let work = async {
            self.kubernetes.cache.filled().await;
            tokio::join!(self.dispatch(&mut tasks), self.wake());
        };
        self.stop.run_until_cancelled(work).await;
        if tokio::time::timeout(GRACE, tasks.join_all()).await.is_err() {
            tracing::warn!("some plans were not handed back; they go on when their leases run out");
        }
        self.store.tell_others_of_work().await;
    }

    async fn dispatch(self: &Arc<Self>, tasks: &mut JoinSet<()>) {
        let mut signal = self.store.signals.work.subscribe();
        let mut running = HashMap::new();
        // Covers a lost signal, and a lease that a replica took and then died with.
        let poll = (self.lease / 2).min(Duration::from_secs(2));
        loop {
            while let Some(ended) = tasks.try_join_next_with_id() {
                running.remove(&ended.map_or_else(|error| error.id(), |(id, ())| id));
            }
            signal.mark_unchanged();
            let free = self.workers.saturating_sub(running.len());
            let mut rest = poll;
            if free > 0 {
                let ids: Vec<_> = running.values().copied().collect();
                match self.store.lease(&self.reach, &ids, free, self.lease).await {
                    Ok(leased) if leased.is_empty() => {
                        let due = self.store.next_due(&self.reach, &ids).await.ok().flatten();
                        rest = due.map_or(poll, |due| due.clamp(Duration::from_millis(5), poll));
                    }
                    Ok(leased) => {
                        for leased in leased {
                            let id = leased.lease.id;
                            running.insert(tasks.spawn(self.clone().work_on(leased)).id(), id);
                        }
                        self.store.signals.change.raise();
                        continue;
                    }
                    Err(error) => tracing::warn!(%error, "cannot lease plans"),
                }
            }
            tokio::select! {
                Some(ended) = tasks.join_next_with_id() => drop(running.remove(&ended.map_or_else(|error| error.id(), |(id, ())| id))),
                _ = signal.changed(), if free > 0 => {}
                () = sleep(rest) => {}
            }
        }
    }

    async fn work_on(self: Arc<Self>, Leased { lease, plan, traceparent }: Leased) {
        let span = tracing::info_span!(parent: None, "plan", plan_id = %lease.id, epoch = lease.epoch);
        if let Some(traceparent) = &traceparent {
            telemetry::continue_trace(&span, traceparent);
        }
        let work = async {
            let problem = match plan {
                Ok(plan) => match AssertUnwindSafe(drive::run(&self, lease, plan)).catch_unwind().await {
                    Ok(()) => return,
                    Err(_) => "a worker panicked on this plan".to_owned(),
                },
                Err(error) => format!("this release cannot read the stored plan ({error})"),
            };
            tracing::error!(problem, "setting a plan aside");
            let message = format!(
                "{problem}; it is tried again every minute. Please report this with the server's log"
            );
            let waiting =
                Waiting { reason: Blocker::InternalError, message, since: Timestamp::now(), until: None };
            if let Err(error) = self.store.set_aside(lease, &waiting, Duration::from_secs(60)).await {
                tracing::warn!(%error, "cannot set the plan aside");
            }
        };
        work.instrument(span).await;
    }

    /// Turns changes in Kubernetes into due plans.
    async fn wake(&self) {
        // No watch saw what happened before this process started.
        let mut keys = None;
        loop {
            while let Err(error) = self.store.wake(keys.as_deref()).await {
                tracing::warn!(%error, "cannot wake plans");
                sleep(Duration::from_secs(1)).await;
            }
            sleep(WAKE_DEBOUNCE).await;
            keys = Some(self.kubernetes.cache.changes().await);
        }
    }
}
