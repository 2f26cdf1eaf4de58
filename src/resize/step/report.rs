//! Keeps a plan's steps, wait and history true to what it is doing.

use jiff::{SignedDuration, Timestamp};

use super::{Reached, claims::how_to_take_back, later};
use crate::resize::{
    history::Happened,
    plan::{Cancel, ClaimProgress, ClaimState, Progress, State, StepKind, StepState, Waiting},
    reason::{Notice, Pace, Wait, some_of},
};

const SLOWEST_POLL: SignedDuration = SignedDuration::from_mins(30);

/// Marks the steps that are behind the plan, and the one it is at.
pub fn steps(progress: &mut Progress, reached: Reached, awaits_operator: bool, now: Timestamp) {
    // An operator that grows the claims itself does the rest of its part last.
    let is_delegated = progress.owner.step.is_delegated();
    for step in
        progress.steps.iter_mut().filter(|step| matches!(step.state, StepState::Pending | StepState::Running))
    {
        if step.start_time.is_none() {
            (step.state, step.start_time) = (StepState::Running, Some(now));
            progress.history.note(Happened::Step, &step.description, now);
        }
        let finished = match step.kind {
            StepKind::ModifyDisks => reached >= Reached::Modified,
            StepKind::GrowClaims => reached >= Reached::Asked,
            StepKind::AwaitDisks => reached >= Reached::DiskGrown,
            StepKind::UpdateOwner => progress.owner.is_finished() && (is_delegated || !awaits_operator),
            StepKind::AwaitCapacity => reached == Reached::Settled && !awaits_operator,
        };
        if !finished {
            break;
        }
        let skipped = step.kind == StepKind::UpdateOwner && progress.owner.step.is_skipped();
        (step.state, step.finish_time) =
            (if skipped { StepState::Skipped } else { StepState::Done }, Some(now));
    }
}

/// Records a wait and says when to look again. The longer it has lasted, the less often.
pub fn wait(progress: &mut Progress, Wait { on, pace }: Wait, now: Timestamp) -> Timestamp {
    let same = progress.waiting.take().filter(|waiting| waiting.reason == on.reason);
    if same.as_ref().is_none_or(|waiting| waiting.message != on.message) {
        progress.history.wait(on.reason, &on.message, now);
    }
    let routine = on.reason.is_routine();
    let since = same.map_or(now, |waiting| waiting.since);
    let until = if let Pace::At(time) = pace { Some(time).filter(|_| !routine) } else { None };
    progress.waiting = Some(Waiting { reason: on.reason, message: on.message, since, until });

    let age = now.duration_since(since);
    match pace {
        Pace::At(time) => time,
        Pace::Retry => {
            later(now, (age / 4).clamp(SignedDuration::from_millis(500), SignedDuration::from_mins(1)))
        }
        Pace::Watched if routine => later(now, age.clamp(SignedDuration::from_secs(30), SLOWEST_POLL)),
        // Thousands of plans can wait for a person at once, and each poll costs a lease.
        Pace::Watched => later(now, SLOWEST_POLL),
    }
}

/// Writes a plan's last words.
pub fn close(progress: &mut Progress, state: State, cancel: Option<&Cancel>, now: Timestamp) {
    for step in &mut progress.steps {
        match step.state {
            StepState::Running if state == State::Failed => step.state = StepState::Failed,
            StepState::Running | StepState::Pending => step.state = StepState::Skipped,
            _ => continue,
        }
        step.finish_time = step.start_time.and(Some(now));
    }
    progress.waiting = None;

    if let Some(Cancel { by, reason, time }) = cancel {
        let why = if reason.is_empty() { String::new() } else { format!(": {reason}") };
        progress.history.note(Happened::CancelRequested, &format!("by {by}{why}"), *time);
    }
    let unused = some_of(progress.claims.iter().filter(|it| it.awaits_hand_over()).map(|claim| &claim.name));
    if !unused.is_empty() {
        let message = format!(
            "EBS was asked to grow the disks of {unused}, but Kubernetes has not been told; ask for the same size again to use the space"
        );
        progress.notice(Notice::RequestUnchanged, message);
    }
    if state == State::Cancelled {
        let names = |states: &[ClaimState]| {
            let state = |claim: &ClaimProgress| match claim.state {
                ClaimState::AwaitingMount if claim.queued => ClaimState::GrowingDisk,
                state => state,
            };
            let names = some_of(
                progress
                    .claims
                    .iter()
                    .filter(|claim| states.contains(&state(claim)))
                    .map(|claim| &claim.name),
            );
            if names.is_empty() { "none".to_owned() } else { names }
        };
        // An operator grows the claims of a resource that was raised, with or without the plan.
        let delegated = progress.owner.step.is_delegated() && progress.owner.step.has_raised();
        let (asked, not_asked): (&[_], &[_]) = if delegated {
            (&[ClaimState::GrowingDisk, ClaimState::Pending], &[ClaimState::Unbound])
        } else {
            (&[ClaimState::GrowingDisk], &[ClaimState::Pending, ClaimState::Unbound])
        };
        let message = format!(
            "already grown: {}; asked to grow, which cancelling does not stop: {}; not asked: {}{}",
            names(&[ClaimState::Done, ClaimState::AwaitingMount, ClaimState::GrowingFilesystem]),
            names(asked),
            names(not_asked),
            how_to_take_back(progress).map_or(String::new(), |how| format!(". {how}")),
        );
        progress.notice(Notice::Cancelled, message);
    }
    let last_words = match &progress.error {
        Some(error) if state == State::Failed => format!("failed: {}", error.message),
        _ => state.to_string(),
    };
    progress.history.note(Happened::Ended, &last_words, now);
}
