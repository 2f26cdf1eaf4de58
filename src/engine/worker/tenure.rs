//! A worker's hold on one plan.

use std::{
    sync::atomic::{AtomicI64, Ordering},
    time::Duration,
};

use parking_lot::Mutex;

use crate::{
    engine::outside::{Clock, Outside, Store},
    resize::plan::{Cancel, Plan},
    store::{self, Lease, Record, Recorded, Release},
};

/// The least that a worker waits before each further try at storing a plan.
const RETRY_DELAYS: [Duration; 2] = [Duration::from_millis(50), Duration::from_millis(100)];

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

pub struct Tenure<'a, O: Outside> {
    store: &'a O::Store,
    clock: &'a O::Clock,
    lease: Lease,
    /// In this process's uptime, counted from before each renewal was sent.
    held_until: Mutex<Duration>,
    recorded: Mutex<Duration>,
    writes: AtomicI64,
}

impl<'a, O: Outside> Tenure<'a, O> {
    pub fn new(store: &'a O::Store, clock: &'a O::Clock, lease: Lease) -> Self {
        let now = clock.uptime();
        // Some of the lease went by on its way here.
        let held_until = Mutex::new(now + lease.length * 2 / 3);
        Self { store, clock, lease, held_until, recorded: Mutex::new(now), writes: AtomicI64::new(0) }
    }

    pub fn in_burst(&self) -> bool {
        self.lease.in_burst
    }

    pub fn unrecorded_for(&self) -> Duration {
        self.clock.uptime().saturating_sub(*self.recorded.lock())
    }

    /// Renews the lease for as long as it is polled. Being unable to is no reason to stop, since a
    /// deleted StatefulSet must come back even with Postgres down.
    pub async fn keep(&self) -> Lost {
        loop {
            self.clock.sleep(self.lease.length / 4).await;
            if let Err(Lost::Lease) = self.renew().await {
                return Lost::Lease;
            }
        }
    }

    async fn renew(&self) -> Result<(), Lost> {
        let sent = self.clock.uptime();
        if !self.store.renew(self.lease).await? {
            return Err(Lost::Lease);
        }
        *self.held_until.lock() = sent + self.lease.length;
        Ok(())
    }

    fn left(&self) -> Duration {
        self.held_until.lock().saturating_sub(self.clock.uptime())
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
        let sent = self.clock.uptime();
        let mut delays = RETRY_DELAYS.into_iter();
        let recorded = loop {
            let sequence = self.writes.fetch_add(1, Ordering::Relaxed) + 1;
            let record = Record { lease: self.lease, sequence, plan, copy, release };
            match (self.store.record(record).await, delays.next()) {
                (Err(_), Some(delay)) => self.clock.sleep(delay + self.clock.jitter(delay)).await,
                (result, _) => break result?,
            }
        };
        match recorded {
            Recorded::LeaseLost => return Err(Lost::Lease),
            Recorded::Done { .. } => {
                *self.held_until.lock() = sent + self.lease.length;
                *self.recorded.lock() = sent;
            }
            Recorded::LockTaken => {}
        }
        Ok(recorded)
    }
}
