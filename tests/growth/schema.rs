//! What the API server takes as a policy.

use sandbox::{CHART, Scenario, objects};
use serde_json::{Value, json};

use crate::{HEADROOM, MANUAL};

async fn try_to_apply(s: &Scenario, manifest: &Value) -> Result<Value, String> {
    let path = s.path(manifest["kind"].as_str().unwrap(), "").await;
    let answer =
        s.request("POST", &format!("{path}?dryRun=All&fieldValidation=Strict"), Some(manifest)).await;
    answer.map_err(|error| error.to_string())
}

fn policy(yaml: &str) -> Value {
    let spec: Value = serde_saphyr::from_str(&format!("{{{yaml}}}")).unwrap();
    json!({"apiVersion": "headroom.io/v1", "kind": "GrowthPolicy", "metadata": {"name": "p"}, "spec": spec})
}

#[test]
fn the_charts_definitions_are_those_of_the_rust_types() {
    let printed = std::process::Command::new(HEADROOM).args(["policies", "crds"]).output().unwrap().stdout;
    let stored = std::fs::read(format!("{CHART}/files/crds.yaml")).unwrap();
    assert!(printed == stored, "run: cargo run -- policies crds > deploy/helm/headroom/files/crds.yaml");
}

#[tokio::test]
async fn nonsense_is_refused_when_it_is_applied_and_the_field_is_named() {
    let s = Scenario::new(HEADROOM).await;
    s.install_policies().await;
    for (spec, named) in [
        ("mode: Grow", "spec.maxSize: Required"),
        ("maxSize: 500", "spec.maxSize"),
        ("maxSize: '500'", "with a unit"),
        ("maxSize: 500m", "with a unit"),
        ("maxSize: 500GB", "such as 500Gi"),
        ("maxSize: 0Gi", "above zero"),
        ("maxSize: -1Gi", "above zero"),
    ] {
        let error = try_to_apply(&s, &policy(spec)).await.unwrap_err();
        assert!(error.contains(named), "{spec}: {error}");
    }
    for (spec, named) in [
        ("mode: grow", "spec.mode"),
        ("thresholdPercent: 95", "spec.thresholdPercent"),
        ("thresholdPercent: 0.8", "spec.thresholdPercent"),
        ("inodesThresholdPercent: 0", "spec.inodesThresholdPercent"),
        ("treshold: 80", "unknown field"),
        ("enforced: true", "unknown field"),
        ("stepLasts: soon", "36h or 7d"),
        ("stepLasts: 366d", "up to a year"),
        ("minStep: 0%", "spec.minStep"),
        ("minStep: 20%, maxStep: 5%", "minStep must not be above maxStep"),
        ("minStep: 1Gi, maxStep: 1G", "minStep must not be above maxStep"),
        ("minStep: 2Ti", "minStep must not be above maxSize"),
        ("monthlyBudgetUsd: -1", "spec.monthlyBudgetUsd"),
        ("volumes: []", "spec.volumes"),
        ("selector: {matchExpressions: [{key: a, operator: In}]}", "need values"),
        ("selector: {matchExpressions: [{key: a, operator: Exists, values: [b]}]}", "take none"),
        ("selector: {matchExpressions: [{key: a, operator: Like}]}", "operator"),
        ("window: {start: '25:00', end: '04:00'}", "time of day"),
        ("window: {start: '04:00', end: '04:00'}", "must differ"),
        ("window: {start: '02:00', end: '04:00', days: [Monday]}", "days"),
        ("window: {start: '02:00', end: '04:00', timeZone: Mars/Olympus}", "Mars/Olympus"),
    ] {
        let error = try_to_apply(&s, &policy(&format!("maxSize: 1Ti, {spec}"))).await.unwrap_err();
        assert!(error.contains(named), "{spec}: {error}");
    }
}

#[tokio::test]
async fn only_the_cap_is_required_and_the_manuals_examples_apply() {
    let s = Scenario::new(HEADROOM).await;
    s.install_policies().await;
    let least = try_to_apply(&s, &policy("maxSize: 1.5Ti")).await.unwrap();
    assert_eq!(least["spec"], json!({"maxSize": "1.5Ti", "mode": "Grow"}));
    try_to_apply(&s, &policy("maxSize: 500G, minStep: 50%, maxStep: 20Gi, stepLasts: 365d")).await.unwrap();

    let blocks = MANUAL.split("```yaml").skip(1).filter_map(|rest| rest.split("```").next());
    let examples: Vec<_> = blocks.flat_map(objects).collect();
    assert!(examples.len() >= 3);
    for mut example in examples {
        example["metadata"].as_object_mut().unwrap().remove("namespace");
        try_to_apply(&s, &example).await.unwrap();
    }
}
