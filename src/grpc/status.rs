//! The one place where a refusal becomes a gRPC status.

use tonic::{Code, Status};
use tonic_types::{ErrorDetails, StatusExt};

use crate::resize::reason::{Reason, Refusal};

impl From<Refusal> for Status {
    fn from(Refusal { reason, message, metadata }: Refusal) -> Self {
        use Reason::*;
        let code = match reason {
            InvalidSize | InvalidRequest | InvalidEbsSettings | AmbiguousCluster | AmbiguousVolume
            | AmbiguousPlan | RequestIdRequired => Code::InvalidArgument,
            ClusterNotFound | VolumeNotFound | PlanNotFound => Code::NotFound,
            RequestIdReused => Code::AlreadyExists,
            PlanInProgress => Code::Aborted,
            PlanNotCancellable | ShrinkNotSupported | ClassNotExpandable | QuotaExceeded | GrowthTooLarge
            | SizeAboveLimit | KubernetesRefused | NotAnEbsVolume | DiskNotFound | EbsPermissionDenied
            | EbsRefused | ModeNotAllowed | ResizeDisabled | UnknownOwner | UnsafeForOwner
            | UnsafeForSource | ManagedByGitops | ResizeInfeasible => Code::FailedPrecondition,
            PostgresUnavailable
            | KubernetesUnavailable
            | EbsUnavailable
            | PrometheusUnavailable
            | CacheNotReady
            | ShuttingDown => Code::Unavailable,
            InternalError => Code::Internal,
        };
        // A status travels in HTTP/2 headers, of which clients take only a few KiB.
        let metadata =
            metadata.into_iter().map(|(key, value)| (key.to_owned(), value.chars().take(300).collect()));
        let details = ErrorDetails::with_error_info(
            reason.to_string(),
            "headroom.io",
            metadata.collect::<std::collections::HashMap<_, _>>(),
        );
        Self::with_error_details(code, message, details)
    }
}
