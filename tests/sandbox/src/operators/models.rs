//! The operators that [`super::modelled`] stands in for. Names, labels and paths are those of the real
//! ones, except that a claim is always named as a StatefulSet would name it.

use super::{
    Operator,
    modelled::{Model, Trap::*, Way},
};

/// Strimzi without node pools.
pub const KAFKA: Operator = Operator::Modelled(&Model {
    names: ["kafka.strimzi.io", "v1", "Kafka", "kafkas"],
    resource: r#"{"spec": {"kafka": {"replicas": REPLICAS, "storage": {"type": "persistent-claim", "size": "SIZE"}}}}"#,
    size_pointer: "/spec/kafka/storage/size",
    replicas_pointer: "/spec/kafka/replicas",
    labels: "strimzi.io/cluster=NAME,strimzi.io/pool-name=kafka",
    set: "NAME-kafka",
    templates: &["data"],
    way: Way::OwnClaims,
    traps: &[LargerClaim],
});

pub const ZOOKEEPER: Operator = Operator::Modelled(&Model {
    names: ["kafka.strimzi.io", "v1", "Kafka", "kafkas"],
    resource: r#"{"spec": {"zookeeper": {"replicas": REPLICAS, "storage": {"type": "persistent-claim", "size": "SIZE"}}}}"#,
    size_pointer: "/spec/zookeeper/storage/size",
    replicas_pointer: "/spec/zookeeper/replicas",
    labels: "strimzi.io/cluster=NAME,strimzi.io/name=NAME-zookeeper",
    set: "NAME-zookeeper",
    templates: &["data"],
    way: Way::OwnClaims,
    traps: &[LargerClaim],
});

/// Its last label is one that people put on the resource.
pub const PROMETHEUS_AGENT: Operator = Operator::Modelled(&Model {
    names: ["monitoring.coreos.com", "v1alpha1", "PrometheusAgent", "prometheusagents"],
    resource: r#"{"spec": {"replicas": REPLICAS, "storage": {"volumeClaimTemplate": {"spec": {"resources": {"requests": {"storage": "SIZE"}}}}}}}"#,
    size_pointer: "/spec/storage/volumeClaimTemplate/spec/resources/requests/storage",
    replicas_pointer: "/spec/replicas",
    labels: "operator.prometheus.io/name=NAME,app.kubernetes.io/name=prometheus-agent,prometheus=NAME",
    set: "prom-agent-NAME",
    templates: &["prom-agent-NAME-db"],
    way: Way::LikePrometheus,
    traps: &[],
});

pub const THANOS_RULER: Operator = Operator::Modelled(&Model {
    names: ["monitoring.coreos.com", "v1", "ThanosRuler", "thanosrulers"],
    resource: r#"{"spec": {"replicas": REPLICAS, "storage": {"volumeClaimTemplate": {"spec": {"resources": {"requests": {"storage": "SIZE"}}}}}}}"#,
    size_pointer: "/spec/storage/volumeClaimTemplate/spec/resources/requests/storage",
    replicas_pointer: "/spec/replicas",
    labels: "thanos-ruler=NAME,app.kubernetes.io/instance=NAME",
    set: "thanos-ruler-NAME",
    templates: &["thanos-ruler-NAME-data"],
    way: Way::LikePrometheus,
    traps: &[],
});

pub const PGO: Operator = Operator::Modelled(&Model {
    names: ["postgres-operator.crunchydata.com", "v1beta1", "PostgresCluster", "postgresclusters"],
    resource: r#"{"spec": {"instances": [{"name": "main", "replicas": REPLICAS, "dataVolumeClaimSpec": {"resources": {"requests": {"storage": "SIZE"}}}}]}}"#,
    size_pointer: "/spec/instances/0/dataVolumeClaimSpec/resources/requests/storage",
    replicas_pointer: "/spec/instances/0/replicas",
    labels: "postgres-operator.crunchydata.com/cluster=NAME,postgres-operator.crunchydata.com/instance-set=main,postgres-operator.crunchydata.com/role=pgdata",
    set: "NAME-main",
    templates: &["pgdata"],
    way: Way::OwnClaims,
    traps: &[Limit("/spec/instances/0/dataVolumeClaimSpec/resources/limits/storage")],
});

