//! A plan as a row.

use jiff::Timestamp;
use sqlx::{FromRow, Row, postgres::PgRow, types::Json};

use crate::resize::plan::Plan;

/// The columns that [`Stored`] reads. The saved StatefulSet is not among them.
macro_rules! columns {
    () => {
        "id, intent, requested_by, reason, state, progress, cancel, revision, leased,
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
    pub revision: i64,
    pub leased: bool,
    pub update_time: Timestamp,
    pub finish_time: Option<Timestamp>,
    pub due_time: Option<Timestamp>,
}

impl Stored {
    /// For a plan that is shown and not stored.
    pub fn unsaved(plan: Plan) -> Self {
        let finish_time = plan.state.has_ended().then_some(plan.create_time);
        Self { revision: 0, leased: false, update_time: plan.create_time, finish_time, due_time: None, plan }
    }
}

impl FromRow<'_, PgRow> for Stored {
    fn from_row(row: &PgRow) -> sqlx::Result<Self> {
        let time = |column: &str| {
            row.try_get::<Option<i64>, _>(column).map(|micros| Timestamp::from_microsecond(micros?).ok())
        };
        let state = row.try_get::<&str, _>("state")?.parse();
        Ok(Self {
            plan: Plan {
                id: row.try_get("id")?,
                intent: row.try_get::<Json<_>, _>("intent")?.0,
                requested_by: row.try_get("requested_by")?,
                reason: row.try_get("reason")?,
                create_time: time("created")?.unwrap_or_default(),
                cancel: row.try_get::<Option<Json<_>>, _>("cancel")?.map(|json| json.0),
                state: state.map_err(|source| sqlx::Error::ColumnDecode {
                    index: "state".into(),
                    source: Box::new(source),
                })?,
                progress: row.try_get::<Json<_>, _>("progress")?.0,
            },
            revision: row.try_get("revision")?,
            leased: row.try_get("leased")?,
            update_time: time("updated")?.unwrap_or_default(),
            finish_time: time("finished")?,
            due_time: time("due")?,
        })
    }
}
