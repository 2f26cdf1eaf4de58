//! Resources whose size is kept somewhere else.

use futures::future::join_all;
use sandbox::{GI, notice, operators::Operator, proto::ResizeVolumeRequest};
use serde_json::{Value, json};

use crate::{Site, assert_mentions, await_listing, written};

fn argo_cd() -> Value {
    json!({"metadata": {"annotations": {"argocd.argoproj.io/tracking-id": "shop:db"}}})
}

fn flux() -> Value {
    json!({"metadata": {"labels": {"kustomize.toolkit.fluxcd.io/name": "shop"}}})
}

fn overriding(request: ResizeVolumeRequest) -> ResizeVolumeRequest {
    ResizeVolumeRequest { override_gitops: true, ..request }
}

#[tokio::test]
async fn only_the_claims_grow_where_that_is_safe_until_the_caller_overrides() {
    let cases = [
        (Operator::Zalando, argo_cd(), ["Argo CD", "spec.volume.size to 15Gi in Git", "keeps its pods"]),
        (Operator::CloudNativePg, flux(), ["Flux", "spec.storage.size to 15Gi in Git", "new instances"]),
        (Operator::Eck, flux(), ["Flux", "spec.nodeSets[name=default].", "keeps its pods"]),
    ];
    join_all(cases.map(async |(operator, marks, advice)| {
        let site = Site::new(operator.cluster("db").replicas(1).with(marks)).await;

        let plan = site.grow(site.request("15Gi")).await;
        assert_mentions(notice(&plan, "UPDATE_SOURCE"), &advice);
        site.assert_sizes(15, 10, 10).await;
        assert_eq!(written(&site.s).await, ["patch persistentvolumeclaims"]);

        let plan = site.grow(overriding(site.request("15Gi"))).await;
        assert_mentions(notice(&plan, "UPDATE_SOURCE"), &[advice[0], "holds the old size"]);
        site.assert_sizes(15, 15, 15).await;
    }))
    .await;
}

#[tokio::test]
async fn the_advice_for_a_prometheus_with_a_source_loses_nothing() {
    let helm = json!({"metadata": {"annotations": {"meta.helm.sh/release-name": "monitoring"}}});
    let erasing = json!({"spec": {"persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete"}}});
    join_all([("Argo CD", argo_cd()), ("Helm", helm)].map(async |(tool, marks)| {
        let site =
            Site::new(Operator::Prometheus.cluster("main").replicas(1).with(marks).with(erasing.clone()))
                .await;
        let claims = site.s.uids("pvc").await;

        let plan = site.grow(site.request("15Gi")).await;
        let advice =
            [tool, "Leave the old size", "the claims and their data", "(3) only if that plan has changed"];
        assert_mentions(notice(&plan, "UPDATE_SOURCE"), &advice);
        site.cluster.declare("10Gi").await;
        site.assert_sizes(15, 10, 10).await;

        site.grow(overriding(site.request("15Gi"))).await;
        site.assert_sizes(15, 15, 15).await;
        site.cluster.declare("15Gi").await;
        site.assert_unharmed().await;
        assert_eq!(site.s.uids("pvc").await, claims);
    }))
    .await;
}

#[tokio::test]
async fn openshift_monitoring_and_awx_keep_their_size_even_with_the_overrides() {
    let openshift =
        json!({"metadata": {"labels": {"app.kubernetes.io/managed-by": "cluster-monitoring-operator"}}});
    let cases = [
        (
            Operator::Prometheus,
            openshift,
            "UPDATE_SOURCE",
            "Leave the old size in the ConfigMap cluster-monitoring-config",
        ),
        (Operator::Awx, argo_cd(), "OWNER_LEFT_ALONE", "keeps its old size, and should, at its source too"),
    ];
    join_all(cases.map(async |(operator, marks, reason, advice)| {
        let site = Site::new(operator.cluster("main").replicas(1).with(marks)).await;

        let request = ResizeVolumeRequest { override_source: true, ..overriding(site.request("15Gi")) };
        let plan = site.grow(request).await;

        assert_mentions(notice(&plan, reason), &[advice]);
        assert!(plan.notices.iter().all(|notice| !notice.message.contains("to 15Gi")), "{:?}", plan.notices);
        site.assert_sizes(15, 10, 10).await;
    }))
    .await;
}

#[tokio::test]
async fn a_resource_that_gets_a_source_while_the_disks_grow_is_left_alone() {
    join_all([Operator::CloudNativePg, Operator::Prometheus].map(async |operator| {
        let site = Site::new(operator.cluster("main").replicas(1)).await;
        site.s.resizer("*", sandbox::Resizer::Absent);
        let plan = site.service.accepted(site.request("15Gi")).await;
        site.service.await_plan(&plan, "a wait", |plan| plan.waiting.is_some()).await;

        site.cluster.patch(argo_cd()).await;
        site.s.resizer("*", sandbox::Resizer::Working);

        assert_mentions(notice(&site.service.succeeded(&plan).await, "OWNER_LEFT_ALONE"), &["Argo CD"]);
        site.assert_sizes(15, 10, 10).await;
    }))
    .await;
}

