//! `kubectl headroom resize` with a selection in place of a name: preview, ask once, store, follow.

use std::{
    io::{self, IsTerminal},
    time::Duration,
};

use console::Style;

use super::{
    args::Resize,
    batch, batch_view, encode,
    failure::{Exit, Failure},
    request,
    resize::ask,
    screen::Screen,
    session::{Session, unless_interrupted},
    shell,
    units::short_id,
};
use crate::proto::{CreateBatchRequest, CreateBatchResponse};

/// The service tries every volume of a large batch before it answers.
const LEAST_PATIENCE: Duration = Duration::from_secs(600);

pub async fn run(session: &mut Session, args: Resize) -> Result<(), Failure> {
    let mut request = as_request(session, &args)?;
    let preview = create(session, &request).await?;
    let shown = encode::escaped(&preview)?;
    let batch = shown.batch.clone().unwrap_or_default();
    let counts = batch.counts.unwrap_or_default();
    if !batch.id.is_empty() && !args.is_dry_run() {
        let said = format!("Batch {} was accepted earlier, so no new one was made.", short_id(&batch.id));
        return go_on(session, &args, preview, &said).await;
    }

    let stops_here = args.is_dry_run() || counts.queued == 0;
    let asks = !stops_here && !args.yes && io::stdin().is_terminal() && io::stderr().is_terminal();
    let screen =
        if asks && !io::stdout().is_terminal() { Screen::stderr() } else { session.progress_screen() };
    screen.result(&format!("{}\n", batch_view::whole(&screen, &batch, &shown.volumes)))?;
    if stops_here {
        batch::print_for_programs(session, &preview)?;
        return match counts {
            _ if counts.queued + counts.unchanged == 0 && batch.id.is_empty() => {
                Err(Failure::new(Exit::Refused, "nothing was changed, because every volume is refused"))
            }
            _ if args.is_dry_run() => screen.result("This was a dry run: nothing was changed."),
            _ => screen.result("Nothing was changed."),
        };
    }
    let order = format!("One volume goes first, and then up to {} at a time.", batch.max_concurrent);
    let warning = if request.size.is_empty() { "" } else { " Growth cannot be undone." };
    screen.say(&screen.paint(&screen.wrap("", &format!("{order}{warning}")), Style::new().bold()));
    if asks {
        ask().await?;
    } else if !args.yes {
        return Err(Failure::new(
            Exit::Usage,
            "nothing was changed, because there is no terminal to ask on; add --yes to go ahead",
        ));
    }

    (request.validate_only, request.digest) = (false, batch.digest);
    let stored = unless_interrupted(create(session, &request)).await;
    match stored.unwrap_or_else(|| Err(Failure::new(Exit::Interrupted, "Stopped waiting for an answer."))) {
        Ok(stored) => {
            let id = encode::printable(stored.batch.as_ref().map_or("", |batch| short_id(&batch.id)));
            go_on(session, &args, stored, &format!("\nBatch {id} accepted.")).await
        }
        Err(failure) if matches!(failure.exit, Exit::Refused | Exit::Denied) => Err(failure),
        Err(failure) => {
            let look = shell::plugin(&session.target, &["batch", "list", "-A"]);
            Err(failure.next("The batch may have been accepted. To find out:", [look]))
        }
    }
}

async fn go_on(
    session: &mut Session,
    args: &Resize,
    stored: CreateBatchResponse,
    said: &str,
) -> Result<(), Failure> {
    let (screen, id) =
        (session.progress_screen(), stored.batch.as_ref().map(|batch| batch.id.clone()).unwrap_or_default());
    if args.no_wait {
        screen.say(&format!(
            "{said} To follow it:\n  {}",
            shell::plugin(&session.target, &["batch", "status", short_id(&id), "--watch"])
        ));
        return batch::print_for_programs(session, &stored);
    }
    screen.say(said);
    batch::follow(session, &id, args.timeout).await
}

async fn create(session: &mut Session, request: &CreateBatchRequest) -> Result<CreateBatchResponse, Failure> {
    // Only a service that has answered is given that long.
    session.client.version().await?;
    let rpc = async |stub: &mut super::client::Stub, request| stub.create_batch(request).await;
    session.client.call_within(session.target.request_timeout.max(LEAST_PATIENCE), request.clone(), rpc).await
}

fn as_request(session: &Session, args: &Resize) -> Result<CreateBatchRequest, Failure> {
    let usage = |message: &str| Err(Failure::new(Exit::Usage, message));
    let size = match args.words.as_slice() {
        [] => String::new(),
        [size] if size.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) => size.clone(),
        _ => {
            return usage(
                "give either a name, or -A, -l, --storage-class, --min-used or --all with just a size",
            );
        }
    };
    let one = request::dry_run("", args);
    if one.replace || one.override_gitops || one.override_source || one.ebs.is_some() || !one.claim.is_empty()
    {
        return usage(
            "--replace, --claim, the overrides and the EBS settings are for one volume, so give its name",
        );
    }
    let it = &args.selection;
    if !it.all
        && it.selector.is_none()
        && it.storage_class.is_none()
        && it.min_used.is_none()
        && args.volume.is_none()
    {
        return usage(
            "say which volumes with -l, --storage-class or --min-used, or take every one with --all",
        );
    }
    Ok(CreateBatchRequest {
        namespace: session.scope(it.all_namespaces),
        label_selector: it.selector.clone().unwrap_or_default(),
        storage_class: it.storage_class.clone().unwrap_or_default(),
        min_used_percent: it.min_used.unwrap_or_default(),
        volume: one.volume,
        all: it.all,
        size,
        attributes_class: one.attributes_class,
        mode: one.mode,
        request_id: one.request_id,
        reason: one.reason,
        validate_only: true,
        allow_large_growth: one.allow_large_growth,
        claims_only: one.claims_only,
        max_concurrent: it.max_concurrent.unwrap_or_default(),
        max_failures: it.max_failures.unwrap_or_default(),
        digest: String::new(),
    })
}
