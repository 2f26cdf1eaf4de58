//! Clients for the HTTP servers that an administrator names.

use std::{fs, path::Path};

use anyhow::{Context, Result, ensure};
use reqwest::{Certificate, Client, ClientBuilder, Url};

/// One that trusts the CAs of `ca_file`, which `flag` named, or else the system's.
pub fn builder(url: &Url, flag: &str, ca_file: Option<&Path>) -> Result<ClientBuilder> {
    let client = Client::builder().user_agent("headroom");
    let Some(path) = ca_file else {
        // A minimal image may have no system roots, and plain HTTP needs none.
        return Ok(if url.scheme() == "http" { client.tls_certs_only([]) } else { client });
    };
    let context = || format!("{flag} {}", path.display());
    let roots = Certificate::from_pem_bundle(&fs::read(path).with_context(context)?).with_context(context)?;
    ensure!(!roots.is_empty(), "{} holds no certificate", context());
    Ok(client.tls_certs_only(roots))
}
