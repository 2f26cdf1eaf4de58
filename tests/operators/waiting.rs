//! A plan ends only once the operator has done its own part.

use futures::future::join_all;
use sandbox::{
    GI,
    operators::{Operator, models::*},
    proto::{Plan, PlanState, StepState},
};
use serde_json::{Value, json};

use crate::{Site, assert_mentions};

impl Site {
    async fn await_wait(&self, plan: &Plan, words: &str) -> Plan {
        let says_so = |plan: &Plan| plan.waiting.as_ref().is_some_and(|it| it.message.contains(words));
        self.service.await_plan(plan, words, says_so).await
    }
}

#[tokio::test]
async fn a_plan_waits_until_the_statefulset_is_back_with_the_new_size() {
    join_all([Operator::Zalando, Operator::Eck, MARIADB].map(async |operator| {
        let site = Site::new(operator.cluster("db").replicas(1)).await;
        let name = site.cluster.sets().await.remove(0);
        site.cluster.stop().await;

        let plan = site.service.accepted(site.request("15Gi")).await;
        let plan = site.await_wait(&plan, &format!("has yet to replace StatefulSet {name}")).await;
        assert!(plan.steps.iter().any(|step| step.state() == StepState::Running), "{plan:#?}");

        // The test takes the operator's part, one move at a time.
        if operator == Operator::Eck {
            let (pod, resource) = (format!("{name}-0"), site.cluster.resource().await);
            let mut owners = site.s.get("pod", &pod).await["metadata"]["ownerReferences"].take();
            let owner = json!({"apiVersion": resource["apiVersion"], "kind": resource["kind"], "name": "db", "uid": resource["metadata"]["uid"]});
            owners.as_array_mut().unwrap().push(owner);
            site.s.patch("pod", &pod, json!({"metadata": {"ownerReferences": owners}})).await;
        }
        let successor = site.orphan_by_hand(&name, "15Gi").await;
        site.await_wait(&plan, &format!("give pod {name}-0 a StatefulSet")).await;
        site.s.create(successor).await;

        site.service.succeeded(&plan).await;
        site.cluster.start().await;
        site.assert_sizes(15, 15, 15).await;
    }))
    .await;
}

#[tokio::test]
async fn rabbitmq_is_waited_for_after_its_claims_have_grown() {
    let site = Site::new(Operator::RabbitMq.cluster("db").replicas(1)).await;
    site.cluster.stop().await;
    let plan = site.service.accepted(site.request("15Gi")).await;
    site.await_wait(&plan, "the request of claim").await;

    let successor = site.orphan_by_hand("db-server", "15Gi").await;
    site.grow_claims_by_hand("15Gi").await;
    site.await_wait(&plan, "give pod db-server-0 a StatefulSet").await;
    site.s.create(successor).await;

    site.service.succeeded(&plan).await;
}

#[tokio::test]
async fn cloudnative_pg_is_waited_for_while_it_reports_a_resize() {
    let site = Site::new(Operator::CloudNativePg.cluster("db").replicas(1)).await;
    let report = async |claims: Value| {
        site.s
            .patch("clusters.postgresql.cnpg.io", "db/status", json!({"status": {"resizingPVC": claims}}))
            .await;
    };
    report(json!(["db-1"])).await;

    let plan = site.service.accepted(site.request("15Gi")).await;
    site.await_wait(&plan, "CloudNativePG has yet to report").await;
    report(json!([])).await;

    site.service.succeeded(&plan).await;
}

#[tokio::test]
async fn an_operator_that_never_does_its_part_is_named_and_the_plan_can_be_cancelled() {
    let site = Site::new(Operator::Zalando.cluster("db").replicas(1)).await;
    site.cluster.stop().await;
    let plan = site.service.accepted(site.request("15Gi")).await;

    site.service.waiting(&plan, "OPERATOR_WORKING").await;
    let waiting = site.service.waiting(&plan, "OPERATOR_NOT_REACTING").await;
    assert_mentions(&waiting.message, &["Zalando", "StatefulSet db", "check that it runs"]);
    assert_eq!(site.s.capacity("pgdata-db-0").await, 15 * GI);

    assert!(site.cancel(&plan).await);
    site.service.await_state(&plan, PlanState::Cancelled).await;
    site.cluster.start().await;
    site.assert_sizes(15, 15, 15).await;
}
