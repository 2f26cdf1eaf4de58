//! `kubectl headroom`: asks the service and shows its answers. Every decision is the server's.
//!
//! It is built without the `server` feature, so it may use nothing of the crate but `proto`, `size` and `text`.

mod advice;
mod args;
mod argv;
mod batch;
mod batch_view;
mod client;
mod complete;
mod connect;
mod describe;
mod doctor;
mod drift;
mod encode;
mod failure;
mod find_plan;
mod fleet_args;
mod get;
mod growth;
mod helm;
mod list;
mod name;
mod output;
mod plans;
mod progress;
mod report;
mod request;
mod resize;
mod resize_many;
mod screen;
mod session;
mod shell;
mod units;
mod wording;

use std::{env, path::Path, process::ExitCode};

use clap::Parser;

use self::{
    args::{Cli, Command, Output},
    failure::{Exit, Failure},
    screen::Screen,
    session::Session,
};

/// Runs `kubectl-headroom`, or its completion when the program is called `kubectl_complete-headroom`.
pub fn main() -> ExitCode {
    #[expect(deprecated, reason = "kube uses ring, and rustls takes one provider")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let outcome = match tokio::runtime::Builder::new_current_thread().enable_all().build() {
        Ok(runtime) => {
            let outcome = runtime.block_on(start());
            // A prompt may still be reading the terminal, and must not be waited for.
            runtime.shutdown_background();
            outcome
        }
        Err(error) => Err(Failure::caused(Exit::Error, "cannot start", &error)),
    };
    outcome.map_or_else(output::report, |()| ExitCode::SUCCESS)
}

async fn start() -> Result<(), Failure> {
    let mut words = env::args_os();
    let program = words.next().unwrap_or_default();
    if Path::new(&program).file_stem().is_some_and(|name| name == "kubectl_complete-headroom") {
        complete::run(&words.map(|word| word.to_string_lossy().into_owned()).collect::<Vec<_>>()).await;
        return Ok(());
    }

    let Cli { command, target, output } =
        Cli::parse_from([program].into_iter().chain(argv::as_clap_takes(words.collect())));
    if matches!(command, Command::Version { .. }) && !output.is_for_programs() {
        // Before connecting, since it is most wanted when that fails.
        Screen::stdout().result(&format!("Client: {}", env!("CARGO_PKG_VERSION")))?;
    }
    if matches!(command, Command::Version { client: true }) {
        return match output.is_for_programs() {
            true => Err(Failure::new(Exit::Usage, "--client has no other output than the default")),
            false => Ok(()),
        };
    }
    let mut session = Session::open(target, output).await?;
    match command {
        Command::List(args) => get::get(&mut session, args.into()).await,
        Command::Get(args) => get::get(&mut session, args).await,
        Command::Describe(args) => get::describe(&mut session, args).await,
        Command::Drift(args) => drift::run(&mut session, args).await,
        Command::Growth(args) => get::growth(&mut session, args).await,
        Command::Batch(command) => batch::run(&mut session, command).await,
        Command::Doctor(args) => doctor::run(&mut session, args).await,
        Command::Resize(args) if args.selection != Default::default() => {
            resize_many::run(&mut session, *args).await
        }
        Command::Resize(args) => resize::run(&mut session, *args).await,
        Command::Plan(args) => plans::show(&mut session, args).await,
        Command::Plans(args) => plans::list(&mut session, args).await,
        Command::Cancel(args) => plans::cancel(&mut session, args).await,
        Command::Version { .. } => version(&mut session).await,
    }
}

async fn version(session: &mut Session) -> Result<(), Failure> {
    let answer = session.client.version().await?;
    let shown = encode::escaped(&answer)?;
    Screen::stdout().result(&match session.output {
        Output::Json | Output::Yaml => encode::document(&answer, session.output)?,
        Output::Name => shown.version,
        Output::Table | Output::Wide => format!("Server: {} (mode {})", shown.version, shown.resize_mode),
    })
}
