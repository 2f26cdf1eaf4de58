//! The TLS handshake with Headroom, and its failures in a user's words.

use std::{io, sync::Arc};

use rustls::{
    CertificateError, ClientConfig, Error, RootCertStore, crypto::CryptoProvider, pki_types::ServerName,
};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::{TlsConnector, client::TlsStream};

use crate::plugin::failure::{Exit, Failure};

pub async fn handshake<S: AsyncRead + AsyncWrite + Unpin>(
    stream: S,
    config: ClientConfig,
    server_name: &str,
) -> Result<TlsStream<S>, Failure> {
    let name = ServerName::try_from(server_name.to_owned())
        .map_err(|error| Failure::caused(Exit::Usage, format!("cannot verify {server_name}"), &error))?;
    TlsConnector::from(Arc::new(config)).connect(name, stream).await.map_err(|error| {
        let cause = match tls_error(&error) {
            None => return Failure::new(Exit::Unreachable, "the connection closed before TLS was set up"),
            Some(Error::InvalidMessage(_)) => {
                "it does not speak TLS on that port, and Headroom without TLS needs no CA".to_owned()
            }
            Some(Error::InvalidCertificate(
                CertificateError::UnknownIssuer | CertificateError::BadSignature,
            )) => "its certificate was signed by another CA".to_owned(),
            Some(Error::InvalidCertificate(
                CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. },
            )) => "its certificate is for another name; pass that with --tls-server-name, which for the \
                   chart's certificate is headroom.NAMESPACE.svc"
                .to_owned(),
            Some(other) => other.to_string(),
        };
        Failure::new(
            Exit::Error,
            format!("cannot verify {server_name}, so no credentials were sent: {cause}"),
        )
    })
}

/// Begins a handshake that trusts no CA, and so ends at the server's certificate with nothing sent.
pub async fn is_spoken_on(stream: impl AsyncRead + AsyncWrite + Unpin) -> bool {
    let Some(provider) = CryptoProvider::get_default() else { return false };
    let builder = ClientConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions();
    let Ok(builder) = builder else { return false };
    let config = builder.with_root_certificates(RootCertStore::empty()).with_no_client_auth();
    let Ok(name) = ServerName::try_from("headroom") else { return false };
    let outcome = TlsConnector::from(Arc::new(config)).connect(name, stream).await;
    outcome.is_err_and(|error| {
        matches!(tls_error(&error), Some(Error::InvalidCertificate(_) | Error::AlertReceived(_)))
    })
}

fn tls_error(error: &io::Error) -> Option<&Error> {
    error.get_ref()?.downcast_ref()
}
