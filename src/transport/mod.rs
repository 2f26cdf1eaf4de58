//! Connections to the gRPC port and the webhook's: accepting them, TLS, and who is at the other end.

mod slots;
mod tls;

use std::{
    io,
    net::IpAddr,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use futures::{Stream, StreamExt, stream};
use rustls::pki_types::CertificateDer;
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::{TcpListener, TcpStream},
};
use tokio_rustls::{TlsAcceptor, server::TlsStream};
use tokio_util::either::Either;
use tonic::transport::server::Connected;

pub use self::{
    slots::{Slot, Slots},
    tls::{TlsArgs, provider, webhook_acceptor},
};

const HANDSHAKE_TIME: Duration = Duration::from_secs(20);

/// The other end of a connection. tonic puts it in the extensions of every request.
#[derive(Clone)]
pub struct Peer {
    pub address: IpAddr,
    /// The peer holds the key of the first. Nobody has yet checked who signed them.
    pub certificates: Arc<[CertificateDer<'static>]>,
}

pub struct Connection {
    stream: Either<TcpStream, Box<TlsStream<TcpStream>>>,
    peer: Peer,
    _slot: Slot<IpAddr>,
}

/// Handshakes run side by side, so a silent client holds up nobody.
pub fn accept(
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
    per_address: usize,
) -> impl Stream<Item = io::Result<Connection>> {
    let slots = Slots::new(per_address);
    stream::unfold(listener, async |listener| Some((next(&listener).await, listener)))
        .map(move |(socket, address)| {
            let (tls, slot) = (tls.clone(), slots.take(address));
            tokio::spawn(async move {
                let opened = open(socket, address, tls, slot).await;
                opened.inspect_err(|error| tracing::debug!(%address, %error, "a connection was closed")).ok()
            })
        })
        .buffer_unordered(usize::MAX)
        .filter_map(async |opened| opened.ok().flatten().map(Ok))
}

/// Running out of file descriptors passes, and must not end the server.
async fn next(listener: &TcpListener) -> (TcpStream, IpAddr) {
    loop {
        match listener.accept().await {
            Ok((socket, address)) => return (socket, address.ip().to_canonical()),
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                tokio::time::sleep(Duration::from_millis(200)).await;
            }
        }
    }
}

async fn open(
    socket: TcpStream,
    address: IpAddr,
    tls: Option<TlsAcceptor>,
    slot: Option<Slot<IpAddr>>,
) -> io::Result<Connection> {
    let slot = slot.ok_or_else(|| io::Error::other("its address has reached --max-connections"))?;
    socket.set_nodelay(true)?;
    let (certificates, stream) = match tls {
        None => (Arc::default(), Either::Left(socket)),
        Some(tls) => {
            let stream = tokio::time::timeout(HANDSHAKE_TIME, tls.accept(socket)).await??;
            (
                stream.get_ref().1.peer_certificates().unwrap_or_default().into(),
                Either::Right(Box::new(stream)),
            )
        }
    };
    Ok(Connection { stream, peer: Peer { address, certificates }, _slot: slot })
}

impl Connected for Connection {
    type ConnectInfo = Peer;

    fn connect_info(&self) -> Peer {
        self.peer.clone()
    }
}

impl AsyncRead for Connection {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(cx, buffer)
    }
}

impl AsyncWrite for Connection {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
