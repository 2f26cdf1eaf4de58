//! Freshness as a type. A cache can be minutes behind, so what cannot be undone takes a [`Fresh`]
//! value, and only an observation that was read from the API server can make one.

use std::ops::Deref;

use super::Observed;

/// Proof that the observation at hand did not come from the cache.
#[derive(Clone, Copy)]
pub struct FreshRead(());

/// Something that was decided on a fresh read.
#[derive(Clone, Debug)]
pub struct Fresh<T>(T);

impl Observed {
    pub fn fresh_read(&self) -> Option<FreshRead> {
        self.live.then_some(FreshRead(()))
    }
}

impl FreshRead {
    pub fn vouch_for<T>(self, value: T) -> Fresh<T> {
        Fresh(value)
    }
}

impl<T> Deref for Fresh<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}