pub const PERCONA_PG: Operator = Operator::Modelled(&Model {
    names: ["pgv2.percona.com", "v2", "PerconaPGCluster", "perconapgclusters"],
    resource: r#"{"spec": {"instances": [{"name": "main", "replicas": REPLICAS, "dataVolumeClaimSpec": {"resources": {"requests": {"storage": "SIZE"}}}}]}}"#,
    size_pointer: "/spec/instances/0/dataVolumeClaimSpec/resources/requests/storage",
    replicas_pointer: "/spec/instances/0/replicas",
    labels: "postgres-operator.crunchydata.com/cluster=NAME,postgres-operator.crunchydata.com/instance-set=main,postgres-operator.crunchydata.com/role=pgdata,app.kubernetes.io/managed-by=percona-postgresql-operator",
    set: "NAME-main",
    templates: &["pgdata"],
    way: Way::OwnClaims,
    traps: &[Limit("/spec/instances/0/dataVolumeClaimSpec/resources/limits/storage")],
});

/// This and the next two are confined to a namespace.
pub const VM_SINGLE: Operator = Operator::Modelled(&Model {
    names: ["operator.victoriametrics.com", "v1beta1", "VMSingle", "vmsingles"],
    resource: r#"{"spec": {"storage": {"resources": {"requests": {"storage": "SIZE"}}}}}"#,
    size_pointer: "/spec/storage/resources/requests/storage",
    replicas_pointer: "/spec/replicas",
    labels: "app.kubernetes.io/name=vmsingle,app.kubernetes.io/instance=NAME,managed-by=vm-operator",
    set: "NAME",
    templates: &["vmsingle"],
    way: Way::OwnClaims,
    traps: &[GrowsNoClaim],
});

pub const VL_SINGLE: Operator = Operator::Modelled(&Model {
    names: ["operator.victoriametrics.com", "v1", "VLSingle", "vlsingles"],
    resource: r#"{"spec": {"storage": {"resources": {"requests": {"storage": "SIZE"}}}}}"#,
    size_pointer: "/spec/storage/resources/requests/storage",
    replicas_pointer: "/spec/replicas",
    labels: "app.kubernetes.io/name=vlsingle,app.kubernetes.io/instance=NAME,managed-by=vm-operator",
    set: "NAME",
    templates: &["vlsingle"],
    way: Way::OwnClaims,
    traps: &[GrowsNoClaim],
});

pub const VM_CLUSTER: Operator = Operator::Modelled(&Model {
    names: ["operator.victoriametrics.com", "v1beta1", "VMCluster", "vmclusters"],
    resource: r#"{"spec": {"vmstorage": {"replicaCount": REPLICAS, "storage": {"volumeClaimTemplate": {"spec": {"resources": {"requests": {"storage": "SIZE"}}}}}}}}"#,
    size_pointer: "/spec/vmstorage/storage/volumeClaimTemplate/spec/resources/requests/storage",
    replicas_pointer: "/spec/vmstorage/replicaCount",
    labels: "app.kubernetes.io/name=vmstorage,app.kubernetes.io/instance=NAME,managed-by=vm-operator",
    set: "vmstorage-NAME",
    templates: &["vmstorage-db"],
    way: Way::RebuildsSet,
    traps: &[GrowsNoClaim],
});

pub const OPENSEARCH: Operator = Operator::Modelled(&Model {
    names: ["opensearch.org", "v1", "OpenSearchCluster", "opensearchclusters"],
    resource: r#"{"spec": {"nodePools": [{"component": "nodes", "replicas": REPLICAS, "diskSize": "SIZE"}]}}"#,
    size_pointer: "/spec/nodePools/0/diskSize",
    replicas_pointer: "/spec/nodePools/0/replicas",
    labels: "opensearch.org/opensearch-cluster=NAME",
    set: "NAME-nodes",
    templates: &["data"],
    way: Way::RebuildsSet,
    traps: &[LargerClaimInResize],
});

