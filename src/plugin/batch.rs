//! `kubectl headroom batch`.

use std::time::Duration;

use console::Style;
use tokio::time::{sleep, timeout};

use super::{
    args::Output,
    batch_view, encode,
    failure::{Exit, Failure},
    fleet_args::{BatchCommand, Stop},
    screen::{Canvas, Screen},
    session::{Session, unless_interrupted},
    shell,
    units::{self, short_id},
};
use crate::proto::{
    Batch, BatchState, BatchVolumeState, CancelBatchRequest, CreateBatchResponse, GetBatchRequest,
    ListBatchVolumesRequest, ListBatchesRequest, ListBatchesResponse, PauseBatchRequest, ResumeBatchRequest,
    WatchBatchRequest,
};

pub async fn run(session: &mut Session, command: BatchCommand) -> Result<(), Failure> {
    let client = &mut session.client;
    let steered = match command {
        BatchCommand::List { all_namespaces, limit } => return list(session, all_namespaces, limit).await,
        BatchCommand::Status { id, watch: true, timeout } => return follow(session, &id, timeout).await,
        BatchCommand::Status { id, .. } => {
            let whole = fetch(session, &id).await?;
            if session.output.is_for_programs() {
                return print_for_programs(session, &whole);
            }
            let (screen, shown) = (Screen::stdout(), encode::escaped(&whole)?);
            return screen.result(&batch_view::whole(
                &screen,
                &shown.batch.unwrap_or_default(),
                &shown.volumes,
            ));
        }
        BatchCommand::Pause(Stop { id, reason }) => {
            let request = PauseBatchRequest { id, reason: reason.unwrap_or_default() };
            client.call(request, async |stub, request| stub.pause_batch(request).await).await?.batch
        }
        BatchCommand::Resume { id } => {
            client
                .call(ResumeBatchRequest { id }, async |stub, request| stub.resume_batch(request).await)
                .await?
                .batch
        }
        BatchCommand::Cancel(Stop { id, reason }) => {
            let request = CancelBatchRequest { id, reason: reason.unwrap_or_default() };
            client.call(request, async |stub, request| stub.cancel_batch(request).await).await?.batch
        }
    };
    if session.output.is_for_programs() {
        return print_for_programs(session, &CreateBatchResponse { batch: steered, volumes: Vec::new() });
    }
    Screen::stdout().result(&summary(&encode::escaped(&steered.unwrap_or_default())?))
}

fn summary(batch: &Batch) -> String {
    format!("Batch {}: {}, {}.", short_id(&batch.id), batch_view::state(batch), batch_view::progress(batch))
}

/// Prints `{"batch": ..., "volumes": ...}` or the id, and for people nothing.
pub fn print_for_programs(session: &Session, whole: &CreateBatchResponse) -> Result<(), Failure> {
    let text = match (session.output, &whole.batch) {
        (Output::Json | Output::Yaml, _) => encode::document(whole, session.output)?,
        (Output::Name, Some(batch)) if !batch.id.is_empty() => encode::printable(&batch.id),
        _ => return Ok(()),
    };
    Screen::stdout().result(&text)
}

async fn fetch(session: &mut Session, id: &str) -> Result<CreateBatchResponse, Failure> {
    let request = GetBatchRequest { id: id.into() };
    let batch =
        session.client.call(request, async |stub, request| stub.get_batch(request).await).await?.batch;
    let mut request = ListBatchVolumesRequest {
        id: id.into(),
        page_size: session.target.chunk_size.into(),
        page_token: String::new(),
    };
    let mut volumes = Vec::new();
    loop {
        let page = session
            .client
            .call(request.clone(), async |stub, request| stub.list_batch_volumes(request).await)
            .await?;
        volumes.extend(page.volumes);
        if page.next_page_token.is_empty() {
            return Ok(CreateBatchResponse { batch, volumes });
        }
        request.page_token = page.next_page_token;
    }
}

