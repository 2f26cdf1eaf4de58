//! The webhook's answers with 10,000 clusters in its cache.
//!
//! Each figure is one review over a kept TLS connection on loopback, from the first byte sent to the last
//! received, one review at a time. The API server's share of an apply is not in it. The clusters have one
//! bound claim each and no pods, except for those that are reviewed, which have three claims.

use std::time::Instant;

use base64::{Engine, prelude::BASE64_STANDARD};
use sandbox::{Claim, Kubernetes, Options, Sandbox, Scenario, StatefulSet};
use serde_json::{Value, json};

use crate::{
    HEADROOM, for_each,
    meter::Metered,
    report::{Report, Samples, Target},
    scale::CLUSTERS,
};

const NAMESPACES: usize = 100;
/// One cluster in this many is reviewed.
const REVIEWED: usize = 49;
const ROUNDS: usize = 5;
const SIZE: &str = "/spec/volumeClaimTemplates/0/spec/resources/requests/storage";
const REQUEST: &str = "/spec/resources/requests/storage";

/// Gives the StatefulSet and its first claim, as they are stored.
async fn seed(s: &Kubernetes, name: &str, replicas: i32) -> (Value, Value) {
    let set = s.create(StatefulSet::new(name).replicas(replicas).volume("data", "15Gi")).await;
    let mut claims = Vec::new();
    for ordinal in 0..replicas {
        let claim = format!("data-{name}-{ordinal}");
        s.create(Claim::new(&claim, "15Gi").label("app", name).with(json!({"spec": {"volumeName": claim}})))
            .await;
        let status = json!({"status": {"phase": "Bound", "capacity": {"storage": "15Gi"}}});
        claims.push(s.patch("pvc", &format!("{claim}/status"), status).await);
    }
    (set, claims.swap_remove(0))
}

fn with(object: &Value, pointer: &str, size: &str) -> Value {
    let mut object = object.clone();
    *object.pointer_mut(pointer).unwrap() = size.into();
    object
}

/// Gives the milliseconds that the answer took, and the object as it would be stored.
async fn review(client: &reqwest::Client, url: &str, old: &Value, mut new: Value) -> (f64, Value) {
    let group = if new["kind"] == "StatefulSet" { "apps" } else { "" };
    let request = json!({
        "uid": "1", "kind": {"group": group, "kind": new["kind"]}, "namespace": new["metadata"]["namespace"],
        "operation": if old.is_null() { "CREATE" } else { "UPDATE" }, "userInfo": {"username": "admin"},
        "object": new, "oldObject": old,
    });
    let body = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request})
        .to_string();
    let started = Instant::now();
    let answer = client.post(url).body(body).send().await.unwrap().bytes().await.unwrap();
    let took = 1000.0 * started.elapsed().as_secs_f64();

    let response = serde_json::from_slice::<Value>(&answer).unwrap()["response"].take();
    assert!(!response["warnings"].to_string().contains("could not finish"), "{response}");
    let patch = response["patch"].as_str().unwrap_or_else(|| panic!("nothing was changed: {response}"));
    let patch: json_patch::Patch = serde_json::from_slice(&BASE64_STANDARD.decode(patch).unwrap()).unwrap();
    json_patch::patch(&mut new, &patch).unwrap();
    assert_eq!(new.pointer(SIZE).or(new.pointer(REQUEST)).unwrap(), "15Gi");
    (took, new)
}

pub async fn run(report: &mut Report) {
    let clusters = std::env::var("BENCHMARK_CLUSTERS").map_or(CLUSTERS, |count| count.parse().unwrap());
    // Nothing that is timed commits anything, so nothing needs to be durable.
    let options = Options {
        controllers: vec!["namespace-controller"],
        stand_ins: false,
        audit: false,
        ..Options::default()
    };
    let s = Scenario::named(&Sandbox::start(options).await, HEADROOM, "webhook").await;
    eprintln!("seeding {clusters} clusters");
    let namespace = |index: usize| format!("team-{:03}", index % NAMESPACES);
    for name in (0..NAMESPACES).map(namespace) {
        s.create(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})).await;
    }
    let reviewed = parking_lot::Mutex::new(Vec::new());
    for_each(0..clusters, async |index| {
        let is_reviewed = index % REVIEWED == 0;
        let stored = seed(
            &s.in_namespace(&namespace(index)),
            &format!("db{index:05}"),
            if is_reviewed { 3 } else { 1 },
        )
        .await;
        reviewed.lock().extend(is_reviewed.then_some(stored));
    })
    .await;
    let (reviewed, webhook) = (reviewed.into_inner(), s.webhook().await);
    let service = Metered::start(webhook.served_by(s.service())).await;
    let (client, url) = (webhook.client(), webhook.url());
    client.get(&url).send().await.unwrap().bytes().await.unwrap();

    let (mut first, mut raised, cpu) = (Samples::default(), Vec::new(), service.cpu_seconds());
    for (set, _) in &reviewed {
        let (took, stored) = review(&client, &url, set, with(set, SIZE, "20Gi")).await;
        first.push(took);
        raised.push(stored);
    }
    let cpu = 1000.0 * (service.cpu_seconds() - cpu) / reviewed.len() as f64;

    let mut own = Samples::default();
    for ((set, claim), raised) in reviewed.iter().zip(&raised).cycle().take(ROUNDS * reviewed.len()) {
        let name = format!("data-{}-3", set["metadata"]["name"].as_str().unwrap());
        let replica = Claim::new(&name, "10Gi").with(json!({"metadata": {"namespace": set["metadata"]["namespace"], "labels": claim["metadata"]["labels"]}}));
        for (old, new) in [
            (set, with(set, SIZE, "10Gi")),
            (claim, with(claim, REQUEST, "10Gi")),
            (raised, with(raised, SIZE, "20Gi")),
            (&Value::Null, replica.into()),
        ] {
            own.push(review(&client, &url, old, new).await.0);
        }
    }
    let p99 = |samples: &Samples| (samples.percentile(99), " ms");
    let measure = format!(
        "Webhook with {clusters} clusters, p99 of {} old sizes, repeated raises and new claims",
        own.0.len()
    );
    report.row(&measure, &own.show("ms"), "", p99(&own), Target::AtMost(5.0));
    let measure = format!(
        "the same, p99 of {} first raises, which wait for the API server and Postgres",
        first.0.len()
    );
    report.row(&measure, &first.show("ms"), "", p99(&first), Target::None);
    report.row(
        "the same: Headroom's processor time for each first raise, mean",
        "",
        "",
        (cpu, " ms"),
        Target::AtMost(5.0),
    );
}
