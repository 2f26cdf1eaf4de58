//! Decides what a plan does about the owner, or that it must not touch the cluster at all.

use super::Policy;
use crate::resize::{
    cluster::{Cluster, Owner, Volume},
    next_apply::{forbids_owner_change, harm_of_changing},
    objects::Instead,
    owners::{Definition, Procedure, Requirement, SetsAre},
    plan::{Intent, Mode, OwnerStep, PauseAndReplace, Plan, Progress, Raise, Replace},
    reason::{Notice, Reason, Refusal},
    sources::Keeping,
    step::{self, Action, Hazard, Observed},
    template_class,
};

/// Sets the owner's step, with a notice wherever the declared size stays behind.
pub fn decide(
    progress: &mut Progress,
    intent: &Intent,
    cluster: &Cluster,
    volume: &Volume,
    policy: &Policy,
) -> Result<(), Refusal> {
    let (id, target) = (&cluster.id, intent.target());
    let must_rise = volume.declared.unwrap_or_default() < target;
    let takes_class = template_class::is_due(intent, cluster, volume);
    if let (Some(declared), Owner::Set(_) | Owner::Operator(..)) =
        (volume.declared.filter(|&size| intent.size.is_some_and(|target| size > target)), &cluster.owner)
    {
        progress.notice(
            Notice::OwnerLeftAlone,
            format!("{id} declares {declared}, which is more than {target}, and keeps that"),
        );
    }
    match &cluster.owner {
        Owner::Claim(_) => {}
        Owner::Set(_) | Owner::Operator(..) if intent.claims_only => {
            if must_rise {
                let defaulted = matches!(cluster.owner, Owner::Operator(..)) && volume.field.is_none();
                let place = if defaulted { String::new() } else { format!(" in {}", volume.size_path()) };
                let harm = match &cluster.owner {
                    Owner::Operator(definition, _) => harm_of_changing(definition),
                    _ => None,
                };
                let warning =
                    harm.map_or(String::new(), |harm| format!(". Do not change it by hand: {harm}"));
                let message = format!(
                    "claims_only is set, so {id} keeps its old size{place}, and new replicas will start small{warning}"
                );
                progress.notice(Notice::OwnerLeftAlone, message);
            }
        }
        Owner::Set(_) if must_rise || takes_class => {
            replace(progress, OwnerStep::Replace(Replace::Pending), cluster, volume, policy);
            forbids_owner_change(cluster, volume, intent).iter().for_each(|cause| progress.skip_owner(cause));
        }
        Owner::Set(_) => {}
        Owner::Operator(definition, _) => {
            let operator = Operator { definition, cluster, intent, volume };
            if definition.procedure == Procedure::ResourceOnly {
                operator.delegate(progress, must_rise)?;
            } else if must_rise {
                let reason_to_leave = operator.reason_to_leave();
                if reason_to_leave.is_none() {
                    operator.check_precondition()?;
                }
                match (reason_to_leave, definition.procedure) {
                    (Some((notice, why)), _) => progress.notice(notice, why),
                    (None, Procedure::PauseAndReplace) => {
                        replace(
                            progress,
                            OwnerStep::PauseAndReplace(PauseAndReplace::Pending),
                            cluster,
                            volume,
                            policy,
                        );
                        if let Some(cause) = definition.why_pausing_is_unsafe() {
                            progress.skip_owner(&cause);
                        }
                    }
                    (None, _) => progress.owner.step = OwnerStep::Raise(Raise::Pending),
                }
            } else if let Some(why) =
                step::disagreement(cluster, volume).filter(|_| definition.pause.is_some())
            {
                let message = format!(
                    "{why}, and Headroom leaves both as they are; the operator deletes the pods if it is unpaused before they agree"
                );
                progress.notice(Notice::StatefulsetNotReplaced, message);
            }
            if definition.statefulsets == Some(SetsAre::Kept) && progress.owner.step.is_due() {
                let message = format!(
                    "{} leaves the old size in the StatefulSets of {id}, so a claim that is made later starts small",
                    definition.operator
                );
                progress.notice(Notice::StatefulsetNotReplaced, message);
            }
            if definition.restarts_pods && progress.owner.step != OwnerStep::NotNeeded {
                progress.notice(
                    Notice::PodsMayRestart,
                    format!("{} may restart the pods of {id} after any resize", definition.operator),
                );
            }
        }
    }
    if !(takes_class && progress.owner.step.is_due()) {
        template_class::note_left_out(progress, intent, cluster, volume);
    }
    Ok(())
}

fn replace(progress: &mut Progress, step: OwnerStep, cluster: &Cluster, volume: &Volume, policy: &Policy) {
    progress.owner.step = step;
    let disabled = (!policy.replace_statefulsets)
        .then(|| "this server runs with --replace-statefulsets=false".to_owned());
    if let Some(cause) = disabled
        .or_else(|| cluster.templates(volume).find_map(|(workload, ..)| step::obstacle(&workload.set)))
    {
        progress.skip_owner(&cause);
    }
}

struct Operator<'a> {
    definition: &'a Definition,
    cluster: &'a Cluster,
    intent: &'a Intent,
    volume: &'a Volume,
}

