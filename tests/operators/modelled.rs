//! For each operator that is a row of the stand-ins' table: what Headroom does, and then the operator's
//! trap, sprung by hand on the same cluster.

use sandbox::{
    GI, notice,
    operators::{Operator, models::*},
};
use serde_json::json;

use crate::{Site, assert_mentions, written};

/// What a resize from 10Gi to 15Gi comes to.
#[derive(Clone, Copy)]
enum Outcome {
    /// Headroom grows the claims and raises the resource, and any StatefulSet follows.
    Raised,
    /// The same, but the StatefulSet keeps its size.
    SetKept,
    /// Headroom raises the resource, and the operator does the rest.
    Delegated,
    /// Headroom replaces the StatefulSet too.
    Replaced,
    ClaimsOnly,
}

/// What a person does to get from there to 20Gi, and the harm that comes of it.
#[derive(Clone, Copy)]
enum Trap {
    Raise(&'static str),
    GrowClaims(&'static str),
    /// Grows the claims past the size that the resource is then given.
    Overshoot(&'static str),
    Annotate(&'static str),
    /// Raises the resource, and no claim grows.
    RaiseInVain,
    /// It has a test of its own.
    Elsewhere,
}

async fn resize(operator: Operator, volume: &str, outcome: Outcome, trap: Trap) {
    let site = Site::new(operator.cluster("my-db")).await;
    let claims = site.cluster.claims().await;

    let plan = site.grow(site.request("15Gi")).await;
    // Whatever the operator has to do, it has done by now.
    site.cluster.stop().await;

    assert_eq!((&*plan.group, &*plan.kind, &*plan.volume), (operator.group(), operator.kind(), volume));
    assert_eq!(plan.claims.len(), claims.len());
    let (grow, raise) = ("patch persistentvolumeclaims", format!("patch {}", operator.plural()));
    let (resource, templates, writes) = match outcome {
        Outcome::Raised => (15, 15, vec![grow, &raise]),
        Outcome::SetKept => {
            assert_mentions(notice(&plan, "STATEFULSET_NOT_REPLACED"), &["starts small"]);
            (15, 10, vec![grow, &raise])
        }
        Outcome::Delegated => {
            notice(&plan, "PODS_MAY_RESTART");
            (15, 15, vec![&*raise])
        }
        Outcome::Replaced => (15, 15, vec![grow, &raise, "patch controllerrevisions", "delete statefulsets"]),
        Outcome::ClaimsOnly => {
            assert_mentions(notice(&plan, "OWNER_LEFT_ALONE"), &["keeps its old size", "and should"]);
            (10, 10, vec![grow])
        }
    };
    site.assert_sizes(15, resource, templates).await;
    let mut written = written(&site.s).await;
    if matches!(outcome, Outcome::Replaced) {
        written.truncate(writes.len());
    }
    assert_eq!(written, writes);
    site.cluster.start().await;
    site.assert_sizes(15, resource, templates).await;

    match trap {
        Trap::Raise(_) | Trap::RaiseInVain => site.cluster.declare("20Gi").await,
        Trap::GrowClaims(_) => site.grow_claims_by_hand("20Gi").await,
        Trap::Overshoot(_) => {
            site.grow_claims_by_hand("25Gi").await;
            site.cluster.declare("20Gi").await;
        }
        Trap::Annotate(_) => {
            site.cluster.patch(json!({"metadata": {"annotations": {"headroom.io/fence": "true"}}})).await
        }
        Trap::Elsewhere => {}
    }
    match trap {
        Trap::Raise(harm) | Trap::GrowClaims(harm) | Trap::Overshoot(harm) | Trap::Annotate(harm) => {
            site.assert_harm(harm).await;
        }
        Trap::RaiseInVain => {
            site.cluster.assert_unharmed().await;
            assert_eq!(site.s.requested(&claims[0]).await, 15 * GI);
        }
        Trap::Elsewhere => {}
    }
}

macro_rules! operators {
    ($($name:ident: $operator:expr, $volume:literal, $outcome:ident, $trap:expr;)*) => {
        $(#[tokio::test]
        async fn $name() {
            use Trap::*;
            resize($operator, $volume, Outcome::$outcome, $trap).await;
        })*
    };
}

operators! {
    kafka_without_node_pools: KAFKA, "kafka/data", Delegated, GrowClaims("larger claim");
    zookeeper: ZOOKEEPER, "zookeeper", Delegated, GrowClaims("larger claim");
    prometheus_agent: PROMETHEUS_AGENT, "db", Replaced, Raise("with its pods");
    thanos_ruler: THANOS_RULER, "data", Replaced, Raise("with its pods");
    pgo: PGO, "main/pgdata", Raised, Elsewhere;
    percona_pg: PERCONA_PG, "main/pgdata", Raised, Elsewhere;
    vm_single: VM_SINGLE, "data", Raised, RaiseInVain;
    vl_single: VL_SINGLE, "data", Raised, RaiseInVain;
    vm_cluster: VM_CLUSTER, "vmstorage", Raised, RaiseInVain;
    opensearch: OPENSEARCH, "nodes", Raised, Overshoot("larger claim");
    opensearch_in_its_older_group: OPSTER, "nodes", Raised, Overshoot("larger claim");
    mariadb: MARIADB, "storage", Raised, Overshoot("larger claim");
    minio: MINIO, "pool-0", SetKept, Annotate("restarted every pod");
    mongodb: MONGODB, "data", ClaimsOnly, Raise("restarted every pod");
    mongodb_community: MONGODB_COMMUNITY, "data-volume", ClaimsOnly, Elsewhere;
    cassandra: CASSANDRA, "server-data", Raised, Overshoot("larger claim");
    percona_xtradb: PXC, "datadir", Delegated, GrowClaims("disks are larger");
    percona_mongodb: PSMDB, "rs0", Delegated, GrowClaims("disks are larger");
    clickhouse: CLICKHOUSE, "data", ClaimsOnly, Raise("restarted every pod");
    clickhouse_with_its_own_provisioner: CLICKHOUSE_PROVISIONING, "data", Delegated, Elsewhere;
    redis: REDIS, "data", SetKept, Annotate("restarted every pod");
    redis_replication: REDIS_REPLICATION, "data", SetKept, Overshoot("larger claim");
    redis_cluster: REDIS_CLUSTER, "data", SetKept, Overshoot("larger claim");
}

#[tokio::test]
async fn loki_has_no_size_to_raise() {
    let site = Site::new(LOKI.cluster("logs")).await;

    let plan = site.grow(site.service.request("wal-logs-ingester-0", "15Gi")).await;

    assert_eq!((&*plan.kind, &*plan.volume), ("LokiStack", "ingester/wal"));
    assert_mentions(notice(&plan, "OWNER_LEFT_ALONE"), &["grows no claim"]);
    site.assert_sizes(15, 10, 10).await;
    assert_eq!(written(&site.s).await, ["patch persistentvolumeclaims"]);
    site.cluster.declare("20Gi").await;
    site.assert_harm("restarted every pod").await;
}
