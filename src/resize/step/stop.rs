//! Ending a plan that is cancelled or has failed, and parking one that this replica may not run.

use std::ops::ControlFlow::{Break, Continue};

use super::{Decision, Flow, Next, Outcome, claims::Survey, most_pressing, wait_for};
use crate::resize::{
    cluster::{Cluster, Volume},
    plan::{State, Stopping},
    reason::{Blocker, Failure, Pace},
};

impl Decision<'_> {
    /// Pays what the plan owes, and then ends it.
    pub(super) fn wind_down(&mut self, cluster: &Cluster, volume: &Volume, survey: Survey) -> Flow<Outcome> {
        // Once one of a paused operator's sets has the new size, the only safe way out is forward.
        if self.progress.owner.holds_lock && !self.progress.owner.step.replacements().is_empty() {
            self.replace_paused_sets(cluster, volume)?;
        }
        self.meet_obligations()?;
        if self.seen.frozen && self.plan.cancel.is_none() && self.progress.error.is_none() {
            let message =
                "no replica that has seen this plan may run it; start one with a --resize-mode that can";
            return wait_for(Blocker::ResizeDisabled, Pace::At(self.now), message);
        }
        if self.progress.stopping() == Stopping::AfterHandOver && !self.seen.frozen {
            // A fault that passes is waited out. A refusal is not, or the plan could never be stopped.
            let mut waits = self.send(survey.hand_overs)?;
            waits.retain(|wait| wait.on.reason == Blocker::KubernetesUnavailable);
            waits.extend(survey.hand_over_waits);
            if let Some(wait) = most_pressing(waits) {
                return Break(Outcome::Wait(wait));
            }
        }
        self.end(State::Cancelled)
    }

    /// Ends the plan in `state`, unless it has failed.
    pub(super) fn end(&mut self, state: State) -> Flow<Outcome> {
        let read = self.require_fresh_read()?;
        self.fail_if_pods_were_lost()?;
        let state = if self.progress.error.is_some() { State::Failed } else { state };
        Continue(Outcome::Next(Next::End(read.vouch_for(state))))
    }

    /// Ends the plan of a volume that is no longer there.
    pub(super) fn end_without_volume(&mut self) -> Flow<Outcome> {
        self.require_fresh_read()?;
        let id = &self.plan.intent.cluster;
        let will_be_back = self.seen.cluster.is_none() && self.seen.orphaned_revisions.contains(&id.name);
        if will_be_back && !self.seen.namespace_going && self.plan.cancel.is_none() {
            let message = format!(
                "{id} is missing, and Postgres has lost the record of its replacement; a replica puts it back from the copy on its ControllerRevision"
            );
            return wait_for(Blocker::StatefulsetSettling, Pace::Retry, message);
        }
        if !will_be_back || self.seen.namespace_going {
            self.fail_as_deleted();
        }
        self.meet_obligations()?;
        self.end(State::Cancelled)
    }

    pub(super) fn fail_as_deleted(&mut self) {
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
}
