//! The names by which requests and stored plans refer to clusters and volumes.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Names a cluster. Ordered as listings are.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ClusterRef {
    pub namespace: String,
    pub name: String,
    pub kind: String,
    pub group: String,
}

impl ClusterRef {
    pub fn new(namespace: &str, name: &str, kind: &str, group: &str) -> Self {
        Self { namespace: namespace.into(), name: name.into(), kind: kind.into(), group: group.into() }
    }

    pub fn set(namespace: &str, name: &str) -> Self {
        Self::new(namespace, name, "StatefulSet", "apps")
    }

    pub fn claim(namespace: &str, name: &str) -> Self {
        Self::new(namespace, name, "PersistentVolumeClaim", "")
    }

    pub fn is_set(&self) -> bool {
        self.kind == "StatefulSet" && self.group == "apps"
    }

    pub fn is_claim(&self) -> bool {
        self.kind == "PersistentVolumeClaim" && self.group.is_empty()
    }
}

impl fmt::Display for ClusterRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}/{}", self.kind, self.namespace, self.name)
    }
}

/// Names a volume of a cluster.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct VolumeRef {
    pub cluster: ClusterRef,
    pub volume: String,
}
