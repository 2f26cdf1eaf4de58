//! Records a clean resize, then repeats it once for each of its writes and each fault.

mod cell;
mod invariants;
mod run;
mod stage;
mod state;

use std::{panic::AssertUnwindSafe, sync::Arc};

use futures::{FutureExt, StreamExt, future::join_all, stream};
use sandbox::{Options, Sandbox, operators::Operator};
use serde_json::Value;

use self::{cell::Cell, stage::Story};

/// Runs mostly wait, so many go at once.
const AT_ONCE: usize = 16;
/// How often a run is repeated when timing keeps it from making the write that is to be hit.
const ATTEMPTS: usize = 6;

macro_rules! stories {
    ($($name:ident: $story:expr,)*) => {
        const STORIES: &[Story] = &[$($story),*];

        mod whole {
            use super::*;
            $(
                #[tokio::test]
                #[ignore = "takes minutes"]
                async fn $name() {
                    survives_every_fault($story).await;
                }
            )*
        }
    };
}

stories! {
    statefulset: Story::StatefulSet,
    deleting_claims: Story::DeletingClaims,
    two_volumes: Story::TwoVolumes,
    ebs_expandable: Story::Ebs { expandable: true },
    ebs_fixed: Story::Ebs { expandable: false },
    zalando: Story::Operated(Operator::Zalando),
    rabbitmq: Story::Operated(Operator::RabbitMq),
    prometheus: Story::Operated(Operator::Prometheus),
    awx: Story::Operated(Operator::Awx),
}

#[tokio::test]
async fn a_seeded_sample_of_every_scenario_ends_as_its_clean_run_does() {
    let seed = std::env::var("FAULTS_SEED").map_or(1, |seed| seed.parse().expect("FAULTS_SEED is a number"));
    let sandbox = &Sandbox::shared().await;
    let failures = join_all(STORIES.iter().zip(0..).map(|(&story, offset)| async move {
        let clean = run::clean(sandbox, story).await;
        let mut cells = cell::derive(&[clean.writes]);
        cells.retain(Cell::is_certain);
        fastrand::Rng::with_seed(seed * 100 + offset).shuffle(&mut cells);
        try_all(sandbox, story, &cells[..2], &clean.state).await
    }))
    .await
    .concat();
    assert!(failures.is_empty(), "with FAULTS_SEED={seed}: {failures:#?}");
}

async fn survives_every_fault(story: Story) {
    let sandbox = Sandbox::start(Options { audit: false, ..Options::default() }).await;
    let recordings = join_all([(); 3].map(|()| run::clean(&sandbox, story))).await;
    let (states, writes): (Vec<_>, Vec<_>) = recordings.into_iter().map(|it| (it.state, it.writes)).unzip();
    for state in &states {
        assert_eq!(state::differences(&states[0], state), [""; 0], "two clean runs differ");
    }

    let mut cells = cell::derive(&writes);
    let only = std::env::var("FAULTS_ONLY").unwrap_or_default();
    cells.retain(|cell| cell.to_string().contains(&only));
    assert!(!cells.is_empty(), "FAULTS_ONLY={only} matches no run");
    let failures = try_all(&sandbox, story, &cells, &states[0]).await;
    let writes = cells.chunk_by(|a, b| a.target == b.target).count();
    println!("{story:?}: {writes} writes, {} runs, {} failed", cells.len(), failures.len());
    assert!(failures.is_empty(), "{failures:#?}");
}

/// Returns the runs that failed. Each has printed why.
async fn try_all(sandbox: &Arc<Sandbox>, story: Story, cells: &[Cell], expected: &Value) -> Vec<String> {
    let runs = stream::iter(cells).map(|cell| async move {
        let attempts = async {
            for attempt in 1..=ATTEMPTS {
                if run::faulty(sandbox, story, cell, expected).await {
                    return attempt;
                }
            }
            panic!("the fault never fired");
        };
        let (result, name) = (AssertUnwindSafe(attempts).catch_unwind().await, format!("{story:?}: {cell}"));
        match result {
            Ok(attempt) => println!("ok, fired in attempt {attempt}: {name}"),
            Err(_) => println!("FAILED: {name}"),
        }
        result.is_err().then_some(name)
    });
    runs.buffer_unordered(AT_ONCE).filter_map(std::future::ready).collect().await
}
