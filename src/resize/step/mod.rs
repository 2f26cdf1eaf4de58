//! What a plan does next, from what it has stored and what was just observed.
//!
//! A first run and a recovery are the same thing: [`next`] never assumes that an earlier action
//! happened or did not, beyond what it sees.

mod action;
mod claims;
mod gap;
mod kept;
mod memory;
mod owner;
mod replace;
mod report;
mod undo;

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::ControlFlow::{self, Break, Continue},
};

use jiff::{SignedDuration, Timestamp};

pub use self::{
    action::{Action, Recipe, Rejection, ResourcePatch, Sent},
    claims::{Reached, hand_over, misses_a_claim},
    memory::Memory,
    owner::{Hazard, disagreement, raise, unsafe_for_operator},
    replace::{obstacle, recipe},
    report::{close, wait},
};
use super::{
    cluster::{Cluster, Volume},
    ebs::{Disk, DiskId, Fault},
    plan::{ClaimProgress, OwnerStep, Plan, Progress, State},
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
    End(State),
}

/// The plan's progress brought up to date, and what to do.
pub fn next(plan: &Plan, memory: &Memory, seen: &Observed, now: Timestamp) -> (Progress, Next) {
    let mut step = Step { plan, memory, seen, now, progress: plan.progress.clone() };
    let (Break(stop) | Continue(stop)) = step.decide();
    let next = match stop {
        // What the cache suggested is in doubt, so none of it is kept.
        Stop::Next(Next::Look) if !seen.live => return (plan.progress.clone(), Next::Look),
        Stop::Next(next) => next,
        Stop::Wait(on) => Next::Wait { until: wait(&mut step.progress, on, now) },
    };
    if let Next::End(state) = next {
        close(&mut step.progress, state, plan.cancel.as_ref(), now);
    }
    (step.progress, next)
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
        match claim.and_then(|claim| claim.disk.as_ref()) {
            Some(disk) => disk.needs_describe(now),
            None => plan.intent.is_direct(member, plan.progress.owner.hands_off),
        }
    });
    wanted.filter_map(|member| member.ebs_id().ok()).collect()
}

/// An operator that grows the claims itself may delete its StatefulSet before a quota stops it.
pub fn needs_quota(plan: &Plan) -> bool {
    let owner = &plan.progress.owner;
    owner.step == OwnerStep::Delegate && !owner.raised && owner.finish_time.is_none()
}

pub fn later(time: Timestamp, by: SignedDuration) -> Timestamp {
    time.checked_add(by).unwrap_or(time)
}

/// One decision in the making.
struct Step<'a> {
    plan: &'a Plan,
    memory: &'a Memory,
    seen: &'a Observed,
    now: Timestamp,
    progress: Progress,
}

enum Stop {
    Next(Next),
    Wait(Wait),
}

/// `?` leaves with the decision; going on means that there is nothing to do here.
type Flow<T = ()> = ControlFlow<Stop, T>;

