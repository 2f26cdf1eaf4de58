//! Whether a request joins an active plan, begins a new one or is refused. No I/O and no clock.

use jiff::Timestamp;

use super::gather::Facts;
use crate::{
    resize::{
        check::{self, Policy, Request},
        plan::{Intent, Mode, Plan},
        reason::{Reason, Refusal},
        size::Size,
    },
    store::Stored,
};

pub enum Assessment {
    Join(Box<Stored>),
    /// It has yet to pass its dry runs, and replaces every rival.
    Begin(Box<Plan>),
}

pub fn assess(
    request: &Request,
    Facts { cluster, volume, intent, attributes_class, rivals, .. }: &Facts<'_>,
    policy: &Policy,
    takes_plans: bool,
    now: Timestamp,
) -> Result<Assessment, Refusal> {
    if let Some((rival, advice)) = rivals.iter().find_map(|rival| Some((&rival.plan, rival.opaque_advice()?)))
    {
        let message = format!(
            "plan {} is active on volume {} of {}, but {advice}",
            rival.id, intent.volume, intent.cluster
        );
        return Err(Refusal::new(Reason::PlanInProgress, message).with("planId", rival.id));
    }
    // Only a plan that was made with `replace` lowers a request.
    let must_lower =
        request.replace && volume.members.iter().any(|member| member.can_be_lowered_to(intent.target()));
    let serves = |rival: &Plan| can_join(rival, intent) && (!must_lower || rival.progress.owner.may_lower);
    if let Some(same) = rivals.iter().find(|rival| serves(&rival.plan)) {
        return Ok(Assessment::Join(Box::new(same.clone())));
    }
    if !takes_plans {
        return Err(disabled());
    }
    for Stored { plan: rival, .. } in rivals.iter() {
        match rival
            .why_not_replaceable(intent, |uid| volume.members.iter().any(|it| it.claim.meta.uid == uid))
        {
            Some(why) => return Err(in_progress(rival, &why)),
            None if !request.replace => {
                return Err(in_progress(rival, "wait for it, or set replace to cancel it"));
            }
            None => {}
        }
    }
    check::check_attributes(intent, attributes_class.as_ref(), cluster, volume)?;
    let plan = check::begin(request, intent.clone(), cluster, volume, policy, now)?;
    Ok(Assessment::Begin(Box::new(plan)))
}

pub fn disabled() -> Refusal {
    Refusal::new(
        Reason::ResizeDisabled,
        "this server runs with --resize-mode off and takes no new plans; validate_only still works",
    )
}

fn can_join(active: &Plan, intent: &Intent) -> bool {
    // Whether a target is rounded for EBS can depend on how far the active plan has come.
    let rounded = intent.mode == Mode::Auto && active.intent.target() == intent.target().round_up(Size::GI);
    let size = if rounded { active.intent.size } else { intent.size };
    active.cancel.is_none()
        && active.progress.error.is_none()
        && active.intent == Intent { size, ..intent.clone() }
}

fn in_progress(active: &Plan, way_out: &str) -> Refusal {
    let Plan { id, intent, .. } = active;
    let message = format!(
        "plan {id} is already taking volume {} of {} to {}; {way_out}",
        intent.volume,
        intent.cluster,
        intent.changes()
    );
    Refusal::new(Reason::PlanInProgress, message).with("planId", id)
}
