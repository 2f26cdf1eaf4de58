//! The kubelet's part of a resize. The claim's request and class play no part in it.

use super::{
    Filesystem, Key, Next, Outcome,
    claim::{Bound, class_of, resize_status},
};
use crate::kubernetes::text;

pub(super) async fn step(claim: &Bound<'_>) -> Outcome {
    // A pod that is still starting may be waiting for a disk that another has.
    let writers = claim.stand_ins.mounts(claim.key).filter(|(_, read_only)| !read_only);
    let writer = writers.min_by_key(|(pod, _)| pod["status"]["phase"] != "Running");
    let Some((pod, _)) = writer.filter(|_| claim.disk() > claim.capacity()) else {
        return Ok(Next::OnChange);
    };
    let Key { namespace, name, .. } = claim.key;
    let mood = claim.stand_ins.moods.lock().filesystem.get(namespace, name, class_of(claim.object));
    let (status, target) = match (claim.resize_status(), claim.allocated()) {
        // A claim that was never expanded simply follows its PV.
        ("", None) => ("", claim.disk()),
        (status @ ("NodeResizePending" | "NodeResizeInProgress"), Some(allocated)) => (status, allocated),
        // The resizer hands an infeasible size back to the kubelet over and over, which is left out here
        // until a try would succeed.
        ("NodeResizeInfeasible", _)
            if claim.requested() > claim.capacity() && matches!(mood, Filesystem::Working) =>
        {
            return claim.report_also(resize_status("NodeResizePending"), &[]).await;
        }
        // Any other is left alone, with no error, however large its PV is.
        _ => return Ok(Next::OnChange),
    };
    let (error, status) = match (mood, status) {
        (Filesystem::Held, _) => return Ok(Next::OnChange),
        (_, "NodeResizePending") => {
            return claim.report_also(resize_status("NodeResizeInProgress"), &[]).await;
        }
        (Filesystem::Working, _) => return claim.finish(target).await,
        (Filesystem::ErrorEventOnly(error), _)
        | (Filesystem::Error(error) | Filesystem::Infeasible(error), "") => (error, None),
        (Filesystem::Error(error), _) => (error, Some(status)),
        (Filesystem::Infeasible(error), _) => (error, Some("NodeResizeInfeasible")),
    };
    let volume = text(&claim.volume["metadata"]["name"]);
    let message = format!("NodeExpandVolume.NodeExpandVolume failed for volume \"{volume}\" : {error}");
    claim.warn("Pod", &pod, &message).await?;
    let Some(status) = status else { return Ok(Next::OnChange) };
    claim
        .report_also(
            resize_status(status),
            &[("NodeResizeError", &format!("failed to expand pvc with {error}"))],
        )
        .await
}
