//! Ways to stop the service without any error: callers that do not read, connections that go silent,
//! and a database that takes no writes. "Silent" connections carry nothing and are not closed, while
//! new ones work.
//!
//! The tests wait on conditions. They print how long a recovery took beside what
//! `docs/observability.md` promises, which `--nocapture` shows.

mod kubernetes;
mod other_systems;
mod postgres;
mod watchers;

use std::time::{Duration, Instant};

fn report(what: &str, since: Instant, promised: Duration) {
    println!("{what} after {:.1?}; the promise is {promised:?}", since.elapsed());
}
