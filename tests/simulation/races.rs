//! Particular orders of events, spelled out so that they do not depend on a seed.

use super::{
    history::History,
    setup::{NAME, Operator, Setup},
    world::{Actor, NEVER, Path, SECOND, World},
    writes::Rule,
};
use crate::resize::{
    objects::{Claim, Pod, Resource, StatefulSet},
    plan::{ClaimState, Mode, State},
    reason::{Blocker, Notice},
};

const PAUSABLE: Setup = Setup { operator: Some(Operator::Pausable), ..Setup::PLAIN };

/// A history in which plan 0 takes `data` to 15Gi.
pub fn resizing(setup: Setup) -> History {
    let mut history = History::scripted(setup);
    history.world().request("data", 15, false);
    history.run_until(|world| !world.store.rows.is_empty());
    history
}

pub fn waits(world: &World, plan: usize, on: Blocker) -> bool {
    world.store.rows[plan].plan.progress.waiting.as_ref().is_some_and(|waiting| waiting.reason == on)
}

fn states(history: &History) -> Vec<State> {
    history.world().store.rows.iter().map(|row| row.plan.state).collect()
}

pub fn set(history: &History) -> std::sync::Arc<StatefulSet> {
    history.world().api.get(NAME).unwrap()
}

fn is_paused(history: &History) -> bool {
    history.world().api.get::<Resource>(NAME).unwrap().flag.is_some()
}

pub fn stop(history: &History, actor: Actor, seconds: i64) {
    let mut world = history.world();
    let until = world.now + seconds * SECOND;
    (world.down_until[actor as usize], world.due[actor as usize]) = (until, until);
}

#[test]
fn a_pause_that_someone_sets_just_before_the_plans_own_is_left_in_place() {
    let mut history = resizing(PAUSABLE);
    history.run_up_to("pause");
    history.world().switch_pause();
    history.finish();
    assert_eq!((states(&history), is_paused(&history)), (vec![State::Succeeded], true));
}

#[test]
fn a_pause_that_ends_just_before_the_plans_own_is_not_brought_back() {
    let mut history = resizing(PAUSABLE);
    history.world().switch_pause();
    history.run_up_to("pause");
    history.world().switch_pause();
    history.finish();
    assert_eq!((states(&history), is_paused(&history)), (vec![State::Succeeded], false));
}

#[test]
fn a_plan_that_cannot_tell_whose_pause_it_ends_says_so() {
    let mut history = resizing(PAUSABLE);
    history.world().delay = Some(("pause", 40 * SECOND));
    history.run_until(|world| !world.flights.is_empty());
    history.crash();
    (0..3).for_each(|_| history.world().switch_pause());
    history.finish();

    assert_eq!((states(&history), is_paused(&history)), (vec![State::Succeeded], false));
    let notices = history.world().store.rows[0].plan.progress.notices.clone();
    let reverts = Vec::from_iter(notices.iter().filter(|it| it.reason == Notice::OwnerReverted));
    assert!(matches!(reverts[..], [only] if only.message.contains("if the pause was yours")), "{notices:?}");
}

#[test]
fn a_switch_to_retain_just_before_the_plans_own_is_not_undone() {
    let mut history = resizing(Setup { deletes_claims: true, ..Setup::PLAIN });
    history.run_up_to("retain");
    history.world().switch_policy(NAME);
    history.finish();
    assert_eq!((states(&history), set(&history).deletes_claims), (vec![State::Succeeded], false));
}

#[test]
fn the_copy_is_kept_while_a_delete_may_still_land_and_admission_refuses_the_fence() {
    let mut history = resizing(Setup::PLAIN);
    history.world().delay = Some(("delete", 40 * SECOND));
    history.run_until(|world| !world.flights.is_empty());
    let until = history.world().now + 30 * SECOND;
    history.world().enforce(Rule::FreezeOwners, until);
    history.finish();
    assert_eq!(states(&history), [State::Succeeded]);
    assert!(!set(&history).meta.deleting);
}

#[test]
fn a_refused_delete_holds_nothing_up_even_if_the_fence_is_refused_too() {
    let mut history = resizing(Setup::PLAIN);
    history.run_up_to("delete");
    history.world().enforce(Rule::FreezeOwners, NEVER);
    history.finish();
    assert_eq!(states(&history), [State::Succeeded]);
}

#[test]
fn a_delete_that_an_edit_defeated_leaves_no_gap_in_which_a_cancel_is_refused() {
    let mut history = resizing(Setup::PLAIN);
    history.run_up_to("delete");
    stop(&history, Actor::Controller, 600);
    history.world().scale(NAME, 2);
    history.run_until(|world| waits(world, 0, Blocker::StatefulsetSettling));
    history.world().cancel(0);
    history.finish();
    assert_eq!(states(&history), [State::Cancelled]);
}

