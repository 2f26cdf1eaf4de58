//! The trimmed objects that the watches keep.

use std::{
    collections::{BTreeMap, HashSet},
    hash::BuildHasher,
    ops::Bound,
    sync::Arc,
};

use parking_lot::RwLock;
use serde_json::Value;
use tokio::sync::{Notify, watch};

use super::{changes::Changes, trim};
use crate::resize::{
    inventory::{Inventory, Kind, Object},
    objects::{Meta, StatefulSet, Version},
    owners::Owners,
    sources::Sources,
    world::World,
};

static EMPTY: Inventory = Inventory::EMPTY;

pub struct Cache {
    owners: Arc<Owners>,
    sources: Sources,
    /// Each namespace has watches of its own.
    per_namespace: bool,
    state: RwLock<State>,
    pub(super) ready: watch::Sender<bool>,
    pub changes: Changes,
    /// Told of a StatefulSet or claim whose operator's resource is not in the cache.
    pub(super) unexplained: Notify,
    /// Told when an owner's wanted sizes change.
    pub wanted: Notify,
}

#[derive(Default)]
struct State {
    /// Objects without a namespace are under the empty name.
    namespaces: BTreeMap<String, Inventory>,
    /// How far each watch has come.
    marks: BTreeMap<(Kind, String), Version>,
}

/// Where news of an object comes from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum News {
    Listed,
    Watched,
    Deleted,
    Read,
    /// The answer to a write of ours, which need not wake its own plan.
    Written,
}

/// The objects that a list has brought so far. It keeps hashes, which take less memory than names.
#[derive(Default)]
pub struct Listed(HashSet<u64>);

impl Listed {
    pub fn add(&mut self, namespace: &str, name: &str) {
        self.0.insert(self.0.hasher().hash_one((namespace, name)));
    }

    fn has(&self, namespace: &str, name: &str) -> bool {
        self.0.contains(&self.0.hasher().hash_one((namespace, name)))
    }
}

impl Cache {
    pub fn new(owners: Arc<Owners>, sources: Sources, per_namespace: bool) -> Self {
        Self {
            owners,
            sources,
            per_namespace,
            state: RwLock::default(),
            ready: watch::Sender::new(false),
            changes: Changes::default(),
            unexplained: Notify::new(),
            wanted: Notify::new(),
        }
    }

    pub fn is_ready(&self) -> bool {
        *self.ready.borrow()
    }

    pub async fn filled(&self) {
        self.ready.subscribe().wait_for(|&ready| ready).await.ok();
    }

    /// Runs `read` on one namespace. The watches wait meanwhile, so keep it short.
    pub fn world<T>(
        &self,
        namespace: &str,
        being_replaced: &[Arc<StatefulSet>],
        read: impl FnOnce(&World<'_>) -> T,
    ) -> T {
        let state = self.state.read();
        let of = |name: &str| state.namespaces.get(name).unwrap_or(&EMPTY);
        read(&World { namespace, local: of(namespace), global: of(""), owners: &self.owners, being_replaced })
    }

    /// The namespaces that hold something, in order from `first`.
    pub fn namespaces_from(&self, first: &str) -> Vec<String> {
        let state = self.state.read();
        let names = state
            .namespaces
            .range::<str, _>((Bound::Included(first), Bound::Unbounded))
            .map(|(name, _)| name);
        names.filter(|name| !name.is_empty()).cloned().collect()
    }

    pub(super) fn trim(&self, kind: Kind, raw: &Value) -> Option<Object> {
        trim::object(kind, raw, &self.owners, &self.sources)
    }

    /// Takes in an object and returns its trimmed form. Reads and writes go through here too, so that
    /// a plan never sees the cache from before its own last look.
    pub(super) fn learn(&self, kind: Kind, raw: &Value, news: News) -> Option<Object> {
        let object = self.trim(kind, raw).filter(|_| news != News::Deleted);
        let Meta { name, version, .. } = trim::brief_meta(raw);
        let namespace = trim::home(kind, raw);

        let mut state = self.state.write();
        let mark = state
            .marks
            .entry((kind, if self.per_namespace { namespace.clone() } else { String::new() }))
            .or_default();
        if matches!(news, News::Read | News::Written) {
            // The watch is past this version, and may have seen the object's end.
            if version <= *mark {
                return object;
            }
        } else if version > *mark {
            *mark = version.clone();
        }
        if object.is_none() && !state.namespaces.contains_key(&namespace) {
            return None;
        }
        let inventory = state.namespaces.entry(namespace.clone()).or_default();
        let known = inventory.object(kind, &name).map(|known| &known.meta().version);
        // A list is the truth even if versions went back, as after a restore of etcd.
        let outdated = known.is_some_and(|known| match news {
            News::Listed => *known == version,
            News::Deleted => *known > version,
            _ => *known >= version,
        });
        if outdated {
            return object;
        }
        let old = inventory.remove(kind, &name);
        match &object {
            Some(object) => {
                inventory.put(kind, object.clone());
                self.ask_after_operator(inventory, object);
                // Plans listen for their claims, and only the pod or the PV tells which those are.
                if let Object::Warning(warning) = object {
                    self.note(
                        &namespace,
                        (warning.pod().and_then(|pod| inventory.object(Kind::Pod, pod)))
                            .or_else(|| inventory.object(Kind::PersistentVolume, warning.pv()?)),
                    );
                }
            }
            None if inventory.is_empty() => drop(state.namespaces.remove(&namespace)),
            None => {}
        }
        drop(state);
        let [before, after] = [&old, &object].map(|it| it.as_ref().and_then(|it| it.meta().wanted.as_ref()));
        if before != after {
            self.wanted.notify_one();
        }
        if news != News::Written {
            self.note(&namespace, object.as_ref().or(old.as_ref()));
        }
        object
    }

    /// Drops what a finished list did not have. An empty `scope` is every namespace.
    pub(super) fn sweep(&self, kind: Kind, scope: &str, listed: &Listed) {
        let mut state = self.state.write();
        for (namespace, inventory) in
            state.namespaces.iter_mut().filter(|(name, _)| scope.is_empty() || *name == scope)
        {
            let names = inventory.objects_from(kind, "").map(|object| &object.meta().name);
            for name in Vec::from_iter(names.filter(|name| !listed.has(namespace, name)).cloned()) {
                self.note(namespace, inventory.remove(kind, &name).as_ref());
            }
        }
        state.namespaces.retain(|_, inventory| !inventory.is_empty());
    }

    fn ask_after_operator(&self, inventory: &Inventory, object: &Object) {
        let meta = object.meta();
        if matches!(object, Object::StatefulSet(_) | Object::Claim(_))
            && let Some(operator) = self.owners.recognise(&[&meta.labels], &meta.owners)
            && inventory.objects_from(Kind::Resource(operator.index), "").next().is_none()
        {
            self.unexplained.notify_one();
        }
    }

    fn note(&self, namespace: &str, object: Option<&Object>) {
        if let Some(object) = object.filter(|_| self.is_ready()) {
            self.changes.note(namespace, object);
        }
    }
}
