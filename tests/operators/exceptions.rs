//! Where a resource's settings, or the state of its claims, rule out the operator's usual procedure.

use futures::future::join_all;
use sandbox::{
    GI, PodMood, Resizer, Scenario,
    ec2::{Ec2, Stage, disk_of},
    notice,
    operators::models::*,
    proto::{CancelPlanRequest, PlanState, ResizeVolumeRequest},
    proxy::Proxy,
};
use serde_json::{Value, json};

use crate::{HEADROOM, Site, assert_mentions, await_listing, claims_only, grow_by_hand, written};

const CLAIMS: &str = "patch persistentvolumeclaims";
const STORAGE_CHANGES: &str = "cassandra.datastax.com/allow-storage-changes";
const RECREATE: &str = "redis.opstreelabs.in/recreate-statefulset";

fn annotated(key: &str, value: Option<&str>) -> Value {
    json!({"metadata": {"annotations": {key: value}}})
}

fn failed_claims(policy: &str) -> Value {
    json!({"spec": {"reconciling": {"cleanup": {"reconcileFailedObjects": {"pvc": policy}}}}})
}

#[tokio::test]
async fn a_missing_precondition_is_named_however_one_asks_and_meeting_it_is_enough() {
    let expansion = |on| json!({"spec": {"enableVolumeExpansion": on}});
    let scaling = |on| json!({"spec": {"storageScaling": {"enableVolumeScaling": on}}});
    let cases = [
        (PXC, expansion(false), expansion(true), "spec.enableVolumeExpansion"),
        (PSMDB, scaling(false), scaling(true), "spec.storageScaling.enableVolumeScaling"),
        (CLICKHOUSE, failed_claims("Delete"), failed_claims("Retain"), "reconcileFailedObjects.pvc"),
    ];
    join_all(cases.map(async |(operator, unmet, met, field)| {
        let site = Site::new(operator.cluster("db").replicas(1).with(unmet)).await;
        let (request, claim) = (site.request("15Gi"), site.cluster.claims().await.remove(0));
        let alone = ResizeVolumeRequest { claim: claim.clone(), ..request.clone() };
        for request in [request.clone(), claims_only(request.clone()), alone] {
            assert_mentions(&site.refused(request, "UNSAFE_FOR_OWNER").await, &[field]);
        }
        site.assert_untouched().await;

        site.cluster.patch(met).await;
        site.grow(request).await;
        assert_eq!(site.s.capacity(&claim).await, 15 * GI);
        site.assert_unharmed().await;
    }))
    .await;
}

#[tokio::test]
async fn cassandra_without_its_annotation_can_still_have_its_claims_grown() {
    let site = Site::new(CASSANDRA.cluster("dc1").replicas(1).with(annotated(STORAGE_CHANGES, None))).await;
    await_listing(&site.service, &["dc1 CassandraDatacenter 1: server-data 10×1 UNSAFE_FOR_OWNER"]).await;
    let message = site.refused(site.request("15Gi"), "UNSAFE_FOR_OWNER").await;
    assert_mentions(&message, &[STORAGE_CHANGES, "claims_only"]);

    site.grow(claims_only(site.request("15Gi"))).await;
    site.assert_sizes(15, 10, 10).await;

    site.cluster.declare("15Gi").await;
    site.assert_harm("did not take the size").await;
}

#[tokio::test]
async fn a_setting_under_which_a_new_size_does_harm_leaves_the_resource_alone() {
    let class = json!({"spec": {"storage": {"volumeClaimTemplate": {"storageClassName": "standard"}}}});
    let parent = json!({"metadata": {"labels": {"k8ssandra.io/cluster-name": "ring"}}});
    let cases = [
        (REDIS, annotated(RECREATE, Some("true")), RECREATE),
        (MARIADB, class, "spec.storage.storageClassName"),
        (CASSANDRA, parent, "K8ssandraCluster"),
    ];
    join_all(cases.map(async |(operator, setting, cause)| {
        let site = Site::new(operator.cluster("db").replicas(1).with(setting)).await;

        let plan = site.grow(site.request("15Gi")).await;

        assert_mentions(notice(&plan, "OWNER_LEFT_ALONE"), &[cause]);
        site.assert_sizes(15, 10, 10).await;
        if operator == REDIS {
            site.cluster.declare("15Gi").await;
            site.assert_harm("with its pods").await;
        }
    }))
    .await;
}

