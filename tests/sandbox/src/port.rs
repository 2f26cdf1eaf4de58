//! Loopback ports that stay reserved while their server is down.

use std::{
    fmt,
    net::{Ipv4Addr, SocketAddr, TcpListener, UdpSocket},
};

/// A TCP port that no other sandbox will pick while this value lives.
///
/// Binding port 0 and letting go would race with every outgoing connection. So the number comes
/// from below the ephemeral range, and the UDP port of that number is the lock between sandboxes.
#[derive(Debug)]
pub struct Port {
    address: SocketAddr,
    _lock: UdpSocket,
}

impl Port {
    pub fn reserve() -> Self {
        let candidates =
            std::iter::repeat_with(|| SocketAddr::from((Ipv4Addr::LOCALHOST, fastrand::u16(15000..30000))));
        let free = candidates.take(1000).find_map(|address| {
            let lock = UdpSocket::bind(address).ok()?;
            TcpListener::bind(address).ok()?;
            Some(Self { address, _lock: lock })
        });
        free.expect("no loopback port is free")
    }

    pub fn number(&self) -> u16 {
        self.address.port()
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }
}

/// Prints `127.0.0.1:PORT`.
impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.address.fmt(f)
    }
}
