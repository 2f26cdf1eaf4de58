//! `kubectl headroom plan`, `plans` and `cancel`.

use super::{
    advice,
    args::{Cancel, DEFAULT_LIMIT, Output, Plans, ShowPlan},
    client::require_plan,
    describe, encode,
    failure::Failure,
    find_plan::{self, Wanted},
    name, output,
    progress::{self, Follow},
    report,
    screen::Screen,
    session::Session,
    shell,
    units::{self, short_id},
};
use crate::proto::{CancelPlanRequest, ListPlansRequest, Plan, PlanState};

pub async fn show(session: &mut Session, args: ShowPlan) -> Result<(), Failure> {
    let id = find_plan::id(session, &args.words, args.all_namespaces, Wanted::ToShow).await?;
    let plan =
        session.client.plan(&id).await.map_err(|failure| advice::for_plan(&session.target, failure))?;
    let (screen, shown) = (session.progress_screen(), encode::escaped(&plan)?);
    if args.watch {
        screen.say(&screen.wrap("", &format!("Plan {}: {}", short_id(&shown.id), describe::subject(&shown))));
        let how = Follow { timeout: args.timeout, notices_shown: &[], every_change: true };
        progress::follow(session, plan, how).await
    } else if session.output.is_for_programs() {
        output::print_plan(&plan, session.output, false)
    } else {
        screen.result(&describe::details(&screen, &shown))
    }
}

pub async fn list(session: &mut Session, args: Plans) -> Result<(), Failure> {
    let name = if args.words.is_empty() { Default::default() } else { name::one(&args.words)? };
    let is_report = args.report != Default::default();
    let time = |time: jiff::Timestamp| prost_types::Timestamp {
        seconds: time.as_second(),
        nanos: time.subsec_nanosecond(),
    };
    let request = ListPlansRequest {
        since: args.report.since.map(time),
        until: args.report.until.map(time),
        requested_by: args.report.by.clone().unwrap_or_default(),
        states: args.state.iter().flat_map(|state| state.in_api()).collect(),
        ..name.plans_request(&session.scope(args.all_namespaces))
    };
    let limit =
        args.limit.or((!is_report).then_some(DEFAULT_LIMIT)).filter(|&limit| limit > 0).unwrap_or(usize::MAX);
    let mut listing = match session.client.plans(request.clone(), limit).await {
        Ok(listing) => listing,
        Err(failure) => return Err(advice::for_namespace(session, "plans", &name, failure).await),
    };
    if listing.plans.is_empty() && !is_report && name.could_be_plan_id() {
        let plan = session.client.plan(&name.name).await.ok();
        listing
            .plans
            .extend(plan.filter(|plan| request.states.is_empty() || request.states.contains(&plan.state)));
    }

    let (out, err) = (Screen::stdout(), Screen::stderr());
    let plans = encode::escaped(&listing)?.plans;
    match session.output {
        Output::Json | Output::Yaml => out.result(&encode::document(&listing, session.output)?)?,
        _ if plans.is_empty() => {
            err.say(&format!("No plans found{}.", session.in_scope(args.all_namespaces)));
            if !args.all_namespaces {
                output::print_next(&Vec::from_iter(
                    advice::in_other_namespaces(session, "plans", &name).await,
                ));
            }
        }
        Output::Name => {
            out.result(&plans.iter().map(|plan| plan.id.as_str()).collect::<Vec<_>>().join("\n"))?
        }
        _ if is_report => out.result(&report::table(&out, &plans, !args.no_headers))?,
        output => {
            out.result(&table(&out, &plans, args.all_namespaces, !args.no_headers, output == Output::Wide))?
        }
    }
    if !listing.next_page_token.is_empty() {
        err.say(&format!("Stopped at {}; --limit 0 lists all.", units::count(plans.len(), "plan")));
    }
    Ok(())
}

pub fn table(screen: &Screen, plans: &[Plan], namespaces: bool, headers: bool, wide: bool) -> String {
    let mut header = if namespaces { vec!["NAMESPACE"] } else { Vec::new() };
    header.extend(["ID", "CLUSTER", "VOLUME", "TARGET", "AGE", "STATE"]);
    if wide {
        header.extend(["KIND", "REQUESTED-BY", "REASON"]);
    }
    let rows = plans.iter().map(|plan| {
        let (age, state) = (units::between(plan.create_time, None), describe::state(plan));
        let mut row = Vec::from_iter(namespaces.then_some(plan.namespace.as_str()));
        row.push(if wide { &plan.id } else { short_id(&plan.id) });
        row.extend([&plan.cluster, &plan.volume, &plan.target_size, &age, &state].map(String::as_str));
        if wide {
            row.extend([&plan.kind, &plan.requested_by, &plan.reason].map(String::as_str));
        }
        let cells = row.into_iter().map(|cell| if cell.is_empty() { "-" } else { cell }.to_owned());
        (describe::state_style(plan), cells.collect())
    });
    screen.table(headers.then_some(&header), rows.collect())
}

pub async fn cancel(session: &mut Session, args: Cancel) -> Result<(), Failure> {
    let id = find_plan::id(session, &args.words, false, Wanted::ToCancel).await?;
    let request = CancelPlanRequest { id: id.clone(), reason: args.reason.unwrap_or_default() };
    let answer = session.client.call(request, async |stub, request| stub.cancel_plan(request).await).await;
    let plan =
        require_plan(answer.map_err(|failure| advice::for_cancel(&session.target, &id, failure))?.plan)?;
    if session.output.is_for_programs() {
        return output::print_plan(&plan, session.output, false);
    }

    let (screen, plan) = (Screen::stdout(), encode::escaped(&plan)?);
    let id = short_id(&plan.id);
    let outcome = match plan.state() {
        PlanState::Cancelled => format!("Plan {id} is cancelled."),
        PlanState::Succeeded => format!("Plan {id} had already succeeded."),
        PlanState::Failed => format!("Plan {id} had already failed."),
        _ => {
            let watch = shell::plugin(&session.target, &["plan", id, "--watch"]);
            format!("Plan {id} is being cancelled, and ends by itself. To follow it:\n  {watch}")
        }
    };
    screen.result(&describe::paragraphs([
        outcome,
        describe::claims(&screen, &plan, &plan.claims.iter().collect::<Vec<_>>()),
        describe::notices(&screen, plan.notices.iter().filter(|notice| notice.reason == "CANCELLED")),
    ]))
}
