//! Waiting for an operator's own part of a resize, once its resource has the new size.

use jiff::SignedDuration;

use super::{Decision, later};
use crate::resize::{
    cluster::{Cluster, Member, Owner, Volume},
    plan::{OwnerStep, Raise},
    reason::{Blocker, Pace, Wait},
};

/// How long an operator may take before the plan says that it may need a person.
const USUAL_TIME: SignedDuration = SignedDuration::from_secs(30);

impl Decision<'_> {
    /// The wait for what the operator has yet to do, if there is anything.
    pub(super) fn operators_part(&self, cluster: &Cluster, volume: &Volume) -> Option<Wait> {
        let Owner::Operator(definition, resource) = &cluster.owner else { return None };
        let (OwnerStep::Raise(Raise::Raised(_)) | OwnerStep::Delegate(Raise::Raised(_))) =
            self.progress.owner.step
        else {
            return None;
        };
        let (id, operator, target) = (&cluster.id, &definition.operator, self.plan.intent.target());
        // The old size is back, so the operator has nothing to follow.
        volume.declared.filter(|&declared| declared >= target)?;

        let small = cluster.templates(volume).find(|&(_, _, size)| size < target);
        let what = match (small, volume.members.iter().find_map(orphaned_pod)) {
            (Some((workload, ..)), _) if definition.replaces_sets() => {
                format!("replace StatefulSet {}", workload.set.meta.name)
            }
            (_, Some(pod)) if definition.replaces_sets() => format!("give pod {pod} a StatefulSet again"),
            _ if resource.is_busy => "report that the resize is over".to_owned(),
            _ => return None,
        };
        let message = format!("{id} says {target}, and {operator} has yet to {what}");
        let patience = match &self.progress.waiting {
            Some(waiting) if waiting.reason == Blocker::OperatorNotReacting => self.now,
            Some(waiting) if waiting.reason == Blocker::OperatorWorking => later(waiting.since, USUAL_TIME),
            _ => later(self.now, USUAL_TIME),
        };
        if self.now < patience {
            return Some(Wait::new(Blocker::OperatorWorking, Pace::At(patience), message));
        }
        let message = format!(
            "{message}; check that it runs and is not paused, and read its log. The claims have grown, so cancelling the plan loses nothing"
        );
        Some(Wait::new(Blocker::OperatorNotReacting, Pace::Watched, message))
    }
}

/// While an operator replaces a set, only the replicas' pods show that one is missing.
/// ECK makes its resource their owner meanwhile, but not their controller.
fn orphaned_pod(member: &Member) -> Option<&str> {
    let pod = &member.pod.as_ref()?.meta;
    (pod.controller().is_none() && !pod.deleting && member.name().ends_with(&pod.name)).then_some(&*pod.name)
}
