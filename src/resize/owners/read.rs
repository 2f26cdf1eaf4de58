//! Reads an operator's resource through its owner definition.

use std::sync::Arc;

use serde_json::Value;
use serde_saphyr::Spanned;

use super::{
    definition::{Definition, VolumeDefinition},
    exception::first_that_applies,
    path::{Path, scalar},
};
use crate::resize::{
    objects::{Field, Instead, Meta, Resource, Slot, Terms},
    pattern::Bindings,
    size::Size,
};

impl Definition {
    pub fn read(&self, meta: Meta, object: &Value) -> Resource {
        let mut slots = Vec::<Slot>::new();
        for Spanned { value: volume, .. } in &self.volumes {
            let declared = volume.size.iter().flat_map(|path| path.find(object));
            let declared = declared.map(|(field, bindings)| (Some(field), bindings));
            let assumed = volume.default_size.iter().map(|_| (None, Bindings::new()));
            for (field, mut bindings) in declared.chain(assumed) {
                bindings.insert("name".into(), meta.name.clone());
                let slot = self.slot(volume, field, &bindings, object);
                slots.extend(slot.filter(|slot| slots.iter().all(|earlier| earlier.name != slot.name)));
            }
        }
        let parent = self
            .pause
            .as_ref()
            .and_then(|pause| pause.parent.iter().try_fold(object, |value, key| value.get(key)));
        let ordinals = self.ordinals.as_ref().and_then(|path| path.find(object).pop());
        Resource {
            meta,
            slots,
            flag: parent.zip(self.pause.as_ref()).and_then(|(parent, pause)| parent.get(&pause.key)).cloned(),
            has_flag_parent: parent.is_some_and(Value::is_object),
            ordinals: ordinals.and_then(|(field, _)| serde_json::from_value(field.value).ok()),
            is_busy: self.busy_while.iter().any(|condition| condition.holds(object, &Bindings::new())),
        }
    }

    fn slot(
        &self,
        volume: &VolumeDefinition,
        field: Option<Field>,
        bindings: &Bindings,
        object: &Value,
    ) -> Option<Slot> {
        if volume.ignored_when.iter().any(|condition| condition.holds(object, bindings)) {
            return None;
        }
        let find = |path: &Option<Path>| path.as_ref()?.find_within(object, bindings).pop();
        let size_in = |field: &Field| Size::from_quantity(&scalar(&field.value)?);
        let exception =
            first_that_applies(&self.exceptions, object, bindings).filter(|_| !volume.claims_only);
        let limit = find(&volume.limit).and_then(|field| Some((size_in(&field)?, field.path)));
        Some(Slot {
            name: volume.name.bind(bindings).literal()?,
            declared: match &field {
                Some(field) => size_in(field),
                None => volume.default_size.as_deref().and_then(Size::from_quantity),
            },
            field: field.map(Arc::new),
            claims_only: volume.claims_only
                || exception.as_ref().is_some_and(|exception| exception.then == Instead::ClaimsOnly),
            terms: Terms {
                exception,
                // A limit of zero is none.
                limit: limit.filter(|(size, _)| *size > Size::ZERO),
                whole_gib: self.whole_gib && !volume.claims_only,
            },
            replicas: find(&volume.replicas).and_then(|field| serde_json::from_value(field.value).ok()),
            claims: volume.claims.as_ref().map(|pattern| pattern.bind(bindings)),
            labels: volume
                .labels
                .iter()
                .map(|(key, pattern)| (key.clone(), pattern.bind(bindings)))
                .collect(),
        })
    }
}
