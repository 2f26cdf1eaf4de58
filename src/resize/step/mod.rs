//! What a plan does next, from what it has stored and what was just observed.
//!
//! A first run and a recovery are the same thing: [`next`] never assumes that an earlier action
//! happened or did not, beyond what it sees.
//!
//! The methods of [`Decision`] return a [`Flow`]. Where one has found something to send or to wait for,
//! `?` ends the round with that. Where it continues, there is nothing left for it to do, and the next
//! line can rely on that. The worker carries the outcome out, observes again, and starts from the top.

mod action;
mod claims;
mod fresh;
mod gap;
mod kept;
mod memory;
mod obligations;
mod operator;
mod owner;
mod pause;
mod raise;
mod replace;
mod report;
mod stop;

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::ControlFlow::{self, Break, Continue},
};

use jiff::{SignedDuration, Timestamp};

pub use self::{
    action::{Action, Recipe, Rejection, ResourcePatch, Sent},
    claims::{Reached, hand_over, misses_a_claim},
    fresh::{Fresh, FreshRead, proven_by_cache},
    memory::Memory,
    pause::disagreement,
    raise::{Hazard, harm_of_raising, raise, unsafe_for_operator},
    replace::{obstacle, recipe},
    report::{close, wait},
};
pub use super::time::later;
use super::{
    cluster::{Cluster, Volume},
    ebs::{Disk, DiskId, Fault},
    plan::{FenceClaim, FenceWrite, Plan, Progress, State},
    reason::{Blocker, Failure, Message, Pace, Wait},
};

#[derive(Clone, Debug, Default)]
pub struct Observed {
    /// Read from the API server just now, not from the cache.
    pub live: bool,
    pub cluster: Option<Cluster>,
    /// For each disk that was asked about: what EC2 said, with `None` for a disk it does not know.
    pub disks: BTreeMap<DiskId, Result<Option<Disk>, Fault>>,
    /// Missing StatefulSets whose ControllerRevision is there without an owner. Live only.
    pub orphaned_revisions: BTreeSet<String>,
    /// The namespace is terminating or gone. Live only.
    pub namespace_going: bool,
    /// Why the claims no longer fit their quota, if [`needs_quota`]. Live only.
    pub over_quota: Option<String>,
    /// This replica's mode cannot run the plan; it may only put things back.
    pub frozen: bool,
    pub ebs_settle: SignedDuration,
}

#[derive(Clone, Debug)]
pub enum Next {
    /// Observe the API server itself and decide again.
    Look,
    /// Send these, at once.
    Act(Vec<Action>),
    /// Keep the lease, store nothing, and decide again in a moment.
    Hold,
    Wait {
        until: Timestamp,
    },
    End(Fresh<State>),
}

/// The plan's progress brought up to date, and what to do.
pub fn next(plan: &Plan, memory: &Memory, seen: &Observed, now: Timestamp) -> (Progress, Next) {
    let mut decision = Decision { plan, memory, seen, now, progress: plan.progress.clone() };
    let (Break(outcome) | Continue(outcome)) = decision.decide();
    let next = match outcome {
        // What the cache suggested is in doubt, so none of it is kept.
        Outcome::Next(Next::Look) if !seen.live => return (plan.progress.clone(), Next::Look),
        Outcome::Next(next) => next,
        Outcome::Wait(on) => Next::Wait { until: wait(&mut decision.progress, on, now) },
    };
    if let Next::End(state) = &next {
        close(&mut decision.progress, **state, plan.cancel.as_ref(), now);
    }
    (decision.progress, next)
}

/// Pins the claims of a plan that has not begun, and says how far they are and what would fail it.
pub fn preview(
    plan: &mut Plan,
    seen: &Observed,
    cluster: &Cluster,
    volume: &Volume,
    now: Timestamp,
) -> (Reached, Option<Message<Failure>>) {
    let mut progress = plan.progress.clone();
    let survey = claims::survey(plan, &mut progress, seen, cluster, volume, now);
    plan.progress = progress;
    (survey.reached, survey.failure)
}

/// The disks that [`next`] needs described.
pub fn disks_to_describe(plan: &Plan, cluster: &Cluster, now: Timestamp) -> Vec<DiskId> {
    let members = cluster.volume(&plan.intent.volume).into_iter().flat_map(|volume| &volume.members);
    let wanted = members.filter(|member| {
        let claim = plan.progress.claims.iter().find(|claim| claim.uid == member.claim.meta.uid);
        let inherited = claim.and_then(|claim| claim.inherited.as_ref()).map(|inherited| &inherited.disk);
        match inherited.or(claim.and_then(|claim| claim.disk.as_ref())) {
            Some(disk) => disk.needs_describe(now),
            None => plan.intent.is_direct(member, plan.progress.owner.keeps_requests),
        }
    });
    wanted.filter_map(|member| member.ebs_id().ok()).collect()
}

/// An operator that grows the claims itself may delete its StatefulSet before a quota stops it.
pub fn needs_quota(plan: &Plan) -> bool {
    let owner = &plan.progress.owner;
    owner.step.is_delegated() && owner.step.is_due()
}

/// One round of deciding. `progress` is the plan's, with what this round has learnt.
struct Decision<'a> {
    plan: &'a Plan,
    memory: &'a Memory,
    seen: &'a Observed,
    now: Timestamp,
    progress: Progress,
}

enum Outcome {
    Next(Next),
    Wait(Wait),
}

type Flow<T = ()> = ControlFlow<Outcome, T>;

