//! `kubectl headroom plan`, `plans` and `cancel`.

use super::{
    Session,
    advice::{self, short},
    args::{Cancel, Output, Plans, ShowPlan, State},
    client::present,
    describe, encode,
    failure::Failure,
    progress::{self, Follow},
    screen::Screen,
    units,
};
use crate::proto::{CancelPlanRequest, GetPlanRequest, GetPlanResponse, ListPlansRequest, Plan, PlanState};

pub async fn show(session: &mut Session, args: ShowPlan) -> Result<(), Failure> {
    let request = GetPlanRequest { id: args.id };
    let answer = session.client.call(request, async |stub, request| stub.get_plan(request).await).await;
    let plan = present(answer.map_err(|failure| advice::for_plan(&session.target, failure))?.plan)?;
    let (screen, shown) = (session.narration(), encode::harmless(&plan)?);
    if args.watch {
        screen.say(&screen.wrap("", &format!("Plan {}: {}", short(&shown.id), describe::subject(&shown))));
        progress::follow(session, plan, Follow { timeout: args.timeout, told: &[], every_change: true }).await
    } else if session.output.is_for_programs() {
        print_for_programs(&plan, session.output, false)
    } else {
        screen.result(&describe::details(&screen, &shown))
    }
}

/// Prints `{"plan": ...}`, as every RPC that returns one plan does, or the id.
pub fn print_for_programs(plan: &Plan, output: Output, one_of_many: bool) -> Result<(), Failure> {
    let text = match output {
        Output::Name => encode::printable(&plan.id),
        _ => encode::document(&GetPlanResponse { plan: Some(plan.clone()) }, output)?,
    };
    let separator = if one_of_many && output == Output::Yaml { "---\n" } else { "" };
    if text.is_empty() { Ok(()) } else { Screen::stdout().result(&format!("{separator}{text}")) }
}

pub async fn list(session: &mut Session, args: Plans) -> Result<(), Failure> {
    let cluster = args.cluster.as_deref().and_then(|name| name.rsplit('/').next()).unwrap_or_default();
    let request = ListPlansRequest {
        namespace: session.scope(args.all_namespaces),
        cluster: cluster.to_owned(),
        states: args.state.iter().flat_map(|&state| states(state)).map(|&state| state.into()).collect(),
        ..Default::default()
    };
    let listing =
        session.client.plans(request, if args.limit == 0 { usize::MAX } else { args.limit }).await?;
    let (out, err) = (Screen::stdout(), Screen::stderr());
    let plans = encode::harmless(&listing)?.plans;
    match session.output {
        Output::Json | Output::Yaml => out.result(&encode::document(&listing, session.output)?)?,
        _ if plans.is_empty() => {
            err.say(&advice::none_found("plans", &session.scope(args.all_namespaces)));
            if args.cluster.as_ref().is_some_and(|name| name != cluster) {
                err.say("Plans go by the name of their cluster, not by that of a claim or pod in it.");
            }
        }
        Output::Name => {
            out.result(&plans.iter().map(|plan| plan.id.as_str()).collect::<Vec<_>>().join("\n"))?
        }
        output => out.result(&table(&out, &plans, &args, output == Output::Wide))?,
    }
    if !listing.next_page_token.is_empty() {
        err.say(&format!("Stopped at {}; --limit 0 lists all.", units::count(plans.len(), "plan")));
    }
    Ok(())
}

pub fn states(state: State) -> &'static [PlanState] {
    match state {
        State::Active => &[PlanState::Pending, PlanState::Running, PlanState::Waiting],
        State::Pending => &[PlanState::Pending],
        State::Running => &[PlanState::Running],
        State::Waiting => &[PlanState::Waiting],
        State::Succeeded => &[PlanState::Succeeded],
        State::Failed => &[PlanState::Failed],
        State::Cancelled => &[PlanState::Cancelled],
    }
}

fn table(screen: &Screen, plans: &[Plan], args: &Plans, wide: bool) -> String {
    let mut header = if args.all_namespaces { vec!["NAMESPACE"] } else { Vec::new() };
    header.extend(["ID", "CLUSTER", "VOLUME", "TARGET", "AGE", "STATE"]);
    if wide {
        header.extend(["KIND", "REQUESTED-BY", "REASON"]);
    }
    let rows = plans.iter().map(|plan| {
        let (age, state) = (units::between(plan.create_time, None), describe::state(plan));
        let mut row = Vec::from_iter(args.all_namespaces.then_some(plan.namespace.as_str()));
        row.push(if wide { &plan.id } else { short(&plan.id) });
        row.extend([&plan.cluster, &plan.volume, &plan.target_size, &age, &state].map(String::as_str));
        if wide {
            row.extend([&plan.kind, &plan.requested_by, &plan.reason].map(String::as_str));
        }
        let cells = row.into_iter().map(|cell| if cell.is_empty() { "-" } else { cell }.to_owned());
        (describe::state_style(plan), cells.collect())
    });
    screen.table((!args.no_headers).then_some(&header), rows.collect())
}

pub async fn cancel(session: &mut Session, args: Cancel) -> Result<(), Failure> {
    let request = CancelPlanRequest { id: args.id.clone(), reason: args.reason.unwrap_or_default() };
    let answer = session.client.call(request, async |stub, request| stub.cancel_plan(request).await).await;
    let plan =
        present(answer.map_err(|failure| advice::for_cancel(&session.target, &args.id, failure))?.plan)?;
    if session.output.is_for_programs() {
        return print_for_programs(&plan, session.output, false);
    }

    let (screen, plan) = (Screen::stdout(), encode::harmless(&plan)?);
    let id = short(&plan.id);
    let outcome = match plan.state() {
        PlanState::Cancelled => format!("Plan {id} is cancelled."),
        PlanState::Succeeded => format!("Plan {id} had already succeeded."),
        PlanState::Failed => format!("Plan {id} had already failed."),
        _ => {
            let watch = advice::command(&session.target, &["plan", id, "--watch"]);
            format!("Plan {id} is being cancelled, and ends by itself. To follow it:\n  {watch}")
        }
    };
    screen.result(&describe::paragraphs([
        outcome,
        describe::claims(&screen, &plan, &plan.claims.iter().collect::<Vec<_>>()),
        describe::notices(&screen, plan.notices.iter().filter(|notice| notice.reason == "CANCELLED")),
    ]))
}
