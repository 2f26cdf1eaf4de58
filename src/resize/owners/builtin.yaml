# The built-in owners. docs/operators.md describes the format.
owners:
  # A missing StatefulSet makes it restart every pod, so that is left to the operator.
  - operator: the Zalando Postgres Operator
    group: acid.zalan.do
    kind: postgresql
    short_names: [pg]
    procedure: claims-then-resource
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
    marked_by: [strimzi.io/cluster]
    # A deleted Kafka leaves its claims, and the next one's pool often has the same name.
    set_aside:
      label_differs: strimzi.io/cluster
    without_resource: >-
      raise the size where Strimzi reads it. For a Kafka without node pools that is spec.kafka.storage, or
      spec.zookeeper.storage, in the Kafka resource {strimzi.io/cluster}. With node pools, check that this
      one exists and that Headroom's role may read it
    ordinals: status.nodeIds
    volumes:
      - name: "data-{id}"
        size: ["spec.storage.volumes[id={id}].size"]
        claims: "data-{id}-*-{name}-{number}"
      - name: data
        size: [spec.storage.size]
        claims: "data-*-{name}-{number}"
    when_raised: the operator grows the claims and may restart the brokers

  # It never grows a claim, and answers a changed template by deleting the StatefulSet with its pods.
  - operator: the Prometheus Operator
    group: monitoring.coreos.com
    kind: Prometheus
    short_names: [prom]
    procedure: pause-and-replace
    pause: &paused
      field: spec.paused
      value: true
      when_stale: {deletes-set: prometheus-operator-input-hash}
    labels:
      operator.prometheus.io/name: "{name}"
      prometheus: "{name}"
    volumes: &db
      - name: db
        size: [spec.storage.volumeClaimTemplate.spec.resources.requests.storage]
    when_raised: &recreates the operator deletes and recreates every pod at once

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