async fn list(session: &mut Session, all_namespaces: bool, limit: usize) -> Result<(), Failure> {
    let limit = if limit == 0 { usize::MAX } else { limit };
    let mut request = ListBatchesRequest { namespace: session.scope(all_namespaces), ..Default::default() };
    let mut listing = ListBatchesResponse::default();
    loop {
        request.page_size = u16::try_from(limit - listing.batches.len())
            .unwrap_or(u16::MAX)
            .min(session.target.chunk_size)
            .into();
        let page = session
            .client
            .call(request.clone(), async |stub, request| stub.list_batches(request).await)
            .await?;
        listing.batches.extend(page.batches);
        (listing.next_page_token, request.page_token) = (page.next_page_token.clone(), page.next_page_token);
        if request.page_token.is_empty() || listing.batches.len() >= limit {
            break;
        }
    }
    let (out, err, batches) = (Screen::stdout(), Screen::stderr(), encode::escaped(&listing)?.batches);
    match session.output {
        Output::Json | Output::Yaml => out.result(&encode::document(&listing, session.output)?)?,
        _ if batches.is_empty() => err.say(&format!("No batches found{}.", session.in_scope(all_namespaces))),
        Output::Name => {
            out.result(&Vec::from_iter(batches.iter().map(|batch| batch.id.as_str())).join("\n"))?
        }
        Output::Table | Output::Wide => out.result(&batch_view::table(&out, &batches))?,
    }
    if !listing.next_page_token.is_empty() {
        err.say(&format!("Stopped at {}; --limit 0 lists all.", batches.len()));
    }
    Ok(())
}

/// Watches until the batch ends or pauses itself, and succeeds only if the batch does.
pub async fn follow(session: &mut Session, id: &str, limit: Option<Duration>) -> Result<(), Failure> {
    let (screen, limit) = (session.progress_screen(), limit.unwrap_or(Duration::MAX));
    let target = session.target.clone();
    let command = |verb: &str, flags: &[&str]| {
        [shell::plugin(&target, &[&["batch", verb, short_id(id)], flags].concat())]
    };
    let stopped = match unless_interrupted(timeout(limit, watch(session, id, &screen))).await {
        Some(Ok(outcome)) => outcome.map(|()| None)?,
        Some(Err(_)) => Some(Failure::new(
            Exit::TimedOut,
            format!("Stopped watching after {}.", humantime::format_duration(limit)),
        )),
        None => Some(Failure::new(Exit::Interrupted, "Stopped watching.")),
    };
    if let Some(failure) = stopped {
        return Err(failure.next("The batch goes on. To watch it again:", command("status", &["--watch"])));
    }

    let whole = unless_interrupted(fetch(session, id))
        .await
        .ok_or_else(|| Failure::new(Exit::Interrupted, "Stopped."))??;
    print_for_programs(session, &whole)?;
    let CreateBatchResponse { batch, volumes } = encode::escaped(&whole)?;
    let (batch, short) = (batch.unwrap_or_default(), short_id(id));
    let problems =
        batch_view::problems(&screen, volumes.iter().filter(|it| it.state() == BatchVolumeState::Failed));
    if !problems.is_empty() {
        screen.say(&format!("\n{problems}\n"));
    }
    match (batch.state(), batch_view::failure_stop(&batch)) {
        (BatchState::Succeeded, _) => {
            let took = units::between(batch.create_time, batch.finish_time);
            screen.say(&screen.paint(&format!("Batch {short} succeeded in {took}."), Style::new().green()));
            Ok(())
        }
        (BatchState::Cancelled, _) => {
            Err(Failure::new(Exit::PlanCancelled, format!("Batch {short} was cancelled.")))
        }
        (_, Some(stop)) => {
            Err(Failure::new(Exit::PlanFailed, format!("batch {short} is paused: {}", stop.message))
                .next("To go on with the other volumes:", command("resume", &[]))
                .next("To give them up:", command("cancel", &[])))
        }
        _ => Err(Failure::new(Exit::PlanFailed, format!("not every volume of batch {short} succeeded"))
            .next("For each volume:", command("status", &[]))),
    }
}

/// Goes on through outages of any length, once the service has answered.
async fn watch(session: &mut Session, id: &str, screen: &Screen) -> Result<(), Failure> {
    let (mut canvas, mut last) = (screen.is_live().then(|| Canvas::on(screen.clone())), String::new());
    loop {
        let follow = async {
            let request = WatchBatchRequest { id: id.into() };
            let mut stream =
                session.client.call(request, async |stub, request| stub.watch_batch(request).await).await?;
            while let Some(update) = stream.message().await? {
                let batch = encode::escaped(&update.batch.unwrap_or_default())?;
                let line = summary(&batch);
                match &mut canvas {
                    Some(canvas) => canvas.draw(&line),
                    None if line != last => screen.say(&line),
                    None => {}
                }
                last = line;
                if batch.finish_time.is_some() || batch_view::failure_stop(&batch).is_some() {
                    return Ok(());
                }
            }
            Err(Failure::new(Exit::Unreachable, "Headroom closed the stream"))
        };
        match follow.await {
            Err(failure) if failure.exit == Exit::Unreachable && !last.is_empty() => {
                sleep(Duration::from_secs(1)).await
            }
            outcome => return outcome,
        }
    }
}
