//! One suite for two stores, so that what the simulation shows also holds on Postgres.

use std::{
    sync::atomic::{AtomicI64, Ordering},
    time::Duration,
};

use sandbox::Sandbox;

use super::{
    history::History,
    policies::volume_of,
    process::Process,
    setup::{NAME, NAMESPACE, Setup},
    store::{LEASE, cancellation, index},
};
use crate::{
    engine::outside::Store,
    resize::{
        check::Budget,
        plan::{Mode, Plan, PlanId, State, Stopping},
        size::Size,
    },
    store::{self, Accepted, Admission, Grant, Lease, Ledger, Reach, Record, Recorded, Release, RequestKey},
};

const HOUR: Duration = Duration::from_secs(3600);

/// What the dispatcher and the API do with a store, on top of what the engine does.
trait Subject: Store {
    async fn lease_due(&self, length: Duration) -> Vec<(Lease, Plan)>;
    async fn cancel_plan(&self, id: PlanId);
    async fn wake_all(&self);
    async fn read(&self, id: PlanId) -> Plan;
    async fn past(&self) -> Ledger;

    async fn offer(&self, plan: &Plan, key: Option<&RequestKey>, replaces: &[PlanId]) -> Option<PlanId> {
        self.admit(plan, key, replaces, None).await
    }

    /// Offers a policy's plan that was decided on `ledger`, and adds 4 dollars under a budget of 10.
    async fn grow(&self, ledger: &Ledger, volume: &str) -> Option<PlanId> {
        let plan = plan(volume);
        let grant = Grant {
            seen: ledger.seen(&volume_of(&plan)),
            budgets: vec![("team".into(), None), ("platform".into(), Some(10.0))],
            added_usd: 4.0,
            before: crate::growth::decision::Before { usable: Size::GI, ..Default::default() },
        };
        self.admit(&plan, None, &[], Some(&grant)).await
    }

    async fn admit(
        &self,
        plan: &Plan,
        key: Option<&RequestKey>,
        replaces: &[PlanId],
        grant: Option<&Grant>,
    ) -> Option<PlanId> {
        let budget = &Budget::default();
        let admission =
            Admission { plan, key, replaces, budget, reserved: &[], grant, turn: None, traceparent: None };
        match self.accept(admission).await.unwrap() {
            Accepted::Stored(stored) => Some(stored.plan.id),
            Accepted::Raced => None,
            Accepted::Refused(refusal) => panic!("{refusal}"),
        }
    }

    async fn leased(&self, volume: &str) -> (Lease, Plan) {
        self.offer(&plan(volume), None, &[]).await.unwrap();
        let [leased] = self.lease_due(LEASE).await.try_into().unwrap();
        leased
    }

    async fn write(&self, lease: Lease, plan: &Plan, copy: Option<&str>, release: Release) -> Recorded {
        static WRITES: AtomicI64 = AtomicI64::new(1);
        let sequence = WRITES.fetch_add(1, Ordering::Relaxed);
        self.record(Record { lease, sequence, plan, copy, release }).await.unwrap()
    }

    async fn reserved(&self) -> Vec<String> {
        let mut uids: Vec<_> = self
            .reservations(vec![NAMESPACE.into()])
            .await
            .unwrap()
            .into_iter()
            .map(|it| it.claim_uid)
            .collect();
        uids.sort();
        uids
    }
}

impl Subject for store::Store {
    async fn lease_due(&self, length: Duration) -> Vec<(Lease, Plan)> {
        let reach = Reach { modes: vec![Mode::Pvc], namespaces: Vec::new(), burst_window: u16::MAX };
        let leased = self.lease(&reach, &[], 100, length).await.unwrap();
        leased.into_iter().map(|it| (it.lease, it.plan.unwrap())).collect()
    }

    async fn cancel_plan(&self, id: PlanId) {
        self.cancel(id, cancellation(0)).await.unwrap();
    }

    async fn wake_all(&self) {
        self.wake(None).await.unwrap();
    }

    async fn read(&self, id: PlanId) -> Plan {
        self.plan(id).await.unwrap().unwrap().plan
    }

    async fn past(&self) -> Ledger {
        self.ledger(jiff::Timestamp::UNIX_EPOCH).await.unwrap()
    }
}

impl Subject for Process {
    async fn lease_due(&self, length: Duration) -> Vec<(Lease, Plan)> {
        let world = &mut *self.world();
        let due: Vec<_> =
            (0..world.store.rows.len()).filter(|&it| world.store.rows[it].due <= world.now).collect();
        due.into_iter().map(|index| world.store.lease(index, length, world.now)).collect()
    }

    async fn cancel_plan(&self, id: PlanId) {
        self.world().cancel(index(id));
    }

    async fn wake_all(&self) {
        let world = &mut *self.world();
        world.store.wake(world.now);
    }

