//! Groups a namespace's objects into clusters.

use std::sync::Arc;

use super::{
    cluster::{Cluster, ClusterRef, Member, Owner, Volume, Workload},
    inventory::{Inventory, Kind},
    objects::{Claim, Pod, Resource, StatefulSet, Warning, split_ordinal},
    owners::{Definition, Owners, Recognised},
};

/// One namespace, as a cache or a fresh read shows it.
#[derive(Clone, Copy)]
pub struct World<'a> {
    pub namespace: &'a str,
    pub local: &'a Inventory,
    /// PVs and classes.
    pub global: &'a Inventory,
    pub owners: &'a Owners,
    /// StatefulSets that plans are replacing. They stand in while the real ones are missing.
    pub being_replaced: &'a [Arc<StatefulSet>],
}

impl<'a> World<'a> {
    pub fn set(&self, name: &str) -> Option<&'a Arc<StatefulSet>> {
        self.local
            .get(Kind::StatefulSet, name)
            .or_else(|| self.being_replaced.iter().find(|set| set.meta.name == name))
    }

    /// The sets that are being replaced and do not exist.
    pub fn missing_sets(&self) -> impl Iterator<Item = &'a Arc<StatefulSet>> + use<'a> {
        let local = self.local;
        self.being_replaced
            .iter()
            .filter(move |set| local.object(Kind::StatefulSet, &set.meta.name).is_none())
    }

    /// The StatefulSet whose template made this claim.
    pub fn set_of(&self, claim: &Claim) -> Option<&'a Arc<StatefulSet>> {
        let (stem, _) = split_ordinal(&claim.meta.name)?;
        stem.match_indices('-').find_map(|(dash, _)| {
            let (template, name) = stem.split_at(dash);
            let set = self.set(name.strip_prefix('-')?)?;
            set.declared(template).and(set.needs(template, &claim.meta)).map(|_| set)
        })
    }

    pub(super) fn recognise_set(&self, set: &StatefulSet) -> Option<Recognised<'a>> {
        self.owners.recognise(&[&set.meta.labels, &set.selector], &set.meta.owners)
    }

    pub(super) fn recognise_claim(&self, claim: &Claim) -> Option<Recognised<'a>> {
        let found = self.owners.recognise(&[&claim.meta.labels], &claim.meta.owners)?;
        self.superseding(&found, claim).or(Some(found))
    }

    /// Whether the operator, whose labels a claim of no StatefulSet still has, has let go of it.
    pub(super) fn is_set_aside(&self, claim: &Claim, definition: &Definition) -> bool {
        claim.set_aside
            || (definition.set_aside.without_statefulset
                && definition.names_a_claim(&claim.meta.name)
                && self.pod_of(claim).is_none())
    }

    /// The operator in whose cluster a claim of no StatefulSet is.
    pub(super) fn operator_of(&self, claim: &Claim) -> Option<Recognised<'a>> {
        let found = self.recognise_claim(claim)?;
        let resource = found
            .name
            .as_ref()
            .and_then(|name| self.local.get::<Resource>(Kind::Resource(found.index), name));
        let of_a_namesake = found.definition.set_aside.label_differs.as_ref().is_some_and(|key| {
            let theirs = resource.and_then(|resource| resource.meta.labels.get(key));
            theirs.zip(claim.meta.labels.get(key)).is_some_and(|(theirs, own)| theirs != own)
        });
        (!of_a_namesake && !self.is_set_aside(claim, found.definition)).then_some(found)
    }

    /// The operator's cluster, provided that its resource can be seen.
    fn operator_ref(&self, recognised: Option<Recognised<'_>>) -> Option<ClusterRef> {
        let Recognised { index, definition, name } = recognised?;
        let name = name?;
        self.local.object(Kind::Resource(index), &name).map(|_| definition.cluster(self.namespace, &name))
    }

    pub fn home_of_set(&self, set: &StatefulSet) -> ClusterRef {
        self.operator_ref(self.recognise_set(set))
            .unwrap_or_else(|| ClusterRef::set(self.namespace, &set.meta.name))
    }

    pub fn home_of_claim(&self, claim: &Claim) -> ClusterRef {
        match self.set_of(claim) {
            Some(set) => self.home_of_set(set),
            None => (self.operator_ref(self.operator_of(claim)))
                .unwrap_or_else(|| ClusterRef::claim(self.namespace, &claim.meta.name)),
        }
    }

    pub fn cluster(&self, id: &ClusterRef) -> Option<Cluster> {
        if id.is_set() {
            Some(self.set_cluster(id, self.set(&id.name)?))
        } else if id.is_claim() {
            Some(self.claim_cluster(id, self.local.get(Kind::Claim, &id.name)?))
        } else {
            let (index, definition) = self.owners.of(id)?;
            Some(self.operator_cluster(id, definition, self.local.get(Kind::Resource(index), &id.name)?))
        }
    }

    fn set_cluster(&self, id: &ClusterRef, set: &Arc<StatefulSet>) -> Cluster {
        let workload = self.workload(set);
        let volumes = set.templates.iter().map(|template| Volume {
            name: template.name.clone(),
            declared: Some(template.size),
            templates: vec![(id.name.clone(), template.name.clone())],
            members: self
                .claims_of(set, &template.name)
                .into_iter()
                .map(|(claim, needed)| self.member(claim, needed))
                .collect(),
            ..Volume::default()
        });
        Cluster {
            id: id.clone(),
            owner: Owner::Set(set.clone()),
            stranger: self.stranger_to_set(&workload),
            notices: Vec::new(),
            part_of: None,
            replicas: set.replicas,
            volumes: volumes.collect(),
            workloads: vec![workload],
        }
    }

    fn claim_cluster(&self, id: &ClusterRef, claim: &Arc<Claim>) -> Cluster {
        // A claim that grows alone is needed by its replica even while that has no pod.
        let home =
            Some(self.home_of_claim(claim)).filter(|home| home != id).and_then(|home| self.cluster(&home));
        let of_a_replica =
            home.is_some_and(|home| home.members().any(|it| it.needed && it.name() == id.name));
        let member = self.member(claim, of_a_replica || self.pod_of(claim).is_some());
        let say = self.say_in_claim(claim, &[]);
        Cluster {
            id: id.clone(),
            owner: Owner::Claim(claim.clone()),
            stranger: say.stranger,
            notices: say.notices,
            part_of: None,
            replicas: 1,
            workloads: Vec::new(),
            volumes: vec![Volume::of_claim(member)],
        }
    }

    /// In the order of their ordinals, each with whether a replica needs it.
    pub fn claims_of(&self, set: &StatefulSet, template: &str) -> Vec<(&'a Arc<Claim>, bool)> {
        let named = self.local.with_prefix::<Claim>(Kind::Claim, format!("{template}-{}-", set.meta.name));
        let mut claims: Vec<_> =
            named.filter_map(|claim| Some((claim, set.needs(template, &claim.meta)?))).collect();
        claims.sort_by_key(|(claim, _)| claim.meta.name.len());
        claims
    }

    pub(super) fn workload(&self, set: &Arc<StatefulSet>) -> Workload {
        let name = set.meta.name.as_str();
        let pods = self.local.with_prefix::<Pod>(Kind::Pod, format!("{name}-")).filter(|pod| {
            split_ordinal(&pod.meta.name).is_some_and(|(stem, _)| stem == name)
                && pod.meta.labels.include(&set.selector)
        });
        let claims = set.templates.iter().flat_map(|template| self.claims_of(set, &template.name));
        Workload {
            set: set.clone(),
            missing: self.local.object(Kind::StatefulSet, name).is_none(),
            pods: pods.cloned().collect(),
            claims: claims.map(|(claim, _)| claim.clone()).collect(),
        }
    }

    pub(super) fn pod_of(&self, claim: &Claim) -> Option<Arc<Pod>> {
        let pods = self.local.mentioning::<Pod>(Kind::Pod, &claim.meta.name);
        pods.filter(|pod| !pod.finished)
            .max_by_key(|pod| {
                (pod.scheduled, !pod.read_only_claims.contains(&claim.meta.name), !pod.starting)
            })
            .cloned()
    }

    pub fn warnings(&self, claim: &Claim, pod: Option<&Pod>) -> Vec<Arc<Warning>> {
        let pod = pod.map(|pod| Warning::pod_subject(&pod.meta.name));
        let subjects = pod.iter().chain([&claim.meta.name]);
        let pv = claim.bound_to.as_deref().map(Warning::pv_subject);
        let of_pv = pv.iter().flat_map(|subject| self.global.mentioning(Kind::Warning, subject));
        subjects
            .flat_map(|subject| self.local.mentioning(Kind::Warning, subject))
            .chain(of_pv)
            .cloned()
            .collect()
    }

    pub fn member(&self, claim: &Arc<Claim>, needed: bool) -> Member {
        let pod = self.pod_of(claim);
        Member {
            claim: claim.clone(),
            needed,
            pv: claim
                .bound_to
                .as_ref()
                .and_then(|name| self.global.get(Kind::PersistentVolume, name))
                .cloned(),
            class: claim.class.as_ref().and_then(|name| self.global.get(Kind::StorageClass, name)).cloned(),
            warnings: self.warnings(claim, pod.as_deref()),
            pod,
        }
    }
}
