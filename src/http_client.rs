//! Clients for the HTTP servers that an administrator names.

use std::{fs, path::Path};

use anyhow::{Context, Result, anyhow, ensure};
use reqwest::{Certificate, Client, ClientBuilder, Response, Url};

/// One that trusts the CAs of `ca_file`, which `flag` named, or else the system's.
pub fn builder(url: &Url, flag: &str, ca_file: Option<&Path>) -> Result<ClientBuilder> {
    let client = Client::builder().user_agent("headroom");
    let Some(path) = ca_file else {
        // A minimal image may have no system roots, and plain HTTP needs none.
        return Ok(if url.scheme() == "http" { client.tls_certs_only([]) } else { client });
    };
    Ok(client.tls_certs_only(certificates(flag, path)?))
}

pub fn certificates(flag: &str, path: &Path) -> Result<Vec<Certificate>> {
    let context = || format!("{flag} {}", path.display());
    let roots = Certificate::from_pem_bundle(&fs::read(path).with_context(context)?).with_context(context)?;
    ensure!(!roots.is_empty(), "{} holds no certificate", context());
    Ok(roots)
}

/// A wrong address or a broken server must not exhaust the memory.
pub async fn body(mut response: Response, largest: usize, on_timeout: &str) -> Result<Vec<u8>> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(|error| root_cause(error, on_timeout))? {
        ensure!(body.len() + chunk.len() <= largest, "its answer is larger than {largest} bytes");
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

/// Leaves out the URL, which may hold a password.
pub fn root_cause(error: reqwest::Error, on_timeout: &str) -> anyhow::Error {
    match error.is_timeout() {
        true => anyhow!("{on_timeout}"),
        false => anyhow!("{}", anyhow::Error::new(error.without_url()).root_cause()),
    }
}
