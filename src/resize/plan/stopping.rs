//! The one rule for stopping. A cancel, a plan that replaces this one, `admin abandon` and a failure
//! all ask it whether the plan may end where it stands.

use super::{ClaimProgress, Inherited, Intent, Mode, Obligation, Plan, Progress, PutBackSet};
use crate::resize::reason::{Failure, some_of};

/// When a plan can end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stopping {
    /// It owes nothing.
    AtOnce,
    /// An EBS disk may have grown without Kubernetes having been told, and that space would be paid
    /// for and never used. A plan that replaces this one can take the debt over.
    AfterHandOver,
    /// It has changed the owner in a way that it must undo itself.
    AfterUndo,
    /// A StatefulSet may be missing, so not even a cancel is taken.
    AfterTheGap,
}

impl Progress {
    pub fn stopping(&self) -> Stopping {
        if self.owner.obligations.has::<PutBackSet>() {
            Stopping::AfterTheGap
        } else if self.owner.holds_lock {
            Stopping::AfterUndo
        } else if self.claims.iter().any(ClaimProgress::awaits_hand_over) {
            Stopping::AfterHandOver
        } else {
            Stopping::AtOnce
        }
    }

    /// Writes off what the plan owes and fails it, naming what a person may have to put right.
    /// False if it owes nothing, and so can simply be cancelled.
    pub fn abandon(&mut self) -> bool {
        if self.stopping() == Stopping::AtOnce {
            return false;
        }
        let left = self.owner.obligations.0.iter().filter_map(|obligation| match obligation {
            Obligation::PutBackSet(_) => Some("; its StatefulSet may be missing"),
            Obligation::RestoreRetention(_) => Some("; its whenDeleted policy may still be Retain"),
            Obligation::Unpause(_) => Some("; its operator may still be paused"),
            Obligation::FenceWrite(_) | Obligation::FenceClaim(_) | Obligation::EraseCopy(_) => None,
        });
        let mut message: String = ["an administrator abandoned the plan"].into_iter().chain(left).collect();
        let disks = some_of(self.claims.iter().filter(|it| it.awaits_hand_over()).map(|it| &it.name));
        if !disks.is_empty() {
            message += &format!("; the disks of {disks} may have grown without Kubernetes having been told");
        }
        (self.error, self.owner.holds_lock) = (None, false);
        self.fail(Failure::Abandoned, message);
        true
    }
}

impl Plan {
    /// Why a plan with this intent, for the claims that it `has`, may not replace this one just now.
    pub fn why_not_replaceable(&self, by: &Intent, has: impl Fn(&str) -> bool) -> Option<String> {
        let mut owed = self.progress.claims.iter().filter(|claim| claim.awaits_hand_over());
        // The new plan must be able to follow those disks in EC2, and they cannot shrink.
        let can_inherit =
            by.mode != Mode::Pvc && by.target() >= self.intent.target() && owed.all(|it| has(&it.uid));
        match self.progress.stopping() {
            Stopping::AtOnce => None,
            Stopping::AfterHandOver if can_inherit => None,
            Stopping::AfterHandOver => Some(format!(
                "EBS has been asked to grow its disks, so only a request for the same claims, in mode ebs or auto and for {} or more, can replace it",
                self.intent.target()
            )),
            Stopping::AfterUndo | Stopping::AfterTheGap => {
                Some("it is changing the owner just now and cannot be replaced, so wait for that".into())
            }
        }
    }

    /// Moves what `old` owes to this plan, which replaces it. False, with nothing moved, if it may not.
    pub fn take_over(&mut self, old: &mut Self) -> bool {
        let claims = &mut self.progress.claims;
        if old.why_not_replaceable(&self.intent, |uid| claims.iter().any(|it| it.uid == uid)).is_some() {
            return false;
        }
        for owed in old.progress.claims.iter_mut().filter(|claim| claim.awaits_hand_over()) {
            let own = owed.disk.take().map(|disk| Inherited {
                target: old.intent.target(),
                settings: old.intent.ebs.clone().unwrap_or_default(),
                disk,
            });
            // A plan modifies no disk before it has handed over what it inherited.
            let debt = owed.inherited.take().or(own);
            claims.iter_mut().filter(|it| it.uid == owed.uid).for_each(|it| it.inherited = debt.clone());
        }
        true
    }
}
