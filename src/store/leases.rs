//! The workers' side: one statement per transition, each guarded by the lease's epoch.

use std::time::Duration;

use sqlx::{FromRow, Row, types::Json};

use super::{
    Error, Opaque, Store, Stored,
    bursts::{awaits_wave, burst_room, in_burst, is_held_back},
    format::{own_format, write_progress},
    row::columns,
    run,
};
use crate::resize::plan::{Cancel, Mode, Plan, PlanId, Waiting};

#[derive(Clone, Copy, Debug)]
pub struct Lease {
    pub id: PlanId,
    pub epoch: i64,
    pub length: Duration,
    pub in_burst: bool,
}

pub struct Leased {
    pub lease: Lease,
    pub plan: Result<Plan, Opaque>,
    pub traceparent: Option<String>,
}

/// The plans that a replica may take.
#[derive(Clone, Debug)]
pub struct Reach {
    /// It takes a plan of another mode only to put things back or to end it.
    pub modes: Vec<Mode>,
    /// Empty means all.
    pub namespaces: Vec<String>,
    /// The most plans of one namespace that a wave of its burst makes busy.
    pub burst_window: u16,
}

/// One write of a plan's state and progress.
#[derive(Clone, Copy)]
pub struct Record<'a> {
    pub lease: Lease,
    /// Counts the writes of this lease from 1, and every try at each.
    pub sequence: i64,
    pub plan: &'a Plan,
    /// A StatefulSet that is about to be deleted.
    pub copy: Option<&'a str>,
    pub release: Release,
}

/// What becomes of the lease when a plan is recorded.
#[derive(Clone, Copy, Debug)]
pub enum Release {
    Keep,
    /// Due again after this long, or sooner if it is woken.
    After(Duration),
    Ended,
}

#[derive(Clone, Debug)]
pub enum Recorded {
    Done {
        cancel: Option<Cancel>,
    },
    /// Another plan holds the cluster's turn. Nothing was stored.
    LockTaken,
    /// Also the answer to a write that a later one has overtaken, for which nobody still waits.
    LeaseLost,
}

/// The `coalesce` is for the planner. It would take the test of the mode to pass one plan in 200, and sort
/// the whole queue in place of reading its head.
macro_rules! within_reach {
    () => {
        concat!(
            "finish_time IS NULL AND format <= ",
            own_format!(),
            "
             AND coalesce((intent ->> 'mode' = ANY($1) OR holds_turn OR cancel IS NOT NULL)
                 AND (cardinality($2::text[]) = 0 OR namespace = ANY($2)) AND id <> ALL($3), false)"
        )
    };
}

/// With only a parameter for its limit, Postgres would plan the statement anew each time.
macro_rules! most_at_once {
    () => {
        128
    };
}

impl Reach {
    pub(super) fn modes(&self) -> Vec<String> {
        self.modes.iter().map(Mode::to_string).collect()
    }
}

impl Store {
    /// One call of [`Self::lease`] takes no more plans than this.
    pub const MOST_LEASED_AT_ONCE: usize = most_at_once!();

