//! What several commands print: a plan for programs, and a failure with the commands to run next.

use std::process::ExitCode;

use console::Style;

use super::{
    args::Output,
    encode::{self, printable},
    failure::{Exit, Failure},
    screen::Screen,
};
use crate::proto::{GetPlanResponse, Plan};

/// Prints `{"plan": ...}`, as every RPC that returns one plan does, or the id.
pub fn print_plan(plan: &Plan, output: Output, one_of_many: bool) -> Result<(), Failure> {
    let text = match output {
        Output::Name => printable(&plan.id),
        _ => encode::document(&GetPlanResponse { plan: Some(plan.clone()) }, output)?,
    };
    let separator = if one_of_many && output == Output::Yaml { "---\n" } else { "" };
    if text.is_empty() { Ok(()) } else { Screen::stdout().result(&format!("{separator}{text}")) }
}

pub fn report(failure: Failure) -> ExitCode {
    let screen = Screen::stderr();
    let label = match (failure.exit, failure.reason()) {
        (
            Exit::Declined
            | Exit::Drifted
            | Exit::Findings
            | Exit::Interrupted
            | Exit::TimedOut
            | Exit::PlanCancelled,
            _,
        ) => String::new(),
        (_, "") => "error: ".to_owned(),
        (_, reason) => format!("error ({}): ", printable(reason)),
    };
    let text = screen.wrap("", &format!("{label}{}", printable(&failure.message)));
    screen.say(&text.replacen(&label, &screen.paint(&label, Style::new().red().bold()), 1));
    print_next(&failure.next);
    ExitCode::from(failure.exit as u8)
}

pub fn print_next(next: &[(String, Vec<String>)]) {
    let screen = Screen::stderr();
    for (lead_in, commands) in next {
        screen.say(&screen.wrap("", &printable(lead_in)));
        // Commands are never wrapped, so that they can be pasted.
        commands.iter().for_each(|command| screen.say(&format!("  {}", printable(command))));
    }
}
