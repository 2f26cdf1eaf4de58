//! What a worker learns from the answers to its actions.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::action::{Action, Key, Rejection, Sent, Verb};
use crate::resize::{
    ebs::{DiskId, Fault},
    plan::{
        ClaimState, EraseCopy, FenceWrite, OwnerStep, PauseAndReplace, Plan, Progress, RestoreRetention,
        Unpause,
    },
    reason::{Blocker, Failure, Notice, Pace, Wait},
};

/// How often one lease sends the same action before it backs off.
const MOST_TRIES: u32 = 8;

/// Lasts for one lease. Losing it costs a look or a retry, never correctness.
#[derive(Clone, Debug, Default)]
pub struct Memory {
    /// The next observation must come from the API server.
    pub stale: bool,
    /// Another plan holds the owner's lock.
    pub lock_is_taken: bool,
    /// The UID that this worker has deleted and not yet tried to put back, and when.
    pub deleted: Option<(String, Timestamp)>,
    /// This worker's create has been answered with a yes.
    pub(super) created: bool,
    /// The UID and generation of each set whose successor passed a dry run.
    pub(super) probed: BTreeSet<(String, i64)>,
    pub(super) copy_probed: bool,
    /// Actions that are not to be sent again before the plan has waited.
    pub(super) setbacks: BTreeMap<Key, Wait>,
    /// Tidying that was refused, and that the plan goes on without.
    pub(super) waived: BTreeSet<Key>,
    tries: BTreeMap<Key, u32>,
}

impl Memory {
    /// When this worker deleted the set with this UID, if it has yet to try to put it back.
    pub(super) fn deleted_at(&self, uid: &str) -> Option<Timestamp> {
        self.deleted.as_ref().filter(|(deleted, _)| deleted == uid).map(|&(_, time)| time)
    }

    /// Has every set probed again, which counts as no further try.
    pub fn forget_probes(&mut self) {
        self.probed.clear();
        self.tries.retain(|&(verb, _), _| verb != Verb::Probe);
    }

    pub fn absorb(&mut self, plan: &mut Plan, action: &Action, sent: &Sent, now: Timestamp) {
        if let Action::ModifyDisk { claim, disk, .. } = action {
            return absorb_ebs(&mut plan.progress, &claim.meta.uid, disk, sent, now);
        }
        let tries = self.tries.entry(action.key()).or_default();
        *tries += 1;
        let tries = *tries;
        if matches!(action, Action::Create { .. }) {
            // From here on only what is in Kubernetes says whether the set should exist.
            self.deleted = None;
        }

        let obligations = &mut plan.progress.owner.obligations;
        // A copy that cannot be erased now is left to the replicas' sweep, and holds up no plan.
        if let Action::EraseCopy(place) = action
            && (tries > 1 || !matches!(sent, Sent::Unknown(_)))
        {
            return obligations.remove_if(|owed: &EraseCopy| owed == place);
        }
        if let Some(write) = obligations.get_mut::<FenceWrite>()
            && action.needs_fence()
            && matches!(sent, Sent::Conflict | Sent::Refused { .. } | Sent::Withheld(_))
        {
            write.unanswered = write.unanswered.saturating_sub(1);
        }

        // The plan may be handed back, and then cancelled, before it looks again.
        if let (Action::Request { claim, .. }, Sent::Applied | Sent::Unknown(_)) = (action, sent) {
            let asked = plan.progress.claims.iter_mut().filter(|pinned| pinned.uid == claim.meta.uid);
            asked.for_each(|pinned| pinned.state = ClaimState::GrowingDisk);
        }

        let what = action.describe();
        match sent {
            Sent::Applied => self.applied(&mut plan.progress, action, now),
            Sent::Conflict | Sent::Withheld(_) | Sent::Ebs(_) => self.stale = true,
            Sent::Unknown(cause) => {
                self.stale = true;
                if tries >= 2 {
                    self.set_back(
                        action,
                        Blocker::KubernetesUnavailable,
                        format!("trying to {what}: {cause}"),
                    );
                }
            }
            Sent::Unsafe(cause) => self.refused(plan, action, Rejection::Forbidden, cause),
            Sent::Altered => {
                let cause = format!(
                    "admission would change the pod template or the spec of {}, which could restart its pods",
                    action.object()
                );
                self.refused(plan, action, Rejection::Forbidden, &cause);
            }
            Sent::Refused { kind, message } => {
                self.refused(plan, action, *kind, &format!("Kubernetes refuses to {what}: {message}"));
            }
        }
        if tries >= MOST_TRIES && !self.setbacks.contains_key(&action.key()) {
            let message = format!(
                "tried {tries} times to {what}, and something keeps changing it; look for another writer"
            );
            self.set_back(action, Blocker::KubernetesRefused, message);
        }
    }

