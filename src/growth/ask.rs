//! Takes a growth that is due through the intake, with none of the overrides that a caller can set.
//!
//! A decision is only good for the volume as it was judged. So the claims must still have the sizes
//! that were seen, and the store must hold no plan on the volume that was not.

use super::{
    decision::Grow,
    judge::{Case, Facts, judge},
    outlook::{Outlook, State},
};
use crate::{
    engine::{
        intake::{self, Attempt, Halt, Intake, Prepared},
        outside::{Outside, read_budget},
    },
    notify::Condition,
    resize::{
        check::Request,
        plan::{ClaimProgress, Plan, PlanId},
        reason::{Reason, Refusal},
    },
    store::Grant,
};

/// Takes the outlook of a volume that is due, and gives what became of it. It stays due if it is
/// worth another try in the next pass.
pub async fn grow<O: Outside>(intake: &Intake<O>, case: Case<'_>, facts: Facts<'_>, due: Outlook) -> Outlook {
    let mut outlook = due;
    match try_to_grow(intake, case, facts, &mut outlook).await {
        Ok(None) | Err(Halt::Outdated) => {}
        Ok(Some(plan)) => {
            tracing::info!(%plan, policy = %outlook.policy, why = outlook.message, "a policy grows a volume");
            outlook.set(State::Growing, format!("Plan {plan} is changing it."));
            outlook.next = None;
        }
        Err(Halt::Refused(refusal)) if refusal.reason == Reason::PlanInProgress => {}
        Err(Halt::Refused(refusal)) => {
            let (reason, is_passing) = (refusal.reason, refusal.reason.is_passing());
            tracing::warn!(cluster = %case.cluster.id, %reason, %refusal, "a policy cannot grow a volume");
            let state = if is_passing { State::Due } else { State::Refused };
            outlook.set(state, format!("Growth is due, and was refused with {reason}: {refusal}."));
            if !is_passing || outlook.is_running_out {
                outlook.warn(Condition::Blocked);
            }
        }
    }
    outlook
}

async fn try_to_grow<O: Outside>(
    intake: &Intake<O>,
    case: Case<'_>,
    facts: Facts<'_>,
    outlook: &mut Outlook,
) -> Result<Option<PlanId>, Halt> {
    let mode = facts.mode.ok_or_else(intake::disabled)?;
    let id = &case.cluster.id;
    // The cache knows neither what other plans have been promised nor OpenShift's quotas.
    let (quotas, reserved) =
        read_budget::<O, Refusal>(&intake.store, &intake.kubernetes, case.cluster).await?;
    *outlook = judge(case, &quotas.room(&id.namespace, &reserved), facts);
    let Some(next) = outlook.next.filter(|_| outlook.state == State::Due) else { return Ok(None) };

    let request = Request {
        requested_by: outlook.policy.to_string(),
        reason: outlook.message.clone(),
        ..Request::exact(id, &case.volume.name, Some(next.to), mode)
    };
    let attempt = Attempt { validate_only: false, claims_from_cache: false };
    let Prepared::New(mut new) = intake.prepare(&request, attempt).await? else { return Ok(None) };
    if !is_as_judged(&new.plan, case) {
        return Err(Halt::Outdated);
    }
    // EBS rounds a size up to a whole GiB, which could take it past a limit that is not one.
    if new.plan.intent.target() > outlook.max_size {
        let message = format!("EBS counts whole GiB, and the cap of {} is not one", outlook.max_size);
        return Err(Refusal::new(Reason::SizeAboveLimit, message).into());
    }
    new.grant = Some(grant(case, facts, &next));
    Ok(Some(intake.commit(Prepared::New(new), None).await?.plan.id))
}

fn is_as_judged(plan: &Plan, case: Case<'_>) -> bool {
    let was_seen = |now: &ClaimProgress| {
        let mut seen = case.volume.members.iter().map(|member| &member.claim);
        seen.any(|it| it.meta.uid == now.uid && (it.requested, it.capacity) == (now.requested, now.capacity))
    };
    (&plan.intent.cluster, &plan.intent.volume) == (&case.cluster.id, &case.volume.name)
        && !plan.state.has_ended()
        && !plan.progress.claims.is_empty()
        && plan.progress.claims.iter().all(was_seen)
}

fn grant(case: Case<'_>, facts: Facts<'_>, next: &Grow) -> Grant {
    let budget = |policy: &super::policy::Policy| {
        (policy.title.to_string(), policy.settings.as_ref().ok().and_then(|it| it.monthly_budget_usd))
    };
    Grant {
        seen: facts.ledger.seen(&case.id()),
        budgets: case.policies.binding().map(budget).collect(),
        added_usd: next.added_monthly_usd.unwrap_or(0.0),
        before: next.before,
    }
}
