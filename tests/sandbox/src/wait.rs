//! Waiting on conditions.

use std::time::{Duration, Instant};

/// How long any wait lasts before it fails. Generous, because only a failing test uses it up.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// Polls until `look` finds something, and returns it.
pub async fn eventually<T, F: Future<Output = Option<T>>>(what: &str, mut look: impl FnMut() -> F) -> T {
    let mut pace = Pace::new();
    loop {
        if let Some(found) = look().await {
            return found;
        }
        assert!(pace.again().await, "gave up waiting for {what}");
    }
}

/// Polls until `holds` is true.
pub async fn until<F: Future<Output = bool>>(what: &str, mut holds: impl FnMut() -> F) {
    let mut pace = Pace::new();
    while !holds().await {
        assert!(pace.again().await, "gave up waiting for {what}");
    }
}

/// Polls quickly at first, then slowly enough to leave the CPU to what is being waited for.
pub(crate) struct Pace(Instant);

impl Pace {
    pub fn new() -> Self {
        Self(Instant::now())
    }

    /// Pauses, and says whether there is patience left.
    pub async fn again(&mut self) -> bool {
        let waited = self.0.elapsed();
        tokio::time::sleep((waited / 10).clamp(Duration::from_millis(20), Duration::from_millis(250))).await;
        waited < PATIENCE
    }
}
