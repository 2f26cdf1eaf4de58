//! Kubernetes as the engine sees it: a cache that lags, looks that are no snapshot, and writes.

use std::{sync::Arc, time::Duration};

use serde_json::Value;

use super::{
    api::Stored,
    process::{Process, Role},
    setup::NAMESPACE,
    syncs::COVER,
    world::{Path, World},
    writes::Write,
};
use crate::{
    engine::outside::{FromKubernetes, Kubernetes, Sets},
    kubernetes::{Changes, Error, Look, Manifest, Milestone, Purpose, Terms},
    resize::{
        check::Budget,
        cluster::{Cluster, ClusterRef},
        inventory::{Inventory, Kind, Object, View},
        kinds::BuiltIn,
        mounts::PodController,
        objects::{Resource, StatefulSet},
        plan::Plan,
        step::{Action, Recipe, Sent},
        world,
    },
};

const OWNERS: [Kind; 2] = [StatefulSet::KIND, Resource::KIND];

impl World {
    pub fn view<'a>(&self, objects: &'a Inventory, sets: &'a Sets) -> world::World<'a> {
        let owners = self.setup.owners();
        world::World { namespace: NAMESPACE, local: objects, global: objects, owners, being_replaced: sets }
    }

    /// A saved StatefulSet is stored as its place among all that were ever saved.
    pub fn saved(&self, text: &str) -> Arc<StatefulSet> {
        self.successors[text.parse::<usize>().unwrap()].clone()
    }

    /// A set with one volume as it is now, with its claims from the cache, if that has them all.
    fn with_cached_claims(&mut self, replica: usize, id: &ClusterRef) -> Option<Cluster> {
        let set = self.api.get::<StatefulSet>(&id.name).filter(|set| set.templates.len() == 1)?;
        self.caches[replica].follow(&self.api);
        let mut objects = self.caches[replica].objects.clone();
        objects.put(StatefulSet::KIND, StatefulSet::clone(&set).into());
        self.view(&objects, &[]).cluster(id).filter(|cluster| {
            let needed = cluster.members().filter(|member| member.needed).count();
            cluster.members().next().is_some() && needed == set.replicas as usize
        })
    }

    /// What a worker's look at a plain StatefulSet takes from the cache, given the `owners` that it has read.
    fn proven_by_cache(
        &mut self,
        replica: usize,
        id: &ClusterRef,
        purpose: Purpose<'_>,
        owners: &[(Kind, Object)],
    ) -> Vec<(Kind, Object)> {
        let set = owners.iter().filter_map(|(_, it)| StatefulSet::of(it)).find(|it| it.meta.name == id.name);
        let set = set.filter(|set| id.is_set() && !set.deletes_claims && !set.written_by_us);
        let (Purpose::Run(plan), Some(set)) = (purpose, set) else { return Vec::new() };
        let proven = crate::resize::step::proven_by_cache(plan, set, &self.caches[replica].objects);
        if proven.iter().any(|(kind, _)| *kind == Kind::Claim) {
            self.meet("a last look that took claims from the cache");
        }
        proven
    }
}

impl Process {
    async fn reach_the_api_server(&self) -> FromKubernetes<()> {
        self.pass(0).await;
        let world = &mut *self.world();
        if world.chance(world.odds.network / 8) {
            return Err(Error::Unreachable("no route".into()));
        }
        self.looked.set(world.now);
        Ok(())
    }

    pub fn write(&self, action: Action, copy: Option<&Manifest>) -> Write {
        let plan = if let Role::Worker(plan) = self.role { plan } else { usize::MAX };
        let copy = copy.map(|copy| self.world().saved(&copy.to_stored()));
        Write { action, plan, copy, leased: self.started, looked: self.looked.get() }
    }

    pub async fn deliver(&self, write: Write) -> Sent {
        let (plan, action) = (write.plan, write.action.clone());
        let may_be_slow = {
            let mut world = self.world();
            world.about_to = Some((&action).into());
            // The two calls without a precondition are taken to leave as soon as they are decided on.
            world.odds.freeze == 0 || !matches!(action, Action::Create { .. } | Action::ModifyDisk { .. })
        };
        if may_be_slow {
            self.pass(0).await;
        }
        let sent = self.world().send(write, self.replica);
        trace!(self.world(), "plan {plan} {:?}: {sent:?}", action.key());
        self.pass(0).await;
        sent
    }
}

impl Kubernetes for Process {
    fn serves(&self, _: &str) -> bool {
        true
    }

    fn is_cache_ready(&self) -> bool {
        true
    }

