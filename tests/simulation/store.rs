//! The plans table: leases, epochs, the cluster's turn and the saved copy.

use std::sync::Arc;

use super::world::{Millis, NEVER, Path, SECOND, World, timestamp};
use crate::resize::{
    objects::StatefulSet,
    plan::{Cancel, Plan, State},
    step,
};

pub const LEASE: Millis = 15 * SECOND;

pub struct Row {
    pub plan: Plan,
    pub copy: Option<Arc<StatefulSet>>,
    /// While it is leased, when the lease runs out.
    pub due: Millis,
    pub epoch: u32,
    pub leased: bool,
    woken: bool,
}

#[derive(Clone, Copy)]
pub struct Lease {
    pub plan: usize,
    pub epoch: u32,
}

pub enum Lost {
    Lease,
    Postgres,
}

pub enum Recorded {
    Done { cancel: Option<Cancel> },
    TurnTaken,
}

#[derive(Default)]
pub struct Store {
    pub rows: Vec<Row>,
    pub down_until: Millis,
}

impl Store {
    pub fn insert(&mut self, plan: Plan, now: Millis) {
        let due = if plan.state.has_ended() { NEVER } else { now };
        self.rows.push(Row { plan, copy: None, due, epoch: 0, leased: false, woken: false });
    }

    pub fn active(&self) -> impl Iterator<Item = (usize, &Plan)> {
        self.rows.iter().map(|row| &row.plan).enumerate().filter(|(_, plan)| !plan.state.has_ended())
    }

    pub fn ghosts(&self) -> Vec<Arc<StatefulSet>> {
        let holders = self.active().filter(|(_, plan)| plan.progress.owner.turn);
        holders.flat_map(|(_, plan)| plan.progress.ghosts()).collect()
    }

    pub fn wake(&mut self, now: Millis) {
        for row in self.rows.iter_mut().filter(|row| row.due != NEVER) {
            row.woken = true;
            if !row.leased {
                row.due = row.due.min(now);
            }
        }
    }

    pub fn lease(&mut self, plan: usize, now: Millis) -> (Lease, Plan) {
        let row = &mut self.rows[plan];
        (row.leased, row.woken, row.epoch, row.due) = (true, false, row.epoch + 1, now + LEASE);
        (Lease { plan, epoch: row.epoch }, row.plan.clone())
    }

    pub fn renew(&mut self, lease: Lease, now: Millis) -> Result<(), Lost> {
        let row = &mut self.rows[lease.plan];
        if now < self.down_until {
            return Err(Lost::Postgres);
        }
        if row.epoch != lease.epoch || !row.leased {
            return Err(Lost::Lease);
        }
        row.due = now + LEASE;
        Ok(())
    }
}

impl World {
    /// `release` is when the plan is due again, unless the worker keeps it.
    pub fn record(
        &mut self,
        lease: Lease,
        plan: &Plan,
        copy: Option<Arc<StatefulSet>>,
        release: Option<Millis>,
    ) -> Result<Recorded, Lost> {
        let broken = self.chance(self.odds.postgres);
        if broken && self.rng.bool() {
            return Err(Lost::Postgres);
        }
        self.store.renew(lease, self.now)?;
        let holds_turn = |(index, other): (usize, &Plan)| index != lease.plan && other.progress.owner.turn;
        if plan.progress.owner.turn && self.store.active().any(holds_turn) {
            self.meet("a taken turn");
            return Ok(Recorded::TurnTaken);
        }
        let row = &mut self.store.rows[lease.plan];
        (row.plan.state, row.plan.progress) = (plan.state, plan.progress.clone());
        row.copy = copy.or(row.copy.take()).filter(|_| plan.progress.needs_copy());
        if let Some(due) = release {
            (row.leased, row.due) = (false, if row.woken && due != NEVER { self.now } else { due });
        }
        let cancel = row.plan.cancel.clone();
        if plan.state.has_ended() {
            self.check_ending(lease.plan);
        }
        if broken { Err(Lost::Postgres) } else { Ok(Recorded::Done { cancel }) }
    }

    pub fn cancel(&mut self, index: usize) {
        let now = self.now;
        let row = &mut self.store.rows[index];
        if row.plan.state.has_ended() || row.plan.cancel.is_some() || row.plan.progress.in_gap() {
            return;
        }
        trace!(self, "cancel plan {index}");
        if !row.leased && row.plan.progress.can_stop() {
            return self.end_at_once(index);
        }
        (row.plan.cancel, row.woken) = (Some(cancellation(now)), true);
        if !row.leased {
            row.due = now;
        }
        self.meet("a cancel that a worker had to carry out");
    }

    /// The new epoch shuts out any worker.
    pub fn end_at_once(&mut self, index: usize) {
        let Row { plan, due, epoch, leased, copy, .. } = &mut self.store.rows[index];
        (plan.state, plan.cancel) = (State::Cancelled, Some(cancellation(self.now)));
        step::close(&mut plan.progress, plan.state, plan.cancel.as_ref(), timestamp(self.now));
        (*due, *epoch, *leased, *copy) = (NEVER, *epoch + 1, false, None);
        self.paths.insert(Path::ended(State::Cancelled));
    }
}

fn cancellation(now: Millis) -> Cancel {
    Cancel { by: "someone".into(), reason: String::new(), time: timestamp(now) }
}
