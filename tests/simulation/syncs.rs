//! Histories under the webhook, in which a source syncs at any moment and its size goes up and down.
//!
//! The webhook's rules and the request's way through intake are the real ones. The webhook reads a
//! replica's lagging cache, and is sometimes down.

use std::{collections::BTreeMap, sync::LazyLock};

use super::{
    history::History,
    process::Process,
    setting,
    setup::{FIRST_GIB, NAME, NAMESPACE, Operator, THEIR_MANAGER, declared, named},
    world::{Path, World, timestamp},
    writes::manage_policy,
};
use crate::{
    engine::intake::Intake,
    resize::{
        cluster::ClusterRef,
        inventory::{Kind, Object},
        manifests::{self, Cover, Hook, Key, Need, Ruling},
        objects::{Claim, Keeping, Meta, Pod, Resource, StatefulSet, Wanted},
        plan::State,
        size::Size,
    },
};

const HISTORIES: u64 = 300;
const APPLIER: &str = "applier";
const MOST_CHANGES: u32 = 4;

static KEY: LazyLock<Key> = LazyLock::new(|| Key::new(b"secret").unwrap());
pub static COVER: LazyLock<Cover> = LazyLock::new(|| {
    let hook = |kind: &str| Hook { kind: kind.into(), keeping: Keeping::Always, objects: Default::default() };
    Cover(vec![hook("statefulset.apps"), hook("database.example.com")])
});

#[derive(Default)]
pub struct Source {
    /// Where a volume is not at its first size.
    gib: BTreeMap<&'static str, u64>,
    changes: u32,
    /// How many requests the webhook has signed.
    seals: usize,
    /// It created the set with a size that the webhook did not get to judge by current claims.
    created_unseen: bool,
}

impl World {
    fn id(&self) -> ClusterRef {
        let operated = ClusterRef::new(NAMESPACE, NAME, "Database", "example.com");
        if self.setup.operator.is_some() { operated } else { ClusterRef::set(NAMESPACE, NAME) }
    }

    fn owner_kind(&self) -> Kind {
        if self.setup.operator.is_some() { Kind::Resource(0) } else { Kind::StatefulSet }
    }

    fn source_size(&self, volume: &str) -> Size {
        Size::from_gib(self.source.as_ref().unwrap().gib.get(volume).copied().unwrap_or(FIRST_GIB))
    }

    /// Someone commits another size, which may be a rollback, and it is applied.
    pub fn change_source(&mut self) {
        let (volume, gib) =
            (*self.rng.choice(self.setup.volumes).unwrap(), FIRST_GIB + 5 * self.rng.u64(0..5));
        let source = self.source.as_mut().unwrap();
        if source.changes < MOST_CHANGES {
            source.changes += 1;
            source.gib.insert(volume, gib);
            trace!(self, "the source now has {gib}Gi for {volume}");
        }
        self.sync();
    }

