//! The backend connections that belong to one client's connection.
//!
//! NTLM and Negotiate sign in a connection, not a request: the backend takes every later request on
//! it for the same user's. So a connection that has carried such credentials never goes back to the
//! pool. It serves its client's next requests, and closes when that client leaves.

use std::{cell::RefCell, net::IpAddr, sync::LazyLock};

use lodesman_routing::Endpoint;
use memchr::memmem::Finder;

use super::pool::{Connection, Origin};

/// For each client connection. One more closes the oldest.
const LIMIT: usize = 4;
/// It also finds `Proxy-Authorization`. The proxy writes every name in this spelling.
const HEADER: &[u8] = b"uthorization: ";

/// Each connection with the address of the client that signed in.
#[derive(Default)]
pub(crate) struct SignedIn(RefCell<Vec<(IpAddr, Box<Connection>)>>);

impl SignedIn {
    /// The pod among `endpoints` that the client has signed in to.
    pub(super) fn endpoint(&self, client: IpAddr, endpoints: &[Endpoint]) -> Option<Endpoint> {
        let connections = self.0.borrow();
        let own = connections.iter().rev().filter(|(address, _)| *address == client);
        own.map(|(_, connection)| &connection.origin.0).find(|it| endpoints.contains(it)).cloned()
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.0.borrow().is_empty()
    }

    pub(super) fn take(&self, client: IpAddr, origin: &Origin) -> Option<Box<Connection>> {
        let mut connections = self.0.borrow_mut();
        let at = (connections.iter())
            .position(|(address, connection)| *address == client && connection.origin == *origin)?;
        let (_, mut connection) = connections.remove(at);
        (connection.is_quiet() && connection.is_quiet_right_now()).then_some(connection)
    }

    pub(super) fn put(&self, client: IpAddr, connection: Box<Connection>) {
        let mut connections = self.0.borrow_mut();
        if connections.len() >= LIMIT {
            connections.remove(0);
        }
        connections.push((client, connection));
    }
}

/// Whether a request's head, as it is sent, signs in its connection.
pub(super) fn signs_in(head: &[u8]) -> bool {
    static FINDER: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new(HEADER));
    FINDER.find_iter(head).any(|at| {
        let value = head[at + HEADER.len()..].trim_ascii_start();
        [&b"NTLM"[..], b"Negotiate", b"Kerberos"].iter().any(|scheme| {
            value.get(..scheme.len()).is_some_and(|start| start.eq_ignore_ascii_case(scheme))
        })
    })
}
