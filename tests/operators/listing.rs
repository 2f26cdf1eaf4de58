//! What a cluster is called, which volumes it has, and the names that find it.

use futures::future::join_all;
use sandbox::{GI, Scenario, StatefulSet, notice, operators::Operator, proto::ResizeVolumeRequest};
use serde_json::{Value, json};
use tonic::Code;

use crate::{HEADROOM, Site, assert_mentions, await_listing, dry};

fn template(name: &str, size: &str) -> Value {
    json!({"metadata": {"name": name}, "spec": {"resources": {"requests": {"storage": size}}}})
}

impl Site {
    /// Grows one volume to 15Gi. Its claims and the field at `pointer` change, and nothing else does.
    async fn assert_grows_alone(&self, request: ResizeVolumeRequest, pointer: &str, claims: &[&str]) {
        let capacities = async || {
            let all = self.cluster.claims().await;
            join_all(all.into_iter().map(async |claim| (self.s.capacity(&claim).await, claim))).await
        };
        let (mut resource, mut expected) = (self.cluster.resource().await, capacities().await);

        let plan = self.grow(request).await;

        assert_eq!(Vec::from_iter(plan.claims.iter().map(|claim| &claim.name)), claims);
        self.assert_unharmed().await;
        *resource.pointer_mut(pointer).unwrap() = "15Gi".into();
        assert_eq!(self.cluster.resource().await["spec"], resource["spec"]);
        expected
            .iter_mut()
            .filter(|(_, claim)| claims.contains(&&**claim))
            .for_each(|(size, _)| *size = 15 * GI);
        assert_eq!(capacities().await, expected);
    }

    fn of_volume(&self, volume: &str) -> ResizeVolumeRequest {
        ResizeVolumeRequest { volume: volume.into(), ..self.request("15Gi") }
    }
}

#[tokio::test]
async fn each_cluster_lists_once_and_is_found_by_any_of_its_names() {
    let s = Scenario::new(HEADROOM).await;
    let named = |operator: Operator| operator.cluster(&format!("{operator:?}").to_lowercase()).replicas(1);
    let clusters = join_all(Operator::ALL.map(|operator| s.operated(named(operator)))).await;
    let service = s.serve().await;

    let listing = [
        "alertmanager Alertmanager 1: db 10×1",
        "awx AWX 1: postgres 10×1",
        "cloudnativepg Cluster 1: pgdata 10×1",
        "eck Elasticsearch 1: default/elasticsearch-data 10×1",
        "prometheus Prometheus 2: db 10×2",
        "rabbitmq RabbitmqCluster 1: persistence 10×1",
        "strimzi KafkaNodePool 1: data 10×1",
        "zalando postgresql 1: pgdata 10×1",
    ];
    await_listing(&service, &listing).await;

    for cluster in &clusters {
        let (name, kind, group) = (&cluster.name, cluster.operator.kind(), cluster.operator.group());
        let expected = service.accepted(dry(service.request(name, "15Gi"))).await;
        assert_eq!((&expected.cluster, &*expected.kind, &*expected.group), (name, kind, group));
        let mut ways = vec![(name.clone(), kind.to_uppercase()), (name.clone(), format!("{kind}.{group}"))];
        ways.push((name.clone(), cluster.operator.plural().into()));
        ways.extend(cluster.sets().await.pop().map(|set| (set, "sts".into())));
        ways.extend(cluster.claims().await.pop().map(|claim| (claim, String::new())));
        for (name, kind) in ways {
            let plan =
                service.accepted(dry(ResizeVolumeRequest { kind, ..service.request(&name, "15Gi") })).await;
            assert_eq!(
                (&plan.cluster, &plan.kind, &plan.steps, &plan.claims),
                (&expected.cluster, &expected.kind, &expected.steps, &expected.claims)
            );
        }
    }
}

#[tokio::test]
async fn clusters_that_share_a_name_are_told_apart_by_their_kind() {
    let s = Scenario::new(HEADROOM).await;
    let shared =
        [Operator::Prometheus, Operator::Alertmanager].map(|it| s.operated(it.cluster("main").replicas(1)));
    let _clusters =
        tokio::join!(join_all(shared), s.statefulset(StatefulSet::new("main").volume("data", "10Gi")));
    let service = s.serve().await;

    let message =
        service.refused(service.request("main", "15Gi"), Code::InvalidArgument, "AMBIGUOUS_CLUSTER").await;

    assert_mentions(
        &message,
        &["Prometheus.monitoring.coreos.com", "Alertmanager.monitoring.coreos.com", "StatefulSet"],
    );
    let of_kind =
        |kind: &str| dry(ResizeVolumeRequest { kind: kind.into(), ..service.request("main", "15Gi") });
    assert_eq!(service.accepted(of_kind("prom")).await.kind, "Prometheus");
    let plan = service.accepted(of_kind("alertmanager")).await;
    assert_eq!(plan.claims[0].name, "alertmanager-main-db-alertmanager-main-0");
    service.refused(of_kind("Prometheus.example.com"), Code::NotFound, "CLUSTER_NOT_FOUND").await;
}

