//! Where each claim stands, and what it needs next.

use jiff::{SignedDuration, Timestamp};

use super::{Observed, action::Action, later};
use crate::resize::{
    cluster::{Cluster, Member, Volume},
    ebs::{DiskNext, Goal},
    objects::{Meta, ResizeStatus},
    plan::{ClaimProgress, ClaimState, OwnerProgress, OwnerStep, Plan, Progress},
    reason::{Blocker, Failure, Message, Pace, Wait},
    size::Size,
};

/// How long a resizer, and how long an operator, may stay silent before the plan says so.
const RESIZER_GRACE: SignedDuration = SignedDuration::from_secs(5);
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

pub struct Survey {
    /// By the slowest claim.
    pub reached: Reached,
    pub actions: Vec<Action>,
    pub waits: Vec<Wait>,
    pub failure: Option<Message<Failure>>,
}

enum Todo {
    Nothing,
    Act(Action),
    Wait(Wait),
    Fail(Message<Failure>),
}

/// Whether a claim that the plan has pinned is not among the volume's.
pub fn misses_a_claim(progress: &Progress, volume: &Volume) -> bool {
    progress.claims.iter().any(|claim| claim.state != ClaimState::Gone && find(volume, claim).is_none())
}

// A recreated claim reuses the name; only the UID says it is still ours.
fn find<'a>(volume: &'a Volume, claim: &ClaimProgress) -> Option<&'a Member> {
    volume.members.iter().find(|member| member.claim.meta.uid == claim.uid)
}

/// Brings the claims in `progress` up to date, pinning any that are new.
pub fn survey(
    plan: &Plan,
    progress: &mut Progress,
    seen: &Observed,
    cluster: &Cluster,
    volume: &Volume,
    now: Timestamp,
) -> Survey {
    let mut survey =
        Survey { reached: Reached::Settled, actions: Vec::new(), waits: Vec::new(), failure: None };
    for claim in progress
        .claims
        .iter_mut()
        .filter(|claim| claim.state != ClaimState::Gone && find(volume, claim).is_none())
    {
        let lost = lost(cluster, volume, claim);
        claim.state = ClaimState::Gone;
        claim.message = lost
            .as_ref()
            .map_or_else(|| "deleted, and no replica needs it".into(), |lost| lost.message.clone());
        survey.failure = survey.failure.or(lost);
    }
    let stopping = survey.failure.is_some() || progress.error.is_some() || plan.cancel.is_some();
    for member in &volume.members {
        let Meta { name, uid, .. } = &member.claim.meta;
        if !stopping && progress.claims.iter().all(|claim| claim.uid != *uid) {
            progress.claims.push(ClaimProgress {
                name: name.clone(),
                uid: uid.clone(),
                ..ClaimProgress::default()
            });
        }
    }

    for claim in &mut progress.claims {
        let Some(member) = find(volume, claim) else { continue };
        if progress.error.is_some() && claim.state == ClaimState::Failed {
            survey.reached = Reached::Nothing;
            continue;
        }
        let one = One { plan, owner: &progress.owner, seen, volume, member, now };
        let (reached, state, todo) = one.assess(claim);
        survey.reached = survey.reached.min(reached);
        (claim.state, claim.message) = (state, one.remark(state));
        match todo {
            Todo::Nothing => {}
            Todo::Act(action) => survey.actions.push(action),
            Todo::Wait(wait) => {
                claim.message.clone_from(&wait.on.message);
                survey.waits.push(wait);
            }
            Todo::Fail(failure) => {
                (claim.state, claim.message) = (ClaimState::Failed, failure.message.clone());
                survey.failure.get_or_insert(failure);
            }
        }
    }
    survey
}

/// The failure that a vanished claim means. A scale-down may take a claim with it, and that is none.
fn lost(cluster: &Cluster, volume: &Volume, claim: &ClaimProgress) -> Option<Message<Failure>> {
    let name = &claim.name;
    if volume.members.iter().any(|member| member.name() == name) {
        let message = format!(
            "claim {name} was deleted and made again; the new one was not touched, so send a new request for it"
        );
        return Some(Message::new(Failure::ClaimReplaced, message));
    }
    let unlabelled = Meta { name: name.clone(), ..Meta::default() };
    let needed = cluster
        .templates(volume)
        .any(|(workload, template, _)| workload.set.needs(template, &unlabelled) == Some(true));
    (needed || (volume.members.is_empty() && cluster.workloads.is_empty()))
        .then(|| Message::new(Failure::ClaimDeleted, format!("claim {name} was deleted while the plan ran")))
}

