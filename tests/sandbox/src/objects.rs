//! Builders for the objects that most tests need. Each turns into JSON with `into()`.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::{Disks, kubernetes::text};

/// Applies a JSON merge patch.
pub(crate) fn merge(target: &mut Value, patch: Value) {
    let Value::Object(fields) = patch else { return *target = patch };
    if !target.is_object() {
        *target = json!({});
    }
    for (key, value) in fields {
        match (value, target.as_object_mut()) {
            (Value::Null, Some(object)) => drop(object.remove(&key)),
            (value, _) => merge(&mut target[key], value),
        }
    }
}

macro_rules! builder {
    ($name:ident) => {
        impl $name {
            /// Merges in anything that has no method of its own; `null` removes a field.
            pub fn with(mut self, patch: Value) -> Self {
                merge(&mut self.object, patch);
                self
            }

            pub fn label(self, key: &str, value: &str) -> Self {
                self.with(json!({"metadata": {"labels": {key: value}}}))
            }

            pub fn annotation(self, key: &str, value: &str) -> Self {
                self.with(json!({"metadata": {"annotations": {key: value}}}))
            }

            pub fn name(&self) -> &str {
                text(&self.object["metadata"]["name"])
            }
        }

        impl From<$name> for Value {
            fn from(builder: $name) -> Value {
                builder.object
            }
        }
    };
}

/// A PersistentVolumeClaim, or a claim template, of the class `standard`.
#[derive(Clone)]
pub struct Claim {
    object: Value,
}
builder!(Claim);

impl Claim {
    pub fn new(name: &str, size: &str) -> Self {
        let object = json!({
            "apiVersion": "v1",
            "kind": "PersistentVolumeClaim",
            "metadata": {"name": name},
            "spec": {
                "accessModes": ["ReadWriteOnce"],
                "storageClassName": "standard",
                "resources": {"requests": {"storage": size}},
            },
        });
        Self { object }
    }

    pub fn class(self, class: &str) -> Self {
        self.with(json!({"spec": {"storageClassName": class}}))
    }

    pub fn block(self) -> Self {
        self.with(json!({"spec": {"volumeMode": "Block"}}))
    }

    /// A bare pod that mounts this claim.
    pub fn pod(&self, name: &str) -> Value {
        json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": name},
            "spec": {
                "containers": [{"name": "main", "image": "postgres:17"}],
                "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": self.name()}}],
            },
        })
    }
}

/// A StatefulSet of one replica, whose pods and claims are labelled `app=NAME`.
#[derive(Clone)]
pub struct StatefulSet {
    object: Value,
}
builder!(StatefulSet);

impl StatefulSet {
    pub fn new(name: &str) -> Self {
        let object = json!({
            "apiVersion": "apps/v1",
            "kind": "StatefulSet",
            "metadata": {"name": name},
            "spec": {
                "replicas": 1,
                "serviceName": name,
                "selector": {"matchLabels": {"app": name}},
                "template": {
                    "metadata": {"labels": {"app": name}},
                    "spec": {"containers": [{"name": "main", "image": "postgres:17"}]},
                },
                "volumeClaimTemplates": [],
            },
        });
        Self { object }
    }

    pub fn replicas(self, replicas: i32) -> Self {
        self.with(json!({"spec": {"replicas": replicas}}))
    }

    /// Adds a volume of the class `standard`.
    pub fn volume(self, name: &str, size: &str) -> Self {
        self.template(Claim::new(name, size))
    }

    /// Adds any claim template.
    pub fn template(mut self, claim: Claim) -> Self {
        if let Some(templates) = self.object["spec"]["volumeClaimTemplates"].as_array_mut() {
            templates.push(claim.into());
        }
        self
    }

    /// Starts all pods at once, so that one that is not ready holds up no other.
    pub fn parallel(self) -> Self {
        self.with(json!({"spec": {"podManagementPolicy": "Parallel"}}))
    }

    /// Sets `whenDeleted: Delete`.
    pub fn deleting_claims(self) -> Self {
        self.with(json!({"spec": {"persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete"}}}))
    }
}

/// An expandable StorageClass whose CSI driver gives exactly what is asked for.
#[derive(Clone)]
pub struct Class {
    object: Value,
    pub(crate) disks: Option<Arc<dyn Disks>>,
}
builder!(Class);

impl Class {
    pub fn new(name: &str) -> Self {
        let object = json!({
            "apiVersion": "storage.k8s.io/v1",
            "kind": "StorageClass",
            "metadata": {"name": name},
            "provisioner": "disk.csi.example.com",
            "allowVolumeExpansion": true,
        });
        Self { object, disks: None }
    }

    /// Forbids expansion.
    pub fn fixed(self) -> Self {
        self.with(json!({"allowVolumeExpansion": false}))
    }

    /// A CSI driver's name, or `kubernetes.io/aws-ebs` or `kubernetes.io/cinder` for in-tree volumes.
    pub fn provisioner(self, name: &str) -> Self {
        self.with(json!({"provisioner": name}))
    }

    pub fn wait_for_first_consumer(self) -> Self {
        self.with(json!({"volumeBindingMode": "WaitForFirstConsumer"}))
    }

    /// Rounds every disk up to whole GiB.
    pub fn whole_gib(self) -> Self {
        self.with(json!({"parameters": {"unit": "1Gi"}}))
    }

    /// Makes no disk smaller than this.
    pub fn minimum(self, size: &str) -> Self {
        self.with(json!({"parameters": {"minimum": size}}))
    }

    /// Creates and grows this class's disks through `disks`. Only `Scenario::class` honours it.
    pub fn disks(self, disks: Arc<dyn Disks>) -> Self {
        Self { disks: Some(disks), ..self }
    }
}
