//! Puts one volume before the decision, with every limit that holds for it, and says what follows.
//! No I/O and no clock.

use jiff::{SignedDuration, Timestamp};

use super::{
    decision::{self, Decision, Disk, Growth, Hold, Limit, Reading, Settings, Verdict, Warning},
    outlook::{Outlook, State},
    policy::Matches,
};
use crate::{
    notify::Condition,
    resize::{
        check::{self, Room},
        cluster::{Cluster, Member, Volume, VolumeRef},
        plan::{self, Mode},
        size::Size,
    },
    store::{Ledger, PastPlan},
};

/// Whatever holds back a volume that is this full, people are told.
const NEARLY_FULL: f64 = 0.95;
const FIRST_RETRY: SignedDuration = SignedDuration::from_mins(5);
const LONGEST_REST: SignedDuration = SignedDuration::from_hours(1);

/// What is the same for every volume of a pass.
#[derive(Clone, Copy)]
pub struct Facts<'a> {
    pub allowed: &'a check::Policy,
    /// `None` is `--resize-mode off`.
    pub mode: Option<Mode>,
    pub ledger: &'a Ledger,
    /// Why there are no figures at all, if there are none.
    pub no_figures: Option<&'a str>,
    pub now: Timestamp,
}

#[derive(Clone, Copy)]
pub struct Case<'a> {
    pub cluster: &'a Cluster,
    pub volume: &'a Volume,
    pub policies: &'a Matches<'a>,
    /// One for each of the volume's members.
    pub readings: &'a [Option<Reading>],
}

impl Case<'_> {
    pub fn id(&self) -> VolumeRef {
        VolumeRef { cluster: self.cluster.id.clone(), volume: self.volume.name.clone() }
    }
}

/// The state is [`State::Due`] if the outlook's next growth is to be asked for now.
pub fn judge(case: Case<'_>, room: &Room, facts: Facts<'_>) -> Outlook {
    let Matches { winner, overridden } = case.policies;
    let mut outlook = Outlook {
        policy: winner.title.clone(),
        overridden: overridden.iter().map(|policy| policy.title.clone()).collect(),
        only_recommends: winner.only_recommends(),
        max_size: Size::ZERO,
        state: State::EnoughRoom,
        message: String::new(),
        next: None,
        is_running_out: false,
        warnings: Vec::new(),
        decided: facts.now,
    };
    match Terms::of(case.policies, facts) {
        Ok(terms) => weigh(&mut outlook, case, &terms, room, facts),
        Err(why) => {
            outlook.set(State::InvalidPolicy, why);
            outlook.warn(Condition::Blocked);
        }
    }
    outlook
}

/// The winner's settings, within what administrators allow.
struct Terms {
    settings: Settings,
    administrators_cap: Option<Size>,
    /// Against the budget that has the least left.
    spent_usd: f64,
}

impl Terms {
    fn of(policies: &Matches<'_>, facts: Facts<'_>) -> Result<Self, String> {
        let unusable = |title: &str, why: &String| format!("{title} cannot be used: {why}.");
        let winner = policies.winner;
        let settings = winner.settings.as_ref().map_err(|why| unusable(&winner.title, why))?.clone();
        let spent_usd = facts.ledger.spent_usd(&winner.title);
        let mut terms = Self { settings, administrators_cap: facts.allowed.max_size, spent_usd };
        for policy in policies.binding().skip(1) {
            let theirs = policy.settings.as_ref().map_err(|why| unusable(&policy.title, why))?;
            terms.administrators_cap = terms.administrators_cap.into_iter().chain([theirs.max_size]).min();
            let spent = facts.ledger.spent_usd(&policy.title);
            let left = terms.settings.monthly_budget_usd.map_or(f64::INFINITY, |own| own - terms.spent_usd);
            if theirs.monthly_budget_usd.is_some_and(|budget| budget - spent < left) {
                (terms.settings.monthly_budget_usd, terms.spent_usd) = (theirs.monthly_budget_usd, spent);
            }
        }
        Ok(terms)
    }
}

