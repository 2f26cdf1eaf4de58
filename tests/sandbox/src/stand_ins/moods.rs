//! How the stand-ins behave. A test can change a mood at any time.

use std::collections::HashMap;

use serde_json::Value;

#[derive(Clone, Debug, Default)]
pub enum Provisioner {
    #[default]
    Working,
    /// The claim stays unbound.
    Held,
}

#[derive(Clone, Debug, Default)]
pub enum Resizer {
    #[default]
    Working,
    /// No resizer runs: the claim's status never changes.
    Absent,
    /// Marks the claim `Resizing`, and the driver does not answer.
    Held,
    /// The driver fails in a way that is retried: a condition and a Warning event.
    Error(&'static str),
    /// The driver times out, and may yet succeed. Only an event tells, and the resizer keeps to that size.
    Uncertain(&'static str),
    /// Like `Error` before Kubernetes 1.32: only the Warning event tells.
    ErrorEventOnly(&'static str),
    /// The driver refuses the size. The resizer does not try that size again before `Retrying`.
    Infeasible(&'static str),
    /// The five minutes have passed after which the resizer tries an infeasible size again, in this mood.
    Retrying(&'static Resizer),
    /// Grows a disk only while no pod uses it.
    OfflineOnly,
}

/// The kubelet's part of a resize.
#[derive(Clone, Debug, Default)]
pub enum Filesystem {
    #[default]
    Working,
    /// The kubelet does not get round to it.
    Held,
    /// A Warning event on the pod and, on a claim with `allocatedResources`, a condition.
    Error(&'static str),
    /// Like `Error` before Kubernetes 1.32: only the event on the pod tells.
    ErrorEventOnly(&'static str),
    Infeasible(&'static str),
}

#[derive(Clone, Debug, Default)]
pub enum PodMood {
    #[default]
    Healthy,
    /// Mounts its volumes, and is never ready.
    CrashLooping,
    /// Crash-loops until one of its claims has a capacity of this many bytes.
    CrashLoopingBelow(i64),
    /// Gets no node, and so mounts nothing. A pod that has a node keeps it.
    Unschedulable,
    /// Gets a node, and stays `Pending` there.
    Starting,
    /// Healthy, but its deletion never finishes.
    StuckTerminating,
}

/// Backs a class's volumes with disks that live elsewhere, such as in a stand-in for EC2.
pub trait Disks: Send + Sync {
    /// Called once for each claim. `bytes` already follows the class's rounding and minimum.
    fn create(&self, claim: &Value, bytes: i64) -> Disk;

    /// Called again and again until it answers `Done` or `Infeasible`.
    fn grow(&self, handle: &str, bytes: i64) -> Growth;

    /// Applies a VolumeAttributesClass in the same way. `bytes` is what the claim asks for at that moment.
    fn modify(&self, _handle: &str, _parameters: &Value, _bytes: i64) -> Growth {
        Growth::Infeasible("this driver cannot modify a volume".into())
    }
}

#[derive(Clone, Debug)]
pub struct Disk {
    /// Goes into the PV as it is: the CSI volume handle, or an in-tree volume id.
    pub handle: String,
    pub bytes: i64,
}

#[derive(Clone, Debug)]
pub enum Growth {
    /// The disk's real size, which may be more than was asked for.
    Done(i64),
    Working,
    Error(String),
    Infeasible(String),
}

/// Moods by namespace and name.
#[derive(Default)]
pub(crate) struct Table<M>(HashMap<(String, String), M>);

impl<M: Clone + Default> Table<M> {
    pub fn set(&mut self, namespace: &str, name: &str, mood: M) {
        self.0.insert((namespace.into(), name.into()), mood);
    }

    /// The mood of the object itself, else of its class or StatefulSet, else of the namespace.
    pub fn get(&self, namespace: &str, name: &str, family: &str) -> M {
        let mood =
            [name, family, "*"].iter().find_map(|name| self.0.get(&(namespace.into(), name.to_string())));
        mood.cloned().unwrap_or_default()
    }
}

#[derive(Default)]
pub(crate) struct Moods {
    pub provisioner: Table<Provisioner>,
    pub resizer: Table<Resizer>,
    pub filesystem: Table<Filesystem>,
    pub pod: Table<PodMood>,
}