impl Decision<'_> {
    fn decide(&mut self) -> Flow<Outcome> {
        let seen = self.seen;
        if seen.live {
            self.drop_undo_for_conflicted_writes();
        }
        self.close_gap()?;

        let found = seen.cluster.as_ref().and_then(|it| Some((it, it.volume(&self.plan.intent.volume)?)));
        let Some((cluster, volume)) = found else { return self.end_without_volume() };
        if misses_a_claim(&self.progress, volume) {
            self.require_fresh_read()?;
        }
        if seen.namespace_going {
            self.fail_as_deleted();
        }
        let survey = claims::survey(self.plan, &mut self.progress, seen, cluster, volume, self.now);
        if let (Some(failure), None) = (&survey.failure, &self.progress.error) {
            self.require_fresh_read()?;
            self.progress.error = Some(failure.clone());
        }
        self.fail_if_growth_is_forbidden(volume, survey.reached)?;
        if self.plan.cancel.is_some() || self.progress.error.is_some() || seen.frozen {
            return self.wind_down(cluster, volume, survey);
        }

        let operators_part = self.operators_part(cluster, volume);
        report::steps(&mut self.progress, survey.reached, operators_part.is_some(), self.now);
        let mut waits = self.send(survey.actions)?;
        let owner = &self.progress.owner;
        // A failed resize must never leave a declared size that is untrue, so the disks come first.
        let milestone = if owner.step.is_delegated() { Reached::Modified } else { Reached::DiskGrown };
        let disks_are_ready = survey.reached >= milestone;
        if !owner.is_finished() && (disks_are_ready || owner.holds_lock) {
            match self.update_owner(cluster, volume, disks_are_ready) {
                Break(Outcome::Wait(wait)) => waits.push(wait),
                Break(outcome) => return Break(outcome),
                // What the claims need may depend on the step's new state.
                Continue(()) => return self.decide(),
            }
        }
        self.report_revert(volume)?;

        waits.extend(survey.waits);
        let operators_part = operators_part.filter(|_| survey.reached == Reached::Settled);
        if let Some(wait) = most_pressing(waits).or(operators_part) {
            return Break(Outcome::Wait(wait));
        }
        if survey.reached != Reached::Settled || !self.progress.owner.is_finished() {
            self.require_fresh_read()?;
            return wait_for(
                Blocker::InternalError,
                Pace::Retry,
                "the plan has no next step; please report this",
            );
        }
        self.end(State::Succeeded)
    }

    /// Ends the round with a request for a fresh read, unless this observation is one.
    fn require_fresh_read(&self) -> Flow<FreshRead> {
        self.seen.fresh_read().map_or(Break(Outcome::Next(Next::Look)), Continue)
    }

    /// Ends the round with `Act` if any action can be sent. Otherwise continues with what blocks them.
    fn send(&mut self, actions: Vec<Action>) -> Flow<Vec<Wait>> {
        let (mut free, mut waits) = (Vec::new(), Vec::new());
        for action in actions.into_iter().filter(|action| !self.memory.waived.contains(&action.key())) {
            let claim = match &action {
                Action::Request { claim, .. } | Action::ModifyDisk { claim, .. } => {
                    self.progress.claims.iter_mut().find(|pinned| pinned.uid == claim.meta.uid)
                }
                _ => None,
            };
            if let Some(wait) = self.memory.setbacks.get(&action.key()) {
                claim.into_iter().for_each(|claim| claim.message.clone_from(&wait.on.message));
                waits.push(wait.clone());
                continue;
            }
            if let (Action::ModifyDisk { before, .. }, Some(claim)) = (&action, claim) {
                claim.disk.get_or_insert_default().about_to_ask(*before, self.now);
            }
            let obligations = &mut self.progress.owner.obligations;
            if let Some(write) = obligations.get_mut::<FenceWrite>().filter(|_| action.needs_fence()) {
                write.unanswered = write.unanswered.saturating_add(1);
            }
            if let Action::Reown { claim, .. } = &action {
                obligations
                    .add(FenceClaim { uid: claim.meta.uid.clone(), version: claim.meta.version.clone() });
            }
            free.push(action);
        }
        if free.is_empty() { Continue(waits) } else { Break(Outcome::Next(Next::Act(free))) }
    }

    /// Ends the round with `Act` if any action can be sent, and with `Wait` if all are blocked. Continues if
    /// there are none, or the plan does without them.
    fn require(&mut self, actions: impl IntoIterator<Item = Action>) -> Flow {
        let waits = self.send(actions.into_iter().collect())?;
        most_pressing(waits).map_or(Continue(()), |wait| Break(Outcome::Wait(wait)))
    }
}

fn wait_for<T>(on: Blocker, pace: Pace, message: impl AsRef<str>) -> Flow<T> {
    Break(Outcome::Wait(Wait::new(on, pace, message)))
}

/// The wait to show, which is the first that may need a person, at the pace of the most impatient.
fn most_pressing(waits: Vec<Wait>) -> Option<Wait> {
    let soonest =
        waits.iter().filter_map(|wait| if let Pace::At(time) = wait.pace { Some(time) } else { None }).min();
    let retries = waits.iter().any(|wait| wait.pace == Pace::Retry);
    let pace = if retries { Pace::Retry } else { soonest.map_or(Pace::Watched, Pace::At) };
    waits.into_iter().min_by_key(|wait| wait.on.reason.is_routine()).map(|wait| Wait { pace, ..wait })
}