/// OpenSearch in its older group.
pub const OPSTER: Operator = Operator::Modelled(&Model {
    names: ["opensearch.opster.io", "v1", "OpenSearchCluster", "opensearchclusters"],
    resource: r#"{"spec": {"nodePools": [{"component": "nodes", "replicas": REPLICAS, "diskSize": "SIZE"}]}}"#,
    size_pointer: "/spec/nodePools/0/diskSize",
    replicas_pointer: "/spec/nodePools/0/replicas",
    labels: "opster.io/opensearch-cluster=NAME",
    set: "NAME-nodes",
    templates: &["data"],
    way: Way::RebuildsSet,
    traps: &[LargerClaimInResize],
});

pub const MARIADB: Operator = Operator::Modelled(&Model {
    names: ["k8s.mariadb.com", "v1alpha1", "MariaDB", "mariadbs"],
    resource: r#"{"spec": {"replicas": REPLICAS, "storage": {"size": "SIZE"}}}"#,
    size_pointer: "/spec/storage/size",
    replicas_pointer: "/spec/replicas",
    labels: "app.kubernetes.io/name=mariadb,app.kubernetes.io/instance=NAME,pvc.k8s.mariadb.com/role=storage",
    set: "NAME",
    templates: &["storage"],
    way: Way::RebuildsSet,
    traps: &[WaitsForPods, LargerClaimInResize],
});

pub const MINIO: Operator = Operator::Modelled(&Model {
    names: ["minio.min.io", "v2", "Tenant", "tenants"],
    resource: r#"{"spec": {"pools": [{"name": "pool-0", "servers": REPLICAS, "volumesPerServer": 2, "volumeClaimTemplate": {"spec": {"resources": {"requests": {"storage": "SIZE"}}}}}]}}"#,
    size_pointer: "/spec/pools/0/volumeClaimTemplate/spec/resources/requests/storage",
    replicas_pointer: "/spec/pools/0/servers",
    labels: "v1.min.io/tenant=NAME,v1.min.io/pool=pool-0",
    set: "NAME-pool-0",
    templates: &["data0", "data1"],
    way: Way::KeepsSet,
    traps: &[AnnotatesPods],
});

pub const MONGODB: Operator = Operator::Modelled(&Model {
    names: ["mongodb.com", "v1", "MongoDB", "mongodb"],
    resource: r#"{"spec": {"members": REPLICAS, "podSpec": {"persistence": {"single": {"storage": "SIZE"}}}}}"#,
    size_pointer: "/spec/podSpec/persistence/single/storage",
    replicas_pointer: "/spec/members",
    labels: "app=NAME-svc",
    set: "NAME",
    templates: &["data"],
    way: Way::RestartsPods,
    traps: &[],
});

pub const MONGODB_COMMUNITY: Operator = Operator::Modelled(&Model {
    names: ["mongodbcommunity.mongodb.com", "v1", "MongoDBCommunity", "mongodbcommunity"],
    resource: r#"{"spec": {"members": REPLICAS, "statefulSet": {"spec": {"volumeClaimTemplates": [{"metadata": {"name": "data-volume"}, "spec": {"resources": {"requests": {"storage": "SIZE"}}}}]}}}}"#,
    size_pointer: "/spec/statefulSet/spec/volumeClaimTemplates/0/spec/resources/requests/storage",
    replicas_pointer: "/spec/members",
    labels: "app=NAME-svc",
    set: "NAME",
    templates: &["data-volume"],
    way: Way::Fails,
    traps: &[],
});

