//! What a caller should know before saying yes.

use super::Request;
use crate::resize::{
    cluster::{Member, Volume},
    plan::{Intent, Plan, Progress},
    reason::{Notice, some_of},
    size::Size,
    typed::{Amount, Typed},
};

pub fn about_size(progress: &mut Progress, request: &Request, intent: &Intent, volume: &Volume) {
    if let Some(Typed::Absolute(amount) | Typed::Add(amount)) = request.size
        && amount.decimal
    {
        let size = amount.size;
        progress
            .notice(Notice::DecimalSize, format!("{size} counts in powers of 1000 and is {}", size.in_gi()));
    }
    let Some(resolved) = request.size.and_then(|size| size.resolve(volume.base()).ok()) else { return };
    if let Some(Typed::Add(Amount { size, .. })) = request.size
        && volume.base().plus(size) != resolved
    {
        let message = format!("{} and {size} more is rounded up to {resolved}", volume.base());
        progress.notice(Notice::SizeRounded, message);
    }
    if resolved != intent.target() {
        let who = if volume.terms.whole_gib { "the operator" } else { "EBS" };
        let message = format!("{who} counts whole GiB, so {resolved} becomes {}", intent.target().in_gi());
        progress.notice(Notice::SizeRounded, message);
    }
}

pub fn about_claims(plan: &mut Plan, volume: &Volume) {
    let (intent, owner) = (&plan.intent, plan.progress.owner.clone());
    let Some(target) = intent.size else { return };
    let mut about = |reason, what: &str, applies: &dyn Fn(&Member) -> bool| {
        let names = some_of(volume.members.iter().filter(|member| applies(member)).map(Member::name));
        if !names.is_empty() {
            plan.progress.notice(reason, format!("{what}: {names}"));
        }
    };
    let small = |member: &Member| member.claim.capacity < target;
    about(Notice::ClaimAlreadyLarger, &format!("already larger than {target}, and staying so"), &|member| {
        member.certain_disk_size() > target.round_up(Size::GI)
    });
    about(
        Notice::ClaimAlreadyLarger,
        &format!("already asked for more than {target}, and growing to that"),
        &|member| member.is_heading_past(target) && !owner.lowers(member, target),
    );
    about(
        Notice::RequestLowered,
        &format!("asked for more before, and their request is lowered to {target}"),
        &|member| owner.lowers(member, target),
    );
    about(
        Notice::ClaimUnbound,
        "not bound; the other claims do not wait, and one that a replica needs is grown once it binds",
        &|member| !member.is_bound() && !intent.cluster.is_claim(),
    );
    about(
        Notice::RequestUnchanged,
        "grown through EBS, so the capacity rises while the request stays as it is",
        &|member| {
            small(member)
                && intent.is_direct(member, owner.keeps_requests)
                && (owner.keeps_requests || !member.is_expandable())
        },
    );
    if !intent.cluster.is_claim() {
        about(
            Notice::LeftoverClaims,
            "used by no replica, and grown too so that they do not come back small",
            &|member| small(member) && member.is_bound() && !member.needed,
        );
    }
    about_larger_resize(&mut plan.progress, volume, target);
}

/// After an error that leaves the outcome open, a resizer keeps to the size that it has begun on.
fn about_larger_resize(progress: &mut Progress, volume: &Volume, target: Size) {
    let begun = || {
        volume.members.iter().filter_map(|member| Some((member, member.larger_resize_in_progress(target)?)))
    };
    let Some(largest) = begun().map(|(_, size)| size).max() else { return };
    let price = progress.cost.clone().map_or(String::new(), |mut cost| {
        begun().for_each(|(member, size)| cost.include(&member.claim.meta.uid, size));
        format!(", which would make the added cost ${:.2} a month", cost.added_monthly_usd)
    });
    let message = format!(
        "the resizer has already begun on {largest}, so these disks may still reach {largest} rather than {target}{price}: {}",
        some_of(begun().map(|(member, _)| member.name()))
    );
    progress.notice(Notice::LargerResizeInProgress, message);
}
