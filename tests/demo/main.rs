//! `cargo demo`: the real service at work in the sandbox.
//!
//! Each part is a file. It seeds what it needs, tells its story, and asserts what it then reads
//! back from Kubernetes, so the demo exits with 0 only if the story was true.

mod crash;
mod ebs;
mod fleet;
mod growth;
mod helm;
mod operators;
mod stage;

use std::{io::IsTerminal, process::ExitCode};

use stage::Stage;

#[tokio::main]
async fn main() -> ExitCode {
    let stage = match Stage::set_up().await {
        Ok(stage) => stage,
        Err(error) => {
            eprintln!("The sandbox did not start: {error:#}");
            return ExitCode::FAILURE;
        }
    };

    growth::seed(&stage).await;
    let ((), operated) = tokio::join!(fleet::seed(&stage), operators::seed(&stage));
    fleet::show(&stage).await;
    crash::play(&stage).await;
    operators::play(&stage, &operated).await;
    helm::play(&stage).await;
    ebs::play(&stage).await;
    growth::play(&stage).await;

    if std::io::stdin().is_terminal() && std::io::stdout().is_terminal() {
        stage.stay_up().await;
    }
    ExitCode::SUCCESS
}
