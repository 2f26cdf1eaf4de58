//! The network in front of a server: its connections can go silent or be reset, whatever they carry.

use std::{net::SocketAddr, sync::Arc};

use parking_lot::Mutex;
use tokio::{
    io::{DuplexStream, copy_bidirectional, duplex},
    net::{TcpListener, TcpStream},
};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::background;

/// A loopback port. Dropping it closes every connection to it.
pub(super) struct Wire {
    pub address: SocketAddr,
    fate: Arc<Mutex<Fate>>,
    _serving: DropGuard,
}

/// Shared by the connections that are open now.
#[derive(Clone, Default)]
struct Fate {
    silent: CancellationToken,
    reset: CancellationToken,
}

impl Wire {
    pub fn listen<F>(serve: impl Fn(DuplexStream) -> F + Send + 'static) -> Self
    where
        F: Future<Output: Send> + Send + 'static,
    {
        let _runtime = background().enter();
        let listener = std::net::TcpListener::bind("127.0.0.1:0").expect("binding a loopback port");
        listener.set_nonblocking(true).expect("configuring a socket");
        let listener = TcpListener::from_std(listener).expect("registering a socket");
        let address = listener.local_addr().expect("a bound address");
        let (stop, fate) = (CancellationToken::new(), Arc::<Mutex<Fate>>::default());
        let (each, current) = (stop.clone(), fate.clone());
        tokio::spawn(stop.clone().run_until_cancelled_owned(async move {
            loop {
                if let Ok((client, _)) = listener.accept().await {
                    let _ = client.set_nodelay(true);
                    let ((near, far), fate) = (duplex(64 << 10), current.lock().clone());
                    tokio::spawn(each.clone().run_until_cancelled_owned(carry(client, near, fate)));
                    tokio::spawn(each.clone().run_until_cancelled_owned(serve(far)));
                }
            }
        }));
        Self { address, fate, _serving: stop.drop_guard() }
    }

    pub fn silence(&self) {
        std::mem::take(&mut *self.fate.lock()).silent.cancel();
    }

    pub fn reset(&self) {
        std::mem::take(&mut *self.fate.lock()).reset.cancel();
    }
}

async fn carry(mut client: TcpStream, mut server: DuplexStream, fate: Fate) {
    tokio::select! {
        biased;
        () = fate.silent.cancelled() => {}
        () = fate.reset.cancelled() => return,
        _ = copy_bidirectional(&mut client, &mut server) => return,
    }
    // Both ends stay open, and neither learns even that the other has closed.
    std::future::pending().await
}

/// Passes bytes to a server unread, so it works with TLS and any protocol.
pub struct Relay {
    wire: Wire,
    server: Arc<Mutex<SocketAddr>>,
}

impl Relay {
    pub fn to(server: SocketAddr) -> Self {
        let server = Arc::new(Mutex::new(server));
        let current = server.clone();
        let wire = Wire::listen(move |mut client| {
            let address = *current.lock();
            async move {
                let mut server = TcpStream::connect(address).await?;
                server.set_nodelay(true)?;
                copy_bidirectional(&mut client, &mut server).await
            }
        });
        Self { wire, server }
    }

    pub fn address(&self) -> SocketAddr {
        self.wire.address
    }

    /// Sends new connections to another server. The open ones stay where they are.
    pub fn lead_to(&self, server: SocketAddr) {
        *self.server.lock() = server;
    }

    /// The open connections carry nothing from now on, and are not closed. New ones work.
    pub fn silence(&self) {
        self.wire.silence();
    }

    /// Closes the open connections.
    pub fn reset(&self) {
        self.wire.reset();
    }
}
