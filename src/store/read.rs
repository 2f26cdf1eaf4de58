//! Reading plans.

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;
use sqlx::QueryBuilder;

use super::{Error, Store, Stored, row::columns, run};
use crate::resize::{
    cluster::ClusterRef,
    objects::StatefulSet,
    plan::{ClaimProgress, PlanId, State},
};

#[derive(Clone, Debug, Default)]
pub struct PlanFilter {
    /// `None` means all.
    pub namespaces: Option<Vec<String>>,
    pub subject: Option<PlanSubject>,
    pub states: Vec<State>,
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    pub requested_by: Option<String>,
    /// Only plans older than this one.
    pub before: Option<(Timestamp, PlanId)>,
}

/// Picks the plans of a cluster with this name, and those that include one of these claims.
#[derive(Clone, Debug)]
pub struct PlanSubject {
    pub name: String,
    pub kind: Option<String>,
    pub group: Option<String>,
    /// Each with its namespace, which is empty for any.
    pub claims: Vec<(String, String)>,
}

impl Store {
    /// The plan, if it has changed since `revision`.
    pub async fn plan_after(&self, id: PlanId, revision: i64) -> Result<Option<Stored>, Error> {
        let query =
            sqlx::query_as(concat!("SELECT ", columns!(), " FROM plans WHERE id = $1 AND revision > $2"));
        run("watch_plan", query.bind(id).bind(revision).fetch_optional(&self.pool)).await
    }

    /// The first few plans whose ids lie in a range.
    pub async fn plans_between(&self, first: PlanId, last: PlanId) -> Result<Vec<Stored>, Error> {
        if first == last {
            return self.plan(first).await.map(Vec::from_iter);
        }
        let query = sqlx::query_as(concat!(
            "SELECT ",
            columns!(),
            " FROM plans WHERE id BETWEEN $1 AND $2 ORDER BY id LIMIT 32"
        ));
        run("get_plan", query.bind(first).bind(last).fetch_all(&self.pool)).await
    }

