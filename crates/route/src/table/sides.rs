//! Decides whether the Ingresses or a Gateway serve a host name on a connection.
//!
//! Most ports belong to one side. On a port that both share, a name goes wholly to the side that
//! names it more closely, and to the Ingresses if both do so alike. So a host moves when its Ingress
//! is deleted, and moves back when that is created again.

use std::sync::Arc;

use super::{
    RouteTable,
    host::Host,
    host_map::Specificity,
    servers::{Server, ServerSet},
};
use crate::{connection::Connection, request::RequestHead};

/// Who serves a name.
#[derive(Clone, Copy, Debug)]
pub enum Side<'t> {
    Ingresses,
    /// The port's listeners, and the one that matches the name best, if any does.
    Gateway(&'t ServerSet, Option<&'t Server>),
    /// The connection was made to a Gateway's port that no longer exists.
    Gone,
}

impl RouteTable {
    /// Ties a new connection to the Gateway that has its port, if one has. `false` means that the
    /// listener has left the table since the connection was accepted, so it must be closed.
    pub fn adopt(&self, connection: &mut Connection) -> bool {
        let Some(listener) = self.listener(connection.listener) else { return false };
        if let Some(set) = &listener.servers {
            set.adopt(connection);
        }
        connection.is_snippet_port = self.snippet_port(connection).is_some();
        true
    }

    /// The side that makes the TLS handshake for a server name.
    pub fn side_of_handshake(&self, connection: &Connection, name: &str) -> Side<'_> {
        self.side(connection, name, |_| false)
    }

    /// The side that serves a request. `name` is its host, and `path` is normalised.
    #[inline]
    pub fn side_of_request(&self, request: &RequestHead, name: &str, path: &[u8]) -> Side<'_> {
        self.side(request.connection, name, |host| {
            let found = host.find(request, path).ok().flatten();
            found.is_some_and(|found| found.route.is_acme_challenge())
        })
    }

    /// `is_challenge` says whether the request is for one of a host's ACME challenges.
    #[inline]
    fn side(
        &self,
        connection: &Connection,
        name: &str,
        is_challenge: impl Fn(&Host) -> bool,
    ) -> Side<'_> {
        match connection.server_set {
            None if !self.has_shared_ports => Side::Ingresses,
            None => self.shared_side(connection, name, &is_challenge).unwrap_or(Side::Ingresses),
            Some(id) => match self.server_set(connection, id) {
                Some(set) => Side::Gateway(set, set.servers.best(name).map(|it| &**it)),
                None => Side::Gone,
            },
        }
    }

    fn server_set(&self, connection: &Connection, id: u64) -> Option<&ServerSet> {
        let own = self.listener(connection.listener).and_then(|it| it.servers.as_deref());
        own.filter(|set| set.id == id).or_else(|| {
            let wanted = (connection.listener.protocol, id);
            let mut all = self.server_sets();
            all.find(|(protocol, set)| (*protocol, set.id) == wanted).map(|(_, set)| &**set)
        })
    }

    /// `None` leaves the name to the Ingresses.
    fn shared_side(
        &self,
        connection: &Connection,
        name: &str,
        is_challenge: &dyn Fn(&Host) -> bool,
    ) -> Option<Side<'_>> {
        // While cert-manager renews a Gateway's certificate, it may add an Ingress for the host.
        // That one must not take the host's other requests.
        let takes = |host: Option<&Arc<Host>>| {
            host.is_some_and(|host| !host.has_only_challenges || is_challenge(host))
        };
        if takes(self.exact.get(name).or_else(|| self.aliases.exact(name))) {
            return None;
        }
        let set = self.listener(connection.listener)?.servers.as_deref()?;
        let (server, specificity) = set.claim(name).filter(|_| set.is_shared)?;
        let has_wildcard = || takes(self.wildcard(name)) || takes(self.aliases.loose(name));
        // The route to the controller's own default backend has no source.
        let has_rules_without_host = || {
            self.catch_all.routes().any(|route| route.source.is_some())
                && takes(Some(&self.catch_all))
        };
        let is_outranked = match specificity {
            Specificity::Exact => false,
            Specificity::Wildcard => has_wildcard(),
            Specificity::Any => has_wildcard() || has_rules_without_host(),
        };
        (!is_outranked).then_some(Side::Gateway(set, Some(server)))
    }
}
