//! One HTTP call to the API server, bounded in time and in number.

use std::time::Duration;

use http::{
    Method, Response, StatusCode,
    header::{ACCEPT, CONTENT_TYPE, RETRY_AFTER},
};
use http_body_util::BodyExt;
use kube::{api::ApiResource, client::Body};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::{
    sync::Semaphore,
    time::{Instant, sleep_until},
};

use crate::telemetry::{self, Outcome, System};

pub const DEADLINE: Duration = Duration::from_secs(15);
/// One wrong header must not stop a replica for hours.
const LONGEST_PAUSE: u64 = 300;
const WHOLE_OBJECTS: &str = "application/json";
const ONLY_METADATA: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("{message}")]
    Status { code: u16, message: String },
    #[error("{0}")]
    Unreachable(String),
}

impl Error {
    pub fn has_code(&self, wanted: u16) -> bool {
        matches!(self, Self::Status { code, .. } if *code == wanted)
    }

    /// Whether the API server gave a no, as opposed to failing to answer.
    pub fn is_definite(&self) -> bool {
        matches!(self, Self::Status { code: 400 | 402..=407 | 409..=428, .. })
    }
}

pub struct Api {
    /// Repeats nothing by itself: a write that met a 503 or 504 may have happened, and its plan must know.
    client: kube::Client,
    /// After a 429, nothing is sent before this.
    paused_until: Mutex<Instant>,
    /// A moving average over the calls that were answered.
    round_trip: Mutex<Duration>,
    permits: Semaphore,
    /// Half as many, and taken first on a caller's behalf, so that callers cannot crowd out the workers.
    callers_share: Semaphore,
}

tokio::task_local! {
    static FOR_A_CALLER: ();
}

/// Counts the requests that `work` makes against the callers' share.
pub fn for_a_caller<F: Future>(work: F) -> impl Future<Output = F::Output> {
    FOR_A_CALLER.scope((), work)
}

pub fn is_for_a_caller() -> bool {
    FOR_A_CALLER.try_get().is_ok()
}

pub struct Call {
    /// For metrics.
    pub verb: &'static str,
    pub method: Method,
    pub path: String,
    pub body: Option<(&'static str, Value)>,
    pub deadline: Duration,
}

/// What waits when a call is answered with 429.
#[derive(Clone, Copy)]
enum Throttles {
    EveryCall,
    OnlyItself,
}

/// The path of a collection. `namespace` is empty for a kind that has none.
pub fn collection(kind: &ApiResource, namespace: &str) -> String {
    let root = if kind.group.is_empty() { "api" } else { "apis" };
    let scope = if namespace.is_empty() { String::new() } else { format!("/namespaces/{namespace}") };
    format!("/{root}/{}{scope}/{}", kind.api_version, kind.plural)
}

impl Api {
    pub fn new(client: kube::Client, concurrency: usize) -> Self {
        Self {
            client,
            paused_until: Mutex::new(Instant::now()),
            round_trip: Mutex::default(),
            permits: Semaphore::new(concurrency),
            callers_share: Semaphore::new(concurrency.div_ceil(2)),
        }
    }

    pub async fn call(&self, call: Call) -> Result<Value, Error> {
        self.exchange(call, WHOLE_OBJECTS, Throttles::EveryCall).await
    }

    /// For a call that can have a rate limit of its own, as an Event can, and must hold up no other.
    pub async fn call_aside(&self, call: Call) -> Result<Value, Error> {
        self.exchange(call, WHOLE_OBJECTS, Throttles::OnlyItself).await
    }

    async fn exchange(&self, call: Call, accept: &str, throttles: Throttles) -> Result<Value, Error> {
        let (verb, deadline, started) = (call.verb, call.deadline, Instant::now());
        let late = |_| {
            Error::Unreachable(match self.pause() {
                Some(_) => "the API server is overloaded, and has asked for a pause (429)".into(),
                None => format!("the API server did not answer within {deadline:.1?}"),
            })
        };
        let answer =
            tokio::time::timeout(deadline, self.send(call, accept, throttles)).await.map_err(late).flatten();
        let outcome = match &answer {
            Ok(_) => Outcome::Ok,
            Err(error) if error.is_definite() => Outcome::Refused,
            Err(_) => Outcome::Unknown,
        };
        let took = started.elapsed();
        telemetry::outside_call(System::Kubernetes, verb, outcome, took);
        if outcome == Outcome::Ok {
            let mut average = self.round_trip.lock();
            *average = (*average * 15 + took) / 16;
        }
        answer
    }

    pub fn round_trip(&self) -> Duration {
        *self.round_trip.lock()
    }

