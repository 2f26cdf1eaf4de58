//! The pods that mount claims.

use jiff::Timestamp;

use super::meta::Meta;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Pod {
    pub meta: Meta,
    pub claims: Vec<String>,
    pub read_only_claims: Vec<String>,
    pub scheduled: bool,
    /// Why the scheduler finds no node for it.
    pub unschedulable: Option<String>,
    /// In the phase `Pending`, so its volumes may not be mounted yet.
    pub starting: bool,
    pub finished: bool,
    /// When the manager of its owner references last wrote to it.
    pub adopted: Option<Timestamp>,
}