fn weigh(outlook: &mut Outlook, case: Case<'_>, terms: &Terms, room: &Room, facts: Facts<'_>) {
    let volume = case.volume;
    outlook.max_size = terms.settings.max_size.min(terms.administrators_cap.unwrap_or(Size::MAX));
    if !volume.members.iter().any(has_filesystem_in_use) {
        return outlook
            .set(State::NotInUse, "No pod uses a filesystem on it, so there is nothing to measure.");
    }
    let members = volume.members.iter().zip(case.readings).filter(|(member, _)| member.is_bound());
    let claims: Vec<_> = members
        .map(|(member, reading)| decision::Claim {
            name: member.name(),
            requested: member.claim.requested,
            capacity: member.claim.capacity,
            in_use: has_filesystem_in_use(member),
            capacity_time: member.claim.capacity_time,
            reading: reading.as_ref(),
        })
        .collect();
    let plans: Vec<_> = facts.ledger.plans_on(&case.id()).iter().filter(|it| concerns(it, volume)).collect();
    let growths: Vec<_> = plans.iter().filter_map(|plan| as_growth(plan, volume)).collect();
    let ebs = check::ebs_terms(volume, &facts.allowed.prices);
    let ceilings = [
        (Limit::Administrator, terms.administrators_cap),
        (Limit::Administrator, room.largest_claim),
        (Limit::DiskType, ebs.as_ref().and_then(|ebs| ebs.largest)),
        (Limit::MaxStep, Some(facts.allowed.largest_ordinary_growth(volume.base()))),
    ];
    let ceilings: Vec<_> = ceilings.into_iter().filter_map(|(limit, size)| Some((limit, size?))).collect();
    let input = decision::Volume {
        claims: &claims,
        growths: &growths,
        disk: if ebs.is_some() { Disk::Ebs } else { Disk::Other },
        ceilings: &ceilings,
        quota_room: room.free_for(volume),
        usd_per_gib: ebs.and_then(|ebs| ebs.usd_per_gib),
        spent_usd: terms.spent_usd - refund(&plans, volume, &outlook.policy),
    };
    let decision = decision::decide(&terms.settings, &input, facts.now);

    outlook.next = decision.next;
    outlook.set(state_of(decision.verdict), decision.why());
    if let Some(why) = volume.members.iter().find_map(Member::other_autoscaler) {
        outlook.set(State::OtherAutoscaler, why);
    } else {
        warn(outlook, &decision, facts);
        qualify(outlook, case, &plans, facts);
    }
    let next_time = outlook.next.map(|next| next.at);
    outlook.is_running_out = decision.fullest.is_some_and(|it| {
        it.share.max(it.inodes_share.unwrap_or(0.0)) >= NEARLY_FULL
            || it.full_at.zip(next_time).is_some_and(|(full, next)| full < next)
    });
    let lacks_inodes = decision.fullest.filter(|it| it.inodes_share >= Some(NEARLY_FULL));
    match (outlook.state, lacks_inodes) {
        (State::NoPrice, _) => outlook.warn(Condition::Blocked),
        (State::OtherAutoscaler | State::ResizePending | State::DiskBusy | State::RetryingLater, _)
            if outlook.is_running_out =>
        {
            outlook.warn(Condition::Blocked);
        }
        (State::EnoughRoom, Some(fullest)) => outlook.warnings.push((
            Condition::Blocked,
            format!(
                "Claim {} reports next to no free inodes, and its last growth added none; \
                 remove files, or check its driver's figures.",
                fullest.claim
            ),
        )),
        _ => {}
    }
}

/// The charge for the policy's last growth, if that grew nothing. A retry takes its place in the budget.
fn refund(plans: &[&PastPlan], volume: &Volume, policy: &str) -> f64 {
    let capacities: Size = volume.members.iter().map(|member| member.claim.capacity).sum();
    let last = plans.iter().rfind(|plan| plan.policy.is_some());
    let charge =
        last.filter(|it| it.ended.is_some() && it.policy.as_deref() == Some(policy)).and_then(|it| it.charge);
    charge.filter(|&(_, before)| before == capacities).map_or(0.0, |(usd, _)| usd)
}

fn has_filesystem_in_use(member: &Member) -> bool {
    member.needed && member.is_bound() && !member.claim.block
}

/// A workload that was deleted and made again has the old names, and owes nothing to the old plans.
fn concerns(plan: &PastPlan, volume: &Volume) -> bool {
    plan.ended.is_none() || volume.members.iter().any(|it| plan.claim_uids.contains(&it.claim.meta.uid))
}

fn as_growth(plan: &PastPlan, volume: &Volume) -> Option<Growth> {
    let changed_disks = match plan.state {
        Some(plan::State::Succeeded) => plan.modifies_disks,
        // Whatever the plan's end was, the claims show whether it took effect.
        _ if plan.ended.is_some() => plan.modifies_disks && volume.base() >= plan.to,
        _ => true,
    };
    let to = if plan.to == Size::ZERO { volume.base() } else { plan.to };
    changed_disks.then_some(Growth { asked: plan.asked, ended: plan.ended, to, before: plan.before })
}

