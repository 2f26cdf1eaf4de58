//! Turns the annotations of topolvm's pvc-autoresizer into policies.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Context;
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    decision::Settings,
    spec::{API_VERSION, MOST_NAMES, NAMESPACED_KIND},
};
use crate::{
    kubernetes::Kubernetes,
    object_name::is_name,
    resize::{
        cluster::{Cluster, Member, Volume},
        objects::Autoscaler,
        reason::plain,
        size::Size,
    },
};

/// What pvc-autoresizer takes for each threshold and for the increase, where a claim does not say.
const DEFAULT: &str = "10%";

/// The fields of a spec that the annotations decide.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
struct Rule {
    max_size: String,
    threshold_percent: u8,
    inodes_threshold_percent: u8,
    min_step: String,
}

/// The manifests, with comments on whatever does not carry over exactly.
pub async fn policies(kubernetes: &Kubernetes) -> anyhow::Result<String> {
    let annotated =
        kubernetes.claims_annotated(Autoscaler::STORAGE_LIMIT).await.context("cannot list the claims")?;
    let (mut manifests, mut notes, mut classes) = (String::new(), Vec::new(), BTreeSet::new());
    for (namespace, annotations) in &annotated {
        let clusters = kubernetes.survey(namespace, &[], |world| -> Vec<Cluster> {
            world.clusters_from("", usize::MAX, &|_| true).iter().filter_map(|id| world.cluster(id)).collect()
        });
        let clusters = clusters.await.with_context(|| format!("cannot read the workloads of {namespace}"))?;
        // A cluster with one volume needs no name for it, and so can share a policy with any other.
        let mut groups = BTreeMap::<(Rule, Option<&str>), Vec<&str>>::new();
        for cluster in &clusters {
            for volume in &cluster.volumes {
                let mut note =
                    |text: String| notes.push(format!("{}, volume {}: {text}", cluster.id, volume.name));
                let Some(rule) = rule_of(volume, annotations, &mut note) else { continue };
                let name = (cluster.volumes.len() > 1).then_some(volume.name.as_str());
                groups.entry((rule, name)).or_default().push(&cluster.id.name);
                classes.extend(volume.members.iter().filter_map(|member| member.claim.class.clone()));
            }
        }
        let chunks = groups.iter().flat_map(|(key, names)| names.chunks(MOST_NAMES).map(move |it| (key, it)));
        for (((rule, volume), clusters), number) in chunks.zip(1..) {
            let mut spec = json!(rule);
            spec["clusters"] = json!(clusters);
            if let Some(volume) = volume {
                spec["volumes"] = json!([volume]);
            }
            let metadata = json!({"name": format!("from-autoresizer-{number}"), "namespace": namespace});
            let policy = json!({"apiVersion": API_VERSION, "kind": NAMESPACED_KIND, "metadata": metadata, "spec": spec});
            manifests += &format!("---\n{}", serde_saphyr::to_string(&policy)?);
        }
    }
    if manifests.is_empty() {
        notes.push(format!("No claim has a usable annotation {}.", Autoscaler::STORAGE_LIMIT));
    } else {
        notes.push(
            "Headroom stands aside from these claims until you have stopped pvc-autoresizer, and run:".into(),
        );
        let hand_over = |class| {
            format!("  kubectl annotate --overwrite storageclass {class} {}=false", Autoscaler::ENABLED)
        };
        notes.extend(classes.iter().filter(|class| is_name(class)).map(hand_over));
    }
    Ok(notes.iter().map(|note| format!("# {}\n", plain(note))).chain([manifests]).collect())
}

/// Replicas grow together, so the claim with the largest limit speaks for all.
fn rule_of(
    volume: &Volume,
    annotations: &BTreeMap<String, Value>,
    note: &mut impl FnMut(String),
) -> Option<Rule> {
    let mut rules = Vec::new();
    for member in volume.members.iter().filter(|member| !member.claim.block) {
        let mut remarks = BTreeSet::new();
        match annotations.get(member.name()).map(|annotations| read(member, annotations, &mut remarks)) {
            Some(Ok(Some((limit, rule)))) => rules.push((limit, rule, remarks, member.name())),
            Some(Err(why)) => note(format!("claim {} is left out, since {why}", member.name())),
            Some(Ok(None)) | None => {}
        }
    }
    let (_, rule, remarks, claim) = rules.iter().max_by_key(|(limit, ..)| *limit)?;
    if rules.len() < volume.members.len() || rules.iter().any(|(_, other, ..)| other != rule) {
        note(format!("its claims are annotated differently, and all now go by {claim}"));
    }
    remarks.iter().cloned().for_each(note);
    Some(rule.clone())
}

/// `None` for a limit of zero, which switches pvc-autoresizer off.
fn read(
    member: &Member,
    annotations: &Value,
    remarks: &mut BTreeSet<String>,
) -> Result<Option<(Size, Rule)>, String> {
    let text = |name: &str| {
        annotations[format!("resize.topolvm.io/{name}")]
            .as_str()
            .filter(|it| !it.is_empty())
            .unwrap_or(DEFAULT)
    };
    let bad = |name: &str| format!("its {name} of {:?} cannot be read", text(name));
    let size = |name: &str| Size::from_quantity(text(name)).ok_or_else(|| bad(name));
    let percent = |name: &str| match text(name).strip_suffix('%').map(str::parse::<f64>) {
        None => Ok(None),
        Some(Ok(percent)) if (0.0..=100.0).contains(&percent) => Ok(Some(percent)),
        Some(_) => Err(bad(name)),
    };
    let limit = size("storage_limit")?;
    if limit < Size::MI {
        return Ok(None);
    }
    // Its thresholds are of what is free.
    let mut threshold = |name: &str| -> Result<u8, String> {
        let capacity = member.claim.capacity.max(member.claim.requested).max(Size::MI);
        let free = match percent(name)? {
            Some(free) => free,
            None => 100.0 * size(name)?.bytes() as f64 / capacity.bytes() as f64,
        };
        let used = (100.0 - free).floor().clamp(10.0, Settings::THRESHOLD_PERCENT.into());
        if used != 100.0 - free || !text(name).ends_with('%') {
            remarks.insert(format!("its {name} of {} free becomes {used}% in use", text(name)));
        }
        Ok(used as u8)
    };
    let rule = Rule {
        max_size: spell(limit),
        threshold_percent: threshold("threshold")?,
        inodes_threshold_percent: threshold("inodes-threshold")?,
        min_step: match percent("increase")? {
            Some(percent) => format!("{}%", percent.ceil().max(1.0)),
            None => spell(size("increase")?.clamp(Size::MI, limit)),
        },
    };
    Ok(Some((limit, rule)))
}

/// With a unit that a policy takes, and never above `size`.
fn spell(size: Size) -> String {
    let bytes = u128::from(size);
    let odd = if bytes % 1_000_000 == 0 { 0 } else { bytes % u128::from(Size::MI) };
    Size::from_bytes(bytes - odd).to_string()
}
