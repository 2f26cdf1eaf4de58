//! The ports' certificates, read again whenever their files change.

use std::{path::PathBuf, sync::Arc, time::Duration};

use anyhow::Context;
use parking_lot::RwLock;
use rustls::{
    DigitallySignedStruct, DistinguishedName, ServerConfig, SignatureScheme,
    client::danger::HandshakeSignatureValid,
    crypto::{self, CryptoProvider, WebPkiSupportedAlgorithms},
    pki_types::{CertificateDer, PrivateKeyDer, UnixTime, pem::PemObject},
    server::{
        ClientHello, ResolvesServerCert,
        danger::{ClientCertVerified, ClientCertVerifier},
    },
    sign::CertifiedKey,
};
use tokio_rustls::TlsAcceptor;

use crate::telemetry;

/// Polled, because a mounted Secret changes by a swap of links that file watches miss.
const POLL: Duration = Duration::from_secs(2);

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "TLS")]
pub struct TlsArgs {
    /// The server's certificate chain in PEM. Read again when it changes
    #[arg(long, env = "HEADROOM_TLS_CERT", value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,

    /// Its private key in PEM
    #[arg(long, env = "HEADROOM_TLS_KEY", value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
}

impl TlsArgs {
    pub fn is_on(&self) -> bool {
        self.tls_cert.is_some()
    }

    pub async fn acceptor(&self, ask_for_certificates: bool) -> anyhow::Result<Option<TlsAcceptor>> {
        let (Some(chain), Some(key)) = (self.tls_cert.clone(), self.tls_key.clone()) else { return Ok(None) };
        let current = Current::start(Files { chain, key, flags: "--tls", label: "server" }).await?;

        let builder =
            ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
        let builder = if ask_for_certificates {
            builder
                .with_client_cert_verifier(Arc::new(AnyIssuer(provider().signature_verification_algorithms)))
        } else {
            builder.with_no_client_auth()
        };
        let mut config = builder.with_cert_resolver(current);
        config.alpn_protocols = vec![b"h2".to_vec()];
        Ok(Some(Arc::new(config).into()))
    }
}

pub async fn webhook_acceptor(chain: PathBuf, key: PathBuf) -> anyhow::Result<TlsAcceptor> {
    let current = Current::start(Files { chain, key, flags: "--webhook", label: "webhook" }).await?;
    let builder = ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
    Ok(Arc::new(builder.with_no_client_auth().with_cert_resolver(current)).into())
}

struct Files {
    chain: PathBuf,
    key: PathBuf,
    /// How the two flags begin.
    flags: &'static str,
    /// For metrics and the log.
    label: &'static str,
}

#[expect(deprecated, reason = "kube and the AWS client use ring, and rustls takes one provider")]
pub fn provider() -> Arc<CryptoProvider> {
    Arc::new(crypto::ring::default_provider())
}

async fn read(Files { chain, key, flags, .. }: &Files) -> anyhow::Result<CertifiedKey> {
    let (chain_name, key_name) = (chain.display(), key.display());
    let pem =
        tokio::fs::read(chain).await.with_context(|| format!("cannot read {flags}-cert {chain_name}"))?;
    let chain = CertificateDer::pem_slice_iter(&pem).collect::<Result<Vec<_>, _>>().ok();
    let chain = chain.filter(|chain| !chain.is_empty());
    let chain = chain.with_context(|| format!("{flags}-cert {chain_name} holds no PEM certificate"))?;

    let pem = tokio::fs::read(key).await.with_context(|| format!("cannot read {flags}-key {key_name}"))?;
    // The parser's own error may quote a line of the key.
    let key = PrivateKeyDer::from_pem_slice(&pem).ok();
    let key = key.with_context(|| format!("{flags}-key {key_name} holds no unencrypted PEM key"))?;
    CertifiedKey::from_der(chain, key, &provider())
        .with_context(|| format!("{flags}-key {key_name} does not go with {flags}-cert {chain_name}"))
}

fn report(pair: &CertifiedKey, label: &'static str) {
    let parsed = pair.cert.first().and_then(|leaf| x509_parser::parse_x509_certificate(leaf).ok());
    if let Some((_, leaf)) = parsed {
        let expires = leaf.validity().not_after;
        telemetry::set_certificate_expiry(label, expires.timestamp());
        tracing::info!(certificate = label, subject = %leaf.subject(), %expires, "serving with this TLS certificate");
    }
}

#[derive(Debug)]
struct Current(RwLock<Arc<CertifiedKey>>);

impl Current {
    async fn start(files: Files) -> anyhow::Result<Arc<Self>> {
        let first = read(&files).await?;
        report(&first, files.label);
        let current = Arc::new(Self(RwLock::new(Arc::new(first))));
        tokio::spawn(current.clone().follow(files));
        Ok(current)
    }

    /// Half of a new pair is an error like any other: the old pair serves until the rest arrives.
    async fn follow(self: Arc<Self>, files: Files) {
        let mut complaint = String::new();
        loop {
            tokio::time::sleep(POLL).await;
            match read(&files).await.map_err(|error| format!("{error:#}")) {
                Ok(pair) => {
                    complaint.clear();
                    if pair.cert != self.0.read().cert {
                        report(&pair, files.label);
                        *self.0.write() = Arc::new(pair);
                    }
                }
                Err(error) if error != complaint => {
                    tracing::warn!(error, "the last good TLS certificate stays in use");
                    complaint = error;
                }
                Err(_) => {}
            }
        }
    }
}

impl ResolvesServerCert for Current {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.0.read().clone())
    }
}

/// Proves only that a client holds its certificate's key. Who signed it is checked for each call,
/// as Kubernetes does, where a refusal can say why and a token can still be tried.
#[derive(Debug)]
struct AnyIssuer(WebPkiSupportedAlgorithms);

impl ClientCertVerifier for AnyIssuer {
    fn client_auth_mandatory(&self) -> bool {
        false
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, rustls::Error> {
        Ok(ClientCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}
