//! A worker's hold on one plan.

use std::time::{Duration, Instant};

use backon::{ExponentialBuilder, Retryable};
use parking_lot::Mutex;
use tokio::time::sleep;

use crate::{
    resize::plan::{Cancel, Plan},
    store::{self, Lease, Recorded, Release, Store},
};

/// Why a worker lets go of a plan without recording it.
#[derive(Debug, thiserror::Error)]
pub enum Lost {
    #[error("another worker or a cancel has taken the plan")]
    Lease,
    #[error("Postgres did not confirm the lease in time")]
    Unconfirmed,
    #[error(transparent)]
    Store(#[from] store::Error),
}

pub struct Tenure<'a> {
    store: &'a Store,
    lease: Lease,
    /// By this process's clock, counted from before each renewal was sent.
    held_until: Mutex<Instant>,
    recorded: Mutex<Instant>,
}

impl<'a> Tenure<'a> {
    pub fn new(store: &'a Store, lease: Lease) -> Self {
        // Some of the lease went by on its way here.
        let now = Instant::now();
        Self { store, lease, held_until: Mutex::new(now + lease.length * 2 / 3), recorded: Mutex::new(now) }
    }

    pub fn unrecorded_for(&self) -> Duration {
        self.recorded.lock().elapsed()
    }

    /// Renews the lease for as long as it is polled. Being unable to is no reason to stop, since a
    /// deleted StatefulSet must come back even with Postgres down.
    pub async fn keep(&self) -> Lost {
        loop {
            sleep(self.lease.length / 4).await;
            if let Err(Lost::Lease) = self.renew().await {
                return Lost::Lease;
            }
        }
    }

    async fn renew(&self) -> Result<(), Lost> {
        let sent = Instant::now();
        if !self.store.renew(self.lease).await? {
            return Err(Lost::Lease);
        }
        *self.held_until.lock() = sent + self.lease.length;
        Ok(())
    }

    fn left(&self) -> Duration {
        self.held_until.lock().saturating_duration_since(Instant::now())
    }

    /// What is left of the lease. A process that was frozen finds out here that it has none.
    pub async fn ensure(&self) -> Result<Duration, Lost> {
        if self.left() < self.lease.length / 3 {
            self.renew().await?;
        }
        Some(self.left()).filter(|left| !left.is_zero()).ok_or(Lost::Unconfirmed)
    }

    /// The same by asking the database, for a call that takes no precondition. It writes only if the
    /// lease is nearly out.
    pub async fn confirm(&self) -> Result<Duration, Lost> {
        self.cancel().await?;
        self.ensure().await
    }

    /// Asks the database whether the plan has been cancelled or replaced.
    pub async fn cancel(&self) -> Result<Option<Cancel>, Lost> {
        self.store.confirm(self.lease).await?.ok_or(Lost::Lease)
    }

    pub async fn record(&self, plan: &Plan, copy: Option<&str>, release: Release) -> Result<Recorded, Lost> {
        let sent = Instant::now();
        let backoff = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(50))
            .with_max_times(2)
            .with_jitter();
        let recorded = (|| self.store.record(self.lease, plan, copy, release)).retry(backoff).await?;
        match recorded {
            Recorded::LeaseLost => return Err(Lost::Lease),
            Recorded::Done { .. } => {
                *self.held_until.lock() = sent + self.lease.length;
                *self.recorded.lock() = sent;
            }
            Recorded::TurnTaken => {}
        }
        Ok(recorded)
    }
}
