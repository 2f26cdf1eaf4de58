//! Where each claim stands, and what it needs next.

mod assessor;
mod attributes;
mod outcome;
mod waits;

use jiff::Timestamp;

use self::assessor::{ClaimAssessor, Todo};
pub use self::{
    assessor::{Reached, hand_over},
    outcome::how_to_take_back,
};
use super::{Observed, action::Action};
use crate::resize::{
    cluster::{Cluster, Member, Volume},
    objects::Meta,
    plan::{ClaimProgress, ClaimState, Plan, Progress},
    reason::{Failure, Message, Wait},
};

pub struct Survey {
    /// By the slowest claim.
    pub reached: Reached,
    pub actions: Vec<Action>,
    pub waits: Vec<Wait>,
    pub failure: Option<Message<Failure>>,
    /// The actions and the waits that even a plan which is stopping must see through.
    pub hand_overs: Vec<Action>,
    pub hand_over_waits: Vec<Wait>,
}

/// Whether a claim that the plan has pinned is not among the volume's.
pub fn misses_a_claim(progress: &Progress, volume: &Volume) -> bool {
    progress.claims.iter().any(|claim| claim.state != ClaimState::Gone && find(volume, claim).is_none())
}

// A recreated claim reuses the name; only the UID says it is still ours.
fn find<'a>(volume: &'a Volume, claim: &ClaimProgress) -> Option<&'a Member> {
    volume.members.iter().find(|member| member.claim.meta.uid == claim.uid)
}

/// Brings the claims in `progress` up to date, pinning any that are new.
pub fn survey(
    plan: &Plan,
    progress: &mut Progress,
    seen: &Observed,
    cluster: &Cluster,
    volume: &Volume,
    now: Timestamp,
) -> Survey {
    let mut survey = Survey {
        reached: Reached::Settled,
        actions: Vec::new(),
        waits: Vec::new(),
        failure: None,
        hand_overs: Vec::new(),
        hand_over_waits: Vec::new(),
    };
    for claim in progress
        .claims
        .iter_mut()
        .filter(|claim| claim.state != ClaimState::Gone && find(volume, claim).is_none())
    {
        let lost = lost(cluster, volume, claim);
        claim.state = ClaimState::Gone;
        claim.message = lost
            .as_ref()
            .map_or_else(|| "deleted, and no replica needs it".into(), |lost| lost.message.clone());
        survey.failure = survey.failure.or(lost);
    }
    let stopping = survey.failure.is_some() || progress.error.is_some() || plan.cancel.is_some();
    for member in &volume.members {
        let Meta { name, uid, .. } = &member.claim.meta;
        if !stopping && progress.claims.iter().all(|claim| claim.uid != *uid) {
            progress.claims.push(ClaimProgress {
                name: name.clone(),
                uid: uid.clone(),
                earlier_verdict: member.claim.verdict(),
                ..ClaimProgress::default()
            });
        }
    }

    for claim in &mut progress.claims {
        let Some(member) = find(volume, claim) else { continue };
        // A cache that lags can still hold a claim that a fresh read has shown to be gone.
        if claim.state == ClaimState::Gone && !seen.live {
            continue;
        }
        if progress.error.is_some() && claim.state == ClaimState::Failed {
            survey.reached = Reached::Nothing;
            continue;
        }
        let assessor = ClaimAssessor { plan, owner: &progress.owner, seen, volume, member, now };
        let (reached, state, todo) = assessor.assess(claim);
        survey.reached = survey.reached.min(reached);
        (claim.state, claim.message) = (state, assessor.remark(state));
        match &todo {
            _ if !claim.awaits_hand_over() => {}
            Todo::Act(Action::ModifyDisk { .. }) => {}
            Todo::Act(action) => survey.hand_overs.push(action.clone()),
            Todo::Wait(wait) if assessor.can_see_modification_end(wait) => {
                survey.hand_over_waits.push(wait.clone())
            }
            _ => {}
        }
        match todo {
            Todo::Nothing => {}
            Todo::Act(action) => survey.actions.push(action),
            Todo::Wait(wait) => {
                claim.message.clone_from(&wait.on.message);
                survey.waits.push(wait);
            }
            Todo::Fail(failure) => {
                (claim.state, claim.message) = (ClaimState::Failed, failure.message.clone());
                survey.failure.get_or_insert(failure);
            }
        }
    }
    outcome::record(progress, volume, plan.intent.target());
    survey
}

/// The failure that a vanished claim means. A scale-down may take a claim with it, and that is none.
fn lost(cluster: &Cluster, volume: &Volume, claim: &ClaimProgress) -> Option<Message<Failure>> {
    let name = &claim.name;
    if volume.members.iter().any(|member| member.name() == name) {
        let message = format!(
            "claim {name} was deleted and made again; the new one was not touched, so send a new request for it"
        );
        return Some(Message::new(Failure::ClaimReplaced, message));
    }
    let unlabelled = Meta { name: name.clone(), ..Meta::default() };
    let needed = cluster
        .templates(volume)
        .any(|(workload, template, _)| workload.set.needs(template, &unlabelled) == Some(true));
    (needed || (volume.members.is_empty() && cluster.workloads.is_empty()))
        .then(|| Message::new(Failure::ClaimDeleted, format!("claim {name} was deleted while the plan ran")))
}
