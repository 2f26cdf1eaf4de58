//! The operators' resources, with no more than their published schemas require.

use serde_json::{Value, json};

use super::Operator;
use crate::objects::merge;

/// An operator's cluster to be: two replicas, in each of two shards for Prometheus, and one for AWX.
#[derive(Clone)]
pub struct Blueprint {
    pub(super) operator: Operator,
    pub(super) name: String,
    pub(super) class: String,
    replicas: i32,
    size: String,
    patches: Vec<Value>,
}

impl Blueprint {
    pub(super) fn new(operator: Operator, name: &str) -> Self {
        let (name, class, size) = (name.into(), "standard".into(), "10Gi".into());
        Self { operator, name, class, replicas: 2, size, patches: Vec::new() }
    }

    pub fn replicas(self, replicas: i32) -> Self {
        Self { replicas, ..self }
    }

    pub fn size(self, size: &str) -> Self {
        Self { size: size.into(), ..self }
    }

    /// The class of all its claims.
    pub fn class(self, class: &str) -> Self {
        Self { class: class.into(), ..self }
    }

    /// Merges anything into the resource; `null` removes a field.
    pub fn with(mut self, patch: Value) -> Self {
        self.patches.push(patch);
        self
    }

    /// All but its kind and its name.
    fn body(&self) -> Value {
        let Self { replicas, size, .. } = self;
        let requests = json!({"requests": {"storage": size}});
        let claim = json!({"accessModes": ["ReadWriteOnce"], "resources": requests});
        let spec = match self.operator {
            Operator::Zalando => json!({
                "teamId": "shop", "numberOfInstances": replicas, "postgresql": {"version": "17"}, "volume": {"size": size},
            }),
            Operator::CloudNativePg => json!({"instances": replicas, "storage": {"size": size}}),
            Operator::Eck => {
                let templates = json!([{"metadata": {"name": "elasticsearch-data"}, "spec": claim}]);
                json!({"version": "9.1.0", "nodeSets": [{"name": "default", "count": replicas, "volumeClaimTemplates": templates}]})
            }
            Operator::RabbitMq => json!({"replicas": replicas, "persistence": {"storage": size}}),
            Operator::Strimzi => {
                json!({"replicas": replicas, "roles": ["broker"], "storage": {"type": "persistent-claim", "size": size}})
            }
            Operator::Prometheus => {
                json!({"replicas": replicas, "shards": 2, "storage": {"volumeClaimTemplate": {"spec": claim}}})
            }
            Operator::Alertmanager => {
                json!({"replicas": replicas, "storage": {"volumeClaimTemplate": {"spec": claim}}})
            }
            Operator::Awx => json!({"postgres_storage_requirements": requests}),
            Operator::Modelled(model) => {
                let filled = model.resource.replace("SIZE", size).replace("REPLICAS", &replicas.to_string());
                return serde_json::from_str(&filled).expect("a model's resource is JSON");
            }
        };
        json!({"spec": spec})
    }
}

impl From<Blueprint> for Value {
    fn from(blueprint: Blueprint) -> Value {
        let [group, version, kind, _] = blueprint.operator.names();
        let mut resource = json!({
            "apiVersion": format!("{group}/{version}"),
            "kind": kind,
            "metadata": {"name": blueprint.name},
        });
        merge(&mut resource, blueprint.body());
        blueprint.patches.into_iter().for_each(|patch| merge(&mut resource, patch));
        resource
    }
}