    async fn read(&self, id: PlanId) -> Plan {
        self.world().store.stored(index(id)).plan
    }

    async fn past(&self) -> Ledger {
        self.world().store.ledger()
    }
}

/// A real plan as the engine stored it, moved to a volume whose one claim has the volume's name as its UID.
fn sample(volume: &str, in_gap: bool) -> Plan {
    let mut history = History::scripted(Setup::PLAIN);
    history.world().request("data", 15, false);
    history.run_until(|world| {
        world.store.active().any(|(_, plan)| (plan.progress.stopping() == Stopping::AfterTheGap) == in_gap)
    });
    let mut plan = history.world().store.stored(0).plan;
    (plan.intent.volume, plan.progress.claims[0].uid) = (volume.into(), volume.into());
    plan
}

fn plan(volume: &str) -> Plan {
    sample(volume, false)
}

/// The same plan, about to delete its StatefulSet.
fn in_gap(plan: &Plan) -> Plan {
    Plan { progress: sample(&plan.intent.volume, true).progress, ..plan.clone() }
}

fn in_state(plan: &Plan, state: State) -> Plan {
    Plan { state, ..plan.clone() }
}

fn key(caller: &str, fingerprint: u8) -> RequestKey {
    RequestKey { requested_by: caller.into(), request_id: "r".into(), fingerprint: vec![fingerprint] }
}

macro_rules! for_both_stores {
    ($($test:ident,)*) => {
        mod postgres {
            $(#[tokio::test]
            async fn $test() {
                super::$test(&super::postgres().await).await;
            })*
        }
        mod simulated {
            $(#[tokio::test]
            async fn $test() {
                super::$test(&super::History::scripted(super::Setup::PLAIN).process()).await;
            })*
        }
    };
}

async fn postgres() -> store::Store {
    let store = store::Store::new(&Sandbox::shared().await.postgres.create_database().await, 2).unwrap();
    store.open("test").await.unwrap();
    store
}

for_both_stores! {
    a_volume_or_a_claim_has_one_active_plan,
    a_request_id_names_one_plan_for_one_caller,
    a_plan_with_nothing_to_do_holds_nothing,
    a_lease_that_ran_out_is_lost_once_another_is_taken,
    a_plan_that_is_handed_back_is_due_only_when_woken,
    one_plan_of_a_cluster_holds_the_owners_lock,
    the_saved_statefulset_is_kept_for_as_long_as_the_plan_needs_it,
    a_write_that_a_later_one_of_its_lease_has_overtaken_changes_nothing,
    a_replaced_plan_ends_and_its_worker_is_shut_out,
    a_plan_in_the_gap_is_neither_replaced_nor_cancelled,
    a_cancel_ends_an_idle_plan_and_is_left_to_the_worker_of_a_leased_one,
    a_claim_that_a_plan_meets_later_is_pinned_until_it_ends,
    a_policys_plan_is_stored_only_if_its_decision_knew_of_every_plan_on_the_volume,
    a_budget_holds_across_volumes_and_a_retry_is_charged_once,
}

async fn a_volume_or_a_claim_has_one_active_plan(store: &impl Subject) {
    let first = store.offer(&plan("a"), None, &[]).await.unwrap();
    let (mut same_volume, mut same_claim) = (plan("b"), plan("a"));
    (same_volume.intent.volume, same_claim.intent.volume) = ("a".into(), "b".into());

    for rival in [same_volume, same_claim] {
        assert_eq!(store.offer(&rival, None, &[]).await, None);
        let found = store.rivals(&rival.intent, &[&rival.progress.claims[0].uid]).await.unwrap();
        assert_eq!(found.iter().map(|it| it.plan.id).collect::<Vec<_>>(), [first]);
    }
    assert!(store.rivals(&plan("b").intent, &["b"]).await.unwrap().is_empty());
    store.offer(&plan("b"), None, &[]).await.unwrap();
    assert_eq!(store.reserved().await, ["a", "b"]);
}

async fn a_request_id_names_one_plan_for_one_caller(store: &impl Subject) {
    let id = store.offer(&plan("a"), Some(&key("ann", 1)), &[]).await.unwrap();
    let found = async |key| store.repeated(&key).await.unwrap().map(|(stored, same)| (stored.plan.id, same));

    assert_eq!(store.offer(&plan("b"), Some(&key("ann", 2)), &[]).await, None);
    assert_eq!(store.reserved().await, ["a"]);
    assert_eq!(found(key("ann", 1)).await, Some((id, true)));
    assert_eq!(found(key("ann", 2)).await, Some((id, false)));
    assert_eq!(found(key("bob", 1)).await, None);
    assert!(store.join(&key("bob", 1), id).await.unwrap());
    assert!(!store.join(&key("bob", 2), id).await.unwrap());
    assert_eq!(found(key("bob", 1)).await, Some((id, true)));
}

