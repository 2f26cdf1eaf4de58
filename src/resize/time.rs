//! Arithmetic on times that cannot panic.

use jiff::{SignedDuration, Timestamp};

pub fn later(time: Timestamp, by: SignedDuration) -> Timestamp {
    time.checked_add(by).unwrap_or(time)
}