#[tokio::test]
async fn percona_mongodb_with_external_autoscaling_has_only_its_claims_grown() {
    let external = json!({"spec": {"storageScaling": {"enableExternalAutoscaling": true}}});
    let site = Site::new(PSMDB.cluster("db").replicas(1).with(external)).await;
    site.cluster.stop().await;

    let plan = site.grow(site.request("15Gi")).await;

    assert_mentions(notice(&plan, "OWNER_LEFT_ALONE"), &["external autoscaling"]);
    assert_eq!(written(&site.s).await, [CLAIMS]);
}

#[tokio::test]
async fn a_setting_that_appears_while_the_disks_grow_still_counts() {
    let site = Site::new(REDIS.cluster("cache")).await;
    site.s.resizer("*", Resizer::Held);
    let plan = site.service.accepted(site.request("15Gi")).await;
    site.service.waiting(&plan, "DISK_RESIZING").await;

    site.cluster.patch(annotated(RECREATE, Some("true"))).await;
    site.s.resizer("*", Resizer::Working);

    assert_mentions(notice(&site.service.succeeded(&plan).await, "OWNER_LEFT_ALONE"), &[RECREATE]);
    site.assert_sizes(15, 10, 10).await;
}

#[tokio::test]
async fn clickhouse_has_no_claim_grown_once_it_is_told_to_delete_such_claims() {
    let s = Scenario::new(HEADROOM).await;
    let cluster = s.operated(CLICKHOUSE.cluster("db").replicas(1)).await;
    let site = Site::around(s.service().args(&["--workers", "0"]).start().await, cluster, s).await;
    let plan = site.service.accepted(site.request("15Gi")).await;

    site.cluster.patch(failed_claims("Delete")).await;
    let worker = site.s.serve().await;

    assert_mentions(&worker.failed(&plan, "UNSAFE_FOR_OWNER").await, &["Retain"]);
    site.assert_sizes(10, 10, 10).await;
    site.grow_claims_by_hand("15Gi").await;
    site.assert_harm("deleted a larger claim").await;
}

#[tokio::test]
async fn clickhouse_with_its_own_provisioner_never_gets_a_larger_claim() {
    let site =
        Site::new(CLICKHOUSE_PROVISIONING.cluster("db").replicas(1).with(failed_claims("Delete"))).await;
    site.refused(claims_only(site.request("15Gi")), "UNSAFE_FOR_OWNER").await;
    site.grow(site.request("15Gi")).await;
    site.assert_unharmed().await;

    site.grow_claims_by_hand("20Gi").await;
    site.assert_harm("deleted a larger claim").await;
}

#[tokio::test]
async fn the_plugin_suggests_no_other_way_where_none_is_safe() {
    let s = Scenario::new(HEADROOM).await;
    let cluster = s.operated(CLICKHOUSE.cluster("db").replicas(1)).await;
    cluster.patch(failed_claims("Delete")).await;
    let service = s.serve().await;

    let line = format!("resize db 15Gi --claims-only --yes --server {}", service.port);
    let output = s.run(env!("CARGO_BIN_EXE_kubectl-headroom"), &Vec::from_iter(line.split(' '))).await;
    assert_mentions(&output.stderr, &["it is not safe to grow"]);
    assert!(!output.stderr.contains("through the operator"), "{}", output.stderr);
}

#[tokio::test]
async fn a_claim_above_the_target_leaves_the_resource_until_all_can_have_that_size() {
    let site = Site::new(OPENSEARCH.cluster("logs")).await;
    grow_by_hand(&site.s, "data-logs-nodes-0", "20Gi").await;

    let plan = site.grow(site.request("15Gi")).await;
    assert_mentions(notice(&plan, "OWNER_LEFT_ALONE"), &["data-logs-nodes-0", "safe size is 20Gi"]);
    assert_eq!(
        (site.s.capacity("data-logs-nodes-1").await, site.cluster.declared().await),
        (15 * GI, 10 * GI)
    );

    site.grow(site.request("20Gi")).await;
    site.assert_sizes(20, 20, 20).await;
}

