//! Whether a volume's claims can take a VolumeAttributesClass.

use crate::resize::{
    cluster::{Cluster, Member, Owner, Volume},
    objects::AttributesClass,
    owners::Procedure,
    plan::{Intent, Plan, Step, StepKind, StepState},
    reason::{Reason, Refusal},
};

/// `found` is the intent's class as Kubernetes has it.
pub fn check_attributes(
    intent: &Intent,
    found: Option<&AttributesClass>,
    cluster: &Cluster,
    volume: &Volume,
) -> Result<(), Refusal> {
    let Some(name) = &intent.attributes_class else { return Ok(()) };
    let unusable = |why: String| {
        Refusal::new(Reason::AttributesClassUnusable, format!("VolumeAttributesClass {name} {why}"))
            .with("attributesClass", name)
    };
    // Kubernetes takes any name, and would leave the claims waiting for a class of that name.
    let Some(class) = found.filter(|class| !class.deleting) else {
        return Err(unusable(match found {
            Some(_) => "is being deleted".into(),
            None => "does not exist; `kubectl get volumeattributesclasses` lists those that do".into(),
        }));
    };
    if let Owner::Operator(definition, _) = &cluster.owner
        && definition.procedure == Procedure::ResourceOnly
    {
        let message = format!(
            "{} does not tolerate claims that others change; set the class in {}, if that has a field for it",
            definition.operator, cluster.id
        );
        return Err(Refusal::new(Reason::UnsafeForOwner, message));
    }
    for member in volume.members.iter().filter(|member| intent.class_to_ask(member).is_some()) {
        let claim = member.name();
        if let Some(pv) = member.pv.as_ref().filter(|pv| pv.driver != class.driver) {
            let why = format!("is for the driver {}, and claim {claim} is on {}", class.driver, pv.driver);
            return Err(unusable(why).with("claim", claim));
        }
        if would_modify_twice(intent, member) {
            let why = format!(
                "would reach the EBS disk of claim {claim} before the size does, which waits for an earlier resize, \
                 and so cost a second modification; let that resize end, or ask for the class alone"
            );
            return Err(unusable(why).with("claim", claim));
        }
        // Kubernetes lets no class be unset, and a tool that forces deletes what it cannot update.
        if let Some(source) =
            member.claim.meta.sources.iter().find(|it| it.has_written && !intent.override_source)
        {
            let message = format!(
                "{source} applies claim {claim}, and would undo the class or fail on it; \
                 set spec.volumeAttributesClassName to {name} {}",
                source.definition.place
            );
            return Err(Refusal::new(Reason::UnsafeForSource, message).with("claim", claim));
        }
    }
    Ok(())
}

/// The EBS driver joins a size and a class only if both reach it within moments.
fn would_modify_twice(intent: &Intent, member: &Member) -> bool {
    member.ebs_id().is_ok()
        && member.disk_size() < intent.target()
        && member.claim.requested > member.claim.capacity
}

/// Puts the class into the steps that were listed for the size.
pub fn add_steps(plan: &mut Plan, volume: &Volume) {
    let Some(class) = &plan.intent.attributes_class else { return };
    if volume.members.iter().all(|member| member.claim.has_attributes_of(class)) {
        return;
    }
    let steps = &mut plan.progress.steps;
    steps.retain(|step| !matches!(step.kind, StepKind::GrowClaims | StepKind::AwaitDisks));
    let changes = plan.intent.changes();
    let first = [
        (StepKind::GrowClaims, format!("Ask for {changes} on each claim")),
        (StepKind::AwaitDisks, "Wait for the driver to modify the disks".into()),
    ];
    let step = |(kind, description)| Step {
        kind,
        description,
        state: StepState::Pending,
        start_time: None,
        finish_time: None,
    };
    steps.splice(..0, first.map(step));
}
