//! The listeners of a Gateway, as the proxy serves them.
//!
//! Gateway API lets several listeners have one port, if their host names differ. Here a port is a
//! [`Listener`](super::listener::Listener) with a [`ServerSet`], and each of the Gateway's
//! listeners on it is a [`Server`].

use std::sync::Arc;

use super::{
    host::Host,
    host_map::{HostMap, Specificity},
    route::Route,
};
use crate::{
    connection::Connection,
    name::{Name, Source},
    policy::client_certificates::ClientAuth,
    tls::certificate::Certificate,
};

/// All the Gateway listeners of one port.
#[derive(Clone, Debug)]
pub struct ServerSet {
    /// Stands for the Gateway and the port. A connection remembers it, so that it never passes to
    /// another Gateway that is later given the same port of this process.
    pub id: u64,
    /// The port that the listeners name, and that clients connect to.
    pub public_port: u16,
    /// The port also serves the Ingresses.
    pub is_shared: bool,
    /// Keyed by the listener's host name.
    pub servers: HostMap<Arc<Server>>,
}

/// One listener of a Gateway, with the routes that are attached to it.
#[derive(Clone, Debug)]
pub struct Server {
    pub gateway: Source,
    /// The listener's name.
    pub name: Name,
    /// Empty for a listener that takes any name.
    pub hostname: Name,
    pub tls: ServerTls,
    /// The rules for requests, keyed by their route's host name. See [`Host::ordered`].
    pub hosts: HostMap<Arc<Host>>,
    /// The routes for whole connections, keyed by the server name of the TLS handshake. That of a
    /// TCP or UDP listener has the empty key.
    pub streams: HostMap<Arc<Route>>,
}

/// What a listener does with a TLS handshake.
#[derive(Clone, Debug)]
pub enum ServerTls {
    None,
    Https(Termination),
    /// The proxy ends TLS, and relays what was inside it.
    Terminate(Termination),
    Passthrough,
    /// The listener is broken. It keeps its host name, so that no wider listener gets its clients,
    /// and its handshakes fail.
    Refused,
}

/// What the proxy needs to complete a listener's handshakes.
#[derive(Clone, Debug)]
pub struct Termination {
    /// A client gets the one that fits it best, and of equals the first.
    pub certificates: Box<[Arc<Certificate>]>,
    /// See [`ClientAuth::at_handshake`].
    pub clients: Option<Arc<ClientAuth>>,
}

impl ServerSet {
    /// Marks a new connection as one that was made to this port. Unless the port is shared, only
    /// these listeners will ever serve it.
    pub fn adopt(&self, connection: &mut Connection) {
        if !self.is_shared {
            connection.server_set = Some(self.id);
            connection.gateway_port.set(Some(self.public_port));
        }
    }

    /// The route of a TCP or UDP port.
    pub fn stream(&self) -> Option<&Arc<Route>> {
        self.servers.values().find_map(|server| server.streams.named(""))
    }

    /// The listener for a name, if it has a route for it, and how closely either names it.
    pub(crate) fn claim(&self, name: &str) -> Option<(&Server, Specificity)> {
        let (server, by_listener) = self.servers.best_with_specificity(name)?;
        let by_route = (server.hosts.best_with_specificity(name).map(|it| it.1))
            .or_else(|| server.streams.best_with_specificity(name).map(|it| it.1))?;
        Some((server, by_listener.max(by_route)))
    }
}

impl Server {
    /// A route comes once for each of its host names and matches.
    pub fn routes(&self) -> impl Iterator<Item = &Arc<Route>> {
        self.hosts.values().flat_map(|host| host.routes()).chain(self.streams.values())
    }

    pub fn termination(&self) -> Option<&Termination> {
        match &self.tls {
            ServerTls::Https(termination) | ServerTls::Terminate(termination) => Some(termination),
            ServerTls::None | ServerTls::Passthrough | ServerTls::Refused => None,
        }
    }
}
