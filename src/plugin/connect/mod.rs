//! Reaching the service: directly or through a port-forward, with TLS or without.
//!
//! Whoever receives a token can act as its owner, so one is sent only after the server's
//! certificate was verified against a CA that the user named or Headroom's namespace publishes.

mod forward;
mod kubeconfig;
mod tls;

use std::{env, fs, io, sync::Arc, time::Duration};

use http::{Uri, uri::Authority};
use hyper_util::rt::TokioIo;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
    time::timeout,
};
use tonic::transport::{Channel, Endpoint};

pub use self::kubeconfig::read as read_kubeconfig;
use self::{forward::Forward, kubeconfig::Credentials};
use super::{
    args::Target,
    failure::{Exit, Failure},
};

const DEFAULT_PORT: u16 = 50051;
/// Short of `--request-timeout`, so that a pod on a dead node leaves time to try another.
const DIAL_TIMEOUT: Duration = Duration::from_secs(12);
/// A quiet watch cannot otherwise be told from a dead tunnel.
const PING_INTERVAL: Duration = Duration::from_secs(15);

trait Pipe: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Pipe for T {}

pub struct Dialer {
    route: Route,
    /// A CA from the command line. A port-forward otherwise finds one in Kubernetes.
    ca: Option<Vec<u8>>,
    server_name: String,
    identity: Identity,
    /// Whether the last connection made has TLS.
    verified: bool,
}

#[derive(Clone)]
enum Route {
    Direct { host: String, port: u16 },
    Forward(Forward),
}

impl Route {
    /// Returns a connection and, if `want_ca`, the CA that Headroom's namespace publishes.
    async fn open(&mut self, want_ca: bool) -> Result<(Box<dyn Pipe>, Option<Vec<u8>>), Failure> {
        match self {
            Self::Direct { host, port } => {
                let failed = |error: io::Error| {
                    Failure::unreachable(format!("cannot connect to {host}:{port}"), &error)
                };
                let stream = TcpStream::connect((host.as_str(), *port)).await.map_err(failed)?;
                stream.set_nodelay(true).map_err(failed)?;
                Ok((Box::new(stream), None))
            }
            Self::Forward(forward) => {
                let (stream, ca) = forward.open(want_ca).await?;
                Ok((Box::new(stream), ca))
            }
        }
    }
}

enum Identity {
    Anonymous,
    Kubeconfig(Arc<Credentials>),
    /// `HEADROOM_TOKEN`, for a service that takes only tokens made for its own audience.
    Token(String),
}

/// Reads flags and kubeconfig, and returns the way to the service and the namespace to work in.
pub async fn prepare(target: &Target) -> Result<(Dialer, String), Failure> {
    let ca = target.certificate_authority.as_ref().map(|path| {
        fs::read(path)
            .map_err(|error| Failure::caused(Exit::Usage, format!("cannot read {}", path.display()), &error))
    });
    let ca = ca.transpose()?;
    let address = target.server.as_deref().map(|server| address(server, ca.is_some())).transpose()?;
    if address.is_some() && ca.is_none() && target.tls_server_name.is_some() {
        return Err(Failure::new(Exit::Usage, "--tls-server-name needs --certificate-authority"));
    }

    let plaintext = address.is_some() && ca.is_none();
    let config =
        if plaintext && target.namespace.is_some() { None } else { kubeconfig::load(target).await? };
    let namespace = target.namespace.as_ref().or(config.as_ref().map(|config| &config.default_namespace));
    let namespace = namespace.filter(|name| !name.is_empty()).map_or("default", String::as_str).to_owned();
    let credentials = match config {
        Some(config) if !plaintext => Some(Arc::new(Credentials::obtain(config).await?)),
        _ => None,
    };

    let (route, usual_name) = match (address, &credentials) {
        (Some((host, port)), _) => (Route::Direct { host: host.clone(), port }, host),
        (None, Some(credentials)) => {
            let forward = Forward::new(credentials.clone(), target);
            (Route::Forward(forward), format!("headroom.{}.svc", target.headroom_namespace))
        }
        (None, None) => {
            let message =
                "found no kubeconfig with a current context; pass --kubeconfig, --context or --server";
            return Err(Failure::new(Exit::Usage, message));
        }
    };
    let server_name = target.tls_server_name.clone().unwrap_or(usual_name);
    let identity = match env::var("HEADROOM_TOKEN") {
        Ok(token) if !token.trim().is_empty() => Identity::Token(token.trim().to_owned()),
        _ => credentials.map_or(Identity::Anonymous, Identity::Kubeconfig),
    };
    Ok((Dialer { route, ca, server_name, identity, verified: false }, namespace))
}

/// A client for Kubernetes itself, as the user.
pub async fn kubernetes(target: &Target) -> Result<kube::Client, Failure> {
    let config = kubeconfig::load(target).await?;
    let config =
        config.ok_or_else(|| Failure::new(Exit::Usage, "found no kubeconfig with a current context"))?;
    Credentials::obtain(config).await?.kubernetes().await
}