#[tokio::test]
async fn a_set_that_was_restarted_by_hand_is_not_given_to_an_operator_that_would_forget_that() {
    let mut site = Site::new(VM_CLUSTER.cluster("metrics").replicas(1)).await;
    let restart = annotated("kubectl.kubernetes.io/restartedAt", Some("2026-01-01T00:00:00Z"));
    site.s.patch("sts", "vmstorage-metrics", json!({"spec": {"template": restart}})).await;
    site.s
        .await_object("pod", "vmstorage-metrics-0", |pod| {
            pod["metadata"]["annotations"].to_string().contains("restartedAt")
        })
        .await;
    site.cluster.await_ready().await;
    site.pods = site.s.uids("pod").await;

    let plan = site.grow(site.request("15Gi")).await;

    assert_mentions(notice(&plan, "OWNER_LEFT_ALONE"), &["rollout restart"]);
    site.assert_sizes(15, 10, 10).await;
    site.cluster.declare("15Gi").await;
    site.assert_harm("restarted every pod").await;
}

#[tokio::test]
async fn an_operator_that_waits_for_its_pods_does_not_keep_a_full_disk_from_growing() {
    join_all([(MARIADB, "db-0"), (CASSANDRA, "ring-db-default-sts-0")].map(async |(operator, pod)| {
        let site = Site::new(operator.cluster("db").replicas(1)).await;
        site.s.pod(pod, PodMood::CrashLoopingBelow(15 * GI));
        site.s.await_object("pod", pod, |pod| pod["status"]["containerStatuses"][0]["ready"] == false).await;

        site.grow(site.request("15Gi")).await;

        site.assert_sizes(15, 15, 15).await;
    }))
    .await;
}

#[tokio::test]
async fn pgo_is_not_grown_past_the_limit_in_its_resource() {
    let resources = json!({"requests": {"storage": "10Gi"}, "limits": {"storage": "12Gi"}});
    let instances = json!([{"name": "main", "dataVolumeClaimSpec": {"resources": resources}}]);
    let site = Site::new(PGO.cluster("db").with(json!({"spec": {"instances": instances}}))).await;

    for request in [site.request("15Gi"), claims_only(site.request("15Gi"))] {
        let message = site.refused(request, "SIZE_ABOVE_LIMIT").await;
        assert_mentions(
            &message,
            &["12Gi", "spec.instances[name=main].dataVolumeClaimSpec.resources.limits"],
        );
    }
    site.grow(site.request("12Gi")).await;

    site.cluster.declare("15Gi").await;
    site.assert_sizes(12, 15, 0).await;
}

#[tokio::test]
async fn percona_gets_whole_gib_and_never_claims_that_grow_without_it() {
    let site = Site::new(PXC.cluster("db").replicas(1)).await;
    site.refused(claims_only(site.request("15Gi")), "UNSAFE_FOR_OWNER").await;

    let plan = site.grow(site.request("15G")).await;
    assert_mentions(notice(&plan, "SIZE_ROUNDED"), &["the operator counts whole GiB"]);
    site.assert_sizes(14, 14, 14).await;

    site.cluster.patch(annotated("argocd.argoproj.io/tracking-id", Some("shop:db"))).await;
    site.refused(site.request("20Gi"), "MANAGED_BY_GITOPS").await;
}

#[tokio::test]
async fn percona_is_raised_only_to_a_size_that_some_disk_lacks_and_none_exceeds() {
    let site = Site::new(PXC.cluster("db")).await;
    site.cluster.stop().await;
    grow_by_hand(&site.s, "datadir-db-pxc-0", "20Gi").await;
    assert_mentions(&site.refused(site.request("15Gi"), "UNSAFE_FOR_OWNER").await, &["safe size is 20Gi"]);
    grow_by_hand(&site.s, "datadir-db-pxc-1", "20Gi").await;
    assert_mentions(&site.refused(site.request("20Gi"), "UNSAFE_FOR_OWNER").await, &["safe size is 21Gi"]);

    let plan = site.service.accepted(site.request("21Gi")).await;
    site.service.waiting(&plan, "OPERATOR_WORKING").await;
    site.cluster.start().await;
    site.service.succeeded(&plan).await;
    site.assert_sizes(21, 21, 21).await;
}

#[tokio::test]
async fn percona_is_not_raised_while_a_scale_down_has_left_a_claim() {
    let site = Site::new(PXC.cluster("db")).await;
    site.cluster.patch(json!({"spec": {"pxc": {"size": 1}}})).await;
    site.cluster.await_ready().await;

    assert_mentions(&site.refused(site.request("15Gi"), "UNSAFE_FOR_OWNER").await, &["datadir-db-pxc-1"]);

    site.cluster.declare("15Gi").await;
    site.assert_harm("never finishes").await;
}