#[test]
fn a_replica_that_comes_just_before_the_delete_has_its_disk_grown_first() {
    let mut history = resizing(Setup { deletes_claims: true, ..Setup::PLAIN });
    history.run_up_to("delete");
    stop(&history, Actor::Resizer, 60);
    history.world().scale(NAME, 2);
    let until = history.world().now + 30 * SECOND;
    history.run_until(|world| world.now > until);
    assert_eq!((set(&history).templates[0].size.gib(), set(&history).deletes_claims), (10, true));
    history.finish();
    assert_eq!((states(&history), set(&history).templates[0].size.gib()), (vec![State::Succeeded], 15));
}

#[test]
fn a_request_that_sees_the_size_of_a_plan_which_then_takes_it_back_has_work_to_do() {
    let mut history = resizing(PAUSABLE);
    history.run_up_to("delete");
    stop(&history, Actor::Controller, 60);
    history.world().scale(NAME, 2);
    history.run_until(|world| waits(world, 0, Blocker::StatefulsetSettling));
    history.world().slow_rivals = Some(20 * SECOND);
    history.world().request("data", 15, false);
    history.run_until(|world| world.slow_rivals.is_none());
    history.world().cancel(0);
    history.finish();
    assert_eq!(states(&history), [State::Cancelled, State::Succeeded]);
    assert_eq!(set(&history).templates[0].size.gib(), 15);
}

#[test]
fn a_set_that_adopted_its_pods_only_a_moment_ago_is_not_deleted_yet() {
    let mut history = resizing(Setup::PLAIN);
    let pod = history.world().api.get::<Pod>("db-0").unwrap();
    history.run_up_to("delete");
    stop(&history, Actor::Controller, 10);
    history.run_until(|world| waits(world, 0, Blocker::PodAdoption));
    history.world().request("wal", 15, false);
    history.run_until(|world| world.store.rows[0].plan.state.has_ended());
    let now = history.world().now;
    history.world().store.wake(now);
    history.finish();
    assert_eq!(states(&history), [State::Succeeded; 2]);
    assert_eq!(history.world().api.get::<Pod>("db-0").unwrap().meta.uid, pod.meta.uid);
}

#[test]
fn a_cancelled_plan_outlasts_an_outage_to_hand_over_the_disk_that_it_modified() {
    let mut history = resizing(Setup { mode: Mode::Ebs, ..Setup::PLAIN });
    history.run_until(|world| waits(world, 0, Blocker::EbsModifying));
    history.world().cancel(0);
    history.world().odds.ebs = 2000;
    history.run_until(|world| waits(world, 0, Blocker::EbsUnavailable));
    history.world().calm();
    history.finish();
    assert_eq!(states(&history), [State::Cancelled]);
    assert_eq!(history.world().api.get::<Claim>("data-db-0").unwrap().capacity.gib(), 15);
}

#[test]
fn the_set_that_another_volumes_plan_made_during_a_slow_look_is_not_taken_for_the_successor() {
    let mut history = resizing(Setup { replicas: 0, ..Setup::PLAIN });
    history.world().slow_look = Some(10 * SECOND);
    history.run_until(|world| world.slow_look.is_none());
    history.world().request("wal", 20, false);
    history.finish();
    let sizes: Vec<_> = set(&history).templates.iter().map(|template| template.size.gib()).collect();
    assert_eq!(sizes, [15, 20]);
}

#[test]
fn a_create_that_lands_in_the_middle_of_a_look_is_still_tidied_up_after() {
    let mut history = resizing(Setup::PLAIN);
    history.world().delay = Some(("create", SECOND / 2));
    history.run_until(|world| !world.flights.is_empty());
    history.world().slow_look = Some(5 * SECOND);
    history.finish();
    assert_eq!((states(&history), set(&history).written_by_us), (vec![State::Succeeded], false));
}

#[test]
fn an_owner_reference_in_flight_cannot_land_once_the_set_has_been_replaced_again() {
    // With no pod, the controller never writes to the claims, so only a fence moves their versions on.
    let mut history = resizing(Setup { deletes_claims: true, leftover: true, replicas: 0, ..Setup::PLAIN });
    let claims = |history: &History| history.world().api.all::<Claim>().count();
    let before = claims(&history);
    history.run_up_to("create");
    history.world().delay = Some(("reown", 50 * SECOND));
    history.run_until(|world| !world.flights.is_empty());
    history.world().switch_policy(NAME);
    history.world().request("wal", 15, false);
    history.finish();
    assert_eq!((states(&history), claims(&history)), (vec![State::Succeeded; 2], before));
    assert!(history.world().api.find(|claim: &Claim| claim.meta.fenced).is_none());
}

