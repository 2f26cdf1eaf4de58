//! The ways in which a call is turned away before it does anything.

use std::time::Duration;

use super::identity::Action;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Denial {
    #[error("send a Kubernetes token as \"authorization: Bearer TOKEN\", or a client certificate")]
    NoCredentials,
    #[error("{0}")]
    BadCredentials(String),
    #[error(
        "{user:?} may not {} {}.headroom.io in namespace {namespace:?}; bind the ClusterRole {} there",
        action.verb(), action.resource(), action.role()
    )]
    NotAllowed { user: String, action: Action, namespace: String },
    #[error("Kubernetes could not be asked about the caller, so the call was refused; try again")]
    NoReview,
    #[error("more than {limit} calls a second from one caller (--rate-limit); slow down")]
    RateLimited { limit: u32, wait: Duration },
    #[error("{limit} calls from this caller are under way (--max-calls); wait for one to end")]
    TooManyCalls { limit: usize },
    #[error("this caller already watches {limit} plans (--max-watches); close a stream or use ListPlans")]
    TooManyWatches { limit: usize },
    #[error("the request is larger than {limit} bytes")]
    TooLarge { limit: usize },
    #[error("the request did not arrive whole within {seconds} seconds")]
    Incomplete { seconds: u64 },
}
