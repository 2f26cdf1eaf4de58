//! The proxies for Kubernetes and EC2. They speak plain HTTP to the service and pass its credentials on.

use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use bytes::{Bytes, BytesMut};
use http::{Method, Request, Response, header, request::Parts};
use http_body_util::{BodyExt, Full, StreamBody, combinators::UnsyncBoxBody};
use hyper::body::{Frame, Incoming};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::{io::DuplexStream, sync::watch};

use super::{
    Load,
    gate::{Gate, System, Verdict, Write},
};
use crate::{ControlPlane, ec2::Ec2, kubernetes::text};

type Body = UnsyncBoxBody<Bytes, anyhow::Error>;
type InPlace = Box<dyn Fn(&str) -> Option<(u16, Value)> + Send>;

#[derive(Clone, Copy, Default)]
pub(super) struct Watches {
    pub delayed: bool,
    pub cuts: u32,
    pub expiries: u32,
    pub silences: u32,
}

pub(super) struct Upstream {
    system: System,
    url: String,
    client: reqwest::Client,
    gate: Arc<Gate>,
    pub load: Arc<Load>,
    pub in_place: Mutex<Option<InPlace>>,
    watches: Option<watch::Receiver<Watches>>,
}

impl Upstream {
    pub fn kubernetes(plane: &ControlPlane, gate: Arc<Gate>, watches: watch::Receiver<Watches>) -> Arc<Self> {
        let authority = reqwest::Certificate::from_pem(plane.authority.pem().as_bytes());
        let client = client(Some(authority.expect("the sandbox's own certificate")));
        Arc::new(Self {
            system: System::Kubernetes,
            url: plane.url(),
            client,
            gate,
            load: Arc::default(),
            in_place: Mutex::default(),
            watches: Some(watches),
        })
    }

    pub fn ec2(ec2: &Ec2, gate: Arc<Gate>) -> Arc<Self> {
        Arc::new(Self {
            system: System::Ec2,
            url: ec2.url(),
            client: client(None),
            gate,
            load: Arc::default(),
            in_place: Mutex::default(),
            watches: None,
        })
    }

    /// An error from a request closes the connection without a reply.
    pub async fn serve(self: Arc<Self>, client: DuplexStream) {
        // In a task of its own, a request outlives its sender, as one on a slow network does.
        let service = hyper::service::service_fn(move |request| {
            let answer = tokio::spawn(self.clone().answer(request));
            async { answer.await? }
        });
        let _ =
            hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(client), service).await;
    }

    async fn answer(self: Arc<Self>, request: Request<Incoming>) -> Result<Response<Body>> {
        let (head, body) = request.into_parts();
        let body = body.collect().await?.to_bytes();
        let line = format!("{} {}", head.method, head.uri);
        if let Some((code, body)) = self.in_place.lock().as_ref().and_then(|answer| answer(&line)) {
            return Ok(Response::builder().status(code).body(whole(body.to_string()))?);
        }
        let _in_flight =
            match (!is_watch(&head) && !is_heartbeat(&head)).then(|| self.load.admit()).transpose() {
                Ok(in_flight) => in_flight,
                Err(seconds) => {
                    let response = Response::builder().status(429).header(header::RETRY_AFTER, seconds);
                    return Ok(response.body(whole(status(429, "TooManyRequests").to_string()))?);
                }
            };
        let write =
            if self.system == System::Ec2 { ec2_write(&body) } else { kubernetes_write(&head, &body) };
        let Some(write) = write else { return self.forward(head, body).await };
        match self.gate.admit(write).await {
            Verdict::Discard => bail!("the request was lost"),
            Verdict::Fail => Ok(Response::builder().status(500).body(whole(internal_error(self.system)))?),
            Verdict::Deliver(passage) => {
                let answer = self.forward(head, body).await;
                let applied = answer.as_ref().is_ok_and(|answer| answer.status().is_success());
                ensure!(passage.answered(applied).await, "the reply was lost");
                answer
            }
        }
    }

    async fn forward(&self, mut head: Parts, body: Bytes) -> Result<Response<Body>> {
        let watches = self.watches.clone().filter(|_| is_watch(&head)).map(|watches| {
            let opened = *watches.borrow();
            (watches, opened)
        });
        head.headers.remove(header::HOST);
        let request = self.client.request(head.method, format!("{}{}", self.url, head.uri));
        let answer = request.headers(head.headers).body(body).send().await?;
        let mut response = Response::builder().status(answer.status());
        if let Some(media_type) = answer.headers().get(header::CONTENT_TYPE) {
            response = response.header(header::CONTENT_TYPE, media_type);
        }
        Ok(response.body(match watches {
            Some((watches, opened)) => Watch { answer, watches, opened, buffer: BytesMut::new() }.into_body(),
            None => whole(answer.bytes().await?),
        })?)
    }
}