    async fn send(&self, call: Call, accept: &str, throttles: Throttles) -> Result<Value, Error> {
        let _share = match is_for_a_caller() {
            true => Some(self.callers_share.acquire().await.map_err(unreachable)?),
            false => None,
        };
        let (response, _permit) = loop {
            let permit = self.permits.acquire().await.map_err(unreachable)?;
            while let Some(until) = self.pause() {
                sleep_until(until).await;
            }
            let response = self.send_once(&call, accept).await?;
            if response.status() != StatusCode::TOO_MANY_REQUESTS {
                break (response, permit);
            }
            let asked =
                response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
            let until = Instant::now() + Duration::from_secs(asked.unwrap_or(1).clamp(1, LONGEST_PAUSE));
            match throttles {
                Throttles::EveryCall => {
                    let mut paused_until = self.paused_until.lock();
                    *paused_until = until.max(*paused_until);
                }
                Throttles::OnlyItself => {
                    drop(permit);
                    sleep_until(until).await;
                }
            }
        };
        let status = response.status();
        let bytes = response.into_body().collect().await.map_err(unreachable)?.to_bytes();
        // Parsed here because the client logs a body that it cannot parse, and bodies can hold secrets.
        let body = serde_json::from_slice::<Value>(&bytes);
        if status.is_success() {
            return body.map_err(unreachable);
        }
        let message = body.ok().and_then(|body| body["message"].as_str().map(String::from));
        Err(Error::Status { code: status.as_u16(), message: message.unwrap_or_else(|| status.to_string()) })
    }

    fn pause(&self) -> Option<Instant> {
        Some(*self.paused_until.lock()).filter(|&until| until > Instant::now())
    }

    async fn send_once(&self, call: &Call, accept: &str) -> Result<Response<Body>, Error> {
        let request = http::Request::builder().method(&call.method).uri(&call.path).header(ACCEPT, accept);
        let request = match &call.body {
            Some((media_type, body)) => {
                request.header(CONTENT_TYPE, *media_type).body(body.to_string().into_bytes().into())
            }
            None => request.body(Body::empty()),
        };
        self.client.send(request.map_err(unreachable)?).await.map_err(unreachable)
    }

    pub async fn get(&self, path: &str) -> Result<Value, Error> {
        // Told apart in metrics, since these go on while nothing is happening.
        let is_discovery = path.starts_with("/apis") && path.matches('/').count() <= 3;
        let verb = if is_discovery { "discover" } else { "get" };
        self.call(Call { verb, method: Method::GET, path: path.into(), body: None, deadline: DEADLINE }).await
    }

    pub async fn find(&self, path: &str) -> Result<Option<Value>, Error> {
        match self.get(path).await {
            Err(error) if error.has_code(404) => Ok(None),
            other => other.map(Some),
        }
    }

    /// Hands over a collection page by page, so that a large one is never in memory whole.
    pub async fn list(
        &self,
        kind: &ApiResource,
        namespace: &str,
        selector: &str,
        each: impl FnMut(Value),
    ) -> Result<(), Error> {
        self.pages(&collection(kind, namespace), selector, WHOLE_OBJECTS, each).await
    }

    /// The names in a collection whose objects are too large to fetch for that.
    pub async fn names(&self, path: &str) -> Result<Vec<String>, Error> {
        let mut names = Vec::new();
        let each = |item: Value| names.extend(item["metadata"]["name"].as_str().map(String::from));
        self.pages(path, "", ONLY_METADATA, each).await?;
        Ok(names)
    }

    async fn pages(
        &self,
        path: &str,
        selector: &str,
        accept: &str,
        mut each: impl FnMut(Value),
    ) -> Result<(), Error> {
        let mut params = kube::api::ListParams::default().limit(500).labels(selector);
        loop {
            let path = kube::core::Request::new(path).list(&params).map_err(unreachable)?.uri().to_string();
            let call = Call { verb: "list", method: Method::GET, path, body: None, deadline: DEADLINE };
            let mut page = self.exchange(call, accept, Throttles::EveryCall).await?;
            if let Some(Value::Array(items)) = page.get_mut("items").map(Value::take) {
                items.into_iter().for_each(&mut each);
            }
            match page["metadata"]["continue"].as_str() {
                Some(token) if !token.is_empty() => params = params.continue_token(token),
                _ => return Ok(()),
            }
        }
    }
}

fn unreachable(error: impl std::error::Error + Send + Sync + 'static) -> Error {
    Error::Unreachable(format!("the API server cannot be reached: {:#}", anyhow::Error::new(error)))
}
