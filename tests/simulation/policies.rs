//! A growth policy, whose passes run on any replica at any time, with figures that can stay stale for ever.
//!
//! Every claim holds the same bytes throughout. They call for one step from the first size, and no more.

use std::sync::LazyLock;

use serde_json::json;

use super::{
    api::Change,
    history::History,
    process::Process,
    setup::{FIRST_GIB, NAME, NAMESPACE},
    store::Store,
    world::{Millis, Path, SECOND, World, timestamp},
};
use crate::{
    engine::outside::{self, Clock, Kubernetes},
    growth::{
        ask,
        decision::{Gauge, Reading},
        judge::{Case, Facts, judge},
        outlook::State as Outlook,
        policy::{Matches, Policy},
    },
    resize::{
        check::Room,
        cluster::{Member, VolumeRef},
        inventory::View,
        objects::Claim,
        plan::{Plan, State},
        size::Size,
    },
    store::{Grant, Ledger, PastPlan},
};

const HISTORIES: u64 = 500;
const USED: u64 = (FIRST_GIB << 30) / 100 * 96;
const STEP_GIB: u64 = 2;

static POLICY: LazyLock<Policy> = LazyLock::new(|| {
    let step = format!("{STEP_GIB}Gi");
    let spec = json!({"maxSize": "40Gi", "minStep": step, "maxStep": step});
    Policy::read(&json!({"metadata": {"namespace": NAMESPACE, "name": "all"}, "spec": spec}))
});

pub fn volume_of(plan: &Plan) -> VolumeRef {
    VolumeRef { cluster: plan.intent.cluster.clone(), volume: plan.intent.volume.clone() }
}

impl Store {
    pub fn ledger(&self) -> Ledger {
        let mut ledger = Ledger::default();
        for (index, plan) in self.rows.iter().map(|row| &row.plan).enumerate() {
            let (claims, grant) = (&plan.progress.claims, self.grants.get(&index));
            ledger.plans.entry(volume_of(plan)).or_default().push(PastPlan {
                id: plan.id,
                state: Some(plan.state),
                asked: plan.create_time,
                ended: plan
                    .progress
                    .history
                    .0
                    .last()
                    .filter(|_| plan.state.has_ended())
                    .map(|it| it.last_time),
                to: plan.intent.target(),
                modifies_disks: grant.is_some() || claims.iter().any(|it| it.initial < plan.intent.target()),
                claim_uids: claims.iter().map(|claim| claim.uid.clone()).collect(),
                policy: grant.map(|grant| grant.budgets[0].0.clone()),
                number: grant.map(|grant| grant.seen.last_number + 1),
                before: grant.map(|grant| grant.before),
                charge: None,
            });
        }
        for grant in self.grants.values() {
            for (policy, _) in &grant.budgets {
                *ledger.spent.entry(policy.clone()).or_default() += grant.added_usd;
            }
        }
        ledger
    }

    /// The volume's last growth by policy, if it began from the same capacities as `plan` does.
    fn retried_by(&self, plan: &Plan) -> Option<usize> {
        let start = |plan: &Plan| -> Vec<_> {
            plan.progress.claims.iter().map(|it| (it.uid.clone(), it.initial)).collect()
        };
        let last =
            *self.grants.keys().rfind(|&&index| volume_of(&self.rows[index].plan) == volume_of(plan))?;
        (start(&self.rows[last].plan) == start(plan)).then_some(last)
    }

    pub fn honours(&self, plan: &Plan, grant: &Grant) -> bool {
        let (ledger, refunded) = (self.ledger(), self.retried_by(plan).map(|index| &self.grants[&index]));
        let spent = |policy: &str| {
            let refund = refunded.filter(|it| it.budgets.iter().any(|(payer, _)| payer == policy));
            ledger.spent_usd(policy) - refund.map_or(0.0, |it| it.added_usd) + grant.added_usd
        };
        ledger.plans_on(&volume_of(plan)).iter().all(|it| grant.seen.plans.contains(&it.id))
            && grant.is_within_budgets(spent)
    }

    pub fn enter(&mut self, index: usize, plan: &Plan, grant: &Grant) {
        if let Some(earlier) = self.retried_by(plan).and_then(|index| self.grants.get_mut(&index)) {
            earlier.added_usd = 0.0;
        }
        self.grants.insert(index, grant.clone());
    }
}

