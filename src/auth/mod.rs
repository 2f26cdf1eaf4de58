//! Who is calling, what they may do, and how much of it.
//!
//! [`GateLayer`] names the caller and applies the limits. Only a handler knows the namespace, so
//! it asks the [`Caller`] that the layer left in the request. Kubernetes decides both questions;
//! Headroom keeps no users and no rules.

mod args;
mod caller;
mod certificates;
mod denial;
mod gate;
mod identity;
mod limits;
mod reviews;

pub use self::{
    args::AuthArgs,
    caller::Caller,
    denial::Denial,
    gate::GateLayer,
    identity::{Action, User},
    limits::LimitArgs,
};
