//! A plan in words. Every plan given here has been through `encode::escaped`.

use console::Style;

use super::{screen::Screen, units, wording::in_plugin_words};
use crate::proto::{ClaimState, Explanation, Plan, PlanClaim, PlanState, Step, StepState};

/// What a resize would do.
pub fn preview(screen: &Screen, plan: &Plan) -> String {
    let rows = plan.claims.iter().map(|claim| {
        let note = if claim.message.is_empty() { "" } else { claim_state(claim) };
        let now = claim.capacity_bytes;
        let cells =
            vec![claim.name.clone(), units::size(now), units::size(now.max(plan.target_bytes)), note.into()];
        (Style::new(), cells)
    });
    let claims = screen.table(Some(&["CLAIM", "BEFORE", "AFTER", ""]), rows.collect());
    let steps = plan.steps.iter().filter(|step| step.state() != StepState::Skipped).zip(1..);
    let steps = steps.map(|(step, number)| screen.wrap(&format!("  {number}. "), &step.description));
    paragraphs([
        screen.paint(&screen.wrap("", &subject(plan)), Style::new().bold()),
        if plan.claims.is_empty() { String::new() } else { claims },
        section("Steps:", steps),
        notices(screen, &plan.notices),
        cost(screen, plan),
    ])
}

/// Everything about a stored plan.
pub fn details(screen: &Screen, plan: &Plan) -> String {
    let waiting = plan.waiting.as_ref().map(|waiting| {
        let since = units::between(waiting.since, None);
        screen.wrap("Waiting:    ", &format!("for {since}: {}", waiting.message))
    });
    let facts =
        [
            Some(format!("Plan:       {}", plan.id)),
            Some(screen.wrap("Intent:     ", &subject(plan))),
            Some(format!("State:      {}", screen.paint(&state(plan), state_style(plan)))),
            waiting,
            plan.error.as_ref().map(|error| screen.wrap("Error:      ", &in_plugin_words(&error.message))),
            Some(screen.wrap(
                "Requested:  ",
                &format!("{} by {}", units::instant(plan.create_time), plan.requested_by),
            )),
            (!plan.reason.is_empty()).then(|| screen.wrap("Reason:     ", &plan.reason)),
            (!plan.overrides.is_empty()).then(|| format!("Overrides:  {}", plan.overrides.join(", "))),
            plan.finish_time.map(|end| format!("Ended:      {}", units::instant(Some(end)))),
        ];
    let told = plan.waiting.as_ref().map_or("", |waiting| &waiting.message);
    let troubles = plan.claims.iter().filter(|claim| !told.contains(&claim.message));
    let history = plan.history.iter().map(|entry| {
        let repeats = if entry.count > 1 { format!(" (x{})", entry.count) } else { String::new() };
        let text = format!("{}{repeats}: {}", entry.reason, entry.message);
        screen.wrap(&format!("  {:>4} ago  ", units::between(entry.first_time, None)), &text)
    });
    paragraphs([
        facts.into_iter().flatten().collect::<Vec<_>>().join("\n"),
        claims(screen, plan, &plan.claims.iter().collect::<Vec<_>>()),
        section(
            "Claims:",
            troubles.map(|claim| screen.wrap("  - ", &format!("{}: {}", claim.name, claim.message))),
        ),
        section("Steps:", plan.steps.iter().map(|it| step(screen, it))),
        notices(screen, &plan.notices),
        cost(screen, plan),
        section("History:", history),
    ])
}

pub fn subject(plan: &Plan) -> String {
    let mut changes = Vec::from_iter((!plan.target_size.is_empty()).then(|| plan.target_size.clone()));
    if let Some(ebs) = &plan.ebs {
        changes.extend((!ebs.volume_type.is_empty()).then(|| ebs.volume_type.clone()));
        changes.extend((ebs.iops > 0).then(|| format!("{} IOPS", ebs.iops)));
        changes.extend((ebs.throughput > 0).then(|| format!("{} MiB/s", ebs.throughput)));
    }
    changes.extend(
        (!plan.attributes_class.is_empty())
            .then(|| format!("VolumeAttributesClass {}", plan.attributes_class)),
    );
    let part = if plan.claim.is_empty() { String::new() } else { format!("only claim {} of ", plan.claim) };
    format!(
        "{} {}/{}: {part}volume {} to {}",
        plan.kind,
        plan.namespace,
        plan.cluster,
        plan.volume,
        changes.join(", ")
    )
}

