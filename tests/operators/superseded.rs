//! Claims whose labels fit two resources belong to the one that holds their size.

use sandbox::{
    GI, StatefulSet,
    operators::{Operator, models::*},
    proto::ClaimState,
};
use serde_json::{Value, json};

use crate::{Site, await_listing, written};

fn owned_by(owner: &Value) -> Value {
    let (name, uid) = (&owner["metadata"]["name"], &owner["metadata"]["uid"]);
    let reference = json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": name, "uid": uid, "controller": true});
    json!({"metadata": {"ownerReferences": [reference]}})
}

#[tokio::test]
async fn percona_pg_is_raised_and_not_the_cluster_that_it_generates() {
    let site = Site::new(PERCONA_PG.cluster("db").replicas(1)).await;
    site.s.define(PGO.definition()).await;
    let child =
        site.s.create(PGO.cluster("db").replicas(1).with(owned_by(&site.cluster.resource().await))).await;
    let labels = json!({"metadata": {"labels": PERCONA_PG.labels("db")}});
    site.s.create(StatefulSet::new("db-repo-host").replicas(0).with(labels).with(owned_by(&child))).await;
    await_listing(&site.service, &["db PerconaPGCluster 0: main/pgdata 10×1"]).await;

    site.grow(site.request("15Gi")).await;

    assert_eq!(written(&site.s).await, ["patch persistentvolumeclaims", "patch perconapgclusters"]);
}

#[tokio::test]
async fn a_kafka_with_node_pools_leaves_its_brokers_to_them_whatever_its_spec_still_says() {
    let by_annotation = json!({"metadata": {"annotations": {"strimzi.io/node-pools": "enabled"}}});
    let by_status = json!({"status": {"kafkaNodePools": [{"name": "kafka"}]}});
    for (name, sign) in [("kafka", by_annotation), ("kafka/status", by_status)] {
        // The pool, the Kafka and the claims are named as after a migration to pools.
        let site = Site::new(Operator::Strimzi.cluster("kafka").replicas(1)).await;
        site.s.define(KAFKA.definition()).await;
        site.s.create(KAFKA.cluster("kafka").replicas(1)).await;
        await_listing(&site.service, &["kafka Kafka 1: kafka/data 10×1"]).await;
        site.s.patch("kafkas", name, sign).await;
        await_listing(&site.service, &["kafka KafkaNodePool 1: data 10×1"]).await;

        site.grow(site.request("15Gi")).await;

        assert_eq!(written(&site.s).await, ["patch kafkanodepools"]);
    }
}

#[tokio::test]
async fn a_kafka_without_node_pools_does_not_wait_for_a_broker_that_it_no_longer_has() {
    let site = Site::new(KAFKA.cluster("events")).await;
    site.cluster.patch(json!({"spec": {"kafka": {"replicas": 1}}})).await;
    site.cluster.await_ready().await;

    let plan = site.grow(site.request("15Gi")).await;

    let states = Vec::from_iter(plan.claims.iter().map(|claim| claim.state()));
    assert_eq!(states, [ClaimState::Done, ClaimState::AwaitingMount]);
    assert_eq!(written(&site.s).await, ["patch kafkas", "patch persistentvolumeclaims"]);
    assert_eq!(site.s.requested("data-events-kafka-1").await, 15 * GI);
}

#[tokio::test]
async fn an_opensearch_cluster_that_has_moved_to_the_new_group_lists_once() {
    let site = Site::new(OPENSEARCH.cluster("logs").replicas(1)).await;
    site.s.define(OPSTER.definition()).await;
    site.s.create(OPSTER.cluster("logs")).await;
    site.s.create(OPSTER.cluster("other")).await;
    let listing = ["logs OpenSearchCluster 1: nodes 10×1", "other OpenSearchCluster 0: nodes 10×0"];
    await_listing(&site.service, &listing).await;

    assert_eq!(site.grow(site.request("15Gi")).await.group, "opensearch.org");
}