async fn a_plan_with_nothing_to_do_holds_nothing(store: &impl Subject) {
    store.offer(&in_state(&plan("a"), State::Succeeded), None, &[]).await.unwrap();

    assert!(store.lease_due(LEASE).await.is_empty() && store.reserved().await.is_empty());
    store.offer(&plan("a"), None, &[]).await.unwrap();
}

async fn a_lease_that_ran_out_is_lost_once_another_is_taken(store: &impl Subject) {
    store.offer(&plan("a"), None, &[]).await.unwrap();
    let (first, plan) = store.lease_due(Duration::ZERO).await.remove(0);
    assert_eq!(plan.state, State::Running);
    assert!(store.renew(first).await.unwrap());

    let (second, _) = store.lease_due(LEASE).await.remove(0);

    assert!(store.lease_due(LEASE).await.is_empty());
    assert_eq!((store.renew(first).await.unwrap(), store.confirm(first).await.unwrap()), (false, None));
    assert!(matches!(store.write(first, &in_gap(&plan), None, Release::Keep).await, Recorded::LeaseLost));
    assert_eq!(store.read(plan.id).await.progress, plan.progress);
    assert_eq!(
        (store.renew(second).await.unwrap(), store.confirm(second).await.unwrap()),
        (true, Some(None))
    );
}

async fn a_plan_that_is_handed_back_is_due_only_when_woken(store: &impl Subject) {
    let (lease, plan) = store.leased("a").await;
    let waiting = in_state(&plan, State::Waiting);
    store.write(lease, &waiting, None, Release::After(HOUR)).await;
    assert!(store.lease_due(LEASE).await.is_empty() && !store.renew(lease).await.unwrap());

    store.wake_all().await;
    let (lease, _) = store.lease_due(LEASE).await.remove(0);

    // A change that comes while it is leased must not be slept through.
    store.wake_all().await;
    assert!(store.lease_due(LEASE).await.is_empty());
    store.write(lease, &waiting, None, Release::After(HOUR)).await;
    assert_eq!(store.lease_due(LEASE).await.len(), 1);
}

async fn one_plan_of_a_cluster_holds_the_owners_lock(store: &impl Subject) {
    let ((first, a), (second, b)) = (store.leased("a").await, store.leased("b").await);
    store.write(first, &in_gap(&a), Some("a"), Release::Keep).await;

    assert!(matches!(store.write(second, &in_gap(&b), Some("b"), Release::Keep).await, Recorded::LockTaken));
    assert_eq!(
        (store.read(b.id).await.progress, store.saved_statefulset(b.id).await.unwrap()),
        (b.progress.clone(), None)
    );
    let sets = store.sets_being_replaced(NAMESPACE).await.unwrap();
    assert_eq!(sets.iter().map(|set| &set.meta.name).collect::<Vec<_>>(), [NAME]);

    store.write(first, &a, None, Release::Keep).await;
    assert!(store.sets_being_replaced(NAMESPACE).await.unwrap().is_empty());
    assert!(matches!(
        store.write(second, &in_gap(&b), Some("b"), Release::Keep).await,
        Recorded::Done { .. }
    ));
}

async fn the_saved_statefulset_is_kept_for_as_long_as_the_plan_needs_it(store: &impl Subject) {
    let (lease, plan) = store.leased("a").await;
    store.write(lease, &in_gap(&plan), Some("copy"), Release::Keep).await;
    store.write(lease, &in_gap(&plan), None, Release::After(Duration::ZERO)).await;
    let (lease, _) = store.lease_due(LEASE).await.remove(0);
    assert_eq!(store.saved_statefulset(plan.id).await.unwrap().as_deref(), Some("copy"));

    store.write(lease, &plan, None, Release::Keep).await;
    assert_eq!(store.saved_statefulset(plan.id).await.unwrap(), None);
}

async fn a_write_that_a_later_one_of_its_lease_has_overtaken_changes_nothing(store: &impl Subject) {
    let (lease, plan) = store.leased("a").await;
    let (saved, release) = (in_gap(&plan), Release::After(Duration::ZERO));
    let first = Record { lease, sequence: 1, plan: &plan, copy: None, release: Release::Keep };
    store.record(Record { sequence: 2, plan: &saved, copy: Some("copy"), ..first }).await.unwrap();

    assert!(matches!(store.record(first).await.unwrap(), Recorded::LeaseLost));
    assert_eq!(store.saved_statefulset(plan.id).await.unwrap().as_deref(), Some("copy"));

    // The next lease counts from 1 again.
    store.record(Record { sequence: 3, plan: &saved, release, ..first }).await.unwrap();
    let (lease, _) = store.lease_due(LEASE).await.remove(0);
    assert!(matches!(store.record(Record { lease, ..first }).await.unwrap(), Recorded::Done { .. }));
}

