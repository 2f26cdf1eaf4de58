# The built-in owners. docs/operators.md describes the format.
owners:
  # A missing StatefulSet makes it restart every pod, so that is left to the operator.
  - operator: the Zalando Postgres Operator
    group: acid.zalan.do
    kind: postgresql
    short_names: [pg]
    procedure: claims-then-resource
    statefulsets: replaced
    labels:
      application: spilo
      cluster-name: "{name}"
    # The key of the other label is a setting of the operator.
    marked_by: [application=spilo]
    volumes:
      - name: pgdata
        size: [spec.volume.size]
        claims: "pgdata-{name}-{number}"
    when_raised: the operator replaces the StatefulSet and keeps its pods

  # It stops passing sizes on while a disk is full, which is when they matter, so the claims go first.
  - operator: CloudNativePG
    group: postgresql.cnpg.io
    kind: Cluster
    procedure: claims-then-resource
    busy_while: [{field: status.resizingPVC}]
    labels:
      cnpg.io/cluster: "{name}"
    # `kubectl cnpg destroy --keep-pvc` leaves the labels. No pod will mount such a claim again.
    set_aside:
      annotations:
        cnpg.io/pvcStatus: detached
    volumes:
      - name: pgdata
        size: [spec.storage.size, spec.storage.pvcTemplate.resources.requests.storage]
        labels:
          cnpg.io/pvcRole: PG_DATA
      - name: wal
        size: [spec.walStorage.size, spec.walStorage.pvcTemplate.resources.requests.storage]
        labels:
          cnpg.io/pvcRole: PG_WAL
      - name: "tablespace/{tablespace}"
        size:
          - "spec.tablespaces[name={tablespace}].storage.size"
          - "spec.tablespaces[name={tablespace}].storage.pvcTemplate.resources.requests.storage"
        labels:
          cnpg.io/pvcRole: PG_TABLESPACE
          cnpg.io/tablespaceName: "{tablespace}"
    when_raised: the operator gives new instances that size

  - operator: ECK
    group: elasticsearch.k8s.elastic.co
    kind: Elasticsearch
    short_names: [es]
    procedure: claims-then-resource
    statefulsets: replaced
    # From 3.1, if the resource asks for that with propagate-annotations.
    annotates_pods: true
    labels:
      elasticsearch.k8s.elastic.co/cluster-name: "{name}"
    volumes:
      - name: "{nodeSet}/{claim}"
        size:
          - "spec.nodeSets[name={nodeSet}].volumeClaimTemplates[metadata.name={claim}].spec.resources.requests.storage"
        claims: "{claim}-{name}-es-{nodeSet}-{number}"
    when_raised: the operator replaces the StatefulSet and keeps its pods

  # It replaces its StatefulSet only on the way to growing a claim. With none left to grow it is stuck.
  - operator: the RabbitMQ Cluster Operator
    group: rabbitmq.com
    kind: RabbitmqCluster
    short_names: [rmq]
    procedure: resource-only
    requires: a-smaller-claim
    statefulsets: replaced
    labels:
      app.kubernetes.io/name: "{name}"
      app.kubernetes.io/component: rabbitmq
      app.kubernetes.io/part-of: rabbitmq
    volumes:
      - name: persistence
        size:
          - "spec.override.statefulSet.spec.volumeClaimTemplates[metadata.name=persistence].spec.resources.requests.storage"
          - spec.persistence.storage
        claims: "persistence-{name}-server-{number}"
      # Such as quorum-wal. The operator grows only `persistence`, and would try to update any other template.
      - name: "{template}"
        size:
          - "spec.override.statefulSet.spec.volumeClaimTemplates[metadata.name={template}].spec.resources.requests.storage"
        claims: "{template}-{name}-server-{number}"
        claims_only: true
    when_raised: the operator grows the claims and replaces the StatefulSet

  # It tries to shrink a claim that is larger than the pool says, and then reconciles nothing more.
  - operator: Strimzi
    group: kafka.strimzi.io
    kind: KafkaNodePool
    short_names: [knp]
    procedure: resource-only
    requires: no-larger-claim
    restarts_pods: true
    labels:
      strimzi.io/pool-name: "{name}"
    # A deleted Kafka leaves its claims, and the next one's pool often has the same name.
    set_aside:
      label_differs: strimzi.io/cluster
    without_resource: &no-kafka >-
      check that what holds the size exists, and that Headroom's role may read it. That is a node pool, or
      else spec.kafka.storage or spec.zookeeper.storage in the Kafka resource {strimzi.io/cluster}
    ordinals: status.nodeIds
    volumes:
      - name: "data-{id}"
        size: ["spec.storage.volumes[id={id}].size"]
        claims: "data-{id}-*-{name}-{number}"
      - name: data
        size: [spec.storage.size]
        claims: "data-*-{name}-{number}"
    when_raised: &brokers-restart the operator grows the claims and may restart the brokers

  # Without node pools, Strimzi still labels the brokers' claims with a pool, which does not exist.
  - operator: Strimzi
    group: kafka.strimzi.io
    kind: Kafka
    short_names: [k]
    procedure: resource-only
    requires: no-larger-claim
    restarts_pods: true
    labels:
      strimzi.io/cluster: "{name}"
    supersedes: [KafkaNodePool.kafka.strimzi.io]
    without_resource: *no-kafka
    volumes:
      - name: "kafka/data-{id}"
        size: ["spec.kafka.storage.volumes[id={id}].size"]
        claims: "data-{id}-{name}-kafka-{number}"
        replicas: spec.kafka.replicas
        # Later versions use pools without the annotation.
        ignored_when: &has-pools
          - {annotation: strimzi.io/node-pools, is: enabled}
          - {field: status.kafkaNodePools}
      - name: kafka/data
        size: [spec.kafka.storage.size]
        claims: "data-{name}-kafka-{number}"
        replicas: spec.kafka.replicas
        ignored_when: *has-pools
      - name: zookeeper
        size: [spec.zookeeper.storage.size]
        claims: "data-{name}-zookeeper-{number}"
        replicas: spec.zookeeper.replicas
        ignored_when: [{annotation: strimzi.io/kraft, is: enabled}]
    when_raised: *brokers-restart

  # It never grows a claim, and answers a changed template by deleting the StatefulSet with its pods.
  # The agent stands first, since a label `prometheus` on its resource is copied to its StatefulSets.
  - operator: the Prometheus Operator
    group: monitoring.coreos.com
    kind: PrometheusAgent
    short_names: [promagent]
    procedure: pause-and-replace
    pause: &paused
      field: spec.paused
      value: true
      when_stale: {deletes-set: prometheus-operator-input-hash}
    labels:
      operator.prometheus.io/name: "{name}"
      app.kubernetes.io/name: prometheus-agent
    volumes: &db
      - name: db
        size: [spec.storage.volumeClaimTemplate.spec.resources.requests.storage]
    when_raised: &recreates the operator deletes and recreates every pod at once

  - operator: the Prometheus Operator
    group: monitoring.coreos.com
    kind: Prometheus
    short_names: [prom]
    procedure: pause-and-replace
    pause: *paused
    labels:
      operator.prometheus.io/name: "{name}"
      prometheus: "{name}"
    volumes: *db
    when_raised: *recreates

  - operator: the Prometheus Operator
    group: monitoring.coreos.com
    kind: ThanosRuler
    short_names: [ruler]
    procedure: pause-and-replace
    pause: *paused
    labels:
      thanos-ruler: "{name}"
      app.kubernetes.io/instance: "{name}"
    volumes:
      - name: data
        size: [spec.storage.volumeClaimTemplate.spec.resources.requests.storage]
    when_raised: *recreates

  - operator: the Prometheus Operator
    group: monitoring.coreos.com
    kind: Alertmanager
    short_names: [am]
    procedure: pause-and-replace
    pause: *paused
    labels:
      alertmanager: "{name}"
      app.kubernetes.io/instance: "{name}"
    volumes: *db
    when_raised: *recreates

  # Any difference between the resource and the template makes it scale AWX and Postgres to zero.
  - operator: the AWX Operator
    group: awx.ansible.com
    kind: AWX
    procedure: claims-only
    labels:
      app.kubernetes.io/instance: "postgres-{number}-{name}"
      app.kubernetes.io/name: "postgres-{number}"
      app.kubernetes.io/component: database
      app.kubernetes.io/managed-by: "*-operator"
    # An upgrade of Postgres deletes the old StatefulSet, and can keep its claim.
    set_aside:
      without_statefulset: true
    volumes:
      - name: postgres
        size: [spec.postgres_storage_requirements.requests.storage]
        default_size: 8Gi
        claims: "postgres-{number}-{name}-postgres-{number}-{number}"
    when_raised: the operator scales AWX and its Postgres to zero

  # It generates a PostgresCluster, whose labels its claims have too, and overwrites any change to that.
  - operator: the Percona Operator for PostgreSQL
    group: pgv2.percona.com
    kind: PerconaPGCluster
    procedure: claims-then-resource
    labels:
      postgres-operator.crunchydata.com/cluster: "{name}"
      app.kubernetes.io/managed-by: percona-postgresql-operator
    supersedes: [PostgresCluster.postgres-operator.crunchydata.com, PostgresCluster.upstream.pgv2.percona.com]
    volumes: &pgo
      - name: "{set}/pgdata"
        size: ["spec.instances[name={set}].dataVolumeClaimSpec.resources.requests.storage"]
        limit: "spec.instances[name={set}].dataVolumeClaimSpec.resources.limits.storage"
        labels:
          postgres-operator.crunchydata.com/instance-set: "{set}"
          postgres-operator.crunchydata.com/role: pgdata
      - name: "{set}/pgwal"
        size: ["spec.instances[name={set}].walVolumeClaimSpec.resources.requests.storage"]
        limit: "spec.instances[name={set}].walVolumeClaimSpec.resources.limits.storage"
        labels:
          postgres-operator.crunchydata.com/instance-set: "{set}"
          postgres-operator.crunchydata.com/role: pgwal
      - name: "{set}/tablespace/{tablespace}"
        size:
          - "spec.instances[name={set}].tablespaceVolumes[name={tablespace}].dataVolumeClaimSpec.resources.requests.storage"
        labels:
          postgres-operator.crunchydata.com/instance-set: "{set}"
          postgres-operator.crunchydata.com/role: tablespace
          postgres-operator.crunchydata.com/data: "{tablespace}"
      - name: "{repo}"
        size: ["spec.backups.pgbackrest.repos[name={repo}].volume.volumeClaimSpec.resources.requests.storage"]
        limit: "spec.backups.pgbackrest.repos[name={repo}].volume.volumeClaimSpec.resources.limits.storage"
        labels:
          postgres-operator.crunchydata.com/pgbackrest-repo: "{repo}"
    when_raised: &grows-claims the operator grows the claims

  # A limit in the resource overrules a larger request.
  - operator: Crunchy PGO
    group: postgres-operator.crunchydata.com
    kind: PostgresCluster
    procedure: claims-then-resource
    labels:
      postgres-operator.crunchydata.com/cluster: "{name}"
    volumes: *pgo
    when_raised: *grows-claims

  # Confined to a namespace, it cannot read the class and so grows no claim.
  - operator: the VictoriaMetrics Operator
    group: operator.victoriametrics.com
    kind: VMSingle
    procedure: claims-then-resource
    labels:
      app.kubernetes.io/name: vmsingle
      app.kubernetes.io/instance: "{name}"
      managed-by: vm-operator
    volumes: &single
      - name: data
        size: [spec.storage.resources.requests.storage]

  - operator: the VictoriaMetrics Operator
    group: operator.victoriametrics.com
    kind: VLSingle
    procedure: claims-then-resource
    labels:
      app.kubernetes.io/name: vlsingle
      app.kubernetes.io/instance: "{name}"
      managed-by: vm-operator
    volumes: *single

  # It also puts the small template back in a StatefulSet that someone else has enlarged.
  - operator: the VictoriaMetrics Operator
    group: operator.victoriametrics.com
    kind: VMCluster
    procedure: claims-then-resource
    statefulsets: rebuilt
    labels:
      # vmstorage and vmselect. VMSingle has had its turn above.
      app.kubernetes.io/name: "vms*"
      app.kubernetes.io/instance: "{name}"
      managed-by: vm-operator
    volumes:
      # The main templates can have any name, so the extra ones go first.
      - name: "vmstorage-{template}"
        size: ["spec.vmstorage.claimTemplates[metadata.name={template}].spec.resources.requests.storage"]
        claims: "{template}-vmstorage-{name}-{number}"
      - name: "vmselect-{template}"
        size: ["spec.vmselect.claimTemplates[metadata.name={template}].spec.resources.requests.storage"]
        claims: "{template}-vmselect-{name}-{number}"
      - name: vmstorage
        size: [spec.vmstorage.storage.volumeClaimTemplate.spec.resources.requests.storage]
        claims: "*-vmstorage-{name}-{number}"
      - name: vmselect
        size: [spec.vmselect.storage.volumeClaimTemplate.spec.resources.requests.storage]
        claims: "*-vmselect-{name}-{number}"
    when_raised: &replaces the operator replaces the StatefulSet and keeps its pods

  # It deletes the StatefulSet first, and then stops at the first claim that refuses the size.
  - operator: the OpenSearch Operator
    group: opensearch.org
    kind: OpenSearchCluster
    procedure: claims-then-resource
    requires: no-larger-claim
    statefulsets: rebuilt
    labels:
      opensearch.org/opensearch-cluster: "{name}"
    # A migration to this group leaves the old resource in place.
    supersedes: [OpenSearchCluster.opensearch.opster.io]
    volumes: &node-pools
      - name: "{pool}"
        size: ["spec.nodePools[component={pool}].diskSize"]
        claims: "data-{name}-{pool}-{number}"
    when_raised: *replaces

  - operator: the OpenSearch Operator
    group: opensearch.opster.io
    kind: OpenSearchCluster
    procedure: claims-then-resource
    requires: no-larger-claim
    statefulsets: rebuilt
    labels:
      opster.io/opensearch-cluster: "{name}"
    volumes: *node-pools
    when_raised: *replaces

  # It does not resize while Galera is unready, and a claim above the new size stops it.
  - operator: the MariaDB Operator
    group: k8s.mariadb.com
    kind: MariaDB
    procedure: claims-then-resource
    requires: no-larger-claim
    statefulsets: rebuilt
    labels:
      app.kubernetes.io/name: mariadb
      app.kubernetes.io/instance: "{name}"
      # Without this, the labels fit the plain StatefulSets of common Helm charts.
      pvc.k8s.mariadb.com/role: "*"
    exceptions:
      - when: [{field: spec.storage.size}, {field: spec.storage.volumeClaimTemplate.storageClassName}]
        unless: [{field: spec.storage.storageClassName}]
        then: claims-only
        because: >-
          a new spec.storage.size makes the operator overwrite spec.storage.volumeClaimTemplate, and so
          forget its class. Name the class in spec.storage.storageClassName too
      - when: [{field: spec.storage.size}, {field: spec.storage.volumeClaimTemplate.metadata}]
        then: claims-only
        because: >-
          a new spec.storage.size makes the operator overwrite spec.storage.volumeClaimTemplate, and so
          forget its metadata. Keep the size in the template alone
    volumes:
      - name: storage
        size: [spec.storage.size, spec.storage.volumeClaimTemplate.resources.requests.storage]
        claims: "storage-{name}-{number}"
    when_raised: *replaces

  # Version 5 copies the tenant's annotations to its pods.
  - operator: the MinIO Operator
    group: minio.min.io
    kind: Tenant
    procedure: claims-then-resource
    statefulsets: kept
    annotates_pods: true
    labels:
      v1.min.io/tenant: "{name}"
    volumes:
      # A pod has several of these claims, and one size stands for them all.
      - name: "{pool}"
        size: ["spec.pools[name={pool}].volumeClaimTemplate.spec.resources.requests.storage"]
        claims: "*-{name}-{pool}-{number}"
    when_raised: *grows-claims

  # It writes a new size into the pod template. It looks at no claim until then.
  - operator: the MongoDB Operator
    group: mongodb.com
    kind: MongoDB
    procedure: claims-only
    volumes:
      - name: data
        size: [spec.podSpec.persistence.single.storage, spec.podSpec.persistence.multiple.data.storage]
        claims: "data-{name}-{number}"
      - name: journal
        size: [spec.podSpec.persistence.multiple.journal.storage]
        claims: "journal-{name}-{number}"
      - name: logs
        size: [spec.podSpec.persistence.multiple.logs.storage]
        claims: "logs-{name}-{number}"
      - name: shards/data
        size:
          - spec.shardPodSpec.persistence.single.storage
          - spec.shardPodSpec.persistence.multiple.data.storage
        claims: "data-{name}-{number}-{number}"
      - name: shards/journal
        size: [spec.shardPodSpec.persistence.multiple.journal.storage]
        claims: "journal-{name}-{number}-{number}"
      - name: shards/logs
        size: [spec.shardPodSpec.persistence.multiple.logs.storage]
        claims: "logs-{name}-{number}-{number}"
      - name: config/data
        size:
          - spec.configSrvPodSpec.persistence.single.storage
          - spec.configSrvPodSpec.persistence.multiple.data.storage
        claims: "data-{name}-config-{number}"
      - name: config/journal
        size: [spec.configSrvPodSpec.persistence.multiple.journal.storage]
        claims: "journal-{name}-config-{number}"
      - name: config/logs
        size: [spec.configSrvPodSpec.persistence.multiple.logs.storage]
        claims: "logs-{name}-config-{number}"
    when_raised: the operator restarts every pod

  # It grows no claim and cannot change a template. It edits a StatefulSet in place, so one that it makes
  # from nothing can have another pod template, and no switch keeps it from making one in the gap.
  - operator: the MongoDB Community Operator
    group: mongodbcommunity.mongodb.com
    kind: MongoDBCommunity
    procedure: pause-and-replace
    cannot_pause: true
    restarts_pods: true
    exceptions:
      - unless: [{annotation: headroom.io/allow-restart, is: "true"}]
        then: claims-only
        because: >-
          a new size needs a new StatefulSet, on which the operator may restart the pods. To accept that,
          annotate the resource with headroom.io/allow-restart=true and resize again
    volumes:
      - name: "{template}"
        size: ["spec.statefulSet.spec.volumeClaimTemplates[metadata.name={template}].spec.resources.requests.storage"]
        claims: "{template}-{name}-*"
    when_raised: the operator fails on the StatefulSet, and reconciles nothing more

  # It resizes only a rack that is ready, so not on a full disk.
  - operator: cass-operator
    group: cassandra.datastax.com
    kind: CassandraDatacenter
    short_names: [cassdc]
    procedure: claims-then-resource
    requires: no-larger-claim
    statefulsets: rebuilt
    labels:
      cassandra.datastax.com/datacenter: "{name}"
    exceptions:
      - when: [{label: k8ssandra.io/cluster-name}]
        then: claims-only
        because: its K8ssandraCluster holds the size, and the operator takes the old one for a request to shrink
      - when: [{field: "status.conditions[type=RequiresUpdate].status", is: "True"}]
        then: claims-only
        because: >-
          the operator is holding back an update of the pods (the condition RequiresUpdate), and any
          change of the spec starts it
      - unless: [{annotation: cassandra.datastax.com/allow-storage-changes, is: "true"}]
        then: refuse-raising
        because: >-
          cass-operator takes a new size only with the annotation
          cassandra.datastax.com/allow-storage-changes=true, so add that
    volumes:
      - name: server-data
        size: [spec.storageConfig.cassandraDataVolumeClaimSpec.resources.requests.storage]
        claims: "server-data-*"
    when_raised: >-
      the operator replaces the StatefulSets and keeps their pods, provided that the resource has the
      annotation cassandra.datastax.com/allow-storage-changes=true

  # Disks that are larger than the resource stop it. With disks of the new size already, it never
  # replaces the StatefulSet. Some later versions are more lenient, and the resource does not tell which runs.
  - operator: the Percona Operator for MySQL
    group: pxc.percona.com
    kind: PerconaXtraDBCluster
    short_names: [pxc]
    procedure: resource-only
    requires: exact-capacity
    whole_gib: true
    statefulsets: rebuilt
    restarts_pods: true
    busy_while: [{annotation: percona.com/pvc-resize-in-progress}]
    labels:
      app.kubernetes.io/name: percona-xtradb-cluster
      app.kubernetes.io/instance: "{name}"
      app.kubernetes.io/component: pxc
    exceptions:
      - unless: [{field: spec.enableVolumeExpansion, is: true}]
        then: refuse
        because: &no-expansion >-
          the operator ignores a new size without spec.enableVolumeExpansion, and stops on claims that
          others grow. Set that field to true
    volumes:
      - name: datadir
        size: [spec.pxc.volumeSpec.persistentVolumeClaim.resources.requests.storage]
        claims: "datadir-{name}-pxc-{number}"
      - name: proxydata
        size: [spec.proxysql.volumeSpec.persistentVolumeClaim.resources.requests.storage]
        claims: "proxydata-{name}-proxysql-{number}"
        claims_only: true
        ignored_when: [{field: spec.proxysql.enabled, is: false}]
    when_raised: &percona-grows the operator grows the claims, replaces the StatefulSet and may restart its pods

  # The same up to version 1.22. Where spec.storageScaling exists, the two older switches do not count.
  - operator: the Percona Operator for MongoDB
    group: psmdb.percona.com
    kind: PerconaServerMongoDB
    short_names: [psmdb]
    procedure: resource-only
    requires: exact-capacity
    whole_gib: true
    statefulsets: rebuilt
    restarts_pods: true
    labels:
      app.kubernetes.io/name: percona-server-mongodb
      app.kubernetes.io/instance: "{name}"
    exceptions:
      - when: [{field: spec.storageScaling.enableExternalAutoscaling, is: true}]
        then: claims-only
        because: &external with external autoscaling on, the operator leaves the claims to others and cannot follow a new size
      - when: [{field: spec.storageScaling}]
        unless: [{field: spec.storageScaling.enableVolumeScaling, is: true}]
        then: refuse
        because: >-
          the operator ignores a new size without spec.storageScaling.enableVolumeScaling, and stops on
          claims that others grow. Set that field to true
      - when: [{field: spec.storageScaling}]
        then: proceed
      - when: [{field: spec.enableExternalVolumeAutoscaling, is: true}]
        then: claims-only
        because: *external
      - unless: [{field: spec.enableVolumeExpansion, is: true}]
        then: refuse
        because: *no-expansion
    volumes:
      - name: "{replset}"
        size: ["spec.replsets[name={replset}].volumeSpec.persistentVolumeClaim.resources.requests.storage"]
        claims: "mongod-data-{name}-{replset}-{number}"
      - name: "{replset}-nv"
        size: ["spec.replsets[name={replset}].nonvoting.volumeSpec.persistentVolumeClaim.resources.requests.storage"]
        claims: "mongod-data-{name}-{replset}-nv-{number}"
        ignored_when: [{field: "spec.replsets[name={replset}].nonvoting.enabled", is: false}]
      - name: "{replset}-hidden"
        size: ["spec.replsets[name={replset}].hidden.volumeSpec.persistentVolumeClaim.resources.requests.storage"]
        claims: "mongod-data-{name}-{replset}-hidden-{number}"
        ignored_when: [{field: "spec.replsets[name={replset}].hidden.enabled", is: false}]
      - name: cfg
        size: [spec.sharding.configsvrReplSet.volumeSpec.persistentVolumeClaim.resources.requests.storage]
        claims: "mongod-data-{name}-cfg-{number}"
        ignored_when: [{field: spec.sharding.enabled, is: false}]
    when_raised: *percona-grows

  # It answers a refused update by scaling the StatefulSet to zero, which no delete guard stops. It tries
  # to lower a claim that is larger than the resource, and then counts that claim as failed.
  - operator: the Altinity ClickHouse Operator
    group: clickhouse.altinity.com
    kind: ClickHouseInstallation
    short_names: [chi]
    procedure: resource-only
    requires: no-larger-claim
    restarts_pods: true
    labels:
      clickhouse.altinity.com/chi: "{name}"
    exceptions:
      # With its own provisioner, the StatefulSets have no claim template to change.
      - when: [{field: "spec.templates.volumeClaimTemplates[name={template}].provisioner", is: Operator}]
        unless: [{field: spec.restart, is: RollingUpdate}]
        then: proceed
      - when: [{field: spec.defaults.storageManagement.provisioner, is: Operator}]
        unless:
          - {field: "spec.templates.volumeClaimTemplates[name={template}].provisioner", is: StatefulSet}
          - {field: spec.restart, is: RollingUpdate}
        then: proceed
      - when: [{field: spec.reconcile.cleanup.reconcileFailedObjects.pvc, is: Delete}]
        then: refuse
        because: >-
          under spec.reconcile.cleanup.reconcileFailedObjects.pvc: Delete, the operator deletes a claim
          that is larger than the resource says. Set that field to Retain
      - when: [{field: spec.reconciling.cleanup.reconcileFailedObjects.pvc, is: Delete}]
        then: refuse
        because: >-
          under spec.reconciling.cleanup.reconcileFailedObjects.pvc: Delete, the operator deletes a claim
          that is larger than the resource says. Set that field to Retain
      - when: [{field: spec.useTemplates}]
        unless: &retains
          - {field: spec.reconcile.cleanup.reconcileFailedObjects.pvc, is: Retain}
          - {field: spec.reconciling.cleanup.reconcileFailedObjects.pvc, is: Retain}
        then: refuse
        because: &unread-template >-
          one of its ClickHouseInstallationTemplates, which Headroom does not read, could tell the operator
          to delete a claim that is larger than the resource says. Set
          spec.reconciling.cleanup.reconcileFailedObjects.pvc to Retain in the resource itself
      - when: [{field: status.usedTemplates}]
        unless: *retains
        then: refuse
        because: *unread-template
      - then: claims-only
        because: >-
          the operator would stop each host in turn for a new size. From now on, never set
          cleanup.reconcileFailedObjects.pvc to Delete, under which it deletes the larger claims
    volumes:
      - name: "{template}"
        size: ["spec.templates.volumeClaimTemplates[name={template}].spec.resources.requests.storage"]
        claims: "{template}-chi-{name}-*"
    when_raised: *grows-claims

  # It copies the resource's annotations to its pods, so not even Headroom's own may be written there.
  # Its labels can be overridden from the resource, so only the owner reference is trusted.
  - operator: the OpsTree Redis Operator
    group: redis.redis.opstreelabs.in
    kind: Redis
    procedure: claims-then-resource
    requires: no-larger-claim
    statefulsets: kept
    annotates_pods: true
    exceptions: &recreating
      # Older versions know no strategy that keeps the pods.
      - when: [{annotation: redis.opstreelabs.in/recreate-statefulset}]
        then: claims-only
        because: >-
          with the annotation redis.opstreelabs.in/recreate-statefulset, the operator can answer a new size
          by deleting the StatefulSet with its pods
    volumes: &redis
      - name: data
        size: [spec.storage.volumeClaimTemplate.spec.resources.requests.storage]
    when_raised: &redis-grows >-
      the operator grows the claims, but deletes the pods if the resource has the annotation
      redis.opstreelabs.in/recreate-statefulset

  - operator: the OpsTree Redis Operator
    group: redis.redis.opstreelabs.in
    kind: RedisReplication
    procedure: claims-then-resource
    requires: no-larger-claim
    statefulsets: kept
    annotates_pods: true
    exceptions: *recreating
    volumes: *redis
    when_raised: *redis-grows

  - operator: the OpsTree Redis Operator
    group: redis.redis.opstreelabs.in
    kind: RedisCluster
    procedure: claims-then-resource
    requires: no-larger-claim
    statefulsets: kept
    annotates_pods: true
    exceptions: *recreating
    volumes:
      - name: node-conf
        size: [spec.storage.nodeConfVolumeClaimTemplate.spec.resources.requests.storage]
        claims: "node-conf-{name}-*"
        claims_only: true
      # The name of this template is a setting of the operator.
      - name: data
        size: [spec.storage.volumeClaimTemplate.spec.resources.requests.storage]
        claims: "*"
    when_raised: *redis-grows

  # spec.size is a class such as 1x.small, from which the operator takes every size.
  - operator: the Loki Operator
    group: loki.grafana.com
    kind: LokiStack
    procedure: claims-only
    labels:
      app.kubernetes.io/name: lokistack
      app.kubernetes.io/instance: "{name}"
    volumes:
      - {name: ingester/storage, size: [spec.size], claims: "storage-{name}-ingester-{number}"}
      - {name: ingester/wal, size: [spec.size], claims: "wal-{name}-ingester-{number}"}
      - {name: compactor, size: [spec.size], claims: "storage-{name}-compactor-{number}"}
      - {name: index-gateway, size: [spec.size], claims: "storage-{name}-index-gateway-{number}"}
      - {name: ruler/storage, size: [spec.size], claims: "storage-{name}-ruler-{number}"}
      - {name: ruler/wal, size: [spec.size], claims: "wal-{name}-ruler-{number}"}
    when_raised: the operator restarts the pods with another class's resources, and grows no claim
