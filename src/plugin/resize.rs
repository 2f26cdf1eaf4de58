//! `kubectl headroom resize`: preview, ask, send, follow.

use std::io::{self, IsTerminal};

use console::Style;

use super::{
    advice,
    args::Resize,
    client::has_ended,
    describe, encode,
    failure::{Exit, Failure},
    name::{self, Name},
    output,
    progress::{self, Follow},
    request,
    screen::Screen,
    session::{Session, unless_interrupted},
    shell,
    units::short_id,
};
use crate::proto::{Explanation, Plan, ResizeVolumeRequest};

pub async fn run(session: &mut Session, mut args: Resize) -> Result<(), Failure> {
    (args.name, args.size) = name::with_size(&args.words, args.needs_no_size())?;
    let preview = dry_run(session, &args).await?;
    let shown = encode::escaped(&preview)?;
    let nothing_to_do = preview.notices.iter().any(|notice| notice.reason == "NOTHING_TO_DO");
    let is_idle = nothing_to_do && !args.replace;
    let stops_here = is_idle || args.is_dry_run();
    if stops_here && session.output.is_for_programs() {
        return output::print_plan(&preview, session.output, false);
    }
    if !stops_here && !nothing_to_do && has_ended(&preview) {
        // Only a repeated --request-id leads to a plan that has ended, so there is nothing to confirm.
        return submit(session, &args, &preview, &[]).await;
    }

    // Whoever is asked must see what about, also when the output goes to a file.
    let asks = !stops_here && !args.yes && io::stdin().is_terminal() && io::stderr().is_terminal();
    let screen =
        if asks && !io::stdout().is_terminal() { Screen::stderr() } else { session.progress_screen() };
    screen.result(&format!("{}\n", describe::preview(&screen, &shown)))?;
    if is_idle {
        return screen.result("Nothing was changed.");
    }
    if !preview.target_size.is_empty() {
        screen.say(&screen.paint("Growth cannot be undone.", Style::new().bold()));
    }
    if stops_here {
        return screen.result("This was a dry run: nothing was changed.");
    }

    // "+25%" could mean another size by now, so the size that was shown is sent. With --request-id
    // the request must stay as it was typed, or the service would not recognise its repeat.
    if args.request_id.is_none() {
        args.size = Some(preview.target_size.clone()).filter(|size| !size.is_empty());
    }
    if asks {
        ask().await?;
        if args.request_id.is_some() && dry_run(session, &args).await?.target_bytes != preview.target_bytes {
            let message = "nothing was changed, because the volume has grown since the plan was shown";
            return Err(Failure::new(Exit::Refused, message));
        }
    } else if !args.yes {
        let again = shell::resize(&session.target, &session.namespace, &Resize { yes: true, ..args });
        let message = "nothing was changed, because there is no terminal to ask on";
        return Err(Failure::new(Exit::Usage, message).next("To go ahead:", [again]));
    }
    submit(session, &args, &preview, &shown.notices).await
}

async fn dry_run(session: &mut Session, args: &Resize) -> Result<Plan, Failure> {
    let request = request::dry_run(&session.namespace, args);
    match session.client.resize(request).await {
        // An older service ignores the field, and would grow every replica.
        Ok(plan) if args.claim.is_some() && plan.claim.is_empty() && plan.claims.len() > 1 => {
            Err(Failure::new(Exit::Refused, "this Headroom is too old to grow one claim alone; upgrade it"))
        }
        Ok(plan) if args.attributes_class.is_some() && plan.attributes_class.is_empty() => Err(Failure::new(
            Exit::Refused,
            "this Headroom is too old to set a VolumeAttributesClass; upgrade it",
        )),
        Ok(plan) => Ok(plan),
        Err(failure) => Err(advice::for_resize(session, args, failure).await),
    }
}

/// Sends the real request and follows its plan.
async fn submit(
    session: &mut Session,
    args: &Resize,
    preview: &Plan,
    notices_shown: &[Explanation],
) -> Result<(), Failure> {
    let mut request =
        ResizeVolumeRequest { validate_only: false, ..request::dry_run(&session.namespace, args) };
    if args.request_id.is_none() {
        // A pod's name, too, could lead somewhere else by now.
        let Name { kind, name } = Name::exact(&preview.kind, &preview.group, &preview.cluster);
        (request.kind, request.cluster, request.volume) = (kind, name, preview.volume.clone());
    }
    let outcome = unless_interrupted(session.client.resize(request)).await;
    let plan = match outcome
        .unwrap_or_else(|| Err(Failure::new(Exit::Interrupted, "Stopped waiting for an answer.")))
    {
        Ok(plan) => plan,
        Err(failure) if matches!(failure.exit, Exit::Refused | Exit::Denied) => {
            return Err(advice::for_resize(session, args, failure).await);
        }
        Err(failure) => {
            let look = shell::plugin(&session.target, &["plans", &preview.cluster, "-n", &session.namespace]);
            return Err(failure.next("The resize may have been accepted. To find out:", [look]));
        }
    };

    let (screen, id) = (session.progress_screen(), encode::printable(short_id(&plan.id)));
    // A new plan is younger than its own preview.
    let accepted = match plan.create_time == preview.create_time {
        true => format!("\nPlan {id} was accepted earlier, so no new plan was made."),
        false => format!("\nPlan {id} accepted."),
    };
    if !args.no_wait {
        screen.say(&accepted);
        let how = Follow { timeout: args.timeout, notices_shown, every_change: false };
        return progress::follow(session, plan, how).await;
    }
    let watch = shell::plugin(&session.target, &["plan", &id, "--watch"]);
    screen.say(&format!("{accepted} To follow it:\n  {watch}"));
    if session.output.is_for_programs() { output::print_plan(&plan, session.output, false) } else { Ok(()) }
}

pub async fn ask() -> Result<(), Failure> {
    let screen = Screen::stderr();
    let asked = screen.term.write_str("Go ahead? [y/N] ");
    asked.map_err(|error| Failure::caused(Exit::Error, "cannot ask", &error))?;
    let line = tokio::task::spawn_blocking(|| io::stdin().lines().next()?.ok());
    let exit = match unless_interrupted(line).await {
        Some(Ok(Some(line))) if matches!(line.trim().to_lowercase().as_str(), "y" | "yes") => return Ok(()),
        Some(Ok(Some(_))) => return Err(Failure::new(Exit::Declined, "Nothing was changed.")),
        Some(_) => Exit::Declined,
        None => Exit::Interrupted,
    };
    screen.say("");
    Err(Failure::new(exit, "Nothing was changed."))
}
