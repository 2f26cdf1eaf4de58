# What the role and the webhook's rules need to know of the built-in owners.
# A test holds it to src/resize/owners/builtin.yaml.
owners:
  - group: acid.zalan.do
    kind: postgresql
    resource: postgresqls
    procedure: claims-then-resource
    volumes:
      - size: [spec.volume.size]
  - group: postgresql.cnpg.io
    kind: Cluster
    resource: clusters
    procedure: claims-then-resource
    volumes:
      - size: [spec.storage.size, spec.storage.pvcTemplate.resources.requests.storage]
      - size: [spec.walStorage.size, spec.walStorage.pvcTemplate.resources.requests.storage]
      - size:
          - "spec.tablespaces[name={tablespace}].storage.size"
          - "spec.tablespaces[name={tablespace}].storage.pvcTemplate.resources.requests.storage"
  - group: elasticsearch.k8s.elastic.co
    kind: Elasticsearch
    resource: elasticsearches
    procedure: claims-then-resource
    volumes:
      - size:
          - "spec.nodeSets[name={nodeSet}].volumeClaimTemplates[metadata.name={claim}].spec.resources.requests.storage"
  - group: rabbitmq.com
    kind: RabbitmqCluster
    resource: rabbitmqclusters
    procedure: resource-only
    volumes:
      - size:
          - "spec.override.statefulSet.spec.volumeClaimTemplates[metadata.name=persistence].spec.resources.requests.storage"
          - spec.persistence.storage
      - size:
          - "spec.override.statefulSet.spec.volumeClaimTemplates[metadata.name={template}].spec.resources.requests.storage"
  - group: kafka.strimzi.io
    kind: KafkaNodePool
    resource: kafkanodepools
    procedure: resource-only
    volumes:
      - size: ["spec.storage.volumes[id={id}].size"]
      - size: [spec.storage.size]
  - group: kafka.strimzi.io
    kind: Kafka
    resource: kafkas
    procedure: resource-only
    volumes:
      - size: ["spec.kafka.storage.volumes[id={id}].size"]
      - size: [spec.kafka.storage.size]
      - size: [spec.zookeeper.storage.size]
  - group: monitoring.coreos.com
    kind: PrometheusAgent
    resource: prometheusagents
    procedure: pause-and-replace
    volumes:
      - size: [spec.storage.volumeClaimTemplate.spec.resources.requests.storage]
  - group: monitoring.coreos.com
    kind: Prometheus
    resource: prometheuses
    procedure: pause-and-replace
    volumes:
      - size: [spec.storage.volumeClaimTemplate.spec.resources.requests.storage]
  - group: monitoring.coreos.com
    kind: ThanosRuler
    resource: thanosrulers
    procedure: pause-and-replace
    volumes:
      - size: [spec.storage.volumeClaimTemplate.spec.resources.requests.storage]
  - group: monitoring.coreos.com
    kind: Alertmanager
    resource: alertmanagers
    procedure: pause-and-replace
    volumes:
      - size: [spec.storage.volumeClaimTemplate.spec.resources.requests.storage]
  - group: awx.ansible.com
    kind: AWX
    resource: awxs
    procedure: claims-only
    volumes:
      - size: [spec.postgres_storage_requirements.requests.storage]
        default_size: 8Gi
  - group: pgv2.percona.com
    kind: PerconaPGCluster
    resource: perconapgclusters
    procedure: claims-then-resource
    volumes:
      - size: ["spec.instances[name={set}].dataVolumeClaimSpec.resources.requests.storage"]
      - size: ["spec.instances[name={set}].walVolumeClaimSpec.resources.requests.storage"]
      - size:
          - "spec.instances[name={set}].tablespaceVolumes[name={tablespace}].dataVolumeClaimSpec.resources.requests.storage"
      - size: ["spec.backups.pgbackrest.repos[name={repo}].volume.volumeClaimSpec.resources.requests.storage"]
  - group: postgres-operator.crunchydata.com
    kind: PostgresCluster
    resource: postgresclusters
    procedure: claims-then-resource
    volumes:
      - size: ["spec.instances[name={set}].dataVolumeClaimSpec.resources.requests.storage"]
      - size: ["spec.instances[name={set}].walVolumeClaimSpec.resources.requests.storage"]
      - size:
          - "spec.instances[name={set}].tablespaceVolumes[name={tablespace}].dataVolumeClaimSpec.resources.requests.storage"
      - size: ["spec.backups.pgbackrest.repos[name={repo}].volume.volumeClaimSpec.resources.requests.storage"]
  - group: operator.victoriametrics.com
    kind: VMSingle
    resource: vmsingles
    procedure: claims-then-resource
    volumes:
      - size: [spec.storage.resources.requests.storage]
  - group: operator.victoriametrics.com
    kind: VLSingle
    resource: vlsingles
    procedure: claims-then-resource
    volumes:
      - size: [spec.storage.resources.requests.storage]
  - group: operator.victoriametrics.com
    kind: VMCluster
    resource: vmclusters
    procedure: claims-then-resource
    volumes:
      - size: ["spec.vmstorage.claimTemplates[metadata.name={template}].spec.resources.requests.storage"]
      - size: ["spec.vmselect.claimTemplates[metadata.name={template}].spec.resources.requests.storage"]
      - size: [spec.vmstorage.storage.volumeClaimTemplate.spec.resources.requests.storage]
      - size: [spec.vmselect.storage.volumeClaimTemplate.spec.resources.requests.storage]
  - group: opensearch.org
    kind: OpenSearchCluster
    resource: opensearchclusters
    procedure: claims-then-resource
    volumes:
      - size: ["spec.nodePools[component={pool}].diskSize"]
  - group: opensearch.opster.io
    kind: OpenSearchCluster
    resource: opensearchclusters
    procedure: claims-then-resource
    volumes:
      - size: ["spec.nodePools[component={pool}].diskSize"]
  - group: k8s.mariadb.com
    kind: MariaDB
    resource: mariadbs
    procedure: claims-then-resource
    volumes:
      - size: [spec.storage.size, spec.storage.volumeClaimTemplate.resources.requests.storage]
  - group: minio.min.io
    kind: Tenant
    resource: tenants
    procedure: claims-then-resource
    volumes:
      - size: ["spec.pools[name={pool}].volumeClaimTemplate.spec.resources.requests.storage"]
  - group: mongodb.com
    kind: MongoDB
    resource: mongodb
    procedure: claims-only
    volumes:
      - size: [spec.podSpec.persistence.single.storage, spec.podSpec.persistence.multiple.data.storage]
      - size: [spec.podSpec.persistence.multiple.journal.storage]
      - size: [spec.podSpec.persistence.multiple.logs.storage]
      - size:
          - spec.shardPodSpec.persistence.single.storage
          - spec.shardPodSpec.persistence.multiple.data.storage
      - size: [spec.shardPodSpec.persistence.multiple.journal.storage]
      - size: [spec.shardPodSpec.persistence.multiple.logs.storage]
      - size:
          - spec.configSrvPodSpec.persistence.single.storage
          - spec.configSrvPodSpec.persistence.multiple.data.storage
      - size: [spec.configSrvPodSpec.persistence.multiple.journal.storage]
      - size: [spec.configSrvPodSpec.persistence.multiple.logs.storage]
  - group: mongodbcommunity.mongodb.com
    kind: MongoDBCommunity
    resource: mongodbcommunity
    procedure: pause-and-replace
    volumes:
      - size:
          - "spec.statefulSet.spec.volumeClaimTemplates[metadata.name={template}].spec.resources.requests.storage"
  - group: cassandra.datastax.com
    kind: CassandraDatacenter
    resource: cassandradatacenters
    procedure: claims-then-resource
    volumes:
      - size: [spec.storageConfig.cassandraDataVolumeClaimSpec.resources.requests.storage]
  - group: pxc.percona.com
    kind: PerconaXtraDBCluster
    resource: perconaxtradbclusters
    procedure: resource-only
    volumes:
      - size: [spec.pxc.volumeSpec.persistentVolumeClaim.resources.requests.storage]
      - size: [spec.proxysql.volumeSpec.persistentVolumeClaim.resources.requests.storage]
  - group: psmdb.percona.com
    kind: PerconaServerMongoDB
    resource: perconaservermongodbs
    procedure: resource-only
    volumes:
      - size: ["spec.replsets[name={replset}].volumeSpec.persistentVolumeClaim.resources.requests.storage"]
      - size:
          - "spec.replsets[name={replset}].nonvoting.volumeSpec.persistentVolumeClaim.resources.requests.storage"
      - size:
          - "spec.replsets[name={replset}].hidden.volumeSpec.persistentVolumeClaim.resources.requests.storage"
      - size: [spec.sharding.configsvrReplSet.volumeSpec.persistentVolumeClaim.resources.requests.storage]
  - group: clickhouse.altinity.com
    kind: ClickHouseInstallation
    resource: clickhouseinstallations
    procedure: resource-only
    volumes:
      - size: ["spec.templates.volumeClaimTemplates[name={template}].spec.resources.requests.storage"]
  - group: redis.redis.opstreelabs.in
    kind: Redis
    resource: redis
    procedure: claims-then-resource
    volumes:
      - size: [spec.storage.volumeClaimTemplate.spec.resources.requests.storage]
  - group: redis.redis.opstreelabs.in
    kind: RedisReplication
    resource: redisreplications
    procedure: claims-then-resource
    volumes:
      - size: [spec.storage.volumeClaimTemplate.spec.resources.requests.storage]
  - group: redis.redis.opstreelabs.in
    kind: RedisCluster
    resource: redisclusters
    procedure: claims-then-resource
    volumes:
      - size: [spec.storage.nodeConfVolumeClaimTemplate.spec.resources.requests.storage]
      - size: [spec.storage.volumeClaimTemplate.spec.resources.requests.storage]
  - group: loki.grafana.com
    kind: LokiStack
    resource: lokistacks
    procedure: claims-only
    volumes:
      - size: [spec.size]
      - size: [spec.size]
      - size: [spec.size]
      - size: [spec.size]
      - size: [spec.size]
      - size: [spec.size]
