//! Reads what release 0.1.0 stored in another shape: above all the owner's step, as a set of flags.

use std::sync::Arc;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::{
    FenceClaim, FenceWrite, Obligations, OwnerProgress, OwnerStep, PauseAndReplace, PutBackSet, Raise,
    Replace, Replacement, RestoreRetention, Successor, Unpause,
};
use crate::resize::objects::{StatefulSet, Version};

/// An intent without a size is stored with a size of zero, so that 0.1.0 can still list it.
pub mod zero_for_none {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use crate::resize::size::Size;

    pub fn serialize<S: Serializer>(size: &Option<Size>, serializer: S) -> Result<S::Ok, S::Error> {
        size.unwrap_or_default().serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Size>, D::Error> {
        Size::deserialize(deserializer).map(|size| Some(size).filter(|&size| size != Size::ZERO))
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Owner {
    step: Step,
    hands_off: bool,
    may_lower: bool,
    raised: bool,
    finish_time: Option<Timestamp>,
    skipped: bool,
    turn: bool,
    armed: Option<FenceWrite>,
    retention: Option<RestoreRetention>,
    reowning: Vec<(String, Version)>,
    pause: Option<Paused>,
    replacements: Vec<Saved>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Step {
    #[default]
    None,
    Replace,
    Raise,
    Delegate,
    PauseAndReplace,
}

#[derive(Deserialize)]
struct Paused {
    flag: Option<Value>,
    size: Value,
    applied: bool,
}

#[derive(Deserialize)]
struct Saved {
    set: Arc<StatefulSet>,
    stage: Stage,
    successor: Option<String>,
    #[serde(default)]
    missed: bool,
    revision_writes: Vec<Timestamp>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Stage {
    Saved,
    Created,
    Adopting,
    Done,
}

impl From<Owner> for OwnerProgress {
    fn from(old: Owner) -> Self {
        let (mut obligations, mut replaced) = (Obligations::default(), Vec::new());
        // That release did not note the pods, so there are none to check.
        for Saved { set, stage, successor, missed, revision_writes } in old.replacements {
            let successor = match (stage, successor) {
                (Stage::Saved, _) => {
                    obligations.add(PutBackSet { old: set, pods: Vec::new(), missed_once: missed });
                    continue;
                }
                (Stage::Created, Some(uid)) => Successor::Created(uid),
                (Stage::Adopting, Some(uid)) => Successor::Adopting(uid),
                _ => Successor::NotFollowed,
            };
            replaced.push(Replacement { old: set, pods: Vec::new(), successor, revision_writes });
        }
        let paused = old.pause.as_ref().is_some_and(|pause| pause.applied);
        old.armed.into_iter().for_each(|write| obligations.add(write));
        old.retention.into_iter().for_each(|retention| obligations.add(retention));
        old.reowning.into_iter().for_each(|(uid, version)| obligations.add(FenceClaim { uid, version }));
        old.pause.into_iter().for_each(|Paused { flag, size, .. }| obligations.add(Unpause { flag, size }));

        let finished = old.finish_time.is_some();
        let raise = match old.finish_time.or(old.raised.then_some(Timestamp::UNIX_EPOCH)) {
            _ if old.skipped => Raise::Skipped,
            time => time.map_or(Raise::Pending, Raise::Raised),
        };
        let step = match old.step {
            Step::None => OwnerStep::NotNeeded,
            Step::Raise => OwnerStep::Raise(raise),
            Step::Delegate => OwnerStep::Delegate(raise),
            Step::Replace => OwnerStep::Replace(match replaced.pop() {
                Some(replacement) => Replace::Replaced(replacement),
                None if old.skipped => Replace::Skipped,
                None if finished => Replace::AlreadyRaised,
                None => Replace::Pending,
            }),
            Step::PauseAndReplace => OwnerStep::PauseAndReplace(match (old.skipped, replaced.is_empty()) {
                (true, true) if !old.raised => PauseAndReplace::Skipped,
                (true, _) => PauseAndReplace::Interrupted(replaced),
                _ if finished => PauseAndReplace::Resumed(replaced),
                (_, true) if !paused => PauseAndReplace::Pending,
                _ => PauseAndReplace::Paused(replaced),
            }),
        };
        Self {
            step,
            obligations,
            holds_lock: old.turn,
            keeps_requests: old.hands_off,
            may_lower: old.may_lower,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(owner: Value) -> OwnerProgress {
        Owner::deserialize(owner).unwrap().into()
    }

    #[test]
    fn each_combination_of_flags_becomes_the_state_that_it_meant() {
        let replaced =
            |stage| json!([{"set": {}, "stage": stage, "successor": "new", "revision_writes": []}]);
        let pause = |applied| json!({"flag": null, "size": "10Gi", "applied": applied});
        let time = "2026-01-01T00:00:00Z";
        for (owner, state) in [
            (json!({}), "NotNeeded"),
            (json!({"step": "replace", "replacements": replaced("saved")}), "Replace(Pending)"),
            (json!({"step": "replace", "replacements": replaced("adopting")}), "Replace(Replaced("),
            (json!({"step": "replace", "skipped": true}), "Replace(Skipped)"),
            (json!({"step": "replace", "finish_time": time}), "Replace(AlreadyRaised)"),
            (json!({"step": "raise"}), "Raise(Pending)"),
            (json!({"step": "raise", "raised": true}), "Raise(Raised("),
            (json!({"step": "delegate", "finish_time": time}), "Delegate(Raised(2026"),
            (json!({"step": "pause_and_replace", "pause": pause(false)}), "PauseAndReplace(Pending)"),
            (json!({"step": "pause_and_replace", "pause": pause(true)}), "PauseAndReplace(Paused([]))"),
            (
                json!({"step": "pause_and_replace", "replacements": replaced("created")}),
                "PauseAndReplace(Paused([R",
            ),
            (json!({"step": "pause_and_replace", "skipped": true}), "PauseAndReplace(Skipped)"),
            (
                json!({"step": "pause_and_replace", "skipped": true, "raised": true}),
                "PauseAndReplace(Interrupted(",
            ),
            (json!({"step": "pause_and_replace", "finish_time": time}), "PauseAndReplace(Resumed("),
        ] {
            let found = format!("{:?}", read(owner.clone()).step);
            assert!(found.starts_with(state), "{owner}: {found}");
        }
    }

    #[test]
    fn all_that_a_plan_had_to_put_back_is_still_owed() {
        let sample: Value = serde_json::from_str(include_str!("../../../tests/formats/1.json")).unwrap();
        let mut stored = sample["progresses"][0]["owner"].clone();
        stored["reowning"] = json!([["claim-0", "7"]]);
        let owner = read(stored.clone());
        let owed = &owner.obligations;

        assert!(owner.holds_lock && owner.keeps_requests && owner.may_lower);
        assert_eq!(json!(owed.get::<FenceWrite>()), stored["armed"]);
        stored["retention"]["switches"] = json!([]);
        assert_eq!(json!(owed.get::<RestoreRetention>()), stored["retention"]);
        assert_eq!(json!(owed.get::<Unpause>()), json!({"flag": false, "size": "10Gi"}));
        assert_eq!(json!(owed.get::<FenceClaim>()), json!({"uid": "claim-0", "version": "7"}));
        let saved = owed.get::<PutBackSet>().unwrap();
        assert_eq!(*saved.old, StatefulSet::deserialize(&stored["replacements"][0]["set"]).unwrap());
        assert!(saved.missed_once);
    }
}
