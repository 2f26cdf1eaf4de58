//! Wake-ups between replicas. Nothing depends on one arriving: a lost one costs only time.

use std::{sync::LazyLock, time::Duration};

use sqlx::{
    Acquire, Connection,
    postgres::{PgListener, PgPoolOptions},
};
use tokio::{
    sync::{Notify, watch},
    time::{sleep, timeout},
};

use super::{
    DEADLINE, Store,
    pool::{PING_DEADLINE, timed_out},
    precedence::Precedence,
    run,
};

/// NOTIFY takes a lock that orders all commits, so it is sent on its own and at most this often.
const DEBOUNCE: Duration = Duration::from_millis(100);
/// A listener only reads, so it has to ping to find that its connection has gone silent.
const PING_AFTER: Duration = Duration::from_secs(5);
const WORK: &str = "headroom_work";
const CHANGE: &str = "headroom_change";
const PRECEDENCE: &str = "headroom_precedence";
/// Lets this process skip the echo of what it has raised itself.
static SENDER: LazyLock<String> = LazyLock::new(|| uuid::Uuid::new_v4().to_string());

#[derive(Default)]
pub struct Signals {
    /// Some plan may be due.
    pub work: Signal,
    /// Some plan may have changed.
    pub change: Signal,
    /// This replica has made or steered a batch. The others find that by polling.
    pub batches: Notify,
    pub precedence: Precedence,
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

    /// Waits until the other replicas have to be told, and gives the payload for them.
    async fn raised_here(&self) -> String {
        self.elsewhere.notified().await;
        SENDER.clone()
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
        let Signals { work, change, precedence, .. } = &*self.signals;
        tokio::join!(
            listen,
            self.forward(WORK, || work.raised_here()),
            self.forward(CHANGE, || change.raised_here()),
            self.forward(PRECEDENCE, || async { format!("{} {}", *SENDER, precedence.news().await) }),
        );
    }

    async fn listen(&self) -> sqlx::Result<()> {
        // A pool for each try, since a dropped listener keeps its place until its connection answers.
        let pool = PgPoolOptions::new().max_connections(1).max_lifetime(None).idle_timeout(None);
        let pool = pool.connect_lazy_with(self.pool.server().options.clone());
        let start = async {
            let mut listener = PgListener::connect_with(&pool).await?;
            listener.eager_reconnect(false);
            listener.listen_all([WORK, CHANGE, PRECEDENCE]).await.map(|()| listener)
        };
        let mut listener = timeout(DEADLINE, start).await.map_err(timed_out)??;
        let Signals { work, change, precedence, .. } = &*self.signals;
        // Whatever was sent while nobody listened is lost.
        work.here.send_replace(());
        change.here.send_replace(());
        loop {
            let Ok(received) = timeout(PING_AFTER, listener.try_recv()).await else {
                timeout(PING_DEADLINE, listener.acquire().await?.ping()).await.map_err(timed_out)??;
                continue;
            };
            let Some(notification) = received? else { return Ok(()) };
            let (sender, news) =
                notification.payload().split_once(' ').unwrap_or((notification.payload(), ""));
            match notification.channel() {
                _ if sender == *SENDER => {}
                PRECEDENCE => precedence.hear(news),
                WORK => work.here.send_replace(()),
                _ => change.here.send_replace(()),
            }
        }
    }

    async fn forward<F: Future<Output = String>>(&self, channel: &str, next_payload: impl Fn() -> F) {
        loop {
            self.notify(channel, &next_payload().await).await;
            sleep(DEBOUNCE).await;
        }
    }

    /// Does so at once, whereas [`Self::relay`] may take a moment.
    pub async fn tell_others_of_work(&self) {
        self.notify(WORK, &SENDER).await;
    }

    async fn notify(&self, channel: &str, payload: &str) {
        run(
            "notify",
            sqlx::query("SELECT pg_notify($1, $2)").bind(channel).bind(payload).execute(&self.pool),
        )
        .await
        .ok();
    }
}
