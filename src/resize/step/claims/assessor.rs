//! Decides what one claim needs next, up to the point where Kubernetes has been asked to grow it.

use jiff::{SignedDuration, Timestamp};

use crate::resize::{
    cluster::{Member, Volume},
    ebs::{self, DiskNext, Fault, Goal},
    objects::ResizeStatus,
    plan::{ClaimProgress, ClaimState, OwnerProgress, OwnerStep, Plan, Raise},
    reason::{Blocker, Failure, Message, Pace, Wait},
    size::Size,
    step::{Action, Observed, later},
};

/// How long an operator may stay silent before the plan says so.
const OPERATOR_GRACE: SignedDuration = SignedDuration::from_secs(10);

/// The milestones of a claim, in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reached {
    Nothing,
    /// Headroom has no modification left to wait for.
    Modified,
    /// Kubernetes has been asked.
    Asked,
    DiskGrown,
    Settled,
}

pub enum Todo {
    Nothing,
    Act(Action),
    Wait(Wait),
    Fail(Message<Failure>),
}

/// The writes that remain, in order. The kubelet grows a filesystem whose PV is larger than the claim's
/// capacity. If the claim was expanded before, it also wants the status that a resizer would have left.
pub fn hand_over(member: &Member, size: Size) -> impl Iterator<Item = Action> {
    let claim = &member.claim;
    let small_pv = member.pv.clone().filter(|pv| pv.capacity < size);
    let expanded_before = claim.allocated.is_some() || claim.status != ResizeStatus::None;
    let marked = claim.allocated == Some(size)
        && matches!(claim.status, ResizeStatus::Node | ResizeStatus::NodeInfeasible);
    let mark = (expanded_before && !marked).then(|| Action::MarkNodePending { claim: claim.clone(), size });
    small_pv.map(|pv| Action::GrowPv { pv, size }).into_iter().chain(mark)
}

pub struct ClaimAssessor<'a> {
    pub plan: &'a Plan,
    pub owner: &'a OwnerProgress,
    pub seen: &'a Observed,
    pub volume: &'a Volume,
    pub member: &'a Member,
    pub now: Timestamp,
}

pub type Assessed = (Reached, ClaimState, Todo);