impl Operator<'_> {
    /// Whether some claim grows without its request being raised, which the operator would then try to do.
    fn outgrows_requests(&self) -> bool {
        let mut fixed =
            self.volume.members.iter().filter(|member| member.is_bound() && !member.is_expandable());
        fixed.any(|member| {
            member.claim.requested < self.intent.target()
                && (self.intent.mode != Mode::Pvc || member.claim.capacity >= self.intent.target())
        })
    }

    /// What would put the old size back, and what to do instead.
    fn held_elsewhere(&self) -> Option<String> {
        forbids_owner_change(self.cluster, self.volume, self.intent)
    }

    fn fixed_class_notice(&self) -> String {
        let id = &self.intent.cluster;
        format!(
            "{id} keeps its old size: its operator would try to raise requests that a class without allowVolumeExpansion refuses"
        )
    }

    fn reason_to_leave(&self) -> Option<(Notice, String)> {
        let id = &self.intent.cluster;
        let why = if self.definition.procedure == Procedure::ClaimsOnly {
            let harm = harm_of_changing(self.definition).unwrap_or_default();
            if self.cluster.meta().webhook == Keeping::No {
                format!(
                    "{id} keeps its old size, and should, at its source too: when that is changed, {harm}"
                )
            } else {
                format!("{id} keeps its old size, whatever its source says: if that changed, {harm}")
            }
        } else if self.volume.field.is_none() {
            format!("{id} declares no size for volume {}, so new replicas will start small", self.volume.name)
        } else if self.outgrows_requests() {
            self.fixed_class_notice()
        } else if let Some(harm) =
            step::harm_of_raising(self.definition, self.cluster, self.volume, self.intent.target())
        {
            format!("{id} keeps its old size, so new replicas will start small: {harm}")
        } else {
            return self
                .held_elsewhere()
                .map(|why| (Notice::UpdateSource, format!("only the claims grow. {why}")));
        };
        Some((Notice::OwnerLeftAlone, why))
    }

    fn check_precondition(&self) -> Result<(), Refusal> {
        let Some(because) = self.volume.terms.because(Instead::RefuseRaising) else { return Ok(()) };
        let message = format!(
            "{} cannot be raised as it stands: {because}; or set claims_only to grow just the claims",
            self.intent.cluster
        );
        Err(Refusal::new(Reason::UnsafeForOwner, message).with("claimsOnlySafe", true))
    }

    /// For an operator that must grow the claims itself.
    fn delegate(&self, progress: &mut Progress, must_rise: bool) -> Result<(), Refusal> {
        let (id, target) = (&self.intent.cluster, &self.intent.target());
        if self.outgrows_requests() {
            if self.definition.requires == Some(Requirement::ExactCapacity) {
                let message = format!(
                    "{} stops reconciling {id} once a disk is larger than it says, and cannot grow a claim itself \
                     on a class without allowVolumeExpansion; set that on the class",
                    self.definition.operator
                );
                return Err(Refusal::new(Reason::UnsafeForOwner, message));
            }
            progress.owner.keeps_requests = true;
            if must_rise {
                progress.notice(Notice::OwnerLeftAlone, self.fixed_class_notice());
            }
            return Ok(());
        }
        if !must_rise && self.volume.members.iter().all(|member| member.claim.requested >= *target) {
            return Ok(());
        }
        if self.volume.field.is_none() {
            let message = format!(
                "{id} declares no size for volume {}, and its operator does not tolerate claims that others grow",
                self.volume.name
            );
            return Err(Refusal::new(Reason::UnsafeForOwner, message));
        }
        if let Some(Hazard { why, safe }) = step::unsafe_for_operator(self.definition, self.volume, *target) {
            let refusal =
                Refusal::new(Reason::UnsafeForOwner, format!("{target} is not safe for {id}: {why}"));
            return Err(safe
                .into_iter()
                .fold(refusal, |refusal, safe| refusal.with("smallestSafeSize", safe)));
        }
        if let Some(why) = self.held_elsewhere().filter(|_| must_rise) {
            let message = format!("{why}. Growing only the claims is not safe under this operator");
            return Err(Refusal::new(Reason::ManagedByGitops, message).with("field", self.volume.size_path()));
        }
        progress.owner.step = OwnerStep::Delegate(Raise::Pending);
        Ok(())
    }
}

/// The dry runs of the owner's step.
pub fn rehearsals(plan: &Plan, seen: &Observed, cluster: &Cluster, volume: &Volume) -> Vec<Action> {
    let (owner, target) = (&plan.progress.owner, plan.intent.target());
    let mut actions = Vec::new();
    let is_raised = volume.declared.is_some_and(|declared| declared >= target);
    if !owner.step.is_due() || is_raised && !template_class::is_due(&plan.intent, cluster, volume) {
        return actions;
    }
    if let Owner::Operator(definition, resource) = &cluster.owner {
        actions.extend(
            seen.fresh_read().and_then(|read| step::raise(definition, resource, volume, target, read)),
        );
    }
    if matches!(owner.step, OwnerStep::Replace(_) | OwnerStep::PauseAndReplace(_)) {
        let present = cluster.templates(volume).filter(|(workload, ..)| !workload.missing);
        actions.extend(present.map(|(workload, template, _)| Action::Probe {
            set: workload.set.clone(),
            recipe: step::recipe(&plan.intent, cluster, &workload.set, template),
        }));
    }
    actions
}