    /// Takes up to `most` due plans, other than those this replica is `running`.
    ///
    /// A wave is chosen without skipping locked rows. So replicas that see the same room choose the same
    /// plans, and together start one wave.
    pub async fn lease(
        &self,
        reach: &Reach,
        running: &[PlanId],
        most: usize,
        length: Duration,
    ) -> Result<Vec<Leased>, Error> {
        let query = sqlx::query(concat!(
            "WITH ", burst_room!(), ", due AS MATERIALIZED (
                 SELECT * FROM (
                     SELECT id AS due_id, namespace AS due_namespace, rank AS due_rank, ", in_burst!(), " AS in_burst, ", awaits_wave!(), " AS awaits_wave
                     FROM plans WHERE ", within_reach!(), " AND due_time <= now() AND NOT ", is_held_back!(), "
                     ORDER BY holds_turn DESC, rank, due_time LIMIT ", most_at_once!(), " FOR NO KEY UPDATE SKIP LOCKED) head
                 LIMIT $5
             ), wave AS MATERIALIZED (
                 SELECT wave_id FROM (SELECT due_namespace, max(due_rank) AS last_rank FROM due WHERE awaits_wave GROUP BY due_namespace) bursts
                 LEFT JOIN room ON busy_namespace = due_namespace, LATERAL (
                     SELECT id AS wave_id FROM plans
                     WHERE ", within_reach!(), " AND due_time <= now() AND namespace = due_namespace AND ", awaits_wave!(), " AND rank <= last_rank
                     ORDER BY holds_turn DESC, rank, due_time LIMIT least(coalesce(places, $4), $5)) first
             ), taken AS (
                 SELECT due_id, in_burst FROM due WHERE NOT awaits_wave OR due_id IN (SELECT wave_id FROM wave))
             UPDATE plans SET leased = true, woken = false, lease_epoch = lease_epoch + 1, due_time = now() + make_interval(secs => $6),
                 busy_until = now() + interval '5 seconds',
                 write_epoch = lease_epoch + 1, write_sequence = 0,
                 state = CASE state WHEN 'pending' THEN 'running' ELSE state END, revision = revision + (state = 'pending')::int
             FROM taken WHERE id = due_id RETURNING lease_epoch, in_burst, traceparent, ", columns!()
        ));
        let most = i64::try_from(most).unwrap_or(i64::MAX);
        let query = query
            .bind(reach.modes())
            .bind(&reach.namespaces)
            .bind(running)
            .bind(i32::from(reach.burst_window))
            .bind(most)
            .bind(length.as_secs_f64());
        let query = query.try_map(|row| {
            let (id, epoch, in_burst) =
                (row.try_get("id")?, row.try_get("lease_epoch")?, row.try_get("in_burst")?);
            let lease = Lease { id, epoch, length, in_burst };
            let Stored { plan, opaque, .. } = Stored::from_row(&row)?;
            Ok(Leased { lease, plan: opaque.map_or(Ok(plan), Err), traceparent: row.try_get("traceparent")? })
        });
        run("lease_plans", query.fetch_all(&self.pool)).await
    }

    /// How long until the next plan is due, the next lease runs out, or a burst may go on.
    pub async fn next_due(&self, reach: &Reach, running: &[PlanId]) -> Result<Option<Duration>, Error> {
        let query = sqlx::query_scalar(concat!(
            "WITH ", burst_room!(), " SELECT extract(epoch FROM least(
                 (SELECT due_time FROM plans WHERE ", within_reach!(), " AND NOT ", is_held_back!(), " ORDER BY due_time LIMIT 1),
                 (SELECT min(busy_until) FROM plans WHERE busy_until > now() AND finish_time IS NULL AND EXISTS (SELECT FROM room WHERE places <= 0))
             ) - now())::float8"
        ));
        let query = query
            .bind(reach.modes())
            .bind(&reach.namespaces)
            .bind(running)
            .bind(i32::from(reach.burst_window));
        Ok(run::<Option<f64>>("next_due", query.fetch_one(&self.pool)).await?.map(seconds))
    }

    /// False if the lease is lost. It needs no sequence number: one that comes late changes no plan.
    pub async fn renew(&self, lease: Lease) -> Result<bool, Error> {
        let query = sqlx::query(
            "UPDATE plans SET due_time = now() + make_interval(secs => $3) WHERE id = $1 AND lease_epoch = $2 AND leased",
        );
        let query = query.bind(lease.id).bind(lease.epoch).bind(lease.length.as_secs_f64());
        Ok(run("renew_lease", query.execute(&self.pool)).await?.rows_affected() == 1)
    }

    /// The plan's cancel, if it has one, or `None` if the lease is lost. Writes nothing.
    pub async fn confirm(&self, lease: Lease) -> Result<Option<Option<Cancel>>, Error> {
        let query =
            sqlx::query_scalar("SELECT cancel FROM plans WHERE id = $1 AND lease_epoch = $2 AND leased");
        let found: Option<Option<Json<Cancel>>> =
            run("confirm_lease", query.bind(lease.id).bind(lease.epoch).fetch_optional(&self.pool)).await?;
        Ok(found.map(|cancel| cancel.map(|json| json.0)))
    }

    pub async fn record(
        &self,
        Record { lease, sequence, plan, copy, release }: Record<'_>,
    ) -> Result<Recorded, Error> {
        let query = sqlx::query_scalar(concat!(
            "WITH plan AS (
                 UPDATE plans SET state = $3, progress = $4, watches = $5, holds_turn = $6, leased = $9,
                     format = ", own_format!(), ", mode = '', write_sequence = $13,
                     saved_statefulset = CASE WHEN $7 THEN coalesce($8, saved_statefulset) END,
                     due_time = CASE WHEN woken AND NOT $9 AND $10::float8 IS NOT NULL THEN now() ELSE now() + make_interval(secs => $10) END,
                     finish_time = CASE WHEN $10 IS NULL THEN now() END, busy_until = now() + make_interval(secs => $14),
                     revision = revision + ((state, progress) <> ($3, $4))::int,
                     update_time = CASE WHEN (state, progress) <> ($3, $4) THEN now() ELSE update_time END
                 WHERE id = $1 AND lease_epoch = $2 AND leased AND write_sequence < $13
                 RETURNING id, namespace, cancel, finish_time
             ), freed AS (
                 DELETE FROM active_claims WHERE plan_id = (SELECT id FROM plan WHERE finish_time IS NOT NULL)
             ), pinned AS (
                 INSERT INTO active_claims SELECT uid, id, namespace, $12 FROM plan, unnest($11::text[]) uid
                 WHERE finish_time IS NULL ON CONFLICT DO NOTHING
             ) SELECT cancel FROM plan",
        ));
        let progress = &plan.progress;
        let due_in = match release {
            Release::Keep => Some(lease.length),
            Release::After(delay) => Some(delay),
            Release::Ended => None,
        };
        // A disk that takes longer than this is the storage system's work, and no longer a controller's.
        let busy_seconds = match release {
            Release::Keep => 5.0,
            Release::After(_) if progress.waiting.as_ref().is_some_and(|it| it.reason.is_brisk()) => 2.0,
            Release::After(_) | Release::Ended => 0.0,
        };
        let query = query
            .bind(lease.id)
            .bind(lease.epoch)
            .bind(plan.state.to_string())
            .bind(write_progress(progress))
            .bind(plan.watches())
            .bind(progress.owner.holds_lock)
            .bind(progress.needs_copy())
            .bind(copy)
            .bind(matches!(release, Release::Keep))
            .bind(due_in.map(|delay| delay.as_secs_f64()))
            .bind(progress.claims.iter().map(|claim| claim.uid.as_str()).collect::<Vec<_>>())
            .bind(plan.intent.target().bytes())
            .bind(sequence)
            .bind(Some(busy_seconds).filter(|&seconds: &f64| seconds > 0.0));
        let recorded = match run::<Option<Option<Json<Cancel>>>>(
            "record_plan",
            query.fetch_optional(&self.pool),
        )
        .await
        {
            Ok(Some(cancel)) => Recorded::Done { cancel: cancel.map(|json| json.0) },
            Ok(None) => Recorded::LeaseLost,
            Err(error) if error.violates("one_turn_per_cluster") => Recorded::LockTaken,
            Err(error) => return Err(error),
        };
        self.signals.change.raise();
        Ok(recorded)
    }

    /// Sets aside a plan whose worker cannot go on, leaving the rest of its progress as it was stored.
    pub async fn set_aside(&self, lease: Lease, waiting: &Waiting, delay: Duration) -> Result<(), Error> {
        let query = sqlx::query(
            "UPDATE plans SET state = 'waiting', leased = false, due_time = now() + make_interval(secs => $4),
                 progress = CASE WHEN jsonb_typeof(progress) <> 'object' OR progress #> '{waiting,message}' = $3 -> 'message' THEN progress
                                 WHEN jsonb_typeof(progress -> 'exact') = 'object' THEN (progress #- '{exact,waiting}') || jsonb_build_object('waiting', $3)
                                 ELSE progress || jsonb_build_object('waiting', $3) END,
                 revision = revision + 1, update_time = now()
             WHERE id = $1 AND lease_epoch = $2 AND leased",
        );
        run(
            "set_plan_aside",
            query
                .bind(lease.id)
                .bind(lease.epoch)
                .bind(Json(waiting))
                .bind(delay.as_secs_f64())
                .execute(&self.pool),
        )
        .await?;
        self.signals.change.raise();
        Ok(())
    }

    /// Makes the plans that watch any of `keys` due, or with `None` all of them. A leased plan is
    /// marked instead, and is due as soon as it is handed back.
    pub async fn wake(&self, keys: Option<&[String]>) -> Result<(), Error> {
        macro_rules! wake {
            ($which:literal) => {
                concat!(
                    "UPDATE plans SET woken = true, due_time = CASE WHEN leased THEN due_time ELSE least(due_time, now()) END
                     WHERE id IN (SELECT id FROM plans WHERE finish_time IS NULL AND NOT woken ", $which, " ORDER BY id FOR NO KEY UPDATE)"
                )
            };
        }
        let query = match keys {
            Some(keys) => sqlx::query(wake!("AND watches && $1")).bind(keys),
            None => sqlx::query(wake!("")),
        };
        if run("wake_plans", query.execute(&self.pool)).await?.rows_affected() > 0 {
            self.signals.work.raise();
        }
        Ok(())
    }
}

fn seconds(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds).unwrap_or_default()
}
