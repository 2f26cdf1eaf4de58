//! The default policy against the other rules, on simulated months.

use serde_json::Value;

use crate::{
    MANUAL, backtest, csv,
    months::{KINDS, Mix, STEP, USUAL},
};

/// The defaults were tuned on seeds below 2,000. Never tune on these.
const HELD_OUT: std::ops::Range<u64> = 10_000..10_020;

/// For each rule its name, its minutes full in all, and its mean space added.
fn totals(mix: Mix) -> Vec<(String, u64, f64)> {
    let mut totals = vec![(String::new(), 0, 0.0); 4];
    for (kind, seed) in KINDS.into_iter().flat_map(|kind| HELD_OUT.map(move |seed| (kind, seed))) {
        let month = mix.month(kind, seed);
        let file = csv((0..).step_by(STEP as usize).zip(month.used));
        let size = format!("{}Gi", month.gib);
        let report = backtest(file, &["--size", &size, "--max-size", "16Ti", "--disk", "ebs"]).unwrap();
        let rules: Vec<&Value> =
            [&report].into_iter().chain(report["comparison"].as_array().unwrap()).collect();
        for (total, rule) in totals.iter_mut().zip(rules) {
            total.0 = rule["rule"].as_str().unwrap_or("Headroom").into();
            total.1 += rule["minutesFull"].as_u64().unwrap();
            total.2 += rule["spaceAdded"].as_f64().unwrap() / (KINDS.len() * HELD_OUT.count()) as f64;
        }
    }
    totals
}

#[test]
fn the_default_policy_is_full_no_longer_than_rds_and_adds_at_most_nine_tenths_of_its_space() {
    let totals = totals(USUAL);
    let (ours, rds) = (&totals[0], &totals[1]);
    assert_eq!(rds.0, "Amazon RDS");
    assert!(ours.1 <= rds.1 && ours.2 <= 0.9 * rds.2, "{totals:?}");

    let row = |(rule, minutes, added): &(String, u64, f64)| {
        format!("| {rule} | {minutes} | {:.1}% | {:.2} |\n", added * 100.0, added / rds.2)
    };
    let table: String = totals.iter().map(row).collect();
    assert!(MANUAL.contains(&table), "docs/backtest.md should have:\n{table}");
}

#[test]
#[ignore = "takes minutes, and only checks the manual's second table"]
fn other_mixes_are_as_the_manual_says() {
    let mixes = [
        (
            "Every size from 50 to 2,000 GiB equally likely",
            Mix { disk: |rng| 50.0 + 1950.0 * rng.f64(), ..USUAL },
        ),
        ("Disks of 50 to 200 GiB", Mix { disk: |rng| 50.0 + 150.0 * rng.f64(), ..USUAL }),
        ("Disks of 1,000 to 2,000 GiB", Mix { disk: |rng| 1000.0 + 1000.0 * rng.f64(), ..USUAL }),
        ("Noise up to 1%, teeth up to 45%", Mix { noise: 0.01, tooth: 0.45, ..USUAL }),
    ];
    let row = |(name, mix)| {
        let totals = totals(mix);
        format!("| {name} | {} | {} | {:.2} |\n", totals[0].1, totals[1].1, totals[0].2 / totals[1].2)
    };
    let table = mixes.map(row).concat();
    assert!(MANUAL.contains(&table), "docs/backtest.md should have:\n{table}");
}
