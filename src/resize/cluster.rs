//! A cluster as it was observed: its owner, its volumes and their claims.

use std::sync::Arc;

pub use super::names::{ClusterRef, VolumeRef};
use super::{
    objects::{
        Claim, Field, Meta, PersistentVolume, Pod, Resource, StatefulSet, StorageClass, Terms, Warning,
        split_ordinal,
    },
    owners::{Definition, Procedure},
    size::Size,
    sources::Source,
};

#[derive(Clone, Debug)]
pub struct Cluster {
    pub id: ClusterRef,
    pub owner: Owner,
    /// Set where something that Headroom cannot work with manages the StatefulSet or the claim.
    pub stranger: Option<Stranger>,
    /// What a caller should know about whatever else has a say in its claims.
    pub notices: Vec<String>,
    /// Set where the cluster is one claim of this volume, singled out by a request.
    pub part_of: Option<VolumeRef>,
    pub replicas: u32,
    pub workloads: Vec<Workload>,
    pub volumes: Vec<Volume>,
}

/// The object that declares the sizes.
#[derive(Clone, Debug)]
pub enum Owner {
    Set(Arc<StatefulSet>),
    Claim(Arc<Claim>),
    Operator(Arc<Definition>, Arc<Resource>),
}

#[derive(Clone, Debug)]
pub struct Stranger {
    /// Completes "it is managed by …".
    pub description: String,
    /// The operator, if it is a known one whose resource cannot be read.
    pub definition: Option<Arc<Definition>>,
    /// What to do about that operator, where its definition says.
    pub advice: Option<String>,
}

/// A StatefulSet with what belongs to it.
#[derive(Clone, Debug)]
pub struct Workload {
    pub set: Arc<StatefulSet>,
    /// The set does not exist: a plan is replacing it, and `set` is that plan's memory of it.
    pub missing: bool,
    pub pods: Vec<Arc<Pod>>,
    /// Of every template.
    pub claims: Vec<Arc<Claim>>,
}

#[derive(Clone, Debug, Default)]
pub struct Volume {
    pub name: String,
    pub declared: Option<Size>,
    /// Where an operator's resource declares it.
    pub field: Option<Arc<Field>>,
    /// Its operator tolerates larger claims, and cannot follow a new size.
    pub claims_only: bool,
    pub terms: Terms,
    /// The StatefulSets that have a template for it, each with that template's name.
    pub templates: Vec<(String, String)>,
    pub members: Vec<Member>,
}

/// A claim with what surrounds it.
#[derive(Clone, Debug)]
pub struct Member {
    pub claim: Arc<Claim>,
    /// Whether a replica uses it, or should.
    pub needed: bool,
    pub pv: Option<Arc<PersistentVolume>>,
    pub class: Option<Arc<StorageClass>>,
    pub pod: Option<Arc<Pod>>,
    /// About the claim, and about any volume of its pod.
    pub warnings: Vec<Arc<Warning>>,
}

impl Cluster {
    /// Whether an operator raises this volume's claims to the size in its resource.
    pub fn operator_grows(&self, volume: &Volume) -> bool {
        let Owner::Operator(definition, _) = &self.owner else { return false };
        matches!(definition.procedure, Procedure::ClaimsThenResource | Procedure::ResourceOnly)
            && !volume.claims_only
    }

    /// Whether a claim only seems to have this source, because its operator copies the resource's labels
    /// and annotations.
    pub fn has_copied(&self, source: &Source) -> bool {
        let Owner::Operator(_, resource) = &self.owner else { return false };
        !source.has_written && resource.meta.sources.iter().any(|it| it.definition == source.definition)
    }

    pub fn meta(&self) -> &Meta {
        match &self.owner {
            Owner::Set(set) => &set.meta,
            Owner::Claim(claim) => &claim.meta,
            Owner::Operator(_, resource) => &resource.meta,
        }
    }

    /// A volume that its owner definition did not describe was named after its claims. That name still
    /// finds it, for the sake of stored plans and scripts.
    pub fn volume(&self, name: &str) -> Option<&Volume> {
        let has_stem = |member: &Member| split_ordinal(member.name()).is_some_and(|(stem, _)| stem == name);
        let formerly = |volume: &&Volume| volume.claims_only && volume.members.iter().any(has_stem);
        (self.volumes.iter().find(|volume| volume.name == name))
            .or_else(|| self.volumes.iter().find(formerly))
    }

    pub fn workload(&self, name: &str) -> Option<&Workload> {
        self.workloads.iter().find(|workload| workload.set.meta.name == name)
    }

    pub fn members(&self) -> impl Iterator<Item = &Member> {
        self.volumes.iter().flat_map(|volume| &volume.members)
    }

    /// Each StatefulSet that has a template for `volume`, with that template's name and size.
    pub fn templates<'a>(
        &'a self,
        volume: &'a Volume,
    ) -> impl Iterator<Item = (&'a Workload, &'a str, Size)> {
        volume.templates.iter().filter_map(|(set, template)| {
            let workload = self.workload(set)?;
            Some((workload, template.as_str(), workload.set.declared(template)?))
        })
    }
}

impl Workload {
    pub fn has_orphaned_pod(&self) -> bool {
        self.pods.iter().any(|pod| pod.meta.owners.is_empty() && !pod.meta.deleting)
    }
}

impl Volume {
    /// The only volume of a claim that is a cluster of its own.
    pub fn of_claim(member: Member) -> Self {
        let (name, declared) = (member.name().to_owned(), Some(member.claim.requested));
        Self { name, declared, members: vec![member], ..Self::default() }
    }

    /// What a relative size counts from: the largest capacity or, with no disk yet, what is asked for.
    pub fn base(&self) -> Size {
        let capacity =
            self.members.iter().map(|member| member.claim.capacity).max().filter(|&size| size > Size::ZERO);
        capacity
            .or(self.members.iter().map(|member| member.claim.requested).max())
            .or(self.declared)
            .unwrap_or_default()
    }

    /// The field of its owner that holds the size.
    pub fn size_path(&self) -> String {
        match (&self.field, self.templates.first()) {
            (Some(field), _) => field.path.clone(),
            (None, Some((_, template))) => {
                format!("spec.volumeClaimTemplates[{template}].spec.resources.requests.storage")
            }
            (None, None) => "spec.resources.requests.storage".into(),
        }
    }

    pub fn is_drifted(&self) -> bool {
        self.members.iter().any(|member| {
            let Claim { requested, capacity, .. } = *member.claim;
            let grown_directly = member.pv.as_ref().is_some_and(|pv| pv.grown_directly);
            // The request of a claim that was grown directly stays behind for good.
            let declared = self.declared.unwrap_or(requested);
            let request_differs = requested > declared || (requested < declared && !grown_directly);
            // Drivers round up to a whole Gi.
            let capacity_differs = capacity < declared || capacity.minus(declared) >= Size::GI;
            request_differs || (member.is_bound() && capacity_differs)
        })
    }
}
