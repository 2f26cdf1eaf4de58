//! As many of the matrix's runs as fit into `FAULTS_SECONDS`, in an order that `FAULTS_SEED` decides.

use std::{
    collections::VecDeque,
    sync::Arc,
    time::{Duration, Instant},
};

use futures::{StreamExt, future::join_all, stream};
use sandbox::{Options, Sandbox};

use super::{
    AT_ONCE, Ending, STORIES,
    cell::{self, Cell},
    run::{self, Recording},
    try_one,
};

/// However little time there is, each scenario gets this many runs.
const AT_LEAST: usize = 2;
/// Every run leaves a namespace and a database behind, so a sandbox serves only this many.
const RUNS_PER_SANDBOX: usize = 144;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name)
        .map_or(default, |text| text.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}

async fn record(sandbox: &Arc<Sandbox>) -> Vec<Recording> {
    join_all(STORIES.iter().map(|&story| run::clean(sandbox, story))).await
}

/// Every run, as the index of its scenario and its cell. The scenarios take turns.
fn shuffle(recordings: &[Recording], seed: u64) -> VecDeque<(usize, Cell)> {
    let (mut random, mut ranked) = (fastrand::Rng::with_seed(seed), Vec::new());
    for (story, recording) in recordings.iter().enumerate() {
        let mut cells = cell::derive(STORIES[story], std::slice::from_ref(&recording.writes));
        random.shuffle(&mut cells);
        let first: Vec<_> = cells.extract_if(.., |cell| cell.is_certain()).take(AT_LEAST).collect();
        ranked.extend(first.into_iter().chain(cells).enumerate().map(|(turn, cell)| (turn, story, cell)));
    }
    ranked.sort_by_key(|&(turn, story, _)| (turn, story));
    ranked.into_iter().map(|(_, story, cell)| (story, cell)).collect()
}

#[tokio::test]
async fn every_run_that_there_is_time_for_ends_as_its_clean_run_does() {
    let (seed, seconds) = (setting("FAULTS_SEED", 1), setting("FAULTS_SECONDS", 30));
    let (started, budget) = (Instant::now(), Duration::from_secs(seconds));
    let mut sandbox = Sandbox::shared().await;
    let mut recordings = record(&sandbox).await;
    let mut left = shuffle(&recordings, seed);
    let (all, mut endings) = (left.len(), Vec::new());
    let may_start = |number: usize| number < AT_LEAST * STORIES.len() || started.elapsed() < budget;
    loop {
        let batch = left.drain(..left.len().min(RUNS_PER_SANDBOX)).zip(endings.len()..);
        let (on, clean) = (&sandbox, &recordings);
        let runs = stream::iter(batch.take_while(|&(_, number)| may_start(number)));
        let runs = runs.map(|((story, cell), _)| async move {
            let (name, ending) = try_one(on, STORIES[story], &cell, &clean[story].state).await;
            // One recording can hold a write that only its own timing caused.
            (name, if ending == Ending::NeverFired && cell.is_certain() { Ending::Failed } else { ending })
        });
        endings.extend(runs.buffer_unordered(AT_ONCE).collect::<Vec<_>>().await);
        if left.is_empty() || !may_start(endings.len()) {
            break;
        }
        sandbox = Sandbox::start(Options { audit: false, ..Options::default() }).await;
        recordings = record(&sandbox).await;
    }

    let named = |wanted| Vec::from_iter(endings.iter().filter(|(_, it)| *it == wanted).map(|(name, _)| name));
    let [passed, failed, never_fired] = [Ending::Passed, Ending::Failed, Ending::NeverFired].map(named);
    println!(
        "FAULTS_SEED={seed} FAULTS_SECONDS={seconds}: of {all} runs, {} passed, {} failed and {} never fired, in {:.0?}",
        passed.len(),
        failed.len(),
        never_fired.len(),
        started.elapsed()
    );
    assert!(failed.is_empty(), "with FAULTS_SEED={seed}: {failed:#?}");
}
