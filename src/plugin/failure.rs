//! Why a command did not succeed, and the exit code that says so.

use std::error::Error;

use tonic::{Code, Status};
use tonic_types::{ErrorInfo, StatusExt};

use super::wording::in_plugin_words;

const WHY_NO_CREDENTIALS: &str = "The plugin sends credentials only over TLS, which needs the ConfigMap headroom-ca \
                        or, with --server, --certificate-authority.";

/// Scripts depend on these numbers: add to them, never change one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Error = 1,
    Usage = 2,
    Refused = 3,
    /// The only one that is worth another try.
    Unreachable = 4,
    PlanFailed = 5,
    PlanCancelled = 6,
    TimedOut = 7,
    Denied = 8,
    Declined = 9,
    Drifted = 10,
    Findings = 11,
    Interrupted = 130,
}

#[derive(Debug)]
pub struct Failure {
    pub exit: Exit,
    pub message: String,
    /// What the server said for programs.
    pub info: Option<Box<ErrorInfo>>,
    /// What to do now: a lead-in and its commands.
    pub next: Vec<(String, Vec<String>)>,
}

impl Failure {
    pub fn new(exit: Exit, message: impl Into<String>) -> Self {
        Self { exit, message: message.into(), info: None, next: Vec::new() }
    }

    pub fn caused(exit: Exit, what: impl Into<String>, cause: &dyn Error) -> Self {
        let mut message = what.into();
        let mut cause = Some(cause);
        while let Some(error) = cause {
            // Many errors repeat their source in their own text.
            let text = error.to_string();
            if !message.contains(&text) {
                message = format!("{message}: {text}");
            }
            cause = error.source();
        }
        Self::new(exit, message)
    }

    /// For a network error, whose outer layers only name the libraries that passed it on.
    pub fn unreachable(what: impl std::fmt::Display, error: &(dyn Error + 'static)) -> Self {
        let innermost = std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error);
        let cause = innermost.to_string();
        let cause = cause.split(" (os error").next().unwrap_or_default();
        Self::new(Exit::Unreachable, format!("{what}: {cause}"))
    }

    pub fn next(mut self, lead_in: impl Into<String>, commands: impl IntoIterator<Item = String>) -> Self {
        self.next.push((lead_in.into(), commands.into_iter().collect()));
        self
    }

    pub fn reason(&self) -> &str {
        self.info.as_ref().map_or("", |info| &info.reason)
    }

    pub fn detail(&self, key: &str) -> Option<&str> {
        self.info.as_ref()?.metadata.get(key).map(String::as_str)
    }
}

impl From<Status> for Failure {
    fn from(status: Status) -> Self {
        // Only a status made on this side has a source. Whatever its code, the connection broke.
        if status.source().is_some() {
            return Self::new(Exit::Unreachable, "the connection to Headroom broke");
        }
        let info = status.get_details_error_info().map(Box::new);
        let busy = ["RATE_LIMITED", "TOO_MANY_CALLS", "TOO_MANY_WATCHES"];
        let exit = match status.code() {
            _ if info.as_ref().is_some_and(|info| busy.contains(&info.reason.as_str())) => Exit::Unreachable,
            Code::Unavailable | Code::DeadlineExceeded | Code::Cancelled => Exit::Unreachable,
            Code::Unauthenticated | Code::PermissionDenied => Exit::Denied,
            Code::InvalidArgument
            | Code::NotFound
            | Code::AlreadyExists
            | Code::Aborted
            | Code::FailedPrecondition
            | Code::OutOfRange
            | Code::ResourceExhausted => Exit::Refused,
            _ => Exit::Error,
        };
        let message = match (status.code(), status.message()) {
            (Code::Unimplemented, _) => "what answers at that address is not Headroom's gRPC port, or is a release that lacks this command".to_owned(),
            (code, "") => code.description().to_owned(),
            (_, message) => in_plugin_words(message),
        };
        let failure = Self { info, ..Self::new(exit, message) };
        match failure.reason() {
            "NO_CREDENTIALS" => failure.next(WHY_NO_CREDENTIALS, []),
            _ => failure,
        }
    }
}
