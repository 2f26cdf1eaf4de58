//! Which claims are part of an operator's volume, and which of them may grow without the others.

use sandbox::{
    Claim, GI, Resizer, Scenario, notice,
    operators::Operator,
    proto::{Plan, ResizeVolumeRequest},
};
use serde_json::{Value, json};
use tonic::Code;

use crate::{HEADROOM, Site, assert_mentions, await_listing, claims_only, written};

fn names(plan: &Plan) -> Vec<&str> {
    plan.claims.iter().map(|claim| claim.name.as_str()).collect()
}

fn labelled(name: &str, labels: Value) -> Claim {
    Claim::new(name, "10Gi").with(json!({"metadata": {"labels": labels}}))
}

fn only(claim: &str, request: ResizeVolumeRequest) -> ResizeVolumeRequest {
    ResizeVolumeRequest { claim: claim.into(), ..request }
}

#[tokio::test]
async fn a_claim_that_cloudnative_pg_detached_is_no_replicas() {
    let site = Site::new(Operator::CloudNativePg.cluster("ledger").replicas(1)).await;
    let kept = labelled("ledger-2", json!({"cnpg.io/cluster": "ledger", "cnpg.io/pvcRole": "PG_DATA"}));
    site.s.claim(kept.annotation("cnpg.io/pvcStatus", "detached")).await;
    await_listing(
        &site.service,
        &["ledger Cluster 1: pgdata 10×1", "ledger-2 PersistentVolumeClaim 1: ledger-2 10×1"],
    )
    .await;

    assert_eq!(names(&site.grow(site.request("15Gi")).await), ["ledger-1"]);
    assert_eq!(site.s.requested("ledger-2").await, 10 * GI);

    let plan = site.grow(site.service.request("ledger-2", "12Gi")).await;
    assert_mentions(notice(&plan, "OWNER_LEFT_ALONE"), &["no longer part", "CloudNativePG"]);
    site.assert_unharmed().await;
}

#[tokio::test]
async fn a_deleted_kafkas_claims_are_not_those_of_the_next_pool_of_that_name() {
    let pool = Operator::Strimzi.cluster("brokers").replicas(1);
    let site = Site::new(pool.with(json!({"metadata": {"labels": {"strimzi.io/cluster": "kafka"}}}))).await;
    let labels = json!({"strimzi.io/cluster": "old", "strimzi.io/pool-name": "brokers"});
    site.s.claim(labelled("data-old-brokers-0", labels)).await;

    assert_eq!(names(&site.grow(site.request("15Gi")).await), ["data-kafka-brokers-0"]);
    assert_eq!(site.s.requested("data-old-brokers-0").await, 10 * GI);

    let message = site.refused(site.service.request("data-old-brokers-0", "20Gi"), "UNKNOWN_OWNER").await;
    assert_mentions(&message, &["no part of the KafkaNodePool.kafka.strimzi.io brokers"]);
    site.assert_sizes(15, 15, 0).await;
}

#[tokio::test]
async fn the_claim_that_awx_kept_from_an_older_postgres_is_not_paid_for() {
    let site = Site::new(Operator::Awx.cluster("tower")).await;
    let mut labels = Operator::Awx.labels("tower");
    labels["app.kubernetes.io/instance"] = "postgres-13-tower".into();
    labels["app.kubernetes.io/name"] = "postgres-13".into();
    site.s.claim(labelled("postgres-13-tower-postgres-13-0", labels)).await;

    assert_eq!(names(&site.grow(site.request("20Gi")).await), ["postgres-15-tower-postgres-15-0"]);
    assert_eq!(site.s.requested("postgres-13-tower-postgres-13-0").await, 10 * GI);
    site.assert_sizes(20, 10, 10).await;
}

#[tokio::test]
async fn the_volumes_that_an_override_adds_to_rabbitmq_grow_and_leave_the_resource_alone() {
    let template =
        |name| json!({"metadata": {"name": name}, "spec": {"resources": {"requests": {"storage": "10Gi"}}}});
    let templates = ["persistence", "quorum-wal", "quorum-segments"].map(template);
    let spec = json!({"override": {"statefulSet": {"spec": {"volumeClaimTemplates": templates}}}});
    let site = Site::new(Operator::RabbitMq.cluster("queue").with(json!({"spec": spec}))).await;
    await_listing(
        &site.service,
        &["queue RabbitmqCluster 2: persistence 10×2, quorum-wal 10×2, quorum-segments 10×2"],
    )
    .await;
    let of = |volume: &str, size| ResizeVolumeRequest { volume: volume.into(), ..site.request(size) };

    let plan = site.grow(of("quorum-wal", "15Gi")).await;
    assert_eq!(names(&plan), ["quorum-wal-queue-server-0", "quorum-wal-queue-server-1"]);
    assert_mentions(
        notice(&plan, "OWNER_LEFT_ALONE"),
        &["keeps its old size for volume quorum-wal, and should"],
    );
    site.grow(claims_only(of("quorum-segments-queue-server", "15Gi"))).await;
    site.grow(only("quorum-wal-queue-server-1", site.request("20Gi"))).await;
    assert_eq!(written(&site.s).await, ["patch persistentvolumeclaims"]);
    assert_eq!(site.s.capacity("quorum-segments-queue-server-1").await, 15 * GI);
    assert_eq!(site.s.capacity("quorum-wal-queue-server-1").await, 20 * GI);

    site.grow(of("persistence", "12Gi")).await;
    site.assert_unharmed().await;
}

