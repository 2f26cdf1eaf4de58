//! A plan's progress as JSON that other releases meet too.
//!
//! 0.1.0 fails a whole listing on one plan that it cannot read. So each part that it might not
//! understand is stored as a stand-in that it does, and the true value goes under `exact`, which it
//! ignores. Reading lays `exact` over the rest.

use serde_json::{Map, Value, json};

use crate::resize::plan::{Format1Owner, Progress, Stopping};

/// The format that this release writes, as a literal for statements. It reads every earlier one too.
macro_rules! own_format {
    () => {
        2
    };
}
pub(super) use own_format;

const FIRST_WAITS: &str = "DISK_RESIZING FILESYSTEM_RESIZING OPERATOR_WORKING OTHER_PLAN STATEFULSET_SETTLING \
    POD_ADOPTION EBS_MODIFYING EBS_BUSY EBS_THROTTLED NO_RESIZER RESIZE_ERROR DISK_IN_USE POD_NEEDED CLAIM_UNBOUND \
    QUOTA_EXCEEDED KUBERNETES_REFUSED KUBERNETES_UNAVAILABLE ROLLOUT_IN_PROGRESS GARBAGE_COLLECTOR CREATE_REFUSED \
    OPERATOR_NOT_REACTING OWNER_CONFLICT RESIZE_DISABLED EBS_RATE_LIMIT EBS_QUOTA EBS_UNAVAILABLE INTERNAL_ERROR";
const FIRST_FAILURES: &str = "CLUSTER_DELETED CLAIM_DELETED CLAIM_REPLACED NAMESPACE_DELETED RESIZE_INFEASIBLE \
    CLASS_NOT_EXPANDABLE KUBERNETES_REFUSED OWNER_REVERTED UNSAFE_FOR_OWNER NOT_AN_EBS_VOLUME DISK_NOT_FOUND \
    EBS_MODIFICATION_FAILED EBS_PERMISSION_DENIED EBS_REFUSED ABANDONED";
const FIRST_NOTICES: &str = "NOTHING_TO_DO DECIMAL_SIZE SIZE_ROUNDED CLAIM_ALREADY_LARGER LEFTOVER_CLAIMS \
    CLAIM_UNBOUND REQUEST_LOWERED REQUEST_UNCHANGED UPDATE_SOURCE OWNER_LEFT_ALONE STATEFULSET_NOT_REPLACED \
    OWNER_REVERTED RETENTION_CHANGED POD_TEMPLATE_CHANGED PODS_MAY_RESTART EBS_COOLDOWN CANCELLED";

/// `json` has had `exact` laid over it.
pub fn read_progress(format: i32, json: &str) -> serde_json::Result<Progress> {
    if format > 1 {
        return serde_json::from_str(json);
    }
    let mut parts: Map<_, _> = serde_json::from_str(json)?;
    let owner: Format1Owner =
        parts.remove("owner").map(serde_json::from_value).transpose()?.unwrap_or_default();
    Ok(Progress { owner: owner.into(), ..serde_json::from_value(parts.into())? })
}

/// The parts of an unreadable progress that can be read alone, for showing.
pub fn salvage_progress(format: i32, json: &str) -> Progress {
    let mut parts: Map<_, _> = serde_json::from_str(json).unwrap_or_default();
    parts.retain(|key, part| read_progress(format, &json!({key: part}).to_string()).is_ok());
    read_progress(format, &Value::from(parts).to_string()).unwrap_or_default()
}

pub fn write_progress(progress: &Progress) -> Value {
    let mut stored = json!(progress);
    let mut exact = json!({"owner": stored["owner"].take()});

    // Any replica finds the StatefulSets that may be missing here, whatever the plan's format.
    let sets: Vec<_> = progress.sets_being_replaced().collect();
    let replacements = sets.iter().enumerate().map(|(index, set)| {
        let stage = if progress.stopping() == Stopping::AfterTheGap && index + 1 == sets.len() {
            "saved"
        } else {
            "adopting"
        };
        json!({"set": set, "stage": stage, "revision_writes": []})
    });
    // With `turn` set, 0.1.0 leaves a cancel to a worker and does not try to replace the plan.
    stored["owner"] = json!({"turn": true, "replacements": Value::from_iter(replacements)});

    let is_new = |message: &Value, first: &str| {
        message["reason"].as_str().is_some_and(|reason| first.split(' ').all(|known| known != reason))
    };
    for (key, first, stand_in) in
        [("waiting", FIRST_WAITS, "INTERNAL_ERROR"), ("error", FIRST_FAILURES, "KUBERNETES_REFUSED")]
    {
        if is_new(&stored[key], first) {
            exact[key] = stored[key].clone();
            stored[key]["reason"] = stand_in.into();
        }
    }
    if let Value::Array(notices) = &mut stored["notices"]
        && notices.iter().any(|notice| is_new(notice, FIRST_NOTICES))
    {
        exact["notices"] = notices.clone().into();
        notices.retain(|notice| !is_new(notice, FIRST_NOTICES));
    }
    stored["exact"] = exact;
    stored
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;

    use super::*;
    use crate::resize::plan::{Cancel, Intent};

    fn assert_kept(stored: &Value, read: &Value, at: &str) {
        match stored {
            Value::Object(fields) => {
                fields.iter().for_each(|(key, value)| assert_kept(value, &read[key], &format!("{at}.{key}")))
            }
            Value::Array(items) => {
                items.iter().enumerate().for_each(|(index, item)| assert_kept(item, &read[index], at))
            }
            _ => assert_eq!(stored, read, "{at}"),
        }
    }

    /// Each file has every field of one format. A new format adds a file; none is ever edited.
    #[test]
    fn what_any_release_stored_is_read_whole() {
        for format in 1..=own_format!() {
            let path = format!("{}/tests/formats/{format}.json", env!("CARGO_MANIFEST_DIR"));
            let sample: Value = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
            assert_kept(
                &sample["intents"],
                &json!(Vec::<Intent>::deserialize(&sample["intents"]).unwrap()),
                &path,
            );
            assert_kept(
                &sample["cancels"],
                &json!(Vec::<Cancel>::deserialize(&sample["cancels"]).unwrap()),
                &path,
            );
            for mut stored in sample["progresses"].as_array().unwrap().clone() {
                let read = json!(read_progress(format, &stored.to_string()).unwrap());
                if format == 1 {
                    // It has another shape now, and its conversion has tests of its own.
                    stored["owner"] = json!({});
                }
                assert_kept(&stored, &read, &path);
            }
        }
    }
}
