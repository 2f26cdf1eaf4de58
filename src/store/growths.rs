//! The ledger of what policies have grown, and the guard that keeps them from growing anything twice.

use std::collections::HashMap;

use jiff::Timestamp;
use sqlx::{PgConnection, Row, postgres::PgRow};

use super::{Error, Store, run};
use crate::growth::decision::Before;
use crate::resize::{
    cluster::{ClusterRef, VolumeRef},
    plan::{Plan, PlanId, State},
    size::Size,
};

/// What recent plans did, whoever asked for them, and what each policy has spent.
#[derive(Debug, Default)]
pub struct Ledger {
    /// It has every plan that had not ended by then, and each volume's last growth by policy.
    pub since: Timestamp,
    /// Oldest first.
    pub plans: HashMap<VolumeRef, Vec<PastPlan>>,
    /// In the last 30 days, by the policy's title.
    pub spent: HashMap<String, f64>,
}

#[derive(Clone, Debug)]
pub struct PastPlan {
    pub id: PlanId,
    /// `None` once the plan itself has been deleted.
    pub state: Option<State>,
    pub asked: Timestamp,
    pub ended: Option<Timestamp>,
    /// Zero if it changes only EBS settings.
    pub to: Size,
    /// False if it only brings the owner into line.
    pub modifies_disks: bool,
    pub claim_uids: Vec<String>,
    /// These three are set where a policy asked for it.
    pub policy: Option<String>,
    pub number: Option<i64>,
    pub before: Option<Before>,
    /// What it takes of the budget, and the sum of the capacities at which a retry gets that back.
    pub charge: Option<(f64, Size)>,
}

/// What a policy's plan is stored on. It is not, if the volume has had a plan that the decision did
/// not know of, or if a budget would be passed.
#[derive(Clone, Debug)]
pub struct Grant {
    pub seen: Seen,
    /// The policies that pay, the one that asks first, each with its budget.
    pub budgets: Vec<(String, Option<f64>)>,
    pub added_usd: f64,
    pub before: Before,
}

/// What a ledger held of one volume.
#[derive(Clone, Debug)]
pub struct Seen {
    pub since: Timestamp,
    pub plans: Vec<PlanId>,
    pub last_number: i64,
}

impl Ledger {
    pub fn plans_on(&self, volume: &VolumeRef) -> &[PastPlan] {
        self.plans.get(volume).map_or(&[], Vec::as_slice)
    }

    pub fn spent_usd(&self, policy: &str) -> f64 {
        self.spent.get(policy).copied().unwrap_or(0.0)
    }

    pub fn seen(&self, volume: &VolumeRef) -> Seen {
        let plans = self.plans_on(volume);
        Seen {
            since: self.since,
            plans: plans.iter().map(|plan| plan.id).collect(),
            last_number: plans.iter().filter_map(|plan| plan.number).max().unwrap_or(0),
        }
    }
}

impl Grant {
    /// `spent` includes this growth. Half a cent allows for rounding.
    pub fn is_within_budgets(&self, spent: impl Fn(&str) -> f64) -> bool {
        self.budgets.iter().all(|(policy, budget)| budget.is_none_or(|most| spent(policy) <= most + 0.005))
    }
}

/// The volume of a row of `plans`. A plan for one claim counts for that claim's whole volume.
macro_rules! whole_volume {
    () => {
        "coalesce(intent -> 'part_of', jsonb_build_object('volume', p.volume, 'cluster',
             jsonb_build_object('namespace', p.namespace, 'name', p.cluster, 'kind', p.kind, 'group', p.api_group)))"
    };
}

const SPENT: &str = "SELECT policy, sum(added_usd) FROM growths, unnest(policies) AS policy
                     WHERE create_time > now() - interval '30 days' GROUP BY policy";

