//! What must hold even when the cache knows nothing, and what a signature covers.

use jiff::Timestamp;
use serde_json::json;

use super::*;
use crate::resize::{
    cluster::ClusterRef,
    inventory::{Inventory, Object},
    objects::{Meta, Wanted},
    owners::Owners,
    size::Size,
    world::World,
};

#[test]
fn an_empty_cache_lets_no_harmful_size_through() {
    let owners = Owners::load(None).unwrap();
    let empty = Inventory::default();
    let world =
        World { namespace: "shop", local: &empty, global: &empty, owners: &owners, being_replaced: &[] };
    let stored = |kind: &str, applied: &str| {
        let (_, definition) = owners.iter().find(|(_, it)| it.kind == kind).unwrap();
        let resource = |size: &str| {
            let claim = json!({"spec": {"resources": {"requests": {"storage": size}}}});
            let spec = json!({"spec": {"storage": {"size": size, "volumeClaimTemplate": claim}}});
            Object::from(definition.read(Meta::default(), &spec))
        };
        let found =
            rulings(&world, &definition.cluster("shop", "main"), Some(&resource("15Gi")), &resource(applied));
        found.first().map(|ruling| (ruling.stored.gib(), ruling.need))
    };
    assert_eq!(stored("Prometheus", "10Gi"), Some((15, Need::Nothing)));
    assert_eq!(stored("Prometheus", "20Gi"), Some((15, Need::Growth)));
    assert_eq!(stored("Prometheus", "15360Mi"), None);
    assert_eq!(stored("KafkaNodePool", "10Gi"), Some((15, Need::Nothing)));
    assert_eq!(stored("KafkaNodePool", "20Gi"), None);
}

#[test]
fn a_seal_holds_only_for_its_own_object_volume_size_user_time_and_key() {
    let key = Key::new(b"one").unwrap();
    let wish = Wish { cluster: ClusterRef::set("shop", "db"), volume: "data".into(), size: Size::GI };
    let seal = key.seal(&wish, "alice", Timestamp::UNIX_EPOCH);
    let holds = |wish: &Wish, seal: &Seal, key: &Key| {
        let wanted = Wanted { sizes: write_sizes([wish]), seals: write_seals([(wish, seal)]).unwrap() };
        assert_eq!(wanted.wishes(&wish.cluster).unwrap(), std::slice::from_ref(wish));
        wanted.seal(wish, key).is_some()
    };
    assert!(holds(&wish, &seal, &key));
    assert!(!holds(&wish, &seal, &Key::new(b"other").unwrap()));
    for other in [
        Wish { cluster: ClusterRef::set("shop", "cache"), ..wish.clone() },
        Wish { cluster: ClusterRef::set("bank", "db"), ..wish.clone() },
        Wish {
            cluster: ClusterRef::new("shop", "db", "Prometheus", "monitoring.coreos.com"),
            ..wish.clone()
        },
        Wish { volume: "wal".into(), ..wish.clone() },
        Wish { size: Size::from_gib(2), ..wish.clone() },
    ] {
        assert!(!holds(&other, &seal, &key), "{other:?}");
    }
    assert!(!holds(&wish, &Seal { user: "bob".into(), ..seal.clone() }, &key));
    assert!(!holds(&wish, &Seal { time: Timestamp::MAX, ..seal.clone() }, &key));
}
