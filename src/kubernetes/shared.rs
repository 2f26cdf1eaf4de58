//! Lets many plans of one namespace share a read, and still each see what was there after it asked.

use std::{collections::HashMap, sync::Arc, time::Duration};

use tokio::time::{Instant, sleep_until};

use super::{Error, api::is_for_a_caller};

/// The latest answer, and when its read began.
type Latest<T> = tokio::sync::Mutex<Option<(Instant, Result<T, Error>)>>;
/// A namespace, and whether a caller asks. A worker never waits behind a caller.
type Key = (String, bool);

/// The least time between the workers' reads of a namespace, in which the rest of a wave can join.
const PACE: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct SharedReads<T>(parking_lot::Mutex<HashMap<Key, Arc<Latest<T>>>>);

impl<T: Clone> SharedReads<T> {
    /// Whoever asks while a read is under way waits for it to end, and then shares the next one.
    pub async fn read(
        &self,
        namespace: &str,
        read: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let asked = Instant::now();
        let latest = {
            let is_recent = |latest: &Latest<T>| {
                latest.try_lock().is_ok_and(|it| it.as_ref().is_some_and(|(began, _)| asked < *began + PACE))
            };
            let mut all = self.0.lock();
            all.retain(|_, latest| Arc::strong_count(latest) > 1 || is_recent(latest));
            all.entry((namespace.into(), is_for_a_caller())).or_default().clone()
        };
        let mut latest = latest.lock().await;
        match &*latest {
            Some((began, answer)) if *began > asked => return answer.clone(),
            Some((began, _)) if !is_for_a_caller() => sleep_until(*began + PACE).await,
            _ => {}
        }
        latest.insert((Instant::now(), read.await)).1.clone()
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use futures::{FutureExt, future::join_all};

    use super::{super::api::for_a_caller, *};

    #[tokio::test]
    async fn nobody_gets_the_answer_of_a_read_that_began_before_they_asked() {
        let (reads, count) = (SharedReads::default(), Cell::new(0));
        let read = async || {
            count.set(count.get() + 1);
            tokio::task::yield_now().await;
            Ok(count.get())
        };
        let answers = join_all([(); 5].map(|()| reads.read("shop", read()))).await;
        assert_eq!(Vec::from_iter(answers.into_iter().flatten()), [1, 2, 2, 2, 2]);
        assert_eq!(reads.read("shop", read()).await.unwrap(), 3);
    }

    #[tokio::test]
    async fn only_a_workers_second_read_of_a_namespace_waits_for_others_to_join() {
        let (reads, started) = (SharedReads::default(), Instant::now());
        let read = async |namespace| reads.read(namespace, async { Ok(started.elapsed()) }).await.unwrap();
        read("shop").await;
        assert!(read("blog").now_or_never().is_some());
        for _ in 0..2 {
            assert!(for_a_caller(read("shop")).now_or_never().is_some());
        }
        assert!(read("shop").await >= PACE);
    }
}
