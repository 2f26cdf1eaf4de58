//! Putting back what the owner's step changed along the way, on every ending.

use std::ops::ControlFlow::Continue;

use super::{Action, Flow, ResourcePatch, Step, disagreement, pause};
use crate::resize::{
    cluster::Owner,
    objects::Meta,
    owners::scalar,
    plan::{Replacement, Stage},
    reason::{Blocker, Notice, Pace},
    size::Size,
};

impl Step<'_> {
    /// Goes on once nothing is left to put back, and gives up the cluster's turn.
    pub(super) fn release(&mut self) -> Flow {
        if !self.progress.owner.turn {
            return Continue(());
        }
        self.confirm()?;
        self.disarm()?;
        self.restore_retention()?;
        self.unpause()?;
        self.fence_claims()?;
        self.unfence()?;
        let owner = &mut self.progress.owner;
        owner.replacements.iter_mut().for_each(|replacement| replacement.stage = Stage::Done);
        owner.turn = false;
        Continue(())
    }

    /// A write is stored before it is sent, and someone else's may get in between. What was noted
    /// for it is then out of date, and "putting it back" would undo their change.
    pub(super) fn forget_defeated(&mut self) {
        let Some(cluster) = &self.seen.cluster else { return };
        let live = |uid: &str| {
            let present = cluster.workloads.iter().filter(|workload| !workload.missing);
            present.map(|workload| &workload.set).find(|set| set.meta.uid == uid && !set.meta.deleting)
        };
        let (intent, owner) = (&self.plan.intent, &mut self.progress.owner);
        owner.replacements.retain(|Replacement { set: saved, stage, .. }| {
            *stage > Stage::Saved
                || live(&saved.meta.uid).is_none_or(|set| set.meta.version == saved.meta.version)
        });
        // Our own switch to Retain would have made us the field's only manager.
        owner.retention.take_if(|retention| {
            live(&retention.uid).is_some_and(|set| !set.deletes_claims && set.policy_by_others)
        });

        if let Owner::Operator(definition, resource) = &cluster.owner
            && let Some(paused) = owner.pause.as_mut().filter(|paused| !paused.applied)
            && let Some(armed) = owner.armed.as_ref().filter(|armed| armed.version != resource.meta.version)
            && cluster.volume(&intent.volume).and_then(|volume| volume.declared) < Some(intent.target)
        {
            // The pause comes with the new size. To have one without the other takes a second edit.
            paused.applied = definition.is_paused(resource)
                && resource.meta.generation >= armed.generation.saturating_add(2);
            owner.pause.take_if(|paused| !paused.applied);
        }
    }

    /// Each object that a write of this step can be armed on, with the action that fences it.
    fn fences(&self, on: bool) -> Vec<(Meta, Action)> {
        let Some(cluster) = &self.seen.cluster else { return Vec::new() };
        let sets =
            cluster.workloads.iter().filter(|workload| !workload.missing).map(|workload| &workload.set);
        let mut fences: Vec<_> =
            sets.map(|set| (set.meta.clone(), Action::FenceSet { set: set.clone(), on })).collect();
        let claims = cluster.workloads.iter().flat_map(|workload| &workload.claims);
        let fenced = claims.filter(|claim| claim.meta.fenced);
        fences.extend(
            fenced.map(|claim| (claim.meta.clone(), Action::FenceClaim { claim: claim.clone(), on })),
        );
        if let Owner::Operator(definition, resource) = &cluster.owner {
            fences.push((
                resource.meta.clone(),
                Action::FenceResource { definition: definition.clone(), resource: resource.clone(), on },
            ));
        }
        fences
    }

    /// A delete that lands after its copy is dropped would lose the set. So before anything is
    /// forgotten, the object's version is moved past the precondition of every write sent so far.
    fn disarm(&mut self) -> Flow {
        let Some(armed) = self.progress.owner.armed.clone() else { return Continue(()) };
        self.confirm()?;
        if let Some((meta, fence)) = self
            .fences(true)
            .into_iter()
            .find(|(meta, _)| meta.uid == armed.uid && meta.version == armed.version)
        {
            if meta.fenced {
                self.unfence()?;
            }
            self.require([fence])?;
        }
        let owner = &mut self.progress.owner;
        owner.armed = None;
        owner.replacements.retain(|replacement| replacement.stage > Stage::Saved);
        Continue(())
    }

    /// An owner reference that lands after its set has been replaced again would have the claim
    /// collected. So each claim is moved past the version that one was sent for. Needs a live look.
    pub(super) fn fence_claims(&mut self) -> Flow {
        let workloads = self.seen.cluster.iter().flat_map(|cluster| &cluster.workloads);
        let reowning = &self.progress.owner.reowning;
        let fences: Vec<_> = workloads
            .flat_map(|workload| &workload.claims)
            .filter(|claim| {
                reowning.iter().any(|(uid, at)| *uid == claim.meta.uid && *at == claim.meta.version)
            })
            .map(|claim| Action::FenceClaim { claim: claim.clone(), on: !claim.meta.fenced })
            .collect();
        self.require(fences)?;
        self.progress.owner.reowning.clear();
        Continue(())
    }

    pub(super) fn unfence(&mut self) -> Flow {
        let fenced = self.fences(false).into_iter().filter(|(meta, _)| meta.fenced);
        self.require(fenced.map(|(_, action)| action))
    }

    pub(super) fn restore_retention(&mut self) -> Flow {
        let Some(retention) = self.progress.owner.retention.clone() else { return Continue(()) };
        self.confirm()?;
        match self
            .workload(&retention.set)
            .filter(|workload| !workload.missing && !workload.set.meta.deleting)
        {
            Some(workload) => {
                let set = &workload.set;
                let same = set.meta.uid == retention.uid;
                if same && !set.deletes_claims {
                    self.require([Action::RestorePolicy { set: set.clone() }])?;
                }
                if same && set.written_by_us {
                    self.require([Action::RestorePolicyManagers {
                        set: set.clone(),
                        managers: retention.managers,
                    }])?;
                }
                // The controller would not take back the claims that a scale-down left.
                let loose = workload.claims.iter().filter(|claim| {
                    set.deletes_claims
                        && retention.claims.contains(&claim.meta.uid)
                        && claim.meta.controller().is_none()
                        && !claim.meta.is_owned_by(&set.meta)
                });
                self.require(loose.map(|claim| Action::Reown { claim: claim.clone(), set: set.clone() }))?;
            }
            None => {
                let message = format!(
                    "StatefulSet {} was deleted while its whenDeleted policy was switched to Retain, so its claims may remain",
                    retention.set
                );
                self.progress.notice(Notice::RetentionChanged, message);
            }
        }
        self.progress.owner.retention = None;
        Continue(())
    }

    /// An operator that finds its resource and a template at different sizes deletes every pod. So the
    /// flag goes back only once they agree: at the new size or, if no set was replaced, at the old one.
    pub(super) fn unpause(&mut self) -> Flow {
        let Some(paused) = self.progress.owner.pause.clone() else { return Continue(()) };
        self.confirm()?;
        self.disarm()?;
        let (seen, intent) = (self.seen, &self.plan.intent);
        if let Some(cluster) = &seen.cluster
            && let Owner::Operator(definition, resource) = &cluster.owner
            && definition.is_paused(resource)
        {
            let mut size = None;
            if let Some(volume) = cluster.volume(&intent.volume)
                && let Some(why) = disagreement(cluster, volume)
            {
                let old = scalar(&paused.size).as_deref().and_then(Size::from_quantity);
                let mut sizes = cluster.templates(volume).map(|(_, _, size)| size);
                let common = sizes.next().filter(|&first| sizes.all(|size| size == first));
                let stays_paused = resource.flag == paused.flag;
                let undoable = !self.is_committed() && volume.declared == Some(intent.target);
                if undoable && (stays_paused || common == old) {
                    size = volume.field.clone().zip(Some(paused.size));
                    if std::mem::take(&mut self.progress.owner.raised) {
                        self.progress
                            .skip_owner("its StatefulSets were not replaced, so the size was put back");
                    }
                } else if !stays_paused {
                    let way_out = match common {
                        Some(size) => format!("set {} to {size}, at its source too", volume.size_path()),
                        None => {
                            "delete that set with --cascade=orphan and create it with the resource's size"
                                .into()
                        }
                    };
                    let message = format!(
                        "the operator stays paused, because {why} and unpausing would delete pods; {way_out}"
                    );
                    return pause(Blocker::OwnerConflict, Pace::Retry, message);
                }
            }
            if size.is_some() || resource.flag != paused.flag {
                let patch = ResourcePatch {
                    definition: definition.clone(),
                    resource: resource.clone(),
                    size,
                    flag: Some(paused.flag),
                };
                self.require([Action::Unpause(patch)])?;
            }
        }
        self.progress.owner.pause = None;
        Continue(())
    }
}
