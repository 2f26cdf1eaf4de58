//! `cargo benchmark [--runs N] [PART…]`: Headroom beside its baselines, on the release build and
//! with durable commits. docs/performance.md explains the figures.

mod baselines;
mod ebs;
mod fleet;
mod meter;
mod policies;
mod processor;
mod queue;
mod reads;
mod report;
mod runs;
mod scale;
mod webhook;

use std::{process::ExitCode, sync::Arc};

use futures::{StreamExt, stream};
use sandbox::{Options, Sandbox};

const HEADROOM: &str = env!("CARGO_BIN_EXE_headroom");
const PARTS: [&str; 10] =
    ["small", "runbook", "large", "urgent", "scale", "policies", "get", "queue", "webhook", "ebs"];
/// Callers, and the floor's clusters in flight. It equals the default of `--workers`.
const CONCURRENCY: usize = 32;

#[tokio::main]
async fn main() -> ExitCode {
    let (mut runs, mut parts) = (3, Vec::new());
    let mut args = std::env::args().skip(1);
    while let Some(arg) = args.next() {
        match (arg.as_str(), PARTS.iter().find(|part| **part == arg)) {
            ("--runs", _) => runs = args.next().and_then(|count| count.parse().ok()).unwrap_or(0),
            (_, Some(part)) => parts.push(*part),
            _ => runs = 0,
        }
    }
    if runs == 0 {
        eprintln!("usage: cargo benchmark [--runs N] [{}]", PARTS.join("] ["));
        return ExitCode::FAILURE;
    }

    let mut report = report::Report::default();
    let parts = if parts.is_empty() { PARTS.to_vec() } else { parts };
    let with_policies = parts.contains(&"policies");
    for &part in &parts {
        match part {
            "small" => fleet::small(&mut report, runs).await,
            "runbook" => fleet::runbook(&mut report, runs).await,
            "large" => fleet::large(&mut report, runs, parts.contains(&"urgent")).await,
            "scale" => scale::run(&mut report, runs, with_policies).await,
            // Each pair shares one fleet, which takes minutes to make.
            "urgent" if parts.contains(&"large") => {}
            "urgent" => fleet::urgent_alone(&mut report).await,
            "policies" if parts.contains(&"scale") => {}
            "policies" => scale::policies_alone(&mut report, runs).await,
            "get" => reads::get_plan(&mut report, runs).await,
            "queue" => queue::run(&mut report, runs).await,
            "webhook" => webhook::run(&mut report).await,
            _ => ebs::run(&mut report).await,
        }
    }
    println!("\nMedians of {runs} runs unless noted, with the range in brackets:\n\n{report}");
    ExitCode::SUCCESS
}

async fn durable(options: Options) -> Arc<Sandbox> {
    Sandbox::start(Options { durable: true, audit: false, ..options }).await
}

async fn for_each<T, F: Future<Output = ()>>(items: impl IntoIterator<Item = T>, work: impl FnMut(T) -> F) {
    stream::iter(items).for_each_concurrent(CONCURRENCY, work).await;
}