async fn a_replaced_plan_ends_and_its_worker_is_shut_out(store: &impl Subject) {
    let (lease, old) = store.leased("a").await;

    let new = store.offer(&plan("a"), None, &[old.id]).await.unwrap();

    assert!(matches!(store.write(lease, &old, None, Release::Keep).await, Recorded::LeaseLost));
    let old = store.read(old.id).await;
    assert_eq!((old.state, old.cancel.is_some()), (State::Cancelled, true));
    assert_eq!(
        store.rivals(&old.intent, &["a"]).await.unwrap().iter().map(|it| it.plan.id).collect::<Vec<_>>(),
        [new]
    );
}

async fn a_plan_in_the_gap_is_neither_replaced_nor_cancelled(store: &impl Subject) {
    let (lease, old) = store.leased("a").await;
    store.write(lease, &in_gap(&old), Some("copy"), Release::After(HOUR)).await;

    assert_eq!(store.offer(&plan("a"), None, &[old.id]).await, None);
    store.cancel_plan(old.id).await;

    let old = store.read(old.id).await;
    assert_eq!((old.state, old.cancel), (State::Running, None));
    assert_eq!(store.saved_statefulset(old.id).await.unwrap().as_deref(), Some("copy"));
}

async fn a_cancel_ends_an_idle_plan_and_is_left_to_the_worker_of_a_leased_one(store: &impl Subject) {
    let (lease, busy) = store.leased("a").await;
    let idle = store.offer(&plan("b"), None, &[]).await.unwrap();

    store.cancel_plan(busy.id).await;
    store.cancel_plan(idle).await;

    assert_eq!(
        (store.read(busy.id).await.state, store.read(idle).await.state),
        (State::Running, State::Cancelled)
    );
    assert_eq!(store.reserved().await, ["a"]);
    assert!(matches!(store.confirm(lease).await.unwrap(), Some(Some(_))));
    let recorded = store.write(lease, &in_state(&busy, State::Waiting), None, Release::After(HOUR)).await;
    assert!(matches!(recorded, Recorded::Done { cancel: Some(_) }));
    assert!(store.lease_due(LEASE).await.remove(0).1.cancel.is_some());
}

async fn a_claim_that_a_plan_meets_later_is_pinned_until_it_ends(store: &impl Subject) {
    let (lease, mut grown) = store.leased("a").await;
    grown.progress.claims.extend(plan("b").progress.claims);

    store.write(lease, &grown, None, Release::Keep).await;
    assert_eq!(store.reserved().await, ["a", "b"]);
    store.write(lease, &in_state(&grown, State::Succeeded), None, Release::Ended).await;

    store.wake_all().await;
    assert!(store.reserved().await.is_empty() && store.lease_due(LEASE).await.is_empty());
}

async fn a_policys_plan_is_stored_only_if_its_decision_knew_of_every_plan_on_the_volume(
    store: &impl Subject,
) {
    let before = store.past().await;
    let by_caller = store.offer(&plan("a"), None, &[]).await.unwrap();
    store.cancel_plan(by_caller).await;
    assert_eq!(store.grow(&before, "a").await, None);

    let knowing = store.past().await;
    let by_policy = store.grow(&knowing, "a").await.unwrap();
    assert_eq!(store.grow(&store.past().await, "a").await, None);
    store.cancel_plan(by_policy).await;
    assert_eq!(store.grow(&knowing, "a").await, None);
    assert!(store.reserved().await.is_empty());

    let ledger = store.past().await;
    let [first, second] = ledger.plans_on(&volume_of(&plan("a"))) else { panic!("{ledger:?}") };
    assert_eq!((first.id, first.policy.as_deref(), first.before), (by_caller, None, None));
    assert_eq!(
        (second.id, second.policy.as_deref(), second.before.map(|it| it.usable)),
        (by_policy, Some("team"), Some(Size::GI))
    );
    for it in [first, second] {
        assert_eq!((it.state, it.to, it.modifies_disks), (Some(State::Cancelled), Size::from_gib(15), true));
        assert!(it.ended.is_some() && it.claim_uids == ["a"]);
    }
}

async fn a_budget_holds_across_volumes_and_a_retry_is_charged_once(store: &impl Subject) {
    let empty = store.past().await;
    store.cancel_plan(store.grow(&empty, "a").await.unwrap()).await;
    store.grow(&store.past().await, "a").await.unwrap();

    let (b, c) = tokio::join!(store.grow(&empty, "b"), store.grow(&empty, "c"));

    assert!(b.is_some() != c.is_some());
    let ledger = store.past().await;
    assert_eq!([ledger.spent_usd("team"), ledger.spent_usd("platform")], [8.0; 2]);
}
