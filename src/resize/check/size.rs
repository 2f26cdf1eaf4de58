//! Whether the target is a size that the volume may have.

use super::{Policy, Request};
use crate::resize::{
    cluster::{Cluster, Member, Volume},
    plan::{Intent, OwnerStep},
    reason::{Reason, Refusal, some_of},
    size::Size,
};

pub fn check_size(
    request: &Request,
    intent: &Intent,
    volume: &Volume,
    policy: &Policy,
) -> Result<(), Refusal> {
    let (Some(target), id, name) = (intent.size, &intent.cluster, &intent.volume) else { return Ok(()) };
    let bound: Vec<_> = volume.members.iter().filter(|member| member.is_bound()).collect();
    let smallest = bound
        .iter()
        .map(|member| if request.replace { member.certain_disk_size() } else { member.disk_size() })
        .min()
        .unwrap_or_else(|| volume.declared.unwrap_or_default());
    // Asking again for a size that the driver rounded up is no attempt to shrink.
    let rounded = !bound.is_empty()
        && bound.iter().all(|member| member.claim.requested == target)
        && smallest <= target.round_up(Size::GI);
    if target < smallest && !rounded {
        let mut refusal = shrink(intent, smallest);
        if bound.iter().any(|member| member.is_heading_past(smallest)) {
            let lowest = smallest.next_gi();
            refusal.message +=
                &format!("; to take back the larger request, ask for {lowest} with replace set");
            refusal = refusal.with("smallestSize", lowest);
        }
        return Err(refusal);
    }

    if let Some(most) = policy.max_size.filter(|&most| target > most) {
        let message =
            format!("{target} for volume {name} of {id} is above this server's --max-size of {most}");
        return Err(Refusal::new(Reason::SizeAboveLimit, message).with("target", target).with("limit", most));
    }
    Ok(())
}

/// Refuses growth that is probably a slip of the finger.
pub fn check_growth(
    request: &Request,
    intent: &Intent,
    volume: &Volume,
    policy: &Policy,
) -> Result<(), Refusal> {
    let (Some(target), id, name) = (intent.size, &intent.cluster, &intent.volume) else { return Ok(()) };
    let (base, factor) = (volume.base(), policy.growth_factor);
    if target > policy.largest_ordinary_growth(base) && !request.allow_large_growth {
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

/// Whether the plan may lower requests. Refuses a request that seems to take back a larger one, and cannot.
pub fn check_take_back(
    request: &Request,
    intent: &Intent,
    cluster: &Cluster,
    volume: &Volume,
    step: &OwnerStep,
) -> Result<bool, Refusal> {
    let target = intent.target();
    // An operator that grows claims would raise the request again. A claim that grows alone has a field
    // only under such an operator.
    let is_enforced = cluster.operator_grows(volume) || (cluster.id.is_claim() && volume.field.is_some());
    let resource_says = volume.declared.filter(|&declared| is_enforced && declared > target);
    let may_lower = request.replace && resource_says.is_none() && !step.is_delegated();

    let heading_past = || volume.members.iter().filter(|member| member.is_heading_past(target));
    let grows_something = volume.declared.is_some_and(|declared| declared < target)
        || volume.members.iter().any(|member| member.is_bound() && member.claim.capacity < target);
    let sizes = heading_past().map(|member| (member.claim.requested, member.claim.capacity));
    let Some((requested, capacity)) = sizes.reduce(|a, b| (a.0.max(b.0), a.1.max(b.1))) else {
        return Ok(may_lower);
    };
    if intent.size.is_none() || (grows_something && !request.replace) {
        return Ok(may_lower);
    }
    let refuse = |why: String| {
        let names = some_of(heading_past().map(Member::name));
        Refusal::new(
            Reason::ShrinkNotSupported,
            format!("{requested} is still requested for {names}, and {why}"),
        )
        .with("current", capacity)
        .with("requested", requested)
        .with("target", target)
    };
    if let Some(declared) = resource_says {
        return Err(refuse(format!(
            "the operator would undo a lower request while {} says {declared} in {}; \
             if the operator allows it, lower that first, to a size above {capacity}",
            intent.part_of.as_ref().map_or(&intent.cluster, |whole| &whole.cluster),
            volume.size_path()
        )));
    }
    if capacity >= target {
        let smallest = capacity.next_gi();
        let begun = heading_past().filter_map(|member| member.larger_resize_in_progress(target)).max();
        let begun = begun.map_or(String::new(), |size| {
            format!("; the resizer has begun on {size}, and may still finish that")
        });
        return Err(refuse(format!(
            "Kubernetes lowers a request only to a size above the capacity, which is {capacity}; \
             ask for {smallest} with replace set (Kubernetes 1.32 or later){begun}"
        ))
        .with("smallestSize", smallest));
    }
    Ok(may_lower)
}

pub fn shrink(intent: &Intent, current: Size) -> Refusal {
    let (now, target) = (current.in_gi(), intent.target().in_gi());
    let message = format!(
        "volume {} of {} is already {now}, and {target} is less; disks cannot shrink, so ask for {current} or more",
        intent.volume, intent.cluster
    );
    Refusal::new(Reason::ShrinkNotSupported, message).with("current", current).with("target", intent.target())
}
