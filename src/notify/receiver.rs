//! The webhook that an administrator has named. Its address may be its only credential, so no error
//! or log line holds it, nor an answer, which could repeat it.

use std::{error::Error, time::Duration};

use anyhow::{Context, Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use hmac::{Hmac, KeyInit, Mac};
use jiff::Timestamp;
use reqwest::{
    Client, Url,
    header::{CONTENT_TYPE, RETRY_AFTER},
    redirect,
};
use sha2::Sha256;

use super::{
    NotifyArgs,
    wording::{Format, Topic},
};
use crate::http_client;

const SHORTEST_KEY: usize = 16;

pub struct Receiver {
    client: Client,
    url: Url,
    key: Option<Hmac<Sha256>>,
    pub format: Format,
    /// Empty means all.
    pub topics: Vec<Topic>,
    pub installation: String,
    pub timeout: Duration,
}

pub struct Undelivered {
    pub cause: String,
    pub retry_after: Option<Duration>,
}

impl Receiver {
    /// `None` without an address.
    pub fn new(args: &NotifyArgs) -> Result<Option<Self>> {
        // A Secret that was made from a file ends in a newline, and templates say "not set" with "".
        let given =
            |text: &Option<String>| Some(text.as_ref()?.trim().to_owned()).filter(|it| !it.is_empty());
        let Some(url) = given(&args.notify_url) else { return Ok(None) };
        let url = Url::parse(&url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.context("--notify-url must be an http:// or https:// URL")?;
        let key = given(&args.notify_signing_key).as_deref().map(signing_key).transpose()?;
        ensure!(
            key.is_some() || args.notify_format == Format::Slack,
            "--notify-url needs --notify-signing-key, by which the receiver knows Headroom's requests"
        );
        // A redirect would take the news, and its signature, somewhere that no administrator chose.
        let client = http_client::builder(&url, "--notify-ca-file", args.notify_ca_file.as_deref())?
            .timeout(args.notify_timeout)
            .redirect(redirect::Policy::none());
        Ok(Some(Self {
            client: client.build().context("cannot set up the client for --notify-url")?,
            url,
            key,
            format: args.notify_format,
            topics: args.notify_types.clone(),
            installation: args.notify_installation.trim().to_owned(),
            timeout: args.notify_timeout,
        }))
    }

    /// The headers are those of the Standard Webhooks specification.
    pub async fn send(&self, id: &str, body: String) -> Result<(), Undelivered> {
        let now = Timestamp::now().as_second();
        let mut request = (self.client.post(self.url.clone()))
            .header(CONTENT_TYPE, "application/json")
            .header("webhook-id", id)
            .header("webhook-timestamp", now);
        if let Some(key) = &self.key {
            request = request.header("webhook-signature", signature(key, id, now, &body));
        }
        let answer = request
            .body(body)
            .send()
            .await
            .map_err(|error| Undelivered { cause: cause(&error), retry_after: None })?;
        if answer.status().is_success() {
            return Ok(());
        }
        let asked = answer.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        let redirect = if answer.status().is_redirection() { ", and no redirect is followed" } else { "" };
        Err(Undelivered {
            cause: format!("it answered {}{redirect}", answer.status()),
            retry_after: asked.map(Duration::from_secs),
        })
    }
}

/// The outer errors quote the URL. The innermost is the system's or rustls's, and at most names the host.
fn cause(error: &reqwest::Error) -> String {
    if error.is_timeout() {
        return "it did not answer in time".into();
    }
    let innermost = std::iter::successors(error.source(), |&error| error.source()).last();
    innermost.map_or_else(|| "the request failed".into(), ToString::to_string)
}

fn signing_key(text: &str) -> Result<Hmac<Sha256>> {
    let bytes = match text.strip_prefix("whsec_") {
        Some(encoded) => {
            BASE64_STANDARD.decode(encoded).ok().context("--notify-signing-key is not base64 after whsec_")?
        }
        None => text.into(),
    };
    ensure!(bytes.len() >= SHORTEST_KEY, "--notify-signing-key must have at least {SHORTEST_KEY} bytes");
    Hmac::new_from_slice(&bytes).ok().context("--notify-signing-key cannot be used")
}

fn signature(key: &Hmac<Sha256>, id: &str, time: i64, body: &str) -> String {
    let digest = key.clone().chain_update(format!("{id}.{time}.{body}")).finalize().into_bytes();
    format!("v1,{}", BASE64_STANDARD.encode(digest))
}
