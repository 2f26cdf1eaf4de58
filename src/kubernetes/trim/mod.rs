//! Reads what a resize needs out of raw objects. Nothing here fails: what is missing or odd reads as empty.

mod json;
mod limits;
mod meta;
mod pods;
mod sets;
mod storage;

use serde_json::Value;

pub use self::{
    json::{is_name, items, text},
    meta::{brief_meta, is_our_entry, meta},
    sets::{GUARD_MARK, POLICY},
};
use crate::resize::{
    inventory::{Kind, Object},
    owners::Owners,
};

/// `None` for an object that no resize cares about.
pub fn object(kind: Kind, raw: &Value, owners: &Owners) -> Option<Object> {
    Some(match kind {
        Kind::StatefulSet => sets::stateful_set(raw).into(),
        Kind::Claim => {
            let mut claim = storage::claim(raw);
            claim.set_aside = owners.has_set_aside(&claim.meta, &raw["metadata"]["annotations"]);
            claim.into()
        }
        Kind::Pod => pods::pod(raw)?.into(),
        Kind::Warning => storage::warning(raw)?.into(),
        Kind::Quota => limits::quota(raw)?.into(),
        Kind::LimitRange => limits::limit_range(raw)?.into(),
        Kind::PersistentVolume => storage::persistent_volume(raw).into(),
        Kind::StorageClass => storage::storage_class(raw).into(),
        Kind::Resource(index) => owners.get(index)?.read(meta(raw), raw).into(),
    })
}
