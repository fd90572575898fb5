//! Decides how to answer a TLS handshake from its server name (SNI), and checks that later requests
//! on the connection are for a host that the handshake suits.

use std::sync::Arc;

use http::StatusCode;

use super::{
    RouteTable,
    host::Host,
    route::Route,
    servers::{Server, ServerTls, Termination},
    sides::Side,
};
use crate::{
    backend::Backend,
    connection::Connection,
    policy::client_certificates::ClientAuth,
    reply::Reply,
    request::RequestHead,
    tls::{certificate::Certificate, offer::Offer},
};

/// What to do with a client's TLS handshake.
pub enum Handshake {
    Own(Terms),
    PassThrough(Arc<Route>, Arc<Backend>),
    /// The route would relay the connection, but does not let its client in.
    Denied(Arc<Route>),
    /// The connection is relayed by a Gateway's route. With terms, the proxy ends TLS first.
    Relay(Arc<Route>, Option<Terms>),
    /// The connection is closed without an answer.
    Refused,
    /// `ssl-reject-handshake` is on, and no host has the name.
    UnknownName,
}

/// How the proxy completes a handshake by itself.
pub struct Terms {
    pub offer: Offer,
    pub prefers_own_ciphers: bool,
    /// The application protocols to offer (ALPN), best first.
    pub protocols: &'static [&'static str],
    /// Those to choose from. Without any, the proxy shows one that it has generated.
    pub certificates: Box<[Arc<Certificate>]>,
    pub is_by_gateway: bool,
    /// Set when a certificate is to be asked for.
    pub client_auth: Option<Arc<ClientAuth>>,
}

impl RouteTable {
    pub fn handshake(&self, server_name: Option<&str>, connection: &Connection) -> Handshake {
        let name = server_name.unwrap_or_default().trim_end_matches('.').to_ascii_lowercase();
        match self.side_of_handshake(connection, &name) {
            Side::Ingresses => {}
            Side::Gateway(_, Some(server)) => {
                let handshake = self.handshake_by(server, &name, connection);
                return handshake.unwrap_or(Handshake::Refused);
            }
            Side::Gateway(_, None) | Side::Gone => return Handshake::Refused,
        }
        if self.rejects_handshake(&name) {
            return Handshake::UnknownName;
        }
        let host = self.host(&name);
        if let Some(route) = host.passthrough(&name) {
            let request = lodesman_http::Request::default();
            let request = RequestHead::imagined(&request, connection, &self.settings);
            let is_let_in = route.policy.access.admits(&request) != Some(false)
                && self.settings.blocks.by_address(&request).is_none();
            return match route.members().next() {
                _ if !is_let_in => Handshake::Denied(route.clone()),
                Some(member) => Handshake::PassThrough(route.clone(), member.backend.clone()),
                None => Handshake::Refused,
            };
        }
        let (own, mut offer) = (&host.handshake, self.settings.tls.offer.clone());
        offer.ciphers = own.offer.ciphers.clone().or(offer.ciphers);
        offer.lacks_tls12 |= own.offer.lacks_tls12;
        Handshake::Own(Terms {
            offer,
            prefers_own_ciphers: own.prefers_own_ciphers.unwrap_or(true),
            protocols: self.http_protocols(connection),
            certificates: self.certificate(server_name).cloned().into_iter().collect(),
            is_by_gateway: false,
            client_auth: host.handshake.client_auth.clone().filter(|auth| auth.asks()),
        })
    }

    /// Whether a connection may speak HTTP/2. A Gateway's own port always may, as gRPC needs it.
    pub fn allows_http2(&self, connection: &Connection) -> bool {
        self.settings.tls.uses_http2 || connection.is_gateway_only()
    }

    /// Whether `block-cidrs` holds the client of a connection that is relayed without being read.
    pub fn blocks(&self, connection: &Connection) -> bool {
        let request = lodesman_http::Request::default();
        let request = RequestHead::imagined(&request, connection, &self.settings);
        self.settings.blocks.by_address(&request).is_some()
    }

    /// `None` refuses the handshake.
    fn handshake_by(
        &self,
        server: &Server,
        name: &str,
        connection: &Connection,
    ) -> Option<Handshake> {
        let terms = |termination: &Termination, protocols: &'static [&'static str]| {
            (!termination.certificates.is_empty()).then(|| Terms {
                offer: self.settings.tls.offer.clone(),
                prefers_own_ciphers: true,
                protocols,
                certificates: termination.certificates.clone(),
                is_by_gateway: true,
                client_auth: termination.clients.clone(),
            })
        };
        let route = || server.streams.best(name).cloned();
        Some(match &server.tls {
            ServerTls::Terminate(_) | ServerTls::Passthrough if self.blocks(connection) => {
                Handshake::Denied(route()?)
            }
            ServerTls::Https(own) => Handshake::Own(terms(own, self.http_protocols(connection))?),
            // We cannot know what the backend speaks, so no protocol is agreed on.
            ServerTls::Terminate(own) => Handshake::Relay(route()?, Some(terms(own, &[])?)),
            ServerTls::Passthrough => Handshake::Relay(route()?, None),
            ServerTls::None | ServerTls::Refused => return None,
        })
    }

    fn http_protocols(&self, connection: &Connection) -> &'static [&'static str] {
        match self.allows_http2(connection) {
            true => &["h2", "http/1.1", "http/1.0"],
            false => &["http/1.1", "http/1.0"],
        }
    }

    pub(crate) fn rejects_handshake(&self, name: &str) -> bool {
        self.settings.tls.rejects_unknown_names && (name.is_empty() || !self.has_host(name))
    }

    /// Refuses a request with 421 if a client certificate was asked for another host, or if its
    /// host needs one and none was asked for.
    pub(crate) fn check_direction(
        &self,
        host: &Host,
        name: &str,
        connection: &Connection,
    ) -> Result<(), Reply> {
        let Some(session) = &connection.tls else { return Ok(()) };
        let auth = host.handshake.client_auth.as_ref().filter(|auth| auth.asks());
        let is_same_host = || match &session.server_name {
            Some(server_name) => **server_name == *name,
            None => std::ptr::eq(host, &*self.catch_all),
        };
        let fits = match auth {
            // A host may have moved here from a Gateway while the connection was open.
            _ if session.is_by_gateway => auth.is_none_or(|auth| match &session.peer {
                Some(peer) => peer.verify(&auth.trust).is_ok(),
                None => !auth.insists(),
            }),
            _ if session.was_asked_for_certificate => is_same_host(),
            auth => auth.is_none(),
        };
        let reason = "the handshake was not made for this host's client certificates";
        fits.then_some(()).ok_or_else(|| Reply::new(StatusCode::MISDIRECTED_REQUEST, reason))
    }
}
