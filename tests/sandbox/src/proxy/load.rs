//! The load that a service puts on a server, watches and heartbeats aside.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

#[derive(Default)]
pub struct Load(Mutex<State>);

#[derive(Default)]
struct State {
    in_flight: usize,
    most_in_flight: usize,
    /// The `Retry-After` for the next request.
    throttle: Option<u64>,
    throttled: Option<Instant>,
    rest: Option<Duration>,
}

pub(super) struct InFlight<'a>(&'a Load);

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        self.0.0.lock().in_flight -= 1;
    }
}

impl Load {
    pub fn most_in_flight(&self) -> usize {
        self.0.lock().most_in_flight
    }

    pub fn forget(&self) {
        self.0.lock().most_in_flight = 0;
    }

    /// Answers the next request with 429 and this `Retry-After`.
    pub fn throttle_once(&self, seconds: u64) {
        self.0.lock().throttle = Some(seconds);
    }

    /// The time from that answer to the request after it.
    pub fn rest_after_throttling(&self) -> Option<Duration> {
        self.0.lock().rest
    }

    /// Counts a request in, or gives the `Retry-After` that it gets instead.
    pub(super) fn admit(&self) -> Result<InFlight<'_>, u64> {
        let mut state = self.0.lock();
        if let Some(seconds) = state.throttle.take() {
            state.throttled = Some(Instant::now());
            return Err(seconds);
        }
        state.rest = state.throttled.take().map(|time| time.elapsed()).or(state.rest);
        state.in_flight += 1;
        state.most_in_flight = state.most_in_flight.max(state.in_flight);
        Ok(InFlight(self))
    }
}