    fn cached<T>(&self, _: &str, sets: &Sets, read: impl FnOnce(&world::World<'_>) -> T) -> T {
        let world = &mut *self.world();
        if !world.caches[self.replica].follow(&world.api) {
            world.paths.insert(Path::Met("a stale cache"));
        }
        self.looked.set(world.now);
        read(&world.view(&world.caches[self.replica].objects, sets))
    }

    fn changes(&self) -> &Changes {
        &self.changes
    }

    fn round_trip(&self) -> Duration {
        Duration::from_millis(self.world().rng.u64(1..30))
    }

    /// What `Manifest::successor` makes of the raw object.
    fn successor(&self, look: &Look, live: &StatefulSet, recipe: &Recipe) -> Option<Manifest> {
        assert!(look.raw_sets.contains_key(&live.meta.name), "a delete was decided on the cache");
        let mut set = live.clone();
        set.templates.iter_mut().filter(|it| it.name == recipe.template).for_each(|it| it.size = recipe.size);
        set.deletes_claims |= recipe.restore_policy.is_some();
        (set.meta.fenced, set.observed_generation, set.updated_replicas) = (false, 0, 0);
        (set.current_revision, set.update_revision) = Default::default();
        let successors = &mut self.world().successors;
        successors.push(Arc::new(set));
        Manifest::from_stored(&(successors.len() - 1).to_string())
    }

    async fn survey<T>(
        &self,
        _: &str,
        sets: &Sets,
        read: impl FnOnce(&world::World<'_>) -> T,
    ) -> FromKubernetes<T> {
        self.reach_the_api_server().await?;
        let world = self.world();
        Ok(read(&world.view(&world.api.objects, sets)))
    }

    /// The model has no controller of pods but the StatefulSet, whose claims come from its templates.
    async fn controllers_named(&self, _: &str, _: &str, _: &[BuiltIn]) -> FromKubernetes<Vec<PodController>> {
        self.reach_the_api_server().await.map(|()| Vec::new())
    }

    /// The owners are read first and the rest afterwards.
    async fn look(&self, id: &ClusterRef, sets: &Sets, purpose: Purpose<'_>) -> FromKubernetes<Look> {
        self.reach_the_api_server().await?;
        let (first, owners, slow) = {
            let world = &mut *self.world();
            if matches!(purpose, Purpose::Rehearsal)
                && let Some(cluster) = world.with_cached_claims(self.replica, id)
            {
                world.meet("a request that was assessed on cached claims");
                return Ok(Look { cluster: Some(cluster), unconfirmed: true, ..Look::default() });
            }
            let all =
                |kind| world.api.objects.objects_from(kind, "").map(move |object| (kind, object.clone()));
            let owners: Vec<_> = OWNERS.into_iter().flat_map(all).collect();
            (world.api.log.len(), owners, world.slow_look.take())
        };
        self.pass(slow.unwrap_or(0)).await;

        let world = &mut *self.world();
        world.caches[self.replica].follow(&world.api);
        let proven = world.proven_by_cache(self.replica, id, purpose, &owners);
        world.caches[self.replica].learn(&world.api, 0, first);
        let since: Vec<_> = world.api.log[first..].iter().filter(|it| OWNERS.contains(&it.kind)).collect();
        let mut cluster = if since.is_empty() && proven.is_empty() {
            world.view(&world.api.objects, sets).cluster(id)
        } else {
            let mut objects = world.api.objects.clone();
            for change in since {
                objects.remove(change.kind, &change.object.meta().name);
            }
            owners.into_iter().chain(proven).for_each(|(kind, object)| objects.put(kind, object));
            world.view(&objects, sets).cluster(id)
        };
        cluster.iter_mut().filter(|_| world.source.is_some()).for_each(|cluster| COVER.mark(cluster));
        let mut look = Look { namespace_going: world.api.namespace_going, ..Look::default() };
        for workload in cluster.iter().flat_map(|cluster| &cluster.workloads) {
            let name = workload.set.meta.name.clone();
            if !workload.missing {
                look.raw_sets.insert(name, Value::Null);
            } else if world.api.revisions.get(&name) == Some(&None) {
                look.orphaned_revisions.insert(name);
            }
        }
        Ok(Look { cluster, ..look })
    }

    /// The model has no quota but the one that admission can pretend to.
    /// The model has no such class.
    async fn attributes_class(
        &self,
        _: &str,
    ) -> FromKubernetes<Option<crate::resize::objects::AttributesClass>> {
        Ok(None)
    }

    async fn limits(&self, _: &str) -> Result<Budget, Error> {
        Ok(Budget::default())
    }

    async fn count_claims(&self, _: &Cluster, budget: Budget) -> Result<Budget, Error> {
        Ok(budget)
    }

    async fn send(&self, action: &Action, terms: Terms<'_>) -> Sent {
        match action {
            Action::Probe { .. } => self.gave_way_since_probe.set(false),
            Action::Delete { .. } => {
                assert!(!self.gave_way_since_probe.get(), "a delete on a probe from before a pause")
            }
            _ => {}
        }
        let write = self.write(action.clone(), terms.copy);
        if !terms.dry_run {
            assert!(self.role != Role::Intake, "a write before the plan was stored");
            return self.deliver(write).await;
        }
        self.pass(0).await;
        self.world().dry_run(&write)
    }

    async fn announce(&self, plan: &Plan, milestone: Milestone) {
        if milestone == Milestone::Succeeded {
            self.world().check_success(plan, self.looked.get());
        }
        self.pass(0).await;
    }
}
