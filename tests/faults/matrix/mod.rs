//! Records a clean resize, then repeats it once for each of its writes and each fault.

mod cell;
mod invariants;
mod run;
mod share;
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
    manifest: Story::Manifest,
    two_volumes: Story::TwoVolumes,
    batch: Story::Batch,
    attributes: Story::Attributes,
    ebs_expandable: Story::Ebs { expandable: true },
    ebs_fixed: Story::Ebs { expandable: false },
    zalando: Story::Operated(Operator::Zalando),
    rabbitmq: Story::Operated(Operator::RabbitMq),
    prometheus: Story::Operated(Operator::Prometheus),
    awx: Story::Operated(Operator::Awx),
}

async fn survives_every_fault(story: Story) {
    let sandbox = Sandbox::start(Options { audit: false, ..Options::default() }).await;
    let recordings = join_all([(); 3].map(|()| run::clean(&sandbox, story))).await;
    let (states, writes): (Vec<_>, Vec<_>) = recordings.into_iter().map(|it| (it.state, it.writes)).unzip();
    for state in &states {
        assert_eq!(state::differences(&states[0], state), [""; 0], "two clean runs differ");
    }

    let mut cells = cell::derive(story, &writes);
    let only = std::env::var("FAULTS_ONLY").unwrap_or_default();
    cells.retain(|cell| cell.to_string().contains(&only));
    assert!(!cells.is_empty(), "FAULTS_ONLY={only} matches no run");
    let runs = stream::iter(&cells).map(|cell| try_one(&sandbox, story, cell, &states[0]));
    let results: Vec<_> = runs.buffer_unordered(AT_ONCE).collect().await;
    let failures = Vec::from_iter(results.into_iter().filter(|(_, result)| *result != Ending::Passed));
    let writes = cells.chunk_by(|a, b| a.target == b.target).count();
    println!("{story:?}: {writes} writes, {} runs, {} failed", cells.len(), failures.len());
    assert!(failures.is_empty(), "{failures:#?}");
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Ending {
    Passed,
    /// It has printed why.
    Failed,
    /// Timing kept every attempt from making the write.
    NeverFired,
}

/// Returns the run's name and how it ended.
async fn try_one(sandbox: &Arc<Sandbox>, story: Story, cell: &Cell, expected: &Value) -> (String, Ending) {
    let attempts = async {
        for _ in 0..ATTEMPTS {
            if run::faulty(sandbox, story, cell, expected).await {
                return Ending::Passed;
            }
        }
        Ending::NeverFired
    };
    let ending = AssertUnwindSafe(attempts).catch_unwind().await.unwrap_or(Ending::Failed);
    println!("{ending:?}: {story:?}: {cell}");
    (format!("{story:?}: {cell}"), ending)
}
