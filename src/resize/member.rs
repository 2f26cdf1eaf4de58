//! What a claim's PV, class, pod and Events say about growing it.

use jiff::Timestamp;

use super::{
    cluster::Member,
    ebs::DiskId,
    objects::{Autoscaler, Backing, Operation, Problem, ResizeStatus, Warning},
    size::Size,
};

impl Member {
    pub fn name(&self) -> &str {
        &self.claim.meta.name
    }

    pub fn is_bound(&self) -> bool {
        self.claim.bound_to.is_some()
    }

    /// Whether raising its request can make it grow.
    pub fn is_expandable(&self) -> bool {
        self.class.as_ref().is_some_and(|class| class.expandable) && self.can_grow()
    }

    /// False for storage that no driver can grow. Kubernetes takes a larger request for it all the same.
    pub fn can_grow(&self) -> bool {
        self.pv.as_ref().is_none_or(|pv| pv.backing == Backing::Growable)
    }

    /// Why [`Self::is_expandable`] is false, if it is.
    pub fn why_fixed(&self) -> Option<String> {
        let name = self.name();
        if let Some(pv) = self.pv.as_ref().filter(|_| !self.can_grow()) {
            let why = match pv.backing {
                Backing::Sizeless => "has no size to grow",
                _ => "nothing in Kubernetes can grow",
            };
            return Some(format!("claim {name} is on {} storage, which {why}", pv.driver));
        }
        match (self.claim.class.as_deref(), &self.class) {
            (_, Some(class)) if class.expandable => None,
            (None, _) => Some(format!("claim {name} has no StorageClass (it is unset)")),
            (Some(""), _) => Some(format!("claim {name} has an empty StorageClass name")),
            (Some(class), None) => {
                Some(format!("claim {name} names StorageClass {class}, which does not exist"))
            }
            (Some(class), Some(_)) => {
                Some(format!("StorageClass {class} of claim {name} does not set allowVolumeExpansion"))
            }
        }
    }

    /// Which other tool grows this claim, and how to take it over.
    pub fn other_autoscaler(&self) -> Option<String> {
        let (tool, way_out) = match self.claim.autoscaler? {
            // It can be told to pass over the lack of the class's annotation, so only a "false" counts.
            Autoscaler::PvcAutoresizer if self.class.as_ref().is_some_and(|class| class.autoresizer_off) => {
                return None;
            }
            Autoscaler::PvcAutoresizer => {
                ("pvc-autoresizer", "annotate the StorageClass with resize.topolvm.io/enabled=false")
            }
            Autoscaler::Gardener => ("Gardener's pvc-autoscaler", "remove its annotations from the claims"),
            Autoscaler::DevOpsNirvana => (
                "Kubernetes Volume Autoscaler",
                "annotate the claims with volume.autoscaler.kubernetes.io/ignore=true",
            ),
        };
        Some(format!(
            "Claim {} is annotated for {tool}, so Headroom stands aside; to move over, stop that tool and {way_out}.",
            self.name()
        ))
    }

    /// The disk's size as Kubernetes knows it.
    pub fn disk_size(&self) -> Size {
        self.pv.as_ref().map_or(Size::ZERO, |pv| pv.capacity).max(self.claim.capacity)
    }

    /// The size that the disk has for certain. For a driver that grows disks on the node, the resizer
    /// raises the PV first, and lowers it again if the kubelet fails and the request is lowered.
    pub fn certain_disk_size(&self) -> Size {
        let kubelet_fails =
            self.claim.errors.iter().any(|error| error.during == Operation::GrowingFilesystem);
        if kubelet_fails && self.ebs_id().is_err() { self.claim.capacity } else { self.disk_size() }
    }

    /// Whether it asks for more than `target`, and its disk has yet to get there.
    pub fn is_heading_past(&self, target: Size) -> bool {
        self.is_bound() && self.can_grow() && self.claim.requested > target.max(self.certain_disk_size())
    }

    /// Kubernetes lowers a request only to a size strictly above the capacity.
    pub fn can_be_lowered_to(&self, target: Size) -> bool {
        self.is_heading_past(target) && self.claim.capacity < target
    }

    /// A size above `target` that the resizer has begun on. Lowering the request may not stop it.
    pub fn larger_resize_in_progress(&self, target: Size) -> Option<Size> {
        let begun = !matches!(self.claim.status, ResizeStatus::None | ResizeStatus::Infeasible);
        self.claim.allocated.filter(|&size| begun && size > target.max(self.certain_disk_size()))
    }

    /// Whether its CSI driver is going to be asked for `target`, whoever grows the disk first.
    pub fn goes_through_driver(&self, target: Size, keeps_requests: bool) -> bool {
        self.is_expandable() && !keeps_requests && self.claim.capacity < target
    }

    /// The latest error of an operation. Events outlive their cause, so those before `since` are left out.
    pub fn latest_problem(&self, during: Operation, since: Option<Timestamp>) -> Option<&Problem> {
        let events = self.warnings.iter().filter(|warning| self.is_concerned(warning));
        let events = events.map(|warning| &warning.problem).filter(|problem| problem.time >= since);
        let problems = events.chain(&self.claim.errors).filter(|problem| problem.during == during);
        problems.max_by_key(|problem| problem.time)
    }

    /// An Event on a pod can be about another of its volumes.
    fn is_concerned(&self, warning: &Warning) -> bool {
        let only_claim = self.pod.as_ref().is_some_and(|pod| pod.claims.len() == 1);
        warning.volume.is_none()
            || warning.volume == self.claim.bound_to
            || (only_claim && warning.problem.during == Operation::GrowingFilesystem)
    }

    /// Its EBS volume, or why it has none.
    pub fn ebs_id(&self) -> Result<DiskId, String> {
        let name = self.name();
        match &self.pv {
            None => Err(format!("claim {name} has no PersistentVolume")),
            Some(pv) if !pv.is_ebs() => Err(format!("claim {name} is on {}, not on EBS", pv.driver)),
            Some(pv) => DiskId::parse(&pv.handle)
                .ok_or_else(|| format!("claim {name} is on {:?}, which is not an EBS volume id", pv.handle)),
        }
    }
}
