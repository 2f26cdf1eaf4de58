//! The real engine, run against a model of everything around them.
//!
//! A seed fixes a whole history: the cluster, the requests, the faults and the order of events. The
//! promises are checked as each write lands. Then the faults stop, and every plan must end.
//!
//! `SIMULATION_HISTORIES=N` runs N histories, and `SIMULATION_SEED=N` prints one event by event.
//!
//! The model takes these for granted, and so does the service:
//! - A write with a precondition can land minutes late, but a create lands within a second.
//! - EC2 shows a modification within `--ebs-settle` of the decision to ask for it, and one that
//!   fails takes at least a second to.
//! - The garbage collector hears of a pod's owner within half a second.
//! - Nobody edits a StatefulSet that Headroom has deleted and that has yet to go.
//! - Nobody deletes its successor before that has adopted the pods, while a create is in flight,
//!   or, if someone else made it, before the plan has seen it.

/// Prints an event of the history that is being traced.
macro_rules! trace {
    ($world:expr, $($text:tt)*) => {
        if $world.tracing {
            eprintln!("{:>8} {}", $world.now, format_args!($($text)*));
        }
    };
}

mod api;
mod cache;
mod callers;
mod controllers;
mod ebs;
mod history;
mod kubernetes;
mod last_look;
mod people;
mod policies;
mod process;
mod promises;
mod races;
mod setup;
mod store;
mod stores;
mod syncs;
mod world;
mod writes;

use std::{collections::BTreeMap, env, num::NonZero, panic, thread};

use self::{history::History, world::Path};
use crate::resize::{
    plan::State,
    reason::{Blocker, Failure, Notice},
};

const HISTORIES: u64 = 2000;
/// A thread stops after this many broken histories.
const MOST_FAILURES: usize = 20;

/// What the histories must have come across, or they prove little.
fn paths_to_reach() -> Vec<Path> {
    let writes = [
        "request",
        "modify_disk",
        "grow_pv",
        "mark_node_pending",
        "retain",
        "restore_policy",
        "disown",
        "reown",
        "delete",
        "create",
        "restore_fields",
        "restore_policy_managers",
        "restore_revision",
        "raise",
        "pause",
        "unpause",
        "fence_set",
    ];
    let events = [
        "a crash",
        "a crash in the gap",
        "a freeze",
        "a signal to stop",
        "a request that was assessed on cached claims",
        "a request that another got ahead of",
        "a last look that took claims from the cache",
        "a plan that gave way to an urgent one",
        "a lost reply",
        "a late write that landed",
        "a late write that its precondition stopped",
        "a late write of a plan that a later one had overtaken",
        "a stale cache",
        "a stale describe",
        "a lost lease",
        "a taken turn",
        "a replaced plan",
        "a cancel that a worker had to carry out",
        "a set put back by someone else",
    ];
    let waits = {
        use Blocker::*;
        [OtherPlan, GarbageCollector, CreateRefused, RolloutInProgress, PodAdoption, EbsModifying, EbsBusy]
    };
    let failures = {
        use Failure::*;
        [ClusterDeleted, ClaimReplaced, NamespaceDeleted, ResizeInfeasible]
    };
    let notices = [Notice::StatefulsetNotReplaced, Notice::OwnerReverted, Notice::RequestLowered];
    [
        &writes.map(Path::Wrote)[..],
        &events.map(Path::Met),
        &waits.map(Path::Waited),
        &failures.map(Path::Failed),
        &notices.map(Path::Noticed),
        &[State::Succeeded, State::Failed, State::Cancelled].map(Path::ended),
    ]
    .concat()
}

fn setting(name: &str) -> Option<u64> {
    env::var(name).ok().map(|text| text.parse().unwrap_or_else(|_| panic!("{name} is not a number")))
}

#[derive(Default)]
struct Tally {
    /// How many histories took each path.
    paths: BTreeMap<Path, u64>,
    events: u64,
    broken: Vec<u64>,
}

fn run(seeds: impl Iterator<Item = u64>, make: fn(u64, bool) -> History) -> Tally {
    let mut tally = Tally::default();
    for seed in seeds {
        match panic::catch_unwind(|| make(seed, false).finish()) {
            Ok((paths, events)) => {
                paths.into_iter().for_each(|path| *tally.paths.entry(path).or_default() += 1);
                tally.events += events;
            }
            Err(_) => {
                eprintln!("that was SIMULATION_SEED={seed}");
                tally.broken.push(seed);
                if tally.broken.len() == MOST_FAILURES {
                    break;
                }
            }
        }
    }
    tally
}

#[test]
fn every_history_keeps_the_promises_and_comes_to_rest() {
    run_all(HISTORIES, History::random, paths_to_reach());
}

fn run_all(histories: u64, make: fn(u64, bool) -> History, to_reach: Vec<Path>) {
    if let Some(seed) = setting("SIMULATION_SEED") {
        make(seed, true).finish();
        return;
    }
    let histories = setting("SIMULATION_HISTORIES").unwrap_or(histories);
    let threads = thread::available_parallelism().map_or(1, NonZero::get);
    let mut total = Tally::default();
    thread::scope(|scope| {
        let shares: Vec<_> = (0..threads as u64)
            .map(|first| scope.spawn(move || run((first..histories).step_by(threads), make)))
            .collect();
        for share in shares {
            let Tally { paths, events, broken } = share.join().unwrap();
            paths.into_iter().for_each(|(path, count)| *total.paths.entry(path).or_default() += count);
            total.events += events;
            total.broken.extend(broken);
        }
    });
    assert!(total.broken.is_empty(), "to see why, set SIMULATION_SEED to one of {:?}", total.broken);

    println!("{histories} histories, {} events; histories by what they came across:", total.events);
    total.paths.iter().for_each(|(path, count)| println!("{count:>9} {path:?}"));
    let missed: Vec<_> = to_reach.into_iter().filter(|path| !total.paths.contains_key(path)).collect();
    assert!(missed.is_empty(), "no history came across {missed:?}");
}

#[test]
fn a_seed_always_gives_the_same_history() {
    for seed in 0..20 {
        assert_eq!(History::random(seed, false).finish(), History::random(seed, false).finish());
    }
}
