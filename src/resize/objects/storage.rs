//! Claims, their PVs and their classes.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    meta::Meta,
    problems::{Operation, Problem},
};
use crate::resize::size::Size;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Claim {
    pub meta: Meta,
    /// The beta annotation if there is one, else the spec's.
    pub class: Option<String>,
    /// `None` if it has never named a VolumeAttributesClass.
    pub attributes: Option<Box<Attributes>>,
    /// The PV, once the claim is bound.
    pub bound_to: Option<String>,
    pub block: bool,
    /// Its operator has annotated it as no longer part of its cluster.
    pub set_aside: bool,
    /// Another tool for which it is annotated.
    pub autoscaler: Option<Autoscaler>,
    pub requested: Size,
    pub capacity: Size,
    /// When that was last written, as far as `managedFields` tell.
    pub capacity_time: Option<Timestamp>,
    pub allocated: Option<Size>,
    pub status: ResizeStatus,
    /// Has the condition `Resizing`.
    pub resizing: bool,
    /// Has the condition `FileSystemResizePending`.
    pub filesystem_pending: bool,
    /// When the later of those two was set.
    pub resizing_since: Option<Timestamp>,
    /// Its error conditions. The resizer's stays after a retry has succeeded, until the kubelet is done.
    pub errors: Vec<Problem>,
}

/// The VolumeAttributesClasses of a claim. An empty name is none.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Attributes {
    /// In its spec.
    pub wanted: String,
    pub current: String,
    /// The one that a resizer has taken up, and whether the driver has refused it for good.
    pub in_progress: String,
    pub infeasible: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AttributesClass {
    pub driver: String,
    pub deleting: bool,
}

impl Claim {
    pub fn has_attributes_of(&self, class: &str) -> bool {
        self.attributes.as_ref().is_some_and(|it| {
            // After a return from a class that the driver refused, a resizer may leave that verdict in place.
            let is_at_rest = it.in_progress.is_empty() || (it.infeasible && it.in_progress != class);
            it.wanted == class && it.current == class && is_at_rest
        })
    }

    pub fn verdict(&self) -> Option<Verdict> {
        let time = self
            .errors
            .iter()
            .filter(|error| error.during != Operation::Modifying)
            .filter_map(|error| error.time)
            .max();
        matches!(self.status, ResizeStatus::Infeasible | ResizeStatus::NodeInfeasible)
            .then_some(Verdict { size: self.allocated, time })
    }
}

/// A tool that grows single claims.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Autoscaler {
    PvcAutoresizer,
    Gardener,
    DevOpsNirvana,
}

impl Autoscaler {
    /// pvc-autoresizer's annotation on a claim, and the one on a class.
    pub const STORAGE_LIMIT: &str = "resize.topolvm.io/storage_limit";
    pub const ENABLED: &str = "resize.topolvm.io/enabled";
}

/// That a size was found infeasible. The resizer renews the time whenever it tries again in vain.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Verdict {
    pub size: Option<Size>,
    pub time: Option<Timestamp>,
}

/// `status.allocatedResourceStatuses.storage`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ResizeStatus {
    #[default]
    None,
    Controller,
    /// The driver refuses to give the disk this size.
    Infeasible,
    Node,
    NodeInfeasible,
}

/// Whether the storage behind a PV can be grown through Kubernetes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Backing {
    /// As far as the PV tells: only its driver knows.
    #[default]
    Growable,
    /// A directory, a share or a bucket, on which the PV's capacity sets no limit.
    Sizeless,
    /// A device that no driver or plugin can grow.
    Static,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PersistentVolume {
    pub meta: Meta,
    pub capacity: Size,
    pub driver: String,
    pub handle: String,
    pub backing: Backing,
    /// Its disk outlives its claim.
    pub retained: bool,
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
    /// It is annotated to switch pvc-autoresizer off.
    pub autoresizer_off: bool,
}
