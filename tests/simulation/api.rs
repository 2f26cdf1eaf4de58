//! The API server's objects, and the log of changes that watches follow.

use std::{collections::BTreeMap, sync::Arc};

use super::world::{Millis, timestamp};
use crate::resize::{
    inventory::{Inventory, Kind, Object, View},
    objects::{Claim, Meta, OwnerRef, PersistentVolume, Pod, Resource, StatefulSet, StorageClass, Version},
};

pub trait Stored: View + Clone + Into<Object> + 'static {
    const KIND: Kind;
    fn meta(&mut self) -> &mut Meta;
}

macro_rules! stored {
    ($($view:ident $(($index:literal))?),*) => {$(
        impl Stored for $view {
            const KIND: Kind = Kind::$view $(($index))?;
            fn meta(&mut self) -> &mut Meta {
                &mut self.meta
            }
        }
    )*};
}

stored!(StatefulSet, Claim, Pod, PersistentVolume, StorageClass, Resource(0));

pub struct Change {
    pub time: Millis,
    pub kind: Kind,
    pub object: Object,
    pub deleted: bool,
}

impl Change {
    pub fn summary(&self) -> String {
        let Meta { name, uid, owners, deleting, fenced, .. } = self.object.meta();
        let details = match &self.object {
            _ if self.deleted => "is gone".to_owned(),
            Object::StatefulSet(set) => {
                let sizes: Vec<_> = set.templates.iter().map(|template| template.size.gib()).collect();
                format!(
                    "{sizes:?}, deletes claims {}, deleting {deleting}, fenced {fenced}",
                    set.deletes_claims
                )
            }
            Object::Claim(it) => format!("asks {}, has {}, {:?}", it.requested, it.capacity, it.status),
            Object::PersistentVolume(pv) => pv.capacity.to_string(),
            Object::Resource(it) => {
                let sizes: Vec<_> =
                    it.slots.iter().map(|slot| slot.declared.map(|size| size.gib())).collect();
                format!("{sizes:?}, paused {}, fenced {fenced}", it.flag.is_some())
            }
            _ => String::new(),
        };
        let owner = owners.first().map_or(String::new(), |owner| format!(" of {}", owner.uid));
        format!("{:?} {name} ({uid}{owner}) {details}", self.kind)
    }
}

#[derive(Default)]
pub struct Api {
    pub now: Millis,
    pub objects: Inventory,
    /// An object's version is its place in here.
    pub log: Vec<Change>,
    /// The owner of each set's ControllerRevision, by the set's name.
    pub revisions: BTreeMap<String, Option<String>>,
    pub namespace_going: bool,
}

impl Api {
    pub fn get<T: Stored>(&self, name: &str) -> Option<Arc<T>> {
        self.objects.get(T::KIND, name).cloned()
    }

    pub fn all<T: Stored>(&self) -> impl Iterator<Item = &Arc<T>> {
        self.objects.all(T::KIND)
    }

    pub fn find<T: Stored>(&self, test: impl Fn(&T) -> bool) -> Option<Arc<T>> {
        self.all::<T>().find(|object| test(object)).cloned()
    }

    /// Whether the object is still at this version.
    pub fn is_current<T: Stored>(&self, meta: &Meta) -> bool {
        self.objects.object(T::KIND, &meta.name).is_some_and(|live| live.meta().version == meta.version)
    }

    pub fn create<T: Stored>(&mut self, mut object: T) {
        let meta = object.meta();
        (meta.uid, meta.generation, meta.created) = (format!("u{}", self.log.len()), 1, Some(self.second()));
        self.put(object);
    }

    pub fn edit<T: Stored>(&mut self, name: &str, change: impl FnOnce(&mut T)) {
        let mut object = T::clone(&self.get(name).unwrap());
        change(&mut object);
        self.put(object);
    }

    /// An edit of the spec.
    pub fn respecify<T: Stored>(&mut self, name: &str, change: impl FnOnce(&mut T)) {
        self.edit(name, |object: &mut T| {
            change(object);
            object.meta().generation += 1;
        });
    }

    pub fn remove<T: Stored>(&mut self, name: &str) {
        if let Some(object) = self.get::<T>(name) {
            let mut last = T::clone(&object);
            last.meta().version = Version(self.log.len().to_string());
            self.objects.remove(T::KIND, name);
            self.log.push(Change { time: self.now, kind: T::KIND, object: last.into(), deleted: true });
        }
    }

    /// The time as Kubernetes writes it.
    pub fn second(&self) -> jiff::Timestamp {
        timestamp(self.now - self.now % 1000)
    }

    fn put<T: Stored>(&mut self, mut object: T) {
        object.meta().version = Version(self.log.len().to_string());
        let object: Object = object.into();
        self.objects.put(T::KIND, object.clone());
        self.log.push(Change { time: self.now, kind: T::KIND, object, deleted: false });
    }
}

pub fn reference(set: &StatefulSet) -> Vec<OwnerRef> {
    let Meta { name, uid, .. } = &set.meta;
    vec![OwnerRef {
        group: "apps".into(),
        kind: "StatefulSet".into(),
        name: name.clone(),
        uid: uid.clone(),
        controller: true,
    }]
}