#[tokio::test]
async fn an_operator_that_must_grow_its_own_claims_is_refused_until_the_caller_overrides() {
    let cases = [
        (Operator::RabbitMq, flux(), ["Flux", "spec.persistence.storage to 15Gi in Git", "grows the claims"]),
        (
            Operator::Strimzi,
            argo_cd(),
            ["Argo CD", "spec.storage.size to 15Gi in Git", "restart the brokers"],
        ),
    ];
    join_all(cases.map(async |(operator, marks, advice)| {
        let site = Site::new(operator.cluster("bus").replicas(1).with(marks)).await;

        assert_mentions(&site.refused(site.request("15Gi"), "MANAGED_BY_GITOPS").await, &advice);
        site.assert_untouched().await;

        site.grow(overriding(site.request("15Gi"))).await;
        site.assert_sizes(15, 15, 15).await;
    }))
    .await;
}

#[tokio::test]
async fn a_size_that_is_put_back_at_once_is_reported_and_not_raised_again() {
    let (site, proxy) = Site::proxied(Operator::CloudNativePg.cluster("ledger").replicas(1)).await;
    let raise = proxy.hold("patch clusters/ledger");
    let plan = site.service.accepted(site.request("15Gi")).await;

    let answer = raise.caught().await.deliver().await;
    site.cluster.declare("10Gi").await;
    await_listing(&site.service, &["ledger Cluster 1: pgdata 10×1 drifted"]).await;
    drop(answer);

    let plan = site.service.succeeded(&plan).await;
    assert_mentions(notice(&plan, "OWNER_REVERTED"), &["10Gi", "spec.storage.size to 15Gi"]);
    site.assert_sizes(15, 10, 10).await;
}

#[tokio::test]
async fn a_size_that_is_put_back_before_the_operator_acts_fails_the_plan() {
    let site = Site::new(Operator::Strimzi.cluster("brokers").replicas(1)).await;
    site.cluster.stop().await;
    let plan = site.service.accepted(site.request("15Gi")).await;
    site.service.await_plan(&plan, "a wait for the operator", |plan| plan.waiting.is_some()).await;
    assert_eq!(site.cluster.declared().await, 15 * GI);

    site.cluster.declare("10Gi").await;

    assert_mentions(&site.service.failed(&plan, "OWNER_REVERTED").await, &["spec.storage.size"]);
    site.cluster.start().await;
    site.assert_sizes(10, 10, 10).await;
}

#[tokio::test]
async fn an_edit_between_the_look_and_the_patch_is_kept_and_moves_the_patch() {
    let space = |name| json!({"name": name, "storage": {"size": "10Gi"}});
    let spaces = |all: Value| json!({"spec": {"tablespaces": all}});
    let blueprint = Operator::CloudNativePg.cluster("ledger").replicas(1);
    let (site, proxy) = Site::proxied(blueprint.with(spaces(json!([space("hot"), space("cold")])))).await;
    let raise = proxy.hold("patch clusters/ledger");
    let plan = site.service.resize("ledger-1-tbs-hot", "15Gi").await;

    let held = raise.caught().await;
    site.cluster.patch(spaces(json!([space("cold"), space("hot")]))).await;
    assert!(!held.release().await);

    site.service.succeeded(&plan).await;
    let spaces = site.cluster.resource().await["spec"]["tablespaces"].take();
    assert_eq!([&spaces[0]["storage"]["size"], &spaces[1]["storage"]["size"]], ["10Gi", "15Gi"]);
}

#[tokio::test]
async fn a_mark_on_an_operators_claim_counts_unless_the_resource_has_it_too() {
    let site = Site::new(Operator::Prometheus.cluster("main").replicas(1)).await;
    let forced = json!({"metadata": {"annotations": {"argocd.argoproj.io/sync-options": "Force=true"}}});
    let claim = site.cluster.claims().await.remove(0);
    for marks in [argo_cd(), forced] {
        site.s.patch("pvc", &claim, marks).await;
    }
    let alone = ResizeVolumeRequest { claim: claim.clone(), ..site.request("15Gi") };
    for request in [site.request("15Gi"), alone.clone()] {
        assert_mentions(&site.refused(request, "UNSAFE_FOR_SOURCE").await, &[&claim]);
    }

    site.cluster.patch(argo_cd()).await;
    site.grow(alone).await;
    site.grow(site.request("15Gi")).await;
    site.assert_sizes(15, 10, 10).await;
}
