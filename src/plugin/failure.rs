//! Why a command did not succeed, and the exit code that says so.

use std::{error::Error, process::ExitCode};

use console::Style;
use tonic::{Code, Status};
use tonic_types::{ErrorInfo, StatusExt};

use super::{encode::printable, screen::Screen};

const WITHHELD: &str = "The plugin sends credentials only over TLS, which needs the ConfigMap headroom-ca \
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
    Interrupted = 130,
}

#[derive(Debug)]
pub struct Failure {
    pub exit: Exit,
    pub message: String,
    /// What the server said for programs.
    pub info: Option<Box<ErrorInfo>>,
    /// What to do now: a lead-in and its commands.
    next: Vec<(&'static str, Vec<String>)>,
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

    pub fn next(mut self, lead_in: &'static str, commands: impl IntoIterator<Item = String>) -> Self {
        self.next.push((lead_in, commands.into_iter().collect()));
        self
    }

    pub fn reason(&self) -> &str {
        self.info.as_ref().map_or("", |info| &info.reason)
    }

    pub fn detail(&self, key: &str) -> Option<&str> {
        self.info.as_ref()?.metadata.get(key).map(String::as_str)
    }

    pub fn report(self) -> ExitCode {
        let screen = Screen::stderr();
        let label = match (self.exit, self.reason()) {
            (Exit::Declined | Exit::Interrupted | Exit::TimedOut | Exit::PlanCancelled, _) => String::new(),
            (_, "") => "error: ".to_owned(),
            (_, reason) => format!("error ({}): ", printable(reason)),
        };
        let text = screen.wrap("", &format!("{label}{}", printable(&self.message)));
        screen.say(&text.replacen(&label, &screen.paint(&label, Style::new().red().bold()), 1));
        for (lead_in, commands) in &self.next {
            screen.say(&screen.wrap("", lead_in));
            // Commands are never wrapped, so that they can be pasted.
            commands.iter().for_each(|command| screen.say(&format!("  {}", printable(command))));
        }
        ExitCode::from(self.exit as u8)
    }
}

impl From<Status> for Failure {
    fn from(status: Status) -> Self {
        // Only a status made on this side has a source. Whatever its code, the connection broke.
        if let Some(cause) = status.source() {
            return Self::caused(Exit::Unreachable, "the connection to Headroom broke", cause);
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
        let message =
            if status.message().is_empty() { status.code().description() } else { status.message() };
        let failure = Self { info, ..Self::new(exit, message) };
        match failure.reason() {
            "NO_CREDENTIALS" => failure.next(WITHHELD, []),
            _ => failure,
        }
    }
}
