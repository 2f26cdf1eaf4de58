//! The half of the external-resizer that applies a VolumeAttributesClass. It has the moods of the other half.

use serde_json::{Value, json};

use super::{
    Growth, Next, Outcome, Resizer,
    claim::{Bound, class_of},
    now,
    provisioner::handle_of,
};
use crate::kubernetes::{items, text};

/// `None` if the claim has the class that it asks for, or the driver has refused that.
pub(super) async fn step(claim: &Bound<'_>) -> Option<Outcome> {
    let (status, wanted) =
        (&claim.object["status"], claim.object["spec"]["volumeAttributesClassName"].as_str()?);
    let progress = &status["modifyVolumeStatus"];
    let is_taken_up = progress["targetVolumeAttributesClassName"] == wanted;
    // It does not clear its verdict on one class when the claim goes back to the class that it has.
    let (has_it, is_refused) =
        (status["currentVolumeAttributesClassName"] == wanted, progress["status"] == "Infeasible");
    if (has_it && progress.is_null()) || (is_refused && (is_taken_up || has_it)) {
        return None;
    }
    let mood = claim.stand_ins.moods.lock().resizer.get(
        &claim.key.namespace,
        &claim.key.name,
        class_of(claim.object),
    );
    Some(match mood {
        Resizer::Absent => Ok(Next::OnChange),
        _ if !is_taken_up => report(claim, wanted, "InProgress", None).await,
        Resizer::Held => Ok(Next::OnChange),
        Resizer::Error(message) => report(claim, wanted, "InProgress", Some(message)).await,
        Resizer::Infeasible(message) => report(claim, wanted, "Infeasible", Some(message)).await,
        _ => modify(claim, wanted).await,
    })
}

async fn modify(claim: &Bound<'_>, class: &str) -> Outcome {
    let path = format!("/apis/storage.k8s.io/v1/volumeattributesclasses/{class}");
    let parameters = claim.stand_ins.kubernetes.request("GET", &path, None).await?["parameters"].take();
    let backend = claim.stand_ins.backends.lock().get(class_of(claim.object)).cloned();
    match backend.map(|disks| disks.modify(handle_of(claim.volume), &parameters, claim.requested())) {
        Some(Growth::Working) => Ok(Next::Soon),
        Some(Growth::Error(message)) => report(claim, class, "InProgress", Some(&message)).await,
        Some(Growth::Infeasible(message)) => report(claim, class, "Infeasible", Some(&message)).await,
        Some(Growth::Done(_)) | None => {
            let done = json!({"currentVolumeAttributesClassName": class, "modifyVolumeStatus": null});
            write(claim, done, &[]).await
        }
    }
}

async fn report(claim: &Bound<'_>, class: &str, state: &str, error: Option<&str>) -> Outcome {
    let status = json!({"modifyVolumeStatus": {"targetVolumeAttributesClassName": class, "status": state}});
    let conditions =
        [("ModifyingVolume", "")].into_iter().chain(error.map(|error| ("ModifyVolumeError", error)));
    write(claim, status, &Vec::from_iter(conditions)).await
}

async fn write(claim: &Bound<'_>, mut status: Value, conditions: &[(&str, &str)]) -> Outcome {
    let old = items(&claim.object["status"]["conditions"]);
    let ours = conditions.iter().map(|(kind, message)| {
        let same = old.iter().find(|it| it["type"] == *kind && text(&it["message"]) == *message).cloned();
        same.unwrap_or_else(
            || json!({"type": kind, "status": "True", "message": message, "lastTransitionTime": now()}),
        )
    });
    status["conditions"] =
        old.iter().filter(|it| !text(&it["type"]).starts_with("Modify")).cloned().chain(ours).collect();
    claim
        .stand_ins
        .patch(&format!("{}/status", claim.key.path()), claim.object, json!({"status": status}))
        .await
}
