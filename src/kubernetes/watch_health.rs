//! Whether a watch is running. kube's watcher reports its errors, but not that it has recovered.

use std::{sync::Arc, time::Duration};

use kube::{Client, client::Body};
use parking_lot::Mutex;
use tokio::time::Instant;

/// How long a watch may be down before it counts as failing. A restart of an API server takes less.
const TOLERATED: Duration = Duration::from_secs(15);
/// A watch that breaks sooner than this after it opened was never up.
const STEADY: Duration = Duration::from_secs(2);

pub struct WatchHealth {
    /// The kind's plural, for the log.
    pub resource: String,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    down_since: Option<Instant>,
    /// When the latest request was answered with success.
    opened: Option<Instant>,
}

impl State {
    fn down_since(&self) -> Option<Instant> {
        self.down_since.filter(|_| self.opened.is_none_or(|opened| opened.elapsed() < STEADY))
    }
}

impl WatchHealth {
    pub fn new(resource: &str) -> Arc<Self> {
        Arc::new(Self { resource: resource.into(), state: Mutex::default() })
    }

    pub fn is_failing(&self) -> bool {
        self.state.lock().down_since().is_some_and(|since| since.elapsed() > TOLERATED)
    }

    /// The watch has delivered something.
    pub fn up(&self) {
        self.state.lock().down_since = None;
    }

    /// The watch has failed, or is being opened again.
    pub fn down(&self) {
        let mut state = self.state.lock();
        *state = State { down_since: state.down_since().or(Some(Instant::now())), opened: None };
    }

    /// A client for this watch alone, which notes how its requests fare.
    pub fn observe(self: Arc<Self>, client: Client) -> Client {
        let send = move |request: http::Request<Body>| {
            let (health, client) = (self.clone(), client.clone());
            async move {
                health.down();
                let response = client.send(request).await?;
                health.state.lock().opened = response.status().is_success().then(Instant::now);
                Ok::<_, kube::Error>(response)
            }
        };
        Client::new(tower::service_fn(send), "default")
    }
}
