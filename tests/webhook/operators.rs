//! Operators' resources, and operators' own updates of their StatefulSets.

use sandbox::{
    Options, Sandbox,
    operators::{Blueprint, Operated, Operator, definition},
    proxy::Proxy,
    until,
};

use crate::*;

const HASH: &str = "prometheus-operator-input-hash";

fn prometheus(size: &str) -> Blueprint {
    let policy = json!({"spec": {"persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete"}}});
    Operator::Prometheus.cluster("main").replicas(1).size(size).with(policy)
}

impl Site {
    /// Applies as Argo CD does with server-side apply.
    async fn argo(&self, resource: Blueprint) -> Value {
        let tracked =
            json!({"metadata": {"annotations": {"argocd.argoproj.io/tracking-id": "shop:x/X:shop/x"}}});
        self.s.try_apply(resource.with(tracked), "argocd-controller", true).await.unwrap()
    }

    /// In Gi: every claim's capacity, and the resource's size, which every template must have too.
    async fn assert_settled(&self, cluster: &Operated, claims: i64, declared: i64) {
        cluster.assert_unharmed().await;
        for claim in cluster.claims().await {
            assert_eq!(self.s.capacity(&claim).await, claims * GI, "{claim}");
        }
        assert_eq!(cluster.declared().await, declared * GI, "{:?}", cluster.operator);
        assert!(cluster.templates().await.iter().all(|&size| size == declared * GI));
    }
}

#[tokio::test]
async fn under_gitops_every_resource_is_raised_and_keeps_its_size_at_the_next_sync() {
    let operators = Operator::ALL.into_iter().filter(|&operator| operator != Operator::Awx);
    futures::future::join_all(operators.map(async |operator| {
        let site = Site::new().await;
        let blueprint = operator.cluster("main").replicas(1);
        let cluster = site.s.operated(blueprint.clone()).await;
        site.argo(blueprint.clone()).await;
        let plan = site.grow("main", "15Gi").await;
        assert!(reasons(&plan).iter().all(|&reason| reason == "PODS_MAY_RESTART"), "{:?}", plan.notices);
        cluster.await_ready().await;
        let before = site.uids().await;

        let synced =
            site.argo(blueprint.clone().with(json!({"metadata": {"labels": {"release": "second"}}}))).await;
        assert_eq!(synced["metadata"]["labels"]["release"], "second");
        assert_mentions(
            &said(site.kubectl(&["apply"], blueprint).await),
            &["Headroom keeps spec.", "not 10Gi"],
        );

        site.assert_settled(&cluster, 15, 15).await;
        assert_eq!(site.uids().await, before);
    }))
    .await;
}

#[tokio::test]
async fn a_larger_size_grows_a_prometheus_and_an_awx_without_a_restart() {
    let site = Site::new().await;
    let awx = |size| Operator::Awx.cluster("tower").size(size);
    let (main, tower) = tokio::join!(site.s.operated(prometheus("10Gi")), site.s.operated(awx("10Gi")));
    let before = site.uids().await;

    for _ in 0..2 {
        tokio::join!(site.argo(prometheus("20Gi")), site.argo(awx("20Gi")));
        tokio::join!(site.succeeded(1), site.succeeded(2));
    }

    site.assert_settled(&main, 20, 20).await;
    site.assert_settled(&tower, 20, 10).await;
    assert_eq!(site.uids().await, before);
    site.assert_plans(2).await;
}

#[tokio::test]
async fn other_operators_are_left_to_follow_a_larger_size_themselves() {
    let site = Site::new().await;
    let cluster = site.s.operated(Operator::RabbitMq.cluster("main").replicas(1)).await;
    cluster.declare("20Gi").await;
    assert_eq!(cluster.declared().await, 20 * GI);
    site.assert_plans(0).await;
}

