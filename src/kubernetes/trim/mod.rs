//! Reads what a resize needs out of raw objects. Nothing here fails: what is missing or odd reads as empty.

mod json;
mod limits;
mod meta;
mod pods;
mod problems;
mod sets;
mod storage;

use serde_json::Value;

pub use self::{
    json::{items, text},
    limits::quota,
    meta::{brief_meta, is_our_entry, meta},
    sets::{GUARD_MARK, POLICY},
};
use crate::resize::{
    inventory::{Kind, Object},
    objects::Meta,
    owners::Owners,
    sources::{Held, Sizes, Sources},
};

/// `None` for an object that no resize cares about.
pub fn object(kind: Kind, raw: &Value, owners: &Owners, sources: &Sources) -> Option<Object> {
    let applied = |meta: Meta| {
        let sources = sources.of(raw);
        let held = Held::of(raw, &sources, |manifest| sizes(kind, manifest, owners)).map(Box::new);
        Meta { sources, held, ..meta }
    };
    Some(match kind {
        Kind::StatefulSet => {
            let mut set = sets::stateful_set(raw);
            set.meta = applied(set.meta);
            set.into()
        }
        Kind::Claim => {
            let mut claim = storage::claim(raw);
            claim.set_aside = owners.has_set_aside(&claim.meta, &raw["metadata"]["annotations"]);
            claim.meta = applied(claim.meta);
            claim.into()
        }
        Kind::Pod => pods::pod(raw)?.into(),
        Kind::Warning => problems::warning(raw)?.into(),
        Kind::Quota => limits::quota(raw)?.into(),
        Kind::LimitRange => limits::limit_range(raw)?.into(),
        Kind::PersistentVolume => {
            let mut pv = storage::persistent_volume(raw);
            pv.meta = applied(pv.meta);
            pv.into()
        }
        Kind::StorageClass => storage::storage_class(raw).into(),
        Kind::Resource(index) => owners.get(index)?.read(applied(meta(raw)), raw).into(),
    })
}

/// The sizes in an object or a manifest.
pub fn sizes(kind: Kind, raw: &Value, owners: &Owners) -> Sizes {
    let fields =
        object(kind, raw, owners, &Sources::default()).map(|it| it.size_fields()).unwrap_or_default();
    fields.into_iter().map(|field| (field.path, field.size)).collect()
}

/// The namespace that an object is filed under. An Event about a PV is in `default`, and is filed with the PV.
pub fn home(kind: Kind, raw: &Value) -> String {
    let about_pv = kind == Kind::Warning && raw["involvedObject"]["kind"] == "PersistentVolume";
    if about_pv { String::new() } else { text(&raw["metadata"]["namespace"]) }
}
