//! Follows a claim that has been asked to grow, and names what holds it up.
//!
//! The resizer grows the disk, then the kubelet grows the filesystem. Neither clears the other's error,
//! so only the errors of the one whose turn it is are current.

use jiff::{SignedDuration, Timestamp};

use super::assessor::{Assessed, ClaimAssessor, Reached, Todo, watch};
use crate::resize::{
    objects::{Operation, Pod, Problem, ResizeStatus},
    plan::{ClaimProgress, ClaimState},
    reason::{Blocker, Failure, Message, Pace, Wait},
    step::later,
};

/// How long a resizer may stay silent before the plan says so.
pub(super) const RESIZER_GRACE: SignedDuration = SignedDuration::from_secs(5);
/// After this long, a wait without any error stops promising that it is nearly over.
const USUAL_TIME: SignedDuration = SignedDuration::from_mins(4);

impl ClaimAssessor<'_> {
    pub(super) fn follow(&self, progress: &mut ClaimProgress) -> Assessed {
        let asked = *progress.asked_time.get_or_insert(self.now);
        let (member, name) = (self.member, self.member.name());
        let grown = member.disk_size() >= self.plan.intent.target();
        let (reached, state) = if grown {
            (Reached::DiskGrown, ClaimState::GrowingFilesystem)
        } else {
            (Reached::Asked, ClaimState::GrowingDisk)
        };
        if let Some(failure) = self.failure(progress) {
            return (reached, state, Todo::Fail(failure));
        }
        if grown && !member.needed {
            return (Reached::Settled, ClaimState::AwaitingMount, Todo::Nothing);
        }

        let pod = member.pod.as_deref().filter(|pod| pod.scheduled);
        let kubelets_turn = match member.claim.status {
            ResizeStatus::Node | ResizeStatus::NodeInfeasible => true,
            ResizeStatus::Controller | ResizeStatus::Infeasible => false,
            // The kubelet follows the PV by itself only on a claim that no resizer has allocated a size to.
            ResizeStatus::None => {
                grown && (member.claim.filesystem_pending || member.claim.allocated.is_none())
            }
        };
        match pod {
            Some(pod) if kubelets_turn => (reached, state, self.wait_for_kubelet(pod)),
            None if kubelets_turn || grown => {
                // No pod of a scaled-down replica will come, and its request is stored for the day one does.
                if !member.needed && !self.plan.intent.cluster.is_claim() {
                    return (Reached::Settled, ClaimState::AwaitingMount, Todo::Nothing);
                }
                let then = self.why_unscheduled().unwrap_or_else(|| "start or schedule one".into());
                let message = format!(
                    "claim {name} needs a running pod, since only a kubelet can grow its filesystem; {then}"
                );
                (reached, ClaimState::AwaitingMount, watch(Blocker::PodNeeded, message))
            }
            _ => (reached, state, self.wait_for_resizer(pod, asked)),
        }
    }

    pub(super) fn wait_for_binding(&self) -> Todo {
        let problem = self.member.latest_problem(Operation::Binding, self.member.claim.meta.created);
        let cause = problem.map(|problem| problem.message.clone()).or_else(|| self.why_unscheduled());
        let message = format!(
            "claim {} is not bound, and Kubernetes grows only bound claims; {}",
            self.member.name(),
            cause.as_deref().unwrap_or(match self.member.pod {
                Some(_) => "see why its pod is not scheduled or its disk not made",
                None => "no pod mounts it, and some classes make a disk only for a pod",
            })
        );
        watch(Blocker::ClaimUnbound, message)
    }

    fn failure(&self, progress: &ClaimProgress) -> Option<Message<Failure>> {
        let (member, claim, target) = (self.member, &self.member.claim, self.plan.intent.target());
        if !member.can_grow() {
            return member.why_fixed().map(|why| Message::new(Failure::ClassNotExpandable, why));
        }
        let verdict = claim.verdict()?;
        // A verdict on a size that is no longer requested is on its way out.
        let is_handed_over = |size| claim.requested < target && size >= target;
        let on_this_size = verdict.size.is_none_or(|size| size == claim.requested || is_handed_over(size));
        // The resizer keeps trying an infeasible size, so a verdict from before the plan may not hold.
        let asked_again = progress.earlier_verdict == Some(verdict) && claim.requested <= target;
        if !on_this_size || asked_again {
            return None;
        }
        let (during, way_out) = match claim.status {
            ResizeStatus::NodeInfeasible => {
                (Operation::GrowingFilesystem, "mend that, and ask for the same size again".to_owned())
            }
            _ => (
                Operation::GrowingDisk,
                format!("ask for a size above {} that it can reach, with replace set", claim.capacity),
            ),
        };
        let cause = self.problem(during).map_or("the driver gave no reason", |problem| &problem.message);
        let message = format!(
            "claim {} cannot reach {}: {cause}; {way_out}",
            member.name(),
            claim.requested.max(target)
        );
        Some(Message::new(Failure::ResizeInfeasible, message))
    }

    fn wait_for_resizer(&self, pod: Option<&Pod>, asked: Timestamp) -> Todo {
        let (claim, name) = (&self.member.claim, self.member.name());
        let driver = self.member.pv.as_ref().map_or("of its class", |pv| pv.driver.as_str());
        let infeasible = claim.status == ResizeStatus::Infeasible;
        // The request has changed since the verdict, and no resizer has seen that yet.
        let outdated = infeasible && claim.allocated != Some(claim.requested);
        let problem = self.problem(Operation::GrowingDisk).filter(|_| !outdated);
        let picked_up = (claim.resizing || claim.status != ResizeStatus::None) && !outdated;
        let earlier = claim
            .allocated
            .filter(|&size| claim.status == ResizeStatus::Controller && size != claim.requested);
        let earlier =
            earlier.map_or(String::new(), |size| format!(" to the {size} that was requested earlier"));
        let patience = later(asked, RESIZER_GRACE);
        match (problem, pod) {
            (Some(problem), Some(pod)) if problem.in_use => self.wait_until_unused(pod, problem),
            _ if infeasible && !outdated => watch(
                Blocker::ResizeError,
                format!(
                    "the driver refused {} for claim {name} before this plan, and its resizer tries again, \
                     by default within five minutes: {}",
                    claim.requested,
                    problem.map_or("its reason is no longer on record", |problem| &problem.message)
                ),
            ),
            (Some(Problem { message, .. }), _) => watch(
                Blocker::ResizeError,
                format!("growing claim {name}{earlier} fails, and its driver keeps trying: {message}"),
            ),
            _ if picked_up && self.has_lasted(Blocker::DiskResizing) => watch(
                Blocker::DiskResizing,
                format!(
                    "the disk of claim {name} has been growing{earlier} for minutes, with no error; \
                     if that is long for its storage, check the external-resizer of the driver {driver}"
                ),
            ),
            _ if picked_up => {
                watch(Blocker::DiskResizing, format!("the disk of claim {name} is growing{earlier}"))
            }
            _ if self.now < patience => Todo::Wait(Wait::new(
                Blocker::DiskResizing,
                Pace::At(patience),
                format!("the disk of claim {name} was asked to grow"),
            )),
            _ => watch(
                Blocker::NoResizer,
                format!(
                    "no resizer has picked up claim {name}; check that the driver {driver} can expand volumes \
                     and runs its external-resizer"
                ),
            ),
        }
    }

    fn wait_for_kubelet(&self, pod: &Pod) -> Todo {
        let (name, pod_name) = (self.member.name(), &pod.meta.name);
        if pod.read_only_claims.iter().any(|claim| claim == name) {
            let message = format!(
                "pod {pod_name} mounts claim {name} read-only, and the kubelet grows no read-only filesystem; \
                 it grows once a pod mounts it without readOnly"
            );
            return watch(Blocker::PodNeeded, message);
        }
        let first =
            if self.is_behind_earlier_resize() { "; its disk grows further only after that" } else { "" };
        let mount = self.problem(Operation::Mounting).filter(|_| pod.starting);
        match (self.problem(Operation::GrowingFilesystem), mount) {
            (Some(problem), _) if problem.in_use => self.wait_until_unused(pod, problem),
            (Some(Problem { message, .. }), _) => watch(
                Blocker::ResizeError,
                format!(
                    "the kubelet of pod {pod_name} fails to grow the filesystem of claim {name}, and keeps trying: {message}"
                ),
            ),
            (None, Some(Problem { message, .. })) => watch(
                Blocker::PodNeeded,
                format!(
                    "the filesystem of claim {name} grows once pod {pod_name} has mounted it, which fails: {message}"
                ),
            ),
            _ if self.has_lasted(Blocker::FilesystemResizing) => watch(
                Blocker::FilesystemResizing,
                format!(
                    "the kubelet has not grown the filesystem of claim {name} for minutes, and reports no error; \
                     check the node of pod {pod_name}, and the logs of its kubelet and CSI plugin"
                ),
            ),
            _ => watch(
                Blocker::FilesystemResizing,
                format!(
                    "the kubelet is growing the filesystem of claim {name}, which can take a minute{first}"
                ),
            ),
        }
    }

    fn wait_until_unused(&self, pod: &Pod, problem: &Problem) -> Todo {
        let meta = &self.member.claim.meta;
        let advice = if meta.deleting || meta.is_owned_by(&pod.meta) {
            "do not stop that pod for this, since the claim would be deleted with it"
        } else {
            "stop that pod when you can, but scale a StatefulSet down only if its whenScaled policy is Retain"
        };
        let message = format!(
            "claim {} cannot grow while pod {} uses it; {advice}. The driver says: {}",
            meta.name, pod.meta.name, problem.message
        );
        watch(Blocker::DiskInUse, message)
    }

    /// Events count from the start of the plan, or of a resize that was under way by then.
    fn problem(&self, during: Operation) -> Option<&Problem> {
        // Their times are cut to whole seconds.
        let created = later(self.plan.create_time, SignedDuration::from_secs(-1));
        let since = self.member.claim.resizing_since.map_or(created, |time| time.min(created));
        self.member.latest_problem(during, Some(since))
    }

    fn why_unscheduled(&self) -> Option<String> {
        let pod = self.member.pod.as_ref()?;
        Some(format!("pod {} cannot be scheduled: {}", pod.meta.name, pod.unschedulable.as_ref()?))
    }

    fn has_lasted(&self, reason: Blocker) -> bool {
        let waiting = self.plan.progress.waiting.as_ref();
        waiting
            .is_some_and(|waiting| waiting.reason == reason && self.now >= later(waiting.since, USUAL_TIME))
    }
}