#[tokio::test]
async fn percona_has_its_disks_grown_directly_only_where_it_can_follow() {
    let (s, ec2) = (Scenario::new(HEADROOM).await, Ec2::start().unwrap());
    let (open, fixed) =
        (s.class(ec2.class("open", "gp3")).await, s.class(ec2.class("shut", "gp3").fixed()).await);
    let cluster = s.operated(PXC.cluster("db").replicas(1).class(&open)).await;
    let _other = s.operated(PXC.cluster("other").replicas(1).class(&fixed)).await;
    let disk = disk_of(&s, "datadir-db-pxc-0").await;
    let site = Site::around(ec2.service(&s).start().await, cluster, s).await;

    let message = site.refused(site.service.request("other", "15Gi"), "UNSAFE_FOR_OWNER").await;
    assert_mentions(&message, &["allowVolumeExpansion"]);

    ec2.hold(&disk, Stage::Modifying);
    let plan = site.service.accepted(site.request("15Gi")).await;
    site.service.waiting(&plan, "EBS_MODIFYING").await;
    ec2.release(&disk);
    site.service.succeeded(&plan).await;
    site.assert_sizes(15, 15, 15).await;
}

#[tokio::test]
async fn mongodb_community_has_its_statefulset_replaced_where_a_restart_is_allowed() {
    let site = Site::new(MONGODB_COMMUNITY.cluster("db")).await;
    let plan = site.grow(site.request("15Gi")).await;
    assert_mentions(notice(&plan, "OWNER_LEFT_ALONE"), &["headroom.io/allow-restart=true"]);

    site.cluster.patch(annotated("headroom.io/allow-restart", Some("true"))).await;
    let plan = site.grow(site.request("15Gi")).await;

    notice(&plan, "PODS_MAY_RESTART");
    site.assert_sizes(15, 15, 15).await;
    // With the delete first, the operator would bring the small set back.
    let steps = [CLAIMS, "patch mongodbcommunity", "patch controllerrevisions", "delete statefulsets"];
    assert_eq!(written(&site.s).await[..4], steps);
}

#[tokio::test]
async fn an_operator_that_cannot_pause_is_left_with_sizes_that_agree() {
    let blueprint =
        MONGODB_COMMUNITY.cluster("db").with(annotated("headroom.io/allow-restart", Some("true")));
    let stale = async {
        let site = Site::new(blueprint.clone()).await;
        let first = site.s.uids("sts").await;
        site.cluster.fall_behind().await;
        let plan = site.service.accepted(site.request("15Gi")).await;
        sandbox::until("a new set", || async {
            site.s.uids("sts").await.get("db").is_some_and(|uid| *uid != first["db"])
        })
        .await;
        site.cluster.catch_up().await;
        site.service.succeeded(&plan).await;
        site.assert_sizes(15, 15, 15).await;
    };
    let cancelled = async {
        let (site, proxy) = Site::proxied(blueprint.clone()).await;
        let trap = proxy.hold("patch mongodbcommunity/db");
        let plan = site.service.accepted(site.request("15Gi")).await;
        let raise = trap.caught().await;
        assert!(site.cancel(&plan).await);
        assert!(raise.release().await);
        site.service.await_state(&plan, PlanState::Cancelled).await;
        site.assert_sizes(15, 10, 10).await;
    };
    tokio::join!(stale, cancelled);
}

#[tokio::test]
async fn a_resource_whose_annotations_reach_its_pods_is_never_annotated() {
    let s = Scenario::new(HEADROOM).await;
    let (cluster, proxy) = (s.operated(REDIS.cluster("db")).await, Proxy::start(&s));
    let service = proxy.route(s.service()).args(&["--lease", "4s"]).start().await;
    let site = Site::around(service, cluster, s).await;
    let trap = proxy.hold("patch redis/db");
    let plan = site.service.accepted(site.request("15Gi")).await;
    let raise = trap.caught().await;
    site.service.kill();

    let api = site.s.service().args(&["--workers", "0"]).start().await;
    api.client().cancel_plan(CancelPlanRequest { id: plan.id.clone(), ..Default::default() }).await.unwrap();
    site.service.restart().await;
    site.service.await_state(&plan, PlanState::Cancelled).await;

    assert_eq!(written(&site.s).await, [CLAIMS]);
    raise.release().await;
    site.assert_unharmed().await;
}
