//! Finds out who else has a say in a StatefulSet or a claim: through labels, through any owner
//! reference, or by controlling the pods that mount it.

use std::sync::Arc;

use super::{
    cluster::{Stranger, Volume, Workload},
    inventory::Kind,
    kinds::{self, BuiltIn},
    mounts::PodController,
    objects::{Claim, Labels, Meta, OwnerRef, Pod, Resource},
    owners::{Definition, Recognised},
    world::World,
};

/// Controllers that take a Deployment's place. Like it, they neither make claims nor hold their sizes.
const LIKE_A_DEPLOYMENT: [(&str, &str); 2] =
    [("argoproj.io", "Rollout"), ("apps.openshift.io", "DeploymentConfig")];

/// Who has a say in a claim that is a cluster of its own.
#[derive(Default)]
pub struct Say {
    pub stranger: Option<Stranger>,
    pub notices: Vec<String>,
}

fn refers_to(reference: &OwnerRef, kind: BuiltIn) -> bool {
    reference.kind == kind.kind && reference.group == kind.group
}

/// The kind of a reference, if it is one of Kubernetes' own controllers of pods.
pub fn controller_kind(reference: &OwnerRef) -> Option<BuiltIn> {
    kinds::CONTROLLERS.into_iter().find(|&kind| refers_to(reference, kind))
}

fn describe(OwnerRef { group, kind, name, .. }: &OwnerRef) -> String {
    if group.is_empty() { format!("{kind} {name}") } else { format!("{kind}.{group} {name}") }
}

fn unknown(reference: &OwnerRef) -> Stranger {
    let description = format!("{}, which Headroom has no owner definition for", describe(reference));
    Stranger { description, definition: None, advice: None }
}

/// The references on StatefulSets and on claims, except those that a retention policy makes: to one of
/// those sets, under an earlier UID too, and to a pod on its way out.
fn references<'a>(
    workloads: &'a [Workload],
    claims: impl Iterator<Item = &'a Arc<Claim>>,
) -> impl Iterator<Item = &'a OwnerRef> {
    let sets = move || workloads.iter().map(|workload| &workload.set.meta);
    let on_claims = claims.flat_map(|claim| &claim.meta.owners).filter(move |by| {
        !(refers_to(by, kinds::POD)
            || (refers_to(by, kinds::STATEFUL_SET) && sets().any(|set| set.name == by.name)))
    });
    sets().flat_map(|set| &set.owners).chain(on_claims)
}

/// Something that owns a StatefulSet or a claim of this operator's resource, and is not that operator.
/// Zalando copies the resource's own references onto what it makes.
pub(super) fn beside_operator(
    definition: &Definition,
    resource: &Resource,
    workloads: &[Workload],
    volumes: &[Volume],
) -> Option<Stranger> {
    // A claim names its StatefulSet also while the operator is replacing that.
    let is_foreign = |by: &&OwnerRef| {
        by.group != definition.group
            && !definition.supersedes(&by.group, &by.kind)
            && !refers_to(by, kinds::STATEFUL_SET)
            && resource.meta.owners.iter().all(|own| (&own.kind, &own.name) != (&by.kind, &by.name))
    };
    let claims = volumes.iter().flat_map(|volume| &volume.members).map(|member| &member.claim);
    references(workloads, claims).find(is_foreign).map(unknown)
}

