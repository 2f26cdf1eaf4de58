//! How far a volume may grow.

use super::{Claim, Disk, Limit, Settings, Volume};
use crate::resize::size::Size;

#[derive(Clone, Copy, Debug)]
pub(super) struct Room {
    /// The largest size that the volume can reach, and what says so.
    pub cap: (Limit, Size),
    /// The largest size that the next step can reach.
    pub step: (Limit, Size),
    /// Sizes are multiples of this.
    pub unit: Size,
}

impl Room {
    /// `size` is that of the claim which needs to grow, and `largest` that of the largest claim.
    pub fn of(settings: &Settings, volume: &Volume, size: Size, largest: Size) -> Self {
        let unit = if volume.disk == Disk::Ebs || size >= Size::GI { Size::GI } else { Size::MI };
        let round_down =
            |size: Size| Size::from_bytes(u128::from(size) / u128::from(unit) * u128::from(unit));
        let quota = volume.quota_room.map(|room| level(volume.claims, |claim| claim.requested, room));
        let budget = settings.monthly_budget_usd.zip(volume.usd_per_gib.filter(|&price| price > 0.0));
        let budget = budget.map(|(budget, price)| {
            // A budget that buys a whole number of GiB must not lose one to binary fractions.
            let gib = (budget - volume.spent_usd + 1e-6) / price;
            level(volume.claims, Claim::size, Size::from_bytes((gib * Size::GI.bytes() as f64) as u128))
        });
        let max_step = settings.max_step.map(|step| size.plus(step.of(size).max(unit)).max(largest));

        let stated = [(Limit::MaxSize, settings.max_size)].into_iter().chain(volume.ceilings.iter().copied());
        // EBS rounds a request up to a whole GiB, which would take it past the limit.
        let stated = stated
            .map(|(limit, size)| (limit, if volume.disk == Disk::Ebs { round_down(size) } else { size }));
        let derived = [(Limit::Quota, quota), (Limit::Budget, budget), (Limit::MaxStep, max_step)];
        let limits =
            stated.chain(derived.into_iter().filter_map(|(limit, size)| Some((limit, round_down(size?)))));
        let least = |with_steps: bool| {
            let limits = limits.clone().filter(|&(limit, _)| with_steps || limit != Limit::MaxStep);
            limits.min_by_key(|&(_, size)| size).unwrap_or((Limit::MaxSize, settings.max_size))
        };
        Self { cap: least(false), step: least(true), unit }
    }
}

/// The largest size to which all claims can be raised by adding at most `room` in all.
fn level<'a>(claims: &[Claim<'a>], size: impl Fn(&Claim<'a>) -> Size, room: Size) -> Size {
    let mut sizes: Vec<_> = claims.iter().map(size).collect();
    sizes.sort_unstable();
    let levels = sizes.into_iter().zip(1..).scan(u128::from(room), |sum, (size, count)| {
        *sum += u128::from(size);
        Some(Size::from_bytes(*sum / count))
    });
    levels.min().unwrap_or(Size::MAX)
}