impl World {
    /// Called as a policy's plan is stored.
    pub fn check_growth(&mut self, plan: &Plan) {
        // The tests of the store make up plans of their own.
        if plan.requested_by != *POLICY.title {
            return;
        }
        let earlier =
            || self.store.rows.iter().enumerate().filter(|(_, row)| volume_of(&row.plan) == volume_of(plan));
        let by_callers = earlier().filter(|(index, _)| !self.store.grants.contains_key(index));
        let most = by_callers
            .map(|(_, row)| row.plan.intent.target())
            .fold(Size::from_gib(FIRST_GIB + STEP_GIB), Size::max);
        assert!(plan.intent.target() <= most, "a policy grew a volume twice: {}", plan.reason);

        let has_grown = |uid: &String| {
            let mut done = earlier().map(|(_, row)| &row.plan).filter(|it| it.state == State::Succeeded);
            done.any(|it| {
                it.progress
                    .claims
                    .iter()
                    .any(|claim| claim.uid == *uid && claim.capacity >= it.intent.target())
            })
        };
        assert!(
            !plan.progress.claims.iter().all(|claim| has_grown(&claim.uid)),
            "a policy grew what had room"
        );
        self.meet("a growth by policy");
    }

    /// Prometheus dates figures by its scrape, however long ago the kubelet measured them.
    fn reading(&mut self, member: &Member, measured: Millis) -> Option<Reading> {
        let same = |change: &Change| {
            Claim::of(&change.object).filter(|it| it.meta.uid == member.claim.meta.uid).cloned()
        };
        let then =
            self.api.log.iter().take_while(|change| change.time <= measured).filter_map(same).last()?;
        let size = then.capacity.bytes() as u64;
        let bytes = Gauge { used: USED, free: size.checked_sub(USED)?, ..Gauge::default() };
        (self.rng.u8(..10) > 0).then(|| Reading {
            taken: timestamp(self.now),
            filesystem_bytes: size,
            bytes,
            inodes: None,
        })
    }
}

impl Process {
    /// What the controller does with one cluster.
    pub async fn apply_policy(self) {
        let measured = {
            let world = &mut *self.world();
            [world.now, world.now - world.rng.i64(0..60 * SECOND), 0][world.rng.usize(..3)]
        };
        let Ok(sets) = outside::Store::sets_being_replaced(&self, NAMESPACE).await else { return };
        let ledger = self.world().store.ledger();
        self.pass(0).await;
        let cluster =
            self.cached(NAMESPACE, &sets, |world| world.cluster(&world.home_of_set(world.set(NAME)?)));
        let Some(cluster) = cluster else { return };

        let (intake, mode) = (self.intake(), Some(self.world().setup.mode));
        let facts =
            Facts { allowed: &intake.policy, mode, ledger: &ledger, no_figures: None, now: self.now() };
        for volume in &cluster.volumes {
            let policies = Matches::among(&[&*POLICY], &cluster, volume).unwrap();
            let readings: Vec<_> =
                volume.members.iter().map(|it| self.world().reading(it, measured)).collect();
            let case = Case { cluster: &cluster, volume, policies: &policies, readings: &readings };
            let mut outlook = judge(case, &Room::default(), facts);
            if outlook.state == Outlook::Due {
                // Other volumes may come first.
                let wait = [0, 50, 40 * SECOND][self.world().rng.usize(..3)];
                self.pass(wait).await;
                outlook = ask::grow(&intake, case, facts, outlook).await;
            }
            let mut world = self.world();
            trace!(world, "the policy on {}: {} {}", volume.name, outlook.state, outlook.message);
            match outlook.state {
                Outlook::StaleFigures => world.meet("figures from before a growth"),
                Outlook::RetryingLater => world.meet("a policy that rests"),
                _ => {}
            }
        }
    }
}

#[test]
fn no_history_has_a_policy_grow_a_volume_twice() {
    let met = [
        "a growth by policy",
        "a policy's plan on outdated knowledge",
        "figures from before a growth",
        "a policy that rests",
        "a crash in the gap",
    ];
    super::run_all(HISTORIES, History::with_policy, met.map(Path::Met).into());
}