impl World<'_> {
    /// For a StatefulSet that is in no operator's cluster.
    pub(super) fn stranger_to_set(&self, workload: &Workload) -> Option<Stranger> {
        let marked =
            |claim: &Arc<Claim>| Some(self.absent_operator(self.recognise_claim(claim)?, &claim.meta.labels));
        (self
            .recognise_set(&workload.set)
            .map(|found| self.absent_operator(found, &workload.set.meta.labels)))
        .or_else(|| workload.claims.iter().find_map(marked))
        .or_else(|| references(std::slice::from_ref(workload), workload.claims.iter()).next().map(unknown))
    }

    /// A known operator that left its marks on an object which is in none of its clusters.
    fn absent_operator(&self, found: Recognised<'_>, labels: &Labels) -> Stranger {
        let Recognised { index, definition, name } = found;
        let (operator, kind) = (&definition.operator, format!("{}.{}", definition.kind, definition.group));
        let description = match name {
            Some(name) if self.local.object(Kind::Resource(index), &name).is_some() => {
                format!("{operator}, but is no part of the {kind} {name} that exists now")
            }
            Some(name) => {
                format!("{operator}, but its {kind} {name} does not exist or Headroom may not read it")
            }
            None => format!("{operator}, but its labels name no {kind} as the owner definition expects"),
        };
        Stranger {
            description,
            definition: Some(definition.clone()),
            advice: definition.advice_without_resource(labels),
        }
    }

    /// For a claim that is a cluster of its own. The owners of its pods are followed as far as
    /// `controllers` and the StatefulSets of this world reach.
    pub fn say_in_claim(&self, claim: &Claim, controllers: &[PodController]) -> Say {
        let (name, mut say) = (&claim.meta.name, Say::default());
        let mut former = None;
        match self.recognise_claim(claim) {
            Some(found) if self.is_set_aside(claim, found.definition) => {
                say.notices.push(format!(
                    "claim {name} is no longer part of a cluster of {}, and grows alone",
                    found.definition.operator
                ));
                former = Some(&found.definition.group);
            }
            found => say.stranger = found.map(|found| self.absent_operator(found, &claim.meta.labels)),
        }
        for by in claim.meta.owners.iter().filter(|by| Some(&by.group) != former) {
            if refers_to(by, kinds::POD) {
                say.notices.push(format!(
                    "claim {name} belongs to pod {}, so its size and its data end with that pod. The other replicas, \
                     and the next pod, have the size in the pod template's ephemeral volume",
                    by.name
                ));
            } else {
                say.stranger.get_or_insert_with(|| unknown(by));
            }
        }

        let pods = self.local.mentioning::<Pod>(Kind::Pod, name).filter(|pod| !pod.finished);
        // A workload that is scaled to zero has no pod to follow.
        let templates = controllers.iter().filter(|controller| controller.claims.contains(name));
        let mut users: Vec<_> = (pods.map(|pod| (kinds::POD, &pod.meta)))
            .chain(templates.map(|it| (it.kind, &it.meta)))
            .collect();
        users.dedup_by(|(_, one), (_, other)| !one.owners.is_empty() && one.owners == other.owners);
        for user in users {
            self.follow_owners(name, user, controllers, &mut say);
        }
        say
    }

    fn follow_owners(
        &self,
        claim: &str,
        user: (BuiltIn, &Meta),
        controllers: &[PodController],
        say: &mut Say,
    ) {
        let (mut chain, mut foreign, mut next) = (vec![user], None, 0);
        while let Some(&(kind, meta)) = chain.get(next) {
            next += 1;
            for by in &meta.owners {
                if let Some(kind) = controller_kind(by) {
                    let read = controllers
                        .iter()
                        .find(|it| it.kind == kind && it.meta.name == by.name)
                        .map(|it| &it.meta);
                    let cached =
                        self.set(&by.name).filter(|_| kind == kinds::STATEFUL_SET).map(|set| &set.meta);
                    // Nothing stops references from forming a circle.
                    let unseen =
                        read.or(cached).filter(|owner| chain.iter().all(|(_, seen)| seen.uid != owner.uid));
                    chain.extend(unseen.map(|owner| (kind, owner)));
                } else if !LIKE_A_DEPLOYMENT.contains(&(by.group.as_str(), by.kind.as_str())) {
                    foreign.get_or_insert((by, format!("{} {}", kind.kind, meta.name)));
                }
            }
        }

        let operator =
            chain.iter().find_map(|(_, meta)| self.owners.recognise(&[&meta.labels], &meta.owners));
        let is_a_job = chain.iter().any(|(kind, _)| [kinds::JOB, kinds::CRON_JOB].contains(kind));
        match (operator, foreign) {
            // An operator finds its claims by name, whatever labels they have.
            (Some(Recognised { definition, .. }), _) if definition.names_a_claim(claim) => {
                let description = format!("{}, whose pods mount it although it lacks that operator's labels", definition.operator);
                let advice = Some("give it the labels of the operator's other claims".to_owned());
                say.stranger.get_or_insert(Stranger { description, definition: Some(definition.clone()), advice });
            }
            (Some(Recognised { definition, .. }), _) => say.notices.push(format!(
                "pods of {} mount claim {claim}, which is none of that operator's volumes; only the claim changes",
                definition.operator
            )),
            // A backup or a migration borrows a claim, and does not keep it.
            (None, Some((by, through))) if is_a_job => say.notices.push(format!(
                "{} mounts claim {claim} through {through}; if it also made the claim, it keeps the old size",
                describe(by)
            )),
            (None, Some((by, through))) => {
                let mut stranger = unknown(by);
                stranger.description += &format!(" and which mounts it through {through}");
                say.stranger.get_or_insert(stranger);
            }
            (None, None) => {}
        }
    }
}
