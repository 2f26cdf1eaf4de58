//! What a caller should know before saying yes.

use super::Request;
use crate::resize::{
    cluster::{Member, Volume},
    plan::{Intent, Plan, Progress},
    reason::{Notice, some_of},
    size::Size,
    typed::Typed,
};

pub fn about_size(progress: &mut Progress, request: &Request, intent: &Intent, volume: &Volume) {
    if let Some(Typed::Absolute(amount) | Typed::Add(amount)) = request.size
        && amount.decimal
    {
        let size = amount.size;
        progress
            .notice(Notice::DecimalSize, format!("{size} counts in powers of 1000 and is {}", size.in_gi()));
    }
    if let Some(exact) =
        request.size.and_then(|size| size.resolve(volume.base()).ok()).filter(|&exact| exact != intent.target)
    {
        progress.notice(
            Notice::SizeRounded,
            format!("EBS counts whole GiB, so {exact} becomes {}", intent.target.in_gi()),
        );
    }
}

pub fn about_claims(plan: &mut Plan, volume: &Volume) {
    let (intent, owner) = (&plan.intent, plan.progress.owner.clone());
    let target = intent.target;
    if target.bytes() == 0 {
        return;
    }
    let mut about = |reason, what: &str, applies: &dyn Fn(&Member) -> bool| {
        let names = some_of(volume.members.iter().filter(|member| applies(member)).map(Member::name));
        if !names.is_empty() {
            plan.progress.notice(reason, format!("{what}: {names}"));
        }
    };
    let small = |member: &Member| member.claim.capacity < target;
    about(Notice::ClaimAlreadyLarger, &format!("already larger than {target}, and staying so"), &|member| {
        member.disk_size() > target.round_up(Size::GI)
    });
    about(
        Notice::ClaimAlreadyLarger,
        &format!("already asked for more than {target}, and growing to that unless replace lowers it"),
        &|member| small(member) && member.claim.requested > target && !owner.lowers(member, target),
    );
    about(
        Notice::RequestLowered,
        &format!("never reached their request, which is lowered to {target}"),
        &|member| owner.lowers(member, target),
    );
    about(
        Notice::ClaimUnbound,
        "not bound; the other claims do not wait, and one that a replica needs is grown once it binds",
        &|member| !member.is_bound(),
    );
    about(
        Notice::RequestUnchanged,
        "grown through EBS, so the capacity rises while the request stays as it is",
        &|member| {
            small(member)
                && intent.is_direct(member, owner.hands_off)
                && (owner.hands_off || !member.is_expandable())
        },
    );
    if !intent.cluster.is_claim() {
        about(
            Notice::LeftoverClaims,
            "used by no replica, and grown too so that they do not come back small",
            &|member| small(member) && member.is_bound() && !member.needed,
        );
    }
}
