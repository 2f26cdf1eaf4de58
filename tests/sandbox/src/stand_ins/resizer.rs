//! The CSI external-resizer and the driver behind it.

use serde_json::json;

use super::{
    Growth, Key, Kind, Next, Outcome, Resizer,
    claim::{Bound, class_of, resize_status},
    provisioner::{disk_size, handle_of},
};
use crate::{kubernetes::text, quantity};

const IN_PROGRESS: &str = "ControllerResizeInProgress";
const INFEASIBLE: &str = "ControllerResizeInfeasible";
const ERROR: &str = "ControllerResizeError";
const DRIVER: &str = "disk.csi.example.com";
const RESIZING: (&str, &str) = ("Resizing", "");
/// Set for online expansion too, where no restart is needed.
const PENDING: (&str, &str) = (
    "FileSystemResizePending",
    "Waiting for user to (re-)start a pod to finish file system resize of volume on node.",
);

pub(super) async fn step(claim: &Bound<'_>) -> Outcome {
    let Key { namespace, name, .. } = claim.key;
    let mood = claim.stand_ins.moods.lock().resizer.get(namespace, name, class_of(claim.object));
    let (mood, retrying) = match mood {
        Resizer::Retrying(mood) => (mood.clone(), true),
        mood => (mood, false),
    };
    match mood {
        Resizer::Absent => return Ok(Next::OnChange),
        Resizer::ErrorEventOnly(message) => {
            claim.report(json!({}), &[RESIZING]).await?;
            return warn(claim, &rpc_error("Internal", message)).await;
        }
        _ => {}
    }

    // An attempt that may still succeed keeps its size, even if the request has changed since.
    // Only an error that is final becomes a condition.
    let target = match (claim.resize_status(), claim.allocated()) {
        (INFEASIBLE, Some(allocated)) if allocated == claim.requested() && !retrying => {
            return Ok(Next::OnChange);
        }
        (IN_PROGRESS | INFEASIBLE, Some(allocated)) if allocated == claim.requested() => allocated,
        (IN_PROGRESS, Some(allocated)) if !claim.has_condition(ERROR) => allocated,
        _ => {
            let mut status = resize_status(IN_PROGRESS);
            status["allocatedResources"] = json!({"storage": quantity(claim.requested())});
            return claim.report(status, &[RESIZING]).await;
        }
    };

    let backend = claim.stand_ins.backends.lock().get(class_of(claim.object)).cloned();
    let size = disk_size(&claim.volume["metadata"]["annotations"], target);
    let (growth, next) = match (mood, backend) {
        (Resizer::Held, _) => (Growth::Working, Next::OnChange),
        (Resizer::Error(message), _) => (Growth::Error(message.into()), Next::OnChange),
        (Resizer::Infeasible(message), _) => (Growth::Infeasible(message.into()), Next::OnChange),
        (Resizer::Uncertain(message), _) => {
            return warn(claim, &rpc_error("DeadlineExceeded", message)).await;
        }
        (Resizer::OfflineOnly, _) if claim.stand_ins.mounts(claim.key).next().is_some() => {
            if !claim.has_condition(ERROR) {
                let error = rpc_error("FailedPrecondition", "Only offline volume expansion is supported");
                return fail(claim, IN_PROGRESS, &error).await;
            }
            let message = format!(
                "Unable to expand {namespace}/{name} because CSI driver {DRIVER} only supports \
                 offline expansion and volume is currently in-use"
            );
            return claim.warn("PersistentVolumeClaim", claim.object, &message).await;
        }
        (_, Some(disks)) => (disks.grow(handle_of(claim.volume), size), Next::Soon),
        (_, None) => (Growth::Done(size), Next::OnChange),
    };
    match growth {
        Growth::Done(size) => hand_over(claim, size.max(claim.disk())).await,
        Growth::Working => Ok(next),
        Growth::Error(message) => {
            fail(claim, IN_PROGRESS, &rpc_error("Internal", &message)).await.map(|_| next)
        }
        Growth::Infeasible(message) => fail(claim, INFEASIBLE, &rpc_error("OutOfRange", &message)).await,
    }
}

async fn hand_over(claim: &Bound<'_>, size: i64) -> Outcome {
    if size > claim.disk() {
        let patch = json!({
            "metadata": {"annotations": {"volume.alpha.kubernetes.io/pre-resize-capacity": quantity(claim.capacity())}},
            "spec": {"capacity": {"storage": quantity(size)}},
        });
        claim
            .stand_ins
            .patch(&Key::of(Kind::Volume, &claim.volume["metadata"]).path(), claim.volume, patch)
            .await?;
    }
    if claim.object["spec"]["volumeMode"] == "Block" {
        claim.finish(size).await
    } else {
        // The error of an attempt that failed before stays.
        claim.report_also(resize_status("NodeResizePending"), &[RESIZING, PENDING]).await
    }
}

fn rpc_error(code: &str, message: &str) -> String {
    format!("rpc error: code = {code} desc = {message}")
}

async fn warn(claim: &Bound<'_>, error: &str) -> Outcome {
    let volume = text(&claim.volume["metadata"]["name"]);
    let message = format!("resize volume \"{volume}\" by resizer \"{DRIVER}\" failed: {error}");
    claim.warn("PersistentVolumeClaim", claim.object, &message).await
}

async fn fail(claim: &Bound<'_>, status: &str, error: &str) -> Outcome {
    claim
        .report(resize_status(status), &[RESIZING, (ERROR, &format!("failed to expand pvc with {error}"))])
        .await?;
    warn(claim, error).await
}
