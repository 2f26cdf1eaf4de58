//! When to send ModifyVolume for one disk, so that a plan modifies it once.
//!
//! The call takes no token and describes lag behind it. So the plan stores that it is about to ask
//! before it asks, and from then on looks, and asks again only once the look can be trusted.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Change, Disk, DiskId, Fault, ModificationState, Settings, Shape, wanted};
use crate::resize::{
    reason::{Blocker, Failure, Message, Pace, Wait},
    size::Size,
    time::later,
};

/// Stored with the plan.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct DiskProgress {
    /// When a call that may have been carried out was about to be sent, or came back.
    pub asked_time: Option<Timestamp>,
    /// When that call was decided on.
    pub decided_time: Option<Timestamp>,
    /// EC2 answered that call with a yes.
    pub accepted: bool,
    /// The start of the modification that was the latest before that call.
    pub before: Option<Timestamp>,
    pub failures: u8,
    pub missing_since: Option<Timestamp>,
    /// Since when the disk has shown a new size with no modification to account for it.
    pub unexplained_since: Option<Timestamp>,
    /// Nothing is described or sent before then.
    pub hold: Option<(Message<Blocker>, Timestamp)>,
    /// The disk's size, once it has all that was asked and can be used.
    pub usable: Option<Size>,
}

pub enum DiskNext {
    Usable(Size),
    Ask { change: Change, before: Option<Timestamp> },
    Wait(Wait),
    Fail(Message<Failure>),
}

/// What a disk should become.
pub struct Goal<'a> {
    pub id: &'a DiskId,
    pub target: Size,
    pub settings: &'a Settings,
    /// The disk's size according to Kubernetes.
    pub known: Size,
    /// How long describes may lag.
    pub settle: SignedDuration,
}

impl Disk {
    /// What the disk has for certain. Describes show a modification's values before it has delivered them.
    pub fn proven(&self) -> &Shape {
        match &self.modification {
            Some(last) if matches!(last.state, ModificationState::Modifying | ModificationState::Failed) => {
                &last.original
            }
            _ => &self.shape,
        }
    }
}

impl DiskProgress {
    pub fn needs_describe(&self, now: Timestamp) -> bool {
        self.usable.is_none() && self.hold.as_ref().is_none_or(|(_, until)| *until <= now)
    }

    /// `described` is `None` if the disk was not asked about, and holds `None` if EC2 does not know it.
    pub fn next(
        &mut self,
        goal: &Goal<'_>,
        described: Option<Result<Option<&Disk>, &Fault>>,
        now: Timestamp,
    ) -> DiskNext {
        let id = goal.id;
        if let Some(size) = self.usable {
            return DiskNext::Usable(size);
        }
        match (described, &self.hold) {
            (None, Some((on, until))) => DiskNext::Wait(Wait { on: on.clone(), pace: Pace::At(*until) }),
            (None, None) => {
                DiskNext::Wait(Wait::new(Blocker::EbsModifying, Pace::Retry, format!("looking up {id}")))
            }
            // To fail now would leave a grown disk, paid for, under a small filesystem.
            (Some(Err(fault @ (Fault::Denied(_) | Fault::Invalid(_)))), _) if self.asked_time.is_some() => {
                let message = format!(
                    "{id} is being modified, but Headroom cannot follow that until this is mended: {fault}"
                );
                DiskNext::Wait(Wait::new(Blocker::EbsUnavailable, Pace::Retry, message))
            }
            (Some(Err(fault)), _) => explain(id, fault).map_or_else(DiskNext::Fail, DiskNext::Wait),
            (Some(Ok(None)), _) if now < later(*self.missing_since.get_or_insert(now), goal.settle) => {
                DiskNext::Wait(Wait::new(
                    Blocker::EbsUnavailable,
                    Pace::Retry,
                    format!("EC2 does not list {id}; a new disk can take a moment to show"),
                ))
            }
            (Some(Ok(None)), _) => DiskNext::Fail(Message::new(
                Failure::DiskNotFound,
                format!("EC2 has no volume {id} in this region"),
            )),
            (Some(Ok(Some(disk))), _) => {
                (self.missing_since, self.hold) = (None, None);
                self.judge(goal, disk, now)
            }
        }
    }

