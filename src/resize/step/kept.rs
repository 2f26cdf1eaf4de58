//! Checks that a replaced StatefulSet still has the pods that it had.

use std::ops::ControlFlow::Continue;

use super::{Decision, Flow};
use crate::resize::{
    cluster::Workload,
    objects::split_ordinal,
    plan::{PodRef, Replacement, Successor},
    reason::{Failure, Notice, some_of},
};

impl Decision<'_> {
    /// Notes the pods that did not survive. Those that a scale-down or a later rollout took do not count.
    pub(super) fn check_pods(&mut self, replacement: &Replacement) -> Flow {
        let old = &replacement.old;
        let Some(Workload { set, pods, missing, .. }) = self.workload(&old.meta.name) else {
            return Continue(());
        };
        let rolls = set.partition.is_some() && set.update_revision != old.update_revision;
        if rolls && set.meta.generation > 1 {
            return Continue(());
        }
        let fate = |PodRef { name, uid }: &PodRef| {
            let ordinal = split_ordinal(name)?.1;
            let pod = pods.iter().find(|pod| pod.meta.uid == *uid && !pod.meta.deleting);
            match pod.map(|pod| pod.meta.controller()) {
                _ if !set.has_ordinal(ordinal) => None,
                None => Some(format!("{name} was deleted")),
                Some(Some(by)) if by.kind != "StatefulSet" || by.name != set.meta.name => {
                    Some(format!("{name} was adopted by {} {}", by.kind, by.name))
                }
                _ if rolls
                    && !missing
                    && !set.update_revision.is_empty()
                    && set.partition <= Some(ordinal) =>
                {
                    Some(format!("{name} is due to restart on another pod template"))
                }
                _ => None,
            }
        };
        let lost = some_of(replacement.pods.iter().filter_map(fate));
        let is_news = self.progress.notices.iter().all(|notice| notice.reason != Notice::PodsLost);
        if !lost.is_empty() && is_news {
            self.require_fresh_read()?;
            let message = format!(
                "StatefulSet {} did not keep its pods while it was replaced: {lost}. Check the workload's health",
                old.meta.name
            );
            self.progress.notice(Notice::PodsLost, message);
        }
        Continue(())
    }

    /// The last check of a plan, which fails it if any pod was lost. Once a successor has adopted the
    /// pods they may come and go, so it looks again only where that successor is no longer there.
    pub(super) fn fail_if_pods_were_lost(&mut self) -> Flow {
        for replacement in self.progress.owner.step.replacements().to_vec() {
            let current =
                self.workload(&replacement.old.meta.name).filter(|workload| !workload.set.meta.deleting);
            if current.is_none_or(|it| replacement.successor != Successor::Adopted(it.set.meta.uid.clone())) {
                self.check_pods(&replacement)?;
            }
        }
        let lost = self.progress.notices.iter().find(|notice| notice.reason == Notice::PodsLost).cloned();
        if let Some(lost) = lost {
            self.progress.fail(Failure::PodsLost, lost.message);
        }
        Continue(())
    }
}