fn address(server: &str, has_ca: bool) -> Result<(String, u16), Failure> {
    let bad = |why: &str| Failure::new(Exit::Usage, format!("--server {server}: {why}"));
    let rest = match server.split_once("://") {
        Some(("https", _)) if !has_ca => return Err(bad("TLS needs --certificate-authority")),
        Some(("http", _)) if has_ca => return Err(bad("http:// contradicts --certificate-authority")),
        Some(("http" | "https", rest)) => rest.trim_end_matches('/'),
        _ => server,
    };
    let authority = rest.parse::<Authority>().ok().filter(|parsed| !parsed.host().is_empty());
    let authority = authority.ok_or_else(|| bad("expected HOST:PORT"))?;
    let port = match rest.strip_prefix(authority.host()) {
        Some("") => Some(DEFAULT_PORT),
        Some(_) => authority.port_u16(),
        None => None,
    };
    Ok((authority.host().trim_matches(['[', ']']).to_owned(), port.ok_or_else(|| bad("expected HOST:PORT"))?))
}

impl Dialer {
    /// Makes one connection. The channel does not reconnect: the next try may need another pod.
    pub async fn dial(&mut self) -> Result<Channel, Failure> {
        let pipe = timeout(DIAL_TIMEOUT, self.open()).await;
        let mut pipe =
            Some(pipe.map_err(|_| Failure::new(Exit::Unreachable, "connecting to Headroom timed out"))??);
        let connector = tower::service_fn(move |_: Uri| {
            std::future::ready(
                pipe.take().map(TokioIo::new).ok_or(io::Error::from(io::ErrorKind::ConnectionReset)),
            )
        });
        let scheme = if self.verified { "https" } else { "http" };
        // With "https" in the endpoint itself, tonic would add a second layer of TLS.
        let mut endpoint = Endpoint::from_static("http://headroom");
        if let Ok(origin) = format!("{scheme}://{}", self.server_name).parse() {
            endpoint = endpoint.origin(origin);
        }
        let connected =
            endpoint.http2_keep_alive_interval(PING_INTERVAL).connect_with_connector(connector).await;
        match connected {
            Ok(channel) => Ok(channel),
            Err(_) => Err(self.explain_hang_up().await),
        }
    }

    /// Why the other end closed a new connection. A TLS port does so to a client that speaks plaintext.
    pub async fn explain_hang_up(&self) -> Failure {
        let (place, remedy) = match &self.route {
            Route::Direct { host, port } => (
                format!("{host}:{port}"),
                "pass its CA with --certificate-authority, or leave out --server to port-forward",
            ),
            Route::Forward(_) => (
                "Headroom's pod".to_owned(),
                "its namespace has no ConfigMap headroom-ca, so pass its CA with --certificate-authority",
            ),
        };
        // On a copy, so that the probe does not change which pod is tried next.
        let mut route = self.route.clone();
        let probe = async { Some(tls::is_spoken_on(route.open(false).await.ok()?.0).await) };
        if !self.verified && timeout(DIAL_TIMEOUT, probe).await == Ok(Some(true)) {
            return Failure::new(Exit::Error, format!("{place} expects TLS; {remedy}"));
        }
        let causes = "Headroom may be restarting, or that is not its gRPC port";
        Failure::new(Exit::Unreachable, format!("{place} closed the connection without an answer; {causes}"))
    }

    async fn open(&mut self) -> Result<Box<dyn Pipe>, Failure> {
        self.verified = false;
        let (pipe, published_ca) = self.route.open(self.ca.is_none()).await?;
        let Some(ca) = self.ca.as_ref().or(published_ca.as_ref()) else { return Ok(pipe) };

        let credentials = match &self.identity {
            Identity::Kubeconfig(credentials) => Some(&**credentials),
            Identity::Anonymous | Identity::Token(_) => None,
        };
        let pipe = tls::handshake(pipe, kubeconfig::tls_config(ca, credentials)?, &self.server_name).await?;
        self.verified = true;
        Ok(Box::new(pipe))
    }

    /// Adds the token, if the last connection made was verified.
    pub async fn authorize<Q>(&self, request: &mut tonic::Request<Q>) -> Result<(), Failure> {
        let token = match &self.identity {
            Identity::Kubeconfig(credentials) if self.verified => credentials.token().await?,
            Identity::Token(token) if self.verified => Some(token.clone()),
            _ => None,
        };
        if let Some(token) = token {
            let mut value = tonic::metadata::AsciiMetadataValue::try_from(format!("Bearer {token}"))
                .map_err(|error| Failure::caused(Exit::Denied, "the token is not valid", &error))?;
            value.set_sensitive(true);
            request.metadata_mut().insert("authorization", value);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_a_host_and_a_port_whose_scheme_agrees_with_the_ca() {
        for (server, has_ca, host, port) in [
            ("localhost:9", false, "localhost", 9),
            ("http://127.0.0.1:9/", false, "127.0.0.1", 9),
            ("https://[::1]:9", true, "::1", 9),
            ("localhost", true, "localhost", DEFAULT_PORT),
        ] {
            assert_eq!(address(server, has_ca).unwrap(), (host.to_owned(), port));
        }
        for server in ["", ":9", "a:b", "a:99999", "a:9/path", "me@a:9", "ftp://a:9", "https://a:9"] {
            assert_eq!(address(server, false).unwrap_err().exit, Exit::Usage, "{server}");
        }
        assert_eq!(address("http://a:9", true).unwrap_err().exit, Exit::Usage);
    }
}
