//! A Prometheus operator that has not seen the pause costs neither a pod nor a claim.

use sandbox::{
    GI, Options, Sandbox, Scenario, StatefulSet, notice,
    operators::{Blueprint, Operator},
    until,
};
use serde_json::{Value, json};

use crate::{HEADROOM, Site, assert_mentions, written};

const SET: &str = "prometheus-main";
const HASH: &str = "prometheus-operator-input-hash";
const POLICY: &str = "persistentVolumeClaimRetentionPolicy";

fn prometheus() -> Blueprint {
    Operator::Prometheus
        .cluster("main")
        .replicas(1)
        .with(json!({"spec": {POLICY: {"whenDeleted": "Delete"}}}))
}

impl Site {
    /// Waits until the operator has updated both shards at this size, with the policy that it wants.
    async fn await_taken_over(&self, size: i64) {
        self.assert_sizes(size, size, size).await;
        for set in self.s.list("sts").await {
            assert_ne!(set["metadata"]["annotations"][HASH], "headroom.io/awaiting-operator");
            assert_eq!(set["spec"][POLICY]["whenDeleted"], "Delete");
        }
    }
}

#[tokio::test]
async fn the_stand_in_loses_pods_and_claims_to_the_runbook_when_its_watch_is_late() {
    let site = Site::new(prometheus()).await;
    let claim = format!("{SET}-db-{SET}-0");
    site.cluster.stop().await;
    site.cluster.patch(json!({"metadata": {"annotations": {"note": "edited"}}})).await;
    site.cluster.fall_behind().await;
    site.cluster.patch(json!({"spec": {"paused": true}})).await;
    site.cluster.declare("15Gi").await;
    let set = site.s.statefulset(site.orphan_by_hand(SET, "15Gi").await).await;
    let owned = |claim: &Value| claim["metadata"]["ownerReferences"][0]["uid"] == set["metadata"]["uid"];
    let uid = site.s.await_object("pvc", &claim, owned).await["metadata"]["uid"].take();

    site.cluster.start().await;

    assert_eq!(site.cluster.harm().await, ["deleted a StatefulSet with its pods"]);
    until("the claim to go", || async { site.s.uids("pvc").await.values().all(|it| *it != uid) }).await;
}

#[tokio::test]
async fn an_operator_with_a_late_watch_is_refused_its_delete_and_takes_over_once_it_has_caught_up() {
    let site = Site::new(prometheus()).await;
    let claims = site.s.uids("pvc").await;
    site.cluster.fall_behind().await;
    site.cluster.stop().await;
    site.grow(site.request("15Gi")).await;

    site.cluster.start().await;

    until("the operator to try a delete", || async { site.cluster.refused_deletes().await > 0 }).await;
    site.assert_sizes(15, 15, 15).await;
    // Even if the guard were lifted now, no claim would go with a set.
    for claim in site.s.list("pvc").await {
        assert_eq!(claim["metadata"]["ownerReferences"], Value::Null);
    }
    site.cluster.catch_up().await;
    site.await_taken_over(15).await;
    assert_eq!(site.s.uids("pvc").await, claims);
}

#[tokio::test]
async fn a_set_of_the_old_size_that_it_makes_in_the_gap_is_replaced_in_its_turn() {
    let (site, proxy) = Site::proxied(prometheus()).await;
    site.cluster.fall_behind().await;
    site.cluster.stop().await;
    let trap = proxy.hold(&format!("create statefulsets/{SET}"));
    let plan = site.service.accepted(site.request("15Gi")).await;
    let create = trap.caught().await;
    site.cluster.start().await;
    site.s.await_ready(SET).await;
    assert!(!create.release().await);

    site.cluster.catch_up().await;
    site.service.succeeded(&plan).await;
    site.await_taken_over(15).await;
}