    /// Newest first.
    pub async fn plans(&self, filter: &PlanFilter, limit: usize) -> Result<Vec<Stored>, Error> {
        let mut query = QueryBuilder::new(concat!("SELECT ", columns!(), " FROM plans WHERE true"));
        match filter.namespaces.as_deref() {
            None => {}
            Some([namespace]) => drop(query.push(" AND namespace = ").push_bind(namespace)),
            Some(namespaces) => drop(query.push(" AND namespace = ANY(").push_bind(namespaces).push(")")),
        }
        if let Some(PlanSubject { name, kind, group, claims }) = &filter.subject {
            let (namespaces, claims): (Vec<_>, Vec<_>) = claims.iter().cloned().unzip();
            query
                .push(" AND (coalesce(intent->'part_of', intent)->'cluster' @> jsonb_strip_nulls(")
                .push_bind(serde_json::json!({"name": name, "kind": kind, "group": group}))
                .push(") OR EXISTS (SELECT FROM unnest(")
                .push_bind(namespaces)
                .push("::text[], ")
                .push_bind(claims)
                .push(
                    "::text[]) AS wanted (claim_namespace, claim) WHERE claim_namespace IN ('', namespace)
                     AND progress->'claims' @> jsonb_build_array(jsonb_build_object('name', claim))))",
                );
        }
        if !filter.states.is_empty() {
            let states: Vec<_> = filter.states.iter().map(State::to_string).collect();
            query.push(" AND state = ANY(").push_bind(states).push(")");
            if !filter.states.iter().any(|state| state.has_ended()) {
                query.push(" AND finish_time IS NULL");
            }
        }
        for (comparison, time) in
            [(" AND create_time >= ", filter.since), (" AND create_time < ", filter.until)]
        {
            if let Some(time) = time {
                query.push(comparison).push_bind(time.to_string()).push("::timestamptz");
            }
        }
        if let Some(caller) = &filter.requested_by {
            query.push(" AND requested_by = ").push_bind(caller);
        }
        if let Some((time, id)) = filter.before {
            query
                .push(" AND (create_time, id) < (")
                .push_bind(time.to_string())
                .push("::timestamptz, ")
                .push_bind(id)
                .push(")");
        }
        query
            .push(" ORDER BY create_time DESC, id DESC LIMIT ")
            .push_bind(i64::try_from(limit).unwrap_or(i64::MAX));
        run("list_plans", query.build_query_as().fetch_all(&self.pool)).await
    }

    /// The claims of the plans that came after `time` for clusters or claims with these names, oldest first.
    pub async fn later_claims(
        &self,
        time: Timestamp,
        namespaces: &[String],
        names: &[String],
    ) -> Result<Vec<(Timestamp, ClaimProgress)>, Error> {
        let query = sqlx::query_as(
            "SELECT (extract(epoch FROM create_time) * 1e6)::bigint, jsonb_path_query(progress, '$.claims[*]', '{}', true) FROM plans
             WHERE namespace = ANY($2) AND create_time > $1::timestamptz AND cluster = ANY($3) ORDER BY create_time",
        );
        let query = query.bind(time.to_string()).bind(namespaces).bind(names);
        let rows: Vec<(i64, serde_json::Value)> =
            run("list_later_claims", query.fetch_all(&self.pool)).await?;
        let read = |(time, claim)| {
            Some((Timestamp::from_microsecond(time).ok()?, serde_json::from_value(claim).ok()?))
        };
        Ok(rows.into_iter().filter_map(read).collect())
    }

    /// The namespaces that have a plan. It steps through the index, one row for each.
    pub async fn namespaces(&self) -> Result<Vec<String>, Error> {
        let query = sqlx::query_scalar(
            "WITH RECURSIVE found (name) AS (
                 SELECT min(namespace) FROM plans
                 UNION ALL SELECT (SELECT min(namespace) FROM plans WHERE namespace > name) FROM found WHERE name IS NOT NULL)
             SELECT name FROM found WHERE name IS NOT NULL",
        );
        run("list_namespaces", query.fetch_all(&self.pool)).await
    }

    /// The StatefulSets that plans are replacing, by namespace. An empty `namespace` means all.
    pub async fn sets_being_replaced(
        &self,
        namespace: &str,
    ) -> Result<BTreeMap<String, Vec<Arc<StatefulSet>>>, Error> {
        let query = sqlx::query_as(
            r#"SELECT namespace, saved FROM plans, jsonb_path_query(progress, '$.owner.replacements[*] ? (@.stage != "done").set') AS saved
               WHERE holds_turn AND $1 IN ('', namespace)"#,
        )
        .bind(namespace);
        let rows: Vec<(String, serde_json::Value)> = run("list_gaps", query.fetch_all(&self.pool)).await?;
        let mut sets = BTreeMap::<_, Vec<_>>::new();
        for (namespace, set) in rows {
            // One unreadable plan must not break every listing.
            sets.entry(namespace).or_default().extend(serde_json::from_value::<Arc<StatefulSet>>(set).ok());
        }
        Ok(sets)
    }

    /// Whether a plan of any format has saved the StatefulSet with this UID, and so will put it back itself,
    /// or has already replaced it and has yet to erase its copy.
    pub async fn has_plan_for_set(&self, namespace: &str, uid: &str) -> Result<bool, Error> {
        let query = sqlx::query_scalar(
            "SELECT EXISTS (SELECT FROM plans WHERE holds_turn AND namespace = $1
                 AND (saved_statefulset IS NOT NULL AND strpos(progress::text, $2) > 0 OR jsonb_path_exists(
                     progress, '$.** ? (exists(@.successor) && @.old.meta.uid == $uid)', jsonb_build_object('uid', $2::text))))",
        );
        run("find_gap", query.bind(namespace).bind(uid).fetch_one(&self.pool)).await
    }

    /// Oldest first, each with its volume.
    pub async fn active_plan_ids(
        &self,
        clusters: &[&ClusterRef],
    ) -> Result<BTreeMap<ClusterRef, Vec<(String, PlanId)>>, Error> {
        let (namespaces, names): (Vec<_>, Vec<_>) =
            clusters.iter().map(|id| (id.namespace.as_str(), id.name.as_str())).unzip();
        let query = sqlx::query_as(
            "SELECT coalesce(intent#>'{part_of,cluster}',
                             jsonb_build_object('namespace', namespace, 'name', cluster, 'kind', kind, 'group', api_group)),
                    coalesce(intent#>>'{part_of,volume}', volume), id FROM plans
             WHERE finish_time IS NULL AND namespace = ANY($1)
               AND (namespace, coalesce(intent#>>'{part_of,cluster,name}', cluster)) IN (SELECT * FROM unnest($1::text[], $2::text[]))
             ORDER BY create_time",
        );
        let rows: Vec<(serde_json::Value, String, PlanId)> =
            run("list_active", query.bind(namespaces).bind(names).fetch_all(&self.pool)).await?;
        let mut ids = BTreeMap::<_, Vec<_>>::new();
        for (cluster, volume, id) in rows {
            let cluster = serde_json::from_value::<ClusterRef>(cluster).unwrap_or_default();
            ids.entry(cluster).or_default().push((volume, id));
        }
        Ok(ids)
    }

    /// As JSON. It can hold secrets.
    pub async fn saved_statefulset(&self, id: PlanId) -> Result<Option<String>, Error> {
        let query = sqlx::query_scalar("SELECT saved_statefulset FROM plans WHERE id = $1").bind(id);
        run("get_saved_statefulset", query.fetch_optional(&self.pool)).await.map(Option::flatten)
    }
}
