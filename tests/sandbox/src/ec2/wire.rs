//! EC2's query protocol: form parameters in, XML out.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Result, bail};
use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use super::account::{Account, Refusal, Reply};
use super::volume::{Modification, Shape, Stage};

pub fn serve(account: Arc<Mutex<Account>>, stop: CancellationToken) -> Result<SocketAddr> {
    let listener = std::net::TcpListener::bind("127.0.0.1:0")?;
    listener.set_nonblocking(true)?;
    let address = listener.local_addr()?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    std::thread::spawn(move || {
        runtime.block_on(stop.run_until_cancelled(async {
            let listener = TcpListener::from_std(listener).expect("the runtime takes the listener");
            while let Ok((stream, _)) = listener.accept().await {
                let account = Arc::clone(&account);
                let service = service_fn(move |request| respond(Arc::clone(&account), request));
                tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
            }
        }))
    });
    Ok(address)
}

/// An error closes the connection without a reply.
async fn respond(account: Arc<Mutex<Account>>, request: Request<Incoming>) -> Result<Response<Full<Bytes>>> {
    let signed = request.headers().contains_key("authorization");
    let form = request.into_body().collect().await?.to_bytes();
    let mut url = reqwest::Url::parse("form:")?;
    url.set_query(Some(str::from_utf8(&form)?));
    let parameters = Parameters(url.query_pairs().into_owned().collect());
    let reply = if signed {
        account.lock().answer(&parameters)
    } else {
        Reply::Send(Err(Refusal::new(401, "AuthFailure", "The request is not signed")))
    };
    let (status, body) = match reply {
        Reply::Cut => bail!("the reply is lost"),
        Reply::Hang => std::future::pending().await,
        Reply::Send(Ok(body)) => {
            (200, element(&format!("{}Response", parameters.get("Action").unwrap_or_default()), body))
        }
        Reply::Send(Err(Refusal { status, code, message })) => {
            let message = message.replace('&', "&amp;").replace('<', "&lt;");
            let error = element("Error", element("Code", code) + &element("Message", message));
            (status, element("Response", element("Errors", error)))
        }
    };
    Ok(Response::builder().status(status).header("content-type", "text/xml").body(body.into())?)
}

pub struct Parameters(BTreeMap<String, String>);

impl Parameters {
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub fn number(&self, name: &str) -> Result<Option<u32>, Refusal> {
        let invalid = |_| Refusal::new(400, "InvalidParameterValue", &format!("Invalid value for {name}"));
        self.get(name).map(str::parse).transpose().map_err(invalid)
    }

    /// `name` itself, then `name.1`, `name.2` and so on.
    pub fn list(&self, name: &str) -> Vec<&str> {
        self.get(name).into_iter().chain((1..).map_while(|n| self.get(&format!("{name}.{n}")))).collect()
    }
}

pub fn element(name: &str, content: impl Display) -> String {
    format!("<{name}>{content}</{name}>")
}

fn shape(names: [&str; 4], shape: &Shape) -> String {
    let [volume_type, size, iops, throughput] = names;
    let optional = |name, value: Option<u32>| value.map(|value| element(name, value)).unwrap_or_default();
    element(volume_type, &shape.volume_type)
        + &element(size, shape.gib)
        + &optional(iops, shape.iops)
        + &optional(throughput, shape.throughput)
}

pub fn volume(id: &str, described: &Shape, multi_attach: bool) -> String {
    element("volumeId", id)
        + &element("status", "in-use")
        + &element("multiAttachEnabled", multi_attach)
        + &shape(["volumeType", "size", "iops", "throughput"], described)
}

pub fn tags(iops_per_gib: Option<u32>) -> String {
    let tag = |key: &str, value: &str| {
        element("item", element("key", format!("ebs.csi.aws.com/{key}")) + &element("value", value))
    };
    let ratio =
        |ratio: u32| tag("IOPSPerGb", &ratio.to_string()) + &tag("AllowAutoIOPSIncreaseOnModify", "true");
    element("tagSet", tag("cluster", "true") + &iops_per_gib.map(ratio).unwrap_or_default())
}

pub fn modification(id: &str, modification: &Modification, at: Timestamp) -> String {
    let Modification { original, target, start_time, .. } = modification;
    let (state, progress, message) = match modification.stage(at) {
        Stage::Modifying => ("modifying", 0, ""),
        Stage::Optimizing => ("optimizing", 42, ""),
        Stage::Completed => ("completed", 100, ""),
        Stage::Failed => ("failed", 0, "A transient fault ended the modification"),
    };
    element("volumeId", id)
        + &element("modificationState", state)
        + &element("statusMessage", message)
        + &element("progress", progress)
        // AWS gives whole seconds, so two modifications can share a start time.
        + &element("startTime", start_time.strftime("%Y-%m-%dT%H:%M:%S.000Z"))
        + &shape(["originalVolumeType", "originalSize", "originalIops", "originalThroughput"], original)
        + &shape(["targetVolumeType", "targetSize", "targetIops", "targetThroughput"], target)
}