fn is_watch(head: &Parts) -> bool {
    head.uri.query().is_some_and(|query| query.contains("watch=true"))
}

/// The service's stand-in for a ping, by which it finds that its connections have gone silent.
fn is_heartbeat(head: &Parts) -> bool {
    head.uri.path() == "/version"
}

fn client(authority: Option<reqwest::Certificate>) -> reqwest::Client {
    let builder = reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
    builder.tls_certs_only(authority).build().expect("building an HTTP client")
}

fn whole(bytes: impl Into<Bytes>) -> Body {
    Full::new(bytes.into()).map_err(|never| match never {}).boxed_unsync()
}

fn status(code: u16, reason: &str) -> Value {
    let message = "injected by the test's proxy";
    json!({"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": code, "reason": reason, "message": message})
}

fn internal_error(system: System) -> String {
    if system == System::Kubernetes {
        return status(500, "InternalError").to_string();
    }
    "<Response><Errors><Error><Code>InternalError</Code><Message>injected by the test's proxy</Message></Error></Errors></Response>".into()
}

fn kubernetes_write(head: &Parts, body: &[u8]) -> Option<Write> {
    let verb = match head.method {
        Method::POST => "create",
        Method::PUT => "update",
        Method::PATCH => "patch",
        Method::DELETE => "delete",
        _ => return None,
    };
    if head.uri.query().is_some_and(|query| query.contains("dryRun=All")) {
        return None;
    }
    let body: Value = serde_json::from_slice(body).unwrap_or_default();
    let path: Vec<_> = head.uri.path().split('/').skip(1).collect();
    let object = match path.get(if path[0] == "api" { 2.. } else { 3.. })? {
        ["namespaces", _, "events"] => format!("events/{}", text(&body["reason"])),
        ["namespaces", _, resource] | [resource] => format!("{resource}/{}", text(&body["metadata"]["name"])),
        ["namespaces", _, rest @ ..] | rest => rest.join("/"),
    };
    Some(Write::new(System::Kubernetes, verb, &object, body))
}

fn ec2_write(body: &[u8]) -> Option<Write> {
    let form = String::from_utf8_lossy(body);
    let form: Value = form.split('&').filter_map(|pair| pair.split_once('=')).collect();
    let action = text(&form["Action"]);
    (!action.starts_with("Describe") && form["DryRun"] != "true")
        .then(|| Write::new(System::Ec2, action, text(&form["VolumeId"]), form.clone()))
}

struct Watch {
    answer: reqwest::Response,
    watches: watch::Receiver<Watches>,
    opened: Watches,
    buffer: BytesMut,
}

impl Watch {
    fn into_body(self) -> Body {
        let frames = futures::stream::try_unfold(Some(self), |watch: Option<Self>| async {
            let Some(mut watch) = watch else { return Ok(None) };
            let (bytes, goes_on) = watch.next().await?;
            anyhow::Ok(Some((Frame::data(bytes), goes_on.then_some(watch))))
        });
        StreamBody::new(frames).boxed_unsync()
    }

    /// Whole events only, so that one of the proxy's own can follow any of them.
    async fn next(&mut self) -> Result<(Bytes, bool)> {
        loop {
            let now = *self.watches.borrow_and_update();
            if now.silences != self.opened.silences {
                std::future::pending::<()>().await;
            }
            ensure!(now.cuts == self.opened.cuts, "the watch was cut");
            if now.expiries != self.opened.expiries {
                let event = json!({"type": "ERROR", "object": status(410, "Expired")});
                return Ok((format!("{event}\n").into(), false));
            }
            if let Some(end) = self.buffer.iter().rposition(|&byte| byte == b'\n').filter(|_| !now.delayed) {
                return Ok((self.buffer.split_to(end + 1).freeze(), true));
            }
            tokio::select! {
                changed = self.watches.changed() => changed?,
                chunk = self.answer.chunk(), if !now.delayed => match chunk? {
                    Some(chunk) => self.buffer.extend(chunk),
                    None => return Ok((self.buffer.split().freeze(), false)),
                },
            }
        }
    }
}
