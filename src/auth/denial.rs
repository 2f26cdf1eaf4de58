//! The ways in which a call is turned away before it does anything.

use std::{collections::HashMap, time::Duration};

use tonic::{Code, Status};
use tonic_types::{ErrorDetails, StatusExt};

use super::Action;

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

impl From<Denial> for Status {
    fn from(denial: Denial) -> Self {
        let (code, reason) = match denial {
            Denial::NoCredentials => (Code::Unauthenticated, "NO_CREDENTIALS"),
            Denial::BadCredentials(_) => (Code::Unauthenticated, "BAD_CREDENTIALS"),
            Denial::NotAllowed { .. } => (Code::PermissionDenied, "NOT_ALLOWED"),
            Denial::NoReview => (Code::Unavailable, "KUBERNETES_UNAVAILABLE"),
            Denial::RateLimited { .. } => (Code::ResourceExhausted, "RATE_LIMITED"),
            Denial::TooManyCalls { .. } => (Code::ResourceExhausted, "TOO_MANY_CALLS"),
            Denial::TooManyWatches { .. } => (Code::ResourceExhausted, "TOO_MANY_WATCHES"),
            Denial::TooLarge { .. } => (Code::ResourceExhausted, "REQUEST_TOO_LARGE"),
            Denial::Incomplete { .. } => (Code::DeadlineExceeded, "REQUEST_INCOMPLETE"),
        };
        let facts = match &denial {
            Denial::NotAllowed { user, action, namespace } => vec![
                ("user", user.clone()),
                ("verb", action.verb().to_owned()),
                ("resource", action.resource().to_owned()),
                ("namespace", namespace.clone()),
            ],
            Denial::RateLimited { limit, .. } => vec![("limit", limit.to_string())],
            Denial::TooManyCalls { limit }
            | Denial::TooManyWatches { limit }
            | Denial::TooLarge { limit } => {
                vec![("limit", limit.to_string())]
            }
            _ => Vec::new(),
        };
        let facts: HashMap<_, _> = facts.into_iter().map(|(key, value)| (key.to_owned(), value)).collect();
        let mut details = ErrorDetails::with_error_info(reason, "headroom.io", facts);
        if let Denial::RateLimited { wait, .. } = denial {
            details.set_retry_info(Some(wait));
        }
        Self::with_error_details(code, denial.to_string(), details)
    }
}