pub const CASSANDRA: Operator = Operator::Modelled(&Model {
    names: ["cassandra.datastax.com", "v1beta1", "CassandraDatacenter", "cassandradatacenters"],
    resource: r#"{"metadata": {"annotations": {"cassandra.datastax.com/allow-storage-changes": "true"}}, "spec": {"size": REPLICAS, "storageConfig": {"cassandraDataVolumeClaimSpec": {"resources": {"requests": {"storage": "SIZE"}}}}}}"#,
    size_pointer: "/spec/storageConfig/cassandraDataVolumeClaimSpec/resources/requests/storage",
    replicas_pointer: "/spec/size",
    labels: "cassandra.datastax.com/datacenter=NAME",
    set: "ring-NAME-default-sts",
    templates: &["server-data"],
    way: Way::RebuildsSet,
    traps: &[
        WaitsForPods,
        Needs("/metadata/annotations/cassandra.datastax.com~1allow-storage-changes"),
        LargerClaimInResize,
    ],
});

pub const PXC: Operator = Operator::Modelled(&Model {
    names: ["pxc.percona.com", "v1", "PerconaXtraDBCluster", "perconaxtradbclusters"],
    resource: r#"{"spec": {"enableVolumeExpansion": true, "pxc": {"size": REPLICAS, "volumeSpec": {"persistentVolumeClaim": {"resources": {"requests": {"storage": "SIZE"}}}}}}}"#,
    size_pointer: "/spec/pxc/volumeSpec/persistentVolumeClaim/resources/requests/storage",
    replicas_pointer: "/spec/pxc/size",
    labels: "app.kubernetes.io/name=percona-xtradb-cluster,app.kubernetes.io/instance=NAME,app.kubernetes.io/component=pxc",
    set: "NAME-pxc",
    templates: &["datadir"],
    way: Way::ByCapacity,
    traps: &[Needs("/spec/enableVolumeExpansion")],
});

/// As of version 1.22.
pub const PSMDB: Operator = Operator::Modelled(&Model {
    names: ["psmdb.percona.com", "v1", "PerconaServerMongoDB", "perconaservermongodbs"],
    resource: r#"{"spec": {"storageScaling": {"enableVolumeScaling": true}, "replsets": [{"name": "rs0", "size": REPLICAS, "volumeSpec": {"persistentVolumeClaim": {"resources": {"requests": {"storage": "SIZE"}}}}}]}}"#,
    size_pointer: "/spec/replsets/0/volumeSpec/persistentVolumeClaim/resources/requests/storage",
    replicas_pointer: "/spec/replsets/0/size",
    labels: "app.kubernetes.io/name=percona-server-mongodb,app.kubernetes.io/instance=NAME",
    set: "NAME-rs0",
    templates: &["mongod-data"],
    way: Way::ByCapacity,
    traps: &[Needs("/spec/storageScaling/enableVolumeScaling")],
});

pub const CLICKHOUSE: Operator = Operator::Modelled(&Model {
    names: ["clickhouse.altinity.com", "v1", "ClickHouseInstallation", "clickhouseinstallations"],
    resource: r#"{"spec": {"configuration": {"clusters": [{"name": "main", "layout": {"replicasCount": REPLICAS}}]}, "templates": {"volumeClaimTemplates": [{"name": "data", "spec": {"resources": {"requests": {"storage": "SIZE"}}}}]}}}"#,
    size_pointer: "/spec/templates/volumeClaimTemplates/0/spec/resources/requests/storage",
    replicas_pointer: "/spec/configuration/clusters/0/layout/replicasCount",
    labels: "clickhouse.altinity.com/chi=NAME",
    set: "chi-NAME-main-0-0",
    templates: &["data"],
    way: Way::RestartsPods,
    traps: &[Purges("/spec/reconciling/cleanup/reconcileFailedObjects/pvc")],
});