    fn judge(&mut self, goal: &Goal<'_>, disk: &Disk, now: Timestamp) -> DiskNext {
        use ModificationState::{Completed, Failed, Modifying, Optimizing};
        let id = goal.id;
        let change = |shape: &Shape| wanted(shape, goal.target, goal.settings);
        let modifying = |what: String| DiskNext::Wait(Wait::new(Blocker::EbsModifying, Pace::Retry, what));
        let lagging = || modifying(format!("EC2 does not show the whole modification of {id} yet"));
        let settled = self.asked_time.is_none_or(|asked| now >= later(asked, goal.settle));
        let latest = disk.modification.as_ref().and_then(|last| last.start_time);
        // A stale answer can hold a record that is older than one already seen.
        let is_new = latest > self.before;

        if let Some(last) = &disk.modification {
            match (last.state, change(&last.target).is_none()) {
                (Modifying, true) => {
                    return modifying(format!("EBS is modifying {id}, which usually takes seconds"));
                }
                (Optimizing, true) if disk.shape.gib >= last.target.gib => return self.ready(disk),
                (Completed, true) if change(&disk.shape).is_none() => return self.ready(disk),
                (Optimizing | Completed, true) => return lagging(),
                (Modifying | Optimizing, false) => {
                    let message = format!(
                        "an earlier modification of {id} is {}% done, and EBS takes no other until it completes; that can take hours",
                        last.percent
                    );
                    return DiskNext::Wait(Wait::new(Blocker::EbsBusy, Pace::Retry, message));
                }
                // The volume shows a modification that its record does not, and that may yet fail.
                (Completed, false) if disk.shape.gib > last.target.gib => return lagging(),
                (Completed, false) => {}
                // The disk had all that is wanted before this one, so it was someone else's.
                (Failed, _) if change(&last.original).is_none() => {}
                (Failed, _) => {
                    // A record that is new to this plan can still be of an earlier call, which a stale
                    // answer hid. To ask again on its account would modify the disk twice.
                    // EC2 gives whole seconds, so the size has to fit as well.
                    let second = |time: Option<Timestamp>| time.map(Timestamp::as_second);
                    let fits = second(latest) >= second(self.decided_time)
                        && last.target.gib == goal.target.gib().max(last.original.gib);
                    let certain = if self.accepted { (fits && is_new) || settled } else { fits && settled };
                    if self.asked_time.is_some() && certain {
                        self.failures = self.failures.saturating_add(1);
                        (self.asked_time, self.accepted) = (None, false);
                    }
                    if self.failures >= 2 {
                        let message = format!(
                            "the modification of {id} failed twice ({}); the disk is as it was",
                            last.message
                        );
                        return DiskNext::Fail(Message::new(Failure::EbsModificationFailed, message));
                    }
                }
            }
        }
        let unseen = self.accepted && !is_new;
        match change(disk.proven()) {
            _ if self.asked_time.is_some() && (unseen || !settled) => lagging(),
            // Someone else's first modification may be under way, with its record yet to show.
            None if disk.modification.is_none() && goal.known < goal.target => {
                let since = *self.unexplained_since.get_or_insert(now);
                if now <= later(since, goal.settle) { lagging() } else { self.ready(disk) }
            }
            None => self.ready(disk),
            Some(change) => DiskNext::Ask { change, before: latest },
        }
    }

    fn ready(&mut self, disk: &Disk) -> DiskNext {
        DiskNext::Usable(*self.usable.insert(Size::from_gib(disk.proven().gib)))
    }

    pub fn about_to_ask(&mut self, before: Option<Timestamp>, now: Timestamp) {
        (self.asked_time, self.accepted, self.before) = (Some(now), false, before);
        self.decided_time = Some(now);
    }

    /// The call was not sent, and should not be before `until`.
    pub fn withheld(&mut self, until: Option<Timestamp>) {
        let message = "Headroom keeps to its share of the account's EC2 request rate (--ebs-api-share)";
        self.asked_time = None;
        self.hold = until.map(|until| (Message::new(Blocker::EbsThrottled, message), until));
    }

    /// Takes EC2's answer. An error fails the plan.
    pub fn answered(
        &mut self,
        id: &DiskId,
        answer: Result<(), &Fault>,
        now: Timestamp,
    ) -> Result<(), Message<Failure>> {
        let (on, until) = match answer {
            Ok(()) | Err(Fault::Unknown(_)) => {
                // A call that timed out may have been carried out at its very end.
                (self.asked_time, self.accepted) = (Some(now), answer.is_ok());
                (
                    Message::new(Blocker::EbsModifying, format!("EBS was asked to modify {id}")),
                    later(now, SignedDuration::from_millis(500)),
                )
            }
            Err(fault) => {
                self.asked_time = None;
                let soon = later(now, SignedDuration::from_secs(2));
                let Wait { on, pace } = explain(id, fault)?;
                let until = match (pace, fault) {
                    (Pace::At(time), _) => time.min(later(now, SignedDuration::from_hours(24))).max(soon),
                    (_, Fault::RateLimit { .. }) => later(now, SignedDuration::from_mins(15)),
                    (_, Fault::Quota(_)) => later(now, SignedDuration::from_secs(15)),
                    _ => soon,
                };
                (on, until)
            }
        };
        self.hold = Some((on, until));
        Ok(())
    }
}