#[tokio::test]
async fn an_operator_that_keeps_putting_the_policy_back_is_not_fought() {
    let (site, proxy) = Site::proxied(prometheus()).await;
    let claims = site.s.uids("pvc").await;
    site.cluster.fall_behind().await;
    let mut switches = proxy.hold_if(|write| write.body["spec"][POLICY]["whenDeleted"] == "Retain");
    let plan = site.service.accepted(site.request("15Gi")).await;

    for _ in 0..4 {
        let _unanswered = switches.next().await.deliver().await;
        site.s.await_object("sts", SET, |set| set["spec"][POLICY]["whenDeleted"] == "Delete").await;
    }

    let plan = site.service.succeeded(&plan).await;
    assert_mentions(notice(&plan, "OWNER_LEFT_ALONE"), &["keeps putting whenDeleted: Delete back"]);
    site.cluster.catch_up().await;
    site.assert_sizes(15, 10, 10).await;
    assert_eq!(
        (site.s.uids("pvc").await, site.cluster.resource().await["spec"]["paused"].take()),
        (claims, Value::Null)
    );
}

#[tokio::test]
async fn a_second_resize_waits_until_the_operator_has_seen_the_first() {
    let site = Site::new(prometheus()).await;
    site.cluster.stop().await;
    site.grow(site.request("15Gi")).await;

    let second = site.service.accepted(site.request("20Gi")).await;
    assert_mentions(&site.service.waiting(&second, "OPERATOR_NOT_REACTING").await.message, &[SET]);
    assert_eq!(site.cluster.declared().await, 15 * GI);

    site.cluster.start().await;
    site.service.succeeded(&second).await;
    site.await_taken_over(20).await;
}

#[tokio::test]
async fn the_guard_says_how_to_delete_a_set_all_the_same_and_lets_its_namespace_go() {
    let site = Site::new(prometheus()).await;
    site.cluster.stop().await;
    site.grow(site.request("15Gi")).await;
    let kubectl = async |args: &[&str]| site.s.run("kubectl", args).await;

    assert_mentions(&kubectl(&["delete", "sts", SET]).await.failed(), &["remove the annotation"]);
    kubectl(&["annotate", "sts", SET, &format!("{HASH}-")]).await.ok();
    kubectl(&["delete", "sts", SET]).await.ok();

    site.s.delete("namespace", site.s.namespace()).await;
    site.s.await_gone("sts", "prometheus-main-shard-1").await;
}

#[tokio::test]
async fn without_the_guard_only_the_claims_grow() {
    let s = Scenario::on(&Sandbox::start(Options::default()).await, HEADROOM).await;
    let cluster = s.operated(prometheus()).await;
    s.delete("ValidatingAdmissionPolicyBinding", "headroom-delete-guard-headroom").await;
    let path = format!("{}?dryRun=All", s.path("sts", "").await);
    let probe = Value::from(StatefulSet::new("probe").annotation("headroom.io/guard-probe", "true"));
    until("the guard to lapse", || async { s.request("POST", &path, Some(&probe)).await.is_ok() }).await;
    let site = Site::around(s.serve().await, cluster, s).await;
    site.cluster.fall_behind().await;

    let accepted = site.service.accepted(site.request("15Gi")).await;
    let plan = site.service.succeeded(&accepted).await;

    for plan in [accepted, plan] {
        assert_mentions(notice(&plan, "OWNER_LEFT_ALONE"), &["delete guard", "Do not raise it by hand"]);
    }
    site.assert_sizes(15, 10, 10).await;
    assert_eq!(written(&site.s).await, ["patch persistentvolumeclaims"]);
}

#[tokio::test]
async fn an_owner_whose_file_does_not_say_what_a_stale_reconcile_does_is_not_paused() {
    let s = Scenario::new(HEADROOM).await;
    let cluster = s.operated(prometheus()).await;
    let file = r#"
owners:
  - group: monitoring.coreos.com
    kind: Prometheus
    procedure: pause-and-replace
    pause: {field: spec.paused, value: true}
    volumes: [{name: db, size: [spec.storage.volumeClaimTemplate.spec.resources.requests.storage]}]
"#;
    let service = s.service().args(&["--owners", &s.file("owners.yaml", file)]).start().await;
    let site = Site::around(service, cluster, s).await;

    assert_mentions(
        notice(&site.grow(site.request("15Gi")).await, "OWNER_LEFT_ALONE"),
        &["pause.when_stale"],
    );
    site.assert_sizes(15, 10, 10).await;
}
