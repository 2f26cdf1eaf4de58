//! The part of a kubelet's `/stats/summary` that is about claims.

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use serde::Deserialize;

use crate::growth::decision::Sample;

/// Far more than a node can mount.
const MOST_VOLUMES: usize = 5000;
/// Of a name in Kubernetes.
const LONGEST_NAME: usize = 253;

#[derive(Deserialize)]
struct Summary {
    pods: Option<Vec<Pod>>,
}

#[derive(Deserialize)]
struct Pod {
    volume: Option<Vec<Volume>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Volume {
    pvc_ref: Option<ClaimRef>,
    time: Option<Timestamp>,
    capacity_bytes: Option<u64>,
    used_bytes: Option<u64>,
    available_bytes: Option<u64>,
    inodes: Option<u64>,
    inodes_used: Option<u64>,
}

#[derive(Deserialize)]
pub struct ClaimRef {
    pub namespace: String,
    pub name: String,
}

/// Leaves out a volume that lacks a figure, as a raw block volume does.
pub fn samples(json: &[u8], now: Timestamp) -> Result<Vec<(ClaimRef, Sample)>> {
    let summary: Summary = serde_json::from_slice(json).ok().context("its answer is not a summary")?;
    let sample = |volume: Volume| {
        let (filesystem_bytes, used_bytes) = (volume.capacity_bytes?, volume.used_bytes?);
        let inodes = volume.inodes_used.zip(volume.inodes.filter(|&all| all > 0));
        let sample = Sample {
            // A clock that runs ahead must not make later samples look older.
            taken: volume.time?.min(now),
            filesystem_bytes,
            used_bytes,
            free_bytes: volume.available_bytes.unwrap_or(filesystem_bytes.saturating_sub(used_bytes)),
            inodes: inodes.and_then(|(used, all)| Some((used, all.checked_sub(used)?))),
        };
        let claim =
            volume.pvc_ref.filter(|claim| claim.namespace.len().max(claim.name.len()) <= LONGEST_NAME)?;
        Some((claim, sample))
    };
    let volumes = summary.pods.into_iter().flatten().flat_map(|pod| pod.volume.unwrap_or_default());
    let samples: Vec<_> = volumes.filter_map(sample).collect();
    ensure!(samples.len() <= MOST_VOLUMES, "it reports more than {MOST_VOLUMES} volumes");
    Ok(samples)
}
