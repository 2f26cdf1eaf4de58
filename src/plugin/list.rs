//! Clusters as a table or a document.

use console::Style;

use super::{
    args::{List, Output},
    encode,
    failure::Failure,
    growth,
    name::Name,
    screen::Screen,
    session::Session,
    units,
};
use crate::proto::{Claim, Cluster, ListClustersResponse, Usage, Volume};

pub fn print(session: &Session, listing: &ListClustersResponse, args: &List) -> Result<(), Failure> {
    let (out, err) = (Screen::stdout(), Screen::stderr());
    if matches!(session.output, Output::Json | Output::Yaml) {
        return out.result(&encode::document(listing, session.output)?);
    }

    let listing = encode::escaped(listing)?;
    if listing.clusters.is_empty() {
        err.say(&format!("No clusters found{}.", session.in_scope(args.all_namespaces)));
        return Ok(());
    }
    if session.output == Output::Name {
        let name = |it: &Cluster| Name::exact(&it.kind, &it.group, &it.name).to_string().to_lowercase();
        return out.result(&listing.clusters.iter().map(name).collect::<Vec<_>>().join("\n"));
    }
    out.result(&table(&out, &listing.clusters, args, session.output == Output::Wide))?;
    if !listing.usage_unknown_reason.is_empty() {
        err.say(&err.wrap("", &format!("Usage is unknown: {}", listing.usage_unknown_reason)));
    }
    Ok(())
}

/// A row for each volume, or with `wide` for each claim.
pub fn table(screen: &Screen, clusters: &[Cluster], args: &List, wide: bool) -> String {
    let mut header = if args.all_namespaces { vec!["NAMESPACE"] } else { Vec::new() };
    header.extend(match wide {
        true => {
            &["NAME", "KIND", "VOLUME", "CLAIM", "CLASS", "DECLARED", "REQUESTED", "CAPACITY", "USED"][..]
        }
        false => &["NAME", "VOLUME", "CLAIMS", "SIZE"],
    });
    header.extend(["USAGE", "FULL-IN", "STATUS"]);
    let has_policies = clusters.iter().flat_map(|it| &it.volumes).any(|volume| volume.growth.is_some());
    if has_policies {
        header.extend(["POLICY", "GROWTH"]);
    }

    let (no_volume, no_claim) = ([Volume::default()], [Claim::default()]);
    let mut rows = Vec::new();
    for cluster in clusters {
        for volume in if cluster.volumes.is_empty() { &no_volume[..] } else { &cluster.volumes } {
            let claims = if volume.claims.is_empty() { &no_claim[..] } else { &volume.claims };
            for claims in claims.chunks(if wide { 1 } else { claims.len() }) {
                let mut row = Vec::from_iter(args.all_namespaces.then(|| cluster.namespace.clone()));
                row.push(cluster.name.clone());
                match claims {
                    [claim] if wide => row.extend(claim_cells(cluster, volume, claim)),
                    _ => row.extend([
                        volume.name.clone(),
                        volume.claims.len().to_string(),
                        volume.capacities(),
                    ]),
                }
                let usages = || claims.iter().filter_map(|claim| claim.usage.as_ref());
                let fullest = usages().filter_map(percent).max();
                let soonest = usages().filter_map(|usage| usage.seconds_until_full).min();
                row.push(fullest.map(|full| usage_bar(screen, full)).unwrap_or_default());
                row.push(soonest.map(units::span).unwrap_or_default());
                row.push(status(volume));
                if has_policies {
                    row.extend(growth::cells(volume));
                }
                row.iter_mut().filter(|cell| cell.is_empty()).for_each(|cell| cell.push('-'));
                rows.push((alarm(fullest), row));
            }
        }
    }
    screen.table((!args.no_headers).then_some(&header), rows)
}

fn claim_cells(cluster: &Cluster, volume: &Volume, claim: &Claim) -> [String; 8] {
    [
        cluster.kind.clone(),
        volume.name.clone(),
        claim.name.clone(),
        claim.storage_class.clone(),
        units::size(volume.declared_bytes),
        units::size(claim.requested_bytes),
        units::size(claim.capacity_bytes),
        claim.usage.map(|usage| units::rounded(usage.used_bytes)).unwrap_or_default(),
    ]
}

fn percent(usage: &Usage) -> Option<usize> {
    let share = usage.used_bytes as f64 / usage.filesystem_bytes as f64;
    share.is_finite().then(|| (share.clamp(0.0, 1.0) * 100.0).round() as usize)
}

fn usage_bar(screen: &Screen, percent: usize) -> String {
    const LENGTH: usize = 8;
    format!("{} {percent:>3}%", screen.bar((percent * LENGTH + 50) / 100, LENGTH))
}

fn alarm(percent: Option<usize>) -> Style {
    match percent {
        Some(90..) => Style::new().red(),
        Some(80..) => Style::new().yellow(),
        _ => Style::new(),
    }
}

fn status(volume: &Volume) -> String {
    if !volume.active_plan_id.is_empty() {
        return "Resizing".to_owned();
    }
    let obstacle = volume.why_not.as_ref().map(|why| why.reason.as_str());
    let marks: Vec<_> = volume.drifted.then_some("Drifted").into_iter().chain(obstacle).collect();
    if marks.is_empty() { "Resizable".to_owned() } else { marks.join(",") }
}
