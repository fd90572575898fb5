//! Decides how to answer a TLS handshake from its server name (SNI), and checks that later requests
//! on the connection are for a host that the handshake suits.

use std::sync::Arc;

use http::StatusCode;

use super::{RouteTable, host::Host};
use crate::{
    backend::Backend, connection::Connection, policy::client_certificates::ClientAuth,
    reply::Reply, request::RequestHead, tls::offer::Offer,
};

/// What to do with a client's TLS handshake.
pub enum Handshake {
    Own(Terms),
    PassThrough(Arc<Backend>),
    Refused,
    /// `ssl-reject-handshake` is on, and no host has the name.
    UnknownName,
}

/// How the proxy completes a handshake by itself.
pub struct Terms {
    pub offer: Offer,
    pub prefers_own_ciphers: bool,
    pub offers_http2: bool,
    /// Set when a certificate is to be asked for.
    pub client_auth: Option<Arc<ClientAuth>>,
}

impl RouteTable {
    pub fn handshake(&self, server_name: Option<&str>, connection: &Connection) -> Handshake {
        let name = server_name.unwrap_or_default().trim_end_matches('.').to_ascii_lowercase();
        if self.rejects_handshake(&name) {
            return Handshake::UnknownName;
        }
        let host = self.host(&name);
        if let Some(route) = host.passthrough(&name) {
            let request = lodesman_http::Request::default();
            let request = RequestHead::imagined(&request, connection, &self.settings);
            let is_let_in = route.policy.access.admits(&request) != Some(false)
                && self.settings.blocks.by_address(&request).is_none();
            let member = route.members().next().filter(|_| is_let_in);
            return member
                .map_or(Handshake::Refused, |it| Handshake::PassThrough(it.backend.clone()));
        }
        let (own, mut offer) = (&host.handshake, self.settings.tls.offer.clone());
        offer.ciphers = own.offer.ciphers.clone().or(offer.ciphers);
        Handshake::Own(Terms {
            offer,
            prefers_own_ciphers: own.prefers_own_ciphers.unwrap_or(true),
            offers_http2: self.settings.tls.uses_http2,
            client_auth: host.handshake.client_auth.clone().filter(|auth| auth.asks()),
        })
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
        let asks = host.handshake.client_auth.as_ref().is_some_and(|auth| auth.asks());
        let is_same_host = || match &session.server_name {
            Some(server_name) => **server_name == *name,
            None => std::ptr::eq(host, &*self.catch_all),
        };
        let fits = if session.was_asked_for_certificate { is_same_host() } else { !asks };
        let reason = "the handshake was not made for this host's client certificates";
        fits.then_some(()).ok_or_else(|| Reply::new(StatusCode::MISDIRECTED_REQUEST, reason))
    }
}
