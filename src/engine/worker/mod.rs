//! The worker pool: lease a plan, observe, ask [`crate::resize::step`] what to do, do it, record it.
//!
//! Recovery is that same loop. Replicas are equal, and a plan that waits holds no worker.

mod dispatch;
mod drive;
mod observe;
mod tenure;
#[cfg(test)]
mod tests;

use std::{sync::Arc, time::Duration};

use jiff::SignedDuration;
use tokio::{sync::Semaphore, task::JoinSet, time::sleep};
use tokio_util::sync::CancellationToken;

use self::dispatch::Dispatcher;
use super::{Live, outside::Outside};
use crate::store::Reach;

/// How long plans get to reach a stopping point after a signal.
const GRACE: Duration = Duration::from_secs(20);
/// The least time between two statements that wake plans.
const WAKE_DEBOUNCE: Duration = Duration::from_millis(100);

/// How many connections to Postgres a pool of this size gets. A worker spends most of its time elsewhere.
pub fn connections(workers: u16) -> u32 {
    u32::from(workers).div_ceil(4) + 4
}

pub struct Pool<O: Outside = Live> {
    pub store: O::Store,
    pub kubernetes: Arc<O::Kubernetes>,
    pub ebs: Option<O::Disks>,
    pub clock: O::Clock,
    pub reach: Reach,
    /// A permit for each worker that has no plan.
    pub idle_workers: Semaphore,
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
            let dispatcher = Dispatcher {
                store: &self.store,
                reach: &self.reach,
                workers: self.idle_workers.available_permits(),
                lease: self.lease,
            };
            let drive = |lease, plan| {
                let pool = self.clone();
                async move { pool.drive(lease, plan).await }
            };
            tokio::join!(dispatcher.run(&mut tasks, drive), self.wake());
        };
        self.stop.run_until_cancelled(work).await;
        if tokio::time::timeout(GRACE, tasks.join_all()).await.is_err() {
            tracing::warn!("some plans were not handed back; they go on when their leases run out");
        }
        self.store.tell_others_of_work().await;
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
            keys = Some(self.kubernetes.cache.changes.batch().await);
        }
    }
}