impl Step<'_> {
    fn decide(&mut self) -> Flow<Stop> {
        if self.seen.live {
            self.forget_defeated();
        }
        self.put_back()?;

        let seen = self.seen;
        let Some((cluster, volume)) = seen
            .cluster
            .as_ref()
            .and_then(|cluster| Some((cluster, cluster.volume(&self.plan.intent.volume)?)))
        else {
            self.confirm()?;
            self.vanished();
            self.release()?;
            return Continue(self.ending());
        };
        if misses_a_claim(&self.progress, volume) {
            self.confirm()?;
        }
        if seen.namespace_going {
            self.vanished();
        }
        let survey = claims::survey(self.plan, &mut self.progress, seen, cluster, volume, self.now);
        if let (Some(failure), None) = (&survey.failure, &self.progress.error) {
            self.confirm()?;
            self.progress.error = Some(failure.clone());
        }
        if self.plan.cancel.is_some() || self.progress.error.is_some() || seen.frozen {
            return self.wind_down(cluster, volume, survey);
        }

        report::steps(&mut self.progress, survey.reached, self.now);
        let mut waits = self.send(survey.actions)?;
        let owner = &self.progress.owner;
        // A failed resize must never leave a declared size that is untrue, so the disks come first.
        let due = survey.reached
            >= if owner.step == OwnerStep::Delegate { Reached::Modified } else { Reached::DiskGrown };
        if owner.finish_time.is_none() && (due || owner.turn) {
            match self.update_owner(cluster, volume) {
                Break(Stop::Wait(wait)) => waits.push(wait),
                Break(stop) => return Break(stop),
                // What the claims need may depend on it.
                Continue(()) => return self.decide(),
            }
        }
        self.report_revert(volume)?;

        waits.extend(survey.waits);
        if let Some(wait) = most_pressing(waits) {
            return Continue(Stop::Wait(wait));
        }
        self.confirm()?;
        if survey.reached < Reached::Settled || self.progress.owner.finish_time.is_none() {
            return Continue(Stop::Wait(Wait::new(
                Blocker::InternalError,
                Pace::Retry,
                "the plan has no next step; please report this",
            )));
        }
        self.fail_if_pods_were_lost()?;
        Continue(Stop::Next(Next::End(if self.progress.error.is_some() {
            State::Failed
        } else {
            State::Succeeded
        })))
    }

    /// Leaves the cluster consistent and stops.
    fn wind_down(&mut self, cluster: &Cluster, volume: &Volume, survey: claims::Survey) -> Flow<Stop> {
        if self.progress.owner.pause.is_some() && self.is_committed() {
            self.replace_shards(cluster, volume)?;
        }
        self.release()?;
        if self.seen.frozen {
            if self.plan.cancel.is_none() && self.progress.error.is_none() {
                let message =
                    "no replica that has seen this plan may run it; start one with a --resize-mode that can";
                return Continue(Stop::Wait(Wait::new(Blocker::ResizeDisabled, Pace::At(self.now), message)));
            }
        } else {
            // A disk that was modified is handed to Kubernetes, or its new space would be paid for and never used.
            let open: Vec<_> =
                self.progress.claims.iter().filter(|claim| claim.awaits_hand_over()).cloned().collect();
            let is_open = |name: &str| open.iter().any(|claim: &ClaimProgress| claim.name == name);
            let hand_overs = survey.actions.into_iter().filter(|action| match action {
                Action::Request { claim, .. } | Action::MarkNodePending { claim, .. } => {
                    is_open(&claim.meta.name)
                }
                Action::GrowPv { pv, .. } => pv.claim.as_ref().is_some_and(|(_, name)| is_open(name)),
                _ => false,
            });
            // A fault that passes is waited out. A refusal is not, or the plan could never be stopped.
            let mut waits = self.send(hand_overs.collect())?;
            waits.retain(|wait| wait.on.reason == Blocker::KubernetesUnavailable);
            waits.extend(survey.waits.into_iter().filter(|wait| {
                use Blocker::{EbsBusy, EbsModifying, EbsThrottled, EbsUnavailable};
                matches!(wait.on.reason, EbsModifying | EbsBusy | EbsThrottled | EbsUnavailable)
                    && open.iter().any(|claim| claim.message == wait.on.message)
            }));
            if let Some(wait) = most_pressing(waits) {
                return Continue(Stop::Wait(wait));
            }
        }
        self.confirm()?;
        self.fail_if_pods_were_lost()?;
        Continue(self.ending())
    }

    fn ending(&self) -> Stop {
        Stop::Next(Next::End(if self.progress.error.is_some() { State::Failed } else { State::Cancelled }))
    }

    fn vanished(&mut self) {
        let intent = &self.plan.intent;
        let id = &intent.cluster;
        let (reason, message) = if self.seen.namespace_going {
            (Failure::NamespaceDeleted, format!("namespace {} was deleted", id.namespace))
        } else if self.seen.cluster.is_some() {
            (Failure::ClusterDeleted, format!("{id} has lost its volume {}", intent.volume))
        } else if id.is_claim() {
            (Failure::ClaimDeleted, format!("{id} was deleted"))
        } else {
            (
                Failure::ClusterDeleted,
                format!("{id} was deleted by someone else, and Headroom did not bring it back"),
            )
        };
        self.progress.fail(reason, message);
    }

    /// Goes on only with an observation that did not come from the cache.
    fn confirm(&self) -> Flow {
        if self.seen.live { Continue(()) } else { Break(Stop::Next(Next::Look)) }
    }

    /// Leaves with the actions that may be sent. If there are none, gives what holds back the others.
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
            if let Some(armed) = self.progress.owner.armed.as_mut().filter(|_| action.is_armed()) {
                armed.unanswered = armed.unanswered.saturating_add(1);
            }
            if let Action::Reown { claim, .. } = &action {
                let reowning = &mut self.progress.owner.reowning;
                reowning.retain(|(uid, _)| *uid != claim.meta.uid);
                reowning.push((claim.meta.uid.clone(), claim.meta.version.clone()));
            }
            free.push(action);
        }
        if free.is_empty() { Continue(waits) } else { Break(Stop::Next(Next::Act(free))) }
    }

    /// Leaves with the actions or with what holds them back. Goes on if there are none, or all are waived.
    fn require(&mut self, actions: impl IntoIterator<Item = Action>) -> Flow {
        let waits = self.send(actions.into_iter().collect())?;
        most_pressing(waits).map_or(Continue(()), |wait| Break(Stop::Wait(wait)))
    }
}

fn pause<T>(on: Blocker, pace: Pace, message: impl AsRef<str>) -> Flow<T> {
    Break(Stop::Wait(Wait::new(on, pace, message)))
}

/// The wait to show, which is the first that may need a person, at the pace of the most impatient.
fn most_pressing(waits: Vec<Wait>) -> Option<Wait> {
    let soonest =
        waits.iter().filter_map(|wait| if let Pace::At(time) = wait.pace { Some(time) } else { None }).min();
    let retries = waits.iter().any(|wait| wait.pace == Pace::Retry);
    let pace = if retries { Pace::Retry } else { soonest.map_or(Pace::Watched, Pace::At) };
    waits.into_iter().min_by_key(|wait| wait.on.reason.is_routine()).map(|wait| Wait { pace, ..wait })
}
