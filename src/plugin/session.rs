//! What every command needs.

use super::{
    args::{Output, Target},
    client::Client,
    connect,
    encode::printable,
    failure::Failure,
    screen::Screen,
};

pub struct Session {
    pub client: Client,
    pub target: Target,
    /// From `-n`, or else the context's.
    pub namespace: String,
    pub output: Output,
}

impl Session {
    pub async fn open(target: Target, output: Output) -> Result<Self, Failure> {
        let (dialer, namespace) = connect::prepare(&target).await?;
        Ok(Self { client: Client::new(dialer, &target), target, namespace, output })
    }

    /// The namespace of a listing; empty for all.
    pub fn scope(&self, all_namespaces: bool) -> String {
        if all_namespaces { String::new() } else { self.namespace.clone() }
    }

    /// The same for the end of a sentence.
    pub fn in_scope(&self, all_namespaces: bool) -> String {
        if all_namespaces { String::new() } else { format!(" in namespace {}", printable(&self.namespace)) }
    }

    /// Where previews and progress go: out of the way of output that a program reads.
    pub fn progress_screen(&self) -> Screen {
        if self.output.is_for_programs() { Screen::stderr() } else { Screen::stdout() }
    }
}

/// Runs `work`, or returns `None` at Ctrl-C.
///
/// From its first use Ctrl-C no longer ends the process by itself, so every later wait needs it too.
pub async fn unless_interrupted<T>(work: impl Future<Output = T>) -> Option<T> {
    tokio::select! {
        biased;
        Ok(()) = tokio::signal::ctrl_c() => None,
        done = work => Some(done),
    }
}
