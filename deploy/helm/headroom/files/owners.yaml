# What the webhook's rules need to know of the built-in owners. A test holds it to src/resize/owners/builtin.yaml.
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
  - group: monitoring.coreos.com
    kind: Prometheus
    resource: prometheuses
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
