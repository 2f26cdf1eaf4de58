//! Quotas and limit ranges.

use std::collections::BTreeMap;

use super::{meta::Meta, storage::Claim};
use crate::resize::size::Size;

/// The storage limits of a ResourceQuota, or of an OpenShift ClusterResourceQuota.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Quota {
    pub meta: Meta,
    pub spans_namespaces: bool,
    pub limits: Vec<QuotaLimit>,
    /// It covers the claims that are within all of these.
    pub scopes: Vec<QuotaScope>,
}

impl Quota {
    pub fn covers(&self, limit: &QuotaLimit, claim: &Claim) -> bool {
        (limit.class.is_none() || claim.class == limit.class)
            && self.scopes.iter().all(|scope| scope.covers(claim))
    }
}

/// A condition on a claim's VolumeAttributesClass.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct QuotaScope {
    /// Empty means any.
    pub classes: Vec<String>,
    pub negated: bool,
}

impl QuotaScope {
    /// A claim counts for the class that it has, the one that it wants and the one that it is on its way to.
    pub fn covers(&self, claim: &Claim) -> bool {
        let fits = |class: &String| (self.classes.is_empty() || self.classes.contains(class)) != self.negated;
        let Some(it) = &claim.attributes else { return self.negated };
        [&it.wanted, &it.current, &it.in_progress].into_iter().any(|class| !class.is_empty() && fits(class))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct QuotaLimit {
    /// `None` covers every class.
    pub class: Option<String>,
    pub hard: Size,
    pub used: Size,
    /// Each namespace's share of `used`, for a quota that spans namespaces.
    pub used_by: BTreeMap<String, Size>,
}

/// What a LimitRange allows one claim.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LimitRange {
    pub meta: Meta,
    pub min: Option<Size>,
    pub max: Option<Size>,
}
