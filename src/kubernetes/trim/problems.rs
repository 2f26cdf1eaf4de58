//! Classifies the errors in a claim's conditions and in Events. No other code reads their text.

use jiff::Timestamp;
use serde_json::Value;

use super::{
    json::{text, time},
    meta::brief_meta,
};
use crate::resize::objects::{Operation, Problem, Warning};

pub fn of_condition(condition: &Value) -> Option<Problem> {
    let during = match condition["type"].as_str()? {
        "ControllerResizeError" => Operation::GrowingDisk,
        "ModifyVolumeError" => Operation::Modifying,
        "NodeResizeError" => Operation::GrowingFilesystem,
        _ => return None,
    };
    Some(problem(during, time(&condition["lastTransitionTime"]), &condition["message"]))
}

/// The Event that tells of this is sent once, and expires.
pub fn of_lost_claim(claim: &Value) -> Option<Problem> {
    (claim["status"]["phase"] == "Lost").then(|| Problem {
        during: Operation::Binding,
        in_use: false,
        time: None,
        message: format!(
            "its PersistentVolume {} is gone, or is bound to another claim",
            text(&claim["spec"]["volumeName"])
        ),
    })
}

pub fn warning(raw: &Value) -> Option<Warning> {
    let (kind, name) = (raw["involvedObject"]["kind"].as_str()?, raw["involvedObject"]["name"].as_str()?);
    let by_kubelet = raw["source"]["component"] == "kubelet" || raw["reportingComponent"] == "kubelet";
    let during = match (kind, raw["reason"].as_str()?) {
        ("PersistentVolumeClaim" | "PersistentVolume", "VolumeResizeFailed") if !by_kubelet => {
            Operation::GrowingDisk
        }
        (
            "PersistentVolumeClaim" | "PersistentVolume" | "Pod",
            "VolumeResizeFailed" | "FileSystemResizeFailed",
        ) => Operation::GrowingFilesystem,
        ("PersistentVolumeClaim", "VolumeModifyFailed") => Operation::Modifying,
        ("PersistentVolumeClaim", "ProvisioningFailed" | "FailedBinding" | "ClaimLost" | "ClaimMisbound") => {
            Operation::Binding
        }
        // At mount time the kubelet reports a failed resize under these reasons too.
        ("Pod", "FailedMount" | "FailedMapVolume" | "FailedAttachVolume") => Operation::Mounting,
        _ => return None,
    };
    let times = [
        &raw["lastTimestamp"],
        &raw["series"]["lastObservedTime"],
        &raw["eventTime"],
        &raw["metadata"]["creationTimestamp"],
    ];
    let problem = problem(during, times.into_iter().filter_map(time).max(), &raw["message"]);
    let (subject, volume) = match kind {
        "Pod" => (Warning::pod_subject(name), named_volume(&problem.message)),
        "PersistentVolume" => (Warning::pv_subject(name), None),
        _ => (name.to_owned(), None),
    };
    Some(Warning { meta: brief_meta(raw), subject, volume, problem })
}

/// The kubelet writes `… failed for volume "PV" : …`, and has no field for it.
fn named_volume(message: &str) -> Option<String> {
    let (name, _) = message.split_once("for volume \"")?.1.split_once('"')?;
    Some(name.to_owned())
}

fn problem(during: Operation, time: Option<Timestamp>, message: &Value) -> Problem {
    let message = text(message);
    // CSI reserves FailedPrecondition for this. Once the resizer has met it, it uses words of its own.
    let in_use = ["code = FailedPrecondition", "only supports offline expansion"]
        .iter()
        .any(|words| message.contains(words));
    Problem { during, in_use, time, message }
}
