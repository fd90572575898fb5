//! What is known of the connection that a request came over.

use std::net::{IpAddr, SocketAddr};

use crate::{Listener, ListenerId, Session};

#[derive(Debug)]
pub struct Connection {
    pub is_secure: bool,
    /// The listener that accepted the connection.
    pub listener: ListenerId,
    /// The port that the listener is bound to.
    pub port: u16,
    /// What a PROXY protocol header said.
    pub proxied: Option<Box<Proxied>>,
    /// `None` also for a secure connection that is only imagined.
    pub tls: Option<Box<Session>>,
    peer: SocketAddr,
    /// The peer's address, printed once.
    peer_text: Box<str>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Proxied {
    pub source: SocketAddr,
    pub destination: SocketAddr,
}

impl Connection {
    pub fn new(peer: SocketAddr, port: u16, is_secure: bool) -> Self {
        let peer = SocketAddr::new(peer.ip().to_canonical(), peer.port());
        Self {
            is_secure,
            listener: if is_secure { Listener::https(port) } else { Listener::http(port) }.id,
            port,
            proxied: None,
            tls: None,
            peer,
            peer_text: peer.ip().to_string().into(),
        }
    }

    pub fn peer(&self) -> SocketAddr {
        self.peer
    }

    pub fn peer_text(&self) -> &str {
        &self.peer_text
    }

    /// Whoever spoke HTTP to us, seen through a load balancer that only relays bytes.
    pub fn last_hop(&self) -> IpAddr {
        self.proxied.as_ref().map_or(self.peer, |proxied| proxied.source).ip().to_canonical()
    }
}
