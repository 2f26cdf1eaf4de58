//! Whether the target is a size that the volume may have.

use super::{Policy, Request, disks};
use crate::resize::{
    cluster::Volume,
    plan::Intent,
    reason::{Reason, Refusal},
    size::Size,
};

pub fn check_size(
    request: &Request,
    intent: &Intent,
    volume: &Volume,
    policy: &Policy,
) -> Result<(), Refusal> {
    let (target, id, name) = (intent.target, &intent.cluster, &intent.volume);
    if target == Size::ZERO {
        return Ok(());
    }
    let bound: Vec<_> = volume.members.iter().filter(|member| member.is_bound()).collect();
    let smallest = bound
        .iter()
        .map(|member| member.disk_size())
        .min()
        .unwrap_or_else(|| volume.declared.unwrap_or_default());
    // Asking again for a size that the driver rounded up is no attempt to shrink.
    let rounded = !bound.is_empty()
        && bound.iter().all(|member| member.claim.requested == target)
        && smallest <= target.round_up(Size::GI);
    if target < smallest && !rounded {
        return Err(shrink(intent, smallest));
    }

    if let Some(most) = policy.max_size.filter(|&most| target > most) {
        let message =
            format!("{target} for volume {name} of {id} is above this server's --max-size of {most}");
        return Err(Refusal::new(Reason::SizeAboveLimit, message).with("target", target).with("limit", most));
    }
    disks::check_type_limits(intent, volume)?;

    let (base, factor) = (volume.base(), policy.growth_factor);
    let large =
        target.bytes() as f64 > base.bytes() as f64 * factor && target.minus(base) > policy.growth_allowance;
    if large && !request.allow_large_growth {
        let message = format!(
            "growing volume {name} of {id} from {} to {} is more than {factor}x and more than +{}, and cannot be undone; \
             set allow_large_growth if you mean it",
            base.in_gi(),
            target.in_gi(),
            policy.growth_allowance
        );
        return Err(Refusal::new(Reason::GrowthTooLarge, message)
            .with("current", base)
            .with("target", target));
    }
    Ok(())
}

pub fn shrink(intent: &Intent, current: Size) -> Refusal {
    let (now, target) = (current.in_gi(), intent.target.in_gi());
    let message = format!(
        "volume {} of {} is already {now}, and {target} is less; disks cannot shrink, so ask for {current} or more",
        intent.volume, intent.cluster
    );
    Refusal::new(Reason::ShrinkNotSupported, message).with("current", current).with("target", intent.target)
}
