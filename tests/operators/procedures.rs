//! For each operator: what Headroom does, and then what the usual runbook does to the same cluster.

use sandbox::{GI, PodMood, notice, operators::Operator, until};
use serde_json::{Value, json};

use crate::{REQUEST, Site, assert_mentions, grow_by_hand, written};

const CLAIMS: &str = "patch persistentvolumeclaims";

impl Site {
    pub async fn grow_claims_by_hand(&self, size: &str) {
        for claim in self.cluster.claims().await {
            grow_by_hand(&self.s, &claim, size).await;
        }
    }

    /// The usual runbook, at its luckiest: the operator looks only once it is over.
    async fn runbook(&self, size: &str) {
        self.cluster.stop().await;
        self.grow_claims_by_hand(size).await;
        self.s.create(self.orphan_by_hand(&self.cluster.sets().await[0], size).await).await;
        self.cluster.start().await;
    }

    pub async fn assert_harm(&self, what: &str) {
        assert_mentions(&self.cluster.harm().await.join("; "), &[what]);
    }

    async fn await_lost_pod(&self, pod: &str) {
        until("the pod to go", || async { self.s.uids("pod").await.get(pod) != Some(&self.pods[pod]) }).await;
    }
}

#[tokio::test]
async fn zalando_has_its_claims_grown_and_then_replaces_the_statefulset_itself() {
    let site = Site::new(Operator::Zalando.cluster("orders-db")).await;

    let plan = site.grow(site.request("15Gi")).await;

    assert_eq!((&*plan.kind, &*plan.group, &*plan.volume), ("postgresql", "acid.zalan.do", "pgdata"));
    site.assert_sizes(15, 15, 15).await;
    assert_eq!(written(&site.s).await, [CLAIMS, "patch postgresqls"]);

    site.runbook("20Gi").await;
    site.assert_harm("put the smaller template back").await;
    assert_eq!(site.cluster.templates().await, [15 * GI]);
    site.cluster.stop().await;
    site.orphan_by_hand("orders-db", "20Gi").await;
    site.cluster.start().await;
    site.assert_harm("rolled every pod").await;
    site.await_lost_pod("orders-db-0").await;
}

#[tokio::test]
async fn cloudnative_pg_with_a_full_disk_grows_although_its_operator_passes_no_size_on() {
    let site = Site::new(Operator::CloudNativePg.cluster("ledger")).await;
    let fill_up = async |size| {
        site.s.pod("ledger-1", PodMood::CrashLoopingBelow(size));
        site.s
            .await_object("pod", "ledger-1", |pod| pod["status"]["containerStatuses"][0]["ready"] == false)
            .await;
    };
    fill_up(15 * GI).await;

    site.grow(site.request("15Gi")).await;

    site.cluster.await_ready().await;
    site.assert_sizes(15, 15, 15).await;
    assert_eq!(written(&site.s).await, [CLAIMS, "patch clusters"]);

    // Its own runbook is to raise the resource.
    fill_up(20 * GI).await;
    site.cluster.declare("20Gi").await;
    site.assert_unharmed().await;
    assert_eq!(site.s.requested("ledger-1").await, 15 * GI);
}

#[tokio::test]
async fn eck_has_its_claims_grown_and_then_replaces_the_statefulset_itself() {
    let site = Site::new(Operator::Eck.cluster("logs")).await;

    site.grow(site.request("15Gi")).await;

    site.assert_sizes(15, 15, 15).await;
    assert_eq!(written(&site.s).await, [CLAIMS, "patch elasticsearches"]);

    site.runbook("20Gi").await;
    site.assert_harm("cannot decrease").await;
}

#[tokio::test]
async fn rabbitmq_is_left_to_grow_its_own_claims() {
    let site = Site::new(Operator::RabbitMq.cluster("queue")).await;

    site.grow(site.request("15Gi")).await;

    site.assert_sizes(15, 15, 15).await;
    assert_eq!(written(&site.s).await, ["patch rabbitmqclusters"]);

    site.grow_claims_by_hand("20Gi").await;
    site.cluster.declare("20Gi").await;
    site.assert_harm("no claim left to grow").await;
    site.runbook("25Gi").await;
    site.assert_harm("cannot shrink").await;
}

#[tokio::test]
async fn strimzi_is_left_to_grow_its_own_claims_and_may_restart_brokers() {
    let site = Site::new(Operator::Strimzi.cluster("brokers")).await;

    let plan = site.service.accepted(site.request("15Gi")).await;
    assert_mentions(notice(&plan, "PODS_MAY_RESTART"), &["Strimzi", "brokers"]);
    site.service.succeeded(&plan).await;

    site.assert_sizes(15, 15, 15).await;
    assert_eq!(written(&site.s).await, ["patch kafkanodepools"]);

    site.grow_claims_by_hand("20Gi").await;
    site.assert_harm("tried to shrink").await;
}

#[tokio::test]
async fn prometheus_is_paused_while_every_shard_is_replaced() {
    let site = Site::new(Operator::Prometheus.cluster("main")).await;
    let mut spec = site.cluster.resource().await["spec"].take();

    site.grow(site.request("15Gi")).await;

    site.assert_sizes(15, 15, 15).await;
    assert_eq!(site.cluster.sets().await, ["prometheus-main", "prometheus-main-shard-1"]);
    *spec.pointer_mut(&format!("/storage/volumeClaimTemplate{REQUEST}")).unwrap() = "15Gi".into();
    assert_eq!(site.cluster.resource().await["spec"], spec);
    let copy = "patch controllerrevisions";
    let shard = [copy, "delete statefulsets", "create statefulsets", "patch statefulsets"];
    let steps = [&[CLAIMS, "patch prometheuses"][..], &shard, &shard, &["patch prometheuses", copy]];
    assert_eq!(written(&site.s).await, steps.concat());
    let owner = site.cluster.resource().await["metadata"]["uid"].take();
    assert!(site.s.list("sts").await.iter().all(|set| set["metadata"]["ownerReferences"][0]["uid"] == owner));

    // The operator writes to the set only when its inputs change, so the loss comes with the next edit.
    site.runbook("20Gi").await;
    site.cluster.patch(json!({"metadata": {"annotations": {"note": "edited"}}})).await;
    site.assert_harm("with its pods").await;
    site.await_lost_pod("prometheus-main-0").await;
}

#[tokio::test]
async fn alertmanager_is_paused_while_its_statefulset_is_replaced() {
    let site = Site::new(Operator::Alertmanager.cluster("main")).await;

    site.grow(site.request("15Gi")).await;

    site.assert_sizes(15, 15, 15).await;
    assert_eq!(site.cluster.resource().await["spec"]["paused"], Value::Null);

    // Raising the resource alone loses the pods and grows nothing.
    site.cluster.declare("20Gi").await;
    site.assert_harm("with its pods").await;
    site.await_lost_pod("alertmanager-main-0").await;
    assert_eq!(site.s.requested("alertmanager-main-db-alertmanager-main-0").await, 15 * GI);
}

#[tokio::test]
async fn awx_has_only_its_claim_grown() {
    let site = Site::new(Operator::Awx.cluster("tower").size("8Gi")).await;

    let plan = site.grow(site.request("20Gi")).await;

    assert_mentions(notice(&plan, "OWNER_LEFT_ALONE"), &["AWX", "to zero"]);
    site.assert_sizes(20, 8, 8).await;
    assert_eq!(written(&site.s).await, [CLAIMS]);

    site.runbook("25Gi").await;
    site.assert_harm("to zero").await;
    site.await_lost_pod("tower-postgres-15-0").await;
}