fn state_of(verdict: Verdict) -> State {
    match verdict {
        Verdict::Grow => State::Due,
        Verdict::Hold(Hold::EnoughRoom) => State::EnoughRoom,
        Verdict::Hold(Hold::Resizing) => State::ResizePending,
        Verdict::Hold(Hold::NoFigures) => State::NoFigures,
        Verdict::Hold(Hold::StaleFigures) => State::StaleFigures,
        Verdict::Hold(Hold::SharedFilesystem) => State::SharedFilesystem,
        Verdict::Hold(Hold::DiskBusy) => State::DiskBusy,
        Verdict::Hold(Hold::OutsideWindow) => State::OutsideWindow,
        Verdict::Hold(Hold::NoPrice) => State::NoPrice,
        Verdict::Hold(Hold::Limited(Limit::Quota)) => State::AtQuota,
        Verdict::Hold(Hold::Limited(Limit::Budget)) => State::AtBudget,
        Verdict::Hold(Hold::Limited(_)) => State::AtMaxSize,
    }
}

fn warn(outlook: &mut Outlook, decision: &Decision<'_>, facts: Facts<'_>) {
    if let Some(why) = facts.no_figures.filter(|_| outlook.state == State::NoFigures) {
        outlook.set(State::NoFigures, format!("There are no figures, so nothing grows: {why}."));
    }
    if let Some((warning, text)) = decision.warning.zip(decision.warning_text()) {
        let condition = match warning {
            Warning::NearCap { .. } => Condition::NearCap,
            Warning::AtCap { .. } => Condition::AtCap,
        };
        outlook.warnings.push((condition, text));
    }
    match (outlook.state, decision.claims_without_figures) {
        (State::NoFigures | State::StaleFigures, _) => outlook.warn(Condition::NoFigures),
        (State::ResizePending, _) | (_, 0) => {}
        (_, count) => outlook.warnings.push((
            Condition::NoFigures,
            format!("There are no usable figures for {count} of its claims, which could fill unseen."),
        )),
    }
}

/// What the decision does not know of: plans, the policy's mode and the checks of a resize.
fn qualify(outlook: &mut Outlook, case: Case<'_>, plans: &[&PastPlan], facts: Facts<'_>) {
    if let Some(active) = plans.iter().find(|plan| plan.ended.is_none()) {
        outlook.next = None;
        return outlook.set(State::Growing, format!("Plan {} is changing it.", active.id));
    }
    // Only the intake's own answer counts for a growth that is due, since it rests on fresh reads.
    if outlook.state == State::Due && !outlook.only_recommends {
        if let Some((last, until)) = rest_after(plans).filter(|&(_, until)| until > facts.now) {
            let ended = if last.state == Some(plan::State::Failed) { "failed" } else { "was cancelled" };
            let time = until.strftime("%FT%TZ");
            outlook.set(
                State::RetryingLater,
                format!("Plan {} {ended}, so the policy waits until {time}.", last.id),
            );
            outlook.next.iter_mut().for_each(|next| next.at = until);
        }
        return;
    }
    if matches!(outlook.state, State::Due | State::EnoughRoom) {
        let mode = facts.mode.unwrap_or(Mode::Pvc);
        match check::obstacle(case.cluster, case.volume, mode, facts.allowed) {
            Some(refusal) => {
                outlook.set(
                    State::Refused,
                    format!("Growth would be refused with {}: {refusal}.", refusal.reason),
                );
            }
            None if outlook.state == State::Due => outlook.state = State::Recommended,
            None => {}
        }
    }
}

/// A policy does not at once repeat its plan that failed, or that a person cancelled.
fn rest_after<'a>(plans: &[&'a PastPlan]) -> Option<(&'a PastPlan, Timestamp)> {
    let last = *plans.last().filter(|last| last.policy.is_some())?;
    let failures = plans.iter().rev().take_while(|plan| plan.state == Some(plan::State::Failed)).count();
    let rest = match last.state? {
        plan::State::Failed => (FIRST_RETRY * (1 << (failures.min(8) - 1))).min(LONGEST_REST),
        plan::State::Cancelled => LONGEST_REST,
        _ => return None,
    };
    Some((last, last.ended?.checked_add(rest).ok()?))
}
