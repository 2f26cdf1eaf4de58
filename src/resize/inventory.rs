//! The objects of one namespace, or those that have none, by kind and name.

use std::{
    borrow::Borrow,
    cmp::Ordering,
    collections::{BTreeMap, BTreeSet},
    ops::Bound,
    sync::Arc,
};

use super::objects::{
    Claim, LimitRange, Meta, PersistentVolume, Pod, Quota, Resource, StatefulSet, StorageClass, Warning,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    StatefulSet,
    Claim,
    Pod,
    Warning,
    Quota,
    LimitRange,
    PersistentVolume,
    StorageClass,
    /// The resource of the owner definition with this index.
    Resource(usize),
}

/// A type that an [`Object`] can hold.
pub trait View: Sized {
    fn of(object: &Object) -> Option<&Arc<Self>>;
}

macro_rules! objects {
    ($($view:ident),*) => {
        #[derive(Clone, Debug, PartialEq)]
        pub enum Object { $($view(Arc<$view>)),* }

        impl Object {
            pub fn meta(&self) -> &Meta {
                match self { $(Self::$view(view) => &view.meta),* }
            }
        }

        $(impl View for $view {
            fn of(object: &Object) -> Option<&Arc<Self>> {
                if let Object::$view(view) = object { Some(view) } else { None }
            }
        }

        impl From<$view> for Object {
            fn from(view: $view) -> Self {
                Self::$view(Arc::new(view))
            }
        })*
    };
}

objects!(StatefulSet, Claim, Pod, Warning, Quota, LimitRange, PersistentVolume, StorageClass, Resource);

impl Object {
    /// The claims that a pod mounts or a warning is about.
    pub fn mentions(&self) -> &[String] {
        match self {
            Self::Pod(pod) => &pod.claims,
            Self::Warning(warning) => std::slice::from_ref(&warning.subject),
            _ => &[],
        }
    }
}

/// Sorts by the object's name. A map would hold every name twice.
#[derive(Clone, Debug)]
struct ByName(Object);

impl Borrow<str> for ByName {
    fn borrow(&self) -> &str {
        &self.0.meta().name
    }
}

impl Ord for ByName {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.meta().name.cmp(&other.0.meta().name)
    }
}

impl PartialOrd for ByName {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for ByName {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for ByName {}

#[derive(Clone, Debug, Default)]
pub struct Inventory {
    tables: BTreeMap<Kind, BTreeSet<ByName>>,
    /// Claim name, then the kind and name of an object that mentions it.
    mentions: BTreeSet<(Box<str>, Kind, Box<str>)>,
}

impl Inventory {
    pub const EMPTY: Self = Self { tables: BTreeMap::new(), mentions: BTreeSet::new() };

    pub fn put(&mut self, kind: Kind, object: Object) {
        let name = object.meta().name.as_str();
        self.remove(kind, name);
        self.mentions
            .extend(object.mentions().iter().map(|claim| (claim.as_str().into(), kind, name.into())));
        self.tables.entry(kind).or_default().insert(ByName(object));
    }

    pub fn remove(&mut self, kind: Kind, name: &str) -> Option<Object> {
        let ByName(object) = self.tables.get_mut(&kind)?.take(name)?;
        for claim in object.mentions() {
            self.mentions.remove(&(claim.as_str().into(), kind, name.into()));
        }
        Some(object)
    }

    pub fn is_empty(&self) -> bool {
        self.tables.values().all(BTreeSet::is_empty)
    }

    pub fn object(&self, kind: Kind, name: &str) -> Option<&Object> {
        Some(&self.tables.get(&kind)?.get(name)?.0)
    }

    pub fn get<T: View>(&self, kind: Kind, name: &str) -> Option<&Arc<T>> {
        T::of(self.object(kind, name)?)
    }

    /// In name order, beginning at `first`.
    pub fn objects_from<'a>(&'a self, kind: Kind, first: &str) -> impl Iterator<Item = &'a Object> + use<'a> {
        let range = self
            .tables
            .get(&kind)
            .map(|table| table.range::<str, _>((Bound::Included(first), Bound::Unbounded)));
        range.into_iter().flatten().map(|ByName(object)| object)
    }

    pub fn all<'a, T: View + 'a>(&'a self, kind: Kind) -> impl Iterator<Item = &'a Arc<T>> {
        self.objects_from(kind, "").filter_map(T::of)
    }

    pub fn with_prefix<'a, T: View + 'a>(
        &'a self,
        kind: Kind,
        prefix: String,
    ) -> impl Iterator<Item = &'a Arc<T>> {
        self.objects_from(kind, &prefix)
            .take_while(move |object| object.meta().name.starts_with(&prefix))
            .filter_map(T::of)
    }

    pub fn mentioning<'a, T: View + 'a>(
        &'a self,
        kind: Kind,
        claim: &'a str,
    ) -> impl Iterator<Item = &'a Arc<T>> {
        self.mentions
            .range((claim.into(), kind, Box::default())..)
            .take_while(move |(about, of, _)| **about == *claim && *of == kind)
            .filter_map(move |(_, _, name)| self.get(kind, name))
    }
}