impl ClaimAssessor<'_> {
    pub fn assess(&self, progress: &mut ClaimProgress) -> Assessed {
        let member = self.member;
        let first =
            if progress.initial == Size::ZERO { member.certain_disk_size() } else { progress.initial };
        let assessed = self.assess_size(progress);
        if !member.is_bound() {
            return assessed;
        }
        let modified = progress.disk.as_ref().and_then(|disk| disk.usable);
        progress.disk_sizes.get_or_insert((first, first)).1 =
            member.certain_disk_size().max(modified.unwrap_or_default());
        self.with_attributes(progress, assessed)
    }

    fn assess_size(&self, progress: &mut ClaimProgress) -> Assessed {
        let (member, claim, target) = (self.member, &self.member.claim, self.plan.intent.target());
        (progress.requested, progress.capacity) = (claim.requested, claim.capacity);
        progress.queued = self.is_behind_earlier_resize() && member.disk_size() < target;
        if progress.initial == Size::ZERO {
            progress.initial = claim.capacity;
        }
        if claim.status == ResizeStatus::Node {
            // The kubelet is trying again, so its next verdict is new even if it reads the same.
            progress.earlier_verdict = None;
        }
        if let Some(pv) = &member.pv {
            progress.disk_id = member.ebs_id().map_or_else(|_| pv.handle.clone(), |id| id.to_string());
        }

        if !member.is_bound() {
            // A claim that is the whole cluster would otherwise succeed with nothing done.
            let is_spare = !member.needed && !self.plan.intent.cluster.is_claim();
            let intent = &self.plan.intent;
            if is_spare || (intent.size.is_none() && intent.attributes_class.is_none()) {
                return (Reached::Settled, ClaimState::Unbound, Todo::Nothing);
            }
            return (Reached::DiskGrown, ClaimState::Unbound, self.wait_for_binding());
        }

        if let Some(todo) = self.hand_over_inherited(progress) {
            return (Reached::Nothing, ClaimState::GrowingDisk, todo);
        }
        let mut modified = None;
        if progress.disk.is_some() || self.plan.intent.is_direct(member, self.owner.keeps_requests) {
            match self.modify(progress) {
                Ok(size) => modified = Some(size),
                Err(todo) => {
                    let asked = progress.disk.as_ref().is_some_and(|disk| disk.asked_time.is_some());
                    return (
                        Reached::Nothing,
                        if asked { ClaimState::GrowingDisk } else { ClaimState::Pending },
                        todo,
                    );
                }
            }
        }
        if let Some(todo) = self.ask(progress, modified) {
            return (
                Reached::Modified,
                if modified.is_some() { ClaimState::GrowingDisk } else { ClaimState::Pending },
                todo,
            );
        }
        // A block device has no filesystem to wait for.
        if claim.capacity >= target || (claim.block && modified.is_some() && claim.requested < target) {
            return (Reached::Settled, ClaimState::Done, Todo::Nothing);
        }
        self.follow(progress)
    }

    /// What remains of the hand-over that a replaced plan owed. The next modification of the disk may be
    /// hours away, and until then the space that was bought would go unused.
    fn hand_over_inherited(&self, progress: &mut ClaimProgress) -> Option<Todo> {
        let (member, claim) = (self.member, &self.member.claim);
        let mut inherited = progress.inherited.take()?;
        let (id, target) = (member.ebs_id().ok()?, inherited.target);
        let (known, settle) = (member.disk_size(), self.seen.ebs_settle);
        let goal = Goal { id: &id, target, settings: &inherited.settings, known, settle };
        let described = self.seen.disks.get(&id).map(|answer| answer.as_ref().map(Option::as_ref));
        let todo = match inherited.disk.next(&goal, described, self.now) {
            DiskNext::Wait(wait) => Todo::Wait(wait),
            // The modification never happened.
            DiskNext::Ask { .. } | DiskNext::Fail(_) => return None,
            DiskNext::Usable(_) if claim.requested.max(claim.capacity) >= target => return None,
            DiskNext::Usable(size) if self.owner.keeps_requests || !member.is_expandable() => {
                Todo::Act(hand_over(member, size).next()?)
            }
            // Only the operator may raise the request.
            DiskNext::Usable(_) if self.owner.step.is_delegated() => return None,
            DiskNext::Usable(_) => {
                Todo::Act(Action::Request { claim: claim.clone(), size: target, class: None })
            }
        };
        progress.inherited = Some(inherited);
        Some(todo)
    }

    /// Whether this wait is for a modification that Headroom can follow. It cannot while EC2 refuses to
    /// describe the disk, which may last for good.
    pub fn can_see_modification_end(&self, wait: &Wait) -> bool {
        use Blocker::{EbsBusy, EbsModifying, EbsThrottled, EbsUnavailable};
        let described = self.member.ebs_id().ok().and_then(|id| self.seen.disks.get(&id));
        matches!(wait.on.reason, EbsModifying | EbsBusy | EbsThrottled | EbsUnavailable)
            && !matches!(described, Some(Err(Fault::Denied(_) | Fault::Invalid(_))))
    }

    /// The size of the EBS disk once it is usable, or what to do until then.
    fn modify(&self, progress: &mut ClaimProgress) -> Result<Size, Todo> {
        let id =
            self.member.ebs_id().map_err(|why| Todo::Fail(Message::new(Failure::NotAnEbsVolume, why)))?;
        let described = self.seen.disks.get(&id).map(|answer| answer.as_ref().map(Option::as_ref));
        let mut settings = self.plan.intent.ebs.clone().unwrap_or_default();
        if let Some(Ok(Some(disk))) = described
            && self.member.goes_through_driver(self.plan.intent.target(), self.owner.keeps_requests)
        {
            settings.iops = settings.iops.or(ebs::iops_of_driver(disk, self.plan.intent.target(), &settings));
        }
        let goal = Goal {
            id: &id,
            target: self.plan.intent.target(),
            settings: &settings,
            known: self.member.disk_size(),
            settle: self.seen.ebs_settle,
        };
        match progress.disk.get_or_insert_default().next(&goal, described, self.now) {
            DiskNext::Usable(size) => Ok(size),
            DiskNext::Ask { change, before } => Err(Todo::Act(Action::ModifyDisk {
                claim: self.member.claim.clone(),
                disk: id,
                change,
                before,
            })),
            DiskNext::Wait(wait) => Err(Todo::Wait(wait)),
            DiskNext::Fail(failure) => Err(Todo::Fail(failure)),
        }
    }

    /// What remains before Kubernetes has been asked for the target.
    fn ask(&self, progress: &ClaimProgress, modified: Option<Size>) -> Option<Todo> {
        let (member, claim, target) = (self.member, &self.member.claim, self.plan.intent.target());
        let request = || Some(Todo::Act(Action::Request { claim: claim.clone(), size: target, class: None }));
        if claim.requested >= target {
            let lower = progress.asked_time.is_none() && self.owner.lowers(member, target);
            return if lower { request() } else { None };
        }
        let reached = claim.capacity >= target;
        if self.owner.keeps_requests || !member.is_expandable() {
            return match (modified, member.why_fixed()) {
                _ if reached => None,
                (Some(size), _) => {
                    // With no request to reach, no resizer would have the kubelet try again.
                    let failed_before =
                        claim.verdict().is_some_and(|it| progress.earlier_verdict == Some(it));
                    let again = failed_before.then(|| Action::MarkNodePending { claim: claim.clone(), size });
                    hand_over(member, size).chain(again).next().map(Todo::Act)
                }
                (None, why) => {
                    let why = why.unwrap_or_else(|| {
                        format!("the request of claim {} must stay as it is", member.name())
                    });
                    Some(Todo::Fail(Message::new(
                        Failure::ClassNotExpandable,
                        format!("{why}, so it cannot grow"),
                    )))
                }
            };
        }
        if !self.owner.step.is_delegated() {
            return request();
        }

        let id = &self.plan.intent.cluster;
        let OwnerStep::Delegate(Raise::Raised(raised)) = self.owner.step else { return Some(Todo::Nothing) };
        if self.volume.declared.is_none_or(|declared| declared < target) {
            let message = format!(
                "something put the old size back in {id} before claim {} grew; set {} to {target} at its source",
                member.name(),
                self.volume.size_path()
            );
            return Some(Todo::Fail(Message::new(Failure::OwnerReverted, message)));
        }
        let patience = later(raised, OPERATOR_GRACE);
        match member.needed {
            false => request(),
            true if reached => None,
            true if self.now < patience => {
                let message = format!("the operator has yet to raise the request of claim {}", member.name());
                Some(Todo::Wait(Wait::new(Blocker::OperatorWorking, Pace::At(patience), message)))
            }
            true => Some(watch(
                Blocker::OperatorNotReacting,
                format!(
                    "{id} says {target}, but its operator has not raised the request of claim {}; check that it runs and is not paused, and read its log",
                    member.name()
                ),
            )),
        }
    }

    /// A resizer takes up no new size until a kubelet has finished the one before.
    pub fn is_behind_earlier_resize(&self) -> bool {
        let claim = &self.member.claim;
        matches!(claim.status, ResizeStatus::Node | ResizeStatus::NodeInfeasible)
            && claim.allocated.is_some_and(|size| size < self.plan.intent.target())
    }

    pub fn remark(&self, state: ClaimState) -> String {
        match state {
            ClaimState::AwaitingMount if self.member.disk_size() < self.plan.intent.target() => {
                "its request is raised, but its disk grows only once a pod has mounted it and so finished an earlier resize".into()
            }
            ClaimState::AwaitingMount => "its filesystem grows when a pod next mounts it".into(),
            ClaimState::Unbound => "it has no disk to grow".into(),
            _ => String::new(),
        }
    }
}

pub fn watch(on: Blocker, message: String) -> Todo {
    Todo::Wait(Wait::new(on, Pace::Watched, message))
}
