//! Finds the one plan that an id or a name means.

use super::{
    advice,
    args::{DEFAULT_LIMIT, State},
    client::has_ended,
    describe,
    failure::{Exit, Failure},
    name::{self, Name},
    session::Session,
    shell,
    units::short_id,
};
use crate::proto::{ListPlansRequest, Plan};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Wanted {
    /// The active plan, or else the newest.
    ToShow,
    /// Only an active plan.
    ToCancel,
}

/// Returns an id or a prefix of one. It never guesses among several plans.
pub async fn id(
    session: &mut Session,
    words: &[String],
    all_namespaces: bool,
    wanted: Wanted,
) -> Result<String, Failure> {
    let after_type = name::after_plan_type(words).filter(|rest| !rest.is_empty());
    let name = name::one(after_type.as_deref().unwrap_or(words))?;
    if name.could_be_plan_id() && uuid::Uuid::try_parse(&name.name).is_ok() {
        return Ok(name.name);
    }
    let command = if wanted == Wanted::ToCancel { "cancel" } else { "plan" };
    let mut plans = match active_or_newest(session, &name, all_namespaces).await {
        Ok(plans) => plans,
        // An id needs no right to list the plans of the context's namespace.
        Err(failure) if failure.reason() == "NOT_ALLOWED" && name.could_be_plan_id() => Vec::new(),
        Err(failure) => return Err(advice::for_namespace(session, "plans", &name, failure).await),
    };
    if name.could_be_plan_id() {
        if plans.is_empty() {
            return Ok(name.name);
        }
        // A cluster can be called "cafe", which is also how another plan's id may begin.
        let by_id = session.client.plan(&name.name).await.ok();
        let other = by_id.filter(|plan| plans.iter().all(|known| known.id != plan.id));
        plans.extend(other);
    }

    let scope = session.in_scope(all_namespaces);
    match plans.as_slice() {
        [plan] if wanted == Wanted::ToShow || !has_ended(plan) => Ok(plan.id.clone()),
        [plan] => {
            let show = shell::plugin(&session.target, &["plan", short_id(&plan.id)]);
            let failure = Failure::new(Exit::Refused, format!("{name} has no active plan{scope}"));
            Err(failure.next("To see its last plan:", [show]))
        }
        [] => {
            let mut failure = Failure::new(Exit::Refused, format!("found no plan for {name}{scope}"));
            failure.next.extend(advice::in_other_namespaces(session, "plans", &name).await);
            Err(failure)
        }
        several => {
            let failure = Failure::new(Exit::Refused, format!("{name} could mean several plans; choose one"));
            Err(several.iter().fold(failure, |failure, plan| {
                let line = shell::plugin(&session.target, &[command, &plan.id]);
                failure.next(format!("{}:", describe::subject(plan)), [line])
            }))
        }
    }
}

async fn active_or_newest(
    session: &mut Session,
    name: &Name,
    all_namespaces: bool,
) -> Result<Vec<Plan>, Failure> {
    let any = name.plans_request(&session.scope(all_namespaces));
    let active = ListPlansRequest { states: State::Active.in_api(), ..any.clone() };
    match session.client.plans(active, DEFAULT_LIMIT).await?.plans {
        plans if plans.is_empty() => Ok(session.client.plans(any, 1).await?.plans),
        plans => Ok(plans),
    }
}