    pub fn sync(&mut self) {
        let (setup, kind) = (self.setup, self.owner_kind());
        let old = self.api.objects.object(kind, NAME).cloned();
        if old.as_ref().is_some_and(|old| old.meta().deleting) {
            return self.meet("a sync that found the set deleted");
        }
        let with_sizes = |size: &dyn Fn(&str) -> Size, wanted| -> Object {
            let meta = Meta { wanted, ..old.as_ref().map_or(named(NAME), |old| old.meta().clone()) };
            let mut set = match &old {
                // An apply also takes away a pause that Headroom wrote under the source's name.
                Some(Object::Resource(_)) => return setup.resource(meta, size, false).into(),
                Some(Object::StatefulSet(set)) => StatefulSet::clone(set),
                _ => setup.set(NAME, size),
            };
            set.templates.iter_mut().for_each(|template| template.size = size(&template.name));
            set.meta.wanted = meta.wanted;
            set.into()
        };
        let carried = old.as_ref().and_then(|old| old.meta().wanted.clone());
        let sizes =
            BTreeMap::from_iter(setup.volumes.iter().map(|&volume| (volume, self.source_size(volume))));
        let applied = with_sizes(&|volume| sizes[volume], carried.clone());

        let is_down = self.chance(self.odds.crash * 8);
        let (rulings, wanted, is_current) = match &old {
            None if is_down => (Vec::new(), None, false),
            _ => self.admit(old.as_ref(), &applied),
        };
        if is_down && !rulings.is_empty() {
            return self.meet("a sync that failed because the webhook was down");
        }
        let wanted = if rulings.is_empty() { carried } else { wanted };
        let size = |volume: &str| {
            rulings.iter().find(|it| it.volume == volume).map_or(sizes[volume], |it| it.stored)
        };
        trace!(self, "a sync: {rulings:?}");
        if rulings.iter().any(|ruling| ruling.applied < ruling.stored) {
            self.meet(if old.is_some() { "an old size that was kept" } else { "a create that was enlarged" });
        }
        if old.is_none() {
            self.meet("a sync in the gap");
            self.source.as_mut().unwrap().created_unseen |= !is_current;
        }
        if old.as_ref().map(|old| &old.meta().wanted) != Some(&wanted) {
            self.wake_controllers();
        }
        self.store_applied(old.as_ref(), with_sizes(&size, wanted));
    }

    /// The rulings, the annotations to store, and whether the cache that they rest on was current.
    fn admit(&mut self, old: Option<&Object>, new: &Object) -> (Vec<Ruling>, Option<Box<Wanted>>, bool) {
        let (id, replica) = (self.id(), self.rng.usize(..2));
        let is_current = self.caches[replica].follow(&self.api);
        let view = self.view(&self.caches[replica].objects, &[]);
        let rulings = manifests::rulings(&view, &id, old, new);
        let mut asks =
            manifests::asks(&view, &id, (old.map(Object::meta), new.meta()), &rulings, &KEY).unwrap();
        for ask in asks.iter_mut().filter(|ask| ask.seal.is_none() && ask.need != Need::Nothing) {
            ask.seal = Some(KEY.seal(&ask.wish, APPLIER, timestamp(self.now)));
            self.source.as_mut().unwrap().seals += 1;
        }
        let seals =
            manifests::write_seals(asks.iter().filter_map(|ask| Some((&ask.wish, ask.seal.as_ref()?))));
        let sizes = manifests::write_sizes(asks.iter().map(|ask| &ask.wish));
        (rulings, seals.map(|seals| Box::new(Wanted { sizes, seals })), is_current)
    }

    fn store_applied(&mut self, old: Option<&Object>, new: Object) {
        match (old, new) {
            (Some(Object::Resource(old)), Object::Resource(new)) if *old != new => {
                for volume in self.setup.volumes {
                    assert_eq!(
                        declared(old, volume),
                        declared(&new, volume),
                        "a sync changed the resource's size"
                    );
                }
                if old.flag.is_some() {
                    self.meet("a sync that ended the pause");
                    self.facts.resource_edits += 1;
                }
                self.api.respecify(NAME, |it: &mut Resource| *it = Resource::clone(&new));
            }
            (Some(Object::StatefulSet(old)), Object::StatefulSet(new)) => {
                assert_eq!(old.templates, new.templates, "Kubernetes would answer this sync with a 422");
                if old.meta.wanted != new.meta.wanted {
                    self.api.edit(NAME, |set: &mut StatefulSet| set.meta.wanted = new.meta.wanted.clone());
                }
                if old.deletes_claims != self.setup.deletes_claims {
                    (self.facts.obstructed, self.facts.changed) = (true, Some(self.now));
                    self.api.respecify(NAME, |set: &mut StatefulSet| {
                        set.deletes_claims = true;
                        manage_policy(set, THEIR_MANAGER);
                    });
                }
            }
            (None, Object::StatefulSet(new)) => {
                (self.facts.reverted, self.facts.changed) = (true, Some(self.now));
                self.api.create(StatefulSet::clone(&new));
            }
            _ => {}
        }
    }

