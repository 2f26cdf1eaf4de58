//! Following a plan: redrawn on a terminal, a line for each change in a pipe.

use std::{cell::RefCell, pin::pin, time::Duration};

use console::Style;
use tokio::time::MissedTickBehavior;

use super::{
    args::Output,
    client::{WatchEvent, has_ended},
    describe, encode,
    failure::{Exit, Failure},
    output,
    screen::{Canvas, Screen},
    session::{Session, unless_interrupted},
    shell, units,
    wording::in_plugin_words,
};
use crate::proto::{ClaimState, Explanation, Plan, PlanState, StepState};

const REDRAW: Duration = Duration::from_millis(150);

/// What the caller wants of a watch.
pub struct Follow<'a> {
    pub timeout: Option<Duration>,
    /// Notices that were shown already.
    pub notices_shown: &'a [Explanation],
    /// Whether JSON and YAML are printed at each change, or only for the last state seen.
    pub every_change: bool,
}

/// Watches until the plan ends, and succeeds only if the plan does. Stopping never touches the plan.
pub async fn follow(session: &mut Session, mut plan: Plan, how: Follow<'_>) -> Result<(), Failure> {
    let (screen, output, id) = (session.progress_screen(), session.output, plan.id.clone());
    let streams = how.every_change && matches!(output, Output::Json | Output::Yaml);
    let view = RefCell::new(View::new(screen.clone(), streams));
    let mut printed = if streams { output::print_plan(&plan, output, true) } else { Ok(()) };
    view.borrow_mut().show(&plan);

    let mut stopped = None;
    if !has_ended(&plan) {
        let watch = session.client.watch(&id, |seen| match seen {
            WatchEvent::Outage(failure) => view.borrow_mut().outage(failure),
            WatchEvent::Plan(latest) => {
                if streams && *latest != plan && printed.is_ok() {
                    printed = output::print_plan(latest, output, true);
                }
                view.borrow_mut().show(latest);
                plan = latest.clone();
            }
        });
        let watch = async {
            let (mut watch, mut ticks) = (pin!(watch), tokio::time::interval(REDRAW));
            ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
            loop {
                tokio::select! {
                    outcome = &mut watch => break outcome,
                    _ = ticks.tick() => view.borrow_mut().tick(),
                }
            }
        };
        let limit = how.timeout.unwrap_or(Duration::MAX);
        stopped = match unless_interrupted(tokio::time::timeout(limit, watch)).await {
            Some(Ok(outcome)) => outcome.err(),
            Some(Err(_)) => {
                let message = format!("Stopped watching after {}.", humantime::format_duration(limit));
                Some(Failure::new(Exit::TimedOut, message))
            }
            None => Some(Failure::new(Exit::Interrupted, "Stopped watching.")),
        };
    }
    view.into_inner().finish();
    printed?;
    if output.is_for_programs() && !streams {
        output::print_plan(&plan, output, false)?;
    }

    let plan = encode::escaped(&plan)?;
    let notices =
        describe::notices(&screen, plan.notices.iter().filter(|notice| !how.notices_shown.contains(notice)));
    if !notices.is_empty() {
        screen.say(&format!("{notices}\n"));
    }
    let short = units::short_id(&plan.id);
    let command = |words: &[&str]| [shell::plugin(&session.target, words)];
    if let Some(failure) = stopped {
        return Err(
            failure.next("The plan goes on. To watch it again:", command(&["plan", short, "--watch"]))
        );
    }
    match plan.state() {
        PlanState::Succeeded => {
            let took = units::between(plan.create_time, plan.finish_time);
            screen.say(&screen.paint(&format!("Plan {short} succeeded in {took}."), Style::new().green()));
            Ok(())
        }
        PlanState::Cancelled => {
            Err(Failure::new(Exit::PlanCancelled, format!("Plan {short} was cancelled.")))
        }
        _ => {
            let Explanation { reason, message } = plan.error.clone().unwrap_or_default();
            let failure = Failure::new(
                Exit::PlanFailed,
                format!("plan {short} failed ({reason}): {}", in_plugin_words(&message)),
            );
            Err(failure.next("For its history:", command(&["plan", short])))
        }
    }
}

struct View {
    screen: Screen,
    /// `None` where changes are printed as lines.
    live: Option<Canvas>,
    last: Plan,
    outage: Option<String>,
    ticks: usize,
}

impl View {
    /// With `shared`, other output goes to the same terminal and would be drawn over.
    fn new(screen: Screen, shared: bool) -> Self {
        let live = (screen.is_live() && !shared).then(|| Canvas::on(screen.clone()));
        Self { screen, live, last: Plan::default(), outage: None, ticks: 0 }
    }