    fn applied(&mut self, progress: &mut Progress, action: &Action, now: Timestamp) {
        let owner = &mut progress.owner;
        match action {
            Action::Probe { set, .. } => _ = self.probed.insert((set.meta.uid.clone(), set.meta.generation)),
            Action::TakeLock => self.stale = true,
            Action::ProbeCopy { .. } => self.copy_probed = true,
            Action::Delete { set, .. } => {
                (self.created, self.copy_probed) = (false, false);
                self.deleted = Some((set.meta.uid.clone(), now));
            }
            Action::Create { .. } => self.created = true,
            Action::RestoreRevision { set, .. } => {
                let replacements = owner.step.replacements_mut().iter_mut();
                let ours = replacements.filter(|it| it.successor_in_progress() == Some(&set.meta.uid));
                ours.for_each(|replacement| replacement.revision_writes.push(now));
            }
            Action::Retain { .. } => {
                owner.obligations.get_mut::<RestoreRetention>().into_iter().for_each(|it| {
                    // The wait between switches stops growing at the sixth.
                    it.switches.truncate(5);
                    it.switches.push(now);
                });
            }
            Action::Raise(_) => owner.step.set_raised(now),
            Action::Pause(_) if owner.step == OwnerStep::PauseAndReplace(PauseAndReplace::Pending) => {
                owner.step.move_to(PauseAndReplace::Paused);
            }
            Action::Unpause(_) => owner.obligations.remove::<Unpause>(),
            _ => {}
        }
    }

    fn refused(&mut self, plan: &mut Plan, action: &Action, kind: Rejection, cause: &str) {
        // The reason may be a change that the cache has yet to show.
        self.stale = true;
        let progress = &mut plan.progress;
        let can_go_back = progress.owner.step.replacements().is_empty();
        match action {
            Action::Request { .. } if kind == Rejection::OverLimit => {
                self.set_back(
                    action,
                    Blocker::QuotaExceeded,
                    format!("{cause}; raise the limit, and the plan goes on"),
                );
            }
            Action::Request { .. }
            | Action::GrowPv { .. }
            | Action::MarkNodePending { .. }
            | Action::Raise(_)
                if matches!(kind, Rejection::Invalid | Rejection::CannotLower) =>
            {
                progress.fail(Failure::KubernetesRefused, cause);
                self.set_back(action, Blocker::KubernetesRefused, cause.to_owned());
            }
            Action::Probe { .. }
            | Action::Retain { .. }
            | Action::Disown { .. }
            | Action::Delete { .. }
            | Action::Pause(_)
                if can_go_back =>
            {
                progress.skip_owner(cause);
            }
            Action::ProbeCopy { .. } | Action::Create { .. } => {
                let id = plan.id;
                let message = format!(
                    "{cause}. Its pods run on, but nothing replaces one that dies. Remove the obstacle, or print the set with \
                     `headroom admin saved-statefulset {id}`, mend it and create it"
                );
                self.set_back(action, Blocker::CreateRefused, message);
            }
            Action::Reown { .. } => {
                progress.notice(Notice::RetentionChanged, format!("{cause}; it may outlive its StatefulSet"));
                self.waived.insert(action.key());
            }
            Action::RestoreFields { .. } | Action::RestorePolicyManagers { .. } => {
                progress.notice(
                    Notice::UpdateSource,
                    format!("{cause}; the next server-side apply needs --force-conflicts"),
                );
                self.waived.insert(action.key());
            }
            Action::FenceSet { .. } | Action::FenceResource { .. }
                if progress.owner.obligations.get::<FenceWrite>().is_some_and(|it| it.unanswered > 0) =>
            {
                let message = format!(
                    "{cause}. An earlier write that got no answer can land until that object changes; allow this one, or edit the object in any way"
                );
                self.set_back(action, Blocker::KubernetesRefused, message);
            }
            Action::FenceSet { .. } | Action::FenceClaim { .. } | Action::FenceResource { .. } => {
                _ = self.waived.insert(action.key())
            }
            _ => self.set_back(
                action,
                Blocker::KubernetesRefused,
                format!("{cause}; check Headroom's role and the admission rules"),
            ),
        }
    }

    fn set_back(&mut self, action: &Action, on: Blocker, message: String) {
        self.setbacks.insert(action.key(), Wait::new(on, Pace::Retry, message));
    }
}

fn absorb_ebs(progress: &mut Progress, uid: &str, id: &DiskId, sent: &Sent, now: Timestamp) {
    let Some(claim) = progress.claims.iter_mut().find(|claim| claim.uid == uid) else { return };
    let disk = claim.disk.get_or_insert_default();
    let answered = match sent {
        Sent::Withheld(until) => return disk.withheld(*until),
        Sent::Applied => disk.answered(id, Ok(()), now),
        Sent::Ebs(fault) => disk.answered(id, Err(fault), now),
        _ => disk.answered(id, Err(&Fault::Unknown(String::new())), now),
    };
    if let Err(error) = answered {
        (claim.state, claim.message) = (ClaimState::Failed, error.message.clone());
        progress.error.get_or_insert(error);
    }
}
