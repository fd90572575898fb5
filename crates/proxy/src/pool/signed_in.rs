//! The backend connections that belong to one client's connection.
//!
//! NTLM and Negotiate sign in a connection, not a request: the backend takes every later request on
//! it for the same user's. So a connection that has carried such credentials never goes back to the
//! pool. It serves its client's next requests, and closes when that client leaves.

use std::{cell::RefCell, net::IpAddr};

use lodesman_route::Endpoint;

use super::{PoolKey, http1::BackendConnection};
use crate::budgets::BudgetClaim;

/// The most backend connections that one client connection keeps. A further one closes the oldest.
const LIMIT: usize = 4;

/// Each connection with the address of the client that signed in, and the claim on its descriptor.
#[derive(Default)]
pub(crate) struct SignedIn(RefCell<Vec<(IpAddr, Box<BackendConnection>, BudgetClaim)>>);

impl SignedIn {
    /// The pod among `endpoints` that the client has signed in to.
    pub fn endpoint(&self, client: IpAddr, endpoints: &[Endpoint]) -> Option<Endpoint> {
        let connections = self.0.borrow();
        let own = connections.iter().rev().filter(|(address, ..)| *address == client);
        own.map(|(_, connection, _)| &connection.pool_key.0)
            .find(|it| endpoints.contains(it))
            .cloned()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.borrow().is_empty()
    }

    pub fn take(&self, client: IpAddr, pool_key: &PoolKey) -> Option<Box<BackendConnection>> {
        let mut connections = self.0.borrow_mut();
        let at = (connections.iter()).position(|(address, connection, _)| {
            *address == client && connection.pool_key == *pool_key
        })?;
        let (_, mut connection, _) = connections.remove(at);
        (connection.is_quiet() && connection.is_quiet_right_now()).then_some(connection)
    }

    pub fn put(&self, client: IpAddr, connection: Box<BackendConnection>, claim: BudgetClaim) {
        let mut connections = self.0.borrow_mut();
        if connections.len() >= LIMIT {
            connections.remove(0);
        }
        connections.push((client, connection, claim));
    }
}
