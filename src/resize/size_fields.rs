//! Where an object holds the sizes that a manifest can set.

use super::{inventory::Object, size::Size};

pub struct SizeField {
    /// The volume that it declares. A claim or a PersistentVolume gives its own name.
    pub volume: String,
    /// For people. Unlike the pointer, it does not depend on the order of a list.
    pub path: String,
    pub pointer: String,
    pub size: Size,
}

impl Object {
    pub fn size_fields(&self) -> Vec<SizeField> {
        const REQUEST: &str = "spec.resources.requests.storage";
        let field = |volume: &str, path: String, pointer: String, size| SizeField {
            volume: volume.into(),
            path,
            pointer,
            size,
        };
        let pointer = |path: &str| format!("/{}", path.replace('.', "/"));
        let only = |path: &str, size| vec![field(&self.meta().name, path.into(), pointer(path), size)];
        match self {
            Self::Claim(claim) => only(REQUEST, claim.requested),
            Self::PersistentVolume(pv) => only("spec.capacity.storage", pv.capacity),
            Self::StatefulSet(set) => Vec::from_iter(set.templates.iter().enumerate().map(|(index, it)| {
                let path = format!("spec.volumeClaimTemplates[{}].{REQUEST}", it.name);
                field(
                    &it.name,
                    path,
                    pointer(&format!("spec.volumeClaimTemplates.{index}.{REQUEST}")),
                    it.size,
                )
            })),
            Self::Resource(resource) => Vec::from_iter(resource.slots.iter().filter_map(|slot| {
                let place = slot.field.as_ref()?;
                Some(field(&slot.name, place.path.clone(), place.pointer.clone(), slot.declared?))
            })),
            _ => Vec::new(),
        }
    }
}