impl Store {
    pub async fn ledger(&self, since: Timestamp) -> Result<Ledger, Error> {
        let plans = sqlx::query(concat!(
            "WITH wanted (id) AS (
                 SELECT id FROM plans WHERE finish_time IS NULL OR finish_time > $1::timestamptz
                 UNION SELECT plan_id FROM growths WHERE create_time > $1::timestamptz
                 UNION (SELECT DISTINCT ON (namespace, cluster, kind, api_group, volume) plan_id FROM growths
                        ORDER BY namespace, cluster, kind, api_group, volume, number DESC))
             SELECT id, state, number, policies[1] AS policy, claim_before, before_bytes,
                    CASE WHEN g.create_time > now() - interval '30 days' THEN added_usd END AS charged_usd,
                    coalesce(g.namespace, p.namespace) AS namespace, coalesce(g.cluster, whole #>> '{cluster,name}') AS cluster,
                    coalesce(g.kind, whole #>> '{cluster,kind}') AS kind, coalesce(g.api_group, whole #>> '{cluster,group}') AS api_group,
                    coalesce(g.volume, whole ->> 'volume') AS volume,
                    (extract(epoch FROM coalesce(p.create_time, g.create_time)) * 1e6)::bigint AS asked,
                    (extract(epoch FROM CASE WHEN state IS NULL THEN g.create_time ELSE finish_time END) * 1e6)::bigint AS ended,
                    coalesce(target_bytes::text, intent ->> 'target') AS target,
                    number IS NOT NULL OR jsonb_typeof(intent -> 'ebs') = 'object' OR jsonb_path_exists(
                        progress, '$.claims[*] ? (@.initial < $target)', jsonb_build_object('target', intent -> 'target'), true
                    ) AS modifies_disks,
                    coalesce(claim_uids, ARRAY(SELECT jsonb_path_query(progress, '$.claims[*].uid', '{}', true) #>> '{}')) AS claim_uids
             FROM wanted LEFT JOIN plans p USING (id) LEFT JOIN growths g ON plan_id = id, LATERAL (SELECT ", whole_volume!(), " AS whole) w
             ORDER BY asked, number"
        ));
        let read = async {
            let mut ledger = Ledger { since, ..Ledger::default() };
            for (volume, plan) in
                plans.bind(since.to_string()).try_map(past_plan).fetch_all(&self.pool).await?
            {
                ledger.plans.entry(volume).or_default().push(plan);
            }
            ledger.spent.extend(sqlx::query_as::<_, (String, f64)>(SPENT).fetch_all(&self.pool).await?);
            Ok(ledger)
        };
        run("read_ledger", read).await
    }

    /// A budget looks back 30 days, and no figures stay stale for this long unnoticed.
    pub async fn prune_growths(&self) -> Result<(), Error> {
        let query = sqlx::query("DELETE FROM growths WHERE create_time < now() - interval '400 days'");
        run("prune_growths", query.execute(&self.pool)).await.map(drop)
    }
}

/// A plan that cannot be read must not stop every policy, so what is odd in it reads as empty.
fn past_plan(row: PgRow) -> sqlx::Result<(VolumeRef, PastPlan)> {
    let text = |column: &str| row.try_get::<Option<String>, _>(column).map(Option::unwrap_or_default);
    let time = |column: &str| {
        row.try_get::<Option<i64>, _>(column).map(|micros| Timestamp::from_microsecond(micros?).ok())
    };
    let cluster =
        ClusterRef::new(&text("namespace")?, &text("cluster")?, &text("kind")?, &text("api_group")?);
    let plan = PastPlan {
        id: row.try_get("id")?,
        state: text("state")?.parse().ok(),
        asked: time("asked")?.unwrap_or_default(),
        ended: time("ended")?,
        to: Size::from_quantity(&text("target")?).unwrap_or_default(),
        modifies_disks: row.try_get::<Option<bool>, _>("modifies_disks")? == Some(true),
        claim_uids: row.try_get::<Vec<Option<String>>, _>("claim_uids")?.into_iter().flatten().collect(),
        policy: row.try_get("policy")?,
        number: row.try_get("number")?,
        before: (row.try_get::<Option<serde_json::Value>, _>("claim_before")?)
            .and_then(|json| serde_json::from_value(json).ok()),
        charge: (row.try_get::<Option<f64>, _>("charged_usd")?)
            .zip(row.try_get::<Option<i64>, _>("before_bytes")?)
            .map(|(usd, bytes)| (usd, Size::from_bytes(bytes.unsigned_abs().into()))),
    };
    Ok((VolumeRef { cluster, volume: text("volume")? }, plan))
}

/// Enters a policy's plan in the ledger, and says whether the transaction may commit.
///
/// The plan must be inserted already. It then holds the volume and its claims, so any other plan on them
/// either shows here or has to wait for this transaction.
pub(super) async fn enter(connection: &mut PgConnection, plan: &Plan, grant: &Grant) -> sqlx::Result<bool> {
    let (id, claims) = (&plan.intent.cluster, &plan.progress.claims);
    let volume = VolumeRef { cluster: id.clone(), volume: plan.intent.volume.clone() };
    let unseen = sqlx::query_scalar(concat!(
        "SELECT EXISTS (SELECT FROM plans p WHERE namespace = $1 AND finish_time > $2::timestamptz AND id <> ALL($3) AND ",
        whole_volume!(),
        " = $4)"
    ));
    let unseen = unseen.bind(&id.namespace).bind(grant.seen.since.to_string()).bind(&grant.seen.plans);
    if unseen.bind(sqlx::types::Json(volume)).fetch_one(&mut *connection).await? {
        return Ok(false);
    }

    let mut budgeted: Vec<_> =
        grant.budgets.iter().filter(|(_, most)| most.is_some()).map(|(it, _)| it.as_str()).collect();
    budgeted.sort();
    sqlx::query("SELECT pg_advisory_xact_lock(hashtext('headroom.budget'), hashtext(name)) FROM unnest($1::text[]) name")
        .bind(&budgeted)
        .execute(&mut *connection)
        .await?;
    // An earlier growth from the very same capacities bought nothing, and is not charged beside its retry.
    let insert = sqlx::query(
        "WITH refund AS (
             UPDATE growths SET added_usd = 0
             WHERE (namespace, cluster, kind, api_group, volume, number, claim_uids, before_bytes) = ($1, $2, $3, $4, $5, $6, $10, $11))
         INSERT INTO growths (namespace, cluster, kind, api_group, volume, number, plan_id, policies, added_usd, claim_uids,
                              before_bytes, target_bytes, claim_before)
         VALUES ($1, $2, $3, $4, $5, $6 + 1, $7, $8, $9, $10, $11, $12, $13) ON CONFLICT DO NOTHING",
    );
    let inserted = insert
        .bind(&id.namespace)
        .bind(&id.name)
        .bind(&id.kind)
        .bind(&id.group)
        .bind(&plan.intent.volume)
        .bind(grant.seen.last_number)
        .bind(plan.id)
        .bind(grant.budgets.iter().map(|(policy, _)| policy.as_str()).collect::<Vec<_>>())
        .bind(grant.added_usd)
        .bind(claims.iter().map(|claim| claim.uid.as_str()).collect::<Vec<_>>())
        .bind(claims.iter().map(|claim| claim.capacity).sum::<Size>().bytes())
        .bind(plan.intent.target().bytes())
        .bind(sqlx::types::Json(grant.before))
        .execute(&mut *connection)
        .await?;
    if inserted.rows_affected() == 0 || budgeted.is_empty() {
        return Ok(inserted.rows_affected() == 1);
    }
    let spent = HashMap::<String, f64>::from_iter(sqlx::query_as(SPENT).fetch_all(connection).await?);
    Ok(grant.is_within_budgets(|policy| spent.get(policy).copied().unwrap_or(0.0)))
}
