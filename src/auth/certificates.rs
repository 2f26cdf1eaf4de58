//! Client certificates: who may sign them, and which user one names.

use std::{convert::Infallible, path::PathBuf, str::FromStr, sync::Arc, time::Duration};

use anyhow::Context;
use k8s_openapi::api::core::v1::ConfigMap;
use parking_lot::RwLock;
use rustls::{
    CertificateError, RootCertStore,
    pki_types::{CertificateDer, UnixTime, pem::PemObject},
    server::{WebPkiClientVerifier, danger::ClientCertVerifier},
};

use super::{denial::Denial, identity::User};

const PUBLISHED_IN: (&str, &str, &str) =
    ("kube-system", "extension-apiserver-authentication", "client-ca-file");
const SOON: Duration = Duration::from_secs(2);
const SELDOM: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ClientCa {
    None,
    Kubernetes,
    File(PathBuf),
}

impl FromStr for ClientCa {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        Ok(match text {
            "none" => Self::None,
            "kubernetes" => Self::Kubernetes,
            path => Self::File(path.into()),
        })
    }
}

impl ClientCa {
    /// `None` where there is no authority: some Kubernetes services take no client certificates.
    async fn read(&self, client: &kube::Client) -> anyhow::Result<Option<Arc<dyn ClientCertVerifier>>> {
        let (namespace, name, key) = PUBLISHED_IN;
        let (pem, source) = match self {
            Self::None => return Ok(None),
            Self::File(path) => {
                let source = format!("--client-ca {}", path.display());
                (
                    tokio::fs::read_to_string(path).await.with_context(|| format!("cannot read {source}"))?,
                    source,
                )
            }
            Self::Kubernetes => {
                let source = format!("ConfigMap {namespace}/{name}");
                let maps = kube::Api::<ConfigMap>::namespaced(client.clone(), namespace);
                let read = async { anyhow::Ok(tokio::time::timeout(SELDOM / 6, maps.get(name)).await??) };
                let map = read.await.with_context(|| format!("cannot read {source}"))?;
                let Some(pem) = map.data.and_then(|mut data| data.remove(key)) else { return Ok(None) };
                (pem, source)
            }
        };
        verifier(&pem).map(Some).with_context(|| format!("{source} holds no usable certificate"))
    }
}

fn verifier(pem: &str) -> anyhow::Result<Arc<dyn ClientCertVerifier>> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(
        CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<Vec<_>, _>>()?,
    );
    Ok(WebPkiClientVerifier::builder_with_provider(roots.into(), crate::transport::provider()).build()?)
}

#[derive(Clone)]
enum Trust {
    Unread,
    Nobody,
    Signers(Arc<dyn ClientCertVerifier>),
}

/// The client CA as it was last read.
#[derive(Clone)]
pub struct Authority(Arc<RwLock<Trust>>);

impl Authority {
    /// A bad file stops the start. Kubernetes may just be away, and tokens work without its CA.
    pub async fn follow(source: ClientCa, client: kube::Client) -> anyhow::Result<Self> {
        let authority = Self(Arc::new(RwLock::new(Trust::Unread)));
        match source.read(&client).await {
            Ok(signers) => authority.trust(signers),
            Err(error) if source != ClientCa::Kubernetes => return Err(error),
            Err(_) => {}
        }
        if source != ClientCa::None {
            tokio::spawn(authority.clone().keep_fresh(source, client));
        }
        Ok(authority)
    }

    fn trust(&self, signers: Option<Arc<dyn ClientCertVerifier>>) {
        *self.0.write() = signers.map_or(Trust::Nobody, Trust::Signers);
    }

    async fn keep_fresh(self, source: ClientCa, client: kube::Client) {
        let mut complaint = String::new();
        loop {
            let known = !matches!(*self.0.read(), Trust::Unread);
            tokio::time::sleep(if known && source == ClientCa::Kubernetes { SELDOM } else { SOON }).await;
            match source.read(&client).await.map_err(|error| format!("{error:#}")) {
                Ok(signers) => {
                    self.trust(signers);
                    complaint.clear();
                }
                Err(error) if error != complaint => {
                    tracing::warn!(
                        error,
                        "the client CA could not be read; the last one, if any, stays in use"
                    );
                    complaint = error;
                }
                Err(_) => {}
            }
        }
    }

    /// Checked for every call, since a connection can outlive a certificate or its authority.
    pub fn user_of_certificate(
        &self,
        leaf: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
    ) -> Result<User, Denial> {
        let refuse = |why: &str| Denial::BadCredentials(format!("the client certificate {why}"));
        let trust = self.0.read().clone();
        let signers = match trust {
            Trust::Unread => return Err(Denial::NoReview),
            Trust::Nobody => return Err(refuse("is of no use, as there is no client CA; send a token")),
            Trust::Signers(signers) => signers,
        };
        signers.verify_client_cert(leaf, chain, UnixTime::now()).map_err(|error| match error {
            rustls::Error::InvalidCertificate(
                CertificateError::UnknownIssuer | CertificateError::BadSignature,
            ) => refuse("is not signed by the client CA that Headroom trusts"),
            rustls::Error::InvalidCertificate(why) => refuse(&format!("is not valid: {why}")),
            other => refuse(&format!("is not valid: {other}")),
        })?;
        named_user(leaf).ok_or_else(|| refuse("has no readable common name"))
    }
}

/// Reads a subject as Kubernetes does: the common name is the user, each organization a group.
fn named_user(leaf: &CertificateDer<'_>) -> Option<User> {
    let (_, certificate) = x509_parser::parse_x509_certificate(leaf).ok()?;
    let subject = certificate.subject();
    let name = subject.iter_common_name().last()?.as_str().ok().filter(|name| !name.is_empty())?;
    let groups = subject.iter_organization().filter_map(|group| group.as_str().ok());
    Some(User {
        username: name.to_owned(),
        groups: groups.chain(["system:authenticated"]).map(str::to_owned).collect(),
        ..User::default()
    })
}