/// The state, with the reason of a wait or an error.
pub fn state(plan: &Plan) -> String {
    let word = match plan.state() {
        PlanState::Pending => "Pending",
        PlanState::Running => "Running",
        PlanState::Waiting => "Waiting",
        PlanState::Succeeded => "Succeeded",
        PlanState::Failed => "Failed",
        PlanState::Cancelled => "Cancelled",
        PlanState::Unspecified => "Unknown",
    };
    let reason = plan.waiting.as_ref().map(|it| &it.reason).or(plan.error.as_ref().map(|it| &it.reason));
    reason.map_or_else(|| word.to_owned(), |reason| format!("{word}:{reason}"))
}

pub fn state_style(plan: &Plan) -> Style {
    match plan.state() {
        PlanState::Waiting => Style::new().yellow(),
        PlanState::Failed => Style::new().red(),
        _ => Style::new(),
    }
}

/// How far each of `shown` has come.
pub fn claims(screen: &Screen, plan: &Plan, shown: &[&PlanClaim]) -> String {
    if shown.is_empty() {
        return String::new();
    }
    let rows = shown.iter().map(|claim| {
        let (thirds, style) = match claim.state() {
            ClaimState::GrowingDisk => (1, Style::new()),
            ClaimState::GrowingFilesystem | ClaimState::AwaitingMount => (2, Style::new()),
            ClaimState::Done => (3, Style::new().green()),
            ClaimState::Failed | ClaimState::Gone => (0, Style::new().red()),
            ClaimState::Pending | ClaimState::Unbound | ClaimState::Unspecified => (0, Style::new()),
        };
        let sizes = [claim.initial_bytes, claim.capacity_bytes, plan.target_bytes].map(units::size);
        let progress = format!("{} {}", screen.bar(2 * thirds, 6), claim_state(claim));
        (style, [claim.name.clone()].into_iter().chain(sizes).chain([progress]).collect())
    });
    screen.table(Some(&["CLAIM", "BEFORE", "NOW", "TARGET", "PROGRESS"]), rows.collect())
}

pub fn claim_state(claim: &PlanClaim) -> &'static str {
    match claim.state() {
        ClaimState::Pending => "pending",
        ClaimState::GrowingDisk => "growing the disk",
        ClaimState::GrowingFilesystem => "growing the filesystem",
        ClaimState::AwaitingMount => "awaiting a mount",
        ClaimState::Done => "done",
        ClaimState::Unbound => "unbound",
        ClaimState::Failed => "failed",
        ClaimState::Gone => "deleted",
        ClaimState::Unspecified => "unknown",
    }
}

pub fn step_state(step: &Step) -> &'static str {
    match step.state() {
        StepState::Pending => "pending",
        StepState::Running => "running",
        StepState::Done => "done",
        StepState::Skipped => "skipped",
        StepState::Failed => "failed",
        StepState::Unspecified => "unknown",
    }
}

pub fn step(screen: &Screen, step: &Step) -> String {
    let style = match step.state() {
        StepState::Done => Style::new().green(),
        StepState::Running => Style::new().bold(),
        StepState::Failed => Style::new().red(),
        _ => Style::new().dim(),
    };
    screen
        .wrap(&format!("  {}  ", screen.paint(&format!("{:7}", step_state(step)), style)), &step.description)
}

pub fn notices<'a>(screen: &Screen, notices: impl IntoIterator<Item = &'a Explanation>) -> String {
    let bullet = format!("  {} ", screen.paint("!", Style::new().yellow().bold()));
    section(
        "Notices:",
        notices.into_iter().map(|notice| screen.wrap(&bullet, &in_plugin_words(&notice.message))),
    )
}

fn cost(screen: &Screen, plan: &Plan) -> String {
    let Some(cost) = &plan.cost else { return String::new() };
    let direction = if cost.added_monthly_usd < 0.0 { "less" } else { "more" };
    let (dollars, region, date) = (cost.added_monthly_usd.abs(), &cost.price_region, &cost.price_date);
    screen.wrap(
        "Cost: ",
        &format!("about ${dollars:.2} a month {direction}, at {region} list prices of {date}."),
    )
}

/// Empty if there are no lines.
pub fn section(title: &str, lines: impl Iterator<Item = String>) -> String {
    let body: String = lines.map(|line| format!("\n{line}")).collect();
    if body.is_empty() { body } else { format!("{title}{body}") }
}

pub fn paragraphs(parts: impl IntoIterator<Item = String>) -> String {
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::proto::{CostEstimate, EbsSettings};

    #[test]
    fn a_preview_names_the_ebs_settings_and_a_saving() {
        let plan = Plan {
            ebs: Some(EbsSettings { volume_type: "gp3".into(), iops: 4000, throughput: 0 }),
            cost: Some(CostEstimate { added_monthly_usd: -6.0, ..Default::default() }),
            ..Default::default()
        };
        let text = preview(&Screen::stdout(), &plan);
        assert!(text.contains("to gp3, 4000 IOPS") && text.contains("about $6.00 a month less"), "{text}");
    }
}
