//! Claims, their PVs and classes, and what Kubernetes reports about resizing them.

use jiff::Timestamp;

use super::meta::Meta;
use crate::resize::size::Size;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Claim {
    pub meta: Meta,
    /// The beta annotation if there is one, else the spec's.
    pub class: Option<String>,
    /// The VolumeAttributesClasses that it has, wants or is on its way to.
    pub attributes_classes: Vec<String>,
    /// The PV, once the claim is bound.
    pub bound_to: Option<String>,
    pub block: bool,
    /// Its operator has annotated it as no longer part of its cluster.
    pub set_aside: bool,
    pub requested: Size,
    pub capacity: Size,
    pub allocated: Option<Size>,
    pub status: ResizeStatus,
    /// Has the condition `Resizing` or `FileSystemResizePending`.
    pub resizing: bool,
    /// The message of its resize error condition.
    pub error: Option<String>,
}

/// `status.allocatedResourceStatuses.storage`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ResizeStatus {
    #[default]
    None,
    Controller,
    Node,
    Infeasible,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PersistentVolume {
    pub meta: Meta,
    pub capacity: Size,
    pub driver: String,
    pub handle: String,
    /// The namespace and name of its claim.
    pub claim: Option<(String, String)>,
    /// Headroom raised its capacity, so its claim's request understates it.
    pub grown_directly: bool,
}

impl PersistentVolume {
    pub const IN_TREE_EBS: &str = "kubernetes.io/aws-ebs";

    pub fn is_ebs(&self) -> bool {
        matches!(self.driver.as_str(), "ebs.csi.aws.com" | "ebs.csi.eks.amazonaws.com" | Self::IN_TREE_EBS)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StorageClass {
    pub meta: Meta,
    pub expandable: bool,
    /// Its `type` parameter.
    pub disk_type: Option<String>,
}

/// A Warning event about resizing a claim.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Warning {
    pub meta: Meta,
    pub claim: String,
    pub time: Option<Timestamp>,
    pub message: String,
}