    /// Whether the webhook turns the operator's update of a set of another size into one that succeeds.
    pub fn keeps_for_operator(&self, set: &StatefulSet, resource: &Resource) -> bool {
        let mut updated = set.clone();
        updated.templates.iter_mut().for_each(|template| template.size = declared(resource, &template.name));
        let changed = updated.templates.iter().zip(&set.templates).filter(|(new, old)| new != old).count();
        let (view, id) =
            (self.view(&self.caches[0].objects, &[]), ClusterRef::set(NAMESPACE, &set.meta.name));
        self.source.is_some()
            && manifests::rulings(&view, &id, Some(&set.clone().into()), &updated.into()).len() == changed
    }

    fn uids(&self) -> Vec<String> {
        let pods = self.api.all::<Pod>().map(|pod| pod.meta.uid.clone());
        pods.chain(self.api.all::<Claim>().map(|claim| claim.meta.uid.clone())).collect()
    }
}

impl Process {
    /// One pass of a replica's controller. False if it has to come back.
    pub async fn follow_annotation(&self, intake: &Intake<Self>) -> bool {
        let (id, wanted, mut is_done) = {
            let world = &mut *self.world();
            let is_current = world.caches[self.replica].follow(&world.api);
            let owner = world.caches[self.replica].objects.object(world.owner_kind(), NAME);
            (world.id(), owner.and_then(|owner| owner.meta().wanted.clone()), is_current && owner.is_some())
        };
        let Some(wanted) = wanted else { return is_done };
        for wish in wanted.wishes(&id).unwrap() {
            let answer = intake.fulfil(&wish, wanted.seal(&wish, &KEY).as_ref()).await;
            trace!(
                self.world(),
                "{wish:?}: {:?}",
                answer.as_ref().map(|it| it.as_ref().map(|it| it.plan.id))
            );
            is_done &= !answer.is_err_and(|refusal| refusal.reason.is_passing());
        }
        is_done
    }
}

#[test]
fn under_the_webhook_no_sync_costs_a_pod_and_each_request_makes_at_most_one_plan() {
    let one = setting("SIMULATION_SEED");
    let seeds = one.map_or(0..setting("SIMULATION_HISTORIES").unwrap_or(HISTORIES), |seed| seed..seed + 1);
    let mut met = std::collections::BTreeSet::new();
    for seed in seeds {
        let paths = std::panic::catch_unwind(|| run(seed, one.is_some()));
        met.extend(paths.unwrap_or_else(|_| panic!("that was SIMULATION_SEED={seed}")));
    }
    for what in [
        "an old size that was kept",
        "a sync in the gap",
        "a create that was enlarged",
        "a sync that found the set deleted",
        "a sync that ended the pause",
        "a sync that failed because the webhook was down",
        "a crash in the gap",
    ] {
        assert!(one.is_some() || met.contains(&Path::Met(what)), "no history came across {what}");
    }
}

fn run(seed: u64, tracing: bool) -> std::collections::BTreeSet<Path> {
    let mut history =
        History::synced(seed, [None, None, Some(Operator::Pausable)][seed as usize % 3], tracing);
    let before = history.world().uids();
    let (paths, _) = history.finish();
    // The next sync, with nothing going wrong.
    history.world().sync();
    history.finish();

    let world = history.world();
    let source = world.source.as_ref().unwrap();
    assert_eq!(world.uids(), before, "a pod or a claim was lost");
    let plans = || world.store.rows.iter().map(|row| &row.plan);
    assert!(
        plans().filter(|plan| plan.requested_by == APPLIER).count() <= source.seals,
        "a plan was repeated"
    );
    assert!(plans().all(|plan| plan.requested_by != "anonymous"), "a signature was lost");
    for claim in world.api.all::<Claim>() {
        let volume = super::controllers::volume_of(claim);
        let was_stopped = plans().any(|plan| plan.intent.volume == volume && plan.state != State::Succeeded);
        let has_grown = claim.requested >= world.source_size(volume);
        assert!(has_grown || was_stopped || source.created_unseen, "{} never grew", claim.meta.name);
    }
    paths
}
