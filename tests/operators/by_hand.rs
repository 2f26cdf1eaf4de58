//! Clusters that people have been at: claims patched by hand, scale-downs, operators that are down.

use futures::future::join_all;
use sandbox::{
    GI, notice,
    operators::Operator,
    proto::{CancelPlanRequest, ClaimState, PlanState},
};
use serde_json::json;

use crate::{Site, assert_mentions, claims_only, grow_by_hand, written};

#[tokio::test]
async fn claims_that_were_all_grown_by_hand_need_only_their_owner_raised() {
    let operators = [Operator::Zalando, Operator::CloudNativePg, Operator::Eck, Operator::Alertmanager];
    join_all(operators.map(async |operator| {
        let site = Site::new(operator.cluster("db").replicas(1)).await;
        grow_by_hand(&site.s, &site.cluster.claims().await[0], "15Gi").await;

        let plan = site.grow(site.request("15Gi")).await;

        assert_eq!(plan.steps.len(), 1, "{plan:#?}");
        site.assert_sizes(15, 15, 15).await;
        assert!(written(&site.s).await.iter().all(|write| !write.contains("claims")));
        notice(&site.service.accepted(site.request("15Gi")).await, "NOTHING_TO_DO");
    }))
    .await;
}

#[tokio::test]
async fn rabbitmq_is_raised_only_while_some_replica_has_a_claim_to_grow() {
    let site = Site::new(Operator::RabbitMq.cluster("queue")).await;
    grow_by_hand(&site.s, "persistence-queue-server-0", "15Gi").await;
    site.grow(site.request("15Gi")).await;
    site.assert_sizes(15, 15, 15).await;

    for claim in site.cluster.claims().await {
        grow_by_hand(&site.s, &claim, "20Gi").await;
    }
    assert_mentions(
        &site.refused(site.request("20Gi"), "UNSAFE_FOR_OWNER").await,
        &["smallest safe size is 21Gi"],
    );

    site.grow(site.request("21Gi")).await;
    site.assert_sizes(21, 21, 21).await;
}

#[tokio::test]
async fn strimzi_is_never_raised_to_less_than_a_claim_and_is_mended_by_that_size() {
    let site = Site::new(Operator::Strimzi.cluster("brokers")).await;
    grow_by_hand(&site.s, "data-kafka-brokers-0", "20Gi").await;
    assert_eq!(site.cluster.harm().await, ["tried to shrink a claim and stopped reconciling"]);

    let message = site.refused(site.request("15Gi"), "UNSAFE_FOR_OWNER").await;
    assert_mentions(&message, &["data-kafka-brokers-0", "smallest safe size is 20Gi"]);
    site.assert_untouched().await;

    site.grow(site.request("20Gi")).await;
    assert_eq!(site.s.capacity("data-kafka-brokers-1").await, 20 * GI);
    assert_eq!(written(&site.s).await, ["patch kafkanodepools"]);
}

#[tokio::test]
async fn claims_left_by_a_scale_down_are_patched_only_after_the_resource() {
    join_all([Operator::RabbitMq, Operator::Strimzi].map(async |operator| {
        let mut site = Site::new(operator.cluster("bus")).await;
        site.cluster.patch(json!({"spec": {"replicas": 1}})).await;
        site.cluster.await_ready().await;
        site.pods = site.s.uids("pod").await;

        let plan = site.grow(site.request("15Gi")).await;

        let states = Vec::from_iter(plan.claims.iter().map(|claim| claim.state()));
        assert_eq!(states, [ClaimState::Done, ClaimState::AwaitingMount]);
        let raise = format!("patch {}", operator.plural());
        assert_eq!(written(&site.s).await, [&*raise, "patch persistentvolumeclaims"]);
        let writes = site.s.writes().await;
        assert!(writes.iter().all(|write| write.name != plan.claims[0].name), "{writes:#?}");
        assert_eq!(site.s.requested(&plan.claims[1].name).await, 15 * GI);
        site.assert_unharmed().await;
    }))
    .await;
}

#[tokio::test]
async fn an_operator_that_is_down_or_paused_gives_a_wait_that_says_so() {
    let down = async {
        let site = Site::new(Operator::Strimzi.cluster("brokers").replicas(1)).await;
        site.cluster.stop().await;
        let plan = site.service.accepted(site.request("15Gi")).await;
        let waiting = site.service.waiting(&plan, "OPERATOR_NOT_REACTING").await;
        assert_mentions(&waiting.message, &["data-kafka-brokers-0", "check that it runs"]);
        assert_eq!(site.s.requested("data-kafka-brokers-0").await, 10 * GI);

        site.cluster.start().await;
        site.service.succeeded(&plan).await;
        site.assert_sizes(15, 15, 15).await;
    };
    let paused = async {
        let site = Site::new(Operator::RabbitMq.cluster("queue").replicas(1)).await;
        site.cluster
            .patch(json!({"metadata": {"labels": {"rabbitmq.com/pauseReconciliation": "true"}}}))
            .await;
        let plan = site.service.accepted(site.request("15Gi")).await;
        site.service.waiting(&plan, "OPERATOR_NOT_REACTING").await;

        // The raised size stays, and the operator is going to act on it.
        let cancel = CancelPlanRequest { id: plan.id.clone(), ..Default::default() };
        site.service.client().cancel_plan(cancel).await.unwrap();
        let plan = site.service.await_state(&plan, PlanState::Cancelled).await;
        assert_mentions(notice(&plan, "CANCELLED"), &["does not stop: persistence-queue-server-0"]);
        assert_eq!(site.cluster.declared().await, 15 * GI);
    };
    tokio::join!(down, paused);
}

#[tokio::test]
async fn claims_only_leaves_the_owner_alone_with_a_notice() {
    let operators =
        [Operator::Zalando, Operator::CloudNativePg, Operator::Eck, Operator::Prometheus, Operator::Awx];
    join_all(operators.map(async |operator| {
        let site = Site::new(operator.cluster("db").replicas(1)).await;

        let plan = site.grow(claims_only(site.request("15Gi"))).await;

        assert_mentions(notice(&plan, "OWNER_LEFT_ALONE"), &["claims_only", "spec."]);
        site.assert_sizes(15, 10, 10).await;
        assert_eq!(written(&site.s).await, ["patch persistentvolumeclaims"]);
    }))
    .await;
}
