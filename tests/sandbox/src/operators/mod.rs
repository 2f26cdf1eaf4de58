//! Stand-ins for operators, each with the traps that the real one has for whoever resizes its volumes.
//!
//! They are written from a reading of the operators' source. Each reacts at once to any change, also
//! where the real one would wait for its next periodic sync, so that no mistake goes unpunished.

mod blueprint;
mod modelled;
pub mod models;
mod pass;
mod prometheus;
mod running;
mod with_sets;
mod without_sets;

pub use blueprint::Blueprint;
pub use modelled::Model;
pub use running::Operated;
use serde_json::{Value, json};

use crate::{Kubernetes, kubernetes::text, until};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Zalando,
    CloudNativePg,
    Eck,
    RabbitMq,
    Strimzi,
    Prometheus,
    Alertmanager,
    Awx,
    /// One of [`models`].
    Modelled(&'static Model),
}

impl Operator {
    /// Those that have a stand-in of their own.
    pub const ALL: [Self; 8] = [
        Self::Zalando,
        Self::CloudNativePg,
        Self::Eck,
        Self::RabbitMq,
        Self::Strimzi,
        Self::Prometheus,
        Self::Alertmanager,
        Self::Awx,
    ];

    /// A cluster with one volume of 10Gi, for [`crate::Scenario::operated`].
    pub fn cluster(self, name: &str) -> Blueprint {
        Blueprint::new(self, name)
    }

    /// Group, version, kind and plural.
    fn names(self) -> [&'static str; 4] {
        match self {
            Self::Zalando => ["acid.zalan.do", "v1", "postgresql", "postgresqls"],
            Self::CloudNativePg => ["postgresql.cnpg.io", "v1", "Cluster", "clusters"],
            Self::Eck => ["elasticsearch.k8s.elastic.co", "v1", "Elasticsearch", "elasticsearches"],
            Self::RabbitMq => ["rabbitmq.com", "v1beta1", "RabbitmqCluster", "rabbitmqclusters"],
            Self::Strimzi => ["kafka.strimzi.io", "v1", "KafkaNodePool", "kafkanodepools"],
            Self::Prometheus => ["monitoring.coreos.com", "v1", "Prometheus", "prometheuses"],
            Self::Alertmanager => ["monitoring.coreos.com", "v1", "Alertmanager", "alertmanagers"],
            Self::Awx => ["awx.ansible.com", "v1beta1", "AWX", "awxs"],
            Self::Modelled(model) => model.names,
        }
    }

    pub fn group(self) -> &'static str {
        self.names()[0]
    }

    pub fn kind(self) -> &'static str {
        self.names()[2]
    }

    /// Its resource as RBAC and the audit log name it.
    pub fn plural(self) -> &'static str {
        self.names()[3]
    }

    /// Its plural with its group, since two groups can share a plural.
    pub fn resource(self) -> String {
        format!("{}.{}", self.plural(), self.group())
    }

    /// Where a resource declares the size of its first volume.
    pub fn size_pointer(self) -> &'static str {
        match self {
            Self::Zalando => "/spec/volume/size",
            Self::CloudNativePg | Self::Strimzi => "/spec/storage/size",
            Self::Eck => "/spec/nodeSets/0/volumeClaimTemplates/0/spec/resources/requests/storage",
            Self::RabbitMq => "/spec/persistence/storage",
            Self::Prometheus | Self::Alertmanager => {
                "/spec/storage/volumeClaimTemplate/spec/resources/requests/storage"
            }
            Self::Awx => "/spec/postgres_storage_requirements/requests/storage",
            Self::Modelled(model) => model.size_pointer,
        }
    }

    /// What it puts on the StatefulSets, claims and pods of the cluster `name`.
    pub fn labels(self, name: &str) -> Value {
        match self {
            Self::Zalando => json!({"application": "spilo", "cluster-name": name}),
            Self::CloudNativePg => json!({"cnpg.io/cluster": name}),
            Self::Eck => json!({"elasticsearch.k8s.elastic.co/cluster-name": name}),
            Self::RabbitMq => json!({
                "app.kubernetes.io/name": name,
                "app.kubernetes.io/component": "rabbitmq",
                "app.kubernetes.io/part-of": "rabbitmq",
            }),
            Self::Strimzi => {
                json!({"strimzi.io/cluster": "kafka", "strimzi.io/kind": "Kafka", "strimzi.io/pool-name": name})
            }
            Self::Prometheus => {
                json!({"operator.prometheus.io/name": name, "prometheus": name, "app.kubernetes.io/instance": name})
            }
            Self::Alertmanager => json!({"alertmanager": name, "app.kubernetes.io/instance": name}),
            Self::Awx => json!({
                "app.kubernetes.io/instance": format!("postgres-15-{name}"),
                "app.kubernetes.io/name": "postgres-15",
                "app.kubernetes.io/component": "database",
                "app.kubernetes.io/managed-by": "awx-operator",
            }),
            Self::Modelled(model) => {
                let pairs = model.labels.split(',').filter_map(|label| label.split_once('='));
                pairs.map(|(key, value)| (key, value.replace("NAME", name))).collect()
            }
        }
    }

    /// A small CustomResourceDefinition that keeps every field.
    pub fn definition(self) -> Value {
        let [group, version, kind, plural] = self.names();
        let mut definition = definition(group, version, kind, plural);
        if self == Self::Zalando {
            // Its schema takes fewer suffixes than Kubernetes does.
            let size = json!({"type": "string", "pattern": "^[0-9.]+([KMGTPE]i?)?$"});
            let spec = open(json!({"volume": open(json!({"size": size}))}));
            definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"] = open(json!({"spec": spec}));
        }
        definition
    }
}

/// A CustomResourceDefinition of a namespaced kind that keeps every field.
pub fn definition(group: &str, version: &str, kind: &str, plural: &str) -> Value {
    let schema = json!({"openAPIV3Schema": open(json!({}))});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": version, "served": true, "storage": true, "schema": schema, "subresources": {"status": {}}}],
        },
    })
}

fn open(properties: Value) -> Value {
    json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true, "properties": properties})
}

impl Kubernetes {
    /// Creates a CustomResourceDefinition unless one of its name exists, and waits until it is served.
    pub async fn define(&self, definition: Value) {
        let name = text(&definition["metadata"]["name"]).to_owned();
        if self.find("crd", &name).await.is_none() {
            match self.try_create(definition).await {
                Err(kube::Error::Api(status)) if status.code == 409 => {}
                answer => drop(answer.unwrap_or_else(|error| panic!("could not define {name}: {error}"))),
            }
        }
        let path = self.path(&name, "").await;
        until(&format!("{name} to be served"), || async { self.request("GET", &path, None).await.is_ok() })
            .await;
    }
}
