//! The HTTPS port. It asks for no credentials, since API servers send none by default.

use std::{convert::Infallible, pin::pin, sync::Arc, time::Duration};

use bytes::Bytes;
use futures::StreamExt;
use http::{
    Method, Request, Response, StatusCode,
    header::{CONNECTION, CONTENT_TYPE},
};
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::{
    body::{Body, Incoming},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::{
    net::TcpListener,
    sync::Semaphore,
    time::{Instant, sleep, timeout},
};
use tokio_rustls::TlsAcceptor;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{Webhook, review::Review};
use crate::{kubernetes::for_a_caller, resize::reason::plain, telemetry, transport};

/// A review holds an object twice, and the API server takes none above 3 MiB.
const MOST_BYTES: usize = 7 << 20;
/// Reviews above this size are read one at a time, which bounds the memory that strangers can take.
const LARGE: u64 = 256 << 10;
static LARGE_REVIEWS: Semaphore = Semaphore::const_new(1);
const BODY_TIME: Duration = Duration::from_secs(10);
/// Longer than the 90 s after which the API server closes an idle connection, so that the two never race.
const IDLE_TIME: Duration = Duration::from_secs(120);
const CONNECTIONS_PER_ADDRESS: usize = 512;
/// How long the API server waits where it does not say, and the longest that it can.
const USUAL_TIMEOUT: Duration = Duration::from_secs(10);
const LONGEST_TIMEOUT: Duration = Duration::from_secs(30);
/// How long Kubernetes may go on sending reviews to a pod that it is stopping.
const LINGER: Duration = Duration::from_secs(5);

/// A review that gets no answer fails someone's deploy. So after `stop` this serves on for a while, and
/// closes each connection with its next answer, which sends the API server to another replica.
pub async fn serve(listener: TcpListener, tls: TlsAcceptor, webhook: Arc<Webhook>, stop: CancellationToken) {
    let left = async {
        stop.cancelled().await;
        sleep(LINGER).await;
    };
    let mut connections =
        pin!(transport::accept(listener, Some(tls), CONNECTIONS_PER_ADDRESS).take_until(left));
    let reviews = TaskTracker::new();
    while let Some(Ok(connection)) = connections.next().await {
        let (webhook, stop, reviews) = (webhook.clone(), stop.clone(), reviews.clone());
        let service =
            service_fn(move |request| reviews.track_future(respond(webhook.clone(), stop.clone(), request)));
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(IDLE_TIME);
        tokio::spawn(http.serve_connection(TokioIo::new(connection), service));
    }
    reviews.close();
    let _ = timeout(USUAL_TIMEOUT, reviews.wait()).await;
}

async fn respond(
    webhook: Arc<Webhook>,
    stop: CancellationToken,
    request: Request<Incoming>,
) -> Result<Response<Full<Bytes>>, Infallible> {
    let began = Instant::now();
    let (outcome, status, media_type, body) = match answer(&webhook, request).await {
        Ok((outcome, body)) => (outcome, StatusCode::OK, "application/json", body),
        Err((status, cause)) => ("malformed", status, "text/plain; charset=utf-8", plain(&cause) + "\n"),
    };
    telemetry::review_answered(outcome, began.elapsed());
    let mut response = Response::new(Full::from(body));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, http::HeaderValue::from_static(media_type));
    if stop.is_cancelled() {
        response.headers_mut().insert(CONNECTION, http::HeaderValue::from_static("close"));
    }
    Ok(response)
}

/// The outcome for metrics, and the AdmissionReview to send back.
async fn answer(
    webhook: &Webhook,
    request: Request<Incoming>,
) -> Result<(&'static str, String), (StatusCode, String)> {
    if request.method() != Method::POST {
        return Err((StatusCode::METHOD_NOT_ALLOWED, "send an AdmissionReview with POST".into()));
    }
    let mut parameters = request.uri().query().unwrap_or_default().split('&');
    let limit = parameters.find_map(|it| humantime::parse_duration(it.strip_prefix("timeout=")?).ok());
    // The rest of the API server's patience is for the answer to reach it.
    let deadline = Instant::now() + limit.unwrap_or(USUAL_TIMEOUT).min(LONGEST_TIMEOUT).mul_f32(0.6);

    let too_large =
        || (StatusCode::PAYLOAD_TOO_LARGE, format!("the review is larger than {MOST_BYTES} bytes"));
    let length = request.body().size_hint();
    if length.lower() > MOST_BYTES as u64 {
        return Err(too_large());
    }
    let read = async {
        let is_small = length.upper().is_some_and(|most| most <= LARGE);
        let turn = if is_small { None } else { LARGE_REVIEWS.acquire().await.ok() };
        (turn, Limited::new(request.into_body(), MOST_BYTES).collect().await)
    };
    let late =
        |_| (StatusCode::REQUEST_TIMEOUT, format!("the review did not arrive whole within {BODY_TIME:?}"));
    let (_turn, body) = timeout(BODY_TIME, read).await.map_err(late)?;
    let body = body.map_err(|error| match error.is::<LengthLimitError>() {
        true => too_large(),
        false => (StatusCode::BAD_REQUEST, format!("cannot read the review: {error}")),
    })?;
    let review = Review::parse(&body.to_bytes()).map_err(|cause| (StatusCode::BAD_REQUEST, cause))?;
    let answer = for_a_caller(webhook.admit(&review, deadline)).await;
    Ok((answer.outcome(), review.reply(answer).to_string()))
}
