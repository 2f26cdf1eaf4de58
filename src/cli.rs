//! The command line of `headroom`.

use std::process::ExitCode;

use anyhow::Context;
use clap::Parser;

use crate::{admin, backtest, growth, serve, setup};

/// Grows the volumes of stateful workloads on Kubernetes
#[derive(Parser)]
#[command(name = "headroom", version)]
enum Command {
    /// Serve the gRPC API and carry out plans
    Serve(Box<serve::Flags>),
    /// Show what a growth policy would have done with past use
    Backtest(Box<backtest::Backtest>),
    /// Rescue a plan through the database
    Admin(admin::Admin),
    /// Print manifests for growth policies
    #[command(subcommand)]
    Policies(growth::PoliciesCommand),
    /// Make the password and certificates that the chart is missing; its Job runs this
    Setup(setup::Setup),
}

/// Runs `headroom` with the process's arguments.
pub fn server_main() -> ExitCode {
    let command = Command::parse();
    #[allow(
        deprecated,
        reason = "the AWS SDK and kube must share one provider, and ring needs no C++ toolchain"
    )]
    rustls::crypto::ring::default_provider().install_default().ok();
    let result =
        tokio::runtime::Runtime::new().context("cannot start the runtime").and_then(
            |runtime| match command {
                Command::Serve(flags) => runtime.block_on(serve::run(*flags)),
                Command::Backtest(args) => runtime.block_on(backtest::run(*args)),
                Command::Admin(admin) => runtime.block_on(admin::run(admin)),
                Command::Policies(command) => runtime.block_on(command.run()),
                Command::Setup(args) => runtime.block_on(setup::run(args)),
            },
        );
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
