//! Quotas and limit ranges.

use serde_json::Value;

use super::{
    json::{items, size, text},
    meta::brief_meta,
};
use crate::resize::objects::{LimitRange, Quota, QuotaLimit, QuotaScope};

/// Also reads an AppliedClusterResourceQuota, which holds a ResourceQuota's spec and status one level down.
pub fn quota(raw: &Value) -> Option<Quota> {
    let spans_namespaces = raw["spec"]["quota"].is_object();
    let (spec, status) = if spans_namespaces {
        (&raw["spec"]["quota"], &raw["status"]["total"])
    } else {
        (&raw["spec"], &raw["status"])
    };
    // Every other scope is about pods, and so covers no claim.
    let scope = |name: &Value, term: &Value| {
        (name == "VolumeAttributesClass").then(|| QuotaScope {
            classes: items(&term["values"]).map(text).collect(),
            negated: matches!(term["operator"].as_str(), Some("NotIn" | "DoesNotExist")),
        })
    };
    let named = items(&spec["scopes"]).map(|name| scope(name, &Value::Null));
    let selected =
        items(&spec["scopeSelector"]["matchExpressions"]).map(|term| scope(&term["scopeName"], term));
    let scopes = named.chain(selected).collect::<Option<_>>()?;
    let limit = |(key, hard): (&String, &Value)| {
        let class = match key.strip_suffix("requests.storage")? {
            "" => None,
            prefix => Some(prefix.strip_suffix(".storageclass.storage.k8s.io/")?.to_owned()),
        };
        let used = |status: &Value| size(&status["used"][key]).unwrap_or_default();
        let shares = items(&raw["status"]["namespaces"]);
        Some(QuotaLimit {
            class,
            hard: size(hard)?,
            used: used(status),
            used_by: shares.map(|share| (text(&share["namespace"]), used(&share["status"]))).collect(),
        })
    };
    let limits: Vec<_> = spec["hard"].as_object()?.iter().filter_map(limit).collect();
    (!limits.is_empty()).then(|| Quota { meta: brief_meta(raw), spans_namespaces, limits, scopes })
}

pub fn limit_range(raw: &Value) -> Option<LimitRange> {
    let limit = items(&raw["spec"]["limits"]).find(|limit| limit["type"] == "PersistentVolumeClaim")?;
    Some(LimitRange {
        meta: brief_meta(raw),
        min: size(&limit["min"]["storage"]),
        max: size(&limit["max"]["storage"]),
    })
}
