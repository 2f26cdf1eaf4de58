//! Keeps one namespace's burst of plans from filling the queues of Kubernetes' controllers, which serve
//! in order of arrival. A plan is busy while it may be giving them work.

/// At least four plans of its namespace were ready to run when it came.
macro_rules! in_burst {
    () => {
        "rank >= 4"
    };
}

/// No pending plan holds a turn. Saying so lets Postgres read a range of the index `plans_queue`.
macro_rules! awaits_wave {
    () => {
        concat!("state = 'pending' AND NOT holds_turn AND ", in_burst!())
    };
}

/// How many more plans of a burst each busy namespace may start, given the window as `$4`.
///
/// They start in waves, since plans that keep step share their reads, and controllers merge their work on
/// them. So there is no room while more than a sixteenth of the window is still in its first lease.
macro_rules! burst_room {
    () => {
        "room AS MATERIALIZED (
             SELECT namespace AS busy_namespace,
                    CASE WHEN count(*) FILTER (WHERE leased AND lease_epoch = 1) > $4 / 16 THEN 0 ELSE $4 - count(*) END AS places
             FROM plans WHERE busy_until > now() AND finish_time IS NULL GROUP BY namespace)"
    };
}

macro_rules! is_held_back {
    () => {
        concat!("(", awaits_wave!(), " AND namespace IN (SELECT busy_namespace FROM room WHERE places <= 0))")
    };
}

pub(super) use {awaits_wave, burst_room, in_burst, is_held_back};
