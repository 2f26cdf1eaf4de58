//! The kubelet's part of a resize. The claim's request and class play no part in it.

use super::{
    Filesystem, Key, Next, Outcome,
    claim::{Bound, class_of, resize_status},
    resizer::PENDING,
};

pub(super) async fn step(claim: &Bound<'_>) -> Outcome {
    let writable = claim.stand_ins.mounts(claim.key).any(|read_only| !read_only);
    if !writable || claim.disk() <= claim.capacity() {
        return Ok(Next::OnChange);
    }
    let Key { namespace, name, .. } = claim.key;
    let mood = claim.stand_ins.moods.lock().filesystem.get(namespace, name, class_of(claim.object));
    let (status, target) = match (claim.resize_status(), claim.allocated()) {
        // A claim that was never expanded simply follows its PV.
        ("", None) => ("", claim.disk()),
        (status @ ("NodeResizePending" | "NodeResizeInProgress"), Some(allocated)) => (status, allocated),
        // Any other is left alone, with no error, however large its PV is.
        _ => return Ok(Next::OnChange),
    };
    match (mood, status) {
        (Filesystem::Held, _) => Ok(Next::OnChange),
        (_, "NodeResizePending") => claim.report(resize_status("NodeResizeInProgress"), &[PENDING]).await,
        (Filesystem::Working, _) => claim.finish(target).await,
        (Filesystem::Error(message) | Filesystem::Infeasible(message), "") => {
            claim.warn("VolumeResizeFailed", message).await
        }
        (Filesystem::Error(message), _) => {
            claim.report(resize_status(status), &[PENDING, ("NodeResizeError", message)]).await
        }
        (Filesystem::Infeasible(message), _) => {
            claim
                .report(resize_status("NodeResizeInfeasible"), &[PENDING, ("NodeResizeError", message)])
                .await
        }
    }
}