/// ClickHouse where the operator makes the claims.
pub const CLICKHOUSE_PROVISIONING: Operator = Operator::Modelled(&Model {
    names: ["clickhouse.altinity.com", "v1", "ClickHouseInstallation", "clickhouseinstallations"],
    resource: r#"{"spec": {"defaults": {"storageManagement": {"provisioner": "Operator"}}, "configuration": {"clusters": [{"name": "main", "layout": {"replicasCount": REPLICAS}}]}, "templates": {"volumeClaimTemplates": [{"name": "data", "spec": {"resources": {"requests": {"storage": "SIZE"}}}}]}}}"#,
    size_pointer: "/spec/templates/volumeClaimTemplates/0/spec/resources/requests/storage",
    replicas_pointer: "/spec/configuration/clusters/0/layout/replicasCount",
    labels: "clickhouse.altinity.com/chi=NAME",
    set: "chi-NAME-main-0-0",
    templates: &["data"],
    way: Way::OwnClaims,
    traps: &[Purges("/spec/reconciling/cleanup/reconcileFailedObjects/pvc")],
});

pub const REDIS: Operator = Operator::Modelled(&Model {
    names: ["redis.redis.opstreelabs.in", "v1beta2", "Redis", "redis"],
    resource: r#"{"spec": {"storage": {"volumeClaimTemplate": {"spec": {"resources": {"requests": {"storage": "SIZE"}}}}}}}"#,
    size_pointer: "/spec/storage/volumeClaimTemplate/spec/resources/requests/storage",
    replicas_pointer: "/spec/replicas",
    labels: "app=NAME,redis_setup_type=standalone",
    set: "NAME",
    templates: &["NAME"],
    way: Way::KeepsSet,
    traps: &[
        Recreates("/metadata/annotations/redis.opstreelabs.in~1recreate-statefulset"),
        LargerClaimInResize,
        AnnotatesPods,
    ],
});

pub const REDIS_REPLICATION: Operator = Operator::Modelled(&Model {
    names: ["redis.redis.opstreelabs.in", "v1beta2", "RedisReplication", "redisreplications"],
    resource: r#"{"spec": {"clusterSize": REPLICAS, "storage": {"volumeClaimTemplate": {"spec": {"resources": {"requests": {"storage": "SIZE"}}}}}}}"#,
    size_pointer: "/spec/storage/volumeClaimTemplate/spec/resources/requests/storage",
    replicas_pointer: "/spec/clusterSize",
    labels: "app=NAME,redis_setup_type=replication",
    set: "NAME",
    templates: &["NAME"],
    way: Way::KeepsSet,
    traps: &[
        Recreates("/metadata/annotations/redis.opstreelabs.in~1recreate-statefulset"),
        LargerClaimInResize,
        AnnotatesPods,
    ],
});

pub const REDIS_CLUSTER: Operator = Operator::Modelled(&Model {
    names: ["redis.redis.opstreelabs.in", "v1beta2", "RedisCluster", "redisclusters"],
    resource: r#"{"spec": {"clusterSize": REPLICAS, "storage": {"volumeClaimTemplate": {"spec": {"resources": {"requests": {"storage": "SIZE"}}}}}}}"#,
    size_pointer: "/spec/storage/volumeClaimTemplate/spec/resources/requests/storage",
    replicas_pointer: "/spec/clusterSize",
    labels: "app=NAME-leader,redis_setup_type=cluster",
    set: "NAME-leader",
    templates: &["NAME-leader"],
    way: Way::KeepsSet,
    traps: &[
        Recreates("/metadata/annotations/redis.opstreelabs.in~1recreate-statefulset"),
        LargerClaimInResize,
        AnnotatesPods,
    ],
});

/// The real resource has no `sizeOfThatClass`: the operator has those sizes built in.
pub const LOKI: Operator = Operator::Modelled(&Model {
    names: ["loki.grafana.com", "v1", "LokiStack", "lokistacks"],
    resource: r#"{"spec": {"size": "1x.small", "sizeOfThatClass": "SIZE", "template": {"ingester": {"replicas": REPLICAS}}}}"#,
    size_pointer: "/spec/sizeOfThatClass",
    replicas_pointer: "/spec/template/ingester/replicas",
    labels: "app.kubernetes.io/name=lokistack,app.kubernetes.io/instance=NAME",
    set: "NAME-ingester",
    templates: &["wal"],
    way: Way::RestartsPods,
    traps: &[],
});
