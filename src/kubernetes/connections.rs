//! A client that notices when its connections go silent, and opens new ones.
//!
//! The client speaks HTTP/1.1, which has no ping, so on one connection silence looks like a slow
//! webhook. A second connection, the sentinel, tells them apart: if it does not answer while a new
//! connection does, the old connections are dead.

use std::{sync::Arc, time::Duration};

use anyhow::Context;
use bytes::Bytes;
use futures::stream;
use http::{Method, Request, Response, request::Parts};
use http_body_util::{BodyExt, StreamBody, combinators::UnsyncBoxBody};
use kube::{Client, Config, client::Body};
use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;
use tower::BoxError;

/// How often the sentinel is tried while no request is overdue.
const HEARTBEAT: Duration = Duration::from_secs(10);
/// A request with no answer for this long has the sentinel tried. The sentinel gets as long again.
const OVERDUE: Duration = Duration::from_secs(2);
/// How much later than a new connection the sentinel may answer, on a server that is merely slow.
const SENTINEL_GRACE: Duration = Duration::from_secs(1);
/// After this, later requests get new connections whatever the sentinel says: it may lead to another
/// API server than the one that has died.
const LONG_OVERDUE: Duration = Duration::from_secs(8);
/// No connection may carry nothing for longer. It bounds the lists and the watches.
pub const READ_DEADLINE: Duration = Duration::from_secs(50);
// What `docs/observability.md` promises: a request waits 5 s on silent connections, a watch under a minute.
const _: () = assert!(2 * OVERDUE.as_secs() + SENTINEL_GRACE.as_secs() <= 5 && READ_DEADLINE.as_secs() < 60);
const SILENT: &str = "its connections went silent, and have been replaced";

/// A client with connections of its own. One that `repeats` sends a request again after a 429, 503 or
/// 504, or silence. Any other repeats only a read, and only after silence.
pub async fn client(repeats: bool) -> anyhow::Result<Client> {
    let mut config =
        Config::infer().await.context("cannot find Kubernetes: set KUBECONFIG or run in a pod")?;
    let agent = concat!("headroom/", env!("CARGO_PKG_VERSION"));
    config.headers.push((http::header::USER_AGENT, http::HeaderValue::from_static(agent)));
    config.default_retry = repeats;
    (config.read_timeout, config.reset_reader_on_write) = (Some(READ_DEADLINE), true);

    let namespace = config.default_namespace.clone();
    let first = Generation::new(&config).context("cannot make a Kubernetes client")?;
    let connections = Arc::new(Connections { config, current: Mutex::new(first), overdue: Notify::new() });
    tokio::spawn(connections.clone().replace_when_silent());
    Ok(Client::new(tower::service_fn(move |request| connections.clone().send(request)), namespace))
}

struct Connections {
    config: Config,
    current: Mutex<Generation>,
    overdue: Notify,
}

/// The connections that were opened since the last silence.
#[derive(Clone)]
struct Generation {
    requests: Arc<Client>,
    sentinel: Client,
    /// Ends the requests and watches that are still on them.
    silent: CancellationToken,
}

impl Generation {
    fn new(config: &Config) -> kube::Result<Self> {
        let mut without_retries = config.clone();
        without_retries.default_retry = false;
        Ok(Self {
            requests: Arc::new(config.clone().try_into()?),
            sentinel: without_retries.try_into()?,
            silent: CancellationToken::new(),
        })
    }

    /// Any status will do. The body is read so that the connection is kept.
    async fn probe(&self) -> Result<(), BoxError> {
        let response = self.sentinel.send(Request::get("/version").body(Body::empty())?).await?;
        response.into_body().collect_bytes().await?;
        Ok(())
    }
}

impl Connections {
    async fn send(
        self: Arc<Self>,
        request: Request<Body>,
    ) -> Result<Response<UnsyncBoxBody<Bytes, BoxError>>, BoxError> {
        let (head, body) = request.into_parts();
        let body = body.collect_bytes().await?;
        let mut answer = self.send_once(&head, &body).await;
        if answer.is_none() && (head.method == Method::GET || self.config.default_retry) {
            answer = self.send_once(&head, &body).await;
        }
        let (response, silent) = answer.ok_or(SILENT)?;
        Ok(response?.map(|body| until_silent(body, silent)))
    }

    /// `None` if the connections were found silent meanwhile.
    async fn send_once(
        &self,
        head: &Parts,
        body: &Bytes,
    ) -> Option<(kube::Result<Response<Body>>, CancellationToken)> {
        let Generation { requests, silent, .. } = self.current.lock().clone();
        let raise_alarm = async {
            sleep(OVERDUE).await;
            self.overdue.notify_one();
            sleep(LONG_OVERDUE - OVERDUE).await;
            self.stop_using(&requests);
            std::future::pending().await
        };
        let response = tokio::select! {
            biased;
            response = requests.send(Request::from_parts(head.clone(), body.clone().into())) => Some(response),
            () = silent.cancelled() => None,
            never = raise_alarm => never,
        };
        response.map(|response| (response, silent))
    }

    fn stop_using(&self, requests: &Arc<Client>) {
        let mut current = self.current.lock();
        if Arc::ptr_eq(&current.requests, requests)
            && let Ok(fresh) = self.config.clone().try_into()
        {
            current.requests = Arc::new(fresh);
        }
    }

    async fn replace_when_silent(self: Arc<Self>) {
        loop {
            let old = self.current.lock().clone();
            tokio::select! {
                biased;
                _ = old.probe() => {}
                new = self.new_generation_that_answers() => {
                    tracing::warn!("the connections to the API server went silent, and are replaced");
                    *self.current.lock() = new;
                    old.silent.cancel();
                }
            }
            drop(old);
            timeout(HEARTBEAT, self.overdue.notified()).await.ok();
        }
    }

    async fn new_generation_that_answers(&self) -> Generation {
        loop {
            sleep(OVERDUE).await;
            if let Ok(new) = Generation::new(&self.config)
                && matches!(timeout(LONG_OVERDUE, new.probe()).await, Ok(Ok(())))
            {
                sleep(SENTINEL_GRACE).await;
                return new;
            }
        }
    }
}

fn until_silent(body: Body, silent: CancellationToken) -> UnsyncBoxBody<Bytes, BoxError> {
    let frames = stream::try_unfold((body, silent), |(mut body, silent)| async move {
        let frame = silent.run_until_cancelled(body.frame()).await.ok_or(SILENT)?.transpose()?;
        Ok::<_, BoxError>(frame.map(|frame| (frame, (body, silent))))
    });
    StreamBody::new(frames).boxed_unsync()
}
