//! Many volumes at once: batches, attributes classes, the doctor, the account of growth, and bursts.

mod accounts;
mod attributes;
mod bursts;
mod doctor;
mod plugin;
mod requests;
mod running;
mod selecting;

use futures::future::join_all;
use sandbox::{
    Claim, Output, Scenario, Service, StatefulSet,
    proto::{BatchVolume, ListPlansRequest, Plan},
    reason,
};
use serde_json::json;
use tonic::Status;

const HEADROOM: &str = env!("CARGO_BIN_EXE_headroom");

/// A StatefulSet of one replica with 10Gi of `data`.
fn db(name: &str) -> StatefulSet {
    StatefulSet::new(name).label("tier", "db").parallel().volume("data", "10Gi")
}

fn db_on(name: &str, class: &str) -> StatefulSet {
    StatefulSet::new(name).label("tier", "db").parallel().template(Claim::new("data", "10Gi").class(class))
}

/// A scenario with one [`db`] for each letter.
async fn fleet(letters: &str) -> Scenario {
    let s = Scenario::new(HEADROOM).await;
    join_all(letters.chars().map(|letter| s.statefulset(db(&letter.to_string())))).await;
    s
}

/// The request of each [`db`]'s claim, in Gi.
async fn requests(s: &Scenario, letters: &str) -> Vec<i64> {
    join_all(letters.chars().map(async |letter| s.requested(&format!("data-{letter}-0")).await >> 30)).await
}

/// Oldest first.
async fn plans(service: &Service) -> Vec<Plan> {
    let listing = service.client().list_plans(ListPlansRequest::default()).await.unwrap();
    listing.into_inner().plans.into_iter().rev().collect()
}

/// Each volume as `CLUSTER STATE REASON`.
fn states(volumes: &[BatchVolume]) -> Vec<String> {
    let line = |it: &BatchVolume| {
        let problem = it.problem.as_ref().map_or("", |problem| &problem.reason);
        format!("{} {:?} {problem}", it.cluster, it.state()).trim_end().to_owned()
    };
    volumes.iter().map(line).collect()
}

async fn quota(s: &Scenario, hard: &str, used: &str) {
    let spec = json!({"hard": {"requests.storage": hard}});
    s.create(
        json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "storage"}, "spec": spec}),
    )
    .await;
    s.await_object("ResourceQuota", "storage", |it| it["status"]["used"]["requests.storage"] == used).await;
}

async fn plugin(s: &Scenario, service: &Service, line: &str) -> Output {
    let line = format!("{line} --server {}", service.port);
    s.run(env!("CARGO_BIN_EXE_kubectl-headroom"), &line.split(' ').collect::<Vec<_>>()).await
}

/// Asserts the reason of a refusal, and returns its message.
#[track_caller]
fn refusal<T: std::fmt::Debug>(answer: Result<T, Status>, expected: &str) -> String {
    let status = answer.expect_err(expected);
    assert_eq!(reason(&status), expected, "{}", status.message());
    status.message().into()
}

/// Runs of spaces count as one.
#[track_caller]
fn assert_mentions(text: &str, parts: &[&str]) {
    let squeezed = text.split(' ').filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
    for part in parts {
        assert!(squeezed.contains(part), "{part:?} is missing from: {text}");
    }
}
