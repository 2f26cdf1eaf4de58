//! Single values.

use jiff::Timestamp;
use serde_json::Value;

use crate::resize::{objects::Labels, owners::scalar, size::Size};

pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

pub fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

/// `collect` leaves room for four, and most of these lists hold one.
pub fn tight<T>(items: impl Iterator<Item = T>) -> Vec<T> {
    let mut all = Vec::new();
    for item in items {
        all.reserve_exact(1);
        all.push(item);
    }
    all
}

pub fn size(value: &Value) -> Option<Size> {
    Size::from_quantity(&scalar(value)?)
}

pub fn count(value: &Value) -> Option<u32> {
    value.as_u64()?.try_into().ok()
}

pub fn time(value: &Value) -> Option<Timestamp> {
    value.as_str()?.parse().ok()
}

pub fn labels(value: &Value) -> Labels {
    value
        .as_object()
        .into_iter()
        .flatten()
        .map(|(key, value)| (&**key, value.as_str().unwrap_or_default()))
        .collect()
}
