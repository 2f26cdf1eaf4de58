//! What Kubernetes reports as having gone wrong with a claim, in a condition or an Event.

use jiff::Timestamp;

use super::meta::Meta;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub during: Operation,
    /// The driver said that it cannot do this while the volume is in use.
    pub in_use: bool,
    pub time: Option<Timestamp>,
    /// For people only.
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Binding,
    /// The resizer's half of a resize.
    GrowingDisk,
    /// Giving the disk another VolumeAttributesClass.
    Modifying,
    /// Attaching or mounting the disk for a pod.
    Mounting,
    /// The kubelet's half of a resize.
    GrowingFilesystem,
}

/// A Warning Event about a claim, a PV or a pod's volume.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Warning {
    pub meta: Meta,
    /// The claim's name, or what [`Warning::pod_subject`] or [`Warning::pv_subject`] gives.
    pub subject: String,
    /// The PV that an Event on a pod names.
    pub volume: Option<String>,
    pub problem: Problem,
}

impl Warning {
    /// No claim has a slash in its name.
    pub fn pod_subject(pod: &str) -> String {
        format!("pod/{pod}")
    }

    pub fn pv_subject(pv: &str) -> String {
        format!("pv/{pv}")
    }

    pub fn pv(&self) -> Option<&str> {
        self.subject.strip_prefix("pv/")
    }

    pub fn pod(&self) -> Option<&str> {
        self.subject.strip_prefix("pod/")
    }
}
