//! The client on whose behalf a request is sent, and to whom a signed-in connection belongs.

use std::{net::IpAddr, rc::Rc};

use crate::{
    budgets::{BudgetClaim, Resource},
    client::Client,
    pool::BackendConnection,
    request::RequestContext,
};

#[derive(Clone, Copy)]
pub(super) struct BorrowedOwner<'a> {
    pub client: &'a Rc<Client>,
    /// A trusted load balancer may carry several people's requests on one connection.
    pub address: IpAddr,
    pub context: &'a RequestContext,
}

/// The owner of a response that outlives the borrow of its request.
pub(super) struct Owner {
    client: Rc<Client>,
    address: IpAddr,
    claim: BudgetClaim,
}

impl<'a> BorrowedOwner<'a> {
    pub fn of(context: &'a RequestContext) -> Self {
        Self { client: &context.client, address: context.provenance.client, context }
    }

    pub fn held(self) -> Owner {
        let claim = self.client.worker.shared.budgets.claim(self.context.charged_backend());
        Owner { client: self.client.clone(), address: self.address, claim }
    }
}

impl Owner {
    /// Keeps the connection for the client's next request. If descriptors are short it is closed
    /// instead, and the backend will ask the client to sign in again.
    pub fn keep(mut self, connection: Box<BackendConnection>) {
        if self.claim.is_plentiful(Resource::Descriptors) {
            self.claim.set(Resource::Descriptors, 1);
            self.client.signed_in.put(self.address, connection, self.claim);
        }
    }
}
