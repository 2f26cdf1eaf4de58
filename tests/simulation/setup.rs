//! The cluster that a history begins with.

use std::sync::{Arc, LazyLock};

use fastrand::Rng;
use serde_json::json;

use super::world::{Actor, World};
use crate::resize::{
    objects::{Labels, Meta, Resource, StatefulSet, StorageClass, Template},
    owners::{Definition, Owners},
    plan::Mode,
    size::Size,
};

pub const NAMESPACE: &str = "shop";
pub const NAME: &str = "db";
pub const FIRST_GIB: u64 = 10;
/// The field manager of everyone but Headroom.
pub const THEIR_MANAGER: &str = "kubectl";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    /// Deletes a StatefulSet with its pods if their sizes differ, unless it is paused.
    Pausable,
    /// Accepts a size that its claims already have.
    Following,
    /// Raises the claims' requests itself.
    Leading,
}

#[derive(Clone, Copy, Debug)]
pub struct Setup {
    pub operator: Option<Operator>,
    pub sets: &'static [&'static str],
    pub volumes: &'static [&'static str],
    pub replicas: u32,
    /// A scale-down has left a claim behind.
    pub leftover: bool,
    pub deletes_claims: bool,
    pub partition: Option<u32>,
    pub expandable: bool,
    pub mode: Mode,
}

impl Setup {
    pub const PLAIN: Self = Self {
        operator: None,
        sets: &[NAME],
        volumes: &["data", "wal"],
        replicas: 1,
        leftover: false,
        deletes_claims: false,
        partition: Some(0),
        expandable: true,
        mode: Mode::Pvc,
    };

    pub fn random(rng: &mut Rng) -> Self {
        let operator = match rng.u8(..12) {
            0..4 => Some(Operator::Pausable),
            4 => Some(Operator::Following),
            5 => Some(Operator::Leading),
            _ => None,
        };
        let mode = [Mode::Pvc, Mode::Pvc, Mode::Ebs, Mode::Auto][rng.usize(..4)];
        let sharded = operator == Some(Operator::Pausable) && rng.bool();
        Self {
            operator,
            sets: if sharded { &[NAME, "db-b"] } else { &[NAME] },
            volumes: &["data", "wal"][..rng.usize(1..=2)],
            replicas: if sharded { 1 } else { [0, 1, 1, 2, 2][rng.usize(..5)] },
            leftover: rng.u8(..4) == 0,
            deletes_claims: rng.u8(..5) < 2,
            partition: [Some(0), Some(0), Some(1), None][rng.usize(..4)],
            expandable: mode == Mode::Pvc || rng.bool(),
            mode,
        }
    }

    pub fn owners(&self) -> &'static Owners {
        static OWNERS: LazyLock<[Owners; 3]> = LazyLock::new(|| {
            [
                "pause-and-replace\n    pause: {field: spec.paused, value: true, when_stale: fails}",
                "claims-then-resource",
                "resource-only",
            ]
            .map(|procedure| {
                let file = format!(
                    "owners:
  - group: example.com
    kind: Database
    procedure: {procedure}
    labels: {{database: '{{name}}'}}
    volumes:
      - {{name: data, size: [spec.data], claims: 'data-*'}}
      - {{name: wal, size: [spec.wal], claims: 'wal-*'}}"
                );
                Owners::load(Some(&file)).unwrap()
            })
        });
        &OWNERS[self.operator.map_or(0, |operator| operator as usize)]
    }

    fn definition(&self) -> &'static Arc<Definition> {
        self.owners().iter().next().unwrap().1
    }

    pub fn set(&self, name: &str, size: impl Fn(&str) -> Size) -> StatefulSet {
        let selector: Labels =
            [("set", name)].into_iter().chain(self.operator.map(|_| ("database", NAME))).collect();
        let mut meta = Meta { labels: selector.clone(), ..named(name) };
        set_image(&mut meta, "1");
        let template =
            |&volume: &&str| Template { name: volume.into(), size: size(volume), attributes_class: None };
        StatefulSet {
            meta,
            replicas: self.replicas,
            selector,
            templates: self.volumes.iter().map(template).collect(),
            deletes_claims: self.deletes_claims,
            retention_managers: vec![THEIR_MANAGER.into()],
            policy_by_others: true,
            partition: self.partition,
            ..StatefulSet::default()
        }
    }

    /// The operator's resource, with a size for each volume.
    pub fn resource(&self, meta: Meta, size: impl Fn(&str) -> Size, paused: bool) -> Resource {
        let mut spec = if paused { json!({"paused": true}) } else { json!({}) };
        for volume in self.volumes {
            spec[volume] = size(volume).to_string().into();
        }
        self.definition().read(meta, &json!({"spec": spec}))
    }
}

pub fn named(name: impl Into<String>) -> Meta {
    Meta { name: name.into(), ..Meta::default() }
}

/// A label stands for the pod template of a set, and for the revision of a pod.
pub fn image(meta: &Meta) -> &str {
    meta.labels.get("image").unwrap_or_default()
}

pub fn set_image(meta: &mut Meta, image: &str) {
    meta.labels = meta.labels.iter().filter(|(key, _)| *key != "image").chain([("image", image)]).collect();
}

pub fn declared(resource: &Resource, volume: &str) -> Size {
    resource.slots.iter().find(|slot| slot.name == volume).and_then(|slot| slot.declared).unwrap()
}

impl World {
    /// Creates the cluster and lets the controllers bring it up.
    pub fn install(&mut self) {
        let setup = self.setup;
        let first = |_: &str| Size::from_gib(FIRST_GIB);
        self.api.create(StorageClass {
            meta: named("disks"),
            expandable: setup.expandable,
            ..StorageClass::default()
        });
        if setup.operator.is_some() {
            self.api.create(setup.resource(named(NAME), first, false));
        }
        for name in setup.sets {
            self.apply_from_source(name, first);
        }
        if setup.leftover {
            self.scale(NAME, setup.replicas + 1);
            while self.reconcile(Actor::Controller) {}
            self.scale(NAME, setup.replicas);
        }
        while self.reconcile(Actor::Controller) || self.reconcile(Actor::Kubelet) {}
    }

    /// Creates a StatefulSet as Git or its operator has it.
    pub fn apply_from_source(&mut self, name: &str, size: impl Fn(&str) -> Size) {
        self.api.create(self.setup.set(name, size));
        self.facts.policies.insert(name.into(), self.setup.deletes_claims);
    }
}
