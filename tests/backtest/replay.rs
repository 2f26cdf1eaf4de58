//! The disk's model, the rules and the report.

use serde_json::json;

use crate::{GI, MANUAL, backtest, csv, growths, hours, run};

const EBS: [&str; 6] = ["--size", "100Gi", "--max-size", "16Ti", "--disk", "ebs"];

#[test]
fn a_writer_that_never_stops_is_held_within_the_limits_of_ebs() {
    for an_hour in [1.0, 5.0, 10.0, 20.0] {
        let report = backtest(hours(72, |hour| 50.0 + an_hour * hour), &EBS).unwrap();
        assert_eq!(report["minutesFull"], 0, "{an_hour}: {report:#}");
        let growths = growths(&report);
        assert!(growths.windows(5).all(|five| five[4].0 - five[0].0 > 86_400), "{growths:?}");
        let had = [100 * GI].into_iter().chain(growths.iter().map(|growth| growth.1));
        for (pair, had) in growths.windows(2).zip(had) {
            assert!(pair[1].0 - pair[0].0 >= 300 + 1800.max(had / GI * 6 * 3600 / 1024), "{growths:?}");
        }
    }
}

#[test]
fn a_runaway_stops_at_the_cap_and_is_warned_of_hours_before() {
    let args = ["--size", "100Gi", "--max-size", "200Gi", "--disk", "ebs"];
    let report = backtest(hours(20, |hour| 50.0 + 10.0 * hour), &args).unwrap();
    assert_eq!((&report["finalSizeBytes"], &report["minutesFull"]), (&json!(200 * GI), &json!(300)));
    assert!(report["capWarning"]["seconds"].as_u64().unwrap() <= 3600, "{report:#}");
}

#[test]
fn no_decision_sees_the_future_or_more_than_the_disk_holds() {
    let until = |count| growths(&backtest(hours(count, |hour| 60.0 + hour * hour / 20.0), &EBS).unwrap());
    let (early, all) = (until(40), until(60));
    assert!(!early.is_empty() && early.len() < all.len() && all.starts_with(&early));

    let first =
        |gib| growths(&backtest(hours(2, |hour| if hour < 1.0 { 50.0 } else { gib }), &EBS).unwrap())[0];
    assert_eq!(first(101.0), first(9000.0));
}

#[test]
fn a_size_is_usable_after_five_minutes_and_paid_for_at_once() {
    let report = backtest(csv([(0, 120 * GI), (3600, 120 * GI)]), &EBS).unwrap();
    assert_eq!(growths(&report), [(0, 150 * GI)]);
    assert_eq!((&report["minutesFull"], &report["spaceAdded"]), (&json!(5), &json!(0.5)));
}

#[test]
fn the_other_rules_take_the_steps_that_they_document() {
    // At 90.5Gi, 5 minutes after the threshold, RDS expects 7 more hours of 6Gi.
    let report = backtest(hours(6, |hour| 60.0 + 6.0 * hour), &EBS).unwrap();
    let sizes = [0, 1, 2].map(|rule| report["comparison"][rule]["finalSizeBytes"].as_u64().unwrap() / GI);
    assert_eq!(sizes, [133, 110, 121]);
}

#[test]
fn a_manifest_sets_the_policy_and_a_mistake_in_it_is_named() {
    let directory = sandbox::public_directory();
    let path = directory.path().join("policy.yaml");
    let with = |spec: &str, args: &[&str]| {
        std::fs::write(&path, format!("apiVersion: headroom.io/v1\nkind: GrowthPolicy\nspec: {{{spec}}}"))
            .unwrap();
        let policy = ["--size", "100Gi", "--policy", path.to_str().unwrap()];
        backtest(hours(24, |_| 75.0), &[&policy, args].concat()).map(|report| growths(&report))
    };
    let spec = "maxSize: 140Gi, thresholdPercent: 70, minStep: 50%";
    assert_eq!(with(spec, &[]), Ok(vec![(0, 140 * GI)]));
    assert_eq!(with(spec, &["--max-size", "1Ti"]), Ok(vec![(0, 150 * GI)]));
    assert_eq!(with(&format!("{spec}, monthlyBudgetUsd: 2"), &[]), Ok(vec![(0, 125 * GI)]));
    assert!(with("maxSize: 1Ti, treshold: 70", &[]).unwrap_err().contains("treshold"));
    assert!(with("maxSize: 10Gi", &[]).unwrap_err().contains("above the largest size"));
}

#[test]
fn the_manual_shows_what_it_prints() {
    let import = |hour: f64| 10.0 * (hour - 300.0).clamp(0.0, 3.0);
    let text =
        run(&[&["--usage", "-"][..], &EBS].concat(), hours(400, |hour| 70.0 + hour / 12.0 + import(hour)))
            .unwrap();
    assert!(MANUAL.contains(&text), "docs/backtest.md should have:\n{text}");
}