/// A passing fault as a wait, or a definite no as a failure.
fn explain(id: &DiskId, fault: &Fault) -> Result<Wait, Message<Failure>> {
    let wait = |on, message: String| Ok(Wait::new(on, Pace::Retry, message));
    match fault {
        Fault::RateLimit { until, text } => Ok(Wait::new(
            Blocker::EbsRateLimit,
            until.map_or(Pace::Retry, Pace::At),
            format!(
                "{id} has had the four modifications that EBS allows in 24 hours; until then only freeing space helps: {text}"
            ),
        )),
        Fault::Busy(text) => wait(Blocker::EbsBusy, format!("{id} cannot be modified just now: {text}")),
        Fault::Throttled(text) => {
            wait(Blocker::EbsThrottled, format!("EC2 is throttling this account: {text}"))
        }
        Fault::Quota(text) => wait(
            Blocker::EbsQuota,
            format!(
                "a regional EBS quota holds up {id}; let other modifications finish, or have AWS raise it: {text}"
            ),
        ),
        Fault::Unavailable(text) | Fault::Unknown(text) => wait(
            Blocker::EbsUnavailable,
            format!("EC2 cannot be reached; check Headroom's credentials and network: {text}"),
        ),
        Fault::Denied(text) => {
            Err(Message::new(Failure::EbsPermissionDenied, format!("IAM refuses Headroom for {id}: {text}")))
        }
        Fault::NotFound(text) => {
            Err(Message::new(Failure::DiskNotFound, format!("EC2 has no volume {id}: {text}")))
        }
        Fault::Invalid(text) => {
            Err(Message::new(Failure::EbsRefused, format!("EC2 refuses to modify {id}: {text}")))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::resize::ebs::Modification;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    /// A disk of 10 GiB whose latest record, if any, is of a failed attempt at 15.
    fn disk(gib: u64, failed_at: Option<i64>) -> Disk {
        let shape = |gib| Shape { gib, volume_type: "gp3".into(), iops: None, throughput: None };
        let modification = failed_at.map(|second| Modification {
            state: ModificationState::Failed,
            original: shape(10),
            target: shape(15),
            start_time: Some(at(second)),
            percent: 0,
            message: String::new(),
        });
        Disk { shape: shape(gib), multi_attach: false, iops_per_gib: None, modification }
    }

    fn id() -> DiskId {
        DiskId::parse("vol-1").unwrap()
    }

    fn next(progress: &mut DiskProgress, disk: &Disk, second: i64) -> &'static str {
        let goal = Goal {
            id: &id(),
            target: Size::from_gib(15),
            settings: &Settings::default(),
            known: Size::from_gib(10),
            settle: SignedDuration::from_secs(60),
        };
        match progress.next(&goal, Some(Ok(Some(disk))), at(second)) {
            DiskNext::Usable(_) => "usable",
            DiskNext::Ask { .. } => "ask",
            DiskNext::Wait(_) => "wait",
            DiskNext::Fail(_) => "fail",
        }
    }

    #[test]
    fn an_older_failure_in_a_stale_answer_is_not_this_attempts() {
        let mut progress = DiskProgress { failures: 1, ..DiskProgress::default() };
        progress.about_to_ask(Some(at(100)), at(110));
        progress.answered(&id(), Ok(()), at(110)).unwrap();
        assert_eq!(next(&mut progress, &disk(10, Some(50)), 111), "wait");
        assert_eq!(next(&mut progress, &disk(10, Some(110)), 112), "fail");
    }

    #[test]
    fn an_earlier_failure_that_shows_only_after_the_call_is_no_reason_to_call_again() {
        let mut progress = DiskProgress::default();
        progress.about_to_ask(None, at(110));
        progress.answered(&id(), Ok(()), at(110)).unwrap();
        assert_eq!((next(&mut progress, &disk(10, Some(108)), 111), progress.failures), ("wait", 0));
    }

    #[test]
    fn a_failure_of_the_same_second_for_another_size_is_not_this_attempts() {
        let (mut progress, mut other) = (DiskProgress::default(), disk(10, Some(110)));
        other.modification.as_mut().unwrap().target.gib = 30;
        progress.about_to_ask(None, at(110));
        progress.answered(&id(), Ok(()), at(120)).unwrap();
        assert_eq!((next(&mut progress, &other, 121), progress.failures), ("wait", 0));
    }

    #[test]
    fn a_failure_counts_although_the_modification_before_it_began_in_the_same_second() {
        let mut progress = DiskProgress::default();
        progress.about_to_ask(Some(at(110)), at(110));
        progress.answered(&id(), Err(&Fault::Unknown(String::new())), at(110)).unwrap();
        assert_eq!((next(&mut progress, &disk(10, Some(110)), 170), progress.failures), ("ask", 1));
    }

    #[test]
    fn stale_reads_are_allowed_for_from_the_end_of_a_call_that_timed_out() {
        let mut progress = DiskProgress::default();
        progress.about_to_ask(None, at(0));
        progress.answered(&id(), Err(&Fault::Unknown(String::new())), at(15)).unwrap();
        assert_eq!(next(&mut progress, &disk(10, None), 74), "wait");
        assert_eq!(next(&mut progress, &disk(10, None), 75), "ask");
    }

    #[test]
    fn a_new_size_without_any_record_is_believed_only_once_it_has_lasted() {
        let mut progress = DiskProgress::default();
        assert_eq!(next(&mut progress, &disk(15, None), 0), "wait");
        assert_eq!(next(&mut progress, &disk(15, None), 61), "usable");
    }
}
