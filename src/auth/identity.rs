//! Who a caller is, and the rights that one can have.

use std::collections::BTreeMap;

/// A user as Kubernetes describes one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, serde::Deserialize)]
#[serde(default)]
pub struct User {
    pub username: String,
    pub uid: String,
    pub groups: Vec<String>,
    pub extra: BTreeMap<String, Vec<String>>,
}

/// A right in the API group `headroom.io`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Action {
    ListClusters,
    GetPlan,
    ListPlans,
    CreatePlan,
    CancelPlan,
}

impl Action {
    pub fn verb(self) -> &'static str {
        match self {
            Self::ListClusters | Self::ListPlans => "list",
            Self::GetPlan => "get",
            Self::CreatePlan => "create",
            Self::CancelPlan => "delete",
        }
    }

    pub fn resource(self) -> &'static str {
        if self == Self::ListClusters { "clusters" } else { "plans" }
    }

    /// The least of the chart's roles that holds it.
    pub fn role(self) -> &'static str {
        if matches!(self, Self::CreatePlan | Self::CancelPlan) {
            "headroom-resizer"
        } else {
            "headroom-viewer"
        }
    }
}
