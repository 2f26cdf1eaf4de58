//! Keeps a plan's notices and cost true to what becomes of its claims.

use crate::resize::{
    cluster::{Member, Volume},
    plan::{ClaimProgress, ClaimState, Progress},
    reason::{Notice, some_of},
    size::Size,
};

pub fn record(progress: &mut Progress, volume: &Volume, target: Size) {
    let (mut larger, mut deleted) = (Vec::new(), Vec::new());
    for claim in &progress.claims {
        let Some(member) = volume.members.iter().find(|member| member.claim.meta.uid == claim.uid) else {
            continue;
        };
        let size = member.certain_disk_size();
        progress.cost.iter_mut().for_each(|cost| cost.include(&claim.uid, size));
        let settled = matches!(claim.state, ClaimState::Done | ClaimState::AwaitingMount);
        if settled && claim.initial < target && size > target.round_up(Size::GI) {
            larger.push(format!("{} to {size}", claim.name));
        }
        if member.claim.meta.deleting {
            deleted.push(being_deleted(member));
        }
    }
    if !larger.is_empty() {
        progress.notices.retain(|notice| notice.reason != Notice::GrewLarger);
        let message =
            format!("grew beyond the {target} that was asked for, and cannot shrink: {}", some_of(larger));
        progress.notice(Notice::GrewLarger, message);
    }
    progress
        .notices
        .retain(|notice| notice.reason != Notice::ClaimBeingDeleted || deleted.contains(&notice.message));
    deleted.iter().for_each(|message| progress.notice(Notice::ClaimBeingDeleted, message));
}

fn being_deleted(member: &Member) -> String {
    let then = match &member.pv {
        Some(pv) if pv.retained => {
            format!(
                "it goes when the pod does, and its data is then left on PersistentVolume {}",
                pv.meta.name
            )
        }
        Some(pv) => format!(
            "its data goes when the pod does. To keep the disk, run \
             `kubectl patch pv {} -p '{{\"spec\":{{\"persistentVolumeReclaimPolicy\":\"Retain\"}}}}'`",
            pv.meta.name
        ),
        None => "it goes when the pod does".into(),
    };
    format!("claim {} has been deleted, and lasts only while a pod uses it: {then}", member.name())
}

/// For a cancelled plan: how far the requests that it leaves raised can be lowered, if at all.
pub fn how_to_take_back(progress: &Progress) -> Option<String> {
    let is_raised = |claim: &&ClaimProgress| {
        claim.disk.is_none() && (claim.state == ClaimState::GrowingDisk || claim.queued)
    };
    let capacity = progress.claims.iter().filter(is_raised).map(|claim| claim.capacity).max()?;
    // An operator would raise them again.
    (!progress.owner.step.is_delegated()).then(|| {
        format!(
            "Until a disk has grown, Kubernetes 1.32 and later can lower its request to any size above {capacity}: \
             resize to {} or more with replace set",
            capacity.next_gi()
        )
    })
}
