//! A stand-in for whoever receives Headroom's notifications.

use std::sync::Arc;

use axum::{Router, response::IntoResponse};
use base64::{Engine, prelude::BASE64_STANDARD};
use hmac::{Hmac, KeyInit, Mac};
use http::{HeaderMap, StatusCode, Uri};
use parking_lot::Mutex;
use sandbox::{Port, ServiceBuilder, eventually};
use serde_json::Value;
use tokio::net::TcpListener;

/// The secret part of the address.
pub const TOKEN: &str = "T0-B0-only-for-administrators";
pub const KEY: &str = "twenty-four bytes of key";

#[derive(Clone, Copy)]
pub enum Answer {
    Status(u16),
    Never,
}

#[derive(Clone, Debug)]
pub struct Received {
    pub path: String,
    pub headers: HeaderMap,
    pub text: String,
    pub body: Value,
}

pub struct Inbox {
    port: Port,
    state: Arc<Mutex<(Answer, Vec<Received>)>>,
}

impl Inbox {
    pub async fn start(answer: Answer) -> Self {
        let (port, state) = (Port::reserve(), Arc::new(Mutex::new((answer, Vec::new()))));
        let shared = state.clone();
        let receive = move |uri: Uri, headers: HeaderMap, text: String| async move {
            let body = serde_json::from_str(&text).unwrap_or_default();
            let answer = {
                let mut state = shared.lock();
                state.1.push(Received { path: uri.path().into(), headers, text, body });
                state.0
            };
            let Answer::Status(status) = answer else { return std::future::pending().await };
            // Like many servers, it repeats the address in what it answers.
            let patience = if status == 429 { "540" } else { "0" };
            let headers = [("location", format!("/moved{uri}")), ("retry-after", patience.into())];
            (StatusCode::from_u16(status).unwrap(), headers, format!("at {uri}")).into_response()
        };
        let listener = TcpListener::bind(port.address()).await.unwrap();
        tokio::spawn(axum::serve(listener, Router::new().fallback(receive)).into_future());
        Self { port, state }
    }

    pub fn url(&self) -> String {
        format!("http://{}/services/{TOKEN}", self.port)
    }

    /// With the line ends that a Secret gets from files.
    pub fn told_by(&self, service: ServiceBuilder) -> ServiceBuilder {
        service
            .env("HEADROOM_NOTIFY_URL", self.url() + "\n")
            .env("HEADROOM_NOTIFY_SIGNING_KEY", format!("whsec_{}\n", BASE64_STANDARD.encode(KEY)))
    }

    pub fn answer(&self, answer: Answer) {
        self.state.lock().0 = answer;
    }

    pub fn all(&self) -> Vec<Received> {
        self.state.lock().1.clone()
    }

    /// Waits for the request with this place, counted from 0.
    pub async fn request(&self, place: usize) -> Received {
        eventually("a request", || async { self.all().get(place).cloned() }).await
    }

    pub async fn of_type(&self, wanted: &str) -> Received {
        eventually(wanted, || async { self.all().into_iter().find(|it| it.body["type"] == wanted) }).await
    }
}

impl Received {
    pub fn header(&self, name: &str) -> &str {
        self.headers[name].to_str().unwrap()
    }

    /// As a receiver that follows the Standard Webhooks specification checks it.
    pub fn is_signed_with(&self, key: &str) -> bool {
        let (id, time) = (self.header("webhook-id"), self.header("webhook-timestamp"));
        let given = BASE64_STANDARD.decode(self.header("webhook-signature").strip_prefix("v1,").unwrap());
        let mac = Hmac::<sha2::Sha256>::new_from_slice(key.as_bytes()).unwrap();
        mac.chain_update(format!("{id}.{time}.{}", self.text)).verify_slice(&given.unwrap()).is_ok()
    }
}
