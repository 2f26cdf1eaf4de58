//! `kubectl headroom resize`: preview, ask, send, follow.

use std::io::{self, IsTerminal};

use console::Style;
use uuid::Uuid;

use super::{
    Session,
    advice::{self, short},
    args::{Mode, Resize},
    client::present,
    describe, encode,
    failure::{Exit, Failure},
    plans,
    progress::{self, Follow},
    screen::Screen,
    unless_interrupted,
};
use crate::proto::{EbsSettings, Plan, ResizeMode, ResizeVolumeRequest};

pub async fn run(session: &mut Session, args: Resize) -> Result<(), Failure> {
    let asked = request(&session.namespace, &args)?;
    let preview = send(session, asked.clone()).await.map_err(|it| advice::for_resize(session, &args, it))?;
    let shown = encode::harmless(&preview)?;
    let idle = !args.replace && preview.notices.iter().any(|notice| notice.reason == "NOTHING_TO_DO");
    let stops_here = idle || args.dry_run.is_some();
    if stops_here && session.output.is_for_programs() {
        return plans::print_for_programs(&preview, session.output, false);
    }

    // Whoever is asked must see what about, also when the output goes to a file.
    let asks = !stops_here && !args.yes && io::stdin().is_terminal() && io::stderr().is_terminal();
    let screen = if asks && !io::stdout().is_terminal() { Screen::stderr() } else { session.narration() };
    screen.result(&format!("{}\n", describe::preview(&screen, &shown)))?;
    if idle {
        return screen.result("Nothing was changed.");
    }
    if !preview.target_size.is_empty() {
        screen.say(&screen.paint("Growth cannot be undone.", Style::new().bold()));
    }
    if stops_here {
        return screen.result("This was a dry run: nothing was changed.");
    }

    // "+25%" or a pod's name could mean something else by now. Send what was shown.
    let confirmed = Resize { size: Some(preview.target_size.clone()).filter(|it| !it.is_empty()), ..args };
    if asks {
        ask().await?;
    } else if !confirmed.yes {
        let again = advice::resize(session, &Resize { yes: true, ..confirmed });
        let message = "nothing was changed, because there is no terminal to ask on";
        return Err(Failure::new(Exit::Usage, message).next("To go ahead:", [again]));
    }
    let request = ResizeVolumeRequest {
        cluster: preview.cluster.clone(),
        kind: advice::kind(&preview.kind, &preview.group),
        volume: preview.volume.clone(),
        size: preview.target_size.clone(),
        request_id: Uuid::new_v4().to_string(),
        validate_only: false,
        ..asked
    };
    let plan = submit(session, request, &confirmed).await?;

    let (screen, id) = (session.narration(), encode::printable(short(&plan.id)));
    if !confirmed.no_wait {
        screen.say(&format!("\nPlan {id} accepted."));
        let how = Follow { timeout: confirmed.timeout, told: &shown.notices, every_change: false };
        return progress::follow(session, plan, how).await;
    }
    let watch = advice::command(&session.target, &["plan", &id, "--watch"]);
    screen.say(&format!("\nPlan {id} accepted. To follow it:\n  {watch}"));
    if session.output.is_for_programs() {
        plans::print_for_programs(&plan, session.output, false)
    } else {
        Ok(())
    }
}

/// The request for a preview.
fn request(namespace: &str, args: &Resize) -> Result<ResizeVolumeRequest, Failure> {
    let (kind, cluster) = match args.name.split_once('/') {
        None => ("", args.name.as_str()),
        Some((kind, name)) if !kind.is_empty() && !name.is_empty() && !name.contains('/') => (kind, name),
        Some(_) => {
            return Err(Failure::new(Exit::Usage, format!("{} is neither NAME nor KIND/NAME", args.name)));
        }
    };
    let mode = args.mode.map_or(ResizeMode::Unspecified, |mode| match mode {
        Mode::Pvc => ResizeMode::Pvc,
        Mode::Ebs => ResizeMode::Ebs,
        Mode::Auto => ResizeMode::Auto,
    });
    let ebs = EbsSettings {
        volume_type: args.ebs_type.clone().unwrap_or_default(),
        iops: args.ebs_iops.unwrap_or_default(),
        throughput: args.ebs_throughput.unwrap_or_default(),
    };
    Ok(ResizeVolumeRequest {
        namespace: namespace.to_owned(),
        cluster: cluster.to_owned(),
        kind: kind.to_owned(),
        volume: args.volume.clone().unwrap_or_default(),
        size: args.size.clone().unwrap_or_default(),
        mode: mode.into(),
        request_id: Uuid::new_v4().to_string(),
        reason: args.reason.clone().unwrap_or_default(),
        validate_only: true,
        allow_large_growth: args.allow_large_growth,
        claims_only: args.claims_only,
        replace: args.replace,
        override_gitops: args.override_gitops,
        ebs: (ebs != EbsSettings::default()).then_some(ebs),
        ..Default::default()
    })
}

async fn send(session: &mut Session, request: ResizeVolumeRequest) -> Result<Plan, Failure> {
    present(session.client.call(request, async |stub, request| stub.resize_volume(request).await).await?.plan)
}

/// Sends the real request. Without a clear answer it may have been stored all the same.
async fn submit(session: &mut Session, request: ResizeVolumeRequest, args: &Resize) -> Result<Plan, Failure> {
    let look = advice::command(&session.target, &["plans", &request.cluster, "-n", &request.namespace]);
    let outcome = unless_interrupted(send(session, request)).await;
    let outcome =
        outcome.unwrap_or_else(|| Err(Failure::new(Exit::Interrupted, "Stopped waiting for an answer.")));
    outcome.map_err(|failure| match failure.exit {
        Exit::Refused | Exit::Denied => advice::for_resize(session, args, failure),
        _ => failure.next("The resize may have been accepted. To find out:", [look]),
    })
}

async fn ask() -> Result<(), Failure> {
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
