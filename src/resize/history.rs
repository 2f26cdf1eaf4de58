//! What happened to a plan, in bounded space.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::reason::{Blocker, plain};

const MOST: usize = 100;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct History(pub Vec<Entry>);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    pub reason: String,
    pub message: String,
    pub first_time: Timestamp,
    pub last_time: Timestamp,
    pub count: u32,
}

#[derive(Clone, Copy, Debug, strum::Display)]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub enum Happened {
    Requested,
    Step,
    CancelRequested,
    Ended,
}

impl History {
    pub fn note(&mut self, what: Happened, message: &str, now: Timestamp) {
        self.push(what.to_string(), message, now);
    }

    /// Folds into the same wait since the last step, so that waits that alternate add nothing either.
    pub fn wait(&mut self, on: Blocker, message: &str, now: Timestamp) {
        let (reason, step) = (on.to_string(), Happened::Step.to_string());
        let mut recent = self.0.iter_mut().rev().take_while(|entry| entry.reason != step);
        match recent.find(|entry| entry.reason == reason) {
            Some(entry) => {
                entry.message = plain(message);
                entry.last_time = now;
                entry.count = entry.count.saturating_add(1);
            }
            None => self.push(reason, message, now),
        }
    }

    fn push(&mut self, reason: String, message: &str, now: Timestamp) {
        if self.0.len() >= MOST {
            // The first entry says who asked.
            self.0.remove(1);
        }
        self.0.push(Entry { reason, message: plain(message), first_time: now, last_time: now, count: 1 });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waits_fold_and_the_request_outlives_any_number_of_steps() {
        let (mut history, now) = (History::default(), Timestamp::UNIX_EPOCH);
        history.note(Happened::Requested, "by someone", now);
        for _ in 0..500 {
            history.wait(Blocker::DiskResizing, "growing", now);
            history.wait(Blocker::ResizeError, "failing", now);
        }
        assert_eq!(history.0.iter().map(|entry| entry.count).collect::<Vec<_>>(), [1, 500, 500]);
        (0..500).for_each(|_| history.note(Happened::Step, "a step", now));
        assert_eq!((history.0.len(), history.0[0].message.as_str()), (MOST, "by someone"));
    }
}