#[tokio::test]
async fn the_wal_and_each_tablespace_grow_on_their_own() {
    let spec = json!({
        "walStorage": {"pvcTemplate": {"resources": {"requests": {"storage": "5Gi"}}}},
        "tablespaces": [{"name": "hot", "storage": {"size": "6Gi"}}, {"name": "cold", "storage": {"size": "7Gi"}}],
    });
    let site = Site::new(Operator::CloudNativePg.cluster("ledger").with(json!({"spec": spec}))).await;
    let volumes = "pgdata 10×2, wal 5×2, tablespace/hot 6×2, tablespace/cold 7×2";
    await_listing(&site.service, &[&format!("ledger Cluster 2: {volumes}")]).await;
    site.service.refused(site.request("15Gi"), Code::InvalidArgument, "AMBIGUOUS_VOLUME").await;

    let wal = "/spec/walStorage/pvcTemplate/resources/requests/storage";
    site.assert_grows_alone(
        site.service.request("ledger-2-wal", "15Gi"),
        wal,
        &["ledger-1-wal", "ledger-2-wal"],
    )
    .await;
    let cold = ["ledger-1-tbs-cold", "ledger-2-tbs-cold"];
    site.assert_grows_alone(site.of_volume("cold"), "/spec/tablespaces/1/storage/size", &cold).await;
}

#[tokio::test]
async fn each_node_set_grows_on_its_own_also_one_that_declares_no_size() {
    let nodes =
        |name, size| json!({"name": name, "count": 1, "volumeClaimTemplates": [template("data", size)]});
    let sets = json!([nodes("hot-2", "10Gi"), nodes("hot", "8Gi"), {"name": "master", "count": 1}]);
    let site = Site::new(Operator::Eck.cluster("logs").with(json!({"spec": {"nodeSets": sets}}))).await;
    let volumes = "hot-2/data 10×1, hot/data 8×1, elasticsearch-data-logs-es-master 0×1";
    await_listing(&site.service, &[&format!("logs Elasticsearch 3: {volumes}")]).await;

    let pointer = "/spec/nodeSets/1/volumeClaimTemplates/0/spec/resources/requests/storage";
    site.assert_grows_alone(site.service.request("logs-es-hot", "15Gi"), pointer, &["data-logs-es-hot-0"])
        .await;

    let plan = site.grow(site.service.request("logs-es-master", "3Gi")).await;
    assert_mentions(notice(&plan, "OWNER_LEFT_ALONE"), &["declares no size"]);
    assert_eq!(site.s.capacity("elasticsearch-data-logs-es-master-0").await, 3 * GI);
    site.assert_unharmed().await;
}

#[tokio::test]
async fn each_jbod_disk_grows_on_its_own() {
    let disk = |id| json!({"id": id, "type": "persistent-claim", "size": "10Gi"});
    let storage = json!({"type": "jbod", "size": null, "volumes": [disk(10), disk(1)]});
    let site =
        Site::new(Operator::Strimzi.cluster("brokers").with(json!({"spec": {"storage": storage}}))).await;
    await_listing(&site.service, &["brokers KafkaNodePool 2: data-10 10×2, data-1 10×2"]).await;

    let claims = ["data-1-kafka-brokers-0", "data-1-kafka-brokers-1"];
    site.assert_grows_alone(site.of_volume("data-1"), "/spec/storage/volumes/1/size", &claims).await;
}

#[tokio::test]
async fn an_overridden_rabbitmq_template_is_raised_in_place_of_the_usual_field() {
    let set = json!({"spec": {"volumeClaimTemplates": [template("persistence", "12Gi")]}});
    let blueprint = Operator::RabbitMq.cluster("queue").replicas(1);
    let site = Site::new(blueprint.with(json!({"spec": {"override": {"statefulSet": set}}}))).await;

    let pointer = "/spec/override/statefulSet/spec/volumeClaimTemplates/0/spec/resources/requests/storage";
    site.assert_grows_alone(site.request("15Gi"), pointer, &["persistence-queue-server-0"]).await;
}

#[tokio::test]
async fn a_zalando_statefulset_that_names_another_controller_is_still_zalandos() {
    let s = Scenario::new(HEADROOM).await;
    let parent =
        s.create(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "shop"}})).await;
    let owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "shop", "uid": parent["metadata"]["uid"], "controller": true});
    let blueprint = Operator::Zalando.cluster("orders-db").replicas(1);
    let cluster = s.operated(blueprint.with(json!({"metadata": {"ownerReferences": [owner]}}))).await;
    let site = Site::around(s.serve().await, cluster, s).await;
    assert_eq!(site.s.get("sts", "orders-db").await["metadata"]["ownerReferences"][0]["kind"], "ConfigMap");

    site.assert_grows_alone(site.request("15Gi"), "/spec/volume/size", &["pgdata-orders-db-0"]).await;
}

#[tokio::test]
async fn an_awx_without_a_size_lists_with_its_operators_default() {
    let blueprint =
        Operator::Awx.cluster("tower").with(json!({"spec": {"postgres_storage_requirements": null}}));
    let site = Site::new(blueprint).await;
    await_listing(&site.service, &["tower AWX 1: postgres 8×1"]).await;

    site.grow(site.request("20Gi")).await;

    await_listing(&site.service, &["tower AWX 1: postgres 8×1 drifted"]).await;
    site.assert_sizes(20, 0, 8).await;
}

#[tokio::test]
async fn a_cluster_that_has_the_name_of_anothers_claim_is_found_by_its_kind() {
    let site = Site::new(Operator::CloudNativePg.cluster("orders").replicas(1)).await;
    let _namesake = site.s.operated(Operator::CloudNativePg.cluster("orders-1").replicas(1)).await;
    await_listing(&site.service, &["orders Cluster 1: pgdata 10×1", "orders-1 Cluster 1: pgdata 10×1"]).await;
    let request = |kind: &str| {
        dry(ResizeVolumeRequest { kind: kind.into(), ..site.service.request("orders-1", "15Gi") })
    };

    site.service.refused(request(""), Code::InvalidArgument, "AMBIGUOUS_CLUSTER").await;
    assert_eq!(site.service.accepted(request("Cluster.postgresql.cnpg.io")).await.cluster, "orders-1");
    assert_eq!(site.service.accepted(request("pvc")).await.cluster, "orders");
}
