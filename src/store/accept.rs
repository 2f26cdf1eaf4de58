//! Committing an intent.

use jiff::Timestamp;
use sqlx::{FromRow, PgExecutor, Row, types::Json};

use super::{
    BEGIN, Error, Grant, Store, Stored, Turn, ending,
    format::{own_format, write_progress},
    growths,
    row::columns,
    run, turns,
};
use crate::resize::{
    check::{Budget, Reservation},
    plan::{Cancel, Intent, Plan, PlanId, State},
    reason::Refusal,
    size::Size,
};

#[derive(Clone, Debug)]
pub struct RequestKey {
    pub requested_by: String,
    pub request_id: String,
    /// Of everything in the request that bears on the plan.
    pub fingerprint: Vec<u8>,
}

pub struct Admission<'a> {
    pub plan: &'a Plan,
    pub key: Option<&'a RequestKey>,
    pub replaces: &'a [PlanId],
    pub budget: &'a Budget,
    /// As read before the budget, so that a plan which has ended since still counts.
    pub reserved: &'a [Reservation],
    /// Set where a policy asks.
    pub grant: Option<&'a Grant>,
    /// Set where a batch does.
    pub turn: Option<Turn>,
    pub traceparent: Option<String>,
}

pub enum Accepted {
    Stored(Box<Stored>),
    /// Another call got there first; look again.
    Raced,
    Refused(Refusal),
}