    fn show(&mut self, plan: &Plan) {
        // The same conversion fails again when the watch ends, and is reported there.
        let Ok(plan) = encode::escaped(plan) else { return };
        let back = self.outage.take().map(|_| "Reconnected.".to_owned());
        if self.live.is_none() {
            back.into_iter().chain(changes(&self.last, &plan)).for_each(|line| self.screen.say(&line));
        }
        self.last = plan;
    }

    fn outage(&mut self, failure: &Failure) {
        let line = format!("Reconnecting: {}", encode::printable(&failure.message));
        if self.live.is_none() && self.outage.is_none() {
            self.screen.say(&line);
        }
        self.outage = Some(line);
    }

    fn tick(&mut self) {
        let Some(canvas) = &mut self.live else { return };
        self.ticks = self.ticks.wrapping_add(1);
        let spinner =
            self.screen.symbol("⠋⠙⠸⠴⠦⠇", "|/-\\").chars().cycle().nth(self.ticks % 12).unwrap_or(' ');
        let status = self.outage.as_deref().unwrap_or("Ctrl-C stops watching, not the plan.");
        let style = if self.outage.is_some() { Style::new().yellow() } else { Style::new().dim() };
        let status = self.screen.paint(&self.screen.wrap(&format!("{spinner} "), status), style);
        let height = usize::from(self.screen.term.size().0).saturating_sub(status.lines().count());
        canvas.draw(&format!("{}\n\n{status}", frame(&self.screen, &self.last, height)));
    }

    /// Leaves the last state on the terminal, with every claim.
    fn finish(self) {
        let Some(mut canvas) = self.live else { return };
        canvas.draw("");
        self.screen.say(&format!("{}\n", frame(&self.screen, &self.last, usize::MAX)));
    }
}

/// The plan in at most `height` lines if it can be: what scrolls away cannot be redrawn.
fn frame(screen: &Screen, plan: &Plan, height: usize) -> String {
    let steps = plan.steps.iter().map(|step| describe::step(screen, step)).collect::<Vec<_>>().join("\n");
    let waiting = plan.waiting.as_ref().map(|waiting| {
        let since = units::between(waiting.since, None);
        screen.wrap("", &format!("Waiting for {since} ({}): {}", waiting.reason, waiting.message))
    });
    let below = describe::paragraphs([steps, waiting.unwrap_or_default()]);

    let room = height.saturating_sub(below.lines().count() + 6).max(1);
    let mut shown: Vec<_> = plan.claims.iter().collect();
    let mut rest = String::new();
    if shown.len() > room {
        shown.sort_by_key(|claim| claim.state() == ClaimState::Done);
        let hidden = shown.split_off(room);
        let done = hidden.iter().filter(|claim| claim.state() == ClaimState::Done).count();
        rest = format!("\nand {} more, {done} of them done", hidden.len());
    }
    describe::paragraphs([describe::claims(screen, plan, &shown) + &rest, below])
}

fn changes(before: &Plan, now: &Plan) -> Vec<String> {
    let mut lines = Vec::new();
    for claim in &now.claims {
        let earlier = before.claims.iter().find(|earlier| earlier.name == claim.name);
        if earlier.map_or(ClaimState::Pending, |earlier| earlier.state()) != claim.state() {
            let (state, capacity) = (describe::claim_state(claim), units::size(claim.capacity_bytes));
            lines.push(format!("Claim {}: {state} (capacity {capacity})", claim.name));
        }
    }
    for (index, step) in now.steps.iter().enumerate() {
        if before.steps.get(index).map_or(StepState::Pending, |earlier| earlier.state()) != step.state() {
            lines.push(format!("Step {}: {}", describe::step_state(step), step.description));
        }
    }
    let wait =
        |plan: &Plan| plan.waiting.as_ref().map(|it| format!("Waiting ({}): {}", it.reason, it.message));
    lines.extend(wait(now).filter(|line| Some(line) != wait(before).as_ref()));
    lines
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::proto::PlanClaim;

    #[test]
    fn a_frame_too_tall_for_the_terminal_keeps_the_unfinished_claims() {
        let claim = |ordinal| {
            let state = if ordinal == 99 { ClaimState::GrowingDisk } else { ClaimState::Done };
            PlanClaim { name: format!("data-{ordinal}"), state: state.into(), ..Default::default() }
        };
        let plan = Plan { claims: (0..100).map(claim).collect(), ..Default::default() };
        let text = frame(&Screen::stdout(), &plan, 24);
        assert!(text.lines().count() < 23, "{text}");
        assert!(text.contains("data-99") && text.ends_with("and 82 more, 82 of them done"), "{text}");
    }
}
