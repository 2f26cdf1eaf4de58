//! Moves the owner's step on, by the procedure that intake chose.

use std::ops::ControlFlow::Continue;

use super::{Decision, Flow, Reached};
use crate::resize::{
    cluster::{Cluster, Owner, Volume},
    next_apply::{forbids_owner_change, harm_of_changing},
    plan::{OwnerStep, Replace},
    reason::{Failure, Notice},
    template_class,
};

impl Decision<'_> {
    /// Continues once the step has moved to another state, has given up its lock, or has failed the plan.
    pub(super) fn update_owner(&mut self, cluster: &Cluster, volume: &Volume, disks_are_ready: bool) -> Flow {
        match (&self.progress.owner.step, &cluster.owner) {
            (step, _) if !step.is_due() => {}
            // A replica has come whose disk has yet to grow. Nothing is declared yet, so the step begins again later.
            (OwnerStep::Replace(_), Owner::Set(_)) if !disks_are_ready => {}
            (OwnerStep::Replace(_), Owner::Set(_)) => self.replace_unmanaged(cluster, volume)?,
            (OwnerStep::Raise(_) | OwnerStep::Delegate(_), Owner::Operator(definition, resource)) => {
                self.raise_resource(definition, resource, cluster, volume)?;
            }
            (OwnerStep::PauseAndReplace(_), Owner::Operator(definition, resource)) => {
                self.pause_and_replace(definition, resource, cluster, volume)?;
            }
            _ => self.skip_owner("the cluster has another kind of owner now")?,
        }
        // The step is over, so what it changed is undone and the lock is given up.
        // An operator is unpaused before anything waits for a pod.
        self.unpause()?;
        self.wait_for_adoption()?;
        self.meet_obligations()
    }

    fn replace_unmanaged(&mut self, cluster: &Cluster, volume: &Volume) -> Flow {
        let intent = &self.plan.intent;
        if !template_class::is_due(intent, cluster, volume) {
            template_class::note_left_out(&mut self.progress, intent, cluster, volume);
        }
        let outdated = cluster.templates(volume).find(|&(workload, template, size)| {
            size < intent.target() || template_class::due(intent, cluster, &workload.set, template).is_some()
        });
        let Some((workload, template, _)) = outdated else {
            self.progress.owner.step = OwnerStep::Replace(Replace::AlreadyRaised);
            return Continue(());
        };
        if let Some(cause) = self.why_owner_must_stay(cluster, volume).or(super::obstacle(&workload.set)) {
            return self.skip_owner(&cause);
        }
        self.wait_for_rollout(workload)?;
        self.delete_set(cluster, workload, template)
    }

    /// Intake has asked this too, but a new owner, source or setting can appear while the disks grow.
    pub(super) fn why_owner_must_stay(&self, cluster: &Cluster, volume: &Volume) -> Option<String> {
        let managed = cluster.stranger.as_ref().map(|it| format!("it is now managed by {}", it.description));
        let exception = volume.terms.exception.as_ref().map(|it| it.because.to_string());
        managed.or(exception).or_else(|| forbids_owner_change(cluster, volume, &self.plan.intent))
    }

    /// Intake has asked this too, but the resource can change before every claim has been asked to grow.
    pub(super) fn fail_if_growth_is_forbidden(&mut self, volume: &Volume, reached: Reached) -> Flow {
        let goes_on = self.plan.cancel.is_none() && self.progress.error.is_none();
        let has_more_to_ask = self.plan.intent.size.is_some() && reached < Reached::Asked;
        if let Some(because) = volume.terms.forbids_growth().filter(|_| goes_on && has_more_to_ask) {
            self.require_fresh_read()?;
            self.progress.fail(Failure::UnsafeForOwner, because);
        }
        Continue(())
    }

    pub(super) fn skip_owner(&mut self, cause: &str) -> Flow {
        self.require_fresh_read()?;
        self.progress.skip_owner(cause);
        if let Some(cluster) = self.seen.cluster.as_ref().filter(|cluster| cluster.id.is_set())
            && let Some(volume) = cluster.volume(&self.plan.intent.volume)
        {
            template_class::note_left_out(&mut self.progress, &self.plan.intent, cluster, volume);
        }
        Continue(())
    }

    /// Says so if the owner is back at a smaller size. Headroom does not fight over it.
    pub(super) fn report_revert(&mut self, volume: &Volume) -> Flow {
        let owner = &self.progress.owner;
        let reverted = volume.declared.is_some_and(|declared| declared < self.plan.intent.target());
        let reported = self.progress.notices.iter().any(|notice| notice.reason == Notice::OwnerReverted);
        if owner.is_finished() && owner.step.has_raised() && reverted && !reported {
            self.require_fresh_read()?;
            self.note_revert(volume);
        }
        Continue(())
    }

    pub(super) fn note_revert(&mut self, volume: &Volume) {
        let (cluster, declared) = (&self.plan.intent.cluster, volume.declared.unwrap_or_default());
        let advice = self.advice_after_revert(volume);
        let message = format!(
            "something put {declared} back in {cluster}, which now differs from its claims; {advice}"
        );
        self.progress.notice(Notice::OwnerReverted, message);
    }

    /// For a resource that is paused at a smaller size, after a pause and raise that got no answer.
    pub(super) fn note_likely_revert(&mut self, volume: &Volume) {
        let (cluster, declared) = (&self.plan.intent.cluster, volume.declared.unwrap_or_default());
        let advice = self.advice_after_revert(volume);
        let message = format!(
            "Headroom had no answer to its pause and raise of {cluster}, and found it paused at {declared}. Either something \
             put that size back, or the patch never arrived and the pause was someone else's. The pause flag goes back to \
             what it was, so if the pause was yours, set it again. The resource now differs from its claims; {advice}"
        );
        self.progress.notice(Notice::OwnerReverted, message);
    }

    fn advice_after_revert(&self, volume: &Volume) -> String {
        let (cluster, target) = (&self.plan.intent.cluster, self.plan.intent.target());
        let harm = self.seen.cluster.as_ref().and_then(|cluster| match &cluster.owner {
            Owner::Operator(definition, _) => harm_of_changing(definition),
            _ => None,
        });
        match harm {
            Some(harm) => format!("do not change {} by hand or at its source: {harm}", volume.size_path()),
            None if cluster.is_set() => format!(
                "leave {} as it is where it comes from, since Kubernetes refuses a changed template. To bring both in line: \
                 (1) stop whatever put it back; (2) resize to {target} again; \
                 (3) only if that plan has replaced the StatefulSet, set {target} there",
                volume.size_path()
            ),
            None => format!("set {} to {target} where it comes from", volume.size_path()),
        }
    }
}
