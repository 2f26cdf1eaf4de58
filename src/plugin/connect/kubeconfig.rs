//! The user's kubeconfig, and the credentials in it.

use std::io;

use http::{Request, Response, header::AUTHORIZATION};
use kube::{
    Config,
    client::{ConfigExt, middleware::AuthLayer},
    config::{KubeConfigOptions, Kubeconfig, KubeconfigError},
};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use tower::{BoxError, Layer, ServiceExt};

use crate::plugin::{
    args::Target,
    failure::{Exit, Failure},
    screen::Screen,
    shell,
};

pub fn read(target: &Target) -> Result<Kubeconfig, KubeconfigError> {
    target.kubeconfig.as_ref().map_or_else(Kubeconfig::read, Kubeconfig::read_from)
}

/// `None` if there is no configuration. A broken one is an error: it may name another namespace.
pub async fn load(target: &Target) -> Result<Option<Config>, Failure> {
    let options = KubeConfigOptions { context: target.context.clone(), ..Default::default() };
    let loaded = match read(target) {
        Ok(file) => Config::from_custom_kubeconfig(file, &options).await,
        Err(error) => Err(error),
    };
    let absent = |error: &KubeconfigError| match error {
        KubeconfigError::FindPath | KubeconfigError::CurrentContextNotSet => true,
        KubeconfigError::LoadContext(name) => name.is_empty(),
        KubeconfigError::ReadConfig(cause, _) => cause.kind() == io::ErrorKind::NotFound,
        _ => false,
    };
    match loaded {
        Ok(config) => Ok(Some(config)),
        Err(error) if absent(&error) && target.kubeconfig.is_none() && target.context.is_none() => {
            Ok(Config::incluster().ok())
        }
        // The parser's message quotes the lines around the fault, which may hold a token.
        Err(KubeconfigError::Parse(_)) => Err(Failure::new(Exit::Usage, "the kubeconfig is not valid")
            .next("To see where:", [shell::kubectl(target, &["config", "view"])])),
        Err(error) => Err(Failure::caused(Exit::Usage, "cannot use the kubeconfig", &error)),
    }
}

pub struct Credentials {
    config: Config,
    /// Sets the header, and runs an exec plugin again when its token expires.
    layer: Option<AuthLayer>,
}

impl Credentials {
    /// May run an exec plugin, which may wait for a login, so no timeout covers this.
    pub async fn obtain(mut config: Config) -> Result<Self, Failure> {
        if let Some(other) = &config.auth_info.impersonate {
            let screen = Screen::stderr();
            let warning =
                format!("Warning: Headroom sees your own identity, not the impersonated {other:?}.");
            screen.say(&screen.wrap("", &warning));
        }
        let copy = config.clone();
        let layer = tokio::task::spawn_blocking(move || copy.auth_layer().map_err(BoxError::from)).await;
        let layer =
            layer.map_err(|error| no_credentials(&error))?.map_err(|error| no_credentials(&*error))?;
        if layer.is_some() {
            // kube would run the plugin again for each thing that it wants to know.
            config.auth_info.exec = None;
            config.auth_info.auth_provider = None;
        }
        // The plugin has its own retries, with a deadline.
        config.default_retry = false;
        Ok(Self { config, layer })
    }

    pub fn api_server(&self) -> &str {
        self.config.cluster_url.authority().map_or("", |authority| authority.as_str())
    }

    /// The bearer token, if the kubeconfig has one. A password is never passed on.
    pub async fn token(&self) -> Result<Option<String>, Failure> {
        let Some(layer) = &self.layer else { return Ok(None) };
        // kube reveals a token only by putting it on a request.
        let echo = tower::service_fn(async |request: Request<String>| {
            Ok::<_, BoxError>(Response::new(request.headers().get(AUTHORIZATION).cloned()))
        });
        let answer = layer.layer(echo).oneshot(Request::new(String::new())).await;
        let header = answer.map_err(|error| no_credentials(&*error))?.into_body();
        Ok(header.and_then(|value| Some(value.to_str().ok()?.strip_prefix("Bearer ")?.to_owned())))
    }

    pub async fn kubernetes(&self) -> Result<kube::Client, Failure> {
        let mut config = self.config.clone();
        config.auth_info.token = self.token().await?.map(Into::into);
        config.try_into().map_err(|error| Failure::caused(Exit::Usage, "cannot use the kubeconfig", &error))
    }
}

fn no_credentials(cause: &dyn std::error::Error) -> Failure {
    Failure::caused(Exit::Denied, "cannot get the kubeconfig's credentials", cause)
}

/// Trusts `ca` alone, and presents the kubeconfig's client certificate if it has one.
pub fn tls_config(ca: &[u8], credentials: Option<&Credentials>) -> Result<rustls::ClientConfig, Failure> {
    let roots = CertificateDer::pem_slice_iter(ca).map(|root| root.map(|root| root.to_vec()));
    let roots = roots.collect::<Result<Vec<_>, _>>().ok().filter(|roots| !roots.is_empty());
    let roots = roots.ok_or_else(|| Failure::new(Exit::Error, "Headroom's CA is not a PEM certificate"))?;

    // A fresh configuration, so that insecure-skip-tls-verify and the API server's CA do not carry over.
    let mut config = Config::new(http::Uri::default());
    config.root_cert = Some(roots);
    config.auth_info =
        credentials.map(|credentials| credentials.config.auth_info.clone()).unwrap_or_default();
    let mut tls = config
        .rustls_client_config()
        .map_err(|error| Failure::caused(Exit::Error, "cannot set up TLS", &error))?;
    tls.alpn_protocols = vec![b"h2".to_vec()];
    Ok(tls)
}
