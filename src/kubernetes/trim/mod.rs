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
    json::{is_name, items, text},
    limits::quota,
    meta::{brief_meta, is_our_entry, meta},
    sets::{GUARD_MARK, POLICY},
};
use crate::resize::{
    inventory::{Kind, Object},
    objects::Meta,
    owners::Owners,
    sources::Sources,
};

/// `None` for an object that no resize cares about.
pub fn object(kind: Kind, raw: &Value, owners: &Owners, sources: &Sources) -> Option<Object> {
    Some(match kind {
        Kind::StatefulSet => {
            let mut set = sets::stateful_set(raw);
            set.meta.sources = sources.of(raw);
            set.into()
        }
        Kind::Claim => {
            let mut claim = storage::claim(raw);
            claim.set_aside = owners.has_set_aside(&claim.meta, &raw["metadata"]["annotations"]);
            claim.meta.sources = sources.of(raw);
            claim.into()
        }
        Kind::Pod => pods::pod(raw)?.into(),
        Kind::Warning => problems::warning(raw)?.into(),
        Kind::Quota => limits::quota(raw)?.into(),
        Kind::LimitRange => limits::limit_range(raw)?.into(),
        Kind::PersistentVolume => {
            let mut pv = storage::persistent_volume(raw);
            pv.meta.sources = sources.of(raw);
            pv.into()
        }
        Kind::StorageClass => storage::storage_class(raw).into(),
        Kind::Resource(index) => {
            owners.get(index)?.read(Meta { sources: sources.of(raw), ..meta(raw) }, raw).into()
        }
    })
}

/// The namespace that an object is filed under. An Event about a PV is in `default`, and is filed with the PV.
pub fn home(kind: Kind, raw: &Value) -> String {
    let about_pv = kind == Kind::Warning && raw["involvedObject"]["kind"] == "PersistentVolume";
    if about_pv { String::new() } else { text(&raw["metadata"]["namespace"]) }
}
