//! Sends the outbox to the receiver, one request at a time. A row goes only after a 2xx, so a crash
//! at any point repeats a notification, under the same id, and loses none.

use std::time::Duration;

use clap::ValueEnum;
use tokio::time::sleep;

use super::{
    receiver::{Receiver, Undelivered},
    wording::{Format, Notification, SLACK_VOLUMES, Topic},
};
use crate::{
    store::{Error, Folding, Store},
    telemetry::{self, Delivery},
};

const POLL: Duration = Duration::from_secs(2);
/// Slack takes one message a second.
const SLACK_PACE: Duration = Duration::from_secs(1);
/// What a lease allows for the database, beyond the request itself.
const LEASE_MARGIN: Duration = Duration::from_secs(5);
/// Between two tries of one notification, and between any two requests while all fail.
const LONGEST_RETRY: Duration = Duration::from_mins(10);
const LONGEST_PAUSE: Duration = Duration::from_mins(1);

pub async fn run(store: &Store, receiver: &Receiver) {
    let mut failures = 0;
    loop {
        let pause = send_next(store, receiver, &mut failures).await.unwrap_or_else(|error| {
            tracing::warn!(%error, "notifications wait for Postgres");
            POLL
        });
        sleep(pause).await;
    }
}

/// Returns how long to pause. `failures` counts the requests that have failed in a row.
async fn send_next(store: &Store, receiver: &Receiver, failures: &mut i32) -> Result<Duration, Error> {
    // A program gets every volume. A channel gets one message, however many there are.
    let (size, named, pace) = match receiver.format {
        Format::Json => (100, 100, Duration::ZERO),
        Format::Slack => (i64::MAX, SLACK_VOLUMES as i64, SLACK_PACE),
    };
    store.fold_notifications(Folding { above: 10, size, named }).await?;
    // A type that only a later release knows is left to it.
    let known: Vec<&str> = Topic::value_variants().iter().map(Into::into).collect();
    let Some(queued) = store.lease_notification(&known, receiver.timeout + LEASE_MARGIN).await? else {
        return Ok(POLL);
    };
    let is_wanted = |topic: &Topic| receiver.topics.is_empty() || receiver.topics.contains(topic);
    let Some(topic) = queued.topic.parse().ok().filter(is_wanted) else {
        return store.remove_notification(queued.id).await.map(|()| Duration::ZERO);
    };

    let id = queued.id.to_string();
    let notification = Notification {
        id: &id,
        topic,
        time: queued.time,
        installation: &receiver.installation,
        count: queued.count.try_into().unwrap_or_default(),
        volumes: queued.volumes.as_array().map_or(&[], Vec::as_slice),
    };
    match receiver.send(&id, notification.body(receiver.format).to_string()).await {
        Ok(()) => {
            *failures = 0;
            telemetry::count_notifications(Delivery::Delivered, 1);
            store.remove_notification(queued.id).await.map(|()| pace)
        }
        // A 404 is tried again too: once the address has been put right, what was missed arrives.
        Err(Undelivered { cause, retry_after }) => {
            *failures = failures.saturating_add(1);
            telemetry::count_notifications(Delivery::Failed, 1);
            let asked = retry_after.unwrap_or_default().min(LONGEST_RETRY);
            let delay = doubling(queued.attempts, LONGEST_RETRY).max(asked);
            tracing::warn!(
                id,
                attempts = queued.attempts,
                cause,
                ?delay,
                "the webhook did not take a notification"
            );
            store.retry_notification(&queued, delay).await?;
            Ok(doubling(*failures, LONGEST_PAUSE).max(asked))
        }
    }
}

/// One second after the first failure.
fn doubling(failures: i32, most: Duration) -> Duration {
    Duration::from_secs(1 << (failures.clamp(1, 20) - 1)).min(most)
}
