//! The one place where a refusal or a denial becomes a gRPC status.
//!
//! A status travels in HTTP/2 headers, and many clients drop a response with more than 8 KiB of them.
//! The message is sent twice, percent-encoded and again in base64 with the metadata, so the limits
//! here count bytes and leave room for both.

use std::collections::HashMap;

use tonic::{Code, Status};
use tonic_types::{ErrorDetails, StatusExt};

use crate::{
    auth::Denial,
    resize::reason::{Reason, Refusal, plain},
};

/// For the message once it is percent-encoded.
const MESSAGE_BYTES: usize = 2200;
/// For all values of the metadata together.
const METADATA_BYTES: usize = 1500;

impl From<Refusal> for Status {
    fn from(Refusal { reason, message, metadata }: Refusal) -> Self {
        use Reason::*;
        let code = match reason {
            InvalidSize | InvalidRequest | InvalidEbsSettings | AmbiguousCluster | AmbiguousVolume
            | AmbiguousPlan | AmbiguousBatch | BatchTooLarge | RequestIdRequired => Code::InvalidArgument,
            ClusterNotFound | VolumeNotFound | PlanNotFound | BatchNotFound => Code::NotFound,
            RequestIdReused => Code::AlreadyExists,
            PlanInProgress | BatchChanged => Code::Aborted,
            PlanNotCancellable
            | ShrinkNotSupported
            | ClassNotExpandable
            | QuotaExceeded
            | GrowthTooLarge
            | SizeAboveLimit
            | KubernetesRefused
            | NotAnEbsVolume
            | DiskNotFound
            | EbsPermissionDenied
            | EbsRefused
            | ModeNotAllowed
            | ResizeDisabled
            | UnknownOwner
            | UnsafeForOwner
            | UnsafeForSource
            | ManagedByGitops
            | ResizeInfeasible
            | AttributesClassUnusable
            | NothingToStart => Code::FailedPrecondition,
            PostgresUnavailable
            | KubernetesUnavailable
            | EbsUnavailable
            | PrometheusUnavailable
            | CacheNotReady
            | ShuttingDown => Code::Unavailable,
            InternalError => Code::Internal,
        };
        Self::with_error_details(code, shorten(&message), details(&reason.to_string(), metadata))
    }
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
        let metadata = match &denial {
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
        let mut details = details(reason, metadata);
        if let Denial::RateLimited { wait, .. } = denial {
            details.set_retry_info(Some(wait));
        }
        Self::with_error_details(code, shorten(&plain(&denial.to_string())), details)
    }
}

/// Cuts the middle out of a long message. That is usually quoted input, while its ends have the
/// subject and the advice.
fn shorten(message: &str) -> String {
    let encoded_bytes =
        |c: char| if c.is_ascii_alphanumeric() || "-_.,:;/".contains(c) { 1 } else { 3 * c.len_utf8() };
    if message.chars().map(encoded_bytes).sum::<usize>() <= MESSAGE_BYTES {
        return message.to_owned();
    }
    let half = |chars: &mut dyn Iterator<Item = char>| {
        let mut used = 0;
        let fitting = chars.take_while(|&c| {
            used += encoded_bytes(c);
            used <= MESSAGE_BYTES / 2
        });
        fitting.map(char::len_utf8).sum::<usize>()
    };
    let (head, tail) = (half(&mut message.chars()), half(&mut message.chars().rev()));
    format!("{}[...]{}", &message[..head], &message[message.len() - tail..])
}

/// Short values stay whole, and long ones share the room that is left.
fn details(reason: &str, metadata: impl IntoIterator<Item = (&'static str, String)>) -> ErrorDetails {
    let mut metadata = Vec::from_iter(metadata);
    metadata.sort_by_key(|(_, value)| value.len());
    let (count, mut room) = (metadata.len(), METADATA_BYTES);
    let bounded = metadata.into_iter().enumerate().map(|(index, (key, mut value))| {
        let mut end = value.floor_char_boundary(room / (count - index));
        if end < value.len() && matches!(key, "choices" | "suggestions") {
            // Half a name could be another object's name.
            end = value[..end].rfind(',').unwrap_or(0);
        }
        value.truncate(end);
        room -= end;
        (key.to_owned(), value)
    });
    ErrorDetails::with_error_info(reason, "headroom.io", bounded.collect::<HashMap<_, _>>())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// As HTTP/2 counts a list of headers.
    fn header_bytes(status: Status) -> usize {
        let response = status.into_http::<()>();
        response.headers().iter().map(|(name, value)| name.as_str().len() + value.len() + 32).sum()
    }

    #[test]
    fn no_status_has_more_headers_than_clients_take() {
        for filler in ["a", " ", "%", "é", "💾", "\u{202e}"] {
            let text = filler.repeat(5000);
            let keys = ["namespace", "cluster", "field", "size", "claim", "owner", "choices", "object"];
            let refusal = Refusal::new(Reason::InvalidRequest, &text);
            let refusal = keys.into_iter().fold(refusal, |refusal, key| refusal.with(key, &text));
            let action = crate::auth::Action::CreatePlan;
            let denial = Denial::NotAllowed { user: text.clone(), action, namespace: text };
            for bytes in [header_bytes(refusal.into()), header_bytes(denial.into())] {
                assert!(bytes < 8000, "{bytes} bytes for {filler:?}");
            }
        }
    }

    #[test]
    fn a_shortened_status_keeps_its_advice_and_only_whole_choices() {
        let names: Vec<_> = (0..8).map(|number| format!("{}-{number}", "a".repeat(200))).collect();
        let refusal = Refusal::new(Reason::AmbiguousVolume, format!("the {} is wrong", "💾".repeat(1000)));
        let status = Status::from(refusal.with("choices", names.join(",")).with("cluster", "db"));
        assert!(status.message().starts_with("the 💾") && status.message().ends_with("💾 is wrong"));
        let metadata = status.get_details_error_info().unwrap().metadata;
        assert_eq!((&metadata["choices"], metadata["cluster"].as_str()), (&names[..7].join(","), "db"));
    }
}
