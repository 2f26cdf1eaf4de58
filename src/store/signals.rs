//! Wake-ups between replicas. They carry no data, so a lost one costs only the time to the next poll.

use std::{sync::LazyLock, time::Duration};

use sqlx::postgres::PgListener;
use tokio::{
    sync::{Notify, watch},
    time::sleep,
};

use super::{Store, run};

/// NOTIFY takes a lock that orders all commits, so it is sent on its own and at most this often.
const DEBOUNCE: Duration = Duration::from_millis(100);
const WORK: &str = "headroom_work";
const CHANGE: &str = "headroom_change";
/// Lets this process skip the echo of what it has raised itself.
static SENDER: LazyLock<String> = LazyLock::new(|| uuid::Uuid::new_v4().to_string());

#[derive(Default)]
pub struct Signals {
    /// Some plan may be due.
    pub work: Signal,
    /// Some plan may have changed.
    pub change: Signal,
}

#[derive(Default)]
pub struct Signal {
    here: watch::Sender<()>,
    elsewhere: Notify,
}

impl Signal {
    pub fn raise(&self) {
        self.here.send_replace(());
        self.elsewhere.notify_one();
    }

    pub fn subscribe(&self) -> watch::Receiver<()> {
        self.here.subscribe()
    }
}

impl Store {
    /// Carries signals to and from the other replicas for as long as it is polled.
    pub async fn relay(&self) {
        let listen = async {
            loop {
                if let Err(error) = self.listen().await {
                    tracing::warn!(%error, "LISTEN failed and starts again; until then plans are found by polling");
                }
                sleep(Duration::from_secs(1)).await;
            }
        };
        tokio::join!(
            listen,
            self.forward(&self.signals.work, WORK),
            self.forward(&self.signals.change, CHANGE)
        );
    }

    async fn listen(&self) -> sqlx::Result<()> {
        let mut listener = PgListener::connect_with(&self.pool).await?;
        listener.listen_all([WORK, CHANGE]).await?;
        let Signals { work, change } = &*self.signals;
        // Whatever was sent while nobody listened is lost.
        work.here.send_replace(());
        change.here.send_replace(());
        while let Some(notification) = listener.try_recv().await? {
            if notification.payload() != *SENDER {
                if notification.channel() == WORK { work } else { change }.here.send_replace(());
            }
        }
        Ok(())
    }

    async fn forward(&self, signal: &Signal, channel: &str) {
        loop {
            signal.elsewhere.notified().await;
            self.notify(channel).await;
            sleep(DEBOUNCE).await;
        }
    }

    /// For a replica that is about to exit, and so cannot leave it to [`Self::relay`].
    pub async fn tell_others_of_work(&self) {
        self.notify(WORK).await;
    }

    async fn notify(&self, channel: &str) {
        run(
            "notify",
            sqlx::query("SELECT pg_notify($1, $2)").bind(channel).bind(&*SENDER).execute(&self.pool),
        )
        .await
        .ok();
    }
}
