//! What policies make of volumes. Every cluster given here has been through `encode::escaped`.

use console::Style;

use super::{args::List, describe, screen::Screen, units, wording::in_plugin_words};
use crate::proto::{Cluster, Growth, NextGrowth, Volume};

/// A decision that is older than this is from before an outage.
const OUTDATED_SECONDS: i64 = 600;

impl Volume {
    /// What the workload really has: the capacity, or the range of them.
    pub(super) fn capacities(&self) -> String {
        let capacities = || self.claims.iter().map(|claim| claim.capacity_bytes).filter(|&bytes| bytes > 0);
        match (capacities().min(), capacities().max()) {
            (Some(least), Some(most)) if least < most => {
                format!("{}-{}", units::size(least), units::size(most))
            }
            (least, _) => units::size(least.unwrap_or_default()),
        }
    }
}

/// `kubectl headroom growth`: a row for each volume, and why for those that have a policy.
pub fn overview(screen: &Screen, clusters: &[Cluster], args: &List) -> String {
    let mut header = Vec::from_iter(args.all_namespaces.then_some("NAMESPACE"));
    header.extend(["NAME", "VOLUME", "POLICY", "SIZE", "MAX", "NEXT", "WHEN", "COST", "STATUS"]);
    let (mut rows, mut reasons) = (Vec::new(), Vec::new());
    for cluster in clusters {
        for volume in &cluster.volumes {
            let growth = volume.growth.clone().unwrap_or_default();
            let next = growth.next.as_ref();
            let mut row = Vec::from_iter(args.all_namespaces.then(|| cluster.namespace.clone()));
            row.extend([
                cluster.name.clone(),
                volume.name.clone(),
                policy_name(&growth),
                volume.capacities(),
                units::size(growth.max_bytes),
                next.map(|next| units::size(next.target_bytes)).unwrap_or_default(),
                next.map(when).unwrap_or_default(),
                next.and_then(cost).unwrap_or_default(),
                status(&growth),
            ]);
            row.iter_mut().filter(|cell| cell.is_empty()).for_each(|cell| cell.push('-'));
            rows.push((if growth.warnings.is_empty() { Style::new() } else { Style::new().yellow() }, row));
            let namespace =
                if args.all_namespaces { format!("{}/", cluster.namespace) } else { String::new() };
            let about =
                |text| screen.wrap("  - ", &format!("{namespace}{}/{}: {text}", cluster.name, volume.name));
            reasons.extend(sentences(&growth).into_iter().map(about));
        }
    }
    let table = screen.table((!args.no_headers).then_some(&header), rows);
    if args.no_headers {
        table
    } else {
        describe::paragraphs([table, describe::section("Why:", reasons.into_iter())])
    }
}

/// The part of `describe` about one volume. Empty if it has no policy.
pub fn details(screen: &Screen, volume: &Volume) -> String {
    let Some(growth) = &volume.growth else { return String::new() };
    let mode = if growth.recommend_only { ", which only recommends" } else { "" };
    let mut lines = vec![screen.wrap("  Policy:     ", &format!("{}{mode}", growth.policy))];
    if !growth.overridden_policies.is_empty() {
        lines.push(screen.wrap("  Wins over:  ", &growth.overridden_policies.join(", ")));
    }
    lines.push(format!("  Max size:   {}", units::size(growth.max_bytes)));
    if let Some(next) = &growth.next {
        let cost = cost(next).map(|cost| format!(", {cost}")).unwrap_or_default();
        lines.push(format!("  Next:       {} {}{cost}", units::size(next.target_bytes), when(next)));
    }
    lines.push(format!("  Status:     {}", status(growth)));
    lines.extend(sentences(growth).iter().map(|text| screen.wrap("  Why:        ", text)));
    describe::section(&format!("Growth of {}:", volume.name), lines.into_iter())
}

/// The columns `POLICY` and `GROWTH` of a listing.
pub fn cells(volume: &Volume) -> [String; 2] {
    let Some(growth) = &volume.growth else { return Default::default() };
    let next = growth.next.as_ref().map(|next| format!("{} {}", units::size(next.target_bytes), when(next)));
    let state = growth.state.as_ref().map_or("", |state| &state.reason);
    let goes_ahead =
        matches!(state, "ENOUGH_ROOM" | "DUE" | "DISK_BUSY" | "OUTSIDE_WINDOW") && !growth.recommend_only;
    [policy_name(growth), if goes_ahead { next.unwrap_or_default() } else { state.to_owned() }]
}

/// A policy of the volume's own namespace by its name, and a ClusterGrowthPolicy as `cluster/NAME`.
fn policy_name(growth: &Growth) -> String {
    match growth.policy.split_once('/') {
        Some((_, name)) => name.to_owned(),
        None => growth.policy.replace("ClusterGrowthPolicy ", "cluster/"),
    }
}

fn seconds_from_now(time: Option<prost_types::Timestamp>) -> i64 {
    time.map_or(0, |time| time.seconds.saturating_sub(jiff::Timestamp::now().as_second()))
}

fn when(next: &NextGrowth) -> String {
    match seconds_from_now(next.expected_time) {
        ..=0 => "now".to_owned(),
        seconds => format!("in {}", units::span(seconds)),
    }
}

fn cost(next: &NextGrowth) -> Option<String> {
    next.cost.as_ref().map(|cost| format!("+${:.2}/month", cost.added_monthly_usd))
}

fn status(growth: &Growth) -> String {
    let state = growth.state.as_ref().map_or("", |state| &state.reason);
    let near_cap = growth.warnings.iter().any(|warning| warning.reason == "NEAR_CAP");
    if near_cap { format!("{state},NEAR_CAP") } else { state.to_owned() }
}

fn sentences(growth: &Growth) -> Vec<String> {
    let mut all: Vec<_> =
        growth.state.iter().chain(&growth.warnings).map(|it| in_plugin_words(&it.message)).collect();
    all.dedup();
    if seconds_from_now(growth.decide_time) < -OUTDATED_SECONDS {
        let age = units::between(growth.decide_time, None);
        all.push(format!("This was decided {age} ago; the service's log says why not since."));
    }
    all
}
