//! A plan as a row. Every row gives a plan that can be shown, even one whose JSON cannot be read.

use jiff::{SignedDuration, Timestamp};
use sqlx::{FromRow, Row, postgres::PgRow, types::JsonRawValue};

use super::format::{self, own_format};
use crate::resize::{
    cluster::ClusterRef,
    plan::{Intent, Mode, Plan, State, Waiting},
    reason::{Blocker, Failure, plain},
};

/// A replica that can run a plan comes for it long before it is this overdue.
const NEGLECTED: SignedDuration = SignedDuration::from_secs(5);

/// The columns that [`Stored`] reads. The saved StatefulSet is not among them.
macro_rules! columns {
    () => {
        "id, format, intent, namespace, cluster, kind, api_group, volume, requested_by, reason, state, cancel,
         progress || coalesce(progress -> 'exact', '{}') AS progress, revision, leased, holds_turn,
         (extract(epoch FROM create_time) * 1e6)::bigint AS created,
         (extract(epoch FROM update_time) * 1e6)::bigint AS updated,
         (extract(epoch FROM finish_time) * 1e6)::bigint AS finished,
         (extract(epoch FROM due_time) * 1e6)::bigint AS due"
    };
}
pub(super) use columns;

#[derive(Clone, Debug)]
pub struct Stored {
    pub plan: Plan,
    /// If set, `plan` is only good for showing. It must be neither run nor stored again.
    pub opaque: Option<Opaque>,
    /// From its column, so it is true of an opaque plan too.
    pub holds_owner_lock: bool,
    pub revision: i64,
    pub leased: bool,
    pub update_time: Timestamp,
    pub finish_time: Option<Timestamp>,
    pub due_time: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Opaque {
    #[error("a later release of Headroom wrote this plan, in format {0}, and only such a release can run it")]
    Later(i32),
    #[error("this release cannot read the stored plan ({0})")]
    Unreadable(String),
}

impl Stored {
    /// For a plan that is shown and not stored.
    pub fn unsaved(plan: Plan) -> Self {
        Self {
            opaque: None,
            holds_owner_lock: plan.progress.owner.holds_lock,
            revision: 0,
            leased: false,
            update_time: plan.create_time,
            finish_time: plan.state.has_ended().then_some(plan.create_time),
            due_time: None,
            plan,
        }
    }

    /// Why this release cannot go on with an opaque plan, and how to be rid of it.
    pub fn opaque_advice(&self) -> Option<String> {
        let (opaque, id) = (self.opaque.as_ref()?, self.plan.id);
        Some(match opaque {
            Opaque::Later(_) => {
                format!("{opaque}. Start one, or end the plan with `headroom admin abandon {id}`")
            }
            Opaque::Unreadable(_) if self.holds_owner_lock => format!(
                "{opaque}, and it was changing the cluster's owner. `headroom admin abandon {id}` ends it, \
                 and prints the StatefulSet if it saved one"
            ),
            Opaque::Unreadable(_) => format!("{opaque}. Cancel it, and ask for the size again"),
        })
    }

    /// Nothing is written into an opaque plan, so it says here what became of it.
    fn explain_opacity(&mut self) {
        let Some(message) = self.opaque_advice() else { return };
        let is_neglected = self.due_time.is_some_and(|due| Timestamp::now().duration_since(due) > NEGLECTED);
        let reason = match (self.plan.state, &self.opaque) {
            (State::Failed, _) => {
                let message = "an administrator abandoned the plan, or it failed for a reason that this release cannot read";
                return self.plan.progress.fail(Failure::Abandoned, message);
            }
            (State::Succeeded | State::Cancelled, _) => return,
            (_, Some(Opaque::Later(_))) if !is_neglected => return,
            (_, Some(Opaque::Later(_))) => Blocker::ResizeDisabled,
            _ => Blocker::InternalError,
        };
        self.plan.state = State::Waiting;
        self.plan.progress.waiting = Some(Waiting { reason, message, since: self.update_time, until: None });
    }
}

impl FromRow<'_, PgRow> for Stored {
    fn from_row(row: &PgRow) -> sqlx::Result<Self> {
        let time = |column: &str| {
            row.try_get::<Option<i64>, _>(column).map(|micros| Timestamp::from_microsecond(micros?).ok())
        };
        let json = |column| {
            row.try_get::<Option<&JsonRawValue>, _>(column).map(|raw| raw.map_or("null", JsonRawValue::get))
        };
        let (format, finish_time) = (row.try_get("format")?, time("finished")?);
        let intent = serde_json::from_str(json("intent")?);
        let cancel = serde_json::from_str(json("cancel")?);
        let stored_progress = json("progress")?;
        let progress = format::read_progress(format, stored_progress);
        let unreadable =
            [intent.as_ref().err(), cancel.as_ref().err(), progress.as_ref().err()].into_iter().find_map(
                |error| Some(Opaque::Unreadable(plain(&error?.to_string()).chars().take(200).collect())),
            );
        let unknown_state = if finish_time.is_some() { State::Failed } else { State::Waiting };

        let mut stored = Self {
            plan: Plan {
                id: row.try_get("id")?,
                intent: intent.or_else(|_| searched_intent(row))?,
                requested_by: row.try_get("requested_by")?,
                reason: row.try_get("reason")?,
                create_time: time("created")?.unwrap_or_default(),
                cancel: cancel.unwrap_or_default(),
                state: row.try_get::<&str, _>("state")?.parse().unwrap_or(unknown_state),
                progress: progress.unwrap_or_else(|_| format::salvage_progress(format, stored_progress)),
            },
            opaque: if format > own_format!() { Some(Opaque::Later(format)) } else { unreadable },
            holds_owner_lock: row.try_get("holds_turn")?,
            revision: row.try_get("revision")?,
            leased: row.try_get("leased")?,
            update_time: time("updated")?.unwrap_or_default(),
            finish_time,
            due_time: time("due")?,
        };
        stored.explain_opacity();
        Ok(stored)
    }
}

/// As much of an intent as the columns repeat.
fn searched_intent(row: &PgRow) -> sqlx::Result<Intent> {
    Ok(Intent {
        cluster: ClusterRef {
            namespace: row.try_get("namespace")?,
            name: row.try_get("cluster")?,
            kind: row.try_get("kind")?,
            group: row.try_get("api_group")?,
        },
        volume: row.try_get("volume")?,
        size: None,
        mode: Mode::Pvc,
        claims_only: false,
        override_gitops: false,
        override_source: false,
        ebs: None,
        attributes_class: None,
        part_of: None,
    })
}