#[tokio::test]
async fn a_stale_prometheus_operator_deletes_nothing_even_without_the_delete_guard() {
    let s = Scenario::on(&Sandbox::start(Options::default()).await, HEADROOM).await;
    s.delete("ValidatingAdmissionPolicyBinding", "headroom-delete-guard-headroom").await;
    let webhook = s.webhook_with(json!({"deleteGuard": false}), json!({})).await;
    let site = Site { service: webhook.start(s.service()).await, webhook, s };
    let cluster = site.s.operated(prometheus("10Gi")).await;
    let before = site.uids().await;
    cluster.fall_behind().await;
    cluster.stop().await;
    site.grow("main", "15Gi").await;
    let reviews = site.webhook.reviews().await;

    // It never comes to rest while it is behind, so it is only watched.
    let stale_updates = until("its stale updates", || async { site.webhook.reviews().await >= reviews + 4 });
    tokio::join!(cluster.start(), stale_updates);
    for set in site.s.list("sts").await {
        assert_eq!(set["metadata"]["annotations"][HASH], "headroom.io/awaiting-operator");
    }
    cluster.catch_up().await;

    site.assert_settled(&cluster, 15, 15).await;
    assert_eq!((site.uids().await, cluster.refused_deletes().await), (before, 0));
}

#[tokio::test]
async fn a_sync_that_ends_the_pause_costs_nothing_and_the_plan_finishes_every_shard() {
    let s = Scenario::new(HEADROOM).await;
    let (webhook, proxy) = (s.webhook().await, Proxy::start(&s));
    let site = Site { service: webhook.start(proxy.route(s.service())).await, webhook, s };
    let cluster = site.s.operated(prometheus("10Gi")).await;
    site.argo(prometheus("10Gi")).await;
    let before = site.uids().await;
    let trap = proxy.hold("patch statefulsets/prometheus-main");
    let plan = site.service.resize("main", "15Gi").await;
    let held = trap.caught().await;

    site.argo(prometheus("10Gi").with(json!({"spec": {"paused": false}}))).await;
    cluster.assert_unharmed().await;
    drop(held);

    site.service.succeeded(&plan).await;
    site.assert_settled(&cluster, 15, 15).await;
    assert_eq!(site.uids().await, before);
}

#[tokio::test]
async fn the_rules_for_an_owner_of_your_own_come_from_its_paths() {
    let mut blocks = include_str!("../../docs/operators.md").split("```");
    let owners = blocks.find_map(|block| block.strip_prefix("yaml\n")).unwrap();
    let s = Scenario::new(HEADROOM).await;
    s.define(definition("cache.example.com", "v1", "Valkey", "valkeys")).await;
    let rule = json!({"apiGroups": ["cache.example.com"], "resources": ["valkeys"], "verbs": ["get", "list", "watch", "patch"]});
    let webhook = s.webhook_with(json!({"rbac": {"extraRules": [rule]}}), json!({"owners": owners})).await;
    let service = webhook.start(s.service().args(&["--owners", &s.file("owners.yaml", owners)])).await;
    let valkey = |disks| json!({"apiVersion": "cache.example.com/v1", "kind": "Valkey", "metadata": {"name": "carts"}, "spec": {"disks": disks}});
    let disk = |name, size: Value| json!({"name": name, "size": size});
    s.apply(valkey(json!([disk("log", "2Gi".into()), disk("data", "10240Mi".into())]))).await;

    let stored = s.apply(valkey(json!([disk("data", 5_000_000.into()), disk("log", "2Gi".into())]))).await;
    assert_eq!(stored["spec"]["disks"], json!([disk("data", "10240Mi".into()), disk("log", "2Gi".into())]));

    // No odd value makes the rule itself fail, which would block an update that changes no size.
    service.kill();
    let odd = [
        json!([disk("data", "10Gi".into()), {}]),
        json!([disk("data", json!({}))]),
        json!([disk("data", "lots".into())]),
        Value::Null,
        json!([]),
    ];
    for disks in odd {
        s.apply(valkey(disks)).await;
    }
}