/// The writes that remain, in order. The kubelet grows a filesystem whose PV is larger than the claim's
/// capacity. If the claim was expanded before, it also wants the status that a resizer would have left.
pub fn hand_over(member: &Member, size: Size) -> impl Iterator<Item = Action> {
    let claim = &member.claim;
    let small_pv = member.pv.clone().filter(|pv| pv.capacity < size);
    let expanded_before = claim.allocated.is_some() || claim.status != ResizeStatus::None;
    let marked = claim.allocated == Some(size)
        && matches!(claim.status, ResizeStatus::Node | ResizeStatus::Infeasible);
    let mark = (expanded_before && !marked).then(|| Action::MarkNodePending { claim: claim.clone(), size });
    small_pv.map(|pv| Action::GrowPv { pv, size }).into_iter().chain(mark)
}

struct One<'a> {
    plan: &'a Plan,
    owner: &'a OwnerProgress,
    seen: &'a Observed,
    volume: &'a Volume,
    member: &'a Member,
    now: Timestamp,
}

type Assessed = (Reached, ClaimState, Todo);

impl One<'_> {
    fn assess(&self, progress: &mut ClaimProgress) -> Assessed {
        let (member, claim, target) = (self.member, &self.member.claim, self.plan.intent.target);
        (progress.requested, progress.capacity) = (claim.requested, claim.capacity);
        progress.queued = self.is_behind_earlier_resize() && member.disk_size() < target;
        if progress.initial == Size::ZERO {
            progress.initial = claim.capacity;
        }
        if let Some(pv) = &member.pv {
            progress.disk_id = member.ebs_id().map_or_else(|_| pv.handle.clone(), |id| id.to_string());
        }

        if !member.is_bound() {
            if !member.needed || target == Size::ZERO {
                return (Reached::Settled, ClaimState::Unbound, Todo::Nothing);
            }
            let message = format!(
                "claim {} is not bound, and Kubernetes grows only bound claims; see why its pod is not scheduled or its disk not made",
                member.name()
            );
            return (Reached::DiskGrown, ClaimState::Unbound, watch(Blocker::ClaimUnbound, message));
        }

        let mut modified = None;
        if progress.disk.is_some() || self.plan.intent.is_direct(member, self.owner.hands_off) {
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
        self.follow(*progress.asked_time.get_or_insert(self.now))
    }

    /// The size of the EBS disk once it is usable, or what to do until then.
    fn modify(&self, progress: &mut ClaimProgress) -> Result<Size, Todo> {
        let id =
            self.member.ebs_id().map_err(|why| Todo::Fail(Message::new(Failure::NotAnEbsVolume, why)))?;
        let settings = self.plan.intent.ebs.clone().unwrap_or_default();
        let goal = Goal {
            id: &id,
            target: self.plan.intent.target,
            settings: &settings,
            known: self.member.disk_size(),
            settle: self.seen.ebs_settle,
        };
        let described = self.seen.disks.get(&id).map(|answer| answer.as_ref().map(Option::as_ref));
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
        let (member, claim, target) = (self.member, &self.member.claim, self.plan.intent.target);
        let request = || Some(Todo::Act(Action::Request { claim: claim.clone(), size: target }));
        if claim.requested >= target {
            let lower = progress.asked_time.is_none() && self.owner.lowers(member, target);
            return if lower { request() } else { None };
        }
        let reached = claim.capacity >= target;
        if self.owner.hands_off || !member.is_expandable() {
            return match (modified, member.why_fixed()) {
                _ if reached => None,
                (Some(size), _) => hand_over(member, size).next().map(Todo::Act),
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
        if self.owner.step != OwnerStep::Delegate {
            return request();
        }

        let id = &self.plan.intent.cluster;
        let Some(raised) = self.owner.finish_time else { return Some(Todo::Nothing) };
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

    /// Follows a claim that has been asked and has not arrived.
    fn follow(&self, asked: Timestamp) -> Assessed {
        let (member, claim, target) = (self.member, &self.member.claim, self.plan.intent.target);
        let name = member.name();
        let grown = member.disk_size() >= target;
        let (reached, state) = if grown {
            (Reached::DiskGrown, ClaimState::GrowingFilesystem)
        } else {
            (Reached::Asked, ClaimState::GrowingDisk)
        };
        // Events outlive their cause, and their times are cut to whole seconds.
        let recent = later(self.plan.create_time, SignedDuration::from_secs(-1));
        let warning =
            member.warning.as_ref().filter(|warning| warning.time.is_some_and(|time| time >= recent));
        let error = claim.error.as_ref().or(warning.map(|warning| &warning.message));

        // A verdict on a size that is no longer requested is on its way out.
        let current = claim.allocated.is_none_or(|size| size == claim.requested || (grown && size >= target));
        if claim.status == ResizeStatus::Infeasible && current {
            let message = format!(
                "claim {name} cannot reach {}: {}; ask for a size that it can reach, with replace set",
                claim.requested.max(target),
                error.map_or("the driver gave no reason", String::as_str)
            );
            return (reached, state, Todo::Fail(Message::new(Failure::ResizeInfeasible, message)));
        }

        if grown && !member.needed {
            return (Reached::Settled, ClaimState::AwaitingMount, Todo::Nothing);
        }
        let mounted = member.pod.as_ref().is_some_and(|pod| pod.scheduled);
        if !mounted && (grown || self.is_behind_earlier_resize()) {
            // No pod of a scaled-down replica will come, and its request is stored for the day one does.
            if !member.needed && !self.plan.intent.cluster.is_claim() {
                return (Reached::Settled, ClaimState::AwaitingMount, Todo::Nothing);
            }
            let message = format!(
                "claim {name} needs a running pod, since only a kubelet can grow its filesystem; start or schedule one"
            );
            return (reached, ClaimState::AwaitingMount, watch(Blocker::PodNeeded, message));
        }

        let patience = later(asked, RESIZER_GRACE);
        let todo = match (error, &member.pod) {
            (Some(error), Some(pod)) if !grown && error.contains("offline expansion") => watch(
                Blocker::DiskInUse,
                format!(
                    "the driver of claim {name} grows only detached disks, and pod {} holds it; stop that pod when you can",
                    pod.meta.name
                ),
            ),
            (Some(error), _) if !grown || claim.error.is_some() => watch(
                Blocker::ResizeError,
                format!("growing claim {name} fails, and its driver keeps trying: {error}"),
            ),
            _ if grown => watch(
                Blocker::FilesystemResizing,
                format!("the kubelet is growing the filesystem of claim {name}, which can take a minute"),
            ),
            _ if claim.resizing || claim.status != ResizeStatus::None => {
                watch(Blocker::DiskResizing, format!("the disk of claim {name} is growing"))
            }
            _ if self.now < patience => Todo::Wait(Wait::new(
                Blocker::DiskResizing,
                Pace::At(patience),
                format!("the disk of claim {name} was asked to grow"),
            )),
            _ => watch(
                Blocker::NoResizer,
                format!(
                    "no resizer has picked up claim {name}; check that the driver {} runs its external-resizer",
                    member.pv.as_ref().map_or("of its class", |pv| pv.driver.as_str())
                ),
            ),
        };
        (reached, state, todo)
    }

    /// A resizer takes up no new size until a kubelet has finished the one before.
    fn is_behind_earlier_resize(&self) -> bool {
        let claim = &self.member.claim;
        claim.status == ResizeStatus::Node
            && claim.allocated.is_some_and(|size| size < self.plan.intent.target)
    }

    fn remark(&self, state: ClaimState) -> String {
        match state {
            ClaimState::AwaitingMount if self.member.disk_size() < self.plan.intent.target => {
                "its request is raised, but its disk grows only once a pod has mounted it and so finished an earlier resize".into()
            }
            ClaimState::AwaitingMount => "its filesystem grows when a pod next mounts it".into(),
            ClaimState::Unbound => "it has no disk to grow".into(),
            _ => String::new(),
        }
    }
}

fn watch(on: Blocker, message: String) -> Todo {
    Todo::Wait(Wait::new(on, Pace::Watched, message))
}
