//! Sorts the SDK's errors by what a plan can do about them.

use std::error::Error;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use aws_sdk_ec2::config::interceptors::BeforeTransmitInterceptorContextRef;
use aws_sdk_ec2::config::{ConfigBag, Intercept, RuntimeComponents};
use aws_sdk_ec2::error::{BoxError, ProvideErrorMetadata, SdkError};
use jiff::Timestamp;

use crate::resize::ebs::Fault;

/// Notes that a request was signed and handed to the network. Until then nothing can have changed.
#[derive(Clone, Debug, Default)]
pub struct Transmission(Arc<AtomicBool>);

impl Transmission {
    pub fn began(&self) -> bool {
        self.0.load(Ordering::SeqCst)
    }
}

impl Intercept for Transmission {
    fn name(&self) -> &'static str {
        "Transmission"
    }

    fn read_before_transmit(
        &self,
        _: &BeforeTransmitInterceptorContextRef<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        self.0.store(true, Ordering::SeqCst);
        Ok(())
    }
}

/// EC2 reports a dry run's success as an error.
pub fn passed_dry_run(error: &impl ProvideErrorMetadata) -> bool {
    error.code() == Some("DryRunOperation")
}

pub fn timeout(action: &str, limit: Duration) -> Fault {
    Fault::Unknown(format!("EC2 did not answer {action} within {limit:.1?}"))
}

/// For a call that cannot have changed anything, whatever became of it.
pub fn harmless(fault: Fault) -> Fault {
    match fault {
        Fault::Unknown(text) => Fault::Unavailable(text),
        other => other,
    }
}

pub fn of<E: ProvideErrorMetadata + Error + 'static>(action: &str, error: &SdkError<E>) -> Fault {
    let status = error.raw_response().map(|response| response.status().as_u16());
    if let (Some(code), Some(status)) = (error.code(), status) {
        return of_answer(action, status, code, error.message().unwrap_or_default());
    }
    let causes = || std::iter::successors(Some(error as &dyn Error), |&cause| cause.source());
    let status = status.map(|status| format!(" (HTTP {status})")).unwrap_or_default();
    let chain = causes().map(ToString::to_string).collect::<Vec<_>>().join(": ");
    let text = format!("EC2 {action} failed{status}: {chain}");
    let never_connected = causes()
        .filter_map(|cause| cause.downcast_ref::<hyper_util::client::legacy::Error>())
        .any(hyper_util::client::legacy::Error::is_connect);
    if never_connected { Fault::Unavailable(text) } else { Fault::Unknown(text) }
}

fn of_answer(action: &str, status: u16, code: &str, message: &str) -> Fault {
    // The encoded reason is a kilobyte that only sts:DecodeAuthorizationMessage can read.
    let message = message.split(" Encoded authorization failure message").next().unwrap_or(message);
    let text = format!("{code}: {message}");
    match code {
        "VolumeModificationRateExceeded" => Fault::RateLimit { until: time_in(message), text },
        "IncorrectModificationState" | "IncorrectState" => Fault::Busy(text),
        "RequestLimitExceeded" | "Throttling" | "ThrottlingException" | "RequestThrottled" => {
            Fault::Throttled(text)
        }
        "UnauthorizedOperation" | "AccessDenied" | "AccessDeniedException" => {
            Fault::Denied(format!("IAM does not allow ec2:{action} ({text})"))
        }
        "InvalidVolume.NotFound" => Fault::NotFound(text),
        "UnknownParameter"
        | "UnknownVolumeType"
        | "UnsupportedOperation"
        | "ValidationError"
        | "MissingParameter"
        | "OperationNotPermitted"
        | "InvalidVolumeID.Malformed" => Fault::Invalid(text),
        _ if code.starts_with("InvalidParameter") => Fault::Invalid(text),
        _ if code.ends_with("LimitExceeded") && status < 500 => Fault::Quota(text),
        // Expired credentials, a wrong clock, or a code that is new to us: none is a definite no.
        _ if (400..500).contains(&status) => Fault::Unavailable(text),
        _ => Fault::Unknown(text),
    }
}

fn time_in(message: &str) -> Option<Timestamp> {
    message.split_whitespace().find_map(|word| word.trim_matches(['.', ',', '\'', '"']).parse().ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rate_limit_carries_the_time_that_aws_names_if_it_names_one() {
        for (message, expected) in [
            ("Wait until 2026-11-08T04:59:26.792Z before you can", "2026-11-08T04:59:26.792Z".parse().ok()),
            ("Wait until 2026-11-08T04:59:26Z.", "2026-11-08T04:59:26Z".parse().ok()),
            ("Wait at least 6 hours between modifications per EBS volume.", None),
        ] {
            let fault = of_answer("ModifyVolume", 400, "VolumeModificationRateExceeded", message);
            assert!(matches!(fault, Fault::RateLimit { until, .. } if until == expected), "{fault:?}");
        }
    }

    #[test]
    fn only_a_server_error_leaves_the_outcome_unknown() {
        let fault = |status, code| of_answer("ModifyVolume", status, code, "");
        assert!(matches!(fault(500, "InternalError"), Fault::Unknown(_)));
        assert!(matches!(fault(503, "RequestLimitExceeded"), Fault::Throttled(_)));
        assert!(matches!(fault(400, "MaxIOPSLimitExceeded"), Fault::Quota(_)));
        assert!(matches!(fault(400, "RequestExpired"), Fault::Unavailable(_)));
        assert!(matches!(fault(400, "InvalidParameterValue"), Fault::Invalid(_)));
    }

    #[test]
    fn a_denial_names_the_permission_and_drops_the_encoded_reason() {
        let message = "Not authorized. Encoded authorization failure message: AbC";
        assert_eq!(
            of_answer("DescribeVolumes", 403, "UnauthorizedOperation", message).to_string(),
            "IAM does not allow ec2:DescribeVolumes (UnauthorizedOperation: Not authorized.)"
        );
    }
}
