//! Which namespaces have an urgent resize under way, so that other namespaces' bursts hold still.
//!
//! It starts with the call, before any plan is stored, and so lives in the replicas' memory. Losing it
//! costs only speed.

use std::{
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{sync::Notify, time::Instant};

/// How long precedence lasts unless it is taken again.
const LASTS: Duration = Duration::from_secs(1);
/// Keeps the news within what one NOTIFY can carry.
const MOST_IN_NEWS: usize = 100;

#[derive(Default)]
pub struct Precedence {
    until: Mutex<HashMap<String, Instant>>,
    /// What the other replicas have yet to be told.
    untold: Mutex<BTreeMap<String, bool>>,
    has_news: Notify,
}

impl Precedence {
    pub fn set(&self, namespace: &str, taken: bool) {
        self.note(namespace, taken);
        self.untold.lock().insert(namespace.into(), taken);
        self.has_news.notify_one();
    }

    pub fn is_with_another(&self, namespace: &str) -> bool {
        let now = Instant::now();
        self.until.lock().iter().any(|(other, &until)| other != namespace && until > now)
    }

    /// Waits for changes made here, and gives them as `+namespace` and `-namespace`.
    pub(super) async fn news(&self) -> String {
        self.has_news.notified().await;
        let word = |(namespace, taken)| format!("{}{namespace}", if taken { '+' } else { '-' });
        let untold = std::mem::take(&mut *self.untold.lock());
        Vec::from_iter(untold.into_iter().take(MOST_IN_NEWS).map(word)).join(" ")
    }

    pub(super) fn hear(&self, news: &str) {
        for (sign, namespace) in news.split(' ').filter_map(|word| word.split_at_checked(1)) {
            self.note(namespace, sign == "+");
        }
    }

    fn note(&self, namespace: &str, taken: bool) {
        let (mut all, now) = (self.until.lock(), Instant::now());
        all.retain(|other, until| other != namespace && *until > now);
        all.extend(taken.then(|| (namespace.into(), now + LASTS)));
    }
}
