//! What is known of the connection that a request came over.

use std::{
    cell::Cell,
    net::{IpAddr, SocketAddr},
};

use crate::{
    listener_id::{ListenerId, ListenerProtocol},
    tls::session::Session,
};

/// A client's connection. All its requests share it.
#[derive(Debug)]
pub struct Connection {
    pub is_secure: bool,
    /// The listener that accepted the connection.
    pub listener: ListenerId,
    /// The port that the listener is bound to.
    pub port: u16,
    /// What a PROXY protocol header said.
    pub proxied: Option<Box<Proxied>>,
    /// `None` for plain HTTP, and also when `explain` only pretends that there is TLS.
    pub tls: Option<Box<Session>>,
    /// The id of the port's `ServerSet`, if the port is a Gateway's own.
    pub(crate) server_set: Option<u64>,
    /// The port that the Gateway's listener names. On a shared port it is known once a request has
    /// gone to a Gateway.
    pub(crate) gateway_port: Cell<Option<u16>>,
    /// The port is that of a `server` in the `http-snippet`. No Ingress is served on the connection,
    /// even after that server is gone.
    pub(crate) is_snippet_port: bool,
    peer: SocketAddr,
    /// The peer's address as text, so that it is not formatted for each request.
    peer_text: Box<str>,
}

/// The addresses in a PROXY protocol header.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Proxied {
    pub source: SocketAddr,
    pub destination: SocketAddr,
}

impl Connection {
    pub fn new(peer: SocketAddr, port: u16, is_secure: bool) -> Self {
        let peer = SocketAddr::new(peer.ip().to_canonical(), peer.port());
        let protocol = if is_secure { ListenerProtocol::Https } else { ListenerProtocol::Http };
        Self {
            is_secure,
            listener: ListenerId { protocol, port },
            port,
            proxied: None,
            tls: None,
            server_set: None,
            gateway_port: Cell::new(None),
            is_snippet_port: false,
            peer,
            peer_text: peer.ip().to_string().into(),
        }
    }

    /// Whether the port is that of a Gateway which does not share it with the Ingresses.
    #[inline]
    pub fn is_gateway_only(&self) -> bool {
        self.server_set.is_some()
    }

    /// The port of the Gateway's listener, or else `port`. It is for requests that a Gateway serves:
    /// those of an Ingress go by `port`, also where the two share.
    #[inline]
    pub fn public_port(&self) -> u16 {
        self.gateway_port.get().unwrap_or(self.port)
    }

    pub fn peer(&self) -> SocketAddr {
        self.peer
    }

    pub fn peer_text(&self) -> &str {
        &self.peer_text
    }

    /// The address of the HTTP peer: the one in the PROXY protocol header, or else the socket's.
    pub fn last_hop(&self) -> IpAddr {
        self.proxied.as_ref().map_or(self.peer, |proxied| proxied.source).ip().to_canonical()
    }
}