impl Store {
    /// The plan that this request id made or joined, and whether the request was the same.
    pub async fn repeated(&self, key: &RequestKey) -> Result<Option<(Stored, bool)>, Error> {
        let query = sqlx::query(concat!(
            "SELECT ", columns!(), ", same FROM plans JOIN (
                 SELECT plan_id, fingerprint = $3 AS same FROM requests WHERE requested_by = $1 AND request_id = $2
             ) request ON plan_id = id"
        ));
        let query = query.bind(&key.requested_by).bind(&key.request_id).bind(&key.fingerprint);
        run(
            "get_request",
            query
                .try_map(|row| Ok((Stored::from_row(&row)?, row.try_get("same")?)))
                .fetch_optional(&self.pool),
        )
        .await
    }

    /// The active plans on this volume or on any of these claims.
    pub async fn rivals(&self, intent: &Intent, claim_uids: &[&str]) -> Result<Vec<Stored>, Error> {
        let id = &intent.cluster;
        let query = sqlx::query_as(concat!(
            "SELECT ", columns!(), " FROM plans WHERE id IN (
                 SELECT id FROM plans WHERE finish_time IS NULL AND (namespace, cluster, kind, api_group, volume) = ($1, $2, $3, $4, $5)
                 UNION SELECT plan_id FROM active_claims WHERE claim_uid = ANY($6))"
        ));
        let query = query
            .bind(&id.namespace)
            .bind(&id.name)
            .bind(&id.kind)
            .bind(&id.group)
            .bind(&intent.volume)
            .bind(claim_uids);
        run("list_rivals", query.fetch_all(&self.pool)).await
    }

    pub async fn reservations(&self, namespaces: Vec<String>) -> Result<Vec<Reservation>, Error> {
        run("list_reservations", reservations(&self.pool, &namespaces)).await
    }

    /// Stores a request id against an active plan. False if the id was taken meanwhile.
    pub async fn join(&self, key: &RequestKey, plan: PlanId) -> Result<bool, Error> {
        run("join_plan", remember(&self.pool, key, plan)).await
    }

    pub async fn accept(&self, admission: Admission<'_>) -> Result<Accepted, Error> {
        match run("accept_plan", self.commit(admission)).await {
            Err(error) if error.violates("one_plan_per_volume") || error.violates("active_claims_pkey") => {
                Ok(Accepted::Raced)
            }
            other => other,
        }
    }

    async fn commit(
        &self,
        Admission { plan, key, replaces, budget, reserved, grant, turn, traceparent }: Admission<'_>,
    ) -> sqlx::Result<Accepted> {
        let (id, cluster) = (PlanId::new_v4(), &plan.intent.cluster);
        let mut transaction = self.pool.begin_with(BEGIN).await?;
        if budget.has_quota() {
            // Two plans that each fit must not both be accepted if together they do not.
            let namespaces = budget.namespaces();
            sqlx::query("SELECT pg_advisory_xact_lock(hashtext('headroom.quota'), hashtext(name)) FROM unnest($1::text[]) name")
                .bind(&namespaces)
                .execute(&mut *transaction)
                .await?;
            let reserved = [reserved, &reservations(&mut *transaction, &namespaces).await?].concat();
            if let Err(refusal) = budget.check(plan, &reserved) {
                return Ok(Accepted::Refused(refusal));
            }
        }
        let mut plan = plan.clone();
        for &old in replaces {
            let Some(Stored { plan: mut old, opaque, .. }) =
                ending::lock(&mut transaction, old).await?.filter(|old| !old.plan.state.has_ended())
            else {
                continue;
            };
            if opaque.is_some() || !plan.take_over(&mut old) {
                return Ok(Accepted::Raced);
            }
            old.cancel = Some(Cancel {
                by: plan.requested_by.clone(),
                reason: format!("replaced by plan {id}"),
                time: Timestamp::now(),
            });
            ending::end(&mut transaction, old, State::Cancelled).await?;
        }

        let claims: Vec<_> = plan.progress.claims.iter().map(|claim| claim.uid.as_str()).collect();
        let insert = sqlx::query_as(concat!(
            "WITH claims AS (
                 INSERT INTO active_claims SELECT uid, $1, $3, $15 FROM unnest($14::text[]) uid WHERE NOT $16 ORDER BY uid)
             INSERT INTO plans (id, intent, namespace, cluster, kind, api_group, volume, format, mode, requested_by, reason,
                                traceparent, state, progress, watches, rank, finish_time, due_time)
             VALUES ($1, $2, $3, $4, $5, $6, $7, ", own_format!(), ", '', $8, $9, $10, $11, $12, $13,
                     (SELECT count(*) FROM (SELECT FROM plans WHERE namespace = $3 AND finish_time IS NULL AND state <> 'waiting' LIMIT 1000) ahead),
                     CASE WHEN $16 THEN now() END, CASE WHEN NOT $16 THEN now() END)
             RETURNING ", columns!()
        ));
        let stored: Stored = insert
            .bind(id)
            .bind(Json(&plan.intent))
            .bind(&cluster.namespace)
            .bind(&cluster.name)
            .bind(&cluster.kind)
            .bind(&cluster.group)
            .bind(&plan.intent.volume)
            .bind(&plan.requested_by)
            .bind(&plan.reason)
            .bind(traceparent)
            .bind(plan.state.to_string())
            .bind(write_progress(&plan.progress))
            .bind(plan.watches())
            .bind(claims)
            .bind(plan.intent.target().bytes())
            .bind(plan.state.has_ended())
            .fetch_one(&mut *transaction)
            .await?;
        if let Some(key) = key
            && !remember(&mut *transaction, key, id).await?
        {
            return Ok(Accepted::Raced);
        }
        if let Some(grant) = grant
            && !growths::enter(&mut transaction, &stored.plan, grant).await?
        {
            return Ok(Accepted::Raced);
        }
        if let Some(turn) = turn
            && !turns::use_turn(&mut transaction, turn, id).await?
        {
            return Ok(Accepted::Raced);
        }
        transaction.commit().await?;
        self.signals.work.raise();
        self.signals.change.raise();
        Ok(Accepted::Stored(Box::new(stored)))
    }
}

async fn reservations(
    connection: impl PgExecutor<'_>,
    namespaces: &[String],
) -> sqlx::Result<Vec<Reservation>> {
    let query = sqlx::query_as("SELECT claim_uid, target_bytes FROM active_claims WHERE namespace = ANY($1)")
        .bind(namespaces);
    let rows: Vec<(String, i64)> = query.fetch_all(connection).await?;
    Ok(rows
        .into_iter()
        .map(|(claim_uid, bytes)| Reservation {
            claim_uid,
            size: Size::from_bytes(bytes.unsigned_abs().into()),
        })
        .collect())
}

async fn remember(connection: impl PgExecutor<'_>, key: &RequestKey, plan: PlanId) -> sqlx::Result<bool> {
    let query = sqlx::query("INSERT INTO requests VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING");
    let done = query
        .bind(&key.requested_by)
        .bind(&key.request_id)
        .bind(&key.fingerprint)
        .bind(plan)
        .execute(connection)
        .await?;
    Ok(done.rows_affected() == 1)
}
