//! Leases due plans and gives each to a task of its own.

use std::{collections::HashMap, panic::AssertUnwindSafe, time::Duration};

use futures::FutureExt;
use jiff::Timestamp;
use tokio::{task::JoinSet, time::sleep};
use tracing::Instrument;

use crate::{
    resize::{
        plan::{Plan, Waiting},
        reason::Blocker,
    },
    store::{Lease, Leased, Opaque, Reach, Store},
    telemetry,
};

pub struct Dispatcher<'a> {
    pub store: &'a Store,
    pub reach: &'a Reach,
    pub workers: usize,
    pub lease: Duration,
}

impl Dispatcher<'_> {
    /// Keeps the workers busy for as long as it is polled. Those at work then stay in `tasks`.
    pub async fn run<F>(&self, tasks: &mut JoinSet<()>, work: impl Fn(Lease, Plan) -> F)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let mut signal = self.store.signals.work.subscribe();
        let mut running = HashMap::<_, Lease>::new();
        // A burst runs here with workers to spare, so it is the burst's window that holds the rest back.
        let mut has_wave = false;
        // Covers a lost signal, and a lease that a replica took and then died with.
        let poll = (self.lease / 2).min(Duration::from_secs(2));
        loop {
            while let Some(ended) = tasks.try_join_next_with_id() {
                running.remove(&ended.map_or_else(|error| error.id(), |(id, ())| id));
            }
            if has_wave && !running.values().any(|lease| lease.in_burst) {
                // Only this replica knows that the wave is over, and would otherwise take every next one.
                self.store.tell_others_of_work().await;
            }
            has_wave = false;
            signal.mark_unchanged();
            let free = self.workers.saturating_sub(running.len()).min(Store::MOST_LEASED_AT_ONCE);
            let mut rest = poll;
            if free > 0 {
                let mut ids: Vec<_> = running.values().map(|lease| lease.id).collect();
                match self.store.lease(self.reach, &ids, free, self.lease).await {
                    Ok(leased) => {
                        let count = leased.len();
                        for Leased { lease, plan, traceparent } in leased {
                            let span = span(lease, traceparent.as_deref());
                            let work = plan.map(|plan| Box::pin(work(lease, plan)));
                            let task = tasks.spawn(contain(self.store.clone(), lease, work).instrument(span));
                            running.insert(task.id(), lease);
                            ids.push(lease.id);
                        }
                        if count > 0 {
                            self.store.signals.change.raise();
                        }
                        if count == free {
                            continue;
                        }
                        has_wave = running.values().any(|lease| lease.in_burst);
                        let due = self.store.next_due(self.reach, &ids).await.ok().flatten();
                        rest = due.map_or(poll, |due| due.clamp(Duration::from_millis(5), poll));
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
}

fn span(lease: Lease, traceparent: Option<&str>) -> tracing::Span {
    let span = tracing::info_span!(parent: None, "plan", plan_id = %lease.id, epoch = lease.epoch);
    if let Some(traceparent) = traceparent {
        telemetry::continue_trace(&span, traceparent);
    }
    span
}

/// Sets aside a plan that cannot be read or whose worker panics, so that it starves no other.
async fn contain(store: Store, lease: Lease, work: Result<impl Future<Output = ()>, Opaque>) {
    let problem = match work {
        Ok(work) => match AssertUnwindSafe(work).catch_unwind().await {
            Ok(()) => return,
            Err(_) => "a worker panicked on this plan".to_owned(),
        },
        Err(opaque) => opaque.to_string(),
    };
    tracing::error!(problem, "setting a plan aside");
    let message =
        format!("{problem}; it is tried again every minute. Please report this with the server's log");
    let waiting = Waiting { reason: Blocker::InternalError, message, since: Timestamp::now(), until: None };
    if let Err(error) = store.set_aside(lease, &waiting, Duration::from_secs(60)).await {
        tracing::warn!(%error, "cannot set the plan aside");
    }
}
