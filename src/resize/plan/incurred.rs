//! The growth and the cost that really came of a plan. Each byte counts for one plan, so they can be added up.

use super::{ClaimProgress, ClaimState, Plan, State};
use crate::resize::size::Size;

impl ClaimProgress {
    /// Its disk before and after. A plan of 0.1.0 knows only its capacities.
    pub fn growth(&self) -> (Size, Size) {
        let (before, after) = self.disk_sizes.unwrap_or((self.initial, self.capacity));
        (before, after.max(before))
    }

    /// For a plan that ended before this disk was seen to grow. `next` is where the claim's next plan
    /// began, and `now` is the disk's size today.
    pub fn settle(&mut self, target: Size, next: Option<Size>, now: Option<Size>) {
        let (before, seen) = self.growth();
        let after = match next {
            Some(next) => next.min(target.max(seen)),
            None => now.unwrap_or_default().min(target).max(seen),
        };
        self.disk_sizes = Some((before, after));
    }
}

impl Plan {
    /// The claims whose disks may have grown for this plan after it had ended.
    pub fn unsettled_claims(&mut self) -> impl Iterator<Item = &mut ClaimProgress> {
        let (has_ended, operator_asks) = (self.state.has_ended(), self.progress.owner.step.has_raised());
        self.progress.claims.iter_mut().filter(move |claim| {
            has_ended
                && match claim.state {
                    ClaimState::GrowingDisk | ClaimState::GrowingFilesystem | ClaimState::Failed => true,
                    ClaimState::AwaitingMount => claim.queued,
                    ClaimState::Pending => operator_asks,
                    ClaimState::Done | ClaimState::Unbound | ClaimState::Gone => false,
                }
        })
    }

    pub fn grown(&self) -> Size {
        self.progress
            .claims
            .iter()
            .map(ClaimProgress::growth)
            .map(|(before, after)| after.minus(before))
            .sum()
    }

    /// What the target adds to the disks as the plan first saw them.
    pub fn planned_growth(&self) -> Size {
        let before =
            self.progress.claims.iter().map(|claim| claim.growth().0).filter(|&size| size > Size::ZERO);
        before.map(|before| self.intent.target().minus(before)).sum()
    }

    /// In US dollars a month. `None` where the plan has no estimate.
    pub fn incurred_usd(&self) -> Option<f64> {
        let cost = self.progress.cost.as_ref()?;
        let of_disk = |claim: &ClaimProgress| {
            let (disk, (before, after)) = (cost.disks.get(&claim.uid)?, claim.growth());
            let has_settings = claim.disk.as_ref().is_some_and(|disk| disk.usable.is_some());
            let for_size = disk.usd_per_gib * after.gib().saturating_sub(before.gib()) as f64;
            Some(for_size + if has_settings { disk.usd_for_settings } else { 0.0 })
        };
        let usd = match self.state {
            _ if !cost.disks.is_empty() => self.progress.claims.iter().filter_map(of_disk).sum(),
            // 0.1.0 stored only the estimate for all disks.
            State::Succeeded => cost.added_monthly_usd,
            _ => {
                cost.added_monthly_usd * self.grown().bytes() as f64
                    / self.planned_growth().bytes().max(1) as f64
            }
        };
        Some((usd * 100.0).round() / 100.0 + 0.0)
    }
}
