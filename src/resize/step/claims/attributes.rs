//! Adds a VolumeAttributesClass to what a claim needs for its size.

use jiff::{SignedDuration, Timestamp};

use super::{
    assessor::{Assessed, ClaimAssessor, Reached, Todo, watch},
    waits::RESIZER_GRACE,
};
use crate::resize::{
    objects::Operation,
    plan::{ClaimProgress, ClaimState},
    reason::{Blocker, Failure, Message, Pace, Wait},
    step::{Action, later},
};

/// The driver's first error can be dated a little before the plan sees its own request.
const EVENT_SLACK: SignedDuration = SignedDuration::from_secs(-5);

impl ClaimAssessor<'_> {
    pub(super) fn with_attributes(&self, progress: &mut ClaimProgress, for_size: Assessed) -> Assessed {
        let Some(class) = self.plan.intent.attributes_class.as_deref() else { return for_size };
        let (claim, name) = (&self.member.claim, self.member.name());
        if matches!(for_size.2, Todo::Fail(_)) {
            return for_size;
        }
        if self.plan.intent.class_to_ask(self.member).is_some() {
            // Each change may cost one of the disk's modifications, so Headroom does not fight over it.
            if progress.class_asked_time.is_some() {
                let message = format!(
                    "something gave claim {name} another VolumeAttributesClass than {class}; set the class there"
                );
                return failed(Failure::OwnerReverted, message);
            }
            let size = match for_size.2 {
                Todo::Act(Action::Request { size, .. }) => size,
                _ => claim.requested,
            };
            let request = Action::Request { claim: claim.clone(), size, class: Some(class.into()) };
            return (Reached::Modified, ClaimState::Pending, Todo::Act(request));
        }

        let asked = *progress.class_asked_time.get_or_insert(self.now);
        let taken_up = claim.attributes.as_ref().filter(|it| it.in_progress == class);
        let problem = self.member.latest_problem(Operation::Modifying, Some(later(asked, EVENT_SLACK)));
        let cause = problem.map(|problem| problem.message.as_str());
        if taken_up.is_some_and(|it| it.infeasible) {
            let message = format!(
                "the driver cannot give claim {name} VolumeAttributesClass {class}: {}; ask for another class",
                cause.unwrap_or("it gave no reason")
            );
            return failed(Failure::AttributesClassUnusable, message);
        }
        if claim.has_attributes_of(class) || for_size.0 < Reached::DiskGrown {
            return for_size;
        }
        // The owner must not declare a class before the disks have it.
        (
            Reached::Asked,
            ClaimState::GrowingDisk,
            self.wait_for_class(class, taken_up.is_some(), cause, asked),
        )
    }

    fn wait_for_class(&self, class: &str, is_taken_up: bool, error: Option<&str>, asked: Timestamp) -> Todo {
        let (name, patience) = (self.member.name(), later(asked, RESIZER_GRACE));
        let working = format!("the driver is giving claim {name} VolumeAttributesClass {class}");
        match error {
            Some(error) => watch(Blocker::ResizeError, format!("{working}, and tries again after: {error}")),
            None if is_taken_up => watch(Blocker::DiskModifying, working),
            None if self.now < patience => {
                let message =
                    format!("a resizer has yet to take up VolumeAttributesClass {class} for claim {name}");
                Todo::Wait(Wait::new(Blocker::DiskModifying, Pace::At(patience), message))
            }
            None => watch(
                Blocker::NoResizer,
                format!(
                    "no resizer has taken up VolumeAttributesClass {class} for claim {name}; check that its driver \
                     can modify volumes, and that the csi-resizer runs with the feature VolumeAttributesClass"
                ),
            ),
        }
    }
}

fn failed(reason: Failure, message: String) -> Assessed {
    (Reached::Asked, ClaimState::Failed, Todo::Fail(Message::new(reason, message)))
}