#[tokio::test]
async fn the_claims_of_a_kafka_that_cannot_be_read_are_offered_no_option() {
    let s = Scenario::new(HEADROOM).await;
    s.claim(labelled("data-events-kafka-0", json!({"strimzi.io/cluster": "events"}))).await;
    // Later versions label the claims with a pool that exists only in the operator's memory.
    s.claim(labelled(
        "data-events-kafka-1",
        json!({"strimzi.io/cluster": "events", "strimzi.io/pool-name": "kafka"}),
    ))
    .await;
    let service = s.serve().await;

    for name in ["data-events-kafka-0", "data-events-kafka-1"] {
        let request = service.request(name, "15Gi");
        for (request, reason) in
            [(request.clone(), "UNKNOWN_OWNER"), (claims_only(request), "UNSAFE_FOR_OWNER")]
        {
            let message = service.refused(request, Code::FailedPrecondition, reason).await;
            assert_mentions(&message, &["spec.kafka.storage", "Kafka resource events"]);
            assert!(!message.contains("claims_only"), "{message}");
        }
    }
    assert_eq!(written(&s).await, [""; 0]);
}

#[tokio::test]
async fn a_claim_that_lost_its_labels_is_still_that_of_the_operator_whose_pod_mounts_it() {
    let s = Scenario::new(HEADROOM).await;
    let claim = Claim::new("data-kafka-brokers-0", "10Gi");
    let mut pod = claim.pod("kafka-brokers-0");
    pod["metadata"]["labels"] = Operator::Strimzi.labels("brokers");
    s.claim(claim).await;
    s.create(pod).await;
    let service = s.serve().await;

    let request = claims_only(service.request("data-kafka-brokers-0", "15Gi"));
    assert_mentions(
        &service.refused(request, Code::FailedPrecondition, "UNSAFE_FOR_OWNER").await,
        &["Strimzi", "labels"],
    );
}

#[tokio::test]
async fn a_second_owner_of_an_operators_claim_counts_too() {
    for operator in [Operator::Zalando, Operator::CloudNativePg] {
        let site = Site::new(operator.cluster("orders-db").replicas(1)).await;
        let owner =
            json!({"apiVersion": "disks.example.com/v1", "kind": "DiskPolicy", "name": "gold", "uid": "1"});
        let claim = &site.cluster.claims().await[0];
        site.s.patch("pvc", claim, json!({"metadata": {"ownerReferences": [owner]}})).await;

        assert_mentions(
            &site.refused(site.request("15Gi"), "UNKNOWN_OWNER").await,
            &["DiskPolicy", "claims_only"],
        );
        site.grow(claims_only(site.request("15Gi"))).await;
        site.assert_sizes(15, 10, 10).await;
    }
}

#[tokio::test]
async fn one_claims_request_is_not_lowered_below_what_its_operator_wants() {
    let site = Site::new(Operator::CloudNativePg.cluster("ledger")).await;
    site.s.resizer("*", Resizer::Absent);
    site.cluster.declare("30Gi").await;
    site.cluster.await_ready().await;

    let lower = ResizeVolumeRequest { replace: true, ..only("ledger-1", site.request("15Gi")) };
    let message = site.refused(lower, "SHRINK_NOT_SUPPORTED").await;
    assert_mentions(&message, &["/ledger says 30Gi in spec.storage.size"]);
    site.assert_untouched().await;
}

#[tokio::test]
async fn one_claim_grows_alone_only_under_an_operator_that_tolerates_it() {
    for operator in Operator::ALL {
        let site = Site::new(operator.cluster("main")).await;
        let claims = site.cluster.claims().await;
        let request = only(&claims[0], site.request("15Gi"));
        if matches!(operator, Operator::RabbitMq | Operator::Strimzi) {
            assert_mentions(&site.refused(request, "UNSAFE_FOR_OWNER").await, &["leave out claim"]);
            site.assert_untouched().await;
        } else {
            let plan = site.grow(request).await;
            assert_eq!(
                (&*plan.kind, &*plan.cluster, names(&plan)),
                (operator.kind(), "main", vec![&*claims[0]])
            );
            assert_eq!(written(&site.s).await, ["patch persistentvolumeclaims"]);
            site.assert_unharmed().await;
        }

        site.grow(site.request("15Gi")).await;
        for claim in &claims {
            assert_eq!(site.s.capacity(claim).await, 15 * GI, "{claim}");
        }
        site.assert_unharmed().await;
    }
}
