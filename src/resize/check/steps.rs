//! Lists the steps of a new plan.

use crate::resize::{
    cluster::{Cluster, Member, Owner, Volume},
    plan::{ClaimState, OwnerStep, Plan, Step, StepKind, StepState},
    size::Size,
    step::Reached,
    template_class,
};

pub fn list(plan: &Plan, reached: Reached, cluster: &Cluster, volume: &Volume) -> Vec<Step> {
    let (progress, target) = (&plan.progress, plan.intent.target());
    let (kind, name) = (&cluster.id.kind, &cluster.id.name);
    let open = || {
        progress
            .claims
            .iter()
            .filter(|claim| !matches!(claim.state, ClaimState::Done | ClaimState::AwaitingMount))
    };
    let count = |n: usize, noun: &str| format!("{n} {noun}{}", if n == 1 { "" } else { "s" });
    let claims = count(open().count(), "claim");
    let disks = open().filter(|claim| claim.disk.as_ref().is_some_and(|disk| disk.usable.is_none())).count();
    let grows = plan.intent.size.is_some();
    let direct = progress.claims.iter().any(|claim| claim.disk.is_some());

    let modify = (disks > 0).then(|| (StepKind::ModifyDisks, format!("Modify {}", count(disks, "EBS disk"))));
    let ask = (grows && reached < Reached::Asked).then(|| {
        let description = match progress.owner.step {
            OwnerStep::Delegate(_) => format!("Wait for the operator to ask for {target} on {claims}"),
            _ if direct => format!("Hand {claims} over to Kubernetes at {target}"),
            _ => format!("Ask for {target} on {claims}"),
        };
        (StepKind::GrowClaims, description)
    });
    let small = |size: fn(&Member) -> Size| {
        reached < Reached::Settled && volume.members.iter().any(|member| size(member) < target)
    };
    let await_disks = small(|member| member.disk_size())
        .then(|| (StepKind::AwaitDisks, "Wait for the disks to grow".to_owned()));
    let await_capacity = small(|member| member.claim.capacity)
        .then(|| (StepKind::AwaitCapacity, format!("Wait for a capacity of {target}")));
    let owner = match progress.owner.step {
        OwnerStep::NotNeeded => None,
        OwnerStep::Replace(_) if template_class::is_due(&plan.intent, cluster, volume) => {
            let changes = plan.intent.changes();
            Some(format!("Replace StatefulSet {name} with one that declares {changes}, keeping its pods"))
        }
        OwnerStep::Replace(_) => {
            Some(format!("Replace StatefulSet {name} with one that declares {target}, keeping its pods"))
        }
        OwnerStep::Raise(_) | OwnerStep::Delegate(_) => Some(format!("Set {target} in {kind} {name}")),
        OwnerStep::PauseAndReplace(_) if matches!(&cluster.owner, Owner::Operator(it, _) if it.cannot_pause) => {
            Some(format!("Set {target} in {kind} {name}, and replace its StatefulSets keeping their pods"))
        }
        OwnerStep::PauseAndReplace(_) => Some(format!(
            "Pause {kind} {name}, set {target}, replace its StatefulSets keeping their pods, and unpause"
        )),
    };
    let owner = owner.map(|description| (StepKind::UpdateOwner, description));

    let steps = match progress.owner.step {
        OwnerStep::Delegate(_) => [modify, owner, ask, await_disks, await_capacity],
        _ => [modify, ask, await_disks, owner, await_capacity],
    };
    let step = |(kind, description)| {
        let skipped = kind == StepKind::UpdateOwner && progress.owner.step.is_skipped();
        let state = if skipped { StepState::Skipped } else { StepState::Pending };
        Step { kind, description, state, start_time: None, finish_time: None }
    };
    steps.into_iter().flatten().map(step).collect()
}
