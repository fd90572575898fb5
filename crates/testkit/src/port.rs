//! Ports for programs that must be told where to listen.

use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::ops::Range;

use tokio::net::TcpSocket;

/// A TCP port that no other test takes while this value lives. Until something listens on it,
/// it refuses connections.
///
/// Binding port 0 and closing it again would race with every other test. Instead the number lies
/// below the range that the kernel hands out, and its UDP twin is held as a lock that other
/// processes see too.
#[derive(Debug)]
pub struct Port {
    number: u16,
    _lock: UdpSocket,
}

impl Port {
    pub fn reserve() -> Self {
        (0..1000).find_map(|_| Self::claim(rand::random_range(RANGE))).expect("a free port")
    }

    pub fn number(&self) -> u16 {
        self.number
    }

    /// The port on 127.0.0.1.
    pub fn address(&self) -> SocketAddr {
        (Ipv4Addr::LOCALHOST, self.number).into()
    }

    fn claim(number: u16) -> Option<Self> {
        let port = Self { number, _lock: UdpSocket::bind((Ipv4Addr::LOCALHOST, number)).ok()? };
        let probe = TcpSocket::new_v4().ok()?;
        // A child that another thread is just spawning may hold a copy of the probe for a moment.
        probe.set_reuseaddr(true).ok()?;
        probe.bind(port.address()).ok()?;
        Some(port)
    }
}

const RANGE: Range<u16> = 20_000..30_000;
