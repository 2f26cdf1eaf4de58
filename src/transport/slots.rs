//! Counts what each key has open, and says no past a limit.

use std::{collections::HashMap, hash::Hash, sync::Arc};

use parking_lot::Mutex;

type Counts<K> = Arc<Mutex<HashMap<K, usize>>>;

pub struct Slots<K> {
    limit: usize,
    counts: Counts<K>,
}

/// Given back when dropped.
pub struct Slot<K: Eq + Hash> {
    key: K,
    counts: Counts<K>,
}

impl<K: Clone + Eq + Hash> Slots<K> {
    /// A `limit` of 0 is no limit.
    pub fn new(limit: usize) -> Self {
        Self { limit: if limit == 0 { usize::MAX } else { limit }, counts: Arc::default() }
    }

    pub fn take(&self, key: K) -> Option<Slot<K>> {
        let mut counts = self.counts.lock();
        let count = counts.entry(key.clone()).or_default();
        (*count < self.limit).then(|| {
            *count += 1;
            Slot { key, counts: self.counts.clone() }
        })
    }
}

impl<K: Eq + Hash> Drop for Slot<K> {
    fn drop(&mut self) {
        let mut counts = self.counts.lock();
        match counts.get_mut(&self.key) {
            Some(count) if *count > 1 => *count -= 1,
            _ => drop(counts.remove(&self.key)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_key_has_its_own_slots_and_leaves_nothing_behind() {
        let slots = Slots::new(2);
        let (first, second) = (slots.take("a"), slots.take("a"));
        assert!(first.is_some() && second.is_some());
        assert!(slots.take("a").is_none());
        assert!(slots.take("b").is_some());
        drop(first);
        assert!(slots.take("a").is_some());
        drop(second);
        assert!(slots.counts.lock().is_empty());
    }
}