#[test]
fn a_size_that_the_plan_put_back_itself_is_not_blamed_on_others_after_a_crash() {
    let mut history = resizing(PAUSABLE);
    history.run_up_to("delete");
    history.world().enforce(Rule::RefuseDeletes, NEVER);
    history.run_until(|world| world.paths.contains(&Path::Wrote("unpause")));
    history.crash();
    history.finish();
    let notices = history.world().store.rows[0].plan.progress.notices.clone();
    assert!(notices.iter().any(|notice| notice.message.contains("denied by a webhook")), "{notices:?}");
}

#[test]
fn a_write_of_the_plan_that_arrives_in_the_gap_does_not_erase_the_copy() {
    let mut history = resizing(Setup::PLAIN);
    history.run_up_to("probe");
    stop(&history, Actor::Collector, 3);
    history.world().delay = Some(("record", 2 * SECOND));
    history.run_until(|world| world.paths.contains(&Path::Wrote("delete")));
    assert_eq!(history.world().late_records.len(), 1);
    history.run_until(|world| world.late_records.is_empty());
    history.crash();
    history.finish();
    assert_eq!(states(&history), [State::Succeeded]);
}

#[test]
fn a_delete_that_lands_after_the_step_was_given_up_has_every_shard_replaced_and_the_operator_unpaused() {
    let mut history = resizing(Setup { sets: &[NAME, "db-b"], ..PAUSABLE });
    history.world().delay = Some(("delete", 10 * SECOND));
    history.run_until(|world| !world.flights.is_empty());
    let until = history.world().now + 11 * SECOND;
    history.world().enforce(Rule::FreezeOwners, until);
    history.run_until(|world| waits(world, 0, Blocker::KubernetesRefused));
    assert!(!history.world().flights.is_empty(), "the delete landed before the plan gave up");
    history.finish();
    let sizes: Vec<_> = history.world().sets().iter().map(|set| set.templates[0].size.gib()).collect();
    assert_eq!((states(&history), is_paused(&history), sizes), (vec![State::Succeeded], false, vec![15, 15]));
}

#[test]
fn a_cancelled_plan_hands_over_its_disk_although_someone_elses_later_modification_failed() {
    let mut history = resizing(Setup { mode: Mode::Ebs, ..Setup::PLAIN });
    history.run_until(|world| waits(world, 0, Blocker::EbsModifying));
    {
        let world = &mut *history.world();
        world.cancel(0);
        // No worker sees the disk between the two modifications.
        world.advance(world.now + 20 * SECOND);
        let disk = world.api.get::<Claim>("data-db-0").unwrap().bound_to.clone().unwrap();
        world.modify_volume(&disk, 20, None).unwrap();
        world.ebs.volumes.get_mut(&disk).unwrap().growths[1].fails = true;
        world.advance(world.now + 120 * SECOND);
    }
    history.finish();
    assert_eq!(states(&history), [State::Cancelled]);
    assert_eq!(history.world().api.get::<Claim>("data-db-0").unwrap().capacity.gib(), 15);
}

#[test]
fn a_worker_that_froze_while_it_checked_its_lease_does_not_bring_back_a_set_that_was_deleted_for_good() {
    let mut history = resizing(Setup::PLAIN);
    history.run_up_to("delete");
    history.run_up_to("confirm");
    history.freeze(60 * SECOND);
    history.run_until(|world| world.store.rows[0].plan.state.has_ended());
    history.world().delete_for_good(NAME);
    history.finish();
    assert!(history.world().sets().is_empty());
}

#[test]
fn a_pause_that_was_answered_with_a_conflict_is_not_taken_for_the_plans_own_after_further_edits() {
    let mut history = resizing(PAUSABLE);
    history.run_up_to("pause");
    (0..3).for_each(|_| history.world().switch_pause());
    history.finish();
    assert_eq!((states(&history), is_paused(&history)), (vec![State::Succeeded], true));
    assert_eq!(set(&history).templates[0].size.gib(), 15);
}

#[test]
fn a_claim_that_is_gone_stays_gone_although_another_replicas_cache_still_has_it() {
    let mut history = resizing(Setup { mode: Mode::Ebs, replicas: 2, ..Setup::PLAIN });
    history.run_until(|world| waits(world, 0, Blocker::EbsModifying));
    // The plan outlasts its failure, since it cannot see what became of the other disk.
    history.world().odds.ebs = 2000;
    let claim = history.world().api.get::<Claim>("data-db-0").unwrap();
    history.world().delete_claim(&claim);
    let is_gone = |world: &World| world.store.rows[0].plan.progress.claims[0].state == ClaimState::Gone;
    history.run_until(is_gone);

    history.world().odds.lag = 2000;
    let until = history.world().now + 5 * SECOND;
    history.run_until(|world| !is_gone(world) || world.now > until);

    assert!(is_gone(&history.world()));
}
